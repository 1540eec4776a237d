//! What a report needs to be signed: the contract, the soak, the inventory, and a record of the run.

use maud::{Markup, html};
use railcheck_model::*;

use super::charts::{BOTTOM, LEFT, RIGHT, TOP, linear_axis};
use super::{more, table};
use crate::acceptance::{CONTRACT, is_flat, plot_range, plot_title, soak_heading, thinned, tone};
use crate::entry::quantity;
use crate::fold;
use crate::page::printable;

/// A longer inventory is given by model.
const MOST_ITEMS: usize = 2500;
const MOST_ROWS: usize = 200;
const MOST_POINTS: usize = 400;

fn outcome(outcome: Acceptance) -> Markup {
    html! { span.badge.(tone(outcome).name()) { (outcome) } }
}

pub(super) fn contract(contract: &ContractResult) -> Markup {
    html! {
        h2 { (CONTRACT) " " (outcome(contract.outcome)) }
        div.scroll tabindex="0" { table.contract {
            thead { tr { @for column in ["Line", "Limit", "Outcome", "Worst", "Failed", "Untested"] { th scope="col" { (column) } } } }
            tbody { @for line in &contract.lines { tr {
                th scope="row" { (printable(&line.what)) }
                td { (line.limit) }
                td { (outcome(line.outcome)) }
                @for text in [line.worst.as_deref().unwrap_or_default(), &line.failed, &line.untested] { td { (printable(text)) } }
            } } }
        } }
        h3 { "By node" }
        div.scroll tabindex="0" { table.grid {
            thead { tr { th scope="col" { "Nodes" } @for line in &contract.lines { th scope="col" { (printable(&line.what)) } } } }
            tbody { @for row in contract.nodes.iter().take(MOST_ROWS) {
                tr { th scope="row" { (printable(&row.nodes)) } @for one in &row.outcomes { td { (outcome(*one)) } } }
            } }
        } }
        (more(contract.nodes.len().saturating_sub(MOST_ROWS), "more row"))
    }
}

pub(super) fn soak(soak: &SoakSummary) -> Markup {
    html! {
        h2 { (soak_heading(soak)) }
        div.figures { @for plot in soak.plots.iter().filter(|plot| !is_flat(plot)) { (chart(soak, plot)) } }
        @if soak.plots.iter().any(|plot| plot.node.is_none() && is_flat(plot)) { p.muted { "No link's error counter rose." } }
    }
}

fn chart(soak: &SoakSummary, plot: &SoakPlot) -> Markup {
    let values: Vec<(usize, Option<f64>)> = thinned(plot, MOST_POINTS).into_iter().enumerate().collect();
    let most = values.iter().filter_map(|(_, value)| *value).fold(1.0, f64::max);
    let (top, marks) = linear_axis(most, 1.0, |value| quantity(value, plot.unit));
    let length = plot.values.0.len() as f64 * f64::from(soak.step_seconds) / soak.seconds.0.max(1.0);
    let x = |share: f64| (LEFT + share.min(1.0) * (RIGHT - LEFT)).round();
    let y = |share: f64| (BOTTOM - share * (BOTTOM - TOP)).round();
    let point = |(place, value): &(usize, Option<f64>)| {
        Some(format!("{},{} ", x((*place as f64 + 0.5) / values.len() as f64 * length), y((*value)? / top)))
    };
    let (title, range) = (printable(&plot_title(plot)), plot_range(plot));
    html! {
        figure {
            h3 { (title) }
            svg viewBox="0 0 520 230" role="img" aria-label={ (title) ", " (range) } {
                @for (at, label) in &marks {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(y(*at)) y2=(y(*at)) {}
                    text x=(LEFT - 8.0) y=(y(*at) + 4.0) text-anchor="end" { (label) }
                }
                @for at in [0.0, 0.5, 1.0] { text x=(x(at)) y=(BOTTOM + 20.0) text-anchor="middle" { (span_text(Seconds(at * soak.seconds.0))) } }
                @for run in values.chunk_by(|a, b| a.1.is_some() == b.1.is_some()).filter(|run| run[0].1.is_some()) {
                    polyline.curve points=(run.iter().filter_map(point).collect::<String>()) {}
                }
            }
            figcaption { (range) ", over the time under load" }
        }
    }
}

pub fn inventory(items: &[Item]) -> Markup {
    const TITLES: [&str; 10] =
        ["Node", "Part", "Device", "Model", "Part number", "Serial number", "GUID", "Firmware", "Link", "Far end"];
    let rows: Vec<Vec<String>> = items.iter().take(MOST_ITEMS).map(Item::cells).collect();
    let used: Vec<usize> = (0..TITLES.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let by_model = |same: Vec<&Item>| {
        let Item { kind, model, part_number, firmware, .. } = same[0].clone();
        let names = [model, part_number, firmware].map(Option::unwrap_or_default);
        [
            vec![same.len().to_string(), kind.to_string()],
            names.into(),
            vec![hostlist::fold(same.iter().map(|item| &item.node))],
        ]
        .concat()
    };
    html! {
        @if !items.is_empty() {
            h2 { "Inventory" }
            div.inventory {
                @if items.len() <= MOST_ITEMS {
                    (table(&used.iter().map(|column| TITLES[*column]).collect::<Vec<&str>>(), rows.iter().map(|row| used.iter().map(|column| row[*column].clone()).collect())))
                } @else {
                    @let groups = fold::group(items, |item| (item.kind, &item.model, &item.part_number, &item.firmware));
                    (table(&["Count", "Part", "Model", "Part number", "Firmware", "Nodes"], groups.into_iter().take(MOST_ROWS).map(by_model)))
                }
            }
            p.muted {
                "What is missing could not be read; serial numbers and cables need root. " code { "--format inventory" } " gives every part as CSV."
            }
        }
    }
}

/// With lines to sign on, if there is a contract.
pub(super) fn record(report: &Report) -> Markup {
    html! {
        @if let Some(version) = &report.version {
            h2 { "Record" }
            dl {
                dt { "Program" } dd { "railcheck " (printable(version)) }
                dt { "Started" } dd { (report.started.strftime("%F %T UTC")) }
                @for (place, command) in report.commands.iter().enumerate() {
                    dt { @if place == 0 { "Command" } @else { "Resumed with" } } dd { code { (printable(command)) } }
                }
            }
        }
        @if report.judgement.contract.is_some() {
            div.signatures { @for party in ["For the vendor", "For the customer"] { p { (party) ": name, date and signature" } } }
        }
    }
}
