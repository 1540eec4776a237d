use crate::analysis::counters::LINK_DOWNS;
use crate::analysis::culprits::{Culprit, culprits};
use crate::analysis::fabric::{FabricView, growth};
use crate::analysis::rails::senders;
use crate::analysis::tables::RateStanding;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::cables::report_cable;
use crate::catalogue::shared::probes::probe_culprits;
use crate::catalogue::shared::tables::{rates, report_table};

pub(crate) const RULE: Rule = Rule {
    id: "packet-loss",
    title: "packets are lost",
    explanation: "1% or more of 400 small probes on an idle path never arrived, which is bad: TCP and RoCE both slow \
        down sharply. The finding names the adapter and direction, the pair or the groups that explain it. \
        In `watch --probe`, it takes 1% of a path's probes within 10 s, lost in three separate seconds. \
        In a paste, a UDP test that lost over 1% is only suspected of being the network's fault, since UDP \
        does not slow down for a slower path or a busy receiver. \
        A switch's port whose discards grow on a live link is suspected too. So is a pasted adapter that has dropped over \
        1 in 10,000 of the packets that it received, or has over 1,000 RDMA packets out of sequence or resent, and that \
        share of its requests.",
    remedies: &[ADAPTER, PATH, TCP, STALLED, DROPS, RESENDS, TOTAL],
    source: "UDP probes in the reach test, counted where they arrive; iperf3's count of lost datagrams; \
        `ethtool -S` and `rdma statistic`.",
    kind: Kind::Fault,
    checks: "packet loss",
    caused_by: &[&link::link_errors::RULE, &link::link_flapping::RULE],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const STALLED: Remedy = Remedy {
    when: "A switch port drops packets",
    action: "Look at {peer}, behind [[port {port} of ]]{node}: a host with a stalled PCIe slot or a slow link \
        holds packets back.",
};
const ADAPTER: Remedy = Remedy {
    when: "One adapter",
    action: "Check [[{if=cabled}the cable, optics and switch port of ]]{device} on {node}, and its drops in `ip -s link show[[ \
        {device}]]`.",
};
const PATH: Remedy = Remedy {
    when: "Some paths",
    action: "Read the error and discard counters of the switch links[[ from {from} to {to}; `mtr {to}` on {from} \
        shows the routed hops]].",
};
const TCP: Remedy = Remedy {
    when: "A pasted UDP test",
    action: "Run it over TCP, which finds the path's rate. On the receiver, `nstat -az UdpRcvbufErrors` shows \
        whether its own buffer overflowed.",
};

const DROPS: Remedy = Remedy {
    when: "An adapter drops what it receives",
    action: "Read `ethtool -S[[ {device}]]` on {node} again under load. If [[{if=mellanox}rx_discards_phy grows||the port's discards grow]], check PFC with \
        [[{if=mellanox}`mlnx_qos`||`dcb pfc show`]], and the card's PCIe link. If another count does, the host is too slow: enlarge the ring with `ethtool -G`.",
};
const RESENDS: Remedy = Remedy {
    when: "RDMA packets go missing",
    action: "Read `rdma statistic show[[ link {device}]]` on {node} again after a job. If the counts grow, check PFC \
        and ECN on the path, and the switches' discards.",
};
const TOTAL: Remedy = Remedy {
    when: "Drops without a total",
    action: "Explain the whole output of `ethtool -S[[ {device}]]` on {node}.",
};

/// Of all that an adapter has received since it started. A rule of thumb: RoCE resends a whole window for each loss.
const MOST_DROPPED: f64 = 1e-4;
/// Jobs that are killed leave some.
const FEW_RESENDS: u64 = 1000;
pub(crate) const MOST_LOST: f32 = 0.01;

fn check(context: &Context, out: &mut Assessor) {
    if let Some(view) = &context.fabric {
        check_discards(view, out);
    }
    check_pasted_counters(context, out);
    check_probes(context, out);
    for (graded, grade) in rates(context) {
        if let RateStanding::Datagrams(lost) = grade.standing
            && lost > f64::from(MOST_LOST)
        {
            report_table(out, Verdict::Fair, graded, &TCP, format!("{} arrived; {} was lost", graded.describe_rate(grade), percent(lost)))
.expected("under 1% lost")
.why("UDP sends at the rate it is told: a path that is slower than that, or a receiver that can't keep up, drops the rest")
.figures_in(Some(share_lost(lost)))
.suspected();
        }
    }
    let lost = |test: OnPath| test.detail(|details| details.lost);
    let is_clean = |test: OnPath| Some(lost(test)? < MOST_LOST);
    for adapter in senders(context.links().filter(|test| is_clean(*test) == Some(true))) {
        out.pass(adapter).category(Category::Reach);
    }
    for rail in &context.evidence.rails {
        for Culprit { subject, sample, reasoning, is_one_adapter } in culprits(rail, context.links(), is_clean) {
            let share = f64::from(lost(sample).unwrap_or_default());
            out.report(Verdict::Bad, subject, if is_one_adapter { &ADAPTER } else { &PATH })
                .observed(format!(
                    "{} of small packets were lost from {} to {}",
                    percent(share),
                    sample.from.node,
                    sample.to.node
                ))
                .expected("under 1% lost on an idle path")
                .why(reasoning)
                .figures_in(Some(share_lost(share)))
                .with("from", &sample.from.node)
                .with("to", &sample.to.node)
                .seen_in(&sample);
        }
    }
}

fn check_probes(context: &Context, out: &mut Assessor) {
    for Culprit { subject, sample, reasoning, is_one_adapter } in probe_culprits(context, PathTrouble::Loss) {
        let (from, to, fault) = sample;
        out.report(Verdict::Bad, subject, if is_one_adapter { &ADAPTER } else { &PATH })
            .observed(format!("{} of the probes from {} to {} were lost", percent(fault.observed), from.node, to.node))
            .expected("under 1% lost")
            .why(reasoning)
            .figures_in(Some(share_lost(fault.observed)))
            .with("from", &from.node)
            .with("to", &to.node);
    }
}

fn check_pasted_counters(context: &Context, out: &mut Assessor) {
    for counters in context.counters().into_iter().filter(|counters| counters.host.pasted) {
        let count = |name: &str| counters.values.get(name).copied();
        let most = |names: [&'static str; 3]| names.into_iter().filter_map(|name| Some((count(name)?, name))).max();
        let requests =
            ["rx_write_requests", "rx_read_requests"].into_iter().filter_map(count).fold(0, u64::saturating_add);
        if let Some((resent, name)) = most(["out_of_sequence", "packet_seq_err", "local_ack_timeout_err"])
            && resent > FEW_RESENDS
            && resent as f64 > MOST_DROPPED * requests as f64
        {
            out.report(Verdict::Fair, counters.subject.clone(), &RESENDS)
                .observed(format!("{name} {resent}"))
                .expected(format!("{FEW_RESENDS} at most, or 1 in 10,000 requests"))
                .why("packets were lost or reordered on the way, at some time since the driver started")
                .suspected()
                .origin(counters.origin);
        }
        let Some((dropped, name)) = most(["rx_discards_phy", "rx_out_of_buffer", "rx_missed_errors"]) else { continue };
        match count("rx_packets").map(|all| (all, dropped as f64 / all.max(dropped).max(1) as f64)) {
            Some((all, share)) if share > MOST_DROPPED => {
                out.report(Verdict::Fair, counters.subject, &DROPS)
                    .observed(format!("{name} {dropped}, {:.2}% of {all} packets", 100.0 * share))
                    .expected("0.01% at most")
                    .why("the adapter had no room for them, at some time since the driver started")
                    .figures_in(Some(share_lost(share)))
                    .suspected()
                    .origin(counters.origin);
            }
            None if dropped > 0 => {
                out.report(Verdict::Unknown, counters.subject, &TOTAL)
                    .observed(format!("{name} {dropped}"))
                    .expected("the count of all packets beside it")
                    .why("a few drops are normal, and only their share tells")
                    .origin(counters.origin);
            }
            _ => _ = out.pass(counters.subject).category(Category::Configuration),
        }
    }
}

fn share_lost(observed: f64) -> Figures {
    Figures { observed, expected: 0.0, unit: Unit::Ratio }
}

fn check_discards(view: &FabricView, out: &mut Assessor) {
    const DISCARDS: &str = "port_xmit_discards";
    let Some(window) = view.fabric.window else { return };
    for (socket, port) in view.counting_ports().filter(|(_, port)| growth(port, LINK_DOWNS) == Some(0)) {
        if let Some(count @ 1..) = growth(port, DISCARDS) {
            report_cable(
                out,
                Verdict::Fair,
                view.fabric,
                socket,
                &STALLED,
                &format!("{DISCARDS} +{count} in {window}"),
            )
            .expected("no growth")
            .why("the port dropped packets that it could not send in time: the far end is stalled or congested")
            .figures(count, 0)
            .suspected();
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let lost =
        |count| format!("[  5]   0.00-10.00  sec  1.0 GBytes  900 Mbits/sec  0.010 ms  {count}/1000 (0%)  receiver");
    let probed = |share| {
        cluster(4).tcp().read(LinkTest::Reach, move |from, _| Reading {
            lost: Some(if from == 1 { share } else { 0.0 }),
            ..Reading::default()
        })
    };
    let mut examples = pastes([("fair?", &lost(200))], [&lost(1)]);
    examples.fires.push(("bad n1 eth0 send", probed(0.05).done()));
    let drops = |total: &str| pasted(&format!("$ ethtool -S eth2 | grep rx_\n{total}rx_out_of_buffer: 4500\n"));
    let resends = |count| pasted(&format!("link mlx5_0/1 rx_write_requests 900000 packet_seq_err {count}\n"));
    examples.fires.extend([
        ("fair? eth2", drops("rx_packets: 90000\n")),
        ("unknown eth2", drops("")),
        ("fair? mlx5_0", resends(80_000)),
    ]);
    examples.quiet.extend([drops("rx_packets: 900000000\n"), resends(12)]);
    let watched = |is_lossy| crate::catalogue::shared::probes::watched_paths(PathTrouble::Loss, is_lossy);
    examples.fires.extend([
        ("bad n0 mlx5_0 n1 send", watched(|from, to| (from, to) == (0, 1))),
        ("bad n2 mlx5_0 receive", watched(|_, to| to == 2)),
    ]);
    examples.quiet.push(probed(0.0025).done());
    examples
}
