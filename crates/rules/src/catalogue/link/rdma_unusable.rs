use std::collections::BTreeSet;

use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "rdma-unusable",
    title: "RDMA can't be used",
    explanation: "The kernel has an RDMA port, but a program can't use it: libibverbs or the device's provider is \
        missing, the device files are not accessible, or the port is not in the partition that was asked \
        for. The node is then tested over TCP. A device that has no reliable connections and is not EFA is \
        skipped instead.",
    remedies: &[INSTALL, PARTITION],
    source: "The errors of libibverbs, and `pkeys` in /sys/class/infiniband.",
    kind: Kind::Gap,
    checks: "",
    caused_by: &[],
    reproduce: "",
    category: Category::Reach,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const INSTALL: Remedy = Remedy {
    when: "The library does not load, or does not list the device",
    action: "On {node}, install libibverbs and its providers (rdma-core), load ib_uverbs, [[{if=efa}of which EFA needs libefa, ]]and check with \
        `ibv_devinfo[[ -d {device}]]`. A container also needs /dev/infiniband.",
};
const PARTITION: Remedy = Remedy {
    when: "The partition key is missing",
    action: "Add the port to the partition in the subnet manager, or choose a key that it has with `--pkey`.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (cause, remedy, expected) in [
        (Cause::VerbsUnusable, &INSTALL, "the device opens"),
        (Cause::PartitionMissing, &PARTITION, "the port is a member of the partition"),
    ] {
        for (test, failure) in context.failures(cause) {
            out.report(Verdict::Unknown, test.failing_ends().0, remedy)
                .observed(&failure.detail)
                .expected(expected)
                .why("the port is active, but could not be measured; jobs run this way can't use it either")
                .seen_in(&test);
        }
    }
    let without: BTreeSet<&Endpoint> =
        context.failures(Cause::NoReliableConnection).map(|(test, _)| test.failing_ends().0).collect();
    for endpoint in without {
        let what = format!("RDMA tests on {}", endpoint.device.as_deref().unwrap_or_default());
        out.skip(Skipped::new(what, "the device has no reliable connections (RC)").on(Some(&endpoint.node)));
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let mut examples = failing(Cause::VerbsUnusable, "unknown n0 mlx5_0");
    examples.quiet.push(cluster(2).fail(LinkTest::Reach, Cause::NoReliableConnection, |_, _| true).done());
    examples
}
