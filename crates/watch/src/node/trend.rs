//! A slow reading beside the best that it has been.

use railcheck_model::stats;
use serde::{Deserialize, Serialize};

use crate::clock::Millis;

/// One odd reading neither sets the best nor raises a warning.
const IN_A_ROW: usize = 3;

/// Of a figure that is better when it is lower.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Trend {
    recent: Vec<f64>,
    best: Option<(f64, Millis)>,
}

impl Trend {
    pub(super) fn add(&mut self, value: f64, at: Millis) {
        self.recent.push(value);
        self.recent.drain(..self.recent.len().saturating_sub(IN_A_ROW));
        let usual = stats::median(self.recent.iter().copied()).filter(|_| self.recent.len() == IN_A_ROW);
        if let Some(usual) = usual.filter(|usual| self.best.is_none_or(|(best, _)| *usual <= best)) {
            self.best = Some((usual, at));
        }
    }

    /// The best, when that was, and the best of the last few readings.
    pub(super) fn standing(&self) -> Option<(f64, Millis, f64)> {
        let (best, when) = self.best?;
        Some((best, when, self.recent.iter().copied().reduce(f64::min)?))
    }
}
