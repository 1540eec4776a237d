//! Gathering evidence from live nodes.

mod collective;
mod counters;
pub(crate) mod describe;
mod fabric;
mod flows;
mod job;
mod ladder;
mod last_check;
mod launch;
mod mpi;
mod nodes;
pub(crate) mod plan;
mod rails;
pub(crate) mod request;
mod resume;
mod settings;
mod soak;
mod transfers;
pub(crate) mod watch;

use std::time::{Duration, Instant};

use railcheck_collect::Root;
use railcheck_fleet::launcher::{Launcher, Lease};
use railcheck_model::{Area, Category, ClusterCommand, ClusterRequest, Evidence, LostNode, Method, Scope};
use railcheck_options::OptionError;
use railcheck_options::flags::FORCE;
use tokio::sync::watch as signal;

use crate::{Config, Engine, EngineError, Home, Progress, Reporter, Ticket};
use ladder::Ladder;
pub(crate) use nodes::Nodes;
use resume::Replay;

pub const INCAST_WARNING: &str =
    "an incast this large can spread pause frames or congestion, and stall other jobs on the fabric";

/// How far back the kernel's log can explain a running job's trouble.
const RECENT: railcheck_model::Seconds = railcheck_model::Seconds(3600.0);

/// For the measurements that are under way when a run is stopped, to give what they have.
const WINDING_DOWN: Duration = Duration::from_secs(2);

/// What the steps of one run share.
struct Session<'a> {
    request: &'a ClusterRequest,
    config: &'a Config,
    progress: Reporter<'a>,
    evidence: Evidence,
    nodes: Nodes,
    launcher: Launcher,
    /// An allocation or pods that were made for this run.
    lease: Option<Lease>,
    /// The job that the agents run in.
    slurm_job: Option<String>,
    /// By its time limit.
    job_ends: Option<Instant>,
    category: Category,
    home: &'a Home,
    /// Of a run that is being resumed, until it has been taken up.
    earlier: Option<Evidence>,
    replay: Replay,
    /// Set when the run is stopped. That waits for whoever holds a receiver.
    stop: &'a signal::Sender<bool>,
}

/// If the run was stopped, this lets it end, and never returns.
async fn end_if(called_off: signal::Receiver<bool>) {
    if *called_off.borrow() {
        drop(called_off);
        std::future::pending::<()>().await;
    }
}

impl<'a> Session<'a> {
    fn new(
        engine: &'a Engine,
        request: &'a ClusterRequest,
        evidence: Evidence,
        progress: Reporter<'a>,
        stop: &'a signal::Sender<bool>,
    ) -> Self {
        Self {
            request,
            config: &engine.config,
            progress,
            category: evidence.categories.first().copied().unwrap_or(Category::Collective),
            evidence,
            nodes: Nodes::default(),
            launcher: Launcher::default(),
            lease: None,
            slurm_job: None,
            job_ends: None,
            home: &engine.home,
            earlier: None,
            replay: Replay::default(),
            stop,
        }
    }

    fn grading(&self) -> railcheck_model::Grading {
        self.evidence.site.as_ref().and_then(|site| site.grading).unwrap_or(self.config.grading)
    }

