//! What the history has of one node. It goes by its name without a user or a domain.

use jiff::Timestamp;
use railcheck_model::hostlist::short_name;
use railcheck_model::*;
use rusqlite::{OptionalExtension, Row, params};
use serde::de::DeserializeOwned;

use crate::index::{AUDITED, DIAGNOSED};
use crate::{History, StoreError};

/// ?1 is a JSON list of the foreign clusters: those whose nodes are other machines, whatever their names.
pub(crate) const NOT_FOREIGN: &str = "ifnull(cluster, '') NOT IN (SELECT value FROM json_each(?1))";

pub(crate) fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

pub(crate) fn time(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_millisecond(row.get(column)?).unwrap_or_default())
}

impl History {
    pub fn nodes_of_run(&self, id: &str) -> Result<Vec<String>, StoreError> {
        let mut query = self.connection.prepare("SELECT nodes FROM run_nodes WHERE run = ?")?;
        let lists: Vec<String> = query.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(lists.iter().flat_map(|list| hostlist::expand(list).unwrap_or_default()).collect())
    }

    /// The newest first.
    pub fn runs_of_node(&self, node: &str, foreign: &[&str], limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        let mut query = self.connection.prepare(&format!(
            "SELECT id, nodes, run_nodes.verdict, rules FROM runs INDEXED BY listing CROSS JOIN run_nodes ON run = id
             WHERE {NOT_FOREIGN} ORDER BY number DESC"
        ))?;
        let (mut rows, mut runs) = (query.query([serde_json::to_string(foreign)?])?, Vec::new());
        while let Some(row) = rows.next()?.filter(|_| runs.len() < limit as usize) {
            if position_in(text(row, 1)?, short_name(node)).is_some() {
                let rules = text(row, 3)?.split_whitespace().map(str::to_owned).collect();
                let node = Some(NodeVerdict { verdict: text(row, 2)?.parse().unwrap_or(Verdict::Unknown), rules });
                runs.push(RunSummary { node, ..self.summary(text(row, 0)?)? });
            }
        }
        Ok(runs)
    }

    /// The newest first.
    pub fn figures_of_node(&self, node: &str, foreign: &[&str], limit: u32) -> Result<Vec<OwnFigure>, StoreError> {
        let mut query = self.connection.prepare(&format!(
            "SELECT id, started_ms, nodes, run_figures.rowid FROM runs INDEXED BY listing
             CROSS JOIN run_figures INDEXED BY figures_of_run ON run = id WHERE {NOT_FOREIGN} ORDER BY number DESC"
        ))?;
        let mut one = self
            .connection
            .prepare("SELECT headline, substr(figures, 1 + 4 * ?, 4) FROM run_figures WHERE rowid = ?")?;
        let (mut rows, mut figures) = (query.query([serde_json::to_string(foreign)?])?, Vec::new());
        while let Some(row) = rows.next()?.filter(|_| figures.len() < limit as usize) {
            let Some(place) = position_in(text(row, 2)?, short_name(node)) else { continue };
            let (headline, bytes): (String, [u8; 4]) =
                one.query_row([place as i64, row.get(3)?], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let (value, all_nodes) = (f32::from_le_bytes(bytes).into(), serde_json::from_str(&headline)?);
            figures.push(OwnFigure { run: row.get(0)?, time: time(row, 1)?, value, all_nodes });
        }
        Ok(figures)
    }

    /// Of the latest audit, and of the latest `diagnose`.
    pub fn facts_of_node(&self, node: &str, foreign: &[&str]) -> Result<[Option<Dated<NodeFacts>>; 2], StoreError> {
        let (audited, diagnosed) = (self.fact(node, foreign, AUDITED)?, self.fact(node, foreign, DIAGNOSED)?);
        Ok([audited.into_iter().chain(diagnosed.clone()).max_by_key(|facts| facts.time), diagnosed])
    }

    /// Those of the latest run that had this rule's.
    pub fn findings_of_node(
        &self,
        node: &str,
        foreign: &[&str],
        rule: &str,
    ) -> Result<Option<Dated<Vec<Finding>>>, StoreError> {
        self.fact(node, foreign, rule)
    }

    fn fact<T: DeserializeOwned>(
        &self,
        node: &str,
        foreign: &[&str],
        topic: &str,
    ) -> Result<Option<Dated<T>>, StoreError> {
        let sql = format!(
            "SELECT run, started_ms, document FROM node_facts
             WHERE {NOT_FOREIGN} AND node = ?2 AND topic = ?3 ORDER BY started_ms DESC"
        );
        let read = |row: &Row| Ok((row.get(0)?, time(row, 1)?, row.get::<_, String>(2)?));
        let found = self
            .connection
            .query_row(&sql, params![serde_json::to_string(foreign)?, short_name(node), topic], read)
            .optional()?;
        found
            .map(|(run, time, document)| Ok(Dated { run, time, content: serde_json::from_str(&document)? }))
            .transpose()
    }
}
