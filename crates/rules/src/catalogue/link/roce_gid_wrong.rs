use std::collections::BTreeMap;

use crate::analysis::reach::unroutable_gid;
use crate::analysis::roles::{card_of, is_stated_compute, ports_of_gpus};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "roce-gid-wrong",
    title: "wrong GID index",
    explanation: "The chosen GID index is empty, or nothing answered over a GID that can't cross a router (RoCE v1, or \
        a link-local address) while the port has one that can. The right index differs between nodes and \
        drivers, so railcheck picks it for each port unless told otherwise. A pasted perftest run that gave \
        no result is suspected of it too, if its GIDs are link-local, or are of index 0 and in different \
        subnets. So is a live RoCE port with no IP address, where the same port on most other nodes has one. A GID of \
        zeros in perftest's header is bad, and so is a show_gids that finds none. A port for which it lists only \
        link-local GIDs is fair and suspected, if most of the node's ports have an address or none has.",
    remedies: &[CHOOSE, ADDRESS, SHOW, NONE],
    source: "`gids` and `gid_attrs` in /sys/class/infiniband.",
    kind: Kind::Fault,
    checks: "RoCE addresses",
    caused_by: &[],
    reproduce: stock::PORTS,
    category: Category::Reach,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const CHOOSE: Remedy = Remedy {
    when: "The port has a routable GID",
    action: "Leave out `--gid-index`[[, or use index {index}; for jobs, `NCCL_IB_GID_INDEX={index}` or perftest's \
        `-x {index}`]].",
};
const ADDRESS: Remedy = Remedy {
    when: "The port has none",
    action: "Give the interface of {device} on {node} an IP address: RoCE v2 GIDs are made from it.",
};
const SHOW: Remedy = Remedy {
    when: "A pasted test",
    action: "List the GIDs with [[{if=mellanox}`show_gids` or ]]`ibv_devinfo -v`, and give both ends a RoCE v2 one with perftest's \
        `-x`.",
};

const NONE: Remedy = Remedy {
    when: "The node has no GID",
    action: "See whether `ibv_devices` lists an adapter on {node}, and give its interface an IP address. A container \
        sees only the GIDs of interfaces in its own network namespace.",
};

fn check(context: &Context, out: &mut Assessor) {
    check_addresses(context, out);
    check_listings(context, out);
    check_pasted_tests(context, out);
    let evidence = context.evidence;
    for (test, failure) in context.links().filter_map(|test| Some((test, test.failure()?))) {
        for endpoint in [test.from, test.to] {
            let port = evidence.port(endpoint);
            let empty = evidence.gid_index.zip(port).filter(|(index, port)| port.gid(*index).is_none());
            let (observed, why, shown) =
                match (failure.cause, unroutable_gid(evidence, test.conditions.protocol, endpoint)) {
                    (Cause::GidWrong, _) if empty.is_some() || endpoint == test.failing_ends().0 => {
                        (failure.detail.clone(), "a queue pair needs a source address".to_owned(), true)
                    }
                    (cause, Some(gid)) if cause.is_unreachable() => (
                        describe(gid),
                        format!("that GID can't cross a router, and nothing answered: {}", failure.detail),
                        false,
                    ),
                    _ => continue,
                };
            let best = port.and_then(Port::best_gid);
            out.report(Verdict::Bad, endpoint, if best.is_some() { &CHOOSE } else { &ADDRESS })
                .observed(observed)
                .expected(best.map_or("a RoCE v2 GID with an IP address".to_owned(), describe))
                .why(why)
                .with("index", best.map_or(0, |gid| gid.index))
                .shown_if(shown)
                .seen_in(&test);
        }
    }
}

fn describe(gid: &Gid) -> String {
    let version = gid.roce_version.map(|version| format!(", RoCE v{version}")).unwrap_or_default();
    format!("GID index {} ({}{version})", gid.index, gid.ip())
}

