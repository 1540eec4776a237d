use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "mtu-mismatch",
    title: "MTU does not match along the path",
    explanation: "Small packets cross, but packets of the size that both ends use do not: a switch port or router \
        between them has a smaller MTU. That is bad, since connections open and then stall. Ends whose MTUs \
        merely differ are fair: they agree on the smaller one, but UDP and RoCE between them suffer.",
    remedies: &[SWITCH, NODE],
    source: "UDP probes that may not be fragmented, and RDMA writes of full packets.",
    rung: Rung::Reach,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const SWITCH: Remedy = Remedy {
    when: "Large packets are lost",
    action: "Raise the MTU of the switch ports between {node} and {peer}, or lower it on the nodes. Confirm from \
        {node} with `ping -M do -s {payload} {peer}`.",
};
const NODE: Remedy = Remedy {
    when: "One node's MTU differs",
    action: "On {node}: `ip link set {device} mtu {mtu}`, if its switch port allows that size.",
};

/// IPv4 and ICMP headers, which ping's size leaves out.
const PING_HEADERS: u32 = 28;

fn check(context: &Context, out: &mut Output) {
    let evidence = context.evidence;
    let interface_mtu = |endpoint: &Endpoint| {
        let name = evidence.port(endpoint).map_or(endpoint.device.as_ref(), |port| port.interface.as_ref())?;
        evidence.host(&endpoint.node)?.interface(name)?.mtu
    };
    let mut unprobed = false;
    for test in &evidence.measurements {
        let observed = match &test.outcome {
            Outcome::Failed(failure) if failure.cause == Cause::LargePacketsLost => failure.detail.clone(),
            Outcome::Measured(Reading { mtu: Some(mtu), path_mtu: Some(path), .. }) if path < mtu => {
                format!("packets over {path} bytes are lost")
            }
            Outcome::Measured(reading) => {
                unprobed |= (test.rung, test.protocol, reading.path_mtu) == (Rung::Reach, Protocol::Tcp, None);
                continue;
            }
            Outcome::Failed(_) => continue,
        };
        let mtu = interface_mtu(&test.from).into_iter().chain(interface_mtu(&test.to)).min();
        let (from, to) = ((&test.from).min(&test.to), (&test.from).max(&test.to));
        out.report(Verdict::Bad, Subject::pair(from, to), &SWITCH)
            .observed(observed)
            .expected(mtu.map_or("full packets cross".to_owned(), |mtu| format!("{mtu} bytes, the MTU of both ends")))
            .why("small packets cross, so something between the two has a smaller MTU")
            .with("payload", mtu.unwrap_or(9000).saturating_sub(PING_HEADERS))
            .rung(test.rung);
    }
    if unprobed {
        out.skipped.push(Skipped::new("path MTU", "UDP probes got no answer on some paths, though TCP connected"));
    }
    for rail in evidence.rails.iter().filter(|rail| rail.protocol == Protocol::Tcp && !rail.guessed) {
        let mtus: Vec<(&Endpoint, u32)> =
            rail.members.iter().filter_map(|member| Some((member, interface_mtu(member)?))).collect();
        let mut sorted: Vec<u32> = mtus.iter().map(|(_, mtu)| *mtu).collect();
        sorted.sort_unstable();
        let Some(&usual) = sorted.get(sorted.len() / 2) else { continue };
        for (member, mtu) in mtus.into_iter().filter(|(_, mtu)| *mtu != usual) {
            out.report(Verdict::Fair, member, &NODE)
                .observed(format!("MTU {mtu}"))
                .expected(format!("{usual}, as on the other nodes of its subnet"))
                .why(format!(
                    "packets between them are held to {} bytes, and larger UDP packets are dropped",
                    mtu.min(usual)
                ))
                .with("mtu", usual);
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let probed = |path| {
        cluster(2).tcp().read(Rung::Reach, |_, _| Reading { mtu: Some(9000), path_mtu: path, ..Reading::default() })
    };
    Examples {
        fires: vec![
            ("bad n0 eth0 n1", probed(Some(1500)).done()),
            ("bad n0 mlx5_0 n1", cluster(2).fail(Rung::Reach, Cause::LargePacketsLost, |_, _| true).done()),
            ("fair n2 eth0", cluster(3).tcp().host(2, |host| host.interfaces[0].mtu = Some(9000)).done()),
        ],
        quiet: vec![probed(Some(9000)).done(), probed(None).done()],
    }
}
