mod pasted;

use crate::analysis::bandwidth::{RailBandwidth, Standing};
use crate::analysis::blame::Flow;
use crate::analysis::collective::Extent;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_slowness;

pub(crate) const RULE: Rule = Rule {
    id: "bandwidth-low",
    title: "bandwidth is below expected",
    explanation: "Bandwidth is below 90% of what is expected (fair) or below 65% (bad). What is expected is the least \
        of the link's payload rate and every PCIe hop, at both ends. If most of a rail is low, no node is \
        blamed. A loopback test is fair at worst, and messages under 16 KiB are not graded. A pasted table \
        is graded by its plateau, and the finding names a slower link or slot that would carry just that. \
        Its last sizes must keep half of the plateau. A GPU collective is graded by its bus bandwidth at \
        large sizes: inside a node against what the platform is known to reach, and across nodes against its \
        adapters. With `--model mton` the totals of the side with less room are graded: in an incast, the \
        server's.",
    remedies: &[SHARED, NODE, TOGETHER, PASTED, COLLECTIVE, IN_NODE, GROUP],
    source: "Link rates and coding from rdma-core; packet overheads of 26 bytes for InfiniBand, 82 for RoCE v2, \
        90 for TCP and 24 for PCIe.",
    kind: Kind::Slowness,
    checks: "bandwidth",
    caused_by: &[
        &paths::slow_node::RULE,
        &paths::slow_pair::RULE,
        &pcie::pcie_link_narrow::RULE,
        &pcie::pcie_link_slow::RULE,
        &pcie::pcie_caps_link::RULE,
        &link::link_degraded::RULE,
        &nccl::nccl_on_sockets::RULE,
        &nccl::nccl_adapters_unused::RULE,
        &nccl::gdr_not_used::RULE,
        &mpi::mpi_on_tcp::RULE,
        &paths::fabric_oversubscribed::RULE,
    ],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const GROUP: Remedy = Remedy {
    when: "A measured collective",
    action: "See whether the links themselves are slow[[: `railcheck diagnose{target=nodes}{options}`]], with \
        `--gdr` if they have GPUs.",
};
const SHARED: Remedy = Remedy {
    when: "Most of the rail is low",
    action: "Look for a cause that the nodes share: the rate of their switch ports, an oversubscribed uplink, \
        other traffic, or the MTU. See whether two nodes alone do better: `railcheck test bandwidth{target=nodes}{options}`.",
};
const NODE: Remedy = Remedy {
    when: "Few nodes are low",
    action: "Read the error counters of {device} on {node}. Run `railcheck check{target=node}`.",
};
const TOGETHER: Remedy = Remedy {
    when: "Clients and servers",
    action: "See whether each node is fast on its own[[: `railcheck test bandwidth{target=nodes}{options}`]]. If \
        so, the switches lose or hold back packets under load: look at their buffers, and at PFC and ECN.",
};
const PASTED: Remedy = Remedy {
    when: "A pasted point-to-point result",
    action: "On both hosts, read the rate that the port trained to with `ibstat` and the slot with `lspci -vv`, \
        and explain those together with this result. `railcheck diagnose`, with `--nodes` naming the two \
        hosts, does all of it.",
};
const COLLECTIVE: Remedy = Remedy {
    when: "A pasted collective",
    action: "Run it again with `NCCL_DEBUG=INFO` and explain that log, to see the transport and GPUDirect. Then \
        find a slow node or adapter with [[`railcheck diagnose{target=nodes}{options}`||`railcheck diagnose` \
        on the job's nodes]].",
};

const IN_NODE: Remedy = Remedy {
    when: "A pasted collective inside one node",
    action: "Run it again with `NCCL_DEBUG=INFO`, and explain that log with the output of \
        `[[{if=nvidia}nvidia-smi nvlink -s||amd-smi xgmi]]`. On the node, `railcheck test gpu` finds a slow link.",
};

fn check(context: &Context, out: &mut Assessor) {
    report_slowness(context, out, Extent::Group, &GROUP);
    pass_collectives(context, out);
    pasted::check(context, out);
    let mut passed: Vec<&Standing> = Vec::new();
    for rail in &context.bandwidth {
        let mut low: Vec<&Standing> = rail.short_of_ceiling().filter(|standing| !standing.cpu_limited).collect();
        low.sort_by(|a, b| a.share().total_cmp(&b.share()));
        for standing in rail.standings.iter().filter(|standing| standing.share() >= context.grading.good) {
            out.pass(&rail.rail.members[standing.member]).assuming(rail.assumptions());
            passed.push(standing);
        }
        if let Some(totals) = &rail.totals {
            // Beside a member that fills its link, a slow one is `slow-node`.
            for standing in low.iter().filter(|_| !totals.has_full_member) {
                report_total(context, out, rail, totals.graded, standing);
            }
        } else if rail.rail.members.len() > 1 && 2 * low.len() > rail.standings.len() {
            report(context, out, rail, low[low.len() / 2], Some(&low));
        } else if low.is_empty() {
            check_paths(context, out, rail);
        } else {
            for standing in low {
                report(context, out, rail, standing, None);
            }
        }
    }
    if let Some(lowest) = passed.iter().min_by(|a, b| a.share().total_cmp(&b.share())) {
        out.note(format!(
            "{} reached {} or more, {} of what is expected: {}",
            counted(passed.len(), "adapter"),
            lowest.rate,
            percent(lowest.share()),
            lowest.limit.sum
        ));
    }
}

fn pass_collectives(context: &Context, out: &mut Assessor) {
    let Some(whole) = context.collectives.as_ref().map(|case| case.whole()).filter(|whole| !whole.is_faulty()) else {
        return;
    };
    for reached in &whole.operations {
        match reached.share().zip(reached.limit.as_ref()) {
            Some((share, limit)) => {
                out.pass_with(
                    Subject::default(),
                    format!("{}, verified, {} of what is expected: {}", reached.describe(), percent(share), limit.sum),
                )
                .category(Category::Collective);
            }
            None => out.note_as(Note::PASSED, format!("{}, verified", reached.describe())),
        }
    }
}

/// Paths that are below expected, though not far enough below their peers to be blamed.
fn check_paths(context: &Context, out: &mut Assessor, rail: &RailBandwidth) {
    let is_mesh = rail.pasted.is_some() || context.evidence.model == Model::FullMesh;
    let Some(standing) = rail.standings.first().filter(|_| is_mesh) else { return };
    let best = || {
        rail.flows
            .paths()
            .map(|path| &path[0])
            .filter(|flow| !flow.is_cpu_limited(standing.limit.rate.0) && rail.blame.accuses(flow) == [false; 2])
    };
    let share = |flow: &Flow| {
        Some(
            flow.rate
                / rail.ceilings[flow.from].as_ref()?.actual.rate.min(rail.ceilings[flow.to].as_ref()?.actual.rate).0,
        )
    };
    let is_low = |flow: &&Flow| {
        rail.share(flow) >= rail.blame.threshold && share(flow).is_some_and(|share| share < context.grading.good)
    };
    let (low, all) = (best().filter(is_low).count(), best().count());
    if let Some(slowest) =
        best().filter(is_low).min_by(|a, b| a.rate.total_cmp(&b.rate)).filter(|_| low >= 3 && 4 * low >= all)
    {
        out.report(Verdict::Fair, rail_subject(&rail.rail), &SHARED)
            .observed(format!("down to {} on {low} of {all} paths", BitRate(slowest.rate)))
            .expected(format!("{} or more", standing.limit.rate * context.grading.good))
            .why(format!(
                "{}; each node reaches that with some partner, so the switches between them are the limit",
                standing.limit.sum
            ))
            .figures(BitRate(slowest.rate), standing.limit.rate)
            .origin(rail.origin())
            .assuming(rail.assumptions())
            .with("nodes", node_list(&rail.rail, &[slowest.from, slowest.to]))
            .suspected();
    }
}

fn report_total(
    context: &Context,
    out: &mut Assessor,
    rail: &RailBandwidth,
    direction: Direction,
    standing: &Standing,
) {
    let verb = if direction == Direction::Send { "sent" } else { "received" };
    let subject = Subject { direction: Some(direction), ..(&rail.rail.members[standing.member]).into() };
    out.report(context.grading.verdict(standing.share()), subject, &TOGETHER)
        .observed(format!("{} {verb} in all", standing.rate))
        .expected(format!("{} or more", standing.limit.rate * context.grading.good))
        .why(format!(
            "{}; the total is {} of that, which this node, its partners or a switch may cause",
            standing.limit.sum,
            percent(standing.share())
        ))
        .figures(standing.rate, standing.limit.rate)
        .when(rail.when(rail.flows.iter()))
        .with("nodes", hostlist::fold(rail.rail.members.iter().map(|member| &member.node)))
        .suspected();
}

/// `group` is given where the finding is about most of the rail, of which `standing` is then the median.
fn report(
    context: &Context,
    out: &mut Assessor,
    rail: &RailBandwidth,
    standing: &Standing,
    group: Option<&[&Standing]>,
) {
    let members =
        |most: usize| node_list(&rail.rail, group.unwrap_or_default().iter().take(most).map(|low| &low.member));
    let (subject, remedy, observed) = match group {
        Some(_) => (rail_subject(&rail.rail), &SHARED, format!("{} on {}", standing.rate, members(usize::MAX))),
        None => ((&rail.rail.members[standing.member]).into(), &NODE, standing.rate.to_string()),
    };
    let loopback = rail.rail.members.len() == 1;
    out.report(if loopback { Verdict::Fair } else { context.grading.verdict(standing.share()) }, subject, remedy)
        .observed(observed)
        .expected(format!("{} or more", standing.limit.rate * context.grading.good))
        .why(format!("{}; {} is {} of that", standing.limit.sum, standing.rate, percent(standing.share())))
        .figures(standing.rate, standing.limit.rate)
        .origin(rail.origin())
        .assuming(rail.assumptions())
        .with("nodes", members(2))
        .shown_if(!loopback);
}

#[cfg(test)]
fn examples() -> Examples {
    let with_slow = |gbit| move |from, to| if from == 2 || to == 2 { gbit } else { 196.0 };
    let incast = |gbit| {
        cluster(4)
            .measure(move |_, _| gbit)
            .with(|evidence| evidence.model = Model::ManyToMany)
            .keep(|test| test.to.node == "n0")
    };
    let ending_at = |last: u32| {
        let rows = (16..23).map(|power| format!("{} {}.00\n", 1 << power, if power > 20 { last } else { 12_200 }));
        let table = format!("# OSU MPI Bandwidth Test v7.0\n# Size Bandwidth (MB/s)\n{}", rows.collect::<String>());
        Evidence { stated: Hardware { link: "100G".parse().ok(), ..Hardware::default() }, ..pasted(&table) }
    };
    Examples {
        fires: vec![
            ("bad?", ending_at(100)),
            ("bad", cluster(4).collective(|_| Some(60.0)).done()),
            ("bad? n0 mlx5_0 receive", incast(30.0).done()),
            ("bad mlx5_0", cluster(4).measure(|_, _| 98.0).done()),
            ("bad mlx5_0", cluster(2).measure(|from, _| if from == 0 { 60.0 } else { 48.0 }).done()),
            (
                "fair? mlx5_0",
                cluster(4)
                    .measure(|from, to| if from / 2 == to / 2 { 181.0 } else { 156.0 })
                    .with(|evidence| evidence.model = Model::FullMesh)
                    .done(),
            ),
            ("fair n2 mlx5_0", cluster(4).measure(with_slow(172.0)).done()),
            ("fair? n0 mlx5_0", cluster(1).measure(|_, _| 90.0).done()),
        ],
        quiet: vec![
            ending_at(9000),
            incast(65.0).done(),
            cluster(4).measure(with_slow(60.0)).done(),
            cluster(2).tcp().measure(|_, _| 0.1).done(),
            cluster(2).pcie(0, "gen3x16").pcie(1, "gen3x16").measure(|_, _| 110.0).done(),
        ],
    }
}
