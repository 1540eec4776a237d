//! Choosing partners, for rounds that depend on the results so far.

use std::collections::{BTreeSet, HashSet};

use railcheck_model::Socket;
use railcheck_rules::blame::ends;
use railcheck_rules::{RailBandwidth, Routes};

use super::{Pair, Testable};

/// The partners that each member has had, in order.
pub(super) struct Pairing(Vec<Vec<usize>>);

impl Pairing {
    pub(super) fn new(members: usize) -> Self {
        Self(vec![Vec::new(); members])
    }

    pub(super) fn open_round<'a>(
        &'a mut self,
        known: &'a RailBandwidth,
        testable: &'a Testable,
        routes: Option<&'a Routes<'a>>,
    ) -> OpenRound<'a> {
        let mut order = testable.members.clone();
        order.sort_by(|a, b| known.capacity[*b].total_cmp(&known.capacity[*a]));
        let mut places = vec![usize::MAX; self.0.len()];
        let (mut free, doubtful) = (<[BTreeSet<usize>; 3]>::default(), known.doubtful());
        for (place, member) in order.iter().enumerate() {
            places[*member] = place;
            let is_poor = doubtful.contains(member) || known.blame.doubts.poor_partners.contains(member);
            let standing = if !known.blame.cleared[*member] { UNPROVEN } else { usize::from(is_poor) };
            free[standing].insert(place);
        }
        OpenRound {
            met: &mut self.0,
            known,
            testable,
            routes,
            taken: HashSet::new(),
            order,
            places,
            free,
            doubtful,
            pairs: Vec::new(),
        }
    }
}

const UNPROVEN: usize = 2;

/// A round that is being filled.
pub(super) struct OpenRound<'a> {
    met: &'a mut Vec<Vec<usize>>,
    known: &'a RailBandwidth,
    testable: &'a Testable,
    pub routes: Option<&'a Routes<'a>>,
    /// The links between switches that the booked pairs cross.
    taken: HashSet<Socket>,
    /// Fastest hardware first, so that like is paired with like; and then as listed, where neighbours are the most
    /// likely to share a switch and so to need no uplink.
    pub order: Vec<usize>,
    places: Vec<usize>,
    /// Places in that order, of the best partners to the worst: cleared, cleared but a little slow, unproven.
    free: [BTreeSet<usize>; 3],
    pub doubtful: BTreeSet<usize>,
    pub pairs: Vec<Pair>,
}

impl OpenRound<'_> {
    pub(super) fn partners_of(&self, member: usize) -> &[usize] {
        &self.met[member]
    }

    pub(super) fn is_free(&self, member: usize) -> bool {
        self.free.iter().any(|free| free.contains(&self.places[member]))
    }

    /// The links between switches that a pair crosses in its two directions, if the routes are known.
    pub(super) fn hops(&self, a: usize, b: usize) -> Option<Vec<Socket>> {
        Some([self.routes?.hops(a, b)?, self.routes?.hops(b, a)?].concat())
    }

    pub(super) fn collides(&self, hops: &[Socket]) -> bool {
        hops.iter().any(|hop| self.taken.contains(hop))
    }

    /// Best is a cleared member that it has not met. A pair meets a second time only for want of another partner.
    pub(super) fn find_partner(&mut self, member: usize) {
        let choices = (0..2).flat_map(|meetings| (0..=UNPROVEN).map(move |standing| (meetings, standing)));
        // Two suspects that meet again show nothing new, and spoil the tests beside them.
        let is_useful = |choice: &(usize, usize)| *choice != (1, UNPROVEN) || self.pairs.is_empty();
        let partner = choices
            .filter(|choice| self.is_free(member) && is_useful(choice))
            .find_map(|(meetings, standing)| self.nearest(member, standing, meetings));
        partner.into_iter().for_each(|partner| self.book(member, partner));
    }

    /// Partners come from either side in turn, so one of two shares the switch of a member at the end of a rack.
    fn nearest(&self, member: usize, standing: usize, meetings: usize) -> Option<usize> {
        let (place, met) = (self.places[member], &self.met[member]);
        let fits = |other: &usize| {
            met.iter().filter(|partner| *partner == other).count() == meetings
                && self.testable.allows((member, *other))
                && self.known.blame.accused(*other).is_none()
                // A first test is due even over a busy link.
                && (met.is_empty() || !self.hops(member, *other).is_some_and(|hops| self.collides(&hops)))
        };
        let before = self.free[standing].range(..place).rev().map(|place| self.order[*place]).find(fits);
        let after = self.free[standing].range(place + 1..).map(|place| self.order[*place]).find(fits);
        let last_was_before = met.last().map(|last| self.places[*last] < place);
        [before, after].into_iter().flatten().min_by_key(|other| {
            let is_slower = self.known.capacity[*other] < self.known.capacity[member];
            (is_slower, last_was_before == Some(self.places[*other] < place), self.places[*other].abs_diff(place))
        })
    }

    /// Does nothing unless both are free and can reach each other.
    pub(super) fn book(&mut self, a: usize, b: usize) {
        if self.is_free(a) && self.is_free(b) && self.testable.allows((a, b)) {
            for (member, partner) in [(a, b), (b, a)] {
                self.free.iter_mut().for_each(|free| _ = free.remove(&self.places[member]));
                self.met[member].push(partner);
            }
            self.taken.extend(self.hops(a, b).into_iter().flatten());
            self.pairs.push(ends(a, b));
        }
    }
}
