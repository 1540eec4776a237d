//! A watch over the nodes of a soak. It gives the incidents, and each second's errors and temperatures.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use railcheck_collect::watch::uptime;
use railcheck_fleet::WatchOrder;
use railcheck_model::*;
use railcheck_rules::watch::is_fault_count;
use railcheck_watch::{Millis, Output, Settings, Watch};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::cluster::nodes::Nodes;

const INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_millis(1200);
const CLEAR_AFTER: Millis = 30_000;
/// The run itself says which nodes were lost.
const OF_CONTACT: [&str; 2] = ["node-unreachable", "agent-not-started"];
const UNREAD: &str = "not-watched";

struct Reading {
    /// Into the turn.
    elapsed: Duration,
    node: usize,
    errors: Option<i64>,
    celsius: Option<i64>,
}

pub(super) struct Vitals {
    watch: Watch,
    names: Vec<String>,
    /// For each node: the uptime of its last sample, and the sum of its error counters.
    confirmed: Vec<i64>,
    errors: Vec<Option<i64>>,
    booted: Millis,
    readings: Vec<Reading>,
    incidents: BTreeMap<String, Incident>,
}

impl Vitals {
    pub(super) fn start(nodes: &Nodes, names: &[String], evidence: &Evidence) -> Self {
        let (id, now) = (crate::new_id(), Timestamp::now().as_millisecond());
        for name in names {
            nodes[name].watch(WatchOrder { name: format!("{id} {name}"), interval: INTERVAL, lingers: false });
        }
        let base = Evidence { site: evidence.site.clone(), today: evidence.today, ..Evidence::new(Purpose::Watch) };
        let interval = INTERVAL.as_millis() as Millis;
        let settings = Settings { id, interval, clear_after: CLEAR_AFTER, probes: false, sweeps: false, base };
        let earlier = evidence.watch.iter().flat_map(|record| &record.incidents);
        Self {
            watch: Watch::new(names, settings, now),
            names: names.to_vec(),
            confirmed: vec![0; names.len()],
            errors: vec![None; names.len()],
            booted: now - uptime(),
            readings: Vec::new(),
            incidents: earlier.map(|incident| (incident.id.clone(), incident.clone())).collect(),
        }
    }

    /// For one turn. A sample that is dropped with it is sent again.
    pub(super) async fn follow(&mut self, nodes: &Nodes) -> Infallible {
        let (started, mut ticks) = (Instant::now(), interval(INTERVAL));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let ask = async |(name, confirmed): (&String, &i64)| {
                timeout(PATIENCE, nodes.get(name)?.samples_after(*confirmed)).await.ok()?.ok()
            };
            let batches = join_all(self.names.iter().zip(&self.confirmed).map(ask)).await;
            let now = self.booted + uptime();
            for (place, batch) in batches.into_iter().enumerate() {
                let Some(batch) = batch else { continue };
                self.confirmed[place] = batch.samples.last().map_or(self.confirmed[place], |sample| sample.uptime);
                self.watch.receive(place, batch, now);
            }
            let output = self.watch.tick(now, Timestamp::now());
            self.take_incidents(output);
            self.read(started.elapsed());
        }
    }

    fn read(&mut self, elapsed: Duration) {
        for (node, view) in self.watch.view().nodes.iter().enumerate().filter(|(_, view)| view.is_current) {
            let values = |is_wanted: fn(&str) -> bool| {
                let all = view.layout.channels.iter().zip(&view.values);
                all.filter(move |(channel, _)| is_wanted(&channel.name)).filter_map(|(_, value)| *value)
            };
            let sum = values(|name| is_fault_count(name) || name == Channel::LINK_DOWNS).reduce(i64::saturating_add);
            let before = std::mem::replace(&mut self.errors[node], sum);
            let errors = sum.map(|sum| sum.saturating_sub(before.unwrap_or(sum)).max(0));
            self.readings.push(Reading {
                elapsed,
                node,
                errors,
                celsius: values(|name| name == Channel::CELSIUS).max(),
            });
        }
    }

    fn take_incidents(&mut self, output: Output) {
        for entry in output.entries {
            if let WatchEntry::Incident(mut incident, _) = entry {
                incident.findings.retain(|finding| !OF_CONTACT.contains(&finding.rule.as_str()));
                self.incidents.extend((!incident.findings.is_empty()).then(|| (incident.id.clone(), *incident)));
            }
        }
    }

    /// Call it before the turn itself is added.
    pub(super) fn add_turn(&mut self, soak: &mut Soak, seconds: u32) {
        let mut by_node: BTreeMap<String, NodeVitals> =
            soak.vitals.drain(..).map(|own| (own.node.clone(), own)).collect();
        // The turn's measured seconds are its last.
        let lead = self.readings.last().map_or(0, |last| (last.elapsed.as_secs() as u32 + 1).saturating_sub(seconds));
        for Reading { elapsed, node, errors, celsius } in self.readings.drain(..) {
            let node = &self.names[node];
            let own = by_node
                .entry(node.clone())
                .or_insert_with(|| NodeVitals { node: node.clone(), ..NodeVitals::default() });
            let step = ((soak.seconds + (elapsed.as_secs() as u32).saturating_sub(lead)) / soak.step) as usize;
            errors.inspect(|count| own.errors.note(step, *count as f32, |a, b| a + b));
            celsius.inspect(|degrees| own.celsius.note(step, *degrees as f32, f32::max));
        }
        soak.vitals = by_node.into_values().collect();
    }

    pub(super) fn note_incidents(&self, evidence: &mut Evidence) {
        let mut incidents: Vec<&Incident> =
            self.incidents.values().filter(|incident| incident.rule != UNREAD).collect();
        incidents.sort_by_key(|incident| incident.start);
        let mut record = WatchRecord::default();
        incidents.into_iter().for_each(|incident| record.add(incident.clone()));
        evidence.watch = (!record.incidents.is_empty()).then(|| Box::new(record));
    }

    pub(super) fn finish(mut self, evidence: &mut Evidence) {
        let (output, watched) = self.watch.finish(self.booted + uptime());
        self.take_incidents(output);
        self.note_incidents(evidence);
        let unread =
            self.incidents.values().filter(|incident| incident.rule == UNREAD).flat_map(|incident| &incident.findings);
        let skipped = unread.map(|finding| {
            Skipped::new("a reading in the soak", &finding.observed).on(finding.subject.node.as_deref())
        });
        evidence.skipped.extend(skipped.chain(watched.skipped));
    }
}
