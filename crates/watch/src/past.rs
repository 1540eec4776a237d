//! A record of some nodes and hours, from what the store holds.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use railcheck_model::{Block, Gap, Incident, Note, Stretch, WatchRecord, seconds_between};

use crate::recorder::summary_of;
use crate::tally::Tally;

/// Seconds. A stretch ends with a sample, and the store lags a running watch by a few.
const UNSEEN: f64 = 3.0;
const LAG: f64 = 10.0;

/// With no `nodes`, it is of all that have samples. The stretches are in the order of their starts.
pub fn record(
    nodes: &[String],
    [since, until]: [Timestamp; 2],
    now: Timestamp,
    stretches: &[Stretch],
    incidents: Vec<Incident>,
) -> WatchRecord {
    let mut by_node: BTreeMap<&str, Vec<&Stretch>> = BTreeMap::new();
    stretches.iter().for_each(|stretch| by_node.entry(&stretch.node).or_default().push(stretch));
    let all = by_node.keys().map(|node| node.to_string()).chain(incidents.iter().flat_map(Incident::node_names));
    let nodes = if nodes.is_empty() { all.collect::<BTreeSet<String>>().into_iter().collect() } else { nodes.to_vec() };
    let mut record = WatchRecord { since, until, ..WatchRecord::default() };
    for node in &nodes {
        let own = by_node.remove(node.as_str()).unwrap_or_default();
        let mut gap = |start: Timestamp, end: Timestamp, least: f64| {
            if seconds_between(start, end).0 > least {
                record.gaps.push(Gap { node: node.clone(), start, end });
            }
        };
        let mut covered = since;
        for stretch in &own {
            gap(covered, stretch.start.min(until), UNSEEN);
            covered = covered.max(stretch.end);
        }
        let is_running = seconds_between(covered, now).0 <= LAG;
        gap(
            covered,
            until,
            if own.is_empty() {
                0.0
            } else if is_running {
                LAG
            } else {
                UNSEEN
            },
        );
    }
    record.nodes = nodes;
    without_repeats(incidents).into_iter().for_each(|incident| record.add(incident));
    record
}

/// Two watches of one node both see its faults.
pub fn without_repeats(incidents: Vec<Incident>) -> Vec<Incident> {
    let mut kept: Vec<Incident> = Vec::new();
    for incident in incidents {
        let watch = |incident: &Incident| incident.id.split('-').next().map(str::to_owned);
        let mut recent = kept.iter().rev().take_while(|known| seconds_between(known.start, incident.start).0 <= UNSEEN);
        let is_same = |known: &Incident| {
            known.rule == incident.rule && known.nodes == incident.nodes && watch(known) != watch(&incident)
        };
        if !recent.any(is_same) {
            kept.push(incident);
        }
    }
    kept
}

/// Sums up summaries, one at a time, since a week has millions.
#[derive(Default)]
pub struct Summaries(Tally);

impl Summaries {
    pub fn add(&mut self, block: &Block) {
        self.0.add(&block.node, &block.layout, &summary_of(block));
    }

    pub fn notes(&self) -> Vec<Note> {
        self.0.notes()
    }
}

/// The note for something that the store or a watch had to say.
pub fn remark(time: Timestamp, text: &str) -> Note {
    Note::new("watch", format!("at {} UTC, {text}", time.strftime("%F %T")))
}
