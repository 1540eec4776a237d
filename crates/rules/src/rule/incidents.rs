//! The findings that a watch's incidents give a rule. They were judged when they happened.

use railcheck_model::{Finding, Purpose, WatchRecord, seconds_between, span_text};

use super::{Assessor, Rule};
use crate::analysis::Context;

pub(super) fn report_incidents(context: &Context, rule: &Rule, out: &mut Assessor) {
    let Some(record) = &context.evidence.watch else { return };
    for finding in record.findings.iter().filter(|finding| finding.rule == rule.id) {
        if context.evidence.purpose == Purpose::Watch {
            out.repeat(finding.clone());
        } else if let Some(soak) = &context.evidence.soak {
            out.repeat(Finding { category: Some(soak.category), ..finding.clone() });
        } else if context.job.as_ref().is_some_and(|case| case.health.is_some()) {
            let node = finding.subject.node.as_deref().unwrap_or_default();
            let (title, observed) = (rule.title, &finding.observed);
            out.note(format!("{node}: {title} ({observed}); {}, but the job is running", relation(record, finding)));
        } else {
            out.repeat(Finding { why: format!("{}; {}", finding.why, relation(record, finding)), ..finding.clone() });
        }
    }
}

fn relation(record: &WatchRecord, finding: &Finding) -> String {
    let Some((when, failed_at)) = finding.when.zip(record.failed_at) else {
        return "`watch` saw it on a node of the job".to_owned();
    };
    if when.first <= failed_at {
        format!("`watch` saw it begin {} before the job failed", span_text(seconds_between(when.first, failed_at)))
    } else {
        "`watch` saw it begin as the job failed".to_owned()
    }
}
