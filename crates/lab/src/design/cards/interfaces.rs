//! /sys/class/net: a port's interface, with the bond and the VLAN above it.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::Result;

use super::{Device, Fault, Network, Node};

const VIRTUAL: &str = "sys/devices/virtual";
const ARPHRD_ETHER: &str = "1";
const ARPHRD_INFINIBAND: &str = "32";

impl Node<'_> {
    /// For Ethernet, returns the topmost interface and its address as a GID, which is unspecified if it has none.
    pub(super) fn write_interfaces(&self, device: &Device, second: Option<&str>) -> Result<Option<(String, Ipv6Addr)>> {
        let (cards, serial) = (device.cards, device.serial);
        let mtu = cards.mtu.unwrap_or(1500).to_string();
        let megabits = format!("{}000", cards.rate.split(' ').next().unwrap_or_default());
        let write = |parent: &str, name: &str, is_up: bool| {
            let folder = self.write_interface(parent, name, is_up)?;
            self.tree.write(&folder, &[("mtu", &mtu), ("speed", if is_up { &megabits } else { "-1" })])?;
            anyhow::Ok(folder)
        };
        if cards.is_efa() {
            return Ok(None);
        }
        if !cards.is_ethernet() {
            let folder = write(&device.folder, &format!("ib{serial}"), false)?;
            return self.tree.write(&folder, &[("type", ARPHRD_INFINIBAND), ("mtu", "2044")]).map(|()| None);
        }
        let mut name = format!("ens{serial}f0");
        let mut folder = write(&device.folder, &name, device.is_up)?;
        if let Some(second) = second {
            let other = format!("ens{serial}f1");
            let other_folder = write(second, &other, device.is_up && device.fault != Some(Fault::BondMemberDown))?;
            let bond = write(VIRTUAL, &format!("bond{serial}"), device.is_up)?;
            self.tree.write(&bond, &[("bonding/mode", "802.3ad 4"), ("bonding/slaves", &format!("{name} {other}"))])?;
            self.tree.link(&bond, &format!("lower_{name}"), &folder)?;
            self.tree.link(&bond, &format!("lower_{other}"), &other_folder)?;
            (name, folder) = (format!("bond{serial}"), bond);
        }
        if let Some(id) = cards.vlan {
            let vlan = write(VIRTUAL, &format!("{name}.{id}"), device.is_up)?;
            self.tree.link(&vlan, &format!("lower_{name}"), &folder)?;
            name = format!("{name}.{id}");
        }
        let [rail, leaf, node] = [serial, self.leaf(), self.number].map(|number| number as u8);
        let (address, prefix) = match cards.network {
            Network::Flat | Network::Login => (Ipv4Addr::new(10, rail + 1, 0, node), 16),
            Network::SubnetPerLeaf => (Ipv4Addr::new(10, rail + 1, leaf, node), 24),
            Network::Routed => (Ipv4Addr::new(10, rail + 1, leaf, 2 * node + 1), 31),
            _ => return Ok(Some((name, Ipv6Addr::UNSPECIFIED))),
        };
        self.tree.append("addresses", &format!("{name} {address} {prefix}"))?;
        if cards.network == Network::Login {
            self.write_default_route(&name)?;
        }
        Ok(Some((name, address.to_ipv6_mapped())))
    }

    /// Unless an RDMA adapter carries the logins, a plain interface does.
    pub(super) fn write_login(&self) -> Result<()> {
        if self.design.cards.iter().any(|cards| cards.network == Network::Login) {
            return Ok(());
        }
        self.write_interface(VIRTUAL, "eth0", true)?;
        self.tree.append("addresses", &format!("eth0 192.168.0.{} 24", self.number))?;
        self.write_default_route("eth0")
    }

    fn write_default_route(&self, interface: &str) -> Result<()> {
        self.tree.append("proc/net/route", &format!("{interface}\t00000000\t0100000A"))
    }

    fn write_interface(&self, parent: &str, name: &str, is_up: bool) -> Result<String> {
        let folder = format!("{parent}/net/{name}");
        self.tree.write(
            &folder,
            &[
                ("operstate", if is_up { "up" } else { "down" }),
                ("type", ARPHRD_ETHER),
                ("mtu", "1500"),
                ("dev_port", "0"),
                ("tx_queue_len", "1000"),
                ("statistics/rx_crc_errors", "0"),
            ],
        )?;
        if parent != VIRTUAL {
            self.tree.link(&folder, "device", parent)?;
        }
        self.tree.link("sys/class/net", name, &folder)?;
        Ok(folder)
    }
}
