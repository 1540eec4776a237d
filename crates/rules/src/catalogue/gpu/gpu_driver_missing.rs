use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-driver-missing",
    title: "the GPU driver is not loaded",
    explanation: "GPUs are on the PCI bus, but their vendor's kernel driver is not loaded, or has not taken them. GPUs that are bound to \
        vfio-pci belong to virtual machines, and are no fault. One that nouveau drives may be meant only for a \
        display, so that is fair.",
    remedies: &[LOAD],
    source: "/sys/module, each GPU's `driver` link, and NVML's error 9.",
    kind: Kind::Fault,
    checks: "",
    caused_by: &[],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const LOAD: Remedy = Remedy {
    when: "Always",
    action: "On {node}, run `modprobe [[{if=nvidia}nvidia||amdgpu]]` and read `dmesg | grep -i [[{if=nvidia}nvrm||amdgpu]]`. After a kernel update, `dkms status` \
        shows whether the module was built; Secure Boot refuses an unsigned one.",
};

fn check(context: &Context, out: &mut Assessor) {
    for host in &context.evidence.hosts {
        let without: Vec<&Gpu> = host.gpus.iter().filter(|gpu| gpu.unread == Some(Unanswered::NoDriver)).collect();
        if without.is_empty() {
            continue;
        }
        let has_nouveau =
            |gpu: &&Gpu| host.pci_device(&gpu.id).is_some_and(|card| card.driver.as_deref() == Some("nouveau"));
        let is_display = without.len() == 1 && without.iter().all(has_nouveau);
        out.report(if is_display { Verdict::Fair } else { Verdict::Bad }, host_subject(host), &LOAD)
            .observed(format!("{} on the bus, and no driver", counted(without.len(), "GPU")))
            .expected("a loaded driver")
            .why("no program can use them")
            .shown_if(!is_display);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    node_examples(
        "bad n0",
        |host| gpu(host).unread = Some(Unanswered::NoDriver),
        |host| gpu(host).unread = Some(Unanswered::Hidden),
    )
}
