use crate::analysis::bandwidth::RailBandwidth;
use crate::analysis::ceiling::readings;
use crate::analysis::collective::Ungraded;
use crate::analysis::tables::{RateStanding, TimeStanding};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_ungraded;
use crate::catalogue::shared::tables::{rates, report_table, times};

pub(crate) const RULE: Rule = Rule {
    id: "hardware-not-stated",
    title: "the expected rate is unknown",
    explanation: "A bandwidth was measured, but nothing says what the link should carry. railcheck never guesses the \
        link from the result: full speed on 100G looks exactly like a 200G card in a narrow slot. The \
        nominal speed of a virtual interface, a bond or Soft-RoCE does not count. Nodes are still compared \
        with each other. For a paste, the link comes from `--link`, from `--here`, from other outputs in it, \
        or from its prose. A card's name can prove a result good, but never bad.",
    remedies: &[STATE, PASTE, COLLECTIVE, ADAPTERS, LATENCY, LINK, UNIT],
    source: "The usual Ethernet and InfiniBand rates.",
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

const UNIT: Remedy = Remedy {
    when: "A table of pairs without a unit",
    action: "Give the table a header that names the figures and their unit, such as `from,to,Gb/s` or \
        `from,to,latency (us)`.",
};
const LINK: Remedy = Remedy {
    when: "A measured collective",
    action: "Run it again with `--link` giving the links' rate, as `ibstat` or `ethtool` shows it.",
};
const STATE: Remedy = Remedy {
    when: "A measurement",
    action: "Run it again with `--link` giving the link's rate[[, and `--protocol {protocol}`]]. `ibstat` or \
        `ethtool` on the physical port shows the rate.",
};
const PASTE: Remedy = Remedy {
    when: "A pasted result",
    action: "Read the link's rate with `ibstat` (or `ethtool` for TCP), and add that output or give the rate with \
        `--link`. On one of the nodes, `--here` reads it.",
};
const COLLECTIVE: Remedy = Remedy {
    when: "A pasted collective",
    action: "Add the output of `ibstat` from one node, or give the hardware with `--link`, `--nics` and \
        `--node-count`.",
};
const ADAPTERS: Remedy = Remedy {
    when: "A pasted collective, on a known link",
    action: "Give the number of adapters per node with `--nics`, or add the output of `ibstat` from one node.",
};
const LATENCY: Remedy = Remedy {
    when: "A pasted latency",
    action: "Add the output of `ibstat`, or `--link` with an InfiniBand rate such as HDR. If the ranks shared a \
        node, give `--node-count 1`.",
};

fn check(context: &Context, out: &mut Assessor) {
    report_ungraded(
        context,
        out,
        Ungraded::NoLinkRate,
        &LINK,
        "a link rate to grade it by",
        "the adapters report none",
    );
    check_tables(context, out);
    for rail in &context.bandwidth {
        check_rail(context, out, rail);
    }
    for table in context.pair_tables.iter().filter(|table| table.rows[0].metric == Metric::Other) {
        out.report(Verdict::Unknown, Subject::default(), &UNIT)
            .observed(format!("{} with no unit", counted(table.rows.len(), "result")))
            .expected("a unit, or a header that says bandwidth or latency")
            .why("nothing shows whether a higher figure is better or worse, so no node can be called slow")
            .seen_in(&table.rows[0]);
    }
}

fn check_tables(context: &Context, out: &mut Assessor) {
    for (graded, grade) in rates(context).filter(|(_, grade)| matches!(grade.standing, RateStanding::NoHardware)) {
        let (remedy, expected, mut why) = if graded.is_collective() {
            let why = collective_readings(grade.rate, context.grading, graded.hardware.nodes.is_some());
            match (&graded.hardware.link, &graded.hardware.nics) {
                (Some(_), _) => (&ADAPTERS, "the number of adapters per node, to grade it by", why),
                (None, Some(_)) => (&PASTE, "the adapters' rate, to grade it by", why),
                (None, None) => (&COLLECTIVE, "the adapters' rate and number, to grade it by", why),
            }
        } else {
            (&PASTE, "a link rate to grade it by", readings(grade.rate, context.grading, graded.table.protocol))
        };
        if let Some(links) = &graded.hardware.conflict {
            why += &format!("; the text names several links ({links})");
        }
        report_table(out, Verdict::Unknown, graded, remedy, graded.describe_rate(grade)).expected(expected).why(why);
    }
    for (graded, grade) in times(context).filter(|(_, grade)| matches!(grade.standing, TimeStanding::NoHardware)) {
        report_table(out, Verdict::Unknown, graded, &LATENCY, graded.describe_time(grade))
            .expected("the kind of network, and the ranks' places")
            .why(
                "InfiniBand takes 1 to 5 us, RoCE up to 10, EFA 15 to 30, and TCP 10 or more; inside one node, under 1",
            );
    }
}

/// What a bus bandwidth would mean for the usual sets of adapters.
fn collective_readings(rate: BitRate, grading: Grading, spans_nodes: bool) -> String {
    const LINKS: [f64; 6] = [10.0, 25.0, 100.0, 200.0, 400.0, 800.0];
    const TOTALS: [f64; 9] = [10.0, 25.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0, 6400.0];
    let share = |gbit: f64| rate / (BitRate::gbit(gbit) * 0.99);
    let adapters = |gbit: f64| {
        let counts = [8.0, 4.0, 2.0, 1.0].into_iter().filter(|count| LINKS.contains(&(gbit / count)));
        counts.take(3).map(|count| format!("{count} x {}G", gbit / count)).collect::<Vec<String>>().join(" or ")
    };
    let parts = [
        TOTALS
            .into_iter()
            .rfind(|gbit| share(*gbit) >= grading.good)
            .map(|gbit| format!("good for {} per node", adapters(gbit))),
        TOTALS
            .into_iter()
            .find(|gbit| share(*gbit) < grading.fair)
            .map(|gbit| format!("bad for {} per node", adapters(gbit))),
        (!spans_nodes).then(|| "inside one node, 8 A100 on NVLink reach 228 GB/s and 8 H100 460".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join("; ")
}

fn check_rail(context: &Context, out: &mut Assessor, rail: &RailBandwidth) {
    let ungraded =
        rail.flows.iter().filter(|flow| rail.ceilings[flow.from].is_none() || rail.ceilings[flow.to].is_none());
    let Some(usual) = stats::quantile(ungraded.map(|flow| flow.rate), 0.75) else { return };
    let total =
        rail.totals.as_ref().and_then(|totals| stats::median(totals.graded_sums().iter().map(|sum| sum.rate.0)));
    let rate = BitRate(total.unwrap_or(usual));
    if let [member] = &rail.rail.members[..] {
        out.note(format!("{member} moved verified data at {rate} in loopback; it has no link rate to grade that by"));
    } else if let Some(pasted) = &rail.pasted {
        // Times have limits of their own. With a slow node or pair to show, the lack of a link rate is beside the point.
        let has_outliers = !rail.blame.slow_members.is_empty() || rail.blame.all_slow_pairs().next().is_some();
        if pasted.unit != PairUnit::Seconds && !has_outliers {
            let (remedy, missing) =
                if pasted.unit == PairUnit::Unstated { (&UNIT, "a unit") } else { (&PASTE, "a link rate") };
            out.report(Verdict::Unknown, Subject::default(), remedy)
                .observed(format!("all pairs are alike, at about {}", rail.show(rate.0)))
                .expected(format!("{missing} to grade them by"))
                .why("no node stands out, but they could all be slow")
                .origin(rail.origin());
        }
    } else {
        out.report(Verdict::Unknown, rail_subject(&rail.rail), &STATE)
            .observed(format!("{rate}, on an adapter that reports no real link rate"))
            .expected("a link rate to grade it by")
            .why(readings(rate, context.grading, Some(rail.rail.protocol)))
            .with("protocol", rail.rail.protocol);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let measured = || cluster(2).tcp().measure(|_, _| 9.4);
    Examples { fires: vec![("unknown eth0", measured().done())], quiet: vec![measured().link("10G").done()] }
}
