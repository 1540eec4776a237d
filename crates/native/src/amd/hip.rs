//! HIP: GPUs, their memory, and copies. Its contexts are deprecated, so a GPU is known by its number.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;
use railcheck_model::GpuVendor;

use super::whole_gpu;
use crate::GpuError;
use crate::binding::{c_constants, c_functions, load, text_at};
use crate::gpu::{Context, Runtime, Visible};

type Handle = *mut c_void;

c_constants! {
    hipErrorOutOfMemory = 2,
    hipErrorInsufficientDriver = 35,
    hipErrorNoDevice = 100,
    hipErrorInvalidDevice = 101,
    hipErrorNoBinaryForGpu = 209,
    hipErrorNotReady = 600,
    hipErrorPeerAccessAlreadyEnabled = 704,
    hipStreamNonBlocking = 1,
    hipHostMallocPortable = 1,
    hipMemcpyHostToDevice = 1,
    hipMemcpyDeviceToHost = 2,
    hipMemcpyDeviceToDevice = 3,
}

/// The newest first.
const FILES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];

c_functions!(Functions {
    hipInit(u32 = "unsigned") -> u32 = "hipError_t";
    hipGetErrorString(u32 = "hipError_t") -> *const c_char = "const char *";
    hipGetLastError() -> u32 = "hipError_t";
    hipGetDeviceCount(*mut c_int = "int *") -> u32 = "hipError_t";
    hipDeviceGetByPCIBusId(*mut c_int = "int *", *const c_char = "const char *") -> u32 = "hipError_t";
    hipDeviceGetName(*mut c_char = "char *", c_int = "int", c_int = "hipDevice_t") -> u32 = "hipError_t";
    hipDeviceGetPCIBusId(*mut c_char = "char *", c_int = "int", c_int = "int") -> u32 = "hipError_t";
    hipDeviceCanAccessPeer(*mut c_int = "int *", c_int = "int", c_int = "int") -> u32 = "hipError_t";
    hipDeviceEnablePeerAccess(c_int = "int", u32 = "unsigned") -> u32 = "hipError_t";
    hipSetDevice(c_int = "int") -> u32 = "hipError_t";
    hipDeviceSynchronize() -> u32 = "hipError_t";
    hipStreamCreateWithFlags(*mut Handle = "hipStream_t *", u32 = "unsigned") -> u32 = "hipError_t";
    hipStreamQuery(Handle = "hipStream_t") -> u32 = "hipError_t";
    hipMemGetInfo(*mut usize = "size_t *", *mut usize = "size_t *") -> u32 = "hipError_t";
    hipMalloc(*mut u64 = "void **", usize = "size_t") -> u32 = "hipError_t";
    hipFree(u64 = "void *") -> u32 = "hipError_t";
    hipHostMalloc(*mut Handle = "void **", usize = "size_t", u32 = "unsigned") -> u32 = "hipError_t";
    hipHostFree(Handle = "void *") -> u32 = "hipError_t";
    hipMemcpy(u64 = "void *", u64 = "const void *", usize = "size_t", u32 = "hipMemcpyKind") -> u32 = "hipError_t";
    hipMemcpyAsync(u64 = "void *", u64 = "const void *", usize = "size_t", u32 = "hipMemcpyKind", Handle = "hipStream_t") -> u32 = "hipError_t";
    hipMemcpyPeerAsync(u64 = "void *", c_int = "int", u64 = "const void *", c_int = "int", usize = "size_t", Handle = "hipStream_t") -> u32 = "hipError_t";
});

// It is in the HSA runtime, which HIP has loaded, from ROCm 5.6. RCCL and perftest use it too.
c_functions!(DmaBufFunctions {
    hsa_amd_portable_export_dmabuf(u64 = "const void *", usize = "size_t", *mut c_int = "int *", *mut u64 = "uint64_t *") -> u32 = "hsa_status_t";
});

pub(crate) struct Hip {
    functions: Functions,
    dma_buf: Option<DmaBufFunctions>,
}

/// # Safety
/// As for the function that is called.
macro_rules! call {
    ($hip:expr, $name:ident($($argument:expr),*)) => {
        $hip.check(stringify!($name), ($hip.functions.$name)($($argument),*))
    };
}

