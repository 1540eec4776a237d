//! A rail's flows, and what they say of each sender and receiver.

use std::collections::BTreeMap;

use railcheck_model::stats;

use super::{LEAST_PEERS, ends};
use crate::analysis::starvation;

pub(super) const SEND: usize = 0;
pub(super) const RECEIVE: usize = 1;
/// However common flukes are, so many slow tests show a fault.
pub const MOST_REPEATS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Flow {
    pub from: usize,
    pub to: usize,
    pub rate: f64,
    /// The other pairs that were tested at the same time.
    pub competing: u32,
    pub round: u32,
    /// A thread of the test kept a core busy, so the CPU was its limit.
    pub cpu_bound: bool,
    /// The share of the time that it had no core.
    pub cpu_wait: f32,
}

impl Flow {
    /// One that ran alone.
    pub fn new(from: usize, to: usize, rate: f64) -> Self {
        Self { from, to, rate, competing: 0, round: 0, cpu_bound: false, cpu_wait: 0.0 }
    }

    /// Whether the CPU can account for its falling short of this rate. It can then clear its ends, but not accuse them.
    pub fn is_cpu_limited(&self, expected: f64) -> bool {
        self.cpu_bound || starvation::explains(self.cpu_wait.into(), self.rate / expected)
    }
}

/// Sorted by sender and receiver, and the fastest of a path first.
#[derive(Debug, Clone, Default)]
pub struct Flows(Vec<Flow>);

impl FromIterator<Flow> for Flows {
    fn from_iter<I: IntoIterator<Item = Flow>>(flows: I) -> Self {
        let mut flows: Vec<Flow> = flows.into_iter().collect();
        flows.sort_unstable_by(|a, b| (a.from, a.to).cmp(&(b.from, b.to)).then(b.rate.total_cmp(&a.rate)));
        Self(flows)
    }
}

impl std::ops::Deref for Flows {
    type Target = [Flow];

    fn deref(&self) -> &[Flow] {
        &self.0
    }
}

impl Flows {
    /// The flows of each directed path. The first is the one that counts: other traffic can slow a test, but nothing
    /// speeds one up.
    pub fn paths(&self) -> impl Iterator<Item = &[Flow]> {
        self.chunk_by(|a, b| (a.from, a.to) == (b.from, b.to))
    }

    /// Those from one member to another.
    pub fn between(&self, from: usize, to: usize) -> &[Flow] {
        let start = self.partition_point(|flow| (flow.from, flow.to) < (from, to));
        let count = self[start..].iter().take_while(|flow| (flow.from, flow.to) == (from, to)).count();
        &self[start..start + count]
    }

    /// With each path that was measured in one direction only taken to be alike in the other.
    pub(crate) fn mirrored(self) -> Self {
        let one_way = self.iter().filter(|flow| self.between(flow.to, flow.from).is_empty());
        let back: Vec<Flow> = one_way.map(|flow| Flow { from: flow.to, to: flow.from, ..*flow }).collect();
        if back.is_empty() { self } else { self.0.into_iter().chain(back).collect() }
    }

    /// `share` is a flow's share of what its peers reach.
    pub(super) fn crowds(&self, share: impl Fn(&Flow) -> f64, slow_share: f64) -> Crowds {
        let slow = self.iter().filter(|flow| flow.competing > 0 && share(flow) < slow_share);
        let mut slow: Vec<(u32, (usize, usize), f64)> =
            slow.map(|flow| (flow.round, ends(flow.from, flow.to), share(flow))).collect();
        slow.sort_unstable_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(b.2.total_cmp(&a.2)));
        slow.dedup_by_key(|(round, pair, _)| (*round, *pair));
        // If all of them together would be slow, none of them is slow for sharing.
        let rounds = slow
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|pairs| pairs.iter().map(|(.., share)| share).sum::<f64>() >= slow_share);
        Crowds(rounds.map(|pairs| (pairs[0].0, pairs.iter().map(|(_, pair, _)| *pair).collect())).collect())
    }

    /// How many flows were slow, and fast when they ran again beside other tests.
    pub(super) fn flukes(&self, is_slow: impl Fn(&Flow) -> bool) -> usize {
        let fast_paths = self.paths().filter(|path| path[0].competing > 0 && !is_slow(&path[0]));
        fast_paths.flatten().filter(|flow| is_slow(flow)).count()
    }

    /// How often a side or a path must be slow, so that chance would do that to none in a hundred such clusters.
    pub(super) fn repeats_needed(&self, members: usize, flukes: usize) -> usize {
        if flukes == 0 || members < LEAST_PEERS {
            return 1;
        }
        let flows = self.len() as f64;
        (0.01 / flows).log(flukes as f64 / flows).ceil().min(MOST_REPEATS as f64) as usize
    }

    /// For each member, the figure that its send side and its receive side have shown they can reach.
    pub(super) fn levels(&self, members: usize, figure: impl Fn(&Flow) -> f64) -> Vec<[Option<f64>; 2]> {
        let mut figures: Vec<[Vec<f64>; 2]> = vec![Default::default(); members];
        for flow in self.paths().map(|path| &path[0]) {
            figures[flow.from][SEND].push(figure(flow));
            figures[flow.to][RECEIVE].push(figure(flow));
        }
        figures.into_iter().map(|sides| sides.map(level)).collect()
    }
}

/// One figure may be lucky, so it is the upper median of those that noise alone could set apart from the best.
pub(crate) fn level(mut figures: Vec<f64>) -> Option<f64> {
    let best = figures.iter().copied().reduce(f64::max)?;
    figures.retain(|figure| *figure >= 0.88 * best);
    stats::quantile(figures, 0.501)
}

/// For each round, the pairs that were slow in it, sorted. Pairs that share a link are slow together.
pub(super) struct Crowds(BTreeMap<u32, Vec<(usize, usize)>>);

impl Crowds {
    fn of(&self, flow: &Flow) -> &[(usize, usize)] {
        self.0.get(&flow.round).filter(|_| flow.competing > 0).map_or(&[], Vec::as_slice)
    }

    /// Whether routes that collide can account for a slow path: one other pair was slow whenever it was, or in a
    /// cluster with flukes any other.
    pub(super) fn may_collide(&self, path: &[Flow], has_flukes: bool) -> bool {
        if has_flukes {
            return path.iter().all(|flow| self.of(flow).len() > 1);
        }
        let own = ends(path[0].from, path[0].to);
        let is_always_there = |pair: &(usize, usize)| path.iter().all(|flow| self.of(flow).binary_search(pair).is_ok());
        self.of(&path[0]).iter().any(|pair| *pair != own && is_always_there(pair))
    }

    /// Whether slow flows are slow by themselves: one was the only slow pair of its round, or the rate did not rise
    /// when a third or more of the slow pairs had gone. A member that is slow `with_everyone` needs no such drop,
    /// since it would be fast with any that shared its uplink.
    pub(super) fn are_ruled_out(&self, flows: &[Flow], with_everyone: bool) -> bool {
        const RISE: f64 = 1.25;
        let crowd = |flow: &Flow| self.of(flow).len().max(1);
        let Some((least, most)) = flows.iter().map(crowd).min().zip(flows.iter().map(crowd).max()) else {
            return false;
        };
        let rate_in =
            |size: usize| stats::quantile(flows.iter().filter(|flow| crowd(flow) == size).map(|flow| flow.rate), 0.75);
        least == 1
            || ((with_everyone || 3 * least <= 2 * most) && rate_in(least) <= rate_in(most).map(|rate| rate * RISE))
    }
}
