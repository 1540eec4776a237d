//! One rail's bandwidth results, against peers and against ceilings.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::*;

use super::blame::{Blame, Flow, Flows, SLOW_SHARE, Thresholds};
use super::ceiling::{Ceiling, Framing, IMPOSSIBLE_SHARE, Limit};
use super::fabric::routes::{self, SlowLink};
use super::hardware::{Assumption, Known, TestHardware, assume};
use super::rails::{PairTable, Placed, on_rail, subnets};

use super::relief::Relieved;
use super::totals::Totals;

/// A thread that sleeps on the network for less than a fifth of the time is what limits the test.
pub const CPU_LIMITED_SHARE: f64 = 0.8;

/// Smaller messages measure the message rate, not the link.
pub(crate) const SMALLEST_GRADED: Bytes = Bytes::kib(16);

/// Of railcheck's own tests. An EFA device without RDMA write can send no more than one packet at a time.
pub(crate) fn smallest_graded(evidence: &Evidence) -> Bytes {
    let only_sends = evidence.ports().any(|(_, port)| port.efa.is_some_and(|efa| !efa.writes));
    if only_sends { Bytes::kib(8) } else { SMALLEST_GRADED }
}

/// Each switch on a path adds to its latency, so a time is slow only from twice that of its peers.
const SLOW_SHARE_OF_TIMES: f64 = 0.5;
/// Nor is it slow within this much of the shortest: four more switches and their cables in a tree of three tiers.
const SWITCH_HOPS: Seconds = Seconds::micros(1.5);

/// How flows are held against each other.
#[derive(Clone, Copy)]
struct Scale {
    slow_share: f64,
    /// Times differ by the switches on a path, so small differences between them mean nothing.
    are_rates: bool,
}

impl Scale {
    const LIVE: Self = Self { slow_share: SLOW_SHARE, are_rates: true };
}

pub struct RailBandwidth {
    pub(crate) rail: Rail,
    /// The table that the results were read from, if railcheck did not measure them.
    pub(crate) pasted: Option<Pasted>,
    pub(crate) flows: Flows,
    pub blame: Blame,
    /// Each member's nominal rate; where it is unknown, the lowest known one.
    pub capacity: Vec<f64>,
    pub(crate) ceilings: Vec<Option<Ceiling>>,
    /// Of a many-to-many test.
    pub(crate) totals: Option<Totals>,
    /// For each member with a ceiling: the worse of its best send and its best receive.
    pub(crate) standings: Vec<Standing>,
    good_share: f64,
    round_times: BTreeMap<u32, When>,
    /// The flows that these explain are left out of all the above.
    pub(crate) slow_links: Vec<SlowLink>,
    /// For each member, the switch that it is plugged into; empty if that is not known.
    pub leaves: Vec<Option<usize>>,
    /// Their flows under load are left out of all the above too.
    pub(crate) relieved: Vec<Relieved>,
}

pub(crate) struct Pasted {
    pub unit: PairUnit,
    /// Lower is better.
    pub is_time: bool,
    pub origin: Option<Origin>,
    pub assumptions: Vec<Assumption>,
    /// The worst and the middle repeat of each path whose worst is under half of that.
    pub unsteady: Vec<[Flow; 2]>,
}

