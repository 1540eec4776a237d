use crate::analysis::ceiling::LatencyLimit;
use crate::analysis::collective::Ungraded;
use crate::analysis::copies::{self, CopyStanding};
use crate::analysis::platforms::gigabytes;
use crate::analysis::tables::{GradedTable, RateStanding};
use crate::analysis::{curve, transfers};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::collectives::report_ungraded;
use crate::catalogue::shared::tables::{rates, report_table};

pub(crate) const RULE: Rule = Rule {
    id: "no-reference",
    title: "nothing to compare the result with",
    explanation: "The result was read, but no expected figure can be derived for it: an MPI collective or profile, \
        STREAM, gdsio, a latency with messages over 256 bytes, a GPU platform without a published figure, or pasted \
        copies that do not fill the best link of their GPUs. \
        It is only listed as not checked if the input's bandwidth passed and the text complains of no \
        slowness, if something else failed, or if the input has a reference for it. A collective that only \
        fills the adapters of GB200 or GB300 nodes is unknown, since NVLink may join them.",
    remedies: &[COMPARE, NVLINK, GPU_LINKS, GPU_MODEL],
    source: "It has no threshold.",
    kind: Kind::Ungraded,
    checks: "",
    caused_by: &[&results::result_implausible::RULE, &results::runs_not_comparable::RULE],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const NVLINK: Remedy = Remedy {
    when: "Nodes that NVLink may join",
    action: "Run it again with `NCCL_DEBUG=INFO`, and look for \"MNNVL 1\" in the log. If the nodes share a rack \
        and it is missing, check that nvidia-imex runs on each, and the fabric's state in `nvidia-smi -q`.",
};
const GPU_LINKS: Remedy = Remedy {
    when: "Pasted copies between GPUs",
    action: "Run `railcheck test gpu[[{target=node}]]`, which reads each GPU's links while it copies. [[{if=nvidia}`nvidia-smi \
        topo -m`||`amd-smi topology`]] shows which pairs cross a CPU.",
};
const GPU_MODEL: Remedy = Remedy {
    when: "Pasted copies that name no GPU",
    action: "Add the output of [[{if=nvidia}`nvidia-smi -L`||`amd-smi static --asic`]], which names the model; or run \
        `railcheck test gpu[[{target=node}]]`.",
};
const COMPARE: Remedy = Remedy {
    when: "Always",
    action: "Run the same test on a system that is known to be healthy, and give both outputs to `railcheck \
        compare`, the healthy one first.",
};

fn check(context: &Context, out: &mut Assessor) {
    check_collectives(context, out);
    check_transfers(context, out);
    check_pasted_copies(context, out);
    check_tables(context, out);
    let smallest = context.evidence.observations.links_of(Metric::Latency).filter_map(|test| test.size).min();
    if let Some(size) = smallest.filter(|size| *size > LatencyLimit::LARGEST_MESSAGE) {
        out.report(Verdict::Unknown, Subject::default(), &COMPARE)
            .observed(format!("latency with messages of {size}"))
            .expected(format!("messages of at most {}", LatencyLimit::LARGEST_MESSAGE))
            .why("the time of a larger message depends on the link's rate too")
            .category(Category::Latency);
    }
    let pasted = context
        .evidence
        .mpi
        .as_deref()
        .filter(|_| context.evidence.purpose == Purpose::Explain && !is_beside_the_point(context, out));
    if let Some((job, time)) = pasted.and_then(|job| Some((job, job.time.filter(|time| time.wall.0 > 0.0)?))) {
        out.report(Verdict::Unknown, Subject::default(), &COMPARE)
            .observed(format!("a profile with {} of its time in MPI", percent(time.in_mpi.0 / time.wall.0)))
            .expected("another profile of the same job")
            .why("how much a job should spend in MPI depends on the job")
            .origin(&job.origin);
    }
}

/// Whether the input has an answer without the results that can't be graded.
fn is_beside_the_point(context: &Context, out: &Assessor) -> bool {
    let bandwidth_passed =
        out.earlier().any(|other| other.rule.id == results::bandwidth_low::RULE.id && other.has_passes());
    out.earlier_findings().any(|finding| finding.verdict >= Verdict::Unknown)
        || out.earlier().any(|other| other.rule.kind == Kind::Slowness && !other.findings.is_empty())
        || (bandwidth_passed && !context.mentions(Topic::Slowness))
        || context.comparing.twins.iter().any(|twins| twins.ordered)
}

fn check_collectives(context: &Context, out: &mut Assessor) {
    let Some(whole) = context.collectives.as_ref().map(|case| case.whole()) else { return };
    let platform = whole
        .launch
        .job
        .gpu
        .as_ref()
        .map_or("shared memory".to_owned(), |gpu| format!("{} x {gpu}", whole.launch.ranks()));
    report_ungraded(
        context,
        out,
        Ungraded::OneRank,
        &COMPARE,
        "two ranks or more",
        "one rank sends nothing; its results were right",
    );
    report_ungraded(
        context,
        out,
        Ungraded::UnknownPlatform,
        &COMPARE,
        "a figure from an identical node",
        &format!("no figure is known for {platform}"),
    );
    if !whole.is_faulty() && whole.operations.iter().all(|reached| reached.step.operation.is_uneven()) {
        out.note("the uneven forms are verified and timed, but have no expected figure");
    }
}

fn check_transfers(context: &Context, out: &mut Assessor) {
    let copies = context.measured(transfers::COPIES).filter(|copy| !transfers::is_staged_peer_copy(copy));
    for copy in copies.filter(|copy| transfers::copy_limit(context.evidence, copy).is_none()) {
        out.report(Verdict::Unknown, node_subject(&copy.subject.start().node), &COMPARE)
            .observed(transfers::describe(copy))
            .expected("a link rate to grade it by")
            .why(format!(
                "it needs the GPU's PCIe link from NVML, and copies of {} or more",
                transfers::SMALLEST_GRADED
            ))
            .seen_in(copy);
    }
    for group in transfers::memory_peers(context.evidence).values() {
        if let [alone] = group[..] {
            out.report(Verdict::Unknown, transfers::subject(alone), &COMPARE)
                .observed(transfers::describe(alone))
                .expected("a NUMA node with the same CPU to compare it with")
                .why("the memory's own rate can't be read without root")
                .seen_in(alone);
        }
    }
}

fn check_pasted_copies(context: &Context, out: &mut Assessor) {
    for standing in &context.copies {
        if let CopyStanding::Incomplete(copy, missing) = standing {
            out.report(Verdict::Unknown, Subject { device: None, ..copies::subject(copy.from) }, &GPU_LINKS)
                .observed(format!("no peer access on {} between the GPUs", counted(*missing, "path")))
                .expected("a direct copy between each two")
                .why("GPUs of this model are joined by NVLink or XGMI")
                .seen_in(copy);
        }
        let CopyStanding::Unproven(slowest, best) = standing else { continue };
        let why = best.as_ref().map_or("the links of this GPU model are not known".to_owned(), |best| {
            let share = percent(copies::rate(*slowest) / best.rate);
            format!(
                "that is {share} of its model's best link ({}); the slot or the topology may allow no more",
                best.sum
            )
        });
        let remedy = if slowest.conditions.job.gpu.is_none() && best.is_none() { &GPU_MODEL } else { &GPU_LINKS };
        out.report(Verdict::Unknown, Subject { device: None, ..copies::subject(slowest.from) }, remedy)
            .observed(copies::describe(*slowest))
            .expected("the links that the copies took")
            .why(why)
            .seen_in(slowest);
    }
}

fn check_tables(context: &Context, out: &mut Assessor) {
    for (graded, grade) in rates(context) {
        if let RateStanding::AdaptersInPlaceOfNvlink(limit) = &grade.standing {
            report_table(out, Verdict::Unknown, graded, &NVLINK, graded.describe_rate(grade))
                .expected("several times that, if the nodes share an NVLink domain")
                .why(format!("that is what the adapters carry ({}), which is right only between racks", limit.sum))
                .assuming(&grade.assumptions);
        }
    }
    let is_only_listed = is_beside_the_point(context, out);
    for graded in &context.tables {
        let Some((observed, expected, why)) = lack(graded) else { continue };
        if is_only_listed {
            out.skip(Skipped::new(
                graded.table.name(),
                "no expected figure can be derived; `railcheck compare` holds it against another run",
            ));
        } else {
            report_table(out, Verdict::Unknown, graded, &COMPARE, observed).expected(expected).why(why);
        }
    }
}

/// What a table shows, what it lacks to be graded, and why; None if it has a grade.
fn lack(graded: &GradedTable) -> Option<(String, &'static str, String)> {
    let table = &graded.table;
    let Some(grade) = &graded.rate else {
        let last = table.rows.last().filter(|_| graded.time.is_none())?;
        let time = last.seconds.unwrap_or_default().to_string()
            + &last.bytes.map(|size| format!(" at {size}")).unwrap_or_default();
        let rate = curve::plateau(&table.rows);
        let (figure, why) = match table.metric() {
            Metric::Latency => (None, "latency is graded only for messages of up to 256 bytes in host memory"),
            Metric::Memory => (
                rate.map(gigabytes),
                "memory bandwidth depends on the number and speed of the channels, and on the threads",
            ),
            Metric::Storage => {
                (rate.map(gigabytes), "storage bandwidth depends on the drives, the file system and the threads")
            }
            _ => (
                rate.map(|rate| rate.to_string()),
                "this test's figures depend on the library, the ranks and their places",
            ),
        };
        return Some((figure.unwrap_or(time), "a figure from an identical system", why.to_owned()));
    };
    let observed = graded.describe_rate(grade);
    match grade.standing {
        RateStanding::Datagrams(lost) if lost <= f64::from(paths::packet_loss::MOST_LOST) => Some((
            format!("{observed}, with under 1% lost"),
            "a TCP test",
            "UDP sends at the rate it is told, so this does not show what the link can carry".to_owned(),
        )),
        RateStanding::UnknownPlatform => {
            let ranks = counted(graded.hardware.rank_count().unwrap_or(0) as usize, "rank");
            let gpu = graded.hardware.gpu.as_ref().map_or("an unnamed GPU", |gpu| &gpu.value);
            Some((
                observed,
                "a figure from an identical system",
                format!(
                    "collectives never reach the rate of NVLink or PCIe, and no figure is known for {ranks} of {gpu}"
                ),
            ))
        }
        RateStanding::UnknownPlacement => Some((
            observed,
            "a figure from an identical job",
            "its bus bandwidth depends on which ranks share a node".to_owned(),
        )),
        _ => None,
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let triad = "Triad: 20000.0 0.1000 0.1000 0.1000\n";
    let ipm = "##IPMv2.0.6####\n# stop : Tue  wallclock : 10.00\n# mpi_tasks : 8 on 2 nodes   %comm : 30.00\n";
    let rack = |gigabytes: u32| {
        let ranks: String =
            (0..8).map(|rank| format!("#  Rank {rank} Pid 1 on n{} device 0 [0x1] NVIDIA GB200\n", rank / 4)).collect();
        let algorithm = f64::from(gigabytes) / 1.75;
        let row = format!(
            "8589934592 2147483648 float sum -1 {:.1} {algorithm:.2} {gigabytes}.00 0\n",
            8_589_934.592 / algorithm
        );
        Evidence {
            stated: Hardware { link: "400G".parse().ok(), nics: Some(4), ..Hardware::default() },
            ..pasted(&format!("# Collective test starting: all_reduce_perf\n{ranks}{row}"))
        }
    };
    let mut examples = pastes([("unknown", triad), ("unknown", ipm), ("unknown", &(osu_latency(1.2) + triad))], []);
    examples.fires.extend([("unknown", rack(190)), ("unknown", pasted(&nvbandwidth("L40S", 2, |_, _| 12.0)))]);
    let one_way = nvbandwidth("H200", 2, |from, _| 390.0 + from as f64).replace("391.00", "N/A");
    examples.fires.push(("unknown", pasted(&one_way)));
    examples.quiet.extend([rack(830), on_link("100G", &(osu_bandwidth(12_200) + triad))]);
    examples
}
