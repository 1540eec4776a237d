//! Benchmarks. Each runs railcheck and a peer in turn, several times, on the same lab.

mod check;
mod console;
mod explain;
mod fabric;
mod jobs;
mod mpi;
mod rdma;
mod scale;
mod tcp;
mod watch;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use railcheck_model::stats;

type Benchmark = fn(&Path) -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("tcp", tcp::beside_iperf3_and_sockperf),
    ("rdma", rdma::beside_perftest),
    ("loop", rdma::post_and_poll),
    ("instructions", rdma::instructions),
    ("diagnose", scale::diagnose),
    ("rails", scale::rails),
    ("console", console::pages),
    ("explain", explain::logs),
    ("check", check::saved_node),
    ("mpi", mpi::beside_osu),
    ("fabric", fabric::beside_the_tools),
    ("agents", scale::agents),
    ("relays", scale::relays),
    ("mesh", scale::mesh),
    ("blame", scale::blame),
    ("jobs", jobs::planted_faults),
    ("job-cost", jobs::cost),
    ("watch-faults", watch::passing_faults),
    ("watch-quiet", watch::healthy_under_load),
    ("watch-cost", watch::cost),
    ("watch-scale", watch::many_nodes),
    ("watch-week", watch::week),
];
const REPEATS: usize = 5;

pub(crate) fn run(only: Option<&str>) -> Result<()> {
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    ensure!(only.is_none_or(|name| names.contains(&name)), "the benchmarks are: {}", names.join(", "));
    crate::packages::install()?;
    let binary: PathBuf = crate::build("dist")?;
    println!("| Work | railcheck | Peer | Ratio |\n|---|---|---|---|");
    BENCHMARKS
        .iter()
        .filter(|(name, _)| only.is_none_or(|only| only == *name))
        .try_for_each(|(_, benchmark)| benchmark(&binary))
}

fn peak_memory(command: &Command) -> Result<String> {
    let output =
        Command::new("time").args(["-f", "%M"]).arg(command.get_program()).args(command.get_args()).output()?;
    let kibibytes: f64 = String::from_utf8_lossy(&output.stderr)
        .lines()
        .last()
        .unwrap_or_default()
        .parse()
        .context("reading the peak memory")?;
    Ok(format!("{:.0} MB", kibibytes * 1024.0 / 1e6))
}

/// The median, and it with the range in words.
fn describe(values: Vec<f64>, show: impl Fn(f64) -> String) -> Result<(f64, String)> {
    let (median, (low, high)) = stats::median(values.clone()).zip(stats::range(values)).context("no runs")?;
    Ok((median, format!("{} ({} to {})", show(median), show(low), show(high))))
}

/// A row for what has no peer.
fn alone(work: &str, show: impl Fn(f64) -> String, mut ours: impl FnMut() -> Result<f64>) -> Result<()> {
    println!("| {work} | {} | | |", describe((0..REPEATS).map(|_| ours()).collect::<Result<_>>()?, show)?.1);
    Ok(())
}

fn compare(work: &str, show: impl Fn(f64) -> String, peer: &str, runs: impl Iterator<Item = (f64, f64)>) -> Result<()> {
    let (ours, theirs) = runs.unzip();
    let (ours, theirs) = (describe(ours, &show)?, describe(theirs, &show)?);
    println!("| {work} | {} | {peer}: {} | {:.3} |", ours.1, theirs.1, ours.0 / theirs.0);
    Ok(())
}

/// The first point of a test from n1 to n2 alone.
fn first_point(lab: &railcheck_lab::Lab, binary: &Path, test: &str, field: &str) -> Result<f64> {
    let flags = format!("test {test} --clients n1 --servers n2 --force --no-store --fail-on never --format json");
    let report: serde_json::Value =
        serde_json::from_str(&railcheck_lab::output_of(lab.command(binary).args(flags.split(' ')))?)?;
    report["series"][0]["points"][0][field].as_f64().with_context(|| format!("no figure in {report}"))
}

fn rate(bits: f64) -> String {
    railcheck_model::BitRate(bits).to_string()
}

fn time(seconds: f64) -> String {
    railcheck_model::Seconds(seconds).to_string()
}

/// Prints one row: each side's median and range, and the ratio of the medians.
fn side_by_side(
    work: &str,
    show: impl Fn(f64) -> String,
    mut ours: impl FnMut() -> Result<f64>,
    (peer, mut theirs): (&str, impl FnMut() -> Result<f64>),
) -> Result<()> {
    let runs: Vec<(f64, f64)> = (0..REPEATS).map(|_| Ok((ours()?, theirs()?))).collect::<Result<_>>()?;
    compare(work, show, peer, runs.into_iter())
}
