//! Reading what watches have stored.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use railcheck_model::{Block, Incident, SampleLayout, Stretch};
use rusqlite::{OptionalExtension, Row, params};

use super::WatchStore;
use crate::StoreError;
use crate::nodes::time;

pub struct OpenIncident {
    pub id: String,
    /// The watch that last had it.
    pub watch: String,
    pub state: String,
}

impl WatchStore {
    fn rows<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.connection.prepare(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }

    pub fn open_incidents(&self) -> Result<Vec<OpenIncident>, StoreError> {
        let read = |row: &Row| Ok(OpenIncident { id: row.get(0)?, watch: row.get(1)?, state: row.get(2)? });
        self.rows("SELECT id, watch, state FROM incidents WHERE is_open ORDER BY start", [], read)
    }

    /// Each node's name, and its document.
    pub fn memories(&self) -> Result<Vec<(String, String)>, StoreError> {
        self.rows("SELECT node, document FROM memories", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The oldest first.
    pub fn incidents(&self, span: [Timestamp; 2]) -> Result<Vec<Incident>, StoreError> {
        let sql = "SELECT document FROM incidents WHERE last_seen >= ? AND start <= ? ORDER BY start";
        self.read_incidents(sql, span.map(Timestamp::as_millisecond))
    }

    /// Those that are open, or were seen since this time. The oldest first.
    pub fn recent_incidents(&self, since: Timestamp) -> Result<Vec<Incident>, StoreError> {
        let sql = "SELECT document FROM incidents WHERE is_open OR last_seen >= ? ORDER BY start";
        self.read_incidents(sql, [since.as_millisecond()])
    }

    fn read_incidents(&self, sql: &str, values: impl rusqlite::Params) -> Result<Vec<Incident>, StoreError> {
        let documents: Vec<String> = self.rows(sql, values, |row| row.get(0))?;
        Ok(documents.iter().map(|document| serde_json::from_str(document)).collect::<Result<_, _>>()?)
    }

    pub fn incident(&self, id: &str) -> Result<Option<Incident>, StoreError> {
        let document: Option<String> = self
            .connection
            .query_row("SELECT document FROM incidents WHERE id = ?", [id], |row| row.get(0))
            .optional()?;
        Ok(document.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// The oldest first.
    pub fn stretches(&self, span: [Timestamp; 2]) -> Result<Vec<Stretch>, StoreError> {
        let sql =
            "SELECT node, number, max(start, coalesce((SELECT time FROM horizon), start)) AS since, end FROM stretches
                   WHERE end >= ? AND since <= ? ORDER BY since";
        let read = |row: &Row| {
            Ok(Stretch { node: row.get(0)?, number: row.get(1)?, start: time(row, 2)?, end: time(row, 3)? })
        };
        self.rows(sql, span.map(Timestamp::as_millisecond), read)
    }

    pub fn remarks(&self, span: [Timestamp; 2]) -> Result<Vec<(Timestamp, String)>, StoreError> {
        let sql = "SELECT time, text FROM remarks WHERE time BETWEEN ? AND ? ORDER BY time LIMIT 100";
        self.rows(sql, span.map(Timestamp::as_millisecond), |row| Ok((time(row, 0)?, row.get(1)?)))
    }

    /// Each block of the wanted nodes. They are read an hour at a time, so that a watch can write in between.
    pub fn blocks(
        &self,
        is_detailed: bool,
        span: [Timestamp; 2],
        is_wanted: impl Fn(&str) -> bool,
        mut take: impl FnMut(Block),
    ) -> Result<(), StoreError> {
        const HOUR: i64 = 3_600_000;
        let table = if is_detailed { "details" } else { "summaries" };
        let [mut from, until] = span.map(Timestamp::as_millisecond);
        let mut layouts: HashMap<i64, Arc<SampleLayout>> = HashMap::new();
        let mut query = self.connection.prepare(&format!(
            "SELECT node, start, end, layout, data FROM {table} WHERE end >= ?1 AND end < ?2 AND start <= ?3"
        ))?;
        let next = |from: i64| {
            self.connection.query_row(&format!("SELECT min(end) FROM {table} WHERE end >= ?"), [from], |row| {
                row.get::<_, Option<i64>>(0)
            })
        };
        // No block is as long as an hour.
        while let Some(first) = next(from)?.filter(|first| *first < until + HOUR) {
            from = first + HOUR;
            let mut rows = query.query(params![first, from, until])?;
            while let Some(row) = rows.next()? {
                let node: String = row.get(0)?;
                if is_wanted(&node) {
                    let layout = self.layout(row.get(3)?, &mut layouts)?;
                    take(Block {
                        node,
                        start: time(row, 1)?,
                        end: time(row, 2)?,
                        layout,
                        is_detailed,
                        data: row.get(4)?,
                    });
                }
            }
        }
        Ok(())
    }

    fn layout(
        &self,
        number: i64,
        known: &mut HashMap<i64, Arc<SampleLayout>>,
    ) -> Result<Arc<SampleLayout>, StoreError> {
        if let Some(layout) = known.get(&number) {
            return Ok(layout.clone());
        }
        let document: String =
            self.connection.query_row("SELECT document FROM layouts WHERE number = ?", [number], |row| row.get(0))?;
        let layout: SampleLayout = serde_json::from_str(&document)?;
        Ok(known
            .entry(number)
            .or_insert(Arc::new(if layout.is_consistent() { layout } else { SampleLayout::default() }))
            .clone())
    }
}
