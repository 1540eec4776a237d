//! How nodes stand now, by the latest run of each check.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Finding, Headline, Incident, Item, Role, Tree, Verdict};

/// What one run says of a node in one check.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CheckResult {
    /// Such as "pcie" or "RDMA bandwidth".
    pub check: String,
    /// Such as an adapter, or "with gpu08".
    pub part: Option<String>,
    pub verdict: Verdict,
    /// The node should stay out of jobs.
    pub exclude: bool,
    /// Of its findings, silenced ones too.
    pub rules: Vec<String>,
}

impl CheckResult {
    /// In place of a check: whether the node answered, and could be graded.
    pub const LAST_RUN: &str = "last run";
    /// In front of the other node, in the part of a pair.
    pub const WITH: &str = "with ";

    pub fn name(&self) -> String {
        self.part.as_ref().map_or(self.check.clone(), |part| format!("{}, {part}", self.check))
    }

    /// It ends the earlier faults of its check, and says nothing more.
    pub fn only_clears(&self) -> bool {
        self.verdict == if self.check == Self::LAST_RUN { Verdict::Good } else { Verdict::Unknown }
    }
}

/// The latest result of a check.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Standing {
    #[serde(flatten)]
    pub result: CheckResult,
    pub run: String,
    pub time: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NodeState {
    pub node: String,
    /// The worst of its checks and its open incidents. None if it is untested.
    pub verdict: Option<Verdict>,
    /// Of the newest evidence for that verdict.
    pub time: Option<Timestamp>,
    pub stale: bool,
    pub exclude: bool,
    /// The rules of its standing findings and open incidents.
    pub rules: Vec<String>,
    /// Its verdict 24 hours ago.
    pub yesterday: Option<Verdict>,
    #[serde(skip)]
    pub standings: Vec<Arc<Standing>>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ClusterState {
    pub nodes: Vec<NodeState>,
    /// Those that are open, or were in the last 24 hours. The oldest is first.
    pub incidents: Vec<Incident>,
}

impl ClusterState {
    /// The far end of a faulty pair, and healthy nodes. Its neighbours come first, since they tend to share its switch.
    pub fn partners_of(&self, place: usize, count: usize) -> Vec<&str> {
        let mut others: Vec<(usize, &NodeState)> = self.nodes.iter().enumerate().collect();
        others.retain(|(other, node)| *other != place && !node.exclude && node.verdict != Some(Verdict::Bad));
        others.sort_by_key(|(other, node)| (node.verdict != Some(Verdict::Good), node.stale, other.abs_diff(place)));
        let parts = self.nodes[place].standings.iter().filter_map(|standing| standing.result.part.as_deref());
        let mut partners: Vec<&str> = parts.filter_map(|part| part.strip_prefix(CheckResult::WITH)).take(1).collect();
        others.retain(|(_, node)| !partners.contains(&node.node.as_str()));
        partners.extend(others.into_iter().take(count).map(|(_, node)| node.node.as_str()));
        partners
    }
}

/// What an audit read of a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    pub inventory: Vec<Item>,
    pub tree: Option<Tree>,
    pub links: Vec<NodeLink>,
    /// The kernel, drivers and settings, by name.
    pub versions: BTreeMap<String, String>,
}

/// An RDMA port, or an IP interface.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeLink {
    pub device: String,
    pub network: String,
    pub state: String,
    pub rate: Option<String>,
    pub mtu: Option<u32>,
    pub role: Option<Role>,
    /// Only a run that sent traffic has found the rails.
    pub rail: Option<String>,
}

/// One figure of a run, for each node.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeFigures {
    /// Its value is the median node's.
    pub headline: Headline,
    pub values: BTreeMap<String, f64>,
}

/// A node's figure in one run, beside those of all its nodes.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OwnFigure {
    pub run: String,
    pub time: Timestamp,
    pub value: f64,
    pub all_nodes: Headline,
}

/// Something that a run stored about a node.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Dated<T> {
    pub run: String,
    pub time: Timestamp,
    #[serde(flatten)]
    pub content: T,
}

/// All that the history has of one node. Each list has its newest entry first.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct NodeRecord {
    /// Of the latest audit.
    pub facts: Option<Dated<NodeFacts>>,
    /// Of the latest audit that read serial numbers and found the rails.
    pub diagnosed: Option<Dated<NodeFacts>>,
    /// Those of its own that still stand.
    pub findings: Vec<Finding>,
    pub figures: Vec<OwnFigure>,
    pub runs: Vec<crate::RunSummary>,
    pub incidents: Vec<Incident>,
}