/// Where ROCm is installed. The loader often does not search there.
pub fn rocm_folder() -> PathBuf {
    std::env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from)
}

fn find_library() -> Result<&'static Library, GpuError> {
    let installed = FILES.map(|file| rocm_folder().join("lib").join(file).display().to_string());
    let found = FILES.into_iter().chain(installed.iter().map(String::as_str)).find_map(|file| load(file).ok());
    found.ok_or_else(|| {
        GpuError::Lacking(format!("ROCm's libamdhip64 is not on the library path or in {}", rocm_folder().display()))
    })
}

impl Hip {
    /// The system's runtime, started once.
    pub(super) fn system() -> Result<&'static Self, GpuError> {
        static SYSTEM: OnceLock<Result<Hip, GpuError>> = OnceLock::new();
        SYSTEM.get_or_init(|| Self::start(find_library()?)).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn start(library: &'static Library) -> Result<Self, GpuError> {
        let functions =
            Functions::bind(library).map_err(|error| GpuError::Lacking(format!("ROCm is too old: {error}")))?;
        let hip = Self { functions, dma_buf: DmaBufFunctions::bind(library).ok() };
        // SAFETY: it takes no pointer.
        unsafe { call!(hip, hipInit(0)) }?;
        Ok(hip)
    }

    fn check(&self, function: &str, status: u32) -> Result<(), GpuError> {
        const LACKING: [u32; 5] = [
            hipErrorOutOfMemory,
            hipErrorInsufficientDriver,
            hipErrorNoDevice,
            hipErrorInvalidDevice,
            hipErrorNoBinaryForGpu,
        ];
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the library returns a static string for any status.
        let words = unsafe { text_at((self.functions.hipGetErrorString)(status)) };
        let hint = if status == hipErrorNoDevice { "; using a GPU needs access to /dev/kfd and /dev/dri" } else { "" };
        let text = format!("{function}: {words} (HIP error {status}){hint}");
        Err(if LACKING.contains(&status) { GpuError::Lacking(text) } else { GpuError::Failed(text) })
    }

    fn describe(&self, index: usize) -> Result<Visible, GpuError> {
        let mut name = [0; 257];
        let mut address = [0; 33];
        // SAFETY: each buffer is a byte longer than it is said to be, so it ends in a zero.
        unsafe {
            call!(self, hipDeviceGetName(name.as_mut_ptr(), 256, index as c_int))?;
            call!(self, hipDeviceGetPCIBusId(address.as_mut_ptr(), 32, index as c_int))?;
            let pci_address = text_at(address.as_ptr()).to_lowercase();
            Ok(Visible { vendor: GpuVendor::Amd, model: text_at(name.as_ptr()), pci_address, index })
        }
    }

    fn enter(&self, device: c_int) -> Result<Context, GpuError> {
        let mut gpu = Context { device, context: null_mut(), stream: null_mut() };
        self.select(gpu)?;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, hipStreamCreateWithFlags(&mut gpu.stream, hipStreamNonBlocking)) }?;
        Ok(gpu)
    }
}

