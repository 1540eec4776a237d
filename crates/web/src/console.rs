//! What all requests to one server share.

use std::sync::Arc;

use railcheck_engine::Engine;
use tokio::sync::Notify;

use crate::queue::Queue;
use crate::repeats::Repeats;

pub(crate) struct Console {
    pub engine: Engine,
    pub queue: Queue,
    pub repeats: Repeats,
    pub schedule_added: Notify,
}

impl Console {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine, queue: Queue::default(), repeats: Repeats::default(), schedule_added: Notify::new() }
    }
}

pub(crate) type Shared = axum::extract::State<Arc<Console>>;
