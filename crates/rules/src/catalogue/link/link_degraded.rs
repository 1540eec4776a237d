mod in_fabric;

use std::collections::BTreeMap;

use crate::analysis::fabric::StageTopic;
use crate::analysis::roles::ports_of_gpus;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::cables::assess_stages;

pub(crate) const RULE: Rule = Rule {
    id: "link-degraded",
    title: "link runs below its expected rate",
    explanation: "A port trained to a lower rate or width than `--link` states, than the same port on other nodes, or \
        than identical cards on the same network; or an InfiniBand link before XDR runs on one lane. Other kinds of card, \
        other networks, and two-lane links such as HDR100 are not faults. An Ethernet interface under test \
        is held against identical cards on the other nodes. \
        In a fabric, a cable is held against those between the same tiers and chips, against what both ends \
        support, and against an earlier run. In `compare`, a port is held against the reference.",
    remedies: &[CABLE, INTERFACE, IN_FABRIC, FIND, CONFLICT],
    source: "The port's `rate` in /sys/class/infiniband, and `speed` in /sys/class/net.",
    kind: Kind::Fault,
    checks: "link rate",
    caused_by: &[],
    reproduce: stock::PORTS,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const CONFLICT: Remedy = Remedy {
    when: "A paste's text names a faster link",
    action: "Explain it again with `--link` and the rate that the tested port should have, and with the output of \
        `ibstat` for that port.",
};
const FIND: Remedy = Remedy {
    when: "ibdiagnet's summary",
    action: "Run `railcheck fabric`, or explain the output of `iblinkinfo`, to name the cables.",
};
const IN_FABRIC: Remedy = Remedy {
    when: "A cable of the fabric",
    action: "Reseat or swap the cable[[ at port {port}]] of {node}. `ibportstate {by} {id} {port}` shows what \
        that end has enabled.",
};
const CABLE: Remedy = Remedy {
    when: "An RDMA port",
    action: "Reseat or swap the cable of {device} on {node}, and compare the enabled speeds at both ends with \
        [[{if=mellanox}`mlxlink -d {device}`||{if=mellanox}`mlxlink`||`ethtool`]].",
};
const INTERFACE: Remedy = Remedy {
    when: "TCP ran over a slower interface",
    action: "Check the cable[[ and `ethtool {device}`]] on {node}; or, if it is the wrong interface, name the \
        right one with `--interface`.",
};

const AS_THE_BEST: &str = "as on the fastest identical card in this node";
/// With so many alike, one that is faster shows what the rest should reach.
const MANY_CARDS: usize = 6;

fn check(context: &Context, out: &mut Assessor) {
    in_fabric::check(context, out, &IN_FABRIC);
    assess_stages(context, out, StageTopic::Rates, Verdict::Fair, &FIND);
    check_changes(context, out);
    check_ethernet_peers(context, out);
    check_prose(context, out);
    let evidence = context.evidence;
    let live: Vec<(&Host, &Port, LinkRate)> = evidence
        .ports()
        // EFA reports a constant.
        .filter(|(host, port)| !has_dead_member(host, port) && !port.is_efa())
        .filter_map(|(host, port)| Some((host, port, port.wire_rate()?)))
        .collect();
    let mut twins: BTreeMap<PeerKey, Vec<LinkRate>> = BTreeMap::new();
    for &(_, port, rate) in &live {
        twins.entry(peer_key(port)).or_default().push(rate);
    }
    for rates in twins.values_mut() {
        rates.sort_by(|a, b| a.label().0.total_cmp(&b.label().0));
    }
    for &(host, port, rate) in &live {
        let twins = &twins[&peer_key(port)];
        let wanted = wanted_rate(context, host, port, rate, twins);
        let Some((wanted, reason, shown)) = wanted else {
            if evidence.stated.link.is_some()
                || twins.len() > 1
                || host.ports.iter().filter(|other| same_network(other, port)).count() > 1
            {
                out.pass(port_subject(host, port));
            } else {
                out.not_assessed(port_subject(host, port), "it has no peer, and no rate is stated");
            }
            continue;
        };
        let share = rate.data_rate(port.layer) / wanted.data_rate(port.layer);
        // One node's Ethernet cards often serve networks of different speeds, and what all nodes have may be meant.
        let is_gpus_own = ports_of_gpus(host).iter().any(|own| std::ptr::eq(*own, port));
        let may_be_meant = reason == AS_THE_BEST
            || (port.layer == Some(LinkLayer::Ethernet) && !is_gpus_own)
            || (twins.len() > 1 && twins.first() == twins.last());
        let verdict = if shown || !may_be_meant { Verdict::Bad } else { Verdict::Fair };
        out.report(verdict, port_subject(host, port), &CABLE)
            .observed(rate.to_string())
            .expected(format!("{wanted}, {reason}"))
            .why(format!("{} / {} = {}", rate.data_rate(port.layer), wanted.data_rate(port.layer), percent(share)))
            .figures(rate.label(), wanted.label())
            .shown_if(shown)
            .origin(&port.origin);
    }
    check_tcp_interfaces(context, out);
}

/// `bond-member-down` names that.
fn has_dead_member(host: &Host, port: &Port) -> bool {
    port.bonded && port.interface.iter().flat_map(|name| host.physical_interfaces(name)).any(|member| !member.up)
}

/// The same port of the same kind of card on the same network.
type PeerKey<'a> = (&'a str, u8, Option<LinkLayer>, &'a Option<String>, &'a Option<String>, Option<u16>);

