//! From a request to the launcher that reaches its nodes.

use std::sync::Arc;
use std::time::Duration;

use railcheck_fleet::fan_out::{FanOut, Way};
use railcheck_fleet::launcher::{Kubernetes, LaunchError, PodRun, Remote, Slurm, Ssh, Transport};
use railcheck_fleet::{AgentImage, Launcher};
use railcheck_model::{ClusterCommand, Note, Seconds, TestKind, Via};

use super::collective::longest_split;
use super::{Session, plan};
use crate::{EngineError, NamedCluster};

/// With more nodes than this, they are reached through relays, one Slurm step or one DaemonSet.
const DIRECT_NODES: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A scheduler may run a prolog before a step.
const SCHEDULED_LOGIN_FACTOR: u32 = 6;
/// A job's time limit is set before the nodes' rails are known.
const MOST_RAILS: usize = 16;
/// Rails that share links may take turns, and each may be retested alone.
const SLACK: u32 = 4;
const LONG_WATCH: Duration = Duration::from_secs(7 * 86_400);
const START_AND_FINISH: Duration = Duration::from_secs(180);

impl Session<'_> {
    /// With the nodes to start agents on.
    pub(super) async fn launcher(&mut self) -> Result<(Launcher, Vec<String>), EngineError> {
        let (request, config, mut nodes) = (self.request, self.config, self.request.nodes.clone());
        let cluster = request.cluster.as_ref().and_then(|name| config.clusters.get(name)).cloned().unwrap_or_default();
        let NamedCluster { ssh, slurm, k8s, direct_nodes, .. } = cluster;
        let connect_timeout = request.connect_timeout.map_or(CONNECT_TIMEOUT, Seconds::duration);
        let login_timeout = connect_timeout * SCHEDULED_LOGIN_FACTOR;
        let plan = plan::plan(request, nodes.len(), MOST_RAILS, request.test.budget);
        // A soak takes the time that it is given, less what an earlier attempt has done.
        let soak = plan.soak.unwrap_or_default().duration();
        let done = self.earlier.as_ref().and_then(|earlier| earlier.soak.as_ref()).map_or(0, |soak| soak.seconds);
        let planned = plan.seconds.duration().saturating_sub(Duration::from_secs(done.into()));
        let slack = plan.seconds.duration().saturating_sub(soak) * (SLACK - 1) + soak / 10;
        let longest =
            request.test.budget.map_or(planned + slack + longest_split(request, nodes.len()), Seconds::duration);
        // Pods that are made for a watch have to last as long as it does.
        let watched = (request.command == ClusterCommand::Watch)
            .then(|| request.watch.duration.map_or(LONG_WATCH, Seconds::duration));
        let longest = watched.unwrap_or(longest);
        let time = [planned, longest.max(planned)].map(|time| time + START_AND_FINISH);
        if let Some(job) = request.job.slurm_job.filter(|_| nodes.is_empty()) {
            nodes = Slurm::nodes_of(job).await?;
        }
        if request.via.unwrap_or_default() == Via::Ssh && nodes.is_empty() {
            return Ok((Launcher::Local, vec![railcheck_fleet::local_name()]));
        }
        let own_image = AgentImage::of_this_program().map_err(|error| EngineError::file("/proc/self/exe", error))?;
        let direct_nodes = direct_nodes.or(config.direct_nodes).unwrap_or(DIRECT_NODES);
        // A watch times each node's silence, so no node may depend on another.
        let (fans_out, wants_relays) = (nodes.len() > direct_nodes, watched.is_none());
        let (transport, way): (Box<dyn Transport>, Option<Way>) = match request.via.unwrap_or_default() {
            Via::Slurm if let Some(job) = request.job.slurm_job => {
                let slurm = Slurm::join(job, slurm.as_ref().unwrap_or(&config.slurm), login_timeout).await;
                self.with_step(slurm, &nodes, fans_out).await
            }
            Via::Ssh => {
                let ssh = Ssh { settings: ssh.unwrap_or(config.ssh.clone()), connect_timeout };
                (Box::new(ssh.clone()), (fans_out && wants_relays).then_some(Way::Ssh(ssh)))
            }
            Via::Slurm => {
                self.tell("waiting for Slurm to give the nodes".to_owned());
                let (slurm, lease) =
                    Slurm::enter(slurm.as_ref().unwrap_or(&config.slurm), &nodes, time, login_timeout).await?;
                self.lease = lease;
                self.slurm_job = Some(slurm.job.clone());
                self.job_ends = slurm.ends;
                self.with_step(slurm, &nodes, fans_out).await
            }
            Via::Kubernetes => {
                self.tell("asking Kubernetes for pods".to_owned());
                let settings = k8s.as_ref().unwrap_or(&config.k8s);
                let uses_gpus =
                    |test: &TestKind| matches!(test, TestKind::Collective | TestKind::Gpu | TestKind::Storage);
                let needs_gpus = request.test.gdr || request.tests().iter().any(uses_gpus);
                let run = PodRun { id: crate::new_id(), lifetime: 2 * time[1], needs_gpus };
                let shared_agent = (fans_out && wants_relays).then_some(&own_image);
                let (mut pods, lease) =
                    Kubernetes::enter(settings, &request.pods, &nodes, &run, shared_agent, login_timeout).await?;
                self.lease = lease;
                nodes = if nodes.is_empty() { pods.nodes() } else { nodes };
                pods.refusal.iter().for_each(|error| self.note_direct_start("a DaemonSet", error));
                let doors = Some(std::mem::take(&mut pods.doors)).filter(|doors| !doors.is_empty());
                (Box::new(pods), doors.map(Way::Pods))
            }
        };
        railcheck_fleet::raise_file_limit();
        let other_images = config
            .agents
            .iter()
            .map(|(machine, file)| AgentImage::of_file(machine, file).map_err(|error| EngineError::file(file, error)))
            .collect::<Result<_, _>>()?;
        let remote = Remote { transport, own_image, other_images, agent_dir: request.agent_dir.clone() };
        self.launcher = match way {
            Some(way) => {
                let smallest_group = wants_relays.then_some((direct_nodes.min(DIRECT_NODES) / 2).max(2));
                Launcher::FanOut(Arc::new(FanOut::new(remote, way, &nodes, smallest_group)))
            }
            None => Launcher::Direct(Arc::new(remote)),
        };
        Ok((self.launcher.clone(), nodes))
    }

    async fn with_step(
        &mut self,
        mut slurm: Slurm,
        nodes: &[String],
        is_wanted: bool,
    ) -> (Box<dyn Transport>, Option<Way>) {
        let mut way = None;
        if is_wanted {
            match slurm.share_step(nodes, &crate::new_id()).await {
                Ok(step) => way = Some(Way::Step(Box::new(step))),
                Err(error) => self.note_direct_start("one step for all nodes", &error),
            }
        }
        (Box::new(slurm), way)
    }

    fn note_direct_start(&mut self, wanted: &str, error: &LaunchError) {
        let text = format!("agents were started one by one, since there could not be {wanted}: {error}");
        self.evidence.notes.push(Note::new("started-directly", text));
    }
}
