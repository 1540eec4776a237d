//! The report's grid of nodes by checks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use railcheck_model::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalogue::find;
use crate::rule::Assessments;

/// A node, and the name of an area or a category.
type Cell<'a> = (&'a str, &'static str);

/// A cell is empty unless something passed or failed in it.
pub(super) fn of(evidence: &Evidence, assessments: &Assessments, findings: &[Finding]) -> Option<Grid> {
    if !evidence.purpose.has_stages() {
        return None;
    }
    let cells = cells(evidence, assessments, findings);
    let used: FxHashSet<&str> = cells.keys().map(|(_, check)| *check).collect();
    let mut checks: Vec<&str> = Vec::new();
    for check in Area::NAMES.iter().chain(Category::NAMES) {
        if used.contains(check) && *check != Category::Fabric.name() && !checks.contains(check) {
            checks.push(check);
        }
    }
    let hosts = evidence.hosts.iter().filter_map(|host| host.node.as_deref());
    let mut rows: BTreeMap<Vec<Option<Verdict>>, Vec<&str>> = BTreeMap::new();
    for node in hosts.chain(evidence.lost.iter().map(|lost| lost.node.as_str())) {
        rows.entry(checks.iter().map(|check| cells.get(&(node, check)).copied()).collect()).or_default().push(node);
    }
    let mut rows: Vec<GridRow> =
        rows.into_iter().map(|(verdicts, nodes)| GridRow { nodes: hostlist::fold(nodes), verdicts }).collect();
    rows.sort_by_key(|row| Reverse(row.verdicts.iter().copied().max()));
    (!rows.is_empty() && !checks.is_empty())
        .then(|| Grid { checks: checks.into_iter().map(str::to_owned).collect(), rows })
}

fn cells<'a>(
    evidence: &'a Evidence,
    assessments: &'a Assessments,
    findings: &'a [Finding],
) -> FxHashMap<Cell<'a>, Verdict> {
    let mut cells: FxHashMap<Cell, Verdict> = FxHashMap::default();
    for assessed in &assessments.0 {
        if let Some(area) = assessed.rule.areas.first().filter(|area| evidence.areas.contains(area)) {
            cells.extend(assessed.passed_nodes.iter().map(|node| ((node.as_str(), area.name()), Verdict::Good)));
        }
    }
    let measured = measured(evidence);
    let passed: Vec<&Category> = Category::ALL.iter().filter(|category| assessments.passed_in(**category)).collect();
    for (node, category) in measured.iter().filter(|(_, category)| passed.contains(&category)) {
        cells.insert((node, category.name()), Verdict::Good);
    }
    for finding in findings {
        let Some(check) = check_of(finding) else { continue };
        let Subject { node, peer, groups, .. } = &finding.subject;
        // A finding about no node in particular holds for all that took part.
        let nodes: Vec<&str> = if node.is_none() || !groups.is_empty() {
            let checked = cells.keys().filter(|(_, other)| *other == check).map(|(node, _)| *node);
            checked
                .chain(measured.iter().filter(|(_, category)| category.name() == check).map(|(node, _)| *node))
                .collect()
        } else {
            node.iter().chain(peer).map(String::as_str).collect()
        };
        for node in nodes {
            let worst = cells.entry((node, check)).or_insert(finding.verdict);
            *worst = finding.verdict.max(*worst);
        }
    }
    cells
}

fn measured(evidence: &Evidence) -> FxHashSet<(&str, Category)> {
    let tests = evidence.observations.iter().filter(|test| test.is_live() && test.worked());
    tests.flat_map(|test| test.subject.nodes().into_iter().map(|node| (node, test.category()))).collect()
}

/// An area's name for a finding of the audit, and else its category's.
pub(super) fn check_of(finding: &Finding) -> Option<&'static str> {
    let area = find(&finding.rule)?.areas.first().filter(|_| finding.category == Some(Category::Configuration));
    area.map(|area| area.name()).or(finding.category.map(Category::name))
}
