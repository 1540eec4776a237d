//! The parts of each node, and the switches.

use std::collections::HashMap;

use railcheck_model::*;

/// By a port's GUID, the switch and the port that it is cabled to.
pub(super) fn far_ends(evidence: &Evidence) -> HashMap<u64, String> {
    let fabric = evidence.fabric.as_deref();
    let far_end = |port: &FabricPort| {
        let (device, number) = port.peer?;
        Some((port.guid?, format!("{} port {number}", fabric?.devices.get(device)?.name)))
    };
    fabric.iter().flat_map(|fabric| fabric.ports()).filter_map(|(_, port)| far_end(port)).collect()
}

/// Of a run in which the labels were read.
pub(super) fn items(evidence: &Evidence) -> Vec<Item> {
    let (fabric, peers) = (evidence.fabric.as_deref(), far_ends(evidence));
    let hosts = evidence.hosts.iter().filter(|host| !host.labels.is_empty());
    let mut items: Vec<Item> = hosts.flat_map(|host| of_host(host, &peers)).collect();
    let switches =
        fabric.iter().flat_map(|fabric| &fabric.devices).filter(|device| device.is_switch && !items.is_empty());
    let switches: Vec<Item> = switches
        .map(|switch| Item {
            model: switch.board.clone(),
            guid: switch.guid.map(guid_text),
            firmware: switch.firmware.clone(),
            ..blank(&switch.name, ItemKind::Switch)
        })
        .collect();
    items.extend(switches);
    items
}

fn guid_text(guid: u64) -> String {
    format!("{guid:#018x}")
}

fn blank(node: &str, kind: ItemKind) -> Item {
    Item {
        node: node.to_owned(),
        kind,
        device: None,
        model: None,
        part_number: None,
        serial: None,
        guid: None,
        firmware: None,
        link: None,
        peer: None,
    }
}

pub(super) fn of_host(host: &Host, peers: &HashMap<u64, String>) -> Vec<Item> {
    let node = host.node.as_deref().unwrap_or_default();
    let labelled = |kind: ItemKind, device: &str| {
        let label = host.labels.iter().find(|label| label.kind == kind && label.device == device);
        let [model, part_number, serial] =
            label.map(|label| [&label.model, &label.part_number, &label.serial].map(Clone::clone)).unwrap_or_default();
        Item {
            device: Some(device.to_owned()).filter(|name| !name.is_empty()),
            model,
            part_number,
            serial,
            ..blank(node, kind)
        }
    };
    let mut items = vec![Item { firmware: host.settings.get("bios").cloned(), ..labelled(ItemKind::System, "") }];
    for port in &host.ports {
        let device = Some(if port.number > 1 { port.full_name() } else { port.device.clone() });
        let card = labelled(ItemKind::Adapter, &port.device);
        items.push(Item {
            device: device.clone(),
            model: card.model.clone().or(port.model.clone()),
            part_number: card.part_number.clone().or(port.board_id.clone()),
            guid: port.guid().or(port.system_guid).map(guid_text),
            firmware: port.firmware.clone(),
            link: port.wire_rate().map(|rate| rate.to_string()).or(port.state.map(|state| state.to_string())),
            ..card
        });
        let cable = Item {
            device,
            peer: port.guid().and_then(|guid| peers.get(&guid)).cloned(),
            ..labelled(ItemKind::Cable, &port.device)
        };
        items.extend((cable.serial.is_some() || cable.peer.is_some()).then_some(cable));
    }
    let is_plain_card = |own: &&Interface| {
        own.pci_address.is_some() && host.ports.iter().all(|port| port.pci_address != own.pci_address)
    };
    for interface in host.interfaces.iter().filter(is_plain_card) {
        let card = interface.pci_address.as_deref().and_then(|address| host.pci_device(address));
        let ids = card.and_then(|card| Some(format!("{:04x}:{:04x}", card.vendor_id?, card.device_id?)));
        let link = interface.speed.map(|speed| speed.to_string());
        items.push(Item { model: ids, link, ..labelled(ItemKind::Adapter, &interface.name) });
    }
    items.extend(host.gpus.iter().map(|gpu| Item {
        model: gpu.model.clone(),
        serial: gpu.serial.clone(),
        firmware: gpu.vbios.clone(),
        ..labelled(ItemKind::Gpu, &gpu.id)
    }));
    items
}
