//! A long test under load. Its figures come each second, and are boiled down as they come: a day on a thousand nodes
//! would have 700 million.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Category, Endpoint, Failure, Seconds, Unit, stats};

/// A second under this share of the rate before and after it is part of a dip.
const DIP_SHARE: f32 = 0.8;
/// Of a turn's seconds, the one that stands for its full rate.
const LEVEL_QUANTILE: f64 = 0.9;
const MOST_DIPS: usize = 100_000;
/// In all plots together, and the least and most in one.
const MOST_POINTS: usize = 500_000;
const POINTS: [usize; 2] = [60, 1800];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Soak {
    #[serde(rename = "rung")]
    pub category: Category,
    pub asked: Seconds,
    /// Under load so far. Changing partners is not counted.
    pub seconds: u32,
    /// In each turn the partners stay the same.
    pub turns: u32,
    /// The seconds that one point of a plot stands for.
    pub step: u32,
    pub tracks: Vec<SoakTrack>,
    pub dips: Vec<Dip>,
    /// Those past the limit.
    pub dips_left_out: u64,
    pub vitals: Vec<NodeVitals>,
}

/// An adapter, a node in a collective, or a GPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SoakTrack {
    pub place: Endpoint,
    /// Tracks of one rail are each other's partners.
    pub rail: String,
    /// Those in which it was measured.
    pub seconds: u32,
    /// The best level of any turn: as the sender, and as the receiver.
    pub usual: [f32; 2],
    pub lowest: Strip,
    /// The first flow or group that it led: the places of its ends, and its best level in any turn.
    pub first: Option<(Vec<usize>, f32)>,
}

/// A value for each step of the soak. None where there was no reading.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Strip(pub Vec<Option<f32>>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeVitals {
    pub node: String,
    /// The growth of its links' error counters.
    pub errors: Strip,
    /// Of its hottest GPU.
    pub celsius: Strip,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dip {
    /// The places of the tracks that took part.
    pub ends: Vec<usize>,
    pub turn: u32,
    pub start: Timestamp,
    pub seconds: u32,
    /// The median, and what it was otherwise.
    pub rate: f32,
    pub usual: f32,
    /// The turn was slow from start to end, as a path through a shared uplink is.
    pub is_whole_turn: bool,
    /// The same ends were faster before, so it is not for the path that they take.
    pub has_changed: bool,
    /// The share of the turn in which the test had no core.
    pub cpu_wait: f32,
    pub is_cpu_bound: bool,
    pub failure: Option<Failure>,
}

/// One flow, group or GPU in one turn.
#[derive(Debug, Clone, Default)]
pub struct Spell {
    pub rail: String,
    /// Of a flow, the sender and then the receiver.
    pub ends: Vec<Endpoint>,
    pub start: Timestamp,
    /// One for each second.
    pub figures: Vec<f32>,
    pub cpu_wait: f32,
    pub is_cpu_bound: bool,
    pub failure: Option<Failure>,
}

fn quantile(figures: &[f32], share: f64) -> f32 {
    stats::quantile(figures.iter().map(|figure| f64::from(*figure)), share).unwrap_or(0.0) as f32
}

impl Strip {
    pub fn note(&mut self, place: usize, value: f32, combine: fn(f32, f32) -> f32) {
        if self.0.len() <= place {
            self.0.resize(place + 1, None);
        }
        self.0[place] = Some(self.0[place].map_or(value, |known| combine(known, value)));
    }
}

impl SoakTrack {
    /// None unless these are the ends of its first turn.
    fn best_level_with(&mut self, ends: &[usize], level: f32) -> Option<f32> {
        let (first, best) = self.first.get_or_insert_with(|| (ends.to_vec(), level));
        (first == ends).then(|| {
            *best = best.max(level);
            *best
        })
    }
}

impl Dip {
    pub fn share(&self) -> f64 {
        if self.usual > 0.0 { f64::from(self.rate / self.usual) } else { 0.0 }
    }

    pub fn end(&self) -> Timestamp {
        self.start.checked_add(SignedDuration::from_secs(self.seconds.into())).unwrap_or(self.start)
    }
}

impl Soak {
    pub fn new(category: Category, asked: Seconds, tracks: usize) -> Self {
        let points = (MOST_POINTS / tracks.max(1)).clamp(POINTS[0], POINTS[1]);
        Self {
            category,
            asked,
            seconds: 0,
            turns: 0,
            step: (asked.0 / points as f64).ceil().max(1.0) as u32,
            tracks: Vec::new(),
            dips: Vec::new(),
            dips_left_out: 0,
            vitals: Vec::new(),
        }
    }

    pub fn unit(&self) -> Unit {
        if self.category == Category::Gpu { Unit::FlopsPerSecond } else { Unit::BitsPerSecond }
    }

    pub fn seconds_left(&self) -> u32 {
        (self.asked.0.ceil() as u32).saturating_sub(self.seconds)
    }

    /// For one that was read from a file.
    pub fn is_consistent(&self) -> bool {
        let has_ends = |dip: &Dip| !dip.ends.is_empty() && dip.ends.iter().all(|end| *end < self.tracks.len());
        self.step > 0 && self.dips.iter().all(has_ends)
    }

