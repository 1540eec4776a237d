//! What to name when a probe fails on some of a rail's paths: an adapter, a pair, a boundary, or the whole rail.

use std::collections::BTreeMap;

use railcheck_model::{Direction, OnPath, Rail, Subject, counted};

use super::blame::{Blame, Boundary, Flow, Flows, SlowPair};
use super::rails::{node_list, on_rail, rail_subject};

pub(crate) struct Culprit<T> {
    pub subject: Subject,
    /// One of the tests that it explains.
    pub sample: T,
    /// How the place of the fault follows from the tests.
    pub reasoning: String,
    pub is_one_adapter: bool,
}

/// `passed` is None for a test that says nothing of the fault.
pub(crate) fn culprits<'a>(
    rail: &Rail,
    tests: impl Iterator<Item = OnPath<'a>> + Clone,
    passed: impl Fn(OnPath) -> Option<bool>,
) -> Vec<Culprit<OnPath<'a>>> {
    let mut failures = on_rail(rail, tests.clone().filter(|test| passed(*test) == Some(false)));
    let Some((.., first)) = failures.next() else { return Vec::new() };
    let tested = on_rail(rail, tests.filter(|test| passed(*test).is_some()));
    let outcomes = tested.map(|(from, to, test)| (from, to, (passed(test) == Some(false)).then_some(test)));
    culprits_of_outcomes(rail, outcomes.collect(), first.is_pasted())
}

/// Each outcome is a path's ends, and its failure if it had one. A path that failed once counts as failing.
pub(crate) fn culprits_of_outcomes<T: Copy>(
    rail: &Rail,
    outcomes: Vec<(usize, usize, Option<T>)>,
    is_symmetric: bool,
) -> Vec<Culprit<T>> {
    let failed: BTreeMap<(usize, usize), T> =
        outcomes.iter().filter_map(|(from, to, failure)| Some(((*from, *to), (*failure)?))).collect();
    let Some(&first) = failed.values().next() else { return Vec::new() };
    let outcomes: Vec<(usize, usize, bool)> =
        outcomes.into_iter().map(|(from, to, _)| (from, to, !failed.contains_key(&(from, to)))).collect();
    let culprit =
        |subject: Subject, sample: T, reasoning: String| Culprit { subject, sample, reasoning, is_one_adapter: false };
    if rail.members.len() > 2 && !outcomes.iter().any(|(.., passed)| *passed) {
        return vec![culprit(
            rail_subject(rail),
            first,
            format!("all of {} are affected", counted(failed.len(), "path")),
        )];
    }
    let flows: Flows = outcomes.into_iter().map(|(from, to, passed)| Flow::new(from, to, f64::from(passed))).collect();
    let blame = Blame::of_outcomes(rail.members.len(), &if is_symmetric { flows.mirrored() } else { flows });
    let sample = |a: usize, b: usize| failed.get(&(a, b)).or(failed.get(&(b, a))).copied();
    let members = blame.slow_members.iter().filter_map(|slow| {
        let (member, partner) = (slow.member, *slow.partners.first()?);
        let sample = sample(member, partner)?;
        let subject = Subject { direction: Some(slow.direction), ..(&rail.members[member]).into() };
        let reasoning = format!("the same happens with {}, which passed with others", node_list(rail, &slow.partners));
        Some(Culprit { is_one_adapter: true, ..culprit(subject, sample, reasoning) })
    });
    let boundary = blame.boundary.iter().map(|boundary| {
        let reasoning =
            format!("{} between the groups are affected, and none inside one", counted(boundary.pairs.len(), "pair"));
        culprit(
            boundary_subject(rail, boundary),
            sample(boundary.pairs[0].from, boundary.pairs[0].to).unwrap_or(first),
            reasoning,
        )
    });
    let pairs = blame.slow_pairs.iter().map(|pair| {
        let reasoning = if pair.ends_cleared {
            "both ends are fine with others, so the fault lies between them"
        } else {
            "neither end has passed with another node, so it may be either, or the path"
        };
        culprit(pair_subject(rail, pair), sample(pair.from, pair.to).unwrap_or(first), reasoning.to_owned())
    });
    members.chain(boundary).chain(pairs).collect()
}

pub(crate) fn pair_subject(rail: &Rail, pair: &SlowPair) -> Subject {
    let direction = Some(if pair.both_ways { Direction::Both } else { Direction::Send });
    Subject { direction, ..Subject::pair(&rail.members[pair.from], &rail.members[pair.to]) }
}

/// The group of the sample pair's sender comes first.
pub(crate) fn boundary_subject(rail: &Rail, boundary: &Boundary) -> Subject {
    let sample = &boundary.pairs[0];
    let mut groups: Vec<&Vec<usize>> = boundary.groups.iter().collect();
    groups.sort_by_key(|group| !group.contains(&sample.from));
    let one_way = boundary.pairs.iter().all(|pair| !pair.both_ways && groups[0].binary_search(&pair.from).is_ok());
    Subject {
        groups: groups.into_iter().map(|group| node_list(rail, group)).collect(),
        direction: Some(if one_way { Direction::Send } else { Direction::Both }),
        ..pair_subject(rail, sample)
    }
}
