//! Confirming a slow member or pair: alone if the rounds allow, and otherwise beside as few others as they allow.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use railcheck_rules::blame::{Blame, MOST_REPEATS, SlowMember, SlowPair, ends};

use super::Pair;
use super::pairing::OpenRound;

/// The slow pairs across a boundary all have one cause, so this many stand for them.
const PAIRS_OF_A_BOUNDARY: usize = 2;

/// What has had its retest.
#[derive(Default)]
pub(super) struct Retests {
    members: BTreeSet<usize>,
    pairs: BTreeSet<Pair>,
}

impl Retests {
    pub(super) fn book(&mut self, round: &mut OpenRound, blame: &Blame, rounds_left: usize) {
        let all_had_one = blame.slow_members.iter().all(|slow| self.members.contains(&slow.member));
        let accused = blame
            .slow_members
            .iter()
            .filter(|slow| !self.members.contains(&slow.member) || (all_had_one && slow.partners.len() < 2));
        // Beside other tests, one that is already settled would only be in their way.
        let untried = blame.slow_members.iter().filter(|slow| !self.members.contains(&slow.member));
        let has_room = round.pairs.is_empty() && untried.count() <= rounds_left;
        let accused = accused.filter(|slow| has_room || !slow.is_confirmed());
        let members: Vec<usize> = accused.map(|slow| slow.member).filter(|member| round.is_free(*member)).collect();
        let pairs = self.open_pairs(blame);
        if !round.pairs.is_empty() && members.len() + pairs.len() < rounds_left {
            return;
        }
        // Spread over the list, so that those who share an uplink go into different rounds.
        let member_rounds = rounds_left - pairs.len().min(rounds_left / 3);
        for &member in members.iter().step_by(member_rounds) {
            round.find_partner(member);
            self.members.extend((!round.is_free(member)).then_some(member));
        }
        let beside_others = round.pairs.len();
        let room = match (beside_others, rounds_left) {
            (0, 1) if pairs.len() <= 8 => pairs.len(),
            (0, _) => 1,
            (1, 2..) => 0,
            _ => beside_others.max(8),
        };
        for (a, b) in pairs {
            if round.pairs.len() < beside_others + room && round.is_free(a) && round.is_free(b) {
                round.book(a, b);
                self.pairs.insert((a, b));
            }
        }
    }

    /// The slowest first.
    fn open_pairs(&self, blame: &Blame) -> Vec<Pair> {
        let is_new = |pair: &&SlowPair| !self.pairs.contains(&ends(pair.from, pair.to));
        let across = blame.boundary.as_ref().map_or(&[][..], |boundary| &boundary.pairs);
        let done = across.iter().filter(|pair| !is_new(pair)).count();
        let across = across.iter().filter(is_new).take(PAIRS_OF_A_BOUNDARY.saturating_sub(done));
        let mut open: Vec<&SlowPair> = blame.slow_pairs.iter().filter(is_new).chain(across).collect();
        open.sort_by(|a, b| (a.rate / a.expected).total_cmp(&(b.rate / b.expected)));
        open.into_iter().map(|pair| ends(pair.from, pair.to)).collect()
    }
}

/// Members this near in the list may share a switch, and so its uplinks.
const NEIGHBOURS: usize = 16;

/// Of a large cluster, more is slow by chance than could be retested alone. Neighbours take turns.
pub(super) fn book_many_pairs(round: &mut OpenRound, blame: &Blame) {
    let mut pairs: Vec<&SlowPair> = blame.slow_pairs.iter().filter(|pair| !pair.is_confirmed()).collect();
    // One that has been slow twice is the likeliest to have a fault, until it has had its share of tests.
    pairs.sort_by_key(|pair| (pair.times_measured >= blame.repeats_needed.max(2), Reverse(pair.times_measured)));
    let mut retested: BTreeSet<usize> = BTreeSet::new();
    for pair in pairs {
        let has_neighbour =
            |end: usize| retested.range(end.saturating_sub(NEIGHBOURS)..=end + NEIGHBOURS).next().is_some();
        if !has_neighbour(pair.from) && !has_neighbour(pair.to) {
            round.book(pair.from, pair.to);
            retested.extend([pair.from, pair.to]);
        }
    }
}

/// After so many rounds, only three are left for the repeats that flukes call for.
const ROUNDS_BEFORE_REPEATS: usize = 3;

/// Half of the accused at a time, so that there are fewer slow pairs than in the first round. After that, all that
/// chance could still account for.
pub(super) fn book_many_members(round: &mut OpenRound, blame: &Blame, turn: usize) {
    // Each round brings flukes that can raise the repeats that are needed.
    let lacks_repeats = |slow: &SlowMember| {
        turn >= ROUNDS_BEFORE_REPEATS && blame.repeats_needed > 1 && slow.partners.len() < MOST_REPEATS
    };
    let mut open: Vec<&SlowMember> =
        blame.slow_members.iter().filter(|slow| !slow.is_confirmed() || lacks_repeats(slow)).collect();
    open.sort_by_key(|slow| slow.partners.len());
    open.truncate(open.iter().filter(|slow| lacks_repeats(slow)).count().max(blame.slow_members.len().div_ceil(2)));
    open.iter().for_each(|slow| round.find_partner(slow.member));
}
