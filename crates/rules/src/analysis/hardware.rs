//! The hardware that a pasted result ran on. Flags come first, then tools' output, then prose; never the result.

use std::collections::HashMap;
use std::fmt::Display;

use railcheck_model::*;

use super::table::Table;

/// The labels of four-lane InfiniBand links, and of HDR100 and NDR200.
const INFINIBAND_GBIT: [f64; 8] = [10.0, 20.0, 40.0, 56.0, 100.0, 200.0, 400.0, 800.0];

#[derive(Debug, Clone)]
pub(crate) struct Known<T> {
    pub value: T,
    pub source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Network {
    InfiniBand,
    Efa,
    /// RoCE, or an RDMA network of an unknown kind.
    Rdma,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct TestHardware {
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
    pub gpu: Option<Known<String>>,
    /// None if nothing says that it is an RDMA network.
    pub network: Option<Known<Network>>,
    /// The prose names several links, so none of them is used.
    pub conflict: Option<String>,
    /// The prose names a faster link than the port reports.
    pub contradicted: Option<Known<LinkRate>>,
    /// Another host of the paste has only slower ports, and may have been the far end.
    pub slower_peer: Option<(String, LinkRate)>,
}

/// A fact about the hardware that a grade rests on.
#[derive(Debug, Clone)]
pub(crate) struct Assumption {
    what: &'static str,
    value: String,
    source: Source,
}

impl Assumption {
    pub(crate) fn note(&self) -> String {
        format!("{}: {}, {}", self.what, self.value, self.source)
    }

    /// Such as "the link is 200 Gb/s", if only prose says so.
    pub(crate) fn condition(&self) -> Option<String> {
        matches!(self.source, Source::Prose { .. }).then(|| format!("the {} is {}", self.what, self.value))
    }
}

/// Uses a fact, and keeps a record of that.
pub(crate) fn assume<T: Clone + Display>(
    all: &mut Vec<Assumption>,
    what: &'static str,
    known: &Option<Known<T>>,
) -> Option<T> {
    let Known { value, source } = known.clone()?;
    all.push(Assumption { what, value: value.to_string(), source });
    Some(value)
}

impl Display for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Efa => "EFA",
            Self::Rdma => "RDMA",
        })
    }
}

impl From<LinkLayer> for Network {
    fn from(layer: LinkLayer) -> Self {
        match layer {
            LinkLayer::InfiniBand => Self::InfiniBand,
            LinkLayer::Ethernet => Self::Rdma,
        }
    }
}

impl TestHardware {
    pub(crate) fn node_count(&self) -> Option<u32> {
        self.nodes.as_ref().map(|nodes| nodes.value)
    }

    pub(crate) fn rank_count(&self) -> Option<u32> {
        self.ranks.as_ref().map(|ranks| ranks.value)
    }
}

/// The port that stands for those that a test may have used.
#[derive(Clone)]
struct UsedPort<'a> {
    host: &'a Host,
    port: &'a Port,
    /// The most such ports on one host.
    count: u32,
    source: Source,
}

/// The node, the device and the layer that a table names.
type PortQuery = (Option<String>, Option<String>, Option<LinkLayer>);

/// Looks through the evidence once, since a paste may have thousands of tables and of hosts.
pub(crate) struct HardwareFinder<'a> {
    evidence: &'a Evidence,
    hosts: HashMap<&'a str, &'a Host>,
    ports: HashMap<PortQuery, Option<UsedPort<'a>>>,
    /// The one kind of PCIe link that all network cards in sight have.
    common_slot: Option<Known<PcieLink>>,
    nccl_adapters: Option<Known<u32>>,
    nccl_nodes: Option<Known<u32>>,
    /// Set if a tool shows an EFA device.
    efa: Option<Known<Network>>,
    /// Of a paste that names just two: the one whose fastest port is the slower.
    slowest_host: Option<(String, LinkRate)>,
}

fn known<T>(value: Option<T>, source: &Source) -> Option<Known<T>> {
    value.map(|value| Known { value, source: source.clone() })
}

fn flag<T>(value: Option<T>, name: &str) -> Option<Known<T>> {
    known(value, &Source::Flag(name.to_owned()))
}

/// Statements that disagree settle nothing.
fn agreed<T: PartialEq>(mut all: Vec<Known<T>>) -> Option<Known<T>> {
    if all.iter().all(|known| known.value == all[0].value) { all.pop() } else { None }
}

