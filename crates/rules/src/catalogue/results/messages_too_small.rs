use crate::analysis::bandwidth::smallest_graded;
use crate::analysis::collective::Ungraded;
use crate::analysis::tables::RateStanding;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_ungraded;
use crate::catalogue::shared::tables::{rates, report_table};

pub(crate) const RULE: Rule = Rule {
    id: "messages-too-small",
    title: "the messages are too small to measure bandwidth",
    explanation: "Small messages are limited by the time that each one takes, not by the link, so their bandwidth is \
        not graded. A point-to-point test needs messages of 16 KiB or more, or 8 KiB on EFA without RDMA write. MPI needs 256 KiB, and a GPU \
        collective about 512 MiB.",
    remedies: &[LARGER, POINT, NCCL, MAX_SIZE],
    source: "At 400 Gb/s a 16 KiB message lasts 0.3 us, about what posting one costs.",
    kind: Kind::Ungraded,
    checks: "",
    caused_by: &[],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const MAX_SIZE: Remedy = Remedy { when: "A measured collective", action: "Run it again with `--max-size 1GiB`." };
const LARGER: Remedy = Remedy { when: "A measurement", action: "Run it again with `--size 64KiB` or more." };
const POINT: Remedy = Remedy {
    when: "A pasted point-to-point result",
    action: "Run it with larger messages: perftest's `-a`, or OSU's `-m 4194304`.",
};
const NCCL: Remedy = Remedy { when: "A pasted collective", action: "Run it with `-b 8 -e 8G -f 2`." };

fn check(context: &Context, out: &mut Assessor) {
    report_ungraded(
        context,
        out,
        Ungraded::TooSmall,
        &MAX_SIZE,
        "sizes of 512 MiB or more",
        "at these sizes latency still holds a collective back",
    );
    for (graded, grade) in rates(context) {
        let RateStanding::TooSmall(needed) = grade.standing else { continue };
        let largest = graded.table.largest_size().unwrap_or_default();
        let (remedy, why) = if graded.is_collective() {
            (
                &NCCL,
                "at these sizes latency still holds a collective back, so its bandwidth may be far under that of the links",
            )
        } else {
            (&POINT, "at these sizes the time for each message sets the rate, not the link")
        };
        report_table(
            out,
            Verdict::Unknown,
            graded,
            remedy,
            format!("{}, with messages of at most {largest}", graded.describe_rate(grade)),
        )
        .expected(format!("{needed} or more"))
        .why(why)
        .figures(largest, needed);
    }
    let needed = smallest_graded(context.evidence);
    let measured = context.evidence.observations.links_of(Metric::Bandwidth).filter(|test| test.worked());
    if let Some(size) = measured.filter_map(|test| test.size).max().filter(|size| *size < needed) {
        out.report(Verdict::Unknown, Subject::default(), &LARGER)
            .observed(format!("messages of {size}"))
            .expected(format!("{needed} or more"))
            .why("at this size the figures show the message rate, not what the link carries")
            .figures(size, needed);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let small = cluster(2).measure(|_, _| 2.0).size(Bytes(64));
    Examples { fires: vec![("unknown", small.done())], quiet: vec![cluster(2).measure(|_, _| 2.0).done()] }
}