impl Runtime for Hip {
    /// A partition has its GPU's name, and must not be held to that GPU's figures.
    fn list(&self) -> Result<Vec<Visible>, GpuError> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, hipGetDeviceCount(&mut count)) }?;
        let mut all: Vec<Visible> = (0..count as usize).map(|index| self.describe(index)).collect::<Result<_, _>>()?;
        for gpu in &mut all {
            let mode = format!("/sys/bus/pci/devices/{}/current_compute_partition", whole_gpu(&gpu.pci_address));
            if let Some(mode) = super::text(mode.as_ref()).filter(|mode| mode != "SPX") {
                gpu.model += &format!(" ({mode} partition)");
            }
        }
        Ok(all)
    }

    fn open(&self, index: usize) -> Result<Context, GpuError> {
        self.enter(index as c_int)
    }

    fn open_at(&self, pci_address: &str) -> Result<Context, GpuError> {
        let address = CString::new(pci_address).unwrap_or_default();
        let mut device = 0;
        // SAFETY: the pointers are to locals.
        unsafe { call!(self, hipDeviceGetByPCIBusId(&mut device, address.as_ptr())) }
            .map_err(|_| GpuError::Lacking(format!("the GPU at {pci_address} is not visible to HIP")))?;
        self.enter(device)
    }

    fn select(&self, gpu: Context) -> Result<(), GpuError> {
        // SAFETY: it takes no pointer.
        unsafe { call!(self, hipSetDevice(gpu.device)) }
    }

    fn wait(&self) -> Result<(), GpuError> {
        // SAFETY: it takes no argument.
        unsafe { call!(self, hipDeviceSynchronize()) }
    }

    fn is_done(&self, gpu: Context) -> Result<bool, GpuError> {
        // SAFETY: the stream is never destroyed.
        match unsafe { (self.functions.hipStreamQuery)(gpu.stream) } {
            status if status == hipErrorNotReady => Ok(false),
            status => self.check("hipStreamQuery", status).map(|()| true),
        }
    }

    fn enable_peer_access(&self, from: Context, to: Context) -> Result<bool, GpuError> {
        let mut is_possible = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, hipDeviceCanAccessPeer(&mut is_possible, from.device, to.device)) }?;
        if is_possible == 0 {
            return Ok(false);
        }
        // SAFETY: they take no pointer. A refusal would otherwise stay as the thread's last error, for rocBLAS to find.
        let status = unsafe {
            let status = (self.functions.hipDeviceEnablePeerAccess)(to.device, 0);
            (self.functions.hipGetLastError)();
            status
        };
        Ok(status == 0 || status == hipErrorPeerAccessAlreadyEnabled)
    }

    fn free_bytes(&self) -> Result<usize, GpuError> {
        let mut free = 0;
        let mut total = 0;
        // SAFETY: the pointers are to locals.
        unsafe { call!(self, hipMemGetInfo(&mut free, &mut total)) }?;
        Ok(free)
    }

    fn allocate(&self, length: usize) -> Result<u64, GpuError> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, hipMalloc(&mut address, length)) }?;
        Ok(address)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller's promise.
        let _ = unsafe { call!(self, hipFree(address)) };
    }

    fn allocate_pinned(&self, length: usize) -> Result<*mut u8, GpuError> {
        let mut start = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, hipHostMalloc(&mut start, length, hipHostMallocPortable)) }?;
        Ok(start.cast())
    }

    unsafe fn free_pinned(&self, start: *mut u8) {
        // SAFETY: the caller's promise.
        let _ = unsafe { call!(self, hipHostFree(start.cast())) };
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), GpuError> {
        // SAFETY: the caller's promise.
        unsafe { call!(self, hipMemcpy(address, bytes.as_ptr() as u64, bytes.len(), hipMemcpyHostToDevice)) }
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), GpuError> {
        // SAFETY: the caller's promise, and the call blocks until the copy is done.
        unsafe { call!(self, hipMemcpy(bytes.as_mut_ptr() as u64, address, bytes.len(), hipMemcpyDeviceToHost)) }
    }

    unsafe fn start_copy(
        &self,
        (from, source): (Context, u64),
        (to, target): (Context, u64),
        length: usize,
    ) -> Result<(), GpuError> {
        if from.device == to.device {
            // SAFETY: the caller's promise.
            return unsafe {
                call!(self, hipMemcpyAsync(target, source, length, hipMemcpyDeviceToDevice, from.stream))
            };
        }
        // SAFETY: the caller's promise.
        unsafe { call!(self, hipMemcpyPeerAsync(target, to.device, source, from.device, length, from.stream)) }
    }

    unsafe fn export(&self, address: u64, length: usize) -> Result<(OwnedFd, u64), GpuError> {
        let Some(dma_buf) = &self.dma_buf else { return Err(GpuError::Lacking("ROCm is older than 5.6".to_owned())) };
        let mut descriptor = -1;
        let mut offset = 0;
        // SAFETY: the caller's promise, and on success the descriptor is new and ours.
        unsafe {
            match (dma_buf.hsa_amd_portable_export_dmabuf)(address, length, &mut descriptor, &mut offset) {
                0 => Ok((OwnedFd::from_raw_fd(descriptor), offset)),
                status => Err(GpuError::Lacking(format!("the driver exports none (HSA status {status:#x})"))),
            }
        }
    }
}
