//! Everything that a run learnt, before any judging.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    Area, BusyNode, Category, CommandRun, Endpoint, Event, Fabric, Hardware, Host, Hosts, Invocation, LinkTest,
    LossCause, LostNode, Model, MpiJob, NcclLog, Note, Observations, Obstacle, Port, Purpose, Rail, Recognised, Role,
    Seconds, Site, Skipped, Statement, Trial, Unread,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    // What was asked.
    pub purpose: Purpose,
    pub invocation: Invocation,
    /// The parts of a run on nodes or a fabric, in their order.
    #[serde(rename = "rungs")]
    pub categories: Vec<Category>,
    /// The areas that were audited; none if there was no audit.
    pub areas: BTreeSet<Area>,
    /// What the user's options say of the hardware.
    pub stated: Hardware,
    pub site: Option<Site>,
    /// For the expiry of silences.
    pub today: Option<jiff::civil::Date>,
    /// The devices and interfaces that the user asked to have tested.
    pub named_devices: Vec<String>,
    /// The GID index that the user chose for every port.
    pub gid_index: Option<u8>,
    /// How the bandwidth test paired the nodes.
    pub model: Model,

    // What is there.
    pub hosts: Hosts,
    pub rails: Vec<Rail>,
    pub fabric: Option<Box<Fabric>>,
    pub statements: Vec<Statement>,
    /// Versions, variables and other settings that the input names, for `compare`.
    pub settings: BTreeMap<String, String>,

    // What happened.
    pub observations: Observations,
    pub counter_growth: Vec<CounterGrowth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Box<crate::Soak>>,
    /// The tests that run as one job, and that a resumed run need not repeat.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finished: Vec<Category>,
    /// In the order in which they first appeared.
    pub events: Vec<Event>,
    pub nccl: Vec<NcclLog>,
    pub mpi: Option<Box<MpiJob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<crate::JobRanks>>,
    /// Of `watch`; or the incidents that were found for a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Box<crate::WatchRecord>>,
    #[serde(skip)]
    pub symptoms: Vec<crate::Symptom>,
    /// The command that `profile` or `trial` wrapped.
    pub command: Option<CommandRun>,
    pub trial: Option<Trial>,
    /// For `compare`: the reference, and what is held against it.
    pub compared: Option<Box<[Compared; 2]>>,
    pub read: Vec<Recognised>,
    pub notes: Vec<Note>,

    // What is missing.
    pub unread: Vec<Unread>,
    pub lost: Vec<LostNode>,
    pub busy: Vec<BusyNode>,
    /// GPUs that programs were computing on before any test began.
    pub busy_gpus: Vec<Endpoint>,
    #[serde(rename = "hindrances")]
    pub obstacles: Vec<Obstacle>,
    /// The time budget left some tests out.
    pub cut_by_budget: bool,
    /// Adapters that the time budget left without a test.
    pub out_of_time: Vec<Endpoint>,
    /// The part that was under way when the run was stopped.
    pub interrupted: Option<Category>,
    pub skipped: Vec<Skipped>,
}

