//! The nodes to keep out of jobs.

use railcheck_model::{Certainty, Evidence, Finding, Verdict, hostlist};

use crate::catalogue::{SLOW_NODE, find};
use crate::rule::Kind;

/// Those that are shown to be slow, or to have a bad fault of their own, in a run that compared several, or
/// in a job. A silence ends the alarm, but a slow node still slows every job.
pub(super) fn nodes(evidence: &Evidence, findings: &[Finding], silenced: &[Finding]) -> Option<String> {
    let has_pair_table = evidence.observations.paths().any(|row| row.is_pasted());
    let watched = evidence.watch.as_ref().map_or(0, |record| record.nodes.len());
    if evidence.hosts.len() + evidence.lost.len() + watched <= 1 && !has_pair_table && evidence.job.is_none() {
        return None;
    }
    let nodes = findings
        .iter()
        .filter(|finding| condemns(finding))
        .chain(silenced.iter().filter(|finding| condemns_if_silenced(finding)))
        .filter_map(|finding| finding.subject.node.as_deref());
    // A name from a paste may be anything, and the list goes into commands. Slurm knows no "user@".
    let names = nodes
        .map(|node| node.rsplit('@').next().unwrap_or(node))
        .filter(|node| hostlist::expand(node).is_ok_and(|names| names == [*node]));
    Some(hostlist::fold(names)).filter(|list| !list.is_empty())
}

pub(super) fn condemns_if_silenced(finding: &Finding) -> bool {
    condemns(finding) && find(&finding.rule).is_some_and(|rule| rule.kind == Kind::Slowness)
}

/// Whether its node should stay out of jobs.
pub fn condemns(finding: &Finding) -> bool {
    let is_slow = finding.rule == SLOW_NODE.id && finding.verdict == Verdict::Fair;
    let is_about_the_node = finding.subject.peer.is_none() && finding.subject.cable.is_none();
    let is_of_a_job = find(&finding.rule).is_some_and(|rule| rule.kind == Kind::Job);
    (finding.verdict == Verdict::Bad || is_slow)
        && !is_of_a_job
        && finding.certainty == Certainty::Shown
        && is_about_the_node
}