    fn tell(&self, text: String) {
        if !self.replay.is_empty() {
            let mut whole = self.evidence.clone();
            whole.observations.extend(self.replay.left());
            (self.progress)(Progress::Gathered(self.category, &whole));
        } else if self.earlier.is_none() {
            (self.progress)(Progress::Gathered(self.category, &self.evidence));
        }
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
    // A run that is resumed keeps the contract that it began with.
    let kept = ticket.earlier.as_ref().and_then(|earlier| earlier.site.clone());
    if let Some(site) = kept.map(Ok).or_else(|| request.expect.as_deref().map(crate::site::load)) {
        crate::site::apply(site?, &mut evidence);
    }
    if let Some(folder) = &request.root {
        let root = Root::saved(folder).map_err(|error| EngineError::file(folder, error))?;
        let name = || railcheck_collect::host(&root, &Scope::default()).hostname;
        let last_check =
            request.scope.since_last.then(name).flatten().and_then(|name| last_check::age(&engine.home, &name));
        let host =
            railcheck_collect::host(&root, &Scope { since: last_check.or(request.scope.since), ..scope(request) });
        evidence.add_host(host.hostname.clone(), host);
        if request.scope.since_last {
            last_check::exchange(&engine.home, ticket.started, &mut evidence);
        }
        return Ok(evidence);
    }
    if let Some(since) = request.watch.since {
        engine.add_the_past(&request.nodes, [since, request.watch.until.unwrap_or(ticket.started)], &mut evidence)?;
        return Ok(evidence);
    }
    let stop = signal::Sender::new(false);
    let mut session =
        Session { earlier: ticket.earlier.clone(), ..Session::new(engine, request, evidence, progress, &stop) };
    if request.command == ClusterCommand::Watch {
        let outcome = session.watch(engine, ticket, cancelled).await;
        let evidence = session.finish().await;
        return outcome.map(|()| evidence);
    }
    let work = async {
        let (launcher, names) = session.launcher().await?;
        let deadline = request.test.budget.map(|budget| Instant::now() + budget.duration());
        session.start_agents(&launcher, &names, &scope(request)).await;
        if request.command == ClusterCommand::Job {
            session.watch_job().await;
        } else if let Some(first) = request.tests().first() {
            session.set_busy_nodes_aside().await;
            session.take_up()?;
            if let Method::InsideNode(_) = first.method() {
                session.once(*first).await;
                session.soak(&[]).await;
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
    let outcome: Option<Result<(), EngineError>> = {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            outcome = &mut work => Some(outcome),
            () = cancelled => {
                if stop.send(true).is_ok() {
                    let _ = tokio::time::timeout(WINDING_DOWN, futures_util::future::select(work, std::pin::pin!(stop.closed()))).await;
                }
                None
            }
        }
    };
    session.evidence.interrupted = outcome.is_none().then_some(session.category);
    session.evidence.observations.extend(session.replay.left());
    let not_taken_up = session.earlier.take();
    let mut evidence = session.finish().await;
    if request.scope.since_last && outcome.is_some() {
        last_check::exchange(&engine.home, ticket.started, &mut evidence);
    }
    outcome.unwrap_or(Ok(())).map(|()| not_taken_up.filter(|_| !request.tests().is_empty()).unwrap_or(evidence))
}

/// For work that is no test. It also returns the nodes that were lost.
pub(crate) async fn with_agents<T>(
    engine: &Engine,
    request: &ClusterRequest,
    work: impl AsyncFnOnce(&Nodes) -> T,
) -> Result<(T, Vec<LostNode>), EngineError> {
    let stop = signal::Sender::new(false);
    let mut session = Session::new(engine, request, Evidence::default(), &|_| {}, &stop);
    let (launcher, names) = session.launcher().await?;
    session.start_agents(&launcher, &names, &Scope::default()).await;
    let outcome = work(&session.nodes).await;
    Ok((outcome, session.finish().await.lost))
}

/// The configuration stage audits every area unless some are named. A test alone audits only its own.
fn scope(request: &ClusterRequest) -> Scope {
    let mut scope = request.scope.clone();
    if scope.areas.is_empty() && request.audits() {
        scope.areas = Area::ALL.iter().copied().collect();
    }
    scope.labels |= request.command == ClusterCommand::Diagnose;
    if let ClusterCommand::Test(kind) = request.command {
        scope.areas.extend(kind.areas());
    }
    if request.command == ClusterCommand::Job {
        scope.areas.extend([Area::Gpu, Area::Network, Area::System]);
        scope.since = Some(RECENT);
    }
    scope
}
