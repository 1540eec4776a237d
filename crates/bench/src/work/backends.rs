//! The libraries under the collective driver, each with its two buffers.

use railcheck_model::{Bytes, GpuVendor, Library, LoadedLibrary};
use railcheck_native::GpuError;
use railcheck_native::collective::Call;
use railcheck_native::gpu::{self, GpuBuffer};
use railcheck_native::mpi::{MpiError, World};
use railcheck_native::nccl::{Communicator, Nccl, UniqueId};

use super::{RankSpec, Say, WorkerEvent};

/// For NCCL's own buffers.
const RESERVED_BYTES: usize = 1 << 30;

pub(super) trait Backend {
    fn write(&mut self, offset: usize, bytes: &[u8], incoming: bool) -> Result<(), GpuError>;
    /// From the incoming buffer.
    fn read(&mut self, offset: usize, length: usize) -> Result<Vec<u8>, GpuError>;
    /// Returns once this rank's part of the last call is done.
    fn run(&mut self, call: &Call, times: usize) -> Result<(), GpuError>;
    /// Waits until what was sent has arrived, where `run` does not.
    fn settle(&mut self) -> Result<(), GpuError> {
        Ok(())
    }
    fn leave(self: Box<Self>) -> Result<(), GpuError>;
}

/// With this process's rank. Each buffer has `room` bytes.
pub(super) fn join(spec: &RankSpec, room: usize, say: Say) -> Result<(Box<dyn Backend>, usize), GpuError> {
    match spec.library {
        Library::Mpi => join_mpi(spec, room, say),
        Library::Nccl | Library::Accl | Library::Rccl => join_nccl(spec, room, say),
    }
}

fn join_nccl(spec: &RankSpec, room: usize, say: Say) -> Result<(Box<dyn Backend>, usize), GpuError> {
    let gpus = gpu::visible()?;
    let own = gpus.get(spec.gpu).ok_or_else(|| GpuError::Lacking(format!("GPU {} is not visible", spec.gpu)))?;
    crate::cpu::move_near(Some(&own.pci_address));
    let packaged = || {
        let copies = super::packaged::copies_of(gpu::names(own.vendor).collectives_file);
        copies.iter().find_map(|file| Nccl::load(own.vendor, file.to_str()).ok())
    };
    let nccl = match spec.files.first() {
        Some(file) => Nccl::load(own.vendor, Some(file))?,
        None => Nccl::load(own.vendor, None).or_else(|error| packaged().ok_or(error))?,
    };
    // Reading the whole file once per node is enough.
    if spec.gpu == 0 {
        let name = match own.vendor {
            GpuVendor::Amd => Library::Rccl,
            GpuVendor::Nvidia if nccl.is_accl() => Library::Accl,
            GpuVendor::Nvidia => Library::Nccl,
        };
        say(WorkerEvent::Library(LoadedLibrary { name, version: nccl.version(), path: nccl.path.clone() }));
        if spec.library == Library::Rccl && name != Library::Rccl {
            return Err(GpuError::Lacking(format!("RCCL is for AMD's GPUs, and these are {}", own.model)));
        }
        if spec.library == Library::Accl && name != Library::Accl {
            return Err(GpuError::Lacking(format!(
                "{} is plain NCCL {}: it has none of ACCL's variables",
                nccl.path.as_deref().unwrap_or("the library"),
                nccl.version()
            )));
        }
    }
    let gpu = own.open()?;
    let needed = 2 * room + RESERVED_BYTES;
    let free = gpu.free_bytes()?;
    if needed > free {
        return Err(GpuError::Lacking(format!(
            "GPU {} has {} free, and the test needs {}; lower --max-size",
            spec.gpu,
            Bytes(free as u64),
            Bytes(needed as u64)
        )));
    }
    let buffers = [gpu.allocate(room)?, gpu.allocate(room)?];
    let id = match spec.id.as_deref().and_then(|id| id.try_into().ok()) {
        Some(id) => UniqueId(id),
        None => nccl.unique_id().inspect(|id| say(WorkerEvent::Id(id.0.to_vec())))?,
    };
    say(WorkerEvent::Arrived(None));
    Ok((
        Box::new(OnGpu {
            communicator: nccl.join(gpu, id, spec.rank, spec.ranks)?,
            buffers: std::mem::ManuallyDrop::new(buffers),
        }),
        spec.rank,
    ))
}

struct OnGpu {
    communicator: Communicator,
    /// Freeing them would wait for a collective that may never end. They go with the process.
    buffers: std::mem::ManuallyDrop<[GpuBuffer; 2]>,
}

impl Backend for OnGpu {
    fn write(&mut self, offset: usize, bytes: &[u8], incoming: bool) -> Result<(), GpuError> {
        self.buffers[usize::from(incoming)].write(offset, bytes)
    }

    fn read(&mut self, offset: usize, length: usize) -> Result<Vec<u8>, GpuError> {
        let mut bytes = vec![0; length];
        self.buffers[1].read(offset, &mut bytes).map(|()| bytes)
    }

    fn run(&mut self, call: &Call, times: usize) -> Result<(), GpuError> {
        self.communicator.run(call, self.buffers.each_ref(), times)
    }

    fn leave(self: Box<Self>) -> Result<(), GpuError> {
        self.communicator.leave()
    }
}

fn failed(error: MpiError) -> GpuError {
    GpuError::Failed(error.to_string())
}

fn join_mpi(spec: &RankSpec, room: usize, say: Say) -> Result<(Box<dyn Backend>, usize), GpuError> {
    let world = World::join(&spec.files).map_err(|error| GpuError::Lacking(error.to_string()))?;
    if world.size != spec.ranks {
        return Err(GpuError::Lacking(format!(
            "the launcher does not support the MPI library's PMI: {} ranks were started, but MPI_COMM_WORLD has {}",
            spec.ranks, world.size
        )));
    }
    let (rank, version) = (
        world.rank,
        world.version.split([',', '\n']).next().unwrap_or_default().split_whitespace().collect::<Vec<&str>>().join(" "),
    );
    say(WorkerEvent::Rank(rank));
    say(WorkerEvent::Library(LoadedLibrary { name: Library::Mpi, version, path: world.path.clone() }));
    Ok((Box::new(OnHost { world, buffers: [vec![0; room], vec![0; room]] }), rank))
}

struct OnHost {
    world: World,
    buffers: [Vec<u8>; 2],
}

impl Backend for OnHost {
    fn write(&mut self, offset: usize, bytes: &[u8], incoming: bool) -> Result<(), GpuError> {
        self.buffers[usize::from(incoming)][offset..offset + bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, offset: usize, length: usize) -> Result<Vec<u8>, GpuError> {
        Ok(self.buffers[1][offset..offset + length].to_vec())
    }

    fn run(&mut self, call: &Call, times: usize) -> Result<(), GpuError> {
        let [outgoing, incoming] = &mut self.buffers;
        (0..times).try_for_each(|_| self.world.run(call, outgoing, incoming)).map_err(failed)
    }

    fn settle(&mut self) -> Result<(), GpuError> {
        self.world.barrier().map_err(failed)
    }

    fn leave(self: Box<Self>) -> Result<(), GpuError> {
        self.world.leave().map_err(failed)
    }
}
