//! `diagnose` on a design: the real collectors, rails, schedules and rules, with rates from how the ports are wired.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use railcheck_fleet::rails::Rails;
use railcheck_fleet::schedule::{Together, Wave, groups};
use railcheck_lab::design::{Design, Fabric, Fault, Wire, build_nvml};
use railcheck_lab::output_of;
use railcheck_model::*;
use railcheck_rules::Roles;
use tempfile::TempDir;

pub(crate) const NODES: usize = 4;

#[derive(Clone)]
pub(crate) struct Cluster {
    design: Design,
    libraries: Arc<TempDir>,
    pub nodes: Vec<(Host, Vec<Wire>)>,
    pub spine_is_dead: bool,
    /// No packet passes, as with a security group that does not allow EFA.
    pub is_blocked: bool,
}

impl Cluster {
    pub(crate) fn of(design: &Design) -> Self {
        let libraries = Arc::new(TempDir::new().unwrap());
        build_nvml(libraries.path()).unwrap();
        let mut cluster =
            Self { design: design.clone(), libraries, nodes: Vec::new(), spine_is_dead: false, is_blocked: false };
        let count = if design.cards.is_empty() { 1 } else { NODES };
        cluster.nodes = (1..=count).map(|number| cluster.read(number, None)).collect();
        cluster
    }

    pub(crate) fn with(&self, number: usize, fault: Fault) -> Self {
        let mut cluster = self.clone();
        cluster.nodes[number - 1] = self.read(number, Some(fault));
        cluster
    }

    fn read(&self, number: usize, fault: Option<Fault>) -> (Host, Vec<Wire>) {
        // A node is a thousand small files.
        let root = TempDir::new_in("/dev/shm").unwrap();
        let wires = self.design.write_node(root.path(), number, fault).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_read_node"));
        command.env("LD_LIBRARY_PATH", self.libraries.path()).env("DESIGN_NVML", root.path().join("nvml"));
        (serde_json::from_str(&output_of(command.arg(root.path())).unwrap()).unwrap(), wires)
    }

    /// The evidence of `check`.
    pub(crate) fn check(&self) -> Evidence {
        self.inventory(&ClusterRequest { command: ClusterCommand::Check, ..ClusterRequest::default() })
    }

    fn inventory(&self, request: &ClusterRequest) -> Evidence {
        let areas = Area::ALL.iter().copied().collect();
        let mut evidence =
            Evidence { categories: request.categories(), areas, ..Evidence::new(request.command.into()) };
        for (host, _) in &self.nodes {
            evidence.add_host(host.hostname.clone(), host.clone());
        }
        evidence
    }

    /// Up to bandwidth; with `collective`, on to the design's published all-reduce.
    pub(crate) fn diagnose(&self, collective: bool) -> Evidence {
        let all_reduce = self.design.all_reduce.filter(|_| collective);
        let request = ClusterRequest {
            command: ClusterCommand::Diagnose,
            nodes: self.nodes.iter().filter_map(|(host, _)| host.hostname.clone()).collect(),
            up_to: Some(Stage::Bandwidth),
            ..ClusterRequest::default()
        };
        let mut evidence = self.inventory(&request);
        let hosts: Vec<&Host> = evidence.hosts.iter().collect();
        let found = Rails::rdma(&hosts, &request.test, &Roles::of(&evidence), false);
        evidence.skipped.extend(found.skipped);
        evidence.rails.clone_from(&found.rails);
        let rails: Vec<&Rail> = found.rails.iter().collect();
        for step in &railcheck_engine::plan(&request, NODES, rails.len(), None).steps {
            for group in groups(step, &rails, &request.test, &evidence) {
                let mut waves = Together::new(step, &group, &rails, &request.test, &evidence, Grading::default());
                while let Some(wave) = waves.next(&evidence) {
                    evidence.observations.extend((0..2).flat_map(|way| self.run(step, &rails, &wave, way)));
                }
            }
        }
        if let Some(gigabytes) = all_reduce {
            self.add_all_reduce(&mut evidence, gigabytes);
        }
        evidence
    }

    fn wire(&self, end: &Endpoint) -> &Wire {
        let (_, wires) = self.nodes.iter().find(|(host, _)| host.hostname.as_ref() == Some(&end.node)).unwrap();
        wires.iter().find(|wire| end.device.as_ref() == Some(&wire.device)).expect("jobs can't open this port")
    }

    /// What a flow passes through: a node, a direction, and a cable or slot with its rate.
    fn links<'a>(&'a self, ends: [&'a Endpoint; 2]) -> Vec<((&'a str, usize, &'a str), f64)> {
        let of_end = |(way, end): (usize, &'a Endpoint)| {
            let wire = self.wire(end);
            [&wire.cable, &wire.slot].map(|(name, gbit)| ((end.node.as_str(), way, name.as_str()), *gbit))
        };
        ends.into_iter().enumerate().flat_map(of_end).collect()
    }

