//! A report as HTML: the same in the console and as one file. It needs no script, and fetches nothing.

mod acceptance;
mod charts;
mod nodes;
mod ranks;
mod tables;
mod topology;
mod watch;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use railcheck_model::*;

use crate::entry::{Entry, Room};
use crate::fold;
use crate::page::printable;
pub use acceptance::inventory;
pub use charts::{Dot, trend};
pub use topology::tree;
pub use watch::{incident, incident_table, timeline};

pub const STYLE: &str = include_str!("report.css");

const ROOM: Room = Room { most_values: 20, rest: "the JSON has each" };
/// Entries after these start closed.
const OPEN_ENTRIES: usize = 6;

/// A sign and a word, so that colour is never alone.
pub fn badge(verdict: Option<Verdict>) -> Markup {
    match verdict {
        Some(verdict) => {
            html! { span.badge.(verdict.name()) { span aria-hidden="true" { (sign(verdict)) } " " (verdict) } }
        }
        None => html! { span.muted { "not run" } },
    }
}

pub fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Good => "✓",
        Verdict::Fair => "▲",
        Verdict::Unknown => "?",
        Verdict::Bad => "✕",
    }
}

pub fn local_time(time: jiff::Timestamp) -> Markup {
    html! { time datetime=(time) { (time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R %Z")) } }
}

/// The id of the element that holds a line of the input.
pub fn line_anchor(file: &str, line: usize) -> String {
    format!("line-{}-{line}", hex::encode(file))
}

pub fn document(report: &Report) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (report.judgement.verdict) ": railcheck " (report.command) " on " (printable(&report.target)) }
                style { (PreEscaped(STYLE)) }
            }
            body { main { (body(report, Setting::File)) } }
        }
    };
    page.into_string() + "\n"
}

/// Where a report is shown, and so what it can link to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    File,
    Console,
    /// In the console, beside the lines that its findings rest on.
    BesideSource,
}

pub fn body(report: &Report, setting: Setting) -> Markup {
    let judgement = &report.judgement;
    html! {
        article.report {
            (headline(report))
            @if let Some(contract) = &judgement.contract { (acceptance::contract(contract)) }
            (findings(&judgement.findings, setting))
            @if let Some(soak) = &judgement.soak { (acceptance::soak(soak)) }
            // A soak's incidents are in no watch's store, so they have no pages.
            (watch::of_report(report, setting != Setting::File && judgement.soak.is_none()))
            (ranks::picture(&judgement.ranks))
            (list(crate::ranks::TIMELINE, &crate::ranks::timeline(judgement)))
            (nodes::stages(&judgement.stages))
            @if let Some(grid) = &judgement.grid { (nodes::grid(grid)) }
            @for matrix in &judgement.matrices { (nodes::heat_map(matrix, !judgement.totals.is_empty())) }
            (tables::totals(&judgement.totals))
            (charts::curves(judgement))
            @if let Some(job) = &judgement.mpi { (tables::mpi(job)) }
            (tables::contrasts(&judgement.contrasts))
            (tables::comparisons(&judgement.comparisons))
            @if let Some(fabric) = &judgement.fabric { (topology::fabric(fabric)) }
            @for tree in &judgement.trees { (topology::tree(tree)) }
            (list(fold::DIFFERENCES, &fold::differences(judgement)))
            @for (heading, lines) in fold::remarks(judgement) { (list(heading, &lines)) }
            (acceptance::inventory(&judgement.inventory))
            (tables::measurements(&judgement.series))
            (acceptance::record(report))
        }
    }
}

pub fn findings(findings: &[Finding], setting: Setting) -> Markup {
    html! {
        @if !findings.is_empty() { h2 { "Findings" } }
        @for (place, one) in Entry::fold(findings).iter().enumerate() { (entry(setting, one, place < OPEN_ENTRIES)) }
    }
}

fn headline(report: &Report) -> Markup {
    let judgement = &report.judgement;
    html! {
        header.verdict.(judgement.verdict.name()) {
            h1 { (badge(Some(judgement.verdict))) " " (printable(&judgement.summary)) }
            @if let Some(first) = judgement.findings.first() { p { strong { "Next: " } (with_commands(&first.next)) } }
            @if let Some(nodes) = &judgement.exclude {
                p { strong { "Exclude from jobs: " } code { "--exclude=" (railcheck_rules::shell_word(nodes)) } }
            }
            p.muted {
                "railcheck " (report.command) " on " (printable(&report.target)) " · " (local_time(report.started))
                " · " (report.elapsed) @if report.interrupted { " · " strong { "interrupted" } } " · run " (report.id)
                @if let Some(settings) = &report.settings { br; "Settings: " (printable(settings)) }
                @if !judgement.read.is_empty() { br; "Read " (fold::read(&judgement.read)) }
            }
        }
    }
}

fn with_commands(text: &str) -> Markup {
    html! { @for (is_code, part) in fold::code_spans(&printable(text)) { @if is_code { code { (part) } } @else { (part) } } }
}

fn entry(setting: Setting, entry: &Entry, is_open: bool) -> Markup {
    let worst = entry.worst();
    html! {
        details.finding.(worst.verdict.name()) open[is_open] {
            summary { (badge(Some(worst.verdict))) " " (printable(&entry.heading())) }
            dl {
                @for row in entry.rows(ROOM) {
                    dt { (row.label) }
                    dd { @for (place, line) in row.lines.iter().enumerate() {
                        @if place > 0 { br; }
                        @if row.has_commands { (with_commands(line)) } @else { (printable(line)) }
                    } }
                }
                @if let Some((origin, [line, _])) = worst.origin.as_ref().and_then(|origin| Some((origin, origin.lines?))) {
                    dt { "At" }
                    dd { @if setting == Setting::BesideSource { a href={ "#" (line_anchor(&origin.file, line)) } { (origin) } } @else { (origin) } }
                }
            }
        }
    }
}

/// Says what a long list leaves out.
fn more(count: usize, noun: &str) -> Markup {
    html! { @if count > 0 { p.muted { (counted(count, noun)) " not shown; the JSON has all." } } }
}

fn list(heading: &str, entries: &[String]) -> Markup {
    const MOST_ENTRIES: usize = 100;
    html! {
        @if !entries.is_empty() {
            h2 { (heading) }
            ul.remarks { @for entry in entries.iter().take(MOST_ENTRIES) { li { (with_commands(entry)) } } }
            (more(entries.len().saturating_sub(MOST_ENTRIES), "more line"))
        }
    }
}

pub fn table(columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Markup {
    html! {
        div.scroll tabindex="0" { table {
            thead { tr { @for column in columns { th scope="col" { (column) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (printable(&cell)) } } } } }
        } }
    }
}

/// A figure of this headline's kind.
pub fn show_like(headline: &Headline, value: f64) -> String {
    if headline.shown_in_bytes { railcheck_rules::gigabytes(BitRate(value)) } else { show(headline.unit, value) }
}

fn show(unit: PairUnit, value: f64) -> String {
    match unit {
        PairUnit::BitsPerSecond => BitRate(value).to_string(),
        PairUnit::Seconds => Seconds(value).to_string(),
        PairUnit::Unstated => three_digits(value),
    }
}
