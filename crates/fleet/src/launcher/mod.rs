//! The ways to start an agent. Each runs the same start-up script on a node, and gives a pipe to it.

mod helper;
mod kubernetes;
mod pod;
mod slurm;
mod ssh;

use std::time::Duration;

use railcheck_model::{Loss, LossCause};
use tokio::process::Command;

use crate::AgentImage;
use crate::bootstrap::Cached;
pub use helper::{LaunchError, Lease};
pub use kubernetes::{Kubernetes, KubernetesSettings};
pub use pod::PodRun;
pub use slurm::{Slurm, SlurmSettings};
pub use ssh::{Ssh, SshSettings};

pub trait Transport: Send + Sync {
    /// Runs `script` in a shell on the node. An error means that the node is known to be out of reach.
    fn command(&self, node: &str, script: &str) -> Result<Command, Loss>;
    /// Until the script's first word.
    fn login_timeout(&self) -> Duration;
    /// Why the command ended before that word, from its standard error.
    fn explain(&self, errors: &str) -> Loss;
}

pub enum Launcher {
    /// A child of this process, so that a hung driver call can't hang the command.
    Local,
    Remote {
        transport: Box<dyn Transport>,
        /// This program first, and then those for other architectures.
        images: Vec<AgentImage>,
        agent_dir: Option<String>,
    },
}

/// What reports call this machine.
pub fn local_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Launcher {
    pub(crate) fn command(&self, node: &str, image: Option<&AgentImage>, cached: Cached) -> Result<Command, Loss> {
        match (self, image) {
            (Self::Remote { transport, agent_dir, .. }, Some(image)) => {
                transport.command(node, &image.command(agent_dir.as_deref(), cached))
            }
            _ => {
                let mut command = Command::new(std::env::current_exe().unwrap_or_else(|_| "/proc/self/exe".into()));
                command.arg("agent");
                Ok(command)
            }
        }
    }

    pub(crate) fn images(&self) -> &[AgentImage] {
        match self {
            Self::Local => &[],
            Self::Remote { images, .. } => images,
        }
    }

    pub(crate) fn login_timeout(&self) -> Duration {
        match self {
            Self::Local => Duration::from_secs(30),
            Self::Remote { transport, .. } => transport.login_timeout(),
        }
    }

    pub(crate) fn explain(&self, errors: &str) -> Loss {
        match self {
            Self::Local => {
                Loss::new(LossCause::DidNotStart, last_line(errors).unwrap_or("the agent exited with no error message"))
            }
            Self::Remote { transport, .. } => transport.explain(errors),
        }
    }
}

pub(crate) fn last_line(errors: &str) -> Option<&str> {
    errors.lines().map(str::trim).rfind(|line| !line.is_empty())
}
