//! NVIDIA's GPUs: CUDA for their memory, NVML for their state, and NCCL for collectives.

pub(crate) mod cublas;
pub(crate) mod cuda;
mod nvml;
pub(crate) mod nvml_layout;

use std::path::Path;

use crate::GpuError;
use crate::gpu::{Backend, Blas, Monitor, MonitorError, Names, Runtime};

pub(crate) struct Nvidia;

impl Backend for Nvidia {
    fn names(&self) -> Names {
        Names {
            kernel_module: "nvidia",
            runtime: "CUDA",
            monitor: "NVML",
            collectives: "NCCL",
            collectives_file: "libnccl.so.2",
            blas: "cuBLAS",
            blas_files: &["libcublas.so.13", "libcublas.so.12", "libcublas.so.11"],
        }
    }

    fn runtime(&self) -> Result<&'static dyn Runtime, GpuError> {
        Ok(cuda::Cuda::system()?)
    }

    fn monitor(&self, _: &Path, pci_address: &str) -> Result<Box<dyn Monitor>, MonitorError> {
        Ok(Box::new(nvml::Device::open(pci_address)?))
    }

    fn blas(&self, file: &str) -> Result<Box<dyn Blas>, GpuError> {
        Ok(Box::new(cublas::Cublas::open(file)?))
    }
}
