//! What a watch has to show: now, and at its end.

use jiff::Timestamp;
use railcheck_model::*;

use crate::clock::Millis;
use crate::node::contact::longest_pause;
use crate::{Output, Watch};

/// A watch may run for months. The store has all; its report's findings stand for all.
const MOST_INCIDENTS: usize = 1000;
const MOST_GAPS: usize = 10_000;
const SHOWN_CLOSED: usize = 20;

/// One that was last seen before the watch began is an earlier watch's to report.
pub(crate) fn add_incident(record: &mut WatchRecord, incident: Incident, started: Timestamp) {
    if incident.last_seen >= started {
        record.add(incident);
        record.incidents.drain(..record.incidents.len().saturating_sub(MOST_INCIDENTS));
    }
}

/// Past the limit, a node's last gap grows over the time between. That claims too little, never too much.
pub(crate) fn add_gap(record: &mut WatchRecord, gap: Gap) {
    let is_full = record.gaps.len() >= MOST_GAPS;
    match record.gaps.iter_mut().rev().find(|known| is_full && known.node == gap.node) {
        Some(last) => last.end = gap.end,
        None => record.gaps.push(gap),
    }
}

impl Watch {
    pub fn view(&self) -> WatchView {
        let verdicts = self.tracker.verdicts();
        let current_since = self.now - longest_pause(self.interval);
        WatchView {
            since: self.clock.wall(self.started),
            now: self.clock.wall(self.now),
            nodes: self.nodes.iter().map(|node| node.view(current_since, self.clock, &verdicts)).collect(),
            open: self.tracker.open_incidents(self.clock),
            closed: self.record.incidents.iter().rev().take(SHOWN_CLOSED).cloned().collect(),
            opened: self.opened.clone(),
            store_failure: self.store_failure.clone(),
        }
    }

    /// Incidents that are open stay so, for the next watch to carry on.
    pub fn finish(&mut self, now: Millis) -> (Output, Evidence) {
        self.now = now;
        self.compare_peers();
        (0..self.nodes.len()).for_each(|place| self.end_block(place));
        self.update_incidents(true, true);
        let (since, until) = (self.clock.wall(self.started), self.clock.wall(now));
        let mut record = WatchRecord { since, until, blind_spots: self.unprobed(), ..self.record.clone() };
        let mut notes = self.notes.clone();
        for incident in self.tracker.open_incidents(self.clock) {
            if incident.last_seen < since {
                notes.push(Note::new(
                    &incident.rule,
                    format!("an earlier watch left this open, and it has not been seen since: {}", incident.summary),
                ));
            }
            add_incident(&mut record, incident, since);
        }
        record.incidents.sort_by_key(|incident| incident.start);
        for node in &self.nodes {
            let last = node.contact.last_sample;
            if last.is_none_or(|last| now - last > longest_pause(self.interval)) {
                add_gap(
                    &mut record,
                    Gap { node: node.name.clone(), start: self.clock.wall(last.unwrap_or(self.started)), end: until },
                );
            }
        }
        notes.extend(self.tally.notes());
        let evidence = Evidence { notes, skipped: self.skipped(), watch: Some(Box::new(record)), ..self.base.clone() };
        (std::mem::take(&mut self.output), evidence)
    }

    fn skipped(&self) -> Vec<Skipped> {
        let of_nodes = self.nodes.iter().flat_map(|node| {
            let failed = node.failed_reads.iter().filter(|read| !read.hides_faults);
            failed.map(|read| Skipped::new(&read.what, &read.why).on(Some(&node.name)))
        });
        let mut skipped: Vec<Skipped> = of_nodes.collect();
        skipped.dedup();
        skipped
    }

    /// Probes were asked for, so their absence is not good.
    fn unprobed(&self) -> Vec<BlindSpot> {
        let unread = |subject: Subject, why: &str| BlindSpot {
            subject,
            what: BlindSpot::PROBES.to_owned(),
            why: why.to_owned(),
        };
        let mut all = Vec::new();
        for mesh in &self.rails {
            let failed = mesh
                .failures()
                .filter(|(adapter, _)| self.nodes[self.places[&adapter.node]].load_of(adapter, self.now).0);
            all.extend(failed.map(|(adapter, why)| unread(adapter.into(), why)));
        }
        if self.sources.contains(&crate::Source::Probes)
            && self.rails.iter().all(|mesh| mesh.judged_until.is_none())
            && all.is_empty()
        {
            let why = if self.rails.is_empty() {
                "no two nodes share a network of the kind that was asked for"
            } else {
                "no two nodes probed for long enough; it takes 10 s"
            };
            all.push(unread(Subject::default(), why));
        }
        all
    }
}
