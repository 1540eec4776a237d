//! One rule's word on one place, over time; and how long it must last to count.

use railcheck_model::{Finding, Verdict};
use serde::{Deserialize, Serialize};

use crate::clock::{MINUTE, Millis, SECOND};

pub(crate) const PORT_DOWN: &str = "port-down";
pub(crate) const FLAPPING: &str = "link-flapping";
pub(crate) const MISSING: &str = "adapter-missing";
pub(crate) const LINK_ERRORS: &str = "link-errors";
pub(crate) const NO_MANAGER: &str = "no-subnet-manager";
pub(crate) const NOT_WATCHED: &str = "not-watched";

/// An incident's timeline has the first and the last few.
const MOST_PERIODS: usize = 12;

/// Where a fault is. It stays the same when a device is renamed.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Place {
    /// Or a switch; or empty, for a path between nodes.
    pub node: String,
    /// Empty for the whole node.
    pub part: String,
}

impl Place {
    pub(crate) fn new(node: &str, part: &str) -> Self {
        Self { node: node.to_owned(), part: part.to_owned() }
    }
}

/// What showed it, and so what has to stay quiet for it to clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Source {
    Readings,
    Messages,
    Contact,
    Probes,
    Fabric,
}

/// A finding, with what it is about.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub place: Place,
    pub source: Source,
    pub finding: Finding,
    /// The watched nodes that it concerns.
    pub nodes: Vec<String>,
    /// At the far end of the cable, where the fabric has been read.
    pub switch: Option<String>,
    /// It was so when the watch first looked, so nothing tells when it began.
    pub was_there: bool,
    pub is_reboot: bool,
}

impl Sighting {
    pub(crate) fn on_node(place: Place, source: Source, finding: Finding) -> Self {
        let nodes = vec![place.node.clone()];
        Self { place, source, finding, nodes, switch: None, was_there: false, is_reboot: false }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sign {
    pub seen: Sighting,
    pub first: Millis,
    pub last: Millis,
    /// Since when a state has been so, if it still is.
    pub holds_since: Option<Millis>,
    /// Of the periods that have ended.
    pub held: Millis,
    pub count: u64,
    pub periods: Vec<[Millis; 2]>,
    /// When it had lasted long enough to count.
    pub admitted: Option<Millis>,
    pub incident: Option<String>,
    /// An earlier watch saw it, and this one has not yet.
    #[serde(skip)]
    pub is_inherited: bool,
}

impl Sign {
    pub(super) fn new(seen: Sighting, at: Millis) -> Self {
        Self {
            seen,
            first: at,
            last: at,
            holds_since: None,
            held: 0,
            count: 0,
            periods: Vec::new(),
            admitted: None,
            incident: None,
            is_inherited: false,
        }
    }

    pub(super) fn rule(&self) -> &str {
        &self.seen.finding.rule
    }

    pub(super) fn holds(&self) -> bool {
        self.holds_since.is_some()
    }

    pub(super) fn time_held(&self) -> Millis {
        self.held + self.holds_since.map_or(0, |since| self.last - since)
    }

    /// The start of its latest period.
    pub(super) fn onset(&self) -> Millis {
        self.holds_since.or(self.periods.last().map(|[start, _]| *start)).unwrap_or(self.first)
    }

    pub(super) fn is_drop(&self) -> bool {
        self.seen.source == Source::Readings && [PORT_DOWN, FLAPPING].contains(&self.rule())
    }

    pub(super) fn end_period(&mut self, at: Millis) {
        let Some(since) = self.holds_since.take() else { return };
        if !self.is_inherited {
            self.last = self.last.max(at);
        }
        self.held += self.last - since;
        if self.periods.len() == MOST_PERIODS {
            self.periods.remove(MOST_PERIODS / 2);
        }
        self.periods.push([since, self.last]);
    }

    pub(super) fn shift(&mut self, by: Millis) {
        let times =
            [&mut self.first, &mut self.last].into_iter().chain(&mut self.holds_since).chain(&mut self.admitted);
        times.chain(self.periods.iter_mut().flatten()).for_each(|time| *time += by);
    }

    /// Whether it has lasted, or come often enough, to be more than a passing state.
    pub(super) fn has_persisted(&self) -> bool {
        let is_fair = self.seen.finding.verdict == Verdict::Fair;
        let least = match (self.seen.source, self.rule()) {
            (_, "pcie-errors" | "memory-errors") if is_fair => return self.count >= 3,
            // A port waits for the manager's next sweep each time that its link comes up.
            (Source::Readings, NO_MANAGER) if !self.seen.was_there => 30 * SECOND,
            (Source::Readings, NOT_WATCHED) => 5 * SECOND,
            // A driver that is reloaded takes its devices away for a moment.
            (Source::Readings, MISSING | "gpu-throttled" | "gpu-hot") => 4 * SECOND,
            (Source::Readings, "link-degraded" | "gpu-lost") => 2 * SECOND,
            _ => 0,
        };
        self.time_held() >= least
    }

    /// How long a sign that does not count yet is remembered, in case it comes again.
    pub(super) fn memory(&self) -> Millis {
        if self.periods.is_empty() { 5 * MINUTE } else { 30 * SECOND }
    }
}
