//! What a user asked for: all that is needed to run it again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    Bytes, Category, ClusterCommand, JobRequest, LinkRate, Operation, PcieLink, Protocol, Seconds, Stage, TestKind,
    TrialRequest, named_enum,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Request {
    Cluster(Box<ClusterRequest>),
    Explain(ExplainRequest),
    Compare(CompareRequest),
    Fabric(crate::FabricRequest),
    Profile(JobRequest),
    Trial(TrialRequest),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExplainRequest {
    /// As the user typed them; "-" is standard input.
    pub files: Vec<PathBuf>,
    /// Texts that came through the console.
    pub pastes: Vec<Paste>,
    /// The folder that relative names start from.
    pub folder: PathBuf,
    pub hardware: Hardware,
    /// Take the hardware from this machine.
    pub here: bool,
    /// The site file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct Paste {
    pub name: String,
    pub text: String,
    /// In place of the text, for a file such as a Flight Recorder dump.
    #[serde(default, with = "hex", skip_serializing_if = "Vec::is_empty")]
    pub binary: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CompareRequest {
    /// Both sides are stored runs, whatever files there are.
    pub only_runs: bool,
    /// Each is a file, a folder of repeated runs, or a stored run.
    pub reference: PathBuf,
    pub subject: PathBuf,
    pub folder: PathBuf,
}

impl Request {
    /// The command's name, as history lists it.
    pub fn command(&self) -> String {
        match self {
            Self::Explain(_) => "explain".to_owned(),
            Self::Compare(_) => "compare".to_owned(),
            Self::Fabric(_) => "fabric".to_owned(),
            Self::Profile(_) => "profile".to_owned(),
            Self::Trial(_) => "trial".to_owned(),
            Self::Cluster(cluster) => cluster.command.to_string(),
        }
    }

    pub fn reads_standard_input(&self) -> bool {
        let is_dash = |file: &PathBuf| file.as_os_str() == "-";
        match self {
            Self::Cluster(_) | Self::Fabric(_) | Self::Profile(_) | Self::Trial(_) => false,
            Self::Explain(explain) => explain.files.iter().any(is_dash),
            Self::Compare(compare) => is_dash(&compare.reference) || is_dash(&compare.subject),
        }
    }

    /// What it ran on, as history lists it.
    pub fn target(&self) -> String {
        match self {
            Self::Explain(explain) => match &explain.files[..] {
                [] => explain.pastes.iter().map(|paste| paste.name.as_str()).collect::<Vec<&str>>().join(", "),
                [first, _, _, _, ..] => format!("{} and {} more", input_name(first), explain.files.len() - 1),
                files => files.iter().map(|file| input_name(file)).collect::<Vec<String>>().join(", "),
            },
            Self::Compare(compare) => {
                format!("{} and {}", input_name(&compare.reference), input_name(&compare.subject))
            }
            Self::Fabric(fabric) => fabric.device.clone().unwrap_or("this machine".to_owned()),
            Self::Profile(job) | Self::Trial(TrialRequest { job, .. }) => job.command.join(" "),
            Self::Cluster(cluster) if cluster.root.is_some() => {
                cluster.root.iter().map(|root| input_name(root)).collect()
            }
            Self::Cluster(cluster) if cluster.nodes.is_empty() && cluster.watch.since.is_some() => {
                "all stored nodes".to_owned()
            }
            Self::Cluster(cluster) if cluster.nodes.is_empty() => {
                cluster.pods.selector.as_ref().map_or("this machine".to_owned(), |selector| format!("pods {selector}"))
            }
            Self::Cluster(cluster) => crate::hostlist::fold(&cluster.nodes),
        }
    }
}

/// What reports call a file.
pub fn input_name(file: &std::path::Path) -> String {
    if file.as_os_str() == "-" { "stdin".to_owned() } else { file.display().to_string() }
}

/// `diagnose`, `check` or `test`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRequest {
    #[serde(rename = "only")]
    pub command: ClusterCommand,
    /// The ladder's last stage.
    pub up_to: Option<Stage>,
    /// None means those of the cluster, the Slurm job or the pods; or else this machine.
    pub nodes: Vec<String>,
    /// A cluster of the configuration file. It supplies whatever the request leaves open.
    pub cluster: Option<String>,
    pub via: Option<Via>,
    pub pods: Pods,
    /// Read /sys and /proc under this folder instead of the live ones.
    pub root: Option<PathBuf>,
    pub scope: crate::Scope,
    /// The site's file of expectations.
    pub expect: Option<PathBuf>,
    pub agent_dir: Option<String>,
    pub connect_timeout: Option<Seconds>,
    pub hardware: Hardware,
    pub test: TestOptions,
    pub job: crate::JobQuery,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub watch: crate::WatchOptions,
    pub mpi: MpiOptions,
    pub work: WorkOptions,
    /// Keep the ladder from reading the fabric.
    pub skip_fabric: bool,
}

impl ClusterRequest {
    /// In the order of their running.
    pub fn tests(&self) -> Vec<TestKind> {
        let top = match self.command {
            ClusterCommand::Check | ClusterCommand::Job | ClusterCommand::Watch => return Vec::new(),
            ClusterCommand::Diagnose => self.up_to.unwrap_or(Stage::Collective),
            // MPI is graded against the raw link.
            ClusterCommand::Test(TestKind::Mpi) => Stage::Mpi,
            ClusterCommand::Test(kind) => return vec![kind],
        };
        let is_skipped =
            |stage: Stage| (stage == Stage::Mpi && self.mpi.skip) || (stage == Stage::Collective && self.work.skip);
        Stage::ALL
            .iter()
            .filter(|stage| **stage <= top && !is_skipped(**stage))
            .filter_map(|stage| stage.test())
            .collect()
    }

    /// Whether it audits the nodes' configuration.
    pub fn audits(&self) -> bool {
        matches!(self.command, ClusterCommand::Check | ClusterCommand::Diagnose)
    }

    /// The parts of its report.
    pub fn categories(&self) -> Vec<Category> {
        let audit = self.audits().then_some(Category::Configuration);
        audit.into_iter().chain(self.tests().into_iter().map(TestKind::category)).collect()
    }
}

/// For the tests of collectives, GPUs, memory and storage.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkOptions {
    /// Leave the collectives out of the ladder.
    pub skip: bool,
    pub library: crate::Library,
    /// The file of that library, or of cuFile, as the nodes see it.
    pub library_path: Option<String>,
    pub operations: Vec<crate::Collective>,
    /// On each node.
    pub gpus: Option<u32>,
    pub max_size: Option<Bytes>,
    pub data_type: crate::DataType,
    /// Without progress for this long, a test has hung.
    pub timeout: Option<Seconds>,
    /// The folder for the storage test's file.
    pub path: Option<PathBuf>,
}

