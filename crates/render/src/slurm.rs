//! A report for Slurm's health checks.

use railcheck_model::Report;

use crate::page::printable;

/// Empty if the node is healthy, and else one line that fits a drain reason.
pub fn slurm_line(report: &Report) -> String {
    const MAX_CHARS: usize = 200;
    let findings = &report.judgement.findings;
    let worst = findings.iter().filter(|finding| finding.verdict == report.judgement.verdict);
    // Whoever reads the reason wants to know which part to look at.
    let Some(worst) = worst.min_by_key(|finding| finding.subject.device.is_none()) else {
        return String::new();
    };
    let subject = worst.subject.device.as_ref().map(|device| format!(" {device}")).unwrap_or_default();
    let line = printable(&format!(
        "railcheck {} {}{subject}: {}, expected {}",
        worst.verdict, worst.rule, worst.observed, worst.expected
    ));
    let more = if findings.len() > 1 { format!(" (+{} more)", findings.len() - 1) } else { String::new() };
    // The line is put inside quotes by scripts and by scontrol.
    line.chars().filter(|c| !"\"'`$\\".contains(*c)).take(MAX_CHARS).collect::<String>() + &more + "\n"
}
