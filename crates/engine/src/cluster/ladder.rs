//! The rungs that measure: reach, latency and bandwidth, one rail at a time.

use std::collections::{BTreeSet, HashSet};

use railcheck_bench::Test;
use railcheck_fleet::rails::Rails;
use railcheck_fleet::round::{Sides, run_together};
use railcheck_fleet::schedule::{Pair, Screen, Standing, tournament};
use railcheck_model::{
    Cause, End, Endpoint, Failure, Host, Measurement, Outcome, Protocol, Rail, Rung, Skipped, counted,
};
use railcheck_rules::{RailBandwidth, RailReach};

use super::Session;
use super::plan::{self, Settings};

/// `diagnose` tests reach and latency in this many rounds, which is every pair of up to 8 nodes.
const SAMPLED_ROUNDS: usize = 7;

pub(super) struct Ladder<'a, 'b> {
    session: &'a mut Session<'b>,
    rails: Vec<Rail>,
}

impl<'a, 'b> Ladder<'a, 'b> {
    pub(super) fn new(session: &'a mut Session<'b>) -> Self {
        let (evidence, options) = (&session.evidence, &session.request.test);
        let idle = |name: &String| session.nodes.contains_key(name) && !evidence.is_busy(name);
        let hosts: Vec<&Host> = evidence.hosts.iter().filter(|host| host.node.as_ref().is_some_and(idle)).collect();
        let loopback = evidence.hosts.len() == 1 && evidence.lost.is_empty();
        let wanted = |protocol: Protocol| options.protocol.is_none_or(|chosen| chosen == protocol);
        let rdma = if wanted(Protocol::Rdma) { Rails::rdma(&hosts, options, loopback) } else { Rails::default() };
        let mut tcp = if wanted(Protocol::Tcp) && !loopback { Rails::tcp(&hosts, options) } else { Rails::default() };
        let tcp_was_chosen = options.protocol.is_some() || !options.interfaces.is_empty();
        tcp.rails.iter_mut().for_each(|rail| rail.fallback = !tcp_was_chosen && evidence.ports().next().is_some());
        let rails: Vec<Rail> = rdma.rails.into_iter().chain(tcp.rails).collect();
        session.evidence.skipped.extend(rdma.skipped.into_iter().chain(tcp.skipped));
        session.evidence.rails.clone_from(&rails);
        Self { session, rails }
    }

    pub(super) async fn climb(mut self) {
        for rung in self.session.request.rungs().into_iter().filter(|rung| *rung != Rung::Configuration) {
            self.session.rung = rung;
            for rail in self.rails.clone() {
                // Jobs find each other over TCP even when they compute over RDMA, so its reach is always tested.
                if rail.protocol == Protocol::Tcp && rung != Rung::Reach && !self.needs_tcp() {
                    continue;
                }
                match (rail.members.len(), rung) {
                    (1, _) if self.testable(&rail).0.is_empty() => {}
                    (1, _) => self.round(&rail, 1, &[(0, 0)], "loopback").await,
                    (_, Rung::Bandwidth) => self.screen(&rail).await,
                    _ => self.mesh(&rail).await,
                }
            }
        }
    }

    /// Whether TCP was asked for, or some node has no RDMA to be measured over. RDMA that is broken is not absent.
    fn needs_tcp(&self) -> bool {
        let evidence = &self.session.evidence;
        let absent = |test: &&Measurement| {
            test.failure()
                .is_some_and(|failure| matches!(failure.cause, Cause::VerbsUnusable | Cause::NoReliableConnection))
        };
        let unusable: HashSet<&Endpoint> =
            evidence.measurements.iter().filter(absent).map(|test| test.failing_ends().0).collect();
        let rdma = || self.rails.iter().filter(|rail| rail.protocol == Protocol::Rdma).flat_map(|rail| &rail.members);
        let served: HashSet<&str> =
            rdma().filter(|member| !unusable.contains(member)).map(|member| member.node.as_str()).collect();
        let lacks_rdma = |member: &Endpoint| {
            let all_down = |host: &Host| !host.ports.is_empty() && !host.ports.iter().any(|port| port.is_active());
            !served.contains(member.node.as_str()) && !evidence.host(&member.node).is_some_and(all_down)
        };
        let mut tcp = self.rails.iter().filter(|rail| rail.protocol == Protocol::Tcp);
        let options = &self.session.request.test;
        let only_rdma_was_named = !options.devices.is_empty() && options.interfaces.is_empty();
        !only_rdma_was_named
            && (served.is_empty() || tcp.any(|rail| !rail.fallback || rail.members.iter().any(lacks_rdma)))
    }

    /// The members that can still be tested, and the pairs that can't.
    fn testable(&self, rail: &Rail) -> (Vec<usize>, BTreeSet<Pair>) {
        let reach = RailReach::new(&self.session.evidence, rail);
        let left_out = reach.left_out();
        let alive = |member: &usize| self.session.nodes.contains_key(&rail.members[*member].node);
        (
            (0..rail.members.len()).filter(|member| alive(member) && !left_out.contains(member)).collect(),
            reach.dead_pairs(),
        )
    }

