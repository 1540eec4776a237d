//! The coordinator's side of workers: one on each node, or the ranks of one NCCL job.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use railcheck_bench::work::{Work, WorkerEvent};
use tokio::sync::watch;

use crate::Node;
use crate::node::{Job, despite_restarts};
use crate::protocol::{Order, Reply};
use crate::worker::{Assignment, WorkerOutput};

/// After one rank has failed, the others get this long to say what they saw.
const AFTERMATH: Duration = Duration::from_secs(1);

fn lost() -> WorkerOutput {
    WorkerOutput { events: vec![WorkerEvent::Failed("its agent was lost".to_owned())], log: String::new() }
}

impl Node {
    /// The agent enforces the task's deadline, and the pings that of the agent.
    pub async fn work(&self, assignment: Assignment) -> WorkerOutput {
        let work = || finish(self.job(Order::Work(Box::new(assignment.clone()))), watch::channel(false).1);
        despite_restarts(&[self], work).await
    }
}

async fn finish(mut job: Job<'_>, mut called_off: watch::Receiver<bool>) -> WorkerOutput {
    let reply = tokio::select! {
        reply = job.reply() => reply,
        Ok(()) = called_off.changed() => {
            tokio::time::sleep(AFTERMATH).await;
            job.send(Order::Stop);
            job.reply().await
        }
    };
    job.send(Order::Close);
    if let Some(Reply::WorkerOutput(output)) = reply { output } else { lost() }
}

/// Starts rank 0, and the others once it has made the id. If it makes none, the others have no events at all.
pub async fn run_ranks(ranks: Vec<(&Node, Assignment)>) -> Vec<WorkerOutput> {
    let nodes: Vec<&Node> = ranks.iter().map(|(node, _)| *node).collect();
    despite_restarts(&nodes, || run_once(ranks.clone())).await
}

async fn run_once(ranks: Vec<(&Node, Assignment)>) -> Vec<WorkerOutput> {
    let (mut all, mut ranks) = (vec![WorkerOutput::default(); ranks.len()], ranks.into_iter());
    let Some(mut first) = ranks.next().map(|(node, assignment)| node.job(Order::Work(Box::new(assignment)))) else {
        return all;
    };
    let id = match first.reply().await {
        Some(Reply::Id(id)) => id,
        reply => {
            all[0] = if let Some(Reply::WorkerOutput(output)) = reply { output } else { lost() };
            return all;
        }
    };
    let others = ranks.map(|(node, mut assignment)| {
        if let Work::Collective(spec) = &mut assignment.task.work {
            spec.id = Some(id.clone());
        }
        node.job(Order::Work(Box::new(assignment)))
    });
    let (call_off, called_off) = watch::channel(false);
    let jobs = std::iter::once(first).chain(others).enumerate().map(|(rank, job)| {
        let finished = finish(job, called_off.clone());
        async move { (rank, finished.await) }
    });
    let mut running: FuturesUnordered<_> = jobs.collect();
    while let Some((rank, output)) = running.next().await {
        if output.events.last() != Some(&WorkerEvent::Done) {
            call_off.send_replace(true);
        }
        all[rank] = output;
    }
    all
}