fn peer_key(port: &Port) -> PeerKey<'_> {
    (&port.device, port.number, port.layer, &port.model, &port.board_id, port.manager_lid)
}

/// The tool is believed, and the result is graded by it. But either it shows a fault, or the text is wrong.
fn check_prose(context: &Context, out: &mut Assessor) {
    for hardware in std::iter::once(&context.hardware).chain(context.tables.iter().map(|graded| &graded.hardware)) {
        if let Some((said, port)) = hardware.contradicted.as_ref().zip(hardware.link.as_ref()) {
            out.report(Verdict::Unknown, Subject::default(), &CONFLICT)
                .observed(format!("{}, {}", port.value, port.source))
                .expected(format!("{}, {}", said.value, said.source))
                .why("either the link trained below its rate, or that port is not the one that the text means")
                .origin(port.source.origin())
                .suspected();
        }
    }
}

fn check_changes(context: &Context, out: &mut Assessor) {
    let Some(changes) = &context.changes else { return };
    for (host, was, now) in changes.active_ports() {
        let Some((then, rate)) = was.wire_rate().zip(now.and_then(Port::wire_rate)) else { continue };
        if rate.label() >= then.label() {
            out.pass(port_subject(host.now, was));
            continue;
        }
        out.report(Verdict::Bad, port_subject(host.now, was), &CABLE)
            .observed(rate.to_string())
            .expected(format!("{then}, as in {}", changes.name))
            .why(format!("this is {} of it", percent(rate.label() / then.label())))
            .figures(rate.label(), then.label())
            .shown_if(host.is_same_node());
    }
}

fn same_network(a: &Port, b: &Port) -> bool {
    a.is_like(b) && a.manager_lid == b.manager_lid
}

/// The higher rate that the port should have, the reason, and whether that is certain. `twins` are in rising order.
fn wanted_rate(
    context: &Context,
    host: &Host,
    port: &Port,
    rate: LinkRate,
    twins: &[LinkRate],
) -> Option<(LinkRate, &'static str, bool)> {
    let is_higher = |other: &LinkRate| other.label() > rate.label();
    let role = |port: &Port| context.roles.get(host, port).filter(|_| !host.pasted).map(|assigned| assigned.role);
    let same_network = |a: &Port, b: &Port| same_network(a, b) && role(a) == role(b);
    let in_node = |wanted: &dyn Fn(&Port) -> bool| -> Vec<LinkRate> {
        host.ports.iter().filter(|other| wanted(other)).filter_map(Port::wire_rate).collect()
    };
    // A stated rate is that of the node's fastest network, not of its storage or management ports.
    let on_slower_network = in_node(&|other| !same_network(other, port)).iter().any(is_higher);
    if let Some(stated) = context.evidence.stated.link.filter(|stated| is_higher(stated) && !on_slower_network) {
        return Some((stated, "as stated", true));
    }
    // A paste does not show that two hosts are built alike, so it takes three to make a peer group.
    let has_peers = twins.len() > 2 || !host.pasted;
    let on_other_nodes = twins
        .get(twins.len() / 2)
        .copied()
        .filter(|rate| has_peers && is_higher(rate))
        .map(|rate| (rate, "as on the other nodes", true));
    // Without a model, Ethernet ports of two rates are most likely two kinds of card.
    let is_comparable = port.model.is_some()
        || port.layer != Some(LinkLayer::Ethernet)
        || in_node(&|other| same_network(other, port)).len() > 2;
    let in_this_node =
        usual(&in_node(&|other| same_network(other, port))).filter(|rate| is_comparable && is_higher(rate));
    let like = in_node(&|other| same_network(other, port));
    let best = like.iter().copied().find(is_higher).filter(|_| like.len() >= MANY_CARDS && port.model.is_some());
    let in_this_node = in_this_node.map(|rate| (rate, "as on identical cards in this node", false));
    on_other_nodes.or(in_this_node).or(best.map(|rate| (rate, AS_THE_BEST, false))).or(match rate {
        // Each plane of an XDR port has one lane.
        LinkRate::Lanes { generation, lanes: 1 }
            if port.layer != Some(LinkLayer::Ethernet) && generation != IbGeneration::Xdr =>
        {
            Some((LinkRate::four_lanes(generation), "since a link falls back to one lane when others fail", false))
        }
        // From ConnectX-4 on, whose model numbers start here, cards are for FDR or more.
        _ if port.layer == Some(LinkLayer::InfiniBand)
            && rate.label() <= BitRate::gbit(10.0)
            && port.model.as_deref() >= Some("MT4115")
            && port.model.as_deref() < Some("MT5") =>
        {
            Some((
                LinkRate::four_lanes(IbGeneration::Fdr),
                "or more, since this card falls back to SDR only when training fails",
                false,
            ))
        }
        _ => None,
    })
}

