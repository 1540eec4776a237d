//! The parts of infiniband/verbs.h, mlx5dv.h and efadv.h that railcheck uses. A test holds every size, offset and constant
//! against the system's headers.

use std::ffi::{c_int, c_void};

/// Declares C structs. Fields that start with `_` are padding for members that railcheck does not use. A struct
/// marked `prefix` is only ever read through the library's pointer, so its tail is left out.
macro_rules! c_structs {
    ($($extent:ident $name:ident = $c_name:literal { $($field:ident: $type:ty $(= $c_field:literal)?),+ $(,)? })+) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(super) struct $name { $(pub $field: $type),+ }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: these hold only integers, raw pointers and optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )+

        /// C expressions, and the values that this file gives them.
        #[cfg(test)]
        fn layouts() -> Vec<(String, usize)> {
            let mut facts = Vec::new();
            $(
                if stringify!($extent) == "whole" {
                    facts.push((format!("sizeof(struct {})", $c_name), size_of::<$name>()));
                }
                $(
                    let names = [stringify!($field) $(, $c_field)?];
                    if !names[0].starts_with('_') {
                        let expression = format!("offsetof(struct {}, {})", $c_name, names[names.len() - 1]);
                        facts.push((expression, std::mem::offset_of!($name, $field)));
                    }
                )+
            )+
            facts
        }
    };
}

macro_rules! c_constants {
    ($($name:ident = $value:expr),+ $(,)?) => {
        $(pub(super) const $name: u32 = $value;)+

        #[cfg(test)]
        const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $value)),+];
    };
}

pub(super) type PollCq = unsafe extern "C" fn(*mut c_void, c_int, *mut Wc) -> c_int;
pub(super) type RequestNotify = unsafe extern "C" fn(*mut c_void, c_int) -> c_int;
pub(super) type PostSend = unsafe extern "C" fn(*mut Qp, *mut SendWr, *mut *mut SendWr) -> c_int;
pub(super) type PostRecv = unsafe extern "C" fn(*mut Qp, *mut RecvWr, *mut *mut RecvWr) -> c_int;

pub(super) type WrStep = unsafe extern "C" fn(*mut QpEx);
pub(super) type WrComplete = unsafe extern "C" fn(*mut QpEx) -> c_int;
pub(super) type WrRdma = unsafe extern "C" fn(*mut QpEx, u32, u64);
pub(super) type WrSetAddress = unsafe extern "C" fn(*mut QpEx, *mut c_void, u32, u32);
pub(super) type WrSetInline = unsafe extern "C" fn(*mut QpEx, *mut c_void, usize);
pub(super) type WrSetSge = unsafe extern "C" fn(*mut QpEx, u32, u64, u32);

/// Of struct ibv_qp, which holds a mutex and a condition variable.
const QP_BYTES: usize = 64 + size_of::<libc::pthread_mutex_t>() + size_of::<libc::pthread_cond_t>() + 8;

