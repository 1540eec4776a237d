//! Samples to incidents. Nothing here does I/O or reads a clock, so a week can be played in a test.

mod clock;
mod fabric;
mod mesh;
mod node;
pub mod past;
mod recorder;
mod report;
mod tally;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use railcheck_model::*;
use railcheck_rules::watch::Look;

pub use clock::Millis;
use clock::{Clock, MINUTE, SECOND, seconds};
use mesh::RailMesh;
use node::contact::longest_pause;
use node::{Court, Node};
pub use recorder::traces;
use tally::Tally;
use tracker::{Place, Saved, Sighting, Source, Tracker, Witness};

/// What a `kill -9` can lose of the record of which times were covered.
const STORE_EVERY: Millis = 5 * SECOND;
/// Holding all nodes' ports against each other takes a large cluster tens of milliseconds.
const PEERS_EVERY: Millis = 3 * SECOND;

pub struct Settings {
    /// The run's id, which its incidents' ids start with.
    pub id: String,
    pub interval: Millis,
    pub clear_after: Millis,
    pub probes: bool,
    pub sweeps: bool,
    /// The site file, and what else holds for all evidence.
    pub base: Evidence,
}

/// What a tick gives to store, and then to announce.
#[derive(Default)]
pub struct Output {
    pub entries: Vec<WatchEntry>,
    pub notices: Vec<Notice>,
}

pub struct Watch {
    base: Evidence,
    interval: Millis,
    sources: Vec<Source>,
    clock: Clock,
    started: Millis,
    now: Millis,
    nodes: Vec<Node>,
    places: HashMap<String, usize>,
    tracker: Tracker,
    rails: Vec<RailMesh>,
    /// The nodes whose peers' addresses have changed.
    outdated_probers: BTreeSet<usize>,
    swept_until: Option<Millis>,
    stored_at: Millis,
    peers_at: Millis,
    output: Output,
    /// The incidents that have closed, and the gaps.
    record: WatchRecord,
    tally: Tally,
    opened: BTreeMap<(String, String), u64>,
    notes: Vec<Note>,
    pub store_failure: Option<String>,
}

impl Watch {
    /// `now` counts from 1970, and from here on must never jump.
    pub fn new(names: &[String], settings: Settings, now: Millis) -> Self {
        let Settings { id, interval, clear_after, probes, sweeps, base } = settings;
        let optional = [(probes, Source::Probes), (sweeps, Source::Fabric)]
            .into_iter()
            .filter_map(|(is_on, source)| is_on.then_some(source));
        Self {
            nodes: names.iter().map(|name| Node::new(name, base.site.as_ref())).collect(),
            places: names.iter().cloned().zip(0..).collect(),
            tracker: Tracker::new(&id, clear_after),
            sources: [Source::Readings, Source::Messages, Source::Contact].into_iter().chain(optional).collect(),
            record: WatchRecord { nodes: names.to_vec(), ..WatchRecord::default() },
            base,
            interval,
            clock: Clock::default(),
            started: now,
            now,
            rails: Vec::new(),
            outdated_probers: BTreeSet::new(),
            swept_until: None,
            stored_at: now,
            peers_at: now,
            output: Output::default(),
            tally: Tally::default(),
            opened: BTreeMap::new(),
            notes: Vec::new(),
            store_failure: None,
        }
    }

    /// Carries on an incident that an earlier watch left open. False if this one could not see it clear.
    pub fn inherit(&mut self, id: &str, saved: &str) -> bool {
        let can_see = |seen: &Sighting| {
            self.sources.contains(&seen.source) && seen.nodes.iter().all(|node| self.places.contains_key(node))
        };
        let Ok(saved) = serde_json::from_str::<Saved>(saved) else { return false };
        if saved.signs.iter().all(|sign| can_see(&sign.seen)) {
            self.tracker.inherit(id, saved);
            return true;
        }
        let mut seen = saved.signs.iter().map(|sign| &sign.seen);
        if let Some(seen) = seen.find(|seen| seen.nodes.iter().any(|node| self.places.contains_key(node))) {
            let (rule, nodes) = (&seen.finding.rule, hostlist::fold(&seen.nodes));
            let text =
                format!("an earlier watch left {rule} open on {nodes}; this one lacks its nodes, probes or sweeps");
            self.notes.push(Note::new(rule, text));
        }
        false
    }

