//! What railcheck's own tests measured, or why they could not.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BitRate, Bytes, Seconds, named_enum};

named_enum! {
    Protocol { Rdma = "rdma", Tcp = "tcp" }
}

impl Protocol {
    pub fn title(self) -> &'static str {
        match self {
            Self::Rdma => "RDMA",
            Self::Tcp => "TCP",
        }
    }

    /// Whether an endpoint is a verbs device and port.
    pub fn uses_verbs(self) -> bool {
        match self {
            Self::Rdma => true,
            Self::Tcp => false,
        }
    }

    /// Whether an endpoint is an IP interface of the kernel.
    pub fn uses_interfaces(self) -> bool {
        match self {
            Self::Rdma => false,
            Self::Tcp => true,
        }
    }

    /// Whether its engine can keep its buffers in a GPU, as `--gdr` asks.
    pub fn reaches_gpu_memory(self) -> bool {
        match self {
            Self::Rdma => true,
            Self::Tcp => false,
        }
    }
}

named_enum! {
    #[derive(Default)]
    Operation { #[default] Write = "write", Read = "read", Send = "send" }
}

/// One adapter of one node: an RDMA device and port, or an IP interface.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    pub node: String,
    pub device: Option<String>,
    pub port: Option<u8>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node)?;
        if let Some(device) = &self.device {
            write!(f, ":{device}")?;
        }
        match self.port {
            Some(port @ 2..) => write!(f, "/{port}"),
            _ => Ok(()),
        }
    }
}

/// Adapters, one a node, that are tested against each other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rail {
    pub protocol: Protocol,
    pub name: String,
    pub members: Vec<Endpoint>,
    /// The members are in different IP subnets, so it is only a guess that they can reach each other.
    pub guessed: bool,
    /// TCP that stands in for RDMA on a cluster that has some. The stated hardware is not this rail's.
    pub fallback: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Measured(Reading),
    Failed(Failure),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// Payload that arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<BitRate>,
    /// The same in bits, for each whole second.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub each_second: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<Latency>,
    /// The MTU that the two ends agreed on: the RDMA MTU, or for TCP the IP one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u32>,
    /// The largest IP packet that crossed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_mtu: Option<u32>,
    /// The share of small probes that never arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retransmits: Option<u64>,
    /// The share of the time that the busiest thread ran or waited for a core, rather than for the network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_share: Option<f64>,
    /// The share of the time that the worst thread wanted a core and had none: run-queue wait, cgroup throttling and
    /// steal time. An end whose CPU takes no part, such as the target of RDMA writes, is not counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_wait: Option<f64>,
    /// The end that `cpu_wait` is from, however small it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starved_end: Option<End>,
    /// Bytes that were compared with what was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_mapping: Option<GpuMapping>,
}

named_enum! {
    /// How an adapter was given a GPU's memory.
    GpuMapping { DmaBuf = "dma-buf", PeerMemory = "peermem" }
}

impl Reading {
    /// Marks it as what this end saw.
    pub fn at(self, end: End) -> Self {
        Self { starved_end: self.cpu_wait.and(Some(end)), ..self }
    }

    /// Joins what the two ends of a test saw.
    pub fn merge(self, other: Self) -> Self {
        let starved = if other.cpu_wait > self.cpu_wait { &other } else { &self };
        Self {
            cpu_wait: starved.cpu_wait,
            starved_end: starved.starved_end,
            rate: self.rate.or(other.rate),
            latency: self.latency.or(other.latency),
            mtu: self.mtu.or(other.mtu),
            path_mtu: self.path_mtu.or(other.path_mtu),
            lost: self.lost.or(other.lost),
            retransmits: self.retransmits.or(other.retransmits),
            cpu_share: self.cpu_share.into_iter().chain(other.cpu_share).reduce(f64::max),
            verified: self.verified.or(other.verified),
            gpu_mapping: self.gpu_mapping.max(other.gpu_mapping),
            each_second: if self.each_second.is_empty() { other.each_second } else { self.each_second },
        }
    }
}

/// One way, which is half a round trip; but the whole round trip for RDMA read.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub median: Seconds,
    pub p99: Seconds,
    pub max: Seconds,
    pub samples: u64,
}

named_enum! {
    #[derive(Default)]
    End { #[default] From = "from", To = "to" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub end: End,
    pub detail: String,
}

impl Failure {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, end: End::default(), detail: detail.into() }
    }

    pub fn at(self, end: End) -> Self {
        Self { end, ..self }
    }
}

named_enum! {
    Cause {
        /// libibverbs is missing, or does not list or open the device.
        VerbsUnusable = "verbs-unusable",
        NoReliableConnection = "no-reliable-connection",
        PortDown = "port-down",
        GidWrong = "gid-wrong",
        PartitionMissing = "partition-missing",
        MemoryNotLocked = "memory-not-locked",
        /// No buffer could be had in a GPU, or the adapter could not map it.
        GpuMemory = "gpu-memory",
        /// The test could not be set up, for a reason that says nothing about the network.
        Setup = "setup",
        NoAnswer = "no-answer",
        RetryExceeded = "retry-exceeded",
        LargePacketsLost = "large-packets-lost",
        Protection = "protection",
        DeviceError = "device-error",
        Corrupt = "corrupt",
        /// An agent stopped answering; `Evidence::lost` has the reason.
        NodeLost = "node-lost",
        /// Some ranks never came back from a call.
        Hung = "hung",
        /// A collective library returned an error.
        LibraryError = "library-error",
        /// A tool's output has no figure where one belongs.
        NoResult = "no-result",
    }
}

impl Cause {
    /// Whether the end that reported it would fail alike with any partner.
    pub fn is_local(self) -> bool {
        use Cause::*;
        matches!(self, VerbsUnusable | NoReliableConnection | PortDown | GidWrong | PartitionMissing | MemoryNotLocked)
    }

    /// Whether it shows that the path does not carry traffic.
    pub fn is_unreachable(self) -> bool {
        matches!(self, Self::NoAnswer | Self::RetryExceeded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_that_waited_longer_for_a_core_is_named() {
        let waited = |cpu_wait, end| Reading { cpu_wait, ..Reading::default() }.at(end);
        for (from, to, expected) in [
            (Some(0.1), Some(0.6), (Some(0.6), Some(End::To))),
            (Some(0.0), None, (Some(0.0), Some(End::From))),
            (None, None, (None, None)),
        ] {
            let one_way = waited(from, End::From).merge(waited(to, End::To));
            assert_eq!((one_way.cpu_wait, one_way.starved_end), expected);
            assert_eq!(waited(to, End::To).merge(waited(from, End::From)), one_way);
        }
    }
}
