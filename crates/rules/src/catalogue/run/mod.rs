//! What a run could not do, or could not read.

pub(crate) mod agent_not_started;
pub(crate) mod input_not_read;
pub(crate) mod node_busy;
pub(crate) mod not_measured;
pub(crate) mod not_watched;
pub(crate) mod nothing_to_judge;
pub(crate) mod run_interrupted;
pub(crate) mod test_failed;
