//! The relay: it opens lines to other nodes' agents, and carries them all over its own standard input and output.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread;

use railcheck_model::{Loss, LossCause};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::timeout;

use super::door::Door;
use crate::AgentImage;
use crate::bootstrap::Program;
use crate::launcher::{Remote, Ssh};
use crate::line::Line;
use crate::protocol::{Envelope, MARK, ORPHAN_TIMEOUT, VERSION};

/// Logins and copies under way at once. The node has its own agent's work to do too.
static LOGINS: Semaphore = Semaphore::const_new(16);

/// The last stretch to an agent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Hop {
    Login(String),
    Door(Door),
}

/// An envelope's job is the number of a line.
#[derive(Serialize, Deserialize)]
pub(super) enum Down {
    Ping,
    /// It comes before any `Hop::Login`.
    UseSsh {
        ssh: Ssh,
        agent_dir: Option<String>,
    },
    Open(Hop),
    Text(String),
    CloseInput,
    Kill,
    Exit,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Up {
    Pong,
    Opened,
    Failed(Loss),
    Text(String),
    /// With the end of standard error.
    Ended(String),
}

/// Like an agent, it ends when its input closes or falls silent. Its lines end with it.
pub fn serve() -> io::Result<()> {
    crate::raise_file_limit();
    let (sender, lines) = mpsc::unbounded_channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    writeln!(io::stdout(), "{MARK}ready {VERSION}")?;
    super::runtime()?.block_on(obey(lines))
}

async fn obey(mut lines: UnboundedReceiver<String>) -> io::Result<()> {
    let mut remote = None;
    let mut children: HashMap<u64, UnboundedSender<Down>> = HashMap::new();
    while let Ok(Some(line)) = timeout(ORPHAN_TIMEOUT, lines.recv()).await {
        let Envelope { job, body } = serde_json::from_str(&line)?;
        match body {
            Down::Ping => say(job, Up::Pong),
            Down::UseSsh { ssh, agent_dir } => {
                let (transport, own_image) = (Box::new(ssh), AgentImage::of_this_program()?);
                remote = Some(Arc::new(Remote { transport, own_image, other_images: Vec::new(), agent_dir }));
            }
            Down::Open(hop) => {
                let ((sender, orders), remote) = (mpsc::unbounded_channel(), remote.clone());
                children.insert(job, sender);
                tokio::spawn(async move {
                    match open(hop, remote).await {
                        Ok(line) => carry(job, line, orders).await,
                        Err(loss) => say(job, Up::Failed(loss)),
                    }
                });
            }
            Down::Text(_) | Down::CloseInput => drop(children.get(&job).map(|child| child.send(body))),
            Down::Kill => drop(children.remove(&job)),
            Down::Exit => break,
        }
    }
    Ok(())
}

async fn open(hop: Hop, remote: Option<Arc<Remote>>) -> Result<Line, Loss> {
    match (hop, remote) {
        (Hop::Door(door), _) => door.enter(Program::Agent).await,
        (Hop::Login(node), Some(remote)) => {
            let _turn = LOGINS.acquire().await;
            remote.log_in(&node, Program::Agent).await
        }
        (Hop::Login(_), None) => Err(Loss::new(LossCause::Protocol, "the relay was not told how to log in")),
    }
}

async fn carry(job: u64, line: Line, mut orders: UnboundedReceiver<Down>) {
    say(job, Up::Opened);
    let (mut input, mut output) = (Some(line.input), line.output);
    loop {
        tokio::select! {
            order = orders.recv() => match order {
                Some(Down::Text(text)) => drop(input.as_ref().map(|input| input.send(text))),
                Some(_) => input = None,
                None => return,
            },
            text = output.recv() => match text {
                Some(text) => say(job, Up::Text(text)),
                None => return say(job, Up::Ended(line.errors.await.unwrap_or_default())),
            },
        }
    }
}

fn say(job: u64, body: Up) {
    // If the coordinator has gone, the input closes too.
    let _ = io::stdout().write_all(format!("{MARK}{}", Envelope { job, body }.line()).as_bytes());
}
