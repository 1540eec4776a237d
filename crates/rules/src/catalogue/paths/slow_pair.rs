use crate::analysis::bandwidth::RailBandwidth;
use crate::analysis::blame::SlowPair;
use crate::analysis::collective::Extent;
use crate::analysis::culprits::{boundary_subject, pair_subject};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_slowness;

pub(crate) const RULE: Rule = Rule {
    id: "slow-pair",
    title: "slow path between nodes",
    explanation: "Two adapters are slow together, and no single node explains it. If both are fast with others, the \
        path between them is at fault. If neither has been fast, the data can't tell them apart, and the \
        finding says so. A pair that could not be retested alone is unknown. In a screen it is a note if it was slow \
        only once, and most such pairs were fast again. If the slow pairs are those that cross \
        between groups of nodes, as over a slow uplink, there is one finding that names the groups.",
    remedies: &[PATH, THIRD, UPLINK],
    source: "The bandwidth tests, with the thresholds of `slow-node`.",
    kind: Kind::Slowness,
    checks: "",
    caused_by: &[
        &paths::slow_link::RULE,
        &paths::slow_node::RULE,
        &fabric::cable_lost::RULE,
        &fabric::uplink_missing::RULE,
    ],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const PATH: Remedy = Remedy {
    when: "Both ends are fast with others",
    action: "{if=efa}See whether {node} and {peer} share a placement group. {if=cabled}Trace the route between {node} and {peer} (`ibtracert`, `traceroute`), and read the error counters \
        of the switch links on it.",
};
const THIRD: Remedy = Remedy {
    when: "The ends can't be told apart",
    action: "[[Test both against healthy nodes: `railcheck test bandwidth{target=nodes}{options}`.||Run it again \
        with two more nodes, to tell which end is slow.]]",
};

const UPLINK: Remedy = Remedy {
    when: "Between groups",
    action: "Check the links between the switches of these groups: their number, their rate and their error counters. \
        The route from {node} to {peer} crosses them (`ibtracert`, `traceroute`).",
};

fn check(context: &Context, out: &mut Assessor) {
    report_slowness(context, out, Extent::Boundary, &UPLINK);
    for rail in &context.bandwidth {
        let is_crowded = rail.blame.is_crowded();
        let is_open = |pair: &&SlowPair| pair.by_itself || !is_crowded;
        if let Some(boundary) = &rail.blame.boundary {
            let mut pairs: Vec<&SlowPair> = boundary.pairs.iter().filter(is_open).collect();
            pairs.sort_by(|a, b| b.is_confirmed().cmp(&a.is_confirmed()).then(b.rate.total_cmp(&a.rate)));
            let reason = format!(
                "all {} tested between the groups are slow, and those inside each are fast",
                counted(boundary.pairs.len(), "pair")
            );
            if let Some(best) = pairs.first() {
                report(context, out, rail, best, (boundary_subject(&rail.rail, boundary), &UPLINK, &reason));
            }
        }
        let mut pairs: Vec<&SlowPair> = rail.blame.slow_pairs.iter().filter(is_open).collect();
        while let Some((member, own)) = take_star(&mut pairs, rail.rail.members.len()) {
            let others: Vec<usize> = own.iter().map(|pair| pair.from + pair.to - member).collect();
            let best = own.iter().find(|pair| pair.is_confirmed()).unwrap_or(&own[0]);
            let groups = vec![node_list(&rail.rail, &[member]), node_list(&rail.rail, &others)];
            let subject = Subject { groups, direction: None, ..pair_subject(&rail.rail, best) };
            let reason = format!(
                "{} is fast with some nodes and slow with {}, so a route to it is at fault",
                rail.rail.members[member].node,
                others.len()
            );
            report(context, out, rail, best, (subject, &PATH, &reason));
        }
        // A screen samples the paths, while a full mesh vouches for each.
        if context.evidence.model == Model::Screen && rail.blame.are_flukes_the_rule() {
            note_flukes(
                out,
                rail,
                pairs.extract_if(.., |pair| pair.times_measured == 1 && pair.ends_cleared).collect(),
            );
        }
        for pair in pairs {
            let (remedy, reason) = if pair.ends_cleared {
                (&PATH, "both are fast with others, so the path is at fault")
            } else {
                (&THIRD, "neither has been fast with another, so it may be either node, or the path")
            };
            report(context, out, rail, pair, (pair_subject(&rail.rail, pair), remedy, reason));
        }
    }
}

fn note_flukes(out: &mut Assessor, rail: &RailBandwidth, pairs: Vec<&SlowPair>) {
    if !pairs.is_empty() {
        out.note(format!(
            "on {}, {} were slow and then fast, as with other traffic; paths among {} were slow once too, and not retested",
            rail.rail.name,
            counted(rail.blame.flukes, "flow"),
            node_list(&rail.rail, pairs.iter().flat_map(|pair| [&pair.from, &pair.to]))
        ));
    }
}

/// The member that the most pairs share, with those pairs, if they are three or more.
fn take_star<'a>(pairs: &mut Vec<&'a SlowPair>, members: usize) -> Option<(usize, Vec<&'a SlowPair>)> {
    let mut counts = vec![0; members];
    pairs
        .iter()
        .filter(|pair| pair.ends_cleared)
        .flat_map(|pair| [pair.from, pair.to])
        .for_each(|end| counts[end] += 1);
    let member = (0..members).max_by_key(|member| counts[*member]).filter(|member| counts[*member] >= 3)?;
    Some((member, pairs.extract_if(.., |pair| pair.ends_cleared && [pair.from, pair.to].contains(&member)).collect()))
}

