//! The stages that measure: reach, latency and bandwidth, on all rails at once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use railcheck_fleet::schedule::{Lane, Round, Together, Wave, groups};
use railcheck_model::*;

use super::flows::{Batch, Track};
use super::{Session, plan, settings};

pub(super) struct Ladder<'a, 'b> {
    session: &'a mut Session<'b>,
    deadline: Option<Instant>,
}

impl<'a, 'b> Ladder<'a, 'b> {
    pub(super) fn new(session: &'a mut Session<'b>, deadline: Option<Instant>) -> Self {
        Self { session, deadline }
    }

    pub(super) async fn climb(mut self) {
        let rails = self.session.evidence.rails.clone();
        let nodes = rails.iter().map(|rail| rail.members.len()).max().unwrap_or(0);
        let measured = rails.iter().filter(|rail| self.session.measures(rail.protocol)).count();
        let plan = plan::plan(self.session.request, nodes, measured, self.time_left());
        self.session.evidence.skipped.extend(plan.skipped);
        self.session.evidence.cut_by_budget = plan.cut_by_budget;
        let tracks: Vec<Track> = rails.into_iter().map(|rail| self.track(rail)).collect();
        for step in &plan.steps {
            self.session.category = step.test.category();
            let Some(test) = step.test.link_test() else {
                self.job(step).await;
                continue;
            };
            // Jobs find each other over TCP even when they compute over RDMA, so its reach is always tested; and so is
            // its latency, where that is the top.
            let is_light = test == LinkTest::Reach || self.session.request.up_to == Some(Stage::Latency);
            // The RDMA tests may show that TCP is needed.
            for &protocol in Protocol::ALL {
                if is_light || self.session.measures(protocol) {
                    let own: Vec<&Track> = tracks.iter().filter(|track| track.rail.protocol == protocol).collect();
                    self.step(step, test, &own).await;
                }
            }
        }
        self.session.soak(&tracks).await;
    }

    async fn job(&mut self, step: &Step) {
        if self.time_left().is_some_and(|left| left < step.seconds) {
            return self.skip_for_budget(step.test.to_string());
        }
        self.session.once(step.test).await;
    }

    fn skip_for_budget(&mut self, what: String) {
        self.session.evidence.cut_by_budget = true;
        self.session.evidence.skipped.push(Skipped::new(what, "the budget ran out"));
    }

