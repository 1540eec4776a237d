//! From the rules' assessments to the report.

mod comparison;
mod contract;
mod exclude;
mod fabric;
mod figures;
mod grid;
mod headlines;
mod inventory;
mod node_facts;
mod notes;
mod order;
mod policy;
mod roles;
mod series;
mod silent_layers;
mod soak;
mod stages;
mod standing;
mod summary;
mod trees;

use railcheck_model::{Category, Evidence, Finding, Grading, Judgement, Note, Skipped, Verdict};

use crate::analysis::{Context, job, mpi};
use crate::catalogue::RULES;
use crate::rule::{Assessments, Kind, Rule};
pub use exclude::condemns;
pub use headlines::node_figures;
pub use node_facts::node_facts;
pub(crate) use policy::apply as apply_policy;
pub use standing::node_checks;

pub fn judge(evidence: &Evidence, grading: Grading) -> Judgement {
    judge_by(RULES, evidence, grading)
}

/// The tuning that the report has only as notes. `fix` offers it all the same.
pub fn advice(evidence: &Evidence, grading: Grading) -> Vec<Finding> {
    let assessments = Assessments::of(&Context::new(evidence, grading), RULES);
    let tuning = assessments.0.into_iter().filter(|assessed| assessed.rule.kind == Kind::Tuning);
    let mut advice = tuning.flat_map(|assessed| assessed.advice).collect();
    policy::apply(evidence, &mut advice, &mut Vec::new());
    advice
}

pub(crate) fn judge_by(rules: &[&'static Rule], evidence: &Evidence, grading: Grading) -> Judgement {
    let grading = evidence.site.as_ref().and_then(|site| site.grading).unwrap_or(grading);
    let context = Context::new(evidence, grading);
    let assessments = Assessments::of(&context, rules);
    let mut findings: Vec<Finding> = assessments.findings().cloned().collect();
    let mut notes = notes::all(&context, &assessments);
    policy::raise_advice(evidence, &assessments, &mut findings, &mut notes);
    let changes = comparison::add_changes(&context, rules, &mut findings);
    notes.extend(changes.standing.iter().map(|text| Note::new("in-both-runs", format!("bad in both runs: {text}"))));
    notes.extend(changes.improvements.iter().map(|text| Note::new(Note::IMPROVED, text)));
    let silenced = policy::apply(evidence, &mut findings, &mut notes);
    order::sort(&mut findings, evidence);
    if !evidence.purpose.has_stages() {
        for finding in &mut findings {
            finding.category = None;
        }
    }
    let mut skipped = skipped(evidence, &assessments);
    skipped.extend(silent_layers::list(&context, &findings));
    let contract = contract::result(&context);
    Judgement {
        verdict: findings.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Good),
        summary: summary::sentence(&context, &assessments, [&findings, &silenced], &changes, contract.as_ref()),
        first_broken_stage: first_broken_stage(&findings),
        stages: stages::results(&context, &assessments, &findings),
        exclude: exclude::nodes(evidence, &findings, &silenced),
        fabric: evidence.fabric.as_deref().and_then(|fabric| fabric::summary(fabric, &findings)),
        headlines: headlines::all(&context),
        grid: grid::of(evidence, &assessments, &findings),
        trees: trees::of(evidence, &findings),
        findings,
        silenced,
        contract,
        soak: context.soak.as_ref().map(soak::summary),
        inventory: inventory::items(evidence),
        ranks: context.job.as_ref().map(job::summary::ranks).unwrap_or_default(),
        timeline: context.job.as_ref().map(job::summary::timeline).unwrap_or_default(),
        incidents: evidence.watch.as_ref().map(|record| record.incidents.clone()).unwrap_or_default(),
        gaps: evidence.watch.as_ref().map(|record| record.gaps.clone()).unwrap_or_default(),
        roles: roles::all(&context),
        matrices: figures::matrices(&context),
        totals: figures::totals(&context),
        sweeps: figures::sweeps(&context),
        notes,
        series: series::all(&context),
        mpi: evidence.mpi.as_deref().map(mpi::summary),
        contrasts: context.contrasts.clone(),
        command_exit: evidence.command.as_ref().and_then(|command| command.exit),
        read: evidence.read.clone(),
        comparisons: context.comparing.twins.iter().map(|twins| twins.outcome.comparison.clone()).collect(),
        differences: context.comparing.differences.clone(),
        rounds: context
            .links()
            .map(|test| (test.category(), test.conditions.round))
            .max()
            .map_or(0, |(_, round)| round),
        assessed: assessments.0.iter().filter(|one| one.looked_at_anything()).map(|one| one.coverage.clone()).collect(),
        skipped,
    }
}

fn first_broken_stage(findings: &[Finding]) -> Option<Category> {
    findings.iter().filter(|finding| finding.verdict == Verdict::Bad).filter_map(|finding| finding.category).min()
}

fn skipped(evidence: &Evidence, assessments: &Assessments) -> Vec<Skipped> {
    let mut all = evidence.skipped.clone();
    for host in &evidence.hosts {
        all.extend(host.skipped.iter().map(|skip| skip.clone().on(host.node.as_deref())));
    }
    all.extend(assessments.0.iter().flat_map(|one| &one.skipped).cloned());
    all
}
