//! What the summaries add up to: the notes of a watch's report.

use std::collections::BTreeMap;

use railcheck_model::{BitRate, Channel, Note, PartKind, SampleLayout, Seconds, counted};
use railcheck_rules::watch::harmless_count;

use crate::recorder::Extent;

/// A host that is later than this is too busy to run the prober on time.
const LATE_MICROS: i64 = 50_000;

/// A sum over the nodes, and the greatest single figure with its place.
#[derive(Default)]
struct Figure {
    sum: i64,
    most: i64,
    place: String,
}

#[derive(Default)]
pub(crate) struct Tally(BTreeMap<String, Figure>);

impl Tally {
    pub(crate) fn add(&mut self, node: &str, layout: &SampleLayout, summary: &[Extent]) {
        for &(channel, growth, most) in summary {
            let Channel { part, name, is_counter } = &layout.channels[channel];
            if !self.0.contains_key(name) {
                self.0.insert(name.clone(), Figure::default());
            }
            let Some(figure) = self.0.get_mut(name) else { continue };
            figure.sum = figure.sum.saturating_add(if *is_counter { growth } else { 0 });
            if most > figure.most || figure.place.is_empty() {
                let part = &layout.parts[*part];
                figure.most = most;
                figure.place = if part.kind == PartKind::Probe { node.to_owned() } else { format!("{node} {part}") };
            }
        }
    }

    pub(crate) fn notes(&self) -> Vec<Note> {
        let get = |name: &str| self.0.get(name);
        let mut notes = Vec::new();
        let busiest =
            [Channel::SENT_BYTES, Channel::RECEIVED_BYTES].into_iter().filter_map(get).max_by_key(|bytes| bytes.most);
        if let Some(Figure { most, place, .. }) = busiest {
            notes.push(Note::new(
                "traffic",
                format!("the busiest link, {place}, peaked at {}", BitRate(8.0 * *most as f64)),
            ));
        }
        if let Some(Figure { most, place, .. }) = get(Channel::CELSIUS) {
            notes.push(Note::new("gpu-hot", format!("the hottest GPU, {place}, reached {most} C")));
        }
        let is_congestion = |name: &str| {
            [
                "pause", "pfc", "xoff", "wait", "cnp", "ecn", "discard", "missed", "out_of", "retrans", "seq_err",
                "timeout", "_cqe_", "retries",
            ]
            .iter()
            .any(|word| name.contains(word))
        };
        notes.extend(self.growth("congestion", "waits, drops, resends and failed requests", is_congestion));
        notes.extend(self.growth("link-errors", "damage", |name| harmless_count(name).is_some()));
        notes.extend(self.growth("corrected", "corrected errors", |name| {
            [Channel::PCIE_CORRECTED, Channel::ECC_CORRECTED].contains(&name)
        }));
        notes.extend(self.probes());
        notes
    }

    fn growth(&self, label: &str, what: &str, is_meant: impl Fn(&str) -> bool) -> Option<Note> {
        let risen = self.0.iter().filter(|(name, figure)| figure.sum > 0 && is_meant(name));
        let parts: Vec<String> =
            risen.map(|(name, Figure { sum, place, .. })| format!("{name} +{sum} (fastest on {place})")).collect();
        (!parts.is_empty()).then(|| Note::new(label, format!("counters of {what} rose: {}", parts.join(", "))))
    }

    fn probes(&self) -> Option<Note> {
        let received = self.0.get(Channel::PROBES_RECEIVED)?.sum;
        let lost = self.0.get(Channel::PROBES_LOST).map_or(0, |lost| lost.sum);
        let mut text = format!("{} arrived", counted(received as usize, "probe"));
        // A probe is known to be lost only when a later one arrives.
        if lost > 0 {
            text += &format!(", and at least {lost} did not");
        }
        if let Some(Figure { most, place, .. }) = self.0.get(Channel::NETWORK_MICROS) {
            text += &format!("; the longest round trip was {}, at {place}", Seconds::micros(*most as f64));
        }
        if let Some(Figure { most, place, .. }) =
            self.0.get(Channel::HOST_MICROS).filter(|late| late.most > LATE_MICROS)
        {
            let delay = Seconds::micros(*most as f64);
            text += &format!(
                "; {place} was up to {delay} late to run its prober, which is the host's delay and not the network's"
            );
        }
        Some(Note::new("probes", text))
    }
}
