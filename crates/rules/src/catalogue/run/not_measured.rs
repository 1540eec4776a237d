use rustc_hash::FxHashSet;

use crate::catalogue::prelude::*;
use crate::rule::Assessed;

pub(crate) const RULE: Rule = Rule {
    id: "not-measured",
    title: "nothing could be graded",
    explanation: "What was asked for got no answer: a node or adapter had no partner to be tested with, a named device \
        or interface was not tested, or no rule could assess anything in the areas or the test that were \
        asked for. No evidence is never good.",
    remedies: &[NODES, NO_RDMA, PARTNER, BUDGET, HARDWARE, NAME, LOG],
    source: "The run's own record.",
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

const LOG: Remedy = Remedy {
    when: "No rule could assess it",
    action: "Run it again with `--log railcheck.log`, which says why each rule could not assess.",
};
const NODES: Remedy = Remedy {
    when: "One machine, with no RDMA adapter",
    action: "Name two or more nodes with `--nodes`, to test the network between them.",
};
const NO_RDMA: Remedy = Remedy {
    when: "RDMA was asked for",
    action: "There is no RDMA adapter: test TCP, with `--protocol tcp`. If there should be one, `railcheck \
        check{target=nodes}` shows whether its driver is loaded.",
};
const PARTNER: Remedy = Remedy {
    when: "No partner was left",
    action: "Test {node} together with a healthy, idle node on the same network.",
};
const BUDGET: Remedy = Remedy {
    when: "The time ran out",
    action: "Give it a larger `--budget`, or fewer `--rails`; `--dry-run` shows the time that a rail needs.",
};
const HARDWARE: Remedy = Remedy {
    when: "Nothing to check",
    action: "See the list of what was not checked. For a saved tree, give `--root` the folder that holds its sys \
        and proc.",
};
const NAME: Remedy = Remedy {
    when: "A named device or interface",
    action: "Check that {node} has {device}, that it is up, and that it has an address: `ibv_devinfo -l`, `ip -br \
        address`.",
};

fn check(context: &Context, out: &mut Assessor) {
    let evidence = context.evidence;
    for rail in &context.bandwidth {
        for member in rail.obscured() {
            out.report(Verdict::Unknown, &rail.rail.members[member], &PARTNER)
                .observed("it met only partners that are slow themselves")
                .expected("a test with a healthy one")
                .why("a flow is no faster than its slower end");
        }
    }
    if evidence.interrupted.is_some() || evidence.was_cut_off() {
        return;
    }
    // On one machine, `test mpi` is about its shared memory.
    let is_about_shared_memory = evidence.hosts.len() == 1 && evidence.lost.is_empty() && evidence.mpi.is_some();
    let top = evidence.top_link_test().filter(|_| !is_about_shared_memory);
    let is_node_named = top.is_some_and(|top| report_untested(context, out, top));
    let asked = match evidence.purpose {
        Purpose::Check => return check_audit(context, out),
        Purpose::Diagnose => match top {
            Some(top) => top.category(),
            None if is_about_shared_memory => Category::Mpi,
            None => return check_audit(context, out),
        },
        Purpose::Test(kind) => kind.category(),
        Purpose::Fabric => Category::Fabric,
        Purpose::Profile | Purpose::Trial | Purpose::Compare | Purpose::Job | Purpose::Watch => {
            return check_any_pass(out);
        }
        Purpose::Explain => return,
    };
    let is_answered = out.earlier().any(|other| other.passed_in.contains(&asked))
        || out.earlier_findings().any(|finding| finding.verdict >= Verdict::Unknown || finding.category == Some(asked));
    if !is_answered && !is_node_named {
        out.report(Verdict::Unknown, Subject::default(), &LOG)
            .observed(format!("no {asked} result could be graded"))
            .expected("at least one")
            .why("that no rule found a fault is not yet a pass")
            .category(asked);
    }
}

/// The rules of these commands name what they lack. This is for what none of them foresaw.
fn check_any_pass(out: &mut Assessor) {
    if out.earlier_findings().next().is_none() && !out.earlier().any(Assessed::has_passes) {
        out.report(Verdict::Unknown, Subject::default(), &LOG)
            .observed("nothing could be graded")
            .expected("at least one result")
            .why("that no rule found a fault is not yet a pass");
    }
}

/// A node may lack an area's hardware, but some node must have it.
fn check_audit(context: &Context, out: &mut Assessor) {
    let is_asked =
        |other: &&Assessed| !other.rule.areas.is_empty() || other.rule.id == host::expectation_unmet::RULE.id;
    if out.earlier_findings().next().is_some() {
        return;
    }
    if context.evidence.hosts.is_empty() {
        return check_any_pass(out);
    }
    let has_passes = out.earlier().filter(is_asked).any(Assessed::has_passes);
    for host in &context.evidence.hosts {
        let was_read = host.kernel.is_some()
            || out
                .earlier()
                .any(|other| host.node.as_ref().map_or(other.has_passes(), |node| other.passed_nodes.contains(node)));
        if !has_passes || !was_read {
            let areas: Vec<&str> = context.evidence.areas.iter().map(|area| area.name()).collect();
            out.report(Verdict::Unknown, host_subject(host), &HARDWARE)
                .observed(format!("nothing could be graded in: {}", areas.join(", ")))
                .expected("something to check")
                .why("the node lacks that hardware, or it could not be read; neither is a pass")
                .category(Category::Configuration);
        }
    }
}

/// The adapters and nodes without a result of the top test. Returns whether there were any.
fn report_untested(context: &Context, out: &mut Assessor, top: LinkTest) -> bool {
    let evidence = context.evidence;
    let (untested, remedy, why) = if !evidence.out_of_time.is_empty() {
        (evidence.out_of_time.iter().map(Subject::from).collect(), &BUDGET, "the time budget ran out first")
    } else if !evidence.named_devices.is_empty() {
        (
            untested_devices(context),
            &NAME,
            "it was asked for, but is missing, down or without an address, or it had no partner",
        )
    } else if evidence.hosts.len() == 1 && evidence.lost.is_empty() {
        (
            untested_nodes(context, out, top),
            &NODES,
            "a network test needs a second node, or an RDMA adapter for a loopback test",
        )
    } else {
        (
            untested_nodes(context, out, top),
            &PARTNER,
            "it had no usable adapter, or no partner on the same network was left",
        )
    };
    let has_any = !untested.is_empty();
    let no_adapter = evidence.hosts.iter().filter(|host| host.ports.is_empty()).filter_map(|host| host.node.as_ref());
    let no_adapter: FxHashSet<&String> = no_adapter.filter(|_| evidence.invocation.asks_for(Protocol::Rdma)).collect();
    let nodes = hostlist::fold(&no_adapter);
    for subject in untested {
        let lacks_rdma = subject.node.as_ref().is_some_and(|node| no_adapter.contains(node));
        let (remedy, why) = if lacks_rdma { (&NO_RDMA, "it has no RDMA adapter") } else { (remedy, why) };
        out.report(Verdict::Unknown, subject, remedy)
            .with("nodes", &nodes)
            .observed(format!("no {top} test ran"))
            .expected("at least one")
            .why(why)
            .category(top.category());
    }
    has_any
}

fn untested_devices(context: &Context) -> Vec<Subject> {
    let evidence = context.evidence;
    let tried: FxHashSet<&Endpoint> = context.links().flat_map(|test| [test.from, test.to]).collect();
    let tried: FxHashSet<(&str, &str)> =
        tried.iter().filter_map(|end| Some((end.node.as_str(), end.device.as_deref()?))).collect();
    let mut untested = Vec::new();
    for node in evidence.hosts.iter().filter_map(|host| host.node.as_deref()).filter(|node| !evidence.is_busy(node)) {
        for device in evidence.named_devices.iter().filter(|device| !tried.contains(&(node, device))) {
            untested.push(Subject { device: Some(device.clone()), ..Subject::node(node) });
        }
    }
    untested
}

/// A dead port, a failed test of the node, or a finding about its whole rail already says why a node has no figure.
fn untested_nodes(context: &Context, out: &Assessor, top: LinkTest) -> Vec<Subject> {
    let stops_tests = |finding: &&Finding| {
        let dead_port = [link::port_down::RULE.id, link::no_subnet_manager::RULE.id, host::memlock_limited::RULE.id];
        finding.verdict >= Verdict::Unknown
            && (finding.category != Some(Category::Configuration) || dead_port.contains(&finding.rule.as_str()))
    };
    let accounted: Vec<&Subject> = out.earlier_findings().filter(stops_tests).map(|finding| &finding.subject).collect();
    let tried: FxHashSet<&str> = context.links().flat_map(|test| [test.from.node.as_str(), &test.to.node]).collect();
    let passed = context.evidence.observations.links_of(top.into()).filter(|test| test.worked());
    let measured: FxHashSet<&str> = passed.flat_map(|test| [test.from.node.as_str(), &test.to.node]).collect();
    let is_accounted_for = |node: &str| {
        accounted.iter().any(|subject| match &subject.node {
            Some(named) => {
                named == node
                    || subject.peer.as_deref() == Some(node)
                    || (!subject.groups.is_empty() && tried.contains(node))
            }
            None => tried.contains(node),
        })
    };
    let nodes = context.evidence.hosts.iter().filter_map(|host| host.node.as_deref());
    nodes.filter(|node| !measured.contains(node) && !is_accounted_for(node)).map(Subject::node).collect()
}

#[cfg(test)]
fn examples() -> Examples {
    let asked = |cluster: Cluster| cluster.ask(LinkTest::Bandwidth);
    Examples {
        fires: vec![
            (
                "unknown n0 typo; unknown n1 typo",
                cluster(2)
                    .measure(|_, _| 196.0)
                    .with(|evidence| evidence.named_devices = vec!["mlx5_0".into(), "typo".into()])
                    .done(),
            ),
            (
                "unknown n3",
                pasted("from,to,Gb/s\nn1,n2,60\nn2,n3,60\nn3,n4,60\nn4,n5,60\nn5,n6,196\nn6,n7,196\nn7,n1,196\n"),
            ),
            ("unknown n0", asked(cluster(1).tcp()).done()),
            ("unknown n0", asked(cluster(1).lose(LossCause::NoAnswer)).done()),
            (
                "unknown n0",
                cluster(1).tcp().host(0, |host| *host = Host { node: host.node.clone(), ..Host::default() }).done(),
            ),
        ],
        quiet: vec![
            cluster(2).measure(|_, _| 196.0).done(),
            cluster(2).fail(LinkTest::Bandwidth, Cause::NoAnswer, |_, _| true).done(),
        ],
    }
}
