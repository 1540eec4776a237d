//! Sorting adapters into rails: by the network that they are on and their place in the node, never by name.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use railcheck_model::{Endpoint, Host, Interface, LinkLayer, Port, Protocol, Rail, Role, Skipped, Subnet, TestOptions};
use railcheck_rules::{Roles, is_spare_function};

#[derive(Debug, Default)]
pub struct Rails {
    pub rails: Vec<Rail>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone)]
struct Member<'a> {
    host: &'a Host,
    port: &'a Port,
    network: String,
}

impl Member<'_> {
    fn endpoint(&self) -> Endpoint {
        let node = self.host.node.clone().unwrap_or_default();
        Endpoint { node, device: Some(self.port.device.clone()), port: Some(self.port.number) }
    }

    /// Like nodes have their cards at the same PCI addresses, whatever names the driver gave them. Pods get any
    /// virtual function of a card.
    fn place(&self) -> (Option<&str>, u8) {
        let address = self.port.pci_address.as_deref();
        let card = address.and_then(|address| self.host.pci_device(address)?.physical_function.as_deref());
        (card.or(address), self.port.number)
    }
}

impl Rails {
    /// With `loopback`, each port is a rail of its own.
    pub fn rdma(hosts: &[&Host], options: &TestOptions, roles: &Roles, loopback: bool) -> Self {
        let mut found = Self::default();
        let members: Vec<Member> = hosts.iter().flat_map(|host| found.usable_ports(host, options)).collect();
        let mut groups: Vec<Vec<Member>> = match loopback {
            true => members.into_iter().map(|member| vec![member]).collect(),
            false => found.pair_up(members),
        };
        if !loopback && options.devices.is_empty() && options.rails.is_empty() {
            found.keep_compute_network(&mut groups, roles);
        }
        for group in groups {
            let members: Vec<Endpoint> = group.iter().map(Member::endpoint).collect();
            let guessed = group.iter().any(|member| member.network != group[0].network);
            let name = group[0].port.device.clone();
            found.rails.push(Rail { protocol: Protocol::Rdma, name, members, guessed, fallback: false });
        }
        found
    }

    fn skip(&mut self, host: &Host, device: &str, why: &str) {
        self.skipped.push(Skipped::new(format!("tests on {device}"), why).on(host.node.as_deref()));
    }

    fn skip_foreign(&mut self, host: &Host, device: &str, network: &str) {
        self.skip(
            host,
            device,
            &format!("it is {network}, which railcheck's RDMA tests can't drive; TCP stands in for it"),
        );
    }

