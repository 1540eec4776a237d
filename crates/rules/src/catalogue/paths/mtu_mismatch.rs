use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::culprits::{Culprit, culprits};
use crate::analysis::rails::senders;
use crate::catalogue::prelude::*;
use crate::rule::Draft;

pub(crate) const RULE: Rule = Rule {
    id: "mtu-mismatch",
    title: "MTU does not match along the path",
    explanation: "Small packets cross, but packets of the size that both ends use do not: a switch port or router \
        between them has a smaller MTU. That is bad, since connections open and then stall. Ends whose MTUs \
        merely differ are fair: they agree on the smaller one, but UDP and RoCE between them suffer. \
        `check` sees that without traffic, and `compare` also an MTU that fell.",
    remedies: &[PORT, SWITCH, NODE],
    source: "UDP probes that may not be fragmented, and RDMA writes of full packets.",
    kind: Kind::Fault,
    checks: "path MTU",
    caused_by: &[],
    reproduce: "",
    category: Category::Reach,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const PORT: Remedy = Remedy {
    when: "One node loses large packets",
    action: "Raise the MTU of the switch port of {node}. Confirm from {from} with `ping -M do -s {payload} {to}`.",
};
const SWITCH: Remedy = Remedy {
    when: "Some paths lose large packets",
    action: "Raise the MTU of the switch ports[[ between {from} and {to}]], or lower it on the nodes. Confirm \
        from {from} with `ping -M do -s {payload} {to}`.",
};
const NODE: Remedy = Remedy {
    when: "One node's MTU differs",
    action: "On {node}, set the MTU of its peers[[ with `ip link set {device} mtu {mtu}`]], if its switch port \
        allows that size.",
};

/// IPv4 and ICMP headers, which ping's size leaves out.
const PING_HEADERS: u32 = 28;

fn check(context: &Context, out: &mut Assessor) {
    let evidence = context.evidence;
    let hosts = evidence.hosts_by_node();
    let interface_mtu = |endpoint: &Endpoint| {
        let host = hosts.get(endpoint.node.as_str())?;
        let name = host.port_of(endpoint).map_or(endpoint.device.as_ref(), |port| port.interface.as_ref())?;
        host.interface(name)?.mtu
    };
    let probed = evidence.categories.contains(&Category::Reach);
    let all = evidence
        .rails
        .iter()
        .flat_map(|rail| culprits(rail, context.links(), |test| full_packets_crossed(test, probed)));
    for Culprit { subject, sample, reasoning, is_one_adapter } in all {
        let largest = sample.detail(|details| details.path_mtu).unwrap_or_default();
        let observed =
            sample.failure().map_or(format!("packets over {largest} bytes are lost"), |failure| failure.detail.clone());
        let mtu = interface_mtu(sample.from).into_iter().chain(interface_mtu(sample.to)).min();
        out.report(Verdict::Bad, subject, if is_one_adapter { &PORT } else { &SWITCH })
            .observed(observed)
            .expected(mtu.map_or("full packets cross".to_owned(), |mtu| format!("{mtu} bytes, the MTU of both ends")))
            .why(format!("small packets cross, so something on the way has a smaller MTU; {reasoning}"))
            .with("payload", mtu.unwrap_or(9000).saturating_sub(PING_HEADERS))
            .with("from", &sample.from.node)
            .with("to", &sample.to.node)
            .seen_in(&sample);
    }
    let is_unprobed = |test: OnPath| {
        test.is_over(Protocol::Tcp) && test.worked() && test.detail(|details| details.path_mtu).is_none()
    };
    let mut reach_tests = evidence.observations.links_of(Metric::Reach);
    for adapter in senders(reach_tests.clone().filter(|test| full_packets_crossed(*test, probed) == Some(true))) {
        out.pass(adapter);
    }
    if reach_tests.any(is_unprobed) {
        out.skip(Skipped::new(
            "path MTU and packet loss",
            "UDP probes got no answer on some paths, though TCP connected",
        ));
    }
    for rail in evidence.rails.iter().filter(|rail| rail.protocol.uses_interfaces() && !rail.guessed) {
        let mtus = rail.members.iter().filter_map(|member| Some((member.into(), interface_mtu(member)?)));
        report_odd_ones(out, mtus.collect(), Category::Reach);
    }
    if evidence.areas.contains(&Area::Network) {
        peer_interfaces(evidence).into_iter().for_each(|peers| report_odd_ones(out, peers, Category::Configuration));
    }
    check_changes(context, out);
}

fn report_odd_ones(out: &mut Assessor, peers: Vec<(Subject, u32)>, category: Category) {
    let mut sorted: Vec<u32> = peers.iter().map(|(_, mtu)| *mtu).collect();
    sorted.sort_unstable();
    let Some(&usual) = sorted.get(sorted.len() / 2) else { return };
    for (subject, mtu) in peers.into_iter().filter(|(_, mtu)| *mtu != usual) {
        report_other(out, subject, [mtu, usual], "on the other nodes of its network").category(category);
    }
}

fn report_other<'a>(out: &'a mut Assessor, subject: Subject, [mtu, usual]: [u32; 2], whose: &str) -> &'a mut Draft {
    out.report(Verdict::Fair, subject, &NODE)
        .observed(format!("MTU {mtu}"))
        .expected(format!("{usual}, as {whose}"))
        .why(format!("packets between them are held to {} bytes, and larger UDP packets are dropped", mtu.min(usual)))
        .figures(Bytes(mtu.into()), Bytes(usual.into()))
        .with("mtu", usual)
}