fn check_pasted_tests(context: &Context, out: &mut Assessor) {
    for table in context
        .tables
        .iter()
        .map(|graded| &graded.table)
        .filter(|table| table.rows.is_empty() && table.connection.layer != Some(LinkLayer::InfiniBand))
    {
        let ends = [("local", table.connection.local_gid), ("remote", table.connection.remote_gid)];
        let empty: Vec<&str> =
            ends.iter().filter(|(_, gid)| gid.is_some_and(|gid| gid.is_unspecified())).map(|(end, _)| *end).collect();
        if !empty.is_empty() {
            let index = table.connection.gid_index.map(|index| format!(" at index {index}")).unwrap_or_default();
            out.report(Verdict::Bad, table.subject(), &SHOW)
                .observed(format!("the {} GID{index} is all zeros", empty.join(" and the ")))
                .expected("a RoCE v2 GID at both ends")
                .why("that entry is empty: the interface has no address, or it is in another network namespace")
                .origin(table.origin());
            continue;
        }
        if table.connection.layer.is_none() {
            continue;
        }
        let Connection { local_gid: Some(local), remote_gid: Some(remote), gid_index, .. } = table.connection else {
            continue;
        };
        let network = |gid: std::net::Ipv6Addr| {
            Subnet { address: gid.to_canonical(), prefix: if gid.to_ipv4_mapped().is_some() { 24 } else { 64 } }
                .network()
        };
        let why = match gid_index {
            _ if local.is_unicast_link_local() || remote.is_unicast_link_local() => {
                "a link-local GID can't cross a router"
            }
            _ if local.to_ipv4_mapped().is_some() != remote.to_ipv4_mapped().is_some() => {
                "one GID is IPv4 and the other IPv6"
            }
            // Even indices are RoCE v1 on mlx5.
            Some(0 | 2) if network(local) != network(remote) => {
                "the GIDs seem to be in different subnets, and this index is usually RoCE v1, which can't cross a router"
            }
            _ => continue,
        };
        let index = gid_index.map(|index| format!(" with GID index {index}")).unwrap_or_default();
        out.report(Verdict::Bad, table.subject(), &SHOW)
            .observed(format!("no result{index}, from {} to {}", local.to_canonical(), remote.to_canonical()))
            .expected("a RoCE v2 GID at both ends")
            .why(why)
            .suspected()
            .origin(table.origin());
    }
}

/// show_gids does not say whether a port is up.
fn check_listings(context: &Context, out: &mut Assessor) {
    for host in context.evidence.hosts.iter().filter(|host| host.pasted) {
        if let Some(origin) = &host.no_gids {
            out.report(Verdict::Bad, host_subject(host), &NONE)
                .observed("show_gids finds no GID")
                .expected("a GID for each port")
                .why("a queue pair needs a source address")
                .origin(origin);
        }
        let listed: Vec<&Port> =
            host.ports.iter().filter(|port| !port.gids.is_empty() && port.state != Some(PortState::Down)).collect();
        let usable = listed.iter().filter(|port| !port.lacks_address()).count();
        let is_odd = usable == 0
            || (2 * usable > listed.len() && listed.iter().all(|port| port.layer == Some(LinkLayer::Ethernet)));
        for port in listed.iter().filter(|port| port.layer == Some(LinkLayer::Ethernet)) {
            if !port.lacks_address() {
                out.pass(port_subject(host, port)).category(Category::Configuration);
            } else if is_odd {
                out.report(Verdict::Fair, port_subject(host, port), &ADDRESS)
                    .observed("only link-local GIDs")
                    .expected("a RoCE v2 GID with an IP address")
                    .why(format!(
                        "those can't cross a router; {usable} of {} here have an address",
                        counted(listed.len(), "port")
                    ))
                    .category(Category::Configuration)
                    .suspected()
                    .origin(&port.origin);
            } else {
                out.note(format!("{} has no IP address, and is taken not to be meant for RoCE", port.device));
            }
        }
    }
}

