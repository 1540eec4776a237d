use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::link_status::LinkStatus;
use crate::analysis::roles::{card_of, is_spare_function, is_stated_compute, ports_of_gpus};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "port-down",
    title: "port is down",
    explanation: "An RDMA port has no link. Many ports are uncabled on purpose, so it is a fault only on evidence: the \
        site file calls it compute, the same port is up on most other nodes, identical cards in the node have more \
        ports up, it is a GPU's own adapter, or the node has no live port of its kind; or, in `compare`, it was up in the reference. Any other down port gets a note. \
        An EFA port always reads active, so it is not judged.",
    remedies: &[CABLE, ENABLE, VIRTUAL, UNPLUGGED, NEGOTIATION, NO_SIGNAL, POOR_SIGNAL],
    source: "The port's `state` and `phys_state` in /sys/class/infiniband.",
    kind: Kind::Fault,
    checks: "port state",
    caused_by: &[&link::module_unhealthy::RULE],
    reproduce: stock::PORTS,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const CABLE: Remedy = Remedy {
    when: "No link",
    action: "Check the cable and the switch port of {device} on {node}; [[{if=mellanox}`mlxlink -d {device} -m`||{if=mellanox}mlxlink||`ethtool` with and without `-m`]] \
        shows whether a module is seated and why the link does not train.",
};
const ENABLE: Remedy = Remedy {
    when: "The port is disabled",
    action: "Enable the port on {node}: [[`ip link set {interface} up`||bring its interface up, or for InfiniBand \
        run `ibportstate -C {device} -P {port} -D 0 {port} enable`||bring its interface up]]. If it stays \
        down, check the cable and the switch port.",
};
const VIRTUAL: Remedy = Remedy {
    when: "The link is up, and the port is down",
    action: "This is how an InfiniBand virtual function looks until it has a GUID. On its host, set its node and port GUIDs \
        and `ip link set PARENT vf N state auto`; and turn virtualization on in the subnet manager (`virt_enabled 2`).",
};
const UNPLUGGED: Remedy = Remedy {
    when: "The firmware sees no cable",
    action: "Plug the cable into {device} on {node}, or push it in until it latches.",
};
const NEGOTIATION: Remedy = Remedy {
    when: "The ends do not agree",
    action: "Give {device} on {node} and its switch port the same protocol, speed, FEC and auto-negotiation, and check \
        that the cable supports them.",
};
const NO_SIGNAL: Remedy = Remedy {
    when: "No signal arrives",
    action: "Check that the far end of {device} on {node} is plugged in, powered and enabled.",
};
const POOR_SIGNAL: Remedy = Remedy {
    when: "The link does not train",
    action: "Reseat and clean both ends of the cable of {device} on {node}; if it stays down, replace the cable.",
};

const MANY_CARDS: usize = 6;

struct Reason {
    verdict: Verdict,
    shown: bool,
    why: String,
}

fn check(context: &Context, out: &mut Assessor) {
    check_changes(context, out);
    for (host, port) in context.evidence.ports().filter(|(_, port)| port.is_active()) {
        match port.is_efa() {
            true => out.not_assessed(port_subject(host, port), "an EFA port always reads active"),
            false => _ = out.pass(port_subject(host, port)),
        }
    }
    let mut twins: BTreeMap<TwinKey, Twins> = BTreeMap::new();
    for (_, port) in context.evidence.ports().filter(|(host, port)| !is_unassigned(host, port)) {
        let twins = twins.entry(port.twin_key()).or_default();
        twins.all += 1;
        twins.active += usize::from(port.is_active());
    }
    let mut uncabled = Vec::new();
    for (host, port) in context.evidence.ports().filter(|(_, port)| port.state == Some(PortState::Down)) {
        let mut groups = context.evidence.site.iter().flat_map(|site| site.groups_of(host.node.as_deref()));
        if is_unassigned(host, port) || groups.any(|group| port.is_named_in(&group.uncabled)) {
            continue;
        }
        let in_node = against_other_cards(context, host, port).into_iter().chain(as_a_gpus_own(host, port));
        let reason = match is_stated_compute(context.evidence, host, port) {
            true => Some(Reason {
                verdict: Verdict::Bad,
                shown: true,
                why: "the site file makes it a compute port".to_owned(),
            }),
            false => against_peers(twins[&port.twin_key()], in_node.max_by_key(|reason| reason.verdict), host),
        };
        let Some(Reason { verdict, shown, why }) = reason.or_else(|| only_dead_ports(host, port)) else {
            out.not_assessed(port_subject(host, port), "it is taken to be uncabled on purpose");
            uncabled.push(&port.device);
            continue;
        };
        let physical = port.physical_state.as_deref().unwrap_or("unknown");
        let is_disabled = physical == "Disabled" || (port.software && port.interface.is_some());
        let interface = port.interface.as_ref().filter(|_| port.layer != Some(LinkLayer::InfiniBand));
        let remedy = match LinkStatus::of(port) {
            _ if is_disabled => &ENABLE,
            _ if physical == "LinkUp" && port.layer == Some(LinkLayer::InfiniBand) => &VIRTUAL,
            Some(LinkStatus::Closed) => &ENABLE,
            Some(LinkStatus::Unplugged) => &UNPLUGGED,
            Some(LinkStatus::Negotiation) => &NEGOTIATION,
            Some(LinkStatus::NoSignal) => &NO_SIGNAL,
            Some(LinkStatus::PoorSignal) => &POOR_SIGNAL,
            Some(LinkStatus::ModuleFault | LinkStatus::Other) | None => &CABLE,
        };
        out.report(verdict, port_subject(host, port), remedy)
            .observed(format!(
                "state down, physical state {physical}{}",
                port.advice.as_ref().map(|advice| format!("; {advice}")).unwrap_or_default()
            ))
            .expected("active, LinkUp")
            .why(why)
            .with("interface", interface.map_or("", String::as_str))
            .shown_if(shown)
            .origin(&port.origin);
    }
    if !uncabled.is_empty() {
        out.note(format!("down, and taken to be uncabled on purpose: {}", hostlist::fold(uncabled)));
    }
    for (test, failure) in context.failures(Cause::PortDown) {
        out.report(Verdict::Bad, test.failing_ends().0, &CABLE)
            .observed(&failure.detail)
            .expected("active, LinkUp")
            .why("it was active when the run began, so the link may be flapping")
            .seen_in(&test);
    }
}

