//! Pasted matrices of copies between GPUs. They name the GPUs but not their links, so a model's best link can prove a
//! copy good; only its peers, or a platform that is always built alike, can show it slow.

use std::collections::BTreeMap;

use railcheck_model::*;

use super::ceiling::Limit;
use super::platforms::gigabytes;
use super::transfers;

/// Healthy GPUs of one node differ by less than this.
const SLOW_SHARE: f64 = 0.8;
/// This many GPUs with NVLink all reach each other through switches.
const SWITCHED_GPUS: u32 = 8;

/// Words of a model's name; its PCIe generation, unless it has a faster link to the CPU; its NVLinks; and the GB/s of
/// each, one way. AMD's have one XGMI link to each peer. From the vendors' data sheets. The first row that fits is used.
const MODELS: [(&[&str], Option<u8>, u32, f64); 31] = [
    (&["MI300X"], Some(5), 1, 64.0),
    (&["MI325X"], Some(5), 1, 64.0),
    (&["MI350X"], Some(5), 1, 76.8),
    (&["MI355X"], Some(5), 1, 76.8),
    (&["GB200"], None, 18, 50.0),
    (&["GB300"], None, 18, 50.0),
    (&["GH200"], None, 0, 0.0),
    (&["B200"], Some(5), 18, 50.0),
    (&["B300"], Some(5), 18, 50.0),
    (&["H100", "HBM3"], Some(5), 18, 25.0),
    (&["H100", "SXM5"], Some(5), 18, 25.0),
    (&["H100", "PCIE"], Some(5), 0, 0.0),
    (&["H100", "NVL"], Some(5), 0, 0.0),
    (&["H200", "NVL"], Some(5), 0, 0.0),
    (&["H200"], Some(5), 18, 25.0),
    (&["H20"], Some(5), 18, 25.0),
    (&["A100", "SXM4"], Some(4), 12, 25.0),
    (&["A100", "PCIE"], Some(4), 0, 0.0),
    (&["A800", "SXM4"], Some(4), 8, 25.0),
    (&["V100", "PCIE"], Some(3), 0, 0.0),
    (&["L40S"], Some(4), 0, 0.0),
    (&["L40"], Some(4), 0, 0.0),
    (&["L4"], Some(4), 0, 0.0),
    (&["A40"], Some(4), 0, 0.0),
    (&["A30"], Some(4), 0, 0.0),
    (&["A10"], Some(4), 0, 0.0),
    (&["T4"], Some(3), 0, 0.0),
    (&["RTX", "A6000"], Some(4), 0, 0.0),
    (&["RTX", "6000", "ADA"], Some(4), 0, 0.0),
    (&["RTX", "4090"], Some(4), 0, 0.0),
    (&["RTX", "PRO", "6000"], Some(5), 0, 0.0),
];

pub(crate) struct SlowCopy<'a> {
    /// The best of the slow GPU's copies, or the one slow copy.
    pub copy: OnPath<'a>,
    /// None if all of them are slow.
    pub gpu: Option<&'a Endpoint>,
    pub is_pair: bool,
    pub expected: BitRate,
    pub why: String,
    /// Many CPUs forward traffic between two slots at a fraction of their rate.
    pub may_be_by_design: bool,
}

