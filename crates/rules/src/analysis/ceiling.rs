//! The most payload that a path can carry, with the sum that shows it.

use railcheck_model::*;

/// MaxPayload can be read only by root. Servers commonly use 256.
const USUAL_MAX_PAYLOAD: u16 = 256;
/// A PCIe packet's header and framing, with 64-bit addresses.
const PCIE_OVERHEAD: f64 = 24.0;

/// Above this share of a ceiling, the hardware is not as it was thought to be.
pub(crate) const IMPOSSIBLE_SHARE: f64 = 1.1;

/// The most that a small message should take, one way.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LatencyLimit {
    pub time: Seconds,
    pub name: &'static str,
    /// An adapter does the work, so a figure far over the limit is a fault.
    pub firm: bool,
}

impl LatencyLimit {
    pub(crate) const LARGEST_MESSAGE: Bytes = Bytes(256);
    pub(crate) const INFINIBAND: Self = Self { time: Seconds::micros(5.0), name: "InfiniBand", firm: true };
    pub(crate) const ROCE: Self = Self { time: Seconds::micros(10.0), name: "an RDMA network", firm: true };
    pub(crate) const EFA: Self = Self { time: Seconds::micros(30.0), name: "EFA", firm: true };
    pub(crate) const WITH_INTERRUPTS: Self =
        Self { time: Seconds::micros(30.0), name: "RDMA with interrupts", firm: false };
    pub(crate) const KERNEL: Self =
        Self { time: Seconds::micros(1000.0), name: "the kernel's stack inside a cluster", firm: false };

    /// Shared memory takes well under a microsecond inside a socket, and up to about one between sockets.
    pub(crate) const SHARED_MEMORY: Seconds = Seconds::micros(3.0);

    pub(crate) fn of_rail(evidence: &Evidence, rail: &Rail) -> Self {
        let hosts = evidence.hosts_by_node();
        let ports: Vec<&Port> =
            rail.members.iter().filter_map(|member| hosts.get(member.node.as_str())?.port_of(member)).collect();
        if ports.iter().any(|port| port.is_efa() && !port.software) {
            return Self::EFA;
        }
        match ports.first().filter(|_| !ports.iter().any(|port| port.software)).map(|port| port.layer) {
            None => Self::KERNEL,
            Some(Some(LinkLayer::Ethernet)) => Self::ROCE,
            Some(Some(LinkLayer::InfiniBand) | None) => Self::INFINIBAND,
        }
    }

    /// None for a test that no limit holds for.
    pub(crate) fn one_way(test: &Observation) -> Option<Seconds> {
        let time =
            test.seconds().filter(|_| test.metric == Metric::Latency && test.size <= Some(Self::LARGEST_MESSAGE))?;
        Some(if test.conditions.round_trip { Seconds(time.0 / 2.0) } else { time })
    }

    /// For a time that is too high.
    pub(crate) fn verdict(self, time: Seconds) -> Verdict {
        if self.firm && time.0 > 3.0 * self.time.0 { Verdict::Bad } else { Verdict::Fair }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Limit {
    pub rate: BitRate,
    pub sum: String,
}

/// What wraps the payload of one packet. The number is the MTU in bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    InfiniBand(u32),
    Roce(u32),
    Tcp(u32),
}

impl Framing {
    pub(crate) fn rdma(layer: Option<LinkLayer>, mtu: Option<u32>) -> Self {
        let mtu = mtu.unwrap_or(4096);
        if layer == Some(LinkLayer::Ethernet) { Self::Roce(mtu) } else { Self::InfiniBand(mtu) }
    }

    /// Payload bytes and wire bytes of one full packet.
    fn packet(self) -> (u32, u32) {
        match self {
            // LRH 8, BTH 12, ICRC 4, VCRC 2.
            Self::InfiniBand(mtu) => (mtu, mtu.saturating_add(26)),
            // Preamble and gap 20, Ethernet 14, FCS 4, IPv4 20, UDP 8, BTH 12, ICRC 4.
            Self::Roce(mtu) => (mtu, mtu.saturating_add(82)),
            // Inside the MTU: IPv4 20, TCP 20, timestamps 12. Outside: preamble and gap 20, Ethernet 14, FCS 4.
            Self::Tcp(mtu) => (mtu.saturating_sub(52), mtu.saturating_add(38)),
        }
    }
}

impl Limit {
    pub(crate) fn link(link: LinkRate, layer: Option<LinkLayer>, framing: Framing) -> Self {
        let (data, (payload, wire)) = (link.data_rate(layer), framing.packet());
        let rate = data * (f64::from(payload) / f64::from(wire));
        let coding = if data == link.label() { String::new() } else { format!(" ({link} less line coding)") };
        Self { rate, sum: format!("link {data}{coding} x {payload}/{wire} payload = {rate}") }
    }

    pub(crate) fn pcie(link: PcieLink, max_payload: Option<u16>) -> Self {
        let payload = f64::from(max_payload.unwrap_or(USUAL_MAX_PAYLOAD));
        let (data, wire) = (link.data_rate(), payload + PCIE_OVERHEAD);
        let rate = data * (payload / wire);
        Self { rate, sum: format!("PCIe {link} {data} x {payload}/{wire} payload = {rate}") }
    }

    pub(crate) fn of_port(port: &Port) -> Option<Self> {
        Some(Self::link(port.wire_rate()?, port.layer, Framing::rdma(port.layer, port.mtu)))
    }

