//! What the probes of `watch` point to.

use crate::analysis::culprits::{Culprit, culprits_of_outcomes};
use crate::catalogue::prelude::*;

/// A path's ends, and what is wrong with it.
pub(crate) type Sample<'a> = (&'a Endpoint, &'a Endpoint, PathFault);

pub(crate) fn probe_culprits<'a>(context: &Context<'a>, wanted: PathTrouble) -> Vec<Culprit<Sample<'a>>> {
    let mut all = Vec::new();
    for symptom in &context.evidence.symptoms {
        if let Symptom::Probes { trouble, rail, paths } = symptom
            && *trouble == wanted
        {
            let outcome = |path: &ProbedPath| {
                (path.from, path.to, path.fault.map(|fault| (&rail.members[path.from], &rail.members[path.to], fault)))
            };
            all.extend(culprits_of_outcomes(rail, paths.iter().map(outcome).collect(), false));
        }
    }
    all
}

/// Four nodes, of which these paths have the trouble.
#[cfg(test)]
pub(crate) fn watched_paths(trouble: PathTrouble, is_faulty: fn(usize, usize) -> bool) -> Evidence {
    let rail = cluster(4).done().rails.remove(0);
    let pairs = (0..16).map(|pair| (pair / 4, pair % 4)).filter(|(from, to)| from != to);
    let fault = PathFault { observed: 0.05, usual: 0.001 };
    let paths = pairs.map(|(from, to)| ProbedPath { from, to, fault: is_faulty(from, to).then_some(fault) }).collect();
    Evidence { symptoms: vec![Symptom::Probes { trouble, rail, paths }], ..Evidence::new(Purpose::Watch) }
}
