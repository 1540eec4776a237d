//! What an audit read of each node, for that node's page.

use std::collections::HashMap;

use railcheck_model::*;

use super::{inventory, trees};
use crate::analysis::roles::Roles;

/// By each node's name. It is empty unless the run read the nodes' slots and ports.
pub fn node_facts<'a>(evidence: &'a Evidence, findings: &'a [Finding]) -> impl Iterator<Item = (&'a str, NodeFacts)> {
    let is_audit = evidence.purpose.audits() && evidence.areas.contains(&Area::Pcie);
    let hosts = if is_audit { &evidence.hosts[..] } else { &[] };
    let (roles, peers) = (Roles::of(evidence), inventory::far_ends(evidence));
    let mut own: HashMap<&str, Vec<Finding>> = HashMap::new();
    for finding in findings.iter().filter(|finding| is_audit && finding.subject.device.is_some()) {
        own.entry(finding.subject.node.as_deref().unwrap_or_default()).or_default().push(finding.clone());
    }
    let members = evidence.rails.iter().flat_map(|rail| rail.members.iter().map(|member| (member, &rail.name)));
    let rails: HashMap<&Endpoint, &String> = members.collect();
    hosts.iter().filter_map(move |host| {
        let node = host.node.as_deref()?;
        let versions = host.facts().into_iter().map(|(name, values)| (name, Vec::from_iter(values).join(", ")));
        let facts = NodeFacts {
            inventory: inventory::of_host(host, &peers),
            tree: trees::tree(host, own.get(node).map_or(&[], Vec::as_slice)),
            links: links(host, &roles, &rails),
            versions: versions.collect(),
        };
        Some((node, facts))
    })
}

fn links(host: &Host, roles: &Roles, rails: &HashMap<&Endpoint, &String>) -> Vec<NodeLink> {
    let rail_of = |device: &String, port: Option<u8>| {
        let end = Endpoint { node: host.node.clone()?, device: Some(device.clone()), port };
        rails.get(&end).map(|name| name.to_string())
    };
    let ports = host.ports.iter().map(|port| NodeLink {
        device: port.full_name(),
        network: if port.layer == Some(LinkLayer::Ethernet) { "RoCE" } else { "InfiniBand" }.to_owned(),
        state: port.state.map(|state| state.to_string()).unwrap_or_default(),
        rate: port.wire_rate().map(|rate| rate.to_string()),
        mtu: port.mtu,
        role: roles.get(host, port).map(|assigned| assigned.role),
        rail: rail_of(&port.device, Some(port.number)),
    });
    let interfaces = host
        .interfaces
        .iter()
        .filter(|own| own.pci_address.is_some() || own.addresses.iter().any(|subnet| !subnet.address.is_loopback()));
    let interfaces = interfaces.map(|own| NodeLink {
        device: own.name.clone(),
        network: "IP".to_owned(),
        state: if own.up { "up" } else { "down" }.to_owned(),
        rate: own.speed.map(|speed| speed.to_string()),
        mtu: own.mtu,
        role: None,
        rail: rail_of(&own.name, None),
    });
    ports.chain(interfaces).collect()
}
