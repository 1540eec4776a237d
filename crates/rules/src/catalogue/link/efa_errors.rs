use crate::analysis::counters::UNANSWERED_COMMANDS;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "efa-errors",
    title: "the EFA device has errors",
    explanation: "An EFA port always reads active, so its counters are all that it shows without traffic. A command that \
        the device never completed is bad. Over 1,000 packets dropped, if that is 1 in 10,000 of those received, are \
        suspected; so are over 1,000 resent, if that is 1 in 100 of those sent. Peers that stopped answering get a note, \
        since a killed job causes that.",
    remedies: &[REPLACE, LOSS],
    source: "`hw_counters` of the device and of its port, as amzn-drivers defines them. The shares are rules of thumb.",
    kind: Kind::Fault,
    checks: "EFA counters",
    caused_by: &[],
    reproduce: "grep . /sys/class/infiniband/[[{device}||*]]/hw_counters/* /sys/class/infiniband/[[{device}||*]]/ports/1/hw_counters/*",
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const REPLACE: Remedy = Remedy {
    when: "A command was not completed",
    action: "Drain {node}, and keep the output of `dmesg | grep efa`. Stop and start the instance, which moves it to other \
        hardware, or have AWS replace it.",
};
const LOSS: Remedy = Remedy {
    when: "Packets are dropped or resent",
    action: "Read `rdma statistic show[[ link {device}]]` on {node} before and after a job. If the counts grow there and \
        not on its peers, give AWS the instance's id and both readings.",
};

const FEW_PACKETS: u64 = 1000;
/// A counter, that of all packets, and the share that is harmless.
const LOSSES: [(&str, &str, f64); 2] = [("rx_drops", "rx_pkts", 1e-4), ("retrans_pkts", "tx_pkts", 1e-2)];

fn check(context: &Context, out: &mut Assessor) {
    for grown in &context.evidence.counter_growth {
        if let Some(&count @ 1..) = grown.counters.get(UNANSWERED_COMMANDS) {
            report_silence(out, (&grown.adapter).into(), count);
        }
    }
    for counters in context.counters() {
        let count = |name: &str| counters.values.get(name).copied();
        let Some(received) = count("rx_pkts").filter(|_| count("rx_drops").is_some()) else { continue };
        // The device stays dead, so its count since boot is judged, and not the growth.
        let is_this = |port: &&Port| Some(&port.device) == counters.subject.device.as_ref();
        if let Some(&count @ 1..) =
            counters.host.ports.iter().find(is_this).and_then(|port| port.counters.get(UNANSWERED_COMMANDS))
        {
            report_silence(out, counters.subject.clone(), count);
        }
        for (name, of_all, harmless) in LOSSES {
            let Some((lost, all)) = count(name).zip(count(of_all)) else { continue };
            if lost > FEW_PACKETS && lost as f64 > harmless * all as f64 {
                out.report(Verdict::Fair, counters.subject.clone(), &LOSS)
                    .observed(format!("{name} {lost} beside {of_all} {all}{}", counters.span()))
                    .expected(format!("1 in {} at most", (1.0 / harmless).round()))
                    .why("SRD sends a lost packet again, which costs time")
                    .origin(counters.origin)
                    .suspected();
            }
        }
        if ["unresponsive_remote_events", "impaired_remote_conn_events"].into_iter().any(|name| count(name) > Some(0)) {
            out.note("some EFA peers stopped answering or were slow to, as happens when jobs are killed");
        }
        if received == 0 && !counters.is_growth() {
            out.note(
                "some EFA devices have never received a packet; only `railcheck test reach` shows whether they can",
            );
        }
        out.pass(counters.subject);
    }
}

fn report_silence(out: &mut Assessor, subject: Subject, count: u64) {
    out.report(Verdict::Bad, subject, &REPLACE)
        .observed(format!("{UNANSWERED_COMMANDS} {count}"))
        .expected("none")
        .why("the driver gives the device no more commands after that, so no job can open it")
        .figures(count, 0);
}

#[cfg(test)]
fn examples() -> Examples {
    let with = |name: &'static str, count: u64| {
        let usual = [("rx_pkts", 9_000_000), ("tx_pkts", 9_000_000), ("rx_drops", 3), (name, count)];
        cluster(1)
            .host(0, |host| host.ports[0].counters = usual.map(|(name, count)| (name.into(), count)).into())
            .done()
    };
    Examples {
        fires: vec![
            ("bad n0 mlx5_0", with(UNANSWERED_COMMANDS, 1)),
            ("bad n0 mlx5_0", cluster(1).grown(UNANSWERED_COMMANDS, 1).done()),
            ("fair? n0 mlx5_0", with("rx_drops", 5000)),
            ("fair? n0 mlx5_0", with("retrans_pkts", 500_000)),
        ],
        quiet: vec![with("retrans_pkts", 5000), with("unresponsive_remote_events", 4)],
    }
}
