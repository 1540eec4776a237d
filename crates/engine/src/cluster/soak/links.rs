//! A soak's load on the links: each adapter sends to one partner and receives from another, on all rails at once.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use railcheck_fleet::schedule::ring;
use railcheck_model::*;
use railcheck_rules::CPU_LIMITED_SHARE;
use tokio::sync::watch;

use super::Turn;
use crate::cluster::flows::{Batch, Track};
use crate::cluster::{Session, settings};

impl Session<'_> {
    /// The adapters that carried traffic to another node in the ladder.
    fn proven_adapters(&self) -> HashSet<&Endpoint> {
        let tests =
            self.evidence.observations.links_of(Metric::Bandwidth).filter(|test| test.worked() && !test.is_loopback());
        tests.flat_map(|test| [test.from, test.to]).collect()
    }

    /// Those of one protocol, since RoCE and TCP would compete for the same wire.
    pub(super) fn rails_to_soak<'a>(&self, tracks: &'a [Track]) -> Result<Vec<&'a Track>, &'static str> {
        let proven = self.proven_adapters();
        let usable = || tracks.iter().filter(|track| track.rail.members.iter().any(|member| proven.contains(member)));
        let protocol =
            usable().map(|track| track.rail.protocol).min().ok_or("no two nodes passed the bandwidth test")?;
        Ok(usable().filter(|track| track.rail.protocol == protocol).collect())
    }

    pub(super) async fn load_links(
        &self,
        tracks: &[&Track],
        nodes: &[String],
        number: usize,
        duration: Duration,
        called_off: &watch::Receiver<bool>,
    ) -> Turn {
        let (proven, nodes): (_, HashSet<&String>) = (self.proven_adapters(), nodes.iter().collect());
        let mut batches = Vec::new();
        for &track in tracks {
            let Rail { protocol, members, .. } = &track.rail;
            let live: Vec<usize> = (0..members.len())
                .filter(|place| proven.contains(&members[*place]) && nodes.contains(&members[*place].node))
                .collect();
            let memory =
                if self.request.test.gdr && protocol.reaches_gpu_memory() { Memory::Gpu } else { Memory::Host };
            batches.push(Batch {
                track,
                flows: ring(live.len(), number).map(|(from, to)| (live[from], live[to])).collect(),
                test: LinkTest::Bandwidth,
                size: settings::size(self.request, TestKind::Bandwidth, track),
                duration: duration.into(),
                conditions: Conditions { parallel: Some(track.parallel), memory, ..Conditions::default() },
            });
        }
        let start = Timestamp::now() + railcheck_bench::warm_up(duration);
        let mut turn = Turn::default();
        for ((place, (from, to)), outcome) in self.run_flows(&batches, called_off).await {
            let rail = &batches[place].track.rail;
            let ends = vec![rail.members[from].clone(), rail.members[to].clone()];
            let plain = Spell { rail: format!("{place} {}", rail.name), ends, start, ..Spell::default() };
            match outcome {
                Outcome::Measured(reading) => turn.spells.push(Spell {
                    figures: reading.each_second,
                    cpu_wait: reading.cpu_wait.unwrap_or(0.0) as f32,
                    is_cpu_bound: reading.cpu_share.is_some_and(|share| share >= CPU_LIMITED_SHARE),
                    ..plain
                }),
                Outcome::Failed(failure)
                    if matches!(failure.cause, Cause::Setup | Cause::GpuMemory | Cause::MemoryNotLocked) =>
                {
                    let Endpoint { node, device, .. } = plain.ends[usize::from(failure.end == End::To)].clone();
                    let detail = format!("in the soak, {}", failure.detail);
                    turn.obstacles.push(Obstacle {
                        node: Some(node),
                        device,
                        category: self.category,
                        is_lack: true,
                        lacks_gpu: false,
                        detail,
                    });
                }
                Outcome::Failed(failure) => turn.spells.push(Spell { failure: Some(failure), ..plain }),
            }
        }
        turn
    }
}
