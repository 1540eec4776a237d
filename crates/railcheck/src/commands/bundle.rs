//! `bundle`: an audit or a stored measurement, and the files behind it, as one archive.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use railcheck_engine::{Engine, Run};
use railcheck_model::{Report, Request};
use railcheck_options::Command;
use railcheck_render::Layout;

use super::check::audit_request;
use crate::options::Options;
use crate::output::OutputFlags;
use crate::run::{execute, store_and_print};
use crate::terminal::tell;

#[derive(Args)]
pub(crate) struct BundleFlags {
    /// The archive to write [default: railcheck-ID.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Take this stored run's measurement, with the files of its faulty nodes and of a healthy twin
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Also replace host names, addresses and serial numbers; the key is written beside the archive
    #[arg(long)]
    redact: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(flags: BundleFlags, output: &OutputFlags) -> Result<u8> {
    let mut request = audit_request(&flags.options, Command::Bundle)?;
    let engine = Engine::from_environment()?;
    let run = match &flags.run {
        Some(name) => {
            ensure!(
                request == Command::Bundle.draft()?.cluster,
                "--run takes its nodes and its site file from the stored run"
            );
            with_files(&engine, engine.stored_run(name)?, output)?
        }
        None => {
            (request.scope.attachments, request.scope.labels) = (true, true);
            execute(&engine, Request::Cluster(Box::new(request)), output)?
        }
    };
    let file = flags.out.unwrap_or_else(|| format!("railcheck-{}.tar.gz", run.report.id).into());
    let key = engine.write_bundle(&run, &file, flags.redact, report_files)?;
    let status = if flags.run.is_some() {
        output.print_report(&run.report, &run.evidence)
    } else {
        store_and_print(&engine, &run, output)
    };
    tell("wrote", &format!("{}; review it before you send it", file.display()));
    key.inspect(|key| tell("wrote", &format!("{}, which has the real names; keep it", key.display())));
    status
}

/// A node that is switched off by now must not keep its measurement from the vendor.
fn with_files(engine: &Engine, mut run: Run, output: &OutputFlags) -> Result<Run> {
    let Some(request) = run.request_for_files() else { return Ok(run) };
    match execute(engine, Request::Cluster(Box::new(request)), output) {
        Ok(check) => {
            ensure!(!check.report.interrupted, "it was interrupted, and no bundle was written");
            for lost in &check.evidence.lost {
                tell("warning", &format!("the bundle lacks the files of {}: {}", lost.node, lost.loss.detail));
            }
            run.add_files_of(check);
        }
        Err(error) => tell("warning", &format!("the bundle lacks the nodes' files: {error:#}")),
    }
    Ok(run)
}

fn report_files(report: &Report) -> Vec<(String, String)> {
    let text = railcheck_render::report(report, Layout { width: None, verbose: true });
    vec![
        ("report.txt".to_owned(), anstream::adapter::strip_str(&text).to_string()),
        ("report.html".to_owned(), railcheck_render::html::document(report)),
        ("inventory.csv".to_owned(), railcheck_render::inventory_csv(report)),
    ]
}
