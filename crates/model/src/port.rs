//! RDMA ports and their addresses.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::{AdapterFamily, BitRate, EfaAbilities, LinkLayer, LinkRate, Origin, is_default, named_enum};

named_enum! {
    PortState { Down = "down", Init = "init", Armed = "armed", Active = "active" }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub state: Option<PortState>,
    /// As the driver words it: LinkUp, Polling, Disabled.
    pub physical_state: Option<String>,
    pub layer: Option<LinkLayer>,
    pub rate: Option<LinkRate>,
    /// The RDMA MTU in bytes: 256 to 4096.
    pub mtu: Option<u32>,
    pub lid: Option<u16>,
    pub manager_lid: Option<u16>,
    pub gids: Vec<Gid>,
    pub partitions: Vec<Partition>,
    pub model: Option<String>,
    pub board_id: Option<String>,
    pub firmware: Option<String>,
    /// Equal for all functions of one chip.
    pub system_guid: Option<u64>,
    pub pci_address: Option<String>,
    /// It is in sysfs, but /dev has no file for it, as in a container that was given another device.
    pub lacks_device_file: bool,
    pub iwarp: bool,
    /// The kernel's driver of its PCI function.
    #[serde(skip_serializing_if = "is_default")]
    pub driver: Option<String>,
    /// Read only from a live device.
    #[serde(skip_serializing_if = "is_default")]
    pub efa: Option<EfaAbilities>,
    /// The IP interface that the port runs on or carries.
    pub interface: Option<String>,
    /// Soft-RoCE or soft iWARP: the kernel does the work, and the reported rate means nothing.
    pub software: bool,
    /// It stands for several physical ports, and the reported rate may be that of only one.
    pub bonded: bool,
    /// What the live members of its bond carry together.
    pub bond_rate: Option<BitRate>,
    /// The RoCE traffic class that the device is set to use.
    pub traffic_class: Option<u8>,
    /// Error counters, by their names in sysfs; or by mlx5's, where another driver's means the same.
    pub counters: BTreeMap<String, u64>,
    pub firmware_settings: BTreeMap<String, String>,
    /// After forward error correction.
    pub bit_error_rate: Option<f64>,
    /// Before it.
    #[serde(skip_serializing_if = "is_default")]
    pub raw_bit_error_rate: Option<f64>,
    /// A reading of the optical module that is outside its own limits. Only runs from before `Host::transceivers` have it.
    pub module_alarm: Option<String>,
    /// What the firmware says is wrong with the link.
    pub advice: Option<String>,
    /// Its number: the monitor opcode of NVIDIA's PDDR register.
    #[serde(skip_serializing_if = "is_default")]
    pub advice_code: Option<u16>,
    pub origin: Option<Origin>,
}

