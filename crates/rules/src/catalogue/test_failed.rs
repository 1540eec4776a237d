use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "test-failed",
    title: "a test could not be run",
    explanation: "A test could not be set up, or did not end in time, for a reason that says nothing about the \
        network: a size beyond the device's limits, say, or no free port.",
    remedies: &[OPTIONS],
    source: "The error of the call that failed.",
    rung: Rung::Bandwidth,
    check,
    #[cfg(test)]
    examples,
};

const OPTIONS: Remedy =
    Remedy { when: "Always", action: "Mend what the message names on {node}, or try a smaller `--size` or `--qp`." };

fn check(context: &Context, out: &mut Output) {
    for (test, failure) in context.failures(Cause::Setup) {
        out.report(Verdict::Unknown, test.failing_ends().0, &OPTIONS)
            .observed(&failure.detail)
            .expected(format!("a {} {} test that runs", test.protocol.title(), test.rung))
            .why("nothing was measured, so this path is not graded")
            .rung(test.rung);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    failing(Cause::Setup, "unknown n0 mlx5_0")
}
