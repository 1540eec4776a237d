//! One step on several rails at once, as a training job loads them; and then the suspects on each rail alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use railcheck_model::{Evidence, Grading, Memory, Model, Protocol, Rail, Step, TestKind, TestOptions};
use railcheck_rules::blame::LEAST_PEERS;
use railcheck_rules::{RailBandwidth, independent_sets};

use super::{Pair, Round, Schedule};

/// For one rail. Suspects that share their partners take more than one.
const MOST_ROUNDS_ALONE: usize = 3;

/// A rail's part in a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lane {
    /// Its place among the rails that were given.
    pub rail: usize,
    /// It starts with the second direction. PCIe and cables are full duplex, so two rails that share a link then
    /// don't hold each other back.
    pub reversed: bool,
}

/// The rounds that run at once.
#[derive(Debug, Clone, PartialEq)]
pub struct Wave {
    pub rounds: Vec<(Lane, Round)>,
    pub other_rails_idle: bool,
}

/// Whether a step takes its rails one at a time whatever the hardware: a loopback, and clients that share a server.
pub fn is_one_rail_at_a_time(step: &Step, nodes: usize) -> bool {
    nodes < 2 || (step.model == Model::ManyToMany && step.test == TestKind::Bandwidth)
}

/// The rails that are loaded together. The groups take turns.
pub fn groups(step: &Step, rails: &[&Rail], options: &TestOptions, evidence: &Evidence) -> Vec<Vec<Lane>> {
    // Each end of a ping-pong keeps a core busy.
    let cores = evidence.hosts.iter().filter_map(|host| host.usable_cpus).min().unwrap_or(u32::MAX) as usize;
    let mut groups: BTreeMap<(Protocol, usize), Vec<Lane>> = BTreeMap::new();
    for &protocol in Protocol::ALL {
        let (places, own): (Vec<usize>, Vec<&Rail>) =
            rails.iter().copied().enumerate().filter(|(_, rail)| rail.protocol == protocol).unzip();
        for (turn, (rail, set)) in places.into_iter().zip(independent_sets(evidence, &own)).enumerate() {
            let (group, reversed) = match step.test {
                _ if is_one_rail_at_a_time(step, rails[rail].members.len()) => (turn, false),
                TestKind::Bandwidth if options.bidirectional => (set, false),
                TestKind::Bandwidth => (set / 2, set % 2 == 1),
                TestKind::Latency => (turn / (cores / 2).max(1), false),
                _ => (0, false),
            };
            groups.entry((protocol, group)).or_default().push(Lane { rail, reversed });
        }
    }
    groups.into_values().collect()
}

struct Entry<'a> {
    lane: Lane,
    rail: &'a Rail,
    schedule: Schedule<'a>,
    /// What its schedule asked for, and has not yet had.
    waiting: Option<Round>,
    is_done: bool,
}

pub struct Together<'a> {
    step: &'a Step,
    entries: Vec<Entry<'a>>,
    memories: &'static [Memory],
    grading: Grading,
    waves: usize,
    /// None until the rails' own schedules have ended.
    alone: Option<VecDeque<(Lane, Vec<Pair>)>>,
}