impl Pasted {
    /// Between the table's figure and a flow's rate, which for a time is its inverse.
    pub(crate) fn flip(&self, figure: f64) -> f64 {
        if self.is_time { 1.0 / figure } else { figure }
    }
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
        Self::in_memory(evidence, rail, Memory::Host, grading)
    }

    pub fn in_memory(evidence: &Evidence, rail: &Rail, memory: Memory, grading: Grading) -> Self {
        let tests = evidence
            .observations
            .links_in(memory)
            .filter(|test| test.metric == Metric::Bandwidth && test.is_over(rail.protocol));
        // A sweep is graded by its largest size.
        let graded = tests.clone().filter_map(|test| test.size).max().filter(|size| *size >= smallest_graded(evidence));
        let mut mtus = vec![None; rail.members.len()];
        let mut flows = Vec::new();
        let mut alone = Vec::new();
        let mut round_times = BTreeMap::new();
        for (from, to, test) in on_rail(rail, tests.filter(|test| test.size == graded)) {
            let Some(rate) = test.rate() else { continue };
            for member in [from, to] {
                mtus[member] = mtus[member].max(test.detail(|details| details.mtu));
            }
            round_times.extend(test.time.map(|time| (test.conditions.round, When::at(time))));
            let kept = if test.conditions.other_rails_idle { &mut alone } else { &mut flows };
            kept.push(Flow {
                from,
                to,
                rate: rate.0,
                competing: test.conditions.competing,
                round: test.conditions.round,
                cpu_bound: test
                    .detail(|details| details.cpu_share)
                    .is_some_and(|share| f64::from(share) >= CPU_LIMITED_SHARE),
                cpu_wait: test.cpu_wait() as f32,
            });
        }
        let hosts = evidence.hosts_by_node();
        let stated = evidence.stated_for(rail);
        let ceiling = |(member, mtu): (&Endpoint, Option<u32>)| {
            Ceiling::of(&stated, hosts.get(member.node.as_str()).copied(), member, rail.protocol, mtu)
        };
        let ceilings: Vec<Option<Ceiling>> = rail.members.iter().zip(mtus).map(ceiling).collect();
        let judge = |flows: Flows| {
            let judged = Self::judge(rail.clone(), (evidence.model, Scale::LIVE), flows, ceilings.clone(), grading);
            Self { round_times: round_times.clone(), ..judged.in_fabric(evidence, Scale::LIVE, grading) }
        };
        let mut judged = judge(flows.iter().copied().collect());
        if !alone.is_empty() {
            let (members, relieved): (BTreeSet<usize>, Vec<Relieved>) =
                judged.relieved_by(&alone, memory).into_iter().unzip();
            flows.retain(|flow| !members.contains(&flow.from) && !members.contains(&flow.to));
            judged = Self { relieved, ..judge(flows.into_iter().chain(alone).collect()) };
        }
        // RoCE with a subnet for each leaf shows the leaves too.
        let subnets = subnets(evidence, rail);
        if judged.leaves.iter().all(Option::is_none)
            && subnets.iter().max().is_some_and(|last| last + 1 < subnets.len())
        {
            judged.leaves = subnets.into_iter().map(Some).collect();
        }
        judged
    }

    /// A pair that is listed in one direction only is taken to be alike in both. A table that does not say whether higher
    /// is better has no flows.
    pub(crate) fn pasted(evidence: &Evidence, table: &PairTable, hardware: &TestHardware, grading: Grading) -> Self {
        let first = table.rows.iter().find(|row| row.worked()).unwrap_or(&table.rows[0]);
        let unit = match first.value {
            Value::Rate(_) => PairUnit::BitsPerSecond,
            Value::Time(_) => PairUnit::Seconds,
            Value::Number(_) | Value::Done | Value::Failed(_) => PairUnit::Unstated,
        };
        let mut pasted = Pasted {
            unit,
            is_time: first.metric == Metric::Latency,
            origin: first.source.origin().cloned(),
            assumptions: Vec::new(),
            unsteady: Vec::new(),
        };
        let flow = |(from, to, row): Placed| {
            let figure = match row.value {
                Value::Rate(BitRate(figure)) | Value::Time(Seconds(figure)) | Value::Number(figure) => figure,
                Value::Done | Value::Failed(_) => return None,
            };
            let rate = pasted.flip(if row.conditions.bidirectional { figure / 2.0 } else { figure });
            (rate.is_finite() && row.metric != Metric::Other).then(|| Flow::new(from, to, rate))
        };
        // Of several sizes, the largest shows the bandwidth and the smallest the latency.
        let sizes = table.rows.iter().filter_map(|row| row.size);
        let graded = if pasted.is_time { sizes.min() } else { sizes.max() };
        let repeats: Flows =
            on_rail(&table.rail, table.paths().filter(|row| row.size == graded)).filter_map(flow).collect();
        // Nothing says that a slow repeat was disturbed, so the middle one stands for its path.
        let flows: Flows = repeats.paths().map(|path| path[path.len() / 2]).collect();
        let unsteady = repeats.paths().map(|path| [path[path.len() - 1], path[path.len() / 2]]);
        pasted.unsteady = unsteady.filter(|[worst, usual]| 2.0 * worst.rate < usual.rate && !pasted.is_time).collect();
        let mut limit = None;
        if unit == PairUnit::BitsPerSecond
            && let Some(link) = assume(&mut pasted.assumptions, "link", &hardware.link)
        {
            // One pair uses one adapter, unless the user says otherwise or it plainly used more.
            let one = Limit::link(link, hardware.layer, Framing::rdma(hardware.layer, None));
            let usual = stats::median(flows.iter().map(|flow| flow.rate)).unwrap_or(0.0);
            let is_meant =
                |nics: &Known<u32>| matches!(nics.source, Source::Flag(_)) || usual > IMPOSSIBLE_SHARE * one.rate.0;
            let nics =
                assume(&mut pasted.assumptions, "number of adapters per node", &hardware.nics.clone().filter(is_meant));
            limit = Some(one.times(nics.unwrap_or(1)));
        }
        let ceilings = vec![limit.map(|actual| Ceiling { nominal: actual.rate, actual }); table.rail.members.len()];
        let shortest = flows.iter().map(|flow| 1.0 / flow.rate).reduce(f64::min).filter(|_| unit == PairUnit::Seconds);
        let of_times = shortest.map_or(1.0, |time| time / (time + SWITCH_HOPS.0)).min(SLOW_SHARE_OF_TIMES);
        let scale =
            Scale { slow_share: if pasted.is_time { of_times } else { SLOW_SHARE }, are_rates: !pasted.is_time };
        let judged = Self::judge(table.rail.clone(), (Model::FullMesh, scale), flows.mirrored(), ceilings, grading);
        Self { pasted: Some(pasted), ..judged.in_fabric(evidence, scale, grading) }
    }

    /// Judges again without the flows that a link between switches explains.
    fn in_fabric(self, evidence: &Evidence, scale: Scale, grading: Grading) -> Self {
        let Some(fabric) = evidence.fabric.as_deref().filter(|_| self.totals.is_none()) else { return self };
        let sockets = routes::sockets(evidence, &self.rail.members);
        let leaves = sockets.iter().map(|socket| Some(fabric.port((*socket)?)?.peer?.0)).collect();
        let slow_links = routes::slow_links(
            fabric,
            &sockets,
            &self.flows,
            |flow| self.share(flow) < self.blame.threshold,
            |flow| self.is_cpu_limited(flow),
            &self.blame.cleared,
        );
        if slow_links.is_empty() {
            return Self { leaves, ..self };
        }
        let others = self
            .flows
            .iter()
            .filter(|flow| slow_links.iter().all(|link| !link.paths.contains(&(flow.from, flow.to))))
            .copied()
            .collect();
        Self { leaves, slow_links, ..Self::judge(self.rail, (Model::FullMesh, scale), others, self.ceilings, grading) }
    }

    /// Whether a pair is slow in a way that the fabric's routes explain, or might.
    pub fn has_slow_paths(&self) -> bool {
        self.blame.all_slow_pairs().next().is_some() || !self.slow_links.is_empty()
    }

    /// From and to, of each path that has been as fast as its peers.
    pub fn fast_paths(&self) -> impl Iterator<Item = (usize, usize)> {
        self.flows.iter().filter(|flow| self.share(flow) >= self.blame.threshold).map(|flow| (flow.from, flow.to))
    }

    /// A flow's rate in the unit that it came in.
    pub(crate) fn show(&self, rate: f64) -> String {
        match self.pasted.as_ref().map(|pasted| (pasted.unit, pasted.flip(rate))) {
            None | Some((PairUnit::BitsPerSecond, _)) => BitRate(rate).to_string(),
            Some((PairUnit::Seconds, figure)) => Seconds(figure).to_string(),
            Some((PairUnit::Unstated, figure)) => three_digits(figure),
        }
    }

    /// Two rates in the unit that they came in; None if that is not known.
    pub(crate) fn figures(&self, observed: f64, expected: f64) -> Option<Figures> {
        match self.pasted.as_ref().map(|pasted| pasted.unit) {
            None | Some(PairUnit::BitsPerSecond) => Some(Figures { observed, expected, unit: Unit::BitsPerSecond }),
            Some(PairUnit::Seconds) => {
                Some(Figures { observed: 1.0 / observed, expected: 1.0 / expected, unit: Unit::Seconds })
            }
            Some(PairUnit::Unstated) => None,
        }
    }

    pub(crate) fn assumptions(&self) -> &[Assumption] {
        self.pasted.as_ref().map_or(&[], |pasted| &pasted.assumptions)
    }

    /// Against what its peers reach.
    pub(crate) fn is_cpu_limited(&self, flow: &Flow) -> bool {
        flow.is_cpu_limited(self.blame.reference * self.capacity[flow.from].min(self.capacity[flow.to]))
    }

    /// When these flows ran.
    pub(crate) fn when<'a>(&self, flows: impl IntoIterator<Item = &'a Flow>) -> Option<When> {
        flows.into_iter().filter_map(|flow| self.round_times.get(&flow.round).copied()).reduce(When::and)
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.pasted.as_ref()?.origin.as_ref()
    }

    fn judge(
        rail: Rail,
        (model, Scale { slow_share, are_rates }): (Model, Scale),
        flows: Flows,
        ceilings: Vec<Option<Ceiling>>,
        grading: Grading,
    ) -> Self {
        let nominal = || ceilings.iter().map(|ceiling| Some(ceiling.as_ref()?.nominal.0));
        let slowest = nominal().flatten().reduce(f64::min).unwrap_or(1.0);
        let capacity: Vec<f64> = nominal().map(|rate| rate.unwrap_or(slowest)).collect();
        let totals = (model == Model::ManyToMany).then(|| Totals::of(&flows, &ceilings, grading));
        let (blame, standings) = match &totals {
            // Flows that share an adapter are not each other's peers.
            Some(totals) => (Blame::default(), totals.standings(&ceilings)),
            None => {
                let has_ceilings = ceilings.iter().all(Option::is_some);
                let blame = Blame::against_peers(
                    &capacity,
                    &flows,
                    Thresholds { slow_share, has_ceilings, are_alike: are_rates },
                );
                let standings = standings(&flows, &ceilings, &blame);
                (blame, standings)
            }
        };
        Self {
            rail,
            pasted: None,
            flows,
            blame,
            capacity,
            ceilings,
            totals,
            round_times: BTreeMap::new(),
            standings,
            good_share: grading.good,
            slow_links: Vec::new(),
            leaves: Vec::new(),
            relieved: Vec::new(),
        }
    }

    /// Those short of their ceiling whom no slow-node or slow-pair finding accounts for.
    pub(crate) fn short_of_ceiling(&self) -> impl Iterator<Item = &Standing> {
        // A pair that is slow against peers who are slow themselves does not account for its ends.
        let unclear = if self.blame.reference >= self.good_share { self.blame.unclear() } else { BTreeSet::new() };
        let is_named = move |member: usize| unclear.contains(&member) || self.blame.accused(member).is_some();
        self.standings.iter().filter(move |standing| standing.share() < self.good_share && !is_named(standing.member))
    }

    /// Of what its two ends can carry.
    pub(crate) fn share(&self, flow: &Flow) -> f64 {
        flow.rate / self.capacity[flow.from].min(self.capacity[flow.to])
    }

    /// Those with a side that met only slow partners, and so never showed what it can do.
    pub(crate) fn obscured(&self) -> Vec<usize> {
        let mut sides: Vec<[Option<bool>; 2]> = vec![[None; 2]; self.capacity.len()];
        for flow in self.flows.iter().filter(|_| !self.blame.slow_members.is_empty()) {
            let [sender, receiver] = self.blame.accuses(flow);
            *sides[flow.from][0].get_or_insert(true) &= receiver;
            *sides[flow.to][1].get_or_insert(true) &= sender;
        }
        (0..sides.len())
            .filter(|member| sides[*member].contains(&Some(true)) && self.blame.accused(*member).is_none())
            .collect()
    }

    /// The members whose results are under their ceiling for no known reason, and so worth measuring again.
    pub fn doubtful(&self) -> BTreeSet<usize> {
        self.short_of_ceiling().filter(|standing| !standing.cpu_limited).map(|standing| standing.member).collect()
    }
}

/// A flow with a slow partner says nothing of a member.
fn standings(flows: &[Flow], ceilings: &[Option<Ceiling>], blame: &Blame) -> Vec<Standing> {
    let mut best: Vec<[Option<Standing>; 2]> = vec![[None, None]; ceilings.len()];
    for flow in flows {
        let (Some(from), Some(to)) = (&ceilings[flow.from], &ceilings[flow.to]) else { continue };
        let limit = if to.actual.rate < from.actual.rate { &to.actual } else { &from.actual };
        let rate = BitRate(flow.rate);
        let accused = blame.accuses(flow);
        for (member, side) in [(flow.from, 0), (flow.to, 1)] {
            if !accused[1 - side] && best[member][side].as_ref().is_none_or(|known| rate / limit.rate > known.share()) {
                best[member][side] = Some(Standing {
                    member,
                    rate,
                    limit: limit.clone(),
                    cpu_limited: flow.is_cpu_limited(limit.rate.0),
                });
            }
        }
    }
    best.into_iter()
        .filter_map(|sides| sides.into_iter().flatten().min_by(|a, b| a.share().total_cmp(&b.share())))
        .collect()
}
