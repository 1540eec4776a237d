//! What `watch` stores: a SQLite file of its own, so that its size can be held to a limit and its writes never hold up a run's.

mod read;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use railcheck_model::{Block, Bytes, SampleLayout, WatchEntry};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use crate::{StoreError, migrations};
pub use read::OpenIncident;

/// Times are in milliseconds since 1970. The samples' encoding is described in the `watch` crate.
const STEPS: &[&str] = &["
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY, watch TEXT NOT NULL, start INTEGER NOT NULL, last_seen INTEGER NOT NULL,
        is_open INTEGER NOT NULL, document TEXT NOT NULL, state TEXT NOT NULL
    );
    CREATE INDEX incidents_by_time ON incidents (last_seen);
    CREATE TABLE stretches (
        watch TEXT, node TEXT, number INTEGER, start INTEGER NOT NULL, end INTEGER NOT NULL,
        PRIMARY KEY (watch, node, number)
    ) WITHOUT ROWID;
    CREATE TABLE layouts (number INTEGER PRIMARY KEY AUTOINCREMENT, document TEXT NOT NULL UNIQUE);
    CREATE TABLE summaries (node TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, layout INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX summaries_by_time ON summaries (end);
    CREATE TABLE details (node TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, layout INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX details_by_time ON details (end);
    CREATE TABLE memories (node TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE remarks (time INTEGER NOT NULL, text TEXT NOT NULL);
    -- One row, with the time up to which incidents have been dropped for room.
    CREATE TABLE horizon (only INTEGER PRIMARY KEY, time INTEGER NOT NULL);
"];

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Details are dropped once they are this many times as old as the oldest summary.
const DETAILS_OUTLAST: i64 = 10;
const ROWS_AT_A_TIME: u32 = 16;

pub struct WatchStore {
    connection: Connection,
    /// Each node's layout, and its number.
    layouts: HashMap<String, (Arc<SampleLayout>, i64)>,
}

impl WatchStore {
    pub fn open(file: &Path) -> Result<Self, StoreError> {
        let mut connection = crate::connect(file)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if connection.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0 {
            // So that the file shrinks when its limit is lowered.
            connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        migrations::apply(&mut connection, STEPS)?;
        Ok(Self { connection, layouts: HashMap::new() })
    }

    /// All of them or none. The oldest of what is stored then goes, until the file is within the limit.
    pub fn write(&mut self, watch: &str, entries: &[WatchEntry], limit: Bytes) -> Result<(), StoreError> {
        // After a failure, its numbers may be of rows that were never stored.
        let mut layouts = std::mem::take(&mut self.layouts);
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for entry in entries {
            write_entry(&transaction, watch, entry, &mut layouts)?;
        }
        trim(&transaction, limit)?;
        transaction.commit()?;
        self.layouts = layouts;
        Ok(())
    }
}

type Layouts = HashMap<String, (Arc<SampleLayout>, i64)>;

fn write_entry(
    transaction: &Transaction,
    watch: &str,
    entry: &WatchEntry,
    layouts: &mut Layouts,
) -> Result<(), StoreError> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values).map(drop);
    Ok(match entry {
        WatchEntry::Incident(incident, state) => run(
            "INSERT OR REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                incident.id,
                watch,
                incident.start.as_millisecond(),
                incident.last_seen.as_millisecond(),
                incident.end.is_none(),
                serde_json::to_string(incident)?,
                if incident.end.is_none() { state } else { "" },
            ],
        ),
        WatchEntry::Stretch(stretch) => run(
            "INSERT OR REPLACE INTO stretches VALUES (?, ?, ?, ?, ?)",
            params![watch, stretch.node, stretch.number, stretch.start.as_millisecond(), stretch.end.as_millisecond()],
        ),
        WatchEntry::Block(block) => run(
            if block.is_detailed {
                "INSERT INTO details VALUES (?, ?, ?, ?, ?)"
            } else {
                "INSERT INTO summaries VALUES (?, ?, ?, ?, ?)"
            },
            params![
                block.node,
                block.start.as_millisecond(),
                block.end.as_millisecond(),
                layout_number(transaction, block, layouts)?,
                block.data,
            ],
        ),
        WatchEntry::Memory { node, document } => {
            run("INSERT OR REPLACE INTO memories VALUES (?, ?)", params![node, document])
        }
        WatchEntry::Remark(time, text) => {
            run("INSERT INTO remarks VALUES (?, ?)", params![time.as_millisecond(), text])
        }
    }?)
}

/// Nodes that are built alike share one.
fn layout_number(transaction: &Transaction, block: &Block, layouts: &mut Layouts) -> Result<i64, StoreError> {
    if let Some((_, number)) = layouts.get(&block.node).filter(|(known, _)| Arc::ptr_eq(known, &block.layout)) {
        return Ok(*number);
    }
    let document = serde_json::to_string(&block.layout)?;
    transaction.execute("INSERT OR IGNORE INTO layouts (document) VALUES (?)", [&document])?;
    let number =
        transaction.query_row("SELECT number FROM layouts WHERE document = ?", [&document], |row| row.get(0))?;
    layouts.insert(block.node.clone(), (block.layout.clone(), number));
    Ok(number)
}

fn trim(transaction: &Transaction, limit: Bytes) -> Result<(), StoreError> {
    let number = |sql: &str| {
        transaction
            .prepare_cached(sql)?
            .query_row([], |row| row.get::<_, Option<i64>>(0))
            .optional()
            .map(Option::flatten)
    };
    let pragma = |name: &str| number(&format!("PRAGMA {name}")).map(Option::unwrap_or_default);
    let most_pages = (limit.0 / pragma("page_size")?.max(1) as u64) as i64;
    while pragma("page_count")? - pragma("freelist_count")? > most_pages {
        let oldest = |table: &str| number(&format!("SELECT end FROM {table} ORDER BY rowid LIMIT 1"));
        let newest = number("SELECT end FROM summaries ORDER BY rowid DESC LIMIT 1")?.unwrap_or(0);
        let table = match (oldest("summaries")?, oldest("details")?) {
            (Some(summary), Some(detail)) if newest - detail > DETAILS_OUTLAST * (newest - summary) => "details",
            (Some(_), _) => "summaries",
            (None, Some(_)) => "details",
            (None, None) if forget_oldest_incidents(transaction)? => continue,
            (None, None) => break,
        };
        let sql = format!(
            "DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} ORDER BY rowid LIMIT {ROWS_AT_A_TIME})"
        );
        transaction.prepare_cached(&sql)?.execute([])?;
    }
    let excess = pragma("page_count")? - most_pages;
    if excess > 0 {
        transaction.pragma(None, "incremental_vacuum", excess, |_| Ok(()))?;
    }
    Ok(())
}

/// Their time then counts as not watched, or it would read as good.
fn forget_oldest_incidents(transaction: &Transaction) -> Result<bool, StoreError> {
    let sql =
        "SELECT max(last_seen) FROM (SELECT last_seen FROM incidents WHERE NOT is_open ORDER BY last_seen LIMIT ?)";
    let Some(until) = transaction.query_row(sql, [ROWS_AT_A_TIME], |row| row.get::<_, Option<i64>>(0))? else {
        return Ok(false);
    };
    for sql in [
        "DELETE FROM incidents WHERE NOT is_open AND last_seen <= ?1",
        "DELETE FROM remarks WHERE time <= ?1",
        "DELETE FROM stretches WHERE end <= ?1",
        "INSERT OR REPLACE INTO horizon VALUES (0, ?1)",
    ] {
        transaction.execute(sql, [until])?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests;
