//! One launch of collectives against what its nodes should reach.

use std::collections::BTreeMap;

use railcheck_model::*;

use super::launch::{Launch, step_of};
use crate::analysis::ceiling::{Ceiling, Limit, pcie_limits};
use crate::analysis::platforms::{
    LARGE, LONG, adapters_in_use, gigabytes, has_nvlink_between_nodes, known_rate, over_adapters,
};
use crate::analysis::sharing::function_of;
use crate::analysis::slots::slots_of_port;

/// In host memory, start-up costs are small sooner.
const LARGE_ON_HOSTS: Bytes = Bytes::mib(16);

/// A ring moves one rank's part at a time, and pays each hop's latency.
const LARGE_PER_RANK: Bytes = Bytes::mib(8);
const LONG_PER_RANK: Seconds = Seconds(0.0005);

/// One operation's last bus bandwidth.
#[derive(Clone)]
pub(crate) struct Reached<'a> {
    pub observation: &'a Observation,
    pub step: CollectiveStep,
    pub rate: BitRate,
    pub is_large: bool,
    pub limit: Option<Limit>,
}

impl Reached<'_> {
    pub(crate) fn share(&self) -> Option<f64> {
        self.limit.as_ref().filter(|_| self.is_large).map(|limit| self.rate / limit.rate)
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} bus bandwidth {} at {}", self.step.operation, gigabytes(self.rate), self.step.size)
    }
}

/// What joins the nodes of a test.
#[derive(Clone, Copy, PartialEq)]
enum Between {
    /// Across several NVLink domains they are the least to expect, and the group's parts are made to use them.
    Adapters,
    Nvlink,
    Unknown,
}

impl Between {
    fn of(evidence: &Evidence, whole: &Launch) -> Self {
        let can_join =
            whole.job.gpu.as_ref().is_some_and(|gpu| has_nvlink_between_nodes(evidence.site_platforms(), gpu));
        // `nvlink-unused` reports that.
        let is_off = evidence.nccl.iter().any(|log| log.nvlink_between_nodes == Some(false));
        match evidence.is_one_nvlink_domain(whole.nodes) {
            _ if !can_join || is_off => Self::Adapters,
            Some(true) => Self::Nvlink,
            Some(false) => Self::Adapters,
            None => Self::Unknown,
        }
    }
}

pub struct CollectiveStanding<'a> {
    pub(crate) launch: Launch<'a>,
    pub(crate) operations: Vec<Reached<'a>>,
    /// The operation that the launch is graded by.
    pub(crate) decisive: Option<Reached<'a>>,
    is_slow: bool,
}

impl<'a> CollectiveStanding<'a> {
    /// One for each launch. The first is of the whole group.
    pub fn all(evidence: &'a Evidence, grading: Grading) -> Vec<Self> {
        let launches = Launch::all(evidence);
        let alone = alone(&launches);
        let between = launches.first().map_or(Between::Adapters, |whole| Between::of(evidence, whole));
        launches.into_iter().map(|launch| Self::of(evidence, launch, between, alone.clone(), grading)).collect()
    }

    fn of(evidence: &Evidence, launch: Launch<'a>, between: Between, alone: Option<Limit>, grading: Grading) -> Self {
        let links = links(evidence, launch);
        let alone = alone.filter(|_| launch.nodes.len() > 1);
        let large = if launch.is_on_mpi() {
            LARGE_ON_HOSTS
        } else {
            LARGE.max(Bytes(LARGE_PER_RANK.0 * u64::from(launch.ranks())))
        };
        let long = Seconds(LONG.0.max(LONG_PER_RANK.0 * f64::from(launch.ranks())));
        let has_nvls = launch.job.data_type != Some(DataType::Int8)
            && !evidence.settings.contains_key("NCCL_ALGO")
            && evidence.settings.get("NCCL_NVLS_ENABLE").is_none_or(|value| value != "0");
        let reached = |observation: &'a Observation| {
            let step = step_of(observation)?;
            let like = if step.operation == Collective::AllReduce && !has_nvls {
                Collective::AllGather
            } else {
                step.operation
            };
            let is_across = launch.nodes.len() > 1;
            let gpus = (!is_across || between != Between::Nvlink).then_some(launch.ranks_per_node());
            let known = launch.job.gpu.as_ref().and_then(|gpu| known_rate(evidence.site_platforms(), gpu, gpus, like));
            let large = known.as_ref().map_or(large, |known| known.size.max(large));
            // A sweep's small sizes can pass a shaper or a switch's buffer in one burst.
            let is_large = step.size >= large || (observation.seconds() >= Some(long) && step.size >= Bytes::mib(1));
            let known = known.map(|known| known.limit);
            let across = links.clone().and_then(|links| {
                over_adapters(links, step.operation, Some((launch.ranks_per_node(), launch.ranks())))
            });
            let limit = match between {
                _ if !is_across => known,
                Between::Nvlink => known,
                Between::Adapters => {
                    across.map(|across| known.or(alone.clone()).into_iter().fold(across, Limit::lower))
                }
                Between::Unknown => None,
            };
            Some(Reached { observation, step, rate: observation.rate()?, is_large, limit })
        };
        let operations: Vec<Reached> = launch.largest_sizes().filter_map(reached).collect();
        let graded = operations.iter().filter_map(|reached| Some((reached.share()?, reached)));
        let by_share = |a: &(f64, &Reached), b: &(f64, &Reached)| a.0.total_cmp(&b.0);
        // MPI's algorithms differ widely in their use of a link, but a slow link holds back the best of them too.
        let (decisive, least) = if launch.is_on_mpi() {
            (graded.max_by(by_share), grading.fair)
        } else {
            (graded.min_by(by_share), grading.good)
        };
        let is_slow = decisive.is_some_and(|(share, _)| share < least);
        Self { launch, decisive: decisive.map(|(_, reached)| reached.clone()), operations, is_slow }
    }

    pub fn is_faulty(&self) -> bool {
        self.is_slow || self.launch.fault().is_some()
    }

    /// The one to repeat on parts of the group.
    pub fn worst_step(&self) -> Option<CollectiveStep> {
        match self.launch.fault() {
            Some((observation, _)) => step_of(observation),
            None => self.decisive.as_ref().map(|reached| reached.step),
        }
    }

    /// The operation that stands for the launch.
    pub(crate) fn headline(&self) -> Option<&Reached<'a>> {
        self.decisive.as_ref().or(self.operations.first())
    }

    pub(crate) fn share(&self) -> Option<f64> {
        self.decisive.as_ref()?.share()
    }
}

