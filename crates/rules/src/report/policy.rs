//! What the site file makes of findings: its own severities, and its silences until they expire.

use railcheck_model::{Category, Evidence, Finding, Note, Severity, Silence, Verdict, counted, covers};

use crate::catalogue::{SLOW_NODE, find};
use crate::rule::{Assessments, Kind};

/// Advice that would be only a note is a finding, if the site gives its rule a severity.
pub(super) fn raise_advice(evidence: &Evidence, all: &Assessments, findings: &mut Vec<Finding>, notes: &mut Vec<Note>) {
    for assessed in all.0.iter().filter(|assessed| !assessed.advice.is_empty()) {
        let severity = evidence.site.as_ref().and_then(|site| site.severity.get(assessed.rule.id));
        if severity.is_some_and(|severity| *severity != Severity::Note) {
            notes.retain(|note| note.rule != assessed.rule.id);
            let is_new = |advice: &&Finding| assessed.findings.iter().all(|finding| finding.subject != advice.subject);
            findings.extend(assessed.advice.iter().filter(is_new).cloned());
        }
    }
}

/// Returns those that were silenced.
pub(crate) fn apply(evidence: &Evidence, findings: &mut Vec<Finding>, notes: &mut Vec<Note>) -> Vec<Finding> {
    let Some(site) = &evidence.site else { return Vec::new() };
    for (rule, severity) in &site.severity {
        set_severity(rule, *severity, findings, notes);
    }
    let mut silenced = Vec::new();
    for Silence { rule, nodes, device, reason, until } in &site.silences {
        let is_meant = |finding: &mut Finding| {
            finding.rule == *rule
                && covers(nodes, finding.subject.node.as_deref())
                && (device.is_none() || *device == finding.subject.device)
        };
        if !findings.iter_mut().any(is_meant) {
            continue;
        }
        if evidence.today.is_some_and(|today| today > until.value) {
            notes.push(Note::new(rule, format!("the silence of {rule} ({reason}) ended on {}", until.value)));
            continue;
        }
        let mut own: Vec<Finding> = findings.extract_if(.., is_meant).collect();
        let count = own.len();
        let mut looked_at = 0;
        while let Some(cause) = own.get(looked_at).cloned() {
            own.extend(findings.extract_if(.., |finding| follows_from(finding, &cause)));
            looked_at += 1;
        }
        let more = if own.len() > count { format!(", with {} from that,", own.len() - count) } else { String::new() };
        notes.push(Note::new(
            rule,
            format!("{} of {rule}{more} silenced until {}: {reason}", counted(count, "finding"), until.value),
        ));
        silenced.extend(own);
    }
    silenced
}

/// A doubt stays a doubt, unless doubt is all that the rule reports.
fn set_severity(rule: &str, severity: Severity, findings: &mut Vec<Finding>, notes: &mut Vec<Note>) {
    let Some(known) = find(rule) else { return };
    let is_meant = |finding: &mut Finding| {
        finding.rule == rule && (finding.verdict != Verdict::Unknown || known.kind >= Kind::Gap)
    };
    let verdict = match severity {
        Severity::Bad => Verdict::Bad,
        Severity::Fair => Verdict::Fair,
        Severity::Note => {
            let note = |Finding { subject, observed, .. }: Finding| {
                let place: String = subject.node.iter().chain(&subject.device).map(|name| format!("{name} ")).collect();
                Note::new(rule, format!("{place}{} ({observed}); the site file makes that a note", known.title))
            };
            return notes.extend(findings.extract_if(.., is_meant).map(note));
        }
    };
    for finding in findings {
        if is_meant(finding) && finding.verdict != verdict {
            finding.why += &format!("; the site file makes it {verdict}");
            finding.verdict = verdict;
        }
    }
}

/// It has to be about the same part, or a silence would hide a second fault.
fn follows_from(finding: &Finding, cause: &Finding) -> bool {
    let Some((rule, of_cause)) = find(&finding.rule).zip(find(&cause.rule)) else { return false };
    let (own, other) = (&finding.subject, &cause.subject);
    if own.node.is_none() {
        // A job runs at the pace of its slowest node.
        let is_of_a_job = matches!(finding.category, Some(Category::Mpi | Category::Collective));
        return cause.rule == SLOW_NODE.id && is_of_a_job && rule.kind == Kind::Slowness && own.groups.is_empty();
    }
    let is_same_node = own.node == other.node || (own.peer.is_some() && own.peer == other.node);
    let is_named_cause = finding.cause.as_ref() == Some(&cause.rule)
        && (own.device == other.device || of_cause.areas.contains(&railcheck_model::Area::Pcie));
    // Advice on tuning explains too little to stand for a fault.
    let can_follow = rule.can_follow_from(of_cause) && of_cause.kind != Kind::Tuning && own.device == other.device;
    is_same_node && (is_named_cause || can_follow)
}
