use crate::catalogue::prelude::*;
use crate::catalogue::shared::evidence::pass_quiet_logs;

pub(crate) const RULE: Rule = Rule {
    id: "pcie-errors",
    title: "PCIe errors",
    explanation: "The kernel logged errors on a PCIe link. Corrected ones were resent, at some cost in \
        speed, and are fair. Uncorrected ones lose data or the device, and are bad. An AMD GPU that has resent over 100 packets \
        since it was powered on is suspected.",
    remedies: &[RESEAT, GPU],
    source: "The kernel's Advanced Error Reporting (AER) messages; amdgpu's `gpu_metrics`.",
    kind: Kind::Fault,
    checks: "PCIe errors",
    caused_by: &[],
    reproduce: stock::KERNEL_LOG,
    category: Category::Configuration,
    areas: &[Area::Pcie],
    check,
    #[cfg(test)]
    examples,
};

const RESEAT: Remedy = Remedy {
    when: "In the kernel's log",
    action: "See what the device is with `lspci -s {device}`. If the errors go on, reseat the device and its \
        riser, or try another slot.",
};

const GPU: Remedy = Remedy {
    when: "A GPU's replays",
    action: "Read the count again after a job, with `[[{if=nvidia}nvidia-smi -q||amd-smi metric --pcie]]`. If it grows, have \
        the GPU and its riser or board reseated.",
};

/// Training a link causes a few.
const MOST_REPLAYS: u64 = 100;

fn check(context: &Context, out: &mut Assessor) {
    for (host, gpu) in context.gpus() {
        if let Some(count) = gpu.pcie_replays.filter(|count| *count > MOST_REPLAYS) {
            out.report(Verdict::Fair, device_subject(host, &gpu.id), &GPU)
                .observed(format!("{count} replays"))
                .expected(format!("{MOST_REPLAYS} at most"))
                .why("the link resent these packets, at some time since it was powered on")
                .figures(count, MOST_REPLAYS)
                .origin(&gpu.origin)
                .suspected();
        }
    }
    pass_quiet_logs(context, out, |_| true, |kind| matches!(kind, EventKind::PcieError { .. }));
    for (corrected, verdict, why) in [
        (false, Verdict::Bad, "the link could not correct it, so data or the device was lost"),
        (true, Verdict::Fair, "the link resent the packet; a steady stream of these means a poor signal"),
    ] {
        for event in context.events(|kind| kind == EventKind::PcieError { corrected }) {
            out.report_event(verdict, event, &RESEAT).expected("no PCIe error").why(why);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let corrected = "[ 5.000000] pcieport 0000:00:01.0: AER: Corrected error received: 0000:3b:00.0\n";
    let fatal = format!(
        "{corrected}[ 6.000000] nvme 0000:3b:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible"
    );
    pastes(
        [("fair 0000:3b:00.0", corrected), ("bad 0000:3b:00.0", &fatal)],
        ["[ 0.500000] pcieport 0000:00:01.0: AER: enabled with IRQ 25"],
    )
}
