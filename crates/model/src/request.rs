//! What a user asked for: all that is needed to run it again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Bytes, LinkRate, Operation, PcieLink, Protocol, Rung, Seconds};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Request {
    Cluster(Box<ClusterRequest>),
    Explain(ExplainRequest),
    Compare(CompareRequest),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExplainRequest {
    /// As the user typed them; "-" is standard input.
    pub files: Vec<PathBuf>,
    /// The folder that relative names start from.
    pub folder: PathBuf,
    pub hardware: Hardware,
    /// Take the hardware from this machine.
    pub here: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CompareRequest {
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
            Self::Cluster(cluster) => match cluster.only {
                None => "diagnose".to_owned(),
                Some(Rung::Configuration) => "check".to_owned(),
                Some(rung) => format!("test {rung}"),
            },
        }
    }

    pub fn reads_standard_input(&self) -> bool {
        let is_dash = |file: &PathBuf| file.as_os_str() == "-";
        match self {
            Self::Cluster(_) => false,
            Self::Explain(explain) => explain.files.iter().any(is_dash),
            Self::Compare(compare) => is_dash(&compare.reference) || is_dash(&compare.subject),
        }
    }

    /// What it ran on, as history lists it.
    pub fn target(&self) -> String {
        match self {
            Self::Explain(explain) => match &explain.files[..] {
                [first, _, _, _, ..] => format!("{} and {} more", input_name(first), explain.files.len() - 1),
                files => files.iter().map(|file| input_name(file)).collect::<Vec<String>>().join(", "),
            },
            Self::Compare(compare) => {
                format!("{} and {}", input_name(&compare.reference), input_name(&compare.subject))
            }
            Self::Cluster(cluster) if cluster.root.is_some() => {
                cluster.root.iter().map(|root| input_name(root)).collect()
            }
            Self::Cluster(cluster) if cluster.nodes.is_empty() => "this machine".to_owned(),
            Self::Cluster(cluster) => crate::hostlist::fold(&cluster.nodes),
        }
    }
}

/// What reports call a file.
pub fn input_name(file: &std::path::Path) -> String {
    if file.as_os_str() == "-" { "stdin".to_owned() } else { file.display().to_string() }
}

/// `diagnose`, or one rung of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRequest {
    pub only: Option<Rung>,
    /// None means this machine.
    pub nodes: Vec<String>,
    /// Read /sys and /proc under this folder instead of the live ones.
    pub root: Option<PathBuf>,
    pub scope: crate::Scope,
    /// The site's file of expectations.
    pub expect: Option<PathBuf>,
    pub agent_dir: Option<String>,
    pub connect_timeout: Option<Seconds>,
    pub hardware: Hardware,
    pub test: TestOptions,
}

impl ClusterRequest {
    pub fn rungs(&self) -> Vec<Rung> {
        self.only.map_or(vec![Rung::Configuration, Rung::Reach, Rung::Latency, Rung::Bandwidth], |rung| vec![rung])
    }
}

/// The hardware as a user states it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    pub link: Option<LinkRate>,
    pub pcie: Option<PcieLink>,
    /// Adapters a node.
    pub nics: Option<u32>,
    pub ranks: Option<u32>,
    pub node_count: Option<u32>,
}

/// What is absent is chosen by railcheck.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestOptions {
    pub protocol: Option<Protocol>,
    pub operation: Operation,
    pub duration: Option<Seconds>,
    pub size: Option<Bytes>,
    /// Queue pairs or streams.
    pub parallel: Option<u32>,
    pub first_port: Option<u16>,
    pub interfaces: Vec<String>,
    pub devices: Vec<String>,
    pub device_port: Option<u8>,
    pub gid_index: Option<u8>,
    pub partition_key: Option<u16>,
    pub service_level: Option<u8>,
    pub traffic_class: Option<u8>,
    /// Test busy nodes too.
    pub force: bool,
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
