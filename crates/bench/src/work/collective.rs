//! One rank of a collective test: the one driver for NCCL, ACCL and MPI.

use std::time::{Duration, Instant, SystemTime};

use railcheck_model::{Bytes, Collective, CollectiveStep, DataType, Seconds, Timing};
use railcheck_native::GpuError;

use super::backends::{self, Backend};
use super::layout::{Layout, Segment};
use super::{RankSpec, Say, Soaked, WorkerEvent};
use crate::cpu::{self, CpuWait, ThreadId};
use crate::each_second::EachSecond;

/// The timed calls of one size take about this long, within these counts.
const STAGE_SECONDS: f64 = 0.1;
const CALLS: [f64; 2] = [2.0, 50.0];
/// A sweep ends early on a slow network, at the first size from a megabyte on whose call takes this long.
const LONGEST_CALL_SECONDS: f64 = 0.1;
const SOAK_BATCH_SECONDS: f64 = 0.2;

pub(super) fn run(spec: &RankSpec, say: Say) -> Result<(), GpuError> {
    let [first, last] = spec.sizes.map(|size| size.0 as usize);
    // The uneven forms need half as much again, and rank 0's word needs a few elements.
    let room = (if spec.operations.iter().any(|operation| operation.is_uneven()) { last + last / 2 } else { last })
        .max(16 * spec.ranks);
    let own_threads = cpu::threads();
    let (backend, rank) = backends::join(spec, room, say)?;
    // NCCL_ALGO may name only algorithms that can do nothing but an all-reduce.
    let steering =
        if spec.operations.contains(&Collective::AllReduce) { Collective::AllReduce } else { Collective::AllGather };
    let mut driver = Driver { backend, rank, ranks: spec.ranks, element: spec.data_type, steering, own_threads, say };
    for &operation in &spec.operations {
        let smaller = std::iter::successors(Some(first), |size| Some(size * 4)).take_while(|size| *size < last);
        for size in smaller.chain([last]) {
            if driver.stage(CollectiveStep { operation, size: Bytes(size as u64) })? > LONGEST_CALL_SECONDS
                && size >= 1 << 20
            {
                break;
            }
        }
        if let Some(duration) = spec.soak {
            driver.soak(CollectiveStep { operation, size: Bytes(last as u64) }, duration)?;
        }
    }
    driver.backend.leave()
}

struct Driver<'a> {
    backend: Box<dyn Backend>,
    rank: usize,
    ranks: usize,
    element: DataType,
    /// The operation by which the ranks meet and agree.
    steering: Collective,
    /// The threads that were there before the library started its own.
    own_threads: Vec<ThreadId>,
    say: Say<'a>,
}

