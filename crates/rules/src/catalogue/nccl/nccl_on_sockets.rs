use crate::analysis::hardware::assume;
use crate::analysis::table::Table;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "nccl-on-sockets",
    title: "NCCL uses TCP sockets",
    explanation: "NCCL sends between nodes over TCP. It is bad if anything shows that the node has RDMA, and unknown \
        otherwise. A job inside one node, a network plugin, and the socket that NCCL always uses to start up \
        are not faults.",
    remedies: &[VERBS],
    source: "NCCL's debug log: \"Using network\", \"NET/Socket\" and \"via NET/\".",
    kind: Kind::Fault,
    checks: "NCCL's network",
    caused_by: &[&link::port_down::RULE, &host::memlock_limited::RULE],
    reproduce: "",
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const VERBS: Remedy = Remedy {
    when: "Always",
    action: "{if=cabled}Inside the job, check that `ibv_devinfo` lists the adapters. {if=cabled}A container needs libibverbs, its \
        providers and /dev/infiniband; and NCCL_IB_DISABLE must not be 1. {if=efa}NCCL needs the aws-ofi-nccl plugin: put the \
        folder of its libnccl-net.so into LD_LIBRARY_PATH, and check inside the job that `fi_info -p efa` lists the devices.",
};

fn check(context: &Context, out: &mut Assessor) {
    let hardware = &context.hardware;
    for log in &context.evidence.nccl {
        let Some((network, origin)) = &log.network else { continue };
        if network != "Socket" {
            // Choosing a network is not yet using it.
            if log.direct_channels + log.staged_channels > 0 {
                out.pass(node_subject(&log.node));
            }
            continue;
        }
        let is_its_own_test = |table: &Table| {
            table.origin().is_some_and(|own| own.file == origin.file)
                && table.job.hosts.len() == 1
                && log.node.as_ref().is_none_or(|node| table.job.hosts.contains(node))
        };
        if log.node_count.or(hardware.node_count()) == Some(1)
            || context.tables.iter().any(|graded| is_its_own_test(&graded.table))
        {
            out.note("NCCL's network is sockets, which is harmless here: the job stays inside one node");
            continue;
        }
        let over_infiniband = log.socket_interfaces.iter().any(|name| name.starts_with("ib"));
        let mut assumptions = Vec::new();
        let has_rdma = !over_infiniband && assume(&mut assumptions, "network", &hardware.network).is_some();
        let (verdict, why) = match (over_infiniband, has_rdma) {
            (true, _) => (Verdict::Bad, "the sockets run over an InfiniBand interface, so RDMA is there but unused"),
            (_, true) => (Verdict::Bad, "the cluster has RDMA, which is several times faster"),
            _ => (
                Verdict::Unknown,
                "that is right if the nodes have no RDMA adapter, and several times too slow if they have",
            ),
        };
        let over = Some(hostlist::fold(&log.socket_interfaces))
            .filter(|names| !names.is_empty())
            .map(|names| format!(" over {names}"));
        let cause = log.verbs_problem.as_ref().map(|problem| format!(", after \"{problem}\""));
        out.report(verdict, node_subject(&log.node), &VERBS)
            .observed(format!("network Socket{}{}", over.unwrap_or_default(), cause.unwrap_or_default()))
            .expected("network IB, or a vendor's plugin")
            .why(why)
            .assuming(&assumptions)
            .origin(origin);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let sockets = |interface| format!("n1:1:2 [0] NCCL INFO NET/Socket : Using [0]{interface}:10.0.0.1<0>\n");
    let alone = sockets("ib0") + "n1:1:2 [0] NCCL INFO comm 0x1 rank 0 nRanks 8 nNodes 1 localRanks 8";
    let plugin = sockets("eth0") + "n1:1:2 [0] NCCL INFO Using network AWS Libfabric";
    let on_efa = sockets("ens32") + "$ rdma link\nlink rdmap79s0/1 state ACTIVE physical_state LINK_UP\n";
    pastes([("bad n1", &sockets("ib0")), ("bad n1", &on_efa), ("unknown n1", &sockets("eth0"))], [&alone, &plugin])
}
