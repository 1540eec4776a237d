//! The report's PCIe trees.

use std::collections::{BTreeMap, HashSet};

use railcheck_model::*;

const MOST_TREES: usize = 6;

/// Those of the nodes with a faulty device; or else the first node's.
pub(super) fn of(evidence: &Evidence, findings: &[Finding]) -> Vec<Tree> {
    let named: HashSet<&String> = findings
        .iter()
        .filter(|finding| finding.subject.device.is_some())
        .filter_map(|finding| finding.subject.node.as_ref())
        .collect();
    let suspects = evidence.hosts.iter().filter(|host| host.node.as_ref().is_some_and(|node| named.contains(node)));
    let faulty = suspects
        .take(8 * MOST_TREES)
        .filter_map(|host| tree(host, findings))
        .filter(|tree| tree.devices.iter().any(|device| !device.faults.is_empty()));
    let faulty: Vec<Tree> = faulty.take(MOST_TREES).collect();
    if faulty.is_empty() {
        evidence.hosts.first().and_then(|host| tree(host, findings)).into_iter().collect()
    } else {
        faulty
    }
}

pub(super) fn tree(host: &Host, findings: &[Finding]) -> Option<Tree> {
    let mut branches: BTreeMap<Vec<&String>, Branch> = BTreeMap::new();
    let is_end =
        |device: &&PciDevice| matches!(device.kind, PciKind::Gpu | PciKind::Network) && !device.virtual_function;
    for end in host.pci.iter().filter(is_end) {
        let hops: Vec<&PciDevice> = host.pcie_hops(end).collect();
        for (depth, device) in hops.iter().enumerate() {
            let ports = host
                .ports
                .iter()
                .filter(|port| port.pci_address.as_ref() == Some(&device.address))
                .map(|port| &port.device);
            let interfaces = host
                .interfaces
                .iter()
                .filter(|interface| interface.pci_address.as_ref() == Some(&device.address))
                .map(|interface| &interface.name);
            let names: Vec<&String> = ports.chain(interfaces).collect();
            let is_its = |finding: &&Finding| {
                let is_named = finding
                    .subject
                    .device
                    .as_ref()
                    .is_some_and(|name| *name == device.address || names.contains(&name));
                finding.subject.node == host.node && finding.verdict != Verdict::Unknown && is_named
            };
            let model = host.gpus.iter().find(|gpu| gpu.id == device.address).and_then(|gpu| gpu.model.as_ref());
            let branch = Branch {
                address: device.address.clone(),
                parent: hops.get(depth + 1).map(|parent| parent.address.clone()),
                kind: device.kind,
                name: names.first().copied().or(model).or(device.name.as_ref()).cloned(),
                numa_node: device.numa_node,
                link: device.link.map(|link| {
                    device
                        .capable
                        .filter(|best| *best != link)
                        .map_or(link.to_string(), |best| format!("{link} of {best}"))
                }),
                faults: findings.iter().filter(is_its).map(|finding| finding.rule.clone()).collect(),
                verdict: findings.iter().filter(is_its).map(|finding| finding.verdict).max(),
            };
            branches.insert(hops[depth..].iter().rev().map(|hop| &hop.address).collect(), branch);
        }
    }
    (!branches.is_empty()).then(|| Tree {
        node: host.node.clone().unwrap_or("the node".to_owned()),
        devices: branches.into_values().collect(),
    })
}
