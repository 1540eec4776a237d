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
    -- Each `nodes` is a folded host list. `rules` and `terms` have spaces between their words, and `checks` is JSON.
    CREATE TABLE run_details (
        run TEXT PRIMARY KEY, nodes TEXT NOT NULL, terms TEXT NOT NULL, settings TEXT, failure TEXT, form TEXT
    );
    CREATE TABLE run_nodes (
        run TEXT NOT NULL, nodes TEXT NOT NULL, verdict TEXT NOT NULL, rules TEXT NOT NULL, checks TEXT NOT NULL
    );
    CREATE INDEX nodes_of_run ON run_nodes (run);
    -- `figures` has a little-endian 32-bit float for each node, in the order of the list.
    CREATE TABLE run_figures (run TEXT NOT NULL, nodes TEXT NOT NULL, headline TEXT NOT NULL, figures BLOB NOT NULL);
    CREATE INDEX figures_of_run ON run_figures (run, nodes);
    CREATE TABLE node_facts (
        node TEXT NOT NULL, cluster TEXT NOT NULL, topic TEXT NOT NULL, run TEXT NOT NULL, started_ms INTEGER NOT NULL,
        document TEXT NOT NULL, PRIMARY KEY (node, cluster, topic)
    );
    CREATE INDEX facts_of_run ON node_facts (run);
    -- Each pair that a finding has named, by short names.
    CREATE TABLE suspect_pairs (node TEXT NOT NULL, peer TEXT NOT NULL, PRIMARY KEY (node, peer)) WITHOUT ROWID;
    CREATE TRIGGER forget_run AFTER DELETE ON runs BEGIN
        DELETE FROM run_details WHERE run = old.id;
        DELETE FROM run_nodes WHERE run = old.id;
        DELETE FROM run_figures WHERE run = old.id;
        DELETE FROM node_facts WHERE run = old.id;
    END;
    CREATE TABLE schedules (
        id TEXT PRIMARY KEY, kind TEXT NOT NULL, fields TEXT NOT NULL, at TEXT NOT NULL, days TEXT NOT NULL,
        next_ms INTEGER NOT NULL, last_run TEXT, last_problem TEXT, UNIQUE (kind, fields, at, days)
    );
", "
    -- New evidence is a BLOB, compressed by Zstandard. Older rows stay text.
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
