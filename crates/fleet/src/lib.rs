//! Running on many nodes: the agent, its protocol, the launchers that start it, and who is tested with whom.

pub mod agent;
mod bootstrap;
pub mod crew;
pub mod fan_out;
pub mod job;
pub mod launcher;
mod line;
pub mod log;
mod node;
mod protocol;
mod pump;
pub mod rails;
pub mod repair;
pub mod round;
pub mod schedule;
mod watching;
pub mod worker;

pub use bootstrap::AgentImage;
pub use launcher::{Launcher, local_name};
pub use node::Node;
pub use protocol::{MARK, Watched};
pub use watching::WatchOrder;

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("Linux always has random bytes");
    bytes
}

/// A coordinator holds three pipes for each login, which soon passes the usual soft limit of 1,024 files.
pub fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // If it is refused, a launcher that can't be started says so for its node.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
