//! A run that the console starts by the clock.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Schedule {
    pub id: String,
    /// A form's id, and its values. They are read again for each run, under the configuration of that day.
    pub kind: String,
    pub fields: BTreeMap<String, String>,
    /// The time of day, in the server's zone.
    pub at: String,
    /// Such as "sat,sun". It is empty for every day.
    pub days: String,
    pub next: Timestamp,
    pub last_run: Option<String>,
    /// Why it started no run at its last time.
    pub last_problem: Option<String>,
}
