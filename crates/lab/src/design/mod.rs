//! Reference designs: the clusters that people have, described in `designs/` and written out as /sys, /proc and /dev.

mod amd;
mod cards;
mod description;
mod gpus;
mod pci;
mod system;
mod tree;

use std::path::Path;
use std::process::Command;

use anyhow::Result;

pub use cards::Wire;
pub use description::{Cards, Design, Fabric, Gpus, Platform};
use pci::Bus;
use tree::Tree;

/// Nodes under one leaf switch.
const LEAF_SIZE: usize = 2;
/// The place of the compute port and of the GPU that faults are planted in, if the node has that many.
const VICTIM: usize = 1;

/// What can be wrong inside a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    PortDown,
    BondMemberDown,
    NarrowSlot,
    NoDriver,
    GpuNeedsReset,
    NvlinksDown,
    FabricUnhealthy,
    XgmiLinkDown,
    GpuMemoryErrors,
    GpuMissing,
    AdapterMissing,
    EfaSilent,
}

/// One node while it is written.
struct Node<'a> {
    design: &'a Design,
    /// From 1.
    number: usize,
    fault: Option<Fault>,
    tree: Tree<'a>,
    bus: Bus<'a>,
}

impl Design {
    pub fn can_have(&self, fault: Fault) -> bool {
        let compute = self.cards.iter().find(|cards| cards.is_compute());
        let gpus = self.gpus.as_ref();
        let (is_amd, is_efa) = (gpus.is_some_and(Gpus::is_amd), compute.is_some_and(Cards::is_efa));
        match fault {
            Fault::PortDown => compute.is_some() && !is_efa,
            Fault::BondMemberDown => compute.is_some_and(|cards| cards.bond),
            // A hypervisor shows its guests a made-up link.
            Fault::NarrowSlot => {
                compute.is_some() && !matches!(self.platform, Platform::VirtualMachine | Platform::Ec2)
            }
            Fault::NoDriver => gpus.is_some(),
            Fault::GpuNeedsReset => gpus.is_some() && !is_amd,
            Fault::XgmiLinkDown | Fault::GpuMemoryErrors => is_amd,
            Fault::GpuMissing => is_amd || is_efa,
            Fault::AdapterMissing | Fault::EfaSilent => is_efa,
            Fault::NvlinksDown => gpus.is_some_and(|gpus| gpus.nvlinks > 0),
            Fault::FabricUnhealthy => gpus.is_some_and(|gpus| gpus.fabric.is_some()),
        }
    }

    /// Writes node `nNUMBER`, and returns how its RDMA ports are really wired. Beside `sys`, `proc` and `dev`, the file
    /// `addresses` has what getifaddrs would say, and the folder `nvml` what the stand-in for NVML answers.
    pub fn write_node(&self, root: &Path, number: usize, fault: Option<Fault>) -> Result<Vec<Wire>> {
        let tree = Tree::new(root);
        let mut node = Node { design: self, number, fault, tree, bus: Bus::new(tree, self) };
        node.write_system()?;
        node.write_gpus()?;
        node.write_cards()
    }
}

/// Builds libnvidia-ml.so.1 in the folder. It answers from the folder in `DESIGN_NVML`.
pub fn build_nvml(folder: &Path) -> Result<()> {
    std::fs::write(folder.join("nvml.c"), include_str!("nvml.c"))?;
    let arguments = "-Wall -Werror -shared -fPIC nvml.c -o libnvidia-ml.so.1";
    crate::output_of(Command::new("cc").args(arguments.split(' ')).current_dir(folder)).map(drop)
}
