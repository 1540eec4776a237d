//! The hardware that a pasted result ran on. Flags come first, then other outputs, then prose; never the result.

use railcheck_model::*;

#[derive(Debug, Clone)]
pub(crate) struct Known<T> {
    pub value: T,
    /// Such as "from --link".
    pub source: String,
    /// From a flag or a tool's output, rather than from reading prose.
    pub certain: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Setting {
    pub link: Option<Known<LinkRate>>,
    /// The fastest port that the named card can have.
    pub card: Option<Known<LinkRate>>,
    pub pcie: Option<Known<PcieLink>>,
    pub nics: Option<Known<u32>>,
    /// The adapters are the two ports of one card.
    pub both_ports: bool,
    pub ranks: Option<Known<u32>>,
    pub nodes: Option<Known<u32>>,
    pub layer: Option<LinkLayer>,
    pub mtu: Option<u32>,
    pub gpu: Option<String>,
    /// Something says that the network is an RDMA one.
    pub rdma: bool,
    pub efa: bool,
    /// The prose names several links, so none of them is used.
    pub conflict: Option<String>,
}

fn certain<T>(value: Option<T>, source: &str) -> Option<Known<T>> {
    value.map(|value| Known { value, source: format!("from {source}"), certain: true })
}

fn said<T>(evidence: &Evidence, pick: impl Fn(&Claim) -> Option<T>) -> Vec<Known<T>> {
    let known = |statement: &Statement| {
        let source = format!("from \"{}\" at {}", statement.quote, statement.origin);
        Some(Known { value: pick(&statement.claim)?, source, certain: false })
    };
    evidence.statements.iter().filter_map(known).collect()
}

/// Statements that disagree settle nothing.
fn only<T: PartialEq>(mut all: Vec<Known<T>>) -> Option<Known<T>> {
    all.iter().all(|known| known.value == all[0].value).then(|| all.pop()).flatten()
}

pub(crate) fn mentions(evidence: &Evidence, topic: Topic) -> bool {
    evidence.statements.iter().any(|statement| statement.claim == Claim::Topic(topic))
}

macro_rules! claims {
    ($evidence:expr, $variant:ident) => {
        said($evidence, |claim| if let Claim::$variant(value) = claim { Some(value.clone()) } else { None })
    };
}

impl Setting {
    pub(crate) fn of(evidence: &Evidence, table: &Table) -> Self {
        let (flags, ports) = (&evidence.stated, ports_for(evidence, table));
        let port = ports.first().map(|(_, port)| *port);
        let place = |origin: &Option<Origin>| origin.as_ref().map(ToString::to_string).unwrap_or_default();
        let port_source = port.map(|port| format!("{} at {}", port.device, place(&port.origin))).unwrap_or_default();
        let (prose_link, conflict) = prose_link(evidence);
        let slot = slot_for(evidence, &ports);
        let both_ports = evidence.statements.iter().any(|statement| statement.claim == Claim::BothPorts);
        let most =
            |counts: &mut dyn Iterator<Item = usize>| counts.max().filter(|count| *count > 0).map(|count| count as u32);
        let in_log = most(&mut evidence.nccl.iter().map(|log| log.adapters.len()));
        let in_host = most(&mut ports.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).map(<[(&Host, &Port)]>::len));
        let hosts = most(&mut std::iter::once(table.hosts.len()));
        let layer = table
            .layer
            .or(port.and_then(|port| port.layer))
            .or(only(claims!(evidence, Layer)).map(|layer| layer.value));
        let link =
            certain(flags.link, "--link").or(certain(port.and_then(Port::wire_rate), &port_source)).or(prose_link);
        Self {
            rdma: table.protocol == Some(Protocol::Rdma)
                || layer.is_some()
                || in_log.is_some()
                || mentions(evidence, Topic::Rdma)
                || link.as_ref().is_some_and(|link| matches!(link.value, LinkRate::Lanes { .. })),
            conflict: conflict.filter(|_| link.is_none()),
            link,
            card: claims!(evidence, CardUpTo)
                .into_iter()
                .max_by(|a, b| a.value.label().0.total_cmp(&b.value.label().0)),
            pcie: certain(flags.pcie, "--pcie")
                .or(slot.and_then(|slot| certain(slot.link, &place(&slot.origin))))
                .or(only(claims!(evidence, Pcie))),
            nics: certain(flags.nics, "--nics")
                .or(certain(table.ports, "the test's own heading"))
                .or(certain(in_log, "NCCL's log"))
                .or(said(evidence, |claim| (*claim == Claim::BothPorts).then_some(2)).pop())
                .or(only(claims!(evidence, Nics)))
                .or(certain(in_host, "the ports that are listed")),
            both_ports: both_ports || table.ports.is_some(),
            ranks: certain(table.ranks, "the table")
                .or(certain(flags.ranks, "--ranks"))
                .or(only(claims!(evidence, Ranks))),
            nodes: certain(flags.node_count, "--node-count")
                .or(certain(hosts, "the table's hosts"))
                .or(certain(evidence.nccl.iter().filter_map(|log| log.node_count).max(), "NCCL's log"))
                .or(only(claims!(evidence, JobNodes)))
                .or(only(claims!(evidence, Nodes))),
            layer,
            mtu: table.mtu.or(port.and_then(|port| port.mtu)),
            gpu: table.gpu.clone().or(claims!(evidence, Gpu).into_iter().next().map(|gpu| gpu.value)),
            efa: mentions(evidence, Topic::Efa),
        }
    }

