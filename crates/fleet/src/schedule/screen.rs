//! The screen: measure every member once, and pair each suspect with a proven member.

use railcheck_rules::RailBandwidth;
use railcheck_rules::blame::{Blame, LEAST_PEERS, SlowMember};

use super::crossing;
use super::pairing::OpenRound;
use super::retest::{self, Retests};

/// With its retests.
pub const SCREEN_ROUNDS: usize = 4;
/// Two slow members that met hide each other, so one that is merely under its ceiling gets this many partners.
const TRIES_WHEN_DOUBTFUL: usize = 3;
/// At 3% noise, a fault of 10% takes this many to stand out.
const ROUNDS_FOR_SLIGHT_FAULTS: usize = 6;

pub fn screen_rounds(nodes: usize) -> usize {
    if nodes < LEAST_PEERS { SCREEN_ROUNDS } else { ROUNDS_FOR_SLIGHT_FAULTS }
}

/// `turn` counts the rounds that have run.
pub(super) fn book(
    round: &mut OpenRound,
    known: &RailBandwidth,
    retests: &mut Retests,
    turn: usize,
    rounds_left: usize,
) {
    let blame = &known.blame;
    book_unproven(round, known, rounds_left == 1 || turn == TRIES_WHEN_DOUBTFUL);
    let needs_quiet = needs_quiet_rounds(round, known);
    if needs_quiet || blame.slow_pairs.len() < rounds_left {
        retests.book(round, blame, rounds_left);
    }
    let is_empty = round.pairs.is_empty();
    // The last round is kept for retests.
    let is_last = rounds_left == 1;
    let measures_all = !needs_quiet && !is_last && blame.doubts.needs_everyone && !blame.doubts.members.is_empty();
    if !needs_quiet {
        if measures_all || blame.slow_pairs.len() >= rounds_left {
            retest::book_many_pairs(round, blame);
        }
        retest::book_many_members(round, blame, turn);
        // They come first, while sound partners are free.
        book_unless_far_behind(
            round,
            blame,
            blame.doubts.poor_partners.intersection(&blame.doubts.members).copied().collect(),
        );
        if !measures_all {
            book_unless_far_behind(round, blame, blame.doubts.members.iter().copied().collect());
        }
    }
    match round.routes {
        _ if is_last => {}
        Some(routes) if is_empty || !needs_quiet => crossing::book_by_routes(round, known, routes, turn),
        None if round.pairs.is_empty() && !measures_all && turn <= crossing::MOST_BLIND_ROUNDS => {
            crossing::book(round, known, turn)
        }
        _ => {}
    }
    if measures_all {
        book_unless_far_behind(round, blame, round.order.clone());
    }
}

/// Among few members, or where many are slow, a cause is found by testing few pairs at a time.
fn needs_quiet_rounds(round: &OpenRound, known: &RailBandwidth) -> bool {
    let slow = round.order.iter().filter(|member| !known.blame.cleared[**member] || round.doubtful.contains(member));
    round.order.len() < LEAST_PEERS || 3 * (slow.count() + 2 * known.blame.all_slow_pairs().count()) > round.order.len()
}

/// Those that are far behind take turns, which shows whether they slow each other.
fn book_unless_far_behind(round: &mut OpenRound, blame: &Blame, members: Vec<usize>) {
    for member in members.into_iter().filter(|member| !blame.accused(*member).is_some_and(SlowMember::is_far_behind)) {
        round.find_partner(member);
    }
}

fn book_unproven(round: &mut OpenRound, known: &RailBandwidth, is_last_try: bool) {
    let mut members = round.order.clone();
    // One that sat a round out comes first, or it could wait to the end.
    members.sort_by_key(|member| !round.partners_of(*member).is_empty());
    for &member in
        members.iter().filter(|member| !known.blame.cleared[**member] && known.blame.accused(**member).is_none())
    {
        round.find_partner(member);
    }
    let doubtful: Vec<usize> = members.iter().copied().filter(|member| round.doubtful.contains(member)).collect();
    // If most are under their ceiling to the end, one pair alone shows whether they hold each other back.
    let slow_everywhere =
        2 * doubtful.len() > members.len() && members.len() > 3 && known.blame.slow_members.is_empty();
    if slow_everywhere && is_last_try && round.pairs.is_empty() {
        let member = doubtful[0];
        return round.partners_of(member).first().copied().into_iter().for_each(|partner| round.book(member, partner));
    }
    for member in doubtful {
        if round.partners_of(member).len() < TRIES_WHEN_DOUBTFUL {
            round.find_partner(member);
        }
    }
}
