use std::collections::BTreeMap;

use crate::analysis::ceiling::LatencyLimit;
use crate::analysis::culprits::Culprit;
use crate::analysis::hardware::assume;
use crate::analysis::rails::{PairTable, on_rail};
use crate::analysis::starvation::STARVED_WAIT;
use crate::analysis::tables::TimeStanding;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::probes::probe_culprits;
use crate::catalogue::shared::tables::{report_table, times};
use crate::rule::Draft;

pub(crate) const RULE: Rule = Rule {
    id: "latency-high",
    title: "latency is high",
    explanation: "An adapter's best median latency is over the limit for its kind, one way: 5 us for InfiniBand, 10 us \
        for RoCE, and 1 ms through the kernel (TCP, Soft-RoCE). That is fair, and bad from three times the \
        limit on RDMA hardware. An adapter at three times its peers' median is fair too, and so is one pair \
        at that and over the limit. Messages over 256 bytes are not graded. Pasted results have two more \
        limits: 30 us for EFA and for qperf's RDMA tests, and for a GPU collective 100 us plus a little for \
        each rank. A test that had no core for 10% of its time or more can pass, but not fail. In `watch --probe`, a \
        round trip that stays 5 ms over its usual time for 8 s is fair, unless the nodes' own traffic fills their links.",
    remedies: &[POWER, PATH, RANKS, QUEUE],
    source: "Public perftest logs show 1 to 2 us on InfiniBand, and each switch adds a little; sichek allows 10 \
        us. The limit for collectives is a rule of thumb.",
    kind: Kind::Slowness,
    checks: "latency",
    caused_by: &[
        &host::cpu_binding::RULE,
        &host::cpu_governor::RULE,
        &mpi::mpi_on_tcp::RULE,
        &nccl::nccl_on_sockets::RULE,
    ],
    reproduce: "",
    category: Category::Latency,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const POWER: Remedy = Remedy {
    when: "A raw link",
    action: "Check the CPU governor and deep C-states (`cpupower idle-info`), interrupt coalescing (`ethtool \
        -c`), and whether other work shares the cores or the link.",
};
const QUEUE: Remedy = Remedy {
    when: "The probes of a watch are held up",
    action: "Look for a full link or a storm of pause frames between {from} and {to}, in the switches' counters.",
};
const RANKS: Remedy = Remedy {
    when: "A pasted MPI or NCCL result",
    action: "See which transport the library chose (`NCCL_DEBUG=INFO`, `UCX_LOG_LEVEL=info`), and give each rank \
        cores of its own: under Slurm, `--cpus-per-task` and `--cpu-bind=none`.",
};

const PATH: Remedy = Remedy {
    when: "One pair",
    action: "Test the two alone[[: `railcheck test latency{target=nodes}{options}`]]. If it stays high, look for \
        other traffic on the route between them.",
};

const FACTOR: f64 = 3.0;
/// The worst ones; a congested uplink would give thousands.
const MOST_PAIRS: usize = 16;

fn check_probes(context: &Context, out: &mut Assessor) {
    for Culprit { subject, sample: (from, to, fault), reasoning, .. } in probe_culprits(context, PathTrouble::Delay) {
        let [observed, usual] = [fault.observed, fault.usual].map(Seconds);
        out.report(Verdict::Fair, subject, &QUEUE)
            .observed(format!("a round trip of {observed} between {} and {}", from.node, to.node))
            .expected(format!("about {usual}, as usual"))
            .why(format!("{reasoning}; the hosts' own delay is not part of it"))
            .figures(observed, usual)
            .with("from", &from.node)
            .with("to", &to.node);
    }
}

fn check(context: &Context, out: &mut Assessor) {
    check_probes(context, out);
    check_tables(context, out);
    for rail in &context.evidence.rails {
        check_rail(out, rail, LatencyLimit::of_rail(context.evidence, rail), context.links());
    }
    for table in context.pair_tables.iter().filter(|table| table.rows[0].metric == Metric::Latency) {
        check_pair_table(context, out, table);
    }
}

fn check_tables(context: &Context, out: &mut Assessor) {
    for (graded, grade) in times(context) {
        let TimeStanding::Against(limit) = grade.standing else { continue };
        let observed = graded.describe_time(grade);
        if grade.time <= limit.time {
            let text = format!(
                "{}: {observed} is under the {} allowed for {}",
                graded.table.name_and_origin(),
                limit.time,
                limit.name
            );
            out.pass_with(graded.table.subject(), text).assuming(&grade.assumptions);
            continue;
        }
        let suspects = if graded.is_collective() {
            "; starved or shared CPU cores are the usual cause, and sockets the next"
        } else {
            ""
        };
        let remedy = if graded.table.protocol.is_some() { &POWER } else { &RANKS };
        report_table(out, limit.verdict(grade.time), graded, remedy, observed)
            .expected(format!("under {} for {}", limit.time, limit.name))
            .why(format!("{} times the limit{suspects}", three_digits(grade.time.0 / limit.time.0)))
            .figures(grade.time, limit.time)
            .assuming(&grade.assumptions)
            .shown_if(!graded.is_collective());
    }
}

/// `slow-node` holds its pairs against each other, and this the usual pair against the network's limit.
fn check_pair_table(context: &Context, out: &mut Assessor, table: &PairTable) {
    let Some(usual) = stats::median(table.rows.iter().filter_map(|row| Some(row.seconds()?.0))).map(Seconds) else {
        return;
    };
    let mut assumptions = Vec::new();
    let limit = if usual <= LatencyLimit::INFINIBAND.time {
        Some(LatencyLimit::INFINIBAND)
    } else {
        assume(&mut assumptions, "network", &context.hardware.network).map(LatencyLimit::from)
    };
    match limit {
        Some(limit) if usual <= limit.time => {
            out.pass_with(
                Subject::default(),
                format!("the median pair takes {usual}, under the {} allowed for {}", limit.time, limit.name),
            )
            .assuming(&assumptions);
        }
        Some(limit) => {
            out.report(limit.verdict(usual), Subject::default(), &POWER)
                .observed(format!("the median pair takes {usual}"))
                .expected(format!("under {} for {}", limit.time, limit.name))
                .why("that is too slow for small messages, but the table does not give their size")
                .figures(usual, limit.time)
                .seen_in(&table.rows[0])
                .assuming(&assumptions)
                .suspected();
        }
        None => out.not_assessed(Subject::default(), "nothing says what kind of network it is"),
    }
}

fn check_rail<'a>(
    out: &mut Assessor,
    rail: &Rail,
    limit: LatencyLimit,
    tests: impl Iterator<Item = OnPath<'a>> + Clone,
) {
    let times = || {
        on_rail(rail, tests.clone())
            .filter_map(|(from, to, test)| Some((from, to, LatencyLimit::one_way(&test)?.0, test)))
    };
    let is_starved = |seconds: f64, test: OnPath| seconds > limit.time.0 / 10.0 && test.cpu_wait() >= STARVED_WAIT;
    // For each member, its best test.
    let mut best: BTreeMap<usize, (f64, OnPath)> = BTreeMap::new();
    for (from, to, seconds, test) in times() {
        for member in [from, to] {
            if best.get(&member).is_none_or(|(known, _)| seconds < *known) {
                best.insert(member, (seconds, test));
            }
        }
    }
    let Some(usual) = stats::median(best.values().map(|(seconds, _)| *seconds)) else { return };
    // A tenth of the limit keeps the scheduler's jitter on fast paths from counting.
    let is_high = |seconds: f64| seconds > FACTOR * usual + limit.time.0 / 10.0;
    let as_peers = format!("about {}, as its peers have", Seconds(usual));
    let under_limit = format!("under {} for {}", limit.time, limit.name);
    let unstarved = || best.values().filter(|(seconds, test)| !is_starved(*seconds, *test));
    let is_rail_slow =
        usual > limit.time.0 && 2 * unstarved().filter(|(seconds, _)| *seconds > limit.time.0).count() > best.len();
    if is_rail_slow {
        report(out, rail_subject(rail), limit, usual, limit.time.0, &under_limit);
    }
    for (member, &(seconds, test)) in &best {
        let subject = Subject::from(&rail.members[*member]);
        if seconds <= limit.time.0 && (!is_high(seconds) || is_starved(seconds, test)) {
            out.pass(subject);
        } else if is_starved(seconds, test) {
            out.not_assessed(subject, "it waited for a core");
        } else if is_high(seconds) {
            report(out, subject, limit, seconds, usual, &as_peers).seen_in(&test);
        } else if !is_rail_slow {
            report(out, subject, limit, seconds, limit.time.0, &under_limit).seen_in(&test);
        }
    }
    // More switches between two nodes take more time, so a pair must be over the limit too.
    let stands_out = |&(from, to, seconds, test): &(usize, usize, f64, OnPath)| {
        seconds > limit.time.0
            && is_high(seconds)
            && !is_high(best[&from].0.max(best[&to].0))
            && !is_starved(seconds, test)
    };
    let mut pairs: Vec<(usize, usize, f64, OnPath)> = times().filter(stands_out).collect();
    pairs.sort_by(|a, b| b.2.total_cmp(&a.2));
    for (.., seconds, test) in pairs.iter().take(MOST_PAIRS) {
        out.report(Verdict::Fair, Subject::pair(test.from, test.to), &PATH)
            .observed(format!("{} one way", Seconds(*seconds)))
            .expected(&as_peers)
            .why(format!(
                "both are quick with others; {} of the rail stood out like this",
                counted(pairs.len(), "pair")
            ))
            .figures(Seconds(*seconds), Seconds(usual))
            .with("nodes", hostlist::fold([&test.from.node, &test.to.node]))
            .seen_in(test)
            .suspected();
    }
}

