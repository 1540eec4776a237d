//! The most payload that a path can carry, with the sum that shows it.

use railcheck_model::{
    BitRate, Endpoint, Evidence, Host, LinkLayer, LinkRate, PciDevice, PcieLink, Port, Protocol, Rail, percent,
};

/// MaxPayload can be read only by root. Servers commonly use 256.
const USUAL_MAX_PAYLOAD: u16 = 256;
/// A PCIe packet's header and framing, with 64-bit addresses.
const PCIE_OVERHEAD: f64 = 24.0;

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
            Self::InfiniBand(mtu) => (mtu, mtu + 26),
            // Preamble and gap 20, Ethernet 14, FCS 4, IPv4 20, UDP 8, BTH 12, ICRC 4.
            Self::Roce(mtu) => (mtu, mtu + 82),
            // Inside the MTU: IPv4 20, TCP 20, timestamps 12. Outside: preamble and gap 20, Ethernet 14, FCS 4.
            Self::Tcp(mtu) => (mtu.saturating_sub(52), mtu + 38),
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
    pub(crate) fn of(evidence: &Evidence, endpoint: &Endpoint, rail: &Rail, rdma_mtu: Option<u32>) -> Option<Self> {
        let stated = evidence.stated_for(rail);
        let host = evidence.host(&endpoint.node);
        let (reported, layer, framing, address) = match rail.protocol {
            Protocol::Rdma => {
                let port = evidence.port(endpoint);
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

/// What a result would mean on the slowest usual link that can carry it, and on the next; with the first of them
/// as `--link` takes it.
pub(crate) fn readings(rate: BitRate) -> (String, String) {
    const USUAL_GBIT: [f64; 13] = [0.01, 0.1, 1.0, 10.0, 25.0, 40.0, 56.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0];
    let name = |gbit: f64| if gbit < 1.0 { format!("{}M", gbit * 1000.0) } else { format!("{gbit}G") };
    let links: Vec<f64> = USUAL_GBIT.into_iter().filter(|gbit| BitRate::gbit(*gbit) >= rate).take(2).collect();
    let shares: Vec<String> =
        links.iter().map(|gbit| format!("{} of {}", percent(rate / BitRate::gbit(*gbit)), name(*gbit))).collect();
    let text = if shares.is_empty() { "more than any one link carries".to_owned() } else { shares.join(", or ") };
    (name(links.first().copied().unwrap_or(800.0)), format!("{rate} is {text}"))
}

/// One limit for each hop from the device to the root.
pub(crate) fn pcie_limits<'a>(host: &'a Host, device: &'a PciDevice) -> impl Iterator<Item = Limit> + 'a {
    host.pcie_hops(device).filter_map(|hop| Some(Limit::pcie(hop.link?, device.max_payload)))
}

#[cfg(test)]
mod tests {
    use super::*;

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
