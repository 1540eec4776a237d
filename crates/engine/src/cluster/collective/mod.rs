//! The collective stage: the whole group, and if it is slow, wrong or hung, its parts.

mod groups;
mod outcome;
mod split;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use railcheck_bench::work::{RankSpec, Work, WorkerEvent};
use railcheck_fleet::rails::tcp_address;
use railcheck_fleet::worker::{WorkerOutput, parse_event};
use railcheck_model::*;
use railcheck_rules::{CollectiveStanding, graded_size};

use super::Session;
use crate::mpi::{Installation, JobLog};
pub(super) use groups::SoakedCollective;
use outcome::outcome;
use split::Splitter;

const FIRST_SIZE: Bytes = Bytes(16);
/// A ring passes on one rank's part at a time, so more ranks need larger sizes to reach their peak.
const BYTES_PER_GPU: Bytes = Bytes::mib(32);
const LAST_SIZE_ON_HOSTS: Bytes = Bytes::mib(64);
/// Each rank gives up by itself when it makes no progress; this is for a launcher that never gets them going.
const MPI_LAUNCH_LIMIT: std::time::Duration = std::time::Duration::from_secs(900);

/// One that hangs.
fn longest_launch(request: &ClusterRequest) -> std::time::Duration {
    /// Starting CUDA and NCCL.
    const START: std::time::Duration = std::time::Duration::from_secs(20);
    START + request.work.timeout.map_or(super::transfers::PATIENCE, Seconds::duration)
}

/// How long it can take to name a node, if every launch with it hangs.
pub(super) fn longest_split(request: &ClusterRequest, nodes: usize) -> std::time::Duration {
    let launches = if request.tests().contains(&TestKind::Collective) && nodes != 1 { split::MOST_LAUNCHES } else { 0 };
    longest_launch(request) * launches as u32
}

/// What every launch of one test shares.
struct Job {
    spec: RankSpec,
    ranks_per_node: u32,
    /// For each node, the model of its first GPU.
    models: BTreeMap<String, String>,
    mpi: Option<Installation>,
    spans_nvlink_domains: bool,
    for_contract: bool,
}

