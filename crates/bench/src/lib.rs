//! The measuring engines. A test has two sides, each run by an agent; the coordinator carries their addresses across.

mod cpu;
mod each_second;
pub mod mesh;
pub mod mpi;
mod rdma;
mod tcp;
pub mod work;

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use railcheck_model::{Bytes, End, Failure, Latency, LinkTest, Operation, Reading, Seconds, stats};
use serde::{Deserialize, Serialize};

/// One side's part in a test.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub kind: LinkTest,
    pub end: End,
    pub duration: Duration,
    pub size: Bytes,
    /// Queue pairs or streams.
    pub parallel: u32,
    /// Known only to the two sides. It admits a TCP peer, and seeds the RDMA payload.
    pub token: [u8; 16],
    pub adapter: Adapter,
}

/// Before a measurement of this duration: long enough for TCP's slow start and for a shaper's burst to pass.
pub fn warm_up(duration: Duration) -> Duration {
    (duration / 4).clamp(Duration::from_millis(20), Duration::from_secs(1))
}

impl Test {
    fn warm_up(&self) -> Duration {
        warm_up(self.duration)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Adapter {
    Tcp(TcpAdapter),
    Rdma(RdmaAdapter),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TcpAdapter {
    pub address: IpAddr,
    /// Set to keep packets on this interface whatever the routing table says.
    pub interface: Option<String>,
    pub mtu: Option<u32>,
    pub first_port: Option<u16>,
    pub pci_address: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RdmaAdapter {
    pub device: String,
    pub port: u8,
    pub is_efa: bool,
    pub operation: Operation,
    pub gid_index: u8,
    pub partition_index: u16,
    pub service_level: u8,
    pub traffic_class: u8,
    /// The PCI address of the GPU that holds the buffers.
    pub gpu: Option<String>,
    pub pci_address: Option<String>,
}

/// What one side tells the other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Address {
    Tcp(tcp::Address),
    Rdma(rdma::Address),
}

/// Tells a side that the other has finished, or that the test is called off.
#[derive(Debug, Default)]
pub struct Stop(AtomicBool);

impl Stop {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn wait(&self) {
        while !self.is_set() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Both sides connect, then both run. One of them times the test and returns; the other runs until it is stopped.
/// A side holds its sockets or queue pairs until it is dropped, so that neither sees the other vanish.
pub trait Side {
    fn address(&self) -> Address;
    fn connect(&mut self, peer: Address, stop: &Stop) -> Result<(), Failure>;
    fn run(&mut self, stop: &Stop) -> Result<Reading, Failure>;
}

/// Call it on the thread that will run the test, which it moves to the cores near the adapter.
pub fn open(test: Test) -> Result<Box<dyn Side>, Failure> {
    match test.adapter.clone() {
        Adapter::Tcp(adapter) => {
            cpu::move_near(adapter.pci_address.as_deref());
            Ok(Box::new(tcp::TcpSide::open(test, adapter)?))
        }
        Adapter::Rdma(adapter) => {
            cpu::move_near(adapter.pci_address.as_deref());
            Ok(Box::new(rdma::RdmaSide::open(test, adapter)?))
        }
    }
}

/// Enough for a steady 99th percentile, and few enough to sort at once.
const MAX_LATENCY_SAMPLES: usize = 1_000_000;

/// Times `round_trip` after a warm-up. `share` is the part of a round trip that is reported.
fn time_round_trips(
    test: &Test,
    share: f64,
    mut round_trip: impl FnMut() -> Result<(), Failure>,
) -> Result<Reading, Failure> {
    let started = std::time::Instant::now();
    while started.elapsed() < test.warm_up() {
        round_trip()?;
    }
    // Filled now, so that no page fault lands inside a sample.
    let mut samples = vec![Duration::MAX; (test.duration.as_micros() as usize).clamp(1, MAX_LATENCY_SAMPLES)];
    let mut count = 0;
    let wait = cpu::CpuWait::start();
    let mut previous = std::time::Instant::now();
    let end = previous + test.duration;
    while count == 0 || (previous < end && count < samples.len()) {
        round_trip()?;
        let now = std::time::Instant::now();
        samples[count] = now - previous;
        count += 1;
        previous = now;
    }
    let cpu_wait = wait.share();
    samples.truncate(count);
    samples.sort_unstable();
    let at = |quantile: f64| Some(Seconds(stats::quantile_of_sorted(&samples, quantile)?.as_secs_f64() * share));
    let latency = at(0.5).zip(at(0.99)).zip(at(1.0)).map(|((median, p99), max)| Latency {
        median,
        p99,
        max,
        samples: count as u64,
    });
    Ok(Reading { latency, cpu_wait, ..Reading::default() })
}
