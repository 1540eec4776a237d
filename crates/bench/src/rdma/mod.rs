//! The RDMA engine: reliable connections or EFA's SRD, set up within the limits that the device reports.

mod bandwidth;
mod failure;
mod latency;
mod queue;
mod reach;

use std::net::Ipv6Addr;

use railcheck_model::{Bytes, Cause, EfaAbilities, End, Failure, LinkTest, Operation, Reading};
use railcheck_native::verbs::{Channel, ChannelSpec, Device, Limits, Path, Peer, PortInfo, Verbs};
use serde::{Deserialize, Serialize};

use crate::{RdmaAdapter, Side, Stop, Test};
pub(crate) use failure::explain;
use queue::Queue;

/// perftest's default. At 400 Gb/s and 64 KiB it holds 170 us of work.
const SEND_DEPTH: u32 = 128;
const RECEIVE_DEPTH: u32 = 512;
/// Small messages travel inside the work request, which saves the adapter a read of host memory.
const INLINE_BYTES: u64 = 220;
const EFA_INLINE_BYTES: u64 = 32;
/// Reads under way on one queue pair, if the device allows as many.
const MAX_READS: u8 = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Address {
    lid: u16,
    gid: Ipv6Addr,
    needs_global_route: bool,
    mtu_bytes: u32,
    reads_asked: u8,
    reads_answered: u8,
    queue_pair_numbers: Vec<u32>,
    memory_address: u64,
    memory_key: u32,
    ece: Option<[u32; 2]>,
}

pub(crate) struct RdmaSide {
    test: Test,
    adapter: RdmaAdapter,
    address: Address,
    spec: ChannelSpec,
    queue: Queue,
    mtu_bytes: u32,
}

impl RdmaSide {
    pub(crate) fn open(test: Test, adapter: RdmaAdapter) -> Result<Self, Failure> {
        let device = Verbs::system().and_then(|verbs| Device::open(verbs, &adapter.device)).map_err(explain)?;
        let (limits, port) = (device.limits().map_err(explain)?, device.port(adapter.port).map_err(explain)?);
        if !port.active {
            return Err(Failure::new(Cause::PortDown, "the port is not active"));
        }
        let gid = device.gid(adapter.port, adapter.gid_index).filter(|_| u32::from(adapter.gid_index) < port.gid_count);
        let gid =
            gid.ok_or_else(|| Failure::new(Cause::GidWrong, format!("GID index {} is empty", adapter.gid_index)))?;
        let efa = adapter.is_efa.then(|| device.efa_abilities(adapter.port)).transpose().map_err(explain)?;
        let made = channel_spec(&test, &adapter, &limits, &port, efa)
            .and_then(|spec| Ok((spec, Channel::new(device, spec, adapter.gpu.as_deref()).map_err(explain)?)));
        let (spec, channel) = made.map_err(|failure| lack_of_reliable_connections(&adapter).unwrap_or(failure))?;
        let Peer { queue_pair_numbers, memory_address, memory_key, ece } = channel.describe();
        let address = Address {
            lid: port.lid,
            gid,
            needs_global_route: adapter.is_efa || port.ethernet || port.needs_global_route,
            mtu_bytes: port.mtu_bytes,
            reads_asked: limits.reads_asked.min(MAX_READS),
            reads_answered: limits.reads_answered.min(MAX_READS),
            queue_pair_numbers,
            memory_address,
            memory_key,
            ece,
        };
        let queue = Queue::new(channel, &test.token);
        Ok(Self { test, adapter, address, spec, queue, mtu_bytes: port.mtu_bytes })
    }

    /// Whether this end posts the work. Data always flows from `From` to `To`, so for a read that is `To`.
    fn initiates(&self) -> bool {
        let reads = self.adapter.operation == Operation::Read && self.test.kind != LinkTest::Reach;
        (self.test.end == End::From) != reads
    }

    fn path_to(&self, peer: &Address) -> Path {
        let own = &self.address;
        let other_subnet = own.gid.segments()[..4] != peer.gid.segments()[..4];
        let global = own.needs_global_route || peer.needs_global_route || other_subnet;
        let [a, b, c, ..] = self.test.token;
        Path {
            lid: peer.lid,
            global: global.then_some((peer.gid, self.adapter.gid_index)),
            mtu_bytes: own.mtu_bytes.min(peer.mtu_bytes),
            service_level: self.adapter.service_level,
            traffic_class: self.adapter.traffic_class,
            // Seven waits of 0.27 s find a dead path quickly; seven of 1.07 s ride out congestion under load.
            timeout_exponent: if self.test.kind == LinkTest::Reach { 16 } else { 18 },
            reads_asked: own.reads_asked.min(peer.reads_answered),
            reads_answered: own.reads_answered,
            first_sequence_number: u32::from_be_bytes([0, a, b, c]),
        }
    }
}

