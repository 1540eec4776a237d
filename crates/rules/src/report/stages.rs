//! One line for each stage of a run.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::*;
use rustc_hash::FxHashMap;

use crate::analysis::platforms::gigabytes;
use crate::analysis::{Context, blame, mpi, series};
use crate::rule::Assessments;

/// A stage is good only if some rule passed it.
pub(super) fn results(context: &Context, assessments: &Assessments, findings: &[Finding]) -> Vec<StageResult> {
    let result = |&category: &Category| {
        let worst =
            findings.iter().filter(|finding| finding.category == Some(category)).map(|finding| finding.verdict).max();
        let summary = describe(context, category);
        let passed = (summary.is_some() && assessments.passed_in(category)).then_some(Verdict::Good);
        StageResult {
            category,
            verdict: worst.or(passed),
            summary: summary.unwrap_or_else(|| "nothing measured".to_owned()),
        }
    };
    context.evidence.categories.iter().map(result).collect()
}

fn describe(context: &Context, category: Category) -> Option<String> {
    let evidence = context.evidence;
    match category {
        Category::Configuration => configuration(evidence),
        Category::Reach => links(context, LinkTest::Reach),
        Category::Latency => links(context, LinkTest::Latency),
        Category::Bandwidth => links(context, LinkTest::Bandwidth),
        Category::Mpi => mpi(evidence),
        Category::Collective => collectives(context),
        Category::Fabric => fabric(evidence.fabric.as_deref()?),
        _ => inside_nodes(evidence, category),
    }
}

fn configuration(evidence: &Evidence) -> Option<String> {
    evidence.hosts.first()?;
    let mut text = counted(evidence.hosts.len(), "node");
    let platforms: BTreeSet<&str> =
        evidence.hosts.iter().filter(|host| host.kernel.is_some()).map(|host| host.platform()).collect();
    if let [platform] = Vec::from_iter(platforms)[..] {
        text += &format!(" ({platform})");
    }
    let active = evidence.ports().filter(|(_, port)| port.is_active()).count();
    text += &match evidence.ports().count() {
        0 => ", no RDMA port".to_owned(),
        all => format!(", {active} of {} active", counted(all, "RDMA port")),
    };
    let gpus: usize = evidence.hosts.iter().map(|host| host.gpus.len()).sum();
    if gpus > 0 {
        text += &format!(", {}", counted(gpus, "GPU"));
    }
    Some(text)
}