    /// Call it after `inherit`.
    pub fn remember(&mut self, node: &str, document: &str) {
        if let Some(&place) = self.places.get(node) {
            self.nodes[place].remember(document, &self.tracker, self.now);
        }
    }

    pub fn receive(&mut self, place: usize, batch: Batch, now: Millis) {
        self.nodes[place].greet(&batch, now);
        let has_caught_up = batch
            .samples
            .last()
            .is_some_and(|last| batch.uptime.saturating_sub(last.uptime) <= longest_pause(self.interval));
        for sample in batch.samples {
            if let Some(at) = self.nodes[place].time_of(&sample) {
                self.take_sample(place, sample, at.min(now));
            }
        }
        if has_caught_up {
            self.end_absence(place, now);
        }
    }

    fn take_sample(&mut self, place: usize, mut sample: Sample, at: Millis) {
        let last = self.nodes[place].contact.last_sample;
        let has_gap = last.is_none_or(|last| at - last > longest_pause(self.interval));
        if has_gap || sample.inventory.is_some() || self.nodes[place].recorder.is_due(at) {
            self.end_block(place);
        }
        if has_gap {
            self.note_gap(place, at);
        }
        if let Some(inventory) = &mut sample.inventory {
            self.nodes[place].take_inventory(std::mem::take(inventory), self.base.site.as_ref(), at);
        }
        let probes = std::mem::take(&mut sample.probes);
        probes.iter().for_each(|counts| self.record_probes(place, counts, at));
        self.nodes[place].take_sample(&sample, at, &mut Court { base: &self.base, tracker: &mut self.tracker });
        // By now a driver's slower values have been read too.
        if self.nodes[place].samples == 2 {
            self.store_memory(place);
        }
        for counts in probes {
            let Some(rail) = self.rails.get_mut(counts.rail) else { continue };
            let Some(load) =
                rail.endpoint_of(place).map(|adapter| self.nodes[place].load_of(adapter, at - 2 * self.interval))
            else {
                continue;
            };
            if rail.add(place, counts, [last.filter(|_| !has_gap).unwrap_or(at), at], load) {
                self.outdated_probers.extend(rail.peers(place).map(|(peer, _)| peer));
            }
        }
    }

    fn record_probes(&mut self, place: usize, counts: &ProbeCounts, at: Millis) {
        let Some(adapter) = self.rails.get(counts.rail).and_then(|rail| rail.endpoint_of(place)) else { return };
        let part = Part::new(PartKind::Probe, adapter.device.as_deref().unwrap_or_default(), adapter.port);
        let first = self.nodes[place].probe_channels(&part).unwrap_or_else(|| {
            self.end_block(place);
            self.nodes[place].add_probe_channels(&part, at)
        });
        self.nodes[place].record_probes(first, counts, at);
    }

    fn end_block(&mut self, place: usize) {
        let node = &mut self.nodes[place];
        let summary = node.recorder.end_block(&node.name, self.clock);
        self.tally.add(&node.name, &node.layout, &summary);
        self.store_memory(place);
    }

    fn store_memory(&mut self, place: usize) {
        let node = &self.nodes[place];
        let document = node.memory(self.clock.offset());
        self.output.entries.extend(document.map(|document| WatchEntry::Memory { node: node.name.clone(), document }));
    }

    /// Samples resume at this time.
    fn note_gap(&mut self, place: usize, at: Millis) {
        self.output.entries.extend(self.stretch_of(&self.nodes[place]));
        let Node { name, contact, .. } = &mut self.nodes[place];
        // The time that an agent takes to start is no gap.
        if let Some(start) = contact.last_sample.or(contact.away_since.map(|_| self.started)) {
            report::add_gap(
                &mut self.record,
                Gap { node: name.clone(), start: self.clock.wall(start), end: self.clock.wall(at) },
            );
            contact.absence.get_or_insert(Absence::Unexplained);
        }
        contact.stretch = (contact.stretch.0 + 1, at);
    }

    fn stretch_of(&self, node: &Node) -> Option<WatchEntry> {
        let (number, start) = node.contact.stretch;
        // A sample stands for the time until the next.
        let end = self.clock.wall(node.contact.last_sample? + self.interval);
        Some(WatchEntry::Stretch(Stretch { node: node.name.clone(), number, start: self.clock.wall(start), end }))
    }