    fn usable_ports<'a>(&mut self, host: &'a Host, options: &TestOptions) -> Vec<Member<'a>> {
        for missing in options.devices.iter().filter(|name| !host.ports.iter().any(|port| port.device == **name)) {
            let internal = host.internal_ports.iter().find(|port| port.device == *missing);
            self.skip(host, missing, internal.map_or("the node has no such RDMA device", |port| &port.why));
        }
        for adapter in &host.slingshot_adapters {
            self.skip_foreign(host, adapter, "Slingshot");
        }
        let asked = |port: &&Port| {
            (options.devices.is_empty() || options.devices.contains(&port.device))
                && options.device_port.is_none_or(|number| number == port.number)
        };
        let mut members = Vec::new();
        for port in host.ports.iter().filter(asked) {
            if options.devices.is_empty() && is_spare_function(host, port) {
                continue;
            }
            if let Some(network) = port.foreign_network() {
                self.skip_foreign(host, &port.device, network);
                continue;
            }
            let why = match network(host, port, options) {
                _ if port.lacks_device_file => "it has no file in /dev/infiniband here, so it is not this container's",
                _ if !port.is_active() => "the port is not active",
                None => "it has no IP address, and so no routable GID",
                Some(network) => {
                    members.push(Member { host, port, network });
                    continue;
                }
            };
            self.skip(host, &port.device, why);
        }
        members.sort_by(|a, b| a.place().cmp(&b.place()));
        members
    }

    /// A routed RoCE fabric gives each node subnets of its own, so RoCE ports that are alone on theirs are paired too.
    fn pair_up<'a>(&mut self, members: Vec<Member<'a>>) -> Vec<Vec<Member<'a>>> {
        let mut networks: BTreeMap<String, Vec<Member>> = BTreeMap::new();
        members.into_iter().for_each(|member| networks.entry(member.network.clone()).or_default().push(member));
        let (parts, alone): (Vec<Vec<Member>>, _) =
            networks.into_values().flat_map(by_place).partition(|rail| rail.len() > 1);
        let mut rails = join_leaves(parts);
        let (mut routed, mut left): (Vec<Member>, Vec<Member>) = (Vec::new(), Vec::new());
        for member in alone.into_iter().flatten() {
            let fits = |rail: &&mut Vec<Member>| {
                rail[0].port.layer == member.port.layer
                    && rail[0].place() == member.place()
                    && rail.iter().all(|other| other.host.node != member.host.node)
            };
            match (rails.iter_mut().find(fits), member.port.layer) {
                (Some(rail), _) => rail.push(member),
                (None, Some(LinkLayer::Ethernet)) => routed.push(member),
                (None, _) => left.push(member),
            }
        }
        routed.sort_by(|a, b| (&a.host.node, a.place()).cmp(&(&b.host.node, b.place())));
        for rail in by_place(routed) {
            if rail.len() > 1 { rails.push(rail) } else { left.extend(rail) }
        }
        for member in left {
            self.skip(member.host, &member.port.device, "no other node has a port on its network");
        }
        rails.sort_by(|a, b| a[0].place().cmp(&b[0].place()));
        rails
    }

    /// In a mixed cluster a rail may be the compute network of only some of its nodes.
    fn keep_compute_network(&mut self, rails: &mut Vec<Vec<Member>>, roles: &Roles) {
        let is_compute = |member: &Member| roles.is(Role::Compute, member.host, member.port);
        for member in rails.extract_if(.., |rail| !rail.iter().any(is_compute)).flatten() {
            let role = roles.get(member.host, member.port).map_or(Role::Storage, |assigned| assigned.role);
            self.skip(member.host, &member.port.device, &format!("it is a {role} port; name it with --device"));
        }
    }

    /// With `--rails`, one for each IP subnet. Otherwise one for each interface that was named, or else one: over a
    /// fast network that the RDMA tests can't drive, or of the interfaces that the logins came in on.
    pub fn tcp(hosts: &[&Host], options: &TestOptions) -> Self {
        let mut found = Self::default();
        if !options.rails.is_empty() && options.interfaces.is_empty() {
            by_subnet(hosts).iter().for_each(|members| found.add_tcp(members));
            found.rails.sort_by(|a, b| a.name.cmp(&b.name));
            return found;
        }
        let hosts_have_foreign =
            hosts.iter().all(|host| foreign_interfaces(host).any(|name| tcp_address(host, Some(name)).is_some()));
        let named = options.interfaces.iter().map(|name| Some(name.as_str()));
        for wanted in named.chain(options.interfaces.is_empty().then_some(None)) {
            let mut members = Vec::new();
            for host in hosts {
                let of_foreign = || foreign_interfaces(host).find_map(|name| tcp_address(host, Some(name)));
                let is_foreign = wanted.is_none() && hosts_have_foreign;
                match is_foreign.then(of_foreign).flatten().or_else(|| tcp_address(host, wanted)) {
                    Some((interface, subnet)) => members.push((*host, interface, subnet)),
                    None => found.skip(
                        host,
                        wanted.unwrap_or("TCP"),
                        "the node has no such interface that is up and has an address",
                    ),
                }
            }
            found.add_tcp(&members);
        }
        found
    }

    fn add_tcp(&mut self, members: &[TcpMember]) {
        let [(_, first, subnet), _, ..] = members else { return };
        let endpoint = |(host, interface, _): &TcpMember| Endpoint {
            node: host.node.clone().unwrap_or_default(),
            device: Some(interface.name.clone()),
            port: None,
        };
        self.rails.push(Rail {
            protocol: Protocol::Tcp,
            name: first.name.clone(),
            members: members.iter().map(endpoint).collect(),
            guessed: members.iter().any(|(.., other)| other.network() != subnet.network()),
            fallback: false,
        });
    }
}

