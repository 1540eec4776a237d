//! Gathering evidence from live nodes.

mod ladder;
mod nodes;
mod plan;

use railcheck_collect::Root;
use railcheck_model::{Area, ClusterRequest, Evidence, Rung, Scope};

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
    evidence.areas = scope(request).areas;
    evidence.site = request.expect.as_deref().map(crate::site::load).transpose()?;
    evidence.today =
        evidence.site.as_ref().map(|_| jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date());
    if let Some(folder) = &request.root {
        let root = Root::saved(folder).map_err(|error| EngineError::file(folder, error))?;
        let host = railcheck_collect::host(&root, &scope(request));
        evidence.add_host(host.hostname.clone(), host);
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

/// The configuration rung audits every area unless some are named. A test alone audits none.
fn scope(request: &ClusterRequest) -> Scope {
    let mut scope = request.scope.clone();
    if scope.areas.is_empty() && request.rungs().contains(&Rung::Configuration) {
        scope.areas = Area::NAMES.iter().filter_map(|name| name.parse().ok()).collect();
    }
    scope
}
