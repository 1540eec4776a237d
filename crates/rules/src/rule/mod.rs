//! What a rule is, and how it gives its assessments.

mod advice;
mod assessments;
mod assessor;
mod draft;
mod incidents;
mod messages;

use railcheck_model::{Area, Category};

use crate::analysis::Context;
pub(crate) use advice::fill_with_subject;
pub use advice::{Remedy, shell_word};
pub(crate) use assessments::{Assessed, Assessments};
pub(crate) use assessor::Assessor;
pub(crate) use draft::Draft;
pub(crate) use messages::{explanation, report_meaning};

/// One text serves findings, `railcheck rules` and the manual.
pub struct Rule {
    pub id: &'static str,
    /// The fault in a few words, to follow a subject: "gpu07: port is down".
    pub title: &'static str,
    /// When it fires, how it is graded, and what it lets pass.
    pub explanation: &'static str,
    pub remedies: &'static [Remedy],
    /// Where its figures and thresholds come from.
    pub source: &'static str,
    pub(crate) kind: Kind,
    /// What a pass vouches for, as a summary lists it: "PCIe link width". Empty for a rule that can only fail.
    pub(crate) checks: &'static str,
    /// The rules whose findings can explain this one's. They run first, and their findings stand first.
    pub(crate) caused_by: &'static [&'static Rule],
    /// The stock commands that show the fault, for a vendor who does not have railcheck.
    pub(crate) reproduce: &'static str,
    pub(crate) category: Category,
    /// `--area` leaves it out unless one of these is named. With none, it always runs.
    pub areas: &'static [Area],
    pub(crate) check: fn(&Context, &mut Assessor),
    #[cfg(test)]
    pub(crate) examples: fn() -> crate::examples::Examples,
}

/// What a rule looks for. Of findings that are equally bad and sure, and unrelated, the earlier kind stands first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Something is broken or set wrongly.
    Fault,
    /// A job or its software failed, which says nothing against its nodes.
    Job,
    /// A result is worse than expected.
    Slowness,
    /// A setting costs some speed. Passing these alone does not make a paste good.
    Tuning,
    /// Something that was asked for was not tested or read.
    Gap,
    /// A result can't be held against the hardware. It can still be compared with another.
    Ungraded,
    /// No other rule answered what was asked.
    Unanswered,
}

impl Kind {
    /// A rule sees what the rules of earlier rounds found.
    fn round(self) -> u8 {
        match self {
            Self::Fault | Self::Job | Self::Slowness | Self::Tuning => 0,
            Self::Gap | Self::Ungraded => 1,
            Self::Unanswered => 2,
        }
    }
}

impl Rule {
    /// The length of its longest chain of causes. A circle of causes does not compile.
    pub(crate) fn depth(&self) -> usize {
        self.caused_by.iter().map(|cause| cause.depth() + 1).max().unwrap_or(0)
    }

    pub(crate) fn can_follow_from(&self, other: &Self) -> bool {
        self.caused_by.iter().any(|cause| cause.id == other.id)
    }

    /// Whether it runs after the other, and may look at what the other found.
    fn sees(&self, other: &Self) -> bool {
        other.kind.round() < self.kind.round() || self.can_follow_from(other)
    }
}
