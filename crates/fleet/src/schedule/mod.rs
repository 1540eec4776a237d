//! Who is tested with whom, and when. A schedule sees only the evidence, so a simulation can drive it as a run does.

mod crossing;
mod mesh;
mod pairing;
mod retest;
mod screen;
mod soak;
mod together;

use std::collections::{BTreeSet, HashSet};

use railcheck_model::{Evidence, Grading, Model, Rail, Step, TestKind, TestOptions};
use railcheck_rules::blame::ends;
use railcheck_rules::{RailBandwidth, RailReach, Routes};

pub use mesh::{SAMPLED_ROUNDS, mesh_rounds};
use pairing::Pairing;
use retest::Retests;
pub use screen::{SCREEN_ROUNDS, screen_rounds};
pub use soak::{ring, shuffled_groups};
pub use together::{Lane, Together, Wave, groups, is_one_rail_at_a_time};

/// Two places among a rail's members.
pub type Pair = (usize, usize);

/// The most that a full mesh is followed by.
pub const MESH_RETESTS: usize = 12;

#[derive(Debug, Clone, PartialEq)]
pub struct Round {
    /// Counted from 1.
    pub number: usize,
    /// They run at once. Only with clients and servers is a member in several, and does their direction matter.
    pub pairs: Vec<Pair>,
    pub is_retest: bool,
}

/// The rounds of one step on one rail.
pub struct Schedule<'a> {
    step: &'a Step,
    rail: &'a Rail,
    grading: Grading,
    /// Those that are planned in advance. A screen has none.
    planned: Box<dyn Iterator<Item = Vec<Pair>> + Send + 'a>,
    rounds: usize,
    retest_rounds: usize,
    testable: Testable,
    pairing: Pairing,
    retests: Retests,
}

impl<'a> Schedule<'a> {
    pub fn new(step: &'a Step, rail: &'a Rail, options: &TestOptions, evidence: &Evidence, grading: Grading) -> Self {
        let testable = Testable::new(evidence, rail, step.test);
        let members = testable.members.clone();
        let planned: Box<dyn Iterator<Item = Vec<Pair>> + Send> = match (step.model, step.test) {
            _ if rail.members.len() == 1 => Box::new(std::iter::once(vec![(0, 0)])),
            (Model::ManyToMany, test) => {
                let among = |names: &[String]| {
                    let names: HashSet<&String> = names.iter().collect();
                    members.iter().copied().filter(|member| names.contains(&rail.members[*member].node)).collect()
                };
                mesh::clients_to_servers(among(&options.clients), among(&options.servers), test == TestKind::Bandwidth)
            }
            (Model::Screen, TestKind::Bandwidth) => Box::new(std::iter::empty()),
            _ => {
                let placed = move |pairs: Vec<Pair>| pairs.into_iter().map(|(a, b)| (members[a], members[b])).collect();
                Box::new(mesh::rounds(testable.members.len(), step).map(placed))
            }
        };
        let (planned, pairing) = (Box::new(planned.take(step.rounds)), Pairing::new(rail.members.len()));
        Self {
            step,
            rail,
            grading,
            planned,
            rounds: 0,
            retest_rounds: 0,
            testable,
            pairing,
            retests: Retests::default(),
        }
    }

    /// None when there is nothing more to learn. The evidence must hold the results of the rounds so far.
    pub fn next(&mut self, evidence: &Evidence) -> Option<Round> {
        self.testable.update(evidence, self.rail, self.step.test);
        let testable = &self.testable;
        let mut live = self
            .planned
            .by_ref()
            .map(|pairs| pairs.into_iter().filter(|pair| testable.allows(*pair)).collect::<Vec<Pair>>());
        let (pairs, is_retest) = match live.find(|pairs| !pairs.is_empty()) {
            Some(pairs) => (pairs, false),
            None => (self.adaptive_round(evidence)?, self.rounds > 0),
        };
        self.rounds += 1;
        self.retest_rounds += usize::from(is_retest);
        Some(Round { number: self.rounds, pairs, is_retest })
    }

    fn adaptive_round(&mut self, evidence: &Evidence) -> Option<Vec<Pair>> {
        let is_first = self.rounds == 0 && self.step.model == Model::Screen;
        let rounds_left =
            (self.step.retests + usize::from(is_first)).checked_sub(self.retest_rounds).filter(|left| *left > 0)?;
        if self.step.test != TestKind::Bandwidth {
            return None;
        }
        let known = RailBandwidth::new(evidence, self.rail, self.grading);
        let routes = Routes::new(evidence, &self.rail.members);
        let mut round = self.pairing.open_round(&known, &self.testable, routes.as_ref());
        if self.step.model == Model::Screen {
            screen::book(&mut round, &known, &mut self.retests, self.rounds, rounds_left);
        } else {
            self.retests.book(&mut round, &known.blame, rounds_left);
        }
        Some(round.pairs).filter(|pairs| !pairs.is_empty())
    }
}

/// The members that can still be tested, and the pairs that can't.
struct Testable {
    members: Vec<usize>,
    dead_pairs: BTreeSet<Pair>,
    /// How many measurements and lost nodes this has seen.
    seen: (usize, usize),
}

impl Testable {
    fn new(evidence: &Evidence, rail: &Rail, test: TestKind) -> Self {
        let reach = RailReach::new(evidence, rail);
        // While reach is being tested, a silent member may yet find the few that share its side of a partition.
        let left_out = reach.left_out(if test == TestKind::Reach { SAMPLED_ROUNDS } else { 2 });
        let lost: HashSet<&String> = evidence.lost.iter().map(|lost| &lost.node).collect();
        let is_live = |member: &usize| !lost.contains(&rail.members[*member].node) && !left_out.contains(member);
        Self {
            members: (0..rail.members.len()).filter(is_live).collect(),
            dead_pairs: reach.dead_pairs(),
            seen: Self::progress(evidence),
        }
    }

    fn progress(evidence: &Evidence) -> (usize, usize) {
        (evidence.observations.len(), evidence.lost.len())
    }

    /// Looking at all the evidence after each round of a large mesh would take longer than the tests.
    fn update(&mut self, evidence: &Evidence, rail: &Rail, test: TestKind) {
        if evidence.lost.len() > self.seen.1
            || evidence.observations[self.seen.0..].iter().any(|test| test.failure().is_some())
        {
            *self = Self::new(evidence, rail, test);
        }
        self.seen = Self::progress(evidence);
    }

    fn allows(&self, (a, b): Pair) -> bool {
        [a, b].iter().all(|end| self.members.binary_search(end).is_ok()) && !self.dead_pairs.contains(&ends(a, b))
    }
}
