//! rocBLAS, from ROCm 5 on.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::GpuError;
use crate::binding::{c_constants, c_functions, load};
use crate::gpu::Blas;

type Handle = *mut c_void;

c_constants! {
    rocblas_status_not_implemented = 2,
    rocblas_status_memory_error = 5,
    rocblas_operation_none = 111,
    rocblas_datatype_f16_r = 150,
    rocblas_datatype_f32_r = 151,
    rocblas_gemm_algo_standard = 0,
}
/// From ROCm 5.6.
const ARCH_MISMATCH: u32 = 15;

c_functions!(Functions {
    rocblas_create_handle(*mut Handle = "rocblas_handle *") -> u32 = "rocblas_status";
    rocblas_destroy_handle(Handle = "rocblas_handle") -> u32 = "rocblas_status";
    rocblas_gemm_ex(
        Handle = "rocblas_handle", u32 = "rocblas_operation", u32 = "rocblas_operation",
        c_int = "rocblas_int", c_int = "rocblas_int", c_int = "rocblas_int",
        *const f32 = "const void *", u64 = "const void *", u32 = "rocblas_datatype", c_int = "rocblas_int",
        u64 = "const void *", u32 = "rocblas_datatype", c_int = "rocblas_int",
        *const f32 = "const void *", u64 = "const void *", u32 = "rocblas_datatype", c_int = "rocblas_int",
        u64 = "void *", u32 = "rocblas_datatype", c_int = "rocblas_int",
        u32 = "rocblas_datatype", u32 = "rocblas_gemm_algo", i32 = "int32_t", u32 = "uint32_t"
    ) -> u32 = "rocblas_status";
});

pub(super) struct Rocblas {
    functions: Functions,
    handle: Handle,
}

/// A library that was not built for the GPU says nothing of the GPU's health.
fn check(function: &str, status: u32) -> Result<(), GpuError> {
    let text = format!("{function} failed (rocBLAS status {status})");
    match status {
        0 => Ok(()),
        _ if [rocblas_status_not_implemented, rocblas_status_memory_error, ARCH_MISMATCH].contains(&status) => {
            Err(GpuError::Lacking(format!("{text}; the library may not fit this driver or GPU")))
        }
        _ => Err(GpuError::Failed(text)),
    }
}

impl Rocblas {
    /// The handle belongs to the GPU that is selected.
    pub(super) fn open(file: &str) -> Result<Self, GpuError> {
        let functions = Functions::bind(load(file)?)?;
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        check("rocblas_create_handle", unsafe { (functions.rocblas_create_handle)(&mut handle) })?;
        Ok(Self { functions, handle })
    }
}

impl Blas for Rocblas {
    unsafe fn start(&self, side: usize, [left, right]: [u64; 2], result: u64, adds: bool) -> Result<(), GpuError> {
        let (n, alpha, beta) = (side as c_int, 1.0, f32::from(adds));
        let (plain, half, float) = (rocblas_operation_none, rocblas_datatype_f16_r, rocblas_datatype_f32_r);
        let multiply = self.functions.rocblas_gemm_ex;
        // SAFETY: the caller's promise. The matrix that is added may be the result itself, and by default the two
        // scalars are read from host memory, during the call.
        #[rustfmt::skip]
        let status = unsafe {
            multiply(
                self.handle, plain, plain, n, n, n, &alpha, left, half, n, right, half, n, &beta, result, float, n,
                result, float, n, float, rocblas_gemm_algo_standard, 0, 0,
            )
        };
        check("rocblas_gemm_ex", status)
    }
}

impl Drop for Rocblas {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once.
        unsafe { (self.functions.rocblas_destroy_handle)(self.handle) };
    }
}
