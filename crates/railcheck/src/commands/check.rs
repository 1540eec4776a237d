//! `check`: the audit of the nodes' configuration, also as Slurm's health check.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use railcheck_engine::Engine;
use railcheck_model::{ClusterRequest, Request, Seconds};
use railcheck_options::Command;
use railcheck_options::flags::ROOT;

use crate::exit;
use crate::options::Options;
use crate::output::{Format, OutputFlags};
use crate::run::{execute, store_and_print};
use crate::terminal::tell;

const SLURM_TIMEOUT: Seconds = Seconds(10.0);
const SLURM_SINCE: Seconds = Seconds(86_400.0);

#[derive(Args)]
pub(crate) struct CheckFlags {
    /// Write a starting site file for --expect, from what the nodes have now
    #[arg(long, value_name = "FILE")]
    write_expect: Option<PathBuf>,
    /// Exit within this time, even if a probe hangs [default: no limit, or 10s with --format slurm]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Seconds>,
    #[command(flatten)]
    options: Options,
}

/// The request of `check`, or of a command that is built on it.
pub(super) fn audit_request(options: &Options, command: Command) -> Result<ClusterRequest> {
    let request = options.draft(command)?.cluster;
    ensure!(
        request.root.is_none() || !names_nodes(&request),
        "{ROOT} reads a saved copy, so it can't be used with nodes"
    );
    Ok(request)
}

pub(super) fn names_nodes(request: &ClusterRequest) -> bool {
    !request.nodes.is_empty()
        || request.cluster.is_some()
        || request.via.is_some()
        || request.pods != Default::default()
}

pub(super) fn run(flags: CheckFlags, output: &OutputFlags) -> Result<u8> {
    let for_slurm = output.format == Format::Slurm;
    let timeout = flags.timeout.or(for_slurm.then_some(SLURM_TIMEOUT));
    if let Some(limit) = timeout {
        end_process_after(limit, for_slurm);
    }
    let mut request = audit_request(&flags.options, Command::Check)?;
    request.scope.since = request.scope.since.or(for_slurm.then_some(SLURM_SINCE));
    request.scope.labels = matches!(output.format, Format::Html | Format::Inventory);
    // Several probes may hang in turn, and the rest of the checks should still be reported in time.
    request.scope.probe_timeout = timeout.map(|limit| Seconds(limit.0 / 5.0));
    let engine = Engine::from_environment()?;
    let run = execute(&engine, Request::Cluster(Box::new(request)), output)?;
    for skipped in
        run.report.judgement.skipped.iter().filter(|skipped| skipped.what == railcheck_model::LastCheck::NOT_KEPT)
    {
        tell("warning", &format!("the next --since-last will see no growth: {}", skipped.why));
    }
    if let Some(file) = &flags.write_expect {
        let site = railcheck_engine::describe_site(&run.evidence);
        let written = std::fs::File::create_new(file).and_then(|mut file| file.write_all(site.as_bytes()));
        written.with_context(|| file.display().to_string())?;
    }
    store_and_print(&engine, &run, output)
}

/// This holds whatever the other threads are stuck in. The agents end as their pipes close.
fn end_process_after(limit: Seconds, for_slurm: bool) {
    std::thread::spawn(move || {
        std::thread::sleep(limit.duration().mul_f64(0.95));
        tell("error", &format!("the check did not finish within {limit}"));
        std::process::exit(exit::failure(for_slurm).into());
    });
}
