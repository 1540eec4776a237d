//! The rules: one file each, in the folder of its area.

mod ethernet;
mod fabric;
mod gds;
mod gpu;
mod host;
mod job;
mod link;
mod mpi;
mod nccl;
mod paths;
mod pcie;
mod results;
mod run;
mod shared;

use crate::rule::Rule;

/// build.rs lists the files. Their order means nothing.
pub const RULES: &[&Rule] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

pub(crate) const DEFAULT_REPRODUCTION: &str = shared::stock::NODE;
pub(crate) const HEAT_LIMIT: u32 = gpu::gpu_hot::MOST_CELSIUS;
pub(crate) const CONTRACT_UNMET: &Rule = &results::contract_unmet::RULE;
pub(crate) const GPU_DIRECT_RULES: [&Rule; 3] =
    [&gpu::gdr_failed::RULE, &gpu::gdr_slow::RULE, &gpu::gdr_unavailable::RULE];
pub(crate) const EXPECTATION_UNMET: &Rule = &host::expectation_unmet::RULE;
pub(crate) const INTERMITTENT_SLOW: &Rule = &paths::intermittent_slow::RULE;
pub(crate) const MTU_MISMATCH: &Rule = &paths::mtu_mismatch::RULE;
pub(crate) const SLOW_NODE: &Rule = &paths::slow_node::RULE;

/// What nearly every rule needs.
mod prelude {
    pub(super) use railcheck_model::*;

    pub(super) use super::shared::messages::OF_MESSAGES;
    pub(super) use super::shared::stock;
    pub(super) use super::{ethernet, fabric, gds, gpu, host, job, link, mpi, nccl, paths, pcie, results};
    pub(super) use crate::analysis::Context;
    pub(super) use crate::analysis::rails::{node_list, rail_subject};
    pub(super) use crate::analysis::subjects::{device_subject, host_subject, node_subject, port_subject};
    #[cfg(test)]
    pub(super) use crate::examples::*;
    pub(super) use crate::rule::{Assessor, Kind, Remedy, Rule};
}

pub fn find(id: &str) -> Option<&'static Rule> {
    RULES.iter().copied().find(|rule| rule.id == id)
}