c_structs! {
    // Posting and polling are inline in the header: they call through this table, and have no symbol.
    prefix Context = "ibv_context" {
        device: *mut c_void, _before_poll: [usize; 11], poll_cq: Option<PollCq> = "ops.poll_cq",
        req_notify_cq: Option<RequestNotify> = "ops.req_notify_cq", _before_post: [usize; 12],
        post_send: Option<PostSend> = "ops.post_send", post_recv: Option<PostRecv> = "ops.post_recv",
    }
    prefix CompChannel = "ibv_comp_channel" { _context: usize, fd: c_int }
    prefix Mr = "ibv_mr" { _pointers_and_length: [usize; 4], _handle: u32, lkey: u32, rkey: u32 }
    prefix Qp = "ibv_qp" { _pointers: [usize; 6], _handle: u32, qp_num: u32 }
    whole DeviceAttr = "ibv_device_attr" {
        _identity: [u64; 10], max_mr_size: u64, _page_sizes: u64, _ids: [u32; 3], max_qp: c_int, max_qp_wr: c_int,
        _flags_to_cq: [u32; 4], max_cqe: c_int, _mr_and_pd: [u32; 2], max_qp_rd_atom: c_int, _ee_and_res: [u32; 2],
        max_qp_init_rd_atom: c_int, _rest: [u32; 18],
    }
    whole PortAttr = "ibv_port_attr" {
        state: u32, _max_mtu: u32, active_mtu: u32, gid_tbl_len: c_int, _capabilities: u32, max_msg_sz: u32,
        _counters: [u32; 2], _pkey_tbl_len: u16, lid: u16, _manager_to_phys_state: [u8; 10], link_layer: u8,
        flags: u8, _capabilities2: u16,
    }
    whole Wc = "ibv_wc" {
        wr_id: u64, status: u32, _opcode: u32, vendor_err: u32, byte_len: u32, _rest: [u32; 6],
    }
    whole AhAttr = "ibv_ah_attr" {
        _aligned: [u64; 0], dgid: [u8; 16] = "grh.dgid", _flow_label: u32, sgid_index: u8 = "grh.sgid_index",
        hop_limit: u8 = "grh.hop_limit", traffic_class: u8 = "grh.traffic_class", _grh_padding: u8, dlid: u16, sl: u8,
        _path_bits_and_rate: [u8; 2], is_global: u8, port_num: u8,
    }
    whole QpCap = "ibv_qp_cap" {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32,
    }
    whole QpInitAttr = "ibv_qp_init_attr" {
        _context: usize, send_cq: *mut c_void, recv_cq: *mut c_void, _srq: usize, cap: QpCap, qp_type: u32,
        _signal_all: c_int,
    }
    whole QpInitAttrEx = "ibv_qp_init_attr_ex" {
        _context: usize, send_cq: *mut c_void, recv_cq: *mut c_void, _srq: usize, cap: QpCap, qp_type: u32,
        _signal_all: c_int, comp_mask: u32, pd: *mut c_void, _rest: [u64; 7], send_ops_flags: u64,
    }
    // The same holds for the calls that build a request, such as ibv_wr_send.
    prefix QpEx = "ibv_qp_ex" {
        _base: [u8; QP_BYTES], _comp_mask: u64, wr_id: u64, wr_flags: u32, _before_read: [usize; 4],
        wr_rdma_read: Option<WrRdma>, wr_rdma_write: Option<WrRdma>, _write_imm: usize, wr_send: Option<WrStep>,
        _other_sends: [usize; 3], wr_set_ud_addr: Option<WrSetAddress>, _xrc: usize,
        wr_set_inline_data: Option<WrSetInline>, _inline_list: usize, wr_set_sge: Option<WrSetSge>, _sge_list: usize,
        wr_start: Option<WrStep>, wr_complete: Option<WrComplete>,
    }
    whole EfaDeviceAttr = "efadv_device_attr" { _limits: [u64; 3], device_caps: u32, max_rdma_size: u32 }
    whole EfaQpInitAttr = "efadv_qp_init_attr" { comp_mask: u64, driver_qp_type: u32, _rest: u32 }
    whole Mlx5QpInitAttr = "mlx5dv_qp_init_attr" { comp_mask: u64, create_flags: u32, _rest: [u64; 3] }
    whole QpAttr = "ibv_qp_attr" {
        qp_state: u32, _current_state: u32, path_mtu: u32, _migration: u32, qkey: u32, rq_psn: u32, sq_psn: u32,
        dest_qp_num: u32, qp_access_flags: u32, _cap: QpCap, ah_attr: AhAttr, _alt_ah_attr: AhAttr, pkey_index: u16,
        _alt_pkey_and_draining: [u8; 4], max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8,
        timeout: u8, retry_cnt: u8, rnr_retry: u8, _alt_port_and_timeout: [u8; 2], _rate_limit: u32,
    }
    whole Ece = "ibv_ece" { vendor_id: u32, options: u32, _comp_mask: u32 }
    whole Sge = "ibv_sge" { addr: u64, length: u32, lkey: u32 }
    whole SendWr = "ibv_send_wr" {
        wr_id: u64, next: *mut SendWr, sg_list: *mut Sge, num_sge: c_int, opcode: u32, send_flags: u32,
        _immediate: u32, remote_addr: u64 = "wr.rdma.remote_addr", rkey: u32 = "wr.rdma.rkey", _rest: [u32; 19],
    }
    whole DatagramWr = "ibv_send_wr" {
        wr_id: u64, next: *mut SendWr, sg_list: *mut Sge, num_sge: c_int, opcode: u32, send_flags: u32,
        _immediate: u32, ah: *mut c_void = "wr.ud.ah", remote_qpn: u32 = "wr.ud.remote_qpn",
        remote_qkey: u32 = "wr.ud.remote_qkey", _rest: [u32; 18],
    }
    whole RecvWr = "ibv_recv_wr" { wr_id: u64, next: *mut RecvWr, sg_list: *mut Sge, num_sge: c_int }
}

