//! One watched node: its boot, its clock, its jobs and its present values.

pub(crate) mod contact;
mod devices;
mod gpu;
mod judge;
mod link;
mod sample;
mod trend;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use railcheck_model::*;
use railcheck_rules::watch::heat_limit;
use serde::{Deserialize, Serialize};

use crate::clock::{MINUTE, Millis, SECOND};
use crate::recorder::Recorder;
use crate::tracker::{Place, Tracker};
use contact::Contact;
use devices::ChannelName;
pub(crate) use judge::{Court, peers_evidence};
use link::Link;

/// After a boot, ports train and drivers load. Until then, one that has not been up yet is no fault.
const BRING_UP: Millis = 3 * MINUTE;
const BRING_UP_AT_LEAST: Millis = 15 * SECOND;
/// Between two watches. One that runs on the node itself is away for as long as a reboot takes.
const SHORT_PAUSE: Millis = 20 * MINUTE;
/// A job is remembered this long after it has ended, since the fault may have ended it.
const JOB_MEMORY: Millis = 15 * MINUTE;

/// What a channel's change leads to. Each has a place in `Node::links` or in the host's GPUs.
#[derive(Debug, Clone, Copy)]
enum Meaning {
    None,
    State(usize),
    Rate(usize),
    Drops(usize),
    Damage(usize),
    Bytes(usize, usize),
    Corrections(usize),
    Pcie,
    Gpu(usize),
    NvlinkRecoveries(usize),
}

#[derive(Default)]
pub(crate) struct Node {
    pub name: String,
    pub contact: Contact,
    pub recorder: Recorder,
    pub host: Host,
    pub layout: Arc<SampleLayout>,
    pub failed_reads: Vec<FailedRead>,
    /// Its ports, or the times at which they are excused, have changed since they were held against its peers'.
    pub needs_peers: bool,
    boot: String,
    /// The watch's time, less the node's uptime.
    offset: Option<Millis>,
    last_uptime: i64,
    /// Of the boot that this watch saw, or saw the end of.
    bring_up_ends: Option<Millis>,
    identities: Vec<String>,
    values: Vec<Option<i64>>,
    /// The last that were read, so that a counter's growth is seen across a failed read.
    last_read: Vec<Option<i64>>,
    /// The error counters as an earlier watch last read them, until the first sample.
    earlier_counts: Vec<(ChannelName, i64)>,
    meanings: Vec<Meaning>,
    links: Vec<Link>,
    /// What its peers' ports show to be wrong with its own.
    against_peers: Vec<Finding>,
    /// What its last inventory showed.
    of_cards: Vec<Finding>,
    /// The switch behind each link, by its identity.
    switches: BTreeMap<String, String>,
    /// When each was first seen, and when it ended.
    jobs: BTreeMap<String, (Millis, Option<Millis>)>,
    heat_limit: u32,
    pub samples: u64,
}

/// What a later watch should know.
#[derive(Serialize, Deserialize)]
struct Remembered {
    boot: String,
    last_sample: Millis,
    links: Vec<Link>,
    counts: Vec<(ChannelName, i64)>,
}

impl Node {
    pub(crate) fn new(name: &str, site: Option<&Site>) -> Self {
        Self { name: name.to_owned(), heat_limit: heat_limit(site, name), ..Self::default() }
    }

    pub(crate) fn memory(&self, offset: Millis) -> Option<String> {
        let (last, mut links) = (self.contact.last_sample?, self.links.clone());
        links.iter_mut().for_each(|link| link.note_best_rate(last));
        let counts = self.named_values(|meaning| matches!(meaning, Meaning::Damage(_) | Meaning::Drops(_)));
        serde_json::to_string(&Remembered { boot: self.boot.clone(), last_sample: last + offset, links, counts }).ok()
    }

    /// After a short pause, this watch goes on from the earlier one's readings. After a long one a port may have been
    /// uncabled on purpose, so it has to be up only if its incident is still open.
    pub(crate) fn remember(&mut self, document: &str, tracker: &Tracker, now: Millis) {
        let Ok(memory) = serde_json::from_str::<Remembered>(document) else { return };
        self.links = memory.links;
        if now - memory.last_sample < SHORT_PAUSE {
            (self.boot, self.earlier_counts) = (memory.boot, memory.counts);
            self.contact.last_heard_before = Some(memory.last_sample);
            return;
        }
        for link in self.links.iter_mut().filter(|link| !tracker.has_sign_at(&Place::new(&self.name, &link.identity))) {
            (link.was_up, link.best_megabits) = (false, None);
        }
    }

    /// Takes a batch's word on the node's boot and clock.
    pub(crate) fn greet(&mut self, batch: &Batch, now: Millis) {
        let offset = now.saturating_sub(batch.uptime);
        if batch.boot != self.boot {
            if !self.boot.is_empty() {
                self.note_reboot(offset, now);
            }
            (self.boot, self.offset, self.last_uptime) = (batch.boot.clone(), None, 0);
        }
        // The batch that came fastest tells it best. The millisecond lets it follow a clock that runs slow.
        self.offset = Some(self.offset.map_or(offset, |known| offset.min(known + 1)));
        self.contact.hear(now);
    }

    fn note_reboot(&mut self, booted: Millis, now: Millis) {
        let contact = &mut self.contact;
        contact.away_since = contact.away_since.or(contact.last_heard).or(contact.last_heard_before);
        contact.absence = Some(Absence::Rebooted);
        self.bring_up_ends = Some((booted + BRING_UP).max(now + BRING_UP_AT_LEAST));
        self.last_read.fill(None);
        self.earlier_counts.clear();
        for link in &mut self.links {
            link.now = Default::default();
        }
    }

    pub(crate) fn is_coming_up(&self) -> bool {
        self.bring_up_ends.is_some()
    }

    /// None for one that has been seen already, or that comes before any list of channels.
    pub(crate) fn time_of(&mut self, sample: &Sample) -> Option<Millis> {
        let is_usable = sample.inventory.as_ref().map_or(self.samples > 0, |inventory| {
            inventory.layout.is_consistent() && inventory.identities.len() == inventory.layout.parts.len()
        });
        if sample.uptime <= self.last_uptime || !is_usable {
            return None;
        }
        self.last_uptime = sample.uptime;
        Some(sample.uptime.saturating_add(self.offset?).max(self.contact.last_sample.unwrap_or(0)))
    }

    fn take_jobs(&mut self, running: &[String], at: Millis) {
        self.jobs.retain(|_, (_, ended)| ended.is_none_or(|ended| at - ended < JOB_MEMORY));
        for (_, (_, ended)) in self.jobs.iter_mut().filter(|(name, _)| !running.contains(name)) {
            ended.get_or_insert(at);
        }
        for name in running {
            self.jobs.entry(name.clone()).or_insert((at, None)).1 = None;
        }
    }

    /// The agent looks for jobs every few seconds.
    pub(crate) fn jobs_during(&self, [start, end]: [Millis; 2]) -> Vec<String> {
        let ran = |(began, ended): &(Millis, Option<Millis>)| {
            *began <= end + 3 * SECOND && ended.is_none_or(|ended| ended >= start)
        };
        self.jobs.iter().filter(|(_, span)| ran(span)).map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn forget_events(&mut self, identity: &str) {
        self.links.iter_mut().filter(|link| link.identity == identity).for_each(Link::forget_events);
    }
}
