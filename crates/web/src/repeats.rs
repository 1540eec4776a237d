//! A double click sends a form twice, and means one run.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::problem::Problem;
use crate::queue::Status;

const WINDOW: Duration = Duration::from_secs(1);

/// The last start from a page: its form's hash, its time and its run.
#[derive(Default)]
pub(crate) struct Repeats(Mutex<Option<(u64, Instant, Status)>>);

impl Repeats {
    /// Calls `start`, unless the same form has just started a run. Call this from a blocking thread.
    pub(crate) fn once(
        &self,
        form: impl Hash,
        start: impl FnOnce() -> Result<Status, Problem>,
    ) -> Result<Status, Problem> {
        let mut hasher = DefaultHasher::new();
        form.hash(&mut hasher);
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*last {
            Some((hash, time, status)) if *hash == hasher.finish() && time.elapsed() < WINDOW => Ok(status.clone()),
            _ => start().inspect(|status| *last = Some((hasher.finish(), Instant::now(), status.clone()))),
        }
    }
}
