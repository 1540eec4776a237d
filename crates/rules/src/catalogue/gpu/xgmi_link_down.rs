use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "xgmi-link-down",
    title: "an XGMI link is down or failing",
    explanation: "On AMD's board of eight, each GPU has one link to each of the other seven. One that is down, or that the \
        driver did not find, is bad, and shows at both of its ends; so is an uncorrected error on a link. Links that are \
        narrower or slower than most of the node's are suspected. On other boards, a link that is down counts if most \
        of the node's GPUs have more up. Links to a GPU that is gone, or outside a virtual machine, are not judged.",
    remedies: &[REMEDY],
    source: "amdgpu's `gpu_metrics` (each link's state from version 1.7), `xgmi_num_links`, the KFD topology and \
        `ras`; or amd-smi and rocm-smi.",
    kind: Kind::Fault,
    checks: "XGMI links",
    caused_by: &[&gpu::gpu_lost::RULE],
    reproduce: "amd-smi xgmi; amd-smi topology",
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Drain {node}, keep the output of `amd-smi xgmi` and `dmesg | grep -i xgmi`, and power it off and on. If the \
        fault returns, the vendor has to reseat or replace the GPU or its board.",
};

const BOARD_LINKS: u32 = Xgmi::BOARD_GPUS - 1;

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus().filter(|(_, gpu)| gpu.vendor == GpuVendor::Amd && gpu.lost.is_none()) {
        let subject = device_subject(host, &gpu.id);
        if let Some(count @ 1..) = gpu.xgmi.uncorrected_errors {
            out.report(Verdict::Bad, subject.clone(), &REMEDY)
                .observed(counted(count as usize, "uncorrected error"))
                .expected("none")
                .why("data between two GPUs was lost")
                .figures(count, 0)
                .origin(&gpu.origin);
        }
        check_speed(out, host, gpu);
        let Some((found, wanted)) = out.needs(&subject, link_counts(host, gpu)) else { continue };
        if found >= wanted {
            out.pass(subject);
            continue;
        }
        out.report(Verdict::Bad, subject, &REMEDY)
            .observed(format!("{} up", counted(found as usize, "link")))
            .expected(wanted.to_string())
            .why("there is no switch to route around it, and collectives need every link for their full speed")
            .figures(u64::from(found), u64::from(wanted))
            .origin(&gpu.origin);
    }
}

/// The links that are up, and those that should be. None if either is unknown.
fn link_counts(host: &Host, gpu: &Gpu) -> Option<(u32, u32)> {
    let Xgmi { links, neighbours, .. } = gpu.xgmi;
    let present = host.gpus.iter().filter(|other| other.lost.is_none() && other.unread != Some(Unanswered::NoDriver));
    let present = present.count() as u32;
    let up = links.filter(|[up, down]| up + down > 0).map(|[up, _]| up);
    // A pasted table of links does not name the model.
    let has_all_ports = |gpu: &Gpu| gpu.xgmi.links.is_some_and(|[up, down]| up + down >= BOARD_LINKS);
    let meshed = host.gpus.iter().filter(|other| other.xgmi.neighbours == Some(BOARD_LINKS) || has_all_ports(other));
    let has_boards_links =
        gpu.model.is_none() && (has_all_ports(gpu) || (present == Xgmi::BOARD_GPUS && meshed.count() > 3));
    if gpu.is_on_xgmi_board() || has_boards_links {
        // A virtual function is shown no neighbour.
        let neighbours = neighbours.filter(|count| *count > 0 || !host.virtual_machine);
        let is_part = (host.virtual_machine || host.pasted) && present < BOARD_LINKS;
        let found = [up, neighbours].into_iter().flatten().min()?;
        return (!is_part || found >= BOARD_LINKS).then_some((found, present.saturating_sub(1).min(BOARD_LINKS)));
    }
    let others = host.gpus.iter().filter(|other| other.id != gpu.id && other.model == gpu.model);
    let usual = stats::median(others.filter_map(|other| other.xgmi.links).map(|[up, _]| f64::from(up)))?;
    let [up, down] = links?;
    (up + down > 0).then_some((up, if down > 0 { usual as u32 } else { up }))
}

fn check_speed(out: &mut Assessor, host: &Host, gpu: &Gpu) {
    let gbit = |gpu: &Gpu| Some(f64::from(gpu.xgmi.lanes?) * f64::from(gpu.xgmi.lane_gbit?)).filter(|gbit| *gbit > 0.0);
    let usual = stats::median(host.gpus.iter().filter(|other| other.model == gpu.model).filter_map(gbit));
    if let Some((own, usual)) = gbit(gpu).zip(usual).filter(|(own, usual)| own < usual) {
        out.report(Verdict::Fair, device_subject(host, &gpu.id), &REMEDY)
            .observed(format!("links of {}", BitRate::gbit(own)))
            .expected(format!("{}, as on the other GPUs", BitRate::gbit(usual)))
            .why("a link may save power while it is idle; `railcheck test gpu` measures it")
            .figures(BitRate::gbit(own), BitRate::gbit(usual))
            .origin(&gpu.origin)
            .suspected();
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let without_last = |gpus: &mut Vec<Gpu>| {
        gpus.pop();
        gpus.iter_mut().for_each(|gpu| gpu.xgmi.links = Some([6, 1]));
    };
    Examples {
        fires: vec![
            (
                "bad n0 g2; bad n0 g5",
                amd_board(|gpus| [2, 5].into_iter().for_each(|n| gpus[n].xgmi.links = Some([6, 1]))),
            ),
            ("bad n0 g1", amd_board(|gpus| gpus[1].xgmi = Xgmi { neighbours: Some(6), ..Xgmi::default() })),
            ("bad n0 g1", amd_board(|gpus| gpus[1].xgmi.uncorrected_errors = Some(2))),
            ("fair? n0 g1", amd_board(|gpus| gpus[1].xgmi.lanes = Some(8))),
        ],
        quiet: vec![amd_board(|_| ()), amd_board(|gpus| gpus[0].xgmi.links = Some([7, 1])), amd_board(without_last)],
    }
}
