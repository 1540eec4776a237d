//! What the probes of one path have shown lately.

use railcheck_model::{PROBE_RATE, PathFault, PathTrouble};

use crate::clock::{Millis, SECOND};

/// Loss counts when it is over 1% of this time's probes, and came in this many samples. One full queue can drop a burst.
const LOSS_WINDOW: Millis = 10 * SECOND;
const LOSSY_SAMPLES: usize = 3;
const LEAST_LOSS: f64 = 0.01;
/// Pingmesh's limit.
const DELAY_MICROS: u32 = 5000;
const DELAY_LASTS: Millis = 8 * SECOND;
const BLOCKED_AFTER: Millis = 6 * SECOND;

/// One sample of a path, for which both ends were probing.
pub(super) struct Reading {
    pub span: [Millis; 2],
    pub received: u32,
    pub lost: u32,
    pub micros: Option<u32>,
    /// The greater of the two hosts' delays.
    pub host_micros: i64,
    /// An end's own traffic may be filling its link.
    pub is_loaded: bool,
}

/// A trouble that lasted, and its figures.
#[derive(Debug, Clone, Copy)]
pub(super) struct Episode {
    pub span: [Millis; 2],
    pub fault: PathFault,
    lost: f64,
}

#[derive(Debug, Default)]
pub(super) struct Path {
    pub from: usize,
    pub has_worked: bool,
    pub shortest_micros: Option<u32>,
    /// Each sample's span, and its lost probes.
    losses: Vec<([Millis; 2], f64)>,
    delayed: Option<([Millis; 2], u32)>,
    silent: Option<[Millis; 2]>,
}

fn probes_in([start, end]: [Millis; 2]) -> f64 {
    f64::from(PROBE_RATE) * (end - start) as f64 / 1e3
}

impl Path {
    pub(super) fn new(from: usize) -> Self {
        Self { from, ..Self::default() }
    }

    /// Returns whether it showed any trouble. `usual_micros` is the rail's round trip.
    pub(super) fn add(&mut self, reading: &Reading, usual_micros: u32) -> bool {
        let Reading { span, received, lost, micros, host_micros, is_loaded } = *reading;
        self.has_worked |= received > 0;
        self.silent = (!self.has_worked).then(|| [self.silent.unwrap_or(span)[0], span[1]]);
        // A short interval may hold no burst.
        let is_silent = received == 0 && span[1] - span[0] >= SECOND / 2;
        let lost = if is_silent { probes_in(span) } else { f64::from(lost) };
        self.losses.retain(|([_, end], _)| span[1] - end < window(span));
        if lost > 0.0 && self.has_worked {
            self.losses.push((span, lost));
        }
        if let Some(micros) = micros {
            self.shortest_micros = Some(self.shortest_micros.map_or(micros, |shortest| shortest.min(micros)));
            let excess = micros.saturating_sub(usual_micros);
            let is_delayed = excess > DELAY_MICROS && host_micros < i64::from(excess) && !is_loaded;
            self.delayed = is_delayed.then(|| ([self.delayed.map_or(span, |(span, _)| span)[0], span[1]], micros));
        }
        lost > 0.0 || self.silent.is_some() || self.delayed.is_some()
    }

    /// The trouble that it has now, and whether that has lasted long enough to stand alone.
    pub(super) fn trouble(&self, kind: PathTrouble, usual_micros: u32) -> Option<(Episode, bool)> {
        let episode = |span, observed, usual, lost| Episode { span, fault: PathFault { observed, usual }, lost };
        match kind {
            PathTrouble::Loss => {
                let (first, last) = (self.losses.first()?.0, self.losses.last()?.0);
                let lost: f64 = self.losses.iter().map(|(_, lost)| lost).sum();
                let span = [first[0], last[1]];
                let has_lasted = self.losses.len() >= LOSSY_SAMPLES
                    && span[1] - span[0] >= 2 * SECOND
                    && lost > LEAST_LOSS * probes_in([0, window(last)]);
                Some((episode(span, (lost / probes_in(span)).min(1.0), 0.0, lost), has_lasted))
            }
            PathTrouble::Delay => self.delayed.map(|(span, micros)| {
                (
                    episode(span, f64::from(micros) / 1e6, f64::from(usual_micros) / 1e6, 0.0),
                    span[1] - span[0] >= DELAY_LASTS,
                )
            }),
            PathTrouble::Blocked => {
                self.silent.map(|span| (episode(span, 1.0, 0.0, 0.0), span[1] - span[0] >= BLOCKED_AFTER))
            }
        }
    }

    /// Of a loss: what has come since the episode's end.
    pub(super) fn extend(&self, episode: &mut Episode) {
        let since = episode.span[1];
        for (span, lost) in self.losses.iter().filter(|([_, end], _)| *end > since) {
            (episode.span[1], episode.lost) = (span[1], episode.lost + lost);
        }
        episode.fault.observed = (episode.lost / probes_in(episode.span)).min(1.0);
    }
}

fn window([start, end]: [Millis; 2]) -> Millis {
    LOSS_WINDOW.max(5 * (end - start))
}
