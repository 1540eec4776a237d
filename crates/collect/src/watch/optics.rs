//! Optical modules, and InfiniBand's bit error rates. No file of the kernel has them, so this runs the programs that do.

use std::time::Duration;

use railcheck_model::{Channel, Host, LinkLayer, PartKind, Scope, Seconds};

use super::devices::Devices;
use super::pool::{Importance, Reading, Source};
use crate::probe;

const PERIOD: Duration = Duration::from_secs(300);
/// Between the first reads of two modules, so that the programs do not run together.
const STAGGER: Duration = Duration::from_secs(5);
const MOST_BYTES: usize = 32 << 10;

pub(super) fn add_all(devices: &mut Devices, host: &Host) {
    let mut delay = Duration::ZERO;
    for (index, part) in devices.inventory.layout.parts.clone().into_iter().enumerate() {
        let is_infiniband = |number: u8| {
            host.port(&part.device, number)
                .is_some_and(|port| port.layer == Some(LinkLayer::InfiniBand) && port.is_active())
        };
        let has_speed = || host.interface(&part.device).is_some_and(|interface| interface.speed.is_some());
        let (program, arguments): (&str, fn(&str) -> Vec<&str>) = match part.kind {
            PartKind::Port if part.device.starts_with("mlx5") && part.port.is_some_and(is_infiniband) => {
                ("mlxlink", |device| vec!["-d", device, "-m", "-c"])
            }
            PartKind::Interface if has_speed() => ("ethtool", |device| vec!["-m", device]),
            _ => continue,
        };
        // The coordinator gives these their values, from the text.
        devices.add_channel(index, Channel::LIGHT, false);
        devices.add_channel(index, Channel::RAW_ERROR_RATE, false);
        let source = devices.call(index, "its optical module", &[], Importance::Informative);
        let read = move || {
            let scope = Scope { probe_timeout: Some(Seconds(30.0)), ..Scope::default() };
            let mut text = probe::run(&scope, program, &arguments(&part.device)).map_err(|error| error.to_string())?;
            text.truncate(text.floor_char_boundary(MOST_BYTES));
            Ok(Reading::Optics(text))
        };
        devices.pool.add(Source { period: PERIOD, delay, ..source }, Box::new(read));
        delay += STAGGER;
    }
}
