//! A report for the terminal. The verdict comes last, where the eye is when a command ends.

use railcheck_model::{ClusterCommand, Finding, Matrix, Point, RankSummary, Report, SeriesList, Verdict, counted};

use crate::chart::{chart, rate_text};
use crate::entry::{Entry, Room};
use crate::page::{BOLD, DIM, Layout, PLAIN, Page, verdict_style};
use crate::{acceptance, comparison, fold, incidents, matrix, mpi, ranks};

/// Entries after these get only their headings.
const MOST_ENTRIES: usize = 12;
const ROOM: Room = Room { most_values: 5, rest: "--verbose shows each" };
const MOST_REMARKS: usize = 6;
const MOST_CHARTS: usize = 4;

pub fn report(report: &Report, layout: Layout) -> String {
    let mut page = Page::new(layout);
    let judgement = &report.judgement;
    let state = if report.interrupted { ", interrupted" } else { "" };
    page.line(
        DIM,
        &format!("railcheck {} on {} ({}{state}), run {}", report.command, report.target, report.elapsed, report.id),
    );
    if let Some(settings) = &report.settings {
        page.row(&[(DIM, "settings ")], DIM, settings);
    }
    if !judgement.read.is_empty() {
        page.row(&[(DIM, "read ")], DIM, &fold::read(&judgement.read));
    }
    if !judgement.stages.is_empty() {
        page.blank();
    }
    for stage in &judgement.stages {
        let (style, word) = stage.verdict.map_or((DIM, "-"), |verdict| (verdict_style(verdict), verdict.name()));
        page.row(
            &[(PLAIN, &format!("  {:<15}", stage.category)), (style, &format!("{word:<9}"))],
            PLAIN,
            &stage.summary,
        );
    }
    let curves = judgement
        .series
        .read
        .iter()
        .chain(&judgement.sweeps)
        .filter_map(|series| Some((series, series.curve.as_ref()?)));
    let is_ladder = report.command == ClusterCommand::Diagnose.to_string();
    let is_quiet = is_ladder && !layout.verbose && judgement.verdict == Verdict::Good;
    if let Some(job) = judgement.mpi.as_ref().filter(|_| !is_quiet) {
        mpi::summary(&mut page, job);
        if let Some(profile) = job.profile.as_ref().filter(|_| judgement.contrasts.is_empty()) {
            let ranks = job.placement.as_ref().map(|placement| placement.ranks);
            mpi::profile(&mut page, &if layout.verbose { profile.clone() } else { mpi::abridged(profile) }, ranks);
        }
    }
    mpi::contrasts(&mut page, &judgement.contrasts);
    // The ladder keeps to one screen.
    curves
        .filter(|(series, _)| layout.verbose || series.placement.is_none() || !is_ladder)
        .take(if layout.verbose { usize::MAX } else { MOST_CHARTS })
        .for_each(|(series, curve)| chart(&mut page, series, curve));
    // A screen leaves most of its matrix empty, so that one is drawn only if it shows something.
    let is_telling = |matrix: &&Matrix| {
        let cells = || matrix.cells.iter().flatten().flatten();
        let is_whole = cells().count() >= matrix.from.len() * (matrix.to.len() - 1);
        layout.verbose || cells().any(|cell| cell.slow) || (is_whole && !is_ladder)
    };
    let most = if layout.verbose { usize::MAX } else { MOST_CHARTS };
    judgement.matrices.iter().filter(is_telling).take(most).for_each(|pairs| matrix::matrix(&mut page, pairs));
    matrix::totals(&mut page, &judgement.totals);
    if layout.verbose {
        measurements(&mut page, &judgement.series);
    }
    judgement.soak.iter().for_each(|soak| acceptance::soak(&mut page, soak));
    judgement.contract.iter().for_each(|contract| acceptance::contract(&mut page, contract));
    comparison::comparisons(&mut page, &judgement.comparisons);
    remarks(&mut page, fold::DIFFERENCES, fold::differences(judgement));
    rank_states(&mut page, &judgement.ranks);
    remarks(&mut page, ranks::TIMELINE, ranks::timeline(judgement));
    remarks(&mut page, incidents::INCIDENTS, incidents::lines(judgement));
    findings(&mut page, &judgement.findings);
    for (heading, lines) in fold::remarks(judgement) {
        remarks(&mut page, heading, lines);
    }
    if let Some(nodes) = &judgement.exclude {
        page.blank();
        page.row(&[(BOLD, "Exclude from jobs  ")], PLAIN, &format!("--exclude={}", railcheck_rules::shell_word(nodes)));
    }
    page.blank();
    let broken = judgement.first_broken_stage.filter(|_| judgement.stages.len() > 1);
    let broken = broken.map(|stage| format!(" First failing stage: {stage}.")).unwrap_or_default();
    headline(&mut page, judgement.verdict, &format!("{}{broken}", judgement.summary));
    page.finish()
}

