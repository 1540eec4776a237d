//! Searching the history, for the pages and the API.

use jiff::Timestamp;
use jiff::civil::Date;
use railcheck_model::Verdict;
use railcheck_store::{Filter, RunSummary};

use crate::console::Console;
use crate::problem::Problem;
use crate::values::Values;

const PAGE_LENGTH: u32 = 25;
const LONGEST_PAGE: u32 = 1000;

/// A tab of the history.
pub(crate) struct RunType {
    /// The value of the filter `type`. It is empty for all runs.
    pub id: &'static str,
    pub title: &'static str,
    /// How the commands of its runs start.
    commands: &'static [&'static str],
}

pub(crate) const TYPES: [RunType; 5] = [
    RunType { id: "", title: "All", commands: &[] },
    RunType { id: "diagnostics", title: "Diagnostics", commands: &["diagnose", "check", "fabric"] },
    RunType { id: "tests", title: "Network tests", commands: &["test "] },
    RunType { id: "explain", title: "Explained and compared", commands: &["explain", "compare"] },
    RunType { id: "jobs", title: "Jobs", commands: &["job", "profile", "trial"] },
];

pub(crate) struct Listing {
    pub runs: Vec<RunSummary>,
    pub total: u32,
    /// Counted from 1.
    pub page: u32,
    pub pages: u32,
}

impl Console {
    pub(crate) fn list(&self, query: &Values) -> Result<Listing, Problem> {
        let wrong = |name: &str, right: &str| Problem::in_field(name, format!("'{}' is not {right}", query.get(name)));
        let number = |name: &str, default: u32| match query.given(name) {
            Some(text) => {
                text.parse().ok().filter(|number| *number > 0).ok_or_else(|| wrong(name, "a whole number from 1 up"))
            }
            None => Ok(default),
        };
        let page = number("page", 1)?;
        let length = number("limit", PAGE_LENGTH)?.min(LONGEST_PAGE);
        let Some(run_type) = TYPES.iter().find(|run_type| run_type.id == query.get("type")) else {
            let ids: Vec<&str> = TYPES.iter().map(|run_type| run_type.id).filter(|id| !id.is_empty()).collect();
            return Err(wrong("type", &format!("one of {}", ids.join(", "))));
        };
        let verdict = query.given("verdict").map(str::parse::<Verdict>).transpose();
        let filter = Filter {
            commands: run_type.commands,
            cluster: query.given("cluster"),
            verdict: verdict.map_err(|_| wrong("verdict", "good, fair, bad or unknown"))?,
            words: query.get("search"),
            span: span(query.given("since"), query.given("until"))?,
        };
        let (runs, total) =
            self.engine.with_history(|history| history.search(&filter, (page - 1).saturating_mul(length), length))?;
        Ok(Listing { runs, total, page, pages: total.div_ceil(length).max(1) })
    }
}

/// An end that is only a date includes that day.
fn span(since: Option<&str>, until: Option<&str>) -> Result<Option<[Timestamp; 2]>, Problem> {
    const LONG_AGO: &str = "2000-01-01";
    if since.or(until).is_none() {
        return Ok(None);
    }
    let next_day = |text: &str| Some(Date::strptime("%F", text).ok()?.tomorrow().ok()?.to_string());
    let until = until.map(|text| next_day(text).unwrap_or_else(|| text.to_owned()));
    let span = railcheck_options::time_span(since.unwrap_or(LONG_AGO), until.as_deref(), Timestamp::now());
    span.map(Some).map_err(|reason| Problem::invalid(reason.replace("--", "")))
}
