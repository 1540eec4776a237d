//! Running the rules, and what they gave.

use std::collections::BTreeSet;

use railcheck_model::{Category, Coverage, Finding, Note, Purpose, Skipped};

use super::{Assessor, Kind, Rule};
use crate::analysis::Context;

/// Of one rule's findings.
const MOST_LOGGED: usize = 50;

/// What one rule gave.
pub(crate) struct Assessed {
    pub rule: &'static Rule,
    pub coverage: Coverage,
    /// One for each subject.
    pub findings: Vec<Finding>,
    /// Those that became notes, since they don't matter here.
    pub advice: Vec<Finding>,
    pub passed_in: BTreeSet<Category>,
    pub passed_nodes: BTreeSet<String>,
    /// What its passes and findings take from prose.
    pub conditions: BTreeSet<String>,
    pub notes: Vec<Note>,
    pub skipped: Vec<Skipped>,
}

pub(crate) struct Assessments(pub Vec<Assessed>);

impl Assessed {
    pub(crate) fn has_passes(&self) -> bool {
        self.coverage.passed > 0
    }

    pub(crate) fn looked_at_anything(&self) -> bool {
        self.coverage.passed + self.coverage.failed + self.coverage.not_assessed > 0
    }
}

impl Assessments {
    /// The order in which the rules are given makes no difference.
    pub(crate) fn of(context: &Context, rules: &[&'static Rule]) -> Self {
        let areas = &context.evidence.areas;
        let mut rules = rules.to_vec();
        rules.sort_by_cached_key(|rule| (rule.kind.round(), rule.depth(), rule.id));
        let mut all: Vec<Assessed> = Vec::new();
        for rule in rules {
            if !rule.areas.is_empty() && !areas.is_empty() && !rule.areas.iter().any(|area| areas.contains(area)) {
                tracing::debug!(rule = rule.id, why = "its area was not asked for", "not assessed");
                continue;
            }
            // Who asks about a job wants no advice on its nodes' tuning.
            if context.evidence.purpose == Purpose::Job && rule.kind == Kind::Tuning && rule.id != "cpu-binding" {
                continue;
            }
            let mut assessor = Assessor::new(rule, &all);
            (rule.check)(context, &mut assessor);
            super::messages::report_messages(context, rule, &mut assessor);
            super::incidents::report_incidents(context, rule, &mut assessor);
            let assessed = assessor.finish(context);
            let Coverage { passed, failed, not_assessed, .. } = assessed.coverage;
            if context.evidence.purpose == Purpose::Watch && context.evidence.watch.is_none() {
                // A watch judges every change, and logs only its incidents.
                all.push(assessed);
                continue;
            }
            if assessed.looked_at_anything() {
                tracing::debug!(rule = rule.id, passed, failed, not_assessed, "assessed");
            } else {
                tracing::debug!(rule = rule.id, why = "the evidence has nothing of its kind", "not assessed");
            }
            for Finding { subject, verdict, observed, .. } in assessed.findings.iter().take(MOST_LOGGED) {
                tracing::info!(rule = rule.id, node = subject.node, device = subject.device, "{verdict}: {observed}");
            }
            all.push(assessed);
        }
        Self(all)
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().flat_map(|assessed| &assessed.findings)
    }

    pub(crate) fn by(&self, rule: &Rule) -> Option<&Assessed> {
        self.0.iter().find(|assessed| assessed.rule.id == rule.id)
    }

    pub(crate) fn passed_in(&self, category: Category) -> bool {
        self.0.iter().any(|assessed| assessed.passed_in.contains(&category))
    }
}
