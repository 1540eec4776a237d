//! Collectives that railcheck runs itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bytes, Seconds, named_enum};

named_enum! {
    Collective {
        AllReduce = "all-reduce",
        AllGather = "all-gather",
        AllGatherV = "all-gather-v",
        AllToAll = "all-to-all",
        AllToAllV = "all-to-all-v",
        Broadcast = "broadcast",
        ReduceScatter = "reduce-scatter",
    }
}

impl Collective {
    /// Also by the names of nccl-tests, and by Alibaba's, where an A stands for the V.
    pub fn from_any_name(text: &str) -> Result<Self, crate::ValueError> {
        let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "");
        let wanted = plain(text).strip_suffix('a').map_or(plain(text), |stem| format!("{stem}v"));
        Self::NAMES.iter().find(|name| plain(name) == wanted).unwrap_or(&text).parse()
    }

    /// "all", or names with commas between them.
    pub fn list(text: &str) -> Result<Vec<Self>, crate::ValueError> {
        let names: Vec<&str> = if text == "all" { Self::NAMES.to_vec() } else { text.split(',').collect() };
        let all: std::collections::BTreeSet<Self> =
            names.into_iter().map(Self::from_any_name).collect::<Result<_, _>>()?;
        Ok(all.into_iter().collect())
    }

    /// The one whose traffic a tool's test of this name has. A reduce is a broadcast in reverse.
    pub fn with_traffic_of(test: &str) -> Option<Self> {
        if test == "reduce" { Some(Self::Broadcast) } else { test.parse().ok() }
    }

    pub fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::ReduceScatter)
    }

    pub fn is_uneven(self) -> bool {
        matches!(self, Self::AllGatherV | Self::AllToAllV)
    }

    /// From algorithm bandwidth to bus bandwidth, as nccl-tests defines them.
    pub fn bus_factor(self, ranks: u32) -> f64 {
        let others = f64::from(ranks.saturating_sub(1)) / f64::from(ranks.max(1));
        match self {
            Self::AllReduce => 2.0 * others,
            Self::Broadcast => f64::from(ranks > 1),
            _ => others,
        }
    }
}

named_enum! {
    #[derive(Default)]
    DataType { Int8 = "int8", Int32 = "int32", Int64 = "int64", Float16 = "float16", Bfloat16 = "bfloat16", #[default] Float32 = "float32", Float64 = "float64" }
}

impl DataType {
    /// In bytes.
    pub fn width(self) -> usize {
        match self {
            Self::Int8 => 1,
            Self::Float16 | Self::Bfloat16 => 2,
            Self::Int32 | Self::Float32 => 4,
            Self::Int64 | Self::Float64 => 8,
        }
    }
}

named_enum! {
    #[derive(Default)]
    Library { #[default] Nccl = "nccl", Accl = "accl", Rccl = "rccl", Mpi = "mpi" }
}

/// The library that the ranks really loaded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoadedLibrary {
    pub name: Library,
    pub version: String,
    pub path: Option<String>,
}

impl std::fmt::Display for LoadedLibrary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name {
            Library::Mpi => f.write_str(&self.version),
            name => write!(f, "{} {}", name.name().to_uppercase(), self.version),
        }
    }
}

/// One operation at one size, as the sweep counts it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CollectiveStep {
    pub operation: Collective,
    pub size: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub stage: CollectiveStep,
    /// The size, rounded to whole parts.
    pub bytes: Bytes,
    /// The mean over the calls and the ranks.
    pub seconds: Seconds,
    /// As `Reading::cpu_wait`, of the worst rank and the library's own threads in it.
    #[serde(default)]
    pub cpu_wait: Option<f64>,
    /// The rank that `cpu_wait` is from.
    #[serde(default)]
    pub starved_rank: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_go_by_several_names() {
        let names = ["ALLGatherA", "ALLToALLA", "all_reduce", "alltoallv", "all-to-all"]
            .map(|name| Collective::from_any_name(name).unwrap().name());
        assert_eq!(names, ["all-gather-v", "all-to-all-v", "all-reduce", "all-to-all-v", "all-to-all"]);
        assert!(Collective::from_any_name("gather").is_err());
    }
}
