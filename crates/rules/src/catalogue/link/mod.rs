//! Adapters, their ports and their cables.

pub(crate) mod adapter_missing;
pub(crate) mod bond_member_down;
pub(crate) mod efa_errors;
pub(crate) mod link_degraded;
pub(crate) mod link_deteriorating;
pub(crate) mod link_errors;
pub(crate) mod link_flapping;
pub(super) mod module_refused;
pub(crate) mod module_unhealthy;
pub(crate) mod nic_fault;
pub(crate) mod no_subnet_manager;
pub(crate) mod outstanding_reads;
pub(crate) mod port_down;
pub(crate) mod rdma_errors;
pub(crate) mod rdma_protection_error;
pub(crate) mod rdma_retry_exceeded;
pub(crate) mod rdma_unusable;
pub(crate) mod roce_gid_wrong;
pub(super) mod slot_power_low;
