//! The report's one sentence. It names the findings, or else what passed, and claims no more.

use std::collections::BTreeSet;

use railcheck_model::*;
use rustc_hash::FxHashSet;

use super::comparison::OtherChanges;
use crate::analysis::Context;
use crate::analysis::job::name_ranks;
use crate::catalogue::find;
use crate::rule::{Assessments, Kind};

const MOST_NAMED: usize = 3;

pub(super) fn sentence(
    context: &Context,
    assessments: &Assessments,
    [findings, silenced]: [&[Finding]; 2],
    changes: &OtherChanges,
    contract: Option<&ContractResult>,
) -> String {
    let faster = context.contrasts.iter().filter(|contrast| contrast.change == Change::Faster);
    let fastest = faster.min_by(|a, b| a.slowdown.unwrap_or(1.0).total_cmp(&b.slowdown.unwrap_or(1.0)));
    let gain = fastest.map(|contrast| format!("{}: {}", contrast.subject, contrast.outcome()));
    let mut parts = name_findings(findings);
    parts.extend(gain);
    let count = counted(silenced.len(), "silenced finding");
    match (parts.is_empty(), silenced.is_empty()) {
        (true, true) => {
            parts.push(what_passed(context, assessments));
            let steady = context.evidence.soak.as_ref().map(|soak| span_text(Seconds(soak.seconds.into())));
            parts.extend(steady.map(|span| format!("steady for {span} under load")));
        }
        (true, false) => parts.push(format!("No fault but {count} ({})", name_findings(silenced).join("; "))),
        (false, false) => parts.push(format!("and {count}")),
        (false, true) => {}
    }
    parts.extend(contract.and_then(of_contract));
    for (label, all) in [("better", &changes.improvements), ("bad in both runs", &changes.standing)] {
        if let [first, rest @ ..] = &all[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
            parts.push(format!("{label}: {first}{more}"));
        }
    }
    let conditions: BTreeSet<&str> = assessments.0.iter().flat_map(|one| &one.conditions).map(String::as_str).collect();
    if conditions.is_empty() {
        return parts.join("; ") + ".";
    }
    format!("{}, if {} as the text says.", parts.join("; "), list(conditions))
}

/// A line that failed has its finding.
fn of_contract(contract: &ContractResult) -> Option<String> {
    let untested = contract.lines.iter().filter(|line| line.outcome == Acceptance::Untested);
    match contract.outcome {
        Acceptance::Pass => Some("the contract is met".to_owned()),
        Acceptance::Untested => Some(format!("untested in the contract: {}", list(untested.map(|line| &line.what)))),
        Acceptance::Fail => None,
    }
}

