//! The contract and the soak, in words and for the terminal.

use railcheck_model::*;

use crate::entry::quantity;
use crate::page::{BOLD, DIM, PLAIN, Page, verdict_style};

pub(crate) const CONTRACT: &str = "Contract";
const COLUMNS: usize = 60;
const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub(crate) fn tone(outcome: Acceptance) -> Verdict {
    match outcome {
        Acceptance::Pass => Verdict::Good,
        Acceptance::Untested => Verdict::Unknown,
        Acceptance::Fail => Verdict::Bad,
    }
}

/// Such as "latency, 3 us at most: at worst 3.4 us (n3 mlx5_0); failed n3; untested n4".
pub(crate) fn describe(line: &ContractLine) -> String {
    let lists = [("failed", &line.failed), ("untested", &line.untested)];
    let lists = lists.into_iter().filter(|(_, nodes)| !nodes.is_empty()).map(|(word, nodes)| format!("{word} {nodes}"));
    let parts: Vec<String> = line.worst.iter().map(|worst| format!("at worst {worst}")).chain(lists).collect();
    format!("{}, {}: {}", line.what, line.limit, parts.join("; "))
}

pub(crate) fn contract(page: &mut Page, contract: &ContractResult) {
    page.blank();
    page.line(BOLD, CONTRACT);
    for line in &contract.lines {
        page.row(&[(verdict_style(tone(line.outcome)), &format!("  {:<10}", line.outcome))], PLAIN, &describe(line));
    }
}

pub(crate) fn soak_heading(soak: &SoakSummary) -> String {
    let asked = if soak.seconds < soak.asked_seconds {
        format!(" of {}", span_text(soak.asked_seconds))
    } else {
        String::new()
    };
    format!("Soak: {}{asked} in {}", span_text(soak.seconds), counted(soak.turns as usize, "turn"))
}

pub(crate) fn plot_title(plot: &SoakPlot) -> String {
    let names = plot.node.iter().chain(&plot.device).chain([&plot.what]);
    names.map(String::as_str).collect::<Vec<&str>>().join(" ")
}

/// At most so many values. Each is the worst of those that it stands for.
pub(crate) fn thinned(plot: &SoakPlot, most: usize) -> Vec<Option<f64>> {
    let worst = match plot.unit {
        Unit::Count => |a: f32, b: f32| a + b,
        Unit::Celsius => f32::max,
        _ => f32::min,
    };
    let values = &plot.values.0;
    values
        .chunks(values.len().div_ceil(most).max(1))
        .map(|part| part.iter().flatten().copied().reduce(worst).map(f64::from))
        .collect()
}

pub(crate) fn plot_range(plot: &SoakPlot) -> String {
    let values = || plot.values.0.iter().flatten().map(|value| f64::from(*value));
    match (plot.unit, stats::range(values()).unwrap_or_default()) {
        (Unit::Count, _) => format!("{} in all", values().sum::<f64>()),
        (unit, (least, most)) => format!("{} to {}", quantity(least, unit), quantity(most, unit)),
    }
}

/// Errors that never came need no plot.
pub(crate) fn is_flat(plot: &SoakPlot) -> bool {
    plot.values.0.iter().flatten().all(|value| *value == 0.0) && plot.unit == Unit::Count
}

pub(crate) fn soak(page: &mut Page, soak: &SoakSummary) {
    page.blank();
    page.line(BOLD, &soak_heading(soak));
    for plot in &soak.plots {
        page.row(&[(PLAIN, "  ")], PLAIN, &format!("{}: {}", plot_title(plot), plot_range(plot)));
        let values = thinned(plot, COLUMNS);
        let top = values.iter().flatten().fold(f64::MIN_POSITIVE, |a, b| a.max(*b));
        let block =
            |value: &Option<f64>| value.map_or(' ', |value| BLOCKS[((value / top * 7.0).round() as usize).min(7)]);
        if !is_flat(plot) {
            page.row(&[(DIM, "    |"), (PLAIN, &values.iter().map(block).collect::<String>()), (DIM, "|")], PLAIN, "");
        }
    }
}
