use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::analysis::bandwidth::RailBandwidth;
use crate::analysis::blame::{Flow, LEAST_PEERS, ends};
use crate::analysis::dips::{DEEP_SHARE, Extent, SoakCase, Unsteady, common_ends};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "intermittent-slow",
    title: "slow now and then",
    explanation: "In a soak, the rate of an adapter, a node or a GPU fell under 80% of its own for 3 s or more in all, with \
        changing partners and more often than that of its peers. Under 65% is bad. Deep dips with no node in common are \
        laid to their pair or their rail, and only suspected. A path that is slow for whole turns, as through a shared \
        uplink, is a note, unless it was faster before. Outside a soak, a node that was under 65% with two partners and fast at other times is fair \
        and suspected.",
    remedies: &[LINK, GPU, WIDER, SWITCH, SOAK, CORES],
    source: "A figure for each second of `--soak`; the bandwidth tests.",
    kind: Kind::Slowness,
    checks: "a steady rate under load",
    caused_by: &[
        &link::link_flapping::RULE,
        &link::link_errors::RULE,
        &link::link_degraded::RULE,
        &pcie::pcie_errors::RULE,
        &gpu::gpu_throttled::RULE,
    ],
    reproduce: stock::COUNTERS,
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const LINK: Remedy = Remedy {
    when: "One node",
    action: "Keep {node} out of jobs. Look for what happens on it at those times: its kernel log, its timers, the heat of \
        its adapter, and the counters of its switch port.",
};
const GPU: Remedy = Remedy {
    when: "A GPU",
    action: "Check the cooling and the power supplies of {node}; [[{if=nvidia}`nvidia-smi -q -d PERFORMANCE`||`amd-smi metric --throttle`]] shows why a GPU slows down.",
};
const WIDER: Remedy = Remedy {
    when: "The same partners each time",
    action: "Soak them together with two healthy nodes, which tells them apart.",
};
const SWITCH: Remedy = Remedy {
    when: "Many nodes",
    action: "Look for other traffic at those times, and at the switches: `railcheck fabric` reads InfiniBand's.",
};
const SOAK: Remedy = Remedy {
    when: "Outside a soak",
    action: "See whether it comes back: `railcheck test bandwidth{target=nodes}{options} --soak 10m`.",
};
const CORES: Remedy = Remedy {
    when: "The test had no core",
    action: "Stop other programs on these nodes, or give the test more cores, and soak them again.",
};

fn check(context: &Context, out: &mut Assessor) {
    if let Some(case) = &context.soak {
        check_soak(context, out, case);
    }
    for rail in context.bandwidth.iter().filter(|rail| rail.pasted.is_none() && rail.totals.is_none()) {
        check_rounds(out, rail);
    }
}

/// Of the soak. For less than this, other traffic may have slowed a whole rail.
const GRAVE_SHARE: f64 = 0.1;
/// Of the rate that was measured before. Sending and receiving at once can halve it, where the CPU is the limit.
const LEAST_SHARE_IN_A_SOAK: f64 = 0.35;

/// A rail that was slow from the first second has no dip.
fn check_level(context: &Context, out: &mut Assessor, soak: &Soak) {
    for rail in context.bandwidth.iter().filter(|_| soak.category == Category::Bandwidth) {
        let members: BTreeSet<&Endpoint> = rail.rail.members.iter().collect();
        let tracks = soak.tracks.iter().filter(|track| track.seconds > 0 && members.contains(&track.place));
        let under_load = stats::median(tracks.map(|track| f64::from(track.usual[0])));
        let before = stats::median(rail.flows.iter().map(|flow| flow.rate));
        if let Some((now, before)) =
            under_load.zip(before).filter(|(now, before)| *now < LEAST_SHARE_IN_A_SOAK * before)
        {
            out.report(
                Verdict::Unknown,
                Subject { device: Some(rail.rail.name.clone()), ..Subject::default() },
                &SWITCH,
            )
            .observed(format!("{} throughout the soak", BitRate(now)))
            .expected(format!("about {}, as before it", BitRate(before)))
            .why("the fabric has slowed, or the nodes can't send and receive at once")
            .category(soak.category);
        }
    }
}

