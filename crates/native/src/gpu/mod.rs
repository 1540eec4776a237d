//! GPUs of any vendor. All that differs between vendors is behind [`Backend`].

mod device;
mod monitor;
mod multiplier;
mod runtime;

use std::path::Path;

use railcheck_model::GpuVendor;

use crate::GpuError;
pub use crate::amd::hip::rocm_folder;
pub use device::{Device, GpuBuffer, PinnedBuffer};
pub use monitor::{Monitor, MonitorError, Vitals};
pub(crate) use multiplier::Blas;
pub use multiplier::Multiplier;
pub(crate) use runtime::{Context, Runtime};

/// One vendor's software.
pub(crate) trait Backend {
    fn names(&self) -> Names;

    /// The driver's library for memory and copies, started once.
    fn runtime(&self) -> Result<&'static dyn Runtime, GpuError>;

    fn monitor(&self, sys: &Path, pci_address: &str) -> Result<Box<dyn Monitor>, MonitorError>;

    /// The library for matrices, from this file, on the GPU that is selected.
    fn blas(&self, file: &str) -> Result<Box<dyn Blas>, GpuError>;
}

fn backend(vendor: GpuVendor) -> &'static dyn Backend {
    match vendor {
        GpuVendor::Nvidia => &crate::nvidia::Nvidia,
        GpuVendor::Amd => &crate::amd::Amd,
    }
}

/// What a vendor calls the parts of its software.
#[derive(Debug, Clone, Copy)]
pub struct Names {
    /// As in /sys/module.
    pub kernel_module: &'static str,
    pub runtime: &'static str,
    pub monitor: &'static str,
    /// The collective library with NCCL's interface, and its file.
    pub collectives: &'static str,
    pub collectives_file: &'static str,
    /// The library for matrices, and its files, the newest first.
    pub blas: &'static str,
    pub blas_files: &'static [&'static str],
}

pub fn names(vendor: GpuVendor) -> Names {
    backend(vendor).names()
}

/// It can hang on a sick GPU, and so can each call of the monitor. Run them under a deadline.
pub fn monitor(vendor: GpuVendor, pci_address: &str) -> Result<Box<dyn Monitor>, MonitorError> {
    monitor_under(Path::new("/sys"), vendor, pci_address)
}

/// A monitor that reads files takes them from this copy of /sys.
pub fn monitor_under(sys: &Path, vendor: GpuVendor, pci_address: &str) -> Result<Box<dyn Monitor>, MonitorError> {
    backend(vendor).monitor(sys, pci_address)
}

/// Those whose kernel driver is loaded; or all, if that can't be seen.
fn vendors_with_a_driver() -> Vec<GpuVendor> {
    let is_loaded = |vendor: &GpuVendor| Path::new("/sys/module").join(names(*vendor).kernel_module).exists();
    let loaded: Vec<GpuVendor> = GpuVendor::ALL.iter().copied().filter(is_loaded).collect();
    if loaded.is_empty() { GpuVendor::ALL.to_vec() } else { loaded }
}

/// A GPU that this process may use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Visible {
    pub vendor: GpuVendor,
    pub model: String,
    pub pci_address: String,
    /// In its runtime's order.
    pub(crate) index: usize,
}

impl Visible {
    pub fn open(&self) -> Result<Device, GpuError> {
        let runtime = backend(self.vendor).runtime()?;
        Ok(Device::new(self.vendor, runtime, runtime.open(self.index)?))
    }
}

/// The GPUs of the first vendor that has any. It starts no context.
pub fn visible() -> Result<Vec<Visible>, GpuError> {
    with_any_vendor(&vendors_with_a_driver(), |vendor| {
        let gpus = backend(vendor).runtime()?.list()?;
        if gpus.is_empty() {
            return Err(GpuError::Lacking(format!("{} finds no GPU", names(vendor).runtime)));
        }
        Ok(gpus)
    })
}

pub(crate) fn open_at(pci_address: &str) -> Result<Device, GpuError> {
    with_any_vendor(&vendors_with_a_driver(), |vendor| {
        let runtime = backend(vendor).runtime()?;
        Ok(Device::new(vendor, runtime, runtime.open_at(pci_address)?))
    })
}

/// Passes over the vendors whose software is missing. One that is there and fails is a fault, and ends the search.
fn with_any_vendor<V: Copy, T>(vendors: &[V], attempt: impl Fn(V) -> Result<T, GpuError>) -> Result<T, GpuError> {
    let mut reasons = Vec::new();
    for vendor in vendors {
        match attempt(*vendor) {
            Err(GpuError::Lacking(reason)) => reasons.push(reason),
            result => return result,
        }
    }
    Err(GpuError::Lacking(reasons.join("; ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_driver_is_passed_over_but_a_failing_one_is_not() {
        let attempt = |vendor: &'static str| match vendor {
            "works" => Ok(vendor),
            "fails" => Err(GpuError::Failed(vendor.to_owned())),
            _ => Err(GpuError::Lacking(format!("no {vendor}"))),
        };
        assert_eq!(with_any_vendor(&["a", "works"], attempt), Ok("works"));
        assert_eq!(with_any_vendor(&["a", "fails", "works"], attempt), Err(GpuError::Failed("fails".to_owned())));
        assert_eq!(with_any_vendor(&["a", "b"], attempt), Err(GpuError::Lacking("no a; no b".to_owned())));
    }
}