/// The IP interfaces of a node whose fast network is of a kind that the RDMA tests can't drive.
fn foreign_interfaces(host: &Host) -> impl Iterator<Item = &str> {
    let of_ports = host.ports.iter().filter(|port| port.foreign_network().is_some() && port.is_active());
    let is_slingshot = |interface: &&Interface| {
        let card = interface.pci_address.as_deref().and_then(|address| host.pci_device(address));
        card.and_then(|card| card.driver.as_deref()).is_some_and(|driver| driver.starts_with("cxi"))
    };
    let of_slingshot = host.interfaces.iter().filter(is_slingshot).map(|interface| interface.name.as_str());
    let all = of_ports.filter_map(|port| port.interface.as_deref()).chain(of_slingshot);
    all.filter(|_| !host.ports.iter().any(Port::is_usable))
}

type TcpMember<'a> = (&'a Host, &'a Interface, &'a Subnet);

/// Each node's first interface in each subnet. Where two nodes have the same address, as on Docker's bridge, the
/// subnet exists only inside each of them.
fn by_subnet<'a>(hosts: &[&'a Host]) -> Vec<Vec<TcpMember<'a>>> {
    let mut subnets: BTreeMap<String, Vec<TcpMember>> = BTreeMap::new();
    for host in hosts {
        for (interface, subnet) in
            host.interfaces.iter().filter_map(|interface| tcp_address(host, Some(&interface.name)))
        {
            let members = subnets.entry(subnet.network()).or_default();
            if members.last().is_none_or(|(last, ..)| last.node != host.node) {
                members.push((host, interface, subnet));
            }
        }
    }
    let is_shared = |members: &Vec<TcpMember>| {
        members.iter().map(|(.., subnet)| subnet.address).collect::<BTreeSet<IpAddr>>().len() == members.len()
    };
    subnets.into_values().filter(is_shared).collect()
}

/// Ports with equal text can reach each other. Separate InfiniBand fabrics mostly share the default prefix, but
/// seldom their manager's LID.
fn network(host: &Host, port: &Port, options: &TestOptions) -> Option<String> {
    if port.layer != Some(LinkLayer::Ethernet) {
        let prefix = port.best_gid().map(|gid| gid.address.to_bits() >> 64);
        let partition =
            port.best_partition(None).filter(|_| options.partition_key.is_none()).map(|partition| partition.id());
        return Some(format!("{prefix:x?} {partition:x?} {:?}", port.manager_lid));
    }
    let routable = port.best_gid().filter(|gid| !gid.is_link_local());
    let chosen = options.gid_index.and_then(|index| port.gid(index)).filter(|gid| !gid.is_link_local());
    match chosen.or(routable) {
        Some(gid) => Some(host.interface_with(gid.ip()).map_or(gid.ip().to_string(), |(_, subnet)| subnet.network())),
        None => options.gid_index.map(|_| "link-local".to_owned()),
    }
}