/// What the median node reached by itself: on PCIe, its GPUs may be unable to feed its adapters.
fn alone(launches: &[Launch]) -> Option<Limit> {
    let single = launches.iter().filter(|launch| launch.nodes.len() == 1 && launch.ranks() > 1);
    let rate = BitRate(stats::median(single.filter_map(|launch| Some(launch.largest_sizes().last()?.rate()?.0)))?);
    Some(Limit { rate, sum: format!("a node by itself reaches {}", gigabytes(rate)) })
}

/// A node's adapters on the compute network: RDMA if it has any.
pub(crate) fn adapters<'a>(evidence: &'a Evidence, node: &str) -> Vec<(&'a Rail, &'a Endpoint)> {
    let of = |protocol: Protocol| {
        let rails = evidence.rails.iter().filter(|rail| rail.protocol == protocol && !rail.fallback);
        rails
            .filter_map(|rail| Some((rail, rail.members.iter().find(|member| member.node == node)?)))
            .collect::<Vec<(&Rail, &Endpoint)>>()
    };
    Some(of(Protocol::Rdma)).filter(|all| !all.is_empty()).unwrap_or_else(|| of(Protocol::Tcp))
}

/// What the median node's adapters carry together, so that one node with a slow link still stands out. A rank drives one
/// card, with all of its ports.
fn links(evidence: &Evidence, launch: Launch) -> Option<Limit> {
    let of_node = |node: &String| {
        let host = evidence.host(node)?;
        let mut cards: BTreeMap<Result<&str, &Endpoint>, Vec<(&Rail, &Endpoint)>> = BTreeMap::new();
        for (rail, member) in adapters(evidence, node) {
            cards.entry(function_of(host, member).map(PciDevice::slot).ok_or(member)).or_default().push((rail, member));
        }
        let slowest = cards.values().filter_map(|ports| card_limit(evidence, host, ports)).reduce(Limit::lower)?;
        let ports_each = cards.values().map(Vec::len).min()? as u32;
        let count = evidence.stated.nics.map_or(cards.len() as u32, |nics| nics.div_ceil(ports_each));
        let is_efa = !launch.is_on_mpi() && host.ports.iter().any(Port::is_efa);
        Some(slowest.times(adapters_in_use(count, launch.ranks_per_node(), is_efa)))
    };
    let mut each: Vec<Limit> = launch.nodes.iter().map(of_node).collect::<Option<_>>()?;
    each.sort_by(|a, b| a.rate.0.total_cmp(&b.rate.0));
    each.get(each.len() / 2).cloned()
}

fn card_limit(evidence: &Evidence, host: &Host, ports: &[(&Rail, &Endpoint)]) -> Option<Limit> {
    let ceiling = |(rail, member): &(&Rail, &Endpoint)| {
        Ceiling::of(&evidence.stated_for(rail), Some(host), member, rail.protocol, None)
    };
    let mut port = ports.iter().filter_map(ceiling).map(|ceiling| ceiling.actual).reduce(Limit::lower)?;
    let first = ports.first()?.1;
    if let Some(whole) = host.port_of(first).filter(|port| slots_of_port(host, port) > 1).and_then(Limit::of_port) {
        port = port.lower(Limit { rate: whole.rate * 0.5, sum: format!("{}, shared by two slots", whole.sum) });
    }
    let slot = function_of(host, first).into_iter().flat_map(|function| pcie_limits(host, function));
    Some(slot.fold(port.times(ports.len() as u32), Limit::lower))
}
