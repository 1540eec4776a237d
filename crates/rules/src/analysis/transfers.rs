//! What data that is moved inside a node should reach.

use std::collections::BTreeMap;

use railcheck_model::*;

use super::ceiling::Limit;
use super::platforms::gigabytes;
use super::subjects::place_subject;

pub(crate) const COPIES: &[Metric] = &[Metric::HostToDevice, Metric::DeviceToHost, Metric::PeerCopy];
/// One empty or dead channel of eight costs an eighth, and runs differ by some percent.
pub(crate) const SLOW_MEMORY_SHARE: f64 = 0.85;
/// Smaller copies are bound by their start-up.
pub(crate) const SMALLEST_GRADED: Bytes = Bytes::mib(32);
/// What a healthy copy reaches of its link's payload rate: 12 of 14.4 GB/s on PCIe 3, 25 of 28.8 on PCIe 4, and 370 of
/// 450 between H100s.
const PCIE_EFFICIENCY: f64 = 0.85;
const NVLINK_EFFICIENCY: f64 = 0.8;
/// For a driver that does not tell: each way, from NVLink 2 to 4. Later links are faster, so this never expects too much.
const NVLINK: BitRate = BitRate::gbit(200.0);
/// The four links of a bridge between two workstation cards.
const BRIDGED_NVLINK: BitRate = BitRate::gbit(112.0);
/// AMD gives 48 of 64 GB/s for an MI300X.
const XGMI_EFFICIENCY: f64 = 0.75;
/// For a driver that does not tell: an MI200's, each way. Later links are faster.
const XGMI: BitRate = BitRate::gbit(400.0);

pub(crate) fn subject(transfer: &Observation) -> Subject {
    place_subject(transfer.subject.start())
}

/// Such as "peer-copy to 0000:4b:00.0 at 370 GB/s".
pub(crate) fn describe(transfer: &Observation) -> String {
    let peer = OnPath::of(transfer)
        .and_then(|path| path.to.device.as_ref())
        .map(|peer| format!(" to {peer}"))
        .unwrap_or_default();
    format!("{}{peer} at {}", transfer.conditions.test, gigabytes(transfer.rate().unwrap_or_default()))
}

/// GPUs without peer access copy through host memory, for which there is no ceiling.
pub(crate) fn is_staged_peer_copy(copy: &Observation) -> bool {
    copy.metric == Metric::PeerCopy && copy.conditions.route.direct == Some(false)
}

/// None if the copy is too small, or its link is not known.
pub(crate) fn copy_limit(evidence: &Evidence, copy: &Observation) -> Option<Limit> {
    if copy.size < Some(SMALLEST_GRADED) {
        return None;
    }
    match copy.conditions.route.nvlinks {
        0 => over_pcie(evidence, copy),
        _ if copy.conditions.route.over_xgmi => Some(over_xgmi(copy.conditions.route.nvlink_rate)),
        links => Some(over_nvlink(links, copy.conditions.route.nvlink_rate)),
    }
}

pub(super) fn over_nvlink(links: u32, reported: Option<BitRate>) -> Limit {
    let each = reported.unwrap_or(if links == 4 { BRIDGED_NVLINK } else { NVLINK });
    let rate = each * (f64::from(links) * NVLINK_EFFICIENCY);
    Limit { rate, sum: format!("{links} NVLinks x {} x {NVLINK_EFFICIENCY} = {}", gigabytes(each), gigabytes(rate)) }
}

pub(super) fn over_xgmi(reported: Option<BitRate>) -> Limit {
    let link = reported.unwrap_or(XGMI);
    let rate = link * XGMI_EFFICIENCY;
    Limit { rate, sum: format!("an XGMI link of {} x {XGMI_EFFICIENCY} = {}", gigabytes(link), gigabytes(rate)) }
}

fn over_pcie(evidence: &Evidence, copy: &Observation) -> Option<Limit> {
    let mut limit = Limit::pcie(copy.conditions.route.pcie?, None);
    let Place { node, device } = copy.subject.start();
    if let Some(host) = evidence.host(&node?)
        && let Some(gpu) = host.pci_device(&device?)
    {
        // The links above the GPU's own were read while idle.
        let above = host.pcie_hops(gpu).skip(1).filter_map(|hop| hop.capable);
        limit = above.map(|link| Limit::pcie(link, None)).fold(limit, Limit::lower);
    }
    Some(of_copies(limit))
}

pub(super) fn of_copies(pcie: Limit) -> Limit {
    let rate = pcie.rate * PCIE_EFFICIENCY;
    Limit { rate, sum: format!("{}, x {PCIE_EFFICIENCY} = {}", pcie.sum, gigabytes(rate)) }
}

/// The memory tests of NUMA nodes that have the same CPU and as many threads, slowest first.
pub(crate) fn memory_peers(evidence: &Evidence) -> BTreeMap<(Option<&String>, Option<u32>), Vec<&Observation>> {
    let hosts = evidence.hosts_by_node();
    let mut groups: BTreeMap<_, Vec<&Observation>> = BTreeMap::new();
    for test in evidence.observations.iter().filter(|test| test.metric == Metric::Memory && test.is_live()) {
        let host = test.subject.nodes().first().and_then(|node| hosts.get(node).copied());
        let cpu = host.and_then(|host| host.settings.get(facts::CPU_MODEL));
        groups.entry((cpu, test.conditions.parallel)).or_default().push(test);
    }
    for group in groups.values_mut() {
        group.sort_by(|a, b| a.rate().unwrap_or_default().0.total_cmp(&b.rate().unwrap_or_default().0));
    }
    groups
}

/// In a group of two or more from `memory_peers`.
pub(crate) fn median_of_others(group: &[&Observation], place: usize) -> BitRate {
    let middle = (group.len() - 2) / 2;
    group[middle + usize::from(middle >= place)].rate().unwrap_or_default()
}
