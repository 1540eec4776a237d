//! PCI devices that move data, and the bridges above them.

use std::collections::HashSet;

use railcheck_model::{Host, Origin, PciDevice, PciKind, PcieLink};

use crate::Root;

pub(crate) const DEVICES: &str = "/sys/bus/pci/devices";

pub(crate) fn collect(root: &Root, host: &mut Host) {
    let mut wanted = HashSet::new();
    for address in root.list(DEVICES) {
        let folder = format!("{DEVICES}/{address}");
        if matches!(kind(root, &folder), PciKind::Network | PciKind::Gpu | PciKind::Storage) {
            wanted.extend(root.ancestry(&folder).into_iter().filter(|part| is_address(part)));
            wanted.insert(address);
        }
    }
    host.pci = wanted.into_iter().map(|address| device(root, address)).collect();
    host.pci.sort_by(|a, b| a.address.cmp(&b.address));
}

/// The PCI function that a class device such as /sys/class/net/eth0 belongs to.
pub(crate) fn owner(root: &Root, class_folder: &str) -> Option<String> {
    let paths = [format!("{class_folder}/device"), class_folder.to_owned()];
    paths.iter().flat_map(|path| root.ancestry(path)).find(|part| is_address(part))
}

fn is_address(text: &str) -> bool {
    let lengths: Vec<usize> = text.split([':', '.']).map(str::len).collect();
    matches!(lengths[..], [4..=8, 2, 2, 1]) && text.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c))
}

fn kind(root: &Root, folder: &str) -> PciKind {
    match root.hex::<u32>(&format!("{folder}/class")).map(|class| class >> 8) {
        // 0x0c06 is InfiniBand's old class, under serial buses.
        Some(0x0200..=0x02ff | 0x0c06) => PciKind::Network,
        Some(0x0300..=0x03ff | 0x1200) => PciKind::Gpu,
        Some(0x0108) => PciKind::Storage,
        Some(0x0604) => PciKind::Bridge,
        _ => PciKind::Other,
    }
}

/// The speed is such as "16.0 GT/s PCIe".
pub(crate) fn link_of(speed: &str, lanes: u8) -> Option<PcieLink> {
    PcieLink::from_transfers(speed.split(' ').next()?.parse().ok()?, lanes)
}

fn device(root: &Root, address: String) -> PciDevice {
    let folder = format!("{DEVICES}/{address}");
    let link = |which: &str| {
        let speed = root.text(&format!("{folder}/{which}_link_speed"))?;
        let lanes = root.parse(&format!("{folder}/{which}_link_width"))?;
        link_of(&speed, lanes)
    };
    PciDevice {
        kind: kind(root, &folder),
        vendor_id: root.hex(&format!("{folder}/vendor")),
        device_id: root.hex(&format!("{folder}/device")),
        parent: root.ancestry(&folder).into_iter().nth(1).filter(|part| is_address(part)),
        link: link("current"),
        capable: link("max"),
        virtual_function: root.exists(&format!("{folder}/physfn")),
        driver: root
            .exists(&format!("{folder}/driver"))
            .then(|| root.ancestry(&format!("{folder}/driver")).into_iter().next())
            .flatten(),
        physical_function: root
            .ancestry(&format!("{folder}/physfn"))
            .into_iter()
            .next()
            .filter(|part| is_address(part)),
        origin: Some(Origin::file(&folder)),
        address,
        ..PciDevice::default()
    }
}
