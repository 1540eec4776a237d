//! cuFile: reading and writing files from a GPU's memory.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use railcheck_model::GpuVendor;

use crate::GpuError;
use crate::binding::{c_constants, c_functions, load};
use crate::gpu::GpuBuffer;

type Handle = *mut c_void;

#[repr(C)]
struct Status {
    error: u32,
    cuda_error: u32,
}

#[repr(C)]
struct Descriptor {
    kind: u32,
    /// A union, of which the file descriptor is the first 32 bits.
    file: usize,
    operations: Handle,
}

#[derive(Default)]
#[repr(C)]
struct Properties {
    /// Of nvidia-fs; 0 if it is not loaded.
    major_version: u32,
    _sizes: [usize; 2],
    status_flags: u32,
    control_flags: u32,
    _limits: [u32; 6],
}

c_constants! {
    CU_FILE_HANDLE_TYPE_OPAQUE_FD = 1,
    CU_FILE_ALLOW_COMPAT_MODE = 1,
    CU_FILE_NVME_P2P_SUPPORTED = 11,
    CU_FILE_DRIVER_NOT_INITIALIZED = 5001,
    CU_FILE_PLATFORM_NOT_SUPPORTED = 5007,
    CU_FILE_IO_NOT_SUPPORTED = 5008,
    CU_FILE_DEVICE_NOT_SUPPORTED = 5009,
    CU_FILE_INVALID_FILE_TYPE = 5018,
}

c_functions!(Functions {
    cuFileDriverOpen() -> Status = "CUfileError_t";
    cuFileDriverGetProperties(*mut Properties = "CUfileDrvProps_t *") -> Status = "CUfileError_t";
    cuFileHandleRegister(*mut Handle = "CUfileHandle_t *", *mut Descriptor = "CUfileDescr_t *") -> Status = "CUfileError_t";
    cuFileHandleDeregister(Handle = "CUfileHandle_t") -> () = "void";
    cuFileBufRegister(u64 = "const void *", usize = "size_t", c_int = "int") -> Status = "CUfileError_t";
    cuFileBufDeregister(u64 = "const void *") -> Status = "CUfileError_t";
    cuFileRead(Handle = "CUfileHandle_t", u64 = "void *", usize = "size_t", i64 = "off_t", i64 = "off_t") -> isize = "ssize_t";
    cuFileWrite(Handle = "CUfileHandle_t", u64 = "const void *", usize = "size_t", i64 = "off_t", i64 = "off_t") -> isize = "ssize_t";
});

#[cfg(test)]
pub(crate) fn layout_conditions() -> Vec<String> {
    use std::mem::offset_of;
    let facts = [
        ("sizeof(CUfileDescr_t)", size_of::<Descriptor>()),
        ("offsetof(CUfileDescr_t, handle.fd)", offset_of!(Descriptor, file)),
        ("offsetof(CUfileDescr_t, fs_ops)", offset_of!(Descriptor, operations)),
        ("offsetof(CUfileError_t, cu_err)", offset_of!(Status, cuda_error)),
        ("sizeof(CUfileDrvProps_t)", size_of::<Properties>()),
        ("offsetof(CUfileDrvProps_t, nvfs.major_version)", offset_of!(Properties, major_version)),
        ("offsetof(CUfileDrvProps_t, nvfs.dstatusflags)", offset_of!(Properties, status_flags)),
        ("offsetof(CUfileDrvProps_t, nvfs.dcontrolflags)", offset_of!(Properties, control_flags)),
    ];
    facts.iter().map(|(expression, value)| format!("{expression} == {value}")).collect()
}

fn explain(function: &str, error: u32) -> GpuError {
    let lacking = |reason: &str| GpuError::Lacking(format!("{function}: {reason} (cuFile error {error})"));
    match error {
        CU_FILE_DRIVER_NOT_INITIALIZED => lacking("nvidia-fs is not loaded, and compatibility mode is off"),
        CU_FILE_PLATFORM_NOT_SUPPORTED | CU_FILE_DEVICE_NOT_SUPPORTED => {
            lacking("this machine or GPU has no GPUDirect Storage")
        }
        CU_FILE_IO_NOT_SUPPORTED | CU_FILE_INVALID_FILE_TYPE => lacking("this file system has no GPUDirect Storage"),
        _ => GpuError::Failed(format!("{function} failed with cuFile error {error}")),
    }
}

