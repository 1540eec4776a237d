//! Whether a node answers, and for which times there are samples.

use railcheck_model::{Absence, Evidence, Loss, LossCause, LostNode, Symptom};

use crate::clock::{Millis, SECOND, seconds};

/// Ticks are counted rather than seconds, so that a coordinator that was itself paused blames nobody. TCP takes up
/// to 4 s to resume after a link was down for 2.
const SILENT_TICKS: u32 = 7;

#[derive(Debug, Default)]
pub(crate) struct Contact {
    pub last_heard: Option<Millis>,
    /// By an earlier watch.
    pub last_heard_before: Option<Millis>,
    pub last_sample: Option<Millis>,
    silent_ticks: u32,
    /// Why its agent was lost, or the last attempt to start one failed.
    loss: Option<Loss>,
    failed_starts: u32,
    /// The start of an absence that has not yet been explained.
    pub away_since: Option<Millis>,
    /// What that absence has shown so far.
    pub absence: Option<Absence>,
    /// The number and the start of the stretch of samples that is under way.
    pub stretch: (u32, Millis),
}

impl Contact {
    pub(crate) fn hear(&mut self, now: Millis) {
        (self.last_heard, self.silent_ticks, self.loss, self.failed_starts) = (Some(now), 0, None, 0);
    }

    pub(crate) fn lose(&mut self, loss: Loss, had_started: bool) {
        self.failed_starts += u32::from(!had_started);
        self.loss = Some(loss);
    }

    /// It has given a sample, or has failed to start.
    pub(crate) fn is_settled(&self) -> bool {
        self.last_sample.is_some() || self.is_silent()
    }

    pub(crate) fn count_tick(&mut self) {
        self.silent_ticks = self.silent_ticks.saturating_add(1);
    }

    /// It may be about to count as silent.
    pub(crate) fn is_quiet(&self) -> bool {
        self.is_silent() || (self.last_heard.is_some() && self.silent_ticks >= SILENT_TICKS / 2)
    }

    /// One failed login may be no more than a busy sshd.
    pub(crate) fn is_silent(&self) -> bool {
        let has_timed_out = self.loss.as_ref().is_some_and(|loss| loss.cause == LossCause::NoAnswer);
        self.failed_starts >= 2 || has_timed_out || (self.last_heard.is_some() && self.silent_ticks >= SILENT_TICKS)
    }

    pub(crate) fn describe_silence(&self, node: &str, is_widespread: bool, evidence: &mut Evidence) {
        const OF_THE_NODE: [LossCause; 4] =
            [LossCause::NoAnswer, LossCause::ConnectionRefused, LossCause::Ended, LossCause::Silent];
        let may_be_booting = |loss: &Loss| loss.cause == LossCause::DidNotStart && self.last_heard.is_some();
        let detail = match &self.loss {
            None => "no answer from its agent".to_owned(),
            Some(loss) if OF_THE_NODE.contains(&loss.cause) || may_be_booting(loss) => loss.detail.clone(),
            Some(loss) => {
                let category = railcheck_model::Category::Reach;
                return evidence.lost.push(LostNode { node: node.to_owned(), loss: loss.clone(), category });
            }
        };
        evidence.symptoms.push(Symptom::Silent { node: node.to_owned(), detail, is_widespread });
    }

    /// Once the node has caught up: what its absence was, and its span.
    pub(crate) fn end_absence(&mut self, node: &str, now: Millis) -> Option<(Symptom, [Millis; 2])> {
        let absence = self.absence.take();
        let start = self.away_since.take()?;
        let symptom = Symptom::Returned {
            node: node.to_owned(),
            after: seconds(now - start),
            absence: absence.unwrap_or(Absence::CutOff),
        };
        Some((symptom, [start, now]))
    }
}

/// Between two samples, a longer time is a gap. It allows for an agent that is started again.
pub(crate) fn longest_pause(interval: Millis) -> Millis {
    2 * interval + 3 * SECOND
}