/// Such a device may refuse large messages and remote writes before it comes to a queue pair, which hides the real cause.
fn lack_of_reliable_connections(adapter: &RdmaAdapter) -> Option<Failure> {
    if adapter.is_efa {
        return None;
    }
    let device = Verbs::system().and_then(|verbs| Device::open(verbs, &adapter.device)).ok()?;
    device.try_reliable_connection().err().map(explain).filter(|failure| failure.cause == Cause::NoReliableConnection)
}

fn channel_spec(
    test: &Test,
    adapter: &RdmaAdapter,
    limits: &Limits,
    port: &PortInfo,
    efa: Option<EfaAbilities>,
) -> Result<ChannelSpec, Failure> {
    let beyond = |what: String| Err(Failure::new(Cause::Setup, format!("{} supports at most {what}", adapter.device)));
    let size = test.size.0;
    let (memory_bytes, send_depth, receive_depth) = match (test.kind, adapter.operation, test.end) {
        (LinkTest::Bandwidth, Operation::Send, End::To) => (size * u64::from(test.parallel), 1, RECEIVE_DEPTH),
        (LinkTest::Bandwidth, ..) => (size * u64::from(test.parallel), SEND_DEPTH, 1),
        (LinkTest::Latency, ..) => (2 * latency::slot_bytes(test) as u64, 4, latency::RECEIVES),
        (LinkTest::Reach, ..) => (2 * reach::LARGE_BYTES as u64, 4, reach::RECEIVES),
    };
    let room = limits.queue_depth.min(limits.completions / test.parallel.max(1) / 2);
    if test.parallel > limits.queue_pairs || room == 0 {
        return beyond(format!("{} queue pairs", limits.queue_pairs.min(limits.completions / 2)));
    }
    let largest = match (efa, adapter.operation) {
        (None, _) | (_, Operation::Send) => Bytes(port.max_message_bytes.into()),
        (Some(efa @ EfaAbilities { writes: true, .. }), Operation::Write)
        | (Some(efa @ EfaAbilities { reads: true, .. }), Operation::Read) => efa.largest_rdma,
        (Some(_), operation) => {
            return Err(Failure::new(Cause::Setup, format!("{} has no RDMA {operation}", adapter.device)));
        }
    };
    if test.size > largest {
        return beyond(format!("{largest} per {}", if efa.is_some() { adapter.operation.name() } else { "message" }));
    }
    if memory_bytes > limits.registration_bytes {
        return beyond(format!("{} per memory region", Bytes(limits.registration_bytes)));
    }
    let most_inline = if efa.is_some() { EFA_INLINE_BYTES } else { INLINE_BYTES };
    Ok(ChannelSpec {
        port: adapter.port,
        partition_index: adapter.partition_index,
        queue_pairs: test.parallel,
        send_depth: send_depth.min(room),
        receive_depth: receive_depth.min(room),
        inline_bytes: if test.kind == LinkTest::Latency && size <= most_inline && adapter.gpu.is_none() {
            size as u32
        } else {
            0
        },
        memory_bytes: memory_bytes as usize,
        relaxed_ordering: test.kind == LinkTest::Bandwidth,
        efa,
    })
}

impl Side for RdmaSide {
    fn address(&self) -> crate::Address {
        crate::Address::Rdma(self.address.clone())
    }

    fn connect(&mut self, peer: crate::Address, _: &Stop) -> Result<(), Failure> {
        let crate::Address::Rdma(peer) = peer else {
            return Err(Failure::new(Cause::Setup, "the peer is not using RDMA"));
        };
        let path = self.path_to(&peer);
        self.mtu_bytes = path.mtu_bytes;
        let Address { queue_pair_numbers, memory_address, memory_key, ece, .. } = peer;
        let peer = Peer { queue_pair_numbers, memory_address, memory_key, ece };
        self.queue.channel.connect(peer, &path).map_err(|error| failure::explain_connect(error, &path))?;
        // Sources are filled and receives are posted now, since the other end may start first.
        match self.test.kind {
            LinkTest::Bandwidth => bandwidth::arm(self),
            LinkTest::Latency => latency::arm(self),
            LinkTest::Reach => reach::arm(self),
        }
    }

    fn run(&mut self, stop: &Stop) -> Result<Reading, Failure> {
        let reading = match self.test.kind {
            LinkTest::Bandwidth => bandwidth::run(self, stop),
            LinkTest::Latency => latency::run(self, stop),
            LinkTest::Reach => reach::run(self, stop),
        };
        Ok(Reading { mtu: Some(self.mtu_bytes), gpu_mapping: self.queue.channel.gpu_mapping, ..reading? })
    }
}
