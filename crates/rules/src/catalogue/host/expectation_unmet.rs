use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "expectation-unmet",
    title: "not as the site file says",
    explanation: "A node has fewer live ports, GPUs, cores, drives or memory than its group in the site file states, \
        or another version or setting. A port that is slow or down is named. Memory may be 5% short. What a whole audit could not read is unknown; a test, \
        or an audit of some areas, judges only what it reads.",
    remedies: &[REMEDY],
    source: "The file given with `--expect`.",
    kind: Kind::Fault,
    checks: "the site file's expectations",
    caused_by: &[&gpu::gpu_lost::RULE, &link::port_down::RULE, &link::link_degraded::RULE],
    reproduce: stock::NODE,
    category: Category::Configuration,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy =
    Remedy { when: "Always", action: "Fix {node}; or, if the change is meant, update the site file." };

fn check(context: &Context, out: &mut Assessor) {
    let Some(site) = context.evidence.site.as_ref().filter(|site| !site.groups.is_empty()) else { return };
    let Evidence { purpose, areas, .. } = context.evidence;
    let reads_all = purpose.audits() && [0, Area::NAMES.len()].contains(&areas.len());
    for host in &context.evidence.hosts {
        let all = site.groups_of(host.node.as_deref()).flat_map(|group| unmet(context, host, group));
        let all: Vec<Unmet> = all.filter(|unmet| reads_all || unmet.found.is_some()).collect();
        let (of_ports, all): (Vec<Unmet>, Vec<Unmet>) = all.into_iter().partition(|unmet| unmet.port.is_some());
        for Unmet { port, found, wanted, .. } in &of_ports {
            out.report(Verdict::Bad, port.clone().unwrap_or_default(), &REMEDY)
                .observed(found.as_deref().unwrap_or_default())
                .expected(wanted)
                .why("without this port the node has fewer at that rate than the site file states");
        }
        if site.groups_of(host.node.as_deref()).next().is_none() {
            out.skip_host(host, "no group of the site file has this node");
        } else if all.is_empty() && of_ports.is_empty() {
            out.pass(host_subject(host));
        } else if !all.is_empty() {
            let verdict = if all.iter().any(|unmet| unmet.found.is_some()) { Verdict::Bad } else { Verdict::Unknown };
            let observed: Vec<String> = all
                .iter()
                .map(|unmet| format!("{} {}", unmet.name, unmet.found.as_deref().unwrap_or("not read")))
                .collect();
            let expected: Vec<String> = all.iter().map(|unmet| format!("{} {}", unmet.name, unmet.wanted)).collect();
            out.report(verdict, host_subject(host), &REMEDY)
                .observed(observed.join("; "))
                .expected(expected.join("; "))
                .why("the site file states what this node should have");
        }
    }
}

struct Unmet {
    name: String,
    found: Option<String>,
    wanted: String,
    port: Option<Subject>,
}

/// The ports that make a node's count fall short, if they can be told from those that were never meant to count.
fn lacking_ports(
    context: &Context,
    host: &Host,
    group: &Group,
    is_fast: impl Fn(&&Port) -> bool,
    missing: u32,
) -> Vec<Unmet> {
    let counts = |port: &&Port| port.is_active() && is_fast(port);
    let mut others: Vec<&Port> =
        host.ports.iter().filter(|port| !counts(port) && !port.is_named_in(&group.uncabled)).collect();
    let narrowings: [&dyn Fn(&Port) -> bool; 3] =
        [&|_| true, &|port| host.ports.iter().filter(counts).any(|good| good.is_like(port)), &|port| {
            context.roles.is(Role::Compute, host, port)
        }];
    for (step, is_likely) in narrowings.into_iter().enumerate() {
        others.retain(|port| is_likely(port));
        // A port of another kind is named only if there is no other.
        if others.len() == missing as usize && (step > 0 || host.ports.len() == group.ports.unwrap_or(1) as usize) {
            let link = group.link.as_ref().map(|link| link.value.label().to_string());
            let unmet = |port: &Port| {
                let rate = port.rate.filter(|_| port.is_active()).map(|rate| rate.label().to_string());
                let wanted = link.clone().filter(|_| rate.is_some()).unwrap_or(PortState::Active.to_string());
                let found = rate.or(port.state.map(|state| state.to_string())).or(Some("not read".to_owned()));
                Unmet { name: String::new(), found, wanted, port: Some(port_subject(host, port)) }
            };
            return others.into_iter().map(unmet).collect();
        }
    }
    Vec::new()
}

