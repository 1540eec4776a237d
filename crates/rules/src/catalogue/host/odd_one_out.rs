use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::fabric::{FabricView, majority};
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "odd-one-out",
    title: "differs from its peers",
    explanation: "A version, a setting or a count differs from that of most of its peers, or the firmware differs \
        between identical cards in one node. Nodes are peers if they have the same product name and CPU model. \
        Memory may differ by 5%. \
        In a fabric, it is firmware that differs from most devices with the same board.",
    remedies: &[REMEDY],
    source: "The nodes themselves.",
    kind: Kind::Tuning,
    checks: "versions and settings against peers",
    caused_by: &[&gpu::gpu_lost::RULE],
    reproduce: stock::NODE,
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Bring it into line with the others; or, if it is meant, silence this in the site file.",
};

type Facts = BTreeMap<String, BTreeSet<String>>;

fn check(context: &Context, out: &mut Assessor) {
    if let Some(view) = &context.fabric {
        check_firmware(view, out);
    }
    let mut kinds: BTreeMap<[Option<&String>; 2], Vec<(&Host, Facts)>> = BTreeMap::new();
    for host in &context.evidence.hosts {
        kinds
            .entry([facts::PRODUCT, facts::CPU_MODEL].map(|name| host.settings.get(name)))
            .or_default()
            .push((host, host.facts()));
    }
    let lack_gpus: BTreeSet<&Option<String>> = out.earlier_findings().map(|finding| &finding.subject.node).collect();
    for like in kinds.values() {
        let usual = usual(like);
        for (host, facts) in like {
            let mut differences: Vec<(String, String)> = Vec::new();
            for (name, values) in facts.iter().filter(|(name, _)| *name != "gpus" || !lack_gpus.contains(&host.node)) {
                let text = |values: &BTreeSet<String>| values.iter().cloned().collect::<Vec<String>>().join(" and ");
                match usual.get(name).filter(|usual| !is_same(name, values, usual)) {
                    Some(usual) => differences.push((format!("{name} {}", text(values)), text(usual))),
                    None if values.len() > 1
                        && [facts::FIRMWARE_OF, facts::VBIOS_OF].iter().any(|start| name.starts_with(start)) =>
                    {
                        differences.push((format!("{name} {}", text(values)), "one version".to_owned()))
                    }
                    None => {}
                }
            }
            if !differences.is_empty() {
                let (observed, expected): (Vec<String>, Vec<String>) = differences.into_iter().unzip();
                out.report(Verdict::Fair, host_subject(host), &REMEDY)
                    .observed(observed.join("; "))
                    .expected(expected.join("; "))
                    .why("a job runs at the pace of its slowest part, and a part that differs is the first suspect");
            } else if like.len() > 2 && !host.pasted {
                out.pass(host_subject(host));
            }
        }
    }
}

fn check_firmware(view: &FabricView, out: &mut Assessor) {
    let mut boards: BTreeMap<&String, Vec<(usize, &String)>> = BTreeMap::new();
    for (place, device) in view.fabric.devices.iter().enumerate() {
        if let (Some(board), Some(version)) = (&device.board, &device.firmware) {
            boards.entry(board).or_default().push((place, version));
        }
    }
    for (board, peers) in boards {
        let Some(usual) = majority(&peers.iter().map(|(_, version)| *version).collect::<Vec<&String>>()) else {
            continue;
        };
        for (place, version) in peers.iter().filter(|(place, version)| *version != usual && view.judges(*place)) {
            let (node, device) = view.fabric.devices[*place].host_and_adapter();
            out.report(Verdict::Fair, Subject { device: device.map(str::to_owned), ..Subject::node(&node) }, &REMEDY)
                .observed(format!("firmware {version}"))
                .expected(format!("{usual}, as on most of {} with the board {board}", counted(peers.len(), "device")))
                .why("mixed firmware is a common cause of links that train badly")
                .category(Category::Fabric);
        }
    }
}

/// The values that over half of the nodes with that fact share.
fn usual<'a>(like: &'a [(&Host, Facts)]) -> BTreeMap<&'a String, &'a BTreeSet<String>> {
    let mut tallies: BTreeMap<&String, BTreeMap<&BTreeSet<String>, usize>> = BTreeMap::new();
    like.iter()
        .flat_map(|(_, facts)| facts)
        .for_each(|(name, values)| *tallies.entry(name).or_default().entry(values).or_default() += 1);
    let majority = |tally: &BTreeMap<&'a BTreeSet<String>, usize>| {
        tally.iter().find(|(_, count)| 2 * **count > tally.values().sum()).map(|(values, _)| *values)
    };
    tallies.iter().filter_map(|(name, tally)| Some((*name, majority(tally)?))).collect()
}

fn is_same(name: &str, own: &BTreeSet<String>, usual: &BTreeSet<String>) -> bool {
    let number = |values: &BTreeSet<String>| values.first().and_then(|value| value.parse::<f64>().ok());
    own == usual
        || (name == facts::MEMORY_GIB
            && number(own).zip(number(usual)).is_some_and(|(own, usual)| (own / usual - 1.0).abs() <= 0.05))
}

#[cfg(test)]
fn examples() -> Examples {
    let kernels = |nodes| {
        cluster(nodes)
            .each_host(|host| host.kernel = Some("6.1".into()))
            .host(1, |host| host.kernel = Some("5.4".into()))
    };
    let firmware = |device, version: &str| Port {
        firmware: Some(version.into()),
        board_id: None,
        model: Some("MT4126".into()),
        ..port(device)
    };
    Examples {
        fires: vec![
            ("fair n1", kernels(3).done()),
            (
                "fair n0",
                cluster(1).host(0, |host| host.ports = vec![firmware("a", "28.1"), firmware("b", "28.2")]).done(),
            ),
        ],
        quiet: vec![
            kernels(2).done(),
            cluster(1).host(0, |host| host.ports = vec![firmware("a", "22.1"), firmware("b", "28.1")]).done(),
            kernels(3).host(1, |host| host.settings = [("product".into(), "login".into())].into()).done(),
        ],
    }
}
