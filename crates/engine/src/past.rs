//! What watches have stored: for `watch --since`, for the console, and for a job that failed.

use std::collections::{BTreeSet, HashSet};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use railcheck_model::hostlist::short_name;
use railcheck_model::*;
use railcheck_store::{StoreError, WatchStore};
use railcheck_watch::past;

use crate::{Engine, EngineError};

/// A job fails a timeout after its fault: by default 10 minutes with NCCL, and 30 with Gloo.
const BEFORE_A_FAILURE: SignedDuration = SignedDuration::from_mins(32);
const AFTER_A_FAILURE: SignedDuration = SignedDuration::from_secs(20);
/// Of the samples that are shown with an incident.
const AROUND_AN_INCIDENT: SignedDuration = SignedDuration::from_mins(1);
const MOST_TRACED_NODES: usize = 4;

impl Engine {
    /// If no watch has stored anything, this gives the default, and makes no file.
    fn with_watches<T: Default>(
        &self,
        work: impl FnOnce(&WatchStore) -> Result<T, StoreError>,
    ) -> Result<T, EngineError> {
        let file = self.home.watch_file();
        if !file.exists() {
            return Ok(T::default());
        }
        WatchStore::open(&file).and_then(|store| work(&store)).map_err(|reason| EngineError::History { file, reason })
    }

    /// With no `nodes`, of all that were watched in that time.
    pub fn watch_record(&self, nodes: &[String], span: [Timestamp; 2]) -> Result<WatchRecord, EngineError> {
        let (mut stretches, mut incidents) =
            self.with_watches(|store| Ok((store.stretches(span)?, store.incidents(span)?)))?;
        // A node may have been watched by its whole name, and be asked for by its short one.
        let asked: std::collections::HashMap<&str, &String> =
            nodes.iter().map(|node| (short_name(node), node)).collect();
        if !nodes.is_empty() {
            let exact: HashSet<&String> = nodes.iter().collect();
            for stretch in stretches.iter_mut().filter(|stretch| !exact.contains(&stretch.node)) {
                asked.get(short_name(&stretch.node)).inspect(|name| stretch.node.clone_from(name));
            }
            let is_asked = |node: &String| asked.contains_key(short_name(node));
            incidents.retain_mut(|incident| keep_part(incident, is_asked));
        }
        Ok(past::record(nodes, span, Timestamp::now(), &stretches, incidents))
    }

    /// The newest first, each with only the findings that concern the node.
    pub fn incidents_of_node(&self, node: &str, limit: usize) -> Result<Vec<Incident>, EngineError> {
        let all = self.with_watches(|store| store.incidents([Timestamp::UNIX_EPOCH, Timestamp::MAX]))?;
        let own = |mut incident: Incident| {
            keep_part(&mut incident, |name| short_name(name) == short_name(node)).then_some(incident)
        };
        Ok(past::without_repeats(all.into_iter().filter_map(own).collect()).into_iter().rev().take(limit).collect())
    }

    pub(crate) fn recent_incidents(&self, since: Timestamp) -> Result<Vec<Incident>, EngineError> {
        self.with_watches(|store| store.recent_incidents(since)).map(past::without_repeats)
    }

    pub(crate) fn add_the_past(
        &self,
        nodes: &[String],
        span: [Timestamp; 2],
        evidence: &mut Evidence,
    ) -> Result<(), EngineError> {
        let record = self.watch_record(nodes, span)?;
        let wanted: HashSet<&str> = record.nodes.iter().map(|node| short_name(node)).collect();
        let notes = self.with_watches(|store| {
            let mut summaries = past::Summaries::default();
            store.blocks(false, span, |node| wanted.contains(short_name(node)), |block| summaries.add(&block))?;
            let remarks = store.remarks(span)?.into_iter().map(|(time, text)| past::remark(time, &text));
            Ok(remarks.chain(summaries.notes()).collect::<Vec<Note>>())
        })?;
        evidence.notes.extend(notes);
        evidence.watch = Some(Box::new(record));
        Ok(())
    }

    /// With every value of its first few nodes, from a minute before it to a minute after.
    pub fn incident(&self, id: &str) -> Result<Option<(Incident, Vec<Trace>)>, EngineError> {
        self.with_watches(|store| {
            let Some(incident) = store.incident(id)? else { return Ok(None) };
            let nodes: Vec<String> = incident.node_names().into_iter().take(MOST_TRACED_NODES).collect();
            let span = [incident.start - AROUND_AN_INCIDENT, incident.last_seen + AROUND_AN_INCIDENT];
            let mut blocks = Vec::new();
            store.blocks(true, span, |node| nodes.iter().any(|own| own == node), |block| blocks.push(block))?;
            blocks.sort_by(|a, b| (&a.node, a.start).cmp(&(&b.node, b.start)));
            let mut traces = railcheck_watch::traces(&blocks);
            traces.iter_mut().for_each(|trace| trace.points.retain(|(time, _)| (span[0]..=span[1]).contains(time)));
            Ok(Some((incident, traces)))
        })
    }

