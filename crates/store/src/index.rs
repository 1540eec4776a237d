//! What is kept beside each run, so that searches and the pages of nodes never read its large documents.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::hostlist::short_name;
use railcheck_model::*;
use rusqlite::{Connection, TransactionBehavior, params};
use serde::Serialize;

use crate::{History, StoreError};

/// Topics of `node_facts`. The others are the ids of rules.
pub(crate) const AUDITED: &str = "(audited)";
pub(crate) const DIAGNOSED: &str = "(diagnosed)";

pub(crate) struct Indexer<'a> {
    pub connection: &'a Connection,
    pub request: &'a Request,
    pub evidence: &'a Evidence,
    pub report: &'a Report,
}

impl Indexer<'_> {
    pub(crate) fn write(&self) -> Result<(), StoreError> {
        let asked = if let Request::Cluster(cluster) = self.request { &cluster.nodes[..] } else { &[] };
        let verdicts = node_verdicts(asked, self.evidence, &self.report.judgement);
        self.write_details(&verdicts)?;
        self.write_nodes(verdicts)?;
        // A run that is under way is stored every few seconds.
        if self.is_live() && !self.report.interrupted {
            self.write_figures()?;
            self.write_facts()?;
        }
        Ok(())
    }

    /// A saved tree, a paste or a bundle may be of any age, so it says nothing of how a node is now.
    fn is_live(&self) -> bool {
        let is_of_nodes = matches!(self.request, Request::Cluster(cluster) if cluster.root.is_none());
        (is_of_nodes || matches!(self.request, Request::Fabric(_))) && self.evidence.purpose.has_stages()
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.report.judgement.findings.iter().chain(&self.report.judgement.silenced)
    }

    fn write_details(&self, verdicts: &BTreeMap<String, NodeVerdict>) -> Result<(), StoreError> {
        let terms = self.findings().flat_map(|finding| finding.subject.device.iter().chain([&finding.rule]));
        let terms: BTreeSet<&str> = terms.map(String::as_str).collect();
        self.connection.execute(
            "INSERT INTO run_details (run, nodes, terms, settings) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (run) DO UPDATE SET nodes = ?2, terms = ?3, settings = ?4",
            params![self.report.id, fold(verdicts.keys()), Vec::from_iter(terms).join(" "), self.report.settings],
        )?;
        Ok(())
    }

    /// A row for each set of nodes that fared alike.
    fn write_nodes(&self, verdicts: BTreeMap<String, NodeVerdict>) -> Result<(), StoreError> {
        let mut checks = match self.is_live() {
            true => {
                railcheck_rules::node_checks(self.evidence, &self.report.judgement, &verdicts, &self.suspect_pairs()?)
            }
            false => BTreeMap::new(),
        };
        let mut alike: BTreeMap<(NodeVerdict, Vec<CheckResult>), Vec<String>> = BTreeMap::new();
        for (node, verdict) in verdicts {
            alike.entry((verdict, checks.remove(&node).unwrap_or_default())).or_default().push(node);
        }
        // The fabric shows nodes that no request named.
        for (node, own) in checks {
            let verdict = own
                .iter()
                .filter(|result| !result.only_clears())
                .map(|result| result.verdict)
                .max()
                .unwrap_or(Verdict::Unknown);
            let rules = own.iter().flat_map(|result| result.rules.clone()).collect();
            alike.entry((NodeVerdict { verdict, rules }, own)).or_default().push(node);
        }
        self.connection.execute("DELETE FROM run_nodes WHERE run = ?", [&self.report.id])?;
        let mut insert = self.connection.prepare("INSERT INTO run_nodes VALUES (?, ?, ?, ?, ?)")?;
        for ((NodeVerdict { verdict, rules }, checks), nodes) in alike {
            let (rules, checks) = (Vec::from_iter(rules).join(" "), serde_json::to_string(&checks)?);
            insert.execute(params![self.report.id, fold(&nodes), verdict.name(), rules, checks])?;
        }
        Ok(())
    }

    /// With those of this run.
    fn suspect_pairs(&self) -> Result<Vec<[String; 2]>, StoreError> {
        let mut insert = self.connection.prepare("INSERT OR IGNORE INTO suspect_pairs VALUES (?, ?)")?;
        for Finding { subject, .. } in self.findings().filter(|finding| finding.subject.cable.is_none()) {
            if let Some((node, peer)) = subject.node.as_ref().zip(subject.peer.as_ref()) {
                insert.execute([short_name(node), short_name(peer)])?;
            }
        }
        let mut query = self.connection.prepare("SELECT node, peer FROM suspect_pairs")?;
        Ok(query.query_map([], |row| Ok([row.get(0)?, row.get(1)?]))?.collect::<Result<_, _>>()?)
    }

    fn write_figures(&self) -> Result<(), StoreError> {
        self.connection.execute("DELETE FROM run_figures WHERE run = ?", [&self.report.id])?;
        let mut insert = self.connection.prepare("INSERT INTO run_figures VALUES (?, ?, ?, ?)")?;
        for NodeFigures { headline, values } in railcheck_rules::node_figures(self.evidence) {
            let nodes = fold(values.keys());
            let in_order = hostlist::expand(&nodes).unwrap_or_default();
            let bytes: Vec<u8> = in_order.iter().flat_map(|node| (values[node] as f32).to_le_bytes()).collect();
            insert.execute(params![self.report.id, nodes, serde_json::to_string(&headline)?, bytes])?;
        }
        Ok(())
    }

    fn write_facts(&self) -> Result<(), StoreError> {
        let topic = if self.evidence.purpose == Purpose::Diagnose { DIAGNOSED } else { AUDITED };
        for (node, facts) in railcheck_rules::node_facts(self.evidence, &self.report.judgement.findings) {
            self.write_fact(node, topic, &facts)?;
        }
        let mut own: BTreeMap<(&String, &String), Vec<&Finding>> = BTreeMap::new();
        for finding in self.findings() {
            for node in finding.subject.node.iter().chain(&finding.subject.peer) {
                own.entry((node, &finding.rule)).or_default().push(finding);
            }
        }
        own.iter().try_for_each(|((node, rule), findings)| self.write_fact(node, rule, findings))
    }

    /// Only the latest of each topic is kept.
    fn write_fact(&self, node: &str, topic: &str, content: &impl Serialize) -> Result<(), StoreError> {
        let cluster = if let Request::Cluster(request) = self.request { request.cluster.as_deref() } else { None };
        let mut upsert = self.connection.prepare_cached(
            "INSERT INTO node_facts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (node, cluster, topic)
             DO UPDATE SET run = ?4, started_ms = ?5, document = ?6 WHERE started_ms <= ?5",
        )?;
        let (time, document) = (self.report.started.as_millisecond(), serde_json::to_string(content)?);
        upsert.execute(params![
            short_name(node),
            cluster.unwrap_or_default(),
            topic,
            self.report.id,
            time,
            document
        ])?;
        Ok(())
    }
}

/// A name from a paste may be anything, and would spoil the list.
fn fold<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    hostlist::fold(names.into_iter().filter(|name| hostlist::is_name(name)))
}

impl History {
    /// Those that earlier releases stored. It is done when it is first needed, since it reads each of them.
    pub fn index_old_runs(&mut self) -> Result<(), StoreError> {
        let sql = "SELECT id FROM runs INDEXED BY listing WHERE id NOT IN (SELECT run FROM run_details)";
        let ids: Vec<String> =
            self.connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        // Other commands get the lock in between.
        for ids in ids.chunks(16) {
            let mut runs = Vec::new();
            for id in ids {
                let report = Report::from_json(&self.document("SELECT report FROM runs WHERE id = ?", id)?)?;
                runs.push((self.request(id)?, self.evidence(id)?, report));
            }
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (request, evidence, report) in &runs {
                Indexer { connection: &transaction, request, evidence, report }.write()?;
            }
            transaction.commit()?;
        }
        Ok(())
    }
}
