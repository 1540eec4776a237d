//! The traffic of the tests between adapters: reach, latency and bandwidth.

use railcheck_model::{Model, Operation, Protocol, ValueError, hostlist};

use crate::field::Field;
use crate::flag::{Flag, Group, add, set};
use crate::value::Kind;

pub(crate) static TRAFFIC_GROUP: Group = Group {
    heading: Some("Traffic"),
    flags: &[
        &PROTOCOL,
        &MODEL,
        &CLIENTS,
        &SERVERS,
        &BIDIRECTIONAL,
        &RAILS,
        &BUDGET,
        &DURATION,
        &SIZE,
        &SWEEP,
        &QP,
        &FORCE,
    ],
};
pub(crate) static TCP_GROUP: Group = Group { heading: Some("TCP"), flags: &[&INTERFACE, &PORT] };
pub(crate) static RDMA_GROUP: Group = Group {
    heading: Some("RDMA"),
    flags: &[&RDMA_OP, &GDR, &DEVICE, &DEVICE_PORT, &GID_INDEX, &PKEY, &SERVICE_LEVEL, &TRAFFIC_CLASS],
};

pub static PROTOCOL: Flag = Flag::new("protocol", Kind::Choice("PROTOCOL", Protocol::NAMES), |draft, value| {
    set(&mut draft.cluster.test.protocol, Some(value.parse()?))
})
.help("The protocol to test")
.automatic("RDMA where the nodes have it, otherwise TCP")
.field(Field::menu("Protocol", &[("", "RDMA if present, else TCP"), ("rdma", "RDMA"), ("tcp", "TCP")]));

const MODEL_MENU: &[(&str, &str)] =
    &[("", "Screen: every node"), ("fullmesh", "Full mesh: every pair"), ("mton", "MtoN: clients to servers")];

pub static MODEL: Flag = Flag::new("model", Kind::Choice("MODEL", Model::NAMES), |draft, value| {
    set(&mut draft.cluster.test.model, Some(value.parse()?))
})
.help("screen: every node, in a few rounds; fullmesh: every pair; mton: clients to servers, all at once")
.field(Field::menu("Traffic model", MODEL_MENU));

pub static CLIENTS: Flag = Flag::new("clients", Kind::Nodes, |draft, value| {
    set(&mut draft.cluster.test.clients, hostlist::expand(value.text()?)?)
})
.help("The nodes that send, for mton")
.field(Field::text("Clients", "Select some, or type names"))
.shown_with(&MODEL, "mton");

pub static SERVERS: Flag = Flag::new("servers", Kind::Nodes, |draft, value| {
    set(&mut draft.cluster.test.servers, hostlist::expand(value.text()?)?)
})
.help("The nodes that receive, for mton")
.field(Field::text("Servers", "Select some, or type names"))
.shown_with(&MODEL, "mton");

pub static BIDIRECTIONAL: Flag =
    Flag::new("bidirectional", Kind::Switch, |draft, _| set(&mut draft.cluster.test.bidirectional, true))
        .help("Send in both directions at once")
        .field(Field::new("Send in both directions at once").advanced())
        .hidden_with(&MODEL, "mton");

pub static RAILS: Flag =
    Flag::new("rails", Kind::Text("NAMES|all"), |draft, value| add(&mut draft.cluster.test.rails, value.list()?))
        .help("Rails to test, by adapter name, or all")
        .automatic("the compute network's")
        .list()
        .conflicts(&[&DEVICE, &INTERFACE])
        .field(Field::text("Rails, by adapter name", "the compute network's; or all").advanced());

pub static BUDGET: Flag = Flag::new("budget", Kind::Time("1s", "30d"), |draft, value| {
    set(&mut draft.cluster.test.budget, Some(value.parse()?))
})
.help("Time limit for the run (the report lists what went untested)")
.field(Field::text("Time limit for the run", "none").advanced());

pub static DURATION: Flag = Flag::new("duration", Kind::Time("50ms", "24h"), |draft, value| {
    set(&mut draft.cluster.test.duration, Some(value.parse()?))
})
.help("Time per measurement")
.automatic("2s for bandwidth, 200ms for latency")
.field(Field::text("Time per measurement", "2s; 200ms for latency"));

pub static SIZE: Flag =
    Flag::new("size", Kind::Text("BYTES"), |draft, value| set(&mut draft.cluster.test.size, Some(value.parse()?)))
        .help("Message size")
        .automatic("64KiB for RDMA bandwidth, 1MiB for TCP, 8 for latency")
        .field(Field::text("One message size", "64KiB").advanced());

pub static SWEEP: Flag = Flag::new("sweep", Kind::Text("FROM..TO"), |draft, value| {
    let text = value.text()?;
    let (first, last) = text.split_once("..").ok_or_else(|| ValueError::new(text, "a range such as 64..1MiB"))?;
    draft.cluster.test.sweep_from = Some(first.parse()?);
    draft.cluster.test.size = Some(last.parse()?);
    Ok(())
})
.help("Measure a range of message sizes, doubling each time")
.implied("64..1MiB")
.conflicts(&[&SIZE])
.field(Field::text("Sweep of message sizes", "none; or 64..1MiB"));

