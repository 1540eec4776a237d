//! The values of GPUs.

use std::time::Duration;

use railcheck_model::{Channel, Gpu, Host, Part, PartKind, Throttle};
use railcheck_native::gpu::{self, Monitor, MonitorError};

use super::devices::Devices;
use super::pool::{Importance, Read, Reading, Source};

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

pub(super) fn add_all(devices: &mut Devices, host: &Host) {
    let is_passed_through =
        |gpu: &&Gpu| host.pci_device(&gpu.id).is_some_and(|card| card.driver.as_deref() == Some("vfio-pci"));
    for gpu in host.gpus.iter().filter(|gpu| !is_passed_through(gpu)) {
        let part = devices.add_part(Part::new(PartKind::Gpu, &gpu.id, None), gpu.id.clone());
        let source = devices.call(part, "its clocks, temperature and errors", &VITALS, Importance::Needed);
        devices.pool.add(source, reader(gpu, vitals, Some(LOST)));
        let source = devices.call(part, "its NVLink errors", &[(Channel::NVLINK_RECOVERIES, true)], Importance::Judged);
        devices.pool.add(source, reader(gpu, |monitor| Ok(vec![monitor.link_recoveries().and_then(signed)]), None));
        let source = devices.call(part, "its NVLinks and remapped rows", &STATE, Importance::Judged);
        devices.pool.add(Source { period: source.period.max(STATE_PERIOD), ..source }, reader(gpu, state, None));
    }
}

type Values = Result<Vec<Option<i64>>, MonitorError>;

/// The monitor is opened once, and again after a failure.
fn reader(gpu: &Gpu, read: fn(&dyn Monitor) -> Values, if_lost: Option<[Option<i64>; 6]>) -> Read {
    let (vendor, address) = (gpu.vendor, gpu.id.clone());
    let mut kept: Option<Box<dyn Monitor>> = None;
    Box::new(move || {
        let monitor = kept.take().map_or_else(|| gpu::monitor(vendor, &address), Ok);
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
