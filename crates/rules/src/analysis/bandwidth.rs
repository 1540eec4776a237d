//! One rail's bandwidth results, against peers and against ceilings.

use std::collections::{BTreeSet, HashMap, HashSet};

use railcheck_model::*;

use super::blame::{Blame, Flow};
use super::ceiling::{Ceiling, Framing, Limit};
use super::on_rail;
use super::setting::Setting;

/// A thread that sleeps on the network for less than a fifth of the time is what limits the test.
pub(crate) const CPU_LIMITED_SHARE: f64 = 0.8;

/// Smaller messages measure the message rate, not the link.
pub(crate) const SMALLEST_GRADED: Bytes = Bytes::kib(16);

pub struct RailBandwidth {
    pub(crate) rail: Rail,
    /// The table that the results were read from, if railcheck did not measure them.
    pub(crate) pasted: Option<(PairUnit, Origin)>,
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

impl RailBandwidth {
    pub fn new(evidence: &Evidence, rail: &Rail, grading: Grading) -> Self {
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
        Self::judge(rail.clone(), flows, ceilings, grading)
    }

    /// A pair that is listed in one direction only is taken to be alike in both.
    pub(crate) fn pasted(evidence: &Evidence, table: &PairTable, grading: Grading) -> Self {
        let names: BTreeSet<&String> = table.rows.iter().flat_map(|row| [&row.from, &row.to]).collect();
        let places: HashMap<&String, usize> = names.iter().copied().zip(0..).collect();
        let listed: HashSet<(&String, &String)> = table.rows.iter().map(|row| (&row.from, &row.to)).collect();
        let mut flows = Vec::new();
        for row in table.rows.iter().filter(|row| table.unit != PairUnit::Seconds || row.value > 0.0) {
            let rate = if table.unit == PairUnit::Seconds { 1.0 / row.value } else { row.value };
            let (from, to) = (places[&row.from], places[&row.to]);
            flows.push(Flow { from, to, rate, excused: false });
            flows.extend((!listed.contains(&(&row.to, &row.from))).then_some(Flow {
                from: to,
                to: from,
                rate,
                excused: false,
            }));
        }
        let setting = Setting::of(evidence, &Table::default());
        let link = setting.link.filter(|_| table.unit == PairUnit::BitsPerSecond);
        let limit = link.map(|link| Limit::link(link.value, setting.layer, Framing::rdma(setting.layer, None)));
        let limit = limit.map(|limit| limit.times(setting.nics.map_or(1, |nics| nics.value)));
        let ceilings = vec![limit.map(|actual| Ceiling { nominal: actual.rate, actual }); names.len()];
        let members = names.into_iter().map(|node| Endpoint { node: node.clone(), ..Endpoint::default() }).collect();
        let rail = Rail { protocol: Protocol::Rdma, name: String::new(), members, guessed: false, fallback: false };
        Self { pasted: Some((table.unit, table.origin.clone())), ..Self::judge(rail, flows, ceilings, grading) }
    }

    /// A flow's rate in the unit that it came in.
    pub(crate) fn show(&self, rate: f64) -> String {
        match self.pasted {
            Some((PairUnit::Seconds, _)) => Seconds(1.0 / rate).to_string(),
            Some((PairUnit::Unstated, _)) => three_digits(rate),
            _ => BitRate(rate).to_string(),
        }
    }

    pub(crate) fn origin(&self) -> Option<Origin> {
        self.pasted.as_ref().map(|(_, origin)| origin.clone())
    }

    fn judge(rail: Rail, flows: Vec<Flow>, ceilings: Vec<Option<Ceiling>>, grading: Grading) -> Self {
        let capacity: Option<Vec<f64>> = ceilings.iter().map(|ceiling| Some(ceiling.as_ref()?.nominal.0)).collect();
        let capacity = capacity.unwrap_or_else(|| vec![1.0; ceilings.len()]);
        let blame = Blame::against_peers(&capacity, &flows);
        let standings = standings(&flows, &ceilings);
        Self { rail, pasted: None, flows, blame, capacity, ceilings, standings, good_share: grading.good }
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
