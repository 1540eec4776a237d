//! The rules, as `watch` runs them on each change. Running all of them each second would cost too much, and most
//! judge settings, which are no incidents.

use railcheck_model::{Evidence, Finding, Grading, Site};

use crate::analysis::Context;
pub use crate::analysis::counters::{harmless_count, is_fault_count, is_saturated};
use crate::catalogue::{HEAT_LIMIT, RULES, find};
use crate::report::apply_policy;
use crate::rule::{Assessments, Kind, Rule};

/// What the evidence is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// One node's present state, and its counters' growth.
    Readings,
    /// One node's ports, beside the best that they have been; or all nodes' ports, beside each other.
    Ports,
    /// One node's cards and their slots.
    Cards,
    Messages,
    Contact,
    Probes,
    Fabric,
}

impl Look {
    fn rules(self) -> Vec<&'static Rule> {
        let ids: &[&str] = match self {
            Self::Readings => &[
                "link-errors",
                "link-flapping",
                "link-deteriorating",
                "module-unhealthy",
                "no-subnet-manager",
                "efa-errors",
                "gpu-throttled",
                "gpu-hot",
                "gpu-memory-errors",
                "gpu-lost",
                "gpu-reset-required",
                "nvlink-down",
                "nvlink-fabric-unhealthy",
                "xgmi-link-down",
                "fabric-manager-down",
                "not-watched",
            ],
            Self::Ports => &["port-down", "link-degraded", "adapter-missing", "bond-member-down"],
            Self::Cards => &["pcie-link-narrow", "pcie-link-slow", "expectation-unmet"],
            Self::Messages => return RULES.iter().copied().filter(|rule| rule.kind == Kind::Fault).collect(),
            Self::Contact => &["node-unreachable", "agent-not-started"],
            Self::Probes => &["packet-loss", "latency-high", "pair-unreachable"],
            Self::Fabric => &[
                "link-errors",
                "link-flapping",
                "link-degraded",
                "packet-loss",
                "cable-lost",
                "switch-unanswering",
                "subnet-manager-dead",
            ],
        };
        ids.iter().filter_map(|id| find(id)).collect()
    }

    /// As the site file has them: with its severities, and without those that it has silenced.
    pub fn findings(self, evidence: &Evidence) -> Vec<Finding> {
        let assessments = Assessments::of(&Context::new(evidence, Grading::default()), &self.rules());
        let mut findings = assessments.0.into_iter().flat_map(|assessed| assessed.findings).collect();
        apply_policy(evidence, &mut findings, &mut Vec::new());
        findings
    }
}

/// The temperature over which a GPU of this node is hot.
pub fn heat_limit(site: Option<&Site>, node: &str) -> u32 {
    let groups = site.into_iter().flat_map(|site| site.groups_of(Some(node)));
    groups.filter_map(|group| group.max_gpu_celsius).last().unwrap_or(HEAT_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_is_a_rules() {
        let looks = [Look::Readings, Look::Ports, Look::Cards, Look::Contact, Look::Probes, Look::Fabric];
        assert_eq!(looks.map(|look| look.rules().len()), [16, 4, 3, 2, 3, 7]);
    }
}
