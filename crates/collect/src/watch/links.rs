//! The values of RDMA ports and Ethernet interfaces.

use std::time::Duration;

use railcheck_model::{Channel, Host, Interface, LinkLayer, LinkRate, Part, PartKind, Port};
use railcheck_native::ethtool;

use super::devices::{Devices, Folder};
use super::pool::{Importance, Reading, Source};
use crate::Root;
use crate::counters::{CONGESTION, EFA_LOSSES, ERRORS, TRAFFIC, UNANSWERED_COMMANDS, name_of, with_synonyms};
use crate::interfaces::INTERFACES;
use crate::rdma::DEVICES;

/// Reading it takes the kernel's lock on all interfaces.
const SPEED_PERIOD: Duration = Duration::from_secs(5);

/// These rise whenever a job is killed, so no incident rests on them.
const FAILED_WORK_PERIOD: Duration = Duration::from_secs(10);

/// Of `ethtool -S`, by mlx5's names and then by those of bnxt, ionic and ice. Those of one priority are `rx_prioN_pause`.
const STATISTICS: [&str; 14] = [
    "rx_pause_ctrl_phy",
    "tx_pause_ctrl_phy",
    "tx_pause_storm_error_events",
    "rx_discards_phy",
    "rx_out_of_buffer",
    "rx_pcs_symbol_err_phy",
    Channel::CORRECTED_BITS,
    Channel::RECEIVED_BITS,
    "rx_pfc_frames",
    "tx_pfc_frames",
    "frames_rx_pripause",
    "frames_tx_pripause",
    "link_xoff_rx.nic",
    "link_xoff_tx.nic",
];

pub(super) fn add_all(devices: &mut Devices, root: &Root, host: &Host) {
    for port in host.ports.iter().filter(|port| !is_spare(host, port)) {
        add_port(devices, root, port);
    }
    for interface in wires(root, host) {
        let is_over_it = |port: &&Port| {
            let below = port.interface.iter().flat_map(|name| host.physical_interfaces(name));
            !port.bonded && port.layer == Some(LinkLayer::Ethernet) && below.map(|own| &own.name).eq([&interface.name])
        };
        let folder = format!("{INTERFACES}/{}", interface.name);
        let number = root.parse::<u32>(&format!("{folder}/dev_port")).unwrap_or(0) + 1;
        let identity = host.ports.iter().filter(|port| !is_spare(host, port)).find(is_over_it).map(identity_of);
        let identity = identity.or(interface.pci_address.as_ref().map(|address| format!("{address}/{number}")));
        let identity = identity.or_else(|| root.text(&format!("{folder}/address"))).unwrap_or(interface.name.clone());
        let part = devices.add_part(Part::new(PartKind::Interface, &interface.name, None), identity);
        add_interface(devices, root, part, interface);
    }
}

fn is_virtual_function(host: &Host, address: Option<&str>) -> bool {
    address.and_then(|address| host.pci_device(address)).is_some_and(|function| function.virtual_function)
}

/// Pods take and return a card's virtual functions at any time. A virtual machine or a pod has only those.
fn is_spare(host: &Host, port: &Port) -> bool {
    let is_virtual = |port: &Port| is_virtual_function(host, port.pci_address.as_deref());
    is_virtual(port) && (port.lacks_device_file || !host.ports.iter().all(is_virtual))
}

fn identity_of(port: &Port) -> String {
    let card = port.pci_address.as_ref().or(port.interface.as_ref()).unwrap_or(&port.device);
    format!("{card}/{}", port.number)
}

/// The Ethernet ports of cards, and the plain virtual interfaces that carry an address of this node. Bridges, tunnels
/// and the interfaces of containers come and go.
fn wires<'a>(root: &Root, host: &'a Host) -> Vec<&'a Interface> {
    let file = |interface: &Interface, name: &str| format!("{INTERFACES}/{}/{name}", interface.name);
    let is_addressed = |interface: &Interface| {
        let uppers = host.interfaces.iter().filter(|upper| upper.best_address().is_some());
        let mut uppers = uppers.filter(|upper| !root.exists(&file(upper, "bridge")));
        uppers.any(|upper| host.physical_interfaces(&upper.name).iter().any(|own| own.name == interface.name))
    };
    let is_wire = |interface: &&Interface| {
        let address = interface.pci_address.as_deref();
        let has_kind = || root.text(&file(interface, "uevent")).is_some_and(|text| text.contains("DEVTYPE="));
        interface.lower.is_empty()
            && root.parse(&file(interface, "type")) == Some(1)
            && !root.exists(&file(interface, "tun_flags"))
            && !has_kind()
            && ((address.is_some() && !is_virtual_function(host, address)) || is_addressed(interface))
    };
    host.interfaces.iter().filter(is_wire).collect()
}

fn count(text: &str) -> Option<i64> {
    text.parse().ok().filter(|count| *count >= 0)
}

/// InfiniBand counts data in words of four bytes.
fn words(text: &str) -> Option<i64> {
    count(text)?.checked_mul(4)
}

