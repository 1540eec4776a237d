//! Lists of runs. They read only the indexes.

use jiff::Timestamp;
use railcheck_model::{NodeIndex, RunSummary, Verdict};
use rusqlite::{Row, params_from_iter};

use crate::nodes::{text, time};
use crate::search::Word;
use crate::{History, StoreError};

const COLUMNS: &str =
    "id, started_ms, command, cluster, target, verdict, summary, interrupted, headlines, settings, failure, form";
const RUNS: &str = "runs INDEXED BY listing";
const DETAILS: &str = "LEFT JOIN run_details ON run = id";

#[derive(Debug, Clone, Default)]
pub struct Filter<'a> {
    /// The starts of the commands that are wanted; with none, all are.
    pub commands: &'a [&'a str],
    pub cluster: Option<&'a str>,
    pub verdict: Option<Verdict>,
    /// Each has to be a node, a rule or a device of the run, or be in its id, command, target or summary.
    pub words: &'a str,
    /// Of its start.
    pub span: Option<[Timestamp; 2]>,
}

impl Filter<'_> {
    /// A condition, and the values for its blanks.
    fn sql(&self) -> (String, Vec<&str>) {
        let commands =
            Some(vec!["instr(command, ?) = 1"; self.commands.len()].join(" OR ")).filter(|any| !any.is_empty());
        let mut condition = format!("({})", commands.as_deref().unwrap_or("TRUE"));
        let mut values = self.commands.to_vec();
        for (column, value) in [("cluster", self.cluster), ("verdict", self.verdict.map(Verdict::name))] {
            condition.extend(value.map(|_| format!(" AND {column} = ?")));
            values.extend(value);
        }
        if let Some([since, until]) = self.span.map(|span| span.map(Timestamp::as_millisecond)) {
            condition += &format!(" AND started_ms BETWEEN {since} AND {until}");
        }
        (condition, values)
    }
}

fn summary(row: &Row) -> rusqlite::Result<RunSummary> {
    Ok(RunSummary {
        id: row.get(0)?,
        started: time(row, 1)?,
        command: row.get(2)?,
        cluster: row.get(3)?,
        target: row.get(4)?,
        verdict: text(row, 5)?.parse().unwrap_or(Verdict::Unknown),
        summary: row.get(6)?,
        interrupted: row.get(7)?,
        headlines: serde_json::from_str(text(row, 8)?).unwrap_or_default(),
        settings: row.get(9)?,
        failure: row.get(10)?,
        form: row.get(11)?,
        node: None,
    })
}

impl History {
    /// The newest first.
    pub fn list(&self, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        Ok(self.search(&Filter::default(), 0, limit)?.0)
    }

    /// Some of the runs, the newest first, and how many there are in all.
    pub fn search(&self, filter: &Filter, skipped: u32, limit: u32) -> Result<(Vec<RunSummary>, u32), StoreError> {
        let numbers = self.numbers(filter)?;
        let mut query = self.connection.prepare(&format!("SELECT {COLUMNS} FROM {RUNS} {DETAILS} WHERE number = ?"))?;
        let mut runs = Vec::new();
        for number in numbers.iter().skip(skipped as usize).take(limit as usize) {
            // Another command may have deleted it by now.
            runs.extend(query.query_map([number], summary)?.next().transpose()?);
        }
        Ok((runs, numbers.len() as u32))
    }

    fn numbers(&self, filter: &Filter) -> Result<Vec<i64>, StoreError> {
        let (condition, values) = filter.sql();
        let words = Word::all_of(filter.words);
        let indexes: Vec<NodeIndex> = words.iter().map(Word::index).collect();
        let source = match words.is_empty() {
            true => format!("FROM {RUNS}"),
            false => format!(
                ", id, ifnull(nodes, ''), lower(concat_ws(' ', command, cluster, target, summary, terms, settings, failure))
                 FROM {RUNS} {DETAILS}"
            ),
        };
        let mut query =
            self.connection.prepare(&format!("SELECT number {source} WHERE {condition} ORDER BY number DESC"))?;
        let (mut rows, mut numbers) = (query.query(params_from_iter(values))?, Vec::new());
        'rows: while let Some(row) = rows.next()? {
            for (word, nodes) in words.iter().zip(&indexes) {
                if !word.is_in(text(row, 1)?, text(row, 3)?) && nodes.places(text(row, 2)?).is_empty() {
                    continue 'rows;
                }
            }
            numbers.push(row.get(0)?);
        }
        Ok(numbers)
    }

    pub fn summary(&self, id: &str) -> Result<RunSummary, StoreError> {
        // The columns that follow the documents are slow to read from the table itself.
        let sql =
            format!("SELECT {COLUMNS} FROM {RUNS} {DETAILS} WHERE number = (SELECT number FROM runs WHERE id = ?)");
        Ok(self.connection.prepare_cached(&sql)?.query_row([id], summary)?)
    }

    /// Why railcheck could not do this run.
    pub fn note_failure(&self, id: &str, reason: &str) -> Result<(), StoreError> {
        self.connection.execute("UPDATE run_details SET failure = ? WHERE run = ?", [reason, id])?;
        Ok(())
    }

    /// The address of the console's form, with the values that started this run.
    pub fn note_form(&self, id: &str, address: &str) -> Result<(), StoreError> {
        self.connection.execute("UPDATE run_details SET form = ? WHERE run = ?", [address, id])?;
        Ok(())
    }
}
