//! What is known of one machine. A field that could not be read is absent, never zero.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::facts::{FIRMWARE_OF, VBIOS_OF};
use crate::{
    BitRate, Bytes, Endpoint, Event, Gds, Gpu, GpuDiagnostic, InternalPort, LinkLayer, Origin, PciDevice, Port,
    Skipped, System, Transceiver, Tuning, is_default,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// As the user gave it. Pasted output often names no node.
    pub node: Option<String>,
    /// Equal for two names of one machine.
    pub identity: Option<String>,
    /// What the machine calls itself.
    pub hostname: Option<String>,
    /// Read from pasted output, which may show only a part of the machine.
    pub pasted: bool,
    pub kernel: Option<String>,
    pub virtual_machine: bool,
    pub ports: Vec<Port>,
    pub internal_ports: Vec<InternalPort>,
    /// Slingshot's adapters, such as cxi0. They have no verbs, and so no ports.
    #[serde(skip_serializing_if = "is_default")]
    pub slingshot_adapters: Vec<String>,
    pub interfaces: Vec<Interface>,
    #[serde(skip_serializing_if = "is_default")]
    pub transceivers: Vec<Transceiver>,
    /// Where a listing of all its GIDs was empty.
    #[serde(skip_serializing_if = "is_default")]
    pub no_gids: Option<Origin>,
    pub pci: Vec<PciDevice>,
    pub memlock: Option<Memlock>,
    /// The local address that the launcher's connection came in on.
    pub login_address: Option<IpAddr>,
    /// The file that its agent runs from.
    pub agent_path: Option<String>,
    /// NCCL_IB_TC, from the agent's environment or NCCL's own files.
    pub nccl_traffic_class: Option<u8>,
    /// NCCL_IB_SL and NCCL_IB_GID_INDEX, from the same places.
    pub nccl_service_level: Option<u8>,
    pub nccl_gid_index: Option<u8>,
    /// The cores that its agent may use.
    pub usable_cpus: Option<u32>,
    pub system: System,
    pub gpus: Vec<Gpu>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_diagnostics: Vec<GpuDiagnostic>,
    /// Whether an NVSwitch is on its PCI bus. None where the whole bus was not seen: in a paste, or in a virtual machine.
    pub has_nvswitch: Option<bool>,
    pub gds: Option<Gds>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Vec<crate::Label>,
    /// Set by `check --since-last`.
    #[serde(skip_serializing_if = "is_default")]
    pub last_check: Option<LastCheck>,
    /// Versions and counts, by name.
    pub settings: BTreeMap<String, String>,
    /// On their way to `Evidence::events`.
    pub events: Vec<Event>,
    /// Files for a bundle, by name. They may hold secrets, and are never stored.
    pub attachments: BTreeMap<String, String>,
    pub skipped: Vec<Skipped>,
}

/// A node's counters at its last check. The first check has none, and no time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastCheck {
    pub ago: Option<crate::Seconds>,
    /// By the names of `Host::counters`.
    pub counters: BTreeMap<String, BTreeMap<String, u64>>,
}

impl LastCheck {
    /// What is skipped if the present counts can't be stored.
    pub const NOT_KEPT: &str = "the growth of error counters from now on";
}

impl Host {
    /// By a port's name with its number, or by an interface's.
    pub fn counters(&self) -> BTreeMap<String, BTreeMap<String, u64>> {
        let of_ports = self.ports.iter().map(|port| (port.full_name(), port.counters.clone()));
        let of_interfaces = self.interfaces.iter().map(|own| (own.name.clone(), own.counters.clone()));
        of_ports.chain(of_interfaces).filter(|(_, counters)| !counters.is_empty()).collect()
    }

    /// Everything that like nodes should share, by name. A name has several values if a node's cards differ.
    pub fn facts(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut facts: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let mut add = |name: &str, value: Option<&String>| {
            value.map(|value| facts.entry(name.to_owned()).or_default().insert(value.clone()))
        };
        add("kernel", self.kernel.as_ref());
        add("gpus", (!self.gpus.is_empty() && !self.pasted).then(|| self.gpus.len().to_string()).as_ref());
        for (name, value) in &self.settings {
            add(name, Some(value));
        }
        for governor in self.system.governors.keys() {
            add("governor", Some(governor));
        }
        for port in &self.ports {
            // Virtual functions of all chips have one model name, but each chip has its own series of firmware.
            let series = port.firmware.as_ref().and_then(|version| version.split_once('.')).unwrap_or_default().0;
            let chip = || port.model.as_ref().map(|model| format!("{model} (series {series})"));
            if let Some(board) = port.board_id.clone().or_else(chip) {
                add(&format!("{FIRMWARE_OF}{board}"), port.firmware.as_ref());
            }
        }
        for (gpu, model) in self.gpus.iter().filter_map(|gpu| Some((gpu, gpu.model.as_ref()?))) {
            add(&format!("{VBIOS_OF}{model}"), gpu.vbios.as_ref());
        }
        for gpu in &self.gpus {
            add("gpu partitions", gpu.partition_modes().as_ref());
        }
        facts
    }

