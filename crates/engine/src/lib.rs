//! From a request to a stored report: the one path that every front end takes.

mod bundle;
mod checkpoint;
mod cluster;
mod config;
mod fabric;
mod files;
mod lock;
mod mpi;
mod past;
mod repair;
mod scrub;
mod site;
mod state;
mod ticket;

use std::path::PathBuf;
use std::time::Instant;

use jiff::Timestamp;
use railcheck_model::{ClusterRequest, Evidence, Invocation, Plan, Purpose, REPORT_SCHEMA, Report, Request};
use railcheck_options::OptionError;
use railcheck_options::flags::NODES;
use railcheck_store::{History, StoreError};

use checkpoint::Checkpoints;
pub use cluster::INCAST_WARNING;
pub use cluster::plan::plan;
pub use cluster::watch::LiveWatch;
pub use config::{Config, Home, NamedCluster};
pub use repair::{Repair, Repairs};
pub use site::{describe_site, validate_site};

/// railcheck could not do the job. A fault in the cluster is a finding, never one of these.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("{file}: {reason}")]
    File { file: PathBuf, reason: String },
    #[error("{file}: {reason}")]
    Site { file: PathBuf, reason: String },
    #[error("the history {file}: {reason}")]
    History { file: PathBuf, reason: StoreError },
    #[error("{0}")]
    Request(String),
    #[error(transparent)]
    Option(#[from] OptionError),
    #[error("{0}")]
    NoSuchRun(String),
    #[error(transparent)]
    Launch(#[from] railcheck_fleet::launcher::LaunchError),
}

impl EngineError {
    fn file(file: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::File { file: file.into(), reason: reason.to_string() }
    }
}

/// What a run is doing now.
#[derive(Clone, Copy)]
pub enum Progress<'a> {
    Stage(&'a str),
    /// The stage that is under way, and all that the run has so far.
    Gathered(railcheck_model::Category, &'a Evidence),
    /// A line that a wrapped command printed, with its end.
    Output(&'a [u8]),
    /// Each second of a watch.
    Watching(&'a LiveWatch),
    /// It has been stored, if it can be.
    Incident(&'a railcheck_model::Notice),
    /// Something that the user should hear of at once.
    Warning(&'a str),
}

pub type Reporter<'a> = &'a (dyn Fn(Progress) + Sync);

#[derive(Clone)]
pub struct Engine {
    pub home: Home,
    pub config: Config,
}

/// A run's id and its start.
#[derive(Clone)]
pub struct Ticket {
    pub id: String,
    pub started: Timestamp,
    pub clock: Instant,
    /// Whether advice may name the run by its id.
    pub is_stored: bool,
    /// The command line that started it, and those that resumed it.
    pub commands: Vec<String>,
    /// What it had when it was stopped, if it is being resumed.
    pub earlier: Option<Evidence>,
}

impl Ticket {
    #[expect(clippy::new_without_default, reason = "no two are alike")]
    pub fn new() -> Self {
        Self {
            id: new_id(),
            started: Timestamp::now(),
            clock: Instant::now(),
            is_stored: true,
            commands: Vec::new(),
            earlier: None,
        }
    }
}

pub struct Run {
    pub request: Request,
    pub evidence: Evidence,
    pub report: Report,
    /// For a bundle: node, file name and text, with their secrets still in. They are never stored.
    attachments: Vec<(String, String, String)>,
}

impl Engine {
    pub fn from_environment() -> Result<Self, EngineError> {
        let home = Home::from_environment();
        Ok(Self { config: Config::load(&home.config_file)?, home })
    }

    /// Fills in what the configuration says, or refuses the request.
    pub fn complete(&self, request: ClusterRequest) -> Result<ClusterRequest, EngineError> {
        Ok(cluster::request::complete(request, &self.config)?)
    }

    /// What `run` would do. No node is contacted.
    pub fn plan(&self, request: ClusterRequest) -> Result<Plan, EngineError> {
        let request = self.complete(request)?;
        if request.nodes.is_empty() && request.pods.selector.is_some() {
            let message = format!("--dry-run does not ask Kubernetes for the pods, so it needs {NODES}");
            return Err(OptionError::new(&NODES, message).into());
        }
        request.expect.as_deref().map(site::load).transpose()?;
        let options = &request.test;
        let rails = (options.devices.len() + options.interfaces.len()).max(options.rails.len()).max(1);
        Ok(plan(&request, request.nodes.len().max(1), rails, options.budget))
    }

    /// What `run` needs to go on with a run that was stopped.
    pub fn reopen(&self, name: &str) -> Result<(Request, Ticket), EngineError> {
        let (request, evidence, report) = self.with_history(|history| {
            let id = history.resolve_measured(name)?;
            Ok((history.request(&id)?, history.evidence(&id)?, history.report(&id)?))
        })?;
        let Report { id, started, elapsed, commands, .. } = report;
        if self.home.is_running(&id) {
            return Err(EngineError::Request(format!("run {id} is still running")));
        }
        if !evidence.can_be_resumed() {
            let why = if evidence.interrupted.is_some() {
                "only `diagnose` and `test` can be resumed"
            } else {
                "it came to its end"
            };
            return Err(EngineError::Request(format!(
                "run {id} can't be resumed: {why}; `railcheck runs rerun {id}` repeats it"
            )));
        }
        let clock = Instant::now().checked_sub(elapsed.duration()).unwrap_or_else(Instant::now);
        Ok((request, Ticket { id, started, clock, is_stored: true, commands, earlier: Some(evidence) }))
    }

    /// If `cancelled` completes first, the run ends there and is judged on what it has.
    pub async fn run(
        &self,
        request: Request,
        ticket: &Ticket,
        progress: Reporter<'_>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<Run, EngineError> {
        let request = match request {
            Request::Cluster(cluster) => Request::Cluster(Box::new(self.complete(*cluster)?)),
            Request::Compare(compare) => Request::Compare(files::with_whole_ids(self, compare)?),
            other => other,
        };
        tracing::info!("run {}: {}", ticket.id, request.command());
        let is_trial = matches!(request, Request::Trial(_));
        let measures = matches!(&request, Request::Cluster(cluster) if !cluster.tests().is_empty());
        let checkpoints = (measures && ticket.is_stored).then(|| Checkpoints::start(self, &request, ticket));
        let progress: Reporter = &|step| {
            if let (Progress::Gathered(category, evidence), Some(checkpoints)) = (step, &checkpoints)
                && !evidence.observations.is_empty()
            {
                checkpoints.offer(category, evidence);
            }
            // A trial's stages quote the user's variables.
            if let Progress::Stage(stage) = step
                && !is_trial
            {
                tracing::info!("{stage}");
            }
            progress(step);
        };
        let mut evidence = match &request {
            Request::Cluster(cluster) => {
                let gathered = cluster::gather(self, cluster, ticket, progress, cancelled).await;
                checkpoints.into_iter().for_each(Checkpoints::finish);
                gathered?
            }
            Request::Fabric(fabric) => fabric::gather(self, fabric, progress, cancelled).await?,
            Request::Profile(job) => mpi::profile(self, job, progress, cancelled).await?,
            Request::Trial(trial) => mpi::trial(self, trial, progress, cancelled).await?,
            Request::Explain(explain) => files::explain(explain)?,
            Request::Compare(compare) => files::compare(self, compare)?,
        };
        match &request {
            Request::Cluster(cluster) if evidence.purpose == Purpose::Job => {
                self.join_incidents(&mut evidence, cluster.job.slurm_job)
            }
            Request::Explain(_) => self.join_incidents(&mut evidence, None),
            _ => {}
        }
        Ok(self.conclude(request, evidence, ticket))
    }

    /// Judges evidence that was gathered since the ticket was drawn.
    pub fn conclude(&self, request: Request, mut evidence: Evidence, ticket: &Ticket) -> Run {
        evidence.invocation = Invocation::of(&request, ticket.is_stored.then(|| ticket.id.clone()));
        let mut attachments = Vec::new();
        // Changing a checkpoint's hosts would copy them all.
        if evidence.hosts.iter().any(|host| !host.attachments.is_empty()) {
            for host in &mut evidence.hosts {
                let node = host.node.clone().unwrap_or("saved".to_owned());
                attachments.extend(
                    std::mem::take(&mut host.attachments).into_iter().map(|(name, text)| (node.clone(), name, text)),
                );
            }
        }
        let report = Report {
            schema: REPORT_SCHEMA,
            id: ticket.id.clone(),
            command: request.command(),
            target: request.target(),
            started: ticket.started,
            elapsed: ticket.clock.elapsed().into(),
            interrupted: evidence.interrupted.is_some(),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            commands: if evidence.purpose.has_stages() { ticket.commands.clone() } else { Vec::new() },
            settings: match &request {
                Request::Cluster(cluster) => cluster::describe::settings(cluster, &evidence),
                _ => None,
            },
            judgement: railcheck_rules::judge(&evidence, self.config.grading),
        };
        for skipped in &report.judgement.skipped {
            tracing::debug!(node = skipped.node.as_deref(), "not checked: {}: {}", skipped.what, skipped.why);
        }
        tracing::info!("run {} is {}", report.id, report.judgement.verdict);
        Run { request, evidence, report, attachments }
    }

    pub fn save(&self, run: &Run) -> Result<(), EngineError> {
        self.with_history(|history| history.save(&run.request, &run.evidence, &run.report, self.config.history))
    }

    pub fn with_history<T>(&self, work: impl FnOnce(&mut History) -> Result<T, StoreError>) -> Result<T, EngineError> {
        let file = &self.home.history_file;
        History::open(file).and_then(|mut history| work(&mut history)).map_err(|reason| match reason {
            StoreError::NoSuchRun(_) | StoreError::Ambiguous(_) => EngineError::NoSuchRun(reason.to_string()),
            reason => EngineError::History { file: file.clone(), reason },
        })
    }
}

/// Ten characters of Crockford's base 32, which leaves out the letters that are misread.
pub fn new_id() -> String {
    railcheck_fleet::random_bytes::<10>()
        .iter()
        .map(|byte| char::from(b"0123456789abcdefghjkmnpqrstvwxyz"[usize::from(byte % 32)]))
        .collect()
}