impl<'a> Together<'a> {
    pub fn new(
        step: &'a Step,
        group: &[Lane],
        rails: &[&'a Rail],
        options: &TestOptions,
        evidence: &Evidence,
        grading: Grading,
    ) -> Self {
        let entry = |lane: &Lane| {
            let rail = rails[lane.rail];
            Entry {
                lane: *lane,
                rail,
                schedule: Schedule::new(step, rail, options, evidence, grading),
                waiting: None,
                is_done: false,
            }
        };
        let memories: &[Memory] = if options.gdr { &[Memory::Host, Memory::Gpu] } else { &[Memory::Host] };
        Self { step, entries: group.iter().map(entry).collect(), memories, grading, waves: 0, alone: None }
    }

    /// None when there is nothing more to learn. The evidence must hold the results of the waves so far.
    pub fn next(&mut self, evidence: &Evidence) -> Option<Wave> {
        for entry in self.entries.iter_mut().filter(|entry| entry.waiting.is_none() && !entry.is_done) {
            entry.waiting = entry.schedule.next(evidence);
            entry.is_done = entry.waiting.is_none();
        }
        self.waves += 1;
        let mut rounds = self.under_load(evidence);
        let other_rails_idle = rounds.is_empty();
        if other_rails_idle {
            if self.alone.is_none() {
                self.alone = Some(self.retests_alone(evidence));
            }
            let (lane, pairs) = self.alone.as_mut()?.pop_front()?;
            rounds.push((lane, Round { number: 0, pairs, is_retest: true }));
        }
        for (_, round) in &mut rounds {
            round.number = self.waves;
        }
        Some(Wave { rounds, other_rails_idle })
    }

    /// A retest of suspects runs on every rail of their nodes, so that each result is from a fully loaded node.
    fn under_load(&mut self, evidence: &Evidence) -> Vec<(Lane, Round)> {
        let are_all_retests =
            self.entries.iter().filter_map(|entry| entry.waiting.as_ref()).all(|round| round.is_retest);
        let has_suspects = |entry: &&Entry| {
            entry.waiting.is_some()
                && !RailBandwidth::new(evidence, entry.rail, self.grading).paths_to_test_alone().is_empty()
        };
        // Rounds of nearly all members load the nodes, whoever the partners are.
        let has_most = |entry: &Entry| {
            let (members, pairs) =
                (entry.rail.members.len(), entry.waiting.as_ref().map_or(0, |round| round.pairs.len()));
            members >= LEAST_PEERS && 8 * pairs > 3 * members
        };
        let needs_leader = are_all_retests && self.entries.len() > 1 && !self.entries.iter().all(has_most);
        let leader = if needs_leader { self.entries.iter().find(has_suspects) } else { None };
        let Some(wanted) = leader.and_then(|entry| Some(node_pairs(entry.rail, entry.waiting.as_ref()?))) else {
            // A rail whose planned rounds are over waits for the others.
            let is_due = |round: &mut Round| are_all_retests || !round.is_retest;
            return self
                .entries
                .iter_mut()
                .filter_map(|entry| Some((entry.lane, entry.waiting.take_if(is_due)?)))
                .collect();
        };
        let mut rounds = Vec::new();
        for entry in &mut self.entries {
            entry.waiting.take_if(|round| node_pairs(entry.rail, round) == wanted);
            let places: HashMap<&str, usize> =
                entry.rail.members.iter().map(|member| member.node.as_str()).zip(0..).collect();
            let placed = wanted.iter().filter_map(|(a, b)| Some((*places.get(a)?, *places.get(b)?)));
            let pairs: Vec<Pair> = placed.filter(|pair| entry.schedule.testable.allows(*pair)).collect();
            if !pairs.is_empty() {
                rounds.push((entry.lane, Round { number: 0, pairs, is_retest: true }));
            }
        }
        // If the suspects were lost meanwhile, the other rails go on.
        if rounds.is_empty() { self.under_load(evidence) } else { rounds }
    }

    fn retests_alone(&self, evidence: &Evidence) -> VecDeque<(Lane, Vec<Pair>)> {
        let mut rounds = VecDeque::new();
        if self.entries.len() < 2 || self.step.test != TestKind::Bandwidth || self.step.retests == 0 {
            return rounds;
        }
        for entry in &self.entries {
            let known = self
                .memories
                .iter()
                .map(|memory| RailBandwidth::in_memory(evidence, entry.rail, *memory, self.grading));
            let mut paths: Vec<Pair> = known.flat_map(|known| known.paths_to_test_alone()).collect();
            let mut seen = BTreeSet::new();
            paths.retain(|&(a, b)| entry.schedule.testable.allows((a, b)) && seen.insert((a.min(b), a.max(b))));
            for _ in 0..MOST_ROUNDS_ALONE {
                let mut busy = BTreeSet::new();
                let fits =
                    |(a, b): &mut Pair| !busy.contains(a) && !busy.contains(b) && busy.insert(*a) && busy.insert(*b);
                let pairs: Vec<Pair> = paths.extract_if(.., fits).collect();
                rounds.extend((!pairs.is_empty()).then_some((entry.lane, pairs)));
            }
        }
        rounds
    }
}

/// Each with its ends in the order of their names.
fn node_pairs<'a>(rail: &'a Rail, round: &Round) -> BTreeSet<(&'a str, &'a str)> {
    let name = |member: usize| rail.members[member].node.as_str();
    round.pairs.iter().map(|&(a, b)| (name(a).min(name(b)), name(a).max(name(b)))).collect()
}

impl Lane {
    /// The flows of a round, in the groups that run at once.
    pub fn launches(self, step: &Step, round: &Round, bidirectional: bool) -> Vec<Vec<Pair>> {
        let (forth, back): (Vec<Pair>, Vec<Pair>) = round.pairs.iter().map(|&(a, b)| ((a, b), (b, a))).unzip();
        let is_loopback = forth == back;
        if !is_loopback && (bidirectional || step.test == TestKind::Reach) {
            // For reach, a node may be both a client and a server.
            let mut seen = BTreeSet::new();
            vec![forth.into_iter().chain(back).filter(|flow| seen.insert(*flow)).collect()]
        } else if is_loopback || step.test == TestKind::Latency || step.model == Model::ManyToMany {
            vec![forth]
        } else if self.reversed {
            vec![back, forth]
        } else {
            vec![forth, back]
        }
    }
}