fn check_changes(context: &Context, out: &mut Assessor) {
    let Some(changes) = &context.changes else { return };
    for (host, was, now) in changes.active_ports() {
        match now.and_then(|now| now.state) {
            Some(PortState::Down) => {
                out.report(Verdict::Bad, port_subject(host.now, was), &CABLE)
                    .observed("down")
                    .expected(format!("active, as in {}", changes.name))
                    .why("it had a link, so it is not uncabled on purpose")
                    .shown_if(host.is_same_node());
            }
            Some(PortState::Active) => {
                out.pass(port_subject(host.now, was));
            }
            Some(PortState::Init | PortState::Armed) | None => {}
        }
    }
}

/// The same port on all nodes, the one in question too.
#[derive(Clone, Copy, Default)]
struct Twins {
    all: usize,
    active: usize,
}

fn against_peers(Twins { all, active }: Twins, by_cards: Option<Reason>, host: &Host) -> Option<Reason> {
    let others = all - 1;
    // A paste does not show that two hosts are built alike, so it takes three to make a peer group.
    if host.pasted && others < 2 {
        return by_cards;
    }
    let why = format!("the same port is active on {active} of {}", counted(others, "other node"));
    match (active, by_cards) {
        (1.., _) if 2 * active >= others => Some(Reason { verdict: Verdict::Bad, shown: true, why }),
        (1.., None) => Some(Reason { verdict: Verdict::Fair, shown: false, why }),
        // Down on every node, it is either a dead switch or left uncabled throughout.
        (0, Some(reason)) if others > 0 => {
            Some(Reason { verdict: Verdict::Fair, why: format!("{}, though {why}", reason.why), ..reason })
        }
        (_, reason) => reason,
    }
}

/// A virtual function that belongs to another pod, or to nobody, is down until its owner brings it up.
fn is_unassigned(host: &Host, port: &Port) -> bool {
    let function = port.pci_address.as_deref().and_then(|address| host.pci_device(address));
    let owner = function.and_then(|function| function.physical_function.as_ref());
    let is_told_by_owner =
        owner.is_some() && host.ports.iter().any(|other| other.pci_address.as_ref() == owner && !other.is_active());
    function.is_some_and(|function| function.virtual_function)
        && (port.lacks_device_file || is_spare_function(host, port) || is_told_by_owner)
}

/// A node that stands alone has none of them cabled, and some sites cable every second one.
fn as_a_gpus_own(host: &Host, port: &Port) -> Option<Reason> {
    let own = ports_of_gpus(host);
    let cards = |ports: &mut dyn Iterator<Item = &&Port>| {
        ports.filter_map(|port| card_of(host, port)).collect::<BTreeSet<&str>>()
    };
    let (all, live) =
        (cards(&mut own.iter()), cards(&mut own.iter().filter(|port| port.state != Some(PortState::Down))));
    card_of(host, port).filter(|card| all.contains(card) && !live.contains(card))?;
    let why = format!("{} of the GPUs' {} own adapters have a link", live.len(), all.len());
    Some(match live.is_empty() || 2 * live.len() == all.len() {
        true => Reason {
            verdict: Verdict::Fair,
            shown: false,
            why: format!("{why}; if that is meant, list the others as `uncabled` in the site file"),
        },
        false => Reason { verdict: Verdict::Bad, shown: false, why },
    })
}

