use crate::analysis::culprits::{Culprit, boundary_subject, pair_subject};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::pair_tables::{failed_rows, report_failed_rows};
use crate::catalogue::shared::probes::probe_culprits;

pub(crate) const RULE: Rule = Rule {
    id: "pair-unreachable",
    title: "no path between nodes",
    explanation: "Two adapters on one rail can't reach each other, and no single node explains it; or a TCP connection \
        broke during a test. Adapters in different IP subnets may be apart by design, so there it is \
        unknown unless another pair crosses between them. Different rails are never tested against each other. A network that is split gives one \
        finding, which names the groups. A path of `watch --probe` on which nothing has ever arrived is unknown.",
    remedies: &[PATH, PARTITION, THIRD, EVERYWHERE, PROBES],
    source: "The reach tests: a TCP connection, or an RDMA write and read; on EFA, sends both ways.",
    kind: Kind::Fault,
    checks: "",
    caused_by: &[
        &link::port_down::RULE,
        &link::no_subnet_manager::RULE,
        &link::roce_gid_wrong::RULE,
        &paths::node_unreachable::RULE,
        &fabric::cable_lost::RULE,
        &fabric::switch_unanswering::RULE,
    ],
    reproduce: "",
    category: Category::Reach,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const PATH: Remedy = Remedy {
    when: "Both ends reach others",
    action: "Check what lies between {node} and {peer}: [[{if=cabled}routes, VLANs or partitions, and access lists||their subnets and security groups]].",
};
const PARTITION: Remedy = Remedy {
    when: "Between groups",
    action: "{if=cabled}Check what joins the switches of these groups: uplinks, VLANs or partitions, and routes. {if=efa}Compare the \
        groups' subnets and security groups: EFA does not leave a subnet. Afterwards, \
        `railcheck test reach{target=nodes}{options}` tests one pair across.",
};
const THIRD: Remedy = Remedy {
    when: "The ends can't be told apart",
    action: "{if=cabled}Run it again with a third node, to tell which end is at fault. {if=cabled}A firewall may need the ports from \
        `--port` opened. {if=efa}Check that both are in one subnet, and that their security group allows all traffic from \
        and to itself; an outbound rule for 0.0.0.0/0 does not cover EFA.",
};
const EVERYWHERE: Remedy = Remedy {
    when: "No pair connects",
    action: "{if=cabled}Look for a cause that all nodes share: a firewall (`--port` chooses the ports to open), or the wrong \
        interface or device (`--interface`, `--device`). {if=efa}Check that the nodes are in one subnet, and that their \
        security group allows all traffic from and to itself; an outbound rule for 0.0.0.0/0 does not cover EFA.",
};

const PROBES: Remedy = Remedy {
    when: "No probe of a watch arrives",
    action: "Run `railcheck test reach{target=nodes}{options}`. If that passes, a firewall drops UDP: open a port, and \
        name it with `--port`.",
};

fn check_probes(context: &Context, out: &mut Assessor) {
    for Culprit { subject, sample: (from, to, _), reasoning, .. } in probe_culprits(context, PathTrouble::Blocked) {
        out.report(Verdict::Unknown, subject, &PROBES)
            .observed(format!("no probe has ever arrived from {from} at {to}"))
            .expected("an open path")
            .why(format!("{reasoning}; a firewall or a partition may stop only the probes"))
            .with("nodes", hostlist::fold([&from.node, &to.node]));
    }
}

/// The connections of a hung job on which TCP gets no answer.
fn check_stalled_job(context: &Context, out: &mut Assessor) {
    let ranks = context.job.iter().filter(|case| case.stall.is_some()).flat_map(|case| case.job.ranks.values());
    let mut seen = std::collections::BTreeSet::new();
    for (rank, address) in
        ranks.flat_map(|rank| rank.activity.iter().flat_map(|own| &own.unanswering_peers).map(move |peer| (rank, peer)))
    {
        let has_address = |host: &&Host| address.parse().is_ok_and(|address| host.interface_with(address).is_some());
        let peer = context
            .evidence
            .hosts
            .iter()
            .find(has_address)
            .and_then(|host| host.node.clone())
            .unwrap_or(address.clone());
        let mut ends = [rank.node.clone(), Some(peer)];
        ends.sort();
        if seen.insert(ends.clone()) {
            let [node, peer] = ends;
            out.report(Verdict::Bad, Subject { node, peer, ..Subject::default() }, &PATH)
                .observed(format!("TCP keeps sending the job's data to {address} again"))
                .expected("an acknowledgement")
                .why("every rank waits, and this connection gets no answer");
        }
    }
}

fn check(context: &Context, out: &mut Assessor) {
    check_probes(context, out);
    check_stalled_job(context, out);
    for culprit in failed_rows(context).filter(|culprit| !culprit.is_one_adapter) {
        report_failed_rows(out, culprit, &PATH);
    }
    let detail = |test: OnPath| test.failure().map(|failure| failure.detail.clone()).unwrap_or_default();
    for reach in &context.reach {
        let rail = reach.rail;
        let verdict = |is_meant: bool| if is_meant { Verdict::Bad } else { Verdict::Unknown };
        let expected = format!("an answer over {}", rail.protocol.title());
        if let Some(&(.., test)) = reach.failed.first().filter(|_| reach.passed.is_empty() && rail.members.len() != 2) {
            out.report(
                verdict(reach.failed.iter().any(|(from, to, _)| reach.should_reach(*from, *to))),
                rail_subject(rail),
                &EVERYWHERE,
            )
            .observed(detail(test))
            .expected(expected)
            .why(format!("all of {} failed", counted(reach.failed.len(), "test")))
            .seen_in(&test);
            continue;
        }
        if let Some(boundary) = &reach.blame.boundary
            && let Some(test) = reach.failure_of(boundary.pairs[0].from, Some(boundary.pairs[0].to))
        {
            out.report(
                verdict(boundary.pairs.iter().any(|pair| reach.should_reach(pair.from, pair.to))),
                boundary_subject(rail, boundary),
                &PARTITION,
            )
            .observed(detail(test))
            .expected(&expected)
            .with("nodes", hostlist::fold([&test.from.node, &test.to.node]))
            .why(format!(
                "the network is split: all {} tested between the groups failed, and those inside each passed",
                counted(boundary.pairs.len(), "pair")
            ))
            .seen_in(&test);
        }
        for pair in &reach.blame.slow_pairs {
            let Some(test) = reach.failure_of(pair.from, Some(pair.to)) else { continue };
            let subject = pair_subject(rail, pair);
            let (remedy, why) = if pair.ends_cleared {
                (&PATH, "both ends reach other nodes, so the fault lies between them")
            } else {
                (&THIRD, "neither end has passed with another node, so it may be either, or the path")
            };
            out.report(verdict(reach.should_reach(pair.from, pair.to)), subject, remedy)
                .observed(detail(test))
                .expected(&expected)
                .why(why)
                .seen_in(&test);
        }
        for &(_, _, test) in reach.failed.iter().filter(|(from, to, _)| reach.passed.contains(&(*from, *to))) {
            if rail.protocol.uses_interfaces() {
                out.report(Verdict::Bad, Subject::pair(test.from, test.to), &PATH)
                    .observed(detail(test))
                    .expected("a connection that holds")
                    .why("the pair passed another test, so the path comes and goes")
                    .suspected()
                    .seen_in(&test);
            }
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let failing = |nodes, fails: fn(usize, usize) -> bool| cluster(nodes).fail(LinkTest::Reach, Cause::NoAnswer, fails);
    Examples {
        fires: vec![
            ("bad n0 mlx5_0 n1 both", failing(4, |from, to| from + to == 1).done()),
            ("bad n0 mlx5_0 n1 both", failing(2, |_, _| true).done()),
            ("bad n0 mlx5_0 n2 both", failing(6, |from, to| (from < 2) != (to < 2)).done()),
            ("unknown mlx5_0", crate::catalogue::shared::probes::watched_paths(PathTrouble::Blocked, |_, _| true)),
            ("bad mlx5_0", failing(4, |_, _| true).done()),
            ("unknown mlx5_0", failing(4, |_, _| true).with(|evidence| evidence.rails[0].guessed = true).done()),
        ],
        quiet: vec![failing(4, |from, to| from == 2 || to == 2).done()],
    }
}
