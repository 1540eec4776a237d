//! Vendor libraries and system calls behind safe types. This is the only crate with `unsafe` code.
#![allow(unsafe_code)]

mod amd;
mod binding;
pub mod collective;
pub mod cufile;
pub mod ethtool;
pub mod gpu;
#[cfg(test)]
mod headers;
mod instruction_samples;
pub mod mpi;
pub mod nccl;
mod nvidia;
mod nvme;
pub mod socket;
pub mod verbs;

pub use binding::GpuError;
pub use instruction_samples::InstructionSampler;
pub use nvme::nvme_health;

/// Whether a time daemon is steering the kernel's clock.
pub fn clock_is_synchronised() -> Option<bool> {
    // SAFETY: timex holds only integers, and with `modes` zero the call only fills it.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    (state >= 0).then_some(state != libc::TIME_ERROR)
}

/// Ends the process at once. Exit handlers are not run, since a vendor library's can hang.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: _exit takes no pointer and does not return.
    unsafe { libc::_exit(status) }
}
