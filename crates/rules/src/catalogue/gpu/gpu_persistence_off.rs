use crate::analysis::context::WORKSTATION;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-persistence-off",
    title: "persistence mode is off",
    explanation: "The driver lets go of the GPU whenever no program has it open, so each job pays for starting it \
        again. On a lone machine without RDMA it is a note.",
    remedies: &[REMEDY],
    source: "NVIDIA's GPUDirect Storage troubleshooting guide.",
    kind: Kind::Tuning,
    checks: "persistence mode",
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
    action: "On {node}: `systemctl enable --now nvidia-persistenced`, or `nvidia-smi -pm 1`.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus().filter(|(_, gpu)| gpu.vendor == GpuVendor::Nvidia) {
        let subject = device_subject(host, &gpu.id);
        let Some(is_on) = out.needs(&subject, gpu.persistence) else { continue };
        if !is_on {
            out.report(Verdict::Fair, subject, &REMEDY)
                .observed("off")
                .expected("on")
                .why("each job waits seconds for the GPU to start, and its settings are lost in between")
                .origin(&gpu.origin)
                .note_unless(!context.is_workstation(host), WORKSTATION);
        } else {
            out.pass(subject);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    node_examples("fair n0 g0", |host| gpu(host).persistence = Some(false), |host| gpu(host).persistence = Some(true))
}