fn report<'a>(
    out: &'a mut Assessor,
    subject: Subject,
    limit: LatencyLimit,
    seconds: f64,
    allowed: f64,
    expected: &str,
) -> &'a mut Draft {
    out.report(limit.verdict(Seconds(seconds)), subject, &POWER)
        .observed(format!("{} one way", Seconds(seconds)))
        .expected(expected)
        .why(format!("the median, with its best partner, is {} times that", three_digits(seconds / allowed)))
        .figures(Seconds(seconds), Seconds(allowed))
}

#[cfg(test)]
fn examples() -> Examples {
    fn timed(cluster: Cluster, micros: fn(usize, usize) -> f64) -> Evidence {
        let latency = |time| Some(Latency { median: time, p99: time, max: time, samples: 1000 });
        let timed = cluster.read(LinkTest::Latency, |from, to| Reading {
            latency: latency(Seconds::micros(micros(from, to))),
            ..Reading::default()
        });
        timed.size(Bytes(8)).done()
    }
    Examples {
        fires: vec![
            (
                "fair n0 mlx5_0 n1 both",
                crate::catalogue::shared::probes::watched_paths(PathTrouble::Delay, |from, to| from + to == 1),
            ),
            ("bad mlx5_0", timed(cluster(3), |_, _| 20.0)),
            ("fair? n0 mlx5_0 n1", timed(cluster(4), |from, to| if (from, to) == (0, 1) { 9.0 } else { 1.2 })),
            ("fair n3 mlx5_0", timed(cluster(4), |from, to| if from == 3 || to == 3 { 6.0 } else { 1.2 })),
        ],
        quiet: vec![
            timed(cluster(3), |_, _| 1.6),
            timed(cluster(3).tcp(), |from, _| if from == 0 { 60.0 } else { 15.0 }),
        ],
    }
}
