//! `--soak`, `runs resume`, the contract and the vendor's ticket, on lab hosts.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::Value;

use crate::audit::unpacked;
use crate::support::*;

const QUICK: &str = "--link 100M --duration 1s";

/// Reads its standard error up to a line with these words.
pub(crate) fn wait_for_progress(mut child: Child, words: &str) -> Child {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains(words)), "it never said {words}");
    child
}

fn outcomes(report: &Report, line: usize) -> [&str; 3] {
    ["passed", "failed", "untested"].map(|outcome| report.0["contract"]["lines"][line][outcome].as_str().unwrap())
}

#[test]
fn a_node_that_drops_now_and_then_is_named_and_its_ticket_shows_it() {
    let Some(mut lab) = shaped(4, "100mbit") else { return };
    write_files(lab.folder(), &[("site.toml", "[contract]\nrail_bandwidth = \"80Mb/s\"\nsoak = \"30s\"\n")]);
    let soaking = start(&lab, &format!("test bandwidth --nodes n[1-4] {QUICK} --soak 36s --expect site.toml"));
    let soaking = wait_for_progress(soaking, "soaking");
    let rate = |rate: &str| format!("tc -n n3 qdisc change dev eth0 root tbf rate {rate} burst 256k latency 20ms");
    lab.spawn("drops", &format!("for _ in 1 2 3; do sleep 7; {}; sleep 7; {}; done", rate("20mbit"), rate("100mbit")))
        .unwrap();
    let report = finish(soaking);
    report.expect("bad", &["intermittent-slow n3", "contract-unmet n3"]);
    let finding = &report.0["findings"][0];
    // What it receives slows too, since its acknowledgements wait in the same queue.
    let share = finding["figures"]["observed"].as_f64().unwrap() / finding["figures"]["expected"].as_f64().unwrap();
    assert!((0.15..0.5).contains(&share) && finding["when"]["count"].as_u64() >= Some(3), "{finding:#}");
    assert_eq!((&report.0["exclude"], &report.0["soak"]["plots"][0]["node"]), (&"n3".into(), &"n3".into()));
    assert_eq!([outcomes(&report, 0), outcomes(&report, 1)], [["n[1-4]", "", ""], ["n[1-2,4]", "n3", ""]]);

    let of_node = |node: &str| lab.sh(&format!("{BINARY} runs list --node {node}")).unwrap();
    assert!(of_node("n3").contains("intermittent-slow") && of_node("n2").contains("good"), "{}", of_node("n2"));

    run(&lab, "bundle --run last --redact --out ticket.tgz");
    run(&lab, "explain ticket.tgz").expect("bad", &["intermittent-slow node003", "contract-unmet node003"]);
    let archive = lab.folder().join("ticket.tgz");
    assert!(unpacked(&archive, "report.json").contains("is the healthy twin of node003"));
    assert!(!unpacked(&archive, "").contains("10.77.0.") && lab.sh("grep 'node003.n3$' ticket.tgz.key").is_ok());
}

#[test]
fn a_fabric_that_slows_for_good_does_not_pass() {
    let Some(lab) = shaped(4, "100mbit") else { return };
    let soaking = start(&lab, &format!("test bandwidth --nodes n[1-4] {QUICK} --soak 18s"));
    let soaking = wait_for_progress(soaking, "4 s of 18 s");
    (1..=4).for_each(|node| lab.shape(node, "40mbit").unwrap());
    finish(soaking).expect("bad", &["intermittent-slow"]);
}

#[test]
fn a_stopped_run_goes_on_and_measures_nothing_twice() {
    let Some(lab) = shaped(4, "100mbit") else { return };
    let stop = |child: Child| {
        lab.sh("kill -INT $(cat railcheck.pid)").unwrap();
        finish(child)
    };
    let first = start(&lab, &format!("test bandwidth --nodes n[1-4] --model fullmesh {QUICK}"));
    // Each partner sends it about 12 MB.
    wait_for_traffic(&lab, 2, 20 << 20);
    assert!(complaint_about_resuming(&lab).contains("still"));
    let first = stop(first);
    let early: Vec<Value> = first.points("bandwidth").into_iter().cloned().collect();
    assert!(first.0["interrupted"] == true && (2..12).contains(&early.len()), "{:#}", first.0);

    let whole = run(&lab, "runs resume last");
    let points = whole.expect("good", &[]).points("bandwidth");
    assert_eq!((points.len(), &whole.0["id"], whole.list("commands").len()), (12, &first.0["id"], 2));
    assert!(early.iter().filter(|point| points.contains(point)).count() >= early.len() - 2, "{:#}", whole.0);
    assert!(complaint_about_resuming(&lab).contains("came to its end"));

    let long = start(&lab, "test bandwidth --nodes n[1-2] --link 100M --duration 10m");
    wait_for_traffic(&lab, 2, 40 << 20);
    let rate = stop(long).points("bandwidth")[0]["bits_per_s"].as_f64().unwrap();
    assert!((85e6..100e6).contains(&rate), "{rate}");
}

fn complaint_about_resuming(lab: &railcheck_lab::Lab) -> String {
    lab.sh(&format!("{BINARY} runs resume last 2>&1 || test $? = 2")).unwrap()
}

#[test]
fn the_contract_fails_a_slow_node_and_leaves_an_absent_one_untested() {
    let Some(lab) = shaped(4, "100mbit") else { return };
    write_files(lab.folder(), &[("site.toml", "[contract]\nrail_bandwidth = \"80Mb/s\"\nlatency = \"20ms\"\n")]);
    lab.shape(2, "60mbit").unwrap();
    lab.sh("ip link set p4 down; ip -n n3 link set eth0 mtu 1400").unwrap();
    let report = run(&lab, &format!("test bandwidth --nodes n[1-4] {QUICK} --connect-timeout 3s --expect site.toml"));
    assert_eq!(
        [outcomes(&report, 0), outcomes(&report, 1)],
        [["n[1,3]", "n2", "n4"], ["", "", "n[1-4]"]],
        "{:#}",
        report.0
    );
    assert_eq!(report.0["contract"]["outcome"], "fail");

    let silence = "[[silence]]\nrule = \"slow-node\"\nreason = \"ticket 7\"\nuntil = 2999-01-01\n";
    write_files(lab.folder(), &[("site.toml", silence)]);
    let silenced = run(&lab, &format!("test bandwidth --nodes n[1-3] {QUICK} --expect site.toml"));
    assert_eq!((&silenced.0["exclude"], &silenced.0["silenced"][0]["rule"]), (&"n2".into(), &"slow-node".into()));

    let check = run(&lab, "check --nodes n[1-3]");
    assert!(check.findings() == ["mtu-mismatch n3"] && check.text(0, "observed").contains("1400"), "{:#}", check.0);
    lab.sh("ip -n n3 link set eth0 mtu 1500").unwrap();
    let after = run(&lab, "check --nodes n[1-3]");
    let server = crate::console::Server::start(&lab, "");
    assert!(!server.node(&lab, "n3")["rules"].to_string().contains("mtu-mismatch"));
    let [after, before] = [&after, &check].map(|report| report.0["id"].as_str().unwrap());
    let compared = run(&lab, &format!("compare {after} {before}"));
    assert!(compared.expect("fair", &["mtu-mismatch n3"]).0["differences"].to_string().contains("1400"));
}
