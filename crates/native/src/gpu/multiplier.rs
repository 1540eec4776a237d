//! Matrix multiplication through the vendor's library.

use super::{Device, GpuBuffer, backend};
use crate::GpuError;

/// A library's handle for one GPU.
pub(crate) trait Blas {
    /// Starts `result = left x right`, or `result += left x right`, on square matrices by columns. The factors have halves,
    /// and the result has floats.
    ///
    /// # Safety
    /// The three are allocated on the handle's GPU, which is selected, until the work is done.
    unsafe fn start(&self, side: usize, factors: [u64; 2], result: u64, adds: bool) -> Result<(), GpuError>;
}

pub struct Multiplier {
    gpu: Device,
    blas: Box<dyn Blas>,
}

impl Multiplier {
    pub fn open(gpu: Device, file: &str) -> Result<Self, GpuError> {
        gpu.select()?;
        Ok(Self { gpu, blas: backend(gpu.vendor()).blas(file)? })
    }

    /// Adds the product so many times to the result, or to zero. The buffers are on its own GPU.
    pub fn multiply(
        &self,
        side: usize,
        factors: &[GpuBuffer; 2],
        result: &GpuBuffer,
        keeps_result: bool,
        times: usize,
    ) -> Result<(), GpuError> {
        let factors = factors.each_ref().map(|factor| factor.address(0, 2 * side * side));
        let result = result.address(0, 4 * side * side);
        self.gpu.select()?;
        // SAFETY: `address` checks the bounds, and the work is waited for.
        let start = |time: usize| unsafe { self.blas.start(side, factors, result, keeps_result || time > 0) };
        (0..times).try_for_each(start).and(self.gpu.wait())
    }
}
