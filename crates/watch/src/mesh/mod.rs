//! The coordinator's side of `--probe`: who probes whom, and where the probes' troubles lie.
//!
//! A sample is judged a little late, once it is known that the sender too was probing then. So a node that reboots,
//! stalls or loses its link is not blamed a second time, on each of its paths.

mod path;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use railcheck_model::*;
use railcheck_rules::watch::Look;

use crate::clock::{MINUTE, Millis, SECOND};
use crate::tracker::{Count, Place, Sighting, Source, Tracker};
use path::{Episode, Path, Reading};

/// After a link comes up or an address changes, for ARP and for the peers to hear of it.
const SETTLING: Millis = 4 * SECOND;
/// Paths that have recovered keep their part in the blame until all have, or for this long.
const BLAME_MEMORY: Millis = 10 * MINUTE;
const ALL_RECOVERED: Millis = 20 * SECOND;
const TROUBLES: [PathTrouble; 3] = [PathTrouble::Loss, PathTrouble::Delay, PathTrouble::Blocked];

#[derive(Default)]
struct Member {
    node: usize,
    address: Option<ProbeAddress>,
    /// Why it can't probe.
    failure: Option<String>,
    /// It has probed without a pause, on a live link, for all of this time.
    steady: [Millis; 2],
    host_micros: i64,
    is_loaded: bool,
    waiting: VecDeque<([Millis; 2], Vec<PathCounts>)>,
    paths: Vec<Path>,
}

pub(crate) struct RailMesh {
    pub rail: Rail,
    members: Vec<Member>,
    /// By a node's place among those that are watched.
    member_of: HashMap<usize, usize>,
    usual_micros: Option<u32>,
    /// By their trouble, their sender and their receiver.
    episodes: BTreeMap<(PathTrouble, usize, usize), Episode>,
    judged_since: Option<Millis>,
    pub judged_until: Option<Millis>,
}

/// Eight at most, and all others if there are no more: near ones, which share a switch, and far ones.
fn peers_of(member: usize, count: usize) -> BTreeSet<usize> {
    let steps = if count <= 9 { [1, 2, 3, 4] } else { [1, 2, count.isqrt().max(3), (count / 2 - 1) | 1] };
    let both_ways =
        steps.into_iter().flat_map(|step| [(member + step) % count, (member + count - step % count) % count]);
    both_ways.filter(|peer| *peer != member).collect()
}

impl RailMesh {
    /// `nodes` has each member's place among those that are watched.
    pub(crate) fn new(rail: Rail, nodes: Vec<usize>) -> Self {
        let member = |(place, node): (usize, &usize)| Member {
            node: *node,
            paths: peers_of(place, nodes.len()).into_iter().map(Path::new).collect(),
            ..Member::default()
        };
        Self {
            rail,
            members: nodes.iter().enumerate().map(member).collect(),
            member_of: nodes.iter().copied().zip(0..).collect(),
            usual_micros: None,
            episodes: BTreeMap::new(),
            judged_since: None,
            judged_until: None,
        }
    }

    /// None until a trouble that was there from the start would have shown.
    pub(crate) fn well_judged_until(&self) -> Option<Millis> {
        self.judged_until.filter(|until| self.judged_since.is_some_and(|since| until - since >= ALL_RECOVERED))
    }

    pub(crate) fn endpoint_of(&self, node: usize) -> Option<&Endpoint> {
        self.rail.members.get(*self.member_of.get(&node)?)
    }