fn report(
    context: &Context,
    out: &mut Assessor,
    rail: &RailBandwidth,
    pair: &SlowPair,
    (subject, remedy, reason): (Subject, &Remedy, &str),
) {
    let share = pair.rate / pair.expected;
    let (verdict, doubt) = if pair.is_confirmed() || rail.pasted.is_some() {
        (context.grading.verdict(share).max(Verdict::Fair), "")
    } else {
        (Verdict::Unknown, "; but it was not retested alone, so other traffic may be the cause")
    };
    let healthy = (0..rail.rail.members.len())
        .filter(|member| rail.blame.cleared[*member] && ![pair.from, pair.to].contains(member));
    let healthy: Vec<usize> = healthy.take(2).collect();
    let nodes = if healthy.is_empty() {
        String::new()
    } else {
        node_list(&rail.rail, healthy.iter().chain([&pair.from, &pair.to]))
    };
    out.report(verdict, subject, remedy)
        .with("nodes", nodes)
        .figures_in(rail.figures(pair.rate, pair.expected))
        .when(rail.when(rail.flows.between(pair.from, pair.to)))
        .observed(format!("{}, the best of {}", rail.show(pair.rate), counted(pair.times_measured, "test")))
        .expected(format!("{}, as other paths reach", rail.show(pair.expected)))
        .origin(rail.origin())
        .why(format!("{} of that speed; {reason}{doubt}", percent(share)))
        .shown_if(pair.is_confirmed() && pair.ends_cleared);
}

#[cfg(test)]
fn examples() -> Examples {
    let one_path = |from, to| if from + to == 1 { 60.0 } else { 196.0 };
    let one_way = |from, _| if from == 0 { 60.0 } else { 196.0 };
    let star = |from: usize, to: usize| if from.min(to) == 0 && from.max(to) > 1 { 60.0 } else { 196.0 };
    let uplink = |from, to| if (from < 2) == (to < 2) { 196.0 } else { 60.0 };
    Examples {
        fires: vec![
            ("bad? n0 n2", cluster(4).collective(|nodes| (nodes.len() > 2).then_some(60.0)).done()),
            ("bad n0 mlx5_0 n1 both", cluster(4).measure(one_path).measure(one_path).done()),
            ("bad n0 mlx5_0 n2 both", cluster(6).measure(uplink).measure(uplink).done()),
            ("bad n0 mlx5_0 n2", cluster(6).measure(star).measure(star).done()),
            ("unknown? n0 mlx5_0 n1 both", cluster(4).measure(one_path).done()),
            ("bad? n0 mlx5_0 n1 send", cluster(2).measure(one_way).measure(one_way).done()),
        ],
        quiet: vec![cluster(4).measure(one_path).measure(|_, _| 196.0).done(), cluster(4).measure(one_way).done()],
    }
}
