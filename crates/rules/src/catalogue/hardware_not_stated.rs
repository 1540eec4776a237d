use super::prelude::*;
use crate::analysis::ceiling::readings;

pub(super) const RULE: Rule = Rule {
    id: "hardware-not-stated",
    title: "the link's rate is unknown",
    explanation: "A bandwidth was measured, but nothing says what the link should carry. railcheck never guesses the \
        link from the result: full speed on 100G looks exactly like a 200G card in a narrow slot. The \
        nominal speed of a virtual interface, a bond or Soft-RoCE is no ceiling. Nodes are still compared \
        with each other.",
    remedies: &[STATE],
    source: "The usual Ethernet and InfiniBand rates.",
    rung: Rung::Bandwidth,
    check,
    #[cfg(test)]
    examples,
};

const STATE: Remedy = Remedy {
    when: "A measurement",
    action: "Run it again with the link's rate, such as `--protocol {protocol} --link {link}`. `ibstat` or `ethtool` on the physical \
        port shows it.",
};

fn check(context: &Context, out: &mut Output) {
    for rail in &context.bandwidth {
        let ungraded =
            rail.flows.iter().filter(|flow| rail.ceilings[flow.from].is_none() || rail.ceilings[flow.to].is_none());
        let Some(rate) = stats::quantile(ungraded.map(|flow| flow.rate), 0.75).map(BitRate) else { continue };
        if let [member] = &rail.rail.members[..] {
            out.note(format!(
                "{member} moved verified data at {rate} in loopback; it has no link rate to grade that by"
            ));
            continue;
        }
        let (link, readings) = readings(rate);
        out.report(Verdict::Unknown, rail_subject(rail.rail), &STATE)
            .observed(format!("{rate}, on an adapter that reports no real link rate"))
            .expected("a link rate to grade it by")
            .why(readings)
            .with("protocol", rail.rail.protocol)
            .with("link", link);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let measured = || cluster(2).tcp().measure(|_, _| 9.4);
    Examples { fires: vec![("unknown eth0", measured().done())], quiet: vec![measured().link("10G").done()] }
}