    fn end_absence(&mut self, place: usize, now: Millis) {
        let node = &mut self.nodes[place];
        if let Some((symptom, span)) = node.contact.end_absence(&node.name, now) {
            let is_reboot = matches!(symptom, Symptom::Returned { absence: Absence::Rebooted, .. });
            node.recorder.keep_detail_around(now);
            for finding in Look::Contact.findings(&Evidence { symptoms: vec![symptom], ..self.base.clone() }) {
                self.tracker.end_absence(Sighting { is_reboot, ..node.sighting(Source::Contact, finding) }, span);
            }
        }
        if node.contact.stretch.0 == 1 {
            // An earlier watch may have left it as silent.
            self.tracker.set_states(&node.name, Source::Contact, Vec::new(), now);
        }
    }

    /// Its agent was lost, or could not be started.
    pub fn lose(&mut self, place: usize, loss: Loss, had_started: bool) {
        self.nodes[place].contact.lose(loss, had_started);
    }

    /// Whether each node has given a sample, or has failed to start.
    pub fn is_under_way(&self) -> bool {
        self.nodes.iter().all(|node| node.contact.is_settled())
    }

    pub fn set_rails(&mut self, rails: Vec<Rail>) {
        let mut old = std::mem::take(&mut self.rails);
        for rail in rails {
            let nodes = rail.members.iter().filter_map(|member| self.places.get(&member.node).copied()).collect();
            let kept = old.iter().position(|known| known.rail == rail).map(|known| old.remove(known));
            self.rails.push(kept.unwrap_or_else(|| RailMesh::new(rail, nodes)));
        }
        self.outdated_probers.extend(0..self.nodes.len());
    }

