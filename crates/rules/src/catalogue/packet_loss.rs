use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "packet-loss",
    title: "datagrams were lost",
    explanation: "A UDP test lost over 1% of its datagrams. That is only suspected of being the network's fault, since \
        UDP does not slow down for a slower path or a busy receiver.",
    remedies: &[TCP],
    source: "iperf3's count of lost datagrams.",
    rung: Rung::Bandwidth,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const TCP: Remedy = Remedy {
    when: "Always",
    action: "Run it over TCP, which finds the path's rate. On the receiver, `nstat -az UdpRcvbufErrors` shows \
        whether its own buffer overflowed.",
};

fn check(context: &Context, out: &mut Output) {
    context.report_tables(out, Fault::Loss, |_| &TCP);
}

#[cfg(test)]
fn examples() -> Examples {
    let lost =
        |count| format!("[  5]   0.00-10.00  sec  1.0 GBytes  900 Mbits/sec  0.010 ms  {count}/1000 (0%)  receiver");
    pastes([("fair?", &lost(200))], [&lost(1)])
}
