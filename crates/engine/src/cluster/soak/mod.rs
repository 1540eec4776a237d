//! `--soak`: turn after turn of load with changing partners, while the nodes' counters and temperatures are sampled.

mod links;
mod vitals;

use std::time::Duration;

use futures_util::future::join_all;
use railcheck_bench::work::{Soaked, Work, WorkerEvent};
use railcheck_model::*;

use super::Session;
use super::collective::SoakedCollective;
use super::flows::Track;
use vitals::Vitals;

/// A short soak still gets this many turns, within these lengths in seconds.
const LEAST_TURNS: f64 = 12.0;
const TURN_SECONDS: [f64; 2] = [2.0, 60.0];
/// In a row, without a single figure.
const MOST_EMPTY_TURNS: u32 = 3;
/// What a turn takes beyond its measured seconds: a warm-up, or starting the workers.
const LINK_OVERHEAD: f64 = 1.2;
const WORKER_OVERHEAD: f64 = 15.0;

pub(super) enum Load<'a> {
    Links(Vec<&'a Track>),
    Collective(Box<SoakedCollective>),
    Gpus,
}

#[derive(Default)]
pub(super) struct Turn {
    pub spells: Vec<Spell>,
    /// Their nodes take no further part.
    pub obstacles: Vec<Obstacle>,
}

fn turn_seconds(asked: Seconds) -> f64 {
    (asked.0 / LEAST_TURNS).clamp(TURN_SECONDS[0], TURN_SECONDS[1]).round()
}

/// Some turns have the first one's partners again. Only those can tell a fabric that has slowed from one with slower paths.
fn arrangement(turn: usize, is_last: bool) -> usize {
    const REPEATED_EVERY: usize = 4;
    if is_last || turn.is_multiple_of(REPEATED_EVERY) { 0 } else { turn - turn / REPEATED_EVERY }
}

/// From its start to its end.
pub(super) fn planned_time(request: &ClusterRequest) -> Option<Seconds> {
    let asked = request.test.soak?;
    let overhead = if request.tests().contains(&TestKind::Bandwidth) { LINK_OVERHEAD } else { WORKER_OVERHEAD };
    Some(Seconds(asked.0 + overhead * (asked.0 / turn_seconds(asked)).ceil()))
}

pub(super) fn spell_of(soaked: &Soaked, ends: Vec<Endpoint>) -> Spell {
    Spell {
        ends,
        start: soaked.start.try_into().unwrap_or_else(|_| jiff::Timestamp::now()),
        figures: soaked.figures.clone(),
        cpu_wait: soaked.cpu_wait.unwrap_or(0.0) as f32,
        failure: (!soaked.is_correct).then(|| Failure::new(Cause::Corrupt, "a product of matrices was wrong")),
        ..Spell::default()
    }
}

