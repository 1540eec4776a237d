//! Which members of a rail explain its slow flows.
//!
//! A flow is no faster than its sender, its receiver or the path between them. So one fast flow clears both of its
//! sides, and a slow flow with a cleared partner accuses the other side. Of a repeated flow the best counts: other
//! traffic can slow a test, but nothing speeds one up.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::{Direction, stats};

/// Under this share of what its peers reach, a flow is slow. With 3% noise it lies over 3 standard deviations from
/// both a healthy node and one that is 20% slow.
pub const SLOW_SHARE: f64 = 0.85;
/// What peers reach: high, so that it holds when many pairs have a slow end, but not the one luckiest flow.
const REFERENCE_QUANTILE: f64 = 0.9;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Flow {
    pub from: usize,
    pub to: usize,
    pub rate: f64,
    /// Something other than the network held it back: it can clear its ends, but not accuse them.
    pub excused: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SlowMember {
    pub member: usize,
    pub direction: Direction,
    /// Its best rate on the slower of its slow sides.
    pub rate: f64,
    /// What its peers would reach in its place.
    pub expected: f64,
    /// The cleared members that it was slow with.
    pub partners: BTreeSet<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SlowPair {
    pub from: usize,
    pub to: usize,
    pub both_ways: bool,
    pub rate: f64,
    pub expected: f64,
    pub times_measured: usize,
    /// Both ends are fast with others, so the path is at fault. If not, the data can't tell the ends apart.
    pub ends_cleared: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Blame {
    pub slow_members: Vec<SlowMember>,
    pub slow_pairs: Vec<SlowPair>,
    /// For each member: it has sent and received as fast as its kind does.
    pub cleared: Vec<bool>,
}

impl Blame {
    /// `capacity` is each member's nominal rate, so that unlike hardware is compared by share; any equal numbers
    /// serve if it is unknown.
    pub fn against_peers(capacity: &[f64], flows: &[Flow]) -> Self {
        let mut shares = vec![[None::<f64>; 2]; capacity.len()];
        for flow in flows {
            let share = flow.rate / capacity[flow.from].min(capacity[flow.to]);
            for (member, side) in [(flow.from, SEND), (flow.to, RECEIVE)] {
                shares[member][side] = Some(shares[member][side].map_or(share, |best| best.max(share)));
            }
        }
        let reference = stats::quantile(shares.into_iter().flatten().flatten(), REFERENCE_QUANTILE);
        Self::against(reference.unwrap_or(1.0), capacity, flows)
    }

    /// `reference` is the share of its capacity that a healthy flow reaches.
    pub(crate) fn against(reference: f64, capacity: &[f64], flows: &[Flow]) -> Self {
        let mut best = vec![[f64::NEG_INFINITY; 2]; capacity.len()];
        let mut pairs: BTreeMap<(usize, usize), (Flow, usize)> = BTreeMap::new();
        for flow in flows {
            best[flow.from][SEND] = best[flow.from][SEND].max(flow.rate);
            best[flow.to][RECEIVE] = best[flow.to][RECEIVE].max(flow.rate);
            let (kept, times) = pairs.entry((flow.from, flow.to)).or_insert((*flow, 0));
            *times += 1;
            if flow.rate > kept.rate {
                *kept = *flow;
            }
        }
        let mut accused = BTreeMap::new();
        let mut open = Vec::new();
        for (flow, times_measured) in pairs.into_values() {
            let Flow { from, to, rate, excused } = flow;
            let expected = reference * capacity[from].min(capacity[to]);
            let is_fast = |rate: f64| rate >= SLOW_SHARE * expected;
            if excused || is_fast(rate) {
                continue;
            }
            let mut accuse = |member: usize, side: usize, partner: usize| {
                let direction = [Direction::Send, Direction::Receive][side];
                let fresh =
                    SlowMember { member, direction, rate: best[member][side], expected, partners: BTreeSet::new() };
                accused.entry((member, side)).or_insert(fresh).partners.insert(partner);
            };
            match (is_fast(best[from][SEND]), is_fast(best[to][RECEIVE])) {
                (false, true) => accuse(from, SEND, to),
                (true, false) => accuse(to, RECEIVE, from),
                (ends_cleared, _) => {
                    open.push(SlowPair { from, to, both_ways: false, rate, expected, times_measured, ends_cleared });
                }
            }
        }
        let explained =
            |pair: &SlowPair| accused.contains_key(&(pair.from, SEND)) || accused.contains_key(&(pair.to, RECEIVE));
        open.retain(|pair| !explained(pair));
        // The fastest member can be tested only up to the rate of the next.
        let testable = stats::quantile(capacity.iter().copied(), 1.0 - 1.5 / capacity.len() as f64).unwrap_or(0.0);
        let is_cleared = |(sides, own): (&[f64; 2], &f64)| {
            sides[SEND].min(sides[RECEIVE]) >= SLOW_SHARE * reference * own.min(testable)
        };
        Self {
            slow_members: join_sides(accused.into_values()),
            slow_pairs: join_directions(open),
            cleared: best.iter().zip(capacity).map(is_cleared).collect(),
        }
    }

    /// Whether a finding names the member, alone or as one end of a pair that can't be told apart.
    pub fn names(&self, member: usize) -> bool {
        self.slow_members.iter().any(|slow| slow.member == member)
            || self.slow_pairs.iter().any(|pair| !pair.ends_cleared && [pair.from, pair.to].contains(&member))
    }
}

const SEND: usize = 0;
const RECEIVE: usize = 1;

/// `sides` come sorted by member.
fn join_sides(sides: impl Iterator<Item = SlowMember>) -> Vec<SlowMember> {
    let mut members: Vec<SlowMember> = Vec::new();
    for side in sides {
        match members.last_mut().filter(|last| last.member == side.member) {
            Some(last) => {
                last.direction = Direction::Both;
                last.rate = last.rate.min(side.rate);
                last.partners.extend(side.partners);
            }
            None => members.push(side),
        }
    }
    members
}

fn join_directions(flows: Vec<SlowPair>) -> Vec<SlowPair> {
    let mut pairs: BTreeMap<(usize, usize), SlowPair> = BTreeMap::new();
    for flow in flows {
        let join = |pair: &mut SlowPair| {
            pair.both_ways = true;
            pair.rate = pair.rate.min(flow.rate);
            pair.ends_cleared &= flow.ends_cleared;
        };
        pairs.entry((flow.from.min(flow.to), flow.from.max(flow.to))).and_modify(join).or_insert(flow.clone());
    }
    pairs.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mesh(capacity: &[f64], rate: impl Fn(usize, usize) -> f64) -> Blame {
        let members = || 0..capacity.len();
        let pairs = members().flat_map(|from| members().map(move |to| (from, to))).filter(|(from, to)| from != to);
        let flows: Vec<Flow> =
            pairs.map(|(from, to)| Flow { from, to, rate: rate(from, to), excused: false }).collect();
        Blame::against_peers(capacity, &flows)
    }

    fn named(blame: &Blame) -> Vec<(usize, Direction)> {
        blame.slow_members.iter().map(|slow| (slow.member, slow.direction)).collect()
    }

    #[test]
    fn a_slow_sender_and_a_slow_receiver_are_told_apart() {
        let blame = mesh(&[1.0; 5], |from, to| if from == 1 || to == 3 { 40.0 } else { 100.0 });
        assert_eq!(named(&blame), [(1, Direction::Send), (3, Direction::Receive)]);
        assert_eq!(blame.slow_pairs, []);
        assert_eq!(blame.cleared, [true, false, true, false, true]);
    }

    #[test]
    fn a_slow_path_accuses_neither_end() {
        let blame = mesh(&[1.0; 4], |from, to| if from + to == 1 { 40.0 } else { 100.0 });
        assert_eq!(named(&blame), []);
        assert!(matches!(blame.slow_pairs[..], [SlowPair { from: 0, to: 1, both_ways: true, ends_cleared: true, .. }]));
    }

    #[test]
    fn slower_hardware_is_graded_by_its_kind() {
        let capacity = [100.0, 200.0, 200.0, 400.0];
        let blame = mesh(&capacity, |from, to| 0.97 * capacity[from].min(capacity[to]));
        assert_eq!(blame, Blame { cleared: vec![true; 4], ..Blame::default() });
    }

    #[test]
    fn a_cluster_that_is_slow_everywhere_accuses_nobody() {
        assert_eq!(mesh(&[200.0; 4], |_, _| 50.0), Blame { cleared: vec![true; 4], ..Blame::default() });
    }
}
