//! The settings of each test: what the user chose, and the defaults.

use std::collections::BTreeMap;

use railcheck_bench::{Adapter, RdmaAdapter, TcpAdapter};
use railcheck_fleet::rails::tcp_address;
use railcheck_model::*;

use super::flows::Track;

/// One queue pair or stream often can't fill a fast link.
pub(super) const PARALLEL: u32 = 4;
/// A bond or ECMP puts each queue pair on one path, by a hash. All of 4 land on one of two paths once in 8 times.
const PARALLEL_OVER_SEVERAL_PATHS: u32 = 16;

/// A send is one packet, of some 8,900 bytes at most.
const EFA_SEND: Bytes = Bytes::kib(8);

/// In `diagnose`, a chosen size or duration is for the bandwidth stage.
pub(super) fn chosen_for(request: &ClusterRequest, test: TestKind) -> Option<&TestOptions> {
    Some(&request.test)
        .filter(|_| test == TestKind::Bandwidth || request.command == ClusterCommand::Test(TestKind::Latency))
}

/// What all of a rail's EFA devices can do. None if it has none.
pub(super) fn efa_abilities(evidence: &Evidence, rail: &Rail) -> Option<EfaAbilities> {
    let hosts = evidence.hosts_by_node();
    let ports = rail.members.iter().filter_map(|member| hosts.get(member.node.as_str())?.port_of(member));
    let mut devices = ports.filter(|port| port.is_efa()).peekable();
    devices.peek()?;
    let shared = devices.filter_map(|port| port.efa).reduce(|one, other| EfaAbilities {
        reads: one.reads && other.reads,
        writes: one.writes && other.writes,
        largest_send: one.largest_send.min(other.largest_send),
        largest_rdma: one.largest_rdma.min(other.largest_rdma),
    });
    Some(shared.unwrap_or_default())
}

/// On EFA a write gives way to a send where a device has none; and in a ping-pong, which needs its bytes in order.
pub(super) fn operation(chosen: Operation, test: LinkTest, efa: Option<EfaAbilities>) -> Operation {
    match (efa, test, chosen) {
        (Some(_), LinkTest::Reach, _) | (Some(_), LinkTest::Latency, Operation::Write) => Operation::Send,
        (Some(EfaAbilities { writes: false, .. }), _, Operation::Write) => Operation::Send,
        _ => chosen,
    }
}

pub(super) fn size(request: &ClusterRequest, test: TestKind, track: &Track) -> Bytes {
    let sends_packets =
        track.efa.is_some() && operation(request.test.operation, LinkTest::Bandwidth, track.efa) == Operation::Send;
    let for_bandwidth = match track.rail.protocol {
        Protocol::Rdma if sends_packets => EFA_SEND,
        Protocol::Rdma => Bytes::kib(64),
        Protocol::Tcp => Bytes::mib(1),
    };
    let default = if test == TestKind::Bandwidth { for_bandwidth } else { Bytes(8) };
    chosen_for(request, test).and_then(|options| options.size).unwrap_or(default)
}

/// The queue pairs or streams of a rail's bandwidth tests, with a note if they are more than usual.
pub(super) fn parallel(options: &TestOptions, evidence: &Evidence, rail: &Rail) -> (u32, Option<Note>) {
    let is_bond = |member: &Endpoint| match rail.protocol {
        Protocol::Rdma => evidence.port(member).is_some_and(|port| port.bonded),
        Protocol::Tcp => member.device.as_ref().is_some_and(|name| name.starts_with("bond")),
    };
    let reason = if rail.members.iter().any(is_bond) { Some("a bond") } else { rail.guessed.then_some("routed") };
    match (options.parallel, reason) {
        (None, Some(reason)) => {
            let text = format!(
                "{} is {reason}, so each test spread {PARALLEL_OVER_SEVERAL_PATHS} connections over its paths",
                rail.name
            );
            (PARALLEL_OVER_SEVERAL_PATHS, Some(Note::new("several-paths", text)))
        }
        (chosen, _) => (chosen.unwrap_or(PARALLEL), None),
    }
}

/// A job that is started here takes this shell's setting, and else the node's.
fn nccl_number(name: &str, on_node: Option<u8>) -> Option<u8> {
    std::env::var(name).ok().and_then(|value| value.trim().parse().ok()).or(on_node)
}

/// Only one for the address that the rail was formed by, since silence over any other would blame the network.
fn nccl_gid_index(host: &Host, port: &Port) -> Option<u8> {
    let gid = port.gid(nccl_number("NCCL_IB_GID_INDEX", host.nccl_gid_index)?)?;
    let best = port.best_gid()?;
    (gid.roce_version == best.roce_version
        && gid.interface == best.interface
        && gid.ip().is_ipv4() == best.ip().is_ipv4()
        && !gid.is_link_local())
    .then_some(gid.index)
}

/// The class that a port's tests use, and where it comes from. Only the lossless class gives a job's speed.
fn traffic_class(options: &TestOptions, site: Option<&Site>, host: &Host, port: &Port) -> (u8, &'static str) {
    let of_site =
        site.and_then(|site| site.groups_of(host.node.as_deref()).filter_map(|group| group.traffic_class).last());
    let for_roce = [
        (of_site, "from the site file"),
        (nccl_number("NCCL_IB_TC", host.nccl_traffic_class), "from NCCL_IB_TC"),
        (port.traffic_class, "the device's default"),
    ];
    let all = std::iter::once((options.traffic_class, "from --traffic-class"))
        .chain(for_roce.into_iter().filter(|_| port.layer == Some(LinkLayer::Ethernet)));
    all.into_iter()
        .find_map(|(class, source)| Some((class?, source)))
        .unwrap_or((0, "since none is set; a job with another class may see another speed"))
}

