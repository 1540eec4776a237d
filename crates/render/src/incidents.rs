//! Incidents as lines of text.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use railcheck_model::{Incident, Judgement};

pub(crate) const INCIDENTS: &str = "Incidents";

/// In this machine's zone, as `--since` takes it.
pub(crate) fn clock(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// Such as "2026-12-26 03:04:05 to 03:04:19 UTC".
pub(crate) fn times(incident: &Incident) -> String {
    let start = clock(incident.start, "%F %T");
    let is_one_day = clock(incident.start, "%F") == clock(incident.last_seen, "%F");
    match incident.end {
        Some(end) if clock(end, "%F %T") == start => clock(end, "%F %T %Z"),
        Some(end) => format!("{start} to {}", clock(end, if is_one_day { "%T %Z" } else { "%F %T %Z" })),
        None => format!("{} and still open", clock(incident.start, "%F %T %Z")),
    }
}

pub(crate) fn during(incident: &Incident) -> String {
    if incident.jobs.is_empty() { String::new() } else { format!(", during {}", incident.jobs.join(", ")) }
}

pub fn incident_line(incident: &Incident) -> String {
    format!("{}: {}, {}{} [{}]", times(incident), incident.verdict, incident.summary, during(incident), incident.id)
}

/// The newest first, since a long list is cut.
pub(crate) fn lines(judgement: &Judgement) -> Vec<String> {
    judgement.incidents.iter().rev().map(incident_line).collect()
}
