//! Two runs side by side.

use railcheck_model::{ComparedRow, Comparison, Difference, Point, counted};

use crate::chart::rate_text;
use crate::page::{BOLD, DIM, PLAIN, Page};

const MOST_COMPARISONS: usize = 8;
const MOST_ROWS: usize = 8;

pub(crate) fn comparisons(page: &mut Page, all: &[Comparison]) {
    let verbose = page.layout.verbose;
    let mut ordered: Vec<&Comparison> = all.iter().collect();
    ordered.sort_by_key(|comparison| !comparison.rows.iter().any(|row| row.beyond_noise));
    let shown = if verbose { all.len() } else { all.len().min(MOST_COMPARISONS) };
    for (comparison, place) in ordered[..shown].iter().zip(0..) {
        let Comparison { tool, test, reference, subject, summary, rows, .. } = comparison;
        let path = comparison
            .from
            .as_ref()
            .zip(comparison.to.as_ref())
            .map(|(from, to)| format!(" {from} -> {to}"))
            .unwrap_or_default();
        let has_table = verbose || all.len() == 1 || rows.iter().any(|row| row.beyond_noise);
        if has_table || place == 0 {
            page.blank();
        }
        page.row(&[(BOLD, &format!("{tool} {test}{path}: "))], PLAIN, summary);
        if !has_table {
            continue;
        }
        page.row(&[(PLAIN, "  ")], DIM, &format!("A is {reference}; B is {subject}"));
        page.row(&[(DIM, &format!("  {:>10}{:>13}{:>13}{:>16}", "size", "A", "B", "B's speed"))], PLAIN, "");
        let step = if verbose { 1 } else { rows.len().div_ceil(MOST_ROWS).max(1) };
        for row in rows.iter().rev().step_by(step).rev() {
            let size = row.reference.bytes.map(|size| size.to_string()).unwrap_or_default();
            let speed = format!("{:.2}x{}", 1.0 / row.slowdown, if row.beyond_noise { " *" } else { "  " });
            page.row(
                &[(
                    PLAIN,
                    &format!(
                        "  {size:>10}{:>13}{:>13}{speed:>16}",
                        figure(tool, &row.reference),
                        figure(tool, &row.subject)
                    ),
                )],
                PLAIN,
                "",
            );
        }
    }
    if shown < all.len() {
        page.line(DIM, &format!("{} not shown; --verbose shows all.", counted(all.len() - shown, "more comparison")));
    }
}

/// The test, its path and its outcome.
pub(crate) fn heading(comparison: &Comparison) -> String {
    let Comparison { tool, test, from, to, summary, .. } = comparison;
    let path = from.as_ref().zip(to.as_ref()).map(|(from, to)| format!(", {from} to {to}")).unwrap_or_default();
    format!("{tool} {test}{path}: {summary}")
}

pub(crate) fn columns(comparison: &Comparison) -> [&str; 4] {
    ["Size", &comparison.reference, &comparison.subject, "Speed"]
}

pub(crate) fn cells(tool: &str, row: &ComparedRow) -> Vec<String> {
    let size = row.reference.bytes.map(|size| size.to_string()).unwrap_or_default();
    vec![size, figure(tool, &row.reference), figure(tool, &row.subject), speed(row)]
}

pub(crate) fn speed(row: &ComparedRow) -> String {
    format!("{:.2}x{}", 1.0 / row.slowdown, if row.beyond_noise { ", beyond noise" } else { "" })
}

fn figure(tool: &str, point: &Point) -> String {
    let rate =
        point.bits_per_s.filter(|rate| point.seconds.is_none() || rate.0 >= 8e8).map(|rate| rate_text(tool, rate));
    rate.or(point.seconds.map(|time| time.to_string())).unwrap_or_default()
}

pub(crate) fn difference(Difference { what, reference, subject }: &Difference) -> String {
    let [reference, subject] = [reference, subject].map(|value| value.as_deref().unwrap_or("(not given)"));
    format!("{what}: {reference} -> {subject}")
}
