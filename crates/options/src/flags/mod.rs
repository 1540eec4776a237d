//! Every flag, by topic, and the groups in which commands take them.

mod audit;
mod fabric;
mod hardware;
mod job;
mod mpi;
mod nodes;
mod stages;
mod traffic;
mod watch;
mod work;

pub use audit::*;
pub use fabric::*;
pub use hardware::*;
pub use job::*;
pub use mpi::*;
pub use nodes::*;
pub use stages::*;
pub use traffic::*;
pub use watch::*;
pub use work::*;
