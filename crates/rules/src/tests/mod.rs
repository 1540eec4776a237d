mod advice;
mod amd_and_efa;
mod catalogue;
mod compare;
mod fabric;
mod fuzz;
mod jobs;
mod layers;
mod live;
mod messages;
mod pastes;
mod properties;

use railcheck_model::{Evidence, Grading, Judgement};

fn judged(evidence: &Evidence) -> Judgement {
    crate::judge(evidence, Grading::default())
}

/// Such as "bad: bad n1 slow-node; fair n2 cpu-governor".
fn outcome(evidence: &Evidence) -> String {
    let judgement = judged(evidence);
    let name = |finding: &railcheck_model::Finding| {
        [finding.subject.node.clone(), Some(finding.rule.clone())].into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    format!("{}: {}", judgement.verdict, judgement.findings.iter().map(name).collect::<Vec<_>>().join("; "))
        .trim_end_matches(": ")
        .to_owned()
}

/// Every rule's examples, faulty and harmless.
fn all_examples() -> Vec<Evidence> {
    let of_rule = |rule: &&crate::Rule| {
        let examples = (rule.examples)();
        examples.fires.into_iter().map(|(_, evidence)| evidence).chain(examples.quiet)
    };
    crate::RULES.iter().flat_map(of_rule).collect()
}

fn ibstat(device: &str, rate: u32) -> String {
    format!(
        "CA '{device}'\n\tCA type: MT4129\n\tPort 1:\n\t\tState: Active\n\t\tPhysical state: LinkUp\n\t\tRate: {rate}\n\t\tBase lid: 7\n\t\tSM lid: 1\n\t\tLink layer: InfiniBand\n"
    )
}

/// A full mesh of n0, n1 and so on.
fn pair_table(header: &str, nodes: usize, cell: impl Fn(usize, usize) -> String) -> String {
    let pairs = (0..nodes * nodes).map(|index| (index / nodes, index % nodes)).filter(|(from, to)| from != to);
    format!("from;to;{header}\n")
        + &pairs.map(|(from, to)| format!("n{from};n{to};{}\n", cell(from, to))).collect::<String>()
}