    pub(crate) fn peers(&self, node: usize) -> impl Iterator<Item = (usize, Option<ProbeAddress>)> {
        let paths = self.member_of.get(&node).into_iter().flat_map(|member| &self.members[*member].paths);
        paths.map(|path| (self.members[path.from].node, self.members[path.from].address))
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = (&Endpoint, &String)> {
        self.rail
            .members
            .iter()
            .zip(&self.members)
            .filter_map(|(endpoint, member)| Some((endpoint, member.failure.as_ref()?)))
    }

    /// Returns whether the node has a new address. `load` is whether its link is up, and whether it is busy.
    pub(crate) fn add(
        &mut self,
        node: usize,
        counts: ProbeCounts,
        span: [Millis; 2],
        (is_up, is_loaded): (bool, bool),
    ) -> bool {
        let Some(member) = self.member_of.get(&node).map(|member| &mut self.members[*member]) else { return false };
        let mut has_moved = false;
        if let Some(address) = counts.address {
            member.failure = address.as_ref().err().cloned();
            has_moved = address.is_ok_and(|address| member.address.replace(address) != Some(address));
        }
        if has_moved || !is_up || member.failure.is_some() || member.steady[1] != span[0] {
            member.steady[0] = span[1] + SETTLING;
        } else if !counts.was_steady {
            member.steady[0] = member.steady[0].max(span[1] + SECOND);
        }
        (member.steady[1], member.host_micros, member.is_loaded) = (span[1], counts.host_micros, is_loaded);
        member.waiting.push_back((span, counts.paths));
        has_moved
    }

    /// Judges the samples up to this time.
    pub(crate) fn judge(&mut self, until: Millis, base: &Evidence, tracker: &mut Tracker) {
        let troubled = self.read_samples(until);
        let usual = self.usual_micros.unwrap_or(u32::MAX);
        for kind in TROUBLES {
            let trouble = |&(to, path): &(usize, usize)| {
                let path = &self.members[to].paths[path];
                Some((path, to, path.trouble(kind, usual)?))
            };
            let found: Vec<(&Path, usize, (Episode, bool))> = troubled.iter().filter_map(trouble).collect();
            let lasting = found.iter().filter(|(.., (_, has_lasted))| *has_lasted);
            let ends: BTreeSet<usize> = lasting.flat_map(|(path, to, _)| [path.from, *to]).collect();
            let mut active = Vec::new();
            for (path, to, (episode, has_lasted)) in found {
                // Beside a path that has lasted, the others of its nodes count sooner: they show that it is the node.
                let is_like_it = (ends.contains(&path.from) || ends.contains(&to))
                    && episode.span[1] - episode.span[0] >= 2 * SECOND - 100;
                if has_lasted || is_like_it {
                    let known = self.episodes.entry((kind, path.from, to)).or_insert(episode);
                    if kind == PathTrouble::Loss {
                        path.extend(known)
                    } else {
                        *known = episode
                    }
                    active.push((path.from, to));
                }
            }
            if !active.is_empty() {
                self.blame(kind, &active, base, tracker);
            }
            let newest =
                self.episodes.iter().filter(|((own, ..), _)| *own == kind).map(|(_, episode)| episode.span[1]).max();
            let memory = if newest.is_some_and(|newest| until - newest < ALL_RECOVERED) { BLAME_MEMORY } else { 0 };
            self.episodes.retain(|(own, ..), episode| *own != kind || until - episode.span[1] < memory);
        }
    }

    /// Returns the receivers and the paths that showed any trouble.
    fn read_samples(&mut self, until: Millis) -> BTreeSet<(usize, usize)> {
        let mut troubled = BTreeSet::new();
        for to in 0..self.members.len() {
            while let Some((span, paths)) = self.members[to].waiting.pop_front_if(|([_, end], _)| *end <= until) {
                let covers = |member: &Member| member.steady[0] <= span[0] && member.steady[1] >= span[1];
                for (node, received, lost, micros) in paths {
                    let own = &self.members[to];
                    let Some(place) = own.paths.iter().position(|path| self.members[path.from].node == node) else {
                        continue;
                    };
                    let sender = &self.members[own.paths[place].from];
                    if !covers(own) || !covers(sender) {
                        self.members[to].paths[place].has_worked |= received > 0;
                        continue;
                    }
                    let (host_micros, is_loaded) =
                        (own.host_micros.max(sender.host_micros), own.is_loaded || sender.is_loaded);
                    let reading = Reading { span, received, lost, micros, host_micros, is_loaded };
                    if self.members[to].paths[place].add(&reading, self.usual_micros.unwrap_or(u32::MAX)) {
                        troubled.insert((to, place));
                    }
                    self.judged_since.get_or_insert(span[0]);
                    self.judged_until = self.judged_until.max(Some(span[1]));
                }
            }
        }
        if self.usual_micros.is_none() || until / SECOND % 10 == 0 {
            let shortest = self.members.iter().flat_map(|member| &member.paths).filter_map(|path| path.shortest_micros);
            self.usual_micros = stats::median(shortest.map(f64::from)).map(|micros| micros as u32);
        }
        troubled
    }

    fn blame(&self, trouble: PathTrouble, active: &[(usize, usize)], base: &Evidence, tracker: &mut Tracker) {
        let mut paths = Vec::new();
        for (to, member) in self.members.iter().enumerate() {
            for path in &member.paths {
                let fault = self.episodes.get(&(trouble, path.from, to)).map(|episode| episode.fault);
                let is_clean = path.has_worked && path.trouble(trouble, 0).is_none();
                paths.extend((fault.is_some() || is_clean).then_some(ProbedPath { from: path.from, to, fault }));
            }
        }
        let symptoms = vec![Symptom::Probes { trouble, rail: self.rail.clone(), paths }];
        for finding in Look::Probes.findings(&Evidence { symptoms, ..base.clone() }) {
            let name = |member: usize| &self.rail.members[member].node;
            let Subject { node, peer, groups, .. } = &finding.subject;
            let named: BTreeSet<&String> = node.iter().chain(peer).filter(|_| groups.is_empty()).collect();
            let explains = |from: usize, to: usize| named.iter().all(|node| [name(from), name(to)].contains(node));
            if !active.iter().any(|(from, to)| explains(*from, *to)) {
                continue;
            }
            let own = || self.episodes.iter().filter(|((kind, from, to), _)| *kind == trouble && explains(*from, *to));
            let times = || own().flat_map(|(_, episode)| episode.span);
            let span = [times().min().unwrap_or_default(), times().max().unwrap_or_default()];
            let part = format!("{} {} {}", self.rail.protocol, self.rail.name, hostlist::fold(&named));
            let all = || own().flat_map(|((_, from, to), _)| [name(*from), name(*to)]).collect();
            let nodes = if named.is_empty() { all() } else { named }.into_iter().cloned().collect();
            let seen = Sighting { nodes, ..Sighting::on_node(Place::new("", &part), Source::Probes, finding) };
            tracker.add_event(seen, span, Count::Total(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_are_few_mutual_and_all_in_a_small_cluster() {
        for count in (2..40).chain([1024]) {
            for member in 0..count {
                let peers = peers_of(member, count);
                assert!(peers.len() <= 8 && (count > 9 || peers.len() == count - 1), "{member} of {count}: {peers:?}");
                assert!(peers.iter().all(|peer| peers_of(*peer, count).contains(&member)));
            }
        }
    }
}
