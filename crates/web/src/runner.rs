//! Carrying out a queued run. Each has a thread, so it outlives the page that started it.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use railcheck_engine::{EngineError, Progress, Ticket};
use railcheck_model::{Category, Evidence, Request};
use tokio::sync::watch;

use crate::console::Console;
use crate::problem::{BUG, Problem};
use crate::queue::{State, Status};

/// What a run has so far is stored with each stage, and this often; but never for over a tenth of the time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
const CHECKPOINT_SHARE: u32 = 10;

struct LastCheckpoint {
    category: Option<Category>,
    next_due: Instant,
}

/// The nodes whose links or GPUs a request may load. Pods that a selector finds go by that selector.
fn nodes_of(request: &Request) -> BTreeSet<String> {
    let without_user = |node: &String| node.rsplit('@').next().unwrap_or(node).to_owned();
    match request {
        Request::Cluster(cluster) if !cluster.nodes.is_empty() => cluster.nodes.iter().map(without_user).collect(),
        Request::Cluster(cluster) => [cluster.pods.selector.clone().unwrap_or_else(railcheck_fleet::local_name)].into(),
        Request::Fabric(_) => ["the fabric".to_owned()].into(),
        _ => BTreeSet::new(),
    }
}

impl Console {
    /// The request must be complete, and permitted.
    pub(crate) fn submit(self: &Arc<Self>, request: Request) -> Result<Status, Problem> {
        let ticket = Ticket::new();
        let status = Status {
            id: ticket.id.clone(),
            state: State::Waiting,
            command: request.command(),
            target: request.target(),
            started: ticket.started,
            message: "starting".to_owned(),
            categories: if let Request::Cluster(cluster) = &request { cluster.categories() } else { Vec::new() },
            category: None,
        };
        let cancelled = self.queue.add(status.clone(), nodes_of(&request))?;
        let console = self.clone();
        std::thread::spawn(move || {
            match catch_unwind(AssertUnwindSafe(|| console.run_on_this_thread(request, &ticket, cancelled))) {
                Ok(Ok(())) => console.queue.finish(&ticket.id),
                Ok(Err(reason)) => console.queue.fail(&ticket.id, reason),
                Err(_) => console.queue.fail(&ticket.id, BUG.to_owned()),
            }
        });
        Ok(status)
    }

    fn run_on_this_thread(
        &self,
        request: Request,
        ticket: &Ticket,
        cancelled: watch::Receiver<bool>,
    ) -> Result<(), String> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        runtime.block_on(self.wait_and_run(request, ticket, cancelled)).map_err(|error| error.to_string())
    }

    /// The run is in the history from the start, as interrupted, so a crash of the server leaves it marked so.
    async fn wait_and_run(
        &self,
        request: Request,
        ticket: &Ticket,
        mut cancelled: watch::Receiver<bool>,
    ) -> Result<(), EngineError> {
        let id = &ticket.id;
        let categories = self.queue.status(id).map(|status| status.categories).unwrap_or_default();
        let first = categories.first().copied().unwrap_or(Category::Configuration);
        self.checkpoint(&request, ticket, first, Evidence { categories, ..Evidence::new(request.purpose()) })?;
        let mut cancelled = std::pin::pin!(async move {
            let _ = cancelled.wait_for(|is_cancelled| *is_cancelled).await;
        });
        tokio::select! {
            () = self.queue.wait_for_turn(id) => {}
            () = &mut cancelled => return Ok(()),
        }
        // The time in the queue is not part of the run.
        self.run(request, &Ticket { id: id.clone(), ..Ticket::new() }, cancelled).await
    }

    async fn run(
        &self,
        request: Request,
        ticket: &Ticket,
        cancelled: impl Future<Output = ()>,
    ) -> Result<(), EngineError> {
        let id = &ticket.id;
        self.queue.update(id, |status| {
            status.state = State::Running;
            status.started = ticket.started;
        });
        let last = Mutex::new(LastCheckpoint { category: None, next_due: Instant::now() });
        let report = |progress: Progress| match progress {
            Progress::Stage(text) => self.queue.update(id, |status| status.message = text.to_owned()),
            Progress::Gathered(category, evidence) => {
                self.queue.update(id, |status| {
                    status.category = Some(category);
                    status.categories = evidence.categories.clone();
                });
                let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
                let now = Instant::now();
                if last.category != Some(category) || now >= last.next_due {
                    // The run's final write reports a history that can't be written.
                    let _ = self.checkpoint(&request, ticket, category, evidence.clone());
                    last.category = Some(category);
                    last.next_due = Instant::now() + CHECKPOINT_INTERVAL.max(now.elapsed() * CHECKPOINT_SHARE);
                }
            }
            Progress::Output(_) | Progress::Watching(_) | Progress::Incident(_) | Progress::Warning(_) => {}
        };
        match self.engine.run(request.clone(), ticket, &report, cancelled).await {
            Ok(run) => self.engine.save(&run),
            Err(error) => {
                self.engine.with_history(|history| history.delete(id))?;
                Err(error)
            }
        }
    }

    /// Stores what a run has so far, as interrupted in this category.
    fn checkpoint(
        &self,
        request: &Request,
        ticket: &Ticket,
        category: Category,
        evidence: Evidence,
    ) -> Result<(), EngineError> {
        let evidence = Evidence { interrupted: Some(category), ..evidence };
        self.engine.save(&self.engine.conclude(request.clone(), evidence, ticket))
    }
}
