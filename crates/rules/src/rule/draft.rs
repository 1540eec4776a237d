//! A finding while its rule writes it.

use railcheck_model::*;

use super::advice::{Values, values_of};
use super::{Remedy, Rule};
use crate::analysis::Context;
use crate::analysis::hardware::Assumption;

pub(crate) struct Draft {
    pub(super) finding: Finding,
    action: &'static str,
    values: Vec<(&'static str, String)>,
    /// What it takes from prose.
    pub(super) conditions: Vec<String>,
    /// Findings about the same subject from other places, which it stands for.
    others: usize,
    /// Why it does not matter here, which makes it a note.
    pub(super) harmless: Option<&'static str>,
}

/// A quantity that a finding's `figures` can hold.
pub(crate) trait Figure: Copy {
    const UNIT: Unit;

    fn number(self) -> f64;
}

impl Figure for BitRate {
    const UNIT: Unit = Unit::BitsPerSecond;

    fn number(self) -> f64 {
        self.0
    }
}

impl Figure for Seconds {
    const UNIT: Unit = Unit::Seconds;

    fn number(self) -> f64 {
        self.0
    }
}

impl Figure for Bytes {
    const UNIT: Unit = Unit::Bytes;

    fn number(self) -> f64 {
        self.0 as f64
    }
}

impl Figure for u64 {
    const UNIT: Unit = Unit::Count;

    fn number(self) -> f64 {
        self as f64
    }
}

impl Draft {
    pub(super) fn new(rule: &Rule, verdict: Verdict, subject: Subject, remedy: &Remedy) -> Self {
        let finding = Finding {
            rule: rule.id.to_owned(),
            verdict,
            certainty: Certainty::Shown,
            subject,
            observed: String::new(),
            expected: String::new(),
            why: String::new(),
            next: String::new(),
            category: Some(rule.category),
            remedy: Some(remedy.when.to_owned()),
            cause: None,
            origin: None,
            figures: None,
            when: None,
        };
        Self { finding, action: remedy.action, values: Vec::new(), conditions: Vec::new(), others: 0, harmless: None }
    }

    pub(crate) fn observed(&mut self, text: impl Into<String>) -> &mut Self {
        self.finding.observed = text.into();
        self
    }

    pub(crate) fn expected(&mut self, text: impl Into<String>) -> &mut Self {
        self.finding.expected = text.into();
        self
    }

    pub(crate) fn why(&mut self, text: impl Into<String>) -> &mut Self {
        self.finding.why = text.into();
        self
    }

    pub(crate) fn figures<F: Figure>(&mut self, observed: F, expected: F) -> &mut Self {
        self.figures_in(Some(Figures { observed: observed.number(), expected: expected.number(), unit: F::UNIT }))
    }

    pub(crate) fn figures_in(&mut self, figures: Option<Figures>) -> &mut Self {
        // JSON has no infinity.
        self.finding.figures = figures.filter(|figures| figures.observed.is_finite() && figures.expected.is_finite());
        self
    }

    pub(crate) fn suspected(&mut self) -> &mut Self {
        self.shown_if(false)
    }

    /// A finding is shown until some doubt makes it suspected.
    pub(crate) fn shown_if(&mut self, shown: bool) -> &mut Self {
        if !shown {
            self.finding.certainty = Certainty::Suspected;
        }
        self
    }

    /// Advice on the kernel's own traffic is only a note where nothing uses that.
    pub(crate) fn about_kernel_path(&mut self, is_used: bool) -> &mut Self {
        self.note_unless(is_used, "that tunes the kernel's traffic, which RDMA bypasses")
    }

    /// Makes it a note if it does not matter here, for this reason.
    pub(crate) fn note_unless(&mut self, matters: bool, why: &'static str) -> &mut Self {
        self.harmless = (!matters).then_some(why);
        self
    }

    /// What rests on prose is only suspected, and the summary says what was assumed.
    pub(crate) fn assuming(&mut self, assumptions: &[Assumption]) -> &mut Self {
        self.conditions.extend(assumptions.iter().filter_map(Assumption::condition));
        self.shown_if(self.conditions.is_empty())
    }

    pub(crate) fn origin<'a>(&mut self, origin: impl Into<Option<&'a Origin>>) -> &mut Self {
        self.finding.origin = origin.into().cloned();
        self
    }

    pub(crate) fn when(&mut self, when: Option<When>) -> &mut Self {
        self.finding.when = when;
        self
    }

    /// Takes the place, the time and the part of the run from the observation that shows it.
    pub(crate) fn seen_in(&mut self, observation: &Observation) -> &mut Self {
        self.origin(observation.source.origin()).when(observation.time.map(When::at)).category(observation.category())
    }

    /// Where the fault showed, if not in the rule's own category.
    pub(crate) fn category(&mut self, category: Category) -> &mut Self {
        self.finding.category = Some(category);
        self
    }

    /// The rule of another finding that explains this one. It also fills `{cause}`.
    pub(crate) fn caused_by(&mut self, rule: Option<String>) -> &mut Self {
        self.values.extend(rule.clone().map(|rule| ("cause", rule)));
        self.finding.cause = rule;
        self
    }

    /// Fills `{name}` in the remedy. An empty value is an unknown one.
    pub(crate) fn with(&mut self, name: &'static str, value: impl ToString) -> &mut Self {
        self.values.push((name, value.to_string()));
        self
    }

    /// Becomes the worse of the two, or of equally bad ones the surer, or else the first.
    pub(super) fn keep_worst(&mut self, mut other: Self) {
        if other.finding.rank() > self.finding.rank() {
            std::mem::swap(self, &mut other);
        }
        self.others += other.others + usize::from(other.finding.origin != self.finding.origin);
        self.finding.when = self.finding.when.into_iter().chain(other.finding.when).reduce(When::and);
    }

    pub(super) fn finish(mut self, context: &Context) -> Finding {
        self.values.extend(values_of(&self.finding.subject));
        let (invocation, make) = (&context.evidence.invocation, context.makes.of(&self.finding.subject));
        self.finding.next += &Values { named: &self.values, invocation, make }.fill(self.action);
        if self.others > 0 {
            self.finding.observed += &format!(" (and in {})", counted(self.others, "more place"));
        }
        self.finding
    }
}
