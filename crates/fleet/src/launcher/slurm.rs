//! Slurm: job steps, in the job that railcheck runs in or in one that it asks for.

use std::collections::{HashMap, HashSet};
use std::env;
use std::time::{Duration, Instant};

use railcheck_model::{Loss, LossCause, Seconds, Text, hostlist};
use serde::Deserialize;
use tokio::process::Command;

use super::helper::output_of;
use super::{LaunchError, Lease, Step, Transport, last_line};
use crate::protocol::MARK;

const QUEUE_WAIT: Duration = Duration::from_secs(300);

/// srun reads the job's own request for GPUs from these, and it does not fit a step of one task on each node.
const GPU_REQUESTS: [&str; 9] = [
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_CPUS_PER_GPU",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmSettings {
    /// For salloc. These come last, and so win.
    pub arguments: Vec<String>,
    /// For each agent's srun, such as pyxis's `--container-image`.
    pub step_arguments: Vec<String>,
    /// For the allocation.
    pub wait: Option<Text<Seconds>>,
}

pub struct Slurm {
    pub job: String,
    /// Why each of these nodes is not in the job.
    refused: HashMap<String, String>,
    login_timeout: Duration,
    step_arguments: Vec<String>,
    /// Those that the job holds on each node.
    gpus: HashMap<String, u32>,
    /// A task of the shared step removes it, and so does a node's own step, since that task may not have started.
    broadcast_copy: Option<String>,
    /// By the job's time limit.
    pub ends: Option<Instant>,
}

impl Slurm {
    /// Those that run no job, and are neither drained nor powered down.
    pub async fn idle_nodes() -> Result<HashSet<String>, LaunchError> {
        Ok(node_states()
            .await?
            .lines()
            .filter_map(|line| line.trim().strip_suffix(" idle"))
            .map(str::to_owned)
            .collect())
    }

    async fn of_job(
        job: String,
        refused: HashMap<String, String>,
        settings: &SlurmSettings,
        login_timeout: Duration,
    ) -> Self {
        // Without these details the steps get what Slurm gives by default.
        let details = if job.is_empty() {
            String::new()
        } else {
            output_of(Command::new("scontrol").args(["--details", "show", "job", &job]), "").await.unwrap_or_default()
        };
        let ends = time_left(&details).map(|left| Instant::now() + left);
        Self {
            job,
            refused,
            login_timeout,
            step_arguments: settings.step_arguments.clone(),
            gpus: gpus_by_node(&details),
            broadcast_copy: None,
            ends,
        }
    }

    /// The nodes of the job that this process runs in.
    pub fn job_nodes() -> Option<Vec<String>> {
        env::var_os("SLURM_JOB_ID").and(hostlist::expand(&env::var("SLURM_JOB_NODELIST").ok()?).ok())
    }

    /// The nodes of a job that is running.
    pub async fn nodes_of(job: u32) -> Result<Vec<String>, LaunchError> {
        let mut squeue = Command::new("squeue");
        squeue.args(["--noheader", "--states=RUNNING", "--format=%N", &format!("--jobs={job}")]);
        let listed = output_of(&mut squeue, "").await.map_err(|error| LaunchError(format!("job {job}: {error}")))?;
        let nodes = hostlist::expand(listed.trim()).unwrap_or_default();
        if nodes.is_empty() { Err(LaunchError(format!("Slurm's job {job} is not running"))) } else { Ok(nodes) }
    }

    /// For steps beside those of a running job.
    pub async fn join(job: u32, settings: &SlurmSettings, login_timeout: Duration) -> Self {
        Self::of_job(job.to_string(), HashMap::new(), settings, login_timeout).await
    }

