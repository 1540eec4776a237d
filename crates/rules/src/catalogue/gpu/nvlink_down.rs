use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "nvlink-down",
    title: "NVLink is down or failing",
    explanation: "A GPU has fewer NVLinks up than a peer of its model in the node, which is bad. One with none up \
        counts if it is an SXM module, if the node has NVSwitches, or if three or more of its peers have \
        links. A module with some links inactive and no peer like it is suspected. A link that has had to \
        recover is fair. Inactive links on all eight GPUs of an HGX board point to an NVSwitch. Other GPUs whose links \
        are all unused are not judged.",
    remedies: &[REMEDY],
    source: "NVML, or `nvidia-smi nvlink -s` and `-e`, or `topo -m`.",
    kind: Kind::Fault,
    checks: "NVLink state",
    caused_by: &[&gpu::gpu_xid::RULE, &gpu::fabric_manager_down::RULE],
    reproduce: stock::NVLINK,
    category: Category::Configuration,
    areas: &[Area::Gpu],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Drain {node}, read `nvidia-smi nvlink -s` and `-e` and the fabric manager's log, and reset its GPUs.",
};

fn check(context: &Context, out: &mut Assessor) {
    context.evidence.hosts.iter().for_each(|host| check_matrix(out, host));
    for (host, gpu) in context.gpus().filter(|(_, gpu)| gpu.vendor == GpuVendor::Nvidia && gpu.mig != Some(true)) {
        let subject = device_subject(host, &gpu.id);
        if let Some(count @ 1..) = gpu.nvlink_errors {
            out.report(Verdict::Fair, subject.clone(), &REMEDY)
                .observed(format!("{count} recoveries"))
                .expected("none")
                .why("a link retrains only when replays have failed")
                .figures(count, 0)
                .origin(&gpu.origin)
                .suspected();
        }
        let Some([up, down]) = out.needs(&subject, gpu.nvlinks) else { continue };
        let peers =
            host.gpus.iter().filter(|other| other.model == gpu.model && other.mig != Some(true) && other.id != gpu.id);
        let peers: Vec<u32> = peers.filter_map(|other| other.nvlinks).map(|[up, _]| up).collect();
        let most = peers.iter().copied().max().unwrap_or(0);
        // Bridges join PCIe cards in pairs, so an odd card may have no link by design.
        let is_module = gpu.model.as_ref().is_some_and(|model| model.contains("SXM") || model.contains("HBM3"));
        let linked_peers = peers.iter().filter(|up| **up > 0).count();
        let is_switched = host.has_nvswitch == Some(true) || gpu.in_fabric.is_some();
        let should_have_links = is_switched || is_module || (linked_peers > 2 && 2 * linked_peers > peers.len());
        if up < most && (up > 0 || should_have_links) {
            out.report(Verdict::Bad, subject, &REMEDY)
                .observed(format!("{} up", counted(up as usize, "link")))
                .expected(format!("{most}, as on its peers"))
                .why(format!("it has {} of their NVLink bandwidth", percent(f64::from(up) / f64::from(most))))
                .figures(u64::from(up), u64::from(most))
                .origin(&gpu.origin);
        } else if up == 0 && is_switched && !peers.is_empty() && !host.virtual_machine {
            out.report(Verdict::Bad, subject, &REMEDY)
                .observed("no link up")
                .expected("every link up")
                .why("the node has NVSwitches, and no GPU of it has a link to them")
                .origin(&gpu.origin);
        } else if (down > 0 || up == 0) && is_whole_board(host, gpu) {
            out.report(Verdict::Bad, host_subject(host), &REMEDY)
                .observed(format!("{} up on every GPU", counted(up as usize, "link")))
                .expected("every link up")
                .why("this board wires all links to its NVSwitches, so a switch or the fabric manager has failed")
                .origin(&gpu.origin)
                .suspected();
        } else if up > 0 && down > 0 && (is_module || is_switched) && !peers.contains(&up) {
            out.report(Verdict::Fair, subject, &REMEDY)
                .observed(format!("{down} of {} links are inactive", up + down))
                .expected(format!("all {} up", up + down))
                .why("the boards that take this module wire all of its links")
                .figures(u64::from(up), u64::from(up + down))
                .origin(&gpu.origin)
                .suspected();
        } else if up > 0 {
            out.pass(subject);
        } else {
            out.not_assessed(subject, "no link of this GPU or its peers is up, so they may not be wired");
        }
    }
}