impl Driver<'_> {
    /// Verifies one call, and then times several. Returns a time for one that all ranks agree on.
    fn stage(&mut self, stage: CollectiveStep) -> Result<f64, GpuError> {
        let Some(layout) = Layout::new(stage.operation, self.element, stage.size.0 as usize, self.rank, self.ranks)
        else {
            return Ok(0.0);
        };
        for segment in &layout.outgoing {
            self.by_tiles(segment, |backend, offset, tile| backend.write(offset, tile, false))?;
        }
        // Or the last size's results could pass for this one's.
        for segment in &layout.incoming {
            self.by_tiles(segment, |backend, offset, tile| backend.write(offset, &vec![0; tile.len()], true))?;
        }
        (self.say)(WorkerEvent::Arrived(Some(stage)));
        self.backend.run(&layout.call, 1)?;
        let (mut wrong, width) = (0, self.element.width());
        for segment in &layout.incoming {
            self.by_tiles(segment, |backend, offset, tile| {
                let arrived = backend.read(offset, tile.len())?;
                wrong += if arrived == tile {
                    0
                } else {
                    arrived.chunks(width).zip(tile.chunks(width)).filter(|(arrived, sent)| arrived != sent).count()
                        as u64
                };
                Ok(())
            })?;
        }
        if wrong > 0 {
            (self.say)(WorkerEvent::Wrong { stage, elements: wrong });
        }
        let first = self.time(&layout, 1)?;
        (self.say)(WorkerEvent::Progress);
        let calls = (STAGE_SECONDS / self.rank_zeros(first)?).clamp(CALLS[0], CALLS[1]) as usize;
        // The window opens before the ranks meet, so that reading /proc delays none of them into the timed calls.
        let wait = CpuWait::with_threads_since(&self.own_threads);
        let seconds = self.time(&layout, calls)?;
        let cpu_wait = wait.share();
        (self.say)(WorkerEvent::Timed(Timing {
            stage,
            bytes: Bytes(layout.bytes as u64),
            seconds: Seconds(seconds),
            cpu_wait,
            starved_rank: cpu_wait.and(Some(self.rank as u32)),
        }));
        self.rank_zeros(seconds)
    }

    /// Rank 0 says how many calls come next, so that all ranks stop together. The results are verified again at the end.
    fn soak(&mut self, stage: CollectiveStep, duration: Duration) -> Result<(), GpuError> {
        let Some(layout) = Layout::new(stage.operation, self.element, stage.size.0 as usize, self.rank, self.ranks)
        else {
            return Ok(());
        };
        let wait = CpuWait::with_threads_since(&self.own_threads);
        self.meet()?;
        let (start, started) = (SystemTime::now(), Instant::now());
        let (mut each_second, mut calls, mut done) = (EachSecond::default(), 1, 0);
        while calls > 0 {
            let seconds = self.time(&layout, calls)?;
            done += calls;
            each_second.note((done * layout.bytes) as f64 * 8.0, started.elapsed());
            (self.say)(WorkerEvent::Progress);
            let is_over = each_second.figures.len() as u64 >= duration.as_secs();
            calls = self.rank_zeros(if is_over { 0.0 } else { (SOAK_BATCH_SECONDS / seconds).max(1.0) })? as usize;
        }
        let (figures, cpu_wait) = (each_second.figures, wait.share());
        (self.say)(WorkerEvent::Soaked(Soaked { gpu: None, start, figures, cpu_wait, is_correct: true }));
        self.stage(stage).map(drop)
    }

    fn by_tiles(
        &mut self,
        segment: &Segment,
        mut each: impl FnMut(&mut dyn Backend, usize, &[u8]) -> Result<(), GpuError>,
    ) -> Result<(), GpuError> {
        let (tile, width) = (segment.tile(self.element), self.element.width());
        let (start, end) = (segment.elements.start * width, segment.elements.end * width);
        (start..end)
            .step_by(tile.len().max(1))
            .try_for_each(|offset| each(&mut *self.backend, offset, &tile[..tile.len().min(end - offset)]))
    }

    /// Between two meetings of all ranks, since a call can return while its last bytes are still on their way.
    fn time(&mut self, layout: &Layout, calls: usize) -> Result<f64, GpuError> {
        self.meet()?;
        let started = Instant::now();
        self.backend.run(&layout.call, calls)?;
        self.backend.settle()?;
        Ok(started.elapsed().as_secs_f64() / calls as f64)
    }

    fn meet(&mut self) -> Result<(), GpuError> {
        let layout = Layout::new(self.steering, DataType::Float32, 16 * self.ranks, self.rank, self.ranks);
        layout.map_or(Ok(()), |layout| self.backend.run(&layout.call, 1))
    }

    /// Rank 0's figure. It overwrites the start of both buffers.
    fn rank_zeros(&mut self, figure: f64) -> Result<f64, GpuError> {
        let own = if self.rank == 0 { figure as f32 } else { 0.0 };
        self.backend.write(0, &own.to_ne_bytes(), false)?;
        self.meet()?;
        Ok(f32::from_ne_bytes(self.backend.read(0, 4)?.try_into().unwrap_or_default()).into())
    }
}
