//! A report for the terminal. The verdict comes last, where the eye is when a command ends.

use railcheck_model::{Certainty, Finding, Point, Report, Series, Verdict, counted};

use crate::fold;
use crate::page::{BOLD, DIM, Layout, PLAIN, Page, verdict_style};

const MOST_FINDINGS: usize = 12;
const MOST_REMARKS: usize = 6;

pub fn report(report: &Report, layout: Layout) -> String {
    let mut page = Page::new(layout);
    let judgement = &report.judgement;
    let state = if report.interrupted { ", interrupted" } else { "" };
    page.line(
        DIM,
        &format!("railcheck {} on {} ({}{state}), run {}", report.command, report.target, report.elapsed, report.id),
    );
    page.blank();
    for rung in &judgement.rungs {
        let (style, word) = rung.verdict.map_or((DIM, "-"), |verdict| (verdict_style(verdict), verdict.name()));
        page.row(&[(PLAIN, &format!("  {:<15}", rung.rung)), (style, &format!("{word:<9}"))], PLAIN, &rung.summary);
    }
    if layout.verbose {
        measurements(&mut page, &judgement.series);
    }
    findings(&mut page, &judgement.findings);
    remarks(&mut page, "Notes", judgement.notes.iter().map(|note| note.text.clone()).collect());
    remarks(&mut page, "Not checked", fold::skipped(&judgement.skipped));
    page.blank();
    let broken = judgement.first_broken_rung.filter(|_| judgement.rungs.len() > 1);
    let broken = broken.map(|rung| format!(" First broken rung: {rung}.")).unwrap_or_default();
    headline(&mut page, judgement.verdict, &format!("{}{broken}", judgement.summary));
    page.finish()
}

fn headline(page: &mut Page, verdict: Verdict, text: &str) {
    page.row(&[(verdict_style(verdict), &verdict.name().to_uppercase()), (PLAIN, "  ")], BOLD, text);
}

fn findings(page: &mut Page, findings: &[Finding]) {
    let verbose = page.layout.verbose;
    let groups =
        if verbose { findings.iter().map(|finding| vec![finding]).collect() } else { fold::findings(findings) };
    let shown = if verbose { groups.len() } else { groups.len().min(MOST_FINDINGS) };
    for group in &groups[..shown] {
        let first = group[0];
        let title = railcheck_rules::find(&first.rule).map_or("", |rule| rule.title);
        let doubt = if first.certainty == Certainty::Suspected { ", suspected" } else { "" };
        let subjects = fold::subjects(group);
        let colon = if subjects.is_empty() { "" } else { ": " };
        page.blank();
        headline(page, first.verdict, &format!("{subjects}{colon}{title} [{}{doubt}]", first.rule));
        let differ = group.iter().any(|finding| finding.observed != first.observed);
        let example =
            if differ { format!(" (on {}; --verbose shows each)", fold::subjects(&group[..1])) } else { String::new() };
        let observed = format!("{}{example}", first.observed);
        for (label, text) in
            [("observed", &observed), ("expected", &first.expected), ("why", &first.why), ("next", &first.next)]
        {
            page.row(&[(DIM, &format!("  {label:<10}"))], PLAIN, text);
        }
    }
    if shown < groups.len() {
        page.blank();
        page.line(
            DIM,
            &format!(
                "{} not shown; --verbose shows all.",
                counted(groups[shown..].iter().map(Vec::len).sum(), "more finding")
            ),
        );
    }
}

fn remarks(page: &mut Page, heading: &str, mut lines: Vec<String>) {
    if lines.is_empty() {
        return;
    }
    if !page.layout.verbose && lines.len() > MOST_REMARKS {
        let hidden = lines.drain(MOST_REMARKS - 1..).count();
        lines.push(format!("{hidden} more; --verbose shows all"));
    }
    page.blank();
    page.line(BOLD, heading);
    lines.iter().for_each(|line| page.row(&[(DIM, "  - ")], PLAIN, line));
}

fn measurements(page: &mut Page, all: &[Series]) {
    if all.is_empty() {
        return;
    }
    page.blank();
    page.line(BOLD, "Measurements");
    for series in all {
        let end = |node: &Option<String>, device: &Option<String>| {
            node.iter().chain(device).cloned().collect::<Vec<String>>().join(":")
        };
        let path = format!(
            "  {:<16} {} -> {}  ",
            series.test,
            end(&series.from, &series.from_device),
            end(&series.to, &series.to_device)
        );
        series.points.iter().for_each(|point| page.row(&[(PLAIN, &path)], PLAIN, &figures(point)));
    }
}

fn figures(point: &Point) -> String {
    let parts = [
        point.bits_per_s.map(|rate| rate.to_string()),
        point.seconds.map(|time| format!("median {time}")),
        point.p99_seconds.map(|time| format!("p99 {time}")),
        point.max_seconds.map(|time| format!("max {time}")),
        point.retransmits.map(|count| counted(count as usize, "retransmit")),
        point.verified_bytes.map(|_| "verified".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(", ")
}
