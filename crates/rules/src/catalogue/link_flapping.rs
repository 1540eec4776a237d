use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "link-flapping",
    title: "the link has gone down often",
    explanation: "A link has gone down more than ten times since its counter was reset. Reboots of either end count \
        too, so it is suspected.",
    remedies: &[REMEDY],
    source: "The limit of ibcheckerrors for LinkDownedCounter.",
    rung: Rung::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "See when it happened: `journalctl -k | grep -i 'link down'` on {node}. If not at reboots, replace \
        the cable of {device}.",
};

fn check(context: &Context, out: &mut Output) {
    for counters in context.counters() {
        let limit =
            context.site_value(counters.host, |group| group.counter_limits.get("link_downed").copied()).unwrap_or(10);
        if let Some(count) = counters.values.get("link_downed").filter(|count| **count > limit) {
            out.report(Verdict::Fair, counters.subject, &REMEDY)
                .observed(format!("down {count} times"))
                .expected(format!("{limit} at most"))
                .why("each time, the jobs on it stall or fail")
                .suspected()
                .origin(counters.origin);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let downed = |count| move |host: &mut Host| host.ports[0].counters = [("link_downed".into(), count)].into();
    node_examples("fair? n0 mlx5_0", downed(40), downed(2))
}
