use std::collections::BTreeMap;

use crate::analysis::platforms::gigabytes;
use crate::analysis::{starvation, transfers};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-slow",
    title: "the GPU is slower than its peers",
    explanation: "Its matrix multiplication or its memory bandwidth is under 88% (fair) or 65% (bad) of what most other GPUs \
        of its model reach in the same run. With only one other, it is suspected. A GPU without a peer has its results \
        verified, but its speed is not graded.",
    remedies: &[REMEDY],
    source: "`test gpu`. Healthy GPUs at their power cap differ by some percent.",
    kind: Kind::Slowness,
    checks: "each GPU against its peers",
    caused_by: &[
        &gpu::gpu_throttled::RULE,
        &gpu::gpu_hot::RULE,
        &gpu::gpu_mig_enabled::RULE,
        &gpu::gpu_memory_errors::RULE,
    ],
    reproduce: stock::GPU,
    category: Category::Gpu,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Compare its clocks, power limit and temperature with a healthy GPU's: [[{if=nvidia}`nvidia-smi -i {device} -q -d \
        CLOCK,POWER,TEMPERATURE,PERFORMANCE`||{if=nvidia}`nvidia-smi -q`||`amd-smi metric --clock --power --temperature`]] on {node}. Keep the node out of jobs meanwhile.",
};

const SLOW_SHARE: f64 = 0.88;
/// High, so that it holds when many GPUs are slow, but not the one luckiest.
const PEERS_QUANTILE: f64 = 0.7;

fn check(context: &Context, out: &mut Assessor) {
    let mut groups: BTreeMap<_, Vec<(&Observation, f64)>> = BTreeMap::new();
    for test in context.measured(&[Metric::Compute, Metric::DeviceMemory]).filter(|test| test.worked()) {
        let figure = test.flops().or(test.rate().map(|rate| rate.0));
        groups.entry((test.metric, &test.conditions.job.gpu)).or_default().extend(figure.map(|figure| (test, figure)));
    }
    for ((metric, _), group) in groups {
        let (unit, show): (Unit, fn(f64) -> String) = match metric {
            Metric::Compute => (Unit::FlopsPerSecond, flops_text),
            _ => (Unit::BitsPerSecond, |rate| gigabytes(BitRate(rate))),
        };
        let Some(usual) = stats::quantile(group.iter().map(|(_, figure)| *figure), PEERS_QUANTILE) else { continue };
        for (test, figure) in &group {
            let (subject, share) = (transfers::subject(test), figure / usual);
            if group.len() == 1 {
                out.skip(Skipped::new(RULE.id, "no other GPU of its model was tested").on(subject.node.as_deref()));
            } else if share >= SLOW_SHARE {
                out.pass(subject);
            } else if starvation::explains(test.cpu_wait(), share) {
                out.skip(Skipped::new(RULE.id, "the test waited for a core").on(subject.node.as_deref()));
            } else {
                out.report(context.grading.verdict(share).max(Verdict::Fair), subject, &REMEDY)
                    .observed(format!("{metric} at {}", show(*figure)))
                    .expected(format!("about {}, as {} reach", show(usual), counted(group.len() - 1, "like GPU")))
                    .why(format!("{} of that; a synchronous job runs at the pace of its slowest GPU", percent(share)))
                    .figures_in(Some(Figures { observed: *figure, expected: usual, unit }))
                    .seen_in(test)
                    .shown_if(group.len() > 2);
            }
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let memory = |rates: &[f64]| moved(Metric::DeviceMemory, rates, Route::default());
    Examples {
        fires: vec![("fair n0 d1", memory(&[2700.0, 2200.0, 2690.0])), ("bad? n0 d0", memory(&[1200.0, 2700.0]))],
        quiet: vec![memory(&[2700.0, 2600.0, 2750.0]), memory(&[20.0])],
    }
}