impl Session<'_> {
    pub(super) async fn test_collectives(&mut self) {
        let was_asked_for =
            self.request.command != ClusterCommand::Diagnose || self.request.work.library_path.is_some();
        if !was_asked_for && self.evidence.hosts.iter().map(|host| host.gpus.len()).sum::<usize>() < 2 {
            return self.evidence.categories.retain(|category| *category != Category::Collective);
        }
        let obstacles = self.whole_group_and_parts().await.err().unwrap_or_default();
        // The ladder does not depend on NCCL being where the loader looks.
        let (skipped, reported): (Vec<Obstacle>, _) =
            obstacles.into_iter().partition(|obstacle| obstacle.is_lack && !was_asked_for);
        self.evidence
            .skipped
            .extend(skipped.into_iter().map(|lack| Skipped::new("collectives", lack.detail).on(lack.node.as_deref())));
        self.evidence.obstacles.extend(reported);
        self.note_losses();
    }

    async fn whole_group_and_parts(&mut self) -> Result<(), Vec<Obstacle>> {
        let (job, nodes, left_out) = self.collective_job(self.request.work.library).await.map_err(|lack| vec![lack])?;
        if nodes.is_empty() {
            return Err(left_out);
        }
        self.evidence.obstacles.extend(left_out);
        self.tell(format!(
            "{} on {}",
            counted(nodes.len() * job.ranks_per_node as usize, "rank"),
            counted(nodes.len(), "node")
        ));
        let (whole, logs) = self.launch_collective(&job, &nodes, None, 1).await?;
        self.read_nccl_logs(&nodes, logs, whole.iter().any(|size| !size.worked()));
        self.evidence.observations.extend(whole);
        let grading = self.grading();
        let standings = CollectiveStanding::all(&self.evidence, grading);
        let Some(standing) = standings.first().filter(|whole| whole.is_faulty() && nodes.len() > 1) else {
            return Ok(());
        };
        let step =
            standing.worst_step().or(Some(CollectiveStep { operation: job.spec.operations[0], size: Bytes::kib(64) }));
        let mut launches = 2..;
        let mut splitter = Splitter::new(nodes.len(), job.mpi.is_none());
        while let Some(groups) = splitter
            .next(&railcheck_rules::collective_outcomes(&CollectiveStanding::all(&self.evidence, grading), grading))
        {
            if self.job_ends.is_some_and(|end| std::time::Instant::now() + longest_launch(self.request) > end) {
                self.evidence
                    .skipped
                    .push(Skipped::new("the rest of the search for the faulty node", "the Slurm job is about to end"));
                break;
            }
            let groups: Vec<Vec<String>> =
                groups.iter().map(|group| group.iter().map(|place| nodes[*place].clone()).collect()).collect();
            self.tell(format!(
                "splitting: {}",
                groups.iter().take(3).map(hostlist::fold).collect::<Vec<String>>().join(" and ")
            ));
            let runs = join_all(
                groups
                    .iter()
                    .zip(&mut launches)
                    .map(|(group, launch)| self.launch_collective(&job, group, step, launch)),
            )
            .await;
            self.evidence.observations.extend(runs.into_iter().flatten().flat_map(|(observations, _)| observations));
        }
        Ok(())
    }

    /// With the nodes that can take part, and why the others can't.
    async fn collective_job(&mut self, library: Library) -> Result<(Job, Vec<String>, Vec<Obstacle>), Obstacle> {
        let (options, on_mpi) = (&self.request.work, library == Library::Mpi);
        let named_file = options.library_path.clone().filter(|_| library == options.library);
        let lack = |node: Option<&String>, detail: String| Obstacle {
            node: node.cloned(),
            device: None,
            category: Category::Collective,
            is_lack: true,
            lacks_gpu: false,
            detail,
        };
        let operations =
            if options.operations.is_empty() { vec![Collective::AllReduce] } else { options.operations.clone() };
        let last = options.max_size.unwrap_or(LAST_SIZE_ON_HOSTS);
        let (files, sizes) = (named_file.iter().cloned().collect(), [FIRST_SIZE.min(last), last]);
        let spec = RankSpec {
            library,
            files,
            operations,
            data_type: options.data_type,
            sizes,
            soak: None,
            ranks: 0,
            rank: 0,
            gpu: 0,
            id: None,
        };
        let mut job = Job {
            spec,
            ranks_per_node: 1,
            models: BTreeMap::new(),
            mpi: None,
            spans_nvlink_domains: false,
            for_contract: false,
        };
        let (mut nodes, mut left_out) = (self.idle_nodes(), Vec::new());
        if on_mpi {
            let installation = self.find_mpi().await.map_err(|failure| lack(None, failure.detail))?;
            job.spec.files = named_file.map_or(installation.libraries.clone(), |file| vec![file]);
            (job.ranks_per_node, job.mpi) = (self.ranks_per_node(nodes.len()), Some(installation));
            return Ok((job, nodes, left_out));
        }
        let lists = self.everywhere(|| Work::ListGpus).await;
        let counts = lists.iter().filter_map(|(_, output)| {
            if let WorkerEvent::Gpus(models) = output.events.first()? { Some(models.len() as f64) } else { None }
        });
        let wanted = options.gpus.or(stats::quantile(counts, 0.501).map(|count| count as u32)).unwrap_or(1);
        for (node, output) in lists {
            self.note_gpus(&node, &output.events);
            match output.events.first() {
                Some(WorkerEvent::Gpus(models)) if models.len() < wanted as usize => {
                    left_out.push(lack(
                        Some(&node),
                        format!(
                            "it has {} visible, and the test needs {wanted} per node",
                            counted(models.len(), "GPU")
                        ),
                    ));
                }
                Some(WorkerEvent::Gpus(models)) => job.models.extend(models.first().map(|model| (node, model.clone()))),
                _ => left_out.extend(self.obstacle(&node, &output)),
            }
        }
        nodes.retain(|node| job.models.contains_key(node));
        let ranks = u64::from(wanted) * nodes.len() as u64;
        let last = Bytes(BYTES_PER_GPU.0 * ranks).clamp(Bytes::gib(if ranks < 8 { 1 } else { 2 }), Bytes::gib(8));
        let graded = job.models.values().next().and_then(|gpu| graded_size(self.evidence.site.as_ref(), gpu, wanted));
        job.ranks_per_node = wanted;
        job.spec.sizes[1] = options.max_size.unwrap_or(graded.map_or(last, |graded| graded.max(last)));
        job.spans_nvlink_domains = self.evidence.is_one_nvlink_domain(&nodes) == Some(false);
        Ok((job, nodes, left_out))
    }

    fn note_gpus(&mut self, node: &str, events: &[WorkerEvent]) {
        let Some(host) = self.evidence.hosts.iter_mut().find(|host| host.node.as_deref() == Some(node)) else { return };
        for event in events {
            match event {
                WorkerEvent::Gpus(visible) if visible.len() < host.gpus.len() => {
                    let what =
                        format!("collectives on {} of {} GPUs", host.gpus.len() - visible.len(), host.gpus.len());
                    self.evidence
                        .skipped
                        .push(Skipped::new(what, "they are on the bus, but not visible to this job").on(Some(node)));
                }
                WorkerEvent::NvlinkDomain(fabric) => {
                    if let Some(gpu) = host.gpus.first_mut().filter(|gpu| gpu.in_fabric.is_none()) {
                        gpu.fabric = fabric.clone();
                    }
                }
                _ => {}
            }
        }
    }

    /// With each rank's log. A part runs only the step that went wrong in the whole.
    async fn launch_collective(
        &self,
        job: &Job,
        nodes: &[String],
        only: Option<CollectiveStep>,
        launch: u32,
    ) -> Result<(Vec<Observation>, Vec<String>), Vec<Obstacle>> {
        let mut spec = RankSpec { ranks: nodes.len() * job.ranks_per_node as usize, ..job.spec.clone() };
        if let Some(step) = only {
            spec.operations = vec![step.operation];
            spec.sizes = [step.size; 2];
        }
        let ranks = self.run_ranks(job, nodes, spec, only.is_some()).await;
        let node_of = |rank: usize| &nodes[(rank / job.ranks_per_node as usize).min(nodes.len() - 1)];
        let lacks: Vec<Obstacle> = ranks
            .iter()
            .enumerate()
            .filter_map(|(rank, output)| self.obstacle(node_of(rank), output))
            .filter(|obstacle| obstacle.is_lack)
            .collect();
        if !lacks.is_empty() {
            return Err(lacks
                .into_iter()
                .map(|lack| Obstacle { node: lack.node.filter(|_| job.mpi.is_none()), ..lack })
                .collect());
        }
        let gpu = job
            .models
            .get(&nodes[0])
            .filter(|model| nodes.iter().all(|node| job.models.get(node) == Some(model)))
            .cloned();
        let layout = JobLayout {
            ranks: Some(ranks.len() as u32),
            gpu,
            data_type: Some(job.spec.data_type),
            for_contract: job.for_contract,
            ..JobLayout::default()
        };
        let recorder = CollectiveRecorder {
            nodes: nodes.to_vec().into(),
            job: layout,
            launch,
            time: Some(jiff::Timestamp::now()),
        };
        Ok((outcome(recorder, &ranks), ranks.into_iter().map(|output| output.log).collect()))
    }

    async fn run_ranks(&self, job: &Job, nodes: &[String], spec: RankSpec, is_part: bool) -> Vec<WorkerOutput> {
        let mut ranks = match &job.mpi {
            Some(installation) => self.mpi_ranks(installation, nodes, job.ranks_per_node, spec).await,
            None => self.nccl_ranks(job, nodes, spec, is_part).await,
        };
        ranks.iter_mut().for_each(quote_first_warning);
        ranks
    }

    async fn nccl_ranks(&self, job: &Job, nodes: &[String], spec: RankSpec, is_part: bool) -> Vec<WorkerOutput> {
        let per_node = job.ranks_per_node as usize;
        let assign = |rank: usize| {
            let name = &nodes[rank / per_node];
            let mut assignment =
                self.assignment(Work::Collective(Box::new(RankSpec { rank, gpu: rank % per_node, ..spec.clone() })));
            // A tree's bus bandwidth on two nodes is above the wire's rate, and would hide a slow one.
            let own = [("NCCL_DEBUG", "INFO"), ("NCCL_DEBUG_FILE", "/dev/stdout")]
                .into_iter()
                .chain((is_part && nodes.len() > 1).then_some(("NCCL_ALGO", "Ring")))
                // A part inside one NVLink domain would never touch the network that the whole was slow on.
                .chain((is_part && job.spans_nvlink_domains).then_some(("NCCL_MNNVL_ENABLE", "0")));
            assignment.variables.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
            let address = || Some(tcp_address(self.evidence.host(name)?, None)?.1.address);
            assignment.meeting_place =
                self.request.test.first_port.filter(|_| rank == 0).and_then(|port| Some((address()?, port)));
            (&self.nodes[name], assignment)
        };
        railcheck_fleet::crew::run_ranks((0..spec.ranks).map(assign).collect()).await
    }

    async fn mpi_ranks(
        &self,
        installation: &Installation,
        nodes: &[String],
        per_node: u32,
        spec: RankSpec,
    ) -> Vec<WorkerOutput> {
        let mut ranks = vec![WorkerOutput::default(); spec.ranks];
        let task = serde_json::to_string(&self.assignment(Work::Collective(Box::new(spec))).task).unwrap_or_default();
        let names: Vec<&str> = nodes.iter().map(String::as_str).collect();
        let launched =
            self.launch_ranks(installation, &names, per_node, &["worker".to_owned(), task], MPI_LAUNCH_LIMIT).await;
        let printed = launched.as_ref().map_or("", |launched| &launched.output);
        let mut by_process: BTreeMap<&str, Vec<WorkerEvent>> = BTreeMap::new();
        printed
            .lines()
            .filter_map(parse_event)
            .filter(|(_, event)| *event != WorkerEvent::Progress)
            .for_each(|(process, event)| by_process.entry(process).or_default().push(event));
        for events in by_process.into_values() {
            let rank = if let Some(WorkerEvent::Rank(rank)) = events.first() { *rank } else { 0 };
            if let Some(output) = ranks.get_mut(rank) {
                output.events = events;
            }
        }
        if ranks.iter().all(|output| output.events.is_empty()) {
            ranks[0].events.push(WorkerEvent::Lacking(
                launched.map_or_else(|failure| failure.detail, |launched| launched.complaint),
            ));
        }
        ranks
    }

    fn read_nccl_logs(&mut self, nodes: &[String], logs: Vec<String>, has_failed: bool) {
        for (node, logs) in nodes.iter().zip(logs.chunks((logs.len() / nodes.len()).max(1))) {
            let read = JobLog::evidence(&logs.concat());
            let own = |log: NcclLog| NcclLog { node: Some(node.clone()), node_count: Some(nodes.len() as u32), ..log };
            self.evidence.nccl.extend(read.nccl.into_iter().filter(|log| log.network.is_some()).map(own));
            // NCCL warns of much that it then copes with.
            self.evidence.events.extend(
                read.events.into_iter().filter(|_| has_failed).map(|event| Event { node: Some(node.clone()), ..event }),
            );
            self.evidence.settings.extend(read.settings);
        }
    }
}

fn is_harmless(event: &Event) -> bool {
    let entry = event.entry.as_ref().and_then(|id| railcheck_messages::entry(&[], id));
    entry.is_some_and(|entry| entry.rule == Message::HARMLESS)
}

/// NCCL's error codes say little. Its first warning names the cause, such as IMEX, /dev/shm or NCCL_ALGO.
fn quote_first_warning(output: &mut WorkerOutput) {
    if let Some(WorkerEvent::Failed(detail) | WorkerEvent::Lacking(detail)) = output.events.last_mut()
        && let Some(warning) = JobLog::evidence(&output.log).events.iter().find(|event| !is_harmless(event))
    {
        *detail += &format!("; NCCL warned: {}", warning.text);
    }
}