/// The tool whose output holds these lines. What was not pasted was read on the node.
fn source_of(evidence: &Evidence, origin: Option<&Origin>) -> Source {
    let Some(origin) = origin.filter(|origin| origin.lines.is_some()) else { return Source::Live };
    let holds = |read: &&Recognised| Origin { file: read.file.clone(), lines: Some(read.lines) }.contains(origin);
    let tool = evidence
        .read
        .iter()
        .filter(|read| read.file == origin.file)
        .find(holds)
        .map_or("the output", |read| &read.tool);
    Source::Tool { tool: tool.to_owned(), origin: origin.clone() }
}

fn slot(evidence: &Evidence, card: &PciDevice) -> Option<Known<PcieLink>> {
    known(card.link, &source_of(evidence, card.origin.as_ref()))
}

fn slowest_of_two(evidence: &Evidence) -> Option<(String, LinkRate)> {
    let by_rate = |a: &LinkRate, b: &LinkRate| a.label().0.total_cmp(&b.label().0);
    let fastest =
        |host: &Host| Some((host.node.clone()?, host.ports.iter().filter_map(Port::wire_rate).max_by(by_rate)?));
    evidence.hosts.iter().filter(|_| evidence.hosts.len() == 2).filter_map(fastest).min_by(|a, b| by_rate(&a.1, &b.1))
}

impl<'a> HardwareFinder<'a> {
    pub(crate) fn new(evidence: &'a Evidence) -> Self {
        let pasted = evidence.hosts.iter().filter(|host| host.pasted).flat_map(|host| &host.pci);
        let mut cards =
            pasted.filter(|card| card.kind == PciKind::Network && card.link.is_some() && !card.virtual_function);
        let common_card = cards.next().filter(|first| cards.all(|other| other.link == first.link));
        let most_in_logs = |count: fn(&NcclLog) -> u32| {
            let log = evidence.nccl.iter().max_by_key(|log| count(log)).filter(|log| count(log) > 0)?;
            let origin = log.network.as_ref().map(|(_, origin)| origin.clone()).unwrap_or_default();
            known(Some(count(log)), &Source::Tool { tool: "NCCL's log".to_owned(), origin })
        };
        let efa_port = evidence.ports().find(|(_, port)| port.is_efa());
        let efa = (efa_port.map(|(_, port)| source_of(evidence, port.origin.as_ref())))
            .or(most_in_logs(|log| log.efa_devices.unwrap_or(0)).map(|count| count.source));
        Self {
            efa: efa.map(|source| Known { value: Network::Efa, source }),
            evidence,
            hosts: evidence.hosts_by_node(),
            slowest_host: slowest_of_two(evidence),
            ports: HashMap::new(),
            common_slot: common_card.and_then(|card| slot(evidence, card)),
            nccl_adapters: most_in_logs(|log| log.efa_devices.unwrap_or(log.adapters.len() as u32)),
            nccl_nodes: most_in_logs(|log| log.node_count.unwrap_or(0)),
        }
    }

    pub(crate) fn general(&mut self) -> TestHardware {
        self.find(&Conditions::default(), &Place::default(), &Source::Live)
    }

    pub(crate) fn for_table(&mut self, table: &Table) -> TestHardware {
        self.find(table, &table.place, &table.first.source)
    }

