use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-memory-errors",
    title: "GPU memory has errors",
    explanation: "A GPU has had an uncorrected ECC error since its driver was loaded, has a remapped row that awaits a \
        reset, failed to remap one, or is past its threshold of SRAM errors. Corrected errors and finished remaps are no fault. \
        AMD retires a bad page in place of remapping its row, and is judged alike.",
    remedies: &[RESET, REPLACE],
    source: "NVML, or `nvidia-smi -q`; amdgpu's `ras` folder, amd-smi or rocm-smi.",
    kind: Kind::Fault,
    checks: "GPU memory errors",
    caused_by: &[],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const RESET: Remedy = Remedy {
    when: "An error, or a pending remap",
    action: "{if=nvidia}Drain {node} and reset the GPU: `nvidia-smi[[ -i {gpu}]] -r`. {if=amd}Drain {node}, keep the output of `amd-smi \
        metric --ecc-blocks` and `amd-smi bad-pages`, and reboot it.",
};
const REPLACE: Remedy = Remedy {
    when: "A failed remap, or worn SRAM",
    action: "Run [[{if=nvidia}NVIDIA's field diagnostic||AMD's GPU field health check (AGFHC)]] on {node}, and have the GPU replaced.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus() {
        let (not_replaced, awaits_reset) = match gpu.vendor {
            GpuVendor::Nvidia => ("a row could not be remapped", "a remapped row awaits a reset"),
            GpuVendor::Amd => ("a bad page could not be retired", "a bad page is not yet retired"),
        };
        let (observed, remedy) = match (gpu.remap_failed, gpu.uncorrected_errors, gpu.remap_pending) {
            _ if gpu.sram_worn => ("its SRAM errors have passed the threshold".to_owned(), &REPLACE),
            (Some(true), ..) => (not_replaced.to_owned(), &REPLACE),
            (_, Some(count @ 1..), _) => (counted(count as usize, "uncorrected ECC error"), &RESET),
            (.., Some(true)) => (awaits_reset.to_owned(), &RESET),
            (None, None, None) => {
                out.not_assessed(device_subject(host, &gpu.id), "its ECC state was not read");
                continue;
            }
            _ => {
                out.pass(device_subject(host, &gpu.id));
                continue;
            }
        };
        out.report(Verdict::Bad, device_subject(host, &gpu.id), remedy)
            .observed(observed)
            .expected("none")
            .why("the faulty memory is still in use, so jobs can crash on it")
            .with("gpu", gpu.index_or_address())
            .origin(&gpu.origin);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    node_examples(
        "bad n0 g0",
        |host| gpu(host).remap_pending = Some(true),
        |host| gpu(host).uncorrected_errors = Some(0),
    )
}
