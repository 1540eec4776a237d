//! Each reference design is good when healthy, and each planted fault is named alone.
#![allow(clippy::unwrap_used)]

mod network;

use std::collections::BTreeSet;

use network::Cluster;
use railcheck_lab::design::{Cards, Design, Fault};
use railcheck_model::{Evidence, Finding, Grading, Judgement, Verdict};

const FAULTS: [(Fault, &str); 12] = [
    (Fault::PortDown, "port-down"),
    (Fault::BondMemberDown, "bond-member-down"),
    (Fault::NarrowSlot, "pcie-link-narrow"),
    (Fault::NoDriver, "gpu-driver-missing"),
    (Fault::GpuNeedsReset, "gpu-reset-required"),
    (Fault::NvlinksDown, "nvlink-down"),
    (Fault::FabricUnhealthy, "nvlink-fabric-unhealthy"),
    (Fault::XgmiLinkDown, "xgmi-link-down"),
    (Fault::GpuMemoryErrors, "gpu-memory-errors"),
    (Fault::GpuMissing, "gpu-lost"),
    (Fault::AdapterMissing, "adapter-missing"),
    (Fault::EfaSilent, "efa-errors"),
];

/// Collects every mismatch, so that one run shows the whole table.
struct Table {
    design: String,
    mismatches: Vec<String>,
}

impl Table {
    /// `wanted` has each finding's rule and node, without repeats. One that is put down to another doesn't count.
    fn expect(&mut self, case: &str, evidence: &Evidence, verdict: Verdict, wanted: &[&str]) -> Judgement {
        let judgement = railcheck_rules::judge(evidence, Grading::default());
        let outline = |finding: &Finding| {
            let node = finding.subject.node.as_ref().filter(|_| finding.subject.peer.is_none());
            node.map_or(finding.rule.clone(), |node| format!("{} {node}", finding.rule))
        };
        let is_own = |finding: &&Finding| finding.cause.is_none();
        let found: BTreeSet<String> = judgement.findings.iter().filter(is_own).map(outline).collect();
        if judgement.verdict != verdict || !found.iter().eq(wanted) {
            let mut findings = judgement.findings.clone();
            findings.dedup_by(|a, b| a.rule == b.rule);
            let told: Vec<&str> = findings.iter().map(|finding| finding.observed.as_str()).collect();
            self.note(case, format!("{} {found:?}: {told:?}", judgement.verdict));
        }
        judgement
    }

    fn note(&mut self, case: &str, text: String) {
        self.mismatches.push(format!("{}, {case}: {text}", self.design));
    }

    fn healthy(&mut self, cluster: &Cluster) {
        self.expect("check", &cluster.check(), Verdict::Good, &[]);
        let mut alone = cluster.clone();
        alone.nodes.truncate(1);
        self.expect("check of one node", &alone.check(), Verdict::Good, &[]);
        if cluster.nodes.len() == 1 {
            return;
        }
        let evidence = cluster.diagnose(true);
        let judgement = self.expect("diagnose", &evidence, Verdict::Good, &[]);
        let tested: BTreeSet<String> = evidence.observations.links().map(|test| test.from.to_string()).collect();
        let mut compute = BTreeSet::new();
        for (host, wires) in &cluster.nodes {
            let node = host.hostname.as_ref().unwrap();
            compute.extend(
                wires.iter().filter(|wire| wire.role == "compute").map(|wire| format!("{node}:{}", wire.device)),
            );
        }
        if tested != compute {
            self.note("rails", format!("{:?}", tested.symmetric_difference(&compute)));
        }
        for wire in cluster.nodes[0].1.iter().filter(|wire| wire.role != "unused") {
            let line =
                judgement.roles.iter().find(|line| line.nodes.contains('1') && line.devices.contains(&wire.device));
            if line.map(|line| line.role.name()) != Some(&wire.role) {
                self.note("roles", format!("{} is {line:?}", wire.device));
            }
        }
    }

    fn faults_of_a_node(&mut self, design: &Design, cluster: &Cluster) {
        let number = cluster.nodes.len().min(3);
        for (fault, rule) in FAULTS.into_iter().filter(|(fault, _)| design.can_have(*fault)) {
            let (faulty, wanted) = (cluster.with(number, fault), format!("{rule} n{number}"));
            self.expect(&format!("check with {fault:?}"), &faulty.check(), Verdict::Bad, &[&wanted]);
            if number > 1 {
                self.expect(&format!("diagnose with {fault:?}"), &faulty.diagnose(false), Verdict::Bad, &[&wanted]);
            }
        }
    }

    fn faults_of_the_network(&mut self, design: &Design, cluster: &Cluster) {
        let slowed = |nodes: std::ops::Range<usize>| {
            let mut cluster = cluster.clone();
            for (_, wires) in &mut cluster.nodes[nodes] {
                let cable = wires.iter().find(|wire| wire.is_victim).unwrap().cable.0.clone();
                wires.iter_mut().filter(|wire| wire.cable.0 == cable).for_each(|wire| wire.cable.1 *= 0.3);
            }
            cluster.diagnose(false)
        };
        self.expect("a slow port", &slowed(2..3), Verdict::Bad, &["slow-node n3"]);
        self.expect("a slow rail", &slowed(0..network::NODES), Verdict::Bad, &["bandwidth-low"]);
        if design.cards.iter().any(Cards::is_efa) {
            let mut blocked = cluster.clone();
            blocked.is_blocked = true;
            let judgement =
                self.expect("a security group", &blocked.diagnose(false), Verdict::Bad, &["pair-unreachable"]);
            if judgement.exclude.is_some() || !judgement.findings.iter().all(|one| one.next.contains("security group"))
            {
                self.note("a security group", format!("{:?}", judgement.findings.first()));
            }
        }
        let mut split = cluster.clone();
        split.spine_is_dead = true;
        // Subnets that nothing has ever crossed between may be apart by design.
        let verdict = if design.cards.iter().any(Cards::has_subnet_per_leaf) { Verdict::Unknown } else { Verdict::Bad };
        let judgement = self.expect("a dead spine", &split.diagnose(false), verdict, &["pair-unreachable"]);
        if judgement.exclude.is_some() {
            self.note("a dead spine", format!("it excludes {:?}", judgement.exclude));
        }
    }
}

#[test]
fn designs_are_good_when_healthy_and_their_faults_are_named_alone() {
    let mut table = Table { design: String::new(), mismatches: Vec::new() };
    for name in Design::names().unwrap() {
        let design = Design::named(&name).unwrap();
        let cluster = Cluster::of(&design);
        table.design = name;
        table.healthy(&cluster);
        table.faults_of_a_node(&design, &cluster);
        if cluster.nodes.len() > 1 {
            table.faults_of_the_network(&design, &cluster);
        }
    }
    assert!(table.mismatches.is_empty(), "\n{}", table.mismatches.join("\n"));
}

#[test]
fn the_manual_lists_every_design() {
    let page = include_str!("../../../../docs/designs.md");
    assert!(Design::names().unwrap().iter().all(|name| page.contains(&format!("`{name}`"))));
}