    fn find(&mut self, test: &Conditions, place: &Place, own: &Source) -> TestHardware {
        let flags = &self.evidence.stated;
        let used = match test.protocol {
            // Nothing says which interface a TCP test took.
            Some(Protocol::Tcp) => None,
            Some(Protocol::Rdma) | None => self.used_port(place, test.connection.layer),
        };
        let used = used.as_ref();
        let layer = known(test.connection.layer, own).or(used.and_then(|used| known(used.port.layer, &used.source)));
        let (prose_link, conflict) = self.prose_link(layer.as_ref().map(|layer| layer.value));
        let layer =
            layer.or(agreed(self.said(|claim| if let Claim::Layer(layer) = claim { Some(*layer) } else { None })));
        let reported = used.and_then(|used| used.port.wire_rate()).filter(|_| flags.link.is_none());
        // A generation's name may stand for its two-lane form, such as HDR100.
        let least = |link: LinkRate| {
            if self.said(|claim| (*claim == Claim::Link(LinkRate::Label(link.label()))).then_some(())).is_empty() {
                link.label() * 0.5
            } else {
                link.label()
            }
        };
        let contradicted =
            prose_link.clone().filter(|said| reported.is_some_and(|rate| rate.label() < least(said.value)));
        let slower_peer =
            self.slowest_host.clone().filter(|(_, rate)| reported.is_some_and(|own| rate.label() < own.label()));
        let link = flag(flags.link, "--link")
            .or(used.and_then(|used| known(used.port.wire_rate(), &used.source)))
            .or(prose_link);
        let own_card = used
            .and_then(|used| used.host.pci_device(used.port.pci_address.as_deref()?))
            .filter(|card| !card.virtual_function);
        let both_ports = self.said(|claim| (*claim == Claim::BothPorts).then_some(2)).pop();
        // Ports that are listed may be idle, so prose can say that fewer of them were used.
        let stated_nics = both_ports.clone().or(self.count(|claim| matches!(claim, Claim::Nics(_))));
        // People often show one adapter as a sample of a GPU server's eight.
        let is_sample = |used: &&UsedPort| {
            used.count == 1 && used.host.pasted && test.job.ranks >= Some(8 * test.job.hosts.len().max(2) as u32)
        };
        let listed_nics = used.filter(|used| !is_sample(used)).and_then(|used| known(Some(used.count), &used.source));
        let host_count = Some(test.job.hosts.len() as u32).filter(|count| *count > 0);
        let cards = self.said(|claim| if let Claim::CardUpTo(rate) = claim { Some(*rate) } else { None });
        TestHardware {
            network: self.network(test, place, own, layer.as_ref(), link.as_ref()),
            conflict: conflict.filter(|_| link.is_none()),
            contradicted,
            slower_peer,
            link,
            card: cards.into_iter().max_by(|a, b| a.value.label().0.total_cmp(&b.value.label().0)),
            pcie: flag(flags.pcie, "--pcie")
                .or(own_card.map_or(self.common_slot.clone(), |card| slot(self.evidence, card)))
                .or(agreed(self.said(|claim| if let Claim::Pcie(link) = claim { Some(*link) } else { None }))),
            nics: flag(flags.nics, "--nics")
                .or(known(test.connection.ports, own))
                .or(self.nccl_adapters.clone())
                .or(stated_nics)
                .or(listed_nics),
            both_ports: both_ports.is_some() || test.connection.ports.is_some(),
            ranks: known(test.job.ranks, own)
                .or(flag(flags.ranks, "--ranks"))
                .or(self.count(|claim| matches!(claim, Claim::Ranks(_)))),
            nodes: flag(flags.node_count, "--node-count")
                .or(known(host_count, own))
                .or(self.nccl_nodes.clone())
                .or(self.count(|claim| matches!(claim, Claim::JobNodes(_))))
                .or(self.count(|claim| matches!(claim, Claim::Nodes(_)))),
            layer: layer.map(|layer| layer.value),
            mtu: test.connection.mtu.or(used.and_then(|used| used.port.mtu)),
            gpu: known(test.job.gpu.clone(), own).or(self
                .said(|claim| if let Claim::Gpu(model) = claim { Some(model.clone()) } else { None })
                .into_iter()
                .next()),
        }
    }

    fn network(
        &self,
        test: &Conditions,
        place: &Place,
        own: &Source,
        layer: Option<&Known<LinkLayer>>,
        link: Option<&Known<LinkRate>>,
    ) -> Option<Known<Network>> {
        let is_efa_device = place.device.as_deref().and_then(AdapterFamily::of_device_name) == Some(AdapterFamily::Efa);
        let of_layer = layer.and_then(|layer| known(Some(Network::from(layer.value)), &layer.source));
        let (by_prose, by_tool): (Vec<Known<Network>>, Vec<Known<Network>>) =
            of_layer.into_iter().partition(|network| matches!(network.source, Source::Prose { .. }));
        let topic = |topic: Topic, network: Network| {
            self.said(|claim| (*claim == Claim::Topic(topic)).then_some(network)).pop()
        };
        let has_lanes = |link: &&Known<LinkRate>| matches!(link.value, LinkRate::Lanes { .. });
        let candidates = [
            known(is_efa_device.then_some(Network::Efa), own),
            self.efa.clone().filter(|_| test.protocol != Some(Protocol::Tcp)),
            by_tool.into_iter().next(),
            link.filter(has_lanes)
                .filter(|link| matches!(link.source, Source::Flag(_)))
                .and_then(|link| known(Some(Network::Rdma), &link.source)),
            // From here on tools say at most that it is RDMA, and prose may add which kind.
            topic(Topic::Efa, Network::Efa),
            by_prose.into_iter().next(),
            known((test.protocol.is_some_and(Protocol::uses_verbs)).then_some(Network::Rdma), own),
            self.nccl_adapters.as_ref().and_then(|log| known(Some(Network::Rdma), &log.source)),
            link.filter(has_lanes).and_then(|link| known(Some(Network::Rdma), &link.source)),
            topic(Topic::Rdma, Network::Rdma),
        ];
        candidates.into_iter().flatten().next()
    }

