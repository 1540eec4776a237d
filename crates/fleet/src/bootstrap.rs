//! Bringing the agent to a node, through the pipe that will then carry the protocol.

use std::io;
use std::time::Duration;

use railcheck_model::{Loss, LossCause};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::protocol::{MARK, MAX_LINE_BYTES, VERSION};

const SCRIPT: &str = include_str!("bootstrap.sh");
/// For each step after the login. The last megabytes of a copy sit in ssh's buffers, unseen.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// A railcheck program, to be sent to nodes.
pub struct AgentImage {
    /// As `uname -m` gives it.
    machine: String,
    bytes: Vec<u8>,
    file_name: String,
    /// The first node that lacks it holds this, so that those which share its folder need no copy. Then it is true.
    first_copy: Mutex<bool>,
}

/// What the copy is run as.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Program {
    Agent,
    Relay,
    Source,
}

impl Program {
    pub(crate) fn command(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Relay => "relay",
            Self::Source => "source",
        }
    }
}

/// What to do about a copy that the node already has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cached {
    Trust,
    /// It has failed to start, so it may be damaged.
    Replace,
}

impl AgentImage {
    pub fn of_this_program() -> io::Result<Self> {
        Self::of_file(&rustix::system::uname().machine().to_string_lossy(), "/proc/self/exe".as_ref())
    }

    pub fn of_file(machine: &str, file: &std::path::Path) -> io::Result<Self> {
        let bytes = std::fs::read(file)?;
        let hash = xxhash_rust::xxh3::xxh3_64(&bytes);
        Ok(Self {
            machine: machine.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
            file_name: format!("railcheck-agent-{}-{hash:016x}", env!("CARGO_PKG_VERSION")),
            bytes,
            first_copy: Mutex::default(),
        })
    }

    /// In the agent's folder on a node.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// A command for any login shell.
    pub(crate) fn command(&self, folder: Option<&str>, program: Program, cached: Cached) -> String {
        let statements: Vec<&str> = SCRIPT.lines().filter(|line| !line.starts_with('#')).collect();
        let (name, size, program) = (&self.file_name, self.bytes.len(), program.command());
        let folder = folder.unwrap_or_default().replace('\'', r"'\''");
        let again = if cached == Cached::Replace { " again" } else { "" };
        format!(
            "exec sh -c '{}' sh Linux-{} {name} {size} '{folder}' {program}{again}",
            statements.join("; "),
            self.machine
        )
    }
}

/// The text of the next marked line; None at the end of the stream. Anything else on the pipe is passed over.
pub(crate) async fn next_marked(output: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = Vec::new();
    loop {
        line.clear();
        if output.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.ok()? == 0 {
            return None;
        }
        if let Some((_, text)) = String::from_utf8_lossy(&line).split_once(MARK) {
            return Some(text.trim_end().to_owned());
        }
        crate::log::output("stdout", &line);
        // A node that floods the pipe must not starve the others.
        tokio::task::yield_now().await;
    }
}

/// Why no agent greeted.
#[derive(Debug, PartialEq)]
pub(crate) enum NoGreeting {
    Known(Loss),
    /// The pipe closed; standard error has the reason.
    Closed {
        logged_in: bool,
    },
    TimedOut {
        logged_in: bool,
    },
}

/// Follows the start-up script until the agent greets.
pub(crate) async fn greet(
    input: &mut (impl AsyncWrite + Unpin),
    output: &mut (impl AsyncBufRead + Unpin),
    image: Option<&AgentImage>,
    login_timeout: Duration,
) -> Result<(), NoGreeting> {
    let mut logged_in = false;
    let mut first_copy = None;
    // The script says at most five things, so more is not the script.
    for _ in 0..5 {
        let line = timeout(if logged_in { STEP_TIMEOUT } else { login_timeout }, next_marked(output)).await;
        let line = line.map_err(|_| NoGreeting::TimedOut { logged_in })?.ok_or(NoGreeting::Closed { logged_in })?;
        logged_in = true;
        tracing::debug!("start-up: {line}");
        let (cause, detail) = match (line.split_once(' ').unwrap_or((&line, "")), image) {
            (("shell", _), _) => continue,
            (("missing", _), Some(image)) if first_copy.is_none() => {
                let mut has_begun = image.first_copy.lock().await;
                first_copy = (!std::mem::replace(&mut *has_begun, true)).then_some(has_begun);
                send(input, b"\n").await?;
                continue;
            }
            (("send", _), Some(image)) => {
                send(input, &image.bytes).await?;
                continue;
            }
            (("ready", version), _) if version == VERSION => return Ok(()),
            (("ready", version), _) => (LossCause::Protocol, format!("the agent is version {version}, not {VERSION}")),
            (("system", system), _) => {
                (LossCause::OtherArchitecture, format!("the node is {system}, and no agent for that was given"))
            }
            (("unwritable", folder), _) => (
                LossCause::FolderNotWritable,
                format!("the agent could not be written to {folder}: it is full or not writable"),
            ),
            (("noexec", folder), _) => {
                (LossCause::FolderNoExec, format!("programs can't run from {folder}: it is mounted noexec"))
            }
            (("exited", _), _) => return Err(NoGreeting::Closed { logged_in }),
            _ => break,
        };
        return Err(NoGreeting::Known(Loss::new(cause, detail)));
    }
    Err(NoGreeting::Known(Loss::new(
        LossCause::Protocol,
        "the node sent an unexpected reply while the agent was starting",
    )))
}

/// The deadline follows the progress, so a slow link is not cut off.
async fn send(input: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> Result<(), NoGreeting> {
    for chunk in bytes.chunks(64 << 10) {
        let written = timeout(STEP_TIMEOUT, input.write_all(chunk)).await;
        written
            .map_err(|_| NoGreeting::TimedOut { logged_in: true })?
            .map_err(|_| NoGreeting::Closed { logged_in: true })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn greeting(output: &str) -> Result<(), NoGreeting> {
        greet(&mut Vec::new(), &mut output.as_bytes(), None, Duration::from_secs(5)).await
    }

    #[test]
    fn the_script_survives_any_login_shell() {
        let statements = SCRIPT.lines().filter(|line| !line.starts_with('#'));
        assert!(statements.clone().all(|line| !line.is_empty() && !line.contains(['\'', '\\', '!'])));
        assert!(statements.clone().any(|line| line.contains(MARK)));
    }

    #[tokio::test]
    async fn chatter_is_passed_over_and_a_wrong_version_is_refused() {
        assert_eq!(
            greeting(&format!("Welcome!\nquota: 98%@railcheck@ shell\n\u{1b}[0m@railcheck@ ready {VERSION}\n")).await,
            Ok(())
        );
        assert_eq!(greeting("Welcome!\n").await, Err(NoGreeting::Closed { logged_in: false }));
        let Err(NoGreeting::Known(loss)) = greeting("@railcheck@ ready 99\n").await else { panic!("accepted") };
        assert_eq!(loss.detail, format!("the agent is version 99, not {VERSION}"));
    }
}