fn check(function: &str, status: Status) -> Result<(), GpuError> {
    if status.error == 0 { Ok(()) } else { Err(explain(function, status.error)) }
}

/// One file and one buffer, both registered.
pub struct CuFile<'a> {
    functions: Functions,
    handle: Handle,
    buffer: &'a GpuBuffer,
    _file: &'a File,
    /// Neither nvidia-fs nor the kernel's own peer-to-peer DMA is there.
    pub has_no_driver: bool,
    pub prefers_p2pdma: bool,
    pub may_fall_back: bool,
}

impl<'a> CuFile<'a> {
    pub fn open(library: Option<&str>, file: &'a File, buffer: &'a GpuBuffer) -> Result<Self, GpuError> {
        let usual_file = match buffer.gpu.vendor() {
            GpuVendor::Nvidia => "libcufile.so.0",
            GpuVendor::Amd => return Err(GpuError::Lacking("cuFile works only with NVIDIA's GPUs".to_owned())),
        };
        let functions = load(library.unwrap_or(usual_file)).and_then(Functions::bind);
        let functions = functions.map_err(|error| GpuError::Lacking(format!("cuFile did not load: {error}")))?;
        let mut descriptor =
            Descriptor { kind: CU_FILE_HANDLE_TYPE_OPAQUE_FD, file: file.as_raw_fd() as usize, operations: null_mut() };
        // With room for the fields that later versions may append.
        let (mut properties, mut handle) = (<[Properties; 4]>::default(), null_mut());
        buffer.gpu.select()?;
        // SAFETY: the pointers are to locals, and the file and the buffer outlive their registrations.
        unsafe {
            check("cuFileDriverOpen", (functions.cuFileDriverOpen)())?;
            check("cuFileDriverGetProperties", (functions.cuFileDriverGetProperties)(properties.as_mut_ptr()))?;
            check("cuFileHandleRegister", (functions.cuFileHandleRegister)(&mut handle, &mut descriptor))?;
            check("cuFileBufRegister", (functions.cuFileBufRegister)(buffer.address(0, 0), buffer.length, 0))?;
        }
        let Properties { major_version, status_flags, control_flags, .. } = properties[0];
        let prefers_p2pdma = status_flags & 1 << CU_FILE_NVME_P2P_SUPPORTED != 0;
        Ok(Self {
            functions,
            handle,
            buffer,
            _file: file,
            has_no_driver: major_version == 0 && !prefers_p2pdma,
            prefers_p2pdma,
            may_fall_back: control_flags & 1 << CU_FILE_ALLOW_COMPAT_MODE != 0,
        })
    }

    /// Moves the whole buffer to or from this place in the file.
    pub fn transfer(&self, offset: u64, writes: bool) -> Result<(), GpuError> {
        let (name, function) = if writes {
            ("cuFileWrite", self.functions.cuFileWrite)
        } else {
            ("cuFileRead", self.functions.cuFileRead)
        };
        // SAFETY: the range is the registered buffer.
        match unsafe { function(self.handle, self.buffer.address(0, 0), self.buffer.length, offset as i64, 0) } {
            -1 => Err(GpuError::Failed(format!("{name}: {}", std::io::Error::last_os_error()))),
            error @ ..-1 => Err(explain(name, error.unsigned_abs() as u32)),
            count if count as usize == self.buffer.length => Ok(()),
            count => Err(GpuError::Failed(format!("{name} moved {count} of {} bytes", self.buffer.length))),
        }
    }
}

impl Drop for CuFile<'_> {
    fn drop(&mut self) {
        // SAFETY: each was registered once.
        unsafe {
            (self.functions.cuFileBufDeregister)(self.buffer.address(0, 0));
            (self.functions.cuFileHandleDeregister)(self.handle);
        }
    }
}
