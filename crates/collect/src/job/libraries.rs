//! Which library an address of a process lies in, and so whether code there waits or works.

use std::ops::Range;

use crate::Root;

/// They spin while they wait for a peer or a GPU.
const WAITING: [&str; 21] = [
    "libmpi",
    "libopen-pal",
    "libopen-rte",
    "mca_",
    "libpmix",
    "libevent",
    "libucp",
    "libuct",
    "libucs",
    "libfabric",
    "libpsm",
    "libibverbs",
    "libmlx5",
    "libefa",
    "libbnxt_re",
    "libionic",
    "libnccl",
    "librccl",
    "libcuda.",
    "libhsa-runtime",
    "libamdhip",
];
/// Both kinds of code call these.
const NEUTRAL: [&str; 6] = ["libc.", "libc-", "libpthread", "ld-linux", "[vdso]", "hook.so"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    Waiting,
    Neutral,
    Own,
}

pub(super) struct Libraries(Vec<(Range<u64>, String)>);

impl Libraries {
    pub(super) fn of(root: &Root, pid: u32) -> Self {
        let read = |line: &str| {
            let mut words = line.split_whitespace();
            let (start, end) = words.next()?.split_once('-')?;
            words.next().filter(|access| access.contains('x'))?;
            let name = words.nth(3)?.rsplit('/').next()?;
            Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?, name.to_owned()))
        };
        Self(root.text(&format!("/proc/{pid}/maps")).unwrap_or_default().lines().filter_map(read).collect())
    }

    fn has(&self, starts: &[&str]) -> bool {
        self.0.iter().any(|(_, name)| starts.iter().any(|start| name.starts_with(start)))
    }

    pub(super) fn can_communicate(&self) -> bool {
        self.has(&["libmpi", "libnccl", "librccl", "libtorch"])
    }

    pub(super) fn is_python(&self) -> bool {
        self.has(&["python", "libpython"])
    }

    pub(super) fn code_at(&self, address: u64) -> (Code, &str) {
        let place = self.0.partition_point(|(range, _)| range.end <= address);
        let name = self.0.get(place).filter(|(range, _)| range.contains(&address)).map_or("", |(_, name)| name);
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        (
            if is_among(&WAITING) {
                Code::Waiting
            } else if is_among(&NEUTRAL) {
                Code::Neutral
            } else {
                Code::Own
            },
            name,
        )
    }
}
