//! The subcommands. Each file has the flags that only the command line knows, and what its command does.
//!
//! A command with `options_of` gets its description and most of its flags from `railcheck-options`.

mod bundle;
mod check;
mod explain;
mod fix;
mod job;
mod measure;
mod mpi_rank;
mod rules;
mod runs;
mod serve;
mod validate;
mod watch;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use railcheck_engine::Engine;
use railcheck_model::{Request, Seconds};
use railcheck_options::Command as Defined;

use crate::exit;
use crate::options::{self, Options, WithOptions};
use crate::output::{Format, OutputFlags};
use crate::run::run_and_report;

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(options_of = Defined::Diagnose)]
    Diagnose(measure::MeasureFlags),
    #[command(options_of = Defined::Job)]
    Job(Options),
    #[command(options_of = Defined::Watch)]
    Watch(watch::WatchFlags),
    #[command(options_of = Defined::Explain)]
    Explain(explain::ExplainFlags),
    /// Compare a run with a reference: files, folders of repeated runs, or stored runs
    Compare(explain::CompareFlags),
    #[command(options_of = Defined::Check)]
    Check(check::CheckFlags),
    #[command(options_of = Defined::Fix)]
    Fix(fix::FixFlags),
    #[command(options_of = Defined::Bundle)]
    Bundle(bundle::BundleFlags),
    /// Run one test
    #[command(subcommands = options::tests(), subcommand_required = true, arg_required_else_help = true)]
    Test(measure::MeasureFlags),
    #[command(options_of = Defined::Fabric)]
    Fabric(Options),
    /// Show where an MPI job's time goes, and over which transport
    Profile(job::JobFlags),
    /// Run a command under several variants, and say which is faster
    Trial(job::TrialFlags),
    /// Serve the web console and its API
    Serve(serve::ServeFlags),
    /// List, show, repeat, resume or delete stored runs
    #[command(subcommand)]
    Runs(runs::RunsCommand),
    /// Check a site file for mistakes, without reading any node
    Validate {
        /// The file that --expect would name
        file: PathBuf,
    },
    /// List the rules, or explain one
    Rules {
        /// A rule's id, such as slow-node
        id: Option<String>,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Serve a coordinator on standard input
    #[command(hide = true)]
    Agent,
    /// Carry a coordinator's lines to other nodes
    #[command(hide = true)]
    Relay,
    /// Wait for a coordinator, as a task of a Slurm step
    #[command(hide = true)]
    Door {
        /// This program's file, which is removed afterwards
        copy: PathBuf,
    },
    /// Hand this program to the pods of a DaemonSet
    #[command(hide = true)]
    Source,
    /// Wait for a coordinator, as a pod of a DaemonSet
    #[command(hide = true)]
    PodDoor { source: std::net::SocketAddr },
    /// Run one task on GPUs, memory or storage
    #[command(hide = true)]
    Worker {
        #[arg(long)]
        child: bool,
        task: String,
    },
    /// Run as one rank of `test mpi`
    #[command(hide = true)]
    MpiRank { ranks: usize, duration: Seconds, libraries: Vec<String> },
}

impl Command {
    fn prints_a_report(&self) -> bool {
        match self {
            Self::Diagnose(flags) | Self::Test(flags) => !flags.dry_run,
            Self::Fix(flags) => flags.apply,
            Self::Runs(command) => command.prints_a_report(),
            Self::Rules { .. } | Self::Validate { .. } | Self::Completions { .. } | Self::Serve(_) => false,
            _ => true,
        }
    }
}

/// Returns the exit status. `definition` gives the whole command line, for completions and man pages.
pub(crate) fn run(command: Command, output: &OutputFlags, definition: fn() -> clap::Command) -> Result<u8> {
    let gives_a_metric = matches!(command, Command::Validate { .. }) && output.format == Format::Prometheus;
    ensure!(
        command.prints_a_report() || gives_a_metric || matches!(output.format, Format::Text | Format::Json),
        "this command prints no report, so --format must be text or json"
    );
    let report = |request: Request| run_and_report(&Engine::from_environment()?, request, output);
    match command {
        Command::Diagnose(flags) => measure::diagnose(flags, output),
        Command::Job(options) => report(Request::Cluster(Box::new(options.draft(Defined::Job)?.cluster))),
        Command::Watch(flags) => watch::run(flags, output),
        Command::Explain(flags) => report(flags.into_request()?),
        Command::Compare(flags) => report(flags.into_request()),
        Command::Check(flags) => check::run(flags, output),
        Command::Fix(flags) => fix::run(flags, output),
        Command::Bundle(flags) => bundle::run(flags, output),
        Command::Test(flags) => measure::test(flags, output),
        Command::Fabric(options) => report(Request::Fabric(options.draft(Defined::Fabric)?.fabric)),
        Command::Profile(flags) => report(Request::Profile(flags.into_request()?)),
        Command::Trial(flags) => report(flags.into_request()?),
        Command::Serve(flags) => serve::run(flags).map(|()| exit::SUCCESS),
        Command::Runs(command) => runs::run(command, output),
        Command::Validate { file } => validate::run(&file, output).map(|()| exit::SUCCESS),
        Command::Rules { id } => rules::run(id.as_deref(), output).map(|()| exit::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "railcheck", &mut script);
            let script = String::from_utf8(script)?;
            output.print(&script, |_| script.clone())?;
            Ok(exit::SUCCESS)
        }
        Command::ManPages { folder } => {
            clap_mangen::generate_to(definition(), folder)?;
            Ok(exit::SUCCESS)
        }
        Command::Agent => match railcheck_fleet::agent::serve()? {},
        Command::Relay => Ok(railcheck_fleet::fan_out::relay::serve().map(|()| exit::SUCCESS)?),
        Command::Door { copy } => Ok(railcheck_fleet::fan_out::door::serve(&copy).map(|()| exit::SUCCESS)?),
        Command::Source => Ok(railcheck_fleet::fan_out::source::serve().map(|()| exit::SUCCESS)?),
        Command::PodDoor { source } => {
            Ok(railcheck_fleet::fan_out::door::serve_in_pod(source).map(|()| exit::SUCCESS)?)
        }
        Command::Worker { child, task } => match railcheck_fleet::worker::work(&task, child)? {},
        Command::MpiRank { ranks, duration, libraries } => {
            mpi_rank::run(ranks, duration, &libraries).map(|()| exit::SUCCESS)
        }
    }
}
