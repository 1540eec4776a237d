//! What several rules say in the same words.

pub(super) mod cables;
pub(super) mod collectives;
pub(super) mod evidence;
pub(crate) mod messages;
pub(super) mod pair_tables;
pub(super) mod probes;
pub(super) mod ranks;
pub(super) mod slots;
pub(super) mod stock;
pub(super) mod tables;