fn check_soak(context: &Context, out: &mut Assessor, case: &SoakCase) {
    let soak = case.soak;
    check_level(context, out, soak);
    let nodes =
        |tracks: &mut dyn Iterator<Item = usize>| hostlist::fold(tracks.map(|track| &soak.tracks[track].place.node));
    for unsteady in &case.unsteady {
        let (dip, tracks, episodes) = (unsteady.typical(), unsteady.tracks(), unsteady.episodes());
        let partners =
            nodes(&mut unsteady.dips.iter().flat_map(|dip| dip.ends.clone()).filter(|end| !tracks.contains(end)));
        let first = &soak.tracks[tracks[0]];
        let group = Subject { groups: vec![nodes(&mut tracks.iter().copied())], ..Subject::default() };
        let (subject, remedy, why) = match (unsteady.extent, &tracks[..]) {
            (Extent::Track(_), _) if partners.is_empty() => {
                ((&first.place).into(), &GPU, "its work stayed the same".to_owned())
            }
            (Extent::Track(_), _) => {
                ((&first.place).into(), &LINK, format!("its partners were {partners}, which were steady with others"))
            }
            (Extent::Partners, [_, second]) => (
                Subject::pair(&first.place, &soak.tracks[*second].place),
                &WIDER,
                "either end or the path between them may be at fault".to_owned(),
            ),
            (Extent::Partners, _) => (group, &WIDER, "any of them may be at fault".to_owned()),
            (Extent::Rail, _) => (
                Subject { device: first.place.device.clone(), ..group },
                &SWITCH,
                "the dips have no node in common".to_owned(),
            ),
        };
        let has_changed_midway =
            unsteady.dips.iter().any(|dip| dip.has_changed || dip.failure.is_some()) || partners.is_empty();
        let is_named = matches!(unsteady.extent, Extent::Track(_));
        let is_grave = has_changed_midway
            && match unsteady.extent {
                Extent::Track(_) => true,
                Extent::Partners => episodes.len() > 1,
                Extent::Rail => unsteady.duration().0 >= GRAVE_SHARE * f64::from(soak.seconds),
            };
        let verdict = if is_grave { context.grading.verdict(dip.share()).max(Verdict::Fair) } else { Verdict::Fair };
        // A turn that lies mostly in a dip has no second at the full rate.
        let usual = unsteady
            .dips
            .iter()
            .filter(|other| other.ends == dip.ends || is_named)
            .map(|dip| dip.usual)
            .fold(0.0, f32::max);
        let figures = Figures { observed: dip.rate.into(), expected: usual.into(), unit: soak.unit() };
        out.report(verdict, subject, remedy)
            .observed(describe(soak, unsteady, &episodes))
            .expected(format!("a steady {}", show(soak, usual)))
            .why(format!(
                "{} of its own rate; {why}",
                percent(if usual > 0.0 { figures.observed / figures.expected } else { 0.0 })
            ))
            .figures_in(Some(figures))
            .when(Some(When {
                first: episodes[0][0],
                last: episodes[episodes.len() - 1][1],
                count: episodes.len() as u64,
            }))
            .category(soak.category)
            .shown_if(is_named && has_changed_midway);
    }
    if !case.starved.is_empty() {
        let starved = nodes(&mut case.starved.iter().flat_map(|dip| dip.ends.clone()));
        out.report(Verdict::Unknown, Subject::default(), &CORES)
            .observed(format!("{} on {starved}, while the test was short of CPU", counted(case.starved.len(), "dip")))
            .expected("a steady rate")
            .why("such a dip says nothing of the network, and could hide one that does")
            .category(soak.category);
    }
    if case.slow_turns > 0 {
        out.note(format!(
            "in the soak, a path was slow for a whole turn {}, as through a shared uplink; `--model fullmesh` tests every path",
            counted(case.slow_turns, "time")
        ));
    }
    if soak.dips_left_out > 0 {
        out.note(format!("the soak had {} more than are kept", counted(soak.dips_left_out as usize, "dip")));
    }
    for track in soak.tracks.iter().filter(|track| track.seconds > 0) {
        out.pass(&track.place).category(soak.category);
    }
}

fn show(soak: &Soak, figure: f32) -> String {
    if soak.unit() == Unit::FlopsPerSecond { flops_text(figure.into()) } else { BitRate(figure.into()).to_string() }
}

fn describe(soak: &Soak, unsteady: &Unsteady, episodes: &[[Timestamp; 2]]) -> String {
    const MOST_LISTED: usize = 4;
    let one = |[start, end]: &[Timestamp; 2]| {
        format!("{} for {}", start.strftime("%T"), span_text(seconds_between(*start, *end)))
    };
    let mut times: Vec<String> = episodes.iter().take(MOST_LISTED).map(one).collect();
    times.extend((episodes.len() > MOST_LISTED).then(|| format!("and {} more", episodes.len() - MOST_LISTED)));
    let failure = unsteady.dips.iter().find_map(|dip| dip.failure.as_ref());
    format!(
        "{} for {} of {}, at (UTC) {}{}",
        show(soak, unsteady.typical().rate),
        span_text(unsteady.duration()),
        span_text(Seconds(soak.seconds.into())),
        times.join(", "),
        failure.map(|failure| format!("; a test failed: {}", failure.detail)).unwrap_or_default()
    )
}

