//! Incidents, and what a watch knows of its time. Their JSON is a public contract: see docs/json.md.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Endpoint, Finding, Rail, Seconds, Subject, Verdict, When, hostlist, named_enum};

/// One fault, from its first sign until it has cleared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub id: String,
    /// Of the first finding.
    pub verdict: Verdict,
    pub rule: String,
    pub summary: String,
    /// A host list. It is empty for a cable between switches.
    pub nodes: String,
    #[schemars(with = "String")]
    pub start: Timestamp,
    /// When the fault was last seen.
    #[schemars(with = "String")]
    pub last_seen: Timestamp,
    /// The same, once it has cleared; null until then.
    #[schemars(with = "Option<String>")]
    pub end: Option<Timestamp>,
    /// One for each subject, the worst first.
    pub findings: Vec<Finding>,
    /// Other signs of the same fault.
    pub related: Vec<Finding>,
    /// What was running on its nodes, such as "Slurm job 81234" or "pod train/worker-3".
    pub jobs: Vec<String>,
    pub timeline: Vec<IncidentStep>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentStep {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub text: String,
}

impl Incident {
    pub fn node_names(&self) -> Vec<String> {
        hostlist::expand(&self.nodes).unwrap_or_default()
    }

    pub fn overlaps(&self, since: Timestamp, until: Timestamp) -> bool {
        self.start <= until && since <= self.last_seen
    }
}

named_enum! {
    IncidentEvent { Opened = "opened", Worsened = "worsened", Closed = "closed" }
}

/// What `--notify` gets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Notice {
    pub schema: u32,
    pub event: IncidentEvent,
    #[serde(flatten)]
    pub incident: Incident,
}

/// A time for which there is no sample.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub node: String,
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[schemars(with = "String")]
    pub end: Timestamp,
}

/// What was seen of some nodes in a span of time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchRecord {
    pub since: Timestamp,
    pub until: Timestamp,
    pub nodes: Vec<String>,
    /// The oldest first. A long watch lists only the newest, but `findings` stands for all.
    pub incidents: Vec<Incident>,
    /// One for each rule and subject.
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    pub blind_spots: Vec<BlindSpot>,
    /// Of the job that the incidents were looked up for.
    pub failed_at: Option<Timestamp>,
}

impl WatchRecord {
    pub fn add(&mut self, incident: Incident) {
        for finding in &incident.findings {
            let is_alike = |known: &&mut Finding| known.rule == finding.rule && known.subject == finding.subject;
            let Some(known) = self.findings.iter_mut().find(is_alike) else {
                self.findings.push(finding.clone());
                continue;
            };
            let when = known.when.into_iter().chain(finding.when).reduce(When::and);
            if finding.rank() >= known.rank() {
                known.clone_from(finding);
            }
            known.when = when;
        }
        self.incidents.push(incident);
    }
}

/// Something that a watch should read, and can't.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlindSpot {
    pub subject: Subject,
    pub what: String,
    pub why: String,
}

impl BlindSpot {
    /// As `what`.
    pub const PROBES: &str = "probes";
}

/// What only a watch can see. Rules turn it into the findings of an incident, and it is not stored.
#[derive(Debug, Clone, PartialEq)]
pub enum Symptom {
    /// `is_widespread` if most nodes fell silent together.
    Silent {
        node: String,
        detail: String,
        is_widespread: bool,
    },
    /// A node answers again.
    Returned {
        node: String,
        after: Seconds,
        absence: Absence,
    },
    Unread(BlindSpot),
    /// Received light, in dBm. `since` is the time since it was at its best.
    Light {
        adapter: Endpoint,
        best: f64,
        now: f64,
        since: Seconds,
    },
    /// The bit error rate before correction.
    Corrections {
        adapter: Endpoint,
        best: f64,
        now: f64,
        since: Seconds,
    },
    Probes {
        trouble: PathTrouble,
        rail: Rail,
        paths: Vec<ProbedPath>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Rebooted,
    /// Its agent went on sampling, and has handed that in.
    CutOff,
    Unexplained,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathTrouble {
    Loss,
    Delay,
    /// No probe has ever arrived.
    Blocked,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ProbedPath {
    /// Places among the rail's members.
    pub from: usize,
    pub to: usize,
    /// None on a healthy path.
    pub fault: Option<PathFault>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PathFault {
    /// The share that was lost, or the round trip in seconds.
    pub observed: f64,
    pub usual: f64,
}

/// What `watch` is to do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchOptions {
    /// None goes on until it is stopped.
    pub duration: Option<Seconds>,
    pub interval: Option<Seconds>,
    pub probe: bool,
    pub fabric_interval: Option<Seconds>,
    /// With it, the stored past is read, and no node is contacted.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl WatchOptions {
    pub fn interval(&self) -> Seconds {
        self.interval.unwrap_or(Seconds(1.0))
    }
}

/// Such as "45 s", "3 min 20 s" or "8 h 5 min".
pub fn span_text(span: Seconds) -> String {
    let seconds = span.0.round().max(0.0) as u64;
    let (large, small) = match seconds {
        0..120 => return format!("{seconds} s"),
        120..3600 => ((seconds / 60, "min"), (seconds % 60, "s")),
        3600..172_800 => ((seconds / 3600, "h"), (seconds / 60 % 60, "min")),
        _ => ((seconds / 86_400, "days"), (seconds / 3600 % 24, "h")),
    };
    if small.0 == 0 {
        format!("{} {}", large.0, large.1)
    } else {
        format!("{} {} {} {}", large.0, large.1, small.0, small.1)
    }
}

pub fn seconds_between(start: Timestamp, end: Timestamp) -> Seconds {
    Seconds(end.duration_since(start).as_secs_f64())
}
