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
    execute_as(engine, request, Ticket::new(), output)
}

pub(crate) fn execute_as(engine: &Engine, request: Request, mut ticket: Ticket, output: &OutputFlags) -> Result<Run> {
    ticket.is_stored = is_stored(output);
    ticket.commands.push(command_line());
    let run =
        runtime()?.block_on(run_until_signal(engine, request, &ticket, output.quiet || output.format == Format::Slurm));
    run.inspect_err(|error| error.downcast_ref().into_iter().for_each(|error| output.print_site_error(error)))
}

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// A launcher's arguments may pass a secret on.
fn command_line() -> String {
    let secrets = railcheck_collect::Secrets::default();
    let words =
        std::env::args_os().skip(1).map(|word| railcheck_rules::shell_word(&secrets.remove(&word.to_string_lossy())));
    words.fold("railcheck".to_owned(), |line, word| format!("{line} {word}"))
}

/// Returns the exit status.
pub(crate) fn store_and_print(engine: &Engine, run: &Run, output: &OutputFlags) -> Result<u8> {
    // It is saved first, since printing can block on a pager.
    let saved = if is_stored(output) { engine.save(run) } else { Ok(()) };
    let status = output.print_report(&run.report, &run.evidence);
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