fn against_other_cards(context: &Context, host: &Host, port: &Port) -> Option<Reason> {
    let slot = |port: &Port| card_of(host, port);
    let card = |port: &Port| slot(port).unwrap_or(&port.device).to_owned();
    let mut live_ports: BTreeMap<String, usize> = BTreeMap::new();
    for like in host.ports.iter().filter(|like| like.is_like(port) && !is_unassigned(host, like)) {
        *live_ports.entry(card(like)).or_default() += usize::from(like.state != Some(PortState::Down));
    }
    let own = live_ports.get(&card(port))?;
    let (better, cards) = (live_ports.values().filter(|live| *live > own).count(), live_ports.len());
    let why = format!("{better} of {cards} identical cards in this node have more ports up");
    // Storage and management ports are often cabled on one card only.
    let is_rail = host.ports.iter().any(|like| like.is_like(port) && context.roles.is(Role::Compute, host, like));
    let of_gpus = ports_of_gpus(host);
    let is_spare = of_gpus.len() >= host.gpus.len().max(1) && of_gpus.iter().all(|own| slot(own) != slot(port));
    match (2 * better).cmp(&cards) {
        _ if is_spare && of_gpus.iter().any(|own| own.is_like(port)) => None,
        // So many cards of one kind are the rails.
        std::cmp::Ordering::Less if *own == 0 && cards >= MANY_CARDS && port.layer == Some(LinkLayer::InfiniBand) => {
            Some(Reason {
                verdict: Verdict::Fair,
                shown: false,
                why: format!("only {better} of {cards} identical cards in this node have a link"),
            })
        }
        std::cmp::Ordering::Greater => Some(Reason { verdict: Verdict::Bad, shown: false, why }),
        // Without addresses, half being down is just what the second ports of two-port cards look like.
        std::cmp::Ordering::Equal if slot(port).is_some() && is_rail => {
            Some(Reason { verdict: Verdict::Fair, shown: false, why })
        }
        _ => None,
    }
}

fn only_dead_ports(host: &Host, port: &Port) -> Option<Reason> {
    // Many Ethernet cards offer RDMA that nobody means to use.
    let incidental = port.layer == Some(LinkLayer::Ethernet) && !port.software;
    let verdict = if incidental { Verdict::Fair } else { Verdict::Bad };
    let all_down = host.ports.iter().all(|port| port.state == Some(PortState::Down));
    if all_down {
        return Some(Reason { verdict, shown: false, why: "the node has no live RDMA port".to_owned() });
    }
    // The unused port of a card for both networks stays InfiniBand, so only a card of its own counts.
    let mut live = host.ports.iter().filter(|other| other.state != Some(PortState::Down));
    let is_only_card = port.layer == Some(LinkLayer::InfiniBand)
        && live.all(|other| other.layer == Some(LinkLayer::Ethernet) && other.model != port.model);
    is_only_card.then(|| Reason {
        verdict: Verdict::Fair,
        shown: false,
        why: "the node has no live InfiniBand port".to_owned(),
    })
}

#[cfg(test)]
fn examples() -> Examples {
    let down = |device| Port { state: Some(PortState::Down), ..port(device) };
    Examples {
        fires: vec![
            ("bad n1 b", audited_again(|host| host.ports[1].state = Some(PortState::Down))),
            ("fair? n0 c; fair? n1 c", cluster(2).each_host(|host| host.ports.extend([port("b"), down("c")])).done()),
            ("bad n1 mlx5_0", cluster(3).host(1, |host| host.ports[0].state = Some(PortState::Down)).done()),
            ("bad? n0 c", cluster(1).host(0, |host| host.ports = vec![port("a"), port("b"), down("c")]).done()),
            (
                "fair? n0 a",
                cluster(1)
                    .host(0, |host| {
                        host.ports =
                            vec![down("a"), Port { layer: Some(LinkLayer::Ethernet), model: None, ..port("b") }]
                    })
                    .done(),
            ),
            ("bad? n0 a", cluster(1).host(0, |host| host.ports = vec![down("a")]).done()),
        ],
        quiet: vec![
            cluster(3)
                .each_host(|host| host.ports.push(Port { model: None, ..down("spare") }))
                .host(0, |host| host.ports[1] = port("spare"))
                .done(),
            cluster(1).host(0, |host| host.ports = vec![port("a"), down("b"), port("c"), down("d")]).done(),
        ],
    }
}
