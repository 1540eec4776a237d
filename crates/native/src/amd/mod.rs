//! AMD's GPUs: HIP for their memory, the kernel's files for their state, and RCCL for collectives.

pub(crate) mod hip;
mod kfd;
mod metrics;
mod ras;
pub(crate) mod rocblas;
mod sysfs;

use std::path::Path;

use crate::GpuError;
use crate::gpu::{Backend, Blas, Monitor, MonitorError, Names, Runtime};

pub(crate) struct Amd;

impl Backend for Amd {
    fn names(&self) -> Names {
        Names {
            kernel_module: "amdgpu",
            runtime: "HIP",
            monitor: "the amdgpu driver",
            collectives: "RCCL",
            collectives_file: "librccl.so.1",
            blas: "rocBLAS",
            blas_files: &["librocblas.so.5", "librocblas.so.4", "librocblas.so.3", "librocblas.so.0"],
        }
    }

    fn runtime(&self) -> Result<&'static dyn Runtime, GpuError> {
        Ok(hip::Hip::system()?)
    }

    fn monitor(&self, sys: &Path, pci_address: &str) -> Result<Box<dyn Monitor>, MonitorError> {
        Ok(Box::new(sysfs::Device::open(sys, pci_address)?))
    }

    fn blas(&self, file: &str) -> Result<Box<dyn Blas>, GpuError> {
        Ok(Box::new(rocblas::Rocblas::open(file)?))
    }
}

/// A partition has its GPU's address, with its own number in place of the function's.
fn whole_gpu(pci_address: &str) -> String {
    format!("{}.0", pci_address.split('.').next().unwrap_or_default())
}

/// The file's text without surrounding space. None if it is unreadable or empty.
fn text(file: &Path) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn number(file: &Path) -> Option<u64> {
    text(file)?.parse().ok()
}
