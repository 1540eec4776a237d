//! Joining pair results to the fabric: the link that the slow pairs share and the fast pairs avoid.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use railcheck_model::{Endpoint, Evidence, Fabric, Socket};

use crate::analysis::blame::Flow;

/// No route of a real fabric is longer; a loop is.
const MOST_HOPS: usize = 16;

/// Where each member is plugged in: by its port's GUID, or in a paste by the host's name if that has one adapter.
pub(crate) fn sockets(evidence: &Evidence, members: &[Endpoint]) -> Vec<Option<Socket>> {
    let Some(fabric) = evidence.fabric.as_deref() else { return Vec::new() };
    let (mut by_guid, mut by_name, hosts) = (HashMap::new(), HashMap::new(), evidence.hosts_by_node());
    for (socket, port) in
        fabric.ports().filter(|(socket, port)| port.peer.is_some() && fabric.devices[socket.0].is_host())
    {
        by_guid.extend(port.guid.map(|guid| (guid, socket)));
        by_name
            .entry(fabric.devices[socket.0].host_and_adapter().0)
            .and_modify(|only| *only = None)
            .or_insert(Some(socket));
    }
    let find = |member: &Endpoint| match hosts.get(member.node.as_str()).and_then(|host| host.port_of(member)) {
        Some(port) => by_guid.get(&port.guid()?).copied(),
        None => by_name.get(&member.node).copied().flatten().filter(|_| member.device.is_none()),
    };
    members.iter().map(find).collect()
}

/// The ports by which it leaves one switch for another. None if a table is missing.
fn route(fabric: &Fabric, from: Socket, to: Socket) -> Option<Vec<Socket>> {
    let (lid, mut switch, mut hops) = (fabric.port(to)?.lid?, fabric.port(from)?.peer?.0, Vec::new());
    while hops.len() < MOST_HOPS {
        let exit = (switch, *fabric.devices[switch].routes.get(&lid)?);
        switch = fabric.port(exit)?.peer?.0;
        if switch == to.0 {
            return Some(hops);
        }
        hops.push(exit);
    }
    None
}

/// The switches' routes between the members of a rail.
pub struct Routes<'a> {
    fabric: &'a Fabric,
    sockets: Vec<Option<Socket>>,
}

impl<'a> Routes<'a> {
    /// None unless they have been read.
    pub fn new(evidence: &'a Evidence, members: &[Endpoint]) -> Option<Self> {
        let fabric = evidence.fabric.as_deref().filter(|fabric| fabric.has_routes())?;
        Some(Self { fabric, sockets: sockets(evidence, members) })
    }

    /// The ports by which a flow leaves one switch for another.
    pub fn hops(&self, from: usize, to: usize) -> Option<Vec<Socket>> {
        route(self.fabric, self.sockets[from]?, self.sockets[to]?)
    }
}

pub(crate) struct SlowLink {
    pub socket: Socket,
    /// Other cables that the same pairs cross, and no fast one.
    pub rivals: Vec<Socket>,
    /// From and to.
    pub paths: BTreeSet<(usize, usize)>,
    /// The best of them.
    pub rate: f64,
}

/// `cleared` members have been fast with some partner.
pub(crate) fn slow_links(
    fabric: &Fabric,
    sockets: &[Option<Socket>],
    flows: &[Flow],
    is_slow: impl Fn(&Flow) -> bool,
    is_cpu_limited: impl Fn(&Flow) -> bool,
    cleared: &[bool],
) -> Vec<SlowLink> {
    if !fabric.has_routes() {
        return Vec::new();
    }
    let routed =
        || flows.iter().filter_map(|flow| Some((flow, route(fabric, sockets[flow.from]?, sockets[flow.to]?)?)));
    let (mut fast, mut users): (BTreeSet<Socket>, HashMap<(u32, Socket), u32>) = Default::default();
    for (flow, hops) in routed() {
        fast.extend(hops.iter().filter(|_| !is_slow(flow)));
        hops.iter().filter(|_| flow.competing > 0).for_each(|hop| *users.entry((flow.round, *hop)).or_default() += 1);
    }
    // Both directions of a cable count as one.
    let cable = |hop: Socket| fabric.port(hop).and_then(|port| port.peer).map_or(hop, |peer| peer.min(hop));
    let mut suspects: BTreeMap<Socket, Vec<(&Flow, bool)>> = BTreeMap::new();
    for (flow, hops) in routed().filter(|(flow, _)| is_slow(flow) && !is_cpu_limited(flow)) {
        // Flows that shared a link at one time slowed each other, which accuses no cable.
        let ran_alone = flow.competing == 0 || hops.iter().all(|hop| users[&(flow.round, *hop)] == 1);
        hops.iter()
            .filter(|hop| !fast.contains(hop))
            .for_each(|hop| suspects.entry(cable(*hop)).or_default().push((flow, ran_alone)));
    }
    let path = |(flow, _): &(&Flow, bool)| (flow.from, flow.to);
    // A node that is slow with everyone would explain them as well.
    let is_telling = |flows: &Vec<(&Flow, bool)>| {
        let alone = || flows.iter().filter(|(_, ran_alone)| *ran_alone).map(|(flow, _)| [flow.from, flow.to]);
        alone().filter(|ends| ends.iter().all(|end| cleared[*end])).count() >= 2
    };
    let mut links = Vec::new();
    while let Some((socket, own)) =
        suspects.iter().filter(|(_, flows)| is_telling(flows)).max_by_key(|(_, flows)| flows.len())
    {
        let paths: BTreeSet<(usize, usize)> = own.iter().map(path).collect();
        let rivals = suspects
            .iter()
            .filter(|(other, flows)| *other != socket && flows.iter().map(path).collect::<BTreeSet<_>>() == paths)
            .map(|(other, _)| *other)
            .collect();
        let link = links.push_mut(SlowLink {
            socket: *socket,
            rivals,
            rate: own.iter().map(|(flow, _)| flow.rate).fold(0.0, f64::max),
            paths,
        });
        suspects.values_mut().for_each(|flows| flows.retain(|flow| !link.paths.contains(&path(flow))));
    }
    links
}
