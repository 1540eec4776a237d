//! `check --since-last`: each node's counters as they were, in a file of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use railcheck_fleet::repair::replace_file;
use railcheck_model::{Event, Evidence, Host, LastCheck, Seconds, Skipped, hostlist, seconds_between};
use serde::{Deserialize, Serialize};

use crate::Home;

const WHAT: &str = "the growth of error counters";

#[derive(Serialize, Deserialize)]
struct Stored {
    time: Timestamp,
    /// It changes with a reboot, which resets the counters.
    identity: Option<String>,
    counters: BTreeMap<String, BTreeMap<String, u64>>,
    /// What the counters of memory and PCIe errors said, with their counts.
    counted_errors: BTreeSet<String>,
}

/// None for a message of the kernel, which has a time instead.
fn counted_error(event: &Event) -> Option<String> {
    event.origin.file.starts_with("/sys/").then(|| format!("{}: {}", event.origin.file, event.text))
}

fn file(home: &Home, node: &str) -> PathBuf {
    home.history_file
        .with_file_name("last-check")
        .join(format!("{}.json", hostlist::short_name(node).replace('/', "_")))
}

fn read(home: &Home, node: &str) -> Option<Stored> {
    serde_json::from_slice(&std::fs::read(file(home, node)).ok()?).ok()
}

fn age_of(stored: &Stored) -> Seconds {
    Seconds(seconds_between(stored.time, Timestamp::now()).0.max(0.0))
}

pub(super) fn age(home: &Home, node: &str) -> Option<Seconds> {
    read(home, node).as_ref().map(age_of)
}

/// Gives each host its last counters, and keeps the present ones for the next check. That one reads the kernel's
/// messages from `started` on.
pub(super) fn exchange(home: &Home, started: Timestamp, evidence: &mut Evidence) {
    for host in &mut evidence.hosts {
        let node = host.node.clone().unwrap_or("saved".to_owned());
        let last = read(home, &node).filter(|stored| stored.identity == host.identity);
        if last.is_none() {
            host.skipped.push(Skipped::new(WHAT, "this is the node's first such check since it booted"));
        }
        let own = evidence.events.iter().filter(|event| event.node == host.node);
        if let Err(error) = write(home, &node, started, host, own.filter_map(counted_error).collect()) {
            host.skipped.push(Skipped::new(LastCheck::NOT_KEPT, format!("{}: {error}", file(home, &node).display())));
        }
        let is_new = |error: String| last.as_ref().is_some_and(|last| !last.counted_errors.contains(&error));
        evidence.events.retain(|event| event.node != host.node || counted_error(event).is_none_or(is_new));
        host.last_check =
            Some(last.map(|last| LastCheck { ago: Some(age_of(&last)), counters: last.counters }).unwrap_or_default());
    }
}

fn write(
    home: &Home,
    node: &str,
    time: Timestamp,
    host: &Host,
    counted_errors: BTreeSet<String>,
) -> std::io::Result<()> {
    let file = file(home, node);
    std::fs::create_dir_all(file.with_file_name(""))?;
    replace_file(
        &file,
        &serde_json::to_string(&Stored {
            time,
            identity: host.identity.clone(),
            counters: host.counters(),
            counted_errors,
        })?,
    )
}
