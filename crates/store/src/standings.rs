//! The latest result of each check on each node of a cluster.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use railcheck_model::{CheckResult, NodeIndex, Standing};

use crate::nodes::{NOT_FOREIGN, text, time};
use crate::{History, StoreError};

/// For each node of an index.
pub type Standings = Vec<Vec<Arc<Standing>>>;

/// It is given the newest runs first.
struct Latest {
    standings: Standings,
    /// For each text of results, 1 for the nodes that have had it. Most rows repeat one, and bytes are quick to search.
    texts: HashMap<String, Vec<u8>>,
    /// For each check, the nodes that have a result of it.
    checks: HashMap<String, Vec<bool>>,
}

impl Latest {
    fn new(nodes: usize) -> Self {
        Self { standings: vec![Vec::new(); nodes], texts: HashMap::new(), checks: HashMap::new() }
    }

    fn offer(&mut self, run: &str, time: Timestamp, places: &[Range<usize>], text: &str) -> Result<(), StoreError> {
        let count = self.standings.len();
        let seen = match self.texts.get_mut(text) {
            Some(seen) => seen,
            None => self.texts.entry(text.to_owned()).or_insert(vec![0; count]),
        };
        let mut fresh = Vec::new();
        for range in places {
            if seen[range.clone()].contains(&0) {
                fresh.extend(range.clone().filter(|place| seen[*place] == 0));
                seen[range.clone()].fill(1);
            }
        }
        if fresh.is_empty() {
            return Ok(());
        }
        for result in serde_json::from_str::<Vec<CheckResult>>(text)? {
            let has_result = self.checks.entry(result.name()).or_insert_with(|| vec![false; count]);
            let standing = Arc::new(Standing { result, run: run.to_owned(), time });
            for place in &fresh {
                if !std::mem::replace(&mut has_result[*place], true) && !standing.result.only_clears() {
                    self.standings[*place].push(standing.clone());
                }
            }
        }
        Ok(())
    }
}

impl History {
    /// As they are now, and as they were at an earlier time.
    pub fn standings(
        &self,
        nodes: &NodeIndex,
        foreign: &[&str],
        earlier: Timestamp,
    ) -> Result<[Standings; 2], StoreError> {
        let mut query = self.connection.prepare(&format!(
            "SELECT id, started_ms, nodes, checks FROM runs INDEXED BY listing CROSS JOIN run_nodes ON run = id
             WHERE {NOT_FOREIGN} ORDER BY number DESC"
        ))?;
        let [mut now, mut then] = [nodes.names().len(); 2].map(Latest::new);
        let mut rows = query.query([serde_json::to_string(foreign)?])?;
        while let Some(row) = rows.next()? {
            let (run, time, places) = (text(row, 0)?, time(row, 1)?, nodes.places(text(row, 2)?));
            now.offer(run, time, &places, text(row, 3)?)?;
            if time <= earlier {
                then.offer(run, time, &places, text(row, 3)?)?;
            }
        }
        Ok([now.standings, then.standings])
    }
}
