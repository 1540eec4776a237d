use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-hot",
    title: "the GPU is hot",
    explanation: "A GPU is over 85 C, near where it starts to throttle. AMD's are read at their hottest spot, which may reach 5 C \
        under their own limit, or else 95 C. A site file can set another limit with \
        `max_gpu_celsius`.",
    remedies: &[REMEDY],
    source: "NVML, `nvidia-smi -q`, or amdgpu's junction sensor. The limit is a rule of thumb, a few degrees below where data-centre GPUs \
        throttle.",
    kind: Kind::Fault,
    checks: "GPU temperature",
    caused_by: &[],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy =
    Remedy { when: "Always", action: "Check the airflow or coolant of {node}, and compare with its other GPUs." };

pub(crate) const MOST_CELSIUS: u32 = 85;

fn usual_limit(gpu: &Gpu) -> u32 {
    match gpu.vendor {
        GpuVendor::Nvidia => MOST_CELSIUS,
        GpuVendor::Amd => gpu.slowdown_celsius.map_or(95, |slowdown| slowdown.saturating_sub(5).max(MOST_CELSIUS)),
    }
}

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus() {
        let limit = context.site_value(host, |group| group.max_gpu_celsius).unwrap_or(usual_limit(gpu));
        let subject = device_subject(host, &gpu.id);
        let Some(celsius) = out.needs(&subject, gpu.celsius) else { continue };
        if celsius > limit {
            out.report(Verdict::Fair, subject, &REMEDY)
                .observed(format!("{celsius} C"))
                .expected(format!("{limit} C or less"))
                .why("a few degrees more, and it is throttled")
                .origin(&gpu.origin)
                .figures_in(Some(Figures { observed: celsius.into(), expected: limit.into(), unit: Unit::Celsius }));
        } else {
            out.pass(subject);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let mut examples =
        node_examples("fair n0 g0", |host| gpu(host).celsius = Some(91), |host| gpu(host).celsius = Some(78));
    examples.fires.push(("fair n0 g0", amd_board(|gpus| gpus[0].celsius = Some(97))));
    examples.quiet.push(amd_board(|gpus| gpus[0].celsius = Some(91)));
    examples
}
