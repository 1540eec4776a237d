//! Reaching nodes through relays, over real ssh.

use std::process::Child;
use std::time::Duration;

use railcheck_lab::{Lab, wait_until};

use crate::support::*;

/// Three groups of three, with relays on n1, n4 and n7.
const TEST: &str = "test bandwidth --nodes n[1-9] --link 20M --duration 1s";

fn nine_hosts() -> Option<Lab> {
    let lab = shaped(9, "20mbit")?;
    write_files(lab.folder(), &[("state/config.toml", "direct_nodes = 6")]);
    Some(lab)
}

/// Once the test is under way, with the number of the coordinator's ssh processes.
fn start_test(lab: &Lab) -> (Child, usize) {
    let child = start(lab, TEST);
    wait_for_traffic(lab, 2, 1 << 20);
    (child, lab.sh("pgrep -P $(cat railcheck.pid) -x ssh").unwrap().lines().count())
}

fn nothing_is_left(lab: &Lab) -> bool {
    wait_until(Duration::from_secs(10), || lab.sh(AGENTS).is_err() && lab.sh("pgrep -x ssh").is_err())
}

fn notes<'a>(report: &'a Report, rule: &str) -> Vec<&'a str> {
    let notes = report.list("notes").iter().filter(|note| note["rule"] == rule);
    notes.map(|note| note["text"].as_str().unwrap()).collect()
}

fn restarts(report: &Report) -> Vec<&str> {
    notes(report, "agent-restarted")
}

#[test]
fn relays_are_used_where_the_nodes_can_log_in_to_each_other() {
    let Some(lab) = nine_hosts() else { return };
    let without_keys = run(&lab, "check --nodes n[1-9]");
    assert!(notes(without_keys.expect("good", &[]), "started-directly")[0].contains("on n[2-3,5-6,8-9], which"));
    lab.share_key().unwrap();
    lab.shape(5, "8mbit").unwrap();
    let (child, logins) = start_test(&lab);
    assert_eq!(logins, 6);
    assert!(restarts(finish(child).expect("bad", &["slow-node n5"])).is_empty());
    assert!(nothing_is_left(&lab));

    drop_packets(&lab, "ip saddr 10.77.0.4 ip daddr 10.77.0.6");
    let firewalled = run(&lab, "check --nodes n[1-10] --connect-timeout 2s");
    assert!(notes(firewalled.expect("bad", &["node-unreachable n10"]), "started-directly")[0].contains("on n6, which"));

    lab.sh("nft flush ruleset").unwrap();
    let (child, _) = start_test(&lab);
    lab.sh("kill -KILL $(cat railcheck.pid)").unwrap();
    assert!(child.wait_with_output().unwrap().stdout.is_empty() && nothing_is_left(&lab));
}

#[test]
fn a_relay_that_dies_or_freezes_loses_only_itself() {
    let Some(lab) = nine_hosts() else { return };
    lab.share_key().unwrap();
    let (child, _) = start_test(&lab);
    lab.on("n4", "pkill -KILL -u lab").unwrap();
    lab.on("n7", "pkill -STOP -f 'railcheck-agen[t].* relay$'").unwrap();
    let report = finish(child);
    assert_eq!(report.findings(), ["node-unreachable n4"], "{:#}", report.0);
    let restarts = restarts(&report);
    assert!(restarts.len() == 2 && restarts[0].contains("n[5-6]") && restarts[1].contains("n[8-9]"), "{restarts:?}");
}
