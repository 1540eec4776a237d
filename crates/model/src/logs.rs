//! What logs say.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Origin, Recovery};

/// A message, and the times that its like appeared for the same node and device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub node: Option<String>,
    pub device: Option<String>,
    pub peer: Option<String>,
    /// The first of them.
    pub text: String,
    pub origin: Origin,
    pub count: u64,
    /// The id of its entry in the catalogue of messages, and what that entry's pattern captured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
    /// Of the last of them, where a log has dates: month, day and time, as `12-29 03:04:05`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

impl Event {
    pub fn new(kind: EventKind, text: String, origin: Origin) -> Self {
        let values = BTreeMap::new();
        Self { kind, node: None, device: None, peer: None, text, origin, count: 1, entry: None, values, time: None }
    }

    /// Also for the kinds that only runs of 0.1 have.
    pub fn entry_id(&self) -> Option<String> {
        let stored = match self.kind {
            EventKind::Completion(status) => return Some(format!("completion-{status}")),
            EventKind::AdapterFault => "stored-adapter-fault",
            EventKind::SlotPower => "stored-slot-power",
            EventKind::PeerMemoryContext => "stored-peermem-context",
            EventKind::PinFailed => "stored-pin-failed",
            EventKind::ConnectFailed => "stored-connect-failed",
            EventKind::PortDown => "stored-port-down",
            EventKind::PeerClosed => "stored-peer-closed",
            _ => return self.entry.clone(),
        };
        Some(stored.to_owned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Xid(u32),
    /// One of NVLink 5, which says how severe it is.
    NvlinkXid {
        code: u32,
        fatal: bool,
    },
    /// Xid 154.
    RecoveryNeeded(Recovery),
    /// An NVSwitch's error.
    SwitchXid {
        code: u32,
        fatal: bool,
    },
    PcieError {
        corrected: bool,
    },
    MemoryError {
        corrected: bool,
    },
    /// So many corrected errors that the kernel stopped taking an interrupt for each.
    MemoryErrorStorm,
    /// `Event::entry` says which.
    Catalogued,
    ClockUnsteady,
    /// A benchmark printed inf or nan.
    NotANumber,
    WrongResults,
    /// An error of no known kind.
    Failure,

    // Only runs of 0.1 have these.
    AdapterFault,
    SlotPower,
    PeerMemoryContext,
    Completion(u32),
    PinFailed,
    ConnectFailed,
    PortDown,
    PeerClosed,
}

/// What NCCL's debug log says of one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NcclLog {
    pub node: Option<String>,
    /// The transport between nodes, such as IB or Socket, and where the log names it.
    pub network: Option<(String, Origin)>,
    pub socket_interfaces: BTreeSet<String>,
    pub adapters: BTreeSet<String>,
    /// As aws-ofi-nccl counts them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub efa_devices: Option<u32>,
    /// What its instance type can have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_efa_devices: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rccl: bool,
    /// That of its first handshake, by which other nodes' messages name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Some communicator finished its set-up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_started: bool,
    /// Why verbs were not used.
    pub verbs_problem: Option<String>,
    pub node_count: Option<u32>,
    /// Whether it uses NVLink between nodes, which it calls MNNVL.
    pub nvlink_between_nodes: Option<bool>,
    /// Channels over verbs that go through host memory, with the first of them; and those that use GPUDirect.
    pub staged_channels: u64,
    pub first_staged: Option<Origin>,
    pub direct_channels: u64,
}
