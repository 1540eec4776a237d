//! A cluster with known faults, and what a test on it would measure.

use std::net::Ipv6Addr;
use std::sync::Arc;

use railcheck_fleet::schedule::{Pair, Together, groups};
use railcheck_model::*;

use crate::spines::{self, Spines};

/// Of each measurement: the standard deviation, as a share.
const NOISE: f64 = 0.03;
/// What a healthy HDR link carries: 98% of its ceiling.
const HEALTHY: BitRate = BitRate::gbit(195.0);
/// However heavy the tails are, a test is never much faster than its link.
const MOST_LUCK: f64 = 0.1;

pub(crate) struct Cluster {
    /// For each node, the share of a healthy rate at which it sends, and receives. That is on one of its rails, and the
    /// others are healthy.
    pub speeds: Vec<[f64; 2]>,
    pub rails: usize,
    /// Each node's switch.
    pub leaves: Vec<usize>,
    /// What each leaf's uplinks carry in each direction, in healthy links.
    pub uplinks: Vec<f64>,
    pub spines: Option<Spines>,
    pub slow_pair: Option<Pair>,
    pub noise: f64,
    /// The noise follows Student's t with three degrees of freedom.
    pub has_heavy_tails: bool,
    /// The share of flows that lose up to half their rate to other people's traffic.
    pub disturbed: f64,
    pub random: fastrand::Rng,
}

pub(crate) fn name(node: usize) -> String {
    format!("n{node:04}")
}

/// By Box and Muller.
pub(crate) fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

impl Cluster {
    pub(crate) fn new(nodes: usize, seed: u64) -> Self {
        Self {
            speeds: vec![[1.0; 2]; nodes],
            rails: 1,
            leaves: vec![0; nodes],
            uplinks: vec![f64::INFINITY],
            spines: None,
            slow_pair: None,
            noise: NOISE,
            has_heavy_tails: false,
            disturbed: 0.0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// What chance does to one measurement.
    fn luck(&mut self) -> f64 {
        let mut deviation = self.noise * normal(&mut self.random);
        if self.has_heavy_tails {
            // This keeps the standard deviation.
            let squares: f64 = (0..3).map(|_| normal(&mut self.random).powi(2)).sum();
            deviation = (deviation / squares.sqrt()).clamp(-0.9, MOST_LUCK);
        }
        let is_disturbed = self.disturbed > 0.0 && self.random.f64() < self.disturbed;
        (1.0 + deviation) * if is_disturbed { 1.0 - self.random.f64() / 2.0 } else { 1.0 }
    }

    /// The share of a healthy rate that each flow of a rail gets, when they run at once.
    fn measure(&mut self, rail: usize, flows: &[Pair]) -> Vec<f64> {
        let mut crossing = vec![[0.0; 2]; self.uplinks.len()];
        for (from, to) in
            flows.iter().map(|(from, to)| (self.leaves[*from], self.leaves[*to])).filter(|(from, to)| from != to)
        {
            crossing[from][0] += 1.0;
            crossing[to][1] += 1.0;
        }
        let routed = self.spines.as_ref().map_or(vec![1.0; flows.len()], |spines| spines.shares(flows));
        let share = |(&(from, to), routed): (&Pair, f64)| {
            let (up, down) = (self.leaves[from], self.leaves[to]);
            let fabric = if up == down {
                routed
            } else {
                (self.uplinks[up] / crossing[up][0]).min(self.uplinks[down] / crossing[down][1])
            };
            let path = if self.slow_pair == Some((from.min(to), from.max(to))) { 0.5 } else { 1.0 };
            let speed =
                |node: usize, side: usize| if node % self.rails == rail { self.speeds[node][side] } else { 1.0 };
            speed(from, 0).min(speed(to, 1)).min(fabric).min(path) * self.luck()
        };
        flows.iter().zip(routed).map(share).collect()
    }

    /// The evidence of `test bandwidth`.
    pub(crate) fn test(&mut self, model: Model) -> Evidence {
        let fabric = self.spines.as_ref().filter(|spines| spines.is_known).map(|spines| Box::new(spines.fabric()));
        let mut evidence = Evidence { model, fabric, ..idle(self.speeds.len(), self.rails) };
        let (rails, test) = (evidence.rails.clone(), TestOptions { model: Some(model), ..TestOptions::default() });
        let request =
            ClusterRequest { command: ClusterCommand::Test(TestKind::Bandwidth), test, ..ClusterRequest::default() };
        let plan = railcheck_engine::plan(&request, self.speeds.len(), rails.len(), None);
        let (step, rails): (&Step, Vec<&Rail>) = (&plan.steps[0], rails.iter().collect());
        let ends: Vec<Vec<Arc<Endpoint>>> =
            rails.iter().map(|rail| rail.members.iter().cloned().map(Arc::new).collect()).collect();
        for group in groups(step, &rails, &request.test, &evidence) {
            let mut together = Together::new(step, &group, &rails, &request.test, &evidence, Grading::default());
            while let Some(wave) = together.next(&evidence) {
                for (lane, round) in &wave.rounds {
                    let conditions = Conditions {
                        round: round.number as u32,
                        parallel: Some(4),
                        competing: round.pairs.len() as u32 - 1,
                        other_rails_idle: wave.other_rails_idle,
                        ..Conditions::of_link(LinkTest::Bandwidth, Protocol::Rdma, Some(Operation::Write))
                    };
                    let recorder = Recorder::new(Metric::Bandwidth, conditions, Source::Live, None);
                    for flows in lane.launches(step, round, false) {
                        for (share, (from, to)) in self.measure(lane.rail, &flows).into_iter().zip(flows) {
                            let [from, to] = [from, to].map(|end| ends[lane.rail][end].clone());
                            evidence.observations.push(recorder.flow(from, to, Bytes::kib(64), measured(share)));
                        }
                    }
                }
            }
        }
        evidence
    }
}

fn measured(share: f64) -> Outcome {
    Outcome::Measured(Reading {
        rate: Some(HEALTHY * share),
        mtu: Some(4096),
        verified: Some(Bytes::kib(256)),
        ..Reading::default()
    })
}

/// Nodes with one HDR port on each rail, before any test.
fn idle(nodes: usize, rails: usize) -> Evidence {
    let device = |rail: usize| format!("mlx5_{rail}");
    let port = |node: usize, rail: usize| Port {
        device: device(rail),
        number: 1,
        state: Some(PortState::Active),
        layer: Some(LinkLayer::InfiniBand),
        rate: Some(LinkRate::four_lanes(IbGeneration::Hdr)),
        gids: vec![Gid {
            index: 0,
            address: Ipv6Addr::from_bits(spines::guid(rail * nodes + node).into()),
            roce_version: None,
            interface: None,
        }],
        ..Port::default()
    };
    let host = |node: usize| Host {
        node: Some(name(node)),
        ports: (0..rails).map(|rail| port(node, rail)).collect(),
        memlock: Some(Memlock::default()),
        ..Host::default()
    };
    let rail = |rail: usize| Rail {
        protocol: Protocol::Rdma,
        name: device(rail),
        members: (0..nodes)
            .map(|node| Endpoint { node: name(node), device: Some(device(rail)), port: Some(1) })
            .collect(),
        guessed: false,
        fallback: false,
    };
    Evidence {
        categories: vec![Category::Bandwidth],
        hosts: (0..nodes).map(host).collect(),
        rails: (0..rails).map(rail).collect(),
        ..Evidence::new(Purpose::Test(TestKind::Bandwidth))
    }
}
