//! railcheck's own collectives: where the fault lies if they are slow, wrong or hung.

mod groups;
pub(crate) mod launch;
pub(crate) mod standing;

use railcheck_model::*;

use super::blame::SLOW_SHARE;
use super::starvation;
pub use groups::{GroupOutcome, collective_outcomes, culprits_and_cleared};
pub use standing::CollectiveStanding;

pub(crate) struct CollectiveCase<'a> {
    /// The first is of the whole group.
    standings: Vec<CollectiveStanding<'a>>,
    faults: Vec<Located>,
}

/// A fault, as narrowly as the launches place it.
pub(crate) struct Located {
    pub extent: Extent,
    pub subject: Subject,
    /// How the place follows from the launches.
    pub reasoning: String,
    /// The place of the launch that shows it.
    launch: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Node,
    /// Between two halves that each pass.
    Boundary,
    Group,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symptom {
    WrongResults,
    /// It hung, or the library failed.
    Broken,
    Slow,
    /// It was slow, and had so little of a core that this can be why.
    Starved,
}

impl<'a> CollectiveCase<'a> {
    pub(crate) fn of(evidence: &'a Evidence, grading: Grading) -> Option<Self> {
        let standings = CollectiveStanding::all(evidence, grading);
        let outcomes = collective_outcomes(&standings, grading);
        let nodes = standings.first()?.launch.nodes;
        let (culprits, cleared) = if nodes.len() > 1 { culprits_and_cleared(&outcomes) } else { Default::default() };
        let locate = |&node: &usize| {
            let is_telling = |outcome: &&GroupOutcome| {
                outcome.is_faulty
                    && outcome.nodes.contains(&node)
                    && outcome.nodes.iter().all(|other| *other == node || cleared.contains(other))
            };
            let smallest = outcomes.iter().filter(is_telling).min_by_key(|outcome| outcome.nodes.len())?;
            let reasoning = match smallest.nodes.iter().find(|other| **other != node) {
                Some(partner) => format!("the same happens with {}, which passed with others", nodes[*partner]),
                None => "it happens on this node alone, and not on most others".to_owned(),
            };
            Some(Located {
                extent: Extent::Node,
                subject: Subject::node(&nodes[node]),
                reasoning,
                launch: smallest.launch,
            })
        };
        let mut faults: Vec<Located> = culprits.iter().filter_map(locate).collect();
        if faults.is_empty() && outcomes[0].is_faulty {
            faults.push(boundary(&standings, &outcomes).unwrap_or_else(|| whole_group(nodes, outcomes.len() - 1)));
        }
        Some(Self { standings, faults })
    }

    pub(crate) fn whole(&self) -> &CollectiveStanding<'a> {
        &self.standings[0]
    }

    pub(crate) fn culprits(&self) -> impl Iterator<Item = &String> {
        self.faults.iter().filter(|fault| fault.extent == Extent::Node).flat_map(|fault| &fault.subject.node)
    }

    /// Each with the launch that shows it.
    pub(crate) fn faults(&self, symptom: Symptom) -> impl Iterator<Item = (&Located, &CollectiveStanding<'a>)> {
        let all = self.faults.iter().map(|fault| (fault, &self.standings[fault.launch]));
        all.filter(move |(_, standing)| symptom_of(standing) == symptom)
    }

    /// Why the speed of a whole group without a fault could not be graded.
    pub(crate) fn ungraded(&self) -> Option<(Ungraded, &standing::Reached<'a>)> {
        let whole = Some(self.whole()).filter(|whole| !whole.is_faulty() && whole.decisive.is_none())?;
        let first = whole.operations.iter().find(|reached| !reached.step.operation.is_uneven())?;
        let reason = if whole.launch.ranks() == 1 {
            Ungraded::OneRank
        } else if !first.is_large {
            Ungraded::TooSmall
        } else if whole.launch.nodes.len() > 1 {
            Ungraded::NoLinkRate
        } else {
            Ungraded::UnknownPlatform
        };
        Some((reason, first))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ungraded {
    OneRank,
    TooSmall,
    NoLinkRate,
    UnknownPlatform,
}

fn symptom_of(standing: &CollectiveStanding) -> Symptom {
    let is_starved = |reached: &standing::Reached| {
        reached.share().is_some_and(|share| starvation::explains(reached.observation.cpu_wait(), share))
    };
    match standing.launch.fault() {
        Some((_, failure)) if failure.cause == Cause::Corrupt => Symptom::WrongResults,
        Some(_) => Symptom::Broken,
        None if standing.headline().is_some_and(is_starved) => Symptom::Starved,
        None => Symptom::Slow,
    }
}

fn boundary(standings: &[CollectiveStanding], outcomes: &[GroupOutcome]) -> Option<Located> {
    let share = |outcome: &GroupOutcome| standings[outcome.launch].share().unwrap_or(0.0);
    let [group, first, second] = groups::boundary(outcomes)?;
    if standings[0].launch.fault().is_none() && share(group) >= SLOW_SHARE * share(first).min(share(second)) {
        return None;
    }
    let [first, second] = [first, second].map(|half| standings[half.launch].launch.nodes);
    let groups = vec![hostlist::fold(first), hostlist::fold(second)];
    Some(Located {
        extent: Extent::Boundary,
        subject: Subject { peer: Some(second[0].clone()), groups, ..Subject::node(&first[0]) },
        reasoning: "each of the two groups passed by itself".to_owned(),
        launch: group.launch,
    })
}

fn whole_group(nodes: &[String], parts: usize) -> Located {
    let (subject, reasoning) = match nodes {
        [alone] => (Subject::node(alone), "it happens inside this one node".to_owned()),
        [_, _] => (Subject::default(), "with two nodes, it may be either, or the path between them".to_owned()),
        _ => (Subject::default(), format!("{} on parts of the group set no node apart", counted(parts, "run"))),
    };
    Located { extent: Extent::Group, subject, reasoning, launch: 0 }
}
