//! The console's pages, with 10,000 stored runs of 4,096 nodes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use railcheck_lab::{Lab, output_of, wait_until};

use super::scale::simulator;
use super::{alone, time};

const RUNS: u32 = 10_000;
/// The older runs repeat these, without their evidence, which no page here reads.
const WHOLE_RUNS: u32 = 25;
const PAGES: [(&str, &str); 7] = [
    ("The front page", "/?"),
    ("A node's page", "/nodes/n2000?"),
    ("The page of a node that no run had", "/nodes/n4095?"),
    ("Over time", "/trends?"),
    ("The history's first page", "/history?"),
    ("The last page of a search for a node", "/history?search=n2000&page=400&"),
    ("A search for a node and a rule", "/history?search=n2000+slow-node&"),
];

fn add_older_copies(history: &Path) -> Result<()> {
    let copies = RUNS / WHOLE_RUNS - 1;
    let listed = "command, target, verdict, summary, interrupted, cluster, headlines";
    Ok(rusqlite::Connection::open(history)?.execute_batch(&format!(
        "BEGIN;
         CREATE TEMP TABLE copies AS WITH RECURSIVE counts (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counts WHERE n < {copies})
             SELECT n, number - n * {WHOLE_RUNS} AS place, id AS old, lower(hex(randomblob(5))) AS new FROM counts, runs ORDER BY place;
         INSERT INTO runs (number, id, started_ms, request, report, evidence, {listed})
             SELECT place, new, started_ms - n * {WHOLE_RUNS} * 86400000 / 8, request, '', '', {listed} FROM copies CROSS JOIN runs ON id = old;
         INSERT INTO run_details SELECT new, nodes, terms, settings, failure, form FROM copies CROSS JOIN run_details ON run = old;
         INSERT INTO run_nodes SELECT new, nodes, verdict, rules, checks FROM copies CROSS JOIN run_nodes ON run = old;
         INSERT INTO run_figures SELECT new, nodes, headline, figures FROM copies CROSS JOIN run_figures ON run = old;
         COMMIT"
    ))?)
}

pub(super) fn pages(binary: &Path) -> Result<()> {
    let mut lab = Lab::with_hosts(0)?;
    let state = lab.folder().join("state");
    output_of(simulator(binary, ["history", "4096", &WHOLE_RUNS.to_string()])?.env("RAILCHECK_HOME", &state))?;
    std::fs::write(state.join("config.toml"), "[cluster.big]\nnodes = 'n[0000-4095]'\n")?;
    add_older_copies(&state.join("history.sqlite"))?;
    lab.spawn("serve", &format!("exec {} serve", binary.display()))?;
    let said = || std::fs::read_to_string(lab.folder().join("serve.log")).unwrap_or_default();
    wait_until(Duration::from_secs(10), || said().ends_with('\n'));
    let said = said();
    let (origin, token) = said.trim().split_once("/?").context("no address")?;
    for (work, page) in PAGES {
        let fetch = format!("curl -sf --noproxy '*' -o page -w '%{{time_total}}' '{origin}{page}{token}'");
        alone(work, time, || Ok(lab.sh(&fetch)?.parse()?))?;
    }
    Ok(())
}
