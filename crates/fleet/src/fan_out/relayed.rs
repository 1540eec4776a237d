//! The coordinator's side of a relay.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use railcheck_model::{Loss, LossCause};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedSender};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use tracing::Instrument;

use super::relay::{Down, Hop, Up};
use crate::launcher::Ssh;
use crate::line::{FarEnd, LINES_AHEAD, Line};
use crate::protocol::{Envelope, MAX_UNANSWERED_PINGS, PING_INTERVAL};

/// For each line by its number. None once the relay has gone, which ends them all.
type Children = Arc<Mutex<Option<Vec<Sender<Up>>>>>;

pub(super) struct Relay {
    pub node: String,
    input: UnboundedSender<String>,
    children: Children,
    /// It closes when the relay has ended.
    running: watch::Receiver<()>,
}

fn lock(children: &Children) -> MutexGuard<'_, Option<Vec<Sender<Up>>>> {
    children.lock().unwrap_or_else(PoisonError::into_inner)
}

fn send(input: &UnboundedSender<String>, job: u64, body: Down) {
    // If the relay has gone, its output says so.
    let _ = input.send(Envelope { job, body }.line());
}

impl Relay {
    pub(super) fn new(node: &str, line: Line, ssh: Option<&Ssh>, agent_dir: &Option<String>) -> Self {
        tracing::info!("it is a relay");
        if let Some(ssh) = ssh {
            send(&line.input, 0, Down::UseSsh { ssh: ssh.clone(), agent_dir: agent_dir.clone() });
        }
        let (children, (is_running, running)) = (Arc::new(Mutex::new(Some(Vec::new()))), watch::channel(()));
        let relay = Self { node: node.to_owned(), input: line.input.clone(), children: children.clone(), running };
        tokio::spawn(sort(line, children, is_running).in_current_span());
        relay
    }

    pub(super) async fn open(&self, hop: Hop) -> Result<Line, Loss> {
        let gone = || Loss::new(LossCause::Ended, "the relay has gone");
        let (sender, mut replies) = mpsc::channel(LINES_AHEAD);
        let job = {
            let mut children = lock(&self.children);
            let children = children.as_mut().ok_or_else(gone)?;
            children.push(sender);
            children.len() as u64 - 1
        };
        send(&self.input, job, Down::Open(hop));
        match replies.recv().await {
            Some(Up::Opened) => {
                tracing::info!("reached through the relay on {}", self.node);
                let (line, far) = Line::new(Some(format!("the relay on {}", self.node)));
                tokio::spawn(carry(job, self.input.clone(), replies, far));
                Ok(line)
            }
            Some(Up::Failed(loss)) => Err(loss),
            _ => Err(gone()),
        }
    }

    pub(super) async fn stop(&self) {
        send(&self.input, 0, Down::Exit);
        let _ = self.running.clone().changed().await;
    }
}

/// Hands each of the relay's messages to its line, until the relay ends, falls silent or breaks the protocol.
async fn sort(mut line: Line, children: Children, _is_running: watch::Sender<()>) {
    let mut pings = interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut unanswered = 0;
    while unanswered <= MAX_UNANSWERED_PINGS {
        tokio::select! {
            text = line.output.recv() => {
                let Some(Envelope { job, body }) = text.and_then(|text| serde_json::from_str(&text).ok()) else { break };
                unanswered = 0;
                let child = lock(&children).as_ref().and_then(|children| children.get(job as usize).cloned());
                if let Some(child) = child.filter(|_| !matches!(body, Up::Pong)) {
                    // Its line may have been dropped.
                    let _ = child.send(body).await;
                }
            }
            _ = pings.tick() => {
                unanswered += 1;
                send(&line.input, 0, Down::Ping);
            }
        }
    }
    *lock(&children) = None;
    tracing::info!("its relay has ended");
    send(&line.input, 0, Down::Exit);
    line.end().await;
}

async fn carry(job: u64, input: UnboundedSender<String>, mut replies: Receiver<Up>, mut far: FarEnd) {
    let write = async {
        while let Some(text) = far.input.recv().await {
            send(&input, job, Down::Text(text));
        }
        send(&input, job, Down::CloseInput);
        far.output.closed().await;
    };
    let read = async {
        loop {
            match replies.recv().await? {
                Up::Text(text) => far.output.send(text).await.ok()?,
                Up::Ended(errors) => return Some(errors),
                _ => return None,
            }
        }
    };
    let errors = tokio::select! {
        () = write => None,
        errors = read => errors,
    };
    send(&input, job, Down::Kill);
    let _ = far.errors.send(errors.unwrap_or_default());
}
