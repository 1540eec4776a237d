//! Probes over unreliable datagrams. Only a timed one wakes the prober, and its arrival is the time of that waking.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use railcheck_model::ProbeAddress;
use railcheck_native::verbs::{Datagrams, Destination, Device, Verbs, VerbsError};

use super::{Arrival, ROUNDS_PER_SECOND, Wire};
use crate::RdmaAdapter;

/// A subnet manager may give the port another LID. Asking costs a firmware command.
const ADDRESS_LIFE: Duration = Duration::from_secs(3);
/// Each try stalls the prober for a second.
const ROUTE_RETRY: Duration = Duration::from_secs(15);

pub(super) struct Rdma {
    adapter: RdmaAdapter,
    queue: Datagrams,
    address: Option<(ProbeAddress, Instant)>,
    failed_routes: HashMap<Destination, Instant>,
    /// Set if the last wait really waited, so that what ended it has only just arrived.
    woke_at: Option<i64>,
}

fn in_words(error: VerbsError) -> String {
    crate::rdma::explain(error).detail
}

impl Rdma {
    pub(super) fn open(adapter: &RdmaAdapter, key: u32) -> Result<Self, String> {
        let device = Verbs::system().and_then(|verbs| Device::open(verbs, &adapter.device)).map_err(in_words)?;
        let queue = Datagrams::new(device, adapter.port, adapter.partition_index, key).map_err(in_words)?;
        Ok(Self { adapter: adapter.clone(), queue, address: None, failed_routes: HashMap::new(), woke_at: None })
    }

    fn has_route(&mut self, to: Destination) -> bool {
        if self.failed_routes.get(&to).is_some_and(|failed| failed.elapsed() < ROUTE_RETRY) {
            return false;
        }
        self.queue.add_route(to).inspect_err(|_| _ = self.failed_routes.insert(to, Instant::now())).is_ok()
    }
}

impl Wire for Rdma {
    fn address(&mut self) -> Result<ProbeAddress, String> {
        if let Some((address, _)) = self.address.filter(|(_, asked)| asked.elapsed() < ADDRESS_LIFE) {
            return Ok(address);
        }
        let RdmaAdapter { port: number, gid_index, .. } = self.adapter;
        let port = self.queue.device.port(number).map_err(in_words)?;
        if !port.active {
            return Err("the port is not active".to_owned());
        }
        let gid = self.queue.device.gid(number, gid_index).ok_or_else(|| format!("GID index {gid_index} is empty"))?;
        let is_global = port.ethernet || port.needs_global_route;
        let address = ProbeAddress::Rdma { lid: port.lid, gid, is_global, queue_pair: self.queue.number() };
        Ok(self.address.insert((address, Instant::now())).0)
    }

    fn rounds_per_timing(&self) -> u32 {
        ROUNDS_PER_SECOND
    }

    fn send(&mut self, to: ProbeAddress, bytes: &[u8], is_timed: bool) -> Result<bool, String> {
        let (
            ProbeAddress::Rdma { lid, gid, is_global, queue_pair },
            Some((ProbeAddress::Rdma { is_global: own, .. }, _)),
        ) = (to, self.address)
        else {
            return Ok(true);
        };
        let RdmaAdapter { gid_index, service_level, traffic_class, .. } = self.adapter;
        let global = (is_global || own).then_some((gid, gid_index));
        let destination = Destination { lid, global, service_level, traffic_class };
        Ok(!self.has_route(destination)
            || self.queue.send(destination, queue_pair, bytes, is_timed).map_err(in_words)?)
    }

    fn wait(&mut self, limit: Duration) -> Result<(), String> {
        let was_woken_already = self.queue.wait(Duration::ZERO).map_err(in_words)?;
        let is_woken = !was_woken_already && self.queue.wait(limit).map_err(in_words)?;
        self.woke_at = is_woken.then(super::now);
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<Arrival>, String> {
        Ok(self.queue.receive().map_err(in_words)?.map(|bytes| (bytes, self.woke_at)))
    }
}
