//! The report that every judging command prints. Its JSON is a public contract: see docs/json.md.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Category, Endpoint, Grading, Matrix, Origin, Point, Seconds, Series, SeriesList, Total, named_enum};

pub const REPORT_SCHEMA: u32 = 1;

/// As a JSON Schema.
pub fn report_schema() -> serde_json::Value {
    schemars::schema_for!(Report).to_value()
}

named_enum! {
    /// Ordered so that the overall verdict is the greatest.
    Verdict { Good = "good", Fair = "fair", Unknown = "unknown", Bad = "bad" }
}

impl Grading {
    pub fn verdict(self, share: f64) -> Verdict {
        if share >= self.good {
            Verdict::Good
        } else if share >= self.fair {
            Verdict::Fair
        } else {
            Verdict::Bad
        }
    }
}

named_enum! {
    Certainty { Shown = "shown", Suspected = "suspected" }
}

named_enum! {
    Direction { Send = "send", Receive = "receive", Both = "both" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub id: String,
    pub command: String,
    pub target: String,
    #[schemars(with = "String")]
    pub started: Timestamp,
    pub elapsed: Seconds,
    /// The run was stopped, and the report covers only what it had by then.
    pub interrupted: bool,
    /// Of the railcheck that wrote it. The first release did not say.
    #[serde(default)]
    pub version: Option<String>,
    /// The command line that started a check or a test, and those that resumed it.
    #[serde(default)]
    pub commands: Vec<String>,
    /// The traffic model, the duration and the like, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

impl From<Judgement> for Report {
    /// Of no run: without an id, a command or a time.
    fn from(judgement: Judgement) -> Self {
        Self {
            schema: crate::REPORT_SCHEMA,
            id: String::new(),
            command: String::new(),
            target: String::new(),
            started: Timestamp::default(),
            elapsed: Seconds(0.0),
            interrupted: false,
            version: None,
            commands: Vec::new(),
            settings: None,
            judgement,
        }
    }
}

/// The part of a report that follows from the evidence alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgement {
    pub verdict: Verdict,
    pub summary: String,
    #[serde(rename = "first_broken_rung")]
    pub first_broken_stage: Option<Category>,
    #[serde(rename = "rungs")]
    pub stages: Vec<StageResult>,
    pub findings: Vec<Finding>,
    /// Those that the site file has silenced, and what follows from them.
    #[serde(default)]
    pub silenced: Vec<Finding>,
    pub notes: Vec<Note>,
    /// The nodes to keep out of jobs, as a host list; None if there are none.
    #[serde(default)]
    pub exclude: Option<String>,
    #[schemars(with = "Vec<Series>")]
    pub series: SeriesList,
    #[serde(default)]
    pub headlines: Vec<crate::Headline>,
    #[serde(default)]
    pub grid: Option<crate::Grid>,
    /// Of the nodes with a faulty device, or else of the first.
    #[serde(default)]
    pub trees: Vec<crate::Tree>,
    #[serde(default)]
    pub ranks: Vec<crate::RankSummary>,
    /// Of a job that failed: the first event, and what followed.
    #[serde(default)]
    pub timeline: Vec<crate::TimelineStep>,
    /// Of `watch`, or those that a stored watch has for a job's nodes and minutes. The oldest is first.
    #[serde(default)]
    pub incidents: Vec<crate::Incident>,
    /// Of `watch`.
    #[serde(default)]
    pub gaps: Vec<crate::Gap>,
    #[serde(default)]
    pub soak: Option<crate::SoakSummary>,
    #[serde(default)]
    pub contract: Option<crate::ContractResult>,
    #[serde(default)]
    pub inventory: Vec<crate::Item>,
    #[serde(default)]
    pub roles: Vec<crate::PortRoles>,
    #[serde(default)]
    pub matrices: Vec<Matrix>,
    #[serde(default)]
    pub totals: Vec<Total>,
    /// For each test of several sizes, the median over its paths.
    #[serde(default)]
    pub sweeps: Vec<Series>,
    #[serde(default)]
    pub mpi: Option<crate::MpiSummary>,
    #[serde(default)]
    pub fabric: Option<crate::FabricSummary>,
    #[serde(default)]
    pub contrasts: Vec<crate::Contrast>,
    /// Of the command that was wrapped.
    #[serde(default)]
    pub command_exit: Option<i32>,
    pub read: Vec<Recognised>,
    #[serde(default)]
    pub comparisons: Vec<Comparison>,
    #[serde(default)]
    pub differences: Vec<Difference>,
    /// Of the highest stage that measured anything.
    pub rounds: u32,
    /// The rules that looked at something, and what came of it.
    #[serde(default)]
    pub assessed: Vec<Coverage>,
    pub skipped: Vec<Skipped>,
}

/// The subjects that one rule looked at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub rule: String,
    pub passed: usize,
    pub failed: usize,
    pub not_assessed: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageResult {
    #[serde(rename = "rung")]
    pub category: Category,
    /// None if the stage did not run.
    pub verdict: Option<Verdict>,
    pub summary: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub rule: String,
    pub verdict: Verdict,
    pub certainty: Certainty,
    pub subject: Subject,
    pub observed: String,
    pub expected: String,
    pub why: String,
    pub next: String,
    /// The heading of the rule's remedy that `next` was written from. It tells apart the faults that one rule finds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    #[serde(rename = "rung")]
    pub category: Option<Category>,
    /// The rule of an earlier finding about the same node that explains this one.
    #[serde(default)]
    pub cause: Option<String>,
    pub origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub figures: Option<Figures>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<When>,
}

impl Finding {
    /// Greater is worse, and of equally bad ones the shown is greater than the suspected.
    pub fn rank(&self) -> (Verdict, bool) {
        (self.verdict, self.certainty == Certainty::Shown)
    }
}

/// The numbers behind a finding's `observed` and `expected`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub observed: f64,
    pub expected: f64,
    pub unit: Unit,
}

