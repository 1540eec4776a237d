//! One Slurm step for all nodes. Slurm broadcasts the program, and each task opens a door for its agent.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::helper::spawn;
use super::{LaunchError, is_cancellation};
use crate::bootstrap::next_marked;
use crate::fan_out::door::Door;
use crate::log;

/// A task that is this far behind the one before it is not waited for.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(10);
/// srun waits for the task of a dead node until Slurm gives that node up.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Slurm's words take another way than the end of an agent's line.
const CANCELLATION_DELAY: Duration = Duration::from_secs(1);

/// Its tasks end when srun's input closes, which happens even if railcheck is killed.
pub struct Step {
    srun: Mutex<Child>,
    doors: HashMap<String, Door>,
    said: Arc<Said>,
}

/// Lines of srun's standard error.
#[derive(Default)]
struct Said {
    first_error: OnceLock<String>,
    cancellation: OnceLock<String>,
}

impl Step {
    /// It fails if no task opened a door.
    pub(super) async fn start(mut srun: Command, tasks: usize, start_timeout: Duration) -> Result<Self, LaunchError> {
        let mut srun = spawn(&mut srun)?;
        let pipes = srun.stdout.take().zip(srun.stderr.take());
        let (output, errors) = pipes.ok_or_else(|| LaunchError("srun has no pipes".to_owned()))?;
        let (mut output, said) = (BufReader::new(output), Arc::<Said>::default());
        let reading = tokio::spawn(read_errors(errors, said.clone()));
        let mut doors = HashMap::new();
        for task in 0..tasks {
            let limit = if task == 0 { start_timeout } else { STRAGGLER_TIMEOUT };
            let Ok(Some(line)) = timeout(limit, next_marked(&mut output)).await else { break };
            doors.extend(serde_json::from_str::<Door>(&line).ok().map(|door| (door.node.clone(), door)));
        }
        tracing::info!("{} of {tasks} tasks of the shared step wait for their agents", doors.len());
        tokio::spawn(async move { while next_marked(&mut output).await.is_some() {} });
        let step = Self { srun: Mutex::new(srun), doors, said };
        if step.doors.is_empty() {
            step.end().await;
            let _ = timeout(CANCELLATION_DELAY, reading).await;
            return Err(LaunchError(
                step.said.first_error.get().cloned().unwrap_or("no task of it answered".to_owned()),
            ));
        }
        Ok(step)
    }

    pub(crate) fn door(&self, node: &str) -> Option<&Door> {
        self.doors.get(node)
    }

    pub(crate) async fn cancellation(&self) -> Option<String> {
        sleep(CANCELLATION_DELAY).await;
        self.said.cancellation.get().cloned()
    }

    pub(crate) async fn end(&self) {
        let mut srun = self.srun.lock().await;
        drop(srun.stdin.take());
        if timeout(EXIT_TIMEOUT, srun.wait()).await.is_err()
            && let Some(process) = srun.id().and_then(|id| Pid::from_raw(id as i32))
        {
            // srun then cancels the step. It may have ended by itself.
            let _ = kill_process(process, Signal::TERM);
        }
    }
}

async fn read_errors(errors: ChildStderr, said: Arc<Said>) {
    let mut lines = BufReader::new(errors).split(b'\n');
    while let Ok(Some(bytes)) = lines.next_segment().await {
        log::output("srun stderr", &bytes);
        let line = String::from_utf8_lossy(&bytes);
        if is_cancellation(&line) {
            said.cancellation.get_or_init(|| line.trim().to_owned());
        } else if line.contains("error") {
            said.first_error.get_or_init(|| line.trim().to_owned());
        }
    }
}