fn headline(page: &mut Page, verdict: Verdict, text: &str) {
    page.row(&[(verdict_style(verdict), &verdict.name().to_uppercase()), (PLAIN, "  ")], BOLD, text);
}

fn rank_states(page: &mut Page, all: &[RankSummary]) {
    if !all.is_empty() {
        page.blank();
        page.line(BOLD, ranks::RANKS);
    }
    for summary in all {
        let is_culprit = ranks::is_culprit(summary.state);
        let style = if is_culprit { verdict_style(Verdict::Bad) } else { PLAIN };
        page.row(&[(style, &format!("  {:<12}", summary.state.name()))], PLAIN, &ranks::describe(summary));
        for frame in summary.stack.iter().filter(|_| is_culprit) {
            page.row(&[(DIM, &" ".repeat(16))], DIM, frame);
        }
    }
}

fn findings(page: &mut Page, findings: &[Finding]) {
    let verbose = page.layout.verbose;
    let entries = if verbose { findings.iter().map(Entry::single).collect() } else { Entry::fold(findings) };
    let (detailed, others) = entries.split_at(if verbose { entries.len() } else { entries.len().min(MOST_ENTRIES) });
    for entry in detailed {
        page.blank();
        headline(page, entry.worst().verdict, &entry.heading());
        for row in entry.rows(ROOM) {
            for (place, line) in row.lines.iter().enumerate() {
                let label = if place == 0 { row.label.to_lowercase() } else { String::new() };
                page.row(&[(DIM, &format!("  {label:<10}"))], PLAIN, line);
            }
        }
        if let Some(origin) = entry.worst().origin.as_ref().filter(|origin| origin.lines.is_some() || verbose) {
            page.row(&[(DIM, "  at        ")], DIM, &origin.to_string());
        }
    }
    if others.is_empty() {
        return;
    }
    page.blank();
    for entry in others {
        headline(page, entry.worst().verdict, &entry.heading());
        if let Some(subjects) = entry.unnamed_subjects() {
            page.row(&[(DIM, "  affected  ")], PLAIN, &subjects);
        }
    }
    page.line(DIM, "--verbose shows the details of each.");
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

fn measurements(page: &mut Page, all: &SeriesList) {
    if all.iter().next().is_none() {
        return;
    }
    page.blank();
    page.line(BOLD, "Measurements");
    for series in all.iter() {
        let end = |node: &Option<String>, device: &Option<String>| {
            node.iter().chain(device).cloned().collect::<Vec<String>>().join(":")
        };
        let path = format!(
            "  {:<16} {} {} {}  ",
            series.test,
            end(&series.from, &series.from_device),
            if series.bidirectional { "<->" } else { "->" },
            end(&series.to, &series.to_device)
        );
        let path =
            series.origin.as_ref().map_or(path, |origin| format!("  {} {} ({origin})  ", series.tool, series.test));
        let path = match (&series.from, &series.placement, series.memory) {
            (None, Some(placement), _) => format!("  {:<16} {placement}  ", series.test),
            (.., railcheck_model::Memory::Gpu) if series.protocol.is_some() => path + "in GPU memory: ",
            _ => path,
        };
        series.points.iter().for_each(|point| page.row(&[(PLAIN, &path)], PLAIN, &figures(&series.tool, point)));
    }
}

pub(crate) fn figures(tool: &str, point: &Point) -> String {
    let parts = [
        point.bytes.map(|size| size.to_string()),
        point.bits_per_s.map(|rate| rate_text(tool, rate)),
        point.flops_per_s.map(railcheck_model::flops_text),
        point.algorithm_bits_per_s.map(|rate| format!("algorithm {}", rate_text(tool, rate))),
        point.seconds.map(|time| time.to_string()),
        point.p99_seconds.map(|time| format!("p99 {time}")),
        point.max_seconds.map(|time| format!("max {time}")),
        point.retransmits.map(|count| counted(count as usize, "retransmit")),
        point.verified_bytes.map(|_| "verified".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(", ")
}
