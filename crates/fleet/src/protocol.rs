//! What the coordinator and an agent say to each other: one JSON document a line.
//!
//! Lines from the node start with a mark, since login scripts share that pipe. The start-up script uses the same mark.

use std::collections::BTreeMap;
use std::time::Duration;

use railcheck_bench::{Address, Test};
use railcheck_collect::Counters;
use railcheck_model::{Failure, GpuUse, Host, JobQuery, Reading, Scope, Traffic};
use serde::{Deserialize, Serialize};

/// An agent is a copy of its coordinator, or the same release for another architecture.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const MARK: &str = "@railcheck@ ";
pub(crate) const MAX_LINE_BYTES: u64 = 16 << 20;
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(1);
/// Intervals are counted rather than seconds, so that a coordinator that was itself paused blames nobody.
pub(crate) const MAX_UNANSWERED_PINGS: u32 = 15;
/// An agent that hears nothing for this long ends, since a coordinator's machine can vanish without closing a pipe.
pub(crate) const ORPHAN_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const ORPHAN_EXIT_STATUS: i32 = 75;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope<T> {
    pub job: u64,
    pub body: T,
}

/// An adapter whose counters are wanted: an RDMA port, an Ethernet interface, or one on the other.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Watched {
    pub port: Option<(String, u8)>,
    pub interfaces: Vec<String>,
}

/// A test's job is Open, Connect, Run, perhaps Stop, and Close; it may be closed at any step.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Ping,
    /// Send back the events that pass this filter. It comes first, if at all.
    Log(String),
    Inventory(Scope),
    Traffic(Duration),
    Counters(Vec<Watched>),
    Snapshot(Vec<String>),
    SampleJob(JobQuery),
    /// Start sampling. Like `Probe`, it has no reply.
    Watch(crate::WatchOrder),
    /// Send the samples after the one of this uptime, and forget the others.
    Samples(i64),
    Probe(Vec<railcheck_bench::mesh::ProbePlan>),
    /// Read the settings that these would change.
    Prepare(Vec<railcheck_rules::Edit>),
    Set(Vec<crate::repair::Change>, crate::repair::Way),
    /// Stop calls it off.
    Work(Box<crate::worker::Assignment>),
    Open(Box<Test>),
    Connect(Address),
    Run,
    Stop,
    Close,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Pong,
    /// It belongs to no job.
    Log(crate::log::Record),
    Host(Box<Host>),
    Traffic(Vec<Traffic>, GpuUse),
    Counters(Vec<Counters>),
    Snapshot(BTreeMap<String, String>),
    JobSample(railcheck_collect::job::JobSample),
    Samples(railcheck_model::Batch),
    Prepared(Vec<Result<crate::repair::Change, String>>),
    Set(Vec<Result<(), String>>),
    /// NCCL's, from rank 0.
    Id(Vec<u8>),
    #[serde(rename = "Worked")]
    WorkerOutput(crate::worker::WorkerOutput),
    Opened(Address),
    Connected,
    Finished(Reading),
    Failed(Failure),
    Closed,
}

impl<T: Serialize> Envelope<T> {
    pub(crate) fn line(&self) -> String {
        serde_json::to_string(self).expect("messages hold no map with keys that JSON lacks") + "\n"
    }
}
