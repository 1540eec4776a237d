//! What a test will do, and how long that takes.

use serde::Serialize;

use crate::{Bytes, Model, Seconds, Skipped, TestKind, Via};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Plan {
    pub command: String,
    pub target: String,
    /// None for this machine.
    pub via: Option<Via>,
    pub nodes: usize,
    /// The number that `seconds` assumes. The real one is known only once the nodes have been read.
    pub rails: usize,
    pub steps: Vec<Step>,
    /// At most, without starting the agents.
    pub seconds: Seconds,
    pub budget: Option<Seconds>,
    /// With the changes of partners. `seconds` includes it.
    pub soak: Option<Seconds>,
    /// What the model or the budget leaves out.
    pub skipped: Vec<Skipped>,
    #[serde(skip)]
    pub cut_by_budget: bool,
}

/// One test on one rail.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Step {
    #[serde(rename = "rung")]
    pub test: TestKind,
    pub model: Model,
    /// At most, retests aside.
    pub rounds: usize,
    /// The most rounds that follow, if something is slow.
    pub retests: usize,
    /// Pairs that are tested at once.
    pub pairs: usize,
    /// Of one measurement.
    pub duration: Seconds,
    /// The sizes of a sweep, below the main one.
    pub sweep_bytes: Vec<Bytes>,
    pub seconds: Seconds,
}
