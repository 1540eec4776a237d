//! The settings of each test: what the user chose, and the defaults.

use std::time::Duration;

use railcheck_bench::{Adapter, RdmaAdapter, TcpAdapter};
use railcheck_fleet::rails::tcp_address;
use railcheck_model::{
    Bytes, Cause, ClusterRequest, Endpoint, Failure, Host, Port, Protocol, Rung, Seconds, TestOptions,
};

/// One queue pair or stream often can't fill a fast link, and uses only one path of a bond or of ECMP.
const PARALLEL: u32 = 4;
const MAX_PARALLEL: u32 = 256;
const MAX_BUFFERS: Bytes = Bytes::gib(2);

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub duration: Duration,
    pub size: Bytes,
    pub parallel: u32,
}

impl Settings {
    /// In `diagnose`, a chosen size or duration is for the bandwidth rung.
    pub(super) fn new(request: &ClusterRequest, rung: Rung, protocol: Protocol) -> Self {
        let (seconds, size, parallel) = match (rung, protocol) {
            (Rung::Bandwidth, Protocol::Rdma) => (2.0, Bytes::kib(64), request.test.parallel.unwrap_or(PARALLEL)),
            (Rung::Bandwidth, Protocol::Tcp) => (2.0, Bytes::mib(1), request.test.parallel.unwrap_or(PARALLEL)),
            _ => (0.2, Bytes(8), 1),
        };
        let chosen = Some(&request.test).filter(|_| rung == Rung::Bandwidth || request.only == Some(Rung::Latency));
        Self {
            duration: chosen.and_then(|options| options.duration).unwrap_or(Seconds(seconds)).duration(),
            size: chosen.and_then(|options| options.size).unwrap_or(size),
            parallel,
        }
    }
}

pub(super) fn validate(options: &TestOptions) -> Result<(), String> {
    let parallel = options.parallel.unwrap_or(PARALLEL);
    let buffers = options.size.map(|size| size.0.saturating_mul(parallel.into()));
    let rdma_only = !options.devices.is_empty() || options.gid_index.is_some() || options.partition_key.is_some();
    if !(1..=MAX_PARALLEL).contains(&parallel) {
        Err(format!("--qp must be from 1 to {MAX_PARALLEL}"))
    } else if buffers.is_some_and(|bytes| !(1..=MAX_BUFFERS.0).contains(&bytes)) {
        Err(format!("--size must be at least 1, and --size times --qp at most {MAX_BUFFERS}"))
    } else if options.duration.is_some_and(|duration| !(0.05..=86_400.0).contains(&duration.0)) {
        Err("--duration must be from 50ms to 24h".to_owned())
    } else if options.service_level > Some(15) {
        Err("--service-level must be from 0 to 15".to_owned())
    } else if rdma_only && options.protocol == Some(Protocol::Tcp) {
        Err("--device, --gid-index and --pkey are for RDMA; with --protocol tcp, use --interface".to_owned())
    } else {
        Ok(())
    }
}

pub(super) fn adapter(
    host: &Host,
    endpoint: &Endpoint,
    protocol: Protocol,
    options: &TestOptions,
) -> Result<Adapter, Failure> {
    let name = endpoint.device.as_deref().unwrap_or_default();
    let gone = || Failure::new(Cause::Setup, format!("{name} is not on the node"));
    if protocol == Protocol::Rdma {
        return rdma_adapter(endpoint.port.and_then(|number| host.port(name, number)).ok_or_else(gone)?, options);
    }
    let (interface, subnet) = tcp_address(host, Some(name)).ok_or_else(gone)?;
    Ok(Adapter::Tcp(TcpAdapter {
        address: subnet.address,
        interface: (!options.interfaces.is_empty()).then(|| name.to_owned()),
        mtu: interface.mtu,
        first_port: options.first_port,
        pci_address: interface.pci_address.clone(),
    }))
}

fn rdma_adapter(port: &Port, options: &TestOptions) -> Result<Adapter, Failure> {
    let partition_index = match (port.best_partition(options.partition_key), options.partition_key) {
        (None, Some(key)) => {
            return Err(Failure::new(Cause::PartitionMissing, format!("the port has no partition key {key:#06x}")));
        }
        (partition, _) => partition.map_or(0, |partition| partition.index),
    };
    Ok(Adapter::Rdma(RdmaAdapter {
        device: port.device.clone(),
        port: port.number,
        operation: options.operation,
        gid_index: options.gid_index.or(port.best_gid().map(|gid| gid.index)).unwrap_or(0),
        partition_index,
        service_level: options.service_level.unwrap_or(0),
        traffic_class: options.traffic_class.unwrap_or(0),
        pci_address: port.pci_address.clone(),
    }))
}
