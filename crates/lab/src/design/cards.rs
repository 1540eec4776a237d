//! RDMA adapters on the bus, and how their ports are wired. The files are those of the kernel's drivers.

use anyhow::Result;

use super::description::{Driver, Network, Pcie};
use super::pci::Function;
use super::{Cards, Fault, LEAF_SIZE, Node, Platform, VICTIM};

mod interfaces;
mod ports;

const MELLANOX: u16 = 0x15b3;

/// The truth about a port that jobs can open.
#[derive(Debug, Clone)]
pub struct Wire {
    pub device: String,
    pub role: String,
    pub is_ethernet: bool,
    pub is_efa: bool,
    /// Ports with the same one reach each other.
    pub network: String,
    pub leaf: usize,
    /// Devices with the same name share that cable, or that slot. Each carries so many Gb/s in each direction.
    pub cable: (String, f64),
    pub slot: (String, f64),
    /// A planted fault is in this one.
    pub is_victim: bool,
}

/// One entry of /sys/class/infiniband.
#[derive(Clone)]
struct Device<'a> {
    cards: &'a Cards,
    name: String,
    /// Its PCI function's folder.
    folder: String,
    /// Counts the node's ports.
    serial: usize,
    is_up: bool,
    /// It has a file in /dev, and its interface is in this network namespace.
    is_ours: bool,
    fault: Option<Fault>,
}

/// Payload in Gb/s, as ib_write_bw finds it: 14 for each lane of generation 4.
fn slot_gbit([generation, lanes]: Pcie) -> f64 {
    14.0 * 2f64.powi(i32::from(generation) - 4) * f64::from(lanes)
}

impl Cards {
    fn is_ethernet(&self) -> bool {
        !matches!(
            self.network,
            Network::Infiniband(_) | Network::Nvswitches | Network::UncabledInfiniband | Network::Efa
        )
    }

    fn is_cabled(&self) -> bool {
        !matches!(self.network, Network::UncabledInfiniband | Network::UncabledEthernet)
    }
}

impl Node<'_> {
    pub(super) fn write_cards(&mut self) -> Result<Vec<Wire>> {
        let mut wires = Vec::new();
        let mut victim_is_chosen = false;
        for cards in &self.design.cards {
            let victim = VICTIM.min(cards.names.len() - 1);
            let has_victim = cards.is_compute() && !victim_is_chosen;
            victim_is_chosen |= has_victim;
            for place in 0..cards.names.len() {
                let hits = |shares: bool| has_victim && (place == victim || shares);
                let is_victim = match self.fault {
                    Some(Fault::NarrowSlot) => hits(cards.addresses[place][..7] == cards.addresses[victim][..7]),
                    Some(Fault::PortDown) => hits(cards.socket_direct),
                    _ => hits(false),
                };
                if !is_victim || self.fault != Some(Fault::AdapterMissing) {
                    wires.push(self.write_card(cards, place, wires.len(), is_victim)?);
                }
            }
        }
        self.write_login()?;
        Ok(wires)
    }

    fn write_card(&mut self, cards: &Cards, place: usize, serial: usize, is_victim: bool) -> Result<Wire> {
        let (address, fault) = (&cards.addresses[place], self.fault.filter(|_| is_victim));
        let slot = cards.slot.unwrap_or(cards.pcie);
        let link = if fault == Some(Fault::NarrowSlot) { [slot[0], slot[1] / 4] } else { slot };
        let gpus = self.design.gpus.as_ref().filter(|_| cards.beside_gpus);
        let all_beside = self.design.cards.iter().filter(|cards| cards.beside_gpus);
        let beside: Vec<&String> = all_beside.flat_map(|cards| &cards.addresses).collect();
        let rank = beside.iter().position(|other| *other == address);
        let switch = gpus.and_then(|gpus| Some(rank? * gpus.addresses.len() / beside.len() / gpus.per_switch?));
        let class = if cards.is_ethernet() || cards.is_efa() { 0x02_0000 } else { 0x02_0700 };
        let (ids, driver) = match cards.driver {
            Driver::Mlx5 => ([MELLANOX, cards.chip[2..].parse()?], "mlx5_core"),
            Driver::BnxtRe => ([0x14e4, u16::from_str_radix(&cards.chip[2..], 16)?], "bnxt_en"),
            Driver::Efa => ([0x1d0f, u16::from_str_radix(&cards.chip[2..], 16)?], "efa"),
        };
        let function = Function { address, class, ids, driver: Some(driver), link, capable: cards.pcie };
        let mut device = Device {
            cards,
            name: cards.names[place].clone(),
            folder: self.bus.add(function, switch, slot)?,
            serial,
            is_up: cards.is_cabled() && fault != Some(Fault::PortDown),
            is_ours: self.design.platform != Platform::Pod,
            fault,
        };
        if cards.virtual_functions == 0 {
            let second = format!("{}.1", &address[..10]);
            let second = cards.bond.then(|| self.bus.add(Function { address: &second, ..function }, switch, slot));
            self.write_device(&device, second.transpose()?.as_deref())?;
        } else {
            self.write_device(&device, None)?;
            device = self.write_virtual_functions(&device, function)?;
        }
        let share = if fault == Some(Fault::BondMemberDown) { 0.5 } else { 1.0 };
        Ok(Wire {
            role: cards.role.clone(),
            is_ethernet: cards.is_ethernet(),
            is_efa: cards.is_efa(),
            network: match cards.network {
                Network::Nvswitches => format!("inside n{}", self.number),
                network => format!("{} {network:?}", cards.role),
            },
            leaf: self.leaf(),
            cable: (cards.names[if cards.socket_direct { 0 } else { place }].clone(), cards.gbit * share),
            slot: (address[..7].to_owned(), slot_gbit(link)),
            device: device.name,
            is_victim,
        })
    }

    /// Returns the one that the pod was given. The others stay with the host, switched off.
    fn write_virtual_functions<'a>(&mut self, card: &Device<'a>, function: Function) -> Result<Device<'a>> {
        let count = card.cards.virtual_functions;
        let mut given = card.clone();
        for index in 0..count {
            let address = format!("{}.{}", &function.address[..10], index + 1);
            let ids = [MELLANOX, 0x101e];
            let folder = self.bus.add(Function { address: &address, ids, ..function }, None, function.link)?;
            self.tree.link(&folder, "physfn", &card.folder)?;
            self.tree.write(&folder, &[("current_link_speed", "Unknown"), ("current_link_width", "0")])?;
            let is_ours = index == (self.number + card.serial) % count;
            let name = format!("mlx5_{}", card.cards.names.len() + card.serial * count + index);
            let device = Device { name, folder, is_up: card.is_up && is_ours, is_ours, ..card.clone() };
            self.write_device(&device, None)?;
            if is_ours {
                given = device;
            }
        }
        Ok(given)
    }

    fn leaf(&self) -> usize {
        (self.number - 1) / LEAF_SIZE
    }
}
