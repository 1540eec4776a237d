use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "cpu-binding",
    title: "no allowed core is near an adapter",
    explanation: "The process may run only on cores of other NUMA nodes than those of all live adapters. Run inside a \
        job, this shows the job's binding.",
    remedies: &[REMEDY],
    source: "`Cpus_allowed_list` in /proc/self/status, and `local_cpulist` in sysfs.",
    rung: Rung::Configuration,
    areas: &[Area::System],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Bind the job to cores {cores}: `numactl --physcpubind={cores}`, or Slurm's `--cpu-bind`.",
};

fn check(context: &Context, out: &mut Output) {
    for host in &context.evidence.hosts {
        let own = context.adapters().filter(|(other, ..)| std::ptr::eq(*other, host));
        let near: std::collections::BTreeSet<u32> =
            own.filter_map(|(_, device, _)| device.local_cpus.as_deref()).flat_map(cpu_list).collect();
        if let Some(allowed) =
            host.system.allowed_cpus.as_ref().filter(|allowed| !near.is_empty() && allowed.is_disjoint(&near))
        {
            out.report(Verdict::Fair, host_subject(host), &REMEDY)
                .observed(format!("cores {}", cpu_list_text(allowed)))
                .expected(format!("some of {}", cpu_list_text(&near)))
                .why("every message crosses the link between NUMA nodes")
                .with("cores", cpu_list_text(&near));
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let with = |cpus| {
        move |host: &mut Host| {
            (host.pci[0].local_cpus, host.system.allowed_cpus) = (Some("0-7".into()), Some(cpu_list(cpus)))
        }
    };
    node_examples("fair n0", with("8-15"), with("0-15"))
}
