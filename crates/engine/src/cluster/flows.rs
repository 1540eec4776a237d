//! Launching the flows of several rails at once.

use std::sync::Arc;

use railcheck_bench::{Adapter, Test};
use railcheck_fleet::round::{Sides, run_together};
use railcheck_fleet::schedule::Pair;
use railcheck_model::*;
use tokio::sync::watch;

use super::{Session, settings};

/// The flows of one rail that run at once, from and to.
pub(super) struct Batch<'a> {
    pub track: &'a Track,
    pub flows: Vec<Pair>,
    pub test: LinkTest,
    pub size: Bytes,
    pub duration: Seconds,
    pub conditions: Conditions,
}

/// A rail, ready for tests.
pub(super) struct Track {
    pub rail: Rail,
    pub members: Vec<(Arc<Endpoint>, Result<Adapter, Failure>)>,
    pub parallel: u32,
    pub efa: Option<EfaAbilities>,
}

impl Session<'_> {
    /// Takes out the flows that were measured before the run was resumed, and puts their results into the evidence.
    pub(super) fn recall(&mut self, batches: &mut Vec<Batch>) {
        for Batch { track, flows, test, size, conditions, .. } in batches.iter_mut() {
            flows.retain(|&(from, to)| {
                let result =
                    self.replay.take((*test).into(), conditions, *size, [from, to].map(|end| &track.members[end].0));
                result.map(|result| self.evidence.observations.push(result)).is_none()
            });
        }
        batches.retain(|batch| !batch.flows.is_empty());
    }

    /// If the run is stopped meanwhile, it keeps the flows that have a whole second, and never returns.
    pub(super) async fn launch(&mut self, batches: &[Batch<'_>]) {
        let called_off =
            if batches[0].test == LinkTest::Bandwidth { self.stop.subscribe() } else { watch::channel(false).1 };
        let outcomes = self.run_flows(batches, &called_off).await;
        let (now, cut_short) = (Some(jiff::Timestamp::now()), *called_off.borrow());
        let recorder = |batch: &Batch| {
            Recorder::new(batch.test.into(), Conditions { cut_short, ..batch.conditions.clone() }, Source::Live, now)
        };
        let recorders: Vec<Recorder> = batches.iter().map(recorder).collect();
        for ((place, (from, to)), outcome) in outcomes {
            if !cut_short || matches!(&outcome, Outcome::Measured(reading) if !reading.each_second.is_empty()) {
                let Batch { track, size, .. } = batches[place];
                let end = |member: usize| track.members[member].0.clone();
                self.evidence.observations.push(recorders[place].flow(end(from), end(to), size, outcome));
            }
        }
        self.note_losses();
        super::end_if(called_off).await;
    }

    /// Each outcome has its batch's place, and its flow.
    pub(super) async fn run_flows(
        &self,
        batches: &[Batch<'_>],
        called_off: &watch::Receiver<bool>,
    ) -> Vec<((usize, Pair), Outcome)> {
        let mut runnable = Vec::new();
        let mut tests = Vec::new();
        let mut refused = Vec::new();
        for (place, batch) in batches.iter().enumerate() {
            for &flow in &batch.flows {
                match self.sides(batch, flow) {
                    Ok(sides) => {
                        runnable.push((place, flow));
                        tests.push(sides);
                    }
                    Err(failure) => refused.push(((place, flow), Outcome::Failed(failure))),
                }
            }
        }
        runnable.into_iter().zip(run_together(tests, called_off).await).chain(refused).collect()
    }

    fn sides(&self, batch: &Batch, (from, to): Pair) -> Result<Sides<'_>, Failure> {
        let Batch { track, test: kind, size, duration, .. } = *batch;
        let parallel = batch.conditions.parallel.unwrap_or(1);
        let token = railcheck_fleet::random_bytes();
        let side = |member: usize, end: End| {
            let (endpoint, adapter) = &track.members[member];
            let node = self
                .nodes
                .get(&endpoint.node)
                .ok_or_else(|| Failure::new(Cause::NodeLost, "the node was lost").at(end))?;
            let mut adapter = adapter.clone().map_err(|failure| failure.at(end))?;
            if let Adapter::Rdma(adapter) = &mut adapter {
                adapter.operation = settings::operation(adapter.operation, kind, track.efa);
            }
            if batch.conditions.memory == Memory::Gpu {
                let host = self.evidence.host(&endpoint.node);
                settings::use_nearest_gpu(&mut adapter, host, endpoint).map_err(|failure| failure.at(end))?;
            }
            Ok((node, Test { kind, end, duration: duration.duration(), size, parallel, token, adapter }))
        };
        Ok([side(from, End::From)?, side(to, End::To)?])
    }
}
