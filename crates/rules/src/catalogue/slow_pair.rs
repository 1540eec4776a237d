use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "slow-pair",
    title: "slow between two nodes",
    explanation: "Two adapters are slow together, and no single node explains it. If both are fast with others, the \
        path between them is at fault. If neither has been fast, the data can't tell them apart, and the \
        finding says so. A pair that was slow once and could not be retested is unknown.",
    remedies: &[PATH, THIRD],
    source: "The bandwidth tests, with the thresholds of `slow-node`.",
    rung: Rung::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const PATH: Remedy = Remedy {
    when: "Both ends are fast with others",
    action: "Trace the route between {node} and {peer} (`ibtracert`, `traceroute`), and read the error counters \
        of the switch links on it.",
};
const THIRD: Remedy = Remedy {
    when: "The ends can't be told apart",
    action: "Test both against two healthy nodes: `railcheck test bandwidth --nodes \
        {node},{peer},{healthy},{healthy2}`.",
};

fn check(context: &Context, out: &mut Output) {
    for rail in &context.bandwidth {
        for pair in &rail.blame.slow_pairs {
            let (from, to) = (&rail.rail.members[pair.from], &rail.rail.members[pair.to]);
            let (rate, peers) = (BitRate(pair.rate), BitRate(pair.expected));
            let direction = Some(if pair.both_ways { Direction::Both } else { Direction::Send });
            let (remedy, reason) = match pair.ends_cleared {
                true => (&PATH, "both are fast with others, so the path is at fault"),
                false => (&THIRD, "neither has been fast with another, so it may be either node, or the path"),
            };
            let repeated = pair.times_measured > 1;
            let verdict = if repeated || rail.pasted.is_some() {
                context.grading.verdict(rate / peers).max(Verdict::Fair)
            } else {
                Verdict::Unknown
            };
            out.report(verdict, Subject { direction, ..Subject::pair(from, to) }, remedy)
                .observed(format!("{}, the best of {}", rail.show(rate.0), counted(pair.times_measured, "test")))
                .expected(format!("{}, as other paths reach", rail.show(peers.0)))
                .origin(&rail.origin())
                .why(format!("{} of that speed; {reason}", percent(rate / peers)))
                .shown_if(repeated && pair.ends_cleared);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let one_path = |from, to| if from + to == 1 { 60.0 } else { 196.0 };
    let one_way = |from, _| if from == 0 { 60.0 } else { 196.0 };
    Examples {
        fires: vec![
            ("bad n0 mlx5_0 n1 both", cluster(4).measure(one_path).measure(one_path).done()),
            ("unknown? n0 mlx5_0 n1 both", cluster(4).measure(one_path).done()),
            ("bad? n0 mlx5_0 n1 send", cluster(2).measure(one_way).measure(one_way).done()),
        ],
        quiet: vec![cluster(4).measure(one_path).measure(|_, _| 196.0).done(), cluster(4).measure(one_way).done()],
    }
}