named_enum! {
    MpiLauncher { Mpirun = "mpirun", Srun = "srun" }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MpiOptions {
    /// Leave the stage out of the ladder.
    pub skip: bool,
    /// Its folder, or its mpirun.
    pub installation: Option<PathBuf>,
    pub library: Option<PathBuf>,
    pub launcher: Option<MpiLauncher>,
    /// For the launcher.
    pub arguments: Vec<String>,
    pub ranks_per_node: Option<u32>,
}

named_enum! {
    /// How agents are started on other machines.
    #[derive(Default)]
    Via { #[default] Ssh = "ssh", Slurm = "slurm", Kubernetes = "k8s" }
}

/// Where agents run under Kubernetes: in the pods that a selector finds, or in new ones of an image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pods {
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub image: Option<String>,
}

named_enum! {
    /// Who sends to whom.
    #[derive(Default)]
    Model { #[default] Screen = "screen", FullMesh = "fullmesh", ManyToMany = "mton" }
}

/// The hardware as a user states it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    pub link: Option<LinkRate>,
    pub pcie: Option<PcieLink>,
    /// Adapters per node.
    pub nics: Option<u32>,
    pub ranks: Option<u32>,
    pub node_count: Option<u32>,
}

impl Hardware {
    /// The other's word, where this has none.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            link: self.link.or(other.link),
            pcie: self.pcie.or(other.pcie),
            nics: self.nics.or(other.nics),
            ranks: self.ranks.or(other.ranks),
            node_count: self.node_count.or(other.node_count),
        }
    }
}

/// What is absent is chosen by railcheck.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestOptions {
    pub protocol: Option<Protocol>,
    pub operation: Operation,
    pub model: Option<Model>,
    pub clients: Vec<String>,
    pub servers: Vec<String>,
    pub bidirectional: bool,
    pub duration: Option<Seconds>,
    /// For the whole run.
    pub budget: Option<Seconds>,
    /// How long to keep the load up after the tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Seconds>,
    pub size: Option<Bytes>,
    /// Also measure from this size on, doubling up to `size`.
    pub sweep_from: Option<Bytes>,
    /// Queue pairs or streams.
    pub parallel: Option<u32>,
    pub first_port: Option<u16>,
    /// By name, or "all".
    pub rails: Vec<String>,
    pub interfaces: Vec<String>,
    pub devices: Vec<String>,
    pub device_port: Option<u8>,
    pub gid_index: Option<u8>,
    pub partition_key: Option<u16>,
    pub service_level: Option<u8>,
    pub traffic_class: Option<u8>,
    /// Run each RDMA test again, with its buffers in the GPU nearest each adapter.
    pub gdr: bool,
    /// Test busy nodes too.
    pub force: bool,
    /// The user has agreed to a large incast.
    pub incast_confirmed: bool,
}

impl TestOptions {
    /// Beyond this many senders, a switch's buffers fill fast enough for its pause frames to stall other traffic.
    const LARGEST_SMALL_INCAST: usize = 8;

    /// Clients that together can send far more than their servers take.
    pub fn is_large_incast(&self) -> bool {
        self.clients.len() > Self::LARGEST_SMALL_INCAST.max(self.servers.len())
    }
}

/// The shares of an expected figure from which a result is good, and fair.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grading {
    pub good: f64,
    pub fair: f64,
}

impl Default for Grading {
    fn default() -> Self {
        Self { good: 0.9, fair: 0.65 }
    }
}
