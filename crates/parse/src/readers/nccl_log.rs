//! NCCL's and RCCL's debug log.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use railcheck_model::{Claim, EfaInstance, EventKind, LinkRate, Topic};

use super::{Format, Line, Reader, Role};
use crate::sink::{MAX_RANKS, Sink, Source};
use crate::text::{Held, excerpt, integer, pattern};

pub(super) const FORMAT: Format = Format {
    looks_messages_up: true,
    ..Format::new::<NcclLog>("nccl-log", Role::Log, &["CCL INFO", "CCL WARN", "CCL version"])
};

const MAX_NAMES: usize = 64;
const NO_VERBS: [&str; 3] =
    ["NET/IB : No device", "Failed to open libibverbs", "NCCL_IB_DISABLE set by environment to 1"];

pattern!(
    /// host:pid:tid. A row of nccl-tests may run straight into the host's name.
    SOURCE = r"([A-Za-z][\w.-]*):\d+:\d+ "
);
pattern!(
    /// From 2.21 to 2.23 merged ports read `[0]={[0] mlx5_0:1/IB, ...}`. Since 2.27 a Data Direct adapter ends in `_dma`.
    DEVICE = r"\[\d+\] ?([\w.-]+?)(?:_dma)?:");
pattern!(OWN_ADDRESS = r"(?:^Bootstrap ?: Using|OOB) (?:\[0\])?[\w.-]+:([\w.:%]+)<");
pattern!(PLACE = r" rank (\d+) nranks (\d+) cudaDev (\d+)");
pattern!(VARIABLE = r"^([A-Z][A-Z0-9_]+) set (?:by environment )?to (\S*[^\s.])");
pattern!(EFA_DEVICES = r"^NET/OFI Selected [Pp]rovider is efa\b.*\(found (\d+) nics\)");
pattern!(INSTANCE = r"^NET/OFI Running on (\S+) platform");
pattern!(NODE_COUNT = r"nNodes (\d+)(?:.* MNNVL ([01]))?");

static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new("CCL "));

/// The part of a line before a log message that landed in it.
pub(super) fn before_message(text: &str) -> &str {
    SOURCE.find(text).filter(|_| text.contains("CCL ")).map_or(text, |source| &text[..source.start()])
}

#[derive(Default)]
struct NcclLog {
    held: Held,
    node: String,
}

impl Reader for NcclLog {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        self.finish(sink);
        let is_row = line.text.starts_with(|c: char| c.is_ascii_digit()) && before_message(line.text).contains("  ");
        // Prose mentions "NCCL version" too.
        if line.text.contains("CCL version")
            && !line.text.contains("CCL INFO")
            && !line.text.get(1..).is_some_and(|rest| rest.starts_with("CCL version"))
        {
            return false;
        }
        self.node.clear();
        self.node.push_str(line.node.or_else(|| host(line.text, is_row)).unwrap_or_default());
        self.held.hold(line.number, line.text);
        // The row goes on to its own reader.
        if is_row {
            self.finish(sink);
        }
        !is_row
    }

    fn extend_message(&mut self, line: &Line) -> bool {
        // A network's name ends its line, and is compared whole.
        !self.held.text().contains("Using network ") && self.held.join(line.text, line.mid_word)
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        self.held.release(|number, text| message(&self.node, number, text, sink));
        true
    }
}

/// This runs on every line of a large log, so the usual case does without a regular expression.
fn host(text: &str, is_row: bool) -> Option<&str> {
    let first = text.split(' ').next().filter(|_| !is_row).unwrap_or_default();
    let mut parts = first.split(':');
    match (parts.next(), parts.next(), parts.next(), parts.next()) {
        (Some(host), Some(_), Some(_), None) if !host.starts_with('[') => Some(host),
        _ => Some(SOURCE.captures(text)?.get(1)?.as_str()),
    }
}

fn message(node: &str, number: usize, text: &str, sink: &mut Sink) {
    let Some(mark) = MARK.find(text.as_bytes()) else { return };
    let (level, body) = text[mark + 4..].split_once(' ').unwrap_or_default();
    let version = if level == "version" {
        Some(body)
    } else {
        body.strip_prefix("NCCL version ").or(body.strip_prefix("RCCL version "))
    };
    if let Some(version) = version {
        if text.contains("RCCL version") {
            update(node, sink, |log| log.is_rccl = true);
        }
        sink.setting("nccl version", version.trim_start_matches([':', ' ']).split(' ').next().unwrap_or_default());
    } else if body.starts_with("Channel ") || body.starts_with("Ring ") || body.starts_with("CollNet ") {
        channel(node, number, body, sink);
    } else {
        information(node, number, body, sink);
        let source = Source { node: Some(node).filter(|node| !node.is_empty()), number };
        if !body.starts_with(NO_VERBS[1]) && sink.message(source, text, body).is_none() && level == "WARN" {
            sink.event(EventKind::Failure, (source.node, None), number, body);
        }
    }
}

