//! What a run adds to the standing of each of its nodes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use railcheck_model::hostlist::short_name;
use railcheck_model::*;

use super::{exclude, grid};
use crate::catalogue::{EXPECTATION_UNMET, INTERMITTENT_SLOW};

/// A short test can't clear what only a soak has shown.
const SOAK: &str = "soak";
/// Nor can an audit without a site file clear what that file expects.
const SITE_FILE: &str = "site file";

type Checks = BTreeMap<String, CheckResult>;

/// By each node's short name. A check that could not be graded is left out, so its last verdict stands.
pub fn node_checks(
    evidence: &Evidence,
    judgement: &Judgement,
    verdicts: &BTreeMap<String, NodeVerdict>,
) -> BTreeMap<String, Vec<CheckResult>> {
    let names = CheckNames::of(evidence);
    let mut nodes = graded(evidence, judgement, &names);
    let lost: HashSet<&str> = evidence.lost.iter().map(|lost| short_name(&lost.node)).collect();
    for (finding, is_silenced) in
        judgement.findings.iter().map(|one| (one, false)).chain(judgement.silenced.iter().map(|one| (one, true)))
    {
        add_finding(&mut nodes, finding, is_silenced, &names);
    }
    clear_audited(&mut nodes, evidence, judgement);
    let busy = evidence.busy.iter().map(|busy| &busy.node).chain(evidence.busy_gpus.iter().map(|gpu| &gpu.node));
    let busy: HashSet<&str> = busy.map(|node| short_name(node)).collect();
    let has_ended = evidence.interrupted.is_none() && !evidence.was_cut_off();
    for (node, checks) in nodes.iter_mut().filter(|_| evidence.purpose != Purpose::Fabric) {
        let is_lost = lost.contains(node.as_str());
        if is_lost {
            // It failed these tests by not answering, and any later answer settles that.
            checks.retain(|check, result| result.verdict == Verdict::Good || Area::NAMES.contains(&check.as_str()));
        }
        if let Some(own) = verdicts.get(node).filter(|_| has_ended && !busy.contains(node.as_str())) {
            let mut result = passed(CheckResult::LAST_RUN);
            if is_lost || own.verdict == Verdict::Unknown {
                (result.verdict, result.exclude) = (own.verdict.max(Verdict::Unknown), own.verdict == Verdict::Bad);
                result.rules = own.rules.iter().cloned().collect();
            }
            checks.insert(result.check.clone(), result);
        }
    }
    nodes.into_iter().map(|(node, checks)| (node, checks.into_values().collect())).collect()
}

/// Many rules speak only of faults. So an audit that read a node and said nothing of an area ends that area's old
/// faults, though it earns no pass.
fn clear_audited(nodes: &mut BTreeMap<String, Checks>, evidence: &Evidence, judgement: &Judgement) {
    if !evidence.purpose.audits() {
        return;
    }
    let areas = evidence.areas.iter().map(|area| area.name()).chain([Category::Configuration.name()]);
    let audited: Vec<&str> = areas.chain(evidence.site.as_ref().map(|_| SITE_FILE)).collect();
    let doubts = judgement.findings.iter().filter(|finding| finding.verdict == Verdict::Unknown);
    let doubts: HashSet<(Option<&str>, &str)> =
        doubts.filter_map(|finding| Some((finding.subject.node.as_deref(), grid::check_of(finding)?))).collect();
    for node in evidence.hosts.iter().filter(|host| host.kernel.is_some()).filter_map(|host| host.node.as_deref()) {
        let checks = nodes.entry(short_name(node).to_owned()).or_default();
        for check in audited.iter().filter(|check| !doubts.contains(&(Some(node), check))) {
            checks
                .entry(check.to_string())
                .or_insert_with(|| CheckResult { verdict: Verdict::Unknown, ..passed(check) });
        }
    }
}

fn passed(check: &str) -> CheckResult {
    CheckResult { check: check.to_owned(), verdict: Verdict::Good, exclude: false, rules: Vec::new() }
}

fn graded(evidence: &Evidence, judgement: &Judgement, names: &CheckNames) -> BTreeMap<String, Checks> {
    let mut nodes: BTreeMap<String, Checks> = BTreeMap::new();
    let soaked = evidence.soak.as_deref().filter(|soak| soak.seconds_left() == 0).map(|soak| soak.category.name());
    for (grid, row) in judgement.grid.iter().flat_map(|grid| grid.rows.iter().map(move |row| (grid, row))) {
        let mut checks = Checks::new();
        for (check, verdict) in grid.checks.iter().zip(&row.verdicts) {
            let Some(verdict) = verdict.filter(|verdict| *verdict != Verdict::Unknown) else { continue };
            // Only findings fill this column, and each is filed by its rule.
            if check == Category::Configuration.name() {
                continue;
            }
            let name = names.of_check(check);
            checks.insert(name.clone(), CheckResult { verdict, ..passed(&name) });
            checks.extend((soaked == Some(check)).then(|| (SOAK.to_owned(), passed(SOAK))));
        }
        let members = hostlist::expand(&row.nodes).unwrap_or_default();
        nodes.extend(members.iter().map(|node| (short_name(node).to_owned(), checks.clone())));
    }
    let fabric = Category::Fabric.name();
    let was_graded = |stage: &StageResult| {
        stage.category == Category::Fabric && stage.verdict.is_some_and(|verdict| verdict != Verdict::Unknown)
    };
    let devices = evidence.fabric.iter().filter(|_| judgement.stages.iter().any(was_graded));
    for adapter in devices.flat_map(|fabric| &fabric.devices).filter(|device| !device.is_switch) {
        let node = short_name(&adapter.host_and_adapter().0).to_owned();
        if evidence.purpose == Purpose::Fabric || nodes.contains_key(&node) {
            nodes.entry(node).or_default().insert(fabric.to_owned(), passed(fabric));
        }
    }
    nodes
}

