//! How much each port is carrying right now.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use railcheck_model::{BitRate, Host, Port, Traffic};

use crate::Root;
use crate::counters::TRAFFIC;
use crate::interfaces::INTERFACES;
use crate::rdma::DEVICES;

pub fn traffic(root: &Root, window: Duration) -> Vec<Traffic> {
    let ports = rdma_ports(root);
    let started = Instant::now();
    let before = byte_counts(root, &ports);
    std::thread::sleep(window);
    let elapsed = started.elapsed();
    let grown = |(device, after): (String, [u64; 2])| {
        let before = before.get(&device)?;
        // A counter that went backwards was reset, and shows no traffic.
        let bytes = after[0].saturating_sub(before[0]).max(after[1].saturating_sub(before[1]));
        Some(Traffic { device, rate: BitRate::of(bytes, elapsed), window: elapsed.into() })
    };
    byte_counts(root, &ports).into_iter().filter_map(grown).collect()
}

/// Without the internal ones, whose firmware refuses each read of a counter and logs that.
fn rdma_ports(root: &Root) -> Vec<Port> {
    let mut host = Host::default();
    crate::pci::collect(root, &mut host);
    crate::rdma::collect(root, &mut host);
    host.ports
}

/// Bytes sent and received, by device.
fn byte_counts(root: &Root, ports: &[Port]) -> BTreeMap<String, [u64; 2]> {
    let mut counts = BTreeMap::new();
    let read =
        |folder: &str, files: [&str; 2]| files.map(|file| root.parse::<u64>(&format!("{folder}/{file}")).unwrap_or(0));
    for name in root.list(INTERFACES).into_iter().filter(|name| name != "lo") {
        let bytes = read(&format!("{INTERFACES}/{name}/statistics"), ["tx_bytes", "rx_bytes"]);
        counts.insert(name, bytes);
    }
    for Port { device, number: port, .. } in ports {
        let folder = format!("{DEVICES}/{device}/ports/{port}");
        let (files, unit) =
            TRAFFIC.into_iter().find(|(files, _)| root.exists(&format!("{folder}/{}", files[0]))).unwrap_or(TRAFFIC[0]);
        let name = if *port == 1 { device.clone() } else { format!("{device}/{port}") };
        counts.insert(name, read(&folder, files).map(|count| count.saturating_mul(unit.into())));
    }
    counts
}
