//! The latest result of each check on each node of a cluster.

use std::collections::{BTreeSet, HashMap};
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
    /// For each check by its number, the nodes that have no result of it yet.
    waiting: Vec<BTreeSet<usize>>,
}

impl Latest {
    fn offer(&mut self, check: usize, places: &[Range<usize>], standing: impl Fn() -> Standing) {
        let count = self.standings.len();
        self.waiting.resize_with(self.waiting.len().max(check + 1), || (0..count).collect());
        let (waiting, mut shared) = (&mut self.waiting[check], None);
        if waiting.is_empty() {
            return;
        }
        for range in places {
            for place in waiting.extract_if(range.clone(), |_| true) {
                self.standings[place].push(shared.get_or_insert_with(|| Arc::new(standing())).clone());
            }
        }
    }
}

/// Most rows have the same results, so each text is read once.
#[derive(Default)]
struct Results {
    known: HashMap<String, Vec<(usize, CheckResult)>>,
    numbers: HashMap<String, usize>,
}

impl Results {
    /// Each with its check's number.
    fn read(&mut self, document: &str) -> Result<&[(usize, CheckResult)], StoreError> {
        if !self.known.contains_key(document) {
            let numbered = |result: CheckResult| {
                let next = self.numbers.len();
                (*self.numbers.entry(result.check.clone()).or_insert(next), result)
            };
            let results = serde_json::from_str::<Vec<CheckResult>>(document)?.into_iter().map(numbered).collect();
            self.known.insert(document.to_owned(), results);
        }
        Ok(&self.known[document])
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
        let fresh = || Latest { standings: vec![Vec::new(); nodes.names().len()], waiting: Vec::new() };
        let (mut now, mut then, mut results) = (fresh(), fresh(), Results::default());
        let mut rows = query.query([serde_json::to_string(foreign)?])?;
        while let Some(row) = rows.next()? {
            let (run, time, places) = (text(row, 0)?, time(row, 1)?, nodes.places(text(row, 2)?));
            for (check, result) in results.read(text(row, 3)?)? {
                let standing = || Standing { result: result.clone(), run: run.to_owned(), time };
                now.offer(*check, &places, standing);
                if time <= earlier {
                    then.offer(*check, &places, standing);
                }
            }
        }
        let mut both = [now.standings, then.standings];
        both.iter_mut().flatten().for_each(|own| own.retain(|standing| !standing.result.only_clears()));
        Ok(both)
    }
}
