//! What goes to standard output, in which format, and the exit status of a report.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use railcheck_engine::EngineError;
use railcheck_model::{Evidence, Report, Verdict};
use railcheck_render::Layout;
use serde::Serialize;

use crate::exit;
use crate::terminal::tell;

/// Longer lines are hard to read.
const MAX_WIDTH: usize = 120;
const FAIR_DRAINS_NOTHING: &str = "--format slurm passes over --fail-on fair, so this drains nothing; \
    to drain for a rule, set it to \"bad\" under [severity] in the site file";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    /// One self-contained file
    Html,
    Markdown,
    /// One row for the run, and one per finding and per measurement
    Csv,
    Junit,
    /// Nothing if healthy, otherwise one line; exit status 1 only for bad
    Slurm,
    /// For the node exporter's textfile collector
    Prometheus,
    /// Only the nodes to exclude from jobs, as a host list
    Exclude,
    /// Only the parts that `diagnose` or `check` found, with their serial numbers, as CSV
    Inventory,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum FailOn {
    Fair,
    Bad,
    Never,
}

#[derive(Args)]
#[command(next_help_heading = "Output", next_display_order = 100)]
pub(crate) struct OutputFlags {
    /// How to print the result
    #[arg(long, global = true, default_value = "text")]
    pub format: Format,
    /// Exit with status 1 for this verdict or a worse one
    #[arg(long, global = true, default_value = "bad", value_name = "VERDICT")]
    pub fail_on: FailOn,
    /// Do not store this run in the history
    #[arg(long, global = true)]
    pub no_store: bool,
    /// Show every finding, note and measurement
    #[arg(long, short, global = true)]
    pub verbose: bool,
    /// Show no progress
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Add to this file all that railcheck and its agents do; RAILCHECK_LOG sets the level [default: debug]
    #[arg(long, global = true, value_name = "FILE")]
    pub log: Option<PathBuf>,
}

impl OutputFlags {
    /// Prints `value` as JSON, or what `text` makes, without colour in a pipe or under NO_COLOR.
    pub(crate) fn print(&self, value: &impl Serialize, text: impl FnOnce(Layout) -> String) -> Result<()> {
        let width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0).min(MAX_WIDTH));
        let written = match self.format {
            Format::Json => write_json(value),
            _ => anstream::stdout().write_all(text(Layout { width, verbose: self.verbose }).as_bytes()),
        };
        match written {
            // A reader such as `head` has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("writing to standard output"),
        }
    }

    /// A check that can't run must still show in the metrics.
    pub(crate) fn print_site_error(&self, error: &EngineError) {
        if self.format == Format::Prometheus && matches!(error, EngineError::Site { .. }) {
            let _ = self.print(&(), |_| railcheck_render::site_file_metric(false));
        }
    }

    /// Returns the exit status. Only Prometheus's format needs the evidence.
    pub(crate) fn print_report(&self, report: &Report, evidence: &Evidence) -> Result<u8> {
        if self.format == Format::Inventory && report.judgement.inventory.is_empty() {
            tell("warning", "this run has no inventory; `railcheck check --format inventory` takes one");
        }
        self.print(report, |layout| match self.format {
            Format::Slurm => railcheck_render::slurm_line(report),
            Format::Exclude => report.judgement.exclude.iter().map(|nodes| format!("{nodes}\n")).collect(),
            Format::Html => railcheck_render::html::document(report),
            Format::Markdown => railcheck_render::markdown(report),
            Format::Csv => railcheck_render::csv(report),
            Format::Junit => railcheck_render::junit(report, self.fail_on == FailOn::Fair),
            Format::Prometheus => railcheck_render::prometheus(report, evidence),
            Format::Inventory => railcheck_render::inventory_csv(report),
            _ => railcheck_render::report(report, layout),
        })?;
        let any_fair = report.judgement.findings.iter().any(|finding| finding.verdict == Verdict::Fair);
        Ok(match (report.judgement.verdict, self.fail_on) {
            (_, FailOn::Never) => exit::SUCCESS,
            (Verdict::Bad, _) => exit::BAD,
            (_, FailOn::Fair) if any_fair && self.format == Format::Slurm => {
                tell("warning", FAIR_DRAINS_NOTHING);
                exit::SUCCESS
            }
            _ if self.format == Format::Slurm => exit::SUCCESS,
            (_, FailOn::Fair) if any_fair => exit::BAD,
            (Verdict::Unknown, _) => exit::UNKNOWN,
            _ => exit::SUCCESS,
        })
    }
}

/// The JSON is written as it is made, since a full mesh comes to hundreds of megabytes.
fn write_json(value: &impl Serialize) -> io::Result<()> {
    let mut output = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    serde_json::to_writer_pretty(&mut output, value)?;
    writeln!(output)?;
    output.flush()
}
