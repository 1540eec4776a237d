//! NCCL, or a library that takes its place.

use std::ffi::{c_char, c_int, c_void};
use std::io::Read;
use std::ptr::null_mut;

use railcheck_model::GpuVendor;

use crate::GpuError;
use crate::binding::{c_constants, c_functions, file_of, load, text_at};
use crate::collective::{Call, Element, Exchange};
use crate::gpu::{self, Device, GpuBuffer};

type Handle = *mut c_void;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

c_constants! {
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclSum = 0,
    ncclInt8 = 0,
    ncclInt32 = 2,
    ncclInt64 = 4,
    ncclFloat16 = 6,
    ncclFloat32 = 7,
    ncclFloat64 = 8,
    ncclBfloat16 = 9,
}

c_functions!(Functions {
    ncclGetVersion(*mut c_int = "int *") -> u32 = "ncclResult_t";
    ncclGetErrorString(u32 = "ncclResult_t") -> *const c_char = "const char *";
    ncclGetUniqueId(*mut UniqueId = "ncclUniqueId *") -> u32 = "ncclResult_t";
    ncclCommInitRank(*mut Handle = "ncclComm_t *", c_int = "int", UniqueId = "ncclUniqueId", c_int = "int") -> u32 = "ncclResult_t";
    ncclCommGetAsyncError(Handle = "ncclComm_t", *mut u32 = "ncclResult_t *") -> u32 = "ncclResult_t";
    ncclCommDestroy(Handle = "ncclComm_t") -> u32 = "ncclResult_t";
    ncclGroupStart() -> u32 = "ncclResult_t";
    ncclGroupEnd() -> u32 = "ncclResult_t";
    ncclAllReduce(u64 = "const void *", u64 = "void *", usize = "size_t", u32 = "ncclDataType_t", u32 = "ncclRedOp_t", Handle = "ncclComm_t", Handle = "cudaStream_t") -> u32 = "ncclResult_t";
    ncclReduceScatter(u64 = "const void *", u64 = "void *", usize = "size_t", u32 = "ncclDataType_t", u32 = "ncclRedOp_t", Handle = "ncclComm_t", Handle = "cudaStream_t") -> u32 = "ncclResult_t";
    ncclAllGather(u64 = "const void *", u64 = "void *", usize = "size_t", u32 = "ncclDataType_t", Handle = "ncclComm_t", Handle = "cudaStream_t") -> u32 = "ncclResult_t";
    ncclBroadcast(u64 = "const void *", u64 = "void *", usize = "size_t", u32 = "ncclDataType_t", c_int = "int", Handle = "ncclComm_t", Handle = "cudaStream_t") -> u32 = "ncclResult_t";
    ncclSend(u64 = "const void *", usize = "size_t", u32 = "ncclDataType_t", c_int = "int", Handle = "ncclComm_t", Handle = "cudaStream_t") -> u32 = "ncclResult_t";
    ncclRecv(u64 = "void *", usize = "size_t", u32 = "ncclDataType_t", c_int = "int", Handle = "ncclComm_t", Handle = "cudaStream_t") -> u32 = "ncclResult_t";
});

pub struct Nccl {
    functions: Functions,
    /// NCCL or RCCL.
    name: &'static str,
    /// The file that was really loaded.
    pub path: Option<String>,
}

/// # Safety
/// As for the function that is called.
macro_rules! call {
    ($nccl:expr, $name:ident($($argument:expr),*)) => {
        $nccl.check(stringify!($name), ($nccl.functions.$name)($($argument),*))
    };
}

impl Nccl {
    /// Without a file, this vendor's own library, wherever the loader finds it.
    pub fn load(vendor: GpuVendor, file: Option<&str>) -> Result<Self, GpuError> {
        let names = gpu::names(vendor);
        let functions = load(file.unwrap_or(names.collectives_file)).and_then(Functions::bind);
        let functions = functions
            .map_err(|error| GpuError::Lacking(format!("{} 2.7 or later did not load: {error}", names.collectives)))?;
        Ok(Self { path: file_of(functions.ncclGetVersion as *const c_void), functions, name: names.collectives })
    }

    fn check(&self, function: &str, status: u32) -> Result<(), GpuError> {
        // SAFETY: the library returns a static string for any status.
        let words = || unsafe { text_at((self.functions.ncclGetErrorString)(status)) };
        // These two come from a setting, and say nothing of the hardware.
        let kind = if [ncclInvalidArgument, ncclInvalidUsage].contains(&status) {
            GpuError::Lacking
        } else {
            GpuError::Failed
        };
        if status == 0 { Ok(()) } else { Err(kind(format!("{function}: {} ({} error {status})", words(), self.name))) }
    }

