//! Arguments in, a report and an exit status out.

mod arguments;
mod commands;
mod nodes;
mod output;
mod progress;

use std::process::ExitCode;

use clap::Parser;

/// railcheck could not do the job. clap uses the same status for a wrong command line.
const FAILED: u8 = 2;

fn main() -> ExitCode {
    match commands::run(arguments::Arguments::parse()) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            output::complain("error", &format!("{error:#}"));
            ExitCode::from(FAILED)
        }
    }
}
