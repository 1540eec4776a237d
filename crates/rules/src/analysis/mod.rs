//! Facts that several rules share, worked out once. Nothing here knows of rules or findings.

pub(crate) mod bandwidth;
pub mod blame;
pub(crate) mod ceiling;
pub(crate) mod changes;
pub(crate) mod collective;
pub(crate) mod compare;
pub(crate) mod context;
pub(crate) mod contrast;
pub(crate) mod copies;
pub(crate) mod counters;
pub(crate) mod culprits;
pub(crate) mod curve;
pub(crate) mod differences;
pub(crate) mod fabric;

pub(crate) mod contract;
pub(crate) mod dips;
pub(crate) mod hardware;
mod interval;
pub(crate) mod job;
pub(crate) mod link_status;
pub(crate) mod makes;
pub(crate) mod messages;
pub(crate) mod mpi;
pub(crate) mod platforms;
pub(crate) mod rails;
pub(crate) mod reach;
pub(crate) mod reference;
pub(crate) mod relief;
pub(crate) mod roles;
pub(crate) mod series;
pub(crate) mod sharing;
pub(crate) mod slots;
pub(crate) mod starvation;
pub(crate) mod subjects;
pub(crate) mod table;
pub(crate) mod tables;
pub(crate) mod totals;
pub(crate) mod transfers;
pub(crate) mod transport;
pub(crate) mod twins;

pub(crate) use context::Context;