    pub fn version(&self) -> String {
        let mut code = 0;
        // SAFETY: the pointer is to a local.
        unsafe { (self.functions.ncclGetVersion)(&mut code) };
        // The minor number got a second digit in 2.9.
        let unit = if code < 10_000 { 1000 } else { 10_000 };
        format!("{}.{}.{}", code / unit, code % unit / 100, code % 100)
    }

    /// ACCL has NCCL's file name and functions. What tells it apart is the names of its own variables.
    pub fn is_accl(&self) -> bool {
        const OVERLAP: usize = 16;
        let Some(mut file) = self.path.as_ref().and_then(|path| std::fs::File::open(path).ok()) else { return false };
        let (mut chunk, finder) = (Vec::new(), memchr::memmem::Finder::new(b"ACCL_"));
        while let Ok(1..) = file.by_ref().take(1 << 20).read_to_end(&mut chunk) {
            let is_name = |place: usize| {
                chunk
                    .get(place + 5..place + 9)
                    .is_some_and(|rest| rest.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')))
            };
            if finder.find_iter(&chunk).any(is_name) {
                return true;
            }
            chunk.drain(..chunk.len().saturating_sub(OVERLAP));
        }
        false
    }

    /// The process that makes it is where the ranks meet, so it has to be one of them.
    pub fn unique_id(&self) -> Result<UniqueId, GpuError> {
        let mut id = UniqueId([0; 128]);
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, ncclGetUniqueId(&mut id)) }.map(|()| id)
    }

    /// Blocks until all ranks have joined.
    pub fn join(self, gpu: Device, id: UniqueId, rank: usize, ranks: usize) -> Result<Communicator, GpuError> {
        let mut handle = null_mut();
        gpu.select()?;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, ncclCommInitRank(&mut handle, ranks as c_int, id, rank as c_int)) }?;
        Ok(Communicator { nccl: self, gpu, handle, ranks })
    }
}

/// One that is dropped is left as it is, since destroying it after a failure can hang.
pub struct Communicator {
    nccl: Nccl,
    gpu: Device,
    handle: Handle,
    ranks: usize,
}

impl Communicator {
    /// Runs the call `times` times, and waits for that.
    pub fn run(&self, call: &Call, [outgoing, incoming]: [&GpuBuffer; 2], times: usize) -> Result<(), GpuError> {
        call.assert_fits(self.ranks, outgoing.length, incoming.length);
        (0..times).try_for_each(|_| self.start(call, outgoing.address(0, 0), incoming.address(0, 0)))?;
        // After a network error NCCL's kernel spins for ever, so a plain wait would never end.
        loop {
            let is_done = self.gpu.is_done()?;
            self.check_transfers()?;
            if is_done {
                return Ok(());
            }
            std::thread::yield_now();
        }
    }

    fn check_transfers(&self) -> Result<(), GpuError> {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.nccl, ncclCommGetAsyncError(self.handle, &mut status)) }?;
        self.nccl.check("a transfer", status)
    }

    fn start(&self, call: &Call, from: u64, to: u64) -> Result<(), GpuError> {
        let (nccl, handle, stream, count, width) =
            (&self.nccl, self.handle, self.gpu.stream(), call.count, call.element.width());
        let kind = match call.element {
            Element::Int8 => ncclInt8,
            Element::Int32 => ncclInt32,
            Element::Int64 => ncclInt64,
            Element::Float16 => ncclFloat16,
            Element::Bfloat16 => ncclBfloat16,
            Element::Float32 => ncclFloat32,
            Element::Float64 => ncclFloat64,
        };
        // SAFETY: `run` has checked that the call fits the buffers.
        unsafe {
            match call.exchange {
                Exchange::AllReduce => call!(nccl, ncclAllReduce(from, to, count, kind, ncclSum, handle, stream)),
                Exchange::ReduceScatter => {
                    call!(nccl, ncclReduceScatter(from, to, count, kind, ncclSum, handle, stream))
                }
                Exchange::AllGather => call!(nccl, ncclAllGather(from, to, count, kind, handle, stream)),
                Exchange::Broadcast => call!(nccl, ncclBroadcast(from, to, count, kind, 0, handle, stream)),
                // NCCL has these as sends and receives in a group.
                Exchange::AllGatherV | Exchange::AllToAll | Exchange::AllToAllV => {
                    call!(nccl, ncclGroupStart())?;
                    for ((sent, received), peer) in call.sent.iter().zip(&call.received).zip(0..) {
                        call!(
                            nccl,
                            ncclSend(from + (sent.start * width) as u64, sent.len(), kind, peer, handle, stream)
                        )?;
                        call!(
                            nccl,
                            ncclRecv(to + (received.start * width) as u64, received.len(), kind, peer, handle, stream)
                        )?;
                    }
                    call!(nccl, ncclGroupEnd())
                }
            }
        }
    }

    pub fn leave(self) -> Result<(), GpuError> {
        // SAFETY: all of its work has finished, and none can follow.
        unsafe { call!(self.nccl, ncclCommDestroy(self.handle)) }
    }
}
