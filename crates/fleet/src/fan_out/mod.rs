//! Reaching many nodes with few processes here: through relays, and through the doors of one Slurm step or DaemonSet.
//!
//! Each of these is only a short cut. Whatever can't be reached that way gets a login of its own, and only that login's
//! failure counts against a node.

pub mod door;
pub mod relay;
mod relayed;
pub mod source;

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::{io, thread};

use futures_util::future::join_all;
use railcheck_model::{Loss, LossCause};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Semaphore, oneshot};

use crate::bootstrap::Program;
use crate::launcher::{LOGINS_AT_ONCE, Remote, Ssh, Step};
use crate::line::Line;
use door::Door;
use relay::Hop;
use relayed::Relay;

/// How many nodes of a group are tried as its relay. The others wait meanwhile, and a whole rack may be down.
const RELAY_TRIES: usize = 2;

pub enum Way {
    Ssh(Ssh),
    Step(Box<Step>),
    /// By node. This machine may lie outside the cluster, so only relays go to these doors.
    Pods(HashMap<String, Door>),
}

pub struct FanOut {
    pub(crate) remote: Remote,
    way: Way,
    /// The group of each node that has not been started yet.
    unstarted: std::sync::Mutex<HashMap<String, usize>>,
    /// Empty if no relays are wanted.
    groups: Vec<Mutex<Group>>,
    logins: Semaphore,
    /// The nodes that only a login of their own reached, and why their short cut failed.
    detours: std::sync::Mutex<Vec<(String, Loss)>>,
}

#[derive(Default)]
struct Group {
    relay: Option<Arc<Relay>>,
    tries: usize,
}

/// This machine and each relay then have about as many lines. `fewest` spares small clusters a relay for a few nodes.
fn group_size(nodes: usize, fewest: usize) -> usize {
    nodes.div_ceil(nodes.div_ceil(nodes.isqrt().max(fewest).max(1)).max(1)).max(1)
}

impl FanOut {
    /// Neighbours in the list share a relay, in groups of about `smallest_group` or more. None means no relays.
    pub fn new(remote: Remote, way: Way, nodes: &[String], smallest_group: Option<usize>) -> Self {
        let size = group_size(nodes.len(), smallest_group.unwrap_or(1));
        let unstarted: HashMap<String, usize> =
            nodes.iter().enumerate().map(|(place, node)| (node.clone(), place / size)).collect();
        let groups = smallest_group.map_or(0, |_| nodes.len().div_ceil(size));
        Self {
            remote,
            way,
            unstarted: unstarted.into(),
            groups: std::iter::repeat_with(Mutex::default).take(groups).collect(),
            logins: Semaphore::new(LOGINS_AT_ONCE),
            detours: Default::default(),
        }
    }

    pub(crate) fn step(&self) -> Option<&Step> {
        if let Way::Step(step) = &self.way { Some(step) } else { None }
    }

    /// Only a node's first agent takes a short cut.
    pub(crate) async fn open(&self, node: &str) -> Result<Line, Loss> {
        let group = self.unstarted.lock().unwrap_or_else(PoisonError::into_inner).remove(node);
        let Some(group) = group else { return self.log_in(node, Program::Agent).await };
        let failure = match self.short_cut(node, group).await {
            Some(Ok(line)) => return Ok(line),
            failed => failed.and_then(Result::err),
        };
        let line = self.log_in(node, Program::Agent).await?;
        self.detours.lock().unwrap_or_else(PoisonError::into_inner).extend(failure.map(|loss| (node.to_owned(), loss)));
        Ok(line)
    }

    pub(crate) fn detours(&self) -> Vec<(String, Loss)> {
        self.detours.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn log_in(&self, node: &str, program: Program) -> Result<Line, Loss> {
        let _turn = self.logins.acquire().await;
        self.remote.log_in(node, program).await
    }

    /// None if it has none to try.
    async fn short_cut(&self, node: &str, group: usize) -> Option<Result<Line, Loss>> {
        let hop = match &self.way {
            Way::Ssh(_) => Some(Hop::Login(node.to_owned())),
            Way::Step(step) => step.door(node).cloned().map(Hop::Door),
            Way::Pods(doors) => doors.get(node).cloned().map(Hop::Door),
        };
        let Some(hop) = hop else {
            return Some(Err(Loss::new(LossCause::DidNotStart, "the shared step or DaemonSet did not start there")));
        };
        let mut outcome = None;
        if let Some(relay) = self.relay_for(node, group).await.filter(|relay| relay.node != node) {
            let failed = |loss: &Loss| tracing::info!("the relay on {} did not reach it: {}", relay.node, loss.detail);
            outcome = Some(relay.open(hop).await.inspect_err(failed));
        }
        match (outcome, self.step().and_then(|step| step.door(node))) {
            (None | Some(Err(_)), Some(door)) => {
                Some(door.enter(Program::Agent).await.inspect_err(|loss| tracing::info!("{}", loss.detail)))
            }
            (outcome, _) => outcome,
        }
    }

    /// The first node of a group to ask becomes its relay.
    async fn relay_for(&self, node: &str, group: usize) -> Option<Arc<Relay>> {
        let mut group = self.groups.get(group)?.lock().await;
        if group.relay.is_none() && group.tries < RELAY_TRIES {
            group.tries += 1;
            let line = match self.step().and_then(|step| step.door(node)) {
                None => self.log_in(node, Program::Relay).await,
                Some(door) => door.enter(Program::Relay).await,
            };
            let ssh = if let Way::Ssh(ssh) = &self.way { Some(ssh) } else { None };
            match line {
                Ok(line) => group.relay = Some(Arc::new(Relay::new(node, line, ssh, &self.remote.agent_dir))),
                Err(loss) => tracing::info!("it can't be a relay: {}", loss.detail),
            }
        }
        group.relay.clone()
    }

    pub(crate) async fn stop(&self) {
        let relays = self.groups.iter().filter_map(|group| group.try_lock().ok()?.relay.take());
        join_all(relays.map(async |relay| relay.stop().await).collect::<Vec<_>>()).await;
        if let Some(step) = self.step() {
            step.end().await;
        }
    }
}

/// For a relay, a door or the source.
fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// It reads on a thread of its own, since the runtime would wait for one of its own threads before it ends.
async fn input_closed() {
    let (closing, closed) = oneshot::channel();
    thread::spawn(move || closing.send(io::copy(&mut io::stdin(), &mut io::sink())));
    // An input that fails has closed too.
    let _ = closed.await;
}

#[cfg(test)]
mod tests {
    #[test]
    fn groups_are_even_and_grow_with_the_root_of_the_nodes() {
        let sizes = [0, 65, 200, 1024, 4096, 65_536].map(|nodes| super::group_size(nodes, 32));
        assert_eq!(sizes, [1, 22, 29, 32, 64, 256]);
    }
}
