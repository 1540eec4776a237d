//! The bus bandwidth that collectives can reach: inside a node by what its platform is known to do, and between nodes
//! by their adapters.

use railcheck_model::{BitRate, Bytes, Collective, Platform, Seconds, Site, counted, three_digits};

use super::ceiling::Limit;
use super::reference;

/// Smaller messages seldom reach the peak, unless they already take so long that start-up costs nothing.
pub(crate) const LARGE: Bytes = Bytes::mib(512);
pub(crate) const LONG: Seconds = Seconds(0.01);

/// Of an all-to-all on more than two nodes. Oracle's healthy MI355X reach 95% of their adapters on two, and 79% on four.
const INCAST_EFFICIENCY: f64 = 0.85;

/// The adapters that a node's ranks keep busy. NCCL gives a rank one card, but aws-ofi-nccl all EFA devices of its GPU.
pub(crate) fn adapters_in_use(adapters: u32, ranks: u32, is_efa: bool) -> u32 {
    const GPUS_OF_AN_INSTANCE: u32 = 8;
    let each = if is_efa { adapters.div_ceil(GPUS_OF_AN_INSTANCE) } else { 1 };
    adapters.min(ranks.saturating_mul(each))
}

pub fn gigabytes(rate: BitRate) -> String {
    if rate.0 >= 8e8 {
        format!("{} GB/s", three_digits(rate.0 / 8e9))
    } else {
        format!("{} MB/s", three_digits(rate.0 / 8e6))
    }
}

/// What a platform is known to reach, and from which message size.
pub(crate) struct KnownRate {
    pub limit: Limit,
    pub size: Bytes,
}

/// `gpus` is those of one node, or None for an NVLink domain of several.
pub(crate) fn known_rate(
    of_site: &[Platform],
    gpu: &str,
    gpus: Option<u32>,
    collective: Collective,
) -> Option<KnownRate> {
    let platform = reference::platform(of_site, gpu, gpus).filter(|_| !collective.is_uneven())?;
    let rate =
        BitRate::gbit(8.0 * if collective == Collective::AllReduce { platform.all_reduce } else { platform.others? });
    let what = gpus.map_or(format!("{gpu} in one NVLink domain"), |gpus| format!("{gpus} x {gpu}"));
    let limit = match gpus.filter(|_| platform.mesh) {
        Some(gpus) => {
            let (links, all) = (counted(gpus as usize - 1, "link"), rate * f64::from(gpus - 1));
            Limit { rate: all, sum: format!("{what} each use {links} of {} = {}", gigabytes(rate), gigabytes(all)) }
        }
        None => Limit { rate, sum: format!("{what} are known to reach {}", gigabytes(rate)) },
    };
    Some(KnownRate { limit, size: platform.size.as_ref().map_or(LARGE, |size| size.value) })
}

/// The size that a test must reach for these GPUs' figures to hold, in one node and across several.
pub fn graded_size(site: Option<&Site>, gpu: &str, gpus: u32) -> Option<Bytes> {
    let of_site = site.map_or(&[][..], |site| &site.platforms);
    [Some(gpus), None]
        .into_iter()
        .filter_map(|gpus| Some(known_rate(of_site, gpu, gpus, Collective::AllReduce)?.size))
        .max()
}

/// Whether NVLink can join this model's nodes, so that their adapters need not be the limit.
pub(crate) fn has_nvlink_between_nodes(of_site: &[Platform], gpu: &str) -> bool {
    reference::platform(of_site, gpu, None).is_some()
}

/// NVIDIA says of DGX Spark that other devices can't reach its GPU's memory.
pub(crate) fn lacks_gpudirect(gpu: &str) -> bool {
    gpu.split(' ').any(|word| word == "GB10")
}

/// The bus bandwidth that a node's links allow. `ranks` are those of a node, and all of them.
pub(crate) fn over_adapters(links: Limit, collective: Collective, ranks: Option<(u32, u32)>) -> Option<Limit> {
    let sum = format!("{}, or {}", links.sum, gigabytes(links.rate));
    match collective {
        Collective::AllReduce | Collective::AllGather | Collective::ReduceScatter | Collective::Broadcast => {
            Some(Limit { sum, ..links })
        }
        // Each rank has its share of the adapters, and only what it sends to other nodes needs them.
        Collective::AllToAll => {
            let (local, ranks) = ranks.filter(|(local, ranks)| ranks > local)?;
            let rate = links.rate * (f64::from(ranks - 1) / f64::from(ranks - local) / f64::from(local));
            let shared = format!(
                "; shared by {local} ranks, of whose data {}/{} leaves the node: {}",
                ranks - local,
                ranks - 1,
                gigabytes(rate)
            );
            let sum = if local > 1 { sum + &shared } else { sum };
            if local == 1 || ranks <= 2 * local {
                return Some(Limit { rate, sum });
            }
            let rate = rate * INCAST_EFFICIENCY;
            Some(Limit {
                rate,
                sum: format!("{sum}; x {INCAST_EFFICIENCY} as several nodes send to one = {}", gigabytes(rate)),
            })
        }
        Collective::AllGatherV | Collective::AllToAllV => None,
    }
}
