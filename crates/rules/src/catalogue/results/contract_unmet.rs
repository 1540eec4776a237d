use crate::analysis::contract;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "contract-unmet",
    title: "the contract is not met",
    explanation: "A measurement misses a line of the site file's `[contract]`. That is bad however near it comes. A node \
        that this run was to test, and that has no result of its own, is unknown; so is one that met only partners that \
        missed the line too. A line whose test was not asked for is listed as untested, and changes no verdict.",
    remedies: &[FAILED, UNTESTED],
    source: "The file given with `--expect`.",
    kind: Kind::Slowness,
    checks: "",
    caused_by: &[
        &paths::slow_node::RULE,
        &paths::slow_pair::RULE,
        &paths::intermittent_slow::RULE,
        &paths::node_unreachable::RULE,
        &results::bandwidth_low::RULE,
        &results::latency_high::RULE,
        &link::link_errors::RULE,
        &link::link_flapping::RULE,
        &link::port_down::RULE,
    ],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const FAILED: Remedy = Remedy {
    when: "It failed",
    action: "Fix what the other findings name, and run it again[[: `railcheck runs rerun {run}`]]. For the vendor, \
        `railcheck bundle --run {run}` has this measurement.",
};
const UNTESTED: Remedy = Remedy {
    when: "It was not tested",
    action: "Bring {node} up, idle and with all of its ports, and run it again. `--model fullmesh` gives each node every partner.",
};

fn check(context: &Context, out: &mut Assessor) {
    let evidence = context.evidence;
    for term in contract::terms(context) {
        for attempt in term.results.iter().filter(|attempt| attempt.outcome == Acceptance::Fail) {
            out.report(Verdict::Bad, attempt.subject.clone(), &FAILED)
                .observed(format!("{}: {}", term.what, attempt.observed))
                .expected(&term.limit)
                .why("the site file's contract asks for that")
                .figures_in(attempt.figures)
                .category(term.category);
        }
        // `run-interrupted` says why these have no result.
        if !term.was_asked || evidence.can_be_resumed() {
            continue;
        }
        let outcomes = term.outcomes();
        for node in contract::nodes(evidence) {
            if outcomes.get(node).is_none_or(|outcome| *outcome == Acceptance::Untested) {
                out.report(Verdict::Unknown, Subject::node(node), &UNTESTED)
                    .observed(format!("{}: no result of its own", term.what))
                    .expected(&term.limit)
                    .why("what was not shown is not accepted")
                    .category(term.category);
            }
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let under = |contract: &str, cluster: Cluster| {
        let site = toml::from_str(&format!("[contract]\n{contract}")).unwrap();
        cluster.with(|evidence| evidence.site = Some(site)).done()
    };
    let (rate, soak) = ("rail_bandwidth = '190Gb/s'", "soak = '3m'");
    let one_slow = || cluster(4).measure(|from, to| if from == 2 || to == 2 { 185.0 } else { 196.0 });
    let timed = |micros: fn(usize, usize) -> f64| {
        let latency = |time| Some(Latency { median: time, p99: time, max: time, samples: 9 });
        cluster(4).read(LinkTest::Latency, |from, to| Reading {
            latency: latency(Seconds::micros(micros(from, to))),
            ..Reading::default()
        })
    };
    let in_twos = |test: OnPath| (test.from.node.as_str() < "n2") == (test.to.node.as_str() < "n2");
    let all_reduce = |rate: &str| format!("collective = [{{op = 'all-reduce', nodes = 2, bus_bandwidth = '{rate}'}}]");
    Examples {
        fires: vec![
            ("bad n2 mlx5_0", under(rate, one_slow())),
            ("unknown n2; unknown n3", under(rate, one_slow().keep(in_twos))),
            ("bad n1 mlx5_0", under("latency = '3us'", timed(|from, to| if from == 1 || to == 1 { 3.5 } else { 2.0 }))),
            ("bad n0 mlx5_0 n1", under("latency = '3us'", timed(|from, to| if from + to == 1 { 3.5 } else { 2.0 }))),
            ("bad n0 mlx5_0", under(soak, cluster(4).soak(|_, _| 1.0).grown("symbol_error", 1))),
            ("bad", under(&all_reduce("30GB/s"), cluster(2).collective(|_| Some(190.0)))),
        ],
        quiet: vec![
            under(&format!("{rate}\n{soak}"), cluster(4).soak(|_, _| 1.0)),
            under(soak, one_slow()),
            under(&all_reduce("20GB/s"), cluster(2).collective(|_| Some(190.0))),
        ],
    }
}