/// Those that are up and have an address that others can reach.
fn in_use(host: &Host) -> impl Iterator<Item = (&Interface, &Subnet, u32)> {
    let all = host.interfaces.iter().filter(|own| own.up).filter_map(|own| Some((own, own.best_address()?, own.mtu?)));
    all.filter(|(_, subnet, _)| !subnet.address.is_loopback())
}

/// The interfaces of each subnet. Where a card has a subnet to itself, as on routed rails, its peers are those of its name.
fn peer_interfaces(evidence: &Evidence) -> Vec<Vec<(Subject, u32)>> {
    let mut subnets: BTreeMap<String, Vec<(&Host, &Interface, &Subnet, u32)>> = BTreeMap::new();
    for host in &evidence.hosts {
        in_use(host)
            .for_each(|(own, subnet, mtu)| subnets.entry(subnet.network()).or_default().push((host, own, subnet, mtu)));
    }
    let mut groups: BTreeMap<String, Vec<(Subject, u32)>> = BTreeMap::new();
    for (network, members) in subnets {
        // Each node's container bridge has the same address, and leads nowhere.
        if members.iter().map(|(_, _, subnet, _)| subnet.address).collect::<BTreeSet<_>>().len() < members.len() {
            continue;
        }
        for (host, own, _, mtu) in members.iter().filter(|(_, own, ..)| members.len() > 1 || own.pci_address.is_some())
        {
            let key = if members.len() > 1 { &network } else { &own.name };
            groups.entry(key.clone()).or_default().push((device_subject(host, &own.name), *mtu));
        }
    }
    groups.into_values().collect()
}

/// A node's own MTU may have been raised on purpose.
fn check_changes(context: &Context, out: &mut Assessor) {
    let Some(changes) = &context.changes else { return };
    for host in &changes.hosts {
        for (own, _, mtu) in in_use(host.now) {
            let Some((.., was)) = in_use(host.was).find(|(old, ..)| old.name == own.name) else { continue };
            if mtu < was || (mtu != was && !host.is_same_node()) {
                report_other(out, device_subject(host.now, &own.name), [mtu, was], &format!("in {}", changes.name));
            }
        }
    }
}

/// Segmentation offload can hide a small MTU from TCP, so where the paths were probed, only the probes count.
fn full_packets_crossed(test: OnPath, probed: bool) -> Option<bool> {
    if let Some(failure) = test.failure() {
        return (failure.cause == Cause::LargePacketsLost).then_some(false);
    }
    if let Some((mtu, path)) = test.detail(|details| details.mtu.zip(details.path_mtu)) {
        return Some(path >= mtu);
    }
    let sent_full_packets = match test.conditions.protocol? {
        Protocol::Rdma => test.metric != Metric::Latency,
        Protocol::Tcp => test.metric == Metric::Bandwidth && !probed,
    };
    sent_full_packets.then_some(true)
}

#[cfg(test)]
fn examples() -> Examples {
    let probed = |path| {
        cluster(2).tcp().read(LinkTest::Reach, |_, _| Reading { mtu: Some(9000), path_mtu: path, ..Reading::default() })
    };
    let audited = |network: u8, is_bridge: bool| {
        let address =
            |node: usize| format!("10.{}.0.{}", usize::from(network) * node, if is_bridge { 1 } else { node + 1 });
        let mut evidence = cluster(3).tcp().host(1, |host| host.interfaces[0].mtu = Some(1400)).done();
        for (node, host) in evidence.hosts.iter_mut().enumerate() {
            host.interfaces[0].addresses = vec![Subnet { address: address(node).parse().unwrap(), prefix: 24 }];
            host.interfaces[0].pci_address = Some("0000:3b:00.0".into());
        }
        Evidence { rails: Vec::new(), areas: [Area::Network].into(), ..evidence }
    };
    Examples {
        fires: vec![
            ("fair n1 eth0", audited(0, false)),
            ("fair n1 eth0", audited(1, false)),
            ("bad n0 eth0 n1 both", probed(Some(1500)).done()),
            (
                "bad n2 mlx5_0 both",
                cluster(4).fail(LinkTest::Reach, Cause::LargePacketsLost, |from, to| from == 2 || to == 2).done(),
            ),
            ("bad mlx5_0", cluster(4).fail(LinkTest::Reach, Cause::LargePacketsLost, |_, _| true).done()),
            ("bad n0 mlx5_0 n1 both", cluster(2).fail(LinkTest::Reach, Cause::LargePacketsLost, |_, _| true).done()),
            ("fair n2 eth0", cluster(3).tcp().host(2, |host| host.interfaces[0].mtu = Some(9000)).done()),
        ],
        quiet: vec![probed(Some(9000)).done(), probed(None).done(), audited(0, true)],
    }
}
