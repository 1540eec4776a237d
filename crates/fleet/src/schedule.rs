//! Who is tested with whom, and when. A round is a set of disjoint pairs of a rail's members.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_rules::blame::Blame;

pub type Pair = (usize, usize);

/// Every pair once, in N-1 rounds, or N if N is odd: the circle method.
pub fn tournament(members: usize) -> impl ExactSizeIterator<Item = Vec<Pair>> {
    let turning = members.next_multiple_of(2).saturating_sub(1);
    (0..if members < 2 { 0 } else { turning }).map(move |round| {
        let across =
            (1..turning.div_ceil(2)).map(|step| ((round + step) % turning, (round + turning - step) % turning));
        let all = std::iter::once((round, turning)).chain(across);
        all.filter(|(a, b)| *a.max(b) < members).map(|(a, b)| (a.min(b), a.max(b))).collect()
    })
}

/// Measures every member once, pairs each suspect with a cleared member, and confirms with another.
#[derive(Default)]
pub struct Screen {
    rounds: u32,
    partners: BTreeMap<usize, Vec<usize>>,
}

/// What is known before a round.
pub struct Standing<'a> {
    /// Those that can be tested now.
    pub members: &'a [usize],
    pub capacity: &'a [f64],
    pub blame: &'a Blame,
    /// Under their ceiling, though not under their peers.
    pub doubtful: &'a BTreeSet<usize>,
    /// Pairs, lower member first, that can't reach each other.
    pub dead_pairs: &'a BTreeSet<Pair>,
}

impl Screen {
    pub const MAX_ROUNDS: u32 = 4;
    /// Two slow members that met hide each other, so one that is merely under its ceiling gets this many partners.
    const TRIES_WHEN_DOUBTFUL: usize = 3;

    /// Empty when there is nothing more to learn.
    pub fn next_round(&mut self, standing: &Standing) -> Vec<Pair> {
        if self.rounds == Self::MAX_ROUNDS {
            return Vec::new();
        }
        self.rounds += 1;
        // Fastest first, so that like is paired with like.
        let mut free = standing.members.to_vec();
        free.sort_by(|a, b| standing.capacity[*b].total_cmp(&standing.capacity[*a]));
        let mut pairs = Vec::new();
        let suspects: Vec<usize> = free.iter().copied().filter(|member| self.is_suspect(standing, *member)).collect();
        for suspect in suspects {
            self.find_partner(standing, suspect, &mut free, &mut pairs);
        }
        for slow in standing.blame.slow_pairs.iter().filter(|pair| pair.times_measured < 2) {
            if free.contains(&slow.from) && free.contains(&slow.to) {
                self.book(slow.from, slow.to, &mut free, &mut pairs);
            }
        }
        for &member in standing.doubtful {
            if self.partners_of(member).len() < Self::TRIES_WHEN_DOUBTFUL {
                self.find_partner(standing, member, &mut free, &mut pairs);
            }
        }
        pairs
    }

    fn partners_of(&self, member: usize) -> &[usize] {
        self.partners.get(&member).map_or(&[], Vec::as_slice)
    }

    fn is_suspect(&self, standing: &Standing, member: usize) -> bool {
        let confirmed =
            || standing.blame.slow_members.iter().any(|slow| slow.member == member && slow.partners.len() >= 2);
        !standing.blame.cleared[member] && !confirmed()
    }

    /// Best is a cleared member that it has not met. A pair meets a second time only for want of another partner.
    fn find_partner(&mut self, standing: &Standing, member: usize, free: &mut Vec<usize>, pairs: &mut Vec<Pair>) {
        if !free.contains(&member) {
            return;
        }
        let meetings = |other: usize| self.partners_of(member).iter().filter(|partner| **partner == other).count();
        let reachable = |other: usize| !standing.dead_pairs.contains(&(member.min(other), member.max(other)));
        let useful = |other: usize| standing.blame.cleared[other] || self.is_suspect(standing, other);
        let candidates =
            free.iter().copied().filter(|other| *other != member && reachable(*other) && meetings(*other) < 2);
        let rank = |other: &usize| {
            let slower = standing.capacity[*other] < standing.capacity[member];
            (meetings(*other), !standing.blame.cleared[*other], slower, standing.doubtful.contains(other))
        };
        if let Some(partner) = candidates.filter(|other| useful(*other)).min_by_key(rank) {
            self.book(member, partner, free, pairs);
        }
    }

