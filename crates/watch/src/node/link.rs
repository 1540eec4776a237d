//! One port or interface: what it is now, the best that it has been, and what has lately happened to it.

use std::collections::BTreeMap;

use railcheck_model::*;
use railcheck_rules::watch::harmless_count;
use serde::{Deserialize, Serialize};

use super::trend::Trend;
use crate::clock::{MINUTE, Millis, SECOND, seconds};
use crate::recorder::rate_of;

/// A port that changes state shows a placeholder for its rate, and the two are not read in the same instant.
const SETTLED: Millis = 3 * SECOND;
/// Errors count if they pass a reading's harmless count within this time, or come in this many samples.
const ERROR_WINDOW: Millis = 5 * MINUTE;
const ERROR_SAMPLES: u32 = 3;

/// The fields that are saved let a later watch carry on with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Link {
    pub part: Part,
    pub identity: String,
    pub was_up: bool,
    pub best_megabits: Option<i64>,
    /// In dBm, negated.
    dimness: Trend,
    raw_errors: Trend,
    #[serde(skip)]
    pub now: Present,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Present {
    /// Its place in the layout. None if it is gone.
    pub index: Option<usize>,
    /// The last that were read.
    pub state: Option<i64>,
    pub megabits: Option<i64>,
    changed_at: Option<Millis>,
    pub was_up_in_this_boot: bool,
    pub saturated: Vec<String>,
    drops: Drops,
    errors: Errors,
    /// Sent and received: bytes a second, and when the counter last moved.
    traffic: [(f64, Millis); 2],
    /// When the corrected bits were last counted, with their count and that of all bits.
    corrections: Option<(Millis, i64, Option<i64>)>,
    pub module: Option<Transceiver>,
    pub bit_error_rates: [Option<f64>; 2],
}

/// A short drop shows only in the counter, and a port with no counter shows them only in its state.
#[derive(Debug, Clone, Default)]
struct Drops {
    seen: u64,
    counted: u64,
}

#[derive(Debug, Clone, Default)]
struct Errors {
    span: Option<[Millis; 2]>,
    growth: BTreeMap<String, u64>,
    samples: u32,
    have_persisted: bool,
}

impl Link {
    pub(super) fn new(part: Part, identity: String) -> Self {
        let (dimness, raw_errors, now) = Default::default();
        Self { part, identity, was_up: false, best_megabits: None, dimness, raw_errors, now }
    }

    pub(super) fn is_up(&self) -> bool {
        self.now.index.is_some() && self.now.state == Some(Channel::ACTIVE)
    }

    pub(super) fn endpoint(&self, node: &str) -> Endpoint {
        Endpoint { node: node.to_owned(), device: Some(self.part.device.clone()), port: self.part.port }
    }

    pub(super) fn note_best_rate(&mut self, at: Millis) {
        if self.is_up() && self.now.changed_at.is_none_or(|changed| at - changed >= SETTLED) {
            self.best_megabits = self.best_megabits.max(self.now.megabits);
        }
        self.now.changed_at = Some(at);
    }

    /// True if the link has just gone down.
    pub(super) fn set_state(&mut self, state: i64, at: Millis) -> bool {
        let has_dropped = self.now.was_up_in_this_boot && state == Channel::DOWN && self.now.state != Some(state);
        if self.now.state.is_some_and(|old| old != state) {
            self.note_best_rate(at);
        }
        self.now.state = Some(state);
        self.was_up |= state == Channel::ACTIVE;
        self.now.was_up_in_this_boot |= state == Channel::ACTIVE;
        if has_dropped {
            self.now.drops.seen += 1;
            self.forget_signal();
        }
        has_dropped
    }

    pub(super) fn set_rate(&mut self, megabits: i64, at: Millis) {
        if self.now.megabits.is_some_and(|old| old != megabits) {
            self.note_best_rate(at);
        }
        self.now.megabits = Some(megabits).filter(|megabits| *megabits > 0);
    }

    pub(super) fn count_drops(&mut self, more: u64) {
        self.now.drops.counted = self.now.drops.counted.saturating_add(more);
        self.forget_signal();
    }

    pub(super) fn drops(&self) -> u64 {
        self.now.drops.seen.max(self.now.drops.counted)
    }

    /// A cable that was reseated or replaced starts anew.
    fn forget_signal(&mut self) {
        (self.dimness, self.raw_errors, self.now.module, self.now.bit_error_rates) = Default::default();
    }