/// For a port without an address: why it should have one, if it should.
fn as_a_rail(context: &Context, host: &Host, port: &Port) -> Option<(Verdict, &'static str)> {
    if is_stated_compute(context.evidence, host, port) {
        return Some((Verdict::Bad, "the site file makes it a compute port"));
    }
    let own = ports_of_gpus(host);
    // In a pod or beside virtual functions, another function of the card has the address.
    let of_card = || host.ports.iter().filter(|other| card_of(host, other) == card_of(host, port));
    let has_functions = host.pci.iter().any(|function| function.virtual_function);
    if has_functions || of_card().any(Port::is_usable) || !own.iter().any(|own| std::ptr::eq(*own, port)) {
        return None;
    }
    Some(match own.iter().any(|other| other.is_usable()) {
        true => (Verdict::Bad, "it is a GPU's own adapter, and the others can be reached"),
        false => (Verdict::Fair, "none of the GPUs' own adapters has an address, so they were not taken for rails"),
    })
}

fn check_addresses(context: &Context, out: &mut Assessor) {
    let has_address = |port: &Port| port.is_active() && !port.lacks_address();
    // For each port of nodes that are built alike: how many there are, and how many have an address.
    let mut twins: BTreeMap<TwinKey, (usize, usize)> = BTreeMap::new();
    for (_, port) in context.evidence.ports() {
        let (all, with_address) = twins.entry(port.twin_key()).or_default();
        *all += 1;
        *with_address += usize::from(has_address(port));
    }
    let is_roce = |port: &Port| port.is_active() && port.layer == Some(LinkLayer::Ethernet) && !port.gids.is_empty();
    for (host, port) in context.evidence.ports().filter(|(_, port)| is_roce(port)) {
        let (all, with_address) = twins[&port.twin_key()];
        if has_address(port) {
            out.pass(port_subject(host, port)).category(Category::Configuration);
        } else if 2 * with_address >= all && (all > 2 || !host.pasted) {
            out.report(Verdict::Bad, port_subject(host, port), &ADDRESS)
                .observed("only a link-local GID")
                .expected("a RoCE v2 GID with an IP address")
                .why(format!("the same port has an address on {}", counted(with_address, "other node")))
                .category(Category::Configuration)
                .origin(&port.origin);
        } else if let Some((verdict, why)) = as_a_rail(context, host, port) {
            out.report(verdict, port_subject(host, port), &ADDRESS)
                .observed("only a link-local GID")
                .expected("a RoCE v2 GID with an IP address")
                .why(why)
                .category(Category::Configuration)
                .suspected();
        } else {
            out.not_assessed(port_subject(host, port), "it has no IP address, and may not be meant for RoCE");
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let gid =
        |index, address: &str| Gid { index, address: address.parse().unwrap(), roce_version: Some(2), interface: None };
    let roce = |index| {
        let gids = vec![gid(0, "fe80::1"), gid(1, "::ffff:10.0.0.1")];
        let ports = cluster(2)
            .each_host(|host| (host.ports[0].layer, host.ports[0].gids) = (Some(LinkLayer::Ethernet), gids.clone()));
        ports.with(|evidence| evidence.gid_index = Some(index))
    };
    let zeros = ["00"; 16].join(":");
    let link_local = "mlx5_0\t1\t1\tfe80:0000:0000:0000:0200:00ff:fe00:0001\t\t\tv2\teth0\n";
    let routable = "mlx5_0\t1\t3\t0000:0000:0000:0000:0000:ffff:0a00:0001\t10.0.0.1\tv2\teth0\n";
    Examples {
        fires: vec![
            ("bad", pasted(&format!("RDMA_Write BW Test\n local address: LID 0000 QPN 0x01\n GID: {zeros}\n"))),
            ("bad", pasted("n_gids_found=0\n")),
            ("fair? mlx5_0", pasted(link_local)),
            ("bad n1 mlx5_0", roce(1).host(1, |host| host.ports[0].gids.truncate(1)).done()),
            (
                "bad n0 mlx5_0; bad n1 mlx5_0",
                roce(7).fail(LinkTest::Reach, Cause::GidWrong, |from, _| from == 0).done(),
            ),
            ("bad? n0 mlx5_0; bad? n1 mlx5_0", roce(0).fail(LinkTest::Reach, Cause::RetryExceeded, |_, _| true).done()),
        ],
        quiet: vec![
            pasted(&format!("{link_local}{routable}")),
            roce(1).fail(LinkTest::Reach, Cause::RetryExceeded, |_, _| true).done(),
            roce(0).fail(LinkTest::Reach, Cause::RetryExceeded, |_, _| false).done(),
        ],
    }
}
