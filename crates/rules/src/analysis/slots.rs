//! The cards of a host, and what their ports ask of their PCIe links.

use std::collections::HashSet;

use railcheck_model::{BitRate, Host, LinkRate, PciDevice, PciKind, PcieLink, Port, Subject};

use super::ceiling::{Framing, Limit};
use super::hardware::TestHardware;
use super::subjects::host_subject;

/// A Socket Direct card feeds its port from two slots, and is an RDMA device in each.
pub(crate) fn slots_of_port(host: &Host, port: &Port) -> usize {
    let same_chip =
        host.ports.iter().filter(|other| port.system_guid.is_some() && other.system_guid == port.system_guid);
    let functions = same_chip.filter_map(|other| host.pci_device(other.pci_address.as_deref()?));
    let slots: HashSet<&str> = functions.filter(|function| !function.virtual_function).map(PciDevice::slot).collect();
    if slots.len() == 2 { 2 } else { 1 }
}

/// A card, and what its live ports can carry.
pub(crate) struct Card<'a> {
    pub host: &'a Host,
    pub device: &'a PciDevice,
    /// As its owner knows it: mlx5_3 or eth0, or failing that its address.
    pub name: &'a str,
    pub port_rates: Vec<BitRate>,
    pub kind: PciKind,
}

impl<'a> Card<'a> {
    pub(crate) fn all(host: &'a Host) -> Vec<Self> {
        let mut slots = HashSet::new();
        // Lines cut from lspci have no address, and no kind.
        let moves_data = |device: &&PciDevice| {
            device.address.is_empty() || matches!(device.kind, PciKind::Network | PciKind::Gpu | PciKind::Storage)
        };
        let physical = host.pci.iter().filter(moves_data).filter(|device| !device.virtual_function);
        physical
            .filter(|device| device.address.is_empty() || slots.insert(device.slot()))
            .map(|device| Self::new(host, device))
            .collect()
    }

    fn new(host: &'a Host, device: &'a PciDevice) -> Self {
        let is_own = |address: &Option<String>| {
            let function = address.as_deref().filter(|address| address.starts_with(device.slot()));
            let function = function.and_then(|address| host.pci_device(address));
            function.is_some_and(|function| function.slot() == device.slot() && !function.virtual_function)
        };
        let ports = || host.ports.iter().filter(|port| is_own(&port.pci_address));
        let interfaces = || host.interfaces.iter().filter(|interface| is_own(&interface.pci_address));
        let mut port_rates: Vec<BitRate> = ports()
            .filter_map(|port| Some(Limit::of_port(port)?.rate * (1.0 / slots_of_port(host, port) as f64)))
            .collect();
        if ports().next().is_none() {
            // A VLAN has its port's address, and is no second port.
            let mut functions = HashSet::new();
            let live = interfaces().filter(|interface| interface.up && functions.insert(&interface.pci_address));
            let payload = |speed: BitRate| Limit::link(LinkRate::Label(speed), None, Framing::Tcp(9000)).rate;
            port_rates.extend(live.filter_map(|interface| interface.speed).map(payload));
        }
        let names = ports().map(|port| &port.device).chain(interfaces().map(|interface| &interface.name));
        Self {
            host,
            device,
            name: names.chain([&device.address]).next().map_or("", String::as_str),
            port_rates,
            kind: device.kind,
        }
    }

    /// A paste does not say which port is on which card, nor what a nameless device is.
    pub(crate) fn with_guesses(mut self, hardware: &TestHardware) -> Self {
        if !self.host.pasted {
            return self;
        }
        if self.device.address.is_empty() {
            let idles = self.device.link.is_some_and(|link| link.generation == 1);
            let is_gpu = idles || (hardware.gpu.is_some() && hardware.card.is_none() && hardware.link.is_none());
            self.kind = if is_gpu { PciKind::Gpu } else { PciKind::Network };
        }
        let link = hardware
            .link
            .as_ref()
            .map(|link| Limit::link(link.value, hardware.layer, Framing::rdma(hardware.layer, None)).rate);
        // A card that could never carry the link is some other card.
        let fits = |rate: &BitRate| self.device.capable.is_some_and(|best| self.limit(best).rate / *rate > 0.8);
        self.port_rates = link.filter(|rate| self.kind == PciKind::Network && fits(rate)).into_iter().collect();
        self
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject { device: Some(self.name.to_owned()).filter(|name| !name.is_empty()), ..host_subject(self.host) }
    }

    pub(crate) fn demand(&self) -> BitRate {
        self.port_rates.iter().copied().sum()
    }

    pub(crate) fn limit(&self, link: PcieLink) -> Limit {
        Limit::pcie(link, self.device.max_payload)
    }

    /// The share of the ports' rate that this link carries; infinite if no port is live.
    pub(crate) fn share(&self, link: PcieLink) -> f64 {
        if self.port_rates.is_empty() { f64::INFINITY } else { self.limit(link).rate / self.demand() }
    }
}
