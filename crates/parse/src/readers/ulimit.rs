//! `ulimit -a`, csh's `limit`, and /proc/PID/limits.

use railcheck_model::{Bytes, Memlock};

use super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::pattern;

pub(super) const FORMAT: Format = Format::new::<Ulimit>(
    "ulimit",
    Role::Log,
    &[
        "locked memory",
        "memorylocked",
        "locked-in-memory",
        "(blocks, -",
        "bytes, -",
        "seconds, -",
        "  (-",
        "priority (-",
        "signals (-",
        "files (-",
        "processes (-",
        "locks (-",
    ],
);

pattern!(
    MEMLOCK = r"^(?:(Max locked memory)|max locked memory\s+\(kbytes, -l\)|memorylocked|-l: locked-in-memory size \(k\w+\))\s+(unlimited|\d+)"
);
pattern!(OTHER_LIMIT = r"\((?:[\w ]+, )?-[a-zA-Z]\)\s+(?:unlimited|\d+)$");

#[derive(Default)]
struct Ulimit;

impl Reader for Ulimit {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let Some(found) = MEMLOCK.captures(line.text) else {
            return OTHER_LIMIT.is_match(line.text);
        };
        let unit = if found.get(1).is_some() { 1 } else { 1024 };
        let limit = found[2].parse::<u64>().ok().map(|count| Bytes(count.saturating_mul(unit)));
        let origin = Some(sink.origin(line.number));
        if let Some(host) = sink.host(line.node, |host| host.memlock.is_some()) {
            host.memlock = Some(Memlock { limit, exempt: false, origin });
        }
        true
    }
}
