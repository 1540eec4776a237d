//! An open GPU and its memory. No kernel is launched, so no toolkit is needed.

use std::ffi::c_void;
use std::os::fd::OwnedFd;

use railcheck_model::GpuVendor;

use super::{Context, Runtime};
use crate::GpuError;

/// An adapter maps a GPU's memory in whole pages of this size.
const PAGE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
pub struct Device {
    vendor: GpuVendor,
    runtime: &'static dyn Runtime,
    context: Context,
}

impl Device {
    pub(super) fn new(vendor: GpuVendor, runtime: &'static dyn Runtime, context: Context) -> Self {
        Self { vendor, runtime, context }
    }

    pub(crate) fn vendor(&self) -> GpuVendor {
        self.vendor
    }

    pub(crate) fn stream(&self) -> *mut c_void {
        self.context.stream
    }

    /// Makes it the GPU that this thread's calls of its vendor's libraries work on.
    pub(crate) fn select(&self) -> Result<(), GpuError> {
        self.runtime.select(self.context)
    }

    /// Blocks until all that was started on it has finished.
    pub(super) fn wait(&self) -> Result<(), GpuError> {
        self.select()?;
        self.runtime.wait()
    }

    /// Whether all that was started on its stream has finished.
    pub(crate) fn is_done(&self) -> Result<bool, GpuError> {
        self.runtime.is_done(self.context)
    }

    pub fn free_bytes(&self) -> Result<usize, GpuError> {
        self.select()?;
        self.runtime.free_bytes()
    }

    /// The size is rounded up to whole pages.
    pub fn allocate(&self, bytes: usize) -> Result<GpuBuffer, GpuError> {
        let length = bytes.max(1).next_multiple_of(PAGE_BYTES);
        self.select()?;
        Ok(GpuBuffer { gpu: *self, address: self.runtime.allocate(length)?, length })
    }

    /// Host memory that the GPU reaches without a copy in between.
    pub fn pin(&self, length: usize) -> Result<PinnedBuffer, GpuError> {
        self.select()?;
        let start = self.runtime.allocate_pinned(length)?;
        // SAFETY: the new memory has that length.
        unsafe { start.write_bytes(0, length) };
        Ok(PinnedBuffer { runtime: self.runtime, start, length })
    }

    /// Whether copies to the other now go directly.
    pub fn connect_to(&self, other: &Self) -> Result<bool, GpuError> {
        self.assert_same_vendor(other);
        self.select()?;
        self.runtime.enable_peer_access(self.context, other.context)
    }

    fn assert_same_vendor(&self, other: &Self) {
        assert_eq!(self.vendor, other.vendor, "a runtime can't use the handles of another");
    }
}

pub struct GpuBuffer {
    pub(crate) gpu: Device,
    address: u64,
    pub(crate) length: usize,
}

impl GpuBuffer {
    /// The address of the part that starts at `offset`.
    pub(crate) fn address(&self, offset: usize, length: usize) -> u64 {
        assert!(offset.checked_add(length).is_some_and(|end| end <= self.length), "outside the GPU buffer");
        self.address + offset as u64
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), GpuError> {
        self.gpu.select()?;
        // SAFETY: `address` checks the bounds.
        unsafe { self.gpu.runtime.write(self.address(offset, bytes.len()), bytes) }?;
        self.gpu.wait()
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.gpu.select()?;
        // SAFETY: `address` checks the bounds.
        unsafe { self.gpu.runtime.read(self.address(offset, bytes.len()), bytes) }
    }

    /// Copies all that the shorter of the two holds, `times` times.
    pub fn copy_to(&self, other: &Self, times: usize) -> Result<(), GpuError> {
        self.gpu.assert_same_vendor(&other.gpu);
        let length = self.length.min(other.length);
        let from = (self.gpu.context, self.address);
        let to = (other.gpu.context, other.address);
        self.gpu.select()?;
        // SAFETY: both have that length, and the copies are waited for.
        let started = (0..times).try_for_each(|_| unsafe { self.gpu.runtime.start_copy(from, to, length) });
        started.and(self.gpu.wait())
    }

    /// Prepares it for another device's DMA, and gives a dma-buf and its offset in that, if the driver can.
    pub(crate) fn share(&self) -> Result<(OwnedFd, u64), GpuError> {
        self.gpu.select()?;
        // SAFETY: the range is this buffer.
        unsafe { self.gpu.runtime.export(self.address, self.length) }
    }
}

impl Drop for GpuBuffer {
    fn drop(&mut self) {
        if self.gpu.select().is_ok() {
            // SAFETY: it is freed once, and the driver waits for work that uses it.
            unsafe { self.gpu.runtime.free(self.address) };
        }
    }
}

pub struct PinnedBuffer {
    runtime: &'static dyn Runtime,
    start: *mut u8,
    length: usize,
}

impl PinnedBuffer {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours and initialised, and every copy blocks, so the GPU is not using it.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: it is freed once.
        unsafe { self.runtime.free_pinned(self.start) };
    }
}
