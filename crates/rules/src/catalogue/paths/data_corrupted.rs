use crate::analysis::collective::Symptom;
use crate::analysis::dips::{SoakCase, is_corrupt};
use crate::analysis::transfers;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_failures;

pub(crate) const RULE: Rule = Rule {
    id: "data-corrupted",
    title: "data arrived changed",
    explanation: "The bytes in the receiver's memory differ from those that were sent, though the adapter reported \
        success. Links protect their packets with checksums, so the damage arose inside a host: in memory, \
        on PCIe, or in an adapter. A pasted benchmark whose own check of its results failed counts too.",
    remedies: &[DRAIN, ISOLATE, INSIDE],
    source: "A comparison of each receive buffer, after each RDMA test, with the pattern that was sent.",
    kind: Kind::Fault,
    checks: "data integrity",
    caused_by: &[&host::memory_errors::RULE, &pcie::pcie_errors::RULE],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const INSIDE: Remedy = Remedy {
    when: "A collective or a copy",
    action: "Take {node} out of service, and look for memory and PCIe errors with `railcheck \
        check[[{target=node}||{target=nodes}]]`. With GPUs, check that PCIe ACS and the IOMMU are off.",
};
const DRAIN: Remedy = Remedy {
    when: "A measurement",
    action: "Take {node} and {peer} out of service, read their kernel logs for memory and PCIe errors, and test \
        each against a third node.",
};
const ISOLATE: Remedy = Remedy {
    when: "A pasted benchmark",
    action: "Run it on each node alone to find the one at fault, and read that node's kernel log. With GPUs, \
        check that PCIe ACS and the IOMMU are off.",
};

fn check(context: &Context, out: &mut Assessor) {
    report_failures(context, out, Symptom::WrongResults, &INSIDE);
    for transfer in context.measured(Metric::ALL).filter(|test| test.category().is_inside_node()) {
        if let Some(failure) = transfer.failure() {
            out.report(Verdict::Bad, transfers::subject(transfer), &INSIDE)
                .observed(format!("{}: {}", transfer.conditions.test, failure.detail))
                .expected("every byte as it was sent")
                .why("no call reported an error")
                .seen_in(transfer);
        }
    }
    if let Some(SoakCase { soak, .. }) = context.soak {
        check_soak(soak, out);
    }
    // A loopback test has no link to be graded by, so its data is all that it can show.
    for test in context.links().filter(|test| test.is_loopback() && test.detail(|details| details.verified).is_some()) {
        out.pass(test.from).category(test.category());
    }
    for event in context.events(|kind| kind == EventKind::WrongResults) {
        out.report_event(Verdict::Bad, event, &ISOLATE)
            .expected("no wrong value")
            .why("the benchmark checked its results and found errors, so its speed means nothing");
    }
    for (test, failure) in context.failures(Cause::Corrupt) {
        out.report(Verdict::Bad, Subject::pair(test.from, test.to), &DRAIN)
            .observed(&failure.detail)
            .expected("every byte as it was sent")
            .why("the transfer completed without an error, so jobs would get wrong results silently")
            .seen_in(&test);
    }
}

fn check_soak(soak: &Soak, out: &mut Assessor) {
    for dip in soak.dips.iter().filter(|dip| is_corrupt(dip)) {
        let ends: Vec<&Endpoint> = dip.ends.iter().map(|end| &soak.tracks[*end].place).collect();
        let (subject, remedy) = match ends[..] {
            [one] => (one.into(), &INSIDE),
            [from, to] => (Subject::pair(from, to), &DRAIN),
            _ => (
                Subject { groups: vec![hostlist::fold(ends.iter().map(|end| &end.node))], ..Subject::default() },
                &ISOLATE,
            ),
        };
        out.report(Verdict::Bad, subject, remedy)
            .observed(format!("in the soak, {}", dip.failure.as_ref().map_or("", |failure| &failure.detail)))
            .expected("every result as it should be")
            .why("no call reported an error, so jobs would get wrong results silently")
            .when(Some(When::at(dip.start)))
            .category(soak.category);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    failing(Cause::Corrupt, "bad n0 mlx5_0 n1")
}
