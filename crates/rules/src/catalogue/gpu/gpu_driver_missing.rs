use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-driver-missing",
    title: "the GPU driver is not loaded",
    explanation: "GPUs are on the PCI bus, but their vendor's kernel driver is not loaded, or has not taken them. GPUs that are bound to \
        vfio-pci belong to virtual machines, and are no fault. One that nouveau drives may be meant only for a \
        display, so that is fair.",
    remedies: &[LOAD, SOME],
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

const SOME: Remedy = Remedy {
    when: "It has taken the other GPUs",
    action: "On {node}, read why the driver gave up in `dmesg | grep -i [[{if=nvidia}nvrm||amdgpu]]`, and power the node off \
        and on. If the same GPU stays out, it needs the vendor.",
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
        let mut observed = format!("{} on the bus, and no driver", counted(without.len(), "GPU"));
        let has_taken_others = host.gpus.iter().any(|gpu| gpu.unread.is_none() && gpu.vendor == without[0].vendor);
        if has_taken_others {
            observed += &format!(": {}", without.iter().map(|gpu| gpu.id.as_str()).collect::<Vec<&str>>().join(", "));
        }
        let remedy = if has_taken_others && !is_display { &SOME } else { &LOAD };
        out.report(if is_display { Verdict::Fair } else { Verdict::Bad }, host_subject(host), remedy)
            .observed(observed)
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