c_constants! {
    IBV_PORT_ACTIVE = 4,
    IBV_LINK_LAYER_ETHERNET = 2,
    IBV_QPF_GRH_REQUIRED = 1,
    IBV_MTU_256 = 1,
    IBV_QPT_RC = 2,
    IBV_QPT_UD = 4,
    IBV_QPT_DRIVER = 0xff,
    IBV_QPS_INIT = 1,
    IBV_QPS_RTR = 2,
    IBV_QPS_RTS = 3,
    IBV_ACCESS_LOCAL_WRITE = 1,
    IBV_ACCESS_REMOTE_WRITE = 1 << 1,
    IBV_ACCESS_REMOTE_READ = 1 << 2,
    IBV_ACCESS_RELAXED_ORDERING = 1 << 20,
    IBV_WR_RDMA_WRITE = 0,
    IBV_WR_SEND = 2,
    IBV_WR_RDMA_READ = 4,
    IBV_SEND_SIGNALED = 1 << 1,
    IBV_SEND_SOLICITED = 1 << 2,
    IBV_SEND_INLINE = 1 << 3,
    IBV_QP_STATE = 1,
    IBV_QP_ACCESS_FLAGS = 1 << 3,
    IBV_QP_PKEY_INDEX = 1 << 4,
    IBV_QP_PORT = 1 << 5,
    IBV_QP_QKEY = 1 << 6,
    IBV_QP_AV = 1 << 7,
    IBV_QP_PATH_MTU = 1 << 8,
    IBV_QP_TIMEOUT = 1 << 9,
    IBV_QP_RETRY_CNT = 1 << 10,
    IBV_QP_RNR_RETRY = 1 << 11,
    IBV_QP_RQ_PSN = 1 << 12,
    IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13,
    IBV_QP_MIN_RNR_TIMER = 1 << 15,
    IBV_QP_SQ_PSN = 1 << 16,
    IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
    IBV_QP_DEST_QPN = 1 << 20,
    IBV_QP_INIT_ATTR_PD = 1,
    IBV_QP_INIT_ATTR_SEND_OPS_FLAGS = 1 << 6,
    IBV_QP_EX_WITH_RDMA_WRITE = 1,
    IBV_QP_EX_WITH_SEND = 1 << 2,
    IBV_QP_EX_WITH_RDMA_READ = 1 << 4,
    EFADV_QP_DRIVER_TYPE_SRD = 0,
    EFADV_DEVICE_ATTR_CAPS_RDMA_READ = 1,
    MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS = 1,
    MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE = 1 << 3,
}

/// Headers have it from rdma-core 46.
pub(super) const EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE: u32 = 1 << 3;

#[cfg(test)]
mod tests {
    /// Newer headers append fields to these. `Device::port` leaves room for the first; of the others, the library reads
    /// only what their masks or sizes name.
    const GROWING: [&str; 4] = [
        "sizeof(struct ibv_port_attr)",
        "sizeof(struct ibv_qp_init_attr_ex)",
        "sizeof(struct mlx5dv_qp_init_attr)",
        "sizeof(struct efadv_qp_init_attr)",
    ];

    #[test]
    fn layouts_and_constants_match_the_system_header() {
        let constants = super::CONSTANTS.iter().map(|(name, value)| (name.to_string(), *value as usize));
        let mut conditions = Vec::new();
        for (expression, value) in super::layouts().into_iter().chain(constants) {
            let relation = if GROWING.contains(&expression.as_str()) { ">=" } else { "==" };
            conditions.push(format!("{expression} {relation} {value}"));
        }
        crate::binding::assert_in_c("infiniband/mlx5dv.h infiniband/efadv.h", &conditions);
    }
}