fn unmet(context: &Context, host: &Host, group: &Group) -> Vec<Unmet> {
    let found = host.facts();
    let link = group.link.as_ref().map(|link| link.value);
    let number = |name: &str| host.settings.get(name).and_then(|value| value.parse::<u32>().ok());
    let is_fast = |port: &&Port| link.is_none_or(|link| port.rate.is_some_and(|rate| rate.label() >= link.label()));
    let ports = host.ports.iter().filter(|port| port.is_active()).filter(is_fast).count() as u32;
    let gpus =
        host.pci.iter().filter(|device| device.kind == PciKind::Gpu && device.vendor_id == Some(0x10de)).count() as u32;
    let wanted_ports = group.ports.or(link.map(|_| 1));
    let missing = wanted_ports.and_then(|wanted| wanted.checked_sub(ports)).filter(|missing| *missing > 0);
    let named = missing.map(|missing| lacking_ports(context, host, group, is_fast, missing)).unwrap_or_default();
    let counts = [
        (
            link.map_or("live ports".to_owned(), |link| format!("live ports at {link}")),
            Some(ports),
            wanted_ports.filter(|_| named.is_empty()),
            1.0,
        ),
        ("GPUs".to_owned(), Some(gpus), group.gpus, 1.0),
        ("cores".to_owned(), number(facts::CPUS), group.cpus, 1.0),
        // It is read with the cores, and has no value on a node without a drive.
        (
            "NVMe drives".to_owned(),
            number(facts::NVME_DRIVES).or(number(facts::CPUS).map(|_| 0)),
            group.nvme_drives,
            1.0,
        ),
        ("memory GiB".to_owned(), number(facts::MEMORY_GIB), group.memory_gib, 0.95),
    ];
    let short = counts.into_iter().filter_map(|(name, found, wanted, slack)| {
        let wanted = wanted.filter(|wanted| found.is_none_or(|found| f64::from(found) < slack * f64::from(*wanted)))?;
        Some(Unmet { name, found: found.map(|found| found.to_string()), wanted: wanted.to_string(), port: None })
    });
    let other = group.facts.iter().filter_map(|(name, wanted)| {
        let found = match found.get(name) {
            Some(values) => Some(values.iter().find(|value| !meets(value, wanted))?.clone()),
            None => None,
        };
        Some(Unmet { name: name.clone(), found, wanted: wanted.clone(), port: None })
    });
    named.into_iter().chain(short).chain(other).collect()
}

fn meets(value: &str, wanted: &str) -> bool {
    let parts = |version: &str| {
        version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect::<Vec<u64>>()
    };
    wanted.strip_prefix(">=").map_or(value == wanted, |least| parts(value) >= parts(least))
}

#[cfg(test)]
fn examples() -> Examples {
    let expecting = |group: Group| {
        cluster(1)
            .host(0, |host| host.kernel = Some("5.15.0".into()))
            .with(|evidence| evidence.site = Some(Site { groups: vec![group], ..Site::default() }))
            .done()
    };
    let fact = |name: &str, value: &str| Group { facts: [(name.into(), value.into())].into(), ..Group::default() };
    Examples {
        fires: vec![
            ("bad n0", expecting(Group { ports: Some(2), ..Group::default() })),
            ("bad n0 mlx5_0", expecting(Group { link: "NDR".parse().ok(), ..Group::default() })),
            ("bad n0", expecting(fact("kernel", ">=6.1"))),
            ("unknown n0", expecting(fact("bios", "2"))),
        ],
        quiet: vec![
            Evidence {
                purpose: Purpose::Test(TestKind::Bandwidth),
                ..expecting(Group { nvme_drives: Some(4), cpus: Some(8), ..fact("bios", "2") })
            },
            expecting(fact("kernel", ">=5.4")),
            expecting(Group { nodes: "other".parse().ok(), gpus: Some(8), ..Group::default() }),
        ],
    }
}
