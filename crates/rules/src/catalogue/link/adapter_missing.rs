use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::roles::{card_of, ports_of_gpus};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "adapter-missing",
    title: "an adapter is missing",
    explanation: "A node has fewer RDMA ports than `--nics` states, or lacks a compute port of the site file, which is \
        bad. Or it has fewer of one kind of card than most nodes that have that kind, or one fewer than its GPUs, which is suspected: a card that falls off the bus leaves no \
        other trace. So is an AWS instance with fewer EFA devices than its type can have. In `compare`, a port that the reference had active is gone.",
    remedies: &[FIND],
    source: "The devices in /sys/class/infiniband.",
    kind: Kind::Fault,
    checks: "adapter count",
    caused_by: &[],
    reproduce: stock::PORTS,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const FIND: Remedy = Remedy {
    when: "Always",
    action: "On {node}, compare `lspci` with a healthy node and read `dmesg` for the driver's errors. {if=cabled}A card that \
        is not listed needs a power cycle, or reseating. {if=efa}If the instance was launched with all of its EFA \
        interfaces, and a container is given them all, stop and start it, or have AWS replace it.",
};

fn check(context: &Context, out: &mut Assessor) {
    if let Some(changes) = &context.changes {
        // A new driver may give the same cards other names.
        for (host, was, _) in
            changes.active_ports().filter(|(host, _, now)| now.is_none() && host.now.ports.len() < host.was.ports.len())
        {
            out.report(Verdict::Bad, port_subject(host.now, was), &FIND)
                .observed("it is not there")
                .expected(format!("an active port, as in {}", changes.name))
                .why("a card that falls off the bus leaves no other trace")
                .shown_if(host.is_same_node() && !host.now.pasted);
        }
    }
    let hosts = || context.evidence.hosts.iter().filter(|host| !host.pasted && context.evidence.purpose.has_stages());
    if let Some(stated) = context.evidence.stated.nics {
        for host in hosts() {
            // Storage and management ports must not make up for a missing rail.
            let count = match ports_of_gpus(host).len() {
                rails @ 1.. if stated as usize <= host.gpus.len() => rails,
                _ => host.ports.len(),
            };
            if count >= stated as usize {
                out.pass(host_subject(host));
                continue;
            }
            out.report(Verdict::Bad, host_subject(host), &FIND)
                .observed(counted(count, "RDMA port"))
                .expected(format!("{stated}, as stated"))
                .figures(count as u64, stated.into())
                .why("jobs that span all rails run at the pace of the node with the fewest");
        }
    }
    let mut counts: BTreeMap<[&Option<String>; 2], Vec<(&Host, usize)>> = BTreeMap::new();
    for host in hosts() {
        check_stated_ports(context, out, host);
        check_against_gpus(out, host);
        check_against_instance_type(out, host);
    }
    for log in &context.evidence.nccl {
        if let Some(counts) = log.efa_devices.zip(log.most_efa_devices).filter(|(count, most)| count < most) {
            let node = Subject { node: log.node.clone(), ..Subject::default() };
            report_efa_devices(out, node, counts.into(), "its instance type");
        }
    }
    // A paste does not show that two hosts are built alike, so it takes three to make a peer group.
    let pasted = || {
        context.evidence.hosts.iter().filter(|host| host.pasted && host.ports.iter().any(|port| port.model.is_some()))
    };
    let has_peers = pasted().count() > 2;
    for host in hosts().chain(pasted().filter(|_| has_peers)) {
        let mut own: BTreeMap<[&Option<String>; 2], usize> = BTreeMap::new();
        host.ports
            .iter()
            .filter(|port| !port.software)
            .for_each(|port| *own.entry([&port.model, &port.board_id]).or_default() += 1);
        own.into_iter().for_each(|(kind, count)| counts.entry(kind).or_default().push((host, count)));
    }
    for ([model, _], nodes) in counts {
        let usual = stats::median(nodes.iter().map(|(_, count)| *count as f64)).unwrap_or(0.0) as usize;
        // Far fewer is another kind of node, such as a login node.
        for (host, count) in nodes.iter().filter(|(_, count)| *count < usual && 2 * count >= usual) {
            // A paste may be cut short.
            out.report(if host.pasted { Verdict::Fair } else { Verdict::Bad }, host_subject(host), &FIND)
                .observed(format!("{} of {}", counted(*count, "port"), model.as_deref().unwrap_or("this card")))
                .expected(format!("{usual}, as on most other nodes"))
                .why("jobs that span all rails run at the pace of the node with the fewest")
                .figures(*count as u64, usual as u64)
                .suspected();
        }
    }
}

