//! Rows of a pasted table of pairs that have no result.

use rustc_hash::FxHashSet;

use crate::analysis::culprits::{Culprit, culprits};
use crate::catalogue::prelude::*;

/// What the failed rows of each table point to. An empty cell is no failure where the other direction has a result,
/// as in a table that fills one triangle.
pub(crate) fn failed_rows<'a>(context: &'a Context) -> impl Iterator<Item = Culprit<OnPath<'a>>> {
    context.pair_tables.iter().flat_map(|table| {
        let is_empty = |row: OnPath| row.failure().is_some_and(|failure| failure.cause == Cause::NoResult);
        let mut unexplained: FxHashSet<(&Endpoint, &Endpoint)> =
            table.paths().filter(|row| is_empty(*row)).map(|row| (row.from, row.to)).collect();
        if !unexplained.is_empty() {
            for row in table.paths().filter(|row| row.worked()) {
                unexplained.remove(&(row.to, row.from));
            }
        }
        culprits(&table.rail, table.paths(), |row| {
            (!is_empty(row) || unexplained.contains(&(row.from, row.to))).then(|| row.worked())
        })
    })
}

/// A table does not say why a test failed, and an empty cell not even that it ran.
pub(crate) fn report_failed_rows(out: &mut Assessor, culprit: Culprit<OnPath>, remedy: &Remedy) {
    let Culprit { subject, sample, reasoning, .. } = culprit;
    let Some(failure) = sample.failure() else { return };
    let verdict = if failure.cause == Cause::NoResult { Verdict::Unknown } else { Verdict::Bad };
    out.report(verdict, Subject { device: None, ..subject }, remedy)
        .observed(format!("from {} to {}, {}", sample.from.node, sample.to.node, failure.detail))
        .expected("a result")
        .why(reasoning)
        .with("nodes", hostlist::fold([&sample.from.node, &sample.to.node]))
        .seen_in(&sample)
        .suspected();
}
