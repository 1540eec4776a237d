//! GPUs, NVLink, XGMI and GPUDirect RDMA.

pub(crate) mod fabric_manager_down;
pub(crate) mod gdr_failed;
pub(crate) mod gdr_slow;
pub(crate) mod gdr_unavailable;
pub(crate) mod gpu_bar_small;
pub(crate) mod gpu_copy_slow;
pub(crate) mod gpu_diagnostic_failed;
pub(crate) mod gpu_driver_missing;
pub(crate) mod gpu_far_from_adapter;
pub(super) mod gpu_fault;
pub(crate) mod gpu_hot;
pub(crate) mod gpu_lost;
pub(crate) mod gpu_memory_errors;
pub(crate) mod gpu_mig_enabled;
pub(crate) mod gpu_not_read;
pub(crate) mod gpu_partitioned;
pub(crate) mod gpu_persistence_off;
pub(crate) mod gpu_reset_required;
pub(crate) mod gpu_slow;
pub(crate) mod gpu_throttled;
pub(crate) mod gpu_xid;
pub(super) mod imex_unavailable;
pub(crate) mod nvlink_down;
pub(crate) mod nvlink_fabric_unhealthy;
pub(super) mod peer_access_failed;
pub(crate) mod xgmi_link_down;