/// The best of a path's tests counts for its speed, so a node that has recovered is otherwise cleared.
fn check_rounds(out: &mut Assessor, rail: &RailBandwidth) {
    let blame = &rail.blame;
    let lasting: BTreeSet<(usize, usize)> =
        blame.all_slow_pairs().filter(|pair| pair.times_measured > 1).map(|pair| ends(pair.from, pair.to)).collect();
    let is_dip = |flow: &&Flow| {
        rail.share(flow) < DEEP_SHARE * blame.reference
            && !rail.is_cpu_limited(flow)
            && [flow.from, flow.to].iter().all(|end| blame.accused(*end).is_none())
            && !lasting.contains(&ends(flow.from, flow.to))
    };
    let dips: Vec<&Flow> = rail.flows.iter().filter(is_dip).collect();
    let pairs: BTreeSet<(u32, [usize; 2])> =
        dips.iter().map(|flow| (flow.round, ends(flow.from, flow.to).into())).collect();
    if blame.boundary.is_some() {
        return;
    }
    for member in common_ends(rail.rail.members.len(), pairs.iter().map(|(_, ends)| &ends[..]).collect()) {
        let own: Vec<&Flow> = dips.iter().copied().filter(|flow| flow.from == member || flow.to == member).collect();
        let partners: BTreeSet<usize> = own.iter().map(|flow| flow.from + flow.to - member).collect();
        // Among many members, two dips fall on one of them by chance.
        if rail.rail.members.len() >= LEAST_PEERS && partners.len() < blame.repeats_needed.max(3) {
            continue;
        }
        let Some(slowest) = own.iter().min_by(|a, b| a.rate.total_cmp(&b.rate)) else { continue };
        let usual = blame.reference * slowest.rate / rail.share(slowest);
        out.report(Verdict::Fair, &rail.rail.members[member], &SOAK)
            .observed(format!("{} in some tests, and full speed in others", BitRate(slowest.rate)))
            .expected(format!("a steady {}", BitRate(usual)))
            .why(format!("it was slow with {}, which were fast with others", node_list(&rail.rail, &partners)))
            .figures(BitRate(slowest.rate), BitRate(usual))
            .when(rail.when(own.iter().copied()))
            .with("nodes", node_list(&rail.rail, partners.iter().take(3).chain([&member])))
            .suspected();
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let each_minute = |second: u32| second % 60 >= 50;
    let share = |is_slow: bool| if is_slow { 0.2 } else { 1.0 };
    let stalls_of_n0 = |ends: [usize; 2], second: u32| ends.contains(&0) && [3, 33, 48].contains(&second);
    let recovered = |is_slow: fn(usize, usize) -> bool| {
        cluster(6).measure(|from, to| if is_slow(from, to) { 40.0 } else { 196.0 }).measure(|_, _| 196.0).done()
    };
    Examples {
        fires: vec![
            ("bad n2 mlx5_0", cluster(4).soak(|ends, second| share(ends.contains(&2) && each_minute(second))).done()),
            ("bad n2 mlx5_0", cluster(5).soak(|ends, second| share(ends[0] == 2 && second > 70)).done()),
            (
                "bad n2 mlx5_0",
                cluster(4)
                    .soak(|ends, second| {
                        if stalls_of_n0(ends, second) { 0.6 } else { share(ends.contains(&2) && each_minute(second)) }
                    })
                    .done(),
            ),
            ("bad? n0 mlx5_0 n1", cluster(2).soak(|_, second| share(each_minute(second))).done()),
            ("fair? mlx5_0", cluster(6).soak(|_, second| share((50..60).contains(&second))).done()),
            ("bad? mlx5_0", cluster(6).soak(|_, second| share(each_minute(second))).done()),
            ("bad? mlx5_0", cluster(6).soak(|_, second| share(second >= 15)).done()),
            ("unknown mlx5_0", cluster(6).soak(|_, _| 0.2).measure(|_, _| 196.0).measure(|_, _| 196.0).done()),
            (
                "fair n2 mlx5_0",
                cluster(4).soak(|ends, second| if ends.contains(&2) && second >= 15 { 0.72 } else { 1.0 }).done(),
            ),
            ("fair? n2 mlx5_0", recovered(|from, to| from == 2 && to < 2)),
        ],
        quiet: vec![
            cluster(4).soak(|_, second| share(second == 33)).done(),
            cluster(4).soak(|ends, _| share(ends.contains(&2))).done(),
            cluster(8).soak(|ends, _| if ends[0] / 4 == ends[1] / 4 { 1.0 } else { 0.5 }).done(),
            recovered(|from, to| from + to == 1),
        ],
    }
}
