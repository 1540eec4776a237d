//! Going on with a run that was stopped. Its schedules start again, and each flow that has a result gets that one.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use railcheck_model::*;

use super::Session;
use crate::EngineError;

/// A round's number is no part of it, since the rounds differ if a node has gone or come back.
type Key = (Metric, Option<Protocol>, Memory, bool, Option<Bytes>, Arc<Endpoint>, Arc<Endpoint>);

fn key(metric: Metric, conditions: &Conditions, size: Option<Bytes>, [from, to]: [&Arc<Endpoint>; 2]) -> Key {
    (metric, conditions.protocol, conditions.memory, conditions.other_rails_idle, size, from.clone(), to.clone())
}

/// The results of flows that no schedule has asked for yet.
#[derive(Default)]
pub(super) struct Replay {
    results: Vec<Option<Observation>>,
    places: HashMap<Key, VecDeque<usize>>,
}

impl Replay {
    fn add(&mut self, result: &Observation) {
        if let Target::Path(from, to) = &result.subject {
            let key = key(result.metric, &result.conditions, result.size, [from, to]);
            self.places.entry(key).or_default().push_back(self.results.len());
            self.results.push(Some(result.clone()));
        }
    }

    pub(super) fn take(
        &mut self,
        metric: Metric,
        conditions: &Conditions,
        size: Bytes,
        ends: [&Arc<Endpoint>; 2],
    ) -> Option<Observation> {
        if self.places.is_empty() {
            return None;
        }
        let key = key(metric, conditions, Some(size), ends);
        let mut places = self.places.remove(&key)?;
        let result = self.results[places.pop_front()?].take();
        self.places.extend((!places.is_empty()).then_some((key, places)));
        result
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub(super) fn left(&self) -> impl Iterator<Item = Observation> {
        self.results.iter().flatten().cloned()
    }
}

impl Session<'_> {
    /// Call it once the nodes have been read again. If it refuses, the stored run stays as it was.
    pub(super) fn take_up(&mut self) -> Result<(), EngineError> {
        let Some(earlier) = &self.earlier else { return Ok(()) };
        let names = || earlier.hosts.iter().filter_map(|host| host.node.as_ref());
        let busy = hostlist::fold(names().filter(|node| self.evidence.is_busy(node) && !earlier.is_busy(node)));
        if !busy.is_empty() {
            return Err(EngineError::Request(format!(
                "other work is running on {busy}; resume this run when it has ended"
            )));
        }
        if let Some(lost) = self.evidence.lost.first().filter(|_| 2 * self.nodes.len() <= names().count()) {
            let (nodes, detail) = (hostlist::fold(self.evidence.lost.iter().map(|lost| &lost.node)), &lost.loss.detail);
            return Err(EngineError::Request(format!(
                "the run was not resumed, since {nodes} could not be reached: {detail}"
            )));
        }
        let Some(earlier) = self.earlier.take() else { return Ok(()) };
        for result in earlier.observations.iter() {
            let is_whole =
                !result.conditions.cut_short && result.failure().is_none_or(|failure| failure.cause != Cause::NodeLost);
            if !OnPath::of(result).is_some_and(OnPath::is_link_test) {
                self.evidence
                    .observations
                    .extend(earlier.finished.contains(&result.category()).then(|| result.clone()));
            } else if is_whole {
                self.replay.add(result);
            }
        }
        // A node that died under the load stays a finding, even if it is back.
        let has_died = |lost: &&LostNode| {
            matches!(lost.loss.cause, LossCause::Ended | LossCause::Silent) && !earlier.was_cut_off()
        };
        for lost in earlier.lost.iter().filter(has_died) {
            self.nodes.remove(&lost.node);
            self.evidence.lost.retain(|now| now.node != lost.node);
            self.evidence.lost.push(lost.clone());
        }
        let Evidence { finished, soak, watch, counter_growth, mpi, nccl, settings, obstacles, .. } = earlier;
        let evidence = &mut self.evidence;
        evidence.obstacles.extend(obstacles.into_iter().filter(|obstacle| finished.contains(&obstacle.category)));
        evidence.mpi = mpi.filter(|_| finished.contains(&Category::Mpi));
        if finished.contains(&Category::Collective) {
            (evidence.nccl, evidence.settings) = (nccl, settings);
        }
        (evidence.finished, evidence.soak, evidence.watch, evidence.counter_growth) =
            (finished, soak, watch, counter_growth);
        Ok(())
    }

    /// Runs a test that is one job, unless it was finished before.
    pub(super) async fn once(&mut self, test: TestKind) {
        let category = test.category();
        if self.evidence.finished.contains(&category) {
            return;
        }
        match test.method() {
            Method::MpiJob => self.test_mpi().await,
            Method::CollectiveJob => {
                self.test_collectives().await;
                self.test_contracts_groups().await;
            }
            Method::InsideNode(test) => self.test_transfers(test).await,
            Method::Pairs(_) => {}
        }
        self.note_losses();
        if !self.evidence.was_cut_off() && self.evidence.observations.iter().any(|result| result.category() == category)
        {
            self.evidence.finished.push(category);
        }
    }
}
