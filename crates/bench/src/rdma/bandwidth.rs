//! RDMA bandwidth: acknowledged payload, timed from an empty send queue to a drained one.

use std::ops::Range;
use std::time::{Duration, Instant};

use railcheck_model::{BitRate, Cause, End, Failure, Operation, Reading};
use railcheck_native::verbs::{Verb, WorkId};

use super::RdmaSide;
use super::queue::Queue;
use crate::Stop;
use crate::cpu::CpuWait;
use crate::each_second::EachSecond;

/// Bounds on the work that is queued, which is half the test's time. On a slow link, draining the whole send queue
/// would take longer than the test.
const MIN_QUEUED: Duration = Duration::from_millis(100);
const MAX_QUEUED: Duration = Duration::from_millis(500);
/// Messages a post, and so a doorbell and a completion.
const MAX_BATCH: usize = 32;
/// Reading the clock costs more than posting a batch, so it is read only about this often.
const CLOCK_INTERVAL: Duration = Duration::from_micros(100);

/// Each queue pair has a slot of its own, so a pair that moves nothing fails verification.
fn slots(side: &RdmaSide) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
    let size = side.test.size.0 as usize;
    (0..side.spec.queue_pairs as usize).map(move |index| (index, index * size..(index + 1) * size))
}

fn receive_batch(side: &RdmaSide) -> usize {
    (side.spec.receive_depth as usize / 4).clamp(1, MAX_BATCH)
}

pub(super) fn arm(side: &mut RdmaSide) -> Result<(), Failure> {
    if side.test.end == End::From {
        side.queue.fill(0..side.spec.memory_bytes)?;
    } else if side.adapter.operation == Operation::Send {
        let batch = receive_batch(side);
        for (index, slot) in slots(side) {
            let receive = side.queue.prepare(index, Verb::Receive, slot, batch);
            side.queue.receives.push(receive);
            (0..side.spec.receive_depth as usize / batch).try_for_each(|_| side.queue.post(receive))?;
        }
    }
    Ok(())
}

pub(super) fn run(side: &mut RdmaSide, stop: &Stop) -> Result<Reading, Failure> {
    let mut reading = Reading::default();
    if side.initiates() {
        reading = measure(side, stop)?;
    } else if side.adapter.operation == Operation::Send {
        let wait = CpuWait::start();
        receive(side, stop)?;
        reading.cpu_wait = wait.share();
    } else {
        stop.wait();
    }
    if side.test.end == End::To {
        reading.verified = Some(side.queue.verify(0..side.spec.memory_bytes, 0)?);
    }
    Ok(reading)
}

fn measure(side: &mut RdmaSide, stop: &Stop) -> Result<Reading, Failure> {
    let (warm_up, most) = (side.test.warm_up() / 2, side.spec.send_depth as usize);
    let Pumped { messages, elapsed, .. } = Pump::new(side, most.min(2)).run(&mut side.queue, warm_up, stop)?;
    let queued = (side.test.duration / 2).clamp(MIN_QUEUED, MAX_QUEUED);
    let each_pair = messages as f64 / f64::from(side.spec.queue_pairs) * queued.div_duration_f64(elapsed);
    let mut pump = Pump::new(side, (each_pair as usize).max(4).min(most));
    let Pumped { messages, elapsed, .. } = pump.run(&mut side.queue, warm_up, stop)?;
    pump.untimed_batches = (messages as f64 * CLOCK_INTERVAL.div_duration_f64(elapsed)) as usize / pump.batch;
    let wait = CpuWait::start();
    let Pumped { messages, elapsed, each_second } = pump.run(&mut side.queue, side.test.duration, stop)?;
    let rate = BitRate::of(messages * side.test.size.0, elapsed);
    let each_second = each_second.figures.iter().map(|messages| messages * side.test.size.0 as f32 * 8.0).collect();
    Ok(Reading { rate: Some(rate), each_second, cpu_wait: wait.share(), ..Reading::default() })
}

/// Keeps every send queue full: each completion stands for a batch, and is answered by posting that batch again.
struct Pump {
    works: Vec<WorkId>,
    batch: usize,
    batches_queued: usize,
    /// So many may complete between two looks at the clock.
    untimed_batches: usize,
}

/// The messages that completed, and the time that they took.
struct Pumped {
    messages: u64,
    elapsed: Duration,
    each_second: EachSecond,
}

impl Pump {
    fn new(side: &mut RdmaSide, depth: usize) -> Self {
        let batch = (depth / 4).clamp(1, MAX_BATCH);
        let works = slots(side).map(|(index, slot)| {
            let verb = match side.adapter.operation {
                Operation::Write => Verb::Write { remote_offset: slot.start },
                Operation::Read => Verb::Read { remote_offset: slot.start },
                Operation::Send => Verb::Send,
            };
            side.queue.prepare(index, verb, slot, batch)
        });
        Self { works: works.collect(), batch, batches_queued: depth / batch, untimed_batches: 0 }
    }

    fn run(&self, queue: &mut Queue, duration: Duration, stop: &Stop) -> Result<Pumped, Failure> {
        let started = Instant::now();
        for _ in 0..self.batches_queued {
            self.works.iter().try_for_each(|work| queue.post(*work))?;
        }
        let (mut posted, mut completed) = (self.batches_queued * self.works.len(), 0);
        let (mut each_second, mut timed, mut has_time) = (EachSecond::default(), 0, true);
        while completed < posted {
            let count = match queue.wait(stop) {
                Err(_) if stop.is_set() && !each_second.figures.is_empty() => break,
                count => count?,
            };
            completed += count;
            if completed - timed > self.untimed_batches {
                let elapsed = started.elapsed();
                each_second.note((completed * self.batch) as f64, elapsed);
                (timed, has_time) = (completed, elapsed < duration);
            }
            if has_time && !stop.is_set() {
                (0..count).try_for_each(|index| queue.post(queue.channel.completion(index).work()))?;
                posted += count;
            }
        }
        Ok(Pumped { messages: (completed * self.batch) as u64, elapsed: started.elapsed(), each_second })
    }
}

/// Keeps receives posted until the sender has finished.
fn receive(side: &mut RdmaSide, stop: &Stop) -> Result<(), Failure> {
    let (batch, size, queue) = (receive_batch(side), side.test.size.0, &mut side.queue);
    let mut used = vec![0; queue.receives.len()];
    while !stop.is_set() {
        let count = match queue.wait(stop) {
            Err(failure) if failure.cause == Cause::NoAnswer && stop.is_set() => break,
            result => result?,
        };
        for index in 0..count {
            let completion = queue.channel.completion(index);
            if u64::from(completion.received_bytes()) != size {
                let detail = format!("a message of {size} bytes arrived as {}", completion.received_bytes());
                return Err(Failure::new(Cause::Corrupt, detail));
            }
            let Some(pair) = queue.receives.iter().position(|work| *work == completion.work()) else { continue };
            used[pair] += 1;
            if used[pair] == batch {
                used[pair] = 0;
                queue.post(completion.work())?;
            }
        }
    }
    Ok(())
}
