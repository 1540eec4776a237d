//! What each GPU does by itself: copies inside its memory, and matrix multiplication.

use std::time::{Duration, Instant, SystemTime};

use railcheck_model::{BitRate, Bytes, Metric, NodeReading};
use railcheck_native::GpuError;
use railcheck_native::gpu::{self, Device, GpuBuffer, Multiplier, Visible};

use super::matrices::Matrices;
use super::{Say, Soaked, WorkerEvent, packaged, pattern, time_for};
use crate::cpu::CpuWait;
use crate::each_second::EachSecond;

/// An idle GPU takes a moment to raise its clocks, and a loaded one to meet its power cap.
const WARM_UP: Duration = Duration::from_millis(300);
const DURATION: Duration = Duration::from_millis(500);
const COPIES_AT_ONCE: usize = 32;
const PRODUCTS_AT_ONCE: usize = 8;
/// Sums of this many products stay under 2^24, up to which a float holds every whole number.
const MOST_PRODUCTS: usize = 4096;

pub(super) fn run(size: usize, say: Say) -> Result<(), GpuError> {
    let matrices = Matrices::new(size);
    for visible in gpu::visible()? {
        say(WorkerEvent::Testing(visible.pci_address.clone()));
        let gpu = visible.open()?;
        let reading = |metric: Metric, bytes: usize| NodeReading {
            metric,
            test: metric.to_string(),
            device: visible.pci_address.clone(),
            model: Some(visible.model.clone()),
            bytes: Bytes(bytes as u64),
            ..NodeReading::default()
        };
        say(WorkerEvent::Moved(copy_inside(gpu, reading(Metric::DeviceMemory, size.next_multiple_of(2 << 20)))?));
        match Product::new(&visible, gpu, &matrices) {
            Ok(mut product) => {
                time_for(WARM_UP, || product.add())?;
                let (before, wait) = ((product.done, product.busy), CpuWait::start());
                while product.busy - before.1 < DURATION {
                    product.add()?;
                }
                let flops = (product.done - before.0) / (product.busy - before.1).as_secs_f64();
                let (cpu_wait, intact) = (wait.share(), product.verify()?);
                let plain = reading(Metric::Compute, 4 * matrices.side.pow(2));
                say(WorkerEvent::Moved(NodeReading { flops: Some(flops), cpu_wait, intact, ..plain }));
            }
            Err(GpuError::Lacking(why)) => say(WorkerEvent::Skipped { what: "matrix multiplication".to_owned(), why }),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Each byte is read and written, and both count, as they do in STREAM.
fn copy_inside(gpu: Device, plain: NodeReading) -> Result<NodeReading, GpuError> {
    let size = plain.bytes.0 as usize;
    let (from, to) = (gpu.allocate(size)?, gpu.allocate(size)?);
    let (sent, mut arrived): (Vec<u8>, _) = (pattern(3).take(size).collect(), vec![0; size]);
    from.write(0, &sent).and_then(|()| to.write(0, &arrived))?;
    time_for(WARM_UP / 3, || from.copy_to(&to, COPIES_AT_ONCE))?;
    let time = time_for(DURATION / 2, || from.copy_to(&to, COPIES_AT_ONCE))?;
    to.read(0, &mut arrived)?;
    let rate = BitRate((2 * 8 * size * COPIES_AT_ONCE) as f64 / time.seconds);
    Ok(NodeReading { rate, cpu_wait: time.cpu_wait, intact: arrived == sent, ..plain })
}

/// Every product is added to the result, so verifying that verifies them all.
struct Product<'a> {
    matrices: &'a Matrices,
    multiplier: Multiplier,
    factors: [GpuBuffer; 2],
    result: GpuBuffer,
    /// In the result.
    count: usize,
    was_correct: bool,
    /// Operations, and the time that they took without that of verifying.
    done: f64,
    busy: Duration,
}

impl<'a> Product<'a> {
    fn new(visible: &Visible, gpu: Device, matrices: &'a Matrices) -> Result<Self, GpuError> {
        let multiplier = multiplier(visible, gpu)?;
        let entries = matrices.side.pow(2);
        let factor = |number: usize| {
            let buffer = gpu.allocate(2 * entries)?;
            buffer.write(0, &matrices.halves(number)).map(|()| buffer)
        };
        let (factors, result) = ([factor(0)?, factor(1)?], gpu.allocate(4 * entries)?);
        let mut product = Self {
            matrices,
            multiplier,
            factors,
            result,
            count: 0,
            was_correct: true,
            done: 0.0,
            busy: Duration::ZERO,
        };
        // The first call loads the library's kernels, and shows whether it has any for this GPU.
        product.add()?;
        Ok(Self { done: 0.0, busy: Duration::ZERO, ..product })
    }

    fn add(&mut self) -> Result<(), GpuError> {
        if self.count >= MOST_PRODUCTS {
            self.verify()?;
        }
        let started = Instant::now();
        self.multiplier.multiply(self.matrices.side, &self.factors, &self.result, self.count > 0, PRODUCTS_AT_ONCE)?;
        self.busy += started.elapsed();
        self.count += PRODUCTS_AT_ONCE;
        self.done += self.matrices.operations() * PRODUCTS_AT_ONCE as f64;
        Ok(())
    }

    /// Whether all so far were correct.
    fn verify(&mut self) -> Result<bool, GpuError> {
        let mut floats = vec![0; 4 * self.matrices.side.pow(2)];
        self.result.read(0, &mut floats)?;
        self.was_correct &= self.matrices.is_product(&floats, std::mem::take(&mut self.count));
        Ok(self.was_correct)
    }
}

/// Where the loader finds it, or else in a Python or conda environment.
fn multiplier(visible: &Visible, gpu: Device) -> Result<Multiplier, GpuError> {
    let names = gpu::names(visible.vendor);
    let packaged =
        names.blas_files.iter().flat_map(|file| packaged::copies_of(file)).map(|path| path.display().to_string());
    let mut reason = None;
    for file in names.blas_files.iter().map(ToString::to_string).chain(packaged) {
        match Multiplier::open(gpu, &file) {
            Err(GpuError::Lacking(why)) if why.contains("No such file") => {}
            Err(GpuError::Lacking(why)) => reason = reason.or(Some(why)),
            opened => return opened,
        }
    }
    let absent = || format!("{} was not found; put its folder on LD_LIBRARY_PATH", names.blas);
    Err(GpuError::Lacking(reason.unwrap_or_else(absent)))
}

/// All GPUs at once, since it is the node's cooling and power that give way.
pub(super) fn burn_in(size: usize, duration: Duration, say: &(dyn Fn(WorkerEvent) + Sync)) -> Result<(), GpuError> {
    let (gpus, matrices) = (gpu::visible()?, Matrices::new(size));
    let burn = |visible: &Visible| {
        let mut product = Product::new(visible, visible.open()?, &matrices)?;
        let (start, wait, mut each_second) = (SystemTime::now(), CpuWait::start(), EachSecond::default());
        while (each_second.figures.len() as u64) < duration.as_secs() {
            let before = each_second.figures.len();
            product.add()?;
            each_second.note(product.done, product.busy);
            if each_second.figures.len() > before {
                say(WorkerEvent::Progress);
            }
        }
        let (gpu, cpu_wait) = (Some(visible.pci_address.clone()), wait.share());
        let is_correct = product.verify()?;
        say(WorkerEvent::Soaked(Soaked { gpu, start, figures: each_second.figures, cpu_wait, is_correct }));
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = gpus.iter().map(|visible| (visible, scope.spawn(|| burn(visible)))).collect();
        let mut outcome = Ok(());
        for (visible, thread) in threads {
            if let Err(error) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                say(WorkerEvent::Testing(visible.pci_address.clone()));
                outcome = Err(error);
            }
        }
        outcome
    })
}