    /// The turn lasted this many seconds.
    pub fn add_turn(&mut self, spells: &[Spell], seconds: u32) {
        let mut places: HashMap<Endpoint, usize> =
            self.tracks.iter().map(|track| track.place.clone()).zip(0..).collect();
        let mut measured: BTreeMap<usize, u32> = BTreeMap::new();
        for spell in spells {
            let mut place_of = |end: &Endpoint| {
                *places.entry(end.clone()).or_insert_with(|| {
                    self.tracks.push(SoakTrack {
                        place: end.clone(),
                        rail: spell.rail.clone(),
                        ..SoakTrack::default()
                    });
                    self.tracks.len() - 1
                })
            };
            let ends: Vec<usize> = spell.ends.iter().map(&mut place_of).collect();
            for &end in ends.iter().filter(|_| !spell.figures.is_empty()) {
                measured.insert(end, seconds);
            }
            self.add_spell(spell, ends, seconds);
        }
        for (place, seconds) in measured {
            self.tracks[place].seconds += seconds;
        }
        self.seconds += seconds;
        self.turns += 1;
    }

    fn add_spell(&mut self, spell: &Spell, ends: Vec<usize>, seconds: u32) {
        let figures = &spell.figures[..spell.figures.len().min(seconds as usize)];
        let level = quantile(figures, LEVEL_QUANTILE);
        let mut usual = f32::INFINITY;
        for (order, &end) in ends.iter().enumerate() {
            let track = &mut self.tracks[end];
            let side = usize::from(self.category == Category::Bandwidth && order == 1);
            track.usual[side] = track.usual[side].max(level);
            usual = usual.min(track.usual[side]);
            for (second, figure) in (self.seconds..).zip(figures) {
                track.lowest.note((second / self.step) as usize, *figure, f32::min);
            }
        }
        let before = ends.first().and_then(|leader| self.tracks[*leader].best_level_with(&ends, level));
        let has_changed = before.is_some_and(|before| level < DIP_SHARE * before);
        let whole = Dip {
            has_changed,
            ends,
            turn: self.turns,
            start: spell.start,
            seconds,
            rate: level,
            usual,
            is_whole_turn: spell.failure.is_none(),
            cpu_wait: spell.cpu_wait,
            is_cpu_bound: spell.is_cpu_bound,
            failure: spell.failure.clone(),
        };
        let mut second = 0;
        for run in figures.chunk_by(|a, b| (*a < DIP_SHARE * level) == (*b < DIP_SHARE * level)) {
            if run[0] < DIP_SHARE * level {
                self.add_dip(Dip {
                    start: spell.start + SignedDuration::from_secs(second),
                    seconds: run.len() as u32,
                    rate: quantile(run, 0.5),
                    usual: level,
                    is_whole_turn: false,
                    has_changed: true,
                    failure: None,
                    ..whole.clone()
                });
            }
            second += run.len() as i64;
        }
        if spell.failure.is_some() || (!figures.is_empty() && level < DIP_SHARE * usual) {
            self.add_dip(whole);
        }
    }

    /// A fabric with shared uplinks has slow paths in every turn, and they must leave room for the other dips.
    fn add_dip(&mut self, dip: Dip) {
        if self.dips.len() < if dip.has_changed { MOST_DIPS } else { MOST_DIPS / 2 } {
            self.dips.push(dip);
        } else {
            self.dips_left_out += 1;
        }
    }
}

/// A soak in a report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SoakSummary {
    #[serde(rename = "rung")]
    pub category: Category,
    pub asked_seconds: Seconds,
    pub seconds: Seconds,
    pub turns: u32,
    /// That one value of a plot stands for.
    pub step_seconds: u32,
    pub plots: Vec<SoakPlot>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SoakPlot {
    /// Null for a plot over all nodes.
    pub node: Option<String>,
    pub device: Option<String>,
    pub what: String,
    pub unit: Unit,
    pub values: Strip,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flow(from: &str, to: &str, figures: &[f32]) -> Spell {
        let end = |node: &str| Endpoint { node: node.into(), ..Endpoint::default() };
        Spell { ends: vec![end(from), end(to)], figures: figures.to_vec(), ..Spell::default() }
    }

    #[test]
    fn dips_are_timed_and_a_steady_slow_partner_makes_none() {
        let mut soak = Soak::new(Category::Bandwidth, Seconds(15.0), 3);
        soak.add_turn(&[flow("a", "b", &[100.0, 20.0, 30.0, 99.0, 100.0]), flow("c", "a", &[40.0; 5])], 5);
        soak.add_turn(&[flow("c", "b", &[40.0; 5])], 5);
        soak.add_turn(&[flow("a", "b", &[50.0; 5])], 5);
        let outline = |dip: &Dip| (dip.turn, dip.start.as_second(), dip.seconds, dip.rate, dip.is_whole_turn);
        assert_eq!(soak.dips.iter().map(outline).collect::<Vec<_>>(), [(0, 1, 2, 20.0, false), (2, 0, 5, 50.0, true)]);
        assert_eq!((soak.seconds_left(), soak.tracks[0].seconds, soak.tracks[0].lowest.0[7]), (0, 10, None));
    }
}
