//! The coordinator's line to one agent.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use railcheck_collect::Counters;
use railcheck_model::{GpuUse, Host, Loss, LossCause, Scope, Traffic};
use railcheck_rules::Edit;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::Instrument;

use crate::bootstrap::{Cached, NoGreeting, greet, next_marked};
use crate::launcher::last_line;
use crate::protocol::{Envelope, ORPHAN_EXIT_STATUS, Order, PING_INTERVAL, Reply, Watched};
use crate::repair::{Change, Way};
use crate::{Launcher, log};

/// Pings are counted rather than seconds, so that a coordinator that was itself paused blames nobody.
const MAX_UNANSWERED_PINGS: u32 = 15;
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const KEPT_ERROR_BYTES: usize = 4096;
const EXITED: &str = "the agent exited immediately";
/// More than any job replies.
const MAX_REPLIES: usize = 8;

pub struct Node {
    orders: UnboundedSender<Envelope<Order>>,
    state: Shared,
    pump: JoinHandle<()>,
}

struct State {
    /// Marks events in the log with the node's name.
    span: tracing::Span,
    last_job: u64,
    jobs: HashMap<u64, Sender<Reply>>,
    loss: Option<Loss>,
    errors: Vec<u8>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn new() -> Self {
        let span = tracing::Span::current();
        Self(Arc::new(Mutex::new(State { span, last_job: 0, jobs: HashMap::new(), loss: None, errors: Vec::new() })))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends every wait for this node. The first reason stands.
    fn lose(&self, loss: Loss) -> Loss {
        let mut state = self.lock();
        state.jobs.clear();
        if state.loss.is_none() {
            tracing::warn!(parent: &state.span, "lost ({}): {}", loss.cause, loss.detail);
        }
        state.loss.get_or_insert(loss).clone()
    }

    /// The end of standard error, once the process has had a moment to finish it.
    async fn errors(&self, drain: JoinHandle<()>) -> String {
        let _ = timeout(Duration::from_secs(1), drain).await;
        String::from_utf8_lossy(&self.lock().errors).into_owned()
    }
}

impl Node {
    pub async fn start(launcher: &Launcher, name: &str) -> Result<Self, Loss> {
        // At this level the span marks events under any filter.
        let span = tracing::error_span!("node", node = name);
        let mut images = launcher.images().iter().peekable();
        let (mut image, mut cached) = (images.next(), Cached::Trust);
        loop {
            match Self::start_with(launcher, name, image, cached).instrument(span.clone()).await {
                Ok(node) => return Ok(node),
                Err(loss) if loss.cause == LossCause::OtherArchitecture && images.peek().is_some() => {
                    image = images.next()
                }
                Err(loss) if loss.detail.starts_with(EXITED) && image.is_some() && cached == Cached::Trust => {
                    cached = Cached::Replace
                }
                Err(loss) => {
                    tracing::warn!(node = name, "no agent ({}): {}", loss.cause, loss.detail);
                    return Err(loss);
                }
            }
        }
    }

