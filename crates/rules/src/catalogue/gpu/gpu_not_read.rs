use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-not-read",
    title: "the GPUs' state could not be read",
    explanation: "The driver did not answer in time for a GPU, or the state of no GPU of the node could be read. If \
        only some are hidden, as from a job or a container, they are listed as not checked.",
    remedies: &[HUNG, HIDDEN],
    source: "NVML's errors 4, 6 and 17, and a deadline for each GPU.",
    kind: Kind::Gap,
    checks: "",
    caused_by: &[],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const HUNG: Remedy = Remedy {
    when: "The driver did not answer",
    action: "Run [[{if=nvidia}`nvidia-smi`||`amd-smi metric`]] on {node}. If it hangs too, read `dmesg` for [[{if=nvidia}an \
        Xid||amdgpu's errors]] and reboot the node[[{if=nvidia}; if it is only slow, turn on persistence mode]].",
};
const HIDDEN: Remedy = Remedy {
    when: "No GPU is visible",
    action: "Run [[{if=nvidia}`nvidia-smi -L`||`amd-smi list`]] on {node} in the same way. A job or a pod must ask for the GPUs, and a container \
        needs the driver's libraries. If the node itself lists none, read `dmesg | grep -i [[{if=nvidia}nvrm||amdgpu]]`.",
};

fn check(context: &Context, out: &mut Assessor) {
    for host in &context.evidence.hosts {
        let is_passed_through =
            |gpu: &&Gpu| host.pci_device(&gpu.id).is_some_and(|card| card.driver.as_deref() == Some("vfio-pci"));
        let unread: Vec<&Unanswered> = host.gpus.iter().filter_map(|gpu| gpu.unread.as_ref()).collect();
        let worst = unread.iter().find(|why| matches!(why, Unanswered::TimedOut(_))).or(unread.first());
        let (why, remedy) = match worst {
            None | Some(Unanswered::NoDriver) => continue,
            Some(Unanswered::TimedOut(why)) => (why.as_str(), &HUNG),
            Some(Unanswered::Failed(why)) => (why.as_str(), &HIDDEN),
            Some(Unanswered::Hidden) => ("they are not visible to this process", &HIDDEN),
        };
        let count = format!("{} of {}", unread.len(), counted(host.gpus.len(), "GPU"));
        let is_none_read = unread.len() == host.gpus.len() && !host.gpus.iter().all(|gpu| is_passed_through(&gpu));
        if is_none_read || matches!(worst, Some(Unanswered::TimedOut(_))) {
            out.report(Verdict::Unknown, host_subject(host), remedy)
                .observed(format!("{count} not read: {why}"))
                .expected("the state of every GPU")
                .why("a GPU that was not read may be faulty");
        } else {
            out.skip(Skipped::new(format!("the state of {count}"), why).on(host.node.as_deref()));
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let hide_one = |host: &mut Host| gpu(host).unread = Some(Unanswered::Hidden);
    node_examples("unknown n0", hide_one, |host| {
        hide_one(host);
        gpu(host);
    })
}