    async fn mesh(&mut self, rail: &Rail) {
        let (rung, entrants) = (self.session.rung, self.testable(rail).0);
        let all_rounds = tournament(entrants.len()).len();
        let rounds = if self.session.request.only.is_some() { all_rounds } else { all_rounds.min(SAMPLED_ROUNDS) };
        if rounds < all_rounds {
            let why = format!("each node met {rounds} others; `railcheck test {rung}` covers every pair");
            self.skip_once(Skipped::new(format!("{rung} of every pair"), why));
        }
        for (pairs, number) in tournament(entrants.len()).take(rounds).zip(1..) {
            let (members, dead_pairs) = self.testable(rail);
            let is_live = |pair: &Pair| {
                [pair.0, pair.1].iter().all(|end| members.binary_search(end).is_ok()) && !dead_pairs.contains(pair)
            };
            let mut flows: Vec<Pair> =
                pairs.into_iter().map(|(a, b)| (entrants[a], entrants[b])).filter(is_live).collect();
            if rung == Rung::Reach {
                flows.extend(reversed(&flows));
            }
            self.round(rail, number, &flows, &format!("round {number} of {rounds}")).await;
        }
    }

    async fn screen(&mut self, rail: &Rail) {
        let mut screen = Screen::default();
        for number in 1.. {
            let (members, dead_pairs) = self.testable(rail);
            let known = RailBandwidth::new(&self.session.evidence, rail, self.session.config.grading);
            let (capacity, blame, doubtful) = (&known.capacity, &known.blame, &known.doubtful());
            let pairs =
                screen.next_round(&Standing { members: &members, capacity, blame, doubtful, dead_pairs: &dead_pairs });
            if pairs.is_empty() {
                break;
            }
            let label = format!("round {number} of at most {}", Screen::MAX_ROUNDS);
            self.round(rail, number, &pairs, &label).await;
            self.round(rail, number, &reversed(&pairs), &format!("{label}, reversed")).await;
        }
        if rail.members.len() > 2 {
            let why = "each node is measured with a few partners, so a fault of one pair can be missed";
            self.skip_once(Skipped::new("bandwidth of every pair", why));
        }
    }

    fn skip_once(&mut self, skipped: Skipped) {
        if !self.session.evidence.skipped.contains(&skipped) {
            self.session.evidence.skipped.push(skipped);
        }
    }

    /// Runs the flows, from and to, at once.
    async fn round(&mut self, rail: &Rail, round: u32, flows: &[Pair], label: &str) {
        let session = &*self.session;
        let (rung, protocol) = (session.rung, rail.protocol);
        let settings = Settings::new(session.request, rung, protocol);
        session.tell(format!("{} on {}, {label}: {}", protocol.title(), rail.name, counted(flows.len(), "path")));
        let (mut runnable, mut tests, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for &flow in flows {
            match self.sides(rail, flow, settings) {
                Ok(sides) => {
                    runnable.push(flow);
                    tests.push(sides);
                }
                Err(failure) => refused.push((flow, Outcome::Failed(failure))),
            }
        }
        let outcomes = runnable.into_iter().zip(run_together(tests).await).chain(refused);
        let operation = (protocol == Protocol::Rdma).then_some(session.request.test.operation);
        self.session.evidence.measurements.extend(outcomes.map(|((from, to), outcome)| {
            let (from, to) = (rail.members[from].clone(), rail.members[to].clone());
            Measurement {
                rung,
                protocol,
                operation,
                from,
                to,
                round,
                size: settings.size,
                parallel: settings.parallel,
                outcome,
            }
        }));
        self.session.note_losses();
    }

    fn sides(&self, rail: &Rail, (from, to): Pair, settings: Settings) -> Result<Sides<'_>, Failure> {
        let (session, token) = (&*self.session, crate::random_bytes());
        let Settings { duration, size, parallel } = settings;
        let side = |member: usize, end: End| {
            let endpoint = &rail.members[member];
            let live = session.nodes.get(&endpoint.node).zip(session.evidence.host(&endpoint.node));
            let (node, host) = live.ok_or_else(|| Failure::new(Cause::NodeLost, "the node was lost").at(end))?;
            let adapter = plan::adapter(host, endpoint, rail.protocol, &session.request.test)
                .map_err(|failure| failure.at(end))?;
            Ok((node, Test { rung: session.rung, end, duration, size, parallel, token, adapter }))
        };
        Ok([side(from, End::From)?, side(to, End::To)?])
    }
}

fn reversed(pairs: &[Pair]) -> Vec<Pair> {
    pairs.iter().map(|(a, b)| (*b, *a)).collect()
}
