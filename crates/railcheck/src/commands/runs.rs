//! `runs`: the history.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use railcheck_engine::Engine;
use serde_json::json;

use crate::exit;
use crate::output::{Format, OutputFlags};
use crate::run::run_and_report;

#[derive(Subcommand)]
pub(crate) enum RunsCommand {
    /// List the newest runs
    List {
        /// How many to list
        #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Print a run's report again
    Show(RunName),
    /// Repeat a run with the same options
    Rerun(RunName),
    /// Remove a run from the history
    Delete(RunName),
}

#[derive(Args)]
pub(crate) struct RunName {
    /// A run's id, a prefix of it, or "last"
    id: String,
}

impl RunsCommand {
    pub(super) fn prints_a_report(&self) -> bool {
        matches!(self, Self::Show(_) | Self::Rerun(_))
    }
}

pub(super) fn run(command: RunsCommand, output: &OutputFlags) -> Result<u8> {
    let engine = Engine::from_environment()?;
    let resolve = |name: RunName| engine.with_history(|history| history.resolve(&name.id));
    match command {
        RunsCommand::List { limit } => {
            let runs = engine.with_history(|history| history.list(limit))?;
            output.print(&json!({ "runs": runs }), |layout| railcheck_render::run_list(&runs, layout))?;
            Ok(exit::SUCCESS)
        }
        RunsCommand::Show(name) => {
            let id = resolve(name)?;
            let hosts = match output.format {
                Format::Prometheus => engine.with_history(|history| history.evidence(&id))?.hosts,
                _ => Vec::new(),
            };
            output.print_report(&engine.with_history(|history| history.report(&id))?, &hosts)
        }
        RunsCommand::Rerun(name) => {
            let id = resolve(name)?;
            let request = engine.with_history(|history| history.request(&id))?;
            ensure!(
                !request.reads_standard_input(),
                "run {id} read standard input, which is not stored; `railcheck runs show {id}` shows its report"
            );
            run_and_report(&engine, request, output)
        }
        RunsCommand::Delete(name) => {
            let id = resolve(name)?;
            engine.with_history(|history| history.delete(&id))?;
            output.print(&json!({ "deleted": id }), |_| format!("Deleted run {id}.\n"))?;
            Ok(exit::SUCCESS)
        }
    }
}
