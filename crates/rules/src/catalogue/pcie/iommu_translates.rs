use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "iommu-translates",
    title: "the IOMMU translates GPU traffic",
    explanation: "On a bare-metal x86 node with GPUs and RDMA, the IOMMU translates addresses instead of passing them \
        through, which slows or breaks GPUDirect. Several AMD GPUs need the same between them. Virtual machines and Grace need it on.",
    remedies: &[REMEDY],
    source: "`iommu_group/type` in sysfs; NVIDIA's GPUDirect Storage best practices; RCCL's warning.",
    kind: Kind::Tuning,
    checks: "IOMMU mode",
    caused_by: &[],
    reproduce: stock::SYSTEM,
    category: Category::Configuration,
    areas: &[Area::Pcie],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Boot {node} with `iommu=pt`, or with the IOMMU off. That weakens protection against faulty devices.",
};

fn check(context: &Context, out: &mut Assessor) {
    let adapters = context.adapters().map(|(host, device, _)| (host, device));
    let amd_gpus = context.gpus().filter(|(host, gpu)| gpu.vendor == GpuVendor::Amd && host.gpus.len() > 1);
    let amd_gpus = amd_gpus.filter_map(|(host, gpu)| Some((host, host.pci_device(&gpu.id)?)));
    for (host, device) in adapters.chain(amd_gpus).filter(|(host, _)| !host.gpus.is_empty() && !host.virtual_machine) {
        let is_x86 =
            host.settings.get(facts::CPU_MODEL).is_some_and(|model| model.contains("Intel") || model.contains("AMD"));
        match device.iommu.as_ref().filter(|_| is_x86) {
            Some(mode) if mode.starts_with("DMA") => {
                out.report(Verdict::Fair, host_subject(host), &REMEDY)
                    .observed(format!("mode {mode}"))
                    .expected("identity (pass-through), or off")
                    .why("traffic between a GPU and another device has to go through the CPU's IOMMU");
            }
            Some(_) => {
                out.pass(host_subject(host));
            }
            None => out.not_assessed(host_subject(host), "it has no IOMMU group, or is not x86"),
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let with = |cpu: &'static str| {
        move |host: &mut Host| {
            gpu(host);
            host.pci[0].iommu = Some("DMA-FQ".into());
            host.settings.insert("cpu model".into(), cpu.into());
        }
    };
    node_examples("fair n0", with("AMD EPYC"), with("Neoverse-V2"))
}
