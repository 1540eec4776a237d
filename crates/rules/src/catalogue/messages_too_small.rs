use super::prelude::*;
use crate::analysis::bandwidth::SMALLEST_GRADED;

pub(super) const RULE: Rule = Rule {
    id: "messages-too-small",
    title: "the messages are too small to measure bandwidth",
    explanation: "Small messages are limited by the time that each one takes, not by the link, so their bandwidth is \
        not graded. A point-to-point test needs messages of 16 KiB or more.",
    remedies: &[LARGER],
    source: "At 400 Gb/s a 16 KiB message lasts 0.3 us, about what posting one costs.",
    rung: Rung::Bandwidth,
    check,
    #[cfg(test)]
    examples,
};

const LARGER: Remedy = Remedy { when: "A measurement", action: "Run it again with `--size 64KiB` or more." };

fn check(context: &Context, out: &mut Output) {
    if let Some(test) =
        context.evidence.measured(Rung::Bandwidth).find(|test| test.size < SMALLEST_GRADED && test.reading().is_some())
    {
        out.report(Verdict::Unknown, Subject::default(), &LARGER)
            .observed(format!("messages of {}", test.size))
            .expected(format!("{SMALLEST_GRADED} or more"))
            .why("at this size the figures show the message rate, not what the link carries");
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let small = cluster(2)
        .measure(|_, _| 2.0)
        .with(|evidence| evidence.measurements.iter_mut().for_each(|test| test.size = Bytes(64)));
    Examples { fires: vec![("unknown", small.done())], quiet: vec![cluster(2).measure(|_, _| 2.0).done()] }
}