    pub fn take_outdated_probers(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.outdated_probers)
    }

    /// Those of a node on a rail, whose addresses are known.
    pub fn probe_peers(&self, rail: usize, place: usize) -> Vec<(usize, ProbeAddress)> {
        self.rails[rail].peers(place).filter_map(|(peer, address)| Some((peer, address?))).collect()
    }

    /// Call it once a second.
    pub fn tick(&mut self, now: Millis, wall: Timestamp) -> Output {
        self.now = now;
        if let Some(jump) = self.clock.follow(now, wall) {
            let way = if jump > 0 { "forward" } else { "back" };
            self.remark(format!(
                "this machine's clock was set {way} by {}; earlier times may be off by that",
                span_text(seconds(jump.abs()))
            ));
        }
        self.find_silent_nodes();
        if now - self.peers_at >= PEERS_EVERY || self.peers_at == self.started {
            self.compare_peers();
        }
        for rail in &mut self.rails {
            rail.judge(now - self.interval - SECOND / 2, &self.base, &mut self.tracker);
        }
        self.update_incidents(now - self.stored_at >= STORE_EVERY, false);
        std::mem::take(&mut self.output)
    }

    /// Something that the report and the store should both have.
    pub fn remark(&mut self, text: String) {
        const MOST_NOTES: usize = 100;
        let time = self.clock.wall(self.now);
        tracing::warn!("{text}");
        self.notes.extend((self.notes.len() < MOST_NOTES).then(|| past::remark(time, &text)));
        self.output.entries.push(WatchEntry::Remark(time, text));
    }

    /// A silence of the site file ends with its day.
    pub fn set_date(&mut self, today: jiff::civil::Date) {
        self.base.today = Some(today);
    }

    fn find_silent_nodes(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.contact.count_tick());
        let quiet = self.nodes.iter().filter(|node| node.contact.is_quiet()).count();
        let is_widespread = quiet >= 2 && 2 * quiet > self.nodes.len();
        for node in self.nodes.iter_mut().filter(|node| node.contact.is_silent()) {
            let (since, was_there) =
                (node.contact.last_heard.unwrap_or(self.started), node.contact.last_heard.is_none());
            let is_new = node.contact.away_since.is_none();
            if is_new {
                node.contact.away_since = Some(since);
                node.recorder.keep_detail_around(since);
                let summary = node.recorder.end_block(&node.name, self.clock);
                self.tally.add(&node.name, &node.layout, &summary);
            } else if self.now - self.stored_at < STORE_EVERY {
                continue;
            }
            let mut evidence = self.base.clone();
            node.contact.describe_silence(&node.name, is_widespread, &mut evidence);
            let findings = Look::Contact.findings(&evidence).into_iter();
            let states =
                findings.map(|finding| Sighting { was_there, ..node.sighting(Source::Contact, finding) }).collect();
            self.tracker.set_states(&node.name, Source::Contact, states, since);
        }
    }

    fn compare_peers(&mut self) {
        // Until most have been read, a port that is down on all of them would look like a fault of the first.
        let has_peers = self.is_under_way() || self.now - self.started > MINUTE;
        if !has_peers || !self.nodes.iter().any(|node| node.needs_peers) {
            return;
        }
        self.peers_at = self.now;
        let mut by_node: HashMap<String, Vec<Finding>> = HashMap::new();
        for finding in Look::Ports.findings(&node::peers_evidence(&self.nodes, &self.base)) {
            by_node.entry(finding.subject.node.clone().unwrap_or_default()).or_default().push(finding);
        }
        let mut court = Court { base: &self.base, tracker: &mut self.tracker };
        for node in &mut self.nodes {
            node.hear_peers(by_node.remove(&node.name).unwrap_or_default(), &mut court);
        }
    }

    fn update_incidents(&mut self, stores_all: bool, is_last: bool) {
        let witnesses =
            Witnesses { nodes: &self.nodes, places: &self.places, rails: &self.rails, swept_until: self.swept_until };
        for update in self.tracker.tick(self.now, self.clock, &witnesses, stores_all, is_last) {
            let incident = update.incident;
            for Place { node, part } in &update.cleared {
                self.places.get(node).inspect(|place| self.nodes[**place].forget_events(part));
            }
            if let Some(event) = update.event {
                self.announce(event, &incident);
                let places: Vec<usize> =
                    incident.node_names().iter().filter_map(|name| self.places.get(name).copied()).collect();
                places.into_iter().for_each(|place| self.store_memory(place));
            }
            self.output.entries.push(WatchEntry::Incident(Box::new(incident), update.saved));
        }
        if stores_all {
            self.stored_at = self.now;
            let stretches: Vec<WatchEntry> = self.nodes.iter().filter_map(|node| self.stretch_of(node)).collect();
            self.output.entries.extend(stretches);
        }
        let blocks = self.nodes.iter_mut().flat_map(|node| node.recorder.finished.drain(..));
        self.output.entries.extend(blocks.map(WatchEntry::Block));
    }

    fn announce(&mut self, event: IncidentEvent, incident: &Incident) {
        tracing::info!(rule = incident.rule, "incident {} {event}: {}", incident.id, incident.summary);
        if event == IncidentEvent::Closed {
            report::add_incident(&mut self.record, incident.clone(), self.clock.wall(self.started));
        } else {
            for name in incident.node_names() {
                self.places.get(&name).inspect(|place| self.nodes[**place].recorder.keep_detail_around(self.now));
                *self.opened.entry((name, incident.rule.clone())).or_default() +=
                    u64::from(event == IncidentEvent::Opened);
            }
        }
        self.output.notices.push(Notice { schema: REPORT_SCHEMA, event, incident: incident.clone() });
    }
}

struct Witnesses<'a> {
    nodes: &'a [Node],
    places: &'a HashMap<String, usize>,
    rails: &'a [RailMesh],
    swept_until: Option<Millis>,
}

impl Witness for Witnesses<'_> {
    fn read_until(&self, seen: &Sighting) -> Option<Millis> {
        // While a node comes up, its ports and GPUs are excused, which is no proof that they are well.
        let is_excused = |node: &Node| node.is_coming_up() && seen.source == Source::Readings;
        let of_node = |name: &String| {
            Some(&self.nodes[*self.places.get(name)?]).filter(|node| !is_excused(node))?.contact.last_sample
        };
        let of_nodes = || seen.nodes.iter().map(of_node).min().flatten();
        match seen.source {
            Source::Fabric => self.swept_until,
            Source::Probes => self.rails.iter().filter_map(RailMesh::well_judged_until).max().min(of_nodes()),
            Source::Readings | Source::Messages | Source::Contact => of_nodes(),
        }
    }

    fn jobs(&self, node: &str, span: [Millis; 2]) -> Vec<String> {
        self.places.get(node).map(|place| self.nodes[*place].jobs_during(span)).unwrap_or_default()
    }
}
