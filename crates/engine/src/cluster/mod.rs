//! Gathering evidence from live nodes.

mod ladder;
mod nodes;
mod plan;

use railcheck_collect::Root;
use railcheck_model::{ClusterRequest, Evidence, Rung};

use crate::{Config, EngineError, Progress};
use ladder::Ladder;
use nodes::Nodes;

/// What the steps of one run share.
struct Session<'a> {
    request: &'a ClusterRequest,
    config: &'a Config,
    progress: &'a (dyn Fn(Progress) + Sync),
    evidence: Evidence,
    nodes: Nodes,
    rung: Rung,
}

impl Session<'_> {
    fn tell(&self, text: String) {
        (self.progress)(Progress { rung: self.rung, text });
    }
}

pub(crate) async fn gather(
    request: &ClusterRequest,
    config: &Config,
    progress: &(dyn Fn(Progress) + Sync),
    cancelled: impl Future<Output = ()>,
) -> Result<Evidence, EngineError> {
    plan::validate(&request.test).map_err(EngineError::Request)?;
    let (stated, rungs, gid_index) = (request.hardware.clone(), request.rungs(), request.test.gid_index);
    let named_devices = [request.test.devices.clone(), request.test.interfaces.clone()].concat();
    let mut evidence = Evidence { stated, rungs, gid_index, named_devices, ..Evidence::default() };
    if let Some(folder) = &request.root {
        let root = Root::saved(folder).map_err(|error| EngineError::file(folder, error))?;
        evidence.hosts.push(railcheck_collect::host(&root));
        return Ok(evidence);
    }
    let launcher = nodes::launcher(request, config)?;
    let rung = evidence.rungs[0];
    let mut session = Session { request, config, progress, evidence, nodes: Nodes::default(), rung };
    let work = async {
        session.start_agents(&launcher).await;
        if request.only != Some(Rung::Configuration) {
            session.set_busy_nodes_aside().await;
            Ladder::new(&mut session).climb().await;
        }
    };
    let finished = tokio::select! {
        () = work => true,
        () = cancelled => false,
    };
    session.evidence.interrupted = (!finished).then_some(session.rung);
    Ok(session.finish().await)
}
