//! A watch's values: as they are now, and as they are stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Incident, Part, SampleLayout, Verdict};

/// The present state, for the terminal and for Prometheus.
#[derive(Debug, Clone, Default)]
pub struct WatchView {
    pub since: Timestamp,
    pub now: Timestamp,
    pub nodes: Vec<NodeView>,
    pub open: Vec<Incident>,
    /// The last few, the newest first.
    pub closed: Vec<Incident>,
    /// How many each node and rule has had.
    pub opened: BTreeMap<(String, String), u64>,
    /// Why the store takes nothing.
    pub store_failure: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct NodeView {
    pub name: String,
    /// None until its first sample.
    pub last_sample: Option<Timestamp>,
    /// Whether its values are those of now.
    pub is_current: bool,
    pub layout: Arc<SampleLayout>,
    pub values: Vec<Option<i64>>,
    /// Its links and GPUs, with a RoCE port and its interface as one.
    pub devices: Vec<DeviceView>,
    pub jobs: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DeviceView {
    /// Its place in the layout.
    pub part: usize,
    pub state: DeviceState,
    /// The greater of the two directions.
    pub bits_per_s: Option<f64>,
    /// Of an open incident that names it.
    pub verdict: Option<Verdict>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeviceState {
    Up,
    Down,
    /// It has had no link since the watch began.
    Unused,
    Unread,
}

/// A node's samples of about a minute, in the encoding of the `watch` crate.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub node: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub layout: Arc<SampleLayout>,
    /// Every sample, and not only their summary.
    pub is_detailed: bool,
    pub data: Vec<u8>,
}

/// A time in which a node was sampled without a gap.
#[derive(Debug, Clone, PartialEq)]
pub struct Stretch {
    pub node: String,
    /// It tells apart the stretches of one node in one watch.
    pub number: u32,
    pub start: Timestamp,
    pub end: Timestamp,
}

/// What a watch hands to the store. A later one of the same incident, stretch or node replaces the earlier.
#[derive(Debug, Clone, PartialEq)]
pub enum WatchEntry {
    /// With what a later watch needs to carry it on.
    Incident(Box<Incident>, String),
    Stretch(Stretch),
    Block(Block),
    /// What a later watch should know of a node.
    Memory {
        node: String,
        document: String,
    },
    /// Something that bears on all that was stored near that time.
    Remark(Timestamp, String),
}

/// One value over time. A counter is given as its growth in a second.
#[derive(Debug, Clone, PartialEq)]
pub struct Trace {
    pub node: String,
    pub part: Part,
    pub name: String,
    pub is_counter: bool,
    /// None where it was not read.
    pub points: Vec<(Timestamp, Option<f64>)>,
}
