//! Starting, watching and stopping the agents of a run.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use railcheck_fleet::{Launcher, Node};
use railcheck_model::{
    BitRate, BusyNode, Category, ClusterCommand, Endpoint, Evidence, GpuUse, Host, LinkRate, Loss, LostNode, Note,
    Obstacle, Scope, Skipped, Traffic, hostlist,
};

use super::Session;

const TRAFFIC_WINDOW: Duration = Duration::from_millis(300);
const BUSY_SHARE: f64 = 0.05;
const BUSY_RATE_ON_UNKNOWN_LINK: BitRate = BitRate::mbit(50.0);

pub(crate) type Nodes = BTreeMap<String, Node>;

impl Session<'_> {
    pub(super) async fn start_agents(&mut self, launcher: &Launcher, names: &[String], scope: &Scope) {
        let home = self.home;
        let start = async |name: String| {
            let last_check = scope.since_last.then(|| super::last_check::age(home, &name)).flatten();
            let scope = Scope { since: last_check.or(scope.since), ..scope.clone() };
            let started = async {
                let node = Node::start(launcher, &name).await?;
                Ok::<(Host, Node), Loss>((node.inventory(&scope).await?, node))
            };
            (started.await, name)
        };
        let mut starts =
            futures_util::stream::iter(names.to_vec()).map(start).buffer_unordered(launcher.starts_at_once());
        self.tell(format!("reading nodes: 0 of {}", names.len()));
        while let Some((started, name)) = starts.next().await {
            match started {
                Ok((host, node)) => {
                    self.evidence.add_host(Some(name.clone()), host);
                    self.nodes.insert(name, node);
                }
                Err(loss) => {
                    let category =
                        if self.request.command == ClusterCommand::Diagnose { Category::Reach } else { self.category };
                    self.evidence.lost.push(LostNode { node: name, loss, category });
                }
            }
            self.tell(format!("reading nodes: {} of {}", self.nodes.len() + self.evidence.lost.len(), names.len()));
        }
        let places: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
        self.evidence.hosts.sort_by_key(|host| host.node.as_deref().map(|node| places[node]));
        self.evidence.lost.sort_by_key(|lost| places[lost.node.as_str()]);
        self.evidence.events.sort_by_key(|event| event.node.as_deref().map(|node| places[node]));
        self.drop_aliases().await;
    }

    /// A test between two names of one machine would never touch the network.
    async fn drop_aliases(&mut self) {
        let mut first_names: HashMap<String, String> = HashMap::new();
        let mut aliases = Vec::new();
        for (name, identity) in
            self.evidence.hosts.iter().filter_map(|host| host.node.clone().zip(host.identity.clone()))
        {
            let first = first_names.entry(identity).or_insert(name.clone());
            if *first != name {
                self.evidence.notes.push(Note::new("same-machine", format!("{name} is the same machine as {first}")));
                aliases.push(name);
            }
        }
        self.evidence.events.retain(|event| !event.node.as_ref().is_some_and(|name| aliases.contains(name)));
        self.evidence.hosts.retain(|host| !host.node.as_ref().is_some_and(|name| aliases.contains(name)));
        join_all(aliases.iter().filter_map(|name| self.nodes.remove(name)).map(Node::stop)).await;
    }

    /// Call it once every copy of the agent has arrived, or that traffic would count.
    pub(super) async fn set_busy_nodes_aside(&mut self) {
        if self.request.test.force {
            return;
        }
        let sample = async |(name, node): (&String, &Node)| (name.clone(), node.traffic(TRAFFIC_WINDOW).await);
        for (node, traffic) in join_all(self.nodes.iter().map(sample)).await {
            let (traffic, gpus) = traffic.unwrap_or_default();
            self.note_gpu_use(&node, gpus).await;
            let limit = |traffic: &Traffic| busy_limit(&self.evidence, &node, &traffic.device);
            if let Some(traffic) = traffic.into_iter().find(|traffic| traffic.rate > limit(traffic)) {
                self.evidence.busy.push(BusyNode { limit: limit(&traffic), traffic, node });
            }
        }
        self.note_losses();
    }

    async fn note_gpu_use(&mut self, node: &str, usage: GpuUse) {
        for gpu in usage.busy {
            self.evidence.busy_gpus.push(Endpoint { node: node.to_owned(), device: Some(gpu), port: None });
        }
        if let Some(why) = usage.unread {
            self.evidence.skipped.push(Skipped::new("whether the GPUs are in use", why).on(Some(node)));
        }
        if let Some(why) = usage.timed_out {
            self.evidence.obstacles.push(Obstacle {
                node: Some(node.to_owned()),
                device: None,
                category: self.request.tests().last().map_or(self.category, |test| test.category()),
                is_lack: false,
                lacks_gpu: false,
                detail: format!("{why}, so a job may be running on its GPUs; --force tests the node anyway"),
            });
            // Without an agent it takes part in no test.
            if let Some(agent) = self.nodes.remove(node) {
                agent.stop().await;
            }
        }
    }

    /// Moves the nodes that were lost since the last look into the evidence.
    pub(super) fn note_losses(&mut self) {
        let lost: Vec<(String, Loss)> =
            self.nodes.iter().filter_map(|(name, node)| Some((name.clone(), node.loss()?))).collect();
        for (node, loss) in lost {
            self.nodes.remove(&node);
            self.evidence.lost.push(LostNode { node, loss, category: self.category });
        }
    }

    fn note_restarts(&mut self) {
        let mut by_reason: BTreeMap<String, Vec<&String>> = BTreeMap::new();
        for (name, why) in self.nodes.iter().filter_map(|(name, node)| Some((name, node.restart()?))) {
            by_reason.entry(why).or_default().push(name);
        }
        for (why, names) in by_reason {
            let text =
                format!("{why}, so the agent was started again on {}, and its work repeated", hostlist::fold(names));
            self.evidence.notes.push(Note::new("agent-restarted", text));
        }
    }

    fn note_detours(&mut self) {
        let detours = self.launcher.detours();
        if let Some((node, loss)) = detours.iter().min_by_key(|(node, _)| node) {
            let text = format!(
                "agents were started one by one on {}, which no relay or shared step reached; for {node}: {}",
                hostlist::fold(detours.iter().map(|(node, _)| node)),
                loss.detail
            );
            self.evidence.notes.push(Note::new("started-directly", text));
        }
    }

    /// Returns once every agent has ended, and the nodes are given back.
    pub(super) async fn finish(mut self) -> Evidence {
        self.note_losses();
        self.note_restarts();
        self.note_detours();
        join_all(self.nodes.into_values().map(Node::stop)).await;
        self.launcher.stop().await;
        if let Some(lease) = self.lease {
            self.evidence.notes.extend(lease.release().await.err().map(|text| Note::new("left-behind", text)));
        }
        self.evidence
    }
}

fn busy_limit(evidence: &Evidence, node: &str, device: &str) -> BitRate {
    let reported = evidence.host(node).and_then(|host| {
        let port = host.ports.iter().find(|port| device.split('/').next() == Some(&port.device));
        port.and_then(|port| port.wire_rate())
            .map(LinkRate::label)
            .or(host.interface(device).and_then(|interface| interface.speed))
    });
    reported.or(evidence.stated.link.map(LinkRate::label)).map_or(BUSY_RATE_ON_UNKNOWN_LINK, |link| link * BUSY_SHARE)
}
