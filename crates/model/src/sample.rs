//! What a watched node sends: a list of the values that it reads, and then their changes.

use serde::{Deserialize, Serialize};

use crate::{Host, is_default, named_enum};

named_enum! {
    PartKind { Port = "port", Interface = "interface", Gpu = "gpu", Pci = "pcie", Probe = "probe" }
}

/// A device whose values are read.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    pub kind: PartKind,
    /// An RDMA device, an interface, or a PCI address.
    pub device: String,
    pub port: Option<u8>,
}

impl Part {
    pub fn new(kind: PartKind, device: &str, port: Option<u8>) -> Self {
        Self { kind, device: device.to_owned(), port }
    }

    pub fn is_link(&self) -> bool {
        matches!(self.kind, PartKind::Port | PartKind::Interface)
    }
}

/// Most adapters have one port, so the first goes without its number.
impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            Some(port @ 2..) => write!(f, "{}/{port}", self.device),
            _ => f.write_str(&self.device),
        }
    }
}

/// One value of one part. Counters have the names that their driver gives them; the others are named here.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Channel {
    /// Its place in `SampleLayout::parts`.
    pub part: usize,
    pub name: String,
    pub is_counter: bool,
}

impl Channel {
    /// As the kernel numbers it: 1 is down, 2 init, 3 armed and 4 active.
    pub const STATE: &str = "state";
    pub const DOWN: i64 = 1;
    pub const ACTIVE: i64 = 4;
    pub const MEGABITS: &str = "rate_megabits";
    pub const SENT_BYTES: &str = "transmit_bytes";
    pub const RECEIVED_BYTES: &str = "receive_bytes";
    pub const LINK_DOWNS: &str = "link_downed";
    pub const CORRECTED_BITS: &str = "rx_corrected_bits_phy";
    pub const RECEIVED_BITS: &str = "rx_bits_phy";
    /// Of the weakest lane that is lit, in hundredths of a dBm.
    pub const LIGHT: &str = "receive_power_centi_dbm";
    /// Before correction, in errors for each 10^15 bits.
    pub const RAW_ERROR_RATE: &str = "raw_errors_per_petabit";

    pub const PCIE_LANES: &str = "lanes";
    pub const PCIE_GENERATION: &str = "generation";
    pub const PCIE_CORRECTED: &str = "corrected_errors";
    pub const PCIE_UNCORRECTED: &str = "uncorrected_errors";

    pub const MEGAHERTZ: &str = "clock_megahertz";
    pub const TOP_MEGAHERTZ: &str = "top_clock_megahertz";
    pub const CELSIUS: &str = "temperature_celsius";
    /// A bit for each of `Throttle::ALL`.
    pub const THROTTLES: &str = "throttles";
    pub const ECC_CORRECTED: &str = "corrected_ecc_errors";
    pub const ECC_UNCORRECTED: &str = "uncorrected_ecc_errors";
    pub const NVLINK_RECOVERIES: &str = "nvlink_recoveries";
    pub const NVLINKS_UP: &str = "nvlinks_up";
    pub const NVLINKS_DOWN: &str = "nvlinks_down";
    pub const XGMI_LINKS_UP: &str = "xgmi_links_up";
    pub const XGMI_LINKS_DOWN: &str = "xgmi_links_down";
    pub const XGMI_NEIGHBOURS: &str = "xgmi_neighbours";
    pub const XGMI_UNCORRECTED: &str = "uncorrected_xgmi_errors";
    pub const SLOWDOWN_CELSIUS: &str = "slowdown_temperature_celsius";
    /// 1 if it has joined the NVSwitch fabric.
    pub const IN_FABRIC: &str = "in_fabric";
    /// A bit for each of `FabricProblem::ALL`.
    pub const FABRIC_PROBLEMS: &str = "fabric_problems";
    pub const REMAP_PENDING: &str = "remap_pending";
    pub const REMAP_FAILED: &str = "remap_failed";
    /// A place in `Recovery::ALL`.
    pub const RECOVERY: &str = "recovery_action";
    /// 1 if the driver can't reach the GPU.
    pub const LOST: &str = "lost";

    pub const PROBES_RECEIVED: &str = "received_packets";
    pub const PROBES_LOST: &str = "lost_packets";
    /// Of the slowest path, without the time that either host took.
    pub const NETWORK_MICROS: &str = "network_round_trip_microseconds";
    /// How late the prober woke.
    pub const HOST_MICROS: &str = "host_delay_microseconds";
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SampleLayout {
    pub parts: Vec<Part>,
    pub channels: Vec<Channel>,
}

impl SampleLayout {
    /// Returns the channel's place.
    pub fn add(&mut self, part: &Part, name: &str, is_counter: bool) -> usize {
        if !self.parts.contains(part) {
            self.parts.push(part.clone());
        }
        let part = self.parts.iter().position(|known| known == part).unwrap_or_default();
        self.channels.push(Channel { part, name: name.to_owned(), is_counter });
        self.channels.len() - 1
    }

    pub fn find(&self, part: usize, name: &str) -> Option<usize> {
        self.channels.iter().position(|channel| channel.part == part && channel.name == name)
    }

    pub fn is_consistent(&self) -> bool {
        self.channels.iter().all(|channel| channel.part < self.parts.len())
    }
}

/// A node's devices, as they are when its agent starts and after they have changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub host: Host,
    pub layout: SampleLayout,
    /// For each part, a name that outlasts a renaming. A port, its interface and its card's PCI function share one.
    pub identities: Vec<String>,
}

/// A channel's place, and its new value. None if it can no longer be read.
pub type NewValue = (usize, Option<i64>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// Milliseconds since the node booted, which no setting of its clock moves.
    pub uptime: i64,
    /// With it, every channel starts without a value.
    #[serde(skip_serializing_if = "is_default")]
    pub inventory: Option<Box<Inventory>>,
    pub values: Vec<NewValue>,
    /// New records of /dev/kmsg.
    #[serde(skip_serializing_if = "is_default")]
    pub kernel_log: String,
    /// What a program printed of the optical module in a part.
    #[serde(skip_serializing_if = "is_default")]
    pub optics: Vec<(usize, String)>,
    /// These two are sent whole when they change.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_reads: Option<Vec<FailedRead>>,
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub probes: Vec<ProbeCounts>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedRead {
    pub part: Option<usize>,
    pub what: String,
    pub why: String,
    /// A fault could go unseen because of it. A counter that the device never had is no such loss.
    pub hides_faults: bool,
}

/// The samples that the coordinator has not yet confirmed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub boot: String,
    /// When it was sent.
    pub uptime: i64,
    pub samples: Vec<Sample>,
}

/// Where an adapter takes probes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProbeAddress {
    Udp(std::net::SocketAddr),
    Rdma { lid: u16, gid: std::net::Ipv6Addr, is_global: bool, queue_pair: u32 },
}

/// One adapter's probes since the last sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProbeCounts {
    pub rail: usize,
    /// Where it listens, or why it can't; only when that is news.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<Result<ProbeAddress, String>>,
    /// It sent and received without a pause, so what is missing was lost on the way.
    pub was_steady: bool,
    pub host_micros: i64,
    pub paths: Vec<PathCounts>,
}

/// The sender's place among the nodes; the probes that were received, and lost; and the shortest round trip in
/// microseconds. It is a tuple since a large cluster sends 70,000 each second.
pub type PathCounts = (usize, u32, u32, Option<u32>);

/// Probes a second, on each path. A loss of 5% then shows within two seconds, 99 times in 100.
pub const PROBE_RATE: u32 = 50;
