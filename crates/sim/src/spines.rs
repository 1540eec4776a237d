//! A fabric of two tiers, in which every leaf has one link to every spine.

use std::collections::HashMap;

use railcheck_fleet::schedule::Pair;
use railcheck_model::{Fabric, FabricDevice, FabricPort, Socket};

use crate::cluster::name;

/// Of nodes under a leaf, and of spines; so nothing is oversubscribed.
pub(crate) const WIDTH: usize = 16;

/// A leaf and a spine.
pub(crate) type Uplink = (usize, usize);

#[derive(Clone)]
pub(crate) struct Spines {
    pub nodes: usize,
    /// With the share of a healthy rate that it carries.
    pub bad_uplink: Option<(Uplink, f64)>,
    /// railcheck is given the cables and the routes.
    pub is_known: bool,
}

/// A hash of the leaf and the destination, so flows collide by chance.
fn spine(leaf: usize, to: usize) -> usize {
    fastrand::Rng::with_seed((leaf << 32 | to) as u64).usize(..WIDTH)
}

pub(crate) fn guid(node: usize) -> u64 {
    node as u64 + 1
}

impl Spines {
    /// What the fabric leaves to each of the flows, when they run at once.
    pub(crate) fn shares(&self, flows: &[Pair]) -> Vec<f64> {
        let hops = |&(from, to): &Pair| {
            let (up, down, spine) = (from / WIDTH, to / WIDTH, spine(from / WIDTH, to));
            [((up, spine), "up"), ((down, spine), "down")].into_iter().filter(move |_| up != down)
        };
        let mut users: HashMap<(Uplink, &str), f64> = HashMap::new();
        flows.iter().flat_map(hops).for_each(|hop| *users.entry(hop).or_default() += 1.0);
        let rate = |link: Uplink| self.bad_uplink.filter(|(bad, _)| *bad == link).map_or(1.0, |(_, share)| share);
        flows.iter().map(|flow| hops(flow).map(|hop| rate(hop.0) / users[&hop]).fold(1.0, f64::min)).collect()
    }

    pub(crate) fn crosses_bad_uplink(&self, (a, b): Pair) -> bool {
        [(a, b), (b, a)].iter().any(|flow| self.shares(&[*flow])[0] < 1.0)
    }

    /// The nodes, then the leaves, then the spines. A leaf's uplinks follow its nodes' ports.
    pub(crate) fn fabric(&self) -> Fabric {
        let (nodes, leaves) = (self.nodes, self.nodes.div_ceil(WIDTH));
        let port = |number: usize| number as u8 + 1;
        let lid = |node: usize| node as u16 + 1;
        let switch = |name: String, exit: &dyn Fn(usize) -> usize| FabricDevice {
            name,
            is_switch: true,
            routes: (0..nodes).map(|to| (lid(to), port(exit(to)))).collect(),
            ..FabricDevice::default()
        };
        let host = |node: usize| FabricDevice { name: format!("{} mlx5_0", name(node)), ..FabricDevice::default() };
        let leaf = |leaf: usize| {
            switch(format!("leaf{leaf}"), &|to| if to / WIDTH == leaf { to % WIDTH } else { WIDTH + spine(leaf, to) })
        };
        let spine = |spine: usize| switch(format!("spine{spine}"), &|to| to / WIDTH);
        let mut devices: Vec<FabricDevice> =
            (0..nodes).map(host).chain((0..leaves).map(leaf)).chain((0..WIDTH).map(spine)).collect();
        let mut cable = |a: Socket, b: Socket| {
            for (own, peer) in [(a, b), (b, a)] {
                let node = Some(own.0).filter(|device| *device < nodes);
                let port =
                    FabricPort { peer: Some(peer), guid: node.map(guid), lid: node.map(lid), ..FabricPort::default() };
                devices[own.0].ports.insert(own.1, port);
            }
        };
        (0..nodes).for_each(|node| cable((node, 1), (nodes + node / WIDTH, port(node % WIDTH))));
        for (leaf, spine) in (0..leaves).flat_map(|leaf| (0..WIDTH).map(move |spine| (leaf, spine))) {
            cable((nodes + leaf, port(WIDTH + spine)), (nodes + leaves + spine, port(leaf)));
        }
        Fabric { devices, ..Fabric::default() }
    }
}
