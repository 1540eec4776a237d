//! The contract's table: each line, and each node.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use railcheck_model::*;

use crate::analysis::Context;
use crate::analysis::contract::{self, Attempt, Term};

pub(super) fn result(context: &Context) -> Option<ContractResult> {
    let (terms, nodes) = (contract::terms(context), contract::nodes(context.evidence));
    let outcomes: Vec<BTreeMap<&str, Acceptance>> = terms.iter().map(Term::outcomes).collect();
    let outcome = |line: usize, node: &str| outcomes[line].get(node).copied().unwrap_or(Acceptance::Untested);
    let line = |(line, term): (usize, &Term)| {
        let those = |wanted: Acceptance| hostlist::fold(nodes.iter().filter(|node| outcome(line, node) == wanted));
        ContractLine {
            what: term.what.clone(),
            limit: term.limit.clone(),
            outcome: nodes.iter().map(|node| outcome(line, node)).max().unwrap_or(Acceptance::Untested),
            worst: worst(term),
            passed: those(Acceptance::Pass),
            failed: those(Acceptance::Fail),
            untested: those(Acceptance::Untested),
        }
    };
    let lines: Vec<ContractLine> = terms.iter().enumerate().map(line).collect();
    let mut rows: BTreeMap<Vec<Acceptance>, Vec<&str>> = BTreeMap::new();
    for node in &nodes {
        rows.entry((0..terms.len()).map(|line| outcome(line, node)).collect()).or_default().push(node);
    }
    let mut rows: Vec<ContractRow> =
        rows.into_iter().map(|(outcomes, nodes)| ContractRow { nodes: hostlist::fold(nodes), outcomes }).collect();
    rows.sort_by_key(|row| Reverse(row.outcomes.iter().copied().max()));
    Some(ContractResult { outcome: lines.iter().map(|line| line.outcome).max()?, lines, nodes: rows })
}

/// A figure that shows nothing of its node stands only if there is no other.
fn worst(term: &Term) -> Option<String> {
    let rank = |attempt: &Attempt| (attempt.outcome == Acceptance::Fail, attempt.outcome == Acceptance::Pass);
    let measured = term.results.iter().filter(|attempt| !attempt.observed.is_empty());
    let worst = measured.max_by(|a, b| rank(a).cmp(&rank(b)).then(a.shortfall().total_cmp(&b.shortfall())))?;
    if worst.figures.is_none() && worst.outcome != Acceptance::Fail {
        return Some(worst.observed.clone());
    }
    let device = worst.subject.device.as_ref().map(|device| format!(" {device}")).unwrap_or_default();
    let nodes = worst.subject.groups.first().cloned().unwrap_or_else(|| hostlist::fold(&worst.nodes));
    Some(format!("{} ({nodes}{device})", worst.observed))
}
