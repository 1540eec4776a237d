//! The figures in a report.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{BitRate, Bytes, Direction, Observations, Origin, Protocol, Seconds, Value, named_enum};

/// In JSON, one list. A full mesh has a million series, so those of paths are made as they are needed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SeriesList {
    pub read: Vec<Series>,
    pub measured: Observations,
}

impl SeriesList {
    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Series>> {
        self.read.iter().map(Cow::Borrowed).chain(self.measured.path_series().map(Cow::Owned))
    }
}

impl Serialize for SeriesList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for SeriesList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { read: Vec::deserialize(deserializer)?, measured: Observations::default() })
    }
}

named_enum! {
    #[derive(Default)]
    Memory { #[default] Host = "host", Gpu = "gpu" }
}

/// One table that was read, or one path and test that was measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Series {
    pub tool: String,
    pub test: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub protocol: Option<Protocol>,
    pub from_device: Option<String>,
    pub to_device: Option<String>,
    pub memory: Memory,
    pub bidirectional: bool,
    pub points: Vec<Point>,
    /// What the tool or the paste calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curve: Option<Curve>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<crate::Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<crate::LoadedLibrary>,
}

/// The shape of a table's figures against message size.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Curve {
    /// The time of the smallest messages.
    pub base_seconds: Option<Seconds>,
    /// The rate of the largest messages, and whether it had levelled off by then.
    pub plateau_bits_per_s: Option<BitRate>,
    pub levelled: bool,
    /// The smallest size that reaches half of the plateau.
    pub half_bandwidth_bytes: Option<Bytes>,
    /// Sizes that do worse than the size before them.
    pub dip_bytes: Vec<Bytes>,
    pub ceiling_bits_per_s: Option<BitRate>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Point {
    pub bytes: Option<Bytes>,
    pub bits_per_s: Option<BitRate>,
    pub seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops_per_s: Option<f64>,
    /// Of a collective: its size over its time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub algorithm_bits_per_s: Option<BitRate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retransmits: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_bytes: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
}

named_enum! {
#[derive(Default)]
PairUnit { BitsPerSecond = "bits-per-s", Seconds = "seconds", #[default] Unstated = "unstated" }
}

impl PairUnit {
    pub fn value(self, figure: f64) -> Value {
        match self {
            Self::BitsPerSecond => Value::Rate(BitRate(figure)),
            Self::Seconds => Value::Time(Seconds(figure)),
            Self::Unstated => Value::Number(figure),
        }
    }
}

/// One rail's results between pairs. On a large cluster a row or column stands for several nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Matrix {
    /// Empty for pasted results.
    pub rail: String,
    pub unit: PairUnit,
    /// A host list for each row, and for each column.
    pub from: Vec<String>,
    pub to: Vec<String>,
    /// By row, then column; None where nothing was measured.
    pub cells: Vec<Vec<Option<Cell>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cell {
    /// Of the slowest pair in it.
    pub value: f64,
    /// Against its peers.
    pub slow: bool,
}

/// All that one adapter sent or received while its flows ran together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Total {
    pub node: String,
    pub device: Option<String>,
    pub direction: Direction,
    pub flows: usize,
    pub bits_per_s: BitRate,
    pub ceiling_bits_per_s: Option<BitRate>,
}
