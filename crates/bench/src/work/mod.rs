//! Work on GPUs, memory and storage. Each task has a process of its own, since vendor libraries hang and crash.

mod backends;
mod collective;
mod compute;
mod copies;
mod layout;
mod matrices;
mod memory;
mod packaged;
mod storage;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use railcheck_model::{
    Bytes, Collective, CollectiveStep, DataType, Gpu, Library, LoadedLibrary, NodeReading, NvlinkFabric, Timing,
};
use railcheck_native::{GpuError, gpu};
use serde::{Deserialize, Serialize};

use crate::cpu::CpuWait;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub work: Work,
    /// With no event for this long, it has hung.
    pub patience: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Work {
    ListGpus,
    Collective(Box<RankSpec>),
    Copies {
        size: Bytes,
    },
    /// Each GPU's memory and arithmetic.
    Compute {
        size: Bytes,
    },
    /// Arithmetic on all GPUs at once, with a figure for each second.
    BurnIn {
        size: Bytes,
        duration: Duration,
    },
    Memory,
    Storage {
        file: PathBuf,
        size: Bytes,
        library: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankSpec {
    pub library: Library,
    /// To try in turn. With none, NCCL is wherever the loader finds it, or in a Python or conda environment.
    pub files: Vec<String>,
    pub operations: Vec<Collective>,
    pub data_type: DataType,
    /// The first and the last size; those between are a factor of 4 apart.
    pub sizes: [Bytes; 2],
    /// Repeat the last size for this long.
    pub soak: Option<Duration>,
    pub ranks: usize,
    /// For NCCL. An MPI launcher gives these itself.
    pub rank: usize,
    pub gpu: usize,
    /// Rank 0 makes it.
    pub id: Option<Vec<u8>>,
}

/// What a worker reports, one line each.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum WorkerEvent {
    /// Each one's model.
    Gpus(Vec<String>),
    /// Of the first GPU, where NVLink leaves the node.
    NvlinkDomain(NvlinkFabric),
    Library(LoadedLibrary),
    Id(Vec<u8>),
    Rank(usize),
    /// It is about to enter a call that waits for the other ranks: joining them, or this stage.
    Arrived(Option<CollectiveStep>),
    Timed(Timing),
    Wrong {
        stage: CollectiveStep,
        elements: u64,
    },
    /// The GPU that it turns to.
    Testing(String),
    Moved(NodeReading),
    UnderLoad(Box<Gpu>),
    Soaked(Soaked),
    /// A part that needs a library which is not there.
    Skipped {
        what: String,
        why: String,
    },
    Progress,
    Lacking(String),
    Failed(String),
    Hung,
    Done,
}

/// A turn of a soak, on one GPU or as one rank.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Soaked {
    pub gpu: Option<String>,
    pub start: SystemTime,
    /// For each second: floating-point operations, or a collective's size in bits.
    pub figures: Vec<f32>,
    pub cpu_wait: Option<f64>,
    pub is_correct: bool,
}

type Say<'a> = &'a dyn Fn(WorkerEvent);

/// `give_up` must end the process: it is called from another thread, while the work is stuck.
pub fn run(task: &Task, say: &(dyn Fn(WorkerEvent) + Sync), give_up: &(dyn Fn() + Sync)) {
    let (alive, signs) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if std::iter::repeat_with(|| signs.recv_timeout(task.patience)).find_map(Result::err)
                == Some(RecvTimeoutError::Timeout)
            {
                say(WorkerEvent::Hung);
                give_up();
            }
        });
        let say = move |event: WorkerEvent| {
            let _ = alive.send(());
            say(event);
        };
        let outcome = match &task.work {
            Work::ListGpus => list_gpus(&say),
            Work::Collective(spec) => collective::run(spec, &say),
            Work::Copies { size } => copies::run(size.0 as usize, &say),
            Work::Compute { size } => compute::run(size.0 as usize, &say),
            Work::BurnIn { size, duration } => compute::burn_in(size.0 as usize, *duration, &say),
            Work::Memory => memory::run(&say),
            Work::Storage { file, size, library } => storage::run(file, size.0, library.as_deref(), &say),
        };
        say(match outcome {
            Ok(()) => WorkerEvent::Done,
            Err(GpuError::Lacking(detail)) => WorkerEvent::Lacking(detail),
            Err(GpuError::Failed(detail)) => WorkerEvent::Failed(detail),
        });
    });
}

fn list_gpus(say: Say) -> Result<(), GpuError> {
    let gpus = gpu::visible()?;
    say(WorkerEvent::Gpus(gpus.iter().map(|gpu| gpu.model.clone()).collect()));
    let monitor = gpus.first().and_then(|first| gpu::monitor(first.vendor, &first.pci_address).ok());
    if let Some(state) =
        monitor.map(|monitor| monitor.state(Gpu::default())).filter(|state| state.fabric.domain().is_some())
    {
        say(WorkerEvent::NvlinkDomain(state.fabric));
    }
    Ok(())
}

/// A buffer's worth of bytes that depend on their place and on the seed.
fn pattern(seed: usize) -> impl Iterator<Item = u8> {
    (0..251u8).cycle().skip(seed % 251).map(|byte| byte + 1)
}

/// The time that some work took, and the share of it that was spent waiting for a core.
#[derive(Clone, Copy)]
struct Timed {
    seconds: f64,
    cpu_wait: Option<f64>,
}

/// Repeats the step for about this long, and gives the time of one.
fn time_for(duration: Duration, mut step: impl FnMut() -> Result<(), GpuError>) -> Result<Timed, GpuError> {
    let wait = CpuWait::start();
    let started = Instant::now();
    let mut steps = 0;
    while steps == 0 || started.elapsed() < duration {
        step()?;
        steps += 1;
    }
    Ok(Timed { seconds: started.elapsed().as_secs_f64() / f64::from(steps), cpu_wait: wait.share() })
}