/// One for each class and source that the RoCE ports use.
pub(super) fn traffic_class_notes(options: &TestOptions, evidence: &Evidence) -> Vec<Note> {
    let hosts = evidence.hosts_by_node();
    let mut classes: BTreeMap<(u8, &str), Vec<&String>> = BTreeMap::new();
    for member in evidence.rails.iter().flat_map(|rail| &rail.members) {
        let Some(host) = hosts.get(member.node.as_str()) else { continue };
        if let Some(port) = host.port_of(member).filter(|port| port.layer == Some(LinkLayer::Ethernet)) {
            classes.entry(traffic_class(options, evidence.site.as_ref(), host, port)).or_default().push(&member.node);
        }
    }
    let note = |((class, source), nodes): ((u8, &str), Vec<&String>)| {
        Note::new(
            "traffic-class",
            format!("RoCE on {} used traffic class {class} (DSCP {}), {source}", hostlist::fold(nodes), class >> 2),
        )
    };
    classes.into_iter().map(note).collect()
}

pub(super) fn adapter(
    host: &Host,
    endpoint: &Endpoint,
    protocol: Protocol,
    options: &TestOptions,
    site: Option<&Site>,
) -> Result<Adapter, Failure> {
    let name = endpoint.device.as_deref().unwrap_or_default();
    let gone = || Failure::new(Cause::Setup, format!("{name} is not on the node"));
    match protocol {
        Protocol::Rdma => {
            let port = host.port_of(endpoint).ok_or_else(gone)?;
            rdma_adapter(host, port, options, traffic_class(options, site, host, port).0)
        }
        Protocol::Tcp => {
            let (interface, subnet) = tcp_address(host, Some(name)).ok_or_else(gone)?;
            Ok(Adapter::Tcp(TcpAdapter {
                address: subnet.address,
                interface: (!options.interfaces.is_empty()).then(|| name.to_owned()),
                mtu: interface.mtu,
                first_port: options.first_port,
                pci_address: interface.pci_address.clone(),
            }))
        }
    }
}

/// Puts a test's buffers in the GPU that is nearest to its adapter.
pub(super) fn use_nearest_gpu(adapter: &mut Adapter, host: Option<&Host>, endpoint: &Endpoint) -> Result<(), Failure> {
    match adapter {
        Adapter::Rdma(adapter) => {
            let gpu = host.and_then(|host| host.nearest_gpu(host.port_of(endpoint)?));
            let gpu = gpu.ok_or_else(|| Failure::new(Cause::GpuMemory, "the node has no supported GPU"))?;
            adapter.gpu = Some(gpu.id.clone());
            Ok(())
        }
        Adapter::Tcp(_) => Err(Failure::new(Cause::GpuMemory, "TCP can't send from GPU memory")),
    }
}

fn rdma_adapter(host: &Host, port: &Port, options: &TestOptions, traffic_class: u8) -> Result<Adapter, Failure> {
    let partition_index = match (port.best_partition(options.partition_key), options.partition_key) {
        (None, Some(key)) => {
            return Err(Failure::new(Cause::PartitionMissing, format!("the port has no partition key {key:#06x}")));
        }
        // Two limited members of a partition can't talk, so silence would prove nothing.
        (Some(partition), None) if partition.key == partition.id() && port.layer != Some(LinkLayer::Ethernet) => {
            let detail = format!(
                "the port is only a limited member of partition {:#06x}; to try it anyway, give --pkey",
                partition.key
            );
            return Err(Failure::new(Cause::PartitionMissing, detail));
        }
        (partition, _) => partition.map_or(0, |partition| partition.index),
    };
    Ok(Adapter::Rdma(RdmaAdapter {
        device: port.device.clone(),
        port: port.number,
        is_efa: port.is_efa(),
        operation: options.operation,
        gid_index: options
            .gid_index
            .or(nccl_gid_index(host, port))
            .or(port.best_gid().map(|gid| gid.index))
            .unwrap_or(0),
        partition_index,
        service_level: options
            .service_level
            .or(nccl_number("NCCL_IB_SL", host.nccl_service_level))
            .filter(|level| *level < 16)
            .unwrap_or(0),
        traffic_class,
        gpu: None,
        pci_address: port.pci_address.clone(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_site_comes_before_nccl_and_the_device_and_only_on_roce() {
        let site = Site { groups: vec![Group { traffic_class: Some(96), ..Group::default() }], ..Site::default() };
        let roce = Port { layer: Some(LinkLayer::Ethernet), traffic_class: Some(106), ..Port::default() };
        let class = |site, nccl, port| {
            traffic_class(&TestOptions::default(), site, &Host { nccl_traffic_class: nccl, ..Host::default() }, port).0
        };
        assert_eq!(
            [class(Some(&site), Some(41), &roce), class(None, Some(41), &roce), class(None, None, &roce)],
            [96, 41, 106]
        );
        assert_eq!(class(Some(&site), Some(41), &Port::default()), 0);
    }

    #[test]
    fn a_bond_gets_more_connections_unless_the_user_chose() {
        let member = Endpoint { device: Some("bond0".into()), ..Endpoint::default() };
        let rail = Rail {
            protocol: Protocol::Tcp,
            name: "bond0".into(),
            members: vec![member],
            guessed: false,
            fallback: false,
        };
        let count = |chosen| {
            parallel(&TestOptions { parallel: chosen, ..TestOptions::default() }, &Evidence::default(), &rail).0
        };
        assert_eq!([count(None), count(Some(2))], [16, 2]);
    }
}
