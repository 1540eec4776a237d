//! Collectives on groups of the nodes: those that a contract names, and those of a soak.

use std::time::Duration;

use futures_util::future::join_all;
use railcheck_bench::work::{RankSpec, WorkerEvent};
use railcheck_fleet::schedule::shuffled_groups;
use railcheck_model::*;

use super::Job;
use crate::cluster::Session;
use crate::cluster::soak::{Turn, spell_of};

/// The launches for a contract are numbered from here, clear of those that split a faulty group.
const FIRST_LAUNCH: u32 = 1000;
/// Each is an mpirun on this machine.
const MOST_MPI_JOBS: usize = 16;

pub(in crate::cluster) struct SoakedCollective {
    job: Job,
    nodes: Vec<String>,
    step: CollectiveStep,
}

impl Session<'_> {
    /// Every node is in a group of each line's size. Where they don't divide evenly, the last group overlaps the one before.
    pub(in crate::cluster) async fn test_contracts_groups(&mut self) {
        let terms =
            self.evidence.site.iter().flat_map(|site| &site.contract).flat_map(|contract| contract.collectives.clone());
        let is_ladder = self.request.command == ClusterCommand::Diagnose;
        let is_wanted = |term: &CollectiveTerm| match term.library {
            Library::Mpi if is_ladder => !self.request.mpi.skip,
            library => library == self.request.work.library,
        };
        let mut launches = FIRST_LAUNCH..;
        for term in terms.filter(is_wanted).collect::<Vec<CollectiveTerm>>() {
            let size = term.node_count.get();
            let whole = || {
                self.evidence
                    .observations
                    .iter()
                    .filter(|test| test.metric == Metric::BusBandwidth && test.conditions.round == 1)
            };
            let is_whole = |test: &Observation| {
                test.conditions.collective == Some(term.operation) && test.subject.nodes().len() == size
            };
            if term.library == self.request.work.library && whole().any(is_whole) {
                continue;
            }
            let Ok((mut job, nodes, _)) = self.collective_job(term.library).await else { continue };
            (job.spec.operations, job.for_contract) = (vec![term.operation], true);
            let Some(last) = nodes.len().checked_sub(size).map(|start| &nodes[start..]) else { continue };
            let even: Vec<&[String]> = nodes.chunks_exact(size).collect();
            let rest = Vec::from_iter((nodes.len() % size > 0).then_some(last));
            for groups in even.chunks(if job.mpi.is_some() { MOST_MPI_JOBS } else { usize::MAX }).chain([&rest[..]]) {
                self.tell(format!("the contract's {} on {}", term.operation, counted(size, "node")));
                let runs = groups
                    .iter()
                    .zip(&mut launches)
                    .map(|(group, launch)| self.launch_collective(&job, group, None, launch));
                let results: Vec<_> =
                    join_all(runs).await.into_iter().flatten().flat_map(|(results, _)| results).collect();
                self.evidence.observations.extend(results);
            }
        }
    }

    /// The largest size of the first operation, as the whole group ran it.
    pub(in crate::cluster) async fn collective_to_soak(&mut self) -> Result<SoakedCollective, &'static str> {
        let whole = || {
            self.evidence
                .observations
                .iter()
                .filter(|test| test.metric == Metric::BusBandwidth && test.conditions.round == 1)
        };
        let operation =
            whole().next().and_then(|first| first.conditions.collective).filter(|_| whole().all(Observation::worked));
        let size = whole()
            .filter(|test| test.conditions.collective == operation)
            .filter_map(|test| test.detail(|details| details.asked_size))
            .max();
        let (operation, size) = operation.zip(size).ok_or("the test before it did not run to its end")?;
        let (job, nodes, _) =
            self.collective_job(self.request.work.library).await.map_err(|_| "its library is gone")?;
        Ok(SoakedCollective { job, nodes, step: CollectiveStep { operation, size } })
    }

    /// In groups of two, or in few larger ones with MPI. A dip of the whole would name nobody.
    pub(in crate::cluster) async fn load_groups(
        &self,
        soaked: &SoakedCollective,
        nodes: &[String],
        number: usize,
        duration: Duration,
    ) -> Turn {
        let SoakedCollective { job, step, .. } = soaked;
        let nodes: Vec<&String> = nodes.iter().filter(|node| soaked.nodes.contains(node)).collect();
        let size = if job.mpi.is_some() { nodes.len().div_ceil(MOST_MPI_JOBS).max(2) } else { 2 };
        let run = async |group: Vec<usize>| {
            let group: Vec<String> = group.into_iter().map(|place| nodes[place].clone()).collect();
            let ranks = group.len() * job.ranks_per_node as usize;
            let spec = RankSpec {
                ranks,
                operations: vec![step.operation],
                sizes: [step.size; 2],
                soak: Some(duration),
                ..job.spec.clone()
            };
            let start = jiff::Timestamp::now();
            let outputs = self.run_ranks(job, &group, spec, true).await;
            let ends: Vec<Endpoint> =
                group.iter().map(|node| Endpoint { node: node.clone(), ..Endpoint::default() }).collect();
            let all = outputs.iter().flat_map(|output| &output.events);
            let reports = || {
                all.clone()
                    .filter_map(|event| if let WorkerEvent::Soaked(soaked) = event { Some(soaked) } else { None })
            };
            let mut spell = reports()
                .next()
                .map_or(Spell { ends: ends.clone(), start, ..Spell::default() }, |first| spell_of(first, ends));
            spell.cpu_wait = reports().filter_map(|report| report.cpu_wait).fold(0.0, f64::max) as f32;
            spell.figures.iter_mut().for_each(|figure| *figure *= step.operation.bus_factor(ranks as u32) as f32);
            let layout = JobLayout { ranks: Some(ranks as u32), ..JobLayout::default() };
            let recorder = CollectiveRecorder { nodes: group.into(), job: layout, launch: 0, time: None };
            spell.failure = super::outcome(recorder, &outputs).last().and_then(Observation::failure).cloned();
            spell
        };
        Turn {
            spells: join_all(shuffled_groups(nodes.len(), size, number).into_iter().map(run)).await,
            ..Turn::default()
        }
    }
}
