//! A GPU collective: inside a node against what the platform is known to reach, and across nodes against the adapters.

use railcheck_model::{BitRate, Bytes, Collective, Grading, Platform, Seconds};

use super::{Locality, RateGrade, RateStanding, TimeGrade, TimeStanding};
use crate::analysis::ceiling::{Framing, IMPOSSIBLE_SHARE, LatencyLimit, Limit};
use crate::analysis::curve;
use crate::analysis::hardware::{Assumption, Network, TestHardware, assume};
use crate::analysis::platforms::{self, LARGE, LONG};
use crate::analysis::table::Table;

/// Up to this size, a collective's time is all latency.
pub(super) const SMALL: Bytes = Bytes::kib(8);

fn locality(table: &Table) -> Option<Locality> {
    if table.job.separate_jobs {
        Some(Locality::SeparateJobs)
    } else {
        (table.job.ranks == Some(1)).then_some(Locality::OneGpu)
    }
}

pub(super) fn grade(
    table: &Table,
    hardware: &TestHardware,
    of_site: &[Platform],
    grading: Grading,
) -> Option<RateGrade> {
    let rate = curve::plateau(&table.rows)?;
    if let Some(locality) = locality(table) {
        return Some(RateGrade::new(rate, RateStanding::NotAcross(locality), Vec::new()));
    }
    let mut grader = Grader { table, hardware, of_site, grading, rate, large: LARGE, assumptions: Vec::new() };
    let standing = if hardware.node_count() == Some(1) { grader.inside_node() } else { grader.across_nodes() };
    let largest = table.rows.iter().max_by_key(|row| row.bytes)?;
    let is_large =
        largest.bytes >= Some(grader.large) || (largest.seconds >= Some(LONG) && largest.bytes >= Some(Bytes::mib(1)));
    let stands_at_any_size = match &standing {
        RateStanding::Against(limit) => rate / limit.rate >= grading.good,
        RateStanding::Above(_) => true,
        _ => false,
    };
    Some(if is_large || stands_at_any_size {
        RateGrade::new(rate, standing, grader.assumptions)
    } else {
        RateGrade::new(rate, RateStanding::TooSmall(grader.large), Vec::new())
    })
}

/// The limit is a rule of thumb: published runs take tens of microseconds, and Oracle's of 128 GB200 takes 190. A tree's depth grows slowly with the ranks,
/// but a ring passes through every one.
pub(super) fn grade_small_messages(table: &Table, hardware: &TestHardware) -> Option<TimeGrade> {
    let time = curve::base_time(&table.rows, SMALL).filter(|_| locality(table).is_none())?;
    let each_rank = if table.collective == Some(Collective::AllReduce) { 1.0 } else { 5.0 };
    let limit = LatencyLimit {
        time: Seconds::micros(100.0 + each_rank * f64::from(hardware.rank_count().unwrap_or(16))),
        name: "a collective of this many ranks",
        firm: hardware.network.is_some() || hardware.node_count() == Some(1),
    };
    Some(TimeGrade { time, standing: TimeStanding::Against(limit), assumptions: Vec::new() })
}

struct Grader<'a> {
    table: &'a Table<'a>,
    hardware: &'a TestHardware,
    of_site: &'a [Platform],
    grading: Grading,
    rate: BitRate,
    /// The size from which the expected rate holds.
    large: Bytes,
    assumptions: Vec<Assumption>,
}

impl Grader<'_> {
    fn platform(&mut self, gpus: Option<u32>) -> Option<Limit> {
        let known =
            platforms::known_rate(self.of_site, &self.hardware.gpu.as_ref()?.value, gpus, self.table.collective?)?;
        assume(&mut self.assumptions, "GPU", &self.hardware.gpu);
        self.large = known.size;
        Some(known.limit)
    }

    fn inside_node(&mut self) -> RateStanding {
        assume(&mut self.assumptions, "number of nodes", &self.hardware.nodes);
        let known = self.hardware.rank_count().and_then(|gpus| {
            // NCCL counts the trays of one NVLink domain as one node.
            self.platform(Some(gpus)).or_else(|| if gpus > 4 { self.platform(None) } else { None })
        });
        known.map_or(RateStanding::UnknownPlatform, RateStanding::Against)
    }

    fn across_nodes(&mut self) -> RateStanding {
        let gpu = self.hardware.gpu.as_ref().map(|gpu| gpu.value.as_str());
        let Some(gpu) = gpu.filter(|gpu| platforms::has_nvlink_between_nodes(self.of_site, gpu)) else {
            return self.over_adapters();
        };
        let rack = self
            .table
            .collective
            .and_then(|collective| Some(platforms::known_rate(self.of_site, gpu, None, collective)?.limit));
        if let Some(rack) = rack.filter(|rack| self.rate / rack.rate >= self.grading.good) {
            assume(&mut self.assumptions, "GPU", &self.hardware.gpu);
            return RateStanding::Against(rack);
        }
        match self.over_adapters() {
            RateStanding::Against(limit) if self.rate / limit.rate >= self.grading.good => {
                RateStanding::AdaptersInPlaceOfNvlink(limit)
            }
            RateStanding::Above(_) => RateStanding::UnknownPlatform,
            other => other,
        }
    }

    fn over_adapters(&mut self) -> RateStanding {
        let hardware = self.hardware;
        let local =
            hardware.rank_count().zip(hardware.node_count()).map(|(ranks, nodes)| (ranks / nodes.max(1)).max(1));
        let Some(link) = assume(&mut self.assumptions, "link", &hardware.link) else { return RateStanding::NoHardware };
        let slot = assume(&mut self.assumptions, "PCIe link", &hardware.pcie).map(|pcie| Limit::pcie(pcie, None));
        let link = Limit::link(link, hardware.layer, Framing::rdma(hardware.layer, hardware.mtu));
        // NCCL joins the two ports of a card.
        let is_efa = hardware.network.as_ref().is_some_and(|network| network.value == Network::Efa);
        let is_dual = !is_efa
            && hardware.nics.as_ref().zip(local).is_some_and(|(nics, local)| local >= 4 && nics.value == 2 * local);
        let one = slot.into_iter().fold(link.times(if is_dual { 2 } else { 1 }), Limit::lower);
        // A GPU drives one card. With no count, only a result under one link's rate is surely low.
        let nics = assume(&mut self.assumptions, "number of adapters per node", &hardware.nics)
            .map(|nics| platforms::adapters_in_use(nics, local.unwrap_or(nics), is_efa));
        let is_surely_low = hardware.nodes.is_some() && self.rate / one.rate < self.grading.fair;
        let Some(nics) = nics.or((local == Some(1) || is_surely_low).then_some(1)) else {
            return RateStanding::NoHardware;
        };
        let ranks = local.zip(hardware.rank_count());
        let limit =
            self.table.collective.and_then(|collective| platforms::over_adapters(one.times(nics), collective, ranks));
        let Some(limit) = limit else { return RateStanding::UnknownPlacement };
        // Trees and in-switch reduction send an all-reduce's data over each link once, where a ring sends it twice.
        let most = IMPOSSIBLE_SHARE * if self.table.collective == Some(Collective::AllReduce) { 2.0 } else { 1.0 };
        if self.rate / limit.rate > most {
            return RateStanding::Above(limit);
        }
        let inside = local.filter(|gpus| *gpus == 8).and_then(|gpus| self.platform(Some(gpus)));
        RateStanding::Against(inside.into_iter().fold(limit, Limit::lower))
    }
}