pub type TwinKey<'a> = (&'a str, u8, Option<LinkLayer>, [&'a Option<String>; 3]);

impl Port {
    pub fn is_active(&self) -> bool {
        self.state == Some(PortState::Active)
    }

    /// The rate, where it says something about a wire. A port that is down reports a placeholder.
    pub fn wire_rate(&self) -> Option<LinkRate> {
        let rate = if self.bonded { self.bond_rate.map(LinkRate::Label) } else { self.rate };
        rate.filter(|_| !self.software && self.state != Some(PortState::Down))
    }

    pub fn family(&self) -> Option<AdapterFamily> {
        self.driver.as_deref().map(AdapterFamily::of_driver).or(AdapterFamily::of_device_name(&self.device))
    }

    pub fn is_efa(&self) -> bool {
        self.family() == Some(AdapterFamily::Efa)
    }

    /// Its kind of network, if railcheck's RDMA tests can't drive that. Omni-Path has verbs, but they run in the kernel
    /// and say nothing of what PSM2 reaches.
    pub fn foreign_network(&self) -> Option<&'static str> {
        match self.family() {
            Some(family @ (AdapterFamily::OmniPath | AdapterFamily::Usnic)) => Some(family.name()),
            _ => self.iwarp.then_some("iWARP"),
        }
    }

    /// Whether railcheck's tests can send over it.
    pub fn is_usable(&self) -> bool {
        self.is_active() && !self.lacks_address() && !self.lacks_device_file && self.foreign_network().is_none()
    }

    /// Such as "mlx5_0/1".
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.device, self.number)
    }

    /// As a site file names it: "mlx5_0" for all ports of the device, or "mlx5_0/2".
    pub fn is_named_in(&self, names: &[String]) -> bool {
        names.iter().any(|name| *name == self.device || *name == self.full_name())
    }

    /// Whether the two are the same kind of card on the same kind of network.
    pub fn is_like(&self, other: &Self) -> bool {
        self.layer == other.layer && self.model == other.model && self.board_id == other.board_id
    }

    /// Equal for the same port of nodes that are built alike.
    pub fn twin_key(&self) -> TwinKey<'_> {
        (&self.device, self.number, self.layer, [&self.model, &self.board_id, &self.pci_address])
    }

    /// A RoCE port is of no use between nodes until its interface has an IP address.
    pub fn lacks_address(&self) -> bool {
        self.layer == Some(LinkLayer::Ethernet) && self.best_gid().is_some_and(Gid::is_link_local)
    }

    /// Two limited members of a partition can't talk, so a full membership comes first.
    pub fn best_partition(&self, key: Option<u16>) -> Option<Partition> {
        let wanted = |partition: &Partition| key.is_none_or(|key| partition.id() == key & !Partition::FULL_MEMBER);
        self.partitions
            .iter()
            .copied()
            .filter(wanted)
            .min_by_key(|partition| (partition.key == partition.id(), partition.index))
    }

    /// On InfiniBand it is the lower half of the first GID.
    pub fn guid(&self) -> Option<u64> {
        self.gid(0).filter(|_| self.layer == Some(LinkLayer::InfiniBand)).map(|gid| gid.address.to_bits() as u64)
    }

    pub fn gid(&self, index: u8) -> Option<&Gid> {
        self.gids.iter().find(|gid| gid.index == index)
    }

    /// The GID to use unless told otherwise. On Ethernet only RoCE v2 with a real address crosses a router; the
    /// index differs between nodes and drivers, so it is chosen for each port.
    pub fn best_gid(&self) -> Option<&Gid> {
        self.gids.iter().min_by_key(|gid| {
            let preference = (gid.is_link_local(), gid.roce_version != Some(2), !gid.ip().is_ipv4());
            ((self.layer == Some(LinkLayer::Ethernet)).then_some(preference), gid.index)
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gid {
    pub index: u8,
    pub address: Ipv6Addr,
    pub roce_version: Option<u8>,
    pub interface: Option<String>,
}

impl Gid {
    /// On RoCE a GID is an IP address.
    pub fn ip(&self) -> IpAddr {
        self.address.to_canonical()
    }

    pub fn is_link_local(&self) -> bool {
        match self.ip() {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub index: u16,
    pub key: u16,
}

impl Partition {
    /// The top bit of a key marks full membership, and is no part of the partition's identity.
    pub const FULL_MEMBER: u16 = 0x8000;

    pub fn id(self) -> u16 {
        self.key & !Self::FULL_MEMBER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_routable_roce_v2_gid_is_chosen() {
        let gid = |index, address: &str, version| Gid {
            index,
            address: address.parse().unwrap(),
            roce_version: Some(version),
            interface: None,
        };
        let gids = vec![
            gid(0, "fe80::1", 1),
            gid(1, "fe80::1", 2),
            gid(2, "::ffff:169.254.0.1", 2),
            gid(3, "fd00::1", 2),
            gid(4, "::ffff:10.0.0.1", 1),
            gid(5, "::ffff:10.0.0.1", 2),
        ];
        let roce = Port { layer: Some(LinkLayer::Ethernet), gids, ..Port::default() };
        assert_eq!(roce.best_gid().unwrap().index, 5);
        let infiniband = Port { layer: Some(LinkLayer::InfiniBand), ..roce };
        assert_eq!(infiniband.best_gid().unwrap().index, 0);
    }
}
