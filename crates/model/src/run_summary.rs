//! A stored run, as a list shows it.

use jiff::Timestamp;
use serde::Serialize;

use crate::{Headline, Verdict};

/// One line of the history.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub started: Timestamp,
    pub command: String,
    pub cluster: Option<String>,
    pub target: String,
    pub verdict: Verdict,
    pub summary: String,
    pub interrupted: bool,
    pub headlines: Vec<Headline>,
    pub settings: Option<String>,
    /// Why railcheck could not do it, if the console started it.
    pub failure: Option<String>,
    /// The address of the console's form, with the values that started it.
    #[serde(skip)]
    pub form: Option<String>,
    /// In a list of one node's runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<crate::NodeVerdict>,
}
