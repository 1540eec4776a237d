//! What a run says of each of its nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{Evidence, Finding, Judgement, Purpose, Verdict, hostlist};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NodeVerdict {
    pub verdict: Verdict,
    /// Of the findings that bear on it, silenced ones too.
    pub rules: BTreeSet<String>,
}

impl NodeVerdict {
    const GOOD: Self = Self { verdict: Verdict::Good, rules: BTreeSet::new() };

    fn add(&mut self, finding: &Finding) {
        self.verdict = self.verdict.max(finding.verdict);
        self.rules.insert(finding.rule.clone());
    }
}

impl Finding {
    /// Empty for one about no node in particular.
    pub fn nodes(&self) -> Vec<String> {
        let grouped = self.subject.groups.iter().flat_map(|group| hostlist::expand(group).unwrap_or_default());
        self.subject.node.iter().chain(&self.subject.peer).cloned().chain(grouped).collect()
    }
}

/// By each node's short name. A finding about no node in particular holds for all of them. `asked` are those that the
/// request named.
pub fn node_verdicts(asked: &[String], evidence: &Evidence, judgement: &Judgement) -> BTreeMap<String, NodeVerdict> {
    let read = evidence.hosts.iter().filter_map(|host| host.node.as_ref());
    let watched = evidence.watch.iter().flat_map(|record| &record.nodes);
    let ranks = evidence.job.iter().flat_map(|job| job.ranks.values()).filter_map(|rank| rank.node.as_ref());
    let pasted = evidence.observations.paths().filter(|row| row.is_pasted());
    let pasted = pasted.flat_map(|row| [&row.from.node, &row.to.node]);
    // An explanation of a log vouches for no node that it does not blame.
    let is_vouched_for = !matches!(evidence.purpose, Purpose::Explain | Purpose::Compare) || evidence.job.is_none();
    let mut for_all = NodeVerdict::GOOD;
    let findings = || judgement.findings.iter().chain(&judgement.silenced);
    findings().filter(|finding| finding.nodes().is_empty()).for_each(|finding| for_all.add(finding));
    let unblamed =
        if is_vouched_for { for_all.clone() } else { NodeVerdict { verdict: Verdict::Unknown, ..for_all.clone() } };
    let names: BTreeSet<&String> = asked.iter().chain(read).chain(watched).chain(ranks).chain(pasted).collect();
    let mut blamed: BTreeMap<String, NodeVerdict> = BTreeMap::new();
    for finding in findings() {
        for node in finding.nodes() {
            blamed.entry(hostlist::short_name(&node).to_owned()).or_insert_with(|| for_all.clone()).add(finding);
        }
    }
    let others = names.into_iter().map(|name| (hostlist::short_name(name).to_owned(), unblamed.clone()));
    others.chain(blamed).collect()
}