/// RoCE often has a subnet for each leaf, routed through the spine. The parts of one rail then have the same place in
/// different nodes.
fn join_leaves(parts: Vec<Vec<Member>>) -> Vec<Vec<Member>> {
    let mut rails: Vec<(Vec<Member>, BTreeSet<&Option<String>>)> = Vec::new();
    for part in parts {
        let nodes: BTreeSet<&Option<String>> = part.iter().map(|member| &member.host.node).collect();
        let is_roce = |members: &[Member]| members[0].port.layer == Some(LinkLayer::Ethernet);
        let rail = rails.iter_mut().find(|(rail, known)| {
            is_roce(rail) && is_roce(&part) && rail[0].place() == part[0].place() && known.is_disjoint(&nodes)
        });
        match rail {
            Some((rail, known)) => {
                rail.extend(part);
                known.extend(nodes);
            }
            None => rails.push((part, nodes)),
        }
    }
    rails.into_iter().map(|(rail, _)| rail).collect()
}

/// Splits one network's ports, which come node by node, into rails. The node with the most ports sets the pattern;
/// a node whose PCI addresses are not all in it is matched by order.
fn by_place(members: Vec<Member>) -> Vec<Vec<Member>> {
    let nodes: Vec<&[Member]> = members.chunk_by(|a, b| a.host.node == b.host.node).collect();
    let pattern = nodes.iter().rev().max_by_key(|ports| ports.len()).copied().unwrap_or_default();
    let mut rails = vec![Vec::new(); pattern.len()];
    for ports in nodes {
        let position = |member: &Member| {
            pattern.iter().position(|known| known.place().0.is_some() && known.place() == member.place())
        };
        let places: Option<Vec<usize>> = ports.iter().map(position).collect();
        for (member, rail) in ports.iter().zip(places.unwrap_or_else(|| (0..ports.len()).collect())) {
            rails[rail].push(member.clone());
        }
    }
    rails
}

/// The named interface; or the one that the login came in on, or the one with the default route.
pub fn tcp_address<'a>(host: &'a Host, name: Option<&str>) -> Option<(&'a Interface, &'a Subnet)> {
    let with_address = |interface: &'a Interface| Some((interface, interface.best_address().filter(|_| interface.up)?));
    let login =
        host.login_address.filter(|address| !address.is_loopback()).and_then(|address| host.interface_with(address));
    match name {
        Some(name) => {
            login.filter(|(interface, _)| interface.name == name).or_else(|| with_address(host.interface(name)?))
        }
        None => login.or_else(|| {
            let others = host.interfaces.iter().filter(|interface| interface.name != "lo").filter_map(with_address);
            others.min_by_key(|(interface, _)| !interface.default_route)
        }),
    }
}

#[cfg(test)]
mod tests {
    use railcheck_model::{Evidence, Gid, PortState};

    use super::*;

    fn infiniband(device: &str, bus: u8, rate: &str) -> Port {
        Port {
            device: device.into(),
            number: 1,
            state: Some(PortState::Active),
            layer: Some(LinkLayer::InfiniBand),
            rate: rate.parse().ok(),
            pci_address: Some(format!("0000:{bus:02x}:00.0")),
            ..Port::default()
        }
    }

    /// Each port is its device, its bus, and its RoCE address in a /24.
    fn roce(node: &str, ports: &[(&str, u8, &str)]) -> Host {
        let mut host = Host { node: Some(node.into()), ..Host::default() };
        for (device, bus, ip) in ports {
            let gid = Gid {
                index: 3,
                address: format!("::ffff:{ip}").parse().unwrap(),
                roce_version: Some(2),
                interface: None,
            };
            host.interfaces
                .push(Interface { addresses: vec![Subnet { address: gid.ip(), prefix: 24 }], ..Interface::default() });
            host.ports.push(Port {
                layer: Some(LinkLayer::Ethernet),
                gids: vec![gid],
                ..infiniband(device, *bus, "100G")
            });
        }
        host
    }

