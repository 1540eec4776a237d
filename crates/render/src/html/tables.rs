//! The report's plain tables.

use maud::{Markup, html};
use railcheck_model::*;

use super::{more, table};
use crate::comparison::{cells, columns, difference, heading};
use crate::page::printable;

const MOST_ROWS: usize = 500;
const MOST_COMPARISONS: usize = 24;

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(super) fn totals(totals: &[Total]) -> Markup {
    let row = |total: &Total| {
        let share = total.ceiling_bits_per_s.map(|ceiling| percent(total.bits_per_s / ceiling));
        vec![
            total.node.clone(),
            text(total.device.as_ref()),
            total.direction.to_string(),
            total.flows.to_string(),
            total.bits_per_s.to_string(),
            text(share),
        ]
    };
    html! {
        @if !totals.is_empty() {
            h2 { "Totals" }
            (table(&["Node", "Device", "Direction", "Flows", "Rate", "Of expected"], totals.iter().take(MOST_ROWS).map(row)))
            (more(totals.len().saturating_sub(MOST_ROWS), "more total"))
        }
    }
}

pub(super) fn mpi(job: &MpiSummary) -> Markup {
    html! {
        h2 { "MPI" }
        dl { @for (label, text) in crate::mpi::facts(job, true) { dt { (label) } dd { (printable(&text)) } } }
        @if let Some(profile) = &job.profile {
            @let share = |time: Seconds| percent(time.0 / profile.wall_seconds.0);
            @let row = |call: &CallTotal| {
                vec![call.name.clone(), call.seconds.to_string(), share(call.seconds), text(call.count), text(call.bytes)]
            };
            h3 { (share(profile.mpi_seconds)) " of the time is in MPI" }
            (table(&["Call", "Time, all ranks", "Share of wall time", "Calls", "Bytes"], profile.calls.iter().map(row)))
        }
    }
}

pub(super) fn contrasts(contrasts: &[Contrast]) -> Markup {
    let row = |contrast: &Contrast| {
        let calls = contrast
            .calls
            .iter()
            .map(|call| format!("{}: {} -> {}", call.name, call.reference_seconds, call.subject_seconds));
        vec![
            contrast.subject.clone(),
            contrast.outcome(),
            calls.chain(contrast.differences.iter().map(difference)).collect::<Vec<String>>().join("; "),
        ]
    };
    html! {
        @if let Some(first) = contrasts.first() {
            h2 { "Compared by " (first.figure.title()) }
            (table(&["Variant", "Result", "What changed"], contrasts.iter().map(row)))
        }
    }
}

pub(super) fn comparisons(all: &[Comparison]) -> Markup {
    let has_changed = |comparison: &Comparison| comparison.rows.iter().any(|row| row.beyond_noise);
    let mut ordered: Vec<&Comparison> = all.iter().collect();
    ordered.sort_by_key(|comparison| !has_changed(comparison));
    html! {
        @if !all.is_empty() { h2 { "Side by side" } }
        @for one in ordered.into_iter().take(MOST_COMPARISONS) {
            details open[all.len() == 1 || has_changed(one)] {
                summary { (printable(&heading(one))) }
                (table(&columns(one), one.rows.iter().map(|row| cells(&one.tool, row))))
            }
        }
        (more(all.len().saturating_sub(MOST_COMPARISONS), "more comparison"))
    }
}

/// A large mesh is left to its heat map.
pub(super) fn measurements(all: &SeriesList) -> Markup {
    let count = all.measured.len() + all.read.iter().map(|series| series.points.len()).sum::<usize>();
    let rows = |series: std::borrow::Cow<Series>| {
        let end = |parts: [&Option<String>; 2]| parts.into_iter().flatten().cloned().collect::<Vec<String>>().join(" ");
        let place = if series.memory == Memory::Gpu && series.protocol.is_some() { " in GPU memory" } else { "" };
        let start = [
            series.test.clone() + place,
            end([&series.from, &series.from_device]),
            end([&series.to, &series.to_device]),
        ];
        series
            .points
            .iter()
            .map(|point| [&start[..], &[crate::report::figures(&series.tool, point)]].concat())
            .collect::<Vec<Vec<String>>>()
    };
    html! {
        @if count > MOST_ROWS { (more(count, "single measurement")) }
        @else if all.iter().next().is_some() {
            details.all { summary { "Every measurement" } (table(&["Test", "From", "To", "Figures"], all.iter().flat_map(rows))) }
        }
    }
}
