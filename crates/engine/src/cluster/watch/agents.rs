//! Starting a node's agent, and starting it again whenever it is lost.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use railcheck_fleet::launcher::LOGINS_AT_ONCE;
use railcheck_fleet::{Launcher, Node, WatchOrder};
use railcheck_model::{Loss, LossCause};
use tokio::sync::{Semaphore, watch};

use super::LiveWatch;
use super::probes::{self, Probes};
use crate::Ticket;

/// A node that has only just gone is tried often, so that its return is timed well.
const EAGER_FOR: Duration = Duration::from_secs(600);

pub(super) struct Agents<'a> {
    launcher: &'a Launcher,
    live: &'a LiveWatch,
    probes: &'a Mutex<Probes<'a>>,
    ticket: &'a Ticket,
    interval: Duration,
    /// Nodes that don't answer hold a login for long, so they have their own, and can't keep the others waiting.
    logins: [Semaphore; 2],
    is_over: watch::Sender<bool>,
}

impl<'a> Agents<'a> {
    pub(super) fn new(
        launcher: &'a Launcher,
        live: &'a LiveWatch,
        probes: &'a Mutex<Probes<'a>>,
        ticket: &'a Ticket,
        interval: Duration,
    ) -> Self {
        let logins = [LOGINS_AT_ONCE; 2].map(Semaphore::new);
        Self { launcher, live, probes, ticket, interval, logins, is_over: watch::Sender::new(false) }
    }

    pub(super) fn stop(&self) {
        self.is_over.send_replace(true);
    }

    /// Returns once the watch is over and the agent has ended.
    pub(super) async fn follow(&self, place: usize, name: &str) {
        let mut agent = None;
        let mut is_over = self.is_over.subscribe();
        tokio::select! {
            () = self.keep_starting(place, name, &mut agent) => {}
            _ = is_over.changed() => {}
        }
        if let Some(agent) = agent {
            agent.stop().await;
        }
    }

    async fn keep_starting(&self, place: usize, name: &str, agent: &mut Option<Node>) {
        let (mut lost_at, mut has_failed) = (Instant::now(), false);
        loop {
            let login = self.logins[usize::from(has_failed)].acquire().await;
            let started = Node::start(self.launcher, name).await;
            drop(login);
            has_failed = started.is_err();
            let loss = match started {
                Ok(node) => {
                    let loss = self.take_samples(place, name, agent.insert(node)).await;
                    (*agent, lost_at) = (None, Instant::now());
                    loss
                }
                Err(loss) => loss,
            };
            if loss.cause == LossCause::JobEnded {
                return;
            }
            let pause = pause_after(&loss, lost_at.elapsed());
            self.live.lock().lose(place, loss, !has_failed);
            tokio::time::sleep(pause).await;
        }
    }

    async fn take_samples(&self, place: usize, name: &str, node: &Node) -> Loss {
        node.watch(WatchOrder { name: format!("{} {name}", self.ticket.id), interval: self.interval, lingers: true });
        let (mut confirmed, mut plans_version) = (0, 0);
        loop {
            if let Some(plans) = probes::lock(self.probes).plans_after(place, &mut plans_version) {
                node.probe(plans);
            }
            let batch = match node.samples_after(confirmed).await {
                Ok(batch) => batch,
                Err(loss) => return loss,
            };
            confirmed = batch.samples.last().map_or(confirmed, |sample| sample.uptime);
            for inventory in batch.samples.iter().filter_map(|sample| sample.inventory.as_ref()) {
                probes::lock(self.probes).take_host(place, &inventory.host);
            }
            self.live.lock().receive(place, batch, self.live.now());
        }
    }
}

/// Sites ban an address whose logins keep failing.
fn pause_after(loss: &Loss, since_lost: Duration) -> Duration {
    let is_recent = since_lost < EAGER_FOR;
    Duration::from_millis(match loss.cause {
        LossCause::Ended | LossCause::Silent => 200,
        LossCause::NoAnswer | LossCause::ConnectionRefused if is_recent => 700,
        LossCause::DidNotStart | LossCause::NoPod if is_recent => 2000,
        LossCause::NoAnswer | LossCause::ConnectionRefused => 10_000,
        _ if since_lost < Duration::from_secs(1) => 1000,
        _ => 60_000,
    })
}