impl Evidence {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, ..Self::default() }
    }

    /// Takes in all that the other holds. Where only one of a thing can stand, such as the purpose, it is this one's.
    pub fn merge(&mut self, other: Self) {
        // Every field is named, so that a new one can't be forgotten.
        let Self {
            purpose: _,
            invocation: _,
            model: _,
            categories,
            areas,
            stated,
            site,
            today,
            named_devices,
            gid_index,
            hosts,
            rails,
            fabric,
            statements,
            settings,
            observations,
            counter_growth,
            soak,
            finished,
            events,
            nccl,
            mpi,
            job,
            watch,
            symptoms,
            command,
            trial,
            compared,
            read,
            notes,
            unread,
            lost,
            busy,
            busy_gpus,
            obstacles,
            cut_by_budget,
            out_of_time,
            interrupted,
            skipped,
        } = other;
        for category in categories {
            if !self.categories.contains(&category) {
                self.categories.push(category);
            }
        }
        self.areas.extend(areas);
        self.stated = self.stated.or(&stated);
        self.site = self.site.take().or(site);
        self.today = self.today.or(today);
        self.named_devices.extend(named_devices);
        self.gid_index = self.gid_index.or(gid_index);
        self.hosts.extend(hosts);
        self.rails.extend(rails);
        self.fabric = self.fabric.take().or(fabric);
        self.statements.extend(statements);
        for (name, value) in settings {
            self.settings.entry(name).or_insert(value);
        }
        self.observations.extend(observations.iter().cloned());
        self.counter_growth.extend(counter_growth);
        self.soak = self.soak.take().or(soak);
        self.finished.extend(finished);
        self.events.extend(events);
        self.nccl.extend(nccl);
        self.mpi = self.mpi.take().or(mpi);
        self.job = self.job.take().or(job);
        self.watch = self.watch.take().or(watch);
        self.symptoms.extend(symptoms);
        self.command = self.command.take().or(command);
        self.trial = self.trial.take().or(trial);
        self.compared = self.compared.take().or(compared);
        self.read.extend(read);
        self.notes.extend(notes);
        self.unread.extend(unread);
        self.lost.extend(lost);
        self.busy.extend(busy);
        self.busy_gpus.extend(busy_gpus);
        self.obstacles.extend(obstacles);
        self.cut_by_budget |= cut_by_budget;
        self.out_of_time.extend(out_of_time);
        self.interrupted = self.interrupted.or(interrupted);
        self.skipped.extend(skipped);
    }

    /// Takes in a host that was just read.
    pub fn add_host(&mut self, node: Option<String>, mut host: Host) {
        if let Some(site) = &self.site {
            let is_internal = |port: &Port| site.role_of(node.as_deref(), port) == Some(Role::Internal);
            host.set_ports_aside(|_, port| is_internal(port).then_some("the site file says so"));
        }
        self.events.extend(host.events.drain(..).map(|event| Event { node: node.clone(), ..event }));
        self.hosts.push(Host { node, ..host });
    }

    /// Whether the agents were lost for a cause outside their nodes. Either the scheduler said so, or most of the nodes
    /// went silent, as they do when this machine loses its own network. Nodes seldom die together.
    pub fn was_cut_off(&self) -> bool {
        let count = |causes: &[LossCause]| self.lost.iter().filter(|lost| causes.contains(&lost.loss.cause)).count();
        let in_mid_run = count(&[LossCause::Ended, LossCause::Silent]);
        let never_answered = self.hosts.is_empty() && count(&[LossCause::NoAnswer]) == self.lost.len().max(2);
        let read = self.hosts.iter().map(|host| host.node.as_deref());
        let nodes: BTreeSet<Option<&str>> = read.chain(self.lost.iter().map(|lost| Some(lost.node.as_str()))).collect();
        count(&[LossCause::JobEnded]) > 0 || (in_mid_run >= 2 && 2 * in_mid_run > nodes.len()) || never_answered
    }

    /// Whether it is of tests that did not come to their end.
    pub fn can_be_resumed(&self) -> bool {
        matches!(self.purpose, Purpose::Diagnose | Purpose::Test(_))
            && (self.interrupted.is_some() || self.was_cut_off())
    }

    /// The highest test between adapters that was asked for.
    pub fn top_link_test(&self) -> Option<LinkTest> {
        LinkTest::ALL.iter().copied().rfind(|test| self.categories.contains(&test.category()))
    }

    /// Whether NVLink joins all GPUs of these nodes. None if that is not known of each.
    pub fn is_one_nvlink_domain(&self, nodes: &[String]) -> Option<bool> {
        let hosts = self.hosts_by_node();
        let domain = |node: &String| hosts.get(node.as_str())?.gpus.iter().find_map(|gpu| gpu.fabric.domain());
        Some(nodes.iter().map(domain).collect::<Option<BTreeSet<(&str, u32)>>>()?.len() == 1)
    }

    pub fn site_platforms(&self) -> &[crate::Platform] {
        self.site.as_ref().map_or(&[], |site| &site.platforms)
    }

    pub fn site_messages(&self) -> &[crate::Message] {
        self.site.as_ref().map_or(&[], |site| &site.messages)
    }

    pub fn is_busy(&self, node: &str) -> bool {
        self.busy.iter().any(|busy| busy.node == node) || self.busy_gpus.iter().any(|gpu| gpu.node == node)
    }
    pub fn host(&self, node: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.node.as_deref() == Some(node))
    }

    /// For looking up many nodes.
    pub fn hosts_by_node(&self) -> HashMap<&str, &Host> {
        self.hosts.iter().filter_map(|host| Some((host.node.as_deref()?, host))).collect()
    }

    pub fn ports(&self) -> impl Iterator<Item = (&Host, &Port)> {
        self.hosts.iter().flat_map(|host| host.ports.iter().map(move |port| (host, port)))
    }

    pub fn port(&self, endpoint: &Endpoint) -> Option<&Port> {
        self.host(&endpoint.node)?.port_of(endpoint)
    }

    /// What the user said of this rail's hardware.
    pub fn stated_for(&self, rail: &Rail) -> Hardware {
        if rail.fallback { Hardware::default() } else { self.stated.clone() }
    }
}

/// The error and congestion counters of one adapter that rose while the tests ran, and by how much.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CounterGrowth {
    pub adapter: Endpoint,
    pub counters: BTreeMap<String, u64>,
    pub window: Seconds,
}

/// One side of a comparison.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Compared {
    pub name: String,
    /// Several, if it was a folder of repeated runs.
    pub runs: Vec<Evidence>,
}
