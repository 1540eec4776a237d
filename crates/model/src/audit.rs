//! What the audit of a node reads beyond its ports and PCIe links. Absent means unread, never fine.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{BitRate, Bytes, Origin, Seconds, is_default, named_enum};

named_enum! {
    Area { Storage = "storage", Network = "network", Pcie = "pcie", Gpu = "gpu", System = "system", Hardware = "hardware" }
}

/// How much of a node to read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// None for a network test, which needs only the ports and their links.
    pub areas: BTreeSet<Area>,
    /// Kernel messages older than this are passed over.
    pub since: Option<Seconds>,
    /// For each vendor library, program or mount.
    pub probe_timeout: Option<Seconds>,
    /// Also bring back the files of a bundle.
    pub attachments: bool,
    /// Also read serial numbers, which takes a card tens of milliseconds and a cable about a second.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: bool,
    /// Judge what counters have gained since the last such check of the node.
    #[serde(skip_serializing_if = "is_default")]
    pub since_last: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub container: bool,
    pub numa_nodes: Option<u32>,
    /// For each governor, the cpufreq policies that have it.
    pub governors: BTreeMap<String, Vec<String>>,
    pub numa_balancing: Option<bool>,
    pub clock_synchronised: Option<bool>,
    pub allowed_cpus: Option<BTreeSet<u32>>,
    pub offline_cpus: Option<String>,
    /// Those that bear on the interconnect. None if they can't be seen.
    pub daemons: Option<BTreeSet<String>>,
    pub modules: Option<BTreeSet<String>>,
    pub mounts: Vec<Mount>,
    pub kernel_log_read: bool,
    /// Trouble that a sensor, a drive or the BMC reports.
    pub alarms: Vec<Alarm>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mount {
    pub path: String,
    pub source: String,
    pub kind: String,
    pub options: String,
    pub free: Option<Bytes>,
    pub free_inodes: Option<u64>,
}

named_enum! {
    AlarmSource { Sensor = "sensor", Drive = "drive", Bmc = "bmc" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub source: AlarmSource,
    pub device: String,
    pub text: String,
    pub critical: bool,
}

/// An Ethernet interface's settings. Pairs are the value in use and the largest possible.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    pub receive_ring: Option<[u32; 2]>,
    pub transmit_ring: Option<[u32; 2]>,
    pub channels: Option<[u32; 2]>,
    pub large_receive_offload: Option<bool>,
    pub queue_length: Option<u32>,
    pub pause: Option<bool>,
    pub priority_flow_control: Option<bool>,
    pub congestion_notification: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub qos: Option<Qos>,
    pub origin: Option<Origin>,
}

/// How an Ethernet interface treats its eight priorities.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Qos {
    /// A packet's priority comes from its DSCP, and not from its VLAN tag.
    pub trusts_dscp: Option<bool>,
    /// Those with priority flow control.
    pub lossless: BTreeSet<u8>,
    /// Those that some DSCP leads to.
    pub mapped: BTreeSet<u8>,
    /// The size of each one's receive buffer.
    pub buffers: BTreeMap<u8, Bytes>,
    pub rate_limits: BTreeMap<u8, BitRate>,
}

named_enum! {
    /// How far apart two PCI devices are, in nvidia-smi's terms, nearest first.
    Distance { OneSwitch = "PIX", Switches = "PXB", HostBridge = "PHB", NumaNode = "NODE", AcrossSockets = "SYS" }
}

named_enum! {
    Throttle {
        PowerBrake = "hardware power brake",
        HardwareThermal = "hardware thermal slowdown",
        HardwareSlowdown = "hardware slowdown",
        SoftwareThermal = "software thermal slowdown",
        ClockSetting = "a lowered clock setting",
        PowerCap = "power cap",
        Idle = "idle",
    }
}

