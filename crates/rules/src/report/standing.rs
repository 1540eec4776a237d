//! What a run adds to the standing of each of its nodes. A fault is filed under the narrowest check that shows it, so
//! that only a run which could show it again can clear it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use railcheck_model::hostlist::short_name;
use railcheck_model::*;
use rustc_hash::FxHashSet;

use super::{exclude, grid};
use crate::catalogue::{CONTRACT_UNMET, EXPECTATION_UNMET, GPU_DIRECT_RULES, INTERMITTENT_SLOW, MTU_MISMATCH};

const SOAK: &str = "soak";
const SITE_FILE: &str = "site file";
const CONTRACT: &str = "contract";
const GPU_DIRECT: &str = "GPUDirect";
const EVERY_PAIR: &str = "every pair";

/// A check, and its part.
type Key = (String, Option<String>);
type Checks = BTreeMap<Key, CheckResult>;

/// By each node's short name. A check that could not be graded is left out, so its last verdict stands.
/// A mesh has too many pairs to list, so it clears only `suspects`: those that some run has found at fault.
pub fn node_checks(
    evidence: &Evidence,
    judgement: &Judgement,
    verdicts: &BTreeMap<String, NodeVerdict>,
    suspects: &[[String; 2]],
) -> BTreeMap<String, Vec<CheckResult>> {
    let mut filing = Filing::new(evidence, judgement);
    filing.add_grid();
    filing.add_fabric();
    filing.clear_measured_parts(suspects);
    filing.clear_audited_areas();
    judgement.findings.iter().for_each(|finding| filing.add_finding(finding, false));
    judgement.silenced.iter().for_each(|finding| filing.add_finding(finding, true));
    filing.add_last_run(verdicts);
    filing.nodes.into_iter().map(|(node, checks)| (node, checks.into_values().collect())).collect()
}

/// Unknown only clears.
fn file(checks: &mut Checks, (check, part): Key, verdict: Verdict) -> &mut CheckResult {
    let fresh = CheckResult { check: check.clone(), part: part.clone(), verdict, exclude: false, rules: Vec::new() };
    checks.entry((check, part)).or_insert(fresh)
}

fn whole(check: &str) -> Key {
    (check.to_owned(), None)
}

fn with(peer: &str) -> String {
    format!("{}{}", CheckResult::WITH, short_name(peer))
}

struct Filing<'a> {
    evidence: &'a Evidence,
    judgement: &'a Judgement,
    nodes: BTreeMap<String, Checks>,
    /// The categories that were measured over RDMA, and those that were measured in a GPU's memory.
    over_rdma: BTreeSet<&'static str>,
    in_gpus: BTreeSet<&'static str>,
}

impl<'a> Filing<'a> {
    fn new(evidence: &'a Evidence, judgement: &'a Judgement) -> Self {
        let categories = |is_meant: fn(&Conditions) -> bool| {
            let tests = evidence.observations.tests().map(|test| &test[0]);
            tests.filter(|test| is_meant(&test.conditions)).map(|test| test.category().name()).collect()
        };
        let over_rdma = categories(|conditions| conditions.protocol.is_some_and(Protocol::uses_verbs));
        let in_gpus = categories(|conditions| conditions.memory == Memory::Gpu);
        Self { evidence, judgement, nodes: BTreeMap::new(), over_rdma, in_gpus }
    }

    /// Of a column of the report's grid.
    fn check_name(&self, column: &str) -> String {
        if LinkTest::NAMES.contains(&column) {
            format!("{} {column}", if self.over_rdma.contains(column) { Protocol::Rdma } else { Protocol::Tcp }.title())
        } else if column == Category::Collective.name() && !self.in_gpus.contains(column) {
            format!("MPI {column}")
        } else {
            column.to_owned()
        }
    }

