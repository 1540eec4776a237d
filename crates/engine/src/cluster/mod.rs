//! Gathering evidence from live nodes.

mod collective;
mod counters;
mod fabric;
mod job;
mod ladder;
mod launch;
mod mpi;
mod nodes;
pub(crate) mod plan;
mod rails;
pub(crate) mod request;
mod settings;
mod transfers;
pub(crate) mod watch;

use std::time::Instant;

use railcheck_collect::Root;
use railcheck_fleet::launcher::Lease;
use railcheck_model::{Area, Category, ClusterCommand, ClusterRequest, Evidence, Method, Scope};
use railcheck_options::OptionError;
use railcheck_options::flags::FORCE;

use crate::{Config, Engine, EngineError, Progress, Reporter, Ticket};
use ladder::Ladder;
use nodes::Nodes;

pub const INCAST_WARNING: &str =
    "an incast this large can spread pause frames or congestion, and stall other jobs on the fabric";

/// How far back the kernel's log can explain a running job's trouble.
const RECENT: railcheck_model::Seconds = railcheck_model::Seconds(3600.0);

/// What the steps of one run share.
struct Session<'a> {
    request: &'a ClusterRequest,
    config: &'a Config,
    progress: Reporter<'a>,
    evidence: Evidence,
    nodes: Nodes,
    /// An allocation or pods that were made for this run.
    lease: Option<Lease>,
    /// The job that the agents run in.
    slurm_job: Option<String>,
    /// By its time limit.
    job_ends: Option<Instant>,
    category: Category,
}

impl Session<'_> {
    fn grading(&self) -> railcheck_model::Grading {
        self.evidence.site.as_ref().and_then(|site| site.grading).unwrap_or(self.config.grading)
    }

    fn tell(&self, text: String) {
        (self.progress)(Progress::Gathered(self.category, &self.evidence));
        (self.progress)(Progress::Stage(&format!("{}: {text}", self.category)));
    }
}

pub(crate) async fn gather(
    engine: &Engine,
    request: &ClusterRequest,
    ticket: &Ticket,
    progress: Reporter<'_>,
    cancelled: impl Future<Output = ()>,
) -> Result<Evidence, EngineError> {
    if request.test.is_large_incast() && !request.test.incast_confirmed && !request.test.force {
        return Err(OptionError::new(&FORCE, format!("{INCAST_WARNING}; add {FORCE} to run it")).into());
    }
    let (stated, categories, gid_index) = (request.hardware.clone(), request.categories(), request.test.gid_index);
    let named_devices = [request.test.devices.clone(), request.test.interfaces.clone()].concat();
    let mut evidence =
        Evidence { stated, categories, gid_index, named_devices, ..Evidence::new(request.command.into()) };
    evidence.model = request.test.model.unwrap_or_default();
    evidence.areas = scope(request).areas;
    if let Some(file) = &request.expect {
        crate::site::apply(crate::site::load(file)?, &mut evidence);
    }
    if let Some(folder) = &request.root {
        let root = Root::saved(folder).map_err(|error| EngineError::file(folder, error))?;
        let host = railcheck_collect::host(&root, &scope(request));
        evidence.add_host(host.hostname.clone(), host);
        return Ok(evidence);
    }
    if let Some(since) = request.watch.since {
        engine.add_the_past(&request.nodes, [since, request.watch.until.unwrap_or(ticket.started)], &mut evidence)?;
        return Ok(evidence);
    }
    let category = evidence.categories.first().copied().unwrap_or(Category::Collective);
    let mut session = Session {
        request,
        config: &engine.config,
        progress,
        evidence,
        nodes: Nodes::default(),
        lease: None,
        slurm_job: None,
        job_ends: None,
        category,
    };
    if request.command == ClusterCommand::Watch {
        let outcome = session.watch(engine, ticket, cancelled).await;
        let evidence = session.finish().await;
        return outcome.map(|()| evidence);
    }
    let work = async {
        let (launcher, names) = session.launcher().await?;
        let deadline = request.test.budget.map(|budget| Instant::now() + budget.duration());
        session.start_agents(&launcher, &names).await;
        if request.command == ClusterCommand::Job {
            session.watch_job().await;
        } else if let Some(first) = request.tests().first() {
            session.set_busy_nodes_aside().await;
            if let Method::InsideNode(test) = first.method() {
                session.test_transfers(test).await;
                return Ok(());
            }
            session.find_rails()?;
            let counters = session.read_counters().await;
            let survey = session.survey_fabric().await;
            Ladder::new(&mut session, deadline).climb().await;
            session.finish_survey(survey).await;
            session.note_growth_since(counters).await;
        }
        Ok(())
    };
    let outcome: Option<Result<(), EngineError>> = tokio::select! {
        outcome = work => Some(outcome),
        () = cancelled => None,
    };
    session.evidence.interrupted = outcome.is_none().then_some(session.category);
    let evidence = session.finish().await;
    outcome.unwrap_or(Ok(())).map(|()| evidence)
}

/// The configuration stage audits every area unless some are named. A test alone audits only its own.
fn scope(request: &ClusterRequest) -> Scope {
    let mut scope = request.scope.clone();
    if scope.areas.is_empty() && request.audits() {
        scope.areas = Area::ALL.iter().copied().collect();
    }
    if let ClusterCommand::Test(kind) = request.command {
        scope.areas.extend(kind.areas());
    }
    if request.command == ClusterCommand::Job {
        scope.areas.extend([Area::Gpu, Area::Network, Area::System]);
        scope.since = Some(RECENT);
    }
    scope
}