named_enum! {
    Unit {
        BitsPerSecond = "bits_per_s", Seconds = "seconds", Bytes = "bytes", Count = "count", Celsius = "celsius",
        Ratio = "ratio", FlopsPerSecond = "flops_per_s",
    }
}

impl When {
    pub fn at(time: Timestamp) -> Self {
        Self { first: time, last: time, count: 1 }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
            count: self.count.saturating_add(other.count),
        }
    }
}

/// The times at which a finding's evidence was seen.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct When {
    #[schemars(with = "String")]
    pub first: Timestamp,
    #[schemars(with = "String")]
    pub last: Timestamp,
    pub count: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub node: Option<String>,
    pub device: Option<String>,
    pub port: Option<u8>,
    pub peer: Option<String>,
    pub direction: Option<Direction>,
    /// Global, of a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// For a fault between groups of nodes, a host list for each. `node` and `peer` are then one pair across it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Of a trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// In a fabric, where `node` and `peer` may be switches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cable: Option<Box<CableEnds>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CableEnds {
    pub guid: Option<String>,
    pub peer_guid: Option<String>,
    pub peer_port: Option<u8>,
}

impl Subject {
    pub fn node(node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..Self::default() }
    }

    pub fn pair(from: &Endpoint, to: &Endpoint) -> Self {
        Self { peer: Some(to.node.clone()), ..from.into() }
    }
}

impl From<&Endpoint> for Subject {
    fn from(endpoint: &Endpoint) -> Self {
        Self { device: endpoint.device.clone(), port: endpoint.port, ..Self::node(&endpoint.node) }
    }
}

/// An assumption, a harmless sign, or what passed and by what sum.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub rule: String,
    pub text: String,
}

impl Note {
    /// In place of a rule's id.
    pub const PASSED: &str = "passed";
    pub const ASSUMPTION: &str = "assumption";
    pub const IMPROVED: &str = "improved";

    pub fn new(rule: &str, text: impl Into<String>) -> Self {
        Self { rule: rule.to_owned(), text: text.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub what: String,
    pub why: String,
    /// The node that it applies to, if not to the whole run.
    pub node: Option<String>,
}

impl Skipped {
    pub fn new(what: impl Into<String>, why: impl Into<String>) -> Self {
        Self { what: what.into(), why: why.into(), node: None }
    }

    pub fn on(self, node: Option<&str>) -> Self {
        Self { node: node.map(str::to_owned), ..self }
    }
}

/// One test in two runs, size by size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub tool: String,
    pub test: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub reference: String,
    pub subject: String,
    pub summary: String,
    pub rows: Vec<ComparedRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComparedRow {
    /// Each is the median of its repeats.
    pub reference: Point,
    pub subject: Point,
    /// How many times as long the subject takes: over 1 is slower.
    pub slowdown: f64,
    pub beyond_noise: bool,
}

/// A version or a setting that two compared runs do not share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub what: String,
    pub reference: Option<String>,
    pub subject: Option<String>,
}

/// A part of the input that `explain` understood.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recognised {
    pub tool: String,
    pub file: String,
    pub lines: [usize; 2],
}
