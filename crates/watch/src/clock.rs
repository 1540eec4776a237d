//! A watch's time. It never jumps, so that setting the clock can't open, close or hide an incident.

use jiff::Timestamp;
use railcheck_model::Seconds;

/// Milliseconds. At the start of a watch they count from 1970, as the wall clock does.
pub type Millis = i64;

pub(crate) const SECOND: Millis = 1000;
pub(crate) const MINUTE: Millis = 60 * SECOND;

pub(crate) fn seconds(span: Millis) -> Seconds {
    Seconds(span as f64 / 1e3)
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Clock {
    /// How far the wall clock has been set since the start.
    offset: Millis,
}

impl Clock {
    pub(crate) fn wall(self, time: Millis) -> Timestamp {
        Timestamp::from_millisecond(time + self.offset).unwrap_or_default()
    }

    pub(crate) fn offset(self) -> Millis {
        self.offset
    }

    /// Returns the jump, if there was one.
    pub(crate) fn follow(&mut self, now: Millis, wall: Timestamp) -> Option<Millis> {
        let jump = wall.as_millisecond() - now - self.offset;
        (jump.abs() > SECOND).then(|| {
            self.offset += jump;
            jump
        })
    }
}
