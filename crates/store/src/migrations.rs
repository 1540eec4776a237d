//! The file's format. A released step is never edited: a change is a new step at the end.

use rusqlite::{Connection, TransactionBehavior};

use crate::StoreError;

/// The index has all that a list of runs shows, so listing never reads the large documents.
pub(crate) const HISTORY: &[&str] = &["
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        started_ms INTEGER NOT NULL,
        command TEXT NOT NULL,
        target TEXT NOT NULL,
        verdict TEXT NOT NULL,
        summary TEXT NOT NULL,
        interrupted INTEGER NOT NULL,
        request TEXT NOT NULL,
        report TEXT NOT NULL,
        evidence TEXT NOT NULL
    );
", "
    ALTER TABLE runs ADD COLUMN cluster TEXT;
    ALTER TABLE runs ADD COLUMN headlines TEXT NOT NULL DEFAULT '[]';
    CREATE INDEX listing ON runs (number, id, started_ms, command, cluster, target, verdict, summary, interrupted, headlines);
", "
    -- New evidence holds observations, which a release that knows only version 2 would take for no results at all.
    -- Older rows stay as they are, and Evidence::from_json reads both.
", "
    -- A run may be of `watch`, whose request a release that knows only version 3 can't read.
    -- `nodes` is a host list, and `rules` has spaces between the ids.
    CREATE TABLE run_nodes (run TEXT NOT NULL, nodes TEXT NOT NULL, verdict TEXT NOT NULL, rules TEXT NOT NULL);
    CREATE INDEX nodes_of_run ON run_nodes (run);
    CREATE TRIGGER forget_nodes AFTER DELETE ON runs BEGIN DELETE FROM run_nodes WHERE run = old.id; END;
"];

pub(crate) fn apply(connection: &mut Connection, steps: &[&str]) -> Result<(), StoreError> {
    if version(connection, steps)? == steps.len() {
        return Ok(());
    }
    // The version is read again under the write lock, since another command may be migrating at this moment.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for step in &steps[version(&transaction, steps)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "user_version", steps.len() as u32)?;
    Ok(transaction.commit()?)
}

fn version(connection: &Connection, steps: &[&str]) -> Result<usize, StoreError> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if found > steps.len() { Err(StoreError::Newer { found, known: steps.len() }) } else { Ok(found) }
}
