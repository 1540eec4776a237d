//! What a cluster has to reach to be accepted, and how it did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BitRate, Collective, Library, Seconds, Text, named_enum};

/// The table `contract` of the site file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Contract {
    /// The least, for each adapter and each direction.
    pub rail_bandwidth: Option<Text<BitRate>>,
    /// The most, for the median of any pair.
    pub latency: Option<Text<Seconds>>,
    /// Under load, without an error.
    pub soak: Option<Text<Seconds>>,
    #[serde(rename = "collective")]
    pub collectives: Vec<CollectiveTerm>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CollectiveTerm {
    #[serde(rename = "op")]
    pub operation: Collective,
    /// The size of each group.
    #[serde(rename = "nodes")]
    pub node_count: std::num::NonZeroUsize,
    pub bus_bandwidth: Text<BitRate>,
    #[serde(default)]
    pub library: Library,
}

named_enum! {
    /// Ordered so that the whole is the greatest of its parts.
    Acceptance { Pass = "pass", Untested = "untested", Fail = "fail" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContractResult {
    pub outcome: Acceptance,
    pub lines: Vec<ContractLine>,
    /// Nodes with the same outcomes share a row. The worst come first.
    pub nodes: Vec<ContractRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContractLine {
    pub what: String,
    pub limit: String,
    pub outcome: Acceptance,
    /// The worst figure, and whose it is.
    pub worst: Option<String>,
    /// Each is a host list.
    pub passed: String,
    pub failed: String,
    pub untested: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContractRow {
    /// A host list.
    pub nodes: String,
    /// One for each line.
    pub outcomes: Vec<Acceptance>,
}
