//! RDMA reliable connections and datagrams on libibverbs, which is loaded at run time.

mod channel;
mod connected;
mod datagrams;
mod device;
mod efa;
mod library;
mod memory;
mod mlx5;
mod srd;
mod sys;

use std::io;

pub use channel::{Channel, ChannelSpec, Completion, Path, Peer, Verb, Work, WorkId};
pub use datagrams::{Datagrams, Destination};
pub use device::{Device, Limits, PortInfo};
pub use library::Verbs;

#[derive(Debug, thiserror::Error)]
pub enum VerbsError {
    #[error("libibverbs did not load: {0}")]
    Library(String),
    #[error("libefa did not load: {0}")]
    Efa(String),
    #[error("libibverbs does not list {0}")]
    NoDevice(String),
    #[error(transparent)]
    Gpu(#[from] crate::GpuError),
    #[error("a work request ended with status {0}")]
    Completion(u32),
    #[error("{call} failed: {source}")]
    Call { call: Call, source: io::Error },
}

/// The step that failed. The same errno means something else in each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Call {
    #[error("ibv_open_device")]
    Open,
    #[error("a query of the device")]
    Query,
    #[error("ibv_alloc_pd")]
    AllocPd,
    #[error("mmap")]
    Map,
    #[error("ibv_reg_mr")]
    Register,
    #[error("ibv_create_cq")]
    CreateCq,
    #[error("ibv_create_qp")]
    CreateQp,
    #[error("ibv_modify_qp to INIT")]
    ToInit,
    #[error("ibv_modify_qp to RTR")]
    ToReceive,
    #[error("ibv_modify_qp to RTS")]
    ToSend,
    #[error("ibv_create_ah")]
    CreateAh,
    #[error("posting work")]
    Post,
    #[error("ibv_poll_cq")]
    Poll,
}

impl Call {
    /// For calls that return 0 or an errno. Some return -1 and set errno instead.
    #[inline]
    fn check(self, status: i32) -> Result<(), VerbsError> {
        match status {
            0 => Ok(()),
            1.. => Err(VerbsError::Call { call: self, source: io::Error::from_raw_os_error(status) }),
            _ => Err(self.last_error()),
        }
    }

    /// For calls that return null and set errno.
    fn non_null<T>(self, pointer: *mut T) -> Result<*mut T, VerbsError> {
        if pointer.is_null() { Err(self.last_error()) } else { Ok(pointer) }
    }

    #[cold]
    fn last_error(self) -> VerbsError {
        VerbsError::Call { call: self, source: io::Error::last_os_error() }
    }
}