fn add_finding(nodes: &mut BTreeMap<String, Checks>, finding: &Finding, is_silenced: bool, names: &CheckNames) {
    let Some(check) = names.of_finding(finding).filter(|_| finding.verdict != Verdict::Unknown) else { return };
    let named: Vec<String> = finding.nodes().iter().map(|node| short_name(node).to_owned()).collect();
    let is_general = named.is_empty();
    let is_of_audit = finding.category == Some(Category::Configuration);
    let affected = if is_general { nodes.keys().cloned().collect() } else { named };
    for node in affected {
        // A switch, or a node that the check passed over.
        let Some(checks) =
            nodes.get_mut(&node).filter(|checks| !is_general || is_of_audit || checks.contains_key(&check))
        else {
            continue;
        };
        let result = checks.entry(check.clone()).or_insert_with(|| passed(&check));
        if !is_silenced {
            result.verdict = result.verdict.max(finding.verdict);
        }
        result.exclude |= finding.subject.node.as_deref().map(short_name) == Some(&node)
            && if is_silenced { exclude::condemns_if_silenced(finding) } else { exclude::condemns(finding) };
        if !result.rules.contains(&finding.rule) {
            result.rules.push(finding.rule.clone());
        }
    }
}

/// A pass over TCP must not clear a fault of RDMA.
struct CheckNames {
    over_rdma: BTreeSet<&'static str>,
    has_soak: bool,
}

impl CheckNames {
    fn of(evidence: &Evidence) -> Self {
        let firsts = evidence.observations.tests().filter_map(|test| OnPath::of(&test[0]));
        let over_rdma = firsts.filter(|test| test.is_link_test() && test.is_over(Protocol::Rdma));
        Self { over_rdma: over_rdma.map(|test| test.category().name()).collect(), has_soak: evidence.soak.is_some() }
    }

    fn of_check(&self, check: &str) -> String {
        let protocol = if self.over_rdma.contains(check) { Protocol::Rdma } else { Protocol::Tcp };
        if LinkTest::NAMES.contains(&check) { format!("{} {check}", protocol.title()) } else { check.to_owned() }
    }

    fn of_finding(&self, finding: &Finding) -> Option<String> {
        if self.has_soak && finding.rule == INTERMITTENT_SLOW.id {
            return Some(SOAK.to_owned());
        }
        if finding.rule == EXPECTATION_UNMET.id {
            return Some(SITE_FILE.to_owned());
        }
        grid::check_of(finding).map(|check| self.of_check(check))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::*;

    /// Of n2, without what passed.
    fn faults(evidence: Evidence) -> Vec<String> {
        let evidence = Evidence { purpose: Purpose::Test(TestKind::Bandwidth), ..evidence };
        let judgement = crate::judge(&evidence, Grading::default());
        let checks = node_checks(&evidence, &judgement, &node_verdicts(&[], &evidence, &judgement));
        assert!(checks["n0"].iter().all(|result| result.verdict == Verdict::Good) && checks["n0"].len() > 1);
        let outline = |result: &CheckResult| format!("{} {} {}", result.check, result.verdict, result.exclude);
        checks["n2"].iter().filter(|result| result.verdict != Verdict::Good).map(outline).collect()
    }

    #[test]
    fn an_audit_ends_the_faults_of_an_area_in_which_nothing_spoke() {
        let audit = cluster(2).host(0, |host| host.kernel = Some("6.8".into())).done();
        let evidence = Evidence { purpose: Purpose::Check, areas: [Area::Gpu].into(), ..audit };
        let judgement = crate::judge(&evidence, Grading::default());
        let checks = node_checks(&evidence, &judgement, &BTreeMap::new());
        let cleared = checks["n0"].iter().filter(|result| result.only_clears()).map(|result| result.check.as_str());
        assert_eq!(Vec::from_iter(cleared), ["configuration", "gpu"]);
    }

    #[test]
    fn a_fault_is_filed_under_the_check_that_can_clear_it() {
        let slow = cluster(5).measure(|from, to| if from == 2 || to == 2 { 50.0 } else { 196.0 });
        assert_eq!(faults(slow.done()), ["RDMA bandwidth bad true"]);
        let unsteady = cluster(4).soak(|ends, second| if ends.contains(&2) && second % 60 >= 50 { 0.2 } else { 1.0 });
        assert_eq!(faults(unsteady.done()), ["RDMA bandwidth bad false", "soak bad true"]);
    }
}
