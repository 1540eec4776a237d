use crate::analysis::rails::senders;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::pair_tables::{failed_rows, report_failed_rows};

pub(crate) const RULE: Rule = Rule {
    id: "node-unreachable",
    title: "unreachable",
    explanation: "A node does not answer the launcher, or stopped answering during the run; or one of its adapters \
        reaches no partner, while those partners reach others. The node or adapter is left out of the stages \
        above. A node that answers but refuses the login is `agent-not-started`. If most nodes go silent in \
        one run, or none ever answers, the fault is more likely on this machine, and it is \
        `run-interrupted`. In a pasted table of pairs, it is a node whose tests all failed. In `watch`, a node that is \
        silent for 7 s is bad and suspected, or unknown if most are. Once it is back, a reboot is unknown, since it may \
        have been meant; and a node that sampled throughout is fair.",
    remedies: &[POWER, SSHD, DIED, ADAPTER, REBOOTED, CUT_OFF, OWN_NETWORK],
    source: "The launcher's own messages, and the reach tests.",
    kind: Kind::Fault,
    checks: "reachability",
    caused_by: &[&link::port_down::RULE, &link::no_subnet_manager::RULE, &link::roce_gid_wrong::RULE],
    reproduce: "",
    category: Category::Reach,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const POWER: Remedy = Remedy {
    when: "The node does not answer",
    action: "Check that {node} is powered and on the network[[: `ping {node}`, then||, with]] its console or BMC.",
};
const SSHD: Remedy = Remedy {
    when: "The connection is refused",
    action: "{node} is up, but nothing listens for ssh: check `systemctl status sshd` from its console.",
};
const DIED: Remedy = Remedy {
    when: "It stopped answering during the run",
    action: "See whether {node} crashed or hung under load: run `uptime` and `dmesg | tail` there.",
};
const ADAPTER: Remedy = Remedy {
    when: "One adapter reaches nobody",
    action: "On {node}, check [[{if=cabled}the address, VLAN or partition||the subnet and the security group]] of {device}[[{if=cabled}, its switch \
        port, and any firewall]]. Then \
        run `railcheck test reach{target=nodes}{options}`.",
};

const REBOOTED: Remedy = Remedy {
    when: "It rebooted during a watch",
    action: "Unless that was planned, read the end of `journalctl -b -1` on {node}, and its BMC's log with `ipmitool \
        sel list`.",
};
const CUT_OFF: Remedy = Remedy {
    when: "It was out of reach during a watch",
    action: "Read the logs of sshd on {node} and of the management network's switch for that time.",
};
const OWN_NETWORK: Remedy = Remedy {
    when: "Most nodes fell silent in a watch",
    action: "Check this machine's own network and any jump host, and whether {node} answers from another machine.",
};

fn check_watched(symptom: &Symptom, out: &mut Assessor) {
    let (node, verdict, remedy, observed, why) = match symptom {
        Symptom::Silent { node, detail, is_widespread: false } => {
            (node, Verdict::Bad, &POWER, detail.clone(), "it may have crashed, be rebooting, or have lost its link")
        }
        Symptom::Silent { node, detail, is_widespread: true } => (
            node,
            Verdict::Unknown,
            &OWN_NETWORK,
            detail.clone(),
            "most nodes are silent, and they seldom die together",
        ),
        Symptom::Returned { node, after, absence } => {
            let (verdict, remedy, what, why) = match absence {
                Absence::Rebooted => {
                    (Verdict::Unknown, &REBOOTED, "it rebooted, and was away", "nothing shows whether that was planned")
                }
                Absence::CutOff => {
                    (Verdict::Fair, &CUT_OFF, "it was out of reach", "it kept running, and has handed in its samples")
                }
                Absence::Unexplained => {
                    (Verdict::Unknown, &DIED, "it was silent", "it did not reboot, but there is no sample of that time")
                }
            };
            (node, verdict, remedy, format!("{what} for {}", span_text(*after)), why)
        }
        _ => return,
    };
    out.report(verdict, Subject::node(node), remedy)
        .observed(observed)
        .expected("an answer")
        .why(why)
        .shown_if(matches!(symptom, Symptom::Returned { .. }));
}

fn check(context: &Context, out: &mut Assessor) {
    context.evidence.symptoms.iter().for_each(|symptom| check_watched(symptom, out));
    let was_cut_off = context.evidence.was_cut_off();
    for adapter in senders(context.evidence.observations.links_of(Metric::Reach).filter(|test| test.worked())) {
        out.pass(adapter);
    }
    for culprit in failed_rows(context).filter(|culprit| culprit.is_one_adapter) {
        report_failed_rows(out, culprit, &ADAPTER);
    }
    for lost in &context.evidence.lost {
        let (remedy, why) = match lost.loss.cause {
            LossCause::NoAnswer if was_cut_off && context.evidence.hosts.is_empty() => continue,
            LossCause::Ended | LossCause::Silent if was_cut_off => continue,
            LossCause::NoAnswer => (&POWER, "nothing came back from its address"),
            LossCause::ConnectionRefused => (&SSHD, "its address answers, but its ssh port is closed"),
            LossCause::Ended | LossCause::Silent => (&DIED, "its agent had started, and was then lost"),
            _ => continue,
        };
        out.report(Verdict::Bad, Subject::node(&lost.node), remedy)
            .observed(&lost.loss.detail)
            .expected("an answer")
            .why(format!("{why}; it is left out of the remaining tests"))
            .category(lost.category);
    }
    for reach in &context.reach {
        for silent in &reach.blame.slow_members {
            let Some(test) = reach.failure_of(silent.member, None) else { continue };
            let subject = Subject { direction: Some(silent.direction), ..(&reach.rail.members[silent.member]).into() };
            let partners = node_list(reach.rail, &silent.partners);
            out.report(
                if reach.should_reach_any(silent.member, &silent.partners) { Verdict::Bad } else { Verdict::Unknown },
                subject,
                &ADAPTER,
            )
            .observed(test.failure().map_or("", |failure| &failure.detail))
            .expected(format!("an answer over {}", test.protocol_title()))
            .why(format!("it failed with {partners}, which passed with other partners"))
            .with("nodes", node_list(reach.rail, silent.partners.first().into_iter().chain([&silent.member])))
            .shown_if(silent.partners.len() >= 2)
            .seen_in(&test);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    Examples {
        fires: vec![
            ("bad gone", cluster(2).lose(LossCause::NoAnswer).done()),
            (
                "bad n2 mlx5_0 both",
                cluster(4).fail(LinkTest::Reach, Cause::RetryExceeded, |from, to| from == 2 || to == 2).done(),
            ),
            ("bad n1 eth0 receive", cluster(4).tcp().fail(LinkTest::Reach, Cause::NoAnswer, |_, to| to == 1).done()),
        ],
        quiet: vec![
            cluster(2).lose(LossCause::Ended).lose(LossCause::JobEnded).done(),
            cluster(2).lose(LossCause::KeyRefused).done(),
            cluster(2).fail(LinkTest::Reach, Cause::RetryExceeded, |_, _| true).done(),
        ],
    }
}
