//! Waiting for another command that has locked the history.

use std::sync::OnceLock;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(20);
/// A usual write is over sooner.
const SILENT: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(30);

static TELL: OnceLock<fn(Duration)> = OnceLock::new();

/// `tell` is called once in each wait that lasts, with the longest that it may take.
pub fn on_long_wait(tell: fn(Duration)) {
    TELL.get_or_init(|| tell);
}

/// SQLite calls it with the number of tries so far.
pub(crate) fn try_again(tries: i32) -> bool {
    let waited = PAUSE * tries.unsigned_abs();
    if let Some(tell) = TELL.get().filter(|_| waited == SILENT) {
        tell(LONGEST);
    }
    std::thread::sleep(PAUSE);
    waited < LONGEST
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use crate::History;

    #[test]
    fn a_long_wait_is_told_and_ends_with_the_lock() {
        static TOLD: Barrier = Barrier::new(2);
        super::on_long_wait(|_| _ = TOLD.wait());
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("history.sqlite");
        let holder = History::open(&file).unwrap();
        holder.connection.execute_batch("BEGIN EXCLUSIVE").unwrap();
        let waiter = std::thread::spawn(move || History::open(&file).is_ok());
        TOLD.wait();
        drop(holder);
        assert!(waiter.join().unwrap());
    }
}
