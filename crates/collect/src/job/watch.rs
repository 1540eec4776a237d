//! One rank, looked at many times: how much of the time it waits, and where it mostly is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use railcheck_model::{Activity, ProcessState};
use railcheck_native::InstructionSampler;

use super::connections::unanswering_peers;
use super::find::Process;
use super::libraries::{Code, Libraries};
use super::python::{Python, Stack};
use crate::Root;
use crate::system::field;
use crate::variables::safe_value;

/// On average. Each pause is of random length, so that the looks don't keep step with the job.
const INTERVAL: Duration = Duration::from_millis(100);
/// A rank is still if it is in one place for this share of the looks.
const STILL_SHARE: f64 = 0.97;
const BUSY_IO_BYTES_PER_SECOND: f64 = 1e6;
const STEERING: [&str; 11] = [
    "HIP_VISIBLE",
    "ROCR_VISIBLE",
    "HSA_",
    "NCCL_",
    "RCCL_",
    "TORCH_NCCL_",
    "GLOO_",
    "UCX_",
    "FI_",
    "CUDA_VISIBLE",
    "OMP_NUM",
];

struct Counts {
    state: ProcessState,
    cpu_seconds: f64,
    io_bytes: u64,
    wakeups: Option<u64>,
}

/// Fields are counted from the one after the program's name, which may hold anything.
fn stat(root: &Root, folder: &str) -> Option<Vec<String>> {
    Some(root.text(&format!("{folder}/stat"))?.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
}

fn state_of(fields: Option<&[String]>) -> ProcessState {
    match fields.and_then(|fields| fields.first()).map(String::as_str) {
        Some("R") => ProcessState::Running,
        Some("D") => ProcessState::InKernel,
        Some("T" | "t") => ProcessState::Stopped,
        Some("Z" | "X") | None => ProcessState::Ended,
        Some(_) => ProcessState::Sleeping,
    }
}

fn counts(root: &Root, folder: &str) -> Counts {
    let fields = stat(root, folder);
    let ticks: u64 = fields
        .iter()
        .flat_map(|fields| fields.get(11..13))
        .flatten()
        .filter_map(|count| count.parse::<u64>().ok())
        .sum();
    let io = root.text(&format!("{folder}/io")).unwrap_or_default();
    Counts {
        state: state_of(fields.as_deref()),
        cpu_seconds: ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
        wakeups: root
            .text(&format!("{folder}/status"))
            .and_then(|status| field(&status, "voluntary_ctxt_switches")?.parse().ok()),
        io_bytes: ["rchar", "wchar"].iter().filter_map(|name| field(&io, name)?.parse::<u64>().ok()).sum(),
    }
}

#[derive(Default)]
struct Looks {
    all: usize,
    /// In a call of communication, or asleep until something arrives.
    waiting: usize,
    running: usize,
    states: BTreeMap<ProcessState, usize>,
    stacks: BTreeMap<Stack, usize>,
    /// Of the timer's samples while it ran.
    in_waiting_code: usize,
    in_own_code: BTreeMap<String, usize>,
}

impl Looks {
    fn add(&mut self, state: ProcessState, channel: &str, stack: Option<Stack>, is_python: bool) {
        // Python's own timeouts and queues sleep in the same calls, so there only the stack can tell.
        let is_blocked =
            state == ProcessState::Sleeping && ["futex", "poll", "ib_uverbs"].iter().any(|word| channel.contains(word));
        let is_waiting = match &stack {
            Some(stack) => stack.call.is_some() || (is_blocked && !stack.waits_for_itself),
            None => is_blocked && (!is_python || channel.contains("futex")),
        };
        self.all += 1;
        self.waiting += usize::from(is_waiting && state != ProcessState::Stopped);
        self.running += usize::from(!is_waiting && state == ProcessState::Running);
        *self.states.entry(state).or_default() += 1;
        if let Some(stack) = stack {
            *self.stacks.entry(stack).or_default() += 1;
        }
    }

    /// None if it ran, and nothing shows in what.
    fn waiting_share(&self, has_timer: bool) -> Option<f64> {
        let own: usize = self.in_own_code.values().sum();
        let spinning = self.in_waiting_code as f64 / (self.in_waiting_code + own).max(1) as f64;
        let is_known = has_timer || !self.stacks.is_empty() || 2 * self.running < self.all;
        is_known.then(|| (self.waiting as f64 + spinning * self.running as f64) / self.all.max(1) as f64)
    }
}

fn commonest<T>(counts: &BTreeMap<T, usize>) -> Option<(&T, f64)> {
    let all: usize = counts.values().sum();
    counts.iter().max_by_key(|(_, count)| **count).map(|(most, count)| (most, *count as f64 / all as f64))
}

/// With what could not be read, and why.
pub(super) fn watch(root: &Root, process: &Process, window: Duration) -> (Activity, Vec<(String, String)>) {
    let (folder, libraries) = (format!("/proc/{}", process.pid), Libraries::of(root, process.pid));
    let mut skipped = Vec::new();
    let refused = |why: String| {
        format!("{why}; that needs ptrace rights: root, kernel.yama.ptrace_scope=0, or SYS_PTRACE in a pod")
    };
    let python = libraries.is_python().then(|| Python::attach(process.pid)).transpose();
    let mut python = python.map_err(|why| skipped.push(("Python's stacks".to_owned(), refused(why)))).ok().flatten();
    let timer = InstructionSampler::attach(process.pid)
        .map_err(|why| format!("{why}; that needs kernel.perf_event_paranoid=2 or less"));
    let mut timer = timer
        .map_err(|why| skipped.extend(python.is_none().then(|| ("which library the ranks are in".to_owned(), why))))
        .ok();
    let (started, before, peers_before) = (Instant::now(), counts(root, &folder), unanswering_peers(root, &folder));
    let (mut looks, mut random) = (Looks::default(), u64::from(process.pid) | 1);
    while started.elapsed() < window {
        random = random.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        std::thread::sleep(INTERVAL.mul_f64(0.5 + (random >> 54) as f64 / 1024.0));
        let state = state_of(stat(root, &folder).as_deref());
        let channel = root.text(&format!("{folder}/wchan")).unwrap_or_default();
        let stack = python.as_mut().map(Python::stack);
        // A stack that was torn says nothing, and would count as a wait.
        if stack != Some(None) {
            looks.add(state, &channel, stack.flatten(), libraries.is_python());
        }
        for address in timer.iter_mut().flat_map(InstructionSampler::take) {
            match libraries.code_at(address) {
                (Code::Waiting, _) => looks.in_waiting_code += 1,
                (Code::Own, library) => *looks.in_own_code.entry(library.to_owned()).or_default() += 1,
                (Code::Neutral, _) => {}
            }
        }
    }
    let (after, seconds) = (counts(root, &folder), started.elapsed().as_secs_f64());
    let (waiting, place) = (looks.waiting_share(timer.is_some()), commonest(&looks.stacks));
    let own_library = commonest(&looks.in_own_code).map(|(library, _)| library.clone());
    let native_place = match waiting {
        Some(0.5..) => Some("a communication library".to_owned()),
        _ => own_library.filter(|_| 2 * looks.running > looks.all).map(|library| format!("its own code, {library}")),
    };
    let is_pair =
        |stack: &Stack| stack.call.as_ref().is_some_and(|call| call.contains("send") || call.contains("recv"));
    let is_steering = |(name, value): &(&String, &String)| {
        STEERING.iter().any(|start| name.starts_with(start)) && safe_value(name, value).is_some()
    };
    let activity = Activity {
        pid: Some(process.pid),
        wakeups: after.wakeups.zip(before.wakeups).map(|(after, before)| after.saturating_sub(before) as f64 / seconds),
        cpu: (after.cpu_seconds - before.cpu_seconds).max(0.0) / seconds,
        state: match after.state {
            ProcessState::Ended => ProcessState::Ended,
            _ => commonest(&looks.states).map_or(after.state, |(state, _)| *state),
        },
        is_still: match place {
            Some((_, share)) => share >= STILL_SHARE,
            None => looks.running == 0 || looks.in_own_code.values().sum::<usize>() <= looks.in_waiting_code / 1000,
        },
        does_io: waiting < Some(0.5)
            && after.io_bytes.saturating_sub(before.io_bytes) as f64 > BUSY_IO_BYTES_PER_SECOND * seconds,
        call: place.and_then(|(stack, _)| stack.call.clone()),
        has_peers: looks
            .stacks
            .keys()
            .any(|stack| is_pair(stack) || stack.frames.iter().any(|frame| frame.contains("pipelin"))),
        stack: place.map(|(stack, _)| stack.frames.clone()).unwrap_or(native_place.into_iter().collect()),
        unanswering_peers: peers_before
            .intersection(&unanswering_peers(root, &folder))
            .map(|(peer, _)| peer.to_string())
            .collect::<BTreeSet<String>>()
            .into_iter()
            .collect(),
        allowed_cpus: root
            .text(&format!("{folder}/status"))
            .and_then(|status| field(&status, "Cpus_allowed_list").map(str::to_owned)),
        variables: process
            .variables
            .iter()
            .filter(is_steering)
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        waiting,
    };
    (activity, skipped)
}
