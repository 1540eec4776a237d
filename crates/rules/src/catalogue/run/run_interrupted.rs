use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "run-interrupted",
    title: "the run was interrupted",
    explanation: "The run was stopped by Ctrl-C or a signal, or its job ended. Or most of its nodes went silent, or \
        none of several ever answered: nodes seldom die together, so the fault is more likely in this \
        machine's own network or a jump host, and no node is blamed. The report holds what had been measured \
        by then, and is never good.",
    remedies: &[RESUME, AGAIN, CONNECTION],
    source: "The run's own record.",
    kind: Kind::Gap,
    checks: "",
    caused_by: &[],
    reproduce: "",
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const CONNECTION: Remedy = Remedy {
    when: "Most nodes went silent",
    action: "Check this machine's own network and any jump host, and that the nodes answer from another machine. \
        Then run it again[[: `railcheck runs resume {stopped}`||: `railcheck runs rerun {run}`]].",
};
const RESUME: Remedy = Remedy {
    when: "Its tests were stopped",
    action: "[[Go on from where it stopped: `railcheck runs resume {run}`.||Run it again.]]",
};
const AGAIN: Remedy = Remedy { when: "It was stopped", action: "Run it again[[: `railcheck runs rerun {run}`]]." };

fn check(context: &Context, out: &mut Assessor) {
    let evidence = context.evidence;
    let remedy = if evidence.can_be_resumed() { &RESUME } else { &AGAIN };
    if evidence.was_cut_off() {
        let with_cause =
            |causes: &'static [LossCause]| evidence.lost.iter().filter(move |lost| causes.contains(&lost.loss.cause));
        let silent = with_cause(if evidence.hosts.is_empty() {
            &[LossCause::NoAnswer]
        } else {
            &[LossCause::Ended, LossCause::Silent]
        });
        if let Some(lost) = with_cause(&[LossCause::JobEnded]).next() {
            out.report(Verdict::Unknown, Subject::default(), remedy)
                .observed(&lost.loss.detail)
                .expected("every stage finished")
                .why("the agents were ended together, as by a time limit, which says nothing of the nodes")
                .category(lost.category);
        } else if let Some(first) = silent.clone().next() {
            out.report(Verdict::Unknown, Subject::default(), &CONNECTION)
                .observed(format!(
                    "no contact with {}: {}",
                    hostlist::fold(silent.map(|lost| &lost.node)),
                    first.loss.detail
                ))
                .expected("every stage finished")
                .why(
                    "losing this machine's own network or a jump host looks like this, so it says nothing of the nodes",
                )
                .with(
                    "stopped",
                    evidence.invocation.run.as_deref().filter(|_| evidence.can_be_resumed()).unwrap_or_default(),
                )
                .category(first.category);
        }
    }
    if let Some(category) = evidence.interrupted {
        out.report(Verdict::Unknown, Subject::default(), remedy)
            .observed(format!("stopped during the {category} stage"))
            .expected("every stage finished")
            .why("what had not been measured can't be graded, and suspects may not have been retested")
            .category(category);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let stopped = cluster(2).with(|evidence| evidence.interrupted = Some(Category::Latency));
    Examples {
        fires: vec![("unknown", stopped.done()), ("unknown", cluster(2).lose(LossCause::JobEnded).done())],
        quiet: vec![cluster(2).done()],
    }
}
