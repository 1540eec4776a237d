//! Reads that may be slow, fail or hang. They run one after another, so an adapter's firmware gets one command at a
//! time; one that takes too long is left on its thread, and the others go on without it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use railcheck_model::{FailedRead, NewValue};

/// After this long with no read finished, the one under way is taken to be stuck.
const PATIENCE: Duration = Duration::from_millis(25);
const HUNG_AFTER: Duration = Duration::from_secs(5);
/// mlx5 writes a line to the kernel's log for each command that fails.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);
/// A read that is slow is still made at a tenth of its usual rate.
const MOST_SLOWDOWN: u32 = 10;

pub(super) enum Reading {
    One(i64),
    /// For each of the source's channels.
    Several(Vec<Option<i64>>),
    /// For the coordinator to parse.
    Optics(String),
}

pub(super) type Read = Box<dyn FnMut() -> Result<Reading, String> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Importance {
    /// Without it, the device is not watched.
    Needed,
    /// Not every device has it. But if it has been read once, its loss hides faults.
    Judged,
    Informative,
}

pub(super) struct Source {
    pub part: usize,
    pub what: String,
    pub channels: Vec<usize>,
    pub importance: Importance,
    pub period: Duration,
    /// It rests this many times as long as a read takes.
    pub rest: u32,
    /// For its first read.
    pub delay: Duration,
}

struct Slot {
    source: Source,
    /// None while a thread has it.
    read: Option<Read>,
    started: Instant,
    due: Instant,
    /// Of the last reads. The least is what a read costs; the others may have waited for a core.
    costs: [Duration; 3],
    failures: u32,
    failure: Option<String>,
    has_worked: bool,
}

#[derive(Default)]
struct Work {
    waiting: VecDeque<(usize, Read)>,
    done: Vec<(usize, Read, Duration, Result<Reading, String>)>,
}

#[derive(Default)]
pub(super) struct Pool {
    slots: Vec<Slot>,
    work: Arc<Mutex<Work>>,
}

fn lock(work: &Mutex<Work>) -> MutexGuard<'_, Work> {
    work.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// What is not read by then goes into a later sample.
    pub(super) const DEADLINE: Duration = Duration::from_millis(500);

    pub(super) fn add(&mut self, source: Source, read: Read) {
        let now = Instant::now();
        let (due, costs) = (now + source.delay, [Duration::ZERO; 3]);
        self.slots.push(Slot {
            source,
            read: Some(read),
            started: now,
            due,
            costs,
            failures: 0,
            failure: None,
            has_worked: false,
        });
    }

    /// Gives every read that has failed another try now.
    pub(super) fn retry(&mut self) {
        self.slots.iter_mut().filter(|slot| slot.failures > 0).for_each(|slot| slot.due = Instant::now());
    }

    pub(super) fn read_all(&mut self, optics: &mut Vec<(usize, String)>) -> Vec<NewValue> {
        let now = Instant::now();
        let due = self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.due <= now);
        let due = due.filter_map(|(index, slot)| Some((index, slot.read.take().inspect(|_| slot.started = now)?)));
        lock(&self.work).waiting.extend(due);
        self.work_until(now + Self::DEADLINE);
        let mut values = Vec::with_capacity(self.slots.len());
        for (index, read, cost, outcome) in std::mem::take(&mut lock(&self.work).done) {
            let slot = &mut self.slots[index];
            slot.finish(read, cost, outcome.as_ref().err());
            let channels = slot.source.channels.iter().copied();
            match outcome {
                Ok(Reading::One(value)) => values.extend(channels.zip([Some(value)])),
                Ok(Reading::Several(several)) => values.extend(channels.zip(several)),
                Ok(Reading::Optics(text)) => optics.push((slot.source.part, text)),
                Err(_) => values.extend(channels.map(|channel| (channel, None))),
            }
        }
        let is_hung = |slot: &&mut Slot| slot.read.is_none() && now - slot.started > HUNG_AFTER.max(slot.source.period);
        for slot in self.slots.iter_mut().filter(is_hung) {
            (slot.failure, slot.has_worked) = (Some("the read hangs".to_owned()), true);
            values.extend(slot.source.channels.iter().map(|channel| (*channel, None)));
        }
        values
    }

    fn work_until(&self, deadline: Instant) {
        let (sender, finished) = mpsc::channel();
        let mut left_before = None;
        while Instant::now() < deadline {
            let left = lock(&self.work).waiting.len();
            if left_before.replace(left).is_none_or(|before| before == left) {
                if left == 0 {
                    return;
                }
                let (work, sender) = (self.work.clone(), sender.clone());
                std::thread::spawn(move || {
                    drain(&work);
                    sender.send(())
                });
            }
            if finished.recv_timeout(PATIENCE).is_ok() {
                return;
            }
        }
    }

    pub(super) fn failed_reads(&self) -> Vec<FailedRead> {
        let describe = |slot: &Slot| {
            let Source { part, what, importance, .. } = &slot.source;
            let hides_faults =
                *importance == Importance::Needed || (*importance == Importance::Judged && slot.has_worked);
            Some(FailedRead { part: Some(*part), why: slot.failure.clone()?, what: what.clone(), hides_faults })
        };
        self.slots.iter().filter_map(describe).collect()
    }
}

fn drain(work: &Mutex<Work>) {
    let mut next = lock(work).waiting.pop_front();
    while let Some((index, mut read)) = next {
        let started = Instant::now();
        let outcome = read();
        let mut work = lock(work);
        work.done.push((index, read, started.elapsed(), outcome));
        next = work.waiting.pop_front();
    }
}

impl Slot {
    fn finish(&mut self, read: Read, cost: Duration, failure: Option<&String>) {
        let Source { period, rest, importance, .. } = self.source;
        self.read = Some(read);
        self.costs = [self.costs[1], self.costs[2], cost];
        self.failure = failure.cloned();
        self.failures = if failure.is_some() { self.failures + 1 } else { 0 };
        self.has_worked |= failure.is_none();
        let paced = (self.costs.into_iter().min().unwrap_or(cost) * rest).clamp(period, period * MOST_SLOWDOWN);
        let longest =
            if self.has_worked || importance == Importance::Needed { HUNG_AFTER * 6 } else { LONGEST_BACK_OFF };
        let backed_off = (period * 2u32.pow(self.failures.saturating_sub(2).min(16))).min(longest);
        // Samples do not come exactly on time, and one that is a little early must not miss the read.
        self.due = self.started + paced.max(backed_off) - period.min(Duration::from_secs(1)) / 2;
    }
}
