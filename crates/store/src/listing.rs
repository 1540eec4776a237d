//! Lists of runs. They read only the index.

use jiff::Timestamp;
use railcheck_model::{RunSummary, Verdict};
use rusqlite::{Row, params_from_iter};

use crate::{History, StoreError};

const COLUMNS: &str = "id, started_ms, command, cluster, target, verdict, summary, interrupted, headlines";

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// The starts of the commands that are wanted; with none, all are.
    pub commands: &'static [&'static str],
    pub cluster: Option<String>,
    pub verdict: Option<Verdict>,
    /// In the id, the target or the summary.
    pub text: Option<String>,
}

impl Filter {
    /// The end of a query, and the values for its blanks.
    fn sql(&self) -> (String, Vec<&str>) {
        let commands =
            Some(vec!["instr(command, ?) = 1"; self.commands.len()].join(" OR ")).filter(|any| !any.is_empty());
        let others = [
            ("cluster = ?", self.cluster.as_deref()),
            ("verdict = ?", self.verdict.map(Verdict::name)),
            ("instr(lower(id || ' ' || target || ' ' || summary), lower(?))", self.text.as_deref()),
        ];
        let conditions: String = others
            .iter()
            .filter(|(_, value)| value.is_some())
            .map(|(condition, _)| format!(" AND {condition}"))
            .collect();
        let values = self.commands.iter().copied().chain(others.into_iter().filter_map(|(_, value)| value));
        (
            format!("FROM runs INDEXED BY listing WHERE ({}){conditions}", commands.as_deref().unwrap_or("TRUE")),
            values.collect(),
        )
    }
}

fn summary(row: &Row) -> rusqlite::Result<RunSummary> {
    Ok(RunSummary {
        id: row.get(0)?,
        started: Timestamp::from_millisecond(row.get(1)?).unwrap_or_default(),
        command: row.get(2)?,
        cluster: row.get(3)?,
        target: row.get(4)?,
        verdict: row.get::<_, String>(5)?.parse().unwrap_or(Verdict::Unknown),
        summary: row.get(6)?,
        interrupted: row.get(7)?,
        headlines: serde_json::from_str(&row.get::<_, String>(8)?).unwrap_or_default(),
        node: None,
    })
}

impl History {
    /// The newest first.
    pub fn list(&self, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        self.search(&Filter::default(), 0, limit)
    }

    pub fn search(&self, filter: &Filter, skipped: u32, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        let (source, values) = filter.sql();
        let mut query = self
            .connection
            .prepare(&format!("SELECT {COLUMNS} {source} ORDER BY number DESC LIMIT {limit} OFFSET {skipped}"))?;
        Ok(query.query_map(params_from_iter(values), summary)?.collect::<Result<_, _>>()?)
    }

    pub fn count(&self, filter: &Filter) -> Result<u32, StoreError> {
        let (source, values) = filter.sql();
        Ok(self
            .connection
            .query_row(&format!("SELECT count(*) {source}"), params_from_iter(values), |row| row.get(0))?)
    }

    pub fn summary(&self, id: &str) -> Result<RunSummary, StoreError> {
        Ok(self.connection.query_row(&format!("SELECT {COLUMNS} FROM runs WHERE id = ?"), [id], summary)?)
    }
}
