use crate::analysis::messages::Meaning;
use crate::catalogue::prelude::*;
use crate::rule::{explanation, report_meaning};

pub(crate) const RULE: Rule = Rule {
    id: "test-failed",
    title: "a test or a job failed or did not run",
    explanation: "A test could not be set up, or did not end in time, for a reason that says nothing about the \
        network: a size beyond the device's limits, say, or no free port. In a paste, it is an error that no \
        other rule explains, in a run that gave no result. \
        It is also a test of GPUs, memory or storage that lacks a driver, a library or room, or that fails \
        or hangs. A copy that does so is bad, and suspected.",
    remedies: &[OPTIONS, FIRST, LACK, ON_HOSTS, NO_GPU, AUDIT],
    source: "The error of the call that failed.",
    kind: Kind::Gap,
    checks: "",
    caused_by: &[&results::cpu_frequency_unstable::RULE],
    reproduce: "",
    category: Category::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const AUDIT: Remedy = Remedy {
    when: "A GPU or its library failed",
    action: "Look for the cause in the node's state and kernel log: `railcheck check[[{target=node}]]`.",
};
const LACK: Remedy = Remedy {
    when: "Something that it needs is missing",
    action: "Fix what the message names.[[ `--library-path` names a library that the loader of {node} does not find.]]",
};
const ON_HOSTS: Remedy = Remedy {
    when: "A collective on nodes without GPUs",
    action: "There is no GPU: try the MPI library, which runs in host memory. The command is `railcheck test \
        collective --library mpi{target=nodes}`.",
};
const NO_GPU: Remedy = Remedy {
    when: "Another test that needs a GPU",
    action: "There is no GPU on the PCI bus. If there should be one, `railcheck check{target=nodes}` shows what the \
        kernel has logged.",
};
const OPTIONS: Remedy = Remedy {
    when: "A measurement",
    action: "Fix what the message names on {node}, or try a smaller `--size` or `--qp`.",
};
const FIRST: Remedy = Remedy {
    when: "In a log",
    action: "Look for the first error in the logs of all ranks, and explain them together; `NCCL_DEBUG=INFO` or \
        `UCX_LOG_LEVEL=info` says more. `railcheck diagnose` on the job's nodes shows whether the network is \
        at fault.",
};

fn check(context: &Context, out: &mut Assessor) {
    check_log(context, out);
    let without_gpu = context.evidence.obstacles.iter().filter(|obstacle| obstacle.lacks_gpu);
    let without_gpu = hostlist::fold(without_gpu.filter_map(|obstacle| obstacle.node.as_ref()));
    for Obstacle { node, device, category, is_lack, lacks_gpu, detail } in
        context.evidence.obstacles.iter().filter(|obstacle| obstacle.category != Category::Fabric)
    {
        let is_faulty = device.is_some() && !is_lack;
        let remedy = match (lacks_gpu, is_lack) {
            (true, _) if *category == Category::Collective => &ON_HOSTS,
            (true, _) => &NO_GPU,
            (false, true) => &LACK,
            (false, false) => &AUDIT,
        };
        out.report(
            if is_faulty { Verdict::Bad } else { Verdict::Unknown },
            Subject { node: node.clone(), device: device.clone(), ..Subject::default() },
            remedy,
        )
        .observed(if *lacks_gpu { format!("no GPU ({detail})") } else { detail.clone() })
        .with("nodes", &without_gpu)
        .expected(format!("a {category} test that runs"))
        .why(if is_faulty {
            "a plain copy must not fail or hang; the GPUs after it were not tested"
        } else {
            "what was not measured is not graded"
        })
        .shown_if(!is_faulty)
        .category(*category);
    }
    for (test, failure) in context.failures(Cause::Setup) {
        out.report(Verdict::Unknown, test.failing_ends().0, &OPTIONS)
            .observed(&failure.detail)
            .expected(format!("a {} {} test that runs", test.protocol_title(), test.metric))
            .why("nothing was measured, so this path is not graded")
            .seen_in(&test);
    }
}

/// Messages that follow from another error are a finding only if that one is not known.
fn check_consequences(context: &Context, out: &mut Assessor, has_cause: bool) {
    let all = context.messages.iter().filter(|meaning| meaning.rule == Message::CONSEQUENCE);
    let mut all = all.filter(|meaning| meaning.event.origin.file != "/dev/kmsg").peekable();
    let Some(&first) = all.peek() else { return };
    let was_survived = |meaning: &&Meaning| context.tables.iter().any(|graded| graded.table.outlived(meaning.event));
    // Other fair faults only slow a job.
    let can_end_a_job =
        |meaning: &Meaning| meaning.verdict != Verdict::Fair || meaning.rule == job::host_out_of_memory::RULE.id;
    let is_explained = has_cause || context.messages.iter().any(|meaning| meaning.is_fault() && can_end_a_job(meaning));
    let (text, origin, lines) =
        (&first.event.text, &first.event.origin, all.clone().map(|one| one.event.count).sum::<u64>());
    let others =
        if lines > 1 { format!(", as may {}", counted(lines as usize - 1, "more line")) } else { String::new() };
    match all.find(|meaning| !was_survived(meaning)) {
        Some(_) if is_explained => {
            out.note(format!("\"{text}\" ({origin}) probably follows from the fault above{others}"))
        }
        Some(open) => {
            let why = format!("{}; the error that it follows from is not in this input", explanation(open));
            report_meaning(context, out, &Meaning { verdict: Verdict::Unknown, ..open.clone() }).why(why);
        }
        None => out.note(format!("\"{text}\" ({origin}) did not stop the test")),
    }
}

fn check_log(context: &Context, out: &mut Assessor) {
    // A run may name an entry that this version does not have.
    let is_unexplained = |event: &&Event| {
        let is_lost = |id: String| railcheck_messages::entry(context.evidence.site_messages(), &id).is_none();
        matches!(event.kind, EventKind::Failure | EventKind::NotANumber) || event.entry_id().is_some_and(is_lost)
    };
    let has_cause = context.collectives.as_ref().is_some_and(|case| case.whole().launch.fault().is_some())
        || out
            .earlier_findings()
            .any(|finding| finding.verdict == Verdict::Bad || finding.rule == results::cpu_frequency_unstable::RULE.id);
    check_consequences(context, out, has_cause);
    // Only the test that printed a message can show that it did no harm.
    let was_survived = |event: &&Event| {
        event.kind != EventKind::NotANumber && context.tables.iter().any(|graded| graded.table.outlived(event))
    };
    let (survived, open): (Vec<&Event>, Vec<&Event>) =
        context.evidence.events.iter().filter(is_unexplained).partition(was_survived);
    match (open.first(), survived.first()) {
        (Some(event), _) if has_cause => {
            out.note(format!("\"{}\" ({}) probably follows from the fault above", event.text, event.origin))
        }
        (Some(event), _) => {
            let why = match event.kind {
                EventKind::NotANumber => "the measurement failed; such a figure is never graded",
                _ => "railcheck has no rule for this message",
            };
            out.report_event(Verdict::Unknown, event, &FIRST).expected("a run without errors").why(why);
        }
        (None, Some(event)) => out.note(format!("\"{}\" ({}) did not stop the test", event.text, event.origin)),
        (None, None) if has_cause || context.messages.iter().any(|meaning| meaning.rule != Message::HARMLESS) => {}
        (None, None) => {
            for table in context.tables.iter().map(|graded| &graded.table).filter(|table| table.rows.is_empty()) {
                out.report(Verdict::Unknown, table.subject(), &FIRST)
                    .observed(format!("{} printed no result", table.name()))
                    .expected("a result")
                    .why("it failed or hung, or its output is cut short")
                    .origin(table.origin());
            }
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    failing(Cause::Setup, "unknown n0 mlx5_0")
}
