use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "slow-node",
    title: "slower than its peers",
    explanation: "An adapter sends or receives at under 85% of what its peers reach, with partners that are fast with \
        others. It is shown once two such partners agree. Under 65% is bad, and the rest fair. Unlike \
        hardware is compared by its share of its own ceiling, and the best of repeated tests counts.",
    remedies: &[LINK, SLOT],
    source: "The bandwidth tests. What peers reach is the 90th percentile of each adapter's best send and best \
        receive.",
    rung: Rung::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const LINK: Remedy = Remedy {
    when: "No cause is known",
    action: "Check the cable, switch port and error counters of {node}, and keep the node out of jobs \
        meanwhile. Retest with `railcheck test bandwidth --nodes {nodes}`.",
};
const SLOT: Remedy = Remedy {
    when: "Its PCIe link explains it",
    action: "Mend the PCIe link of {device} on {node}, then retest with `railcheck test bandwidth --nodes \
        {nodes}`.",
};

fn check(context: &Context, out: &mut Output) {
    for rail in &context.bandwidth {
        for slow in &rail.blame.slow_members {
            let (rate, peers) = (BitRate(slow.rate), BitRate(slow.expected));
            let subject = Subject { direction: Some(slow.direction), ..(&rail.rail.members[slow.member]).into() };
            let ceiling = rail.ceilings[slow.member].as_ref();
            let slot = ceiling.filter(|ceiling| {
                ceiling.actual.rate < ceiling.nominal && rate / ceiling.actual.rate >= context.grading.good
            });
            let mut why = format!(
                "{} of that speed, in tests with {}, which reached full speed with others",
                percent(rate / peers),
                node_list(&rail.rail, &slow.partners)
            );
            if let Some(slot) = slot {
                why += &format!("; its slot allows no more: {}", slot.actual.sum);
            }
            let side = match slow.direction {
                Direction::Send => "sending",
                Direction::Receive => "receiving",
                Direction::Both => "in both directions",
            };
            let verdict = context.grading.verdict(rate / peers).max(Verdict::Fair);
            out.report(verdict, subject, if slot.is_some() { &SLOT } else { &LINK })
                .observed(format!("{} {side}", rail.show(rate.0)))
                .expected(format!("{}, as its peers reach", rail.show(peers.0)))
                .origin(&rail.origin())
                .why(why)
                .with("nodes", node_list(&rail.rail, slow.partners.iter().take(2).chain([&slow.member])))
                .shown_if(slow.partners.len() >= 2);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let with_slow = |gbit| move |from, to| if from == 2 || to == 2 { gbit } else { 196.0 };
    let older_card = cluster(4).host(2, |host| (host.ports[0].rate, host.ports[0].model) = ("EDR".parse().ok(), None));
    Examples {
        fires: vec![
            ("bad n2 mlx5_0 both", cluster(4).measure(with_slow(60.0)).done()),
            ("fair n2 mlx5_0 both", cluster(4).measure(with_slow(150.0)).done()),
            ("bad n1 eth0 send", cluster(4).tcp().measure(|from, _| if from == 1 { 3.0 } else { 9.4 }).done()),
        ],
        quiet: vec![cluster(4).measure(|_, _| 60.0).done(), older_card.measure(with_slow(98.0)).done()],
    }
}