    fn said<T>(&self, pick: impl Fn(&Claim) -> Option<T>) -> Vec<Known<T>> {
        let of_statement = |Statement { claim, quote, origin }: &Statement| {
            Some(Known { value: pick(claim)?, source: Source::Prose { quote: quote.clone(), origin: origin.clone() } })
        };
        self.evidence.statements.iter().filter_map(of_statement).collect()
    }

    /// The number on which all claims of one kind agree.
    fn count(&self, is_meant: fn(&Claim) -> bool) -> Option<Known<u32>> {
        agreed(self.said(|claim| match claim {
            Claim::Nics(count) | Claim::Ranks(count) | Claim::Nodes(count) | Claim::JobNodes(count)
                if is_meant(claim) =>
            {
                Some(*count)
            }
            _ => None,
        }))
    }

    /// With the links that it names, if they are several. "100 Gb/s" and "HDR" together are HDR100, so a number beats a
    /// generation's name unless they agree. A link that a tool's word rules out is some other network.
    fn prose_link(&self, layer: Option<LinkLayer>) -> (Option<Known<LinkRate>>, Option<String>) {
        let is_possible = |link: &LinkRate| match (layer, link) {
            (Some(LinkLayer::InfiniBand), LinkRate::Label(label)) => INFINIBAND_GBIT.map(BitRate::gbit).contains(label),
            _ => true,
        };
        let all = self.said(|claim| if let Claim::Link(link) = claim { Some(*link).filter(is_possible) } else { None });
        let conflict =
            (all.len() > 1).then(|| all.iter().map(|link| link.value.to_string()).collect::<Vec<String>>().join(", "));
        let (numbers, names): (Vec<Known<LinkRate>>, _) =
            all.into_iter().partition(|link| matches!(link.value, LinkRate::Label(_)));
        if numbers.is_empty() {
            return (agreed(names), conflict);
        }
        let number = agreed(numbers);
        let agreeing = number
            .as_ref()
            .and_then(|number| names.into_iter().find(|name| name.value.label() == number.value.label()));
        (agreeing.or(number), conflict)
    }

    /// Of the test's own host, where the paste shows that host's ports.
    fn used_port(&mut self, place: &Place, layer: Option<LinkLayer>) -> Option<UsedPort<'a>> {
        let evidence = self.evidence;
        let own =
            place.node.as_deref().and_then(|node| self.hosts.get(node).copied()).filter(|host| !host.ports.is_empty());
        let hosts = own.map_or(&evidence.hosts[..], std::slice::from_ref);
        let query = (own.and_then(|host| host.node.clone()), place.device.clone(), layer);
        self.ports.entry(query).or_insert_with(|| choose_port(evidence, hosts, place.device.as_deref(), layer)).clone()
    }
}

/// The slowest of the ports with the test's device's name, or else the fastest that are live.
fn choose_port<'a>(
    evidence: &Evidence,
    hosts: &'a [Host],
    device: Option<&str>,
    layer: Option<LinkLayer>,
) -> Option<UsedPort<'a>> {
    let all = hosts.iter().flat_map(|host| host.ports.iter().map(move |port| (host, port)));
    let live = all.filter(|(_, port)| port.wire_rate().is_some());
    let rate = |port: &Port| port.wire_rate().map_or(0, |rate| rate.label().0 as u64);
    let used = |(host, port): (&'a Host, &'a Port), count: usize| {
        let source = if host.pasted { source_of(evidence, port.origin.as_ref()) } else { Source::Live };
        UsedPort { host, port, count: count as u32, source }
    };
    if let Some(slowest) =
        live.clone().filter(|(_, port)| Some(port.device.as_str()) == device).min_by_key(|(_, port)| rate(port))
    {
        return Some(used(slowest, 1));
    }
    let candidates = live.filter(|(_, port)| layer.is_none() || port.layer.is_none() || port.layer == layer);
    let fastest = candidates.clone().map(|(_, port)| rate(port)).max()?;
    // A test of a device that is not listed can borrow a rate only if all have the same.
    if device.is_some() && candidates.clone().any(|(_, port)| rate(port) != fastest) {
        return None;
    }
    let chosen: Vec<(&Host, &Port)> = candidates.filter(|(_, port)| rate(port) == fastest).collect();
    let most = chosen.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).map(<[(&Host, &Port)]>::len).max()?;
    Some(used(chosen[0], most))
}