    /// `time` is the least and the most that the run may need.
    pub async fn enter(
        settings: &SlurmSettings,
        nodes: &[String],
        time: [Duration; 2],
        login_timeout: Duration,
    ) -> Result<(Self, Option<Lease>), LaunchError> {
        if let Some((job, own)) = env::var("SLURM_JOB_ID").ok().zip(Self::job_nodes()) {
            let mut refused: HashMap<String, String> =
                nodes.iter().map(|node| (node.clone(), format!("it is not a node of job {job}"))).collect();
            own.iter().for_each(|node| drop(refused.remove(node)));
            return Ok((Self::of_job(job, refused, settings, login_timeout).await, None));
        }
        let refused = unavailable(nodes, &node_states().await?);
        let wanted: Vec<&String> = nodes.iter().filter(|node| !refused.contains_key(*node)).collect();
        if wanted.is_empty() {
            return Ok((Self::of_job(String::new(), refused, settings, login_timeout).await, None));
        }
        let wait = settings.wait.as_ref().map_or(QUEUE_WAIT, |wait| wait.value.duration());
        let [least, most] = time.map(|time| time.as_secs().div_ceil(60));
        let mut salloc = Command::new("salloc");
        salloc.args(["--job-name=railcheck", "--exclusive", "--no-kill", "--no-bell", "--ntasks-per-node=1"]);
        salloc.args([
            format!("--nodes={}", wanted.len()),
            format!("--nodelist={}", hostlist::fold(wanted)),
            format!("--time-min={least}"),
            format!("--time={most}"),
            format!("--immediate={}", wait.as_secs().max(1)),
        ]);
        // An exclusive job still gets only the default memory. Slurm takes one of its memory options at most.
        if !settings
            .arguments
            .iter()
            .any(|argument| argument.starts_with("--mem") && !argument.starts_with("--mem-bind"))
        {
            salloc.arg("--mem=0");
        }
        salloc.args(&settings.arguments).args(["sh", "-c", &format!("echo {MARK}$SLURM_JOB_ID; exec cat")]);
        let mut lease =
            Lease::start(&mut salloc, "the allocation may still be held: `scancel --name=railcheck`".to_owned())?;
        // Granted nodes may still have to boot or run a prolog.
        let job = lease.granted(wait + QUEUE_WAIT).await.map_err(|errors| {
            let reason = errors.lines().find(|line| line.contains("error")).or(last_line(&errors)).unwrap_or("no answer");
            LaunchError(format!("Slurm granted no allocation ({reason}); set `arguments` or `wait` under [slurm] in the configuration, or run inside a job"))
        })?;
        Ok((Self::of_job(job, refused, settings, login_timeout).await, Some(lease)))
    }

    /// One step for the nodes that have the usual number of GPUs. `run` makes the name of the program's copy unique.
    pub async fn share_step(&mut self, nodes: &[String], run: &str) -> Result<Step, LaunchError> {
        // The broadcast copy would lie outside a container.
        if self.step_arguments.iter().any(|argument| argument.starts_with("--container")) {
            return Err(LaunchError("Slurm can't broadcast into a container".to_owned()));
        }
        let mut by_gpus: HashMap<Option<&u32>, Vec<&str>> = HashMap::new();
        for node in nodes.iter().filter(|node| !self.refused.contains_key(*node)) {
            by_gpus.entry(self.gpus.get(node)).or_default().push(node);
        }
        let (gpus, nodes) = by_gpus
            .into_iter()
            .max_by_key(|(gpus, nodes)| (nodes.len(), *gpus))
            .ok_or_else(|| LaunchError("the job has none of the nodes".to_owned()))?;
        let (mut srun, copy) = (self.srun(&nodes, gpus), format!("/tmp/railcheck-agent-{run}"));
        // The step outlives any of its nodes and tasks.
        srun.args(["--no-kill", "--kill-on-bad-exit=0", "--wait=0", &format!("--bcast={copy}")]);
        srun.arg(env::current_exe().map_err(|error| LaunchError(error.to_string()))?).args(["door", &copy]);
        self.broadcast_copy = Some(copy);
        Step::start(srun, nodes.len(), self.login_timeout).await
    }

    /// For a step with one task on each node, and that many GPUs.
    fn srun(&self, nodes: &[&str], gpus: Option<&u32>) -> Command {
        let mut command = Command::new("srun");
        command.args([format!("--jobid={}", self.job), format!("--nodelist={}", hostlist::fold(nodes))]);
        command.args([format!("--nodes={}", nodes.len()), format!("--ntasks={}", nodes.len())]);
        // The step gets all that the job has on the node, beside any step that is running there.
        command.args(["--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none"]);
        command.args(["--mpi=none", "--job-name=railcheck", "--quiet", "--chdir=/", "--export=ALL"]);
        // A step does not inherit the GPUs that a job got by being exclusive, and gets one task's with --gpus-per-task.
        if let Some(gpus) = gpus {
            command.arg(format!("--gres=gpu:{gpus}"));
            for name in GPU_REQUESTS {
                command.env_remove(name);
            }
        }
        command.args(&self.step_arguments);
        // These would send the agent's words elsewhere, or describe a login on another machine.
        for name in [
            "SLURM_LABELIO",
            "SLURM_STDINMODE",
            "SLURM_STDOUTMODE",
            "SLURM_UNBUFFEREDIO",
            "SRUN_INPUT",
            "SRUN_OUTPUT",
            "SSH_CONNECTION",
        ] {
            command.env_remove(name);
        }
        command
    }
}

