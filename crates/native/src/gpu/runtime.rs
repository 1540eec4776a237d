//! What a vendor's driver library has to do. `Device` and its buffers make these calls safe.

use std::ffi::{c_int, c_void};
use std::os::fd::OwnedFd;

use super::Visible;
use crate::GpuError;

/// A runtime's handles for one open GPU. They are kept until the process ends.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub device: c_int,
    pub context: *mut c_void,
    /// Copies between GPUs and collectives go on it.
    pub stream: *mut c_void,
}

/// Each method that takes a context gets only those that this runtime made. The others work on the GPU that this thread
/// selected last.
pub(crate) trait Runtime {
    fn list(&self) -> Result<Vec<Visible>, GpuError>;

    fn open(&self, index: usize) -> Result<Context, GpuError>;

    fn open_at(&self, pci_address: &str) -> Result<Context, GpuError>;

    fn select(&self, gpu: Context) -> Result<(), GpuError>;

    /// Blocks until all that was started has finished.
    fn wait(&self) -> Result<(), GpuError>;

    /// Whether all that was started on its stream has finished.
    fn is_done(&self, gpu: Context) -> Result<bool, GpuError>;

    /// Whether copies from the one, which is selected, to the other now go directly.
    fn enable_peer_access(&self, from: Context, to: Context) -> Result<bool, GpuError>;

    fn free_bytes(&self) -> Result<usize, GpuError>;

    fn allocate(&self, length: usize) -> Result<u64, GpuError>;

    /// # Safety
    /// The address came from `allocate`, and is not used again.
    unsafe fn free(&self, address: u64);

    /// Page-locked host memory of this length, not initialised.
    fn allocate_pinned(&self, length: usize) -> Result<*mut u8, GpuError>;

    /// # Safety
    /// The pointer came from `allocate_pinned`, and is not used again.
    unsafe fn free_pinned(&self, start: *mut u8);

    /// It has read `bytes` when it returns, but they may not have landed yet.
    ///
    /// # Safety
    /// As many bytes are allocated at the address.
    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), GpuError>;

    /// It has filled `bytes` when it returns.
    ///
    /// # Safety
    /// As many bytes are allocated at the address.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), GpuError>;

    /// Starts a copy on the stream of the GPU that it is from.
    ///
    /// # Safety
    /// `length` bytes are allocated at each address, on that GPU, until the copy is done.
    unsafe fn start_copy(&self, from: (Context, u64), to: (Context, u64), length: usize) -> Result<(), GpuError>;

    /// Prepares an allocation for another device's DMA, and gives a dma-buf that holds it, with its offset in that.
    ///
    /// # Safety
    /// The range is one whole allocation.
    unsafe fn export(&self, address: u64, length: usize) -> Result<(OwnedFd, u64), GpuError>;
}
