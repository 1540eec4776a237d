//! Running a scheduler's own programs on this machine.

use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::last_line;
use crate::bootstrap::next_marked;
use crate::log;

const TIMEOUT: Duration = Duration::from_secs(60);

/// No node can be reached this way.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LaunchError(pub(super) String);

fn program(command: &Command) -> String {
    command.as_std().get_program().display().to_string()
}

/// In a group of its own, Ctrl-C does not reach it, so the run can still clean up.
pub(super) fn spawn(command: &mut Command) -> Result<Child, LaunchError> {
    log::command(command.as_std());
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn();
    child.map_err(|error| LaunchError(format!("{} could not be run: {error}", program(command))))
}

/// The standard output of a command that has to succeed.
pub(super) async fn output_of(command: &mut Command, input: &str) -> Result<String, LaunchError> {
    let mut child = spawn(command.kill_on_drop(true))?;
    let pipe = child.stdin.take();
    // If it stops reading, its exit status says why.
    let write = async move { Some(pipe?.write_all(input.as_bytes()).await) };
    let failed = |reason: &str| LaunchError(format!("{} failed: {reason}", program(command)));
    let finished = timeout(TIMEOUT, join(write, child.wait_with_output())).await;
    let output =
        finished.map_err(|_| failed("it did not answer in 60 s"))?.1.map_err(|error| failed(&error.to_string()))?;
    let program = program(command);
    log::output(&format!("{program} stdout"), &output.stdout);
    log::output(&format!("{program} stderr"), &output.stderr);
    tracing::info!("{program} ended: {}", output.status);
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(last_line(&String::from_utf8_lossy(&output.stderr)).unwrap_or("it gave no reason"))),
    }
}

/// A process that holds something on the cluster, and gives it back when its input closes. That happens even if
/// railcheck is killed.
pub struct Lease {
    child: Child,
    /// It is still waiting in a queue, where it does not read its input.
    queued: bool,
    /// What to tell the user if giving back fails.
    by_hand: String,
}

impl Lease {
    pub(super) fn start(command: &mut Command, by_hand: String) -> Result<Self, LaunchError> {
        Ok(Self { child: spawn(command)?, queued: false, by_hand })
    }

    /// Waits for a marked line; or, if the process ends or the time is up first, gives what it complained of.
    pub(super) async fn granted(&mut self, limit: Duration) -> Result<String, String> {
        self.queued = true;
        if let Some(output) = &mut self.child.stdout
            && let Ok(Some(line)) = timeout(limit, next_marked(&mut BufReader::new(output))).await
        {
            self.queued = false;
            tracing::info!("granted: {line}");
            return Ok(line);
        }
        Err(self.complaints().await)
    }

    async fn complaints(&mut self) -> String {
        let mut bytes = Vec::new();
        if let Some(errors) = &mut self.child.stderr {
            let _ = timeout(Duration::from_secs(1), errors.read_to_end(&mut bytes)).await;
        }
        log::output("stderr", &bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub async fn release(mut self) -> Result<(), String> {
        if let Some(mut input) = self.child.stdin.take() {
            // The line tells it that railcheck is still there. If it has gone itself, its status says so.
            let _ = input.write_all(b"\n").await;
        }
        if matches!(timeout(TIMEOUT, self.child.wait()).await, Ok(Ok(status)) if status.success()) {
            return Ok(());
        }
        let complaints = self.complaints().await;
        Err(format!("{} ({})", self.by_hand, last_line(&complaints).unwrap_or("no answer")))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(process) = self.child.id().filter(|_| self.queued).and_then(|id| Pid::from_raw(id as i32)) {
            // It may have ended by itself.
            let _ = kill_process(process, Signal::TERM);
        }
    }
}
