use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-throttled",
    title: "the GPU is throttled",
    explanation: "A hardware slowdown, thermal slowdown or power brake is bad. A software thermal slowdown is fair, \
        and so is a clock setting that holds a busy GPU under 90% of its top clock. Idling and the power cap \
        are normal.",
    remedies: &[REMEDY, CLOCKS],
    source: "NVML's clock event reasons; the throttle residencies in amdgpu's `gpu_metrics`.",
    kind: Kind::Fault,
    checks: "GPU throttling",
    caused_by: &[&gpu::gpu_hot::RULE],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Heat or power",
    action: "Check the cooling and the power supplies of {node}, and its BMC's event log; [[{if=nvidia}`nvidia-smi -q -d \
        PERFORMANCE`||`amd-smi metric --throttle`]] shows the reasons.",
};
const CLOCKS: Remedy = Remedy {
    when: "A clock setting",
    action: "{if=nvidia}Reset the clocks: `nvidia-smi[[ -i {gpu}]] -rgc` and `nvidia-smi[[ -i {gpu}]] -rac`. {if=amd}Reset \
        the clocks: `amd-smi set[[ -g {gpu}]] --perf-level AUTO`.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus() {
        let is_low = gpu.clock[0].zip(gpu.clock[1]).is_some_and(|(now, top)| f64::from(now) < 0.9 * f64::from(top));
        let Some(worst) = gpu.throttles.first() else {
            if out.needs(&device_subject(host, &gpu.id), gpu.throttles_read.then_some(())).is_some() {
                out.pass(device_subject(host, &gpu.id));
            }
            continue;
        };
        let (verdict, remedy) = match worst {
            Throttle::PowerBrake | Throttle::HardwareThermal | Throttle::HardwareSlowdown => (Verdict::Bad, &REMEDY),
            Throttle::SoftwareThermal => (Verdict::Fair, &REMEDY),
            Throttle::ClockSetting if is_low && !gpu.throttles.contains(&Throttle::Idle) => (Verdict::Fair, &CLOCKS),
            _ => {
                out.pass(device_subject(host, &gpu.id));
                continue;
            }
        };
        let clocks =
            gpu.clock[0].zip(gpu.clock[1]).map(|(now, top)| format!(", at {now} of {top} MHz")).unwrap_or_default();
        out.report(verdict, device_subject(host, &gpu.id), remedy)
            .observed(format!("{worst}{clocks}"))
            .expected("no throttling")
            .why("a synchronous job runs at the pace of its slowest GPU")
            .with("gpu", gpu.index_or_address())
            .origin(&gpu.origin);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    node_examples(
        "bad n0 g0",
        |host| gpu(host).throttles = [Throttle::PowerBrake].into(),
        |host| gpu(host).throttles = [Throttle::PowerCap, Throttle::Idle].into(),
    )
}
