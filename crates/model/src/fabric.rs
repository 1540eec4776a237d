//! An InfiniBand fabric: switches, adapters, the cables between them, and subnet managers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BitRate, LinkRate, Origin, PortState, Seconds, named_enum};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FabricRequest {
    /// The local adapter and port to look from.
    pub device: Option<String>,
    pub port: Option<u8>,
    pub name_map: Option<PathBuf>,
    /// Between the two samples of the counters.
    pub interval: Option<Seconds>,
    /// The run to look for changes since; "none"; or without one, the last that read this fabric.
    pub against: Option<String>,
}

/// A device's place in the fabric's list, and one of its ports.
pub type Socket = (usize, u8);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fabric {
    pub devices: Vec<FabricDevice>,
    pub managers: Vec<Manager>,
    /// Where a question to the master went unanswered.
    pub manager_silent: Option<Origin>,
    /// Between the two samples of the counters, if there were two.
    pub window: Option<Seconds>,
    /// The counters were read; a port without any has none above zero.
    pub has_counters: bool,
    /// Of ibdiagnet.
    pub stages: Vec<DiagnosticStage>,
    /// What to call an earlier reading, and its devices and cables.
    pub earlier: Option<Box<(String, Fabric)>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FabricDevice {
    /// Its own, or its first port's if the tool gives no other.
    pub guid: Option<u64>,
    pub is_switch: bool,
    /// Its description, or its name in the map.
    pub name: String,
    /// The ids of its vendor and its chip.
    pub model: Option<[u32; 2]>,
    pub board: Option<String>,
    pub firmware: Option<String>,
    pub ports: BTreeMap<u8, FabricPort>,
    /// For a destination's LID, the port that a switch sends it out of.
    pub routes: BTreeMap<u16, u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FabricPort {
    pub guid: Option<u64>,
    pub lid: Option<u16>,
    pub state: Option<PortState>,
    pub rate: Option<LinkRate>,
    /// The best that both ends support, if it is more.
    pub could_be: Option<LinkRate>,
    pub peer: Option<Socket>,
    /// Its link is up, but the far end does not answer.
    pub is_unanswered: bool,
    /// By their names in sysfs; and at the first of two samples, if that could be read.
    pub counters: BTreeMap<String, u64>,
    pub counters_before: Option<BTreeMap<String, u64>>,
    pub counters_unread: bool,
    pub origin: Option<Origin>,
}

named_enum! {
    ManagerState { Master = "master", Standby = "standby", Inactive = "inactive" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manager {
    pub guid: u64,
    pub state: ManagerState,
    pub priority: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DiagnosticStage {
    pub name: String,
    pub warnings: u32,
    pub errors: u32,
    pub origin: Origin,
}

impl FabricDevice {
    /// In-network reduction shows each switch's own engine as an adapter.
    pub fn is_host(&self) -> bool {
        !self.is_switch && !self.name.contains("Aggregation Node")
    }

    /// An adapter describes itself as "gpu07 mlx5_3", and a managed switch as "MF0;leaf1:MQM8700/U1". An XDR
    /// switch has a chip for each plane, U1 to U4.
    pub fn host_and_adapter(&self) -> (String, Option<&str>) {
        let managed = self.name.strip_prefix("MF0;").and_then(|rest| rest.rsplit_once("/U")?.0.split_once(':'));
        let is_adapter =
            |word: &str| ["mlx", "HCA-", "ib", "hfi", "qib", "mthca"].iter().any(|start| word.starts_with(start));
        match (managed, self.name.rsplit_once(' ')) {
            (Some((name, _)), _) => (name.to_owned(), None),
            (_, Some((host, adapter))) if !self.is_switch && is_adapter(adapter) => (host.to_owned(), Some(adapter)),
            _ if !self.name.is_empty() => (self.name.clone(), None),
            _ => {
                let lid = self.ports.values().find_map(|port| port.lid).map(|lid| format!("LID {lid}"));
                (lid.or(self.guid.map(|guid| format!("{guid:#018x}"))).unwrap_or_default(), None)
            }
        }
    }
}

impl Fabric {
    pub fn has_master(&self) -> bool {
        self.managers.iter().any(|manager| manager.state == ManagerState::Master)
    }

    pub fn has_routes(&self) -> bool {
        self.devices.iter().any(|device| !device.routes.is_empty())
    }

    pub fn manager_summaries(&self) -> Vec<ManagerSummary> {
        let places = self.places();
        let summary = |manager: &Manager| ManagerSummary {
            node: places.get(&manager.guid).map(|place| self.devices[*place].host_and_adapter().0),
            guid: format!("{:#018x}", manager.guid),
            state: manager.state,
            priority: manager.priority,
        };
        self.managers.iter().map(summary).collect()
    }

    pub fn port(&self, (device, number): Socket) -> Option<&FabricPort> {
        self.devices.get(device)?.ports.get(&number)
    }

    pub fn ports(&self) -> impl Iterator<Item = (Socket, &FabricPort)> {
        self.devices
            .iter()
            .enumerate()
            .flat_map(|(place, device)| device.ports.iter().map(move |(number, port)| ((place, *number), port)))
    }

    /// Each once, with an adapter's end first.
    pub fn cables(&self) -> impl Iterator<Item = ([Socket; 2], &FabricPort)> {
        let order = |(device, number): Socket| (self.devices[device].is_switch, device, number);
        self.ports()
            .filter_map(move |(own, port)| Some(([own, port.peer.filter(|peer| order(own) < order(*peer))?], port)))
    }

    /// For each GUID of a device or a port, the device.
    pub fn places(&self) -> BTreeMap<u64, usize> {
        let of_ports = self.ports().filter_map(|((place, _), port)| Some((port.guid?, place)));
        self.devices
            .iter()
            .enumerate()
            .filter_map(|(place, device)| Some((device.guid?, place)))
            .chain(of_ports)
            .collect()
    }
}

/// The report's picture of a fabric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FabricSummary {
    pub switches: Vec<SwitchSummary>,
    pub adapters: usize,
    pub cables: usize,
    /// The cables between each two switches.
    pub trunks: Vec<Trunk>,
    pub managers: Vec<ManagerSummary>,
    /// The most that any leaf's hosts can send, over what its uplinks carry.
    pub oversubscription: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SwitchSummary {
    pub name: String,
    pub guid: Option<String>,
    /// Leaves are tier 1.
    pub tier: usize,
    pub adapters: usize,
    pub uplinks: usize,
    /// A finding names one of its ports.
    pub faulty: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trunk {
    /// Places in the list of switches.
    pub ends: [usize; 2],
    pub cables: usize,
    pub bits_per_s: BitRate,
    pub faulty: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManagerSummary {
    /// The host or switch that it runs on.
    pub node: Option<String>,
    pub guid: String,
    pub state: ManagerState,
    pub priority: u8,
}