pub(crate) enum CopyStanding<'a> {
    /// With its slowest copy.
    Good(OnPath<'a>, Limit),
    Slow(Vec<SlowCopy<'a>>),
    /// GPUs that NVLink should join lack peer access in this many directions; with one of the other copies.
    Incomplete(OnPath<'a>, usize),
    /// With its slowest copy, and what its model's best link would carry.
    Unproven(OnPath<'a>, Option<Limit>),
}

/// Of each matrix that says something. One of two-way copies can only show an odd GPU.
pub(crate) fn standings(evidence: &Evidence, grading: Grading) -> Vec<CopyStanding<'_>> {
    let tests: Vec<&[Observation]> = evidence.observations.tests().filter(|rows| rows[0].is_pasted_copy()).collect();
    let standing = |(place, rows): (usize, &&'_ [Observation])| {
        // p2pBandwidthLatencyTest prints it just above.
        let staged = tests[..place].iter().rev().take(2).find(|other| {
            transfers::is_staged_peer_copy(&other[0])
                && other[0].conditions.test != rows[0].conditions.test
                && other[0].conditions.bidirectional == rows[0].conditions.bidirectional
                && other[0].source.tool() == rows[0].source.tool()
        });
        (place, staged.and_then(|staged| median(staged.iter().filter_map(OnPath::of))))
    };
    let model = listed_model(evidence);
    let direct = tests.iter().enumerate().filter(|(_, rows)| !transfers::is_staged_peer_copy(&rows[0]));
    direct
        .map(standing)
        .filter_map(|(place, staged)| of_matrix(tests[place], model.as_deref(), staged, grading))
        .collect()
}

/// For a matrix that names none: the one model that other output or the text names.
fn listed_model(evidence: &Evidence) -> Option<String> {
    let listed = evidence.hosts.iter().flat_map(|host| &host.gpus).filter_map(|gpu| gpu.model.as_ref());
    let said = evidence.statements.iter().filter_map(|statement| match &statement.claim {
        Claim::Gpu(model) => Some(model),
        _ => None,
    });
    let all = Some(listed.collect::<Vec<&String>>()).filter(|all| !all.is_empty()).unwrap_or_else(|| said.collect());
    all.first().filter(|first| all.iter().all(|model| model == *first)).map(|model| model.to_string())
}

pub(crate) fn subject(gpu: &Endpoint) -> Subject {
    Subject {
        node: Some(gpu.node.clone()).filter(|node| !node.is_empty()),
        device: gpu.device.clone(),
        ..Subject::default()
    }
}

/// Such as "nvbandwidth peer-copy from GPU0 to GPU1 at 26 GB/s".
pub(crate) fn describe(copy: OnPath) -> String {
    let name = |end: &Endpoint| match &end.device {
        Some(gpu) if copy.from.node != copy.to.node => format!("{gpu} of {}", end.node),
        gpu => gpu.clone().unwrap_or("the host".to_owned()),
    };
    let ways = if copy.conditions.bidirectional { " and back" } else { "" };
    let (tool, test) = (copy.source.tool(), &copy.conditions.test);
    format!("{tool} {test} from {} to {}{ways} at {}", name(copy.from), name(copy.to), gigabytes(rate(copy)))
}

pub(crate) fn rate(copy: OnPath) -> BitRate {
    copy.rate().unwrap_or_default()
}

fn median<'a>(copies: impl Iterator<Item = OnPath<'a>>) -> Option<BitRate> {
    stats::median(copies.map(|copy| rate(copy).0)).map(BitRate)
}

/// With whether it is that of NVLink or XGMI.
fn best_link(first: &Observation, model: &str, fastest: BitRate) -> Option<(Limit, bool)> {
    let model = model.to_uppercase();
    let has = |word: &&str| model.split([' ', '-']).any(|own| own == *word);
    let &(_, generation, links, each) = MODELS.iter().find(|(words, ..)| words.iter().all(has))?;
    if first.metric != Metric::PeerCopy || links == 0 {
        return Some((transfers::of_copies(Limit::pcie(PcieLink { generation: generation?, lanes: 16 }, None)), false));
    }
    let each = BitRate::gbit(8.0 * each);
    if GpuVendor::of_model(&model) == GpuVendor::Amd {
        let link = transfers::over_xgmi(Some(each));
        // Of what a link carries alone. In an all-to-all healthy MI355X reach 51 of their 57 GB/s, and the links of
        // AMD's own MI300X 29 to 44 of their 48.
        let share = if model.contains("MI35") { 0.9 } else { 0.65 };
        let rate = link.rate * share;
        let all_at_once =
            Limit { rate, sum: format!("{}, x {share} with all at once = {}", link.sum, gigabytes(rate)) };
        return Some((if first.conditions.competing > 0 { all_at_once } else { link }, true));
    }
    // A board of four GPUs has no switch, and gives each pair a third of the links.
    let is_mesh = first.conditions.job.ranks == Some(4) && each.0 < 300e9 && fastest <= each * f64::from(links / 3);
    Some((transfers::over_nvlink(if is_mesh { links / 3 } else { links }, Some(each)), true))
}

fn of_matrix<'a>(
    rows: &'a [Observation],
    listed: Option<&str>,
    staged: Option<BitRate>,
    grading: Grading,
) -> Option<CopyStanding<'a>> {
    let (first, copies) = (&rows[0], rows.iter().filter_map(OnPath::of));
    let by_rate = |a: &OnPath, b: &OnPath| rate(*a).0.total_cmp(&rate(*b).0);
    let (slowest, fastest) = (copies.clone().min_by(by_rate)?, copies.clone().max_by(by_rate)?);
    let ways = if first.conditions.bidirectional { 2.0 } else { 1.0 };
    let model = first.conditions.job.gpu.as_deref().or(listed.filter(|_| first.conditions.variant.is_none()));
    let best = model.and_then(|model| best_link(first, model, rate(fastest) * (1.0 / ways)));
    let fills_link =
        |copy: OnPath| best.as_ref().is_some_and(|(limit, _)| rate(copy) / (limit.rate * ways) >= grading.good);
    let has_nvlink = best.as_ref().is_some_and(|(_, has_nvlink)| *has_nvlink);
    let may_be_by_design = first.metric == Metric::PeerCopy && !has_nvlink && !first.conditions.route.over_xgmi;
    let slow = |copy, gpu, expected, why| SlowCopy { copy, gpu, is_pair: false, expected, why, may_be_by_design };
    let mut found = Vec::new();
    if first.conditions.variant.as_deref() != Some(MIXED_GPUS) {
        for (gpu, copy, usual) in odd_gpus(rows).into_iter().filter(|(_, copy, _)| !fills_link(*copy)) {
            found.push(slow(
                copy,
                Some(gpu),
                usual,
                format!("that is its best, and the other GPUs reach {}", gigabytes(usual)),
            ));
        }
    }
    if ways > 1.0 {
        return (!found.is_empty()).then_some(CopyStanding::Slow(found));
    }
    let is_switched = has_nvlink && first.conditions.job.ranks >= Some(SWITCHED_GPUS);
    if let Some((limit, _)) = best.as_ref().filter(|_| is_switched && found.is_empty()) {
        let why = format!("each pair of these GPUs has {}", limit.sum);
        if rate(fastest) / limit.rate < grading.fair {
            found.push(slow(fastest, None, limit.rate, why));
        } else if rate(slowest) / limit.rate < grading.fair {
            found.push(SlowCopy { is_pair: true, ..slow(slowest, Some(slowest.from), limit.rate, why) });
        }
    }
    let is_mesh =
        first.conditions.route.over_xgmi || (has_nvlink && model.map(GpuVendor::of_model) == Some(GpuVendor::Amd));
    let is_odd = |usual: &BitRate| is_mesh && rate(slowest) < *usual * SLOW_SHARE && !fills_link(slowest);
    if let Some(usual) = median(copies.clone()).filter(|usual| found.is_empty() && is_odd(usual)) {
        let why = format!("each pair has an XGMI link of its own, and the others reach {}", gigabytes(usual));
        found.push(SlowCopy { is_pair: true, ..slow(slowest, Some(slowest.from), usual, why) });
    }
    if let Some(staged) = staged.filter(|staged| found.is_empty() && rate(slowest) < *staged * 0.25) {
        let why = format!("through host memory it is {}; ACS or the IOMMU does this to peer access", gigabytes(staged));
        found.push(SlowCopy {
            is_pair: true,
            may_be_by_design: false,
            ..slow(slowest, Some(slowest.from), staged, why)
        });
    }
    let is_good = fills_link(slowest);
    let gpus = first.conditions.job.ranks.unwrap_or(0) as usize;
    let missing = (gpus * gpus.saturating_sub(1)).saturating_sub(rows.len());
    Some(match best.map(|(limit, _)| limit) {
        _ if !found.is_empty() => CopyStanding::Slow(found),
        _ if (has_nvlink || first.conditions.route.over_xgmi) && missing > 0 => {
            CopyStanding::Incomplete(slowest, missing)
        }
        Some(limit) if is_good => CopyStanding::Good(slowest, limit),
        limit => CopyStanding::Unproven(slowest, limit),
    })
}

/// Those whose best copy, out or in, is far under that of most: the GPU, that copy, and the usual best. Pairs differ by
/// their place in the topology, but like GPUs each have as good a neighbour.
fn odd_gpus(rows: &[Observation]) -> Vec<(&Endpoint, OnPath<'_>, BitRate)> {
    let mut odd = Vec::new();
    for is_sender in [true, false] {
        let mut bests: BTreeMap<&Endpoint, OnPath> = BTreeMap::new();
        for copy in rows.iter().filter_map(OnPath::of) {
            let best = bests.entry(if is_sender { copy.from } else { copy.to }).or_insert(copy);
            *best = if rate(copy) > rate(*best) { copy } else { *best };
        }
        if let Some(usual) = median(bests.values().copied()).filter(|_| bests.len() >= 3) {
            odd.extend(
                bests
                    .into_iter()
                    .filter(|(_, best)| rate(*best) < usual * SLOW_SHARE)
                    .map(|(gpu, best)| (gpu, best, usual)),
            );
        }
    }
    odd
}