/// "a", "a and b", "a, b and c".
fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    match &items[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The first few, and how many more.
fn short_list(items: BTreeSet<String>) -> String {
    const MOST_LISTED: usize = 5;
    let more = (items.len() > MOST_LISTED).then(|| format!("{} more", items.len() - MOST_LISTED));
    list(items.into_iter().take(MOST_LISTED).chain(more))
}

fn name_findings(findings: &[Finding]) -> Vec<String> {
    let mut rules: Vec<&str> = Vec::new();
    for finding in findings {
        if !rules.contains(&finding.rule.as_str()) {
            rules.push(&finding.rule);
        }
    }
    let more = rules.len().saturating_sub(MOST_NAMED);
    rules.truncate(MOST_NAMED);
    // Mild causes must not crowd out the finding that decides the verdict.
    if let Some(worst) = findings.iter().rev().max_by_key(|finding| finding.verdict)
        && !rules.contains(&worst.rule.as_str())
    {
        rules[MOST_NAMED - 1] = &worst.rule;
    }
    let name = |rule: &str| {
        let title = find(rule).map_or(rule, |rule| rule.title);
        let subjects: Vec<&Subject> =
            findings.iter().filter(|finding| finding.rule == rule).map(|finding| &finding.subject).collect();
        match name_subjects(&subjects) {
            subjects if subjects.is_empty() => title.to_owned(),
            subjects => format!("{subjects}: {title}"),
        }
    };
    let more = (more > 0).then(|| format!("and {} of finding", counted(more, "more kind")));
    rules.into_iter().map(name).chain(more).collect()
}

fn name_subjects(subjects: &[&Subject]) -> String {
    if let Some(groups) = subjects.iter().map(|subject| &subject.groups).find(|groups| !groups.is_empty()) {
        return if groups.len() > MOST_NAMED { counted(groups.len(), "group") } else { groups.join(" and ") };
    }
    let ranks: Option<BTreeSet<u32>> = subjects.iter().map(|subject| subject.rank).collect();
    if let Some(ranks) = ranks {
        let nodes = hostlist::fold(subjects.iter().filter_map(|subject| subject.node.as_deref()));
        return if nodes.is_empty() { name_ranks(&ranks) } else { format!("{} on {nodes}", name_ranks(&ranks)) };
    }
    match subjects {
        [Subject { node: Some(node), peer: Some(peer), .. }] => format!("{node} and {peer}"),
        [Subject { variant: Some(variant), .. }] => variant.clone(),
        _ if subjects.iter().all(|subject| subject.node.is_some() && subject.peer.is_some()) => {
            counted(subjects.len(), "pair")
        }
        _ => hostlist::fold(subjects.iter().filter_map(|subject| subject.node.as_deref())),
    }
}

fn what_passed(context: &Context, assessments: &Assessments) -> String {
    let evidence = context.evidence;
    let nodes = counted(evidence.hosts.len(), "node");
    let no_fault = || format!("No fault in {}", passed_checks(assessments));
    match evidence.purpose {
        Purpose::Check => of_audit(evidence, assessments),
        Purpose::Diagnose if evidence.observations.is_empty() => of_audit(evidence, assessments),
        Purpose::Diagnose => of_network(context, assessments),
        Purpose::Test(kind) => match kind.method() {
            Method::Pairs(_) | Method::MpiJob => of_network(context, assessments),
            Method::CollectiveJob if context.collectives.as_ref().is_some_and(|case| case.ungraded().is_none()) => {
                format!("The collectives on {nodes} are correct, and as fast as expected")
            }
            Method::CollectiveJob => format!("The collectives on {nodes} are correct; their speed was not graded"),
            Method::InsideNode(_) => {
                let passed = assessments.0.iter().filter(|one| one.passed_in.contains(&kind.category()));
                format!("As expected on {nodes}: {}", list(passed.map(|one| one.rule.checks)))
            }
        },
        Purpose::Fabric | Purpose::Profile => no_fault(),
        Purpose::Job => context.job.as_ref().and_then(|case| case.health.clone()).unwrap_or_else(no_fault),
        Purpose::Watch => evidence.watch.as_ref().map_or_else(no_fault, |record| {
            let span = span_text(seconds_between(record.since, record.until));
            format!("No incident on {} in {span}", counted(record.nodes.len(), "node"))
        }),
        Purpose::Trial if context.contrasts.is_empty() => "There was no variant to try".to_owned(),
        Purpose::Trial => "No difference beyond noise".to_owned(),
        Purpose::Compare => {
            let has_all_nodes = context.changes.as_ref().is_some_and(|changes| changes.absent_nodes().is_empty());
            let limit = if has_all_nodes && context.comparing.is_complete() { "" } else { ", in what both runs have" };
            format!("Nothing got worse{limit}")
        }
        Purpose::Explain => of_paste(context, assessments),
    }
}

fn passed_checks(assessments: &Assessments) -> String {
    let passed = assessments.0.iter().filter(|one| one.has_passes() && one.rule.kind != Kind::Tuning);
    let checks: BTreeSet<String> = passed.map(|one| one.rule.checks.to_owned()).collect();
    if checks.is_empty() { "what was checked".to_owned() } else { short_list(checks) }
}

fn of_audit(evidence: &Evidence, assessments: &Assessments) -> String {
    let passed = assessments.0.iter().filter(|one| one.has_passes()).count();
    let areas = if evidence.areas.len() < Area::ALL.len() && !evidence.areas.is_empty() {
        format!(" ({})", list(evidence.areas.iter().map(|area| area.name())))
    } else {
        String::new()
    };
    format!(
        "No fault in the configuration{areas} of {}: {} passed, and no traffic was sent",
        counted(evidence.hosts.len(), "node"),
        counted(passed, "check")
    )
}

fn of_network(context: &Context, assessments: &Assessments) -> String {
    let evidence = context.evidence;
    if evidence.observations.paths().all(|test| test.is_loopback()) {
        return if evidence.mpi.is_some() && context.links().next().is_none() {
            "MPI works inside this machine; no link between nodes was tested"
        } else {
            "RDMA works inside this machine; no cable or switch was tested"
        }
        .to_owned();
    }
    let nodes = counted(evidence.hosts.len(), "node");
    let measured: FxHashSet<Category> = evidence.observations.iter().map(Observation::category).collect();
    let speeds =
        evidence.categories.iter().filter(|category| measured.contains(category) && **category != Category::Reach);
    let (passed, ungraded): (Vec<Category>, Vec<Category>) =
        speeds.partition(|category| assessments.passed_in(**category));
    let names = |all: &[Category]| list(all.iter().map(|category| category.title()));
    let mut text = match passed.len() {
        0 => format!("{nodes} reach each other"),
        1 => format!("Between {nodes}, {} is as expected", names(&passed)),
        _ => format!("Between {nodes}, {} are as expected", names(&passed)),
    };
    text += &tested_pairs(evidence).unwrap_or_default();
    if !ungraded.is_empty() {
        text += &format!("; not graded: {}", names(&ungraded));
    }
    if evidence.cut_by_budget {
        text += "; the time budget left some tests out";
    }
    text
}

/// None if the highest test ran between every two nodes.
fn tested_pairs(evidence: &Evidence) -> Option<String> {
    let tests = evidence.observations.links_of(evidence.top_link_test()?.into()).filter(|test| !test.is_loopback());
    let pairs: FxHashSet<(&str, &str)> =
        tests.map(|test| (test.from.node.as_str(), test.to.node.as_str())).map(|(a, b)| (a.min(b), a.max(b))).collect();
    let all = evidence.hosts.len() * evidence.hosts.len().saturating_sub(1) / 2;
    (pairs.len() < all).then(|| format!(" ({} of {all} pairs tested)", pairs.len()))
}

fn of_paste(context: &Context, assessments: &Assessments) -> String {
    let mut graded = BTreeSet::new();
    let mut ungraded = BTreeSet::new();
    for table in &context.tables {
        let has_grade = table.rate.is_some() || table.time.is_some();
        if has_grade {
            graded.insert(table.table.name())
        } else {
            ungraded.insert(table.table.name())
        };
    }
    graded
        .extend(context.pair_tables.iter().map(|table| format!("the table of {}", counted(table.rows.len(), "path"))));
    if !context.copies.is_empty() {
        graded.insert("the GPUs' copies".to_owned());
    }
    match (graded.is_empty(), ungraded.is_empty()) {
        (false, true) => format!("As expected for the hardware: {}", short_list(graded)),
        (false, false) => {
            format!("As expected for the hardware: {}; not graded: {}", short_list(graded), short_list(ungraded))
        }
        (true, false) => format!(
            "No change between the two runs of {}, which were not graded against the hardware",
            short_list(ungraded)
        ),
        (true, true) => format!("No fault in {}; the input has no measurement", passed_checks(assessments)),
    }
}
