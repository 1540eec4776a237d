//! An incident's signs, as users see them.

use std::cmp::Reverse;

use railcheck_model::{Finding, Incident, IncidentStep, Subject, When, counted, hostlist, span_text};

use super::relation::follows_from;
use super::sign::{FLAPPING, PORT_DOWN, Sign, Source};
use crate::clock::{Clock, seconds};

const MOST_STEPS: usize = 60;
const MOST_RELATED: usize = 32;

/// The signs are sorted by place, and there is at least one.
pub(super) fn incident(id: &str, signs: &[&Sign], jobs: &[String], clock: Clock) -> Incident {
    let mut leading: Vec<(&Sign, Finding)> = Vec::new();
    let mut related = Vec::new();
    for of_node in signs.chunk_by(|a, b| a.seen.place.node == b.seen.place.node) {
        for &sign in of_node {
            if of_node.iter().any(|other| follows_from(sign, other)) {
                related.push(finding(sign, &[], clock));
            } else {
                leading.push((sign, finding(sign, of_node, clock)));
            }
        }
    }
    if leading.is_empty() {
        leading.push((signs[0], related.remove(0)));
    }
    related.truncate(MOST_RELATED);
    leading.sort_by_key(|(sign, finding)| (Reverse((finding.verdict, sign.holds())), sign.first));
    add_shared_cause(&mut leading);
    let findings: Vec<Finding> = leading.into_iter().map(|(_, finding)| finding).collect();
    let times = signs.iter().flat_map(|sign| [sign.first, sign.last]);
    Incident {
        id: id.to_owned(),
        verdict: findings[0].verdict,
        rule: findings[0].rule.clone(),
        summary: summary(&findings),
        nodes: hostlist::fold(signs.iter().flat_map(|sign| &sign.seen.nodes)),
        start: clock.wall(times.clone().min().unwrap_or_default()),
        last_seen: clock.wall(times.max().unwrap_or_default()),
        end: None,
        findings,
        related,
        jobs: jobs.to_vec(),
        timeline: timeline(signs, clock),
    }
}

/// A link's drops are told once, by one of two rules, with the times of both.
fn finding(sign: &Sign, of_node: &[&Sign], clock: Clock) -> Finding {
    let mut finding = sign.seen.finding.clone();
    let drops =
        || of_node.iter().filter(|other| sign.is_drop() && other.is_drop() && other.seen.place == sign.seen.place);
    let when = |sign: &Sign| When { first: clock.wall(sign.first), last: clock.wall(sign.last), count: sign.count };
    let widen = |all: When, one: When| When { count: all.count.max(one.count), ..all.and(one) };
    finding.when = Some(drops().map(|other| when(other)).fold(when(sign), widen));
    let down = drops().find(|other| other.rule() == PORT_DOWN).map(|other| other.time_held());
    match down.map(|time| span_text(seconds(time))) {
        Some(time) if sign.rule() == FLAPPING && sign.count > 1 => finding.observed += &format!(", for {time} in all"),
        Some(time) if !sign.holds() => finding.observed += &format!(", for {time}"),
        _ => {}
    }
    finding
}

fn add_shared_cause(leading: &mut [(&Sign, Finding)]) {
    let drops = || leading.iter().map(|(sign, _)| *sign).filter(|sign| sign.is_drop() && !sign.seen.was_there);
    let mut nodes: Vec<&String> = drops().map(|sign| &sign.seen.place.node).collect();
    nodes.sort();
    nodes.dedup();
    let switch = drops().next().and_then(|sign| sign.seen.switch.as_ref());
    let cause = match switch.filter(|_| drops().all(|sign| sign.seen.switch.as_ref() == switch)) {
        _ if nodes.len() < 2 => return,
        Some(switch) => format!("the switch {switch}"),
        None if nodes.len() == 2 => "the switch or the cable that they share".to_owned(),
        None => "the switch that they share".to_owned(),
    };
    let next = format!(
        "The links of {} went down together, so look first at {cause}: its log and its power.",
        hostlist::fold(nodes)
    );
    for (_, finding) in leading.iter_mut().filter(|(sign, _)| sign.is_drop()) {
        finding.next.clone_from(&next);
    }
}

fn name(subject: &Subject) -> String {
    let device = subject.device.as_ref().map(|device| match subject.port {
        Some(port @ 2..) => format!("{device}/{port}"),
        _ => device.clone(),
    });
    let device = device.or(subject.port.map(|port| format!("port {port}")));
    let own = subject.node.iter().cloned().chain(device).collect::<Vec<String>>().join(" ");
    match &subject.peer {
        _ if !subject.groups.is_empty() => format!("between {}", subject.groups.join(" and ")),
        Some(peer) => format!("{own} and {peer}"),
        None => own,
    }
}

fn title(finding: &Finding) -> &str {
    railcheck_rules::find(&finding.rule).map_or(&finding.rule, |rule| rule.title)
}

fn summary(findings: &[Finding]) -> String {
    let first = &findings[0];
    let alike: Vec<&Subject> =
        findings.iter().filter(|finding| finding.rule == first.rule).map(|finding| &finding.subject).collect();
    if let [only] = alike[..] {
        return format!("{}: {} ({})", name(only), title(first), first.observed);
    }
    let nodes = hostlist::fold(alike.iter().flat_map(|subject| subject.node.iter().chain(&subject.peer)));
    match (&first.subject.device, &first.subject.peer) {
        (_, Some(_)) => format!("{nodes}: {} ({})", title(first), counted(alike.len(), "path")),
        (Some(_), _) => {
            let devices = hostlist::fold(alike.iter().filter_map(|subject| subject.device.as_ref()));
            format!("{nodes} {devices}: {}", title(first))
        }
        _ => format!("{nodes}: {}", title(first)),
    }
}

fn timeline(signs: &[&Sign], clock: Clock) -> Vec<IncidentStep> {
    let mut steps = Vec::new();
    for sign in signs {
        let finding = &sign.seen.finding;
        let mut step = |time, what: &str| {
            steps.push(IncidentStep { time: clock.wall(time), text: format!("{}: {what}", name(&finding.subject)) });
        };
        let (begins, ends) = match sign.rule() {
            _ if sign.seen.source == Source::Contact => ("no answer".to_owned(), finding.observed.clone()),
            PORT_DOWN => ("down".to_owned(), "up".to_owned()),
            _ => (format!("{} ({})", title(finding), finding.observed), format!("no longer: {}", title(finding))),
        };
        for &[start, end] in &sign.periods {
            step(start, &begins);
            step(end, &ends);
        }
        let is_told = |other: &&Sign| other.rule() == PORT_DOWN && other.seen.place == sign.seen.place;
        match sign.holds_since {
            Some(since) => step(since, &begins),
            None if !sign.periods.is_empty() || (sign.rule() == FLAPPING && signs.iter().any(is_told)) => {}
            None => {
                step(sign.first, &begins);
                (sign.last > sign.first).then(|| step(sign.last, "last seen"));
            }
        }
        if steps.len() >= MOST_STEPS {
            break;
        }
    }
    steps.sort_by_key(|step| step.time);
    steps
}
