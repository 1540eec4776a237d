//! Why a run was made, and how.

use serde::{Deserialize, Serialize};

use crate::{ClusterCommand, ClusterRequest, LinkRate, Request, TestKind, Via};

/// The question that a run has to answer. A good verdict needs a pass on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    #[default]
    Explain,
    Compare,
    Check,
    Diagnose,
    Test(TestKind),
    Fabric,
    Profile,
    Trial,
    Job,
    Watch,
}

impl Purpose {
    /// Whether railcheck itself read the nodes or the fabric, so that its report has stages.
    pub fn has_stages(self) -> bool {
        match self {
            Self::Check | Self::Diagnose | Self::Test(_) | Self::Fabric => true,
            Self::Explain | Self::Compare | Self::Profile | Self::Trial | Self::Job | Self::Watch => false,
        }
    }

    /// Whether the nodes' whole configuration was read.
    pub fn audits(self) -> bool {
        matches!(self, Self::Check | Self::Diagnose)
    }
}

impl From<ClusterCommand> for Purpose {
    fn from(command: ClusterCommand) -> Self {
        match command {
            ClusterCommand::Check => Self::Check,
            ClusterCommand::Job => Self::Job,
            ClusterCommand::Watch => Self::Watch,
            ClusterCommand::Diagnose => Self::Diagnose,
            ClusterCommand::Test(kind) => Self::Test(kind),
        }
    }
}

impl Request {
    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Cluster(cluster) => cluster.command.into(),
            Self::Explain(_) => Purpose::Explain,
            Self::Compare(_) => Purpose::Compare,
            Self::Fabric(_) => Purpose::Fabric,
            Self::Profile(_) => Purpose::Profile,
            Self::Trial(_) => Purpose::Trial,
        }
    }
}

/// What a suggested command has to repeat of this run's, to work as it is printed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    /// None if the run is not stored.
    pub run: Option<String>,
    /// It ran on this machine or on a saved tree, so a command names no node.
    pub is_local: bool,
    /// Such as `--cluster` and `--via`.
    pub launcher_flags: Vec<String>,
    /// Such as `--link` and `--interface`, which only the tests of links take.
    pub link_flags: Vec<String>,
    /// The job that was wrapped.
    pub command: Vec<String>,
}

impl Invocation {
    /// Whether the user chose this protocol.
    pub fn asks_for(&self, protocol: crate::Protocol) -> bool {
        self.link_flags.windows(2).any(|flag| flag == ["--protocol", protocol.name()])
    }

    pub fn of(request: &Request, run: Option<String>) -> Self {
        let plain = Self { run, ..Self::default() };
        match request {
            Request::Cluster(cluster) => Self {
                is_local: cluster.nodes.is_empty()
                    && cluster.via != Some(Via::Kubernetes)
                    && cluster.watch.since.is_none(),
                launcher_flags: launcher_flags(cluster),
                link_flags: link_flags(cluster),
                ..plain
            },
            Request::Explain(explain) => {
                Self { link_flags: flags([("--link", explain.hardware.link.map(LinkRate::flag))]), ..plain }
            }
            Request::Profile(job) => Self { command: job.command.clone(), ..plain },
            Request::Trial(trial) => Self { command: trial.job.command.clone(), ..plain },
            Request::Compare(_) | Request::Fabric(_) => plain,
        }
    }
}

fn flags<const N: usize>(all: [(&str, Option<String>); N]) -> Vec<String> {
    all.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten().collect()
}

fn launcher_flags(request: &ClusterRequest) -> Vec<String> {
    flags([
        ("--cluster", request.cluster.clone()),
        ("--via", request.via.map(|via| via.to_string())),
        ("--namespace", request.pods.namespace.clone()),
        ("--selector", request.pods.selector.clone()),
        ("--image", request.pods.image.clone()),
        ("--agent-dir", request.agent_dir.clone()),
    ])
}

fn link_flags(request: &ClusterRequest) -> Vec<String> {
    let test = &request.test;
    let list = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
    flags([
        ("--link", request.hardware.link.map(LinkRate::flag)),
        ("--protocol", test.protocol.map(|protocol| protocol.to_string())),
        ("--interface", list(&test.interfaces)),
        ("--device", list(&test.devices)),
        ("--rails", list(&test.rails)),
        ("--port", test.first_port.map(|port| port.to_string())),
        ("--pkey", test.partition_key.map(|key| format!("{key:#x}"))),
        ("--traffic-class", test.traffic_class.map(|class| class.to_string())),
    ])
}
