//! Arguments in, a report and an exit status out.

mod arguments;
mod commands;
mod exit;
mod hostfile;
mod live;
mod log;
mod notify;
mod options;
mod output;
mod progress;
mod run;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use arguments::Arguments;

fn main() -> ExitCode {
    let status = match std::panic::catch_unwind(run) {
        Ok(Some(status)) => status,
        Ok(None) | Err(_) => exit::failure(is_for_slurm()),
    };
    tracing::info!("exit status {status}");
    ExitCode::from(status)
}

/// This reads the words themselves, since it must also answer for a command line that does not parse.
fn is_for_slurm() -> bool {
    let words: Vec<OsString> = std::env::args_os().collect();
    words
        .windows(2)
        .take_while(|pair| pair[1] != "--")
        .any(|pair| pair[1] == "--format=slurm" || (pair[0] == "--format" && pair[1] == "slurm"))
}

/// None if the job could not be done; the reason has been printed.
fn run() -> Option<u8> {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            // clap also delivers the help and the version as errors.
            return if usage.use_stderr() { None } else { Some(exit::SUCCESS) };
        }
    };
    railcheck_store::on_long_wait(|longest| {
        terminal::tell(
            "note",
            &format!("another command has locked the history; waiting up to {} s", longest.as_secs()),
        )
    });
    match log::start(&arguments).and_then(|()| commands::run(arguments.command, &arguments.output, Arguments::command))
    {
        Ok(status) => Some(status),
        Err(error) => {
            terminal::tell("error", &format!("{error:#}"));
            None
        }
    }
}
