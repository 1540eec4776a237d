//! The fewest faults that explain a rail's slow flows.
//!
//! A flow is no faster than its sender, its receiver or the path between them. So a fast flow clears both of its
//! sides, and a slow flow with a cleared partner accuses the other side.

mod boundary;
mod flows;
mod slight;

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::{Direction, stats};

pub use boundary::Boundary;
pub(crate) use flows::level;
pub use flows::{Flow, Flows, MOST_REPEATS};
use flows::{RECEIVE, SEND};
pub use slight::{Doubts, LEAST_PEERS};

/// Under this share of what its peers reach, a flow is slow. With 3% noise it lies over 3 standard deviations from
/// both a healthy node and one that is 20% slow.
pub const SLOW_SHARE: f64 = 0.85;
/// What peers reach: high, so that it holds when many pairs have a slow end, but not the one luckiest flow.
const REFERENCE_QUANTILE: f64 = 0.9;

#[derive(Debug, Clone, PartialEq)]
pub struct SlowMember {
    pub member: usize,
    pub direction: Direction,
    /// What it reaches on the slower of its slow sides.
    pub rate: f64,
    /// What its peers would reach in its place.
    pub expected: f64,
    /// The cleared members that it was slow with.
    pub partners: BTreeSet<usize>,
    /// The tests that ran beside it are ruled out as the cause.
    pub by_itself: bool,
}

impl SlowMember {
    pub fn is_confirmed(&self) -> bool {
        self.by_itself && self.partners.len() > 1
    }

    /// It is so slow that no mean over partners is needed, but the tests beside it have to be ruled out.
    pub fn is_far_behind(&self) -> bool {
        self.rate < slight::DISTURBED_SHARE * self.expected
    }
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
    pub by_itself: bool,
}

impl SlowPair {
    pub fn is_confirmed(&self) -> bool {
        self.by_itself && self.times_measured > 1
    }
}

/// A path that was slow beside other tests, and fast alone.
#[derive(Debug, Clone, PartialEq)]
pub struct Contention {
    pub crowded: f64,
    pub alone: Flow,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Blame {
    /// In the order of their places.
    pub slow_members: Vec<SlowMember>,
    pub slow_pairs: Vec<SlowPair>,
    pub boundary: Option<Boundary>,
    pub contentions: Vec<Contention>,
    /// For each member: it has sent and received as fast as its kind does.
    pub cleared: Vec<bool>,
    /// The share of its capacity that a healthy flow reaches.
    pub reference: f64,
    /// The share under which a flow is slow.
    pub threshold: f64,
    pub doubts: Doubts,
    /// The flows that were slow, and fast when they ran again beside other tests.
    pub flukes: usize,
    /// Chance makes a side or a path slow in fewer tests than this.
    pub repeats_needed: usize,
}

/// What is known of a rail beside its flows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Thresholds {
    /// Under this share of what its peers reach, a flow is slow.
    pub slow_share: f64,
    /// The capacities are real ceilings, so a flow that reaches its own is never slow.
    pub has_ceilings: bool,
    /// All flows were measured in the same way, so that even small differences between them count.
    pub are_alike: bool,
}

impl Blame {
    /// `capacity` is each member's nominal rate, so that unlike hardware is compared by share; any equal numbers
    /// serve if it is unknown.
    pub(crate) fn against_peers(
        capacity: &[f64],
        flows: &Flows,
        Thresholds { slow_share, has_ceilings, are_alike }: Thresholds,
    ) -> Self {
        let share = |flow: &Flow| flow.rate / capacity[flow.from].min(capacity[flow.to]);
        let levels = flows.levels(capacity.len(), share);
        // From four members on, the two sides of one odd flow do not set it.
        let quantile = if capacity.len() < 4 {
            REFERENCE_QUANTILE
        } else {
            REFERENCE_QUANTILE.min(1.0 - 1.25 / capacity.len() as f64)
        };
        let usual = stats::quantile(levels.into_iter().flatten().flatten(), quantile).unwrap_or(1.0);
        // Where all pairs slow each other, only one that was retested alone shows what a healthy flow reaches.
        let retested_alone =
            flows.paths().filter(|path| path[0].competing == 0 && path.iter().any(|flow| flow.competing > 0));
        let alone = stats::median(retested_alone.map(|path| share(&path[0])));
        let reference = alone.filter(|alone| slow_share * alone > usual).unwrap_or(usual);
        let blame =
            Self::against(if has_ceilings { reference.min(1.0) } else { reference }, slow_share, capacity, flows);
        if are_alike { blame.with_slight_faults(capacity, flows) } else { blame }
    }

    /// Blame for tests that pass, with a rate of 1, or fail, with a rate of 0. A path that ever passed counts as good.
    pub(crate) fn of_outcomes(members: usize, flows: &Flows) -> Self {
        Self::against(1.0, SLOW_SHARE, &vec![1.0; members], flows)
    }

