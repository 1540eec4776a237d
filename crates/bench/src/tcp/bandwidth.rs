//! TCP goodput: bytes that reach the receiver inside one window, after a warm-up.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use railcheck_model::{BitRate, Cause, Failure, Reading};
use railcheck_native::socket;
use rustix::fs::{MemfdFlags, memfd_create, sendfile};

use super::{TICK, broken, is_tick};
use crate::cpu::{CpuWait, InterruptLoad, ThreadLoad, worst};
use crate::each_second::EachSecond;
use crate::{Stop, Test};

const MAX_DISCARD_BYTES: usize = 16 << 20;
/// Waking the receiver for each segment costs more than the segment. What waits unread is too little to skew a count.
const BATCH_TIME: Duration = Duration::from_micros(500);
const MAX_BATCH_BYTES: f64 = 1_048_576.0;
/// This is 8 Gb/s. A slower stream is not held back by a core.
const LEAST_BATCH_FOR_POLLING: f64 = 500_000.0;
const LEAST_GAIN_BY_POLLING: f64 = 1.25;
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(3);

/// One stream's byte count, alone in its cache line.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

/// How a stream's thread fared, as shares of its time.
struct CpuUse {
    runnable: Option<f64>,
    waiting: Option<f64>,
}

type StreamResult = io::Result<CpuUse>;

pub(super) fn send(streams: &[TcpStream], test: &Test, stop: &Stop) -> Result<Reading, Failure> {
    let size = test.size.0 as usize;
    let source = payload(size)
        .map_err(|error| Failure::new(Cause::Setup, format!("could not allocate the send buffer: {error}")))?;
    let interrupts = InterruptLoad::start();
    let send_one = |stream: &TcpStream| {
        // sendfile hands the same pages to the socket again and again, without copying them.
        until(stop, || sendfile(stream, &source, Some(&mut 0), size).map(drop).map_err(io::Error::from))
    };
    let cpu = thread::scope(|scope| join(streams.iter().map(|stream| scope.spawn(|| send_one(stream))).collect()))?;
    let retransmits = streams.iter().map(|stream| socket::retransmits(stream).ok().map(u64::from)).sum();
    let cpu_share = worst([cpu.runnable, interrupts.share()]);
    Ok(Reading { retransmits, cpu_share, cpu_wait: cpu.waiting, ..Reading::default() })
}

pub(super) fn receive(streams: &[TcpStream], test: &Test, stop: &Stop) -> Result<Reading, Failure> {
    let counters: Vec<Counter> = streams.iter().map(|_| Counter::default()).collect();
    let total = || counters.iter().map(|counter| counter.0.load(Ordering::Relaxed)).sum::<u64>();
    let done = Stop::default();
    let receive_one = |stream: &TcpStream, counter: &Counter| {
        until(&done, || match socket::discard(stream, MAX_DISCARD_BYTES)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => {
                counter.0.fetch_add(count as u64, Ordering::Relaxed);
                Ok(())
            }
        })
    };
    thread::scope(|scope| {
        let threads =
            streams.iter().zip(&counters).map(|(stream, counter)| scope.spawn(|| receive_one(stream, counter)));
        let threads: Vec<ScopedJoinHandle<StreamResult>> = threads.collect();
        // The sender gets its order to start through another pipe, and may get it later.
        let deadline = Instant::now() + FIRST_BYTE_TIMEOUT;
        while total() == 0 && Instant::now() < deadline && !stop.is_set() {
            thread::sleep(Duration::from_millis(1));
        }
        pause(test.warm_up() / 2, stop);
        let batch = total() as f64 / streams.len() as f64 * BATCH_TIME.div_duration_f64(test.warm_up() / 2);
        // A refusal costs speed only.
        streams.iter().for_each(|stream| _ = socket::wake_at(stream, batch.clamp(1.0, MAX_BATCH_BYTES) as i32));
        let bytes_in = |time: Duration| {
            let before = total();
            pause(time, stop);
            total() - before
        };
        match streams {
            [stream] if batch >= LEAST_BATCH_FOR_POLLING => poll_if_faster(stream, || bytes_in(test.warm_up() / 4)),
            _ => pause(test.warm_up() / 2, stop),
        }
        let interrupts = InterruptLoad::start();
        let (started, before) = (Instant::now(), total());
        let mut each_second = EachSecond::default();
        while started.elapsed() < test.duration && !stop.is_set() {
            let next = Duration::from_secs(started.elapsed().as_secs() + 1).min(test.duration);
            pause(next.saturating_sub(started.elapsed()), stop);
            each_second.note((total() - before) as f64 * 8.0, started.elapsed());
        }
        let (bytes, elapsed) = (total() - before, started.elapsed());
        done.set();
        let cpu = join(threads)?;
        let cpu_share = worst([cpu.runnable, interrupts.share()]);
        if total() == 0 {
            return Err(Failure::new(Cause::LargePacketsLost, "TCP connected, but no full-size segment arrived"));
        }
        Ok(Reading {
            rate: Some(BitRate::of(bytes, elapsed)),
            each_second: each_second.figures,
            cpu_share,
            cpu_wait: cpu.waiting,
            ..Reading::default()
        })
    })
}

/// While a receiver holds its socket, the kernel leaves TCP's work to it. That relieves the core that takes the packets
/// in, and gains nothing where the link is the limit. Polling goes first, so that a rising rate counts against it.
fn poll_if_faster(stream: &TcpStream, measure: impl Fn() -> u64) {
    let [polling, sleeping] = [true, false].map(|polls| {
        // A refusal costs speed only.
        let _ = stream.set_nonblocking(polls);
        measure() as f64
    });
    let _ = stream.set_nonblocking(polling > LEAST_GAIN_BY_POLLING * sleeping);
}

fn payload(size: usize) -> io::Result<File> {
    let mut file = File::from(memfd_create("railcheck", MemfdFlags::CLOEXEC)?);
    // Written out, since the pages of a sparse file would all be the one zero page.
    file.write_all(&vec![0x5a; size])?;
    Ok(file)
}

fn until(stop: &Stop, mut step: impl FnMut() -> io::Result<()>) -> StreamResult {
    let wait = CpuWait::start();
    let load = ThreadLoad::start();
    while !stop.is_set() {
        match step() {
            Err(error) if !is_tick(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(CpuUse { runnable: load.share(), waiting: wait.share() })
}

/// Each share is that of the worst thread.
fn join(threads: Vec<ScopedJoinHandle<StreamResult>>) -> Result<CpuUse, Failure> {
    let results =
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    let all = results.collect::<io::Result<Vec<CpuUse>>>().map_err(broken)?;
    Ok(CpuUse {
        runnable: worst(all.iter().map(|cpu| cpu.runnable)),
        waiting: worst(all.iter().map(|cpu| cpu.waiting)),
    })
}

fn pause(time: Duration, stop: &Stop) {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !stop.is_set()) {
        thread::sleep(left.min(TICK));
    }
}