fn links(context: &Context, test: LinkTest) -> Option<String> {
    let kinds = Protocol::ALL.iter().flat_map(|protocol| Memory::ALL.iter().map(move |memory| (*protocol, *memory)));
    let parts: Vec<String> =
        kinds.filter_map(|(protocol, memory)| links_over(context, test, protocol, memory)).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn links_over(context: &Context, kind: LinkTest, protocol: Protocol, memory: Memory) -> Option<String> {
    let all = context
        .evidence
        .observations
        .links_in(memory)
        .filter(|test| test.metric == kind.into() && test.is_over(protocol));
    // Of a sweep, the size that is graded.
    let sizes = all.clone().map(|test| test.size);
    let size = if kind == LinkTest::Latency { sizes.min() } else { sizes.max() }?;
    let tests: Vec<OnPath> = all.filter(|test| test.size == size).collect();
    let figures = match kind {
        LinkTest::Reach => reach(&tests),
        LinkTest::Latency => latency(&tests)?,
        LinkTest::Bandwidth if context.evidence.model == Model::ManyToMany && memory == Memory::Host => {
            totals(context, protocol)?
        }
        LinkTest::Bandwidth => bandwidth(&tests)?,
    };
    if memory == Memory::Gpu {
        return Some(format!("in GPU memory {figures}"));
    }
    let first = tests[0];
    let operation =
        first.conditions.operation.filter(|_| kind != LinkTest::Reach).map(|operation| format!(" {operation}"));
    let manner = if first.is_loopback() {
        " loopback"
    } else if first.conditions.bidirectional {
        " both ways at once, each way"
    } else {
        ""
    };
    Some(format!("{}{}{manner} {figures}", protocol.title(), operation.unwrap_or_default()))
}

fn reach(tests: &[OnPath]) -> String {
    let mtu = tests.iter().filter_map(|test| test.detail(|details| details.path_mtu.or(details.mtu))).min();
    let mtu = mtu.map(|mtu| format!(", MTU {mtu}")).unwrap_or_default();
    format!("{} of {}{mtu}", tests.iter().filter(|test| test.worked()).count(), counted(tests.len(), "path"))
}

fn latency(tests: &[OnPath]) -> Option<String> {
    let tails = || tests.iter().filter_map(|test| test.detail(|details| details.tail));
    let median = Seconds(stats::median(tests.iter().filter_map(|test| Some(test.seconds()?.0)))?);
    let p99 = Seconds(stats::range(tails().map(|tail| tail.p99.0))?.1);
    let max = Seconds(stats::range(tails().map(|tail| tail.max.0))?.1);
    Some(format!("median {median}, p99 {p99}, max {max}"))
}

fn totals(context: &Context, protocol: Protocol) -> Option<String> {
    let rails = context.bandwidth.iter().filter(|rail| rail.rail.protocol == protocol);
    let total = |flows: &[blame::Flow]| {
        format!("{} in {}", BitRate(flows.iter().map(|flow| flow.rate).sum()), counted(flows.len(), "flow"))
    };
    let each: Vec<String> = rails.map(|rail| total(&rail.flows)).collect();
    (!each.is_empty()).then(|| format!("total {}", each.join(", ")))
}

/// In the median, each adapter's send and receive count as they do in blame, so that the retests of a slow node do not
/// move it. The lowest is that of the matrix: of each path, its best test counts.
fn bandwidth(tests: &[OnPath]) -> Option<String> {
    let mut sides: FxHashMap<(&Endpoint, End), Vec<f64>> = FxHashMap::default();
    let mut paths: FxHashMap<(&Endpoint, &Endpoint), f64> = FxHashMap::default();
    for test in tests {
        let Some(BitRate(rate)) = test.rate() else { continue };
        let best = paths.entry((test.from, test.to)).or_insert(rate);
        *best = rate.max(*best);
    }
    for ((from, to), rate) in &paths {
        for side in [(*from, End::From), (*to, End::To)] {
            sides.entry(side).or_default().push(*rate);
        }
    }
    let median = BitRate(stats::median(sides.into_values().filter_map(blame::level))?);
    let lowest = BitRate(paths.into_values().reduce(f64::min)?);
    let rounds: BTreeSet<u32> = tests.iter().map(|test| test.conditions.round).collect();
    Some(format!("median {median}, lowest {lowest}, {}", counted(rounds.len(), "round")))
}

fn fabric(fabric: &Fabric) -> Option<String> {
    let summary = super::fabric::summary(fabric, &[])?;
    let tiers = counted(summary.switches.iter().map(|switch| switch.tier).max().unwrap_or(0), "tier");
    let switches = if summary.switches.len() == 1 {
        "1 switch".to_owned()
    } else {
        format!("{} switches in {tiers}", summary.switches.len())
    };
    let ratio = summary.oversubscription.map(|ratio| {
        if ratio > 1.0 {
            format!(", oversubscribed up to {}:1", three_digits(ratio))
        } else {
            ", not oversubscribed".to_owned()
        }
    });
    Some(format!(
        "{switches}, {}, {}{}",
        counted(summary.adapters, "adapter"),
        counted(summary.cables, "cable"),
        ratio.unwrap_or_default()
    ))
}

fn collectives(context: &Context) -> Option<String> {
    let whole = context.collectives.as_ref()?.whole();
    let launch = whole.launch;
    let figure =
        whole.headline().filter(|_| launch.fault().is_none()).map(|reached| format!(": {}", reached.describe()));
    let ranks = counted(launch.ranks() as usize, "rank");
    let nodes = counted(launch.nodes.len(), "node");
    Some(format!("{}, {ranks} on {nodes}{}", launch.job.library.as_ref()?, figure.unwrap_or_default()))
}

/// Between nodes if the job had several.
fn mpi(evidence: &Evidence) -> Option<String> {
    let job = evidence.mpi.as_deref()?;
    let summary = mpi::summary(job);
    let is_across = job.spans_nodes() == Some(true);
    let tables = |metric: Metric| {
        let of_pairs =
            series::tables(evidence).filter(move |table| table.metric() == metric && table.job.mpi_pair.is_some());
        of_pairs.filter(|table| OnPath::of(table.first).is_some_and(|path| !path.is_loopback()) == is_across)
    };
    let latency = tables(Metric::Latency).find_map(|table| table.rows.first()?.seconds)?;
    let bandwidth =
        BitRate(stats::median(tables(Metric::Bandwidth).filter_map(|table| Some(table.rows.last()?.bits_per_s?.0)))?);
    let transports = if is_across { &summary.between_nodes } else { &summary.within_node };
    let transport = transports.first().map(|transport| format!(" over {transport}")).unwrap_or_default();
    Some(format!("{}{transport}: {latency}, {bandwidth}", summary.library.version.as_deref().unwrap_or("MPI")))
}

fn inside_nodes(evidence: &Evidence, category: Category) -> Option<String> {
    let mut tests: BTreeMap<(Metric, &str), Vec<f64>> = BTreeMap::new();
    for test in evidence.observations.iter().filter(|test| test.category() == category) {
        tests
            .entry((test.metric, &test.conditions.test))
            .or_default()
            .extend(test.rate().map(|rate| rate.0).or(test.flops()));
    }
    let describe = |((metric, name), rates): ((Metric, &str), Vec<f64>)| {
        let show = |rate: f64| if metric == Metric::Compute { flops_text(rate) } else { gigabytes(BitRate(rate)) };
        let lowest = show(rates.iter().copied().reduce(f64::min)?);
        let median = show(stats::median(rates)?);
        Some(if median == lowest { format!("{name} {median}") } else { format!("{name} {median} (lowest {lowest})") })
    };
    let parts: Vec<String> = tests.into_iter().filter_map(describe).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
