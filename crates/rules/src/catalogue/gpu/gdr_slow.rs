use std::collections::{BTreeSet, HashMap};

use crate::analysis::bandwidth::smallest_graded;
use crate::analysis::blame::SLOW_SHARE;
use crate::analysis::culprits::culprits;
use crate::analysis::starvation;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gdr-slow",
    title: "RDMA is slower from the GPU than from host memory",
    explanation: "With `--gdr`, a path reaches under 85% (fair) or 65% (bad) of its rate in host memory. An adapter is \
        named if its partners are fast with others.",
    remedies: &[TOPOLOGY],
    source: "The two tests, run one after the other. Azure's pass marks for GPU memory are 92% to 97% of those \
        for host memory.",
    kind: Kind::Slowness,
    checks: "bandwidth from GPU memory",
    caused_by: &[&pcie::pcie_acs_enabled::RULE, &pcie::iommu_translates::RULE, &gpu::gpu_far_from_adapter::RULE],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const TOPOLOGY: Remedy = Remedy {
    when: "Always",
    action: "Run `railcheck check[[{target=node}]] --area pcie,gpu` as root on {node}: look for ACS, a narrow \
        slot, or a GPU on another PCIe switch than {device}.",
};

fn check(context: &Context, out: &mut Assessor) {
    // `shared-bottleneck` accounts for what these did under load.
    let relieved: BTreeSet<&Endpoint> = context.relieved.iter().map(|relieved| &relieved.adapter).collect();
    let counts = |test: &OnPath| {
        test.conditions.other_rails_idle || !(relieved.contains(test.from) || relieved.contains(test.to))
    };
    let in_gpus = context.evidence.observations.links_in(Memory::Gpu).filter(counts);
    let mappings: BTreeSet<GpuMapping> =
        in_gpus.clone().filter_map(|test| test.detail(|details| details.gpu_mapping)).collect();
    for mapping in mappings {
        out.note(format!("the memory of the GPU nearest each adapter was mapped by {mapping}"));
    }
    let is_connectx8 = |port: &Port| port.model.as_deref() == Some("MT4131");
    if in_gpus.clone().next().is_some() && context.evidence.ports().any(|(_, port)| is_connectx8(port)) {
        out.note("Data Direct was not used; where a ConnectX-8 has it, NCCL takes that path and may be faster");
    }
    let gpu = best(context.evidence, in_gpus.clone());
    if gpu.is_empty() {
        return;
    }
    let host = best(context.evidence, context.links());
    let rates = |test: OnPath| gpu.get(&(test.from, test.to)).copied().zip(host.get(&(test.from, test.to)).copied());
    let is_fast = |test: OnPath| {
        rates(test)
            .map(|(gpu, host)| gpu / host)
            .filter(|share| *share >= SLOW_SHARE || !starvation::explains(test.cpu_wait(), *share))
            .map(|share| share >= SLOW_SHARE)
    };
    for test in in_gpus.clone().filter(|test| is_fast(*test) == Some(true)) {
        out.pass(test.from);
    }
    for rail in &context.evidence.rails {
        for culprit in culprits(rail, in_gpus.clone().filter(|test| test.metric == Metric::Bandwidth), is_fast) {
            let Some((gpu, host)) = rates(culprit.sample) else { continue };
            let is_loopback = culprit.sample.is_loopback();
            let verdict =
                if is_loopback { Verdict::Fair } else { context.grading.verdict(gpu / host).max(Verdict::Fair) };
            out.report(verdict, culprit.subject, &TOPOLOGY)
                .observed(format!("{gpu} in GPU memory"))
                .expected(format!("about {host}, as in host memory"))
                .why(format!("{} of that; {}", percent(gpu / host), culprit.reasoning))
                .figures(gpu, host)
                .seen_in(&culprit.sample)
                .shown_if(!is_loopback);
        }
    }
}

/// For each path, its best rate at the largest size.
fn best<'a>(
    evidence: &Evidence,
    tests: impl Iterator<Item = OnPath<'a>> + Clone,
) -> HashMap<(&'a Endpoint, &'a Endpoint), BitRate> {
    let largest = tests.clone().filter_map(|test| test.size).max().max(Some(smallest_graded(evidence)));
    let mut best: HashMap<(&Endpoint, &Endpoint), BitRate> = HashMap::new();
    for (test, rate) in tests.filter(|test| test.size == largest).filter_map(|test| Some((test, test.rate()?))) {
        let known = best.entry((test.from, test.to)).or_insert(rate);
        known.0 = known.0.max(rate.0);
    }
    best
}

#[cfg(test)]
fn examples() -> Examples {
    let with = |gbit| {
        cluster(4).measure(move |from, _| if from == 2 { gbit } else { 190.0 }).in_gpus().measure(|_, _| 196.0).done()
    };
    Examples { fires: vec![("bad n2 mlx5_0 send", with(60.0))], quiet: vec![with(180.0)] }
}
