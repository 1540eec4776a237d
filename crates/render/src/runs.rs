//! The history as a table.

use jiff::tz::TimeZone;
use railcheck_model::{Incident, RunSummary};

use crate::incidents;
use crate::page::{BOLD, Layout, PLAIN, Page, verdict_style};

pub fn run_list(runs: &[RunSummary], layout: Layout) -> String {
    let mut page = Page::new(layout);
    match runs {
        [] => page.line(PLAIN, "No runs are stored yet. `railcheck diagnose` makes one."),
        _ => table(&mut page, runs, "ON"),
    }
    page.finish()
}

/// Each verdict is that for this node.
pub fn node_history(node: &str, runs: &[RunSummary], incidents: &[Incident], layout: Layout) -> String {
    let mut page = Page::new(layout);
    match runs {
        [] => page.line(PLAIN, &format!("No stored run had {node}.")),
        _ => table(&mut page, runs, &format!("FINDINGS OF {node}")),
    }
    if !incidents.is_empty() {
        page.blank();
        page.line(BOLD, incidents::INCIDENTS);
    }
    for incident in incidents {
        let text = format!("{}, {}{}", incident.summary, incidents::times(incident), incidents::during(incident));
        page.row(&[(verdict_style(incident.verdict), &format!("  {:<9}", incident.verdict))], PLAIN, &text);
    }
    page.finish()
}

fn table(page: &mut Page, runs: &[RunSummary], last_column: &str) {
    page.line(BOLD, &format!("{:<12}{:<18}{:<16}{:<9}{last_column}", "ID", "STARTED", "COMMAND", "VERDICT"));
    let zone = TimeZone::system();
    for run in runs {
        let started = run.started.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M").to_string();
        let columns = format!("{:<12}{started:<18}{:<16}", run.id, run.command);
        let (verdict, text) = match &run.node {
            Some(own) => (own.verdict, Vec::from_iter(own.rules.iter().cloned()).join(", ")),
            None => (run.verdict, format!("{}{}", run.target, if run.interrupted { " (interrupted)" } else { "" })),
        };
        page.row(&[(PLAIN, &columns), (verdict_style(verdict), &format!("{verdict:<9}"))], PLAIN, &text);
    }
}
