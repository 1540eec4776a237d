//! The kernel's log, through the same reader as a pasted one.

use railcheck_model::{Event, EventKind, Origin};

use crate::{Audit, probe};

pub(crate) const KMSG: &str = "/dev/kmsg";

pub(crate) fn collect(audit: &mut Audit) {
    let log = match audit.root.read_tail(KMSG) {
        Ok(log) => log,
        Err(error) => return audit.skip("the kernel's log", error),
    };
    audit.host.system.kernel_log_read = true;
    let uptime = audit.root.text("/proc/uptime").and_then(|text| text.split(' ').next()?.parse::<f64>().ok());
    let earliest = uptime.zip(audit.scope.since).map_or(0.0, |(uptime, since)| uptime - since.0);
    // A record starts with its level, its number and its microseconds since boot. Old ones stay as empty lines.
    let is_recent = |line: &&str| {
        line.split(',')
            .nth(2)
            .and_then(|micros| micros.parse::<f64>().ok())
            .is_some_and(|micros| micros * 1e-6 >= earliest)
    };
    let recent: Vec<&str> = log.lines().map(|line| if is_recent(&line) { line } else { "" }).collect();
    audit.host.events.extend(probe::parsed(KMSG, &recent.join("\n")).events);
}

impl Audit<'_> {
    /// An error that a counter shows, rather than a line of the log.
    pub(crate) fn event(&mut self, kind: EventKind, device: &str, text: String, file: &str) {
        // A counter has no time, so `--since` can't vouch for it. `--since-last` holds it against its last count.
        if self.scope.since.is_none() || self.scope.since_last {
            let device = Some(device.to_owned());
            self.host.events.push(Event { device, ..Event::new(kind, text, Origin::file(file)) });
        }
    }
}
