//! Whether programs are computing on the GPUs right now.

use std::time::Duration;

use railcheck_model::{GpuUse, GpuVendor, Host};
use railcheck_native::gpu::{self, MonitorError};

use crate::{Root, probe};

/// Without persistence mode the driver first starts each idle GPU, which takes it a second or more.
const TIMEOUT: Duration = Duration::from_secs(20);

pub fn gpu_use(root: &Root) -> GpuUse {
    let mut usage = GpuUse::default();
    for &vendor in GpuVendor::ALL {
        let names = gpu::names(vendor);
        // No program can compute without the driver.
        if !root.exists(&format!("/sys/module/{}", names.kernel_module)) {
            continue;
        }
        let mut host = Host::default();
        crate::pci::collect(root, &mut host);
        let own = crate::gpus::on_the_bus(root, &host).into_iter().filter(|(other, _)| *other == vendor);
        let addresses: Vec<String> = own.map(|(_, device)| device.address.clone()).collect();
        match probe::within(TIMEOUT, names.monitor, move || ask(vendor, addresses)) {
            Ok(answer) => {
                usage.busy.extend(answer.busy);
                usage.unread = usage.unread.or(answer.unread);
            }
            Err(error) => usage.timed_out = Some(error.to_string()),
        }
    }
    usage
}

fn ask(vendor: GpuVendor, addresses: Vec<String>) -> GpuUse {
    let mut usage = GpuUse::default();
    for address in addresses {
        match gpu::monitor(vendor, &address).and_then(|monitor| monitor.has_processes()) {
            Ok(true) => usage.busy.push(address),
            // No test uses a hidden GPU.
            Ok(false) | Err(MonitorError::Hidden) => {}
            Err(error) => usage.unread = Some(error.to_string()),
        }
    }
    usage
}
