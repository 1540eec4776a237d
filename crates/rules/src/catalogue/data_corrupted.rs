use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "data-corrupted",
    title: "data arrived changed",
    explanation: "The bytes in the receiver's memory differ from those that were sent, though the adapter reported \
        success. Links protect their packets with checksums, so the damage arose inside a host: in memory, \
        on PCIe, or in an adapter.",
    remedies: &[DRAIN],
    source: "A comparison of each receive buffer, after each RDMA test, with the pattern that was sent.",
    rung: Rung::Bandwidth,
    check,
    #[cfg(test)]
    examples,
};

const DRAIN: Remedy = Remedy {
    when: "Always",
    action: "Take {node} and {peer} out of service, read their kernel logs for memory and PCIe errors, and test \
        each against a third node.",
};

fn check(context: &Context, out: &mut Output) {
    for (test, failure) in context.failures(Cause::Corrupt) {
        out.report(Verdict::Bad, Subject::pair(&test.from, &test.to), &DRAIN)
            .observed(&failure.detail)
            .expected("every byte as it was sent")
            .why("the transfer completed without an error, so jobs would get wrong results silently")
            .rung(test.rung);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    failing(Cause::Corrupt, "bad n0 mlx5_0 n1")
}
