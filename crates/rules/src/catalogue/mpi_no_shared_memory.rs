use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "mpi-no-shared-memory",
    title: "ranks on one node do not use shared memory",
    explanation: "Two ranks on one node take over 3 us for a small message, so they talk through a network stack or an \
        adapter.",
    remedies: &[TRANSPORT],
    source: "Shared memory takes well under 1 us in published OSU results.",
    rung: Rung::Latency,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const TRANSPORT: Remedy = Remedy {
    when: "Always",
    action: "See which transport the library picks inside a node (`UCX_LOG_LEVEL=info`, `FI_LOG_LEVEL=info`), and \
        allow the shared-memory one: `sm` in UCX_TLS, `vader` or `sm` among Open MPI's btl, or libfabric's \
        `shm`.",
};

fn check(context: &Context, out: &mut Output) {
    context.report_tables(out, Fault::NoSharedMemory, |_| &TRANSPORT);
}

#[cfg(test)]
fn examples() -> Examples {
    let local = |micros| format!("Both ranks are on the same node.\n{}", osu_latency(micros));
    pastes([("bad?", &local(12.0))], [&local(0.3), &osu_latency(12.0)])
}
