//! The bandwidth engines against iperf3 and perftest: one stream or queue pair, from n1 to n2.

use std::path::Path;

use anyhow::{Context, Result};
use railcheck_lab::{Lab, output_of};
use railcheck_model::BitRate;
use serde_json::Value;

use super::side_by_side;

const SECONDS: u32 = 4;

fn show(rate: f64) -> String {
    BitRate(rate).to_string()
}

/// The first figure from n1 to n2.
fn railcheck(lab: &Lab, binary: &Path, protocol: &str) -> Result<f64> {
    let flags = format!(
        "test bandwidth --nodes n[1-2] --qp 1 --duration {SECONDS}s --force --no-store --fail-on never --format json"
    );
    let report: Value =
        serde_json::from_str(&output_of(lab.command(binary).args(flags.split(' ')).args(["--protocol", protocol]))?)?;
    report["series"][0]["points"][0]["bits_per_s"].as_f64().with_context(|| format!("no figure in {report}"))
}

pub(super) fn tcp(binary: &Path) -> Result<()> {
    let mut lab = Lab::with_hosts(2)?;
    lab.spawn("iperf3", "exec ip netns exec n2 iperf3 --server")?;
    let iperf3 = |options: &str| {
        let report: Value =
            serde_json::from_str(&lab.on("n1", &format!("iperf3 -c n2 --json --omit 1 --time {SECONDS} {options}"))?)?;
        report["end"]["sum_received"]["bits_per_second"].as_f64().context("iperf3 gave no figure")
    };
    let ours = || railcheck(&lab, binary, "tcp");
    side_by_side(
        "TCP, unshaped",
        show,
        ours,
        ("iperf3, the better of plain and -Z", || Ok(iperf3("")?.max(iperf3("-Z")?))),
    )?;
    (1..=2).try_for_each(|node| lab.shape(node, "200mbit"))?;
    side_by_side("TCP, 200 Mbit/s link", show, ours, ("iperf3", || iperf3("")))
}

pub(super) fn rdma(binary: &Path) -> Result<()> {
    let lab = Lab::with_guests(2)?;
    let perftest = |depth: u32| {
        // perftest leaves out a quarter of the time at each end. Its MB is 2^20 bytes.
        let tool = format!("ib_write_bw -x 1 -F -D {} -t {depth}", 2 * SECONDS);
        let wait = "until ssh n2 ss -Hltn | grep -q 18515; do sleep 0.2; done";
        let output = lab.sh(&format!("ssh n2 {tool} > /dev/null & {wait}; ssh n1 {tool} n2; wait"))?;
        let row = output.lines().find(|line| line.trim_start().starts_with("65536"));
        let figure = row.and_then(|row| row.split_whitespace().nth(3)?.parse::<f64>().ok());
        Ok(figure.with_context(|| format!("no figure in {output}"))? * 8.0 * 1_048_576.0)
    };
    let ours = || railcheck(&lab, binary, "rdma");
    side_by_side("RDMA write, unshaped Soft-RoCE", show, ours, ("ib_write_bw", || perftest(128)))?;
    (1..=2).try_for_each(|node| lab.shape_guest(node, "20mbit"))?;
    // At its default depth, one of perftest's completions would stand for seconds of this link's traffic.
    side_by_side("RDMA write, 20 Mbit/s link", show, ours, ("ib_write_bw -t 8", || perftest(8)))
}
