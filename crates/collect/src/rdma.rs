//! RDMA ports, from /sys/class/infiniband.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::time::Duration;

use railcheck_model::{
    BitRate, EfaInstance, Gid, Host, Interface, LinkLayer, LinkRate, Origin, PLANES, Partition, Port, PortState,
};

use railcheck_native::verbs::{Device, Verbs};

use crate::{Root, pci, probe};

pub(crate) const DEVICES: &str = "/sys/class/infiniband";
const EFA_TIMEOUT: Duration = Duration::from_secs(2);
const VERBS_DEVICES: &str = "/sys/class/infiniband_verbs";

pub(crate) fn collect(root: &Root, host: &mut Host) {
    let verbs_files = verbs_files(root);
    // A saved tree may have no /dev, and a container none of these files.
    let has_files = verbs_files.values().any(|is_there| *is_there);
    for device in root.list(DEVICES) {
        for number in root.list(&format!("{DEVICES}/{device}/ports")).iter().filter_map(|name| name.parse().ok()) {
            let mut port = port(root, &device, number);
            port.lacks_device_file = has_files && verbs_files.get(&device) == Some(&false);
            port.driver = port.pci_address.as_deref().and_then(|address| host.pci_device(address)?.driver.clone());
            if let Some(bond) = bond_under(host, &port) {
                port.bonded = true;
                port.bond_rate = bond_rate(host, bond);
            }
            host.ports.push(port);
        }
    }
    host.set_ports_aside(|host, port| {
        let has_verbs = |port: &Port| verbs_files.contains_key(&port.device);
        let shares_function = |other: &Port| port.pci_address.is_some() && other.pci_address == port.pci_address;
        if !has_verbs(port) && host.ports.iter().any(|other| shares_function(other) && has_verbs(other)) {
            return Some(PLANES);
        }
        manages_nvswitches(root, host, port).then_some("its VPD marks it as the bridge to the NVSwitches")
    });
    host.set_known_internal_ports_aside();
    host.slingshot_adapters = root.list("/sys/class/cxi");
    correct_efa_rates(root, host);
}

/// EFA's driver reports 100 Gb/s for every device before its release 2.13.
fn correct_efa_rates(root: &Root, host: &mut Host) {
    let instance = root.text("/sys/class/dmi/id/product_name").and_then(|name| EfaInstance::of(&name));
    let Some(EfaInstance { device_rate, .. }) = instance else { return };
    for port in host.ports.iter_mut().filter(|port| port.is_efa()) {
        if port.rate.is_some_and(|rate| rate.label() < device_rate) {
            port.rate = Some(LinkRate::Label(device_rate));
        }
    }
}

/// What the EFA devices can do is not in sysfs. A failure shows again when they are tested.
pub(crate) fn ask_efa_devices(host: &mut Host) {
    for port in host.ports.iter_mut().filter(|port| port.is_efa() && port.is_usable()) {
        let (name, number) = (port.device.clone(), port.number);
        let ask = move || Device::open(Verbs::system()?, &name)?.efa_abilities(number);
        let Ok(answer) = probe::within(EFA_TIMEOUT, "libefa", ask) else { return };
        port.efa = answer.ok();
    }
}

/// For each device that offers verbs, whether /dev has its file.
fn verbs_files(root: &Root) -> HashMap<String, bool> {
    let read = |file: String| {
        Some((root.text(&format!("{VERBS_DEVICES}/{file}/ibdev"))?, root.exists(&format!("/dev/infiniband/{file}"))))
    };
    root.list(VERBS_DEVICES).into_iter().filter(|name| name.starts_with("uverbs")).filter_map(read).collect()
}

/// NVIDIA's Fabric Manager guide gives this mark, which only root can read. It may be on some functions of the chip only.
fn manages_nvswitches(root: &Root, host: &Host, port: &Port) -> bool {
    const MARK: &[u8] = b"SMDL=SW_MNG";
    let slot = |port: &Port| Some(host.pci_device(port.pci_address.as_deref()?)?.slot());
    let functions: Vec<&Port> =
        host.ports.iter().filter(|other| slot(other).is_some() && slot(other) == slot(port)).collect();
    // Reading VPD takes a card tens of milliseconds, so ordinary cards with one or two ports are not asked.
    functions.len() > 2
        && port.layer == Some(LinkLayer::InfiniBand)
        && functions.iter().any(|function| {
            let vpd = root.read_bytes(&format!("{DEVICES}/{}/device/vpd", function.device), 1024).unwrap_or_default();
            vpd.windows(MARK.len()).any(|bytes| bytes == MARK)
        })
}

fn bond_under<'a>(host: &'a Host, port: &Port) -> Option<&'a Interface> {
    let name = port.interface.as_deref().filter(|_| port.layer == Some(LinkLayer::Ethernet))?;
    host.stack_of(name).into_iter().find(|interface| interface.bond_mode.is_some())
}

