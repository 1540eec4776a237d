//! Running a request with progress and Ctrl-C, and then storing and printing its report.

use anyhow::Result;
use railcheck_engine::{Engine, Run, Ticket};
use railcheck_model::Request;

use crate::output::{Format, OutputFlags};
use crate::progress::Display;
use crate::signals::stop_requested;
use crate::terminal::tell;

/// Runs, stores and prints. Returns the exit status.
pub(crate) fn run_and_report(engine: &Engine, request: Request, output: &OutputFlags) -> Result<u8> {
    let run = execute(engine, request, output)?;
    store_and_print(engine, &run, output)
}

pub(crate) fn execute(engine: &Engine, request: Request, output: &OutputFlags) -> Result<Run> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ticket = Ticket { is_stored: is_stored(output), ..Ticket::new() };
    runtime.block_on(run_until_signal(engine, request, &ticket, output.quiet || output.format == Format::Slurm))
}

/// Returns the exit status.
pub(crate) fn store_and_print(engine: &Engine, run: &Run, output: &OutputFlags) -> Result<u8> {
    // It is saved first, since printing can block on a pager.
    let saved = if is_stored(output) { engine.save(run) } else { Ok(()) };
    let status = output.print_report(&run.report, &run.evidence.hosts);
    if let Err(error) = saved {
        tell("warning", &format!("this run was not stored: {error}"));
    }
    status
}

pub(crate) fn is_stored(output: &OutputFlags) -> bool {
    !output.no_store && output.format != Format::Slurm
}

async fn run_until_signal(engine: &Engine, request: Request, ticket: &Ticket, quiet: bool) -> Result<Run> {
    if matches!(request, Request::Explain(_) | Request::Compare(_)) {
        // Reading files leaves nothing to clean up, so Ctrl-C may simply end the process.
        return Ok(engine.run(request, ticket, &|_| {}, std::future::pending()).await?);
    }
    let stop = stop_requested()?;
    let display = Display::new(quiet, matches!(request, Request::Profile(_) | Request::Trial(_)));
    Ok(engine.run(request, ticket, &|progress| display.show(progress), stop).await?)
}
