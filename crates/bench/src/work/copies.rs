//! Copies between the host and each GPU, and between each pair of GPUs, one at a time.

use std::time::Duration;

use railcheck_model::{BitRate, Bytes, Gpu, GpuVendor, Metric, NodeReading, PcieLink, Route};
use railcheck_native::GpuError;
use railcheck_native::gpu::{self, Device, GpuBuffer};

use super::{Say, Timed, WorkerEvent, pattern, time_for};

/// An idle GPU takes a moment to bring its link up to speed.
const WARM_UP: Duration = Duration::from_millis(200);
const DURATION: Duration = Duration::from_millis(200);
const PEER_COPIES_AT_ONCE: usize = 8;

struct Card<'a> {
    address: &'a str,
    vendor: GpuVendor,
    gpu: Device,
    buffer: GpuBuffer,
    pcie: Option<[PcieLink; 2]>,
}

impl Card<'_> {
    fn reading(&self, metric: Metric, size: usize, time: Timed, intact: bool) -> NodeReading {
        NodeReading {
            metric,
            test: metric.to_string(),
            device: self.address.to_owned(),
            bytes: Bytes(size as u64),
            rate: BitRate(size as f64 * 8.0 / time.seconds),
            cpu_wait: time.cpu_wait,
            intact,
            route: Route {
                pcie: self.pcie.map(|[now, _]| now),
                best_pcie: self.pcie.map(|[_, best]| best),
                ..Route::default()
            },
            ..NodeReading::default()
        }
    }
}

pub(super) fn run(size: usize, say: Say) -> Result<(), GpuError> {
    let gpus = gpu::visible()?;
    let size = size.next_multiple_of(2 << 20);
    let allowed = rustix::thread::sched_getaffinity(None);
    let mut cards = Vec::new();
    for visible in &gpus {
        let address = &visible.pci_address;
        // Host memory is to lie on this GPU's NUMA node, not on the last one's.
        let _ = allowed.as_ref().map(|allowed| rustix::thread::sched_setaffinity(None, allowed));
        crate::cpu::move_near(Some(address));
        say(WorkerEvent::Testing(address.clone()));
        let gpu = visible.open()?;
        let mut card = Card { address, vendor: visible.vendor, gpu, buffer: gpu.allocate(size)?, pcie: None };
        with_host(&mut card, size, say)?;
        cards.push(card);
    }
    let addresses: Vec<&str> = cards.iter().map(|card| card.address).collect();
    let (sent, mut arrived): (Vec<u8>, _) = (pattern(7).take(size).collect(), vec![0; size]);
    for (from, to) in cards
        .iter()
        .flat_map(|from| cards.iter().map(move |to| (from, to)))
        .filter(|(from, to)| from.address != to.address)
    {
        say(WorkerEvent::Testing(from.address.to_owned()));
        let direct = from.gpu.connect_to(&to.gpu)?;
        arrived.fill(0);
        from.buffer.write(0, &sent).and_then(|()| to.buffer.write(0, &arrived))?;
        from.buffer.copy_to(&to.buffer, 1).and_then(|()| to.buffer.read(0, &mut arrived))?;
        let mut time = time_for(DURATION / 4, || from.buffer.copy_to(&to.buffer, PEER_COPIES_AT_ONCE))?;
        time.seconds /= PEER_COPIES_AT_ONCE as f64;
        // A link whose far end is no GPU leads to a switch, and so to every peer.
        let monitor = gpu::monitor(from.vendor, from.address).ok();
        let ends = monitor.as_ref().map(|monitor| monitor.link_ends()).unwrap_or_default();
        let nvlink_rate = monitor.and_then(|monitor| monitor.link_rate());
        let nvlinks =
            ends.iter().filter(|end| *end == to.address || !addresses.contains(&end.as_str()) && !is_gpu(end)).count()
                as u32;
        let copy = from.reading(Metric::PeerCopy, size, time, arrived == sent);
        let over_xgmi = from.vendor == GpuVendor::Amd && nvlinks > 0;
        let route = Route { direct: Some(direct), nvlinks, nvlink_rate, over_xgmi, ..copy.route };
        say(WorkerEvent::Moved(NodeReading { peer: Some(to.address.to_owned()), route, ..copy }));
    }
    Ok(())
}

/// One that the job is not shown is still on the bus, as a display controller or an accelerator.
fn is_gpu(address: &str) -> bool {
    std::fs::read_to_string(format!("/sys/bus/pci/devices/{address}/class"))
        .is_ok_and(|class| class.starts_with("0x03") || class.starts_with("0x12"))
}

/// A GPU's state at this moment, and its PCIe link: now, and at its best.
fn state_now(vendor: GpuVendor, address: &str) -> Option<(Gpu, Option<[PcieLink; 2]>)> {
    let monitor = gpu::monitor(vendor, address).ok()?;
    Some((monitor.state(Gpu { id: address.to_owned(), vendor, ..Gpu::default() }), monitor.pcie_links()))
}

fn with_host(card: &mut Card, size: usize, say: Say) -> Result<(), GpuError> {
    let mut pinned = card.gpu.pin(size)?;
    let host = pinned.bytes();
    host.iter_mut().zip(pattern(0)).for_each(|(byte, value)| *byte = value);
    time_for(WARM_UP, || card.buffer.write(0, host))?;
    // Copies go on while another thread reads the link and the clocks.
    let Card { address, vendor, .. } = *card;
    let under_load = std::thread::scope(|scope| {
        let reader = scope.spawn(|| state_now(vendor, address));
        while !reader.is_finished() {
            card.buffer.write(0, host)?;
        }
        Ok(reader.join().ok().flatten())
    })?;
    if let Some((state, pcie)) = under_load {
        card.pcie = pcie;
        say(WorkerEvent::UnderLoad(Box::new(state)));
    }
    let up = time_for(DURATION, || card.buffer.write(0, host))?;
    host.fill(0);
    let down = time_for(DURATION, || card.buffer.read(0, host))?;
    let intact = host.iter().zip(pattern(0)).all(|(byte, value)| *byte == value);
    say(WorkerEvent::Moved(card.reading(Metric::HostToDevice, size, up, intact)));
    say(WorkerEvent::Moved(card.reading(Metric::DeviceToHost, size, down, intact)));
    Ok(())
}