    async fn start_with(
        launcher: &Launcher,
        name: &str,
        image: Option<&crate::AgentImage>,
        cached: Cached,
    ) -> Result<Self, Loss> {
        let mut command = launcher.command(name, image, cached)?;
        // In a group of its own, Ctrl-C does not reach it, so it can't be taken for a node that died.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let program = command.as_std().get_program().display().to_string();
        let not_run =
            |reason: String| Loss::new(LossCause::DidNotStart, format!("{program} could not be run here: {reason}"));
        log::command(command.as_std());
        let mut child = command.spawn().map_err(|error| not_run(error.to_string()))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut input, output), errors) = pipes.ok_or_else(|| not_run("it has no pipes".to_owned()))?;
        let state = Shared::new();
        let mut output = BufReader::new(output);
        let drain = tokio::spawn(keep_tail(errors, state.clone()).in_current_span());
        match greet(&mut input, &mut output, image, launcher.login_timeout()).await {
            Ok(()) => {
                let (orders, queue) = mpsc::unbounded_channel();
                if let Some(filter) = log::filter() {
                    // The queue is open: its other end is right here.
                    let _ = orders.send(Envelope { job: 0, body: Order::Log(filter) });
                }
                let pump = pump(name.to_owned(), child, input, output, queue, state.clone(), drain);
                Ok(Self { orders, state, pump: tokio::spawn(pump.in_current_span()) })
            }
            Err(NoGreeting::Known(loss)) => Err(loss),
            Err(NoGreeting::Closed { logged_in: false }) => Err(launcher.explain(&state.errors(drain).await)),
            Err(NoGreeting::Closed { logged_in: true }) => {
                Err(Loss::new(LossCause::DidNotStart, with_last_line(EXITED, &state.errors(drain).await)))
            }
            Err(NoGreeting::TimedOut { logged_in }) => {
                let login = format!("the login did not finish in {} s", launcher.login_timeout().as_secs());
                let copy = "copying or starting the agent stalled; a file system may be hung".to_owned();
                Err(Loss::new(LossCause::DidNotStart, if logged_in { copy } else { login }))
            }
        }
    }

    pub fn loss(&self) -> Option<Loss> {
        self.state.lock().loss.clone()
    }

    pub async fn inventory(&self, scope: &Scope) -> Result<Host, Loss> {
        match self.query(Order::Inventory(scope.clone())).await {
            Some(Reply::Host(host)) => Ok(*host),
            _ => Err(self.give_up("its configuration")),
        }
    }

    /// What the adapters and the GPUs are doing.
    pub async fn traffic(&self, window: Duration) -> Result<(Vec<Traffic>, GpuUse), Loss> {
        match self.query(Order::Traffic(window)).await {
            Some(Reply::Traffic(traffic, gpus)) => Ok((traffic, gpus)),
            _ => Err(self.give_up("its counters")),
        }
    }

    /// For each adapter in turn.
    pub async fn counters(&self, adapters: Vec<Watched>) -> Result<Vec<Counters>, Loss> {
        match self.query(Order::Counters(adapters)).await {
            Some(Reply::Counters(counters)) => Ok(counters),
            _ => Err(self.give_up("its counters")),
        }
    }

    pub async fn snapshot(&self, patterns: &[&str]) -> Result<BTreeMap<String, String>, Loss> {
        match self.query(Order::Snapshot(patterns.iter().map(|pattern| (*pattern).to_owned()).collect())).await {
            Some(Reply::Snapshot(files)) => Ok(files),
            _ => Err(self.give_up("its counters")),
        }
    }

    pub async fn sample_job(
        &self,
        query: &railcheck_model::JobQuery,
    ) -> Result<railcheck_collect::job::JobSample, Loss> {
        let limit = query.window().duration() + QUERY_TIMEOUT;
        match timeout(limit, self.job(Order::SampleJob(query.clone())).reply()).await {
            Ok(Some(Reply::JobSample(sample))) => Ok(sample),
            _ => Err(self.give_up("its processes")),
        }
    }

    pub fn watch(&self, order: crate::WatchOrder) {
        self.job(Order::Watch(order));
    }

    pub fn probe(&self, plans: Vec<railcheck_bench::mesh::ProbePlan>) {
        self.job(Order::Probe(plans));
    }

    /// This confirms the samples up to that uptime.
    pub async fn samples_after(&self, uptime: i64) -> Result<railcheck_model::Batch, Loss> {
        match self.query(Order::Samples(uptime)).await {
            Some(Reply::Samples(batch)) => Ok(batch),
            _ => Err(self.give_up("its samples")),
        }
    }

    pub async fn prepare(&self, edits: &[Edit]) -> Result<Vec<Result<Change, String>>, Loss> {
        match self.query(Order::Prepare(edits.to_vec())).await {
            Some(Reply::Prepared(changes)) if changes.len() == edits.len() => Ok(changes),
            _ => Err(self.give_up("its settings")),
        }
    }

    pub async fn set(&self, changes: &[Change], way: Way) -> Result<Vec<Result<(), String>>, Loss> {
        match self.query(Order::Set(changes.to_vec(), way)).await {
            Some(Reply::Set(outcomes)) if outcomes.len() == changes.len() => Ok(outcomes),
            _ => Err(self.give_up("the outcome of its changes")),
        }
    }

    async fn query(&self, order: Order) -> Option<Reply> {
        timeout(QUERY_TIMEOUT, self.job(order).reply()).await.ok().flatten()
    }

    fn give_up(&self, what: &str) -> Loss {
        self.state
            .lose(Loss::new(LossCause::Silent, format!("reading {what} timed out after {} s", QUERY_TIMEOUT.as_secs())))
    }

    pub(crate) fn job(&self, first: Order) -> Job<'_> {
        let (sender, replies) = mpsc::channel(MAX_REPLIES);
        let mut state = self.state.lock();
        state.last_job += 1;
        let job = Job { node: self, id: state.last_job, replies };
        if state.loss.is_none() {
            state.jobs.insert(job.id, sender);
            job.send(first);
        }
        job
    }

    /// Closes the pipe, which ends the agent, and waits for that.
    pub async fn stop(self) {
        drop(self.orders);
        let _ = self.pump.await;
    }
}

pub(crate) struct Job<'a> {
    pub node: &'a Node,
    id: u64,
    replies: Receiver<Reply>,
}

impl Job<'_> {
    pub(crate) fn send(&self, body: Order) {
        // If the node is gone, `reply` says so.
        let _ = self.node.orders.send(Envelope { job: self.id, body });
    }

    /// None once the node is lost.
    pub(crate) async fn reply(&mut self) -> Option<Reply> {
        self.replies.recv().await
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.node.state.lock().jobs.remove(&self.id);
    }
}

