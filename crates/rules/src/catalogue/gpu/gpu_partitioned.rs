use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-partitioned",
    title: "the GPU is partitioned unlike the others",
    explanation: "An AMD GPU can be split into as many as eight, which programs see as separate GPUs. That may well be \
        meant, so it is a finding only for a GPU whose modes differ from those of most in its node, and else a note.",
    remedies: &[REMEDY],
    source: "amdgpu's `current_compute_partition` and `current_memory_partition`; or amd-smi and rocm-smi.",
    kind: Kind::Tuning,
    checks: "GPU partitions",
    caused_by: &[],
    reproduce: "amd-smi partition",
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "If it is not meant, set it while the GPU is idle: `amd-smi set[[ -g {gpu}]] --compute-partition [[{mode}||SPX]]`.",
};

const WHOLE: &str = "SPX";

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus() {
        let Some(modes) = gpu.partition_modes() else { continue };
        let is_whole = |gpu: &Gpu| gpu.partitions[0].as_deref().is_none_or(|mode| mode == WHOLE);
        let like = |one: &Gpu| host.gpus.iter().filter(|other| other.partitions == one.partitions).count();
        let known = host.gpus.iter().filter(|other| other.partition_modes().is_some());
        let usual = known.max_by_key(|other| (like(other), is_whole(other))).unwrap_or(gpu);
        if usual.partitions != gpu.partitions {
            out.report(Verdict::Fair, device_subject(host, &gpu.id), &REMEDY)
                .observed(modes)
                .expected(format!("{}, as on the other GPUs of the node", usual.partition_modes().unwrap_or_default()))
                .why("the ranks of a job across the node would get GPUs of different sizes")
                .with("gpu", gpu.index_or_address())
                .with("mode", usual.partitions[0].as_deref().unwrap_or_default())
                .origin(&gpu.origin)
                .suspected();
        } else if is_whole(gpu) {
            out.pass(device_subject(host, &gpu.id));
        } else {
            out.note(format!("the GPUs are partitioned ({modes}), so the figures of whole GPUs don't hold for them"));
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let split = |count: usize| {
        amd_board(|gpus| {
            for (place, gpu) in gpus.iter_mut().enumerate() {
                gpu.partitions = [Some(if place < count { "CPX" } else { WHOLE }.into()), Some("NPS1".into())];
            }
        })
    };
    Examples { fires: vec![("fair? n0 g0", split(1))], quiet: vec![split(0), split(8)] }
}
