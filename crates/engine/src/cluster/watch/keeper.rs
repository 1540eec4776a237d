//! Storing what a watch gives, and then announcing its incidents. In that order, a restart repeats no alarm.
//!
//! Writes run on a thread, so a full or a hung disk delays an alarm by seconds at most.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use railcheck_model::{Bytes, Note, WatchEntry, counted};
use railcheck_store::{StoreError, WatchStore};
use railcheck_watch::Output;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::LiveWatch;
use crate::lock::RunLock;
use crate::{Engine, Home, Progress, Reporter, Ticket};

const MAX_SIZE: Bytes = Bytes::gib(2);
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(15);
/// Of samples that wait for the store. Incidents wait for as long as it takes.
const MOST_WAITING_BYTES: usize = 32 << 20;

/// The store, if it could be opened; and with a failure, what was not written.
type Written = (Option<WatchStore>, Result<(), (String, Vec<WatchEntry>)>);

pub(super) struct Keeper<'a> {
    live: &'a LiveWatch,
    progress: Reporter<'a>,
    id: &'a str,
    /// None with `--no-store`.
    file: Option<PathBuf>,
    limit: Bytes,
    store: Option<WatchStore>,
    writing: Option<oneshot::Receiver<Written>>,
    waiting: Vec<WatchEntry>,
    /// Since when writes have failed, and why; and the blocks of samples that were given up.
    failure: Option<(Timestamp, String)>,
    dropped_blocks: usize,
    /// While it is locked, no other watch takes this one's open incidents.
    lock: Option<RunLock>,
}

impl<'a> Keeper<'a> {
    pub(super) fn start(engine: &Engine, ticket: &'a Ticket, live: &'a LiveWatch, progress: Reporter<'a>) -> Self {
        let mut keeper = Self {
            live,
            progress,
            id: &ticket.id,
            file: ticket.is_stored.then(|| engine.home.watch_file()),
            limit: engine.config.watch.max_size.as_ref().map_or(MAX_SIZE, |size| size.value),
            store: None,
            writing: None,
            waiting: Vec::new(),
            failure: None,
            dropped_blocks: 0,
            lock: None,
        };
        if let Err(error) = keeper.carry_on(&engine.home) {
            keeper.fail(error.to_string());
        }
        keeper
    }

    /// Takes over from the watches that have ended.
    fn carry_on(&mut self, home: &Home) -> Result<(), StoreError> {
        let Some(file) = &self.file else { return Ok(()) };
        let store = self.store.insert(WatchStore::open(file)?);
        let mut watch = self.live.lock();
        for incident in store.open_incidents()?.iter().filter(|incident| !home.is_running(&incident.watch)) {
            watch.inherit(&incident.id, &incident.state);
        }
        store.memories()?.iter().for_each(|(node, document)| watch.remember(node, document));
        self.lock = Some(home.lock(self.id)?);
        Ok(())
    }

    /// Returns what the report has to say of the store.
    pub(super) async fn run(mut self, mut outputs: mpsc::UnboundedReceiver<Output>) -> Vec<Note> {
        while let Some(output) = outputs.recv().await {
            self.wait_with(output.entries);
            self.write(if output.notices.is_empty() { Duration::ZERO } else { PATIENCE }).await;
            output.notices.iter().for_each(|notice| (self.progress)(Progress::Incident(notice)));
        }
        self.write(PATIENCE_AT_THE_END).await;
        self.lock = None;
        if self.writing.is_some() {
            self.fail("the last write did not end".to_owned());
        }
        let lost = |(since, why): (Timestamp, String)| {
            railcheck_watch::past::remark(
                since,
                &format!("the store failed ({why}), so `watch --since` will show a gap from then on"),
            )
        };
        self.failure.take().map(lost).into_iter().collect()
    }