fn channel(node: &str, number: usize, body: &str, sink: &mut Sink) {
    let Some(path) = body.rsplit(' ').next().and_then(|last| last.strip_prefix("NET/")) else { return };
    let (network, direct) = (path.split('/').next().unwrap_or_default(), path.contains("/GDRDMA"));
    let Some(log) = sink.nccl(node) else { return };
    let staged = !direct && network.starts_with("IB");
    log.direct_channels += u64::from(direct);
    log.staged_channels += u64::from(staged);
    let has_network = log.network.is_some();
    if staged && log.first_staged.is_none() {
        let origin = sink.origin(number);
        update(node, sink, |log| log.first_staged = Some(origin));
    }
    if !has_network {
        use_network(node, number, network, sink);
    }
}

fn update(node: &str, sink: &mut Sink, change: impl FnOnce(&mut railcheck_model::NcclLog)) {
    if let Some(log) = sink.nccl(node) {
        change(log);
    }
}

fn use_network(node: &str, number: usize, network: &str, sink: &mut Sink) {
    let origin = sink.origin(number);
    update(node, sink, |log| log.network = Some((excerpt(network), origin)));
    sink.setting("nccl network", network);
}

/// Only in the largest communicator are the ranks global.
fn place_rank(node: &str, body: &str, sink: &mut Sink) -> Option<()> {
    let found = PLACE.captures(body).filter(|_| !node.is_empty())?;
    let (number, size) = (integer(&found[1])?, integer::<u32>(&found[2]).filter(|size| *size <= MAX_RANKS)?);
    let job = sink.job();
    if job.world_size > Some(size) {
        return None;
    }
    if job.world_size.replace(size).is_some_and(|smaller| smaller < size) {
        job.ranks.values_mut().for_each(|rank| (rank.node, rank.gpu) = (None, None));
    }
    let rank = sink.rank(number)?;
    (rank.node, rank.gpu) = (Some(excerpt(node)), integer(&found[3]));
    Some(())
}

fn information(node: &str, number: usize, body: &str, sink: &mut Sink) {
    // What follows "OOB" is only the interface for the first handshake.
    let devices = || {
        DEVICE
            .captures_iter(body.split("OOB").next().unwrap_or(body))
            .take(MAX_NAMES)
            .map(|found| excerpt(&found[1]))
            .collect()
    };
    if let Some(network) = body.strip_prefix("Using network ") {
        use_network(node, number, network, sink);
    } else if body.starts_with("NET/Socket : Using") {
        update(node, sink, |log| log.socket_interfaces = devices());
        if sink.nccl(node).is_some_and(|log| log.network.is_none()) {
            use_network(node, number, "Socket", sink);
        }
    } else if body.starts_with("NET/IB : Using") {
        update(node, sink, |log| log.adapters = devices());
        use_network(node, number, "IB", sink);
    } else if NO_VERBS.iter().any(|start| body.starts_with(start)) {
        update(node, sink, |log| log.verbs_problem = Some(excerpt(body)));
    } else if body.starts_with("comm ")
        && let Some(count) = NODE_COUNT.captures(body)
    {
        update(node, sink, |log| {
            log.node_count = log.node_count.max(integer(&count[1]));
            log.nvlink_between_nodes = log.nvlink_between_nodes.max(count.get(2).map(|flag| flag.as_str() == "1"));
        });
    }
    if body.starts_with("NET/OFI") {
        if let Some(found) = EFA_DEVICES.captures(body) {
            update(node, sink, |log| log.efa_devices = integer(&found[1]));
        } else if let Some(instance) = INSTANCE.captures(body).and_then(|found| EfaInstance::of(&found[1])) {
            update(node, sink, |log| log.most_efa_devices = Some(instance.most_devices));
            sink.statement(Claim::Link(LinkRate::Label(instance.device_rate)), body, number);
            sink.statement(Claim::Topic(Topic::Efa), body, number);
        }
    }
    if body.ends_with("Init COMPLETE") {
        update(node, sink, |log| log.has_started = true);
        place_rank(node, body, sink);
    }
    if (body.starts_with("Bootstrap") || body.starts_with("NET/IB : Using"))
        && let Some(found) = OWN_ADDRESS.captures(body)
    {
        update(node, sink, |log| log.address = Some(excerpt(&found[1])));
    }
    if body.starts_with("NCCL_")
        && let Some(variable) = VARIABLE.captures(body)
    {
        sink.setting(&variable[1], &variable[2]);
    }
}
