//! Loading libibverbs.

use std::error::Error;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use libloading::Library;

use super::VerbsError;
use super::sys::{AhAttr, CompChannel, Context, DeviceAttr, Ece, Mr, PortAttr, Qp, QpAttr, QpEx, QpInitAttr};

type Handle = *mut c_void;
type RegisterWithFlags = unsafe extern "C" fn(Handle, *mut c_void, usize, u64, c_uint) -> *mut Mr;

type RegisterDmaBuf = unsafe extern "C" fn(Handle, u64, usize, u64, c_int, c_int) -> *mut Mr;
type EceCall = unsafe extern "C" fn(*mut Qp, *mut Ece) -> c_int;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {
        /// The library's functions. It is never unloaded, since its providers register exit handlers.
        pub struct Verbs {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
            /// Takes optional access flags such as relaxed ordering. Added in rdma-core 28.
            pub(super) ibv_reg_mr_iova2: Option<RegisterWithFlags>,
            /// Added in rdma-core 34.
            pub(super) ibv_reg_dmabuf_mr: Option<RegisterDmaBuf>,
            /// Both were added in rdma-core 31.
            pub(super) ibv_query_ece: Option<EceCall>,
            pub(super) ibv_set_ece: Option<EceCall>,
            /// Added in rdma-core 24.
            pub(super) ibv_qp_to_qp_ex: Option<unsafe extern "C" fn(*mut Qp) -> *mut QpEx>,
            pub(super) datagrams: Option<DatagramVerbs>,
        }

        impl Verbs {
            fn bind(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of infiniband/verbs.h, and the library stays loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)+
                        ibv_reg_mr_iova2: library.get("ibv_reg_mr_iova2").ok().map(|symbol| *symbol),
                        ibv_reg_dmabuf_mr: library.get("ibv_reg_dmabuf_mr").ok().map(|symbol| *symbol),
                        ibv_query_ece: library.get("ibv_query_ece").ok().map(|symbol| *symbol),
                        ibv_set_ece: library.get("ibv_set_ece").ok().map(|symbol| *symbol),
                        ibv_qp_to_qp_ex: library.get("ibv_qp_to_qp_ex").ok().map(|symbol| *symbol),
                        datagrams: DatagramVerbs::bind(library).ok(),
                    })
                }
            }
        }
    };
}

functions! {
    ibv_get_device_list(*mut c_int) -> *mut Handle;
    ibv_free_device_list(*mut Handle);
    ibv_get_device_name(Handle) -> *const c_char;
    ibv_open_device(Handle) -> *mut Context;
    ibv_close_device(*mut Context) -> c_int;
    ibv_query_device(*mut Context, *mut DeviceAttr) -> c_int;
    ibv_query_port(*mut Context, u8, *mut PortAttr) -> c_int;
    ibv_query_gid(*mut Context, u8, c_int, *mut u128) -> c_int;
    ibv_alloc_pd(*mut Context) -> Handle;
    ibv_dealloc_pd(Handle) -> c_int;
    ibv_reg_mr(Handle, *mut c_void, usize, c_int) -> *mut Mr;
    ibv_dereg_mr(*mut Mr) -> c_int;
    ibv_create_cq(*mut Context, c_int, *mut c_void, Handle, c_int) -> Handle;
    ibv_destroy_cq(Handle) -> c_int;
    ibv_create_qp(Handle, *mut QpInitAttr) -> *mut Qp;
    ibv_modify_qp(*mut Qp, *mut QpAttr, c_int) -> c_int;
    ibv_destroy_qp(*mut Qp) -> c_int;
}

/// What only datagrams need. It is bound apart, so that reliable connections work without it.
pub(super) struct DatagramVerbs {
    pub ibv_create_comp_channel: unsafe extern "C" fn(*mut Context) -> *mut CompChannel,
    pub ibv_destroy_comp_channel: unsafe extern "C" fn(*mut CompChannel) -> c_int,
    pub ibv_get_cq_event: unsafe extern "C" fn(*mut CompChannel, *mut Handle, *mut Handle) -> c_int,
    pub ibv_ack_cq_events: unsafe extern "C" fn(Handle, c_uint),
    pub ibv_create_ah: unsafe extern "C" fn(Handle, *mut AhAttr) -> Handle,
    pub ibv_destroy_ah: unsafe extern "C" fn(Handle) -> c_int,
}

impl DatagramVerbs {
    fn bind(library: &'static Library) -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are those of infiniband/verbs.h, and the library stays loaded.
        unsafe {
            Ok(Self {
                ibv_create_comp_channel: *library.get("ibv_create_comp_channel")?,
                ibv_destroy_comp_channel: *library.get("ibv_destroy_comp_channel")?,
                ibv_get_cq_event: *library.get("ibv_get_cq_event")?,
                ibv_ack_cq_events: *library.get("ibv_ack_cq_events")?,
                ibv_create_ah: *library.get("ibv_create_ah")?,
                ibv_destroy_ah: *library.get("ibv_destroy_ah")?,
            })
        }
    }
}

impl Verbs {
    /// The system's library, loaded once.
    pub fn system() -> Result<&'static Self, VerbsError> {
        static SYSTEM: OnceLock<Result<Verbs, String>> = OnceLock::new();
        let load = || {
            // SAFETY: libibverbs's initialisers only set up its own state.
            let library = unsafe { Library::new("libibverbs.so.1") }?;
            Self::bind(Box::leak(Box::new(library)))
        };
        // The loader's own message, which names the missing file or symbol, is in the source.
        let reason = |error: libloading::Error| error.source().map_or(error.to_string(), ToString::to_string);
        SYSTEM.get_or_init(|| load().map_err(reason)).as_ref().map_err(|reason| VerbsError::Library(reason.clone()))
    }
}