    fn time_left(&self) -> Option<Seconds> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into())
    }

    fn track(&mut self, rail: Rail) -> Track {
        let (options, evidence) = (&self.session.request.test, &self.session.evidence);
        let hosts = evidence.hosts_by_node();
        let member = |member: &Endpoint| {
            let adapter =
                settings::adapter(hosts[member.node.as_str()], member, rail.protocol, options, evidence.site.as_ref());
            (Arc::new(member.clone()), adapter)
        };
        let (members, (parallel, note)) =
            (rail.members.iter().map(member).collect(), settings::parallel(options, evidence, &rail));
        let is_measured = self.session.request.tests().contains(&TestKind::Bandwidth) && !rail.fallback;
        let efa = settings::efa_abilities(evidence, &rail);
        self.session.evidence.notes.extend(note.filter(|_| is_measured));
        Track { rail, members, parallel, efa }
    }

    async fn step(&mut self, step: &Step, test: LinkTest, tracks: &[&Track]) {
        let request = self.session.request;
        let rails: Vec<&Rail> = tracks.iter().map(|track| &track.rail).collect();
        let groups = groups(step, &rails, &request.test, &self.session.evidence);
        let step = &plan::shared_between(request, step, groups.len());
        for group in &groups {
            let mut waves =
                Together::new(step, group, &rails, &request.test, &self.session.evidence, self.session.grading());
            while let Some(wave) = waves.next(&self.session.evidence) {
                let Round { number, is_retest, .. } = wave.rounds[0].1;
                if self.time_left().is_some_and(|left| left.0 < plan::round_time(request, step, is_retest)) {
                    let names = hostlist::fold(group.iter().map(|lane| &rails[lane.rail].name));
                    self.skip_for_budget(format!("{} on {names}, from round {number}", step.test));
                    break;
                }
                self.wave(step, test, tracks, &wave).await;
            }
        }
        // An odd member sits the first round out, and the budget may allow no second.
        if self.deadline.is_some() {
            for track in tracks {
                self.list_untested(step, track);
            }
        }
    }

    /// Each size, in each direction, in each kind of memory.
    async fn wave(&mut self, step: &Step, test: LinkTest, tracks: &[&Track], wave: &Wave) {
        let request = self.session.request;
        let (first, Round { number, is_retest, .. }) = wave.rounds[0];
        let protocol = tracks[first.rail].rail.protocol;
        let names = hostlist::fold(wave.rounds.iter().map(|(lane, _)| &tracks[lane.rail].rail.name));
        let stage =
            if is_retest { format!("round {number}, a retest") } else { format!("round {number} of {}", step.rounds) };
        let smaller =
            step.sweep_bytes.iter().filter(|_| !is_retest).map(|size| (*size, plan::sweep_duration(request, step)));
        let sizes = wave.rounds.iter().map(|(lane, _)| settings::size(request, step.test, tracks[lane.rail]));
        let last_size = sizes.min().unwrap_or_default();
        let in_gpus = plan::repeats_in_gpus(request, step) && protocol.reaches_gpu_memory();
        for (size, duration) in smaller.chain([(last_size, step.duration)]) {
            for (direction, way) in ["", ", the other way"].into_iter().enumerate() {
                for memory in [Memory::Host].into_iter().chain(in_gpus.then_some(Memory::Gpu)) {
                    let batch = |(lane, round): &(Lane, Round)| {
                        let track = tracks[lane.rail];
                        let conditions = Conditions {
                            memory,
                            other_rails_idle: wave.other_rails_idle,
                            ..self.conditions(test, track, round)
                        };
                        let flows = lane.launches(step, round, conditions.bidirectional).into_iter().nth(direction)?;
                        Some(Batch { track, flows, test, size, duration, conditions })
                    };
                    let mut batches: Vec<Batch> = wave.rounds.iter().filter_map(batch).collect();
                    self.session.recall(&mut batches);
                    if !batches.is_empty() {
                        let flows = counted(batches.iter().map(|batch| batch.flows.len()).sum(), "flow");
                        self.session.tell(format!("{} on {names}, {stage}: {flows} of {size}{way}", protocol.title()));
                        self.session.launch(&batches).await;
                    }
                }
            }
        }
    }

    fn conditions(&self, test: LinkTest, track: &Track, round: &Round) -> Conditions {
        let options = &self.session.request.test;
        let protocol = track.rail.protocol;
        let is_bandwidth = test == LinkTest::Bandwidth;
        let operation = settings::operation(options.operation, test, track.efa);
        Conditions {
            round: round.number as u32,
            parallel: Some(if is_bandwidth { track.parallel } else { 1 }),
            competing: round.pairs.len() as u32 - 1,
            bidirectional: is_bandwidth && options.bidirectional && track.members.len() > 1,
            ..Conditions::of_link(test, protocol, protocol.uses_verbs().then_some(operation))
        }
    }

    /// Those without a test in the top stage, and without a failure that would say why.
    fn list_untested(&mut self, step: &Step, track: &Track) {
        let evidence = &mut self.session.evidence;
        let top = evidence.top_link_test();
        let tests =
            evidence.observations.links().filter(|test| test.category() == step.test.category() || !test.worked());
        let tried: HashSet<&Endpoint> = tests.flat_map(|test| [test.from, test.to]).collect();
        let is_untested = |member: &&Endpoint| {
            top == step.test.link_test() && !tried.contains(member) && self.session.nodes.contains_key(&member.node)
        };
        evidence.out_of_time.extend(track.rail.members.iter().filter(is_untested).cloned());
    }
}
