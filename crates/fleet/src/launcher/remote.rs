//! Logging in to one node. Each transport runs the same start-up script there.

use std::time::Duration;

use futures_util::future::BoxFuture;
use railcheck_model::{Loss, LossCause};
use tokio::process::Command;

use crate::AgentImage;
use crate::bootstrap::{Cached, Program};
use crate::line::{EXITED, Line};

pub trait Transport: Send + Sync {
    /// Runs `script` in a shell on the node. An error means that the node is known to be out of reach.
    fn command(&self, node: &str, script: &str) -> Result<Command, Loss>;
    /// Until the script's first word.
    fn login_timeout(&self) -> Duration;
    /// Why the command ended before that word, from its standard error.
    fn explain(&self, errors: &str) -> Loss;
    /// Whether the scheduler has taken away the place that the node's agent ran in.
    fn eviction<'a>(&'a self, _node: &'a str) -> BoxFuture<'a, Option<Loss>> {
        Box::pin(async { None })
    }
}

pub struct Remote {
    pub transport: Box<dyn Transport>,
    pub own_image: AgentImage,
    /// For other architectures.
    pub other_images: Vec<AgentImage>,
    pub agent_dir: Option<String>,
}

impl Remote {
    pub(crate) async fn log_in(&self, node: &str, program: Program) -> Result<Line, Loss> {
        let (mut image, mut others, mut cached) = (&self.own_image, self.other_images.iter(), Cached::Trust);
        loop {
            let command = self.transport.command(node, &image.command(self.agent_dir.as_deref(), program, cached))?;
            let explain = |errors: &str| self.transport.explain(errors);
            match Line::spawn(command, Some(image), self.transport.login_timeout(), explain).await {
                Err(loss) if loss.cause == LossCause::OtherArchitecture => image = others.next().ok_or(loss)?,
                Err(loss) if loss.detail.starts_with(EXITED) && cached == Cached::Trust => cached = Cached::Replace,
                opened => return opened,
            }
        }
    }
}
