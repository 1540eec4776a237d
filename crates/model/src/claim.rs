//! What the prose of a paste says about the hardware.

use serde::{Deserialize, Serialize};

use crate::{LinkLayer, LinkRate, Origin, PcieLink};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub claim: Claim,
    /// The words that say it.
    pub quote: String,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Claim {
    Link(LinkRate),
    /// A card's name, which gives only the fastest port that such a card can have.
    CardUpTo(LinkRate),
    Layer(LinkLayer),
    Pcie(PcieLink),
    Nics(u32),
    /// Both ports of one card are in use.
    BothPorts,
    Ranks(u32),
    Nodes(u32),
    /// The nodes of the job itself, as opposed to those of the cluster.
    JobNodes(u32),
    Gpu(String),
    Topic(Topic),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// The writer says that something is slow.
    Slowness,
    Rdma,
    Efa,
    Mvapich,
    Mpi,
    Nccl,
    RelayErrors,
}
