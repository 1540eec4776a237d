//! One rail's bandwidth results, against peers and against ceilings.

use std::collections::BTreeSet;

use railcheck_model::{BitRate, Bytes, Evidence, Grading, Rail, Rung};

use super::blame::{Blame, Flow};
use super::ceiling::{Ceiling, Limit};
use super::on_rail;

/// A thread that sleeps on the network for less than a fifth of the time is what limits the test.
pub(crate) const CPU_LIMITED_SHARE: f64 = 0.8;

/// Smaller messages measure the message rate, not the link.
pub(crate) const SMALLEST_GRADED: Bytes = Bytes::kib(16);

pub struct RailBandwidth<'a> {
    pub(crate) rail: &'a Rail,
    pub flows: Vec<Flow>,
    pub blame: Blame,
    /// Each member's nominal rate, or all ones if one is unknown.
    pub capacity: Vec<f64>,
    pub(crate) ceilings: Vec<Option<Ceiling>>,
    /// For each member with a ceiling: the worse of its best send and its best receive.
    pub(crate) standings: Vec<Standing>,
    good_share: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Standing {
    pub member: usize,
    pub rate: BitRate,
    pub limit: Limit,
    pub cpu_limited: bool,
}

impl Standing {
    pub(crate) fn share(&self) -> f64 {
        self.rate / self.limit.rate
    }
}

impl<'a> RailBandwidth<'a> {
    pub fn new(evidence: &'a Evidence, rail: &'a Rail, grading: Grading) -> Self {
        let mut flows = Vec::new();
        let mut mtus = vec![None; rail.members.len()];
        for (from, to, test) in
            on_rail(evidence, rail).filter(|(.., test)| test.rung == Rung::Bandwidth && test.size >= SMALLEST_GRADED)
        {
            let Some((reading, rate)) = test.reading().and_then(|reading| Some((reading, reading.rate?))) else {
                continue;
            };
            flows.push(Flow { from, to, rate: rate.0, excused: reading.cpu_share >= Some(CPU_LIMITED_SHARE) });
            for member in [from, to] {
                mtus[member] = mtus[member].max(reading.mtu);
            }
        }
        let ceilings: Vec<Option<Ceiling>> =
            rail.members.iter().zip(mtus).map(|(member, mtu)| Ceiling::of(evidence, member, rail, mtu)).collect();
        let capacity: Option<Vec<f64>> = ceilings.iter().map(|ceiling| Some(ceiling.as_ref()?.nominal.0)).collect();
        let capacity = capacity.unwrap_or_else(|| vec![1.0; ceilings.len()]);
        let blame = Blame::against_peers(&capacity, &flows);
        let standings = standings(&flows, &ceilings);
        Self { rail, flows, blame, capacity, ceilings, standings, good_share: grading.good }
    }

    /// Those under their ceiling whom no slow-node or slow-pair finding accounts for.
    pub(crate) fn short_of_ceiling(&self) -> impl Iterator<Item = &Standing> {
        self.standings
            .iter()
            .filter(|standing| standing.share() < self.good_share && !self.blame.names(standing.member))
    }

    /// The members whose results are under their ceiling for no known reason, and so worth measuring again.
    pub fn doubtful(&self) -> BTreeSet<usize> {
        self.short_of_ceiling().filter(|standing| !standing.cpu_limited).map(|standing| standing.member).collect()
    }
}

fn standings(flows: &[Flow], ceilings: &[Option<Ceiling>]) -> Vec<Standing> {
    let mut best: Vec<[Option<Standing>; 2]> = vec![[None, None]; ceilings.len()];
    for flow in flows {
        let (Some(from), Some(to)) = (&ceilings[flow.from], &ceilings[flow.to]) else { continue };
        let limit = if to.actual.rate < from.actual.rate { &to.actual } else { &from.actual };
        let rate = BitRate(flow.rate);
        for (member, side) in [(flow.from, 0), (flow.to, 1)] {
            if best[member][side].as_ref().is_none_or(|known| rate / limit.rate > known.share()) {
                best[member][side] = Some(Standing { member, rate, limit: limit.clone(), cpu_limited: flow.excused });
            }
        }
    }
    best.into_iter()
        .filter_map(|sides| sides.into_iter().flatten().min_by(|a, b| a.share().total_cmp(&b.share())))
        .collect()
}