    /// Returns whether the errors have persisted. A site's limit for the counter stands alone.
    pub(super) fn count_errors(&mut self, name: &str, more: u64, span: [Millis; 2], site_limit: Option<u64>) -> bool {
        let errors = &mut self.now.errors;
        if !errors.have_persisted && errors.span.is_some_and(|[start, _]| span[1] - start > ERROR_WINDOW) {
            *errors = Errors::default();
        }
        errors.samples += u32::from(errors.span.is_none_or(|[_, last]| last < span[1]));
        errors.span = Some([errors.span.unwrap_or(span)[0], span[1]]);
        let total = errors.growth.entry(name.to_owned()).or_default();
        *total = total.saturating_add(more);
        errors.have_persisted |= match site_limit {
            Some(limit) => *total > limit,
            None => Some(*total) > harmless_count(name) || errors.samples >= ERROR_SAMPLES,
        };
        errors.have_persisted
    }

    /// With the time that they span, and the samples that had any.
    pub(super) fn errors(&self, node: &str) -> Option<(CounterGrowth, [Millis; 2], u64)> {
        let Errors { span, growth, samples, .. } = &self.now.errors;
        let [start, end] = (*span)?;
        let growth =
            CounterGrowth { adapter: self.endpoint(node), counters: growth.clone(), window: seconds(end - start) };
        Some((growth, [start, end], u64::from(*samples)))
    }

    /// Its incident has closed, or its node has rebooted.
    pub(super) fn forget_events(&mut self) {
        (self.now.drops, self.now.errors) = Default::default();
    }

    pub(super) fn count_bytes(&mut self, direction: usize, more: i64, at: Millis) {
        let (rate, moved) = &mut self.now.traffic[direction];
        *rate = rate_of(more, at - *moved);
        *moved = at;
    }

    /// The greater of the two directions, if a counter has moved since then.
    pub(super) fn bits_per_s(&self, since: Millis) -> f64 {
        self.now.traffic.iter().filter(|(_, moved)| *moved >= since).map(|(rate, _)| 8.0 * rate).fold(0.0, f64::max)
    }

    /// Once a minute, this gives the bit error rate before correction.
    pub(super) fn count_corrections(&mut self, corrected: i64, all: Option<i64>, at: Millis) -> Option<f64> {
        let (since, corrected_before, all_before) = *self.now.corrections.get_or_insert((at, corrected, all));
        if at - since < MINUTE {
            return None;
        }
        self.now.corrections = Some((at, corrected, all));
        // The line carries bits at its full rate, traffic or not.
        let by_rate = self.now.megabits.map(|megabits| megabits as f64 * 1e3 * (at - since) as f64);
        let bits = all.zip(all_before).map(|(now, before)| now.saturating_sub(before) as f64).or(by_rate)?;
        (bits > 0.0 && corrected >= corrected_before && self.is_up())
            .then(|| corrected.saturating_sub(corrected_before) as f64 / bits)
    }

    pub(super) fn add_raw_error_rate(&mut self, rate: f64, at: Millis) {
        self.raw_errors.add(rate, at);
    }

    /// Returns the light on its weakest lane that is lit, in dBm.
    pub(super) fn set_module(&mut self, module: Transceiver, at: Millis) -> Option<f64> {
        let lanes = module.gauges.get(&GaugeKind::ReceivePower).into_iter().flat_map(|gauge| gauge.lanes.values());
        let light = lanes.copied().filter(|light| !GaugeKind::ReceivePower.is_dark(*light)).reduce(f64::min);
        light.inspect(|light| self.dimness.add(-light, at));
        self.now.module =
            Some(Transceiver { device: self.part.device.clone(), has_link: Some(true), origin: None, ..module });
        light
    }

    pub(super) fn trends(&self, node: &str, at: Millis) -> impl Iterator<Item = Symptom> {
        let light = self.dimness.standing().map(|(best, when, now)| Symptom::Light {
            adapter: self.endpoint(node),
            best: -best,
            now: -now,
            since: seconds(at - when),
        });
        let errors = self.raw_errors.standing().map(|(best, when, now)| Symptom::Corrections {
            adapter: self.endpoint(node),
            best,
            now,
            since: seconds(at - when),
        });
        light.into_iter().chain(errors)
    }

    /// As the rules know a port.
    pub(super) fn port(&self, host: &Host, state: Option<i64>, megabits: Option<i64>) -> Port {
        let known = self.part.port.and_then(|number| host.port(&self.part.device, number));
        let state = state.and_then(|state| PortState::ALL.get(usize::try_from(state).ok()?.checked_sub(1)?).copied());
        let [bit_error_rate, raw_bit_error_rate] = self.now.bit_error_rates;
        Port {
            device: self.part.device.clone(),
            number: self.part.port.unwrap_or(1),
            state,
            layer: known.map_or(Some(LinkLayer::Ethernet), |port| port.layer),
            rate: megabits.map(|megabits| LinkRate::Label(BitRate::mbit(megabits as f64))),
            bit_error_rate,
            raw_bit_error_rate,
            ..Port::default()
        }
    }
}
