use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "regression",
    title: "slower than the reference",
    explanation: "A test got slower beyond noise. With three or more repeats on each side, that is over 5% and three \
        standard errors, and it is shown; with fewer it is over 10%, and suspected. A size that differs \
        alone is passed over. Under 65% of the old speed, over the sizes affected, is bad.",
    remedies: &[DIFFERENCES],
    source: "The two runs. Repeats come from a folder of runs, or from repeated tables in a file.",
    rung: Rung::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const DIFFERENCES: Remedy = Remedy {
    when: "Always",
    action: "Undo what else differs between the two, one thing at a time. To be sure of a small change, compare \
        two folders of five runs each.",
};

fn check(context: &Context, out: &mut Output) {
    let mut slower: Vec<(f64, &crate::analysis::twins::Twins)> = Vec::new();
    slower.extend(
        context
            .comparing
            .twins
            .iter()
            .filter(|twins| twins.ordered)
            .filter_map(|twins| Some((twins.outcome.slowdown(true)?, twins))),
    );
    slower.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (slowdown, twins) in slower {
        let (key, Comparison { reference, subject, summary, .. }) = (&twins.outcome.key, &twins.outcome.comparison);
        let [node, peer, device] = key.path.clone();
        let noise = if twins.outcome.repeated {
            "beyond the spread of the repeats"
        } else {
            "from single runs, whose noise is taken to be 10%"
        };
        out.report(
            context.grading.verdict(1.0 / slowdown).max(Verdict::Fair),
            Subject { node, peer, device, ..Subject::default() },
            &DIFFERENCES,
        )
        .observed(format!("{key}: {subject} is {summary}"))
        .expected(format!("as fast as {reference}"))
        .why(format!("the sizes affected run at {} of the old speed, {noise}", percent(1.0 / slowdown)))
        .shown_if(twins.outcome.repeated)
        .origin(&twins.origin);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let once = |micros| compared(&osu_latency(1.0), &osu_latency(micros));
    let thrice = compared(&osu_latency(1.0).repeat(3), &osu_latency(1.2).repeat(3));
    let labelled = pasted(&format!("After:\n{}\nBefore:\n{}", osu_latency(3.0), osu_latency(1.0)));
    Examples {
        fires: vec![("bad?", once(3.0)), ("fair", thrice), ("bad?", labelled)],
        quiet: vec![once(1.05), once(0.5)],
    }
}
