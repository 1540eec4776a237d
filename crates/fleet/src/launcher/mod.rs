//! The ways to start an agent, and to get a line to it.

mod daemon_set;
mod helper;
mod kubernetes;
mod pod;
mod remote;
mod slurm;
mod ssh;
mod step;

use std::sync::Arc;
use std::time::Duration;

use railcheck_model::{Loss, LossCause};
use tokio::process::Command;

use crate::bootstrap::Program;
use crate::fan_out::FanOut;
use crate::line::Line;
pub use helper::{LaunchError, Lease};
pub use kubernetes::{Kubernetes, KubernetesSettings};
pub use pod::PodRun;
pub use remote::{Remote, Transport};
pub(crate) use slurm::is_cancellation;
pub use slurm::{Slurm, SlurmSettings};
pub use ssh::{Ssh, SshSettings};
pub use step::Step;

/// Logins that one machine has under way at once.
pub const LOGINS_AT_ONCE: usize = 64;
const LOCAL_START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub enum Launcher {
    /// A child of this process, so that a hung driver call can't hang the command.
    #[default]
    Local,
    /// A process here for each node.
    Direct(Arc<Remote>),
    FanOut(Arc<FanOut>),
}

/// What reports call this machine.
pub fn local_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Launcher {
    pub(crate) async fn open(&self, node: &str) -> Result<Line, Loss> {
        match self {
            Self::Local => {
                let mut command = Command::new(std::env::current_exe().unwrap_or_else(|_| "/proc/self/exe".into()));
                command.arg(Program::Agent.command());
                let explain = |errors: &str| {
                    let reason = last_line(errors).unwrap_or("the agent exited with no error message");
                    Loss::new(LossCause::DidNotStart, reason)
                };
                Line::spawn(command, None, LOCAL_START_TIMEOUT, explain).await
            }
            Self::Direct(remote) => remote.log_in(node, Program::Agent).await,
            Self::FanOut(fan_out) => fan_out.open(node).await,
        }
    }

    /// How many agents to start at once. A fan-out keeps its own limits.
    pub fn starts_at_once(&self) -> usize {
        if let Self::FanOut(_) = self { usize::MAX } else { LOGINS_AT_ONCE }
    }

    /// What Slurm said, if it has ended the job of a step that all agents share.
    pub(crate) async fn cancellation(&self) -> Option<String> {
        if let Self::FanOut(fan_out) = self { fan_out.step()?.cancellation().await } else { None }
    }

    pub(crate) async fn eviction(&self, node: &str) -> Option<Loss> {
        let remote = match self {
            Self::Local => return None,
            Self::Direct(remote) => remote,
            Self::FanOut(fan_out) => &fan_out.remote,
        };
        remote.transport.eviction(node).await
    }

    /// The nodes that got a process of their own since their relay or door failed, each with that failure.
    pub fn detours(&self) -> Vec<(String, Loss)> {
        if let Self::FanOut(fan_out) = self { fan_out.detours() } else { Vec::new() }
    }

    /// Call it once the agents have ended.
    pub async fn stop(&self) {
        if let Self::FanOut(fan_out) = self {
            fan_out.stop().await;
        }
    }
}

pub(crate) fn last_line(errors: &str) -> Option<&str> {
    errors.lines().map(str::trim).rfind(|line| !line.is_empty())
}
