//! The runs of one node. Each run has a row for each set of its nodes that fared alike.

use std::collections::BTreeMap;

use railcheck_model::{
    Evidence, Judgement, NodeVerdict, Report, Request, RunSummary, Verdict, hostlist, node_verdicts,
};
use rusqlite::{Connection, TransactionBehavior, params};

use crate::{History, StoreError};

/// A run without nodes gets one empty row, which marks it as indexed.
pub(crate) fn index(
    connection: &Connection,
    id: &str,
    request: &Request,
    evidence: &Evidence,
    judgement: &Judgement,
) -> Result<(), StoreError> {
    let asked = if let Request::Cluster(cluster) = request { &cluster.nodes[..] } else { &[] };
    let mut alike: BTreeMap<NodeVerdict, Vec<String>> = BTreeMap::new();
    for (node, verdict) in node_verdicts(asked, evidence, judgement) {
        alike.entry(verdict).or_default().push(node);
    }
    connection.execute("DELETE FROM run_nodes WHERE run = ?", [id])?;
    let mut insert = connection.prepare("INSERT INTO run_nodes VALUES (?, ?, ?, ?)")?;
    if alike.is_empty() {
        insert.execute([id, "", "", ""])?;
    }
    for (NodeVerdict { verdict, rules }, nodes) in alike {
        insert.execute(params![id, hostlist::fold(nodes), verdict.name(), Vec::from_iter(rules).join(" ")])?;
    }
    Ok(())
}

impl History {
    /// Those that earlier releases stored. It is done when it is first needed, since it reads each of them.
    fn index_old_runs(&mut self) -> Result<(), StoreError> {
        let sql = "SELECT id FROM runs INDEXED BY listing WHERE id NOT IN (SELECT run FROM run_nodes)";
        let ids: Vec<String> =
            self.connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        // Other commands get the lock in between.
        for ids in ids.chunks(64) {
            let mut runs = Vec::new();
            for id in ids {
                let report = Report::from_json(&self.document("SELECT report FROM runs WHERE id = ?", id)?)?;
                runs.push((id, self.request(id)?, self.evidence(id)?, report.judgement));
            }
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (id, request, evidence, judgement) in runs {
                index(&transaction, id, &request, &evidence, &judgement)?;
            }
            transaction.commit()?;
        }
        Ok(())
    }

    /// The newest first. The node goes by its name without a user or a domain.
    pub fn runs_of_node(&mut self, node: &str, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        self.index_old_runs()?;
        let sql = "SELECT id, nodes, run_nodes.verdict, rules FROM runs INDEXED BY listing JOIN run_nodes ON run = id ORDER BY number DESC";
        let mut query = self.connection.prepare(sql)?;
        let (mut rows, mut runs) = (query.query([])?, Vec::new());
        while let Some(row) = rows.next()?.filter(|_| runs.len() < limit as usize) {
            let [id, nodes, verdict, rules]: [String; 4] = [row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?];
            if hostlist::contains(&nodes, hostlist::short_name(node)) {
                let rules = rules.split_whitespace().map(str::to_owned).collect();
                let node = Some(NodeVerdict { verdict: verdict.parse().unwrap_or(Verdict::Unknown), rules });
                runs.push(RunSummary { node, ..self.summary(&id)? });
            }
        }
        Ok(runs)
    }
}
