use std::collections::BTreeMap;

use crate::analysis::copies::{self, CopyStanding, SlowCopy};
use crate::analysis::platforms::gigabytes;
use crate::analysis::{starvation, transfers};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-copy-slow",
    title: "copies to or from the GPU are slow",
    explanation: "A copy is under 90% (fair) or 65% (bad) of what its path should carry: 85% of the PCIe payload rate, \
        with the link as it was under load; or 80% of 25 GB/s for each NVLink (14 on a bridge of four); or 75% of an XGMI link. A peer copy over PCIe is fair \
        at worst, since many CPUs forward those slowly. A pasted matrix names no links, so it is good if every copy fills the \
        best link of its GPUs' model. It is suspected where one GPU's best copy is under 80% of the others', where eight or \
        more GPUs on NVSwitches fall under 65%, where one XGMI link is under 80% of the others, or where peer access is four times slower than going without.",
    remedies: &[AUDIT],
    source: "NVML's links; the shares are those that healthy GPUs reach in NVIDIA's and AMD's bandwidth tests.",
    kind: Kind::Slowness,
    checks: "GPU copy bandwidth",
    caused_by: &[
        &pcie::pcie_link_narrow::RULE,
        &pcie::pcie_link_slow::RULE,
        &gpu::nvlink_down::RULE,
        &gpu::xgmi_link_down::RULE,
        &gpu::gpu_throttled::RULE,
    ],
    reproduce: "",
    category: Category::Gpu,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const AUDIT: Remedy = Remedy {
    when: "Always",
    action: "Check ACS, the IOMMU, PCIe errors and [[{if=nvidia}NVLinks||XGMI links]] with `railcheck check[[{target=node}]]`, and the \
        host's side with `railcheck test memory[[{target=node}]]`.",
};

fn check(context: &Context, out: &mut Assessor) {
    check_pasted(context, out);
    let mut lowest: BTreeMap<Metric, (f64, String)> = BTreeMap::new();
    for copy in context.measured(transfers::COPIES) {
        let subject = transfers::subject(copy);
        if transfers::is_staged_peer_copy(copy) {
            out.note_as(
                "peer-copy",
                format!(
                    "some GPUs of {} have no peer access, so their copies go through host memory and are not graded",
                    hostlist::fold(copy.subject.nodes())
                ),
            );
            continue;
        }
        let Some((rate, limit)) = out.needs(&subject, copy.rate().zip(transfers::copy_limit(context.evidence, copy)))
        else {
            continue;
        };
        let share = rate / limit.rate;
        if share >= context.grading.good {
            out.pass(subject);
            if lowest.get(&copy.metric).is_none_or(|(least, _)| share < *least) {
                lowest.insert(
                    copy.metric,
                    (
                        share,
                        format!("{}, {} of what is expected: {}", transfers::describe(copy), percent(share), limit.sum),
                    ),
                );
            }
        } else if starvation::explains(copy.cpu_wait(), share) {
            out.not_assessed(subject, "it waited for a core");
        } else {
            // Many CPUs forward traffic between two slots at a fraction of their rate.
            let crosses_cpu = copy.metric == Metric::PeerCopy && copy.conditions.route.nvlinks == 0;
            out.report(if crosses_cpu { Verdict::Fair } else { context.grading.verdict(share) }, subject, &AUDIT)
                .observed(transfers::describe(copy))
                .expected(format!("{} or more", gigabytes(limit.rate * context.grading.good)))
                .why(format!("{}; it reached {} of that", limit.sum, percent(share)))
                .figures(rate, limit.rate)
                .seen_in(copy)
                .shown_if(!crosses_cpu);
        }
    }
    for (_, text) in lowest.into_values() {
        out.note_as(Note::PASSED, text);
    }
}

fn check_pasted(context: &Context, out: &mut Assessor) {
    for standing in &context.copies {
        match standing {
            CopyStanding::Good(slowest, limit) => {
                let share = percent(copies::rate(*slowest) / limit.rate);
                let text = format!(
                    "the slowest is {}, {share} of what is expected: {}",
                    copies::describe(*slowest),
                    limit.sum
                );
                out.pass_with(Subject { device: None, ..copies::subject(slowest.from) }, text);
            }
            CopyStanding::Slow(all) => all.iter().for_each(|slow| report_pasted(context, out, slow)),
            CopyStanding::Incomplete(..) | CopyStanding::Unproven(..) => {}
        }
    }
}

fn report_pasted(context: &Context, out: &mut Assessor, slow: &SlowCopy) {
    let rate = copies::rate(slow.copy);
    let mut subject = slow.gpu.map_or(Subject { device: None, ..copies::subject(slow.copy.from) }, copies::subject);
    subject.peer = slow.copy.to.device.clone().filter(|_| slow.is_pair);
    let verdict = if slow.may_be_by_design {
        Verdict::Fair
    } else {
        context.grading.verdict(rate / slow.expected).max(Verdict::Fair)
    };
    out.report(verdict, subject, &AUDIT)
        .observed(copies::describe(slow.copy))
        .expected(format!("about {}", gigabytes(slow.expected)))
        .why(&slow.why)
        .figures(rate, slow.expected)
        .seen_in(&slow.copy)
        .suspected();
}

#[cfg(test)]
fn examples() -> Examples {
    let link = "gen4x16".parse().unwrap();
    let up = |gigabytes| {
        moved(Metric::HostToDevice, &[gigabytes], Route { pcie: Some(link), best_pcie: Some(link), ..Route::default() })
    };
    let peer = |gigabytes| moved(Metric::PeerCopy, &[gigabytes], Route { nvlinks: 18, ..Route::default() });
    let h100 = |rate: fn(usize, usize) -> f64| pasted(&nvbandwidth("H100 80GB HBM3", 8, rate));
    let to_gpus = "memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n0 1 2 3\n0 55.20 55.10 27.60 55.30\n";
    let p2p = |state: &str, rate: &str| {
        format!("Unidirectional P2P={state} Bandwidth Matrix (GB/s)\nD\\D 0 1\n0 800.00 {rate}\n1 {rate} 800.00\n")
    };
    Examples {
        fires: vec![
            ("bad n0 d0", up(12.0)),
            ("bad n0 d0", peer(40.0)),
            ("bad? GPU5", h100(|from, to| if from == 5 || to == 5 { 120.0 } else { 390.0 })),
            ("bad?", h100(|_, _| 38.0)),
            ("bad? GPU2", pasted(to_gpus)),
            ("bad? GPU0 GPU1", pasted(&(p2p("Disabled", "21.00") + &p2p("Enabled", "0.50")))),
        ],
        quiet: vec![
            up(24.0),
            peer(370.0),
            h100(|_, _| 390.0),
            pasted(&nvbandwidth("A100 80GB PCIe", 3, |from, to| if from + to == 1 { 270.0 } else { 24.0 })),
            pasted(&nvbandwidth("L40S", 4, |from, to| if from / 2 == to / 2 { 26.0 } else { 14.0 })),
        ],
    }
}
