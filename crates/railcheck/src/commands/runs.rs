//! `runs`: the history.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use railcheck_engine::Engine;
use railcheck_model::{Evidence, hostlist};
use serde_json::json;

use crate::exit;
use crate::output::{Format, OutputFlags};
use crate::run::{execute_as, run_and_report, store_and_print};

const USUAL_LIMIT: u32 = 20;

#[derive(Subcommand)]
pub(crate) enum RunsCommand {
    /// List the newest runs
    List {
        /// How many to list [default: 20, or all with --node]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        limit: Option<u32>,
        /// Only the runs and incidents that had this node, each with its verdict for that node
        #[arg(long, value_name = "NAME")]
        node: Option<String>,
    },
    /// Print a run's report again
    Show(RunName),
    /// Repeat a run with the same options
    Rerun(RunName),
    /// Go on with a `diagnose` or a `test` that was stopped, without measuring anything twice
    Resume(RunName),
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
        matches!(self, Self::Show(_) | Self::Rerun(_) | Self::Resume(_))
    }
}

pub(super) fn run(command: RunsCommand, output: &OutputFlags) -> Result<u8> {
    let engine = Engine::from_environment()?;
    let resolve = |name: RunName| engine.with_history(|history| history.resolve(&name.id));
    match command {
        RunsCommand::List { limit, node: Some(node) } => {
            ensure!(hostlist::expand(&node)?.len() == 1, "--node takes the name of one node");
            let (node, limit) = (hostlist::expand(&node)?.remove(0), limit.unwrap_or(u32::MAX));
            let runs = engine.with_history(|history| {
                history.index_old_runs()?;
                history.runs_of_node(&node, &[], limit)
            })?;
            let incidents = engine.incidents_of_node(&node, limit as usize)?;
            let text = |layout| railcheck_render::node_history(&node, &runs, &incidents, layout);
            output.print(&json!({ "runs": runs, "incidents": incidents }), text)?;
            Ok(exit::SUCCESS)
        }
        RunsCommand::List { limit, node: None } => {
            let runs = engine.with_history(|history| history.list(limit.unwrap_or(USUAL_LIMIT)))?;
            output.print(&json!({ "runs": runs }), |layout| railcheck_render::run_list(&runs, layout))?;
            Ok(exit::SUCCESS)
        }
        RunsCommand::Show(name) => {
            let id = resolve(name)?;
            let evidence = match output.format {
                Format::Prometheus => engine.with_history(|history| history.evidence(&id))?,
                _ => Evidence::default(),
            };
            output.print_report(&engine.with_history(|history| history.report(&id))?, &evidence)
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
        RunsCommand::Resume(name) => {
            let (request, ticket) = engine.reopen(&name.id)?;
            store_and_print(&engine, &execute_as(&engine, request, ticket, output)?, output)
        }
        RunsCommand::Delete(name) => {
            let id = resolve(name)?;
            engine.with_history(|history| history.delete(&id))?;
            output.print(&json!({ "deleted": id }), |_| format!("Deleted run {id}.\n"))?;
            Ok(exit::SUCCESS)
        }
    }
}
