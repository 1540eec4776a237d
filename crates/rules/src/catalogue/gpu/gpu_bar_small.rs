use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-bar-small",
    title: "the GPU's BAR1 window is small",
    explanation: "The window through which adapters and drives reach a GPU's memory is under half of that memory, and \
        the node uses GPUDirect. Some GPUs have no larger size to offer.",
    remedies: &[REMEDY],
    source: "NVIDIA's GPUDirect Storage troubleshooting guide.",
    kind: Kind::Tuning,
    checks: "BAR1 size",
    caused_by: &[],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Turn on above-4G decoding and resizable BAR in the BIOS of {node}; `lspci -vv -d [[{if=nvidia}10de||1002]]:` lists the \
        sizes on offer.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus().filter(|(host, _)| host.gds.is_some() || host.ports.iter().any(Port::is_active)) {
        let subject = device_subject(host, &gpu.id);
        let Some((bar, memory)) = out.needs(&subject, gpu.bar1.zip(gpu.memory)) else { continue };
        if bar.0 < memory.0 / 2 {
            out.report(Verdict::Fair, subject, &REMEDY)
                .observed(format!("BAR1 of {bar}"))
                .expected(format!("{memory} or more, the size of its memory"))
                .why("buffers that do not fit in the window are copied through smaller ones")
                .origin(&gpu.origin)
                .figures(bar, memory);
        } else {
            out.pass(subject);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let sized = |bar| {
        move |host: &mut Host| {
            *gpu(host) = Gpu { id: "g0".into(), bar1: Some(bar), memory: Some(Bytes::gib(80)), ..Gpu::default() }
        }
    };
    node_examples("fair n0 g0", sized(Bytes::mib(256)), sized(Bytes::gib(128)))
}