    pub fn platform(&self) -> &'static str {
        match (self.system.container, self.virtual_machine) {
            (true, true) => "a container in a virtual machine",
            (true, false) => "a container",
            (false, true) => "a virtual machine",
            (false, false) => "bare metal",
        }
    }

    /// The bridges from a device up to the root port.
    pub fn pci_ancestors<'a>(&'a self, device: &'a PciDevice) -> impl Iterator<Item = &'a PciDevice> {
        std::iter::successors(self.pci_parent(device), |bridge| self.pci_parent(bridge)).take(self.pci.len())
    }

    /// How many bridges up from the farther of two devices their paths meet; None if only in the CPU.
    pub fn shared_switch_depth(&self, a: &PciDevice, b: &PciDevice) -> Option<usize> {
        let meets = |(depth, bridge): (usize, &PciDevice)| {
            Some(depth.max(self.pci_ancestors(b).position(|other| other.address == bridge.address)?) + 1)
        };
        self.pci_ancestors(a).enumerate().find_map(meets)
    }
    /// By switch, then by NUMA node. Where several are as near, as in a virtual machine, the adapters take turns.
    pub fn nearest_gpu(&self, port: &Port) -> Option<&Gpu> {
        let distance = |gpu: &Gpu| {
            let (own, adapter) = (self.pci_device(&gpu.id)?, self.pci_device(port.pci_address.as_deref()?)?);
            Some((self.shared_switch_depth(own, adapter).unwrap_or(usize::MAX), own.numa_node != adapter.numa_node))
        };
        let least = self.gpus.iter().filter_map(distance).min();
        let nearest: Vec<&Gpu> = self.gpus.iter().filter(|gpu| distance(gpu) == least).collect();
        let turn = self.ports.iter().position(|known| known.device == port.device)?;
        nearest.get(turn % nearest.len().max(1)).copied()
    }

    pub fn port(&self, device: &str, number: u8) -> Option<&Port> {
        self.ports.iter().find(|port| port.device == device && port.number == number)
    }

    pub fn port_of(&self, endpoint: &Endpoint) -> Option<&Port> {
        self.port(endpoint.device.as_deref()?, endpoint.port?)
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

    /// The IP subnet of a RoCE port or an interface.
    pub fn subnet_of(&self, endpoint: &Endpoint) -> Option<String> {
        match self.port_of(endpoint) {
            Some(port) => Some(self.interface_with(port.best_gid()?.ip())?.1.network()),
            None => Some(self.interface(endpoint.device.as_deref()?)?.best_address()?.network()),
        }
    }

    /// The interfaces at the bottom of a stack of VLANs and bonds; or the one named, if it has none under it.
    pub fn physical_interfaces(&self, name: &str) -> Vec<&Interface> {
        self.stack_of(name).into_iter().filter(|interface| interface.lower.is_empty()).collect()
    }

    /// The physical Ethernet interfaces that an endpoint sends over.
    pub fn wires_of(&self, endpoint: &Endpoint) -> Vec<&Interface> {
        let name = match self.port_of(endpoint) {
            Some(port) => port.interface.as_deref().filter(|_| port.layer == Some(LinkLayer::Ethernet)),
            None => endpoint.device.as_deref(),
        };
        name.map(|name| self.physical_interfaces(name)).unwrap_or_default()
    }

    /// The interface and all under it.
    pub fn stack_of(&self, name: &str) -> Vec<&Interface> {
        let mut stack: Vec<&Interface> = self.interface(name).into_iter().collect();
        let mut next = 0;
        while let Some(upper) = stack.get(next).copied() {
            for lower in upper.lower.iter().filter_map(|name| self.interface(name)) {
                if stack.iter().all(|known| known.name != lower.name) {
                    stack.push(lower);
                }
            }
            next += 1;
        }
        stack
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
    /// A VLAN's parent, or a bond's members.
    pub lower: Vec<String>,
    /// Set for a bond, such as "802.3ad".
    pub bond_mode: Option<String>,
    /// Read only for physical interfaces that carry RoCE.
    pub tuning: Option<Tuning>,
    pub counters: BTreeMap<String, u64>,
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