fn add_port(devices: &mut Devices, root: &Root, port: &Port) {
    let Some(folder) = Folder::open(root, &format!("{DEVICES}/{}/ports/{}", port.device, port.number)) else { return };
    let part = devices.add_part(Part::new(PartKind::Port, &port.device, Some(port.number)), identity_of(port));
    // It reads "4: ACTIVE". A port is in state 5 while it is active and recovers from an error.
    let state = |text: &str| Some(count(text.split(':').next()?)?.clamp(Channel::DOWN, Channel::ACTIVE));
    let source = devices.file(part, Channel::STATE, false, Importance::Needed);
    devices.pool.add(source, folder.reader("state", state));
    if !port.software && !port.bonded && !port.is_efa() {
        let megabits = |text: &str| Some((LinkRate::from_kernel_text(text)?.label().0 / 1e6) as i64);
        let source = devices.file(part, Channel::MEGABITS, false, Importance::Informative);
        devices.pool.add(source, folder.reader("rate", megabits));
    }
    if let Some((files, unit)) = TRAFFIC.into_iter().find(|(files, _)| folder.has(files[0])) {
        let channels = [Channel::SENT_BYTES, Channel::RECEIVED_BYTES].into_iter().zip(files);
        for (name, file) in channels.filter(|(_, file)| folder.has(file)) {
            let source = devices.file(part, name, true, Importance::Informative);
            devices.pool.add(source, folder.reader(file, if unit == 1 { count } else { words }));
        }
    }
    for usual in ERRORS.into_iter().chain(CONGESTION).chain(EFA_LOSSES.into_iter().filter(|_| port.is_efa())) {
        let Some(file) = with_synonyms(usual).find(|file| folder.has(file)) else { continue };
        let is_damage = (ERRORS.contains(&usual) && usual.starts_with("counters/")) || usual == UNANSWERED_COMMANDS;
        let importance = if is_damage { Importance::Judged } else { Importance::Informative };
        let source = devices.file(part, name_of(usual), true, importance);
        let period = if usual.contains("_cqe_") { source.period.max(FAILED_WORK_PERIOD) } else { source.period };
        devices.pool.add(Source { period, ..source }, folder.reader(&file, count));
    }
}

fn add_interface(devices: &mut Devices, root: &Root, part: usize, interface: &Interface) {
    let Some(folder) = Folder::open(root, &format!("{INTERFACES}/{}", interface.name)) else { return };
    // A driver that does not tell its carrier leaves the state unknown.
    let state = |text: &str| match text {
        "" => None,
        "up" | "unknown" => Some(Channel::ACTIVE),
        _ => Some(Channel::DOWN),
    };
    let source = devices.file(part, Channel::STATE, false, Importance::Needed);
    devices.pool.add(source, folder.reader("operstate", state));
    if interface.speed.is_some() {
        let source = devices.file(part, Channel::MEGABITS, false, Importance::Informative);
        // It is -1 without a link.
        let speed = |text: &str| text.parse().ok().map(|speed: i64| speed.max(0));
        devices.pool.add(Source { period: source.period.max(SPEED_PERIOD), ..source }, folder.reader("speed", speed));
    }
    for (name, file, importance) in [
        (Channel::LINK_DOWNS, "carrier_down_count", Importance::Judged),
        (Channel::SENT_BYTES, "statistics/tx_bytes", Importance::Informative),
        (Channel::RECEIVED_BYTES, "statistics/rx_bytes", Importance::Informative),
        ("rx_crc_errors", "statistics/rx_crc_errors", Importance::Judged),
        ("rx_missed_errors", "statistics/rx_missed_errors", Importance::Informative),
    ] {
        if folder.has(file) {
            let source = devices.file(part, name, true, importance);
            devices.pool.add(source, folder.reader(file, count));
        }
    }
    if root.is_live() {
        add_statistics(devices, part, &interface.name);
    }
}

fn is_wanted(statistic: &str) -> bool {
    let of_priority = statistic.strip_prefix("rx_prio").or(statistic.strip_prefix("tx_prio"));
    STATISTICS.contains(&statistic) || of_priority.is_some_and(|rest| rest.get(1..) == Some("_pause"))
}

/// Pause frames, drops and the counts of forward error correction all come from one call.
fn add_statistics(devices: &mut Devices, part: usize, interface: &str) {
    let mut names = ethtool::statistic_names(interface).unwrap_or_default();
    let wanted: Vec<String> = names.iter().filter(|name| is_wanted(name)).cloned().collect();
    if wanted.is_empty() {
        return;
    }
    let channels: Vec<(&str, bool)> = wanted.iter().map(|name| (name.as_str(), true)).collect();
    let source = devices.call(part, "the driver's statistics", &channels, Importance::Informative);
    let interface = interface.to_owned();
    let read = move || {
        let values = ethtool::statistics(&interface).ok_or("the driver refused")?;
        // Their number follows that of the channels, and of the priorities with flow control.
        if values.len() != names.len() {
            names = ethtool::statistic_names(&interface).unwrap_or_default();
        }
        let value = |name: &String| i64::try_from(*values.get(names.iter().position(|own| own == name)?)?).ok();
        Ok(Reading::Several(wanted.iter().map(|name| value(name).filter(|_| values.len() == names.len())).collect()))
    };
    devices.pool.add(source, Box::new(read));
}
