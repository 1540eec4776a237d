//! How a test was run. What its source does not say is absent.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

use crate::{
    Collective, DataType, LinkLayer, LinkTest, LoadedLibrary, Memory, Operation, PcieLink, Protocol, is_default,
};

/// Those of one test: a table, a round of pairs, or one operation of a job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// As the report's series names it, such as "write-bandwidth".
    #[serde(skip_serializing_if = "is_default")]
    pub test: String,
    /// What tells apart a tool's tests of one name, such as osu_bw and osu_mbw_mr.
    #[serde(skip_serializing_if = "is_default")]
    pub variant: Option<String>,
    /// None where a library chose.
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<Protocol>,
    /// Of railcheck's own test over verbs.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    /// The collective whose traffic it has.
    #[serde(skip_serializing_if = "is_default")]
    pub collective: Option<Collective>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Memory,
    /// A tool's rate is then the sum of both directions. Each direction of railcheck's own test is an observation.
    #[serde(skip_serializing_if = "is_default")]
    pub bidirectional: bool,
    /// Times are of a whole round trip.
    #[serde(skip_serializing_if = "is_default")]
    pub round_trip: bool,
    /// Streams, queue pairs, pairs of ranks, or threads.
    #[serde(skip_serializing_if = "is_default")]
    pub parallel: Option<u32>,
    /// The round of pairs, or the launch of a collective, counted from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub round: u32,
    /// The other pairs that were tested at the same time.
    #[serde(skip_serializing_if = "is_default")]
    pub competing: u32,
    /// A retest of one rail, which was first tested together with the nodes' other rails.
    #[serde(skip_serializing_if = "is_default")]
    pub other_rails_idle: bool,
    /// The run was stopped before the measurement's end.
    #[serde(skip_serializing_if = "is_default")]
    pub cut_short: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub job: JobLayout,
    #[serde(skip_serializing_if = "is_default")]
    pub connection: Connection,
    #[serde(skip_serializing_if = "is_default")]
    pub route: Route,
    #[serde(skip_serializing_if = "is_default")]
    pub heading: Heading,
}

/// The ranks of a test that runs as a job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobLayout {
    #[serde(skip_serializing_if = "is_default")]
    pub ranks: Option<u32>,
    /// Those that a tool's output names.
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: BTreeSet<String>,
    /// The ranks at the two ends, in railcheck's MPI benchmark.
    #[serde(skip_serializing_if = "is_default")]
    pub mpi_pair: Option<[u32; 2]>,
    /// Several processes each ran the whole test alone.
    #[serde(skip_serializing_if = "is_default")]
    pub separate_jobs: bool,
    /// A group of the size that the site's contract names. It is no part of the search for a faulty node.
    #[serde(skip_serializing_if = "is_default")]
    pub for_contract: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub library: Option<LoadedLibrary>,
    #[serde(skip_serializing_if = "is_default")]
    pub data_type: Option<DataType>,
    /// The GPUs' model.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu: Option<String>,
}

/// What a tool says of the connection that it made.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    #[serde(skip_serializing_if = "is_default")]
    pub layer: Option<LinkLayer>,
    #[serde(skip_serializing_if = "is_default")]
    pub mtu: Option<u32>,
    /// The ports that it used on each node.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Option<u32>,
    /// Both ends are the same port.
    #[serde(skip_serializing_if = "is_default")]
    pub loopback: bool,
    /// It sleeps until each message arrives, and does not poll.
    #[serde(skip_serializing_if = "is_default")]
    pub waits_for_interrupts: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gid_index: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub local_gid: Option<Ipv6Addr>,
    #[serde(skip_serializing_if = "is_default")]
    pub remote_gid: Option<Ipv6Addr>,
}

/// The way that data took inside one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    /// Under load.
    #[serde(skip_serializing_if = "is_default")]
    pub pcie: Option<PcieLink>,
    /// The most that the GPU and its slot allow.
    #[serde(skip_serializing_if = "is_default")]
    pub best_pcie: Option<PcieLink>,
    /// Live links that lead to the peer, or to a switch.
    #[serde(skip_serializing_if = "is_default")]
    pub nvlinks: u32,
    /// Of each, one way.
    #[serde(skip_serializing_if = "is_default")]
    pub nvlink_rate: Option<crate::BitRate>,
    /// Those links are XGMI's.
    #[serde(skip_serializing_if = "is_default")]
    pub over_xgmi: bool,
    /// Whether it went without a stop in host memory.
    #[serde(skip_serializing_if = "is_default")]
    pub direct: Option<bool>,
    /// How that is known, or why it is not.
    #[serde(skip_serializing_if = "is_default")]
    pub witness: Option<String>,
}

/// What stands above a tool's table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heading {
    /// The tool's own name for the test.
    #[serde(skip_serializing_if = "is_default")]
    pub title: String,
    /// The line of prose above it.
    #[serde(skip_serializing_if = "is_default")]
    pub caption: Option<String>,
    /// What the reader had to assume, or could confirm.
    #[serde(skip_serializing_if = "is_default")]
    pub remarks: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub settings: BTreeMap<String, String>,
}

impl Conditions {
    /// Of railcheck's own test between two adapters. `operation` is None for TCP.
    pub fn of_link(test: LinkTest, protocol: Protocol, operation: Option<Operation>) -> Self {
        Self {
            test: operation.map_or(test.to_string(), |operation| format!("{operation}-{test}")),
            protocol: Some(protocol),
            operation,
            round_trip: test == LinkTest::Latency && operation == Some(Operation::Read),
            ..Self::default()
        }
    }
}

/// The variant of a matrix of copies between GPUs of several models.
pub const MIXED_GPUS: &str = "mixed GPUs";
