//! What the first release measured itself.

use std::sync::Arc;

use serde::Deserialize;

use crate::*;

#[derive(Default, Deserialize)]
pub(super) struct Measurements {
    adapters: Vec<Endpoint>,
    batches: Vec<Batch>,
}

#[derive(Deserialize)]
struct Batch {
    setup: Setup,
    /// From and to, as places among the adapters.
    results: Vec<(usize, usize, Outcome)>,
}

#[derive(Deserialize)]
struct Setup {
    rung: LinkTest,
    protocol: Protocol,
    operation: Option<Operation>,
    round: u32,
    size: Bytes,
    parallel: u32,
    competing: u32,
    bidirectional: bool,
}

impl Measurements {
    pub(super) fn observations(self, memory: Memory) -> Vec<Observation> {
        let adapters: Vec<Arc<Endpoint>> = self.adapters.into_iter().map(Arc::new).collect();
        let mut all = Vec::new();
        for Batch { setup, results } in self.batches {
            let Setup { rung, protocol, operation, round, size, parallel, competing, bidirectional } = setup;
            let conditions = Conditions {
                memory,
                round,
                competing,
                bidirectional,
                parallel: Some(parallel),
                ..Conditions::of_link(rung, protocol, operation)
            };
            let test = Recorder::new(rung.into(), conditions, Source::Live, None);
            for (from, to, outcome) in results {
                if let Some((from, to)) = adapters.get(from).zip(adapters.get(to)) {
                    all.push(test.flow(from.clone(), to.clone(), size, outcome));
                }
            }
        }
        all
    }
}

#[derive(Deserialize)]
pub(super) struct MpiResults {
    #[serde(default)]
    pub results: Vec<MpiReading>,
}

#[derive(Deserialize)]
pub(super) struct CollectiveRun {
    nodes: Vec<String>,
    ranks_per_node: u32,
    library: Option<LoadedLibrary>,
    gpu: Option<String>,
    data_type: DataType,
    timings: Vec<Timing>,
    fault: Option<Fault>,
}

#[derive(Deserialize)]
struct Fault {
    kind: String,
    stage: Option<CollectiveStep>,
    detail: String,
}

impl CollectiveRun {
    pub(super) fn observations(self, launch: u32) -> Vec<Observation> {
        let ranks = Some(self.ranks_per_node * self.nodes.len() as u32);
        let job = JobLayout {
            ranks,
            library: self.library,
            gpu: self.gpu,
            data_type: Some(self.data_type),
            ..JobLayout::default()
        };
        let fault = self.fault.map(|fault| {
            let cause = match fault.kind.as_str() {
                "wrong" => Cause::Corrupt,
                "hung" => Cause::Hung,
                _ => Cause::LibraryError,
            };
            (fault.stage, Failure::new(cause, fault.detail))
        });
        CollectiveRecorder { nodes: Arc::new(self.nodes), job, launch, time: None }.record(&self.timings, fault)
    }
}

#[derive(Deserialize)]
pub(super) struct Transfer {
    kind: String,
    node: String,
    device: String,
    bytes: Bytes,
    rate: BitRate,
    intact: bool,
    #[serde(default)]
    route: TransferRoute,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TransferRoute {
    peer: Option<String>,
    pcie: Option<[PcieLink; 2]>,
    nvlinks: u32,
    threads: Option<u32>,
    direct: Option<bool>,
    witness: Option<String>,
}

impl Transfer {
    pub(super) fn observation(self) -> Observation {
        let metric = match self.kind.as_str() {
            "memory-triad" => Metric::Memory,
            name => name.parse().unwrap_or(Metric::Storage),
        };
        let TransferRoute { peer, pcie, nvlinks, threads, direct, witness } = self.route;
        let route = Route {
            pcie: pcie.map(|links| links[0]),
            best_pcie: pcie.map(|links| links[1]),
            over_xgmi: false,
            nvlinks,
            nvlink_rate: None,
            direct,
            witness,
        };
        let Self { kind: test, node, device, bytes, rate, intact, .. } = self;
        let reading =
            NodeReading { metric, test, device, peer, bytes, rate, intact, threads, route, ..NodeReading::default() };
        reading.observation(&node, None)
    }
}
