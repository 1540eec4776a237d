//! GPUs: their places from sysfs, and their state from their vendor's monitor.

use std::time::Duration;

use railcheck_model::{Bytes, Distance, Gpu, GpuVendor, Host, PciDevice, PciKind, Unanswered, instinct_model};
use railcheck_native::gpu::{self, MonitorError};

use crate::{Audit, Root, pci, probe};

const STATE: &str = "the GPUs' state";
/// Even a kernel with nothing loaded lists dozens in /sys/module. A saved tree with fewer is only a part of it.
const FEW_MODULES: usize = 8;

/// Those of the vendors that railcheck supports.
pub(crate) fn on_the_bus<'a>(root: &Root, host: &'a Host) -> Vec<(GpuVendor, &'a PciDevice)> {
    let gpus = host.pci.iter().filter(|device| device.kind == PciKind::Gpu);
    let gpus = gpus.filter_map(|device| Some((GpuVendor::with_pci_id(device.vendor_id?)?, device)));
    gpus.filter(|(vendor, device)| *vendor != GpuVendor::Amd || is_for_compute(root, device)).collect()
}

/// AMD also makes the display chips of old servers, and those inside its CPUs.
fn is_for_compute(root: &Root, device: &PciDevice) -> bool {
    const ACCELERATOR_CLASS: u32 = 0x12_0000;
    const LEAST_MEMORY: Bytes = Bytes::gib(7);
    let file = |name: &str| format!("{}/{}/{name}", pci::DEVICES, device.address);
    device.device_id.and_then(instinct_model).is_some()
        || root.hex(&file("class")) == Some(ACCELERATOR_CLASS)
        || root.parse(&file("mem_info_vram_total")).map(Bytes) >= Some(LEAST_MEMORY)
}

pub(crate) fn find(root: &Root, host: &mut Host) {
    let gpu = |(vendor, device): (GpuVendor, &PciDevice)| Gpu {
        id: device.address.clone(),
        vendor,
        model: device.device_id.filter(|_| vendor == GpuVendor::Amd).and_then(instinct_model),
        bar1: device.bar1,
        nearest_adapter: nearest_adapter(host, device),
        ..Gpu::default()
    };
    host.gpus = on_the_bus(root, host).into_iter().map(gpu).collect();
    if host.gpus.iter().any(|gpu| gpu.vendor == GpuVendor::Nvidia) {
        host.has_nvswitch = has_nvswitch(root, host.virtual_machine);
    }
}

/// A virtual machine may be given the GPUs while their switches stay with the hypervisor.
fn has_nvswitch(root: &Root, is_virtual: bool) -> Option<bool> {
    /// An NVSwitch is a bridge of the class "other".
    const SWITCH_CLASS: u32 = 0x06_8000;
    let mut saw_all = !is_virtual;
    for address in root.list("/sys/bus/pci/devices") {
        let read = |file: &str| root.hex::<u32>(&format!("/sys/bus/pci/devices/{address}/{file}"));
        match read("vendor") {
            Some(vendor) if vendor != u32::from(GpuVendor::Nvidia.pci_id()) => {}
            Some(_) => match read("class") {
                Some(SWITCH_CLASS) => return Some(true),
                Some(_) => {}
                None => saw_all = false,
            },
            None => saw_all = false,
        }
    }
    saw_all.then_some(false)
}

pub(crate) fn collect(audit: &mut Audit) {
    if audit.host.gpus.is_empty() {
        let vendors: Vec<&str> = GpuVendor::ALL.iter().map(|vendor| vendor.title()).collect();
        return audit.skip(STATE, format!("no {} GPU is on the bus", vendors.join(" or ")));
    }
    let modules = audit.root.list("/sys/module");
    let is_any_bound = on_the_bus(audit.root, &audit.host)
        .into_iter()
        .any(|(vendor, card)| card.driver.as_deref() == Some(gpu::names(vendor).kernel_module));
    for index in 0..audit.host.gpus.len() {
        let gpu = &audit.host.gpus[index];
        let driver = audit.host.pci_device(&gpu.id).and_then(|device| device.driver.as_deref());
        let is_loaded = modules.iter().any(|module| module == gpu::names(gpu.vendor).kernel_module);
        audit.host.gpus[index].unread = match driver {
            // gim is AMD's driver for a host that hands out virtual functions.
            Some("vfio-pci" | "pci-stub" | "gim") => Some(Unanswered::Hidden),
            Some("nouveau") => Some(Unanswered::NoDriver),
            None if is_any_bound => Some(Unanswered::NoDriver),
            _ if !is_loaded && modules.len() > FEW_MODULES => Some(Unanswered::NoDriver),
            _ => None,
        };
    }
    if audit.root.is_live() || audit.host.gpus.iter().all(|gpu| gpu.vendor == GpuVendor::Amd) {
        read_gpu_states(audit.root, &mut audit.host.gpus, probe::timeout(audit.scope));
    } else {
        audit.skip(STATE, "it is read from the live driver");
    }
}