    #[test]
    fn a_network_that_cannot_be_driven_is_named_and_tcp_runs_over_it() {
        let with = |change: fn(&mut Host)| {
            let node = |number: u8| {
                let mut host = roce(&format!("n{number}"), &[("x", 1, &format!("10.0.0.{number}"))]);
                (host.interfaces[0].name, host.interfaces[0].up) = ("fast0".into(), true);
                host.ports[0].interface = Some("fast0".into());
                let addresses = vec![Subnet { address: [192, 168, 0, number].into(), prefix: 24 }];
                host.interfaces.push(Interface {
                    name: "eth0".into(),
                    up: true,
                    default_route: true,
                    addresses,
                    ..Interface::default()
                });
                change(&mut host);
                host
            };
            let evidence = Evidence { hosts: vec![node(1), node(2)].into(), ..Evidence::default() };
            let (hosts, options): (Vec<&Host>, _) = (evidence.hosts.iter().collect(), TestOptions::default());
            let rdma = Rails::rdma(&hosts, &options, &Roles::of(&evidence), false);
            assert!(rdma.rails.is_empty());
            format!("{} {}", Rails::tcp(&hosts, &options).rails[0].name, rdma.skipped[0].why)
        };
        assert!(with(|host| host.ports[0].iwarp = true).starts_with("fast0 it is iWARP"));
        assert!(with(|host| host.ports[0].driver = Some("hfi1".into())).starts_with("fast0 it is Omni-Path"));
        let slingshot = with(|host| (host.ports, host.slingshot_adapters) = (Vec::new(), vec!["cxi0".into()]));
        assert!(slingshot.starts_with("eth0 it is Slingshot"));
    }

    fn outline(hosts: &[Host]) -> Vec<String> {
        let evidence = Evidence { hosts: hosts.to_vec().into(), ..Evidence::default() };
        let rails =
            Rails::rdma(&hosts.iter().collect::<Vec<_>>(), &TestOptions::default(), &Roles::of(&evidence), false).rails;
        let names = |rail: &Rail| rail.members.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        rails.iter().map(|rail| names(rail) + if rail.guessed { "?" } else { "" }).collect()
    }

    #[test]
    fn roce_ports_are_paired_by_subnet_whatever_their_names() {
        let a = roce("a", &[("x", 1, "10.1.0.1"), ("y", 2, "10.2.0.1")]);
        let b = roce("b", &[("x", 1, "10.2.0.2"), ("y", 2, "10.1.0.2")]);
        assert_eq!(outline(&[a, b]), ["a:x b:y", "a:y b:x"]);
    }

    #[test]
    fn routed_roce_is_paired_by_place_and_marked_as_a_guess() {
        let a = roce("a", &[("x", 1, "10.1.1.1"), ("y", 2, "10.2.1.1")]);
        let b = roce("b", &[("x", 1, "10.1.2.1"), ("y", 2, "10.2.2.1")]);
        assert_eq!(outline(&[a, b]), ["a:x b:x?", "a:y b:y?"]);
    }

    #[test]
    fn a_degraded_rail_and_a_lone_infiniband_one_are_kept() {
        let hosts = [("a", 1), ("b", 2)].map(|(node, n)| {
            let mut host = roce(node, &[("e", 8, &format!("10.1.0.{n}")), ("f", 9, &format!("10.2.0.{n}"))]);
            host.ports.extend([infiniband("x", 1, "EDR"), infiniband("y", 2, "1xEDR")]);
            host
        });
        assert_eq!(outline(&hosts), ["a:x b:x", "a:y b:y", "a:e b:e", "a:f b:f"]);
    }

    #[test]
    fn a_dead_port_shifts_no_rail_and_storage_ports_are_left_out() {
        let storage = Port { model: Some("older".into()), ..infiniband("s", 2, "HDR") };
        let ports = vec![infiniband("x", 1, "NDR"), storage, infiniband("y", 3, "NDR")];
        let mut hosts =
            ["a", "b", "c"].map(|node| Host { node: Some(node.into()), ports: ports.clone(), ..Host::default() });
        hosts[0].ports[0].state = Some(PortState::Down);
        hosts[2].ports[2].rate = "HDR".parse().ok();
        assert_eq!(outline(&hosts), ["b:x c:x", "a:y b:y c:y"]);
    }
}
