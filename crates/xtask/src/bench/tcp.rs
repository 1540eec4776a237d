//! The TCP engine against iperf3 and sockperf, from n1 to n2.

use std::path::Path;

use anyhow::{Context, Result};
use railcheck_lab::Lab;
use serde_json::Value;

use super::{REPEATS, compare, first_point, rate, side_by_side, time};

const SECONDS: f64 = 2.0;
/// As long as railcheck's own.
const WARM_UP: f64 = SECONDS / 4.0;

const IPERF3_MODES: [&str; 3] = ["", "-Z", "-Z -l 1M"];

/// Seconds that all cores have been busy, for any process or for the kernel.
fn busy_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(str::parse).collect::<Result<_, _>>()?;
    Ok((ticks.iter().sum::<f64>() - ticks[3] - ticks[4]) / 100.0)
}

/// The rate, and the CPU seconds for each GB. Both sides' figures include their ssh logins.
fn with_cost(measure: impl Fn() -> Result<f64>) -> Result<[f64; 2]> {
    let (before, bits) = (busy_seconds()?, measure()?);
    Ok([bits, (busy_seconds()? - before) / (bits / 8e9 * (SECONDS + WARM_UP))])
}

/// Debian 13's iperf3, which has a thread for each stream, with the libraries that it was built for.
fn threaded_iperf3() -> Result<String> {
    let packages = "iperf3 libiperf0 libc6 libssl3t64 libsctp1 libzstd1 zlib1g";
    let root = railcheck_lab::debian_13_packages("iperf3", packages)?.join("usr");
    let (root, machine) = (root.display(), std::env::consts::ARCH);
    let libraries = format!("{root}/lib/{machine}-linux-gnu");
    Ok(format!("{libraries}/ld-linux-*.so.? --library-path {libraries} {root}/bin/iperf3"))
}

pub(super) fn beside_iperf3_and_sockperf(binary: &Path) -> Result<()> {
    let mut lab = Lab::with_hosts(2)?;
    let program = threaded_iperf3()?;
    lab.spawn("iperf3", &format!("exec ip netns exec n2 {program} --server"))?;
    let ours = |streams: u32| {
        first_point(
            &lab,
            binary,
            &format!("bandwidth --protocol tcp --qp {streams} --duration {SECONDS}s"),
            "bits_per_s",
        )
    };
    // Its warm-up is a whole number of seconds, so its cost is scaled to railcheck's.
    let iperf3 = |options: &str| {
        let report: Value = serde_json::from_str(
            &lab.on("n1", &format!("{program} -c n2 --json --omit 1 --time {SECONDS} {options}"))?,
        )?;
        report["end"]["sum_received"]["bits_per_second"].as_f64().context("iperf3 gave no figure")
    };
    ours(1)?;
    for streams in [1, 4] {
        let theirs = |mode: &str| {
            with_cost(|| iperf3(&format!("-P {streams} {mode}")))
                .map(|[bits, cost]| [bits, cost * (SECONDS + WARM_UP) / (SECONDS + 1.0)])
        };
        // Of each figure, the best that any of its modes gives.
        let best = || {
            let runs: Vec<[f64; 2]> = IPERF3_MODES.into_iter().map(theirs).collect::<Result<_>>()?;
            runs.into_iter().reduce(|a, b| [a[0].max(b[0]), a[1].min(b[1])]).context("no runs")
        };
        let runs: Vec<[[f64; 2]; 2]> =
            (0..REPEATS).map(|_| Ok([with_cost(|| ours(streams))?, best()?])).collect::<Result<_>>()?;
        let work = format!("TCP, unshaped, --qp {streams}");
        compare(&work, rate, "iperf3", runs.iter().map(|[own, peer]| (own[0], peer[0])))?;
        compare("Its CPU time for a GB", time, "iperf3", runs.iter().map(|[own, peer]| (own[1], peer[1])))?;
    }
    for (peer, mode) in [("sockperf", ""), ("sockperf, polling at both ends", "--nonblocked")] {
        // A polling server would take a core from railcheck, so it runs only for its own test.
        let sockperf = || {
            let output = lab.sh(&format!(
                "ip netns exec n2 sockperf server --tcp -i 10.77.0.2 --uc-reuseaddr {mode} > /dev/null & sleep 0.5
                 ip netns exec n1 sockperf ping-pong --tcp -i 10.77.0.2 -t 1 -m 14 {mode}; kill $!"
            ))?;
            let median = output
                .lines()
                .find(|line| line.contains("percentile 50.000"))
                .and_then(|line| line.split_whitespace().next_back());
            Ok(median.with_context(|| format!("no median in {output}"))?.parse::<f64>()? * 1e-6)
        };
        side_by_side(
            "TCP latency, 14 B",
            time,
            || first_point(&lab, binary, "latency --protocol tcp --size 14 --duration 1s", "seconds"),
            (peer, sockperf),
        )?;
    }
    (1..=2).try_for_each(|node| lab.shape(node, "200mbit"))?;
    side_by_side("TCP, 200 Mbit/s link", rate, || ours(1), ("iperf3", || iperf3("")))
}
