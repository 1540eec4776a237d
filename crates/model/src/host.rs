//! What is known of one machine. A field that could not be read is absent, never zero.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{BitRate, Bytes, Origin, PciDevice, Port, Skipped};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// As the user gave it. Pasted output often names no node.
    pub node: Option<String>,
    /// Equal for two names of one machine.
    pub identity: Option<String>,
    /// Read from pasted output, which may show only a part of the machine.
    pub pasted: bool,
    pub kernel: Option<String>,
    pub virtual_machine: bool,
    pub ports: Vec<Port>,
    pub interfaces: Vec<Interface>,
    pub pci: Vec<PciDevice>,
    pub memlock: Option<Memlock>,
    /// The local address that the launcher's connection came in on.
    pub login_address: Option<IpAddr>,
    pub skipped: Vec<Skipped>,
}

impl Host {
    pub fn port(&self, device: &str, number: u8) -> Option<&Port> {
        self.ports.iter().find(|port| port.device == device && port.number == number)
    }

    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.name == name)
    }

    /// The interface that holds this address, with the address's subnet.
    pub fn interface_with(&self, address: IpAddr) -> Option<(&Interface, &Subnet)> {
        self.interfaces.iter().find_map(|interface| {
            interface.addresses.iter().find(|subnet| subnet.address == address).map(|subnet| (interface, subnet))
        })
    }

    pub fn pci_device(&self, address: &str) -> Option<&PciDevice> {
        self.pci.iter().find(|device| device.address == address)
    }

    pub fn pci_parent(&self, device: &PciDevice) -> Option<&PciDevice> {
        self.pci_device(device.parent.as_deref()?)
    }

    /// The lower end of each PCIe link between a device and the root: the device, then each switch's upstream port.
    pub fn pcie_hops<'a>(&'a self, device: &'a PciDevice) -> impl Iterator<Item = &'a PciDevice> {
        // A hypervisor invents the bridges above a device that it passes through.
        let most = if self.virtual_machine { 1 } else { self.pci.len() };
        std::iter::successors(Some(device), |hop| self.pci_parent(self.pci_parent(hop)?))
            .take(most)
            .filter(|hop| !hop.virtual_function && hop.link.is_some())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    pub up: bool,
    pub addresses: Vec<Subnet>,
    pub mtu: Option<u32>,
    /// Only of a physical port: a virtual interface's nominal speed is no ceiling.
    pub speed: Option<BitRate>,
    pub pci_address: Option<String>,
    pub default_route: bool,
}

impl Interface {
    /// The address for tests: IPv4 where there is one, and never a link-local IPv6 one, which needs a scope.
    pub fn best_address(&self) -> Option<&Subnet> {
        let usable = |subnet: &&Subnet| !matches!(subnet.address, IpAddr::V6(v6) if v6.is_unicast_link_local());
        self.addresses.iter().filter(usable).min_by_key(|subnet| subnet.address.is_ipv6())
    }
}

/// An address and the length of its prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub address: IpAddr,
    pub prefix: u8,
}

impl Subnet {
    /// Such as "10.1.0.0/24".
    pub fn network(&self) -> String {
        let host_bits = |width: u32| width.saturating_sub(u32::from(self.prefix));
        let base: IpAddr = match self.address {
            IpAddr::V4(v4) => IpAddr::V4((v4.to_bits() & u32::MAX.checked_shl(host_bits(32)).unwrap_or(0)).into()),
            IpAddr::V6(v6) => IpAddr::V6((v6.to_bits() & u128::MAX.checked_shl(host_bits(128)).unwrap_or(0)).into()),
        };
        format!("{base}/{}", self.prefix)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memlock {
    /// The soft limit, as `ulimit -l` shows it. None is unlimited.
    pub limit: Option<Bytes>,
    /// The process has CAP_IPC_LOCK, so no limit binds it.
    pub exempt: bool,
    pub origin: Option<Origin>,
}