    fn against(reference: f64, slow_share: f64, capacity: &[f64], flows: &Flows) -> Self {
        let levels = flows.levels(capacity.len(), |flow| flow.rate);
        let level = |member: usize, side: usize| levels[member][side].unwrap_or(f64::NEG_INFINITY);
        let expected_of = |flow: &Flow| reference * capacity[flow.from].min(capacity[flow.to]);
        let crowds = flows.crowds(|flow| flow.rate / expected_of(flow), slow_share);
        let flukes = flows.flukes(|flow| flow.rate < slow_share * expected_of(flow));
        let repeats_needed = flows.repeats_needed(capacity.len(), flukes);
        let mut accusing: BTreeMap<(usize, usize), Vec<Flow>> = BTreeMap::new();
        let (mut open, mut contentions) = (Vec::new(), Vec::new());
        let mut slow_paths = vec![[0; 2]; capacity.len()];
        for path in flows.paths() {
            let Flow { from, to, rate, competing, .. } = path[0];
            let expected = expected_of(&path[0]);
            let is_fast = |rate: f64| rate >= slow_share * expected;
            if is_fast(rate) {
                let crowded = path.iter().find(|flow| {
                    competing == 0 && flow.competing > 0 && !flow.is_cpu_limited(expected) && !is_fast(flow.rate)
                });
                contentions.extend(crowded.map(|crowded| Contention { crowded: crowded.rate, alone: path[0] }));
            } else if !path[0].is_cpu_limited(expected) {
                slow_paths[from][SEND] += 1;
                slow_paths[to][RECEIVE] += 1;
                match (is_fast(level(from, SEND)), is_fast(level(to, RECEIVE))) {
                    (false, true) => accusing.entry((from, SEND)).or_default().extend(path),
                    (true, false) => accusing.entry((to, RECEIVE)).or_default().extend(path),
                    (ends_cleared, _) => {
                        let times_measured = path.len();
                        let by_itself = times_measured >= repeats_needed
                            && crowds.are_ruled_out(path, false)
                            && !crowds.may_collide(path, repeats_needed > 1);
                        open.push(SlowPair {
                            from,
                            to,
                            both_ways: false,
                            rate,
                            expected,
                            times_measured,
                            ends_cleared,
                            by_itself,
                        });
                    }
                }
            }
        }
        open.retain(|pair| !accusing.contains_key(&(pair.from, SEND)) && !accusing.contains_key(&(pair.to, RECEIVE)));
        let accuse = |((member, side), flows): ((usize, usize), Vec<Flow>)| SlowMember {
            member,
            direction: [Direction::Send, Direction::Receive][side],
            rate: level(member, side),
            expected: flows.iter().map(expected_of).fold(0.0, f64::max),
            partners: flows.iter().map(|flow| [flow.to, flow.from][side]).collect(),
            by_itself: flows.len() >= repeats_needed
                && crowds.are_ruled_out(&flows, slow_paths[member][side] + 1 == capacity.len()),
        };
        // The fastest member can be tested only up to the rate of the next.
        let testable = stats::quantile(capacity.iter().copied(), 1.0 - 1.5 / capacity.len() as f64).unwrap_or(0.0);
        let is_cleared = |member: usize| {
            level(member, SEND).min(level(member, RECEIVE)) >= slow_share * reference * capacity[member].min(testable)
        };
        let blame = Self {
            slow_members: join_sides(accusing.into_iter().map(accuse)),
            slow_pairs: join_directions(open),
            boundary: None,
            contentions,
            cleared: (0..capacity.len()).map(is_cleared).collect(),
            reference,
            threshold: slow_share * reference,
            doubts: Doubts::default(),
            flukes,
            repeats_needed,
        };
        blame.with_boundary(flows.iter().filter(|flow| flow.rate >= slow_share * expected_of(flow)))
    }

