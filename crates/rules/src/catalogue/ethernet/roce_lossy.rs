use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "roce-lossy",
    title: "RoCE has no flow or congestion control",
    explanation: "A RoCE interface has priority flow control, pause frames and ECN all off. PFC and ECN can be read \
        only with NVIDIA's driver stack; elsewhere this is listed as not checked. mlnx_qos does not show \
        ECN, so PFC that is off there is only suspected.",
    remedies: &[REMEDY],
    source: "`qos/pfc` and `ecn/roce_rp` in /sys/class/net, and ethtool's pause settings.",
    kind: Kind::Tuning,
    checks: "flow control",
    caused_by: &[],
    reproduce: stock::INTERFACE,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Set up PFC and ECN for RoCE's traffic class on {node}[[{if=mellanox} (`mlnx_qos -i {device}`)||{if=broadcom} (with `bnxt_setupcc.sh`)||{if=pollara} (with `nicctl`)|| (`dcb pfc show dev {device}`)]] and on the \
        switches.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (host, interface, tuning) in context.tunings().filter(|(host, interface, _)| {
        !host.ports.iter().any(|port| port.software && port.interface.as_ref() == Some(&interface.name))
    }) {
        match [tuning.priority_flow_control, tuning.congestion_notification, tuning.pause] {
            [Some(false), Some(false), Some(false)] => {
                out.report(Verdict::Fair, device_subject(host, &interface.name), &REMEDY)
                    .observed("PFC, ECN and pause are off")
                    .expected("PFC or ECN")
                    .why("under congestion packets are dropped, and RoCE recovers from loss slowly")
                    .origin(&tuning.origin);
            }
            [None, None, _] => out.skip_host(host, "this driver does not show PFC or ECN in sysfs"),
            [Some(true), ..] | [_, Some(true), _] | [.., Some(true)] => {
                out.pass(device_subject(host, &interface.name));
            }
            [Some(false), None, _] if tuning.qos.is_some() => {
                out.report(Verdict::Fair, device_subject(host, &interface.name), &REMEDY)
                    .observed("PFC is off for every priority")
                    .expected("PFC, unless the network is built to run on ECN alone")
                    .why("under congestion packets are dropped, and RoCE recovers from loss slowly")
                    .suspected()
                    .origin(&tuning.origin);
            }
            _ => out.not_assessed(device_subject(host, &interface.name), "some of PFC, ECN and pause were not read"),
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let with = |ecn| {
        move |host: &mut Host| {
            *tuning(host) = Tuning {
                priority_flow_control: Some(false),
                pause: Some(false),
                congestion_notification: Some(ecn),
                ..Tuning::default()
            }
        }
    };
    let mut examples = node_examples("fair n0 eth0", with(false), with(true));
    examples.fires.push(("fair? eth2", pasted("$ mlnx_qos -i eth2\nPFC configuration:\nenabled 0 0 0 0 0 0 0 0\n")));
    examples
}
