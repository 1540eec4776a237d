//! What `watch` reads, and for how long.

use super::stages::NO_FABRIC;
use super::traffic::{DEVICE, GID_INDEX, INTERFACE, PKEY, PORT, PROTOCOL, SERVICE_LEVEL, TRAFFIC_CLASS};
use crate::flag::{Flag, Group, set};
use crate::value::Kind;

pub(crate) static WATCH_GROUP: Group =
    Group { heading: None, flags: &[&WATCH_FOR, &WATCH_INTERVAL, &FABRIC_INTERVAL, &NO_FABRIC] };
pub(crate) static PROBE_GROUP: Group = Group {
    heading: Some("Probes"),
    flags: &[&PROBE, &PROTOCOL, &INTERFACE, &PORT, &DEVICE, &GID_INDEX, &PKEY, &SERVICE_LEVEL, &TRAFFIC_CLASS],
};

pub static WATCH_FOR: Flag = Flag::new("for", Kind::Time("1s", "3650d"), |draft, value| {
    set(&mut draft.cluster.watch.duration, Some(value.parse()?))
})
.help("How long to watch")
.automatic("until Ctrl-C");

pub static WATCH_INTERVAL: Flag = Flag::new("interval", Kind::Time("100ms", "1m"), |draft, value| {
    set(&mut draft.cluster.watch.interval, Some(value.parse()?))
})
.help("Time between two samples of a node")
.automatic("1s");

pub static FABRIC_INTERVAL: Flag = Flag::new("fabric-interval", Kind::Time("1s", "24h"), |draft, value| {
    set(&mut draft.cluster.watch.fabric_interval, Some(value.parse()?))
})
.help("Time between two sweeps of the InfiniBand fabric")
.automatic("5m, or none for one node")
.conflicts(&[&NO_FABRIC]);

pub static PROBE: Flag = Flag::new("probe", Kind::Switch, |draft, _| set(&mut draft.cluster.watch.probe, true))
    .help("Also send small packets between the nodes, over UDP and RDMA, to find loss and delay; safe beside a job");
