//! Evidence to findings. Every rule is a pure function, so the same evidence always gets the same verdict.

mod analysis;
mod catalogue;
#[cfg(test)]
mod examples;
mod remarks;
mod rule;
mod rungs;
mod series;
mod verdict;

use railcheck_model::{Evidence, Grading, Judgement};

pub use analysis::{bandwidth::RailBandwidth, blame, reach::RailReach};
pub use catalogue::{RULES, find};
pub use rule::{Remedy, Rule};

use analysis::Context;
use rule::Output;

pub fn judge(evidence: &Evidence, grading: Grading) -> Judgement {
    let context = Context::new(evidence, grading);
    let mut output = Output::default();
    remarks::add(&context, &mut output);
    for rule in RULES {
        output.run(rule, &context);
    }
    let Output { mut findings, notes, skipped, logged, .. } = output;
    verdict::put_first_errors_first(&mut findings, &logged, evidence);
    verdict::order(&mut findings);
    if evidence.rungs.is_empty() {
        findings.iter_mut().for_each(|finding| finding.rung = None);
    }
    let verdict = verdict::overall(&findings);
    let rungs = rungs::results(&context, &findings);
    let unread =
        evidence.hosts.iter().flat_map(|host| host.skipped.iter().map(|skip| skip.clone().on(host.node.as_deref())));
    Judgement {
        verdict,
        summary: verdict::summary(&context, &findings),
        first_broken_rung: verdict::first_broken_rung(&findings),
        rungs,
        findings,
        notes: evidence.notes.iter().cloned().chain(notes).collect(),
        series: series::all(&context),
        read: evidence.read.clone(),
        comparisons: context.comparing.twins.iter().map(|twins| twins.outcome.comparison.clone()).collect(),
        differences: context.comparing.differences.clone(),
        rounds: evidence.measurements.iter().map(|test| (test.rung, test.round)).max().map_or(0, |(_, round)| round),
        skipped: evidence.skipped.iter().cloned().chain(unread).chain(skipped).collect(),
    }
}
