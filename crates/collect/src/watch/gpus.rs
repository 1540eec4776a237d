//! The values of GPUs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use railcheck_model::{Channel, Gpu, GpuVendor, Host, Part, PartKind, Throttle};
use railcheck_native::gpu::{self, Monitor, MonitorError};

use super::devices::Devices;
use super::pool::{Importance, Read, Reading, Source};
use crate::Root;

/// It takes a hundred calls. The kernel's log tells of a change at once, with an Xid.
const STATE_PERIOD: Duration = Duration::from_secs(30);

const VITALS: [(&str, bool); 6] = [
    (Channel::LOST, false),
    (Channel::THROTTLES, false),
    (Channel::MEGAHERTZ, false),
    (Channel::CELSIUS, false),
    (Channel::ECC_CORRECTED, true),
    (Channel::ECC_UNCORRECTED, true),
];
const LOST: [Option<i64>; 6] = [Some(1), None, None, None, None, None];
const STATE: [(&str, bool); 8] = [
    (Channel::TOP_MEGAHERTZ, false),
    (Channel::NVLINKS_UP, false),
    (Channel::NVLINKS_DOWN, false),
    (Channel::REMAP_PENDING, false),
    (Channel::REMAP_FAILED, false),
    (Channel::RECOVERY, false),
    (Channel::IN_FABRIC, false),
    (Channel::FABRIC_PROBLEMS, false),
];
const AMD_STATE: [(&str, bool); 9] = [
    (Channel::TOP_MEGAHERTZ, false),
    (Channel::SLOWDOWN_CELSIUS, false),
    (Channel::ECC_UNCORRECTED, true),
    (Channel::REMAP_PENDING, false),
    (Channel::REMAP_FAILED, false),
    (Channel::XGMI_LINKS_UP, false),
    (Channel::XGMI_LINKS_DOWN, false),
    (Channel::XGMI_NEIGHBOURS, false),
    (Channel::XGMI_UNCORRECTED, true),
];
/// The kernel does not log an XGMI link that goes down, so its state is read more often.
const AMD_STATE_PERIOD: Duration = Duration::from_secs(5);

pub(super) fn add_all(devices: &mut Devices, root: &Root, host: &Host) {
    let sys = root.locate("/sys").unwrap_or_default();
    let is_passed_through =
        |gpu: &&Gpu| host.pci_device(&gpu.id).is_some_and(|card| card.driver.as_deref() == Some("vfio-pci"));
    for gpu in host.gpus.iter().filter(|gpu| !is_passed_through(gpu)) {
        let part = devices.add_part(Part::new(PartKind::Gpu, &gpu.id, None), gpu.id.clone());
        match gpu.vendor {
            GpuVendor::Nvidia => add_nvidia(devices, part, &sys, gpu),
            GpuVendor::Amd => add_amd(devices, part, &sys, gpu),
        }
    }
}

fn add_nvidia(devices: &mut Devices, part: usize, sys: &Path, gpu: &Gpu) {
    let source = devices.call(part, "its clocks, temperature and errors", &VITALS, Importance::Needed);
    devices.pool.add(source, reader(sys, gpu, vitals, Some(&LOST)));
    let source = devices.call(part, "its NVLink errors", &[(Channel::NVLINK_RECOVERIES, true)], Importance::Judged);
    devices.pool.add(source, reader(sys, gpu, |monitor| Ok(vec![monitor.link_recoveries().and_then(signed)]), None));
    let source = devices.call(part, "its NVLinks and remapped rows", &STATE, Importance::Judged);
    devices.pool.add(Source { period: source.period.max(STATE_PERIOD), ..source }, reader(sys, gpu, state, None));
}

fn add_amd(devices: &mut Devices, part: usize, sys: &Path, gpu: &Gpu) {
    const WITHOUT_ERRORS: usize = 4;
    let source = devices.call(part, "its clocks and temperature", &VITALS[..WITHOUT_ERRORS], Importance::Needed);
    let read = |monitor: &dyn Monitor| Ok(vitals(monitor)?[..WITHOUT_ERRORS].to_vec());
    devices.pool.add(source, reader(sys, gpu, read, Some(&LOST[..WITHOUT_ERRORS])));
    let source = devices.call(part, "its errors and XGMI links", &AMD_STATE, Importance::Judged);
    let period = source.period.max(AMD_STATE_PERIOD);
    devices.pool.add(Source { period, ..source }, reader(sys, gpu, amd_state, None));
}

type Values = Result<Vec<Option<i64>>, MonitorError>;

/// The monitor is opened once, and again after a failure.
fn reader(sys: &Path, gpu: &Gpu, read: fn(&dyn Monitor) -> Values, if_lost: Option<&'static [Option<i64>]>) -> Read {
    let sys: PathBuf = sys.to_owned();
    let (vendor, address) = (gpu.vendor, gpu.id.clone());
    let mut kept: Option<Box<dyn Monitor>> = None;
    Box::new(move || {
        let monitor = kept.take().map_or_else(|| gpu::monitor_under(&sys, vendor, &address), Ok);
        match monitor.and_then(|monitor| Ok((read(monitor.as_ref())?, monitor))) {
            Ok((values, monitor)) => {
                kept = Some(monitor);
                Ok(Reading::Several(values))
            }
            Err(MonitorError::Lost(_)) if let Some(values) = if_lost => Ok(Reading::Several(values.into())),
            Err(error) => Err(error.to_string()),
        }
    })
}

fn signed(count: u64) -> Option<i64> {
    count.try_into().ok()
}

fn vitals(monitor: &dyn Monitor) -> Values {
    let vitals = monitor.vitals()?;
    if vitals == Default::default() {
        return Err(MonitorError::Unavailable("the driver answers none of the queries".to_owned()));
    }
    let bit = |throttle: &Throttle| 1 << *throttle as i64;
    Ok(vec![
        Some(0),
        vitals.throttles.map(|throttles| throttles.iter().map(bit).sum()),
        vitals.megahertz.map(i64::from),
        vitals.celsius.map(i64::from),
        vitals.corrected_errors.and_then(signed),
        vitals.uncorrected_errors.and_then(signed),
    ])
}

fn state(monitor: &dyn Monitor) -> Values {
    let gpu = monitor.state(Gpu::default());
    // MIG turns a GPU's NVLinks off.
    let links = gpu.nvlinks.filter(|_| gpu.mig != Some(true));
    Ok(vec![
        gpu.clock[1].map(i64::from),
        links.map(|[up, _]| up.into()),
        links.map(|[_, down]| down.into()),
        gpu.remap_pending.map(i64::from),
        gpu.remap_failed.map(i64::from),
        gpu.recovery.map(|action| action as i64),
        gpu.in_fabric.map(i64::from),
        gpu.fabric.problems.map(|problems| problems.into_iter().map(|problem| 1 << problem as i64).sum()),
    ])
}

fn amd_state(monitor: &dyn Monitor) -> Values {
    let gpu = monitor.state(Gpu::default());
    Ok(vec![
        gpu.clock[1].map(i64::from),
        gpu.slowdown_celsius.map(i64::from),
        gpu.uncorrected_errors.and_then(signed),
        gpu.remap_pending.map(i64::from),
        gpu.remap_failed.map(i64::from),
        gpu.xgmi.links.map(|[up, _]| up.into()),
        gpu.xgmi.links.map(|[_, down]| down.into()),
        gpu.xgmi.neighbours.map(i64::from),
        gpu.xgmi.uncorrected_errors.and_then(signed),
    ])
}
