//! Results against what the hardware allows, and against each other.

pub(crate) mod bandwidth_low;
pub(crate) mod contract_unmet;
pub(crate) mod cpu_frequency_unstable;
pub(crate) mod hardware_not_stated;
pub(crate) mod latency_high;
pub(crate) mod messages_too_small;
pub(crate) mod no_reference;
pub(crate) mod regression;
pub(crate) mod result_implausible;
pub(crate) mod results_disagree;
pub(crate) mod runs_not_comparable;
pub(crate) mod test_cpu_limited;
pub(crate) mod test_not_across_nodes;
