//! cuBLAS, from CUDA 11 on.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::GpuError;
use crate::binding::{c_constants, c_functions, load};
use crate::gpu::Blas;

type Handle = *mut c_void;

c_constants! {
    CUBLAS_STATUS_NOT_INITIALIZED = 1,
    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_ARCH_MISMATCH = 8,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_OP_N = 0,
    CUBLAS_COMPUTE_32F = 68,
    CUDA_R_32F = 0,
    CUDA_R_16F = 2,
}
const CUBLAS_GEMM_DEFAULT: c_int = -1;

c_functions!(Functions {
    cublasCreate_v2(*mut Handle = "cublasHandle_t *") -> u32 = "cublasStatus_t";
    cublasDestroy_v2(Handle = "cublasHandle_t") -> u32 = "cublasStatus_t";
    cublasGemmEx(
        Handle = "cublasHandle_t", u32 = "cublasOperation_t", u32 = "cublasOperation_t", c_int = "int", c_int = "int", c_int = "int",
        *const f32 = "const void *", u64 = "const void *", u32 = "cudaDataType", c_int = "int",
        u64 = "const void *", u32 = "cudaDataType", c_int = "int",
        *const f32 = "const void *", u64 = "void *", u32 = "cudaDataType", c_int = "int",
        u32 = "cublasComputeType_t", c_int = "cublasGemmAlgo_t"
    ) -> u32 = "cublasStatus_t";
});

pub(super) struct Cublas {
    functions: Functions,
    handle: Handle,
}

/// A library that is newer than the driver, or older than the GPU, says nothing of the GPU's health.
fn check(function: &str, status: u32) -> Result<(), GpuError> {
    let text = format!("{function} failed (cuBLAS status {status})");
    match status {
        0 => Ok(()),
        CUBLAS_STATUS_NOT_INITIALIZED
        | CUBLAS_STATUS_ALLOC_FAILED
        | CUBLAS_STATUS_ARCH_MISMATCH
        | CUBLAS_STATUS_NOT_SUPPORTED => {
            Err(GpuError::Lacking(format!("{text}; the library may not fit this driver or GPU")))
        }
        _ => Err(GpuError::Failed(text)),
    }
}

impl Cublas {
    /// The handle belongs to the context that is current.
    pub(super) fn open(file: &str) -> Result<Self, GpuError> {
        let (functions, mut handle) = (Functions::bind(load(file)?)?, null_mut());
        // SAFETY: the pointer is to a local.
        check("cublasCreate", unsafe { (functions.cublasCreate_v2)(&mut handle) })?;
        Ok(Self { functions, handle })
    }
}

impl Blas for Cublas {
    unsafe fn start(&self, side: usize, [left, right]: [u64; 2], result: u64, adds: bool) -> Result<(), GpuError> {
        let (n, alpha, beta) = (side as c_int, 1.0, f32::from(adds));
        let (plain, half, float) = (CUBLAS_OP_N, CUDA_R_16F, CUDA_R_32F);
        let multiply = self.functions.cublasGemmEx;
        // SAFETY: the caller's promise. By default the two scalars are read from host memory, during the call.
        #[rustfmt::skip]
        let status = unsafe {
            multiply(
                self.handle, plain, plain, n, n, n, &alpha, left, half, n, right, half, n, &beta, result, float, n,
                CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT,
            )
        };
        check("cublasGemmEx", status)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once.
        unsafe { (self.functions.cublasDestroy_v2)(self.handle) };
    }
}
