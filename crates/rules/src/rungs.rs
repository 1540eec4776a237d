//! One line for each rung of the ladder.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::{BitRate, Finding, Measurement, Protocol, Rung, RungResult, Seconds, Verdict, counted, stats};

use crate::analysis::Context;
use crate::verdict;

pub(crate) fn results(context: &Context, findings: &[Finding]) -> Vec<RungResult> {
    let result = |rung: &Rung| {
        let own = verdict::overall(findings.iter().filter(|finding| finding.rung == Some(*rung)));
        let summary = describe(context, *rung);
        let verdict = (summary.is_some() || own != Verdict::Good).then_some(own);
        RungResult { rung: *rung, verdict, summary: summary.unwrap_or_else(|| "nothing measured".to_owned()) }
    };
    context.evidence.rungs.iter().map(result).collect()
}

fn describe(context: &Context, rung: Rung) -> Option<String> {
    let evidence = context.evidence;
    if rung == Rung::Configuration {
        let (all, active) = (evidence.ports().count(), evidence.ports().filter(|(_, port)| port.is_active()).count());
        let ports = if all == 0 {
            "no RDMA port".to_owned()
        } else {
            format!("{active} of {} active", counted(all, "RDMA port"))
        };
        let gpus = Some(evidence.hosts.iter().map(|host| host.gpus.len()).sum()).filter(|count| *count > 0);
        let gpus = gpus.map(|count| format!(", {}", counted(count, "GPU"))).unwrap_or_default();
        let platforms: BTreeSet<&str> =
            evidence.hosts.iter().filter(|host| host.kernel.is_some()).map(|host| host.platform()).collect();
        let platform = platforms
            .first()
            .filter(|_| platforms.len() == 1)
            .map(|platform| format!(" ({platform})"))
            .unwrap_or_default();
        return (!evidence.hosts.is_empty())
            .then(|| format!("{}{platform}, {ports}{gpus}", counted(evidence.hosts.len(), "node")));
    }
    let describe_protocol = |protocol: Protocol| {
        let tests: Vec<&Measurement> = evidence.measured(rung).filter(|test| test.protocol == protocol).collect();
        let first = tests.first()?;
        let figures = match rung {
            Rung::Latency => latency(&tests)?,
            Rung::Bandwidth => bandwidth(&tests)?,
            _ => reach(&tests),
        };
        let operation = first.operation.filter(|_| rung != Rung::Reach).map(|operation| format!(" {operation}"));
        let place = if first.is_loopback() { " loopback" } else { "" };
        Some(format!("{}{}{place} {figures}", protocol.title(), operation.unwrap_or_default()))
    };
    let parts: Vec<String> = [Protocol::Rdma, Protocol::Tcp].into_iter().filter_map(describe_protocol).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn reach(tests: &[&Measurement]) -> String {
    let readings = || tests.iter().filter_map(|test| test.reading());
    let mtu = readings()
        .filter_map(|reading| if tests[0].protocol == Protocol::Tcp { reading.path_mtu } else { reading.mtu });
    let mtu = mtu.min().map(|mtu| format!(", MTU {mtu}")).unwrap_or_default();
    format!("{} of {}{mtu}", readings().count(), counted(tests.len(), "path"))
}

fn latency(tests: &[&Measurement]) -> Option<String> {
    let all = || tests.iter().filter_map(|test| test.reading()?.latency);
    let median = Seconds(stats::median(all().map(|latency| latency.median.0))?);
    let p99 = Seconds(stats::range(all().map(|latency| latency.p99.0))?.1);
    let max = Seconds(stats::range(all().map(|latency| latency.max.0))?.1);
    Some(format!("median {median}, p99 {p99}, max {max}"))
}

/// Each adapter counts with its best send and its best receive, so a slow partner does not drag it down.
fn bandwidth(tests: &[&Measurement]) -> Option<String> {
    let mut best = BTreeMap::new();
    for (test, rate) in tests.iter().filter_map(|test| Some((test, test.reading()?.rate?.0))) {
        for side in [(&test.from, "send"), (&test.to, "receive")] {
            best.entry(side).and_modify(|best: &mut f64| *best = best.max(rate)).or_insert(rate);
        }
    }
    let (median, lowest) =
        (BitRate(stats::median(best.values().copied())?), BitRate(stats::range(best.values().copied())?.0));
    let rounds = counted(tests.iter().map(|test| test.round).collect::<BTreeSet<u32>>().len(), "round");
    Some(format!("median {median}, lowest {lowest}, {rounds}"))
}