    fn with_boundary<'a>(mut self, fast: impl Iterator<Item = &'a Flow>) -> Self {
        let mut slow_pairs = std::mem::take(&mut self.slow_pairs);
        let slow: Vec<(usize, usize)> = slow_pairs.iter().map(|pair| ends(pair.from, pair.to)).collect();
        let accused: Vec<bool> = (0..self.cleared.len()).map(|member| self.accused(member).is_some()).collect();
        let joins = |&(a, b): &(usize, usize)| !accused[a] && !accused[b] && slow.binary_search(&(a, b)).is_err();
        self.boundary =
            boundary::find(accused.len(), fast.map(|flow| ends(flow.from, flow.to)).filter(joins), &mut slow_pairs);
        // An accused member is in no group, though it lies on one side of the boundary.
        slow_pairs.retain(|pair| self.boundary.is_none() || !(accused[pair.from] || accused[pair.to]));
        Self { slow_pairs, ..self }
    }

    pub fn accused(&self, member: usize) -> Option<&SlowMember> {
        self.slow_members.binary_search_by_key(&member, |slow| slow.member).ok().map(|place| &self.slow_members[place])
    }

    /// Those that cross the boundary too.
    pub fn all_slow_pairs(&self) -> impl Iterator<Item = &SlowPair> {
        self.slow_pairs.iter().chain(self.boundary.iter().flat_map(|boundary| &boundary.pairs))
    }

    /// The ends of slow pairs that can't be told apart.
    pub(crate) fn unclear(&self) -> BTreeSet<usize> {
        self.slow_pairs.iter().filter(|pair| !pair.ends_cleared).flat_map(|pair| [pair.from, pair.to]).collect()
    }

    /// Whether the flow's sender is accused of sending slowly, and its receiver of receiving slowly.
    pub(crate) fn accuses(&self, flow: &Flow) -> [bool; 2] {
        [(flow.from, Direction::Receive), (flow.to, Direction::Send)]
            .map(|(member, other)| self.accused(member).is_some_and(|slow| slow.direction != other))
    }

    /// Whether three in four or more of the slow paths that ran again were fast then.
    pub(crate) fn are_flukes_the_rule(&self) -> bool {
        let lasting = self.all_slow_pairs().filter(|pair| pair.times_measured > 1).count();
        self.repeats_needed > 1 && self.flukes >= 3 * lasting.max(1)
    }

    /// Whether what was slow only beside other tests is best put down to those tests: there are several such cases,
    /// and most of the paths that were retested alone were fast then.
    pub(crate) fn is_crowded(&self) -> bool {
        let unsettled = self.slow_members.iter().filter(|slow| !slow.by_itself).count()
            + self.all_slow_pairs().filter(|pair| !pair.by_itself).count();
        unsettled >= 2 && self.contentions.len() > self.all_slow_pairs().filter(|pair| pair.by_itself).count()
    }
}

/// The lower member first.
pub fn ends(a: usize, b: usize) -> (usize, usize) {
    (a.min(b), a.max(b))
}

/// `sides` come sorted by member.
fn join_sides(sides: impl Iterator<Item = SlowMember>) -> Vec<SlowMember> {
    let mut members: Vec<SlowMember> = Vec::new();
    for side in sides {
        match members.last_mut().filter(|last| last.member == side.member) {
            Some(last) => {
                if last.direction != side.direction {
                    last.direction = Direction::Both;
                }
                last.rate = last.rate.min(side.rate);
                last.partners.extend(side.partners);
                last.by_itself |= side.by_itself;
            }
            None => members.push(side),
        }
    }
    members
}

/// Sorted by their ends.
fn join_directions(mut pairs: Vec<SlowPair>) -> Vec<SlowPair> {
    pairs.sort_unstable_by_key(|pair| (ends(pair.from, pair.to), pair.from));
    pairs.dedup_by(|back, pair| {
        let is_same = (back.to, back.from) == (pair.from, pair.to);
        if is_same {
            pair.both_ways = true;
            pair.rate = pair.rate.min(back.rate);
            pair.ends_cleared &= back.ends_cleared;
            pair.by_itself |= back.by_itself;
        }
        is_same
    });
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mesh(capacity: &[f64], rate: impl Fn(usize, usize) -> f64) -> Blame {
        let members = || 0..capacity.len();
        let pairs = members().flat_map(|from| members().map(move |to| (from, to))).filter(|(from, to)| from != to);
        Blame::against_peers(
            capacity,
            &pairs.map(|(from, to)| Flow::new(from, to, rate(from, to))).collect(),
            Thresholds { slow_share: SLOW_SHARE, has_ceilings: false, are_alike: true },
        )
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
        assert_eq!((named(&blame).len(), blame.slow_pairs, blame.cleared), (0, vec![], vec![true; 4]));
    }

    #[test]
    fn a_cluster_that_is_slow_everywhere_accuses_nobody() {
        assert_eq!(
            mesh(&[200.0; 4], |_, _| 50.0),
            Blame {
                cleared: vec![true; 4],
                reference: 0.25,
                threshold: 0.25 * SLOW_SHARE,
                repeats_needed: 1,
                ..Blame::default()
            }
        );
    }

    #[test]
    fn a_slow_uplink_is_one_fault_even_one_way_and_beside_a_slow_node() {
        let blame = mesh(&[1.0; 9], |from, to| if from == 0 || (from < 3 && to >= 3) { 40.0 } else { 100.0 });
        assert_eq!((named(&blame), blame.slow_pairs), (vec![(0, Direction::Send)], vec![]));
        assert_eq!(blame.boundary.unwrap().groups, [vec![1, 2], (3..9).collect()]);
    }

    #[test]
    fn a_few_lucky_flows_do_not_clear_a_slow_node() {
        let blame = mesh(&[1.0; 40], |from, to| {
            if from > 0 {
                100.0
            } else if to < 3 {
                87.0
            } else {
                79.0
            }
        });
        assert_eq!((named(&blame), blame.slow_pairs), (vec![(0, Direction::Send)], vec![]));
    }
}
