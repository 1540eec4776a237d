use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-lost",
    title: "the driver can't reach the GPU",
    explanation: "A GPU is on the PCI bus, but NVML reports it lost, without power or interrupts, or in need of a \
        reset; or NVML does not match the kernel's driver. A GPU that \
        a container or a job is not shown is no fault. A board for eight that has fewer is suspected. In `compare`, fewer GPUs are on the bus than in the first audit.",
    remedies: &[REMEDY],
    source: "NVML, or `nvidia-smi -q`; the PCI bus.",
    kind: Kind::Fault,
    checks: "",
    caused_by: &[&gpu::gpu_xid::RULE],
    reproduce: stock::GPU,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Drain and reboot {node}. If it happens again, read `dmesg` for [[{if=nvidia}an Xid and send \
        `nvidia-bug-report.sh`||amdgpu's errors and send them]] to the vendor.",
};

fn check(context: &Context, out: &mut Assessor) {
    if let Some(changes) = context.changes.as_ref().filter(|changes| changes.both_read(Area::Gpu)) {
        for host in &changes.hosts {
            let [was, now] =
                [host.was, host.now].map(|host| host.pci.iter().filter(|card| card.kind == PciKind::Gpu).count());
            if now < was {
                out.report(Verdict::Bad, host_subject(host.now), &REMEDY)
                    .observed(format!("{} on the bus", counted(now, "GPU")))
                    .expected(format!("{was}, as in {}", changes.name))
                    .why("a GPU that falls off the bus leaves no other trace")
                    .figures(now as u64, was as u64)
                    .shown_if(host.is_same_node());
            }
        }
    }
    check_counts(context, out);
    for (host, gpu) in context.gpus() {
        if let Some(reason) = &gpu.lost {
            out.report(Verdict::Bad, device_subject(host, &gpu.id), &REMEDY)
                .observed(reason)
                .expected("a GPU that answers")
                .why("no program can use it");
        }
    }
}

fn check_counts(context: &Context, out: &mut Assessor) {
    let hosts = &context.evidence.hosts;
    let listed = |host: &Host| host.gpus.iter().filter(|gpu| host.pasted && gpu.model.is_some()).count();
    let counts: Vec<f64> = hosts.iter().map(|host| listed(host) as f64).filter(|count| *count > 0.0).collect();
    let usual = stats::median(counts.iter().copied()).filter(|_| counts.len() > 2).unwrap_or(0.0) as usize;
    for host in hosts {
        let is_board_of_eight = host.has_nvswitch == Some(true) || (!host.virtual_machine && host.ports.len() >= 8);
        // A virtual machine or a paste may have been given 1, 2 or 4 of a board's GPUs.
        let on_xgmi_board = host.gpus.iter().filter(|gpu| gpu.is_on_xgmi_board()).count();
        let fewest = if host.virtual_machine || host.pasted { 7 } else { 1 };
        let (verdict, found, wanted) = match listed(host) {
            _ if (fewest..Xgmi::BOARD_GPUS as usize).contains(&on_xgmi_board) => (
                if host.pasted { Verdict::Fair } else { Verdict::Bad },
                on_xgmi_board,
                "8, as such a board has".to_owned(),
            ),
            _ if !host.pasted && host.gpus.len() == 7 && is_board_of_eight => {
                (Verdict::Bad, 7, "8, as such a board has".to_owned())
            }
            // A paste may be cut short.
            count if count < usual && 2 * count > usual => {
                (Verdict::Fair, count, format!("{usual}, as on most other nodes"))
            }
            _ => continue,
        };
        out.report(verdict, host_subject(host), &REMEDY)
            .observed(counted(found, "GPU"))
            .expected(wanted)
            .why("a GPU that falls off the bus leaves no other trace")
            .suspected();
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let mut examples =
        node_examples("bad n0 g0", |host| gpu(host).lost = Some("lost".into()), |host| gpu(host).model = None);
    examples.fires.push(("bad n1", audited_again(|host| _ = host.pci.pop())));
    let seven = |host: &mut Host| (host.gpus, host.has_nvswitch) = (vec![Gpu::default(); 7], Some(true));
    examples.fires.push(("bad? n0", cluster(1).host(0, seven).done()));
    examples
}
