//! Nodes and tests that a run had to do without.

use serde::{Deserialize, Serialize};

use crate::{BitRate, Category, Seconds, named_enum};

/// A node whose agent never started, or stopped answering.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LostNode {
    pub node: String,
    pub loss: Loss,
    /// The part of the run that was under way.
    #[serde(rename = "rung")]
    pub category: Category,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub cause: LossCause,
    pub detail: String,
}

impl Loss {
    pub fn new(cause: LossCause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }
}

named_enum! {
    LossCause {
        UnknownName = "unknown-name",
        NoAnswer = "no-answer",
        ConnectionRefused = "connection-refused",
        KeyRefused = "key-refused",
        HostKey = "host-key",
        OtherArchitecture = "other-architecture",
        FolderNotWritable = "folder-not-writable",
        FolderNoExec = "folder-no-exec",
        /// The launcher or the agent ended before the agent's first word.
        DidNotStart = "did-not-start",
        /// Slurm would not give the node, or would not start a step on it.
        SlurmRefused = "slurm-refused",
        /// It has no running pod, or kubectl could not enter that pod.
        NoPod = "no-pod",
        /// The scheduler ended the job that the agent ran in.
        JobEnded = "job-ended",
        Ended = "ended",
        Silent = "silent",
        Protocol = "protocol",
    }
}

/// A node that was carrying traffic before any test began.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BusyNode {
    pub node: String,
    pub traffic: Traffic,
    pub limit: BitRate,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub device: String,
    /// The greater of the two directions.
    pub rate: BitRate,
    pub window: Seconds,
}

/// Why a test of GPUs, memory, storage or the fabric did not run to its end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Obstacle {
    pub node: Option<String>,
    /// The GPU that was under test.
    #[serde(default)]
    pub device: Option<String>,
    #[serde(rename = "rung")]
    pub category: Category,
    /// Something that the test needs is absent, as opposed to failing or hanging.
    pub is_lack: bool,
    /// What is absent is a GPU.
    #[serde(default)]
    pub lacks_gpu: bool,
    pub detail: String,
}