    /// Of each incident, stretch and node, only the newest is kept.
    fn wait_with(&mut self, entries: Vec<WatchEntry>) {
        if self.file.is_none() {
            return;
        }
        let had_any = !self.waiting.is_empty();
        self.waiting.extend(entries);
        if !had_any {
            return;
        }
        let mut newest: BTreeMap<(u8, String, u32), WatchEntry> = BTreeMap::new();
        let mut bytes = 0;
        for entry in std::mem::take(&mut self.waiting) {
            match &entry {
                WatchEntry::Incident(incident, _) => drop(newest.insert((0, incident.id.clone(), 0), entry)),
                WatchEntry::Stretch(stretch) => drop(newest.insert((1, stretch.node.clone(), stretch.number), entry)),
                WatchEntry::Memory { node, .. } => drop(newest.insert((2, node.clone(), 0), entry)),
                WatchEntry::Block(_) if bytes > MOST_WAITING_BYTES => self.dropped_blocks += 1,
                WatchEntry::Block(block) => {
                    bytes += block.data.len() + size_of::<WatchEntry>();
                    self.waiting.push(entry);
                }
                WatchEntry::Remark(..) => self.waiting.push(entry),
            }
        }
        self.waiting.extend(newest.into_values());
    }

    /// Starts a write of all that waits, once the one before has ended; and waits this long for each.
    async fn write(&mut self, patience: Duration) {
        self.finish_writing(patience).await;
        let Some(file) = self.file.clone().filter(|_| self.writing.is_none() && !self.waiting.is_empty()) else {
            return;
        };
        let (mut store, entries) = (self.store.take(), std::mem::take(&mut self.waiting));
        let (id, limit) = (self.id.to_owned(), self.limit);
        let (sender, written) = oneshot::channel();
        std::thread::spawn(move || {
            let opened = store.take().map_or_else(|| WatchStore::open(&file), Ok);
            let outcome = opened.and_then(|opened| store.insert(opened).write(&id, &entries, limit));
            // After a failure the file is opened anew, in case it was removed to make room.
            let _ =
                sender.send((store.filter(|_| outcome.is_ok()), outcome.map_err(|error| (error.to_string(), entries))));
        });
        self.writing = Some(written);
        self.finish_writing(patience).await;
    }

    async fn finish_writing(&mut self, patience: Duration) {
        let Some(writing) = &mut self.writing else { return };
        let Ok(written) = timeout(patience, writing).await else { return };
        self.writing = None;
        let (store, outcome) = written.unwrap_or((None, Err(("its thread met a bug".to_owned(), Vec::new()))));
        self.store = store;
        match outcome {
            Ok(()) => self.recover(),
            Err((why, entries)) => {
                let newer = std::mem::replace(&mut self.waiting, entries);
                self.wait_with(newer);
                self.fail(why);
            }
        }
    }

    fn fail(&mut self, why: String) {
        let text = format!("{}: {why}", self.file.clone().unwrap_or_default().display());
        if self.failure.is_none() {
            (self.progress)(Progress::Warning(&format!("nothing is being stored: {text}")));
            self.failure = Some((Timestamp::now(), text.clone()));
        }
        self.live.lock().store_failure = Some(text);
    }

    fn recover(&mut self) {
        let dropped = std::mem::take(&mut self.dropped_blocks);
        let failure = self.failure.take();
        if failure.is_none() && dropped == 0 {
            return;
        }
        let cause = failure.map_or("it was too slow".to_owned(), |(since, why)| {
            format!("it had failed since {} UTC: {why}", since.strftime("%T"))
        });
        let lost = if dropped == 0 {
            "nothing was lost".to_owned()
        } else {
            format!("{} of samples were lost, but no incident", counted(dropped, "node-minute"))
        };
        let text = format!("the store works again ({cause}); {lost}");
        (self.progress)(Progress::Warning(&text));
        let mut watch = self.live.lock();
        watch.store_failure = None;
        watch.remark(text);
    }
}
