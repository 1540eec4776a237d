//! The agent's part in `watch`. It keeps each sample until the coordinator has confirmed it.
//!
//! An agent that is cut off goes on sampling for a while. The coordinator starts another when the node answers again,
//! and that one takes the samples over through a socket that has no file.

use std::collections::VecDeque;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use railcheck_bench::mesh::{ProbePlan, Prober};
use railcheck_collect::Root;
use railcheck_collect::watch::{Sampler, boot_id, uptime};
use railcheck_model::{Batch, Sample};
use railcheck_native::exit_now;
use serde::{Deserialize, Serialize};

use crate::protocol::ORPHAN_EXIT_STATUS;

/// How long an agent that is cut off keeps sampling.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// A request is answered within this time, with samples or without, so that silence means something.
const HEARTBEAT: Duration = Duration::from_millis(1500);
/// If the pipe closes sooner than this after a request, the coordinator has ended, and no other will come.
const CUT_OFF_AFTER: Duration = Duration::from_secs(5);
const MOST_IN_A_BATCH: usize = 60;
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchOrder {
    /// Of the watch and the node.
    pub name: String,
    pub interval: Duration,
    /// It stays when it is cut off. An agent that also runs tests must not.
    pub lingers: bool,
}

struct State {
    boot: String,
    samples: VecDeque<Sample>,
    /// None unless this agent lingers.
    last_request: Option<Instant>,
    probers: Vec<Prober>,
}

/// The agent's every way to end has to see it.
static STATE: Mutex<State> =
    Mutex::new(State { boot: String::new(), samples: VecDeque::new(), last_request: None, probers: Vec::new() });
static SAMPLED: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn start(order: WatchOrder) {
    state().boot = boot_id();
    state().last_request = order.lingers.then(Instant::now);
    std::thread::spawn(move || {
        let name = format!("railcheck-watch-{:016x}", xxhash_rust::xxh3::xxh3_64(order.name.as_bytes()));
        let address = SocketAddr::from_abstract_name(name);
        match address.as_ref().map(take_over) {
            Ok(Ok(samples)) => state().samples.extend(samples),
            _ => tracing::debug!("no earlier agent had samples"),
        }
        std::thread::spawn(move || address.and_then(|address| hand_over(&address)));
        sample_until_the_end(order.interval);
    });
}

fn sample_until_the_end(interval: Duration) {
    let mut sampler = Sampler::new(Root::live(), interval);
    let mut jobs = None;
    let mut due = Instant::now();
    loop {
        if let Some(mut sample) = sampler.sample() {
            sample.jobs = sample.jobs.filter(|now| jobs.replace(now.clone()).as_ref() != Some(now));
            let mut state = state();
            sample.probes = state.probers.iter().map(Prober::take_counts).collect();
            state.samples.push_back(sample);
            SAMPLED.notify_all();
        }
        if silence() > KEPT_FOR {
            exit_now(ORPHAN_EXIT_STATUS);
        }
        due = (due + interval).max(Instant::now());
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

fn silence() -> Duration {
    state().last_request.map_or(Duration::ZERO, |time| time.elapsed())
}

/// The samples after the one of this uptime, as soon as there is any.
pub(crate) fn samples_after(confirmed: i64) -> Batch {
    let mut state = state();
    state.last_request = state.last_request.map(|_| Instant::now());
    state.samples.retain(|sample| sample.uptime > confirmed);
    let waited = SAMPLED.wait_timeout_while(state, HEARTBEAT, |state| state.samples.is_empty());
    let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
    let samples = state.samples.iter().take(MOST_IN_A_BATCH).cloned().collect();
    Batch { boot: state.boot.clone(), uptime: uptime(), samples }
}

pub(crate) fn probe(plans: Vec<ProbePlan>) {
    let mut state = state();
    let mut old = std::mem::take(&mut state.probers);
    for plan in plans {
        let kept = old.iter().position(|prober| prober.adopt(&plan)).map(|place| old.swap_remove(place));
        state.probers.push(kept.unwrap_or_else(|| Prober::start(plan)));
    }
}

pub(crate) fn is_on() -> bool {
    state().last_request.is_some()
}

/// Ends the agent; but not before its successor has come, if it was cut off.
pub(crate) fn end(status: i32) -> ! {
    if silence() > CUT_OFF_AFTER {
        std::thread::sleep(KEPT_FOR.saturating_sub(silence()));
    }
    exit_now(status)
}

/// Any user of the node can connect to such a socket, or take its name.
fn is_own_user(stream: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(stream).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

fn take_over(address: &SocketAddr) -> io::Result<Vec<Sample>> {
    let stream = UnixStream::connect_addr(address)?;
    stream.set_read_timeout(Some(HAND_OVER_TIMEOUT))?;
    // This reads to the stream's end, which comes when the earlier agent has gone and its socket's name is free.
    if is_own_user(&stream) { Ok(serde_json::from_reader(BufReader::new(stream))?) } else { Ok(Vec::new()) }
}

fn hand_over(address: &SocketAddr) -> io::Result<()> {
    let listener = UnixListener::bind_addr(address)?;
    let Some(successor) = listener.incoming().map_while(Result::ok).find(is_own_user) else { return Ok(()) };
    drop(listener);
    let mut output = BufWriter::new(successor);
    let written = serde_json::to_writer(&mut output, &state().samples).map_err(io::Error::from);
    exit_now(i32::from(written.and_then(|()| output.flush()).is_err()))
}