named_enum! {
    /// Evidence that names no vendor is from a release that knew only NVIDIA.
    #[derive(Default)]
    GpuVendor { #[default] Nvidia = "nvidia", Amd = "amd" }
}

impl GpuVendor {
    pub fn title(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
        }
    }

    pub fn pci_id(self) -> u16 {
        match self {
            Self::Nvidia => 0x10de,
            Self::Amd => 0x1002,
        }
    }

    /// Of a model's name, as libraries and tools print it.
    pub fn of_model(model: &str) -> Self {
        let is_amds = |word: &str| {
            let number = word.strip_prefix("MI").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            number || ["AMD", "INSTINCT", "RADEON"].contains(&word)
        };
        if model.to_uppercase().split([' ', '-', '[', '/']).any(is_amds) { Self::Amd } else { Self::Nvidia }
    }

    pub fn with_pci_id(id: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|vendor| vendor.pci_id() == id)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    /// Its PCI address, or a name such as GPU3 where a paste gives none.
    pub id: String,
    pub vendor: GpuVendor,
    pub model: Option<String>,
    pub vbios: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub serial: Option<String>,
    /// Why the driver can't reach it.
    pub lost: Option<String>,
    /// Why its state was asked for in vain.
    pub unread: Option<Unanswered>,
    pub persistence: Option<bool>,
    pub throttles: BTreeSet<Throttle>,
    /// Without this, an empty `throttles` says nothing.
    pub throttles_read: bool,
    /// In MHz: now, and at most.
    pub clock: [Option<u32>; 2],
    /// Of AMD's GPUs, at the hottest spot.
    pub celsius: Option<u32>,
    /// Where it starts to throttle.
    #[serde(skip_serializing_if = "is_default")]
    pub slowdown_celsius: Option<u32>,
    pub memory: Option<Bytes>,
    pub bar1: Option<Bytes>,
    pub mig: Option<bool>,
    /// AMD's modes for its compute units and its memory, such as SPX and NPS1.
    #[serde(skip_serializing_if = "is_default")]
    pub partitions: [Option<String>; 2],
    /// Since the driver was loaded.
    pub uncorrected_errors: Option<u64>,
    /// NVIDIA remaps a faulty row, and AMD retires its page.
    pub remap_pending: Option<bool>,
    pub remap_failed: Option<bool>,
    /// Its uncorrectable SRAM errors have passed the driver's threshold.
    pub sram_worn: bool,
    /// The NVLinks to each other GPU, as `nvidia-smi topo -m` counts them.
    pub nvlinks_to_peers: Vec<u32>,
    /// Up, and down. Both are 0 if the driver says that no link is up, but not how many there are.
    pub nvlinks: Option<[u32; 2]>,
    pub nvlink_errors: Option<u64>,
    /// It has registered with the NVSwitch fabric.
    pub in_fabric: Option<bool>,
    pub fabric: crate::NvlinkFabric,
    #[serde(skip_serializing_if = "is_default")]
    pub xgmi: crate::Xgmi,
    /// Packets that it had to send again over PCIe, since it was powered on.
    #[serde(skip_serializing_if = "is_default")]
    pub pcie_replays: Option<u64>,
    pub recovery: Option<crate::Recovery>,
    pub nearest_adapter: Option<Distance>,
    pub origin: Option<Origin>,
}

named_enum! {
    DiagnosticOutcome {
        Passed = "passed",
        Skipped = "skipped",
        Warned = "warned",
        /// Something other than the GPU kept the test from running.
        Blocked = "blocked",
        Failed = "failed",
    }
}

/// One result of the vendor's own tests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GpuDiagnostic {
    pub test: String,
    /// Such as GPU3. None if it is about all that were tested.
    pub device: Option<String>,
    pub outcome: DiagnosticOutcome,
    /// It reads the GPU's state and the software, and puts no load on it.
    pub is_passive: bool,
    pub message: String,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unanswered {
    NoDriver,
    /// It is not this job's or container's, or belongs to a virtual machine.
    Hidden,
    TimedOut(String),
    Failed(String),
}

impl Gpu {
    /// Whether its model comes only on AMD's board of eight.
    pub fn is_on_xgmi_board(&self) -> bool {
        let mut words = self.model.iter().flat_map(|model| model.split([' ', '-']));
        words.any(|word| ["MI300X", "MI308X", "MI325X", "MI350X", "MI355X"].contains(&word))
    }

    /// Such as "SPX/NPS1".
    pub fn partition_modes(&self) -> Option<String> {
        let modes: Vec<&str> = self.partitions.iter().flatten().map(String::as_str).collect();
        (!modes.is_empty()).then(|| modes.join("/"))
    }

    /// As `nvidia-smi -i` and `amd-smi -g` take it.
    pub fn index_or_address(&self) -> &str {
        self.id.strip_prefix("GPU").unwrap_or(&self.id)
    }
}

/// What a node's GPUs were doing before a test. They are known to be idle only if all of this is empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuUse {
    /// The PCI addresses of those that programs are computing on.
    pub busy: Vec<String>,
    /// Why the processes of some could not be listed.
    pub unread: Option<String>,
    /// The driver gave no answer, so a job may be running, or a GPU is hung.
    pub timed_out: Option<String>,
}

/// A value, and where it was set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}

/// GPUDirect Storage.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gds {
    pub allow_compat: Option<Sourced<bool>>,
    pub force_compat: Option<Sourced<bool>>,
    pub log_level: Option<Sourced<String>>,
    pub log_folder: Option<String>,
    pub nvtx: Option<Sourced<bool>>,
    /// The kernel's own peer-to-peer DMA is used, which needs no nvidia-fs.
    pub p2pdma: bool,
    /// Where a log says that cuFile fell back.
    pub fell_back: Option<Origin>,
    pub platform_problem: Option<Sourced<String>>,
    /// The storage drivers, and whether each can do direct I/O.
    pub drivers: BTreeMap<String, bool>,
    pub drivers_origin: Option<Origin>,
    pub module_loaded: Option<bool>,
    /// The parameters of nvidia-fs that have statistics on.
    pub statistics_on: Vec<String>,
}

/// Expands "0-3,8".
pub fn cpu_list(list: &str) -> BTreeSet<u32> {
    const MAX_CPU: u32 = 16_383;
    let bounds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse::<u32>().ok()?.min(MAX_CPU))
    };
    list.trim().split(',').filter_map(bounds).flatten().collect()
}

/// The reverse of `cpu_list`.
pub fn cpu_list_text(cpus: &BTreeSet<u32>) -> String {
    crate::hostlist::fold(cpus.iter().map(u32::to_string)).replace(['[', ']'], "")
}
