//! How one rule says of each subject that it passed, failed, or could not be assessed.

use std::collections::hash_map::Entry;

use railcheck_model::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Assessed, Draft, Remedy, Rule};
use crate::analysis::Context;
use crate::analysis::hardware::Assumption;
use crate::analysis::subjects::host_subject;

pub(crate) struct Assessor<'a> {
    rule: &'static Rule,
    earlier: &'a [Assessed],
    drafts: Vec<Draft>,
    passes: Vec<Pass>,
    unassessed: Vec<Subject>,
    notes: Vec<Note>,
    skipped: Vec<Skipped>,
}

pub(crate) struct Pass {
    subject: Subject,
    category: Category,
    conditions: Vec<String>,
}

impl Pass {
    /// What passed, if not in the rule's own category.
    pub(crate) fn category(&mut self, category: Category) -> &mut Self {
        self.category = category;
        self
    }

    /// The summary then says what was taken from prose.
    pub(crate) fn assuming(&mut self, assumptions: &[Assumption]) -> &mut Self {
        self.conditions.extend(assumptions.iter().filter_map(Assumption::condition));
        self
    }
}

impl<'a> Assessor<'a> {
    pub(super) fn new(rule: &'static Rule, earlier: &'a [Assessed]) -> Self {
        Self {
            rule,
            earlier,
            drafts: Vec::new(),
            passes: Vec::new(),
            unassessed: Vec::new(),
            notes: Vec::new(),
            skipped: Vec::new(),
        }
    }

    /// The rule saw what it needs, and that is in order. A finding about the same subject overrules it.
    pub(crate) fn pass(&mut self, subject: impl Into<Subject>) -> &mut Pass {
        debug_assert!(!self.rule.checks.is_empty(), "{} passes, so it must say what it checks", self.rule.id);
        self.passes.push_mut(Pass { subject: subject.into(), category: self.rule.category, conditions: Vec::new() })
    }

    /// A pass that the report mentions, with its figures.
    pub(crate) fn pass_with(&mut self, subject: impl Into<Subject>, text: impl Into<String>) -> &mut Pass {
        self.note_as(Note::PASSED, text);
        self.pass(subject)
    }

    pub(crate) fn report(&mut self, verdict: Verdict, subject: impl Into<Subject>, remedy: &Remedy) -> &mut Draft {
        self.drafts.push_mut(Draft::new(self.rule, verdict, subject.into(), remedy))
    }

    /// With a next step that is already written. `remedy` names its kind.
    pub(super) fn report_with(&mut self, verdict: Verdict, subject: Subject, remedy: &str, next: String) -> &mut Draft {
        let draft = self.report(verdict, subject, &Remedy { when: "", action: "" });
        (draft.finding.remedy, draft.finding.next) = (Some(remedy.to_owned()), next);
        draft
    }

    /// A finding that this rule gave earlier.
    pub(super) fn repeat(&mut self, finding: Finding) {
        let draft = self.report(finding.verdict, Subject::default(), &Remedy { when: "", action: "" });
        draft.finding = finding;
    }

    /// A finding whose subject, observation and origin are those of a log message.
    pub(crate) fn report_event(&mut self, verdict: Verdict, event: &Event, remedy: &Remedy) -> &mut Draft {
        let subject = Subject {
            node: event.node.clone(),
            device: event.device.clone(),
            peer: event.peer.clone(),
            ..Subject::default()
        };
        let times = if event.count > 1 { format!(" ({} such lines)", event.count) } else { String::new() };
        self.report(verdict, subject, remedy)
            .category(Category::Configuration)
            .observed(format!("{}{times}", event.text))
            .origin(&event.origin)
    }

    /// Only the log gives the reason.
    pub(crate) fn not_assessed(&mut self, subject: impl Into<Subject>, why: &str) {
        let subject: Subject = subject.into();
        tracing::debug!(rule = self.rule.id, node = subject.node, device = subject.device, why, "not assessed");
        self.unassessed.push(subject);
    }

