//! Findings that a site has silenced become notes, until the silence expires.

use railcheck_model::{Evidence, Finding, Note, Silence, covers};

pub(crate) fn apply(evidence: &Evidence, findings: &mut Vec<Finding>, notes: &mut Vec<Note>) {
    for silence in evidence.site.iter().flat_map(|site| &site.silences) {
        let Silence { rule, nodes, device, reason, until } = silence;
        let is_meant = |finding: &Finding| {
            finding.rule == *rule
                && covers(nodes, finding.subject.node.as_deref())
                && (device.is_none() || *device == finding.subject.device)
        };
        let count = findings.iter().filter(|finding| is_meant(finding)).count();
        if count > 0 && evidence.today.is_some_and(|today| today > until.value) {
            notes.push(Note::new(rule, format!("the silence of {rule} ({reason}) ended on {}", until.value)));
        } else if count > 0 {
            findings.retain(|finding| !is_meant(finding));
            notes.push(Note::new(
                rule,
                format!(
                    "{} of {rule} silenced until {}: {reason}",
                    railcheck_model::counted(count, "finding"),
                    until.value
                ),
            ));
        }
    }
}
