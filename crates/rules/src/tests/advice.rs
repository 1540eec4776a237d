//! What users read has no blanks, and is in the words of their field.

use railcheck_model::{AdapterFamily, GpuVendor, Invocation, Subject};

use super::{all_examples, judged};
use crate::analysis::makes::Make;
use crate::rule::fill_with_subject;
use crate::{RULES, reproduction};

const BLANKS: [&str; 9] = ["DEVICE", "PEER", "NODE", "NODES", "OTHER_NODE", "COMMAND", "PORT", "ADDRESS", "CAUSE"];
const DIALECT: [&str; 6] = ["mend", "its like", "their like", "ceiling", "rung", "show last"];

fn assert_no_blank(text: &str) {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    assert!(!words.any(|word| BLANKS.contains(&word)) && !text.contains("[["), "{text}");
}

fn assert_plain(text: &str) {
    let words = format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "));
    assert!(!DIALECT.iter().any(|odd| words.contains(&format!(" {odd} "))), "{text}");
}

#[test]
fn every_remedy_says_something_without_any_value() {
    for rule in RULES {
        for remedy in rule.remedies {
            let text = fill_with_subject(remedy.action, &Subject::default(), Make::default());
            assert_no_blank(&text);
            assert_plain(remedy.action);
        }
        for text in [rule.title, rule.explanation, rule.source] {
            assert_plain(text);
        }
    }
}

#[test]
fn advice_names_no_tool_of_another_vendor() {
    // These fire only on NVIDIA's hardware, or on the output of its tools.
    let only_nvidias = [
        "gpu-xid",
        "nvlink-",
        "fabric-manager-",
        "gpu-mig-",
        "gpu-reset-",
        "gpu-diagnostic-",
        "gpu-persistence-",
        "gdr-unavailable",
        "gds-",
        "imex-",
        "outstanding-reads",
        "roce-priority-",
    ];
    let only_nvidias_remedies = ["Nodes that NVLink may join", "A poor signal", "Another complaint of the firmware"];
    let mut wrong = Vec::new();
    for adapter in [AdapterFamily::Broadcom, AdapterFamily::Pollara, AdapterFamily::Efa] {
        let subject = Subject { node: Some("n".into()), device: Some("d".into()), ..Subject::default() };
        for rule in RULES.iter().filter(|rule| !only_nvidias.iter().any(|start| rule.id.starts_with(start))) {
            let remedies = rule.remedies.iter().filter(|remedy| !only_nvidias_remedies.contains(&remedy.when));
            for template in remedies.map(|remedy| remedy.action).chain([rule.reproduce]) {
                let text = fill_with_subject(template, &subject, Make { gpu: GpuVendor::Amd, adapter });
                let names_one =
                    ["nvidia", "mlx", "mlnx", "xid", "cuda"].iter().any(|word| text.to_lowercase().contains(word));
                if names_one && rule.id != "nothing-to-judge" {
                    wrong.push(format!("{}: {text}", rule.id));
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn reports_hold_no_blank_and_no_dialect() {
    for evidence in all_examples() {
        let judgement = judged(&evidence);
        assert_no_blank(&reproduction(&evidence, &judgement.findings));
        assert_plain(&judgement.summary);
        for finding in &judgement.findings {
            assert_no_blank(&finding.next);
            assert!(!finding.next.is_empty(), "{finding:?}");
            for text in [&finding.observed, &finding.expected, &finding.why] {
                assert_plain(text);
            }
        }
        for note in &judgement.notes {
            assert_plain(&note.text);
        }
    }
}

#[test]
fn a_suggested_test_reaches_the_nodes_as_the_run_did() {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect();
    let invocation = Invocation {
        launcher_flags: words("--cluster train --via slurm"),
        link_flags: words("--link HDR"),
        ..Invocation::default()
    };
    let mut suggested = 0;
    for mut evidence in all_examples().into_iter().filter(|evidence| evidence.purpose.has_stages()) {
        evidence.invocation = invocation.clone();
        for finding in judged(&evidence).findings {
            for command in
                finding.next.split('`').filter(|part| part.starts_with("railcheck ") && part.contains("--nodes"))
            {
                suggested += 1;
                assert!(command.contains("--cluster train --via slurm"), "{command}");
                assert!(!command.contains("test bandwidth") || command.contains("--link"), "{command}");
            }
        }
    }
    assert!(suggested > 10);
}