    fn run(&self, step: &Step, rails: &[&Rail], wave: &Wave, way: usize) -> Vec<Observation> {
        let test = step.test.link_test().unwrap();
        let mut flows = Vec::new();
        for (lane, round) in &wave.rounds {
            let members = &rails[lane.rail].members;
            let launch = lane.launches(step, round, false).into_iter().nth(way).unwrap_or_default();
            flows.extend(launch.into_iter().map(|(from, to)| (round, [&members[from], &members[to]])));
        }
        let mut load: HashMap<_, f64> = HashMap::new();
        for (link, _) in flows.iter().flat_map(|(_, ends)| self.links(*ends)) {
            *load.entry(link).or_default() += 1.0;
        }
        let mut observations = Vec::new();
        for (round, ends) in flows {
            let gbit = self.links(ends).iter().map(|(link, gbit)| gbit / load[link]).fold(f64::MAX, f64::min);
            let conditions = Conditions {
                round: round.number as u32,
                parallel: Some(if test == LinkTest::Bandwidth { 4 } else { 1 }),
                competing: round.pairs.len() as u32 - 1,
                other_rails_idle: wave.other_rails_idle,
                ..Conditions::of_link(test, Protocol::Rdma, Some(Operation::Write))
            };
            let size = if test == LinkTest::Bandwidth { Bytes::kib(64) } else { Bytes(8) };
            let outcome = self.outcome(test, ends.map(|end| self.wire(end)), gbit);
            let [from, to] = ends.map(|end| Arc::new(end.clone()));
            observations.push(Recorder::new(test.into(), conditions, Source::Live, None).flow(from, to, size, outcome));
        }
        observations
    }

    fn outcome(&self, test: LinkTest, [from, to]: [&Wire; 2], gbit: f64) -> Outcome {
        let crosses_spine = from.leaf != to.leaf;
        if self.is_blocked {
            return Outcome::Failed(Failure::new(Cause::NoAnswer, "completion status 20").at(End::From));
        }
        if from.network != to.network || (self.spine_is_dead && crosses_spine) {
            return Outcome::Failed(Failure::new(Cause::RetryExceeded, "completion status 12").at(End::From));
        }
        // Typical of ib_write_lat through one switch, and through three.
        let microseconds = match (from.is_ethernet, crosses_spine) {
            _ if from.is_efa => 17.0,
            (false, false) => 1.6,
            (false, true) => 2.4,
            (true, false) => 2.9,
            (true, true) => 4.6,
        };
        let seconds = Seconds(microseconds * 1e-6);
        Outcome::Measured(Reading {
            rate: (test == LinkTest::Bandwidth).then_some(BitRate::gbit(gbit)),
            latency: (test == LinkTest::Latency).then_some(Latency {
                median: seconds,
                p99: seconds,
                max: seconds,
                samples: 10_000,
            }),
            mtu: Some(4096),
            verified: Some(Bytes::kib(256)),
            ..Reading::default()
        })
    }

    fn add_all_reduce(&self, evidence: &mut Evidence, gigabytes: f64) {
        let gpus = self.design.gpus.as_ref().unwrap();
        let nodes: Vec<String> = evidence.hosts.iter().filter_map(|host| host.node.clone()).collect();
        let ranks = (nodes.len() * gpus.addresses.len()) as u32;
        for node in &nodes {
            let is_rack = gpus.fabric == Some(Fabric::Rack);
            let members = evidence.rails.iter().flat_map(|rail| &rail.members).filter(|member| member.node == *node);
            let adapters = members.filter_map(|member| member.device.clone()).collect();
            let node = Some(node.clone());
            evidence.nccl.push(NcclLog { node, adapters, nvlink_between_nodes: Some(is_rack), ..NcclLog::default() });
        }
        let stage = CollectiveStep { operation: Collective::AllReduce, size: Bytes::gib(8) };
        let seconds = Seconds(stage.size.0 as f64 * stage.operation.bus_factor(ranks) / gigabytes / 1e9);
        let job = JobLayout { ranks: Some(ranks), gpu: Some(gpus.model.clone()), ..JobLayout::default() };
        let recorder = CollectiveRecorder { nodes: nodes.into(), job, launch: 1, time: None };
        let timing = Timing { stage, bytes: stage.size, seconds, cpu_wait: None, starved_rank: None };
        evidence.observations.extend(recorder.record(&[timing], None));
        evidence.categories.push(Category::Collective);
    }
}
