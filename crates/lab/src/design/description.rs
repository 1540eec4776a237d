//! The files in `designs/`. Their values come from captures and vendors' documents, which each file names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Design {
    /// As the firmware names the machine.
    pub product: String,
    #[serde(default)]
    pub platform: Platform,
    #[serde(default)]
    pub arm: bool,
    pub gpus: Option<Gpus>,
    #[serde(default)]
    pub cards: Vec<Cards>,
    /// The published bus bandwidth of a large all-reduce across nodes, in GB/s.
    pub all_reduce: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Platform {
    #[default]
    BareMetal,
    Pod,
    VirtualMachine,
    /// A virtual machine that is shown its PCIe switches.
    Ec2,
}

/// A generation and a width.
pub(super) type Pcie = [u8; 2];

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpus {
    pub model: String,
    pub(super) device_id: u16,
    pub addresses: Vec<String>,
    pub(super) pcie: Pcie,
    /// The link at rest, in a slot of that width, if it is less.
    pub(super) idle_pcie: Option<Pcie>,
    /// GPUs under one PCIe switch. None if each has a root port.
    pub(super) per_switch: Option<usize>,
    pub(super) bar1_mib: u64,
    #[serde(default)]
    pub(super) nvlinks: u32,
    /// Those on the PCI bus.
    #[serde(default)]
    pub(super) nvswitches: u8,
    pub fabric: Option<Fabric>,
}

impl Gpus {
    pub fn is_amd(&self) -> bool {
        self.model.starts_with("AMD")
    }
}

/// What the GPUs' NVLink fabric spans, where NVML reports one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fabric {
    Node,
    Rack,
}

/// RDMA devices that are alike.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cards {
    /// What the vendor or the site means them for.
    pub role: String,
    #[serde(default)]
    pub(super) driver: Driver,
    /// Such as MT4129; or for other vendors, the PCI device id, such as 0x1760.
    pub(super) chip: String,
    #[serde(default)]
    pub(super) board: String,
    pub(super) names: Vec<String>,
    pub(super) addresses: Vec<String>,
    pub(super) pcie: Pcie,
    /// If the slot offers less than the card can do.
    pub(super) slot: Option<Pcie>,
    /// As the kernel prints it.
    pub(super) rate: String,
    pub(super) network: Network,
    /// They are spread over the GPUs' PCIe switches.
    #[serde(default)]
    pub(super) beside_gpus: bool,
    /// Each device stands for both ports of its card.
    #[serde(default)]
    pub(super) bond: bool,
    pub(super) vlan: Option<u16>,
    pub(super) mtu: Option<u32>,
    /// Of an XDR port.
    pub(super) planes: Option<u8>,
    /// The devices are the halves of one port.
    #[serde(default)]
    pub(super) socket_direct: bool,
    /// Of each card. A pod gets one of them.
    #[serde(default)]
    pub(super) virtual_functions: usize,
    /// What ib_write_bw reaches on one device, in Gb/s.
    #[serde(default)]
    pub(super) gbit: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Driver {
    #[default]
    Mlx5,
    BnxtRe,
    Efa,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Network {
    /// With the LID of its subnet manager.
    Infiniband(u16),
    /// InfiniBand that ends at the node's own NVSwitches.
    Nvswitches,
    UncabledInfiniband,
    UncabledEthernet,
    /// One IP subnet for all nodes.
    Flat,
    /// As `Flat`, with the default route.
    Login,
    SubnetPerLeaf,
    /// A /31 between each port and its switch.
    Routed,
    /// One subnet of an AWS VPC.
    Efa,
}

impl Cards {
    pub fn is_compute(&self) -> bool {
        self.role == "compute"
    }

    pub fn is_efa(&self) -> bool {
        self.driver == Driver::Efa
    }

    pub fn has_subnet_per_leaf(&self) -> bool {
        self.network == Network::SubnetPerLeaf
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("designs")
}

/// A file with `like = "other"` takes from the other what it does not state itself.
fn table(name: &str) -> Result<toml::Table> {
    let mut own: toml::Table = std::fs::read_to_string(folder().join(format!("{name}.toml")))?.parse()?;
    let mut whole = match own.remove("like") {
        Some(other) => table(other.as_str().context("`like` is not a name")?)?,
        None => toml::Table::new(),
    };
    whole.extend(own);
    Ok(whole)
}

impl Design {
    pub fn named(name: &str) -> Result<Self> {
        table(name).and_then(|table| Ok(table.try_into()?)).with_context(|| format!("the design {name}"))
    }

    pub fn names() -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in std::fs::read_dir(folder())? {
            names.extend(entry?.path().file_stem().map(|name| name.to_string_lossy().into_owned()));
        }
        names.sort();
        Ok(names)
    }
}