/// The rate that at least half of them reach.
fn usual(rates: &[LinkRate]) -> Option<LinkRate> {
    let mut sorted = rates.to_vec();
    sorted.sort_by(|a, b| a.label().0.total_cmp(&b.label().0));
    sorted.get(sorted.len() / 2).copied()
}

fn check_tcp_interfaces(context: &Context, out: &mut Assessor) {
    let Some(stated) = context.evidence.stated.link.map(LinkRate::label) else { return };
    let measured = context.bandwidth.iter().filter(|rail| rail.rail.protocol.uses_interfaces() && !rail.rail.fallback);
    for member in measured.flat_map(|rail| &rail.rail.members) {
        let interface = context.evidence.host(&member.node).zip(member.device.as_deref());
        if let Some(speed) =
            interface.and_then(|(host, name)| host.interface(name)?.speed).filter(|speed| *speed < stated)
        {
            out.report(Verdict::Unknown, member, &INTERFACE)
                .observed(format!("the interface runs at {speed}"))
                .expected(format!("{stated}, as stated"))
                .why("either this link is degraded, or the stated link is another one and was not tested")
                .suspected();
        }
    }
}

fn check_ethernet_peers(context: &Context, out: &mut Assessor) {
    for rail in context.evidence.rails.iter().filter(|rail| rail.protocol.uses_interfaces()) {
        let describe = |member: &Endpoint| {
            let host = context.evidence.host(&member.node)?;
            let interface = host.interface(member.device.as_deref()?)?;
            let card = interface.pci_address.as_deref().and_then(|address| host.pci_device(address));
            Some((card.map(|card| (card.vendor_id, card.device_id)), LinkRate::Label(interface.speed?)))
        };
        let cards: Vec<_> = rail.members.iter().filter_map(|member| Some((member, describe(member)?))).collect();
        for (member, (card, speed)) in &cards {
            let like: Vec<LinkRate> =
                cards.iter().filter(|(_, (other, _))| other == card).map(|(_, (_, speed))| *speed).collect();
            if let Some(wanted) = usual(&like).filter(|wanted| wanted.label() > speed.label()) {
                out.report(Verdict::Bad, *member, &INTERFACE)
                    .observed(speed.to_string())
                    .expected(format!("{wanted}, as on the other nodes"))
                    .why(format!("{speed} / {wanted} = {}", percent(speed.label() / wanted.label())));
            }
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let at = |device, rate: &str| Port { rate: rate.parse().ok(), ..port(device) };
    let storage = Port { manager_lid: Some(9), ..at("storage", "EDR") };
    let slow_ethernet =
        cluster(2).tcp().link("100G").host(1, |host| host.interfaces[0].speed = Some(BitRate::gbit(1.0)));
    Examples {
        fires: vec![
            (
                "fair? n0 c; fair? n1 c",
                cluster(2).each_host(|host| host.ports.extend([port("b"), at("c", "HDR100")])).done(),
            ),
            (
                "bad n2 eth0",
                cluster(3)
                    .tcp()
                    .each_host(|host| host.interfaces[0].speed = Some(BitRate::gbit(25.0)))
                    .host(2, |host| host.interfaces[0].speed = Some(BitRate::gbit(1.0)))
                    .done(),
            ),
            ("bad n2 mlx5_0", cluster(3).host(2, |host| host.ports[0].rate = "2xHDR".parse().ok()).done()),
            ("bad n0 mlx5_0", cluster(1).link("NDR").done()),
            ("bad n1 b", audited_again(|host| host.ports[1].rate = "EDR".parse().ok())),
            ("bad? n0 c", cluster(1).host(0, |host| host.ports.extend([port("b"), at("c", "EDR")])).done()),
            ("bad? n0 a", cluster(1).host(0, |host| host.ports = vec![at("a", "1xEDR")]).done()),
            ("unknown? n1 eth0", slow_ethernet.measure(|_, _| 0.94).done()),
        ],
        quiet: vec![
            cluster(1).link("200G").host(0, |host| host.ports.push(storage)).done(),
            cluster(1).link("400G").host(0, |host| host.ports[0].bonded = true).done(),
            cluster(1)
                .link("20G")
                .host(0, |host| (host.ports[0].software, host.ports[0].rate) = (true, "1xSDR".parse().ok()))
                .done(),
        ],
    }
}