    pub(crate) fn node_count(&self) -> Option<u32> {
        self.nodes.as_ref().map(|nodes| nodes.value)
    }

    pub(crate) fn rank_count(&self) -> Option<u32> {
        self.ranks.as_ref().map(|ranks| ranks.value)
    }
}

/// The ports that the test may have used: the slowest of those that it names, or else the fastest that are live.
fn ports_for<'a>(evidence: &'a Evidence, table: &Table) -> Vec<(&'a Host, &'a Port)> {
    // Nothing says which interface a TCP test took.
    let live = || {
        evidence.ports().filter(|(_, port)| {
            port.wire_rate().is_some() && table.tool != "iperf3" && table.protocol != Some(Protocol::Tcp)
        })
    };
    let rate = |port: &Port| port.wire_rate().map_or(0, |rate| rate.label().0 as u64);
    let named = || live().filter(|(_, port)| Some(&port.device) == table.device.as_ref());
    if let Some(slowest) = named().min_by_key(|(_, port)| rate(port)) {
        return vec![slowest];
    }
    let candidates =
        || live().filter(|(_, port)| table.layer.is_none() || port.layer.is_none() || port.layer == table.layer);
    let fastest = candidates().map(|(_, port)| rate(port)).max();
    // A test of a device that is not listed can borrow a rate only if all have the same.
    let is_safe = table.device.is_none() || candidates().all(|(_, port)| Some(rate(port)) == fastest);
    candidates().filter(|(_, port)| is_safe && Some(rate(port)) == fastest).collect()
}

/// The port's own card, or else the one kind of link that all network cards in sight have.
fn slot_for<'a>(evidence: &'a Evidence, ports: &[(&'a Host, &'a Port)]) -> Option<&'a PciDevice> {
    let own = ports.first().and_then(|(host, port)| host.pci_device(port.pci_address.as_deref()?));
    let pasted = evidence.hosts.iter().filter(|host| host.pasted).flat_map(|host| &host.pci);
    let mut cards =
        pasted.filter(|device| device.kind == PciKind::Network && device.link.is_some() && !device.virtual_function);
    own.filter(|device| !device.virtual_function)
        .or_else(|| cards.next().filter(|first| cards.all(|other| other.link == first.link)))
}

/// "100 Gb/s" and "HDR" together are HDR100, so a number beats a generation's name unless they agree.
fn prose_link(evidence: &Evidence) -> (Option<Known<LinkRate>>, Option<String>) {
    let all = claims!(evidence, Link);
    let conflict =
        (all.len() > 1).then(|| all.iter().map(|link| link.value.to_string()).collect::<Vec<String>>().join(", "));
    let (numbers, names): (Vec<Known<LinkRate>>, _) =
        all.into_iter().partition(|link| matches!(link.value, LinkRate::Label(_)));
    if numbers.is_empty() {
        return (only(names), conflict);
    }
    let number = only(numbers);
    let agreeing =
        number.as_ref().and_then(|number| names.into_iter().find(|name| name.value.label() == number.value.label()));
    (agreeing.or(number), conflict)
}
