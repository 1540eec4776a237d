//! The CUDA driver: GPUs, their memory, and copies.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use railcheck_model::GpuVendor;

use crate::GpuError;
use crate::binding::{c_constants, c_functions, load, text_at};
use crate::gpu::{Context, Runtime, Visible};

type Handle = *mut c_void;

c_constants! {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_DEVICE_UNAVAILABLE = 46,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
    CUDA_ERROR_SYSTEM_NOT_READY = 802,
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803,
    CU_STREAM_NON_BLOCKING = 1,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
}

/// CUDA 11.0, as cuDriverGetVersion gives it.
const OLDEST_DRIVER: c_int = 11_000;

c_functions!(Functions {
    cuInit(u32 = "unsigned") -> u32 = "CUresult";
    cuDriverGetVersion(*mut c_int = "int *") -> u32 = "CUresult";
    cuGetErrorString(u32 = "CUresult", *mut *const c_char = "const char **") -> u32 = "CUresult";
    cuDeviceGetCount(*mut c_int = "int *") -> u32 = "CUresult";
    cuDeviceGet(*mut c_int = "CUdevice *", c_int = "int") -> u32 = "CUresult";
    cuDeviceGetByPCIBusId(*mut c_int = "CUdevice *", *const c_char = "const char *") -> u32 = "CUresult";
    cuDeviceGetName(*mut c_char = "char *", c_int = "int", c_int = "CUdevice") -> u32 = "CUresult";
    cuDeviceGetPCIBusId(*mut c_char = "char *", c_int = "int", c_int = "CUdevice") -> u32 = "CUresult";
    cuDeviceCanAccessPeer(*mut c_int = "int *", c_int = "CUdevice", c_int = "CUdevice") -> u32 = "CUresult";
    cuDevicePrimaryCtxRetain(*mut Handle = "CUcontext *", c_int = "CUdevice") -> u32 = "CUresult";
    cuCtxSetCurrent(Handle = "CUcontext") -> u32 = "CUresult";
    cuCtxSynchronize() -> u32 = "CUresult";
    cuCtxEnablePeerAccess(Handle = "CUcontext", u32 = "unsigned") -> u32 = "CUresult";
    cuStreamCreate(*mut Handle = "CUstream *", u32 = "unsigned") -> u32 = "CUresult";
    cuStreamQuery(Handle = "CUstream") -> u32 = "CUresult";
    cuMemGetInfo_v2(*mut usize = "size_t *", *mut usize = "size_t *") -> u32 = "CUresult";
    cuMemAlloc_v2(*mut u64 = "CUdeviceptr *", usize = "size_t") -> u32 = "CUresult";
    cuMemFree_v2(u64 = "CUdeviceptr") -> u32 = "CUresult";
    cuMemHostAlloc(*mut Handle = "void **", usize = "size_t", u32 = "unsigned") -> u32 = "CUresult";
    cuMemFreeHost(Handle = "void *") -> u32 = "CUresult";
    cuMemcpyHtoD_v2(u64 = "CUdeviceptr", *const u8 = "const void *", usize = "size_t") -> u32 = "CUresult";
    cuMemcpyDtoH_v2(*mut u8 = "void *", u64 = "CUdeviceptr", usize = "size_t") -> u32 = "CUresult";
    cuMemcpyDtoDAsync_v2(u64 = "CUdeviceptr", u64 = "CUdeviceptr", usize = "size_t", Handle = "CUstream") -> u32 = "CUresult";
    cuMemcpyPeerAsync(u64 = "CUdeviceptr", Handle = "CUcontext", u64 = "CUdeviceptr", Handle = "CUcontext", usize = "size_t", Handle = "CUstream") -> u32 = "CUresult";
    cuPointerSetAttribute(*const u32 = "const void *", u32 = "CUpointer_attribute", u64 = "CUdeviceptr") -> u32 = "CUresult";
});

// Added in CUDA 11.7.
c_functions!(DmaBufFunctions {
    cuMemGetHandleForAddressRange(*mut c_int = "void *", u64 = "CUdeviceptr", usize = "size_t", u32 = "CUmemRangeHandleType", u64 = "unsigned long long") -> u32 = "CUresult";
});