/// Carries orders and replies until the node is stopped or lost. The child is killed, if need be, as it is dropped.
async fn pump(
    name: String,
    mut child: Child,
    mut input: ChildStdin,
    mut output: BufReader<ChildStdout>,
    mut queue: UnboundedReceiver<Envelope<Order>>,
    state: Shared,
    drain: JoinHandle<()>,
) {
    let unanswered = AtomicU32::new(0);
    let ending = tokio::select! {
        ending = write_orders(&mut input, &mut queue, &unanswered) => ending,
        ending = read_replies(&name, &mut output, &state, &unanswered) => Some(ending),
    };
    drop(input);
    match ending {
        None => match timeout(EXIT_TIMEOUT, child.wait()).await {
            Ok(Ok(status)) => tracing::debug!("stopped: {status}"),
            _ => tracing::debug!("it did not stop in {} s, and is killed", EXIT_TIMEOUT.as_secs()),
        },
        Some(loss) if loss.cause == LossCause::Ended => {
            let errors = state.errors(drain).await;
            // Slurm's words when a job is cancelled, preempted or out of time.
            let cancelled = errors.lines().find(|line| line.contains(" CANCELLED AT ") && !line.contains("NODE FAIL"));
            state.lose(match cancelled {
                Some(line) => Loss::new(LossCause::JobEnded, line.trim()),
                None => Loss { detail: with_last_line(&loss.detail, &errors), ..loss },
            });
        }
        Some(loss) => drop(state.lose(loss)),
    }
}

/// None when the node was stopped on purpose.
async fn write_orders(
    input: &mut ChildStdin,
    queue: &mut UnboundedReceiver<Envelope<Order>>,
    unanswered: &AtomicU32,
) -> Option<Loss> {
    let mut pings = interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let silence = PING_INTERVAL * MAX_UNANSWERED_PINGS;
    loop {
        let order = tokio::select! {
            order = queue.recv() => order?,
            _ = pings.tick() => match unanswered.fetch_add(1, Ordering::Relaxed) {
                ..MAX_UNANSWERED_PINGS => Envelope { job: 0, body: Order::Ping },
                _ => break,
            },
        };
        match order.body {
            Order::Ping => tracing::trace!("sent ping"),
            Order::Samples(_) => {
                // Its reply does the work of a ping, which saves a large watch half of its messages.
                pings.reset_after(2 * PING_INTERVAL);
                tracing::trace!("asked for samples");
            }
            _ => tracing::debug!(job = order.job, "sent {}", log::message(&order.body)),
        }
        // A closed pipe is left to the reader, which may yet learn why it closed.
        if timeout(silence, input.write_all(order.line().as_bytes())).await.is_err() {
            break;
        }
    }
    Some(Loss::new(LossCause::Silent, format!("no answer from its agent for {} s", silence.as_secs())))
}

async fn read_replies(name: &str, output: &mut BufReader<ChildStdout>, state: &Shared, unanswered: &AtomicU32) -> Loss {
    while let Some(line) = next_marked(output).await {
        match line.strip_prefix("exited ").map(str::parse::<i32>) {
            Some(Ok(ORPHAN_EXIT_STATUS)) => {
                return Loss::new(LossCause::Protocol, "its agent exited while this command was paused");
            }
            Some(Ok(status @ 129..)) => {
                return Loss::new(LossCause::Ended, format!("its agent was killed by signal {}", status - 128));
            }
            Some(_) => {
                tracing::debug!("the agent {line}");
                break;
            }
            None => {}
        }
        let Envelope { job, body } = match serde_json::from_str(&line) {
            Ok(envelope) => envelope,
            Err(error) => {
                // The line itself may be a damaged message with a secret in it.
                tracing::warn!("a line of {} bytes breaks the protocol at column {}", line.len(), error.column());
                return Loss::new(LossCause::Protocol, "its agent sent a malformed message");
            }
        };
        unanswered.store(0, Ordering::Relaxed);
        // A node that floods the pipe must not starve the others.
        tokio::task::yield_now().await;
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
            let _ = replies.try_send(body);
        }
    }
    Loss::new(LossCause::Ended, "the connection to its agent closed")
}

/// Drains standard error all the time, since a full pipe would block the launcher.
async fn keep_tail(mut errors: ChildStderr, state: Shared) {
    let mut chunk = [0; 1024];
    let mut lines = log::Lines::new("stderr");
    while let Ok(count @ 1..) = errors.read(&mut chunk).await {
        lines.add(&chunk[..count]);
        let kept = &mut state.lock().errors;
        kept.extend_from_slice(&chunk[..count]);
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
    }
}

fn with_last_line(text: &str, errors: &str) -> String {
    match last_line(errors) {
        Some(line) => format!("{text}; last message: {line}"),
        None => text.to_owned(),
    }
}
