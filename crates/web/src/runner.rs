//! Carrying out a queued run. Each has a thread, so it outlives the page that started it.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use railcheck_engine::{EngineError, Progress, Ticket};
use railcheck_model::{Category, Evidence, Request};
use tokio::sync::watch;

use crate::console::Console;
use crate::problem::{BUG, Problem};
use crate::queue::{State, Status};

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
        let nothing_yet = Evidence { categories, interrupted: Some(first), ..Evidence::new(request.purpose()) };
        self.engine.save(&self.engine.conclude(request.clone(), nothing_yet, ticket))?;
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
        let report = |progress: Progress| match progress {
            Progress::Stage(text) => self.queue.update(id, |status| status.message = text.to_owned()),
            Progress::Gathered(category, evidence) => {
                self.queue.update(id, |status| {
                    status.category = Some(category);
                    status.categories = evidence.categories.clone();
                });
            }
            Progress::Output(_) | Progress::Watching(_) | Progress::Incident(_) | Progress::Warning(_) => {}
        };
        match self.engine.run(request, ticket, &report, cancelled).await {
            Ok(run) => self.engine.save(&run),
            Err(error) => {
                self.engine.with_history(|history| history.delete(id))?;
                Err(error)
            }
        }
    }
}
