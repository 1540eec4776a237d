use std::collections::BTreeMap;

use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "not-watched",
    title: "not watched throughout",
    explanation: "`watch` has no samples of a node for a part of the time. Or a port's state, a GPU, or an error counter \
        that was read before can't be read; or such a counter is saturated. A fault may have gone unseen, so this is \
        never good. A counter that a device does not have is only listed as not checked.",
    remedies: &[GAP, READ, PROBES],
    source: "The watch's own record.",
    kind: Kind::Gap,
    checks: "samples without a gap",
    caused_by: &[],
    reproduce: "",
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const GAP: Remedy = Remedy {
    when: "Samples are missing",
    action: "`railcheck check{target=node}` shows what the counters and the kernel's log of {node} still hold. To cover \
        every hour, run `railcheck watch` as a service.",
};
const READ: Remedy = Remedy {
    when: "A value can't be read",
    action: "Run `railcheck check{target=node}`, and read `dmesg` on {node} for errors of the driver or the firmware. \
        A saturated counter counts again after `perfquery -R`.",
};
const PROBES: Remedy = Remedy {
    when: "Probes did not run",
    action: "`railcheck test reach` on the same nodes shows the networks that they share. Check `--interface` and \
        `--protocol` against it, or watch for longer.",
};

fn check(context: &Context, out: &mut Assessor) {
    let of_now = context.evidence.symptoms.iter().filter_map(|symptom| match symptom {
        Symptom::Unread(spot) => Some(spot),
        _ => None,
    });
    let of_record = context.evidence.watch.iter().flat_map(|record| &record.blind_spots);
    for BlindSpot { subject, what, why } in of_now.chain(of_record) {
        out.report(Verdict::Unknown, subject.clone(), if what == BlindSpot::PROBES { &PROBES } else { &READ })
            .observed(format!("{what}: {why}"))
            .expected("a reading")
            .why("a fault that only this shows would go unseen");
    }
    if let Some(record) = context.evidence.watch.as_ref().filter(|_| context.evidence.purpose == Purpose::Watch) {
        check_gaps(record, out);
    }
}

fn check_gaps(record: &WatchRecord, out: &mut Assessor) {
    let mut by_node: BTreeMap<&str, Vec<&Gap>> = BTreeMap::new();
    record.gaps.iter().for_each(|gap| by_node.entry(&gap.node).or_default().push(gap));
    let mut absences: BTreeMap<&str, Vec<When>> = BTreeMap::new();
    let findings = record.incidents.iter().flat_map(|incident| &incident.findings);
    for finding in findings.filter(|finding| finding.verdict >= Verdict::Unknown) {
        if ["node-unreachable", "agent-not-started"].contains(&finding.rule.as_str()) {
            absences.entry(finding.subject.node.as_deref().unwrap_or_default()).or_default().extend(finding.when);
        }
    }
    for node in &record.nodes {
        let Some(mut gaps) = by_node.remove(node.as_str()) else {
            out.pass(Subject::node(node));
            continue;
        };
        // The finding of a node that did not answer already says so.
        let is_told = |gap: &Gap, when: &When| {
            seconds_between(gap.start, when.first).0 < SLACK && seconds_between(when.last, gap.end).0 < SLACK
        };
        gaps.retain(|gap| !absences.get(node.as_str()).is_some_and(|all| all.iter().any(|when| is_told(gap, when))));
        let times = gaps.iter().map(|gap| When { first: gap.start, last: gap.end, count: 1 });
        let Some(when) = times.reduce(When::and) else { continue };
        let missing = Seconds(gaps.iter().map(|gap| seconds_between(gap.start, gap.end).0).sum());
        let whole = seconds_between(record.since, record.until);
        out.report(Verdict::Unknown, Subject::node(node), &GAP)
            .observed(if missing.0 + 1.0 >= whole.0 {
                "no sample at all".to_owned()
            } else {
                format!("no sample for {} of {}", span_text(missing), span_text(whole))
            })
            .expected("samples throughout")
            .why("nothing is known of the node in that time")
            .figures(missing, Seconds(0.0))
            .when(Some(when));
    }
    if record.nodes.is_empty() {
        out.report(Verdict::Unknown, Subject::default(), &GAP)
            .observed("no node was watched in that time")
            .expected("samples throughout")
            .why("nothing is known of that time");
    }
}

/// In seconds: a login's timeout, and some.
const SLACK: f64 = 35.0;

#[cfg(test)]
fn examples() -> Examples {
    let at = |second| jiff::Timestamp::from_second(second).unwrap();
    let watched = |gaps| {
        let record =
            WatchRecord { since: at(0), until: at(600), nodes: vec!["n0".into()], gaps, ..WatchRecord::default() };
        Evidence { watch: Some(record.into()), ..Evidence::new(Purpose::Watch) }
    };
    let unread =
        Symptom::Unread(BlindSpot { subject: Subject::node("n1"), what: "state".into(), why: "the read hangs".into() });
    Examples {
        fires: vec![
            ("unknown n0", watched(vec![Gap { node: "n0".into(), start: at(5), end: at(65) }])),
            ("unknown n1", Evidence { symptoms: vec![unread], ..watched(Vec::new()) }),
        ],
        quiet: vec![watched(Vec::new())],
    }
}