pub(crate) struct Cuda {
    functions: Functions,
    dma_buf: Option<DmaBufFunctions>,
}

/// # Safety
/// As for the function that is called.
macro_rules! call {
    ($cuda:expr, $name:ident($($argument:expr),*)) => {
        $cuda.check(stringify!($name), ($cuda.functions.$name)($($argument),*))
    };
}

impl Cuda {
    /// The system's driver, started once.
    pub(super) fn system() -> Result<&'static Self, GpuError> {
        static SYSTEM: OnceLock<Result<Cuda, GpuError>> = OnceLock::new();
        SYSTEM.get_or_init(Self::start).as_ref().map_err(Clone::clone)
    }

    fn start() -> Result<Self, GpuError> {
        let library =
            load("libcuda.so.1").map_err(|error| GpuError::Lacking(format!("there is no NVIDIA driver: {error}")))?;
        let functions = Functions::bind(library)
            .map_err(|error| GpuError::Lacking(format!("the NVIDIA driver is too old: {error}")))?;
        let cuda = Self { functions, dma_buf: DmaBufFunctions::bind(library).ok() };
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe {
            call!(cuda, cuInit(0))?;
            call!(cuda, cuDriverGetVersion(&mut version))?;
        }
        if version < OLDEST_DRIVER {
            return Err(GpuError::Lacking(format!(
                "the NVIDIA driver is too old: it has CUDA {}.{}, and 11.0 is needed",
                version / 1000,
                version % 1000 / 10
            )));
        }
        Ok(cuda)
    }

    fn check(&self, function: &str, status: u32) -> Result<(), GpuError> {
        const LACKING: [u32; 5] = [
            CUDA_ERROR_OUT_OF_MEMORY,
            CUDA_ERROR_STUB_LIBRARY,
            CUDA_ERROR_DEVICE_UNAVAILABLE,
            CUDA_ERROR_NO_DEVICE,
            CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
        ];
        if status == 0 {
            return Ok(());
        }
        if status == CUDA_ERROR_SYSTEM_NOT_READY {
            return Err(GpuError::Failed(format!(
                "{function}: the GPUs have not joined the NVLink fabric, as when the fabric manager is not running (CUDA error {status})"
            )));
        }
        let mut words = null();
        // SAFETY: the driver sets the pointer to a static string, or leaves it null.
        let words = unsafe {
            (self.functions.cuGetErrorString)(status, &mut words);
            text_at(words)
        };
        let text = format!("{function}: {words} (CUDA error {status})");
        Err(if LACKING.contains(&status) { GpuError::Lacking(text) } else { GpuError::Failed(text) })
    }

    fn device(&self, index: usize) -> Result<c_int, GpuError> {
        let mut device = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceGet(&mut device, index as c_int)) }?;
        Ok(device)
    }

    fn describe(&self, index: usize) -> Result<Visible, GpuError> {
        let device = self.device(index)?;
        let mut name = [0; 257];
        let mut address = [0; 33];
        // SAFETY: each buffer is a byte longer than it is said to be, so it ends in a zero.
        unsafe {
            call!(self, cuDeviceGetName(name.as_mut_ptr(), 256, device))?;
            call!(self, cuDeviceGetPCIBusId(address.as_mut_ptr(), 32, device))?;
            let pci_address = text_at(address.as_ptr()).to_lowercase();
            Ok(Visible { vendor: GpuVendor::Nvidia, model: text_at(name.as_ptr()), pci_address, index })
        }
    }

    fn enter(&self, device: c_int) -> Result<Context, GpuError> {
        let mut gpu = Context { device, context: null_mut(), stream: null_mut() };
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(self, cuDevicePrimaryCtxRetain(&mut gpu.context, device))?;
            self.select(gpu)?;
            call!(self, cuStreamCreate(&mut gpu.stream, CU_STREAM_NON_BLOCKING))?;
        }
        Ok(gpu)
    }
}