impl Session<'_> {
    /// `tracks` are the rails that the ladder tested.
    pub(super) async fn soak(&mut self, tracks: &[Track]) {
        let Some(asked) = self.request.test.soak.filter(|_| !self.evidence.was_cut_off()) else { return };
        let (category, load) = match self.request.command {
            ClusterCommand::Test(TestKind::Gpu) => (Category::Gpu, Ok(Load::Gpus)),
            ClusterCommand::Test(TestKind::Collective) => {
                (Category::Collective, self.collective_to_soak().await.map(Box::new).map(Load::Collective))
            }
            _ => (Category::Bandwidth, self.rails_to_soak(tracks).map(Load::Links)),
        };
        self.category = category;
        let outcome = match load {
            Ok(load) => self.take_turns(&load, asked).await,
            Err(why) => Err(why),
        };
        if let Some(why) = outcome.err().filter(|_| !self.evidence.was_cut_off()) {
            let done = Seconds(self.evidence.soak.as_ref().map_or(0, |soak| soak.seconds).into());
            let detail = format!("the soak ended after {} of {}: {why}", span_text(done), span_text(asked));
            self.evidence.obstacles.push(Obstacle {
                node: None,
                device: None,
                category,
                is_lack: true,
                lacks_gpu: false,
                detail,
            });
        }
    }

    async fn take_turns(&mut self, load: &Load<'_>, asked: Seconds) -> Result<(), &'static str> {
        let mut nodes = self.working_nodes();
        let per_node = if let Load::Links(tracks) = load { tracks.len() } else { 8 };
        let fresh = Soak::new(self.category, asked, nodes.len() * per_node);
        let mut vitals = Vitals::start(&self.nodes, &nodes, &self.evidence);
        let mut empty_turns = 0;
        loop {
            let soak = self.evidence.soak.as_deref().unwrap_or(&fresh);
            let (number, mut seconds) = (soak.turns as usize, soak.seconds_left().min(turn_seconds(asked) as u32));
            if seconds == 0 {
                vitals.finish(&mut self.evidence);
                return Ok(());
            }
            let number = arrangement(number, seconds == soak.seconds_left());
            let (done, dips) = (span_text(Seconds(soak.seconds.into())), counted(soak.dips.len(), "dip"));
            self.tell(format!(
                "soaking {}: {done} of {}, {dips} so far",
                counted(nodes.len(), "node"),
                span_text(asked)
            ));
            let (duration, called_off) = (Duration::from_secs(seconds.into()), self.stop.subscribe());
            let work = async {
                match load {
                    Load::Links(tracks) => self.load_links(tracks, &nodes, number, duration, &called_off).await,
                    Load::Collective(job) => self.load_groups(job, &nodes, number, duration).await,
                    Load::Gpus => self.load_gpus(&nodes, duration).await,
                }
            };
            let Turn { mut spells, mut obstacles } = tokio::select! {
                turn = work => turn,
                never = vitals.follow(&self.nodes) => match never {},
            };
            self.note_losses();
            let is_there = |node: &String| self.nodes.contains_key(node);
            obstacles.retain(|obstacle| obstacle.node.as_ref().is_none_or(is_there));
            spells.retain(|spell| spell.failure.is_none() || spell.ends.iter().all(|end| is_there(&end.node)));
            if *called_off.borrow() {
                spells.retain(|spell| spell.failure.is_none());
                seconds = spells.iter().map(|spell| spell.figures.len() as u32).min().unwrap_or(0).min(seconds);
                obstacles.clear();
            }
            nodes
                .retain(|node| is_there(node) && obstacles.iter().all(|obstacle| obstacle.node.as_ref() != Some(node)));
            self.evidence.obstacles.extend(obstacles);
            empty_turns = if spells.iter().all(|spell| spell.figures.is_empty()) { empty_turns + 1 } else { 0 };
            if !spells.is_empty() && seconds > 0 {
                let soak = self.evidence.soak.get_or_insert_with(|| Box::new(fresh.clone()));
                vitals.add_turn(soak, seconds);
                soak.add_turn(&spells, seconds);
                vitals.note_incidents(&mut self.evidence);
            }
            super::end_if(called_off).await;
            if spells.is_empty() || empty_turns >= MOST_EMPTY_TURNS || self.evidence.was_cut_off() {
                vitals.finish(&mut self.evidence);
                return Err("nothing was left that could carry the load");
            }
        }
    }

    async fn load_gpus(&self, nodes: &[String], duration: Duration) -> Turn {
        let work = Work::BurnIn { size: self.gpu_test_size(), duration };
        let outputs = join_all(nodes.iter().map(|node| self.nodes[node].work(self.assignment(work.clone())))).await;
        let mut turn = Turn::default();
        for (node, output) in nodes.iter().zip(outputs) {
            turn.obstacles.extend(self.obstacle(node, &output));
            for event in &output.events {
                if let WorkerEvent::Soaked(soaked) = event {
                    turn.spells.push(spell_of(
                        soaked,
                        vec![Endpoint { node: node.clone(), device: soaked.gpu.clone(), port: None }],
                    ));
                }
            }
        }
        turn
    }
}
