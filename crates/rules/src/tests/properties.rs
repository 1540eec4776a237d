//! What holds for any evidence.

use fastrand::Rng;
use railcheck_model::*;

use super::{all_examples, ibstat, judged, pair_table};
use crate::RULES;
use crate::examples::*;

#[test]
fn good_needs_a_pass_and_nothing_unread() {
    let mut good = 0;
    for evidence in all_examples() {
        let judgement = judged(&evidence);
        if judgement.verdict == Verdict::Good {
            good += 1;
            assert!(judgement.assessed.iter().any(|rule| rule.passed > 0), "{}", judgement.summary);
            assert_eq!(evidence.unread, []);
        }
    }
    assert!(good > 50, "only {good} examples are good");
}

#[test]
fn no_evidence_is_unknown_whatever_was_asked() {
    let tests = TestKind::ALL.iter().map(|kind| Purpose::Test(*kind));
    let others = [
        Purpose::Explain,
        Purpose::Compare,
        Purpose::Check,
        Purpose::Diagnose,
        Purpose::Fabric,
        Purpose::Profile,
        Purpose::Trial,
        Purpose::Watch,
    ];
    for purpose in tests.chain(others) {
        assert_eq!(judged(&Evidence::new(purpose)).verdict, Verdict::Unknown, "{purpose:?}");
    }
}

#[test]
fn the_order_of_the_rules_means_nothing() {
    let mut random = Rng::with_seed(1);
    for evidence in all_examples() {
        let mut rules = RULES.to_vec();
        random.shuffle(&mut rules);
        assert_eq!(crate::report::judge_by(&rules, &evidence, Grading::default()), judged(&evidence));
    }
}

#[test]
fn a_judgement_is_the_same_after_storage() {
    // A watch judges its symptoms at once, and stores the findings.
    for evidence in all_examples().into_iter().filter(|evidence| evidence.symptoms.is_empty()) {
        let stored = Evidence::from_json(&evidence.to_json().unwrap()).unwrap();
        assert_eq!(judged(&stored).findings, judged(&evidence).findings);
    }
}

/// Parts of a paste about a 100 Gb/s link, of every verdict.
fn parts() -> Vec<String> {
    let mesh = |slow: u32| pair_table("Gb/s", 4, |from, to| if from == 2 || to == 2 { slow } else { 97 }.to_string());
    let messages = [
        "[ 9.000000] NVRM: Xid (PCI:0000:17:00): 79, pid=1, GPU has fallen off the bus.",
        "[ 9.000000] NVRM: Xid (PCI:0000:17:00): 31, pid=70, MMU Fault",
        "n1:1:2 [0] NCCL INFO Using network Socket",
        "max locked memory       (kbytes, -l) 64",
        "max locked memory       (kbytes, -l) unlimited",
        "GPU 0: NVIDIA H100 (UUID: GPU-1)",
        "[ 6.000000] amdgpu 0000:c1:00.0: amdgpu: GPU reset begin!",
        "This is our own cluster, not EFA.",
    ];
    let tables = [
        mesh(97),
        mesh(75),
        mesh(20),
        pair_table("Gb/s", 3, |_, _| "30".into()),
        osu_bandwidth(12_200),
        osu_bandwidth(9_500),
        osu_bandwidth(3_000),
        osu_latency(1.2),
        osu_latency(30.0),
        ibstat("mlx5_0", 100),
    ];
    tables.into_iter().chain(messages.map(|line| format!("{line}\n"))).collect()
}

fn of_files(files: &[&String]) -> Judgement {
    let mut parser = railcheck_parse::Parser::default();
    for (number, text) in files.iter().enumerate() {
        parser.read(&format!("file{number}"), text.as_bytes()).unwrap();
    }
    let mut evidence = parser.finish();
    evidence.stated.link = "EDR".parse().ok();
    judged(&evidence)
}

#[test]
fn more_evidence_never_lowers_a_verdict() {
    let parts = parts();
    let alone: Vec<Judgement> = parts.iter().map(|part| of_files(&[part])).collect();
    assert!(Verdict::ALL.iter().all(|verdict| alone.iter().any(|judgement| judgement.verdict == *verdict)));
    let mut random = Rng::with_seed(2);
    for _ in 0..400 {
        let chosen: Vec<usize> = (0..random.usize(2..5)).map(|_| random.usize(..parts.len())).collect();
        let together = of_files(&chosen.iter().map(|part| &parts[*part]).collect::<Vec<_>>());
        // Other evidence may answer a part that only lacks something.
        let findings = chosen.iter().flat_map(|part| &alone[*part].findings);
        for finding in
            findings.filter(|finding| finding.verdict != Verdict::Unknown || finding.rule == "input-not-read")
        {
            assert!(together.verdict >= finding.verdict, "{chosen:?} lose {}: {}", finding.rule, together.summary);
        }
    }
}

#[test]
fn a_cause_stands_before_what_it_explains() {
    let log = "n1:1:2 [0] misc/ibvwrap.cc:1 NCCL WARN NET/IB : Got completion from peer 192.0.2.1<1> with error 12, opcode 0, len 0, vendor err 129\n";
    let down = ibstat("mlx5_0", 100).replace("State: Active", "State: Down").replace("LinkUp", "Disabled");
    let rules: Vec<String> = judged(&pasted(&format!("{log}[root@n1 ~]# ibstat\n{down}")))
        .findings
        .into_iter()
        .map(|finding| finding.rule)
        .collect();
    assert_eq!(rules, ["port-down", "rdma-retry-exceeded"]);
}
