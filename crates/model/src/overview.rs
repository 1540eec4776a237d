//! The report's views across nodes and across runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PairUnit, PciKind, Verdict};

/// Nodes by checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grid {
    /// Areas of the audit, and categories.
    pub checks: Vec<String>,
    /// Nodes with the same verdicts share a row. The worst come first.
    pub rows: Vec<GridRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GridRow {
    /// A host list.
    pub nodes: String,
    /// Null where a check did not run on them.
    pub verdicts: Vec<Option<Verdict>>,
}

/// A node's GPUs and adapters, with the PCIe switches above them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    pub node: String,
    /// Each comes after its parent.
    pub devices: Vec<Branch>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub address: String,
    /// The address of the switch above; null under the CPU.
    pub parent: Option<String>,
    pub kind: PciKind,
    pub name: Option<String>,
    pub numa_node: Option<u32>,
    /// The PCIe link above it.
    pub link: Option<String>,
    /// The rules of the findings that name it.
    pub faults: Vec<String>,
    /// The worst of those findings; null without one.
    pub verdict: Option<Verdict>,
}

/// A figure to follow from run to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Headline {
    pub name: String,
    pub unit: PairUnit,
    pub value: f64,
    /// Over the nodes, if each has a figure of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    /// Its field speaks of GB/s. `value` is in its `unit` all the same.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub shown_in_bytes: bool,
}

/// A node's figure is that of its worst adapter or device, in the worse direction, with its best partner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    pub worst_node: String,
    pub worst: f64,
    pub p10: f64,
    pub p90: f64,
}
