use std::collections::BTreeMap;

use crate::analysis::bandwidth::RailBandwidth;
use crate::analysis::blame::SlowMember;
use crate::analysis::collective::Extent;
use crate::analysis::counters;
use crate::analysis::totals::Sum;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_slowness;

pub(crate) const RULE: Rule = Rule {
    id: "slow-node",
    title: "slower than its peers",
    explanation: "An adapter sends or receives at under 85% of what its peers reach, with partners that are fast with \
        others. Among 16 or more alike, a shortfall from 6% counts too, if three partners agree and it lies far \
        outside the measured noise. Under 65% is bad, and the rest fair. It is shown once two such partners agree, and unknown \
        while the tests beside it could be the cause. A node that is slow on all of its rails is one \
        finding. Unlike hardware is compared by its share of its own link rate, and the best of repeated tests \
        counts. In a collective, a node is named if it is slow alone, or with one partner that is fast with \
        others. With `--model mton`, it is a client or server whose total is below 90% of its link while \
        another on its side fills its own.",
    remedies: &[LINK, HOST, CAUSE, ALONE, SPLIT],
    source: "The bandwidth tests. What peers reach is the 90th percentile over all adapters, sending and receiving.",
    kind: Kind::Slowness,
    checks: "each node against its peers",
    // The surest first.
    caused_by: &[
        &pcie::pcie_link_narrow::RULE,
        &pcie::pcie_link_slow::RULE,
        &pcie::pcie_caps_link::RULE,
        &link::link_degraded::RULE,
        &paths::packet_loss::RULE,
        &link::bond_member_down::RULE,
        &link::link_errors::RULE,
        &link::link_flapping::RULE,
        &paths::mtu_mismatch::RULE,
        &link::nic_fault::RULE,
        &ethernet::roce_mtu_small::RULE,
        &pcie::pcie_payload_small::RULE,
        &pcie::pcie_read_request_small::RULE,
    ],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const SPLIT: Remedy = Remedy {
    when: "A collective",
    action: "Keep {node} out of jobs. Find its slow part with `railcheck test bandwidth{target=nodes}{options}`, \
        and with GPUs `railcheck test gpu{target=node}`.",
};
const LINK: Remedy = Remedy {
    when: "No cause is known",
    action: "Check the [[{if=cabled}cable, switch port and ]]error counters of {node}, and keep the node out of jobs \
        meanwhile. Retest with `railcheck test bandwidth{target=nodes}{options}`.",
};
const HOST: Remedy = Remedy {
    when: "All of its rails are slow",
    action: "Look at the host rather than its cables[[: `railcheck check{target=nodes}` compares its settings \
        with those of healthy nodes]]. Keep {node} out of jobs meanwhile.",
};
const CAUSE: Remedy = Remedy {
    when: "Another finding explains it",
    action: "Fix the [[{cause} ]]finding of {node}, then retest[[ with `railcheck test \
        bandwidth{target=nodes}{options}`]].",
};
const ALONE: Remedy = Remedy {
    when: "Other tests may have slowed it",
    action: "Test it with few other nodes[[: `railcheck test bandwidth{target=nodes}{options}`]].",
};

fn check(context: &Context, out: &mut Assessor) {
    report_slowness(context, out, Extent::Node, &SPLIT);
    for rail in &context.bandwidth {
        check_totals(context, out, rail);
        check_shares(out, rail);
        let has_peers = rail.rail.members.len() > 2;
        for member in (0..rail.blame.cleared.len()).filter(|member| has_peers && rail.blame.cleared[*member]) {
            out.pass(&rail.rail.members[member]);
        }
    }
    let mut by_node: BTreeMap<(&str, Protocol), Vec<(&RailBandwidth, &SlowMember)>> = BTreeMap::new();
    for rail in &context.bandwidth {
        let is_crowded = rail.blame.is_crowded();
        for slow in rail.blame.slow_members.iter().filter(|slow| slow.by_itself || !is_crowded) {
            by_node.entry((&rail.rail.members[slow.member].node, rail.rail.protocol)).or_default().push((rail, slow));
        }
    }
    for ((node, protocol), all) in by_node {
        let has_node = |rail: &&RailBandwidth| {
            rail.rail.protocol == protocol && rail.rail.members.iter().any(|member| member.node == node)
        };
        let has_own_cause = |(rail, slow): &(&RailBandwidth, &SlowMember)| {
            cause(context, out, &rail.rail.members[slow.member]).is_some()
        };
        let everywhere = all.len() > 1
            && all.len() == context.bandwidth.iter().filter(has_node).count()
            && !all.iter().any(has_own_cause);
        match all.iter().min_by(|a, b| share(a.1).total_cmp(&share(b.1))).filter(|_| everywhere) {
            Some((rail, slowest)) => {
                let alike = all.iter().all(|(_, slow)| slow.direction == slowest.direction);
                let direction = if alike { slowest.direction } else { Direction::Both };
                report(context, out, rail, &SlowMember { direction, ..(*slowest).clone() }, all.len());
            }
            None => all.iter().for_each(|(rail, slow)| report(context, out, rail, slow, 1)),
        }
    }
}

/// In a many-to-many test, a member that fills its link shows that the other side and the switches are not the limit.
fn check_totals(context: &Context, out: &mut Assessor, rail: &RailBandwidth) {
    let Some(totals) = rail.totals.as_ref().filter(|totals| totals.has_full_member) else { return };
    let full = rail.standings.iter().filter(|standing| standing.share() >= context.grading.good);
    let full: Vec<usize> = full.map(|standing| standing.member).collect();
    let verb = if totals.graded == Direction::Send { "sent" } else { "received" };
    for standing in rail.short_of_ceiling().filter(|standing| !standing.cpu_limited) {
        let own = || {
            rail.flows
                .iter()
                .filter(|flow| standing.member == if totals.graded == Direction::Send { flow.from } else { flow.to })
        };
        let partners: Vec<usize> = own().map(|flow| flow.from + flow.to - standing.member).collect();
        let subject = Subject { direction: Some(totals.graded), ..(&rail.rail.members[standing.member]).into() };
        out.report(context.grading.verdict(standing.share()), subject, &LINK)
            .observed(format!("{} {verb} in all", standing.rate))
            .expected(format!("{} or more", standing.limit.rate * context.grading.good))
            .why(format!(
                "{}; it reached {} of that, while {} reached full speed with the same partners",
                standing.limit.sum,
                percent(standing.share()),
                node_list(&rail.rail, &full)
            ))
            .figures(standing.rate, standing.limit.rate)
            .when(rail.when(own()))
            .with("nodes", node_list(&rail.rail, partners.iter().take(2).chain([&standing.member])))
            .shown_if(totals.partners_have_room && partners.len() > 1);
    }
}

/// On the side of a many-to-many test that has room to spare, flows split unevenly, but not this much.
fn check_shares(out: &mut Assessor, rail: &RailBandwidth) {
    const STARVED_SHARE: f64 = 0.3;
    let Some(totals) = &rail.totals else { return };
    let (sums, direction) = if totals.graded == Direction::Send {
        (&totals.received, Direction::Receive)
    } else {
        (&totals.sent, Direction::Send)
    };
    let each = |sum: &Sum| sum.rate.0 / sum.flows as f64;
    let Some(usual) = stats::quantile(sums.iter().map(each), 0.75) else { return };
    for sum in sums.iter().filter(|sum| each(sum) < STARVED_SHARE * usual) {
        let partner = totals.graded_sums().iter().take(1).map(|partner| &partner.member);
        out.report(
            Verdict::Unknown,
            Subject { direction: Some(direction), ..(&rail.rail.members[sum.member]).into() },
            &ALONE,
        )
        .observed(format!("{} per flow", BitRate(each(sum))))
        .expected(format!("about {}, as its peers got", BitRate(usual)))
        .why(format!("{} of that; it is slow, or the others crowded it out", percent(each(sum) / usual)))
        .figures(BitRate(each(sum)), BitRate(usual))
        .with("nodes", node_list(&rail.rail, partner.chain([&sum.member])))
        .suspected();
    }
}

fn share(slow: &SlowMember) -> f64 {
    slow.rate / slow.expected
}

/// An earlier finding about this adapter that few other nodes have. One that most have can't set it apart.
fn cause(context: &Context, out: &Assessor, adapter: &Endpoint) -> Option<Finding> {
    let own =
        |finding: &&Finding| finding.subject.node.as_ref() == Some(&adapter.node) && finding.subject.peer.is_none();
    let own: Vec<&Finding> = out.earlier_findings().filter(own).collect();
    let of_rule = |rule: &&Rule| {
        let interfaces = || {
            let host = context.evidence.host(&adapter.node)?;
            Some(host.stack_of(host.port_of(adapter).map_or(&adapter.device, |port| &port.interface).as_deref()?))
        };
        // A finding about a slot names the card's first port.
        let is_same_card = |device: &String| {
            let host = context.evidence.host(&adapter.node).filter(|_| rule.areas.contains(&Area::Pcie))?;
            let slot = |port: &Port| Some(host.pci_device(port.pci_address.as_deref()?)?.slot());
            Some(slot(host.ports.iter().find(|port| port.device == *device)?)? == slot(host.port_of(adapter)?)?)
        };
        let is_its = |device: &String| {
            Some(device) == adapter.device.as_ref()
                || is_same_card(device) == Some(true)
                || interfaces().into_iter().flatten().any(|own| own.name == *device)
        };
        let found = own.iter().find(|finding| {
            finding.rule == rule.id && (adapter.device.is_none() || finding.subject.device.as_ref().is_some_and(is_its))
        })?;
        let alike = out
            .earlier_findings()
            .filter(|other| other.rule == rule.id && other.subject.device == found.subject.device);
        (2 * alike.count() <= context.evidence.hosts.len().max(2)).then(|| (*found).clone())
    };
    RULE.caused_by.iter().find_map(of_rule)
}

/// `rails` is over 1 where the finding stands for all of a node's adapters, of which `slow` is the slowest.
fn report(context: &Context, out: &mut Assessor, rail: &RailBandwidth, slow: &SlowMember, rails: usize) {
    let adapter = &rail.rail.members[slow.member];
    let cause = cause(context, out, adapter);
    let partners = node_list(&rail.rail, &slow.partners);
    let mut why = format!(
        "{} of that speed, in tests with {partners}, which reached full speed with others",
        percent(share(slow))
    );
    let slot = rail.ceilings[slow.member].as_ref().filter(|ceiling| {
        ceiling.actual.rate < ceiling.nominal && slow.rate / ceiling.actual.rate.0 >= context.grading.good
    });
    match (slot, &cause) {
        (Some(slot), _) => why += &format!("; its slot allows no more: {}", slot.actual.sum),
        (None, Some(cause)) => why += &format!("; the likely cause is {}: {}", cause.rule, cause.observed),
        (None, None) => {}
    }
    let growth = context.evidence.counter_growth.iter().find(|growth| growth.adapter == *adapter);
    if let Some(risen) = growth.and_then(|growth| counters::describe_growth(growth, counters::is_congestion)) {
        why += &format!("; during the tests, {risen}");
    }
    let (verdict, remedy) = match (slow.by_itself, &cause) {
        (false, None) => {
            why += "; but other pairs ran beside it each time, and may have shared a link with it";
            (Verdict::Unknown, &ALONE)
        }
        (_, cause) => {
            let remedy = if cause.is_some() {
                &CAUSE
            } else if rails > 1 {
                &HOST
            } else {
                &LINK
            };
            (context.grading.verdict(share(slow)).max(Verdict::Fair), remedy)
        }
    };
    let slow_flows = slow
        .partners
        .iter()
        .flat_map(|partner| [rail.flows.between(slow.member, *partner), rail.flows.between(*partner, slow.member)])
        .flatten()
        .filter(|flow| rail.share(flow) < rail.blame.threshold);
    let side = match slow.direction {
        Direction::Send => "sending",
        Direction::Receive => "receiving",
        Direction::Both => "in both directions",
    };
    let (subject, others) = match rails {
        1 => (adapter.into(), String::new()),
        _ => (
            Subject::node(&adapter.node),
            format!(" on {}, and slow on all {rails} rails", adapter.device.as_deref().unwrap_or("one")),
        ),
    };
    out.report(verdict, Subject { direction: Some(slow.direction), ..subject }, remedy)
        .observed(format!("{} {side}{others}", rail.show(slow.rate)))
        .expected(format!("{}, as its peers reach", rail.show(slow.expected)))
        .origin(rail.origin())
        .why(why)
        .figures_in(rail.figures(slow.rate, slow.expected))
        .when(rail.when(slow_flows))
        .caused_by(cause.map(|cause| cause.rule))
        .with("nodes", node_list(&rail.rail, slow.partners.iter().take(2).chain([&slow.member])))
        .shown_if(slow.is_confirmed());
}

#[cfg(test)]
fn examples() -> Examples {
    let with_slow = |gbit| move |from, to| if from == 2 || to == 2 { gbit } else { 196.0 };
    let table_of_18 = |gbit| {
        let pairs = (0..18).flat_map(|from| (0..from).map(move |to| (from, to)));
        let row = |(from, to): (usize, usize)| {
            format!("n{from},n{to},{} Gb/s\n", with_slow(gbit)(from, to) + ((from * 7 + to * 3) % 5) as f64)
        };
        pairs.map(row).collect::<String>()
    };
    let older_card = cluster(4).host(2, |host| (host.ports[0].rate, host.ports[0].model) = ("EDR".parse().ok(), None));

    Examples {
        fires: vec![
            ("bad n2 mlx5_0 both", cluster(4).measure(with_slow(60.0)).done()),
            ("bad n2 both", cluster(4).measure(with_slow(60.0)).second_rail().done()),
            (
                "unknown? n2 mlx5_0 both",
                cluster(4)
                    .measure(with_slow(120.0))
                    .crowded()
                    .keep(|test| test.from.node != "n3" && test.to.node != "n3")
                    .done(),
            ),
            ("bad n2", cluster(4).collective(|nodes| nodes.contains(&2).then_some(60.0)).done()),
            ("fair n2 mlx5_0 both", cluster(4).measure(with_slow(150.0)).done()),
            ("fair n2 both", pasted(&table_of_18(172.0))),
            ("bad n1 eth0 send", cluster(4).tcp().measure(|from, _| if from == 1 { 3.0 } else { 9.4 }).done()),
        ],
        quiet: vec![
            cluster(4).collective(|_| Some(60.0)).done(),
            cluster(4)
                .collective(|nodes| {
                    Some([189.0, 184.0, 159.0][usize::from(nodes.contains(&2)) + usize::from(nodes.len() > 2)])
                })
                .done(),
            cluster(4).collective(|nodes| nodes.contains(&2).then_some(172.0)).done(),
            cluster(4).measure(|from, to| if (from, to) == (0, 1) { 390.0 } else { 196.0 }).done(),
            cluster(8).measure(|from, to| if from.max(to) < 4 { 390.0 } else { 196.0 }).done(),
            pasted("n1,n2,1.1us\nn1,n3,1.1us\nn2,n3,1.1us\nn1,n4,1.5us\nn2,n4,1.5us\nn3,n4,1.5us\n"),
            cluster(4).measure(|_, _| 60.0).done(),
            pasted(&table_of_18(190.0)),
            older_card.measure(with_slow(98.0)).done(),
        ],
    }
}