    pub(crate) fn times(self, count: u32) -> Self {
        let rate = self.rate * f64::from(count);
        if count == 1 { self } else { Self { rate, sum: format!("{}, x {count} = {rate}", self.sum) } }
    }

    pub(crate) fn lower(self, other: Self) -> Self {
        if other.rate < self.rate { other } else { self }
    }
}

/// The ceiling of one end of a path.
#[derive(Debug, Clone)]
pub(crate) struct Ceiling {
    /// With the PCIe links as they are.
    pub actual: Limit,
    /// With the adapter's PCIe link at its best: what like hardware reaches.
    pub nominal: BitRate,
}

impl Ceiling {
    /// None if the link's rate is unknown. A stated rate and a reported one both hold, so the lower counts.
    pub(crate) fn of(
        stated: &Hardware,
        host: Option<&Host>,
        endpoint: &Endpoint,
        protocol: Protocol,
        rdma_mtu: Option<u32>,
    ) -> Option<Self> {
        let (reported, layer, framing, address) = match protocol {
            Protocol::Rdma => {
                let port = host.and_then(|host| host.port_of(endpoint));
                let layer = port.and_then(|port| port.layer);
                let address = port.and_then(|port| port.pci_address.as_deref());
                (port.and_then(Port::wire_rate), layer, Framing::rdma(layer, rdma_mtu), address)
            }
            Protocol::Tcp => {
                let interface = host.zip(endpoint.device.as_deref()).and_then(|(host, name)| host.interface(name));
                let mtu = interface.and_then(|interface| interface.mtu).unwrap_or(1500);
                let address = interface.and_then(|interface| interface.pci_address.as_deref());
                (interface.and_then(|interface| interface.speed).map(LinkRate::Label), None, Framing::Tcp(mtu), address)
            }
        };
        let links = [stated.link, reported].into_iter().flatten();
        let link = links.map(|link| Limit::link(link, layer, framing)).reduce(Limit::lower)?;
        let given = stated.pcie.map(|pcie| Limit::pcie(pcie, None)).into_iter().fold(link, Limit::lower);
        let Some((host, device)) =
            host.zip(address).and_then(|(host, address)| Some((host, host.pci_device(address)?)))
        else {
            return Some(Self { nominal: given.rate, actual: given });
        };
        let best =
            device.capable.filter(|_| !device.virtual_function).map(|link| Limit::pcie(link, device.max_payload).rate);
        Some(Self {
            nominal: best.into_iter().fold(given.rate, BitRate::min),
            actual: pcie_limits(host, device).fold(given, Limit::lower),
        })
    }
}

/// What a result would mean on the slowest usual link that can carry it, and on the next.
pub(crate) fn readings(rate: BitRate, grading: Grading, protocol: Option<Protocol>) -> String {
    let tcp = protocol.is_some_and(Protocol::uses_interfaces);
    use IbGeneration::{Ddr, Fdr, Qdr};
    let ethernet = [0.01, 0.1, 1.0, 10.0, 25.0, 40.0, 100.0, 200.0, 400.0, 800.0].map(LinkRate::gbit);
    let old_infiniband = [Ddr, Qdr, Fdr].map(LinkRate::four_lanes).into_iter().filter(|_| !tcp);
    let payload = |link: LinkRate| {
        (link, Limit::link(link, None, if tcp { Framing::Tcp(1500) } else { Framing::InfiniBand(4096) }).rate)
    };
    let mut links: Vec<(LinkRate, BitRate)> = ethernet.into_iter().chain(old_infiniband).map(payload).collect();
    links.retain(|(link, _)| link.data_rate(None) >= rate);
    links.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
    let reading = |(link, ceiling): &(LinkRate, BitRate)| {
        format!("{} if the link is {link} ({})", grading.verdict(rate / *ceiling), percent(rate / *ceiling))
    };
    match links.iter().take(2).map(reading).collect::<Vec<String>>() {
        none if none.is_empty() => format!("{rate} is more than any one link carries"),
        readings => format!("{rate} is {}", readings.join(", and ")),
    }
}

/// One limit for each hop from the device to the root.
pub(crate) fn pcie_limits<'a>(host: &'a Host, device: &'a PciDevice) -> impl Iterator<Item = Limit> + 'a {
    host.pcie_hops(device).filter_map(|hop| Some(Limit::pcie(hop.link?, device.max_payload)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_mtu_does_not_overflow() {
        for framing in [Framing::InfiniBand, Framing::Roce, Framing::Tcp] {
            assert_eq!(framing(u32::MAX).packet().1, u32::MAX);
        }
    }

    #[test]
    fn ceilings_match_the_published_figures() {
        let link = |rate: &str, framing| Limit::link(rate.parse().unwrap(), None, framing).rate.to_string();
        assert_eq!(link("QDR", Framing::InfiniBand(4096)), "31.8 Gb/s");
        assert_eq!(link("EDR", Framing::InfiniBand(4096)), "99.4 Gb/s");
        assert_eq!(link("100G", Framing::Roce(4096)), "98 Gb/s");
        assert_eq!(link("100G", Framing::Roce(1024)), "92.6 Gb/s");
        assert_eq!(link("1G", Framing::Tcp(1500)), "941 Mb/s");
        assert_eq!(Limit::pcie("gen3x16".parse().unwrap(), None).rate.to_string(), "115 Gb/s");
    }
}
