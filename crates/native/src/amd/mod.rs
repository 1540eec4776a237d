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

/// By PCI device id, as libdrm's amdgpu.ids has them. A virtual function has an id of its own, and no name in sysfs.
pub fn instinct_model(device_id: u16) -> Option<String> {
    let model = match device_id {
        0x738c | 0x738e => "MI100",
        0x7408 => "MI250X",
        0x740c => "MI250X/MI250",
        0x740f | 0x7410 => "MI210",
        0x74a0 => "MI300A",
        0x74a1 | 0x74a9 | 0x74b5 | 0x74bd => "MI300X",
        0x74a2 | 0x74a8 | 0x74b6 => "MI308X",
        0x74a5 | 0x74b9 => "MI325X",
        0x75a0 | 0x75b0 => "MI350X",
        0x75a3 | 0x75b3 => "MI355X",
        _ => return None,
    };
    Some(format!("AMD Instinct {model}"))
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
