//! PCI devices, with the root ports and switches above them. Offsets are those of linux/pci_regs.h.

use std::collections::BTreeMap;

use anyhow::Result;

use super::description::{Design, Pcie, Platform};
use super::tree::Tree;

const ROOT_PORT: u8 = 4;
const UPSTREAM_PORT: u8 = 5;
const DOWNSTREAM_PORT: u8 = 6;

#[derive(Clone, Copy)]
pub(super) struct Function<'a> {
    pub address: &'a str,
    pub class: u32,
    pub ids: [u16; 2],
    pub driver: Option<&'a str>,
    pub link: Pcie,
    pub capable: Pcie,
}

pub(super) struct Bus<'a> {
    tree: Tree<'a>,
    design: &'a Design,
    bridges: usize,
    /// The folders of the GPUs' switches, by number.
    switches: BTreeMap<usize, String>,
    /// The folder of the bridge above each slot, since its functions share one.
    slots: BTreeMap<String, String>,
}

/// The kernel's defaults: relaxed ordering, MaxPayload 256, MaxReadReq 512. ACS is off, as GPU servers ship.
fn config_space(port_type: u8) -> Vec<u8> {
    let mut config = vec![0; 4096];
    (config[0x34], config[0x40], config[0x42], config[0x44]) = (0x40, 0x10, port_type << 4 | 2, 2);
    (config[0x48], config[0x49], config[0x100]) = (0x30, 0x20, 0x0d);
    config
}

fn speed([generation, _]: Pcie) -> String {
    format!("{} GT/s PCIe", ["2.5", "5.0", "8.0", "16.0", "32.0", "64.0"][usize::from(generation) - 1])
}

/// The upper half of the buses, or of the domains, belongs to the second socket.
fn numa_node(design: &Design, address: &str) -> usize {
    let number = |text: &str| usize::from_str_radix(text, 16).unwrap_or(0);
    let domain = number(&address[..4]);
    usize::from(match design.platform {
        Platform::VirtualMachine => domain > 0x104 || (9..0x100).contains(&domain),
        _ => domain >= 0x10 || number(&address[5..7]) >= 0x80,
    })
}

impl<'a> Bus<'a> {
    pub(super) fn new(tree: Tree<'a>, design: &'a Design) -> Self {
        Self { tree, design, bridges: 0, switches: BTreeMap::new(), slots: BTreeMap::new() }
    }

    /// Puts a function under a root port or one of the GPUs' switches, and returns its folder.
    pub(super) fn add(&mut self, function: Function, switch: Option<usize>, slot: Pcie) -> Result<String> {
        let name = &function.address[..7];
        let parent = match (self.slots.get(name), switch) {
            (Some(known), _) => known.clone(),
            // Hyper-V gives each device a bus of its own.
            _ if self.design.platform == Platform::VirtualMachine => format!("sys/devices/VMBUS:01/pci{name}"),
            (None, Some(number)) => {
                let switch = self.switch(number, function.address, slot)?;
                self.bridge(&switch, function.address, DOWNSTREAM_PORT, function.link, slot)?
            }
            (None, None) => self.root_port(function.address, function.link, slot)?,
        };
        self.slots.insert(name.to_owned(), parent.clone());
        self.write(&parent, function, function.address, 0)
    }

    fn root_port(&mut self, near: &str, link: Pcie, capable: Pcie) -> Result<String> {
        self.bridge(&format!("sys/devices/pci{}", &near[..7]), near, ROOT_PORT, link, capable)
    }

    fn switch(&mut self, number: usize, near: &str, link: Pcie) -> Result<String> {
        if let Some(known) = self.switches.get(&number) {
            return Ok(known.clone());
        }
        let root_port = self.root_port(near, link, link)?;
        let switch = self.bridge(&root_port, near, UPSTREAM_PORT, link, link)?;
        self.switches.insert(number, switch.clone());
        Ok(switch)
    }

    /// Bridges are numbered on buses that no design uses.
    fn bridge(&mut self, parent: &str, near: &str, port_type: u8, link: Pcie, capable: Pcie) -> Result<String> {
        self.bridges += 1;
        let address = format!("{}:{:02x}:{:02x}.0", &near[..4], 0xf0 + self.bridges / 32, self.bridges % 32);
        let driver = Some("pcieport");
        let bridge = Function { address: &address, class: 0x06_0400, ids: [0x1000, 0xc030], driver, link, capable };
        self.write(parent, bridge, near, port_type)
    }

    fn write(&self, parent: &str, function: Function, near: &str, port_type: u8) -> Result<String> {
        let folder = format!("{parent}/{}", function.address);
        let numa_node = numa_node(self.design, near);
        self.tree.write(
            &folder,
            &[
                ("class", &format!("{:#08x}", function.class)),
                ("vendor", &format!("{:#06x}", function.ids[0])),
                ("device", &format!("{:#06x}", function.ids[1])),
                ("numa_node", &numa_node.to_string()),
                ("local_cpulist", ["0-55", "56-111"][numa_node]),
                ("current_link_speed", &speed(function.link)),
                ("current_link_width", &function.link[1].to_string()),
                ("max_link_speed", &speed(function.capable)),
                ("max_link_width", &function.capable[1].to_string()),
                ("aer_dev_correctable", "RxErr 0\nBadTLP 0\nTOTAL_ERR_COR 0"),
                ("aer_dev_nonfatal", "DLP 0\nTOTAL_ERR_NONFATAL 0"),
                ("aer_dev_fatal", "DLP 0\nTOTAL_ERR_FATAL 0"),
            ],
        )?;
        self.tree.write_bytes(&format!("{folder}/config"), &config_space(port_type))?;
        if let Some(driver) = function.driver {
            self.tree.link(&folder, "driver", &format!("sys/bus/pci/drivers/{driver}"))?;
        }
        self.tree.link("sys/bus/pci/devices", function.address, &folder)?;
        Ok(folder)
    }
}