fn bond_rate(host: &Host, bond: &Interface) -> Option<BitRate> {
    let live = host.physical_interfaces(&bond.name).into_iter().filter(|member| member.up);
    let speeds: Vec<BitRate> = live.map(|member| member.speed).collect::<Option<_>>()?;
    if bond.bond_mode.as_deref() == Some("active-backup") {
        speeds.into_iter().reduce(BitRate::min)
    } else {
        (!speeds.is_empty()).then(|| speeds.into_iter().sum())
    }
}

fn port(root: &Root, device: &str, number: u8) -> Port {
    let card = format!("{DEVICES}/{device}");
    let folder = format!("{card}/ports/{number}");
    // These read "4: ACTIVE" and "5: LinkUp".
    let named = |file: &str| Some(root.text(&format!("{folder}/{file}"))?.split_once(": ")?.1.to_owned());
    let description = root.text(&format!("{card}/node_desc")).unwrap_or_default();
    let software = root.exists(&format!("{card}/parent")) || description.starts_with("Software iWARP");
    let mut port = Port {
        device: device.to_owned(),
        number,
        state: named("state").and_then(|state| state.trim_end_matches("_DEFER").parse::<PortState>().ok()),
        physical_state: named("phys_state"),
        layer: root.parse(&format!("{folder}/link_layer")),
        rate: root.text(&format!("{folder}/rate")).and_then(|text| LinkRate::from_kernel_text(&text)),
        mtu: None,
        lid: root.hex(&format!("{folder}/lid")),
        manager_lid: root.hex(&format!("{folder}/sm_lid")),
        gids: gids(root, &folder),
        partitions: partitions(root, &folder),
        model: root.text(&format!("{card}/hca_type")),
        board_id: root.text(&format!("{card}/board_id")),
        firmware: root.text(&format!("{card}/fw_ver")),
        system_guid: root
            .text(&format!("{card}/sys_image_guid"))
            .and_then(|text| u64::from_str_radix(&text.replace(':', ""), 16).ok())
            .filter(|guid| *guid != 0),
        iwarp: root.text(&format!("{card}/node_type")).is_some_and(|kind| kind.ends_with("RNIC")),
        pci_address: pci::owner(root, &card).filter(|_| !software),
        interface: None,
        software,
        bonded: device.contains("bond"),
        traffic_class: traffic_class(root, device, number),
        origin: Some(Origin::file(&folder)),
        ..Port::default()
    };
    port.interface = (port.best_gid().and_then(|gid| gid.interface.clone()))
        .filter(|_| port.layer == Some(LinkLayer::Ethernet))
        .or_else(|| root.text(&format!("{card}/parent")))
        .or_else(|| own_interface(root, &card, number));
    port
}

/// NVIDIA's driver stack has a class for all traffic; the kernel's connection manager has a default, once it is set.
fn traffic_class(root: &Root, device: &str, number: u8) -> Option<u8> {
    let forced = root.text(&format!("{DEVICES}/{device}/tc/{number}/traffic_class"));
    let forced = forced.and_then(|text| text.lines().next()?.strip_prefix("Global tclass=")?.parse().ok());
    forced.or_else(|| root.parse(&format!("/sys/kernel/config/rdma_cm/{device}/ports/{number}/default_roce_tos")))
}

fn own_interface(root: &Root, card: &str, number: u8) -> Option<String> {
    let is_this_port =
        |name: &String| root.parse(&format!("{card}/device/net/{name}/dev_port")) == number.checked_sub(1);
    root.list(&format!("{card}/device/net")).into_iter().find(is_this_port)
}

fn gids(root: &Root, folder: &str) -> Vec<Gid> {
    let read = |name: &String| {
        let address: Ipv6Addr = root.parse(&format!("{folder}/gids/{name}"))?;
        // An unused entry is all zeros, or on InfiniBand the bare subnet prefix.
        if address.to_bits() as u64 == 0 {
            return None;
        }
        let kind = root.text(&format!("{folder}/gid_attrs/types/{name}"));
        Some(Gid {
            index: name.parse().ok()?,
            address,
            roce_version: kind.map(|kind| if kind.ends_with("v2") { 2 } else { 1 }),
            interface: root.text(&format!("{folder}/gid_attrs/ndevs/{name}")),
        })
    };
    // A queue pair's GID index is 8 bits wide.
    root.list(&format!("{folder}/gids")).iter().take(256).filter_map(read).collect()
}

fn partitions(root: &Root, folder: &str) -> Vec<Partition> {
    let read = |name: &String| {
        Some(Partition { index: name.parse().ok()?, key: root.hex(&format!("{folder}/pkeys/{name}"))? })
    };
    root.list(&format!("{folder}/pkeys")).iter().filter_map(read).filter(|partition| partition.id() != 0).collect()
}
