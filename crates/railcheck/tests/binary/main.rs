//! Tests of the real binary. One program holds them all, so that it is linked once.
#![allow(clippy::unwrap_used)]

mod agent;
mod audit;
mod browser;
mod browser_faults;
mod collectives;
mod command_line;
mod console;
mod designs;
mod explain;
mod fabric;
mod faults;
mod formats;
mod gpus;
mod guests;
mod hardening;
mod history;
mod hosts;
mod jobs;
mod launchers;
mod local;
mod log;
mod manual;
mod models;
mod mpi;
mod policy;
mod redaction;
mod relays;
mod released;
mod soak;
mod stand_in;
mod support;
mod unreadable;
mod watch;