/// Slurm's words when a job is cancelled, preempted or out of time.
pub(crate) fn is_cancellation(line: &str) -> bool {
    line.contains(" CANCELLED AT ") && !line.contains("NODE FAIL")
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// From lines such as `Nodes=n[1-2] CPU_IDs=0-63 Mem=0 GRES=gpu:h100:8(IDX:0-7),nic:2`.
fn gpus_by_node(details: &str) -> HashMap<String, u32> {
    let mut gpus = HashMap::new();
    for line in details.lines() {
        let Some((nodes, resources)) = field(line, "Nodes").zip(field(line, "GRES")) else { continue };
        let count =
            |resource: &str| resource.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok();
        let total: u32 = resources.split(',').filter_map(count).sum();
        if total > 0 {
            gpus.extend(hostlist::expand(nodes).unwrap_or_default().into_iter().map(|node| (node, total)));
        }
    }
    gpus
}

/// None for a job without a limit. Slurm writes times as [DAYS-]HH:MM:SS.
fn time_left(details: &str) -> Option<Duration> {
    let seconds = |name: &str| {
        let parts = field(details, name)?.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
        parts.map(|(part, unit)| Some(part.parse::<u64>().ok()? * unit)).sum::<Option<u64>>()
    };
    Some(Duration::from_secs(seconds("TimeLimit")?.saturating_sub(seconds("RunTime")?)))
}

/// One node that can't be had would keep the whole job waiting. Those that are only busy are waited for.
fn unavailable(nodes: &[String], listing: &str) -> HashMap<String, String> {
    let states: HashMap<&str, &str> = listing.lines().filter_map(|line| line.trim().split_once(' ')).collect();
    let reason = |node: &String| match states.get(node.as_str()) {
        None => Some("Slurm has no such node in any partition".to_owned()),
        Some(state) => {
            let flag = match state.chars().last() {
                Some('*') => " (not responding)",
                Some('$') => " (reserved for maintenance)",
                _ => "",
            };
            let usable =
                ["idle", "alloc", "mix", "comp", "planned", "reserved"].iter().any(|word| state.starts_with(word));
            (!usable || !flag.is_empty()).then(|| format!("its state in Slurm is {state}{flag}"))
        }
    };
    nodes.iter().filter_map(|node| Some((node.clone(), reason(node)?))).collect()
}

/// A line for each node and partition, with the node's name and its state.
async fn node_states() -> Result<String, LaunchError> {
    output_of(Command::new("sinfo").args(["--noheader", "--all", "--Node", "--format=%N %T"]), "").await
}

impl Transport for Slurm {
    fn command(&self, node: &str, script: &str) -> Result<Command, Loss> {
        if let Some(reason) = self.refused.get(node) {
            return Err(Loss::new(LossCause::SlurmRefused, reason));
        }
        let mut command = self.srun(&[node], self.gpus.get(node));
        match &self.broadcast_copy {
            Some(copy) => command.args(["sh", "-c", r#"sh -c "$1"; rm -f "$2""#, "sh", script, copy]),
            None => command.args(["sh", "-c", script]),
        };
        Ok(command)
    }

    fn login_timeout(&self) -> Duration {
        self.login_timeout
    }

    fn explain(&self, errors: &str) -> Loss {
        let first = errors.lines().find(|line| line.contains("error"));
        Loss::new(LossCause::SlurmRefused, first.or(last_line(errors)).unwrap_or("srun exited with no error message"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_gpus_and_time_are_read_from_its_details() {
        let details = "RunTime=00:01:30 TimeLimit=1-00:00:00\n Nodes=a[1-2] CPU_IDs=0-1 GRES=gpu:h100:3(IDX:0-1,4),gpu:a100:1(IDX:7),nic:2\n Nodes=b CPU_IDs=0 GRES=\n";
        assert_eq!(gpus_by_node(details), [("a1".to_owned(), 4), ("a2".to_owned(), 4)].into());
        assert_eq!(time_left(details), Some(Duration::from_secs(86_310)));
        assert_eq!(time_left("RunTime=00:01:30 TimeLimit=UNLIMITED"), None);
    }

    #[test]
    fn only_nodes_that_can_be_had_are_asked_for() {
        let nodes = hostlist::expand("n[1-7]").unwrap();
        let refused = unavailable(&nodes, "n1 idle\nn2 allocated+\nn3 drained\nn4 idle*\nn5 idle~\nn6 down*\n");
        assert_eq!(hostlist::fold(refused.keys()), "n[3-4,6-7]");
    }
}
