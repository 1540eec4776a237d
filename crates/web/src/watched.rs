//! Questions to the store of `watch`, for the pages and the API.

use railcheck_model::{Incident, Trace, WatchRecord, hostlist};

use crate::console::Console;
use crate::problem::Problem;
use crate::values::Values;

pub(crate) const USUAL_SINCE: &str = "24h";

impl Console {
    /// By `since`, `until` and `nodes`.
    pub(crate) fn watched(&self, query: &Values) -> Result<WatchRecord, Problem> {
        let span = railcheck_options::time_span(
            query.given("since").unwrap_or(USUAL_SINCE),
            query.given("until"),
            jiff::Timestamp::now(),
        );
        let span = span.map_err(|reason| Problem::invalid(reason.replace("--", "")))?;
        let nodes = query
            .given("nodes")
            .map(hostlist::expand)
            .transpose()
            .map_err(|error| Problem::in_field("nodes", error.to_string()))?;
        Ok(self.engine.watch_record(&nodes.unwrap_or_default(), span)?)
    }

    pub(crate) fn incident(&self, id: &str) -> Result<(Incident, Vec<Trace>), Problem> {
        self.engine.incident(id)?.ok_or_else(|| Problem::not_found(format!("no incident has the id '{id}'")))
    }
}
