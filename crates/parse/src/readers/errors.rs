//! The error messages of perftest, UCX, MPI libraries and iperf3, which may come with no other output.

use railcheck_model::EventKind;

use super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::{integer, pattern};

pub(super) const FORMAT: Format = Format::new::<Errors>(
    "error-message",
    Role::Log,
    &[
        "Conflicting CPU",
        "Failed status",
        "ompletion with error",
        "Problems with warm",
        "Couldn't ",
        "Failed to modify QP",
        "state is Down",
        "UCX  ERROR",
        "UCX ERROR",
        "ibv_reg_mr",
        "ibv_create_",
        "RLIMIT_MEMLOCK",
        "RETRY EXCEEDED",
        "iperf3: error",
        "pml_ucx.c",
        "Test NCCL failure",
        "Test CUDA failure",
    ],
);

pattern!(STATUS = r"Failed status (\d+)|status number (\d+)");
pattern!(NODE = r"\[([A-Za-z][\w.-]*):\d+(?::\d+)?\]");
pattern!(
    PERFTEST_FAILURE = r"^(?:Couldn't (?:allocate|create|connect|listen|read|post|get|init|register|modify)|Failed to modify QP|Problems with warm|Completion with error)"
);

#[derive(Default)]
struct Errors;

impl Reader for Errors {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let Some(kind) = kind(line.text) else { return false };
        let named = NODE.captures(line.text);
        sink.event(kind, (line.node.or(named.as_ref().map(|node| &node[1])), None), line.number, line.text);
        true
    }
}

fn kind(text: &str) -> Option<EventKind> {
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    Some(if text.contains("Conflicting CPU frequency") {
        EventKind::ClockUnsteady
    } else if let Some(status) = STATUS.captures(text) {
        EventKind::Completion(integer(status.get(1).or(status.get(2))?.as_str())?)
    } else if has(&["Transport retry count exceeded", "RETRY EXCEEDED ERROR"]) {
        EventKind::Completion(12)
    } else if has(&["Local protection on"]) {
        EventKind::Completion(4)
    } else if has(&["Remote access on", "Remote access error on"]) {
        EventKind::Completion(10)
    } else if has(&["Cannot allocate memory", "max locked memory"]) && has(&["ibv_"])
        || has(&["Warning: RLIMIT_MEMLOCK"])
    {
        EventKind::PinFailed
    } else if text.starts_with("Port number") && has(&["state is Down"]) {
        EventKind::PortDown
    } else if text.starts_with("iperf3: error") && has(&["No route", "timed out"]) {
        EventKind::ConnectFailed
    } else if PERFTEST_FAILURE.is_match(text)
        || has(&["UCX  ERROR", "UCX ERROR", "iperf3: error", " Error: ", "Test NCCL failure", "Test CUDA failure"])
    {
        EventKind::Failure
    } else {
        return None;
    })
}
