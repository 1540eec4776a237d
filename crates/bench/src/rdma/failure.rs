//! Verbs errors and completion statuses, as causes.

use railcheck_model::{Bytes, Cause, Failure};
use railcheck_native::verbs::{Call, Completion, Path, VerbsError};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

pub(crate) fn explain(error: VerbsError) -> Failure {
    let VerbsError::Call { call, source } = &error else {
        let cause = if matches!(error, VerbsError::Gpu(_)) { Cause::GpuMemory } else { Cause::VerbsUnusable };
        return Failure::new(cause, error.to_string());
    };
    // Queues are pinned memory too, so on mlx5 a small limit already fails their creation.
    let pins_memory = matches!(call, Call::Register | Call::CreateCq | Call::CreateQp);
    let cause = match (call, Errno::from_io_error(source), getrlimit(Resource::Memlock).current) {
        (_, Some(Errno::NOMEM | Errno::PERM | Errno::AGAIN), Some(limit)) if pins_memory => {
            return Failure::new(Cause::MemoryNotLocked, format!("{error}; the memlock limit is {}", Bytes(limit)));
        }
        (Call::Open, ..) => Cause::VerbsUnusable,
        (Call::CreateQp, Some(Errno::OPNOTSUPP | Errno::NOSYS), _) => Cause::NoReliableConnection,
        (Call::Post | Call::Poll, ..) => Cause::DeviceError,
        _ => Cause::Setup,
    };
    Failure::new(cause, error.to_string())
}

/// On RoCE the kernel resolves the peer's GID, by route and ARP, while a queue pair moves to RTR.
pub(super) fn explain_connect(error: VerbsError, path: &Path) -> Failure {
    let (VerbsError::Call { call: call @ (Call::ToReceive | Call::CreateAh), source }, Some((gid, index))) =
        (&error, path.global)
    else {
        return explain(error);
    };
    let detail = format!("{error}, from GID index {index} to {}", gid.to_canonical());
    match Errno::from_io_error(source) {
        Some(Errno::TIMEDOUT | Errno::NETUNREACH | Errno::HOSTUNREACH | Errno::NODATA | Errno::ADDRNOTAVAIL) => {
            Failure::new(Cause::NoAnswer, detail)
        }
        // EFA refuses an address in another availability zone.
        Some(Errno::INVAL) if *call == Call::CreateAh => Failure::new(Cause::NoAnswer, detail),
        _ => Failure::new(Cause::Setup, detail),
    }
}

/// The statuses are those of enum ibv_wc_status.
#[cold]
pub(super) fn explain_completion(completion: Completion) -> Failure {
    let (cause, meaning) = match completion.status() {
        1 => (Cause::DeviceError, "local length error"),
        2 => (Cause::DeviceError, "local queue pair error"),
        4 => (Cause::Protection, "local protection error"),
        5 => (Cause::DeviceError, "work request flushed after an earlier error"),
        7 => (Cause::DeviceError, "bad response"),
        8 => (Cause::Protection, "local access error"),
        9 => (Cause::DeviceError, "remote invalid request error"),
        10 => (Cause::Protection, "remote access error"),
        11 => (Cause::DeviceError, "remote operation error"),
        12 => (Cause::RetryExceeded, "transport retry counter exceeded: no ACK after 7 retries"),
        13 => (Cause::Setup, "RNR retry counter exceeded: the peer posted no receive in time"),
        // Only EFA gives it. Its own codes are those of efa_io_defs.h.
        20 if completion.vendor_error() == 15 => (Cause::NoAnswer, "the peer has never answered"),
        20 => (Cause::NoAnswer, "the peer stopped answering"),
        _ => (Cause::DeviceError, "device error"),
    };
    let (status, vendor) = (completion.status(), completion.vendor_error());
    Failure::new(cause, format!("completion status {status} ({meaning}), vendor error {vendor}"))
}
