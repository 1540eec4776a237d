use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "numa-balancing",
    title: "automatic NUMA balancing is on",
    explanation: "On a node with GPUs and several NUMA nodes, the kernel keeps unmapping pages to see who uses them, \
        which adds jitter. It is fair on Grace, where the GPU's memory is a NUMA node too and pages are moved out of \
        it, and with AMD's GPUs, whose queues the driver stops whenever a page of theirs moves. Elsewhere it is a note, since RDMA's pages are pinned.",
    remedies: &[REMEDY],
    source: "kernel.numa_balancing; NVIDIA's Grace performance tuning guide and RCCL want it off.",
    kind: Kind::Tuning,
    checks: "NUMA balancing",
    caused_by: &[],
    reproduce: stock::SYSTEM,
    category: Category::Configuration,
    areas: &[Area::System],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy { when: "Always", action: "On {node}: `sysctl kernel.numa_balancing=0`" };

fn is_beside_grace(gpu: &Gpu) -> bool {
    gpu.model.iter().flat_map(|model| model.split(' ')).any(|word| ["GH200", "GB200", "GB300"].contains(&word))
}

fn check(context: &Context, out: &mut Assessor) {
    for host in context.evidence.hosts.iter().filter(|host| !host.gpus.is_empty() && host.system.numa_nodes > Some(1)) {
        let subject = host_subject(host);
        let Some(is_on) = out.needs(&subject, host.system.numa_balancing) else { continue };
        if is_on {
            out.report(Verdict::Fair, subject, &REMEDY)
                .observed("on")
                .expected("off")
                .why("its page faults add jitter, and the slowest rank sets the pace")
                .note_unless(
                    host.gpus.iter().any(|gpu| is_beside_grace(gpu) || gpu.vendor == GpuVendor::Amd),
                    "that adds jitter to jobs, but does not slow the network",
                );
        } else {
            out.pass(subject);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let with = |model: &'static str| {
        move |host: &mut Host| {
            gpu(host).model = Some(model.into());
            (host.system.numa_nodes, host.system.numa_balancing) = (Some(2), Some(true));
        }
    };
    node_examples("fair n0", with("NVIDIA GB200"), with("NVIDIA H200"))
}
