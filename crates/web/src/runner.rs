//! Carrying out a queued run. Each has a thread, so it outlives the page that started it.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use railcheck_engine::{EngineError, Progress, Run, Ticket};
use railcheck_model::{Category, Evidence, Obstacle, Request};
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

/// Of a run that has not begun.
fn no_evidence(request: &Request) -> (Evidence, Category) {
    let categories = if let Request::Cluster(cluster) = request { cluster.categories() } else { Vec::new() };
    let first = categories.first().copied().unwrap_or(Category::Configuration);
    (Evidence { categories, ..Evidence::new(request.purpose()) }, first)
}

impl Console {
    /// The request must be complete, and permitted. `form` is the address of the form that it came from.
    pub(crate) fn submit(self: &Arc<Self>, request: Request, form: Option<&str>) -> Result<Status, Problem> {
        self.enqueue(request, Ticket::new(), form)
    }

    /// A new run is in the history from now on, as interrupted, so a crash of the server leaves it marked so.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        request: Request,
        ticket: Ticket,
        form: Option<&str>,
    ) -> Result<Status, Problem> {
        let (evidence, first) = no_evidence(&request);
        let status = Status {
            id: ticket.id.clone(),
            state: State::Waiting,
            command: request.command(),
            cluster: if let Request::Cluster(cluster) = &request { cluster.cluster.clone() } else { None },
            target: request.target(),
            started: ticket.started,
            message: "starting".to_owned(),
            categories: evidence.categories.clone(),
            category: None,
        };
        let cancelled = self.queue.add(status.clone(), nodes_of(&request))?;
        if ticket.earlier.is_none() {
            let run = self.engine.conclude(request.clone(), Evidence { interrupted: Some(first), ..evidence }, &ticket);
            self.save(&run, form).inspect_err(|error| self.queue.fail(&ticket.id, error.to_string()))?;
        }
        let console = self.clone();
        std::thread::spawn(move || {
            let run = || console.run_on_this_thread(request.clone(), &ticket, cancelled);
            match catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(BUG.to_owned())) {
                Ok(()) => console.queue.finish(&ticket.id),
                Err(reason) => {
                    if let Err(error) = console.keep_failure(request, &ticket, &reason) {
                        tracing::warn!("the failure of run {} was not stored: {error}", ticket.id);
                    }
                    console.queue.fail(&ticket.id, reason);
                }
            }
        });
        Ok(status)
    }

    pub(crate) fn save(&self, run: &Run, form: Option<&str>) -> Result<(), EngineError> {
        self.engine.save(run)?;
        form.into_iter()
            .try_for_each(|form| self.engine.with_history(|history| history.note_form(&run.report.id, form)))
    }

    /// A run that has read any node stays as it was last stored.
    fn keep_failure(&self, request: Request, ticket: &Ticket, reason: &str) -> Result<(), EngineError> {
        if !self.engine.with_history(|history| history.evidence(&ticket.id))?.hosts.is_empty() {
            return Ok(());
        }
        let (mut evidence, category) = no_evidence(&request);
        let detail = reason.to_owned();
        evidence.obstacles.push(Obstacle {
            node: None,
            device: None,
            category,
            is_lack: true,
            lacks_gpu: false,
            detail,
        });
        self.engine.save(&self.engine.conclude(request, evidence, ticket))?;
        self.engine.with_history(|history| history.note_failure(&ticket.id, reason))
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

    async fn wait_and_run(
        &self,
        request: Request,
        ticket: &Ticket,
        mut cancelled: watch::Receiver<bool>,
    ) -> Result<(), EngineError> {
        let id = &ticket.id;
        let queued = Instant::now();
        let mut cancelled = std::pin::pin!(async move {
            let _ = cancelled.wait_for(|is_cancelled| *is_cancelled).await;
        });
        tokio::select! {
            () = self.queue.wait_for_turn(id) => {}
            () = &mut cancelled => return Ok(()),
        }
        // The time in the queue is not part of the run.
        let started = if ticket.earlier.is_some() { ticket.started } else { Timestamp::now() };
        self.run(request, &Ticket { started, clock: ticket.clock + queued.elapsed(), ..ticket.clone() }, cancelled)
            .await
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
        self.engine.save(&self.engine.run(request, ticket, &report, cancelled).await?)
    }
}
