//! Carrying one agent's orders and replies, until it is stopped or lost.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use railcheck_model::{Loss, LossCause};
use tokio::sync::mpsc::{Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio::time::{MissedTickBehavior, interval};

use crate::launcher::is_cancellation;
use crate::line::{Line, with_last_line};
use crate::protocol::{Envelope, MAX_UNANSWERED_PINGS, ORPHAN_EXIT_STATUS, Order, PING_INTERVAL, Reply};
use crate::{Launcher, log};

const CLOSED: &str = "the connection to its agent closed";
/// A ping is due after so many intervals without a reply, or without an order. A busy line needs none.
const QUIET_INTERVALS: u32 = 2;

pub(crate) struct State {
    /// Marks events in the log with the node's name.
    span: tracing::Span,
    pub last_job: u64,
    /// Boxed, since a channel takes room for 32 at once, and a large round has tens of thousands of jobs.
    pub jobs: HashMap<u64, Sender<Box<Reply>>>,
    pub loss: Option<Loss>,
    /// Why it has a second agent.
    pub restart: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub(crate) fn new(span: tracing::Span) -> Self {
        Self(Arc::new(Mutex::new(State { span, last_job: 0, jobs: HashMap::new(), loss: None, restart: None })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends every wait for this node. The first reason stands.
    pub(crate) fn lose(&self, loss: Loss) -> Loss {
        let mut state = self.lock();
        state.jobs.clear();
        if state.loss.is_none() {
            tracing::warn!(parent: &state.span, "lost ({}): {}", loss.cause, loss.detail);
        }
        state.loss.get_or_insert(loss).clone()
    }

    /// Ends the waits for the first agent.
    fn restart(&self, why: String) {
        tracing::warn!("started again: {why}");
        let mut state = self.lock();
        state.jobs.clear();
        state.restart = Some(why);
    }
}

enum Ending {
    Stopped,
    /// The node itself said so, or broke the protocol.
    Exited(Loss),
    /// The fault may lie anywhere on the way.
    Cut(Loss),
}

/// The orders that hold for an agent's whole life, and that a second one needs too. One of each kind.
type Standing = Vec<(Discriminant<Order>, String)>;

pub(crate) async fn pump(
    launcher: Launcher,
    name: String,
    mut line: Line,
    mut queue: UnboundedReceiver<Envelope<Order>>,
    state: Shared,
) {
    let mut standing = Standing::new();
    loop {
        let unanswered = AtomicU32::new(0);
        let ending = tokio::select! {
            ending = write_orders(&line.input, &mut queue, &mut standing, &unanswered) => ending,
            ending = read_replies(&name, &mut line.output, &state, &unanswered) => ending,
        };
        let (loss, through) = match ending {
            Ending::Stopped => return drop(line.end().await),
            Ending::Exited(loss) => (loss, None),
            Ending::Cut(loss) => (loss, line.through.take()),
        };
        let loss = explain(loss, line, &launcher, &name).await;
        let Some(through) = through.filter(|_| !matches!(loss.cause, LossCause::JobEnded | LossCause::NoPod)) else {
            return drop(state.lose(loss));
        };
        // Only a login of its own shows whether the node is at fault.
        let Ok(second) = launcher.open(&name).await else {
            let cancelled = launcher.cancellation().await.map(|words| Loss::new(LossCause::JobEnded, words));
            return drop(state.lose(cancelled.unwrap_or(loss)));
        };
        line = second;
        state.restart(format!("the connection through {through} broke"));
        standing.iter().for_each(|(_, order)| drop(line.input.send(order.clone())));
    }
}

/// Ends the line, and adds what its standard error or the scheduler says.
async fn explain(loss: Loss, line: Line, launcher: &Launcher, name: &str) -> Loss {
    if loss.cause != LossCause::Ended {
        return loss;
    }
    let errors = line.end().await;
    if let Some(words) = errors.lines().find(|line| is_cancellation(line)) {
        return Loss::new(LossCause::JobEnded, words.trim());
    }
    if let Some(eviction) = launcher.eviction(name).await {
        return eviction;
    }
    match launcher.cancellation().await {
        Some(words) => Loss::new(LossCause::JobEnded, words),
        None => Loss { detail: with_last_line(&loss.detail, &errors), ..loss },
    }
}

async fn write_orders(
    input: &UnboundedSender<String>,
    queue: &mut UnboundedReceiver<Envelope<Order>>,
    standing: &mut Standing,
    unanswered: &AtomicU32,
) -> Ending {
    let mut pings = interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut since_order = 0;
    loop {
        let order = tokio::select! {
            order = queue.recv() => match order {
                Some(order) => order,
                None => return Ending::Stopped,
            },
            _ = pings.tick() => {
                since_order += 1;
                match unanswered.fetch_add(1, Ordering::Relaxed) {
                    ..QUIET_INTERVALS if since_order <= QUIET_INTERVALS => continue,
                    ..MAX_UNANSWERED_PINGS => Envelope { job: 0, body: Order::Ping },
                    _ => break,
                }
            }
        };
        since_order = 0;
        match order.body {
            Order::Ping => tracing::trace!("sent ping"),
            Order::Samples(_) => {
                // Its reply does the work of a ping, which saves a large watch half of its messages.
                pings.reset_after(2 * PING_INTERVAL);
                tracing::trace!("asked for samples");
            }
            _ => tracing::debug!(job = order.job, "sent {}", log::message(&order.body)),
        }
        if matches!(order.body, Order::Log(_) | Order::Watch(_) | Order::Probe(_)) {
            standing.retain(|(kind, _)| *kind != discriminant(&order.body));
            standing.push((discriminant(&order.body), order.line()));
        }
        // A closed line is left to the reader, which may yet learn why it closed.
        let _ = input.send(order.line());
    }
    let silence = PING_INTERVAL * MAX_UNANSWERED_PINGS;
    Ending::Cut(Loss::new(LossCause::Silent, format!("no answer from its agent for {} s", silence.as_secs())))
}

async fn read_replies(name: &str, output: &mut Receiver<String>, state: &Shared, unanswered: &AtomicU32) -> Ending {
    while let Some(line) = output.recv().await {
        if let Some(status) = line.strip_prefix("exited ") {
            tracing::debug!("the agent {line}");
            return Ending::Exited(match status.parse::<i32>() {
                Ok(ORPHAN_EXIT_STATUS) => {
                    Loss::new(LossCause::Protocol, "its agent exited while this command was paused")
                }
                Ok(status @ 129..) => {
                    Loss::new(LossCause::Ended, format!("its agent was killed by signal {}", status - 128))
                }
                _ => Loss::new(LossCause::Ended, CLOSED),
            });
        }
        let Envelope { job, body } = match serde_json::from_str(&line) {
            Ok(envelope) => envelope,
            Err(error) => {
                // The line itself may be a damaged message with a secret in it.
                tracing::warn!("a line of {} bytes breaks the protocol at column {}", line.len(), error.column());
                return Ending::Exited(Loss::new(LossCause::Protocol, "its agent sent a malformed message"));
            }
        };
        unanswered.store(0, Ordering::Relaxed);
        match body {
            Reply::Log(record) => {
                log::relay_from_agent(name, record);
                continue;
            }
            Reply::Pong => tracing::trace!("received pong"),
            Reply::Samples(ref batch) => tracing::trace!("received {} samples", batch.samples.len()),
            _ => tracing::debug!(job, "received {}", log::message(&body)),
        }
        // A reply to a job that is over, or one too many, is dropped.
        if let Some(replies) = state.lock().jobs.get(&job) {
            let _ = replies.try_send(Box::new(body));
        }
    }
    Ending::Cut(Loss::new(LossCause::Ended, CLOSED))
}
