mod in_fabric;

use crate::analysis::counters::{self, DAMAGE, Rise, describe_count, is_own_damage};
use crate::analysis::fabric::StageTopic;
use crate::analysis::link_status::{self, LinkStatus};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::cables::{assess_stages, report_cable};
use crate::rule::Draft;

pub(crate) const RULE: Rule = Rule {
    id: "link-errors",
    title: "the link has errors",
    explanation: "A counter of damaged packets is over its limit or saturated, the bit error rate after correction is \
        over 1e-12 or that before it over 2.4e-4, or the firmware complains of a live link. One reading has no time base, so it is \
        fair and suspected. Counters of congestion and of switch relay errors are not damage. A site file \
        can set other limits, and make a count over them bad. Damage that grows during the tests is bad, unless it is a \
        single count; with `check --since-last`, so is growth over the limit. \
        `fabric` takes two samples, and then gives only a note for old errors that neither grow nor are \
        saturated. In `compare`, a counter that rose between the two runs is fair, and bad if it rose by \
        more than 10.",
    remedies: &[REMEDY, CABLE, IN_FABRIC, FIND, SIGNAL, FIRMWARE],
    source: "The limits of ibcheckerrors; ibdiagnet's bit error rate; the most that IEEE 802.3's RS(544,514) \
        code is specified to correct; mlxlink's status opcodes.",
    kind: Kind::Fault,
    checks: "link error counters",
    caused_by: &[&link::module_unhealthy::RULE],
    reproduce: stock::COUNTERS,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const FIND: Remedy = Remedy {
    when: "ibdiagnet's summary",
    action: "Run `railcheck fabric`, or explain the output of `ibqueryerrors`, to name the cables.",
};
const IN_FABRIC: Remedy = Remedy {
    when: "A cable of the fabric",
    action: "If the counts rise[[ (`perfquery {by} {id} {port}`, twice)]], clean or replace the cable[[ at port \
        {port}]] of {node}. A saturated counter shows growth again after `perfquery -R {by} {id} {port}`.",
};
const REMEDY: Remedy = Remedy {
    when: "In one reading",
    action: "Read the counters of {device} on {node} again in some minutes. If they grow, clean or replace the \
        cable.",
};

const CABLE: Remedy = Remedy {
    when: "They grew",
    action: "Clean or replace the cable of {device} on {node}; if the errors stay, try another switch port.",
};

const SIGNAL: Remedy = Remedy {
    when: "A poor signal",
    action: "Reseat and clean both ends of the cable of {device} on {node}. Then clear the counts with `mlxlink[[ -d \
        {device}]] --pc`, and read them with `-c -m` after some minutes; if they are as bad, replace the cable.",
};
const FIRMWARE: Remedy = Remedy {
    when: "Another complaint of the firmware",
    action: "Compare the speed and FEC of {device} on {node} with its switch port's, and check that its firmware \
        supports the cable; `mlxlink[[ -d {device}]] -m -c` shows them.",
};

const BIT_ERROR_LIMIT: f64 = 1e-12;
const RAW_BIT_ERROR_LIMIT: f64 = 2.4e-4;
/// As in a single reading.
const HARMLESS_RISE: u64 = 10;

fn check(context: &Context, out: &mut Assessor) {
    if let Some(view) = &context.fabric {
        in_fabric::check(view, out, &IN_FABRIC);
    }
    assess_stages(context, out, StageTopic::Counters, Verdict::Fair, &FIND);
    check_growth_in_tests(context, out);
    check_changes(context, out);
    check_counts(context, out);
    check_signal(context, out);
}

fn check_growth_in_tests(context: &Context, out: &mut Assessor) {
    for grown in &context.evidence.counter_growth {
        if let Some(risen) = counters::describe_growth(grown, is_own_damage) {
            let most = grown
                .counters
                .iter()
                .filter(|(name, _)| is_own_damage(name))
                .map(|(_, count)| *count)
                .max()
                .unwrap_or(0);
            let (verdict, remedy) = if most > 1 { (Verdict::Bad, &CABLE) } else { (Verdict::Fair, &REMEDY) };
            let (span, when) = match context.evidence.purpose {
                Purpose::Watch => {
                    let rate = three_digits(most as f64 / grown.window.0.max(1.0));
                    (format!("{} ({rate} a second)", span_text(grown.window)), "they kept rising")
                }
                _ => (grown.window.to_string(), "they rose while the tests ran"),
            };
            out.report(verdict, &grown.adapter, remedy)
                .observed(format!("{risen} in {span}"))
                .expected("no growth")
                .why(format!("these count damage on the wire, and {when}"))
                .figures(most, 0)
                .shown_if(most > 1);
        } else if let Some(risen) = counters::describe_growth(grown, counters::is_damage) {
            out.note(format!("{} got packets that were damaged on another cable: {risen}", grown.adapter));
        }
    }
}

fn check_changes(context: &Context, out: &mut Assessor) {
    let Some(changes) = &context.changes else { return };
    let verdict = |rise: &Rise| if rise.amount() > HARMLESS_RISE { Verdict::Bad } else { Verdict::Fair };
    let explain = |draft: &mut Draft, rise: &Rise| {
        draft
            .expected(format!("no growth since {}", changes.name))
            .why("these count damage on the wire, and they rose between the two runs")
            .figures(rise.now, rise.before);
    };
    for (subject, rise) in changes.risen_counters(is_own_damage) {
        match rise {
            Some(rise) => explain(out.report(verdict(&rise), subject, &CABLE).observed(&rise.text), &rise),
            None => {
                out.pass(subject);
            }
        }
    }
    if let Some(fabrics) = &context.fabric_changes {
        for (socket, rise) in fabrics.risen_counters(is_own_damage) {
            explain(report_cable(out, verdict(&rise), fabrics.fabric, socket, &IN_FABRIC, &rise.text), &rise);
        }
    }
}

fn check_counts(context: &Context, out: &mut Assessor) {
    for (host, port) in context.evidence.ports().filter(|(host, _)| host.last_check.is_some()) {
        for name in
            port.counters.iter().filter(|(name, count)| counters::is_saturated(name, **count)).map(|(name, _)| name)
        {
            let why = "it is saturated, and counts no more until `perfquery -R` resets it";
            out.skip(Skipped::new(format!("the growth of {name} on {}", port.device), why).on(host.node.as_deref()));
        }
    }
    for counters in context.counters() {
        let with_limit = |(name, limit): &(&'static str, u64)| {
            let site_limit = context.site_value(counters.host, |group| group.counter_limits.get(*name).copied());
            Some((*name, *counters.values.get(*name)?, site_limit.unwrap_or(*limit)))
        };
        let read: Vec<(&str, u64, u64)> = DAMAGE.iter().filter_map(with_limit).collect();
        let over: Vec<&(&str, u64, u64)> = read.iter().filter(|(_, count, limit)| count > limit).collect();
        if let Some((_, count, limit)) = over.first() {
            let is_shown =
                counters.is_growth() || over.iter().any(|(name, ..)| context.drains_over(counters.host, name));
            let (verdict, remedy) = if is_shown { (Verdict::Bad, &CABLE) } else { (Verdict::Fair, &REMEDY) };
            let since = if counters.is_growth() { "" } else { ", since they were last reset" };
            out.report(verdict, counters.subject.clone(), remedy)
                .observed(
                    over.iter()
                        .map(|(name, count, _)| describe_count(name, *count))
                        .collect::<Vec<String>>()
                        .join(", ")
                        + &counters.span(),
                )
                .expected(format!("{limit} at most"))
                .why(format!("these count damage on the wire{since}"))
                .figures(*count, *limit)
                .shown_if(is_shown)
                .origin(counters.origin);
        } else if out.needs(&counters.subject, read.first()).is_some() {
            out.pass(counters.subject);
        }
    }
}

fn check_signal(context: &Context, out: &mut Assessor) {
    for (host, port) in context.evidence.ports() {
        let subject = port_subject(host, port);
        // A link that is down has nothing but noise to count.
        let rates =
            [(port.bit_error_rate, BIT_ERROR_LIMIT, "after"), (port.raw_bit_error_rate, RAW_BIT_ERROR_LIMIT, "before")];
        let mut rates = rates.into_iter().filter(|_| port.state != Some(PortState::Down));
        let high = rates.find_map(|(rate, limit, when)| Some((rate.filter(|rate| *rate > limit)?, limit, when)));
        let status = LinkStatus::of(port)
            .filter(|status| *status != LinkStatus::ModuleFault && port.state != Some(PortState::Down));
        if let Some((observed, expected, when)) = high {
            let advice = status.map(|_| format!("; {}", link_status::describe(port))).unwrap_or_default();
            out.report(Verdict::Fair, subject, &SIGNAL)
                .observed(format!("a bit error rate of {observed:e} {when} correction{advice}"))
                .expected(format!("{expected:e} at most"))
                .why("the signal is too poor for error correction to repair, so packets are lost and resent")
                .figures_in(Some(Figures { observed, expected, unit: Unit::Ratio }))
                .origin(&port.origin);
        } else if let Some(status) = status {
            out.report(Verdict::Fair, subject, if status == LinkStatus::PoorSignal { &SIGNAL } else { &FIRMWARE })
                .observed(link_status::describe(port))
                .expected("no issue")
                .why("the adapter watches its own signal, and may drop the link")
                .origin(&port.origin);
        } else if port.bit_error_rate.is_some() && port.state != Some(PortState::Down) {
            out.pass(subject);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let counted = |name: &'static str| move |host: &mut Host| host.ports[0].counters = [(name.into(), 65_535)].into();
    let mut examples =
        node_examples("fair? n0 mlx5_0", counted("symbol_error"), counted("port_rcv_switch_relay_errors"));
    examples.fires.push(("bad n0 mlx5_0", cluster(2).grown("symbol_error", 5).done()));
    let mlxlink = |field: &str| pasted(&format!("$ mlxlink -d mlx5_2\nOperational Info\nState : Active\n{field}\n"));
    examples.fires.extend(
        ["Raw Physical BER : 1E-3", "Symbol BER : 2E-10", "Status Opcode : 15"]
            .map(|field| ("fair mlx5_2", mlxlink(field))),
    );
    examples
        .quiet
        .extend(["Raw Physical BER : 5E-7", "Status Opcode : 1023\nRecommendation : Info not available"].map(mlxlink));
    examples.quiet.extend(["port_xmit_wait", counters::UPSTREAM_DAMAGE].map(|name| cluster(2).grown(name, 5).done()));
    examples
}
