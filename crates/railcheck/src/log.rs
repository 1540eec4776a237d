//! Starting the log that `--log` or RAILCHECK_LOG asks for.

use std::path::Path;

use anyhow::{Context, Result};
use railcheck_fleet::log::{self, Filter};
use railcheck_rules::shell_word;

use crate::arguments::Arguments;
use crate::commands::Command;
use crate::terminal;

const VARIABLE: &str = "RAILCHECK_LOG";

pub(crate) fn start(arguments: &Arguments) -> Result<()> {
    match arguments.command {
        // These may inherit the user's variable, but their logs belong in the coordinator's. An agent is told so in
        // its first order.
        Command::Agent | Command::Relay | Command::Door { .. } | Command::Source | Command::PodDoor { .. } => Ok(()),
        Command::Worker { .. } | Command::MpiRank { .. } => {
            log::start_in_worker();
            Ok(())
        }
        _ => start_in_coordinator(arguments.output.log.as_deref()),
    }
}

fn start_in_coordinator(file: Option<&Path>) -> Result<()> {
    let filter = match std::env::var(VARIABLE) {
        // A slip in a variable must not stop a health check.
        Ok(text) if !text.is_empty() => text.parse().unwrap_or_else(|error| {
            terminal::tell("warning", &format!("{VARIABLE}: {error}; using debug"));
            Filter::default()
        }),
        _ if file.is_some() => Filter::default(),
        _ => return Ok(()),
    };
    log::start(file, filter).with_context(|| format!("the log {}", file.unwrap_or(Path::new("")).display()))?;
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    tracing::info!("railcheck {}: {}", env!("CARGO_PKG_VERSION"), command_line(words));
    log::introduce();
    Ok(())
}

/// Without a wrapped command's arguments, any of which may be a secret.
fn command_line(mut words: impl Iterator<Item = String>) -> String {
    let mut shown = Vec::new();
    while let Some(word) = words.next() {
        shown.push(shell_word(&word));
        if word == "--" {
            shown.extend(words.next().map(|program| shell_word(&program)));
            shown.push(format!("({})", railcheck_model::counted(words.count(), "argument")));
            break;
        }
    }
    shown.join(" ")
}
