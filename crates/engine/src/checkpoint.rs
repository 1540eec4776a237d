//! Storing a run as it goes, so that it can be resumed after a crash. A thread does it, since judging and writing
//! would otherwise hold up the agents' pipes.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use railcheck_model::{Category, Evidence, Request};

use crate::lock::RunLock;
use crate::{Engine, Ticket};

/// A write that takes longer than this is followed by a rest of ten times its length.
const QUICK: Duration = Duration::from_millis(200);
const REST: u32 = 10;

pub(crate) struct Checkpoints {
    sender: Sender<Evidence>,
    writer: JoinHandle<()>,
    resting_until: Arc<Mutex<Instant>>,
    _lock: Option<RunLock>,
}

impl Checkpoints {
    pub(crate) fn start(engine: &Engine, request: &Request, ticket: &Ticket) -> Self {
        let (sender, queue) = mpsc::channel::<Evidence>();
        let resting_until = Arc::new(Mutex::new(Instant::now()));
        let lock = engine.home.lock(&ticket.id).ok();
        let (engine, request, rest) = (engine.clone(), request.clone(), resting_until.clone());
        let ticket = Ticket { earlier: None, ..ticket.clone() };
        let writer = std::thread::spawn(move || {
            while let Ok(first) = queue.recv() {
                let (evidence, started) = (queue.try_iter().last().unwrap_or(first), Instant::now());
                // The log has only the last judging, and it is the last write that tells of a history that can't be written.
                let _ = tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
                    engine.save(&engine.conclude(request.clone(), evidence, &ticket))
                });
                if started.elapsed() > QUICK {
                    *rest.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + started.elapsed() * REST;
                }
            }
        });
        Self { sender, writer, resting_until, _lock: lock }
    }

    /// As if the run had been interrupted in this category.
    pub(crate) fn offer(&self, category: Category, evidence: &Evidence) {
        if Instant::now() >= *self.resting_until.lock().unwrap_or_else(PoisonError::into_inner) {
            let _ = self.sender.send(Evidence { interrupted: Some(category), ..evidence.clone() });
        }
    }

    /// Waits for the last write, which must not land after the finished run's.
    pub(crate) fn finish(self) {
        drop(self.sender);
        let _ = self.writer.join();
    }
}
