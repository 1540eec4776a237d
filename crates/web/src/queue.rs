//! The runs that are waiting or under way, and whose turn it is.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;
use jiff::Timestamp;
use railcheck_model::Category;
use serde::Serialize;
use tokio::sync::watch;

use crate::problem::Problem;

const MOST_RUNS: usize = 64;
/// The history has them too, unless it is what failed.
const MOST_FAILURES_KEPT: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    Waiting,
    Running,
    /// railcheck could not do the job, or could not store it.
    Failed,
    Done,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Status {
    pub id: String,
    pub state: State,
    pub command: String,
    pub cluster: Option<String>,
    pub target: String,
    pub started: Timestamp,
    /// What it is doing, or why it failed.
    #[serde(rename = "stage")]
    pub message: String,
    /// The parts of the run, in their order.
    #[serde(rename = "rungs")]
    pub categories: Vec<Category>,
    /// The part that is under way.
    #[serde(rename = "rung")]
    pub category: Option<Category>,
}

struct Entry {
    status: Status,
    nodes: BTreeSet<String>,
    cancel: watch::Sender<bool>,
}

impl Status {
    pub(crate) fn is_active(&self) -> bool {
        matches!(self.state, State::Waiting | State::Running)
    }
}

impl Entry {
    fn is_active(&self) -> bool {
        self.status.is_active()
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// The oldest is first.
    entries: Mutex<Vec<Entry>>,
    ended: watch::Sender<()>,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a run that needs these nodes. The result turns true when the run is cancelled.
    pub(crate) fn add(&self, status: Status, nodes: BTreeSet<String>) -> Result<watch::Receiver<bool>, Problem> {
        let mut entries = self.lock();
        if entries.iter().filter(|entry| entry.is_active()).count() >= MOST_RUNS {
            let message = format!("{MOST_RUNS} runs are already waiting or running");
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        // A run that is resumed keeps its id.
        entries.retain(|entry| entry.status.id != status.id || entry.is_active());
        if entries.iter().any(|entry| entry.status.id == status.id) {
            return Err(Problem::new(StatusCode::CONFLICT, format!("run {} is still running", status.id)));
        }
        let (cancel, cancelled) = watch::channel(false);
        entries.push(Entry { status, nodes, cancel });
        Ok(cancelled)
    }

    pub(crate) fn all(&self) -> Vec<Status> {
        self.lock().iter().map(|entry| entry.status.clone()).collect()
    }

    pub(crate) fn status(&self, id: &str) -> Option<Status> {
        self.lock().iter().find(|entry| entry.status.id == id).map(|entry| entry.status.clone())
    }

    pub(crate) fn update(&self, id: &str, change: impl FnOnce(&mut Status)) {
        if let Some(entry) = self.lock().iter_mut().find(|entry| entry.status.id == id) {
            change(&mut entry.status);
        }
    }

    /// False if it does not have the run.
    pub(crate) fn cancel(&self, id: &str) -> bool {
        self.lock().iter().find(|entry| entry.status.id == id).map(|entry| entry.cancel.send_replace(true)).is_some()
    }

    /// Returns when all have ended.
    pub(crate) async fn cancel_all(&self) {
        let mut ended = self.ended.subscribe();
        while self.lock().iter().any(Entry::is_active) {
            for entry in self.lock().iter() {
                entry.cancel.send_replace(true);
            }
            let _ = ended.changed().await;
        }
    }

    /// An earlier run that needs one of this run's nodes.
    fn blocker_of(&self, id: &str) -> Option<String> {
        let entries = self.lock();
        let position = entries.iter().position(|entry| entry.status.id == id)?;
        let nodes = &entries[position].nodes;
        let blocker = entries[..position].iter().find(|entry| entry.is_active() && !entry.nodes.is_disjoint(nodes))?;
        Some(blocker.status.id.clone())
    }

    pub(crate) async fn wait_for_turn(&self, id: &str) {
        let mut ended = self.ended.subscribe();
        while let Some(other) = self.blocker_of(id) {
            self.update(id, |status| {
                status.message = format!("waiting for run {other}, which uses some of the same nodes")
            });
            let _ = ended.changed().await;
        }
    }

    /// The run is in the history now.
    pub(crate) fn finish(&self, id: &str) {
        self.lock().retain(|entry| entry.status.id != id);
        self.ended.send_replace(());
    }

    pub(crate) fn fail(&self, id: &str, reason: String) {
        self.update(id, |status| {
            status.state = State::Failed;
            status.message = reason;
        });
        self.forget_old_failures();
        self.ended.send_replace(());
    }

    fn forget_old_failures(&self) {
        let mut entries = self.lock();
        let failed: Vec<usize> = (0..entries.len()).filter(|&place| !entries[place].is_active()).collect();
        // The newest comes first, so each removal leaves the remaining places valid.
        for &place in failed.iter().rev().skip(MOST_FAILURES_KEPT) {
            entries.remove(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(queue: &Queue, id: &str, nodes: &[&str]) -> Result<watch::Receiver<bool>, Problem> {
        let status = Status {
            id: id.to_owned(),
            state: State::Waiting,
            command: "check".to_owned(),
            cluster: None,
            target: nodes.join(","),
            started: Timestamp::UNIX_EPOCH,
            message: String::new(),
            categories: Vec::new(),
            category: None,
        };
        queue.add(status, nodes.iter().map(|node| node.to_string()).collect())
    }

    #[test]
    fn a_run_waits_only_for_earlier_active_runs_on_its_nodes() {
        let queue = Queue::default();
        for (id, nodes) in [("a", &["n1", "n2"][..]), ("b", &["n3"]), ("c", &["n2", "n3"])] {
            add(&queue, id, nodes).unwrap();
        }
        assert_eq!(["a", "b", "c"].map(|id| queue.blocker_of(id)), [None, None, Some("a".to_owned())]);
        queue.finish("a");
        assert_eq!(queue.blocker_of("c").as_deref(), Some("b"));
        queue.fail("b", "no launcher".to_owned());
        assert_eq!(queue.blocker_of("c"), None);
    }

    #[test]
    fn only_the_newest_failures_are_kept() {
        let queue = Queue::default();
        add(&queue, "active", &[]).unwrap();
        for number in 0..MOST_FAILURES_KEPT + 2 {
            add(&queue, &number.to_string(), &[]).unwrap();
            queue.fail(&number.to_string(), "no launcher".to_owned());
        }
        let ids: Vec<String> = queue.all().into_iter().map(|status| status.id).collect();
        assert_eq!(ids.len(), MOST_FAILURES_KEPT + 1);
        assert_eq!(ids[..2], ["active", "2"]);
    }

    #[test]
    fn a_full_queue_refuses_until_a_run_ends() {
        let queue = Queue::default();
        for number in 0..MOST_RUNS {
            add(&queue, &number.to_string(), &[]).unwrap();
        }
        assert_eq!(add(&queue, "more", &[]).unwrap_err().status, StatusCode::TOO_MANY_REQUESTS);
        queue.fail("0", "no launcher".to_owned());
        assert!(add(&queue, "more", &[]).is_ok());
    }

    #[test]
    fn cancelling_reaches_one_run() {
        let queue = Queue::default();
        let first = add(&queue, "a", &[]).unwrap();
        let second = add(&queue, "b", &[]).unwrap();
        queue.cancel("b");
        assert!(!*first.borrow() && *second.borrow());
    }

    #[test]
    fn a_status_has_its_released_names() {
        let queue = Queue::default();
        add(&queue, "a", &[]).unwrap();
        let status = serde_json::to_value(queue.status("a")).unwrap();
        for name in ["id", "state", "command", "target", "started", "stage", "rungs", "rung"] {
            assert!(status.get(name).is_some(), "{name}");
        }
    }
}
