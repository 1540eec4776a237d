use std::collections::BTreeSet;

use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "nothing-to-judge",
    title: "nothing to grade in this input",
    explanation: "No rule could grade anything in the input: it is empty, only prose, a bare list of devices, or \
        output that shows neither a fault nor a result. Settings that only tune do not count. If the text \
        says that something is slow, it takes a result to answer that. No evidence is never good. The next \
        step depends on what the text is about.",
    remedies: &[HARMLESS, MPI, NCCL, MEASURE],
    source: "It has no threshold.",
    kind: Kind::Unanswered,
    checks: "",
    caused_by: &[],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const HARMLESS: Remedy = Remedy {
    when: "Its messages are harmless",
    action: "These messages need no action. If something fails or is slow all the same, explain the whole log.",
};
const MPI: Remedy = Remedy {
    when: "It is about MPI",
    action: "Put `railcheck profile --` in front of the job's command, to see its transport and where its time \
        goes. `railcheck trial --suggest --` there tries the library's usual suspects, and `--variant` adds \
        another library's folder. Or explain the output of `osu_latency` and `osu_bw` on two nodes, with \
        that of `ibstat`.",
};
const NCCL: Remedy = Remedy {
    when: "It is about NCCL",
    action: "Run `all_reduce_perf -b 8 -e 8G -f 2` with `NCCL_DEBUG=INFO`, and explain its output with that of \
        `ibstat`.",
};
const MEASURE: Remedy = Remedy {
    when: "Anything else",
    action: "Measure with `railcheck diagnose`, with `--nodes` naming two or more nodes; or run `ib_write_bw` \
        between two nodes, and explain its output with that of `ibstat`.",
};

const READABLE: &str = "output of perftest, OSU, Intel MPI Benchmarks, nccl-tests, rccl-tests, STREAM, iperf, qperf, gdsio, \
    ucx_perftest, nvbandwidth, p2pBandwidthLatencyTest, TransferBench, dcgmi diag, rdma, show_gids, mlnx_qos, \
    ibstat, ibstatus, ibv_devinfo, lspci -vv, ulimit -a, nvidia-smi, amd-smi, rocm-smi, ethtool, mlxconfig, mlxlink, gdscheck, \
    ucx_info, mpiP, IPM, ibnetdiscover, iblinkinfo, ibqueryerrors, ibcheckerrors, perfquery, sminfo or ibdiagnet; \
    cufile.json; a table of from,to,value; an MPI, NCCL, cuFile or kernel log; or a bundle";

fn check(context: &Context, out: &mut Assessor) {
    let evidence = context.evidence;
    if evidence.purpose != Purpose::Explain || out.earlier_findings().next().is_some() {
        return;
    }

    // The hardware of `--here` is not what was asked about.
    let has_graded_state =
        out.earlier().any(|other| matches!(other.rule.kind, Kind::Fault | Kind::Job) && other.has_passes())
            && !evidence.read.is_empty();
    let has_graded_result = context.tables.iter().any(|graded| graded.rate.is_some() || graded.time.is_some())
        || !context.comparing.twins.is_empty()
        || out.earlier().any(|other| {
            [results::bandwidth_low::RULE.id, results::latency_high::RULE.id, gpu::gpu_copy_slow::RULE.id]
                .contains(&other.rule.id)
                && other.has_passes()
        });
    let is_about_speed = context.mentions(Topic::Slowness) || !evidence.observations.is_empty();
    if has_graded_result || (has_graded_state && !is_about_speed) {
        return;
    }
    if !is_about_speed && !context.messages.is_empty() {
        out.report(Verdict::Unknown, Subject::default(), &HARMLESS)
            .observed("only harmless messages, which the notes explain")
            .expected("a measurement, or the state of a port or a link")
            .why("they show no fault, and nothing here shows that all is well");
        return;
    }
    let remedy = if context.mentions(Topic::Nccl) || !evidence.nccl.is_empty() {
        &NCCL
    } else if context.mentions(Topic::Mpi) || context.mentions(Topic::Mvapich) || evidence.mpi.is_some() {
        &MPI
    } else {
        &MEASURE
    };
    let tools: BTreeSet<&str> = evidence.read.iter().map(|read| read.tool.as_str()).collect();
    let tools = tools.into_iter().collect::<Vec<&str>>().join(" and ");
    let (observed, expected) = if tools.is_empty() {
        ("no output that railcheck can read".to_owned(), READABLE)
    } else if is_about_speed {
        (
            format!("{tools}, with no fault, and no result that can be graded"),
            "a measurement and its hardware, since the question is about speed",
        )
    } else {
        (format!("{tools}, with no fault and no result in it"), "a measurement, or the state of a port or a link")
    };
    out.report(Verdict::Unknown, Subject::default(), remedy)
        .observed(observed)
        .expected(expected)
        .why("without figures nothing can be called good or bad");
}

#[cfg(test)]
fn examples() -> Examples {
    pastes(
        [
            ("unknown", ""),
            ("unknown", "MVAPICH2 got slower."),
            ("unknown", "GPU 0: NVIDIA H100 (UUID: GPU-1)"),
            ("unknown", "[ 1.000000] eth0: link up"),
        ],
        [&osu_latency(1.2)],
    )
}
