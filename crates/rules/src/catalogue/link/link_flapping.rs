use crate::analysis::counters::{LINK_DOWNS, MOST_LINK_DOWNS, Rise, describe_count, is_saturated};
use crate::analysis::fabric::{FabricView, growth};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::cables::report_cable;
use crate::rule::Draft;

pub(crate) const RULE: Rule = Rule {
    id: "link-flapping",
    title: "the link is flapping",
    explanation: "A link has gone down more than ten times since its counter was reset. Reboots of either end count \
        too, so it is suspected. A link that went down during the tests or a watch is bad. In `compare`, a link that \
        went down between the two runs is fair, and bad from three times.",
    remedies: &[REMEDY, WATCHED, IN_FABRIC],
    source: "The limit of ibcheckerrors for LinkDownedCounter.",
    kind: Kind::Fault,
    checks: "link-down counters",
    caused_by: &[&link::link_errors::RULE],
    reproduce: stock::COUNTERS,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const IN_FABRIC: Remedy = Remedy {
    when: "A cable of the fabric",
    action: "See in the subnet manager's log when [[port {port} of ]]{node} went down. If not at reboots, replace \
        its cable.",
};
const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "See when it happened: `journalctl -k | grep -i 'link down'` on {node}. If not at reboots, replace \
        the cable of {device}.",
};
const WATCHED: Remedy = Remedy {
    when: "In a watch",
    action: "See what the switch logged for the port of {device} on {node} at that time. Unless someone was working \
        on it, reseat and clean the cable; if it goes down again, replace it.",
};
const WHY: &str = "each time, the jobs on it stall or fail";
const WHY_OR_REBOOT: &str = "each time, the jobs on it stall or fail; a reboot of either end counts too";
/// One reboot takes a link down once or twice.
const DOWNS_OF_A_REBOOT: u64 = 2;

fn check(context: &Context, out: &mut Assessor) {
    if let Some(view) = &context.fabric {
        check_fabric(view, out);
    }
    check_changes(context, out);
    for grown in &context.evidence.counter_growth {
        if let Some(count) = grown.counters.get(LINK_DOWNS) {
            let times = counted(*count as usize, "time");
            let (observed, remedy) = match context.evidence.purpose {
                Purpose::Watch => (format!("down {times}"), &WATCHED),
                _ => (format!("down {times} in the {} of the tests", grown.window), &REMEDY),
            };
            out.report(Verdict::Bad, &grown.adapter, remedy)
                .observed(observed)
                .expected("a link that stays up")
                .why(WHY)
                .figures(*count, 0);
        }
    }
    for counters in context.counters() {
        let limit = context
            .site_value(counters.host, |group| group.counter_limits.get(LINK_DOWNS).copied())
            .unwrap_or(if counters.is_growth() { 0 } else { MOST_LINK_DOWNS });
        if let Some(count) = counters.values.get(LINK_DOWNS).filter(|count| **count > limit) {
            let is_shown = counters.is_growth() || context.drains_over(counters.host, LINK_DOWNS);
            out.report(if is_shown { Verdict::Bad } else { Verdict::Fair }, counters.subject.clone(), &REMEDY)
                .observed(format!("down {}{}", counted(*count as usize, "time"), counters.span()))
                .expected(format!("{limit} at most"))
                .why(WHY)
                .figures(*count, limit)
                .shown_if(is_shown)
                .origin(counters.origin);
        } else if out.needs(&counters.subject, counters.values.get(LINK_DOWNS)).is_some() {
            out.pass(counters.subject);
        }
    }
}

fn check_changes(context: &Context, out: &mut Assessor) {
    let Some(changes) = &context.changes else { return };
    let verdict = |rise: &Rise| if rise.amount() > DOWNS_OF_A_REBOOT { Verdict::Bad } else { Verdict::Fair };
    let explain = |draft: &mut Draft, rise: &Rise| {
        draft
            .expected(format!("no growth since {}", changes.name))
            .why(WHY_OR_REBOOT)
            .figures(rise.now, rise.before)
            .suspected();
    };
    for (subject, rise) in changes.risen_counters(|name| name == LINK_DOWNS) {
        match rise {
            Some(rise) => explain(out.report(verdict(&rise), subject, &REMEDY).observed(&rise.text), &rise),
            None => {
                out.pass(subject);
            }
        }
    }
    if let Some(fabrics) = &context.fabric_changes {
        for (socket, rise) in fabrics.risen_counters(|name| name == LINK_DOWNS) {
            explain(report_cable(out, verdict(&rise), fabrics.fabric, socket, &IN_FABRIC, &rise.text), &rise);
        }
    }
}

fn check_fabric(view: &FabricView, out: &mut Assessor) {
    let downs = |port: &FabricPort| (growth(port, LINK_DOWNS).unwrap_or(0), port.counters.get(LINK_DOWNS).copied());
    for (socket, port) in view.counting_ports().filter(|(socket, port)| view.speaks_for_cable(*socket, port, downs)) {
        let count = port.counters.get(LINK_DOWNS).copied().unwrap_or(0);
        let (verdict, observed, count, limit) = match growth(port, LINK_DOWNS).zip(view.fabric.window) {
            Some((new @ 1.., window)) => {
                (Verdict::Bad, format!("down {} in {window}", counted(new as usize, "time")), new, 0)
            }
            // A switch outlives many reboots of its hosts, so two samples that agree clear a high count.
            samples if (samples.is_none() && count > MOST_LINK_DOWNS) || is_saturated(LINK_DOWNS, count) => {
                (Verdict::Fair, describe_count(LINK_DOWNS, count), count, MOST_LINK_DOWNS)
            }
            _ => continue,
        };
        report_cable(out, verdict, view.fabric, socket, &IN_FABRIC, &observed)
            .expected(format!("{limit} at most"))
            .why(WHY_OR_REBOOT)
            .figures(count, limit)
            .suspected();
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let downed = |count| move |host: &mut Host| host.ports[0].counters = [("link_downed".into(), count)].into();
    let mut examples = node_examples("fair? n0 mlx5_0", downed(40), downed(2));
    examples.fires.push(("bad n0 mlx5_0", cluster(2).grown(LINK_DOWNS, 1).done()));
    examples
}
