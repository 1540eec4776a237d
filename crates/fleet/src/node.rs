//! What the coordinator can ask of one agent.

use std::collections::BTreeMap;
use std::time::Duration;

use railcheck_collect::Counters;
use railcheck_model::{GpuUse, Host, Loss, LossCause, Scope, Traffic};
use railcheck_rules::Edit;
use tokio::sync::mpsc::{self, Receiver, UnboundedSender};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use crate::protocol::{Envelope, Order, Reply, Watched};
use crate::pump::{Shared, pump};
use crate::repair::{Change, Way};
use crate::{Launcher, log};

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
/// More than any job replies.
const MAX_REPLIES: usize = 8;

pub struct Node {
    orders: UnboundedSender<Envelope<Order>>,
    state: Shared,
    pump: JoinHandle<()>,
}

/// Does the work again if one of the nodes got a second agent meanwhile, since the first one's part is then missing.
pub(crate) async fn despite_restarts<T, F: Future<Output = T>>(nodes: &[&Node], work: impl Fn() -> F) -> T {
    let restarts = || nodes.iter().filter(|node| node.state.lock().restart.is_some()).count();
    loop {
        let before = restarts();
        let outcome = work().await;
        if restarts() == before {
            return outcome;
        }
    }
}

impl Node {
    pub async fn start(launcher: &Launcher, name: &str) -> Result<Self, Loss> {
        // At this level the span marks events under any filter.
        let span = tracing::error_span!("node", node = name);
        let opened = launcher.open(name).instrument(span.clone()).await;
        let line =
            opened.inspect_err(|loss| tracing::warn!(node = name, "no agent ({}): {}", loss.cause, loss.detail))?;
        let ((orders, queue), state) = (mpsc::unbounded_channel(), Shared::new(span.clone()));
        if let Some(filter) = log::filter() {
            // The queue is open: its other end is right here.
            let _ = orders.send(Envelope { job: 0, body: Order::Log(filter) });
        }
        let pump = tokio::spawn(pump(launcher.clone(), name.to_owned(), line, queue, state.clone()).instrument(span));
        Ok(Self { orders, state, pump })
    }

    /// Why its agent was started a second time.
    pub fn restart(&self) -> Option<String> {
        self.state.lock().restart.clone()
    }

    pub fn loss(&self) -> Option<Loss> {
        self.state.lock().loss.clone()
    }

    pub async fn inventory(&self, scope: &Scope) -> Result<Host, Loss> {
        match self.query(|| Order::Inventory(scope.clone())).await {
            Some(Reply::Host(host)) => Ok(*host),
            _ => Err(self.give_up("its configuration")),
        }
    }

    /// What the adapters and the GPUs are doing.
    pub async fn traffic(&self, window: Duration) -> Result<(Vec<Traffic>, GpuUse), Loss> {
        match self.query(|| Order::Traffic(window)).await {
            Some(Reply::Traffic(traffic, gpus)) => Ok((traffic, gpus)),
            _ => Err(self.give_up("its counters")),
        }
    }

    /// For each adapter in turn.
    pub async fn counters(&self, adapters: Vec<Watched>) -> Result<Vec<Counters>, Loss> {
        match self.query(|| Order::Counters(adapters.clone())).await {
            Some(Reply::Counters(counters)) => Ok(counters),
            _ => Err(self.give_up("its counters")),
        }
    }

    pub async fn snapshot(&self, patterns: &[&str]) -> Result<BTreeMap<String, String>, Loss> {
        match self.query(|| Order::Snapshot(patterns.iter().map(|pattern| (*pattern).to_owned()).collect())).await {
            Some(Reply::Snapshot(files)) => Ok(files),
            _ => Err(self.give_up("its counters")),
        }
    }

    pub async fn sample_job(
        &self,
        query: &railcheck_model::JobQuery,
    ) -> Result<railcheck_collect::job::JobSample, Loss> {
        let limit = query.window().duration() + QUERY_TIMEOUT;
        match despite_restarts(&[self], || self.ask(Order::SampleJob(query.clone()), limit)).await {
            Some(Reply::JobSample(sample)) => Ok(sample),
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
        match self.query(|| Order::Samples(uptime)).await {
            Some(Reply::Samples(batch)) => Ok(batch),
            _ => Err(self.give_up("its samples")),
        }
    }

    pub async fn prepare(&self, edits: &[Edit]) -> Result<Vec<Result<Change, String>>, Loss> {
        match self.query(|| Order::Prepare(edits.to_vec())).await {
            Some(Reply::Prepared(changes)) if changes.len() == edits.len() => Ok(changes),
            _ => Err(self.give_up("its settings")),
        }
    }

    pub async fn set(&self, changes: &[Change], way: Way) -> Result<Vec<Result<(), String>>, Loss> {
        // It is never repeated, since some of the changes may have been made.
        match self.ask(Order::Set(changes.to_vec(), way), QUERY_TIMEOUT).await {
            Some(Reply::Set(outcomes)) if outcomes.len() == changes.len() => Ok(outcomes),
            _ => Err(self.give_up("the outcome of its changes")),
        }
    }

    async fn query(&self, order: impl Fn() -> Order) -> Option<Reply> {
        despite_restarts(&[self], || self.ask(order(), QUERY_TIMEOUT)).await
    }

    async fn ask(&self, order: Order, limit: Duration) -> Option<Reply> {
        timeout(limit, self.job(order).reply()).await.ok().flatten()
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
    replies: Receiver<Box<Reply>>,
}

impl Job<'_> {
    pub(crate) fn send(&self, body: Order) {
        // If the node is gone, `reply` says so.
        let _ = self.node.orders.send(Envelope { job: self.id, body });
    }

    /// None once the agent is lost.
    pub(crate) async fn reply(&mut self) -> Option<Reply> {
        self.replies.recv().await.map(|reply| *reply)
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.node.state.lock().jobs.remove(&self.id);
    }
}
