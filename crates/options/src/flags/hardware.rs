//! The hardware as a user states it.

use crate::field::Field;
use crate::flag::{Flag, Group, set};
use crate::value::Kind;

pub(crate) static HARDWARE_GROUP: Group = Group { heading: Some("Hardware"), flags: &[&LINK, &PCIE, &NICS] };
/// Only pasted output leaves these open: a live run knows its own ranks and nodes.
pub(crate) static JOB_SIZE_GROUP: Group = Group { heading: Some("Hardware"), flags: &[&RANKS, &NODE_COUNT] };

pub static LINK: Flag =
    Flag::new("link", Kind::Text("RATE"), |draft, value| set(&mut draft.cluster.hardware.link, Some(value.parse()?)))
        .help("The expected link rate, such as 200G or HDR")
        .field(Field::text("Expected link rate", "200G"));

pub static PCIE: Flag =
    Flag::new("pcie", Kind::Text("LINK"), |draft, value| set(&mut draft.cluster.hardware.pcie, Some(value.parse()?)))
        .help("The adapter's PCIe link, such as gen4x16")
        .field(Field::text("The adapter's PCIe link", "gen4x16"));

pub static NICS: Flag =
    Flag::new("nics", Kind::COUNT, |draft, value| set(&mut draft.cluster.hardware.nics, Some(value.parse()?)))
        .help("Adapters per node")
        .field(Field::text("Adapters per node", "8"));

pub static RANKS: Flag =
    Flag::new("ranks", Kind::COUNT, |draft, value| set(&mut draft.cluster.hardware.ranks, Some(value.parse()?)))
        .help("Ranks in the job")
        .field(Field::text("Ranks in the job", "16"));

pub static NODE_COUNT: Flag = Flag::new("node-count", Kind::COUNT, |draft, value| {
    set(&mut draft.cluster.hardware.node_count, Some(value.parse()?))
})
.help("Nodes in the job")
.field(Field::text("Nodes in the job", "2"));