    fn book(&mut self, a: usize, b: usize, free: &mut Vec<usize>, pairs: &mut Vec<Pair>) {
        free.retain(|member| ![a, b].contains(member));
        self.partners.entry(a).or_default().push(b);
        self.partners.entry(b).or_default().push(a);
        pairs.push((a.min(b), a.max(b)));
    }
}

#[cfg(test)]
mod tests {
    use railcheck_rules::blame::Flow;

    use super::*;

    #[test]
    fn a_tournament_has_every_pair_once_in_disjoint_rounds() {
        for members in 0..12usize {
            let mut seen = BTreeSet::new();
            for round in tournament(members) {
                let busy: BTreeSet<usize> = round.iter().flat_map(|(a, b)| [*a, *b]).collect();
                assert_eq!(busy.len(), members / 2 * 2);
                assert!(round.into_iter().all(|pair| seen.insert(pair)));
            }
            assert_eq!(seen.len(), members * members.saturating_sub(1) / 2);
        }
    }

    /// Returns the blame and the number of rounds. A healthy rate, and the ceiling, is 100.
    fn screen(count: usize, mut rate: impl FnMut(usize, usize, u32) -> f64) -> (Blame, u32) {
        let (members, capacity): (Vec<usize>, _) = ((0..count).collect(), vec![100.0; count]);
        let (mut screen, mut flows) = (Screen::default(), Vec::<Flow>::new());
        for round in 0.. {
            let blame = Blame::against_peers(&capacity, &flows);
            let never_fast = |member: usize| !flows.iter().any(|flow| flow.from == member && flow.rate > 90.0);
            let doubtful = (0..count).filter(|m| round > 0 && never_fast(*m) && !blame.names(*m)).collect();
            let dead_pairs = &BTreeSet::new();
            let pairs = screen.next_round(&Standing {
                members: &members,
                capacity: &capacity,
                blame: &blame,
                doubtful: &doubtful,
                dead_pairs,
            });
            if pairs.is_empty() {
                return (blame, round);
            }
            for (from, to) in pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
                flows.push(Flow { from, to, rate: rate(from, to, round), excused: false });
            }
        }
        unreachable!()
    }

    #[test]
    fn every_choice_of_one_or_two_slow_members_is_named_exactly() {
        for count in 4..10 {
            for (a, b) in (0..count).flat_map(|a| (a..count).map(move |b| (a, b))) {
                let slow = BTreeSet::from([a, b]);
                let (blame, _) =
                    screen(count, |from, to, _| if slow.contains(&from) || slow.contains(&to) { 30.0 } else { 100.0 });
                let named: BTreeSet<usize> = blame.slow_members.iter().map(|slow| slow.member).collect();
                assert_eq!((named, blame.slow_pairs), (slow, vec![]), "of {count}");
            }
        }
    }

    #[test]
    fn a_healthy_cluster_takes_one_round_or_two_if_odd() {
        assert_eq!(screen(64, |_, _, _| 100.0).1, 1);
        assert_eq!(screen(5, |_, _, _| 100.0).1, 2);
    }

    #[test]
    fn a_passing_disturbance_accuses_nobody() {
        let (blame, _) = screen(6, |from, _, round| if round == 0 && from == 0 { 50.0 } else { 100.0 });
        assert_eq!((blame.slow_members, blame.slow_pairs), (vec![], vec![]));
    }
}
