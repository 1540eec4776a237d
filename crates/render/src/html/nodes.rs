//! The ladder, the grid of nodes by checks, and the heat map of pairs.

use maud::{Markup, html};
use railcheck_model::*;

use super::{badge, more, show};
use crate::page::printable;

const MOST_ROWS: usize = 100;
/// With more columns, figures would not fit.
const MOST_FIGURE_COLUMNS: usize = 12;
/// The shares of the best cell from which a cell gets each darker shade.
const SHADES: [f64; 4] = [0.95, 0.85, 0.65, 0.4];

pub(super) fn stages(stages: &[StageResult]) -> Markup {
    html! {
        @if !stages.is_empty() {
            h2 { "Stages" }
            table.stages { @for stage in stages {
                tr { th scope="row" { (stage.category) } td { (badge(stage.verdict)) } td { (printable(&stage.summary)) } }
            } }
        }
    }
}

pub(super) fn grid(grid: &Grid) -> Markup {
    html! {
        h2 { "Nodes by check" }
        div.scroll tabindex="0" { table.grid {
            thead { tr { th scope="col" { "Nodes" } @for check in &grid.checks { th scope="col" { (check) } } } }
            tbody { @for row in grid.rows.iter().take(MOST_ROWS) {
                tr { th scope="row" { (printable(&row.nodes)) } @for verdict in &row.verdicts { td { (badge(*verdict)) } } }
            } }
        } }
        (more(grid.rows.len().saturating_sub(MOST_ROWS), "more row"))
    }
}

/// Flows that ran at once on shared links, as in MtoN, are not shaded against each other.
pub(super) fn heat_map(matrix: &Matrix, is_shared: bool) -> Markup {
    let speed = |cell: &Cell| if matrix.unit == PairUnit::Seconds { 1.0 / cell.value } else { cell.value };
    let best = matrix.cells.iter().flatten().flatten().map(speed).fold(0.0, f64::max);
    let shade = |cell: &Cell| {
        format!("shade{}", SHADES.iter().filter(|share| !is_shared && speed(cell) < **share * best).count())
    };
    let (has_figures, is_folded) =
        (matrix.to.len() <= MOST_FIGURE_COLUMNS, matrix.to.iter().any(|names| names.contains([',', '['])));
    html! {
        h2 { "Pairs " span.muted { (printable(&matrix.rail)) } }
        p.muted {
            "From row to column. " @if is_folded { "A cell is the slowest pair between two groups of nodes. " }
            @if is_shared { "The flows ran at once and share their links, so the totals are what is graded." }
            @else { "✕ is slower than its peers; an empty cell was not measured." }
        }
        div.scroll tabindex="0" { table.heat.dense[!has_figures] {
            thead { tr { td {} @for name in &matrix.to { th scope="col" { span { (printable(name)) } } } } }
            tbody { @for (from, row) in matrix.from.iter().zip(&matrix.cells) {
                tr {
                    th scope="row" { (printable(from)) }
                    @for (to, cell) in matrix.to.iter().zip(row) {
                        @if let Some(cell) = cell {
                            @let figure = show(matrix.unit, cell.value);
                            td class=(shade(cell)) title=(printable(&format!("{from} to {to}: {figure}"))) {
                                @if cell.slow { "✕" } @if has_figures { " " (figure) }
                            }
                        } @else { td {} }
                    }
                }
            } }
        } }
        @if !is_shared { p.legend {
            "Relative to the best pair: " span.shade0 { (percent(SHADES[0])) " or more" }
            @for (level, share) in SHADES.iter().enumerate() { span class={ "shade" (level + 1) } { "below " (percent(*share)) } }
        } }
    }
}