impl Runtime for Cuda {
    fn list(&self) -> Result<Vec<Visible>, GpuError> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        (0..count as usize).map(|index| self.describe(index)).collect()
    }

    fn open(&self, index: usize) -> Result<Context, GpuError> {
        self.enter(self.device(index)?)
    }

    fn open_at(&self, pci_address: &str) -> Result<Context, GpuError> {
        let address = CString::new(pci_address).unwrap_or_default();
        let mut device = 0;
        // SAFETY: the pointers are to locals.
        unsafe { call!(self, cuDeviceGetByPCIBusId(&mut device, address.as_ptr())) }
            .map_err(|_| GpuError::Lacking(format!("the GPU at {pci_address} is not visible to CUDA")))?;
        self.enter(device)
    }

    fn select(&self, gpu: Context) -> Result<(), GpuError> {
        // SAFETY: the context is never released.
        unsafe { call!(self, cuCtxSetCurrent(gpu.context)) }
    }

    fn wait(&self) -> Result<(), GpuError> {
        // SAFETY: it takes no argument.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    fn is_done(&self, gpu: Context) -> Result<bool, GpuError> {
        // SAFETY: the stream is never destroyed.
        match unsafe { (self.functions.cuStreamQuery)(gpu.stream) } {
            CUDA_ERROR_NOT_READY => Ok(false),
            status => self.check("cuStreamQuery", status).map(|()| true),
        }
    }

    fn enable_peer_access(&self, from: Context, to: Context) -> Result<bool, GpuError> {
        let mut is_possible = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceCanAccessPeer(&mut is_possible, from.device, to.device)) }?;
        if is_possible == 0 {
            return Ok(false);
        }
        // SAFETY: the context is never released.
        let status = unsafe { (self.functions.cuCtxEnablePeerAccess)(to.context, 0) };
        Ok(matches!(status, 0 | CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED))
    }

    fn free_bytes(&self) -> Result<usize, GpuError> {
        let mut free = 0;
        let mut total = 0;
        // SAFETY: the pointers are to locals.
        unsafe { call!(self, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free)
    }

    fn allocate(&self, length: usize) -> Result<u64, GpuError> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuMemAlloc_v2(&mut address, length)) }?;
        Ok(address)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller's promise.
        let _ = unsafe { call!(self, cuMemFree_v2(address)) };
    }

    fn allocate_pinned(&self, length: usize) -> Result<*mut u8, GpuError> {
        let mut start = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuMemHostAlloc(&mut start, length, CU_MEMHOSTALLOC_PORTABLE)) }?;
        Ok(start.cast())
    }

    unsafe fn free_pinned(&self, start: *mut u8) {
        // SAFETY: the caller's promise.
        let _ = unsafe { call!(self, cuMemFreeHost(start.cast())) };
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), GpuError> {
        // SAFETY: the caller's promise.
        unsafe { call!(self, cuMemcpyHtoD_v2(address, bytes.as_ptr(), bytes.len())) }
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), GpuError> {
        // SAFETY: the caller's promise, and the call blocks until the copy is done.
        unsafe { call!(self, cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, bytes.len())) }
    }

    unsafe fn start_copy(
        &self,
        (from, source): (Context, u64),
        (to, target): (Context, u64),
        length: usize,
    ) -> Result<(), GpuError> {
        if from.context == to.context {
            // SAFETY: the caller's promise.
            return unsafe { call!(self, cuMemcpyDtoDAsync_v2(target, source, length, from.stream)) };
        }
        // SAFETY: the caller's promise.
        unsafe { call!(self, cuMemcpyPeerAsync(target, to.context, source, from.context, length, from.stream)) }
    }

    unsafe fn export(&self, address: u64, length: usize) -> Result<(OwnedFd, u64), GpuError> {
        // SAFETY: the caller's promise. A mapping by peermem needs this too, so it comes before any refusal.
        unsafe { call!(self, cuPointerSetAttribute(&1, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address)) }?;
        let Some(dma_buf) = &self.dma_buf else {
            return Err(GpuError::Lacking("the driver is older than CUDA 11.7".to_owned()));
        };
        let export = dma_buf.cuMemGetHandleForAddressRange;
        let mut descriptor = -1;
        // SAFETY: the caller's promise, and on success the descriptor is new and ours.
        unsafe {
            let status = export(&mut descriptor, address, length, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
            self.check("cuMemGetHandleForAddressRange", status)?;
            Ok((OwnedFd::from_raw_fd(descriptor), 0))
        }
    }
}