fn check_stated_ports(context: &Context, out: &mut Assessor, host: &Host) {
    let groups = context.evidence.site.iter().flat_map(|site| site.groups_of(host.node.as_deref()));
    let names = groups.filter_map(|group| group.roles.get(&Role::Compute)).flatten();
    let is_read = context.evidence.areas.is_empty() || context.evidence.areas.contains(&Area::Network);
    for name in
        names.filter(|name| is_read && !host.ports.iter().any(|port| port.is_named_in(std::slice::from_ref(name))))
    {
        out.report(Verdict::Bad, device_subject(host, name), &FIND)
            .observed("it is not there")
            .expected("a compute port, as the site file says")
            .why("a card that falls off the bus leaves no other trace");
    }
}

fn check_against_gpus(out: &mut Assessor, host: &Host) {
    let cards: BTreeSet<&str> = ports_of_gpus(host).into_iter().filter_map(|port| card_of(host, port)).collect();
    if host.gpus.len() >= 4 && host.gpus.len().is_multiple_of(2) && cards.len() + 1 == host.gpus.len() {
        out.report(Verdict::Bad, host_subject(host), &FIND)
            .observed(format!("{} beside {} GPUs", counted(cards.len(), "adapter"), host.gpus.len()))
            .expected("one for each GPU")
            .why("jobs that span all rails run at the pace of the node with the fewest")
            .figures(cards.len() as u64, host.gpus.len() as u64)
            .suspected();
    }
}

fn check_against_instance_type(out: &mut Assessor, host: &Host) {
    let Some(name) = host.settings.get(facts::PRODUCT) else { return };
    let Some(EfaInstance { most_devices, .. }) = EfaInstance::of(name) else { return };
    let count = host.ports.iter().filter(|port| port.is_efa()).count() as u32;
    if count >= most_devices {
        out.pass(host_subject(host));
    } else {
        report_efa_devices(out, host_subject(host), [count, most_devices], &format!("a {name}"));
    }
}

fn report_efa_devices(out: &mut Assessor, node: Subject, [count, most_devices]: [u32; 2], instance: &str) {
    // Some are launched with a half or a quarter of them, or with none.
    let may_be_meant = count == 0 || most_devices.is_multiple_of(count);
    out.report(if may_be_meant { Verdict::Fair } else { Verdict::Bad }, node, &FIND)
        .observed(counted(count as usize, "EFA device"))
        .expected(format!("{most_devices}, as {instance} can have"))
        .why("jobs that span all rails run at the pace of the node with the fewest")
        .figures(u64::from(count), u64::from(most_devices))
        .suspected();
}

#[cfg(test)]
fn examples() -> Examples {
    let four = || cluster(3).each_host(|host| host.ports.extend(["b", "c", "d"].map(port)));
    let p5 = |count: usize| {
        let efa = |number| port(&format!("rdmap{number}s0"));
        cluster(1)
            .host(0, |host| host.ports = (0..count).map(efa).collect())
            .host(0, |host| _ = host.settings.insert(facts::PRODUCT.into(), "p5.48xlarge".into()))
    };
    let logged = |count: u32| {
        let start = "n0:7:9 [0] NCCL INFO NET/OFI";
        pasted(&format!(
            "{start} Running on p5.48xlarge platform\n{start} Selected provider is efa (found {count} nics)\n"
        ))
    };
    Examples {
        fires: vec![
            ("bad? n0", logged(31)),
            ("fair? n0", logged(4)),
            ("bad? n0", p5(31).done()),
            ("fair? n0", p5(8).done()),
            ("bad? n1", four().host(1, |host| host.ports.truncate(3)).done()),
            ("bad n0", cluster(1).with(|evidence| evidence.stated.nics = Some(2)).done()),
            ("bad n1 b", audited_again(|host| host.ports.truncate(1))),
        ],
        quiet: vec![
            audited_again(|host| host.ports[1].device = "renamed".into()),
            four().done(),
            p5(32).done(),
            logged(32),
            four().host(1, |host| host.ports.truncate(1)).done(),
        ],
    }
}
