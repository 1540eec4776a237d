//! A rate for each whole second of a measurement.

use std::time::Duration;

/// Over a shorter time, one completion more or less would look like a change of rate.
const SHORTEST: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct EachSecond {
    pub figures: Vec<f32>,
    total: f64,
    since: Duration,
}

impl EachSecond {
    /// `total` is all that was done in `elapsed`. The seconds of a stall all get its mean.
    #[inline]
    pub(crate) fn note(&mut self, total: f64, elapsed: Duration) {
        let seconds = elapsed.as_secs() as usize;
        if seconds > self.figures.len() && elapsed - self.since >= SHORTEST {
            let rate = (total - self.total) / (elapsed - self.since).as_secs_f64();
            self.figures.resize(seconds, rate as f32);
            (self.total, self.since) = (total, elapsed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_covers_its_seconds_and_a_sliver_waits() {
        let mut each = EachSecond::default();
        for (total, millis) in [(50.0, 500), (100.0, 1000), (129.0, 3900), (149.0, 4100), (189.0, 4500)] {
            each.note(total, Duration::from_millis(millis));
        }
        assert_eq!(each.figures, [100.0, 10.0, 10.0, 100.0]);
    }
}