    /// Gives the fact back. Without it, the subject is not assessed.
    pub(crate) fn needs<T>(&mut self, subject: &Subject, fact: Option<T>) -> Option<T> {
        if fact.is_none() {
            self.not_assessed(subject.clone(), "what the rule needs was not read");
        }
        fact
    }

    /// Not assessed, and listed in the report. A paste shows only what its owner chose, so what it lacks is not listed.
    pub(crate) fn skip_host(&mut self, host: &Host, why: &str) {
        self.not_assessed(host_subject(host), why);
        if !host.pasted {
            self.skipped.push(Skipped::new(self.rule.id, why).on(host.node.as_deref()));
        }
    }

    /// Not assessed, and listed in the report.
    pub(crate) fn skip(&mut self, skipped: Skipped) {
        self.not_assessed(Subject { node: skipped.node.clone(), ..Subject::default() }, &skipped.why);
        self.skipped.push(skipped);
    }

    pub(crate) fn note(&mut self, text: impl Into<String>) {
        self.note_as(self.rule.id, text);
    }

    pub(crate) fn note_as(&mut self, label: &str, text: impl Into<String>) {
        self.notes.push(Note::new(label, text));
    }

    /// What its causes gave, and every rule of an earlier round.
    pub(crate) fn earlier(&self) -> impl Iterator<Item = &'a Assessed> + Clone + use<'a> {
        let rule = self.rule;
        self.earlier.iter().filter(move |other| rule.sees(other.rule))
    }

    pub(crate) fn earlier_findings(&self) -> impl Iterator<Item = &'a Finding> + Clone + use<'a> {
        self.earlier().flat_map(|other| &other.findings)
    }

    /// Keeps the worst that the rule said of each subject.
    pub(super) fn finish(mut self, context: &Context) -> Assessed {
        let mut places: FxHashMap<Subject, usize> = FxHashMap::default();
        let mut worst: Vec<Draft> = Vec::new();
        let mut advice = Vec::new();
        for draft in self.drafts {
            if let Some(harmless) = draft.harmless {
                let text = format!("{} ({}); {harmless}", self.rule.title, draft.finding.observed);
                self.notes.push(Note::new(self.rule.id, text));
                advice.push(draft.finish(context));
                continue;
            }
            match places.entry(draft.finding.subject.clone()) {
                Entry::Occupied(place) => worst[*place.get()].keep_worst(draft),
                Entry::Vacant(place) => {
                    place.insert(worst.len());
                    worst.push(draft);
                }
            }
        }
        let passes: Vec<&Pass> = self.passes.iter().filter(|pass| !places.contains_key(&pass.subject)).collect();
        let passed: FxHashSet<&Subject> = passes.iter().map(|pass| &pass.subject).collect();
        let unassessed: FxHashSet<&Subject> = self
            .unassessed
            .iter()
            .filter(|subject| !places.contains_key(*subject) && !passed.contains(subject))
            .collect();
        let unknown = worst.iter().filter(|draft| draft.finding.verdict == Verdict::Unknown).count();
        let conditions = worst.iter().map(|draft| &draft.conditions).chain(passes.iter().map(|pass| &pass.conditions));
        Assessed {
            rule: self.rule,
            coverage: Coverage {
                rule: self.rule.id.to_owned(),
                passed: passed.len(),
                failed: worst.len() - unknown,
                not_assessed: unassessed.len() + unknown,
            },
            passed_in: passes.iter().map(|pass| pass.category).collect(),
            passed_nodes: passes.iter().filter_map(|pass| pass.subject.node.clone()).collect(),
            conditions: conditions.flatten().cloned().collect(),
            findings: worst.into_iter().map(|draft| draft.finish(context)).collect(),
            advice,
            notes: self.notes,
            skipped: self.skipped,
        }
    }
}
