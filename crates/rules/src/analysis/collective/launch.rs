//! The observations of one launch of collectives, on one group of nodes.

use railcheck_model::*;

#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub nodes: &'a [String],
    pub(crate) job: &'a JobLayout,
    observations: &'a [Observation],
}

impl<'a> Launch<'a> {
    /// The first is of the whole group, and the others split it.
    pub(crate) fn all(evidence: &'a Evidence) -> Vec<Self> {
        let is_launch = |observation: &Observation| {
            observation.metric == Metric::BusBandwidth
                && observation.is_live()
                && !observation.conditions.job.for_contract
        };
        let same_launch =
            |a: &Observation, b: &Observation| is_launch(a) && is_launch(b) && a.conditions.round == b.conditions.round;
        let launch = |observations: &'a [Observation]| match &observations[0].subject {
            Target::Group(nodes) if is_launch(&observations[0]) && !nodes.is_empty() => {
                Some(Self { nodes, job: &observations[0].conditions.job, observations })
            }
            _ => None,
        };
        evidence.observations.chunk_by(same_launch).filter_map(launch).collect()
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.job.ranks.unwrap_or(0)
    }

    pub(crate) fn ranks_per_node(&self) -> u32 {
        self.ranks() / self.nodes.len() as u32
    }

    pub(crate) fn is_on_mpi(&self) -> bool {
        self.job.library.as_ref().is_some_and(|library| library.name == Library::Mpi)
    }

    /// The last size of each operation, in the order of their running.
    pub(crate) fn largest_sizes(&self) -> impl Iterator<Item = &'a Observation> + use<'a> {
        let operations = self.observations.chunk_by(|a, b| a.conditions.collective == b.conditions.collective);
        operations.filter_map(|sizes| sizes.iter().rfind(|size| size.worked()))
    }

    /// The observation that it ended with, if it went wrong.
    pub(crate) fn fault(&self) -> Option<(&'a Observation, &'a Failure)> {
        let last = self.observations.last()?;
        Some((last, last.failure()?))
    }
}

/// None for a fault while the ranks joined.
pub(crate) fn step_of(observation: &Observation) -> Option<CollectiveStep> {
    Some(CollectiveStep {
        operation: observation.conditions.collective?,
        size: observation.detail(|details| details.asked_size)?,
    })
}