    fn key_of(&self, finding: &Finding, node: &str) -> Option<Key> {
        let (column, subject) = (grid::check_of(finding)?, &finding.subject);
        Some(if finding.rule == EXPECTATION_UNMET.id {
            whole(SITE_FILE)
        } else if finding.rule == MTU_MISMATCH.id && !self.evidence.categories.contains(&Category::Reach) {
            // No path was probed, so the settings showed it.
            whole(Category::Configuration.name())
        } else if finding.rule == CONTRACT_UNMET.id {
            (CONTRACT.to_owned(), Some(column.to_owned()))
        } else if LinkTest::NAMES.contains(&column) && GPU_DIRECT_RULES.iter().any(|rule| rule.id == finding.rule) {
            whole(GPU_DIRECT)
        } else if finding.rule == INTERMITTENT_SLOW.id && self.evidence.soak.is_some() {
            whole(SOAK)
        } else if !LinkTest::NAMES.contains(&column) || subject.node.is_none() {
            whole(&self.check_name(column))
        } else {
            let other = subject.node.iter().chain(&subject.peer).find(|end| short_name(end) != node);
            let part = if subject.groups.is_empty() {
                other.map(|peer| with(peer)).or(subject.device.clone())
            } else {
                Some(EVERY_PAIR.to_owned())
            };
            (self.check_name(column), part)
        })
    }

    /// A cell with a fault only clears, since its findings are filed one by one.
    fn add_grid(&mut self) {
        let Some(grid) = &self.judgement.grid else { return };
        let soak = self.evidence.soak.as_deref().filter(|soak| soak.seconds_left() == 0);
        for row in &grid.rows {
            let mut checks = Checks::new();
            for (column, verdict) in grid.checks.iter().zip(&row.verdicts) {
                let Some(verdict) = verdict.filter(|verdict| *verdict != Verdict::Unknown) else { continue };
                let verdict = if verdict == Verdict::Good { verdict } else { Verdict::Unknown };
                file(&mut checks, whole(&self.check_name(column)), verdict);
                if self.judgement.contract.is_some() {
                    file(&mut checks, (CONTRACT.to_owned(), Some(column.clone())), Verdict::Unknown);
                }
                if LinkTest::NAMES.contains(&column.as_str()) && self.in_gpus.contains(column.as_str()) {
                    file(&mut checks, whole(GPU_DIRECT), verdict);
                }
                if soak.is_some_and(|soak| soak.category.name() == column) {
                    file(&mut checks, whole(SOAK), verdict);
                }
            }
            let members = hostlist::expand(&row.nodes).unwrap_or_default();
            self.nodes.extend(members.iter().map(|node| (short_name(node).to_owned(), checks.clone())));
        }
    }

    fn add_fabric(&mut self) {
        let was_graded = |stage: &StageResult| {
            stage.category == Category::Fabric && stage.verdict.is_some_and(|verdict| verdict != Verdict::Unknown)
        };
        let fabric = self.evidence.fabric.iter().filter(|_| self.judgement.stages.iter().any(was_graded));
        for adapter in fabric.flat_map(|fabric| &fabric.devices).filter(|device| !device.is_switch) {
            let node = short_name(&adapter.host_and_adapter().0).to_owned();
            if self.evidence.purpose == Purpose::Fabric || self.nodes.contains_key(&node) {
                file(self.nodes.entry(node).or_default(), whole(Category::Fabric.name()), Verdict::Good);
            }
        }
    }

