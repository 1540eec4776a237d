//! The time of small messages between two ends.

use railcheck_model::{Bytes, LinkLayer, Memory, Protocol, Seconds, Verdict, three_digits};

use super::{Fault, Graded, bandwidth};
use crate::analysis::ceiling::LatencyLimit;
use crate::analysis::curve;

/// Shared memory takes well under a microsecond inside a socket, and up to about one between sockets.
const SHARED_MEMORY_LIMIT: Seconds = Seconds::micros(3.0);
/// No adapter and cable are as quick as this.
const FASTER_THAN_ANY_NETWORK: Seconds = Seconds::micros(0.6);

pub(super) fn grade(graded: &mut Graded) {
    let table = graded.table;
    let Some(time) = curve::base_time(table, LatencyLimit::LARGEST_MESSAGE) else { return ungraded(graded) };
    let time = if table.round_trip { Seconds(time.0 / 2.0) } else { time };
    let observed =
        format!("{time} one way{}", if table.round_trip { " (half of the round trip that it prints)" } else { "" });
    let is_mpi = table.protocol.is_none();
    if table.memory == Memory::Gpu && is_mpi {
        return ungraded(graded);
    } else if is_mpi && graded.setting.node_count() == Some(1) {
        return inside_a_node(graded, time, observed);
    } else if table.loopback || (is_mpi && time < FASTER_THAN_ANY_NETWORK) {
        graded.doubtful = !table.loopback;
        let why = if table.loopback {
            "both ends have the same address"
        } else {
            "no network is that quick, so the ranks must have shared a node"
        };
        return graded.object(
            Fault::NotAcross,
            Verdict::Unknown,
            [observed, "a test between two hosts".to_owned(), why.to_owned()],
        );
    }
    across_nodes(graded, time, observed);
    // A ping-pong's rate is graded only against a known link: its owner asked about latency.
    if graded.setting.link.is_some() && table.largest_size() >= Some(Bytes::mib(4)) {
        bandwidth::grade(graded);
    }
}

fn ungraded(graded: &mut Graded) {
    let Some(row) = graded.table.rows.first() else { return };
    let observed = format!("{} at {}", row.seconds.unwrap_or_default(), row.bytes.unwrap_or_default());
    let why = "latency is graded only for messages of up to 256 bytes in host memory".to_owned();
    graded.object(Fault::NoReference, Verdict::Unknown, [observed, "a figure to hold it against".to_owned(), why]);
}

fn inside_a_node(graded: &mut Graded, time: Seconds, observed: String) {
    graded.assume("nodes", graded.setting.nodes.clone());
    if time <= SHARED_MEMORY_LIMIT {
        return graded.pass(format!("{observed} is normal for shared memory"));
    }
    let why = format!(
        "{} times the limit: the messages go through a network stack or an adapter",
        three_digits(time.0 / SHARED_MEMORY_LIMIT.0)
    );
    graded.object(
        Fault::NoSharedMemory,
        Verdict::Bad,
        [observed, format!("under {SHARED_MEMORY_LIMIT} inside a node, and usually under 1 us"), why],
    );
}

fn across_nodes(graded: &mut Graded, time: Seconds, observed: String) {
    let (setting, table) = (&graded.setting, graded.table);
    let software = table.device.as_ref().is_some_and(|device| device.starts_with("rxe") || device.starts_with("siw"));
    let limit = match setting.layer {
        _ if table.protocol == Some(Protocol::Tcp) || software => Some(LatencyLimit::KERNEL),
        // qperf sleeps between messages unless told to poll.
        _ if table.tool == "qperf" && !table.title.contains("poll") => Some(LatencyLimit::WITH_INTERRUPTS),
        _ if setting.efa => Some(LatencyLimit::EFA),
        Some(LinkLayer::InfiniBand) => Some(LatencyLimit::INFINIBAND),
        _ => setting.rdma.then_some(LatencyLimit::ROCE),
    };
    match limit.or((time <= LatencyLimit::INFINIBAND.time).then_some(LatencyLimit::INFINIBAND)) {
        Some(limit) if time <= limit.time => {
            graded.pass(format!("{observed} is under the {} allowed for {}", limit.time, limit.name))
        }
        Some(limit) => {
            let why = format!("{} times the limit", three_digits(time.0 / limit.time.0));
            graded.object(
                Fault::SlowLatency,
                limit.verdict(time),
                [observed, format!("under {} for {}", limit.time, limit.name), why],
            );
        }
        None => {
            let why =
                "InfiniBand takes 1 to 5 us, RoCE up to 10, EFA 15 to 30, and TCP 10 or more; inside one node, under 1";
            graded.object(
                Fault::NoHardware,
                Verdict::Unknown,
                [observed, "the kind of network, and the ranks' places".to_owned(), why.to_owned()],
            );
        }
    }
}
