//! The history of runs, in one SQLite file.
//!
//! Homes are often on NFS, where SQLite's write-ahead log is unsafe since it needs shared memory. So the file uses a
//! rollback journal and ordinary file locks, and every write is one short transaction.

mod evidence;
mod index;
mod listing;
mod migrations;
mod nodes;
mod schedules;
mod search;
mod standings;
mod waiting;
mod watch;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use jiff::SignedDuration;
use railcheck_model::{Evidence, Observations, PAIR_TABLE, Report, Request};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use serde::Deserialize;

pub use listing::Filter;
pub use railcheck_model::RunSummary;
pub use standings::Standings;
pub use waiting::on_long_wait;
pub use watch::{OpenIncident, WatchStore};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("its folder can't be made: {0}")]
    Folder(#[from] std::io::Error),
    #[error("{0}")]
    Database(String),
    #[error("a stored run can't be read: {0}")]
    Document(#[from] serde_json::Error),
    #[error("a stored run is damaged: {0}")]
    Packing(std::io::Error),
    #[error("it was written by a newer railcheck (format {found}; this one knows {known})")]
    Newer { found: usize, known: usize },
    #[error("no run has the id '{0}'; `railcheck runs list` shows them")]
    NoSuchRun(String),
    #[error("several runs have an id that starts with '{0}'")]
    Ambiguous(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}

/// Which old runs to drop when a new one is saved. By default, none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub keep_runs: Option<std::num::NonZeroU32>,
    pub keep_days: Option<std::num::NonZeroU16>,
}

fn connect(file: &Path) -> Result<Connection, StoreError> {
    if let Some(folder) = file.parent() {
        // Reports name a site's nodes and addresses, and login nodes are shared.
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    Ok(Connection::open(file)?)
}

pub struct History {
    connection: Connection,
}

impl History {
    pub fn open(file: &Path) -> Result<Self, StoreError> {
        let mut connection = connect(file)?;
        connection.busy_handler(Some(waiting::try_again))?;
        migrations::apply(&mut connection, migrations::HISTORY)?;
        Ok(Self { connection })
    }

    /// A run that is stored already is replaced, and keeps its place.
    pub fn save(
        &mut self,
        request: &Request,
        evidence: &Evidence,
        report: &Report,
        retention: Retention,
    ) -> Result<(), StoreError> {
        // The observations are stored once, in the evidence.
        let mut lean = report.clone();
        lean.judgement.series.measured = Observations::default();
        let (request_json, report_json) = (serde_json::to_string(request)?, lean.to_json()?);
        let packed_evidence = evidence::pack(evidence)?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute(
            "INSERT INTO runs (id, started_ms, command, target, verdict, summary, interrupted, request, report, evidence, cluster, headlines)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
             ON CONFLICT (id) DO UPDATE SET
             started_ms = ?2, target = ?4, verdict = ?5, summary = ?6, interrupted = ?7, report = ?9, evidence = ?10, headlines = ?12",
            params![
                report.id,
                report.started.as_millisecond(),
                report.command,
                report.target,
                report.judgement.verdict.name(),
                report.judgement.summary,
                report.interrupted,
                request_json,
                report_json,
                packed_evidence,
                if let Request::Cluster(request) = request { request.cluster.as_ref() } else { None },
                serde_json::to_string(&report.judgement.headlines)?,
            ],
        )?;
        index::Indexer { connection: &transaction, request, evidence, report }.write()?;
        if let Some(count) = retention.keep_runs {
            let sql = "DELETE FROM runs WHERE number NOT IN (SELECT number FROM runs ORDER BY number DESC LIMIT ?)";
            transaction.execute(sql, [count.get()])?;
        }
        if let Some(days) = retention.keep_days {
            let age = SignedDuration::from_hours(24 * i64::from(days.get())).as_millis() as i64;
            transaction.execute("DELETE FROM runs WHERE started_ms < ?", [report.started.as_millisecond() - age])?;
        }
        Ok(transaction.commit()?)
    }

    /// The whole id of the run that a user means: by the start of its id, or as "last".
    pub fn resolve(&self, name: &str) -> Result<String, StoreError> {
        let ids: Vec<String> = match name {
            "last" => self.list(1)?.into_iter().map(|run| run.id).collect(),
            "" => Vec::new(),
            _ => {
                let mut query =
                    self.connection.prepare("SELECT id FROM runs WHERE substr(id, 1, length(?1)) = ?1 LIMIT 2")?;
                query.query_map([name], |row| row.get(0))?.collect::<Result<_, _>>()?
            }
        };
        match &ids[..] {
            [] => Err(StoreError::NoSuchRun(name.to_owned())),
            [id] => Ok(id.clone()),
            _ => Err(StoreError::Ambiguous(name.to_owned())),
        }
    }

    /// Here "last" passes over comparisons, each of which would otherwise be the last run for the next.
    pub fn resolve_measured(&self, name: &str) -> Result<String, StoreError> {
        if name != "last" {
            return self.resolve(name);
        }
        let sql = "SELECT id FROM runs INDEXED BY listing WHERE command != 'compare' ORDER BY number DESC LIMIT 1";
        self.connection
            .query_row(sql, [], |row| row.get(0))
            .optional()?
            .ok_or_else(|| StoreError::NoSuchRun(name.to_owned()))
    }

    pub fn request(&self, id: &str) -> Result<Request, StoreError> {
        Ok(serde_json::from_str(&self.document("SELECT request FROM runs WHERE id = ?", id)?)?)
    }

    pub fn report(&self, id: &str) -> Result<Report, StoreError> {
        let mut report = Report::from_json(&self.document("SELECT report FROM runs WHERE id = ?", id)?)?;
        let series = &mut report.judgement.series;
        series.measured = self.evidence(id)?.observations;
        // History version 2 stored the rows of a table of pairs in the report too.
        if series.read.iter().any(|series| series.tool == PAIR_TABLE) {
            series.measured.retain(|observation| observation.is_live());
        }
        Ok(report)
    }

    pub fn evidence(&self, id: &str) -> Result<Evidence, StoreError> {
        let unpack = |row: &Row| Ok(evidence::unpack(row.get_ref(0)?));
        let found = self.connection.query_row("SELECT evidence FROM runs WHERE id = ?", [id], unpack).optional()?;
        found.ok_or_else(|| StoreError::NoSuchRun(id.to_owned()))?
    }

    fn document(&self, sql: &str, id: &str) -> Result<String, StoreError> {
        let text: Option<String> = self.connection.query_row(sql, [id], |row| row.get(0)).optional()?;
        text.ok_or_else(|| StoreError::NoSuchRun(id.to_owned()))
    }

    pub fn delete(&self, id: &str) -> Result<(), StoreError> {
        self.connection.execute("DELETE FROM runs WHERE id = ?", [id])?;
        Ok(())
    }
}