pub static QP: Flag =
    Flag::new("qp", Kind::Number(1, 256), |draft, value| set(&mut draft.cluster.test.parallel, Some(value.parse()?)))
        .help("Queue pairs for RDMA, or streams for TCP")
        .automatic("4, or 16 on a bond or a routed rail")
        .field(Field::text("Queue pairs (QP) or streams", "4"));

pub static FORCE: Flag = Flag::new("force", Kind::Switch, |draft, _| set(&mut draft.cluster.test.force, true))
    .help("Test busy nodes too, and run a large incast without asking")
    .field(Field::new("Test busy nodes too, and allow a large incast"));

pub static INTERFACE: Flag =
    Flag::new("interface", Kind::Text("NAMES"), |draft, value| add(&mut draft.cluster.test.interfaces, value.list()?))
        .help("IP interfaces to test")
        .automatic("the one that ssh connects to")
        .list()
        .field(Field::text("IP interfaces", "the one that ssh connects to").advanced())
        .hidden_with(&PROTOCOL, "rdma");

pub static PORT: Flag =
    Flag::new("port", Kind::PORT, |draft, value| set(&mut draft.cluster.test.first_port, Some(value.parse()?)))
        .help("The first port to try listening on")
        .automatic("any free port")
        .field(Field::text("Starting port", "any free port"));

pub static RDMA_OP: Flag = Flag::new("op", Kind::Choice("OP", Operation::NAMES), |draft, value| {
    set(&mut draft.cluster.test.operation, value.parse()?)
})
.help("The RDMA operation")
.default("write")
.field(Field::menu("RDMA operation", &[("", "Write"), ("read", "Read"), ("send", "Send")]).advanced())
.hidden_with(&PROTOCOL, "tcp");

pub static GDR: Flag = Flag::new("gdr", Kind::Switch, |draft, _| set(&mut draft.cluster.test.gdr, true))
    .help("Repeat each test with GPUDirect RDMA, on the GPU nearest each adapter")
    .field(Field::new("GDR: also test with the buffers in GPU memory"))
    .hidden_with(&PROTOCOL, "tcp");

pub static DEVICE: Flag =
    Flag::new("device", Kind::Text("NAMES"), |draft, value| add(&mut draft.cluster.test.devices, value.list()?))
        .help("RDMA devices to test")
        .automatic("the compute network's")
        .list()
        .field(Field::text("RDMA devices", "the compute network's").advanced())
        .hidden_with(&PROTOCOL, "tcp");

pub static DEVICE_PORT: Flag =
    Flag::new("device-port", Kind::BYTE, |draft, value| set(&mut draft.cluster.test.device_port, Some(value.parse()?)))
        .help("The port of each device")
        .automatic("all ports");

pub static GID_INDEX: Flag =
    Flag::new("gid-index", Kind::BYTE, |draft, value| set(&mut draft.cluster.test.gid_index, Some(value.parse()?)))
        .help("The GID index")
        .automatic("each port's routable RoCE v2 GID")
        .field(Field::text("GID index", "automatic").advanced())
        .hidden_with(&PROTOCOL, "tcp");

pub static PKEY: Flag = Flag::new("pkey", Kind::Text("KEY"), |draft, value| {
    set(&mut draft.cluster.test.partition_key, Some(partition_key(value.text()?)?))
})
.help("The InfiniBand partition key, such as 0x8001")
.automatic("the first with full membership")
.field(Field::text("Partition key", "0x8001").advanced())
.hidden_with(&PROTOCOL, "tcp");

pub static SERVICE_LEVEL: Flag = Flag::new("service-level", Kind::Number(0, 15), |draft, value| {
    set(&mut draft.cluster.test.service_level, Some(value.parse()?))
})
.help("The service level")
.automatic("0")
.field(Field::text("Service level", "0").advanced())
.hidden_with(&PROTOCOL, "tcp");

pub static TRAFFIC_CLASS: Flag = Flag::new("traffic-class", Kind::BYTE, |draft, value| {
    set(&mut draft.cluster.test.traffic_class, Some(value.parse()?))
})
.help("The traffic class byte (DSCP times 4)")
.automatic("the site file's, NCCL_IB_TC, or the device's")
.field(Field::text("Traffic class", "automatic").advanced())
.hidden_with(&PROTOCOL, "tcp");

/// Keys are always written in hexadecimal, so a bare 8001 is refused rather than read as decimal.
fn partition_key(text: &str) -> Result<u16, ValueError> {
    let key = text.strip_prefix("0x").and_then(|digits| u16::from_str_radix(digits, 16).ok());
    key.ok_or_else(|| ValueError::new(text, "a partition key such as 0x8001"))
}
