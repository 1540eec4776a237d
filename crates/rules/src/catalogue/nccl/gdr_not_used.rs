use crate::analysis::platforms::lacks_gpudirect;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gdr-not-used",
    title: "GPUDirect RDMA is not used",
    explanation: "NCCL sends over RDMA, but none of a node's channels uses GPUDirect, so all data is staged through \
        host memory. Some channels without it are normal. The GB10 of a DGX Spark has no GPUDirect RDMA.",
    remedies: &[ENABLE],
    source: "NCCL's debug log, where a direct channel ends in /GDRDMA.",
    kind: Kind::Fault,
    checks: "NCCL's use of GPUDirect RDMA",
    caused_by: &[&gpu::gdr_unavailable::RULE],
    reproduce: stock::GPUDIRECT,
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const ENABLE: Remedy = Remedy {
    when: "Always",
    action: "On {node}, check that [[{if=nvidia}nvidia-peermem is loaded||the adapter's driver has peer memory]] or dma-buf is available, and with \
        [[{if=nvidia}`nvidia-smi topo -m`||`lspci -tv`]] that the adapters in use are at PIX or PXB from the GPUs. NCCL_NET_GDR_LEVEL overrides that \
        distance.",
};

fn check(context: &Context, out: &mut Assessor) {
    let direct = context.evidence.nccl.iter().filter(|log| log.direct_channels > 0);
    let nodes = hostlist::fold(direct.clone().map(|log| log.node.as_deref().unwrap_or("the node")));
    for log in direct {
        out.pass(node_subject(&log.node));
    }
    if !nodes.is_empty() {
        out.note_as(Note::PASSED, format!("NCCL uses GPUDirect RDMA on {nodes}"));
    }
    let models = context
        .gpus()
        .filter_map(|(_, gpu)| gpu.model.as_ref())
        .chain(context.tables.iter().filter_map(|graded| graded.table.job.gpu.as_ref()));
    let models: Vec<&String> = models.chain(context.hardware.gpu.iter().map(|gpu| &gpu.value)).collect();
    let is_unsupported = !models.is_empty() && models.iter().all(|model| lacks_gpudirect(model));
    for log in context.evidence.nccl.iter().filter(|log| log.staged_channels > 0 && log.direct_channels == 0) {
        if is_unsupported {
            out.note("this GPU has no GPUDirect RDMA, so NCCL rightly sends through host memory");
            continue;
        }
        out.report(Verdict::Bad, node_subject(&log.node), &ENABLE)
            .observed(format!(
                "{} over NET/IB, and none with /GDRDMA",
                counted(log.staged_channels as usize, "channel")
            ))
            .expected("via NET/IB/N/GDRDMA")
            .why("each byte crosses PCIe twice and passes through host memory, which the adapters of a node then share")
            .origin(&log.first_staged);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let channel = |path| format!("n1:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via {path}\n");
    pastes(
        [("bad n1", &channel("NET/IB/0"))],
        [
            &format!("GPU 0: NVIDIA GB10 (UUID: GPU-1)\n{}", channel("NET/IB/0")),
            &(channel("NET/IB/0") + &channel("NET/IB/1/GDRDMA")),
            &channel("P2P/IPC"),
        ],
    )
}
