//! The tests that each node does by itself: GPU copies, memory and storage.

use std::time::Duration;

use futures_util::future::join_all;
use railcheck_bench::work::{Task, Work, WorkerEvent};
use railcheck_fleet::worker::{Assignment, WorkerOutput};
use railcheck_model::{Bytes, Category, Library, NodeTest, Obstacle, Seconds, Skipped, Via, counted};

use super::Session;

pub(super) const PATIENCE: Duration = Duration::from_secs(60);
const COPY_SIZE: Bytes = Bytes::mib(256);
const FILE_SIZE: Bytes = Bytes::gib(1);

impl Session<'_> {
    /// The nodes that are alive and idle, in the order that they were named in.
    pub(super) fn idle_nodes(&self) -> Vec<String> {
        let names = self.evidence.hosts.iter().filter_map(|host| host.node.clone());
        names.filter(|name| self.nodes.contains_key(name) && !self.evidence.is_busy(name)).collect()
    }

    /// The libraries' settings go with it, so that a worker runs as a job started from here would.
    pub(super) fn assignment(&self, work: Work) -> Assignment {
        // This machine's folders mean nothing in a pod.
        let shares_folders = self.request.via != Some(Via::Kubernetes);
        let is_passed_on = |name: &str| {
            ["NCCL_", "ACCL_", "RCCL_", "HSA_", "OFI_NCCL_", "FI_", "CUFILE_"]
                .iter()
                .any(|start| name.starts_with(start))
                || (shares_folders && ["LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "ROCM_PATH"].contains(&name))
        };
        let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let task = Task { work, patience: self.request.work.timeout.map_or(PATIENCE, Seconds::duration) };
        Assignment { task, variables: all.filter(|(name, _)| is_passed_on(name)).collect(), meeting_place: None }
    }

    /// The idle nodes on which no worker of this stage has failed.
    pub(super) fn working_nodes(&self) -> Vec<String> {
        let own = || self.evidence.obstacles.iter().filter(|obstacle| obstacle.category == self.category);
        let mut nodes = self.idle_nodes();
        nodes.retain(|node| own().all(|obstacle| obstacle.node.as_ref() != Some(node)));
        nodes
    }

    /// On all of those at once.
    pub(super) async fn everywhere(&self, work: impl Fn() -> Work) -> Vec<(String, WorkerOutput)> {
        let run = async |name: String| {
            let output = self.nodes[&name].work(self.assignment(work())).await;
            (name, output)
        };
        join_all(self.working_nodes().into_iter().map(run)).await
    }

    /// Why the worker did not finish, if it did not.
    pub(super) fn obstacle(&self, node: &str, output: &WorkerOutput) -> Option<Obstacle> {
        let (is_lack, detail) = match output.events.last()? {
            WorkerEvent::Lacking(detail) => (true, detail.clone()),
            WorkerEvent::Failed(detail) => (false, detail.clone()),
            WorkerEvent::Hung => {
                (false, format!("it made no progress for {}", self.request.work.timeout.unwrap_or(PATIENCE.into())))
            }
            _ => return None,
        };
        let device = output
            .events
            .iter()
            .rev()
            .find_map(|event| if let WorkerEvent::Testing(gpu) = event { Some(gpu.clone()) } else { None });
        let needs_gpu = match self.category {
            Category::Collective => self.request.work.library != Library::Mpi,
            other => matches!(other, Category::Gpu | Category::Storage),
        };
        let lacks_gpu = is_lack && needs_gpu && self.evidence.host(node).is_some_and(|host| host.gpus.is_empty());
        Some(Obstacle { node: Some(node.to_owned()), device, category: self.category, is_lack, lacks_gpu, detail })
    }

    pub(super) fn gpu_test_size(&self) -> Bytes {
        self.request.work.max_size.unwrap_or(COPY_SIZE)
    }

    pub(super) async fn test_transfers(&mut self, test: NodeTest) {
        let (options, size) = (&self.request.work, self.gpu_test_size());
        self.tell(format!("on {}", counted(self.idle_nodes().len(), "node")));
        let work = || match test {
            NodeTest::Gpu => Work::Copies { size },
            NodeTest::Memory => Work::Memory,
            NodeTest::Storage => Work::Storage {
                file: options.path.clone().unwrap_or_default().join(format!("railcheck-{}.tmp", crate::new_id())),
                size: options.max_size.unwrap_or(FILE_SIZE),
                library: options.library_path.clone(),
            },
        };
        self.take_readings(self.everywhere(work).await);
        if test == NodeTest::Gpu {
            self.take_readings(self.everywhere(|| Work::Compute { size }).await);
        }
    }

    fn take_readings(&mut self, outputs: Vec<(String, WorkerOutput)>) {
        for (node, output) in outputs {
            self.evidence.obstacles.extend(self.obstacle(&node, &output));
            let Some(host) = self.evidence.hosts.iter_mut().find(|host| host.node.as_ref() == Some(&node)) else {
                continue;
            };
            for event in output.events {
                match event {
                    WorkerEvent::Moved(reading) => {
                        self.evidence.observations.push(reading.observation(&node, Some(jiff::Timestamp::now())))
                    }
                    WorkerEvent::UnderLoad(gpu) => match host.gpus.iter_mut().find(|known| known.id == gpu.id) {
                        Some(known) => {
                            if gpu.throttles_read {
                                known.throttles = gpu.throttles;
                                known.throttles_read = true;
                            }
                            known.clock = gpu.clock;
                            known.celsius = gpu.celsius;
                        }
                        None => host.gpus.push(*gpu),
                    },
                    WorkerEvent::Skipped { what, why } => {
                        let skipped = Skipped::new(what, why).on(Some(&node));
                        self.evidence
                            .skipped
                            .extend((self.evidence.skipped.last() != Some(&skipped)).then_some(skipped));
                    }
                    _ => {}
                }
            }
        }
        self.note_losses();
    }
}