    /// Adds the incidents of a job's nodes and minutes; and those under its number, if a file is named by that.
    pub(crate) fn join_incidents(&self, evidence: &mut Evidence, slurm_job: Option<u32>) {
        let now = Timestamp::now();
        let failed_at = failure_time(evidence, now);
        let job = slurm_job.or_else(|| job_in_file_name(evidence)).map(|job| format!("Slurm job {job}"));
        let is_live = evidence.purpose == Purpose::Job;
        let span = match failed_at.or(is_live.then_some(now)) {
            Some(time) => [time - BEFORE_A_FAILURE, time + AFTER_A_FAILURE],
            None if job.is_some() => [Timestamp::UNIX_EPOCH, now],
            None => return,
        };
        let incidents = match self.with_watches(|store| store.incidents(span)) {
            Ok(incidents) => past::without_repeats(incidents),
            Err(error) => return evidence.skipped.push(Skipped::new("the incidents of `watch`", error.to_string())),
        };
        let nodes = if failed_at.is_some() || is_live { nodes_of_job(evidence) } else { BTreeSet::new() };
        let mut record = WatchRecord { since: span[0], until: span[1], failed_at, ..WatchRecord::default() };
        for mut incident in incidents {
            // These say that the watch could not see, and nothing of the job.
            incident.findings.retain(|finding| !["not-watched", "agent-not-started"].contains(&finding.rule.as_str()));
            let is_of_job = job.as_ref().is_some_and(|job| incident.jobs.contains(job));
            if !incident.findings.is_empty()
                && (is_of_job || keep_part(&mut incident, |node| nodes.contains(short_name(node))))
            {
                record.add(incident);
            }
        }
        evidence.watch = (!record.incidents.is_empty()).then(|| Box::new(record));
    }
}

/// Keeps the findings that concern these nodes. False if the incident is none of theirs.
fn keep_part(incident: &mut Incident, is_asked: impl Fn(&String) -> bool) -> bool {
    let is_theirs = |finding: &Finding| {
        let Subject { node, peer, groups, .. } = &finding.subject;
        node.is_none() || !groups.is_empty() || node.iter().chain(peer).any(&is_asked)
    };
    incident.findings.retain(is_theirs);
    !incident.findings.is_empty() && incident.node_names().iter().any(&is_asked)
}

fn nodes_of_job(evidence: &Evidence) -> BTreeSet<String> {
    let of_ranks = evidence.job.iter().flat_map(|job| job.ranks.values()).map(|rank| &rank.node);
    let of_logs = evidence
        .events
        .iter()
        .filter(|_| evidence.purpose != Purpose::Job)
        .flat_map(|event| [&event.node, &event.peer]);
    let all = of_ranks.chain(of_logs).chain(evidence.nccl.iter().map(|log| &log.node)).flatten();
    all.chain(evidence.lost.iter().map(|lost| &lost.node)).map(|node| short_name(node).to_owned()).collect()
}

/// Logs give neither year nor zone. The time is taken to be in this machine's zone, and within the last year.
fn failure_time(evidence: &Evidence, now: Timestamp) -> Option<Timestamp> {
    let ranks = evidence.job.iter().flat_map(|job| job.ranks.values());
    let lines = ranks.flat_map(|rank| {
        [&rank.timeout, &rank.exception, &rank.lost_peer]
            .map(Option::as_ref)
            .into_iter()
            .chain([rank.exit.as_ref().map(|exit| &exit.logged)])
    });
    let of_ranks = lines.flatten().filter_map(|line| line.time.as_ref()).min();
    let of_messages = || {
        evidence
            .events
            .iter()
            .filter(|_| evidence.purpose == Purpose::Explain)
            .filter_map(|event| event.time.as_ref())
            .max()
    };
    let time = of_ranks.or_else(of_messages)?;
    let year = now.to_zoned_datetime(TimeZone::system()).year();
    let in_year = |year: i16| {
        format!("{year}-{time}").parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok()
    };
    [year, year - 1]
        .into_iter()
        .filter_map(in_year)
        .map(|time| time.timestamp())
        .find(|time| *time <= now + SignedDuration::from_hours(24))
}

/// sbatch writes to `slurm-81234.out` by default.
fn job_in_file_name(evidence: &Evidence) -> Option<u32> {
    let number =
        |read: &Recognised| read.file.rsplit('/').next()?.strip_prefix("slurm-")?.strip_suffix(".out")?.parse().ok();
    evidence.read.iter().find_map(number)
}
