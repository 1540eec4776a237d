use std::collections::HashSet;

use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gdr-failed",
    title: "RDMA failed with buffers in the GPU",
    explanation: "With `--gdr`, a test that passed in host memory could not map a GPU's memory, which is unknown; or \
        it mapped it and then failed, which is bad. It never falls back to host memory.",
    remedies: &[DRIVER, PATH],
    source: "The errors of CUDA or HIP, and of libibverbs.",
    kind: Kind::Fault,
    checks: "",
    caused_by: &[&gpu::gdr_unavailable::RULE, &pcie::pcie_acs_enabled::RULE, &pcie::iommu_translates::RULE],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const DRIVER: Remedy = Remedy {
    when: "The memory can't be mapped",
    action: "{if=nvidia}On {node}: `modprobe nvidia-peermem`, or move to NVIDIA's open kernel modules for dma-buf. \
        {if=amd}Give {node} a kernel with CONFIG_PCI_P2PDMA and CONFIG_DMABUF_MOVE_NOTIFY for dma-buf, or ROCm's amdgpu-dkms and \
        an adapter driver with peer memory.",
};
const PATH: Remedy = Remedy {
    when: "The transfer fails",
    action: "Run `railcheck check{target=nodes} --area pcie,gpu` as root. ACS or a translating IOMMU on {node} or \
        {peer} is the usual cause.",
};

fn check(context: &Context, out: &mut Assessor) {
    let failed_on_hosts: HashSet<(&Endpoint, &Endpoint)> =
        context.links().filter(|test| !test.worked()).map(|test| (test.from, test.to)).collect();
    for (test, failure) in
        context.evidence.observations.links_in(Memory::Gpu).filter_map(|test| Some((test, test.failure()?)))
    {
        let draft = match failure.cause {
            _ if failure.cause == Cause::NodeLost || failed_on_hosts.contains(&(test.from, test.to)) => continue,
            Cause::GpuMemory | Cause::Setup | Cause::MemoryNotLocked => {
                out.report(Verdict::Unknown, test.failing_ends().0, &DRIVER)
            }
            _ => out.report(Verdict::Bad, Subject::pair(test.from, test.to), &PATH),
        };
        draft
            .observed(&failure.detail)
            .expected("a transfer between the GPUs' memories")
            .why("the same test passed in host memory")
            .with("nodes", hostlist::fold([&test.from.node, &test.to.node]))
            .seen_in(&test);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let failing =
        |cause| cluster(2).fail(LinkTest::Bandwidth, cause, |from, _| from == 0).in_gpus().measure(|_, _| 196.0).done();
    Examples {
        fires: vec![("unknown n0 mlx5_0", failing(Cause::GpuMemory)), ("bad n0 mlx5_0 n1", failing(Cause::Protection))],
        quiet: vec![failing(Cause::NodeLost)],
    }
}
