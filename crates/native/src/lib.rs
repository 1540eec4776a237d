//! Vendor libraries and system calls behind safe types. This is the only crate with `unsafe` code.
#![allow(unsafe_code)]

pub mod socket;
pub mod verbs;

/// Ends the process at once. Exit handlers are not run, since a vendor library's can hang.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: _exit takes no pointer and does not return.
    unsafe { libc::_exit(status) }
}
