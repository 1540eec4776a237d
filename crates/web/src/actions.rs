//! What the pages and the API both do with runs. A run's name is its id, the start of that, or "last".

use std::sync::Arc;

use axum::http::StatusCode;
use railcheck_engine::Ticket;
use railcheck_model::{CompareRequest, ExplainRequest, Paste, Report, Request};
use railcheck_options::{Command, Draft, Form};
use railcheck_store::RunSummary;

use crate::console::Console;
use crate::problem::Problem;
use crate::queue::{State, Status};
use crate::values::Values;
use crate::{orders, permit};

impl Console {
    pub(crate) fn report(&self, id: &str) -> Result<Report, Problem> {
        Ok(self.engine.with_history(|history| history.report(id))?)
    }

    pub(crate) fn summary(&self, name: &str) -> Result<RunSummary, Problem> {
        Ok(self.engine.with_history(|history| history.summary(&history.resolve(name)?))?)
    }

    pub(crate) fn stored_request(&self, id: &str) -> Result<Request, Problem> {
        Ok(self.engine.with_history(|history| history.request(id))?)
    }

    pub(crate) fn start(self: &Arc<Self>, form: &Form, values: &Values) -> Result<Status, Problem> {
        self.submit(orders::read(form, values, &self.engine).request?, Some(&orders::form_address(form, values)))
    }

    /// `command` does on the command line what the console may not.
    fn permit(&self, request: Request, command: &str, id: &str) -> Result<Request, Problem> {
        permit::repeat(request, &self.engine).map_err(|why| {
            let message = format!("the console can't repeat this run: {why}. Use `railcheck runs {command} {id}`.");
            Problem::new(StatusCode::FORBIDDEN, message)
        })
    }

    pub(crate) fn rerun(self: &Arc<Self>, name: &str) -> Result<Status, Problem> {
        let RunSummary { id, form, .. } = self.summary(name)?;
        self.submit(self.permit(self.stored_request(&id)?, "rerun", &id)?, form.as_deref())
    }

    pub(crate) fn resume(self: &Arc<Self>, name: &str) -> Result<Status, Problem> {
        let (request, ticket) = self.engine.reopen(name)?;
        self.enqueue(self.permit(request, "resume", &ticket.id)?, ticket, None)
    }

    pub(crate) fn cancel(&self, name: &str) -> Result<Status, Problem> {
        let status = self.status(name)?;
        if !self.queue.cancel(&status.id) && self.status(&status.id)?.is_active() {
            let message = format!("this console did not start run {}; stop it where it runs, with Ctrl-C", status.id);
            return Err(Problem::new(StatusCode::CONFLICT, message));
        }
        Ok(status)
    }

    /// `hardware` has the values of the flags of `explain`.
    pub(crate) fn explain(&self, pastes: Vec<Paste>, hardware: &Values) -> Result<Status, Problem> {
        if pastes.iter().all(|paste| paste.text.trim().is_empty() && paste.binary.is_empty()) {
            return Err(Problem::in_field("text", "paste some output, or choose a file"));
        }
        let mut draft = Draft::default();
        for (flag, _) in Command::Explain.fields() {
            if let Some(value) = hardware.given(flag.name) {
                flag.apply(&mut draft, value).map_err(|reason| Problem::in_field(flag.name, reason.to_string()))?;
            }
        }
        let request = ExplainRequest { pastes, hardware: draft.cluster.hardware, ..ExplainRequest::default() };
        self.run_now(Request::Explain(request), Some(&hardware.address("/explain")))
    }

    pub(crate) fn compare(&self, reference: &str, subject: &str) -> Result<Status, Problem> {
        let resolve = |name: &str| self.engine.with_history(|history| history.resolve_measured(name));
        let (reference, subject) = (resolve(reference)?.into(), resolve(subject)?.into());
        let request = CompareRequest { reference, subject, only_runs: true, ..CompareRequest::default() };
        self.run_now(Request::Compare(request), None)
    }

    /// A request that touches no node needs no place in the queue. Call this from a blocking thread.
    fn run_now(&self, request: Request, form: Option<&str>) -> Result<Status, Problem> {
        let ticket = Ticket::new();
        let running = self.engine.run(request, &ticket, &|_| {}, std::future::pending());
        self.save(&tokio::runtime::Handle::current().block_on(running)?, form)?;
        self.status(&ticket.id)
    }

    pub(crate) fn status(&self, name: &str) -> Result<Status, Problem> {
        // Progress is asked for twice a second, and should not wait for the history's lock.
        if let Some(status) = self.queue.status(name) {
            return Ok(status);
        }
        let id = self.engine.with_history(|history| history.resolve(name))?;
        // A run leaves the queue only after it is stored, so the history is read last.
        self.queue.status(&id).map_or_else(|| Ok(self.status_of(self.summary(&id)?)), Ok)
    }

    /// Of a run that is not in the queue.
    pub(crate) fn status_of(&self, run: RunSummary) -> Status {
        let RunSummary { id, command, cluster, target, started, summary, failure, interrupted, .. } = run;
        let (state, message) = match failure {
            Some(reason) => (State::Failed, reason),
            None if interrupted && self.engine.home.is_running(&id) => {
                (State::Running, "it was started outside this console".to_owned())
            }
            None => (State::Done, summary),
        };
        Status { id, state, command, cluster, target, started, message, categories: Vec::new(), category: None }
    }
}