/// Eight modules that are alike, of a model that uses all of its links. The A800 and H800 do not.
fn is_whole_board(host: &Host, gpu: &Gpu) -> bool {
    let model = gpu.model.as_deref().unwrap_or_default();
    let is_known = model.split([' ', '-']).any(|word| ["A100", "H100"].contains(&word))
        && (model.contains("SXM") || model.contains("HBM3"));
    let alike = host.gpus.iter().filter(|other| other.model == gpu.model && other.nvlinks == gpu.nvlinks);
    (is_known || ["NVIDIA H200", "NVIDIA B200"].contains(&model)) && alike.count() == 8 && !host.virtual_machine
}

/// Only where most GPUs reach nearly all others, since bridges join cards in pairs.
fn check_matrix(out: &mut Assessor, host: &Host) {
    let rows: Vec<&Gpu> = host.gpus.iter().filter(|gpu| gpu.nvlinks_to_peers.len() >= 3).collect();
    let widest = |gpu: &Gpu| gpu.nvlinks_to_peers.iter().copied().max().unwrap_or(0);
    let most = rows.iter().map(|gpu| widest(gpu)).max().unwrap_or(0);
    let is_whole = |gpu: &&&Gpu| gpu.nvlinks_to_peers.iter().filter(|links| **links != most).count() <= 1;
    let has_pattern = 2 * rows.iter().filter(is_whole).count() > rows.len();
    for gpu in rows.iter().filter(|gpu| has_pattern && widest(gpu) < most) {
        out.report(Verdict::Bad, device_subject(host, &gpu.id), &REMEDY)
            .observed(format!("{} to its peers", counted(widest(gpu) as usize, "link")))
            .expected(format!("{most}, as between the others"))
            .why("the driver's matrix counts only the links that are up")
            .origin(&gpu.origin);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let links =
        |up: [u32; 2]| move |host: &mut Host| up.into_iter().for_each(|up| gpu(host).nvlinks = Some([up, 18 - up]));
    let modules = |up: &[u32]| {
        let module = |up: &u32| Gpu {
            id: format!("g{up}"),
            model: Some("A100-SXM4".into()),
            nvlinks: Some([*up, 12 - up]),
            ..Gpu::default()
        };
        cluster(1).host(0, |host| host.gpus = up.iter().map(module).collect()).done()
    };
    let mut examples = node_examples("bad n0 g1", links([18, 16]), links([0, 0]));
    examples.fires.extend([("bad n0 g0", modules(&[12, 0])), ("fair? n0 g10", modules(&[10]))]);
    let matrix = |odd: &str| {
        let cell = |a: usize, b: usize| {
            if a == b {
                "X"
            } else if a == 3 || b == 3 {
                odd
            } else {
                "NV6"
            }
        };
        let row = |a| format!("GPU{a}\t{}\t0-7\n", [0, 1, 2, 3].map(|b| cell(a, b)).join("\t"));
        pasted(&format!("\tGPU0\tGPU1\tGPU2\tGPU3\tCPU Affinity\n{}", [0, 1, 2, 3].map(row).concat()))
    };
    examples.fires.extend([("bad GPU3", matrix("SYS")), ("bad? n0", modules(&[10; 8]))]);
    examples.quiet.extend([matrix("NV6"), modules(&[12]), cluster(1).host(0, links([18, 0])).done()]);
    examples
}
