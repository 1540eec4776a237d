//! One result, whether railcheck measured it or read it in a tool's output.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    BitRate, Bytes, Category, Conditions, Endpoint, Failure, GpuMapping, Metric, Point, Seconds, Source, is_default,
};

/// A row of a table, one flow of a round, one size of a collective, or one copy. Those of one test share their
/// conditions and their source, so that a full mesh stays small.
#[derive(Debug, Clone, PartialEq)]
pub struct Observation {
    pub subject: Target,
    pub metric: Metric,
    pub value: Value,
    /// Of one message or copy.
    pub size: Option<Bytes>,
    pub details: Option<Box<Details>>,
    pub conditions: Arc<Conditions>,
    pub source: Arc<Source>,
    /// When the test ended. A tool's output seldom says.
    pub time: Option<Timestamp>,
}

/// What was measured.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    /// Data flowed from the first to the second. For RDMA read, the second is the end that asked for it.
    Path(Arc<Endpoint>, Arc<Endpoint>),
    /// The nodes of one job, in the order of their ranks.
    Group(Arc<Vec<String>>),
    /// One device, or as much of one end as a tool's output names.
    Place(Arc<Place>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub node: Option<String>,
    pub device: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Value {
    /// Payload that arrived.
    Rate(BitRate),
    /// For latency the median, one way unless the conditions say `round_trip`.
    Time(Seconds),
    /// Its source gives no unit.
    Number(f64),
    /// The test worked, and has no figure.
    Done,
    Failed(Box<Failure>),
}

/// What a test noted beside its value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// Where the value is not the rate.
    #[serde(skip_serializing_if = "is_default")]
    pub rate: Option<BitRate>,
    /// Where the value is not the time.
    #[serde(skip_serializing_if = "is_default")]
    pub time: Option<Seconds>,
    #[serde(skip_serializing_if = "is_default")]
    pub tail: Option<Tail>,
    /// The MTU that the two ends agreed on: the RDMA MTU, or for TCP the IP one.
    #[serde(skip_serializing_if = "is_default")]
    pub mtu: Option<u32>,
    /// The largest IP packet that crossed.
    #[serde(skip_serializing_if = "is_default")]
    pub path_mtu: Option<u32>,
    /// The share of datagrams that never arrived.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: Option<f32>,
    #[serde(skip_serializing_if = "is_default")]
    pub retransmits: Option<u64>,
    /// The share of the time that the busiest thread ran or waited for a core, rather than for the network.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_share: Option<f32>,
    /// The share of the time that a thread was ready to run and had no core.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_wait: Option<f32>,
    /// The place, among the subject's nodes, of the one that waited so.
    #[serde(skip_serializing_if = "is_default")]
    pub starved: Option<u32>,
    /// Bytes that were compared with what was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub verified: Option<Bytes>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_mapping: Option<GpuMapping>,
    /// The size that a collective was asked for, before it was rounded to whole parts.
    #[serde(skip_serializing_if = "is_default")]
    pub asked_size: Option<Bytes>,
    /// A collective's bus bandwidth with one buffer for input and output.
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: Option<BitRate>,
}

/// The slow end of a latency's distribution.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tail {
    pub p99: Seconds,
    pub max: Seconds,
    pub samples: u64,
}

impl Target {
    pub fn place(node: Option<String>, device: Option<String>) -> Self {
        Self::Place(Arc::new(Place { node, device }))
    }

    pub fn nodes(&self) -> Vec<&str> {
        match self {
            Self::Path(from, to) => vec![&from.node, &to.node],
            Self::Group(nodes) => nodes.iter().map(String::as_str).collect(),
            Self::Place(place) => place.node.as_deref().into_iter().collect(),
        }
    }

    /// The node and the device that the data started from.
    pub fn start(&self) -> Place {
        match self {
            Self::Path(from, _) => Place { node: Some(from.node.clone()), device: from.device.clone() },
            Self::Group(_) => Place::default(),
            Self::Place(place) => Place::clone(place),
        }
    }
}

impl Observation {
    pub fn rate(&self) -> Option<BitRate> {
        if let Value::Rate(rate) = self.value { Some(rate) } else { self.detail(|details| details.rate) }
    }

    pub fn seconds(&self) -> Option<Seconds> {
        if let Value::Time(time) = self.value { Some(time) } else { self.detail(|details| details.time) }
    }

    pub fn flops(&self) -> Option<f64> {
        if let (Metric::Compute, Value::Number(rate)) = (self.metric, &self.value) { Some(*rate) } else { None }
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Value::Failed(failure) = &self.value { Some(failure) } else { None }
    }

    pub fn worked(&self) -> bool {
        self.failure().is_none()
    }

    pub fn detail<T>(&self, pick: impl FnOnce(&Details) -> Option<T>) -> Option<T> {
        pick(self.details.as_deref()?)
    }

    pub fn is_live(&self) -> bool {
        *self.source == Source::Live
    }

    /// Whether it is a cell of a pasted matrix of copies. Its ends have an empty node if the paste names none.
    pub fn is_pasted_copy(&self) -> bool {
        matches!(self.metric, Metric::HostToDevice | Metric::DeviceToHost | Metric::PeerCopy) && !self.is_live()
    }

    /// The share of the time that the test had no core; 0 where that is not known.
    pub fn cpu_wait(&self) -> f64 {
        self.detail(|details| details.cpu_wait).map_or(0.0, f64::from)
    }

    /// The node on which it waited for a core.
    pub fn starved_node(&self) -> Option<&str> {
        self.subject.nodes().get(self.detail(|details| details.starved).unwrap_or(0) as usize).copied()
    }

    pub fn category(&self) -> Category {
        if self.conditions.job.mpi_pair.is_some() { Category::Mpi } else { self.metric.category() }
    }

    /// As a report shows it.
    pub fn point(&self) -> Point {
        let tail = self.detail(|details| details.tail);
        Point {
            bytes: self.size,
            bits_per_s: self.rate(),
            seconds: self.seconds(),
            flops_per_s: self.flops(),
            p99_seconds: tail.map(|tail| tail.p99),
            max_seconds: tail.map(|tail| tail.max),
            retransmits: self.detail(|details| details.retransmits),
            verified_bytes: self.detail(|details| details.verified),
            ..Point::default()
        }
    }
}