/// Without persistence mode the driver takes seconds to start each GPU, so each has its own deadline. A driver that
/// hangs on one would hang on the rest.
pub fn read_gpu_states(root: &Root, gpus: &mut [Gpu], timeout: Duration) {
    let mut hung = None;
    for gpu in gpus.iter_mut().filter(|gpu| gpu.unread.is_none()) {
        let known = gpu.clone();
        let sys = root.locate("/sys").unwrap_or_default();
        let read = move || Ok(gpu::monitor_under(&sys, known.vendor, &known.id)?.state(known));
        let answer = match &hung {
            Some(why) => Err(String::clone(why)),
            None => probe::within(timeout, gpu::names(gpu.vendor).monitor, read).map_err(|error| error.to_string()),
        };
        match answer {
            Ok(Ok(state)) => *gpu = state,
            Ok(Err(MonitorError::Lost(why))) => gpu.lost = Some(why),
            Ok(Err(MonitorError::NoDriver)) => gpu.unread = Some(Unanswered::NoDriver),
            Ok(Err(MonitorError::Hidden)) => gpu.unread = Some(Unanswered::Hidden),
            Ok(Err(MonitorError::Unavailable(why))) => gpu.unread = Some(Unanswered::Failed(why)),
            Err(why) => gpu.unread = Some(Unanswered::TimedOut(hung.insert(why).clone())),
        }
    }
}

fn nearest_adapter(host: &Host, gpu: &PciDevice) -> Option<Distance> {
    let adapters = host
        .ports
        .iter()
        .filter(|port| port.is_active())
        .filter_map(|port| host.pci_device(port.pci_address.as_deref()?));
    let distance = |adapter: &PciDevice| match host.shared_switch_depth(gpu, adapter) {
        Some(..=2) => Some(Distance::OneSwitch),
        Some(_) => Some(Distance::Switches),
        None => gpu
            .numa_node
            .zip(adapter.numa_node)
            .map(|(own, other)| if own == other { Distance::NumaNode } else { Distance::AcrossSockets }),
    };
    adapters.filter(|_| !host.virtual_machine).filter_map(distance).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each device is the text of its files `vendor` and `class`.
    fn nvswitch_among(devices: &[(&str, &str)], is_virtual: bool) -> Option<bool> {
        let folder = tempfile::tempdir().unwrap();
        for (bus, (vendor, class)) in devices.iter().enumerate() {
            let device = folder.path().join(format!("sys/bus/pci/devices/0000:0{bus}:00.0"));
            std::fs::create_dir_all(&device).unwrap();
            std::fs::write(device.join("vendor"), vendor).unwrap();
            std::fs::write(device.join("class"), class).unwrap();
        }
        has_nvswitch(&Root::saved(folder.path()).unwrap(), is_virtual)
    }

    #[test]
    fn an_nvswitch_is_absent_only_if_the_whole_bus_was_seen() {
        let gpu = ("0x10de", "0x030200");
        assert_eq!(nvswitch_among(&[gpu, ("0x10de", "0x068000")], true), Some(true));
        assert_eq!(nvswitch_among(&[gpu, ("0x8086", "0x068000")], false), Some(false));
        assert_eq!(nvswitch_among(&[gpu], true), None);
        assert_eq!(nvswitch_among(&[gpu, ("0x10de", "")], false), None);
        assert_eq!(nvswitch_among(&[gpu, ("", "")], false), None);
    }
}