    /// Each adapter and suspect pair that was graded both ways, and all pairs if none was left out.
    fn clear_measured_parts(&mut self, suspects: &[[String; 2]]) {
        for &test in LinkTest::ALL {
            let check = self.check_name(test.name());
            let paths = self.evidence.observations.links_of(test.into());
            let paths = paths.filter(|path| path.worked() && !path.is_loopback()).map(|path| [path.from, path.to]);
            // The other tests are round trips.
            let backwards = paths.clone().filter(|_| test != LinkTest::Bandwidth).map(|[from, to]| [to, from]);
            let (mut senders, mut receivers, mut pairs) =
                (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
            for [from, to] in paths.chain(backwards) {
                senders.insert(from);
                receivers.insert(to);
                pairs.insert([&from.node, &to.node]);
            }
            let names: HashMap<&str, &String> = senders.iter().map(|end| (short_name(&end.node), &end.node)).collect();
            let every_pair = (pairs.len() >= names.len() * names.len().saturating_sub(1)).then_some(EVERY_PAIR);
            let mut parts: Vec<(&str, String)> = Vec::new();
            for adapter in senders.intersection(&receivers) {
                let own = adapter.device.as_deref().into_iter().chain(every_pair);
                parts.extend(own.map(|part| (short_name(&adapter.node), part.to_owned())));
            }
            for [node, peer] in suspects {
                let ends = names.get(node.as_str()).zip(names.get(peer.as_str()));
                if ends.is_some_and(|(a, b)| pairs.contains(&[*a, *b]) && pairs.contains(&[*b, *a])) {
                    parts.extend([(node.as_str(), with(peer)), (peer.as_str(), with(node))]);
                }
            }
            let in_doubt = self.in_doubt(test);
            for (node, part) in parts.into_iter().filter(|(node, _)| !in_doubt.contains(*node)) {
                if let Some(checks) = self.nodes.get_mut(node).filter(|checks| checks.contains_key(&whole(&check))) {
                    file(checks, (check.clone(), Some(part)), Verdict::Unknown);
                }
            }
        }
    }

    /// The nodes whose test was bad with nobody to blame. It may be their old fault.
    fn in_doubt(&self, test: LinkTest) -> HashSet<String> {
        let mut nodes = HashSet::new();
        let bad = self.judgement.findings.iter().filter(|finding| finding.verdict == Verdict::Bad);
        for finding in bad.filter(|finding| finding.category == Some(test.category())) {
            match (&finding.subject.node, &finding.subject.peer) {
                (None, _) => return self.nodes.keys().cloned().collect(),
                (Some(_), Some(_)) => nodes.extend(finding.nodes().iter().map(|node| short_name(node).to_owned())),
                (Some(_), None) => {}
            }
        }
        nodes
    }

    /// Many rules speak only of faults. So an audit that read a node and said nothing of an area ends that area's old
    /// faults, though it earns no pass.
    fn clear_audited_areas(&mut self) {
        let evidence = self.evidence;
        let areas = evidence.areas.iter().map(|area| area.name()).chain([Category::Configuration.name()]);
        let audited: Vec<&str> = areas.chain(evidence.site.as_ref().map(|_| SITE_FILE)).collect();
        let doubts = self.judgement.findings.iter().filter(|finding| finding.verdict == Verdict::Unknown);
        let doubts: HashSet<(Option<&str>, &str)> =
            doubts.filter_map(|finding| Some((finding.subject.node.as_deref(), grid::check_of(finding)?))).collect();
        let read = evidence.hosts.iter().filter(|host| evidence.purpose.audits() && host.kernel.is_some());
        for node in read.filter_map(|host| host.node.as_deref()) {
            let checks = self.nodes.entry(short_name(node).to_owned()).or_default();
            for check in audited.iter().filter(|check| !doubts.contains(&(Some(node), check))) {
                file(checks, whole(check), Verdict::Unknown);
            }
        }
    }

    fn add_finding(&mut self, finding: &Finding, is_silenced: bool) {
        if finding.verdict == Verdict::Unknown {
            return;
        }
        let mut affected: Vec<String> = finding.nodes().iter().map(|node| short_name(node).to_owned()).collect();
        if affected.is_empty() {
            // It holds for all that took part.
            let column = grid::check_of(finding).map(|column| whole(&self.check_name(column))).unwrap_or_default();
            affected.extend(
                self.nodes.iter().filter(|(_, checks)| checks.contains_key(&column)).map(|(node, _)| node.clone()),
            );
        }
        let verdict = if is_silenced { Verdict::Good } else { finding.verdict };
        let condemns = if is_silenced { exclude::condemns_if_silenced(finding) } else { exclude::condemns(finding) };
        for node in affected {
            // A switch has no standing.
            let Some((key, checks)) = self.key_of(finding, &node).zip(self.nodes.get_mut(&node)) else { continue };
            let result = file(checks, key, verdict);
            result.verdict = if result.only_clears() { verdict } else { result.verdict.max(verdict) };
            result.exclude |= condemns && finding.subject.node.as_deref().map(short_name) == Some(&node);
            if !result.rules.contains(&finding.rule) {
                result.rules.push(finding.rule.clone());
            }
        }
    }

    /// A busy node was passed over, and a run that was stopped says nothing by what it lacks.
    fn add_last_run(&mut self, verdicts: &BTreeMap<String, NodeVerdict>) {
        let evidence = self.evidence;
        let lost: HashSet<&str> = evidence.lost.iter().map(|lost| short_name(&lost.node)).collect();
        let busy = evidence.busy.iter().map(|busy| &busy.node).chain(evidence.busy_gpus.iter().map(|gpu| &gpu.node));
        let busy: HashSet<&str> = busy.map(|node| short_name(node)).collect();
        let has_ended =
            evidence.interrupted.is_none() && !evidence.was_cut_off() && evidence.purpose != Purpose::Fabric;
        for (node, checks) in &mut self.nodes {
            let is_lost = lost.contains(node.as_str());
            if is_lost {
                // It failed these tests by not answering, and any later answer settles that.
                checks.retain(|(check, _), result| {
                    result.verdict == Verdict::Good || Area::NAMES.contains(&check.as_str())
                });
            }
            let Some(own) = verdicts.get(node).filter(|_| has_ended && !busy.contains(node.as_str())) else { continue };
            let result = file(checks, whole(CheckResult::LAST_RUN), Verdict::Good);
            // A test can be asked for in a way that measures nothing, which is not the node's doing.
            if is_lost || (own.verdict == Verdict::Unknown && evidence.purpose.audits()) {
                (result.verdict, result.exclude) = (own.verdict.max(Verdict::Unknown), own.verdict == Verdict::Bad);
                result.rules = own.rules.iter().cloned().collect();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::*;

    const BANDWIDTH: Purpose = Purpose::Test(TestKind::Bandwidth);

    /// What a run files for n2, but for its last run.
    fn filed(purpose: Purpose, evidence: Evidence) -> Vec<String> {
        let evidence = Evidence { purpose, ..evidence };
        let suspects = [["n2", "n3"].map(String::from)];
        let checks = node_checks(&evidence, &crate::judge(&evidence, Grading::default()), &BTreeMap::new(), &suspects);
        let outline = |result: &CheckResult| {
            let verdict = if result.only_clears() { "cleared" } else { result.verdict.name() };
            format!("{}: {verdict}{}", result.name(), if result.exclude { ", exclude" } else { "" })
        };
        checks["n2"].iter().map(outline).collect()
    }

    #[track_caller]
    fn assert_has(filed: Vec<String>, wanted: &str) {
        assert!(filed.iter().any(|line| line == wanted), "{filed:#?}");
    }

    #[test]
    fn a_fault_is_filed_under_the_check_that_can_clear_it() {
        let slow = cluster(5).measure(|from, to| if from == 2 || to == 2 { 50.0 } else { 196.0 });
        assert_has(filed(BANDWIDTH, slow.done()), "RDMA bandwidth, mlx5_0: bad, exclude");
        let rate = |from: usize, to: usize| if from.min(to) == 2 && from.max(to) == 3 { 50.0 } else { 196.0 };
        assert_has(filed(BANDWIDTH, cluster(6).measure(rate).measure(rate).done()), "RDMA bandwidth, with n3: bad");
        let unsteady = cluster(4).soak(|ends, second| if ends.contains(&2) && second % 60 >= 50 { 0.2 } else { 1.0 });
        assert_has(filed(BANDWIDTH, unsteady.done()), "soak: bad, exclude");
    }

    #[test]
    fn a_pass_clears_only_what_it_measured() {
        let mut evidence = cluster(4).measure(|_, _| 196.0).done();
        assert_has(filed(BANDWIDTH, evidence.clone()), "RDMA bandwidth, with n3: cleared");
        evidence
            .observations
            .retain(|test| !test.subject.nodes().contains(&"n2") || !test.subject.nodes().contains(&"n3"));
        assert_eq!(filed(BANDWIDTH, evidence.clone()), ["RDMA bandwidth: good", "RDMA bandwidth, mlx5_0: cleared"]);
        evidence.observations.retain(|test| test.subject.nodes()[0] != "n2");
        assert!(filed(BANDWIDTH, evidence).iter().all(|line| !line.contains("mlx5_0")), "it only received");
        let both_slow = cluster(3).measure(|_, _| 50.0).done();
        assert!(filed(BANDWIDTH, both_slow).iter().all(|line| !line.ends_with("mlx5_0: cleared")));
    }

    #[test]
    fn an_audit_ends_the_faults_of_an_area_in_which_nothing_spoke() {
        let audit = cluster(3).host(2, |host| host.kernel = Some("6.8".into())).done();
        assert_has(filed(Purpose::Check, Evidence { areas: [Area::Gpu].into(), ..audit }), "gpu: cleared");
    }
}
