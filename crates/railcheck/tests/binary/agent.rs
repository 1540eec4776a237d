//! Starting agents over real ssh, and leaving none behind.

use std::time::Duration;

use railcheck_lab::{Lab, or_skip, wait_until};

use crate::support::*;

#[test]
fn the_agent_is_copied_once_into_a_shared_home_despite_chatty_logins() {
    let Some(lab) = or_skip(Lab::with_hosts(6)) else { return };
    lab.sh(r"printf 'echo Welcome; printf \047quota \\377 98%%%%\047; echo careful >&2\n' > home/.bashrc").unwrap();
    let listing = || lab.sh("ls -i home/.cache/railcheck").unwrap();
    let log = lab.folder().join("first.log");
    run(&lab, &format!("test reach --nodes n[1-6] --log {}", log.display())).expect("good", &[]);
    assert_eq!(std::fs::read_to_string(log).unwrap().matches("start-up: send").count(), 1);
    let first = listing();
    assert_eq!(first.lines().count(), 1, "{first}");
    run(&lab, "test reach --nodes n[1-6]").expect("good", &[]);
    assert_eq!(listing(), first);
    lab.sh("truncate -s 1000 home/.cache/railcheck/*").unwrap();
    run(&lab, "test reach --nodes n[1-2]").expect("good", &[]);
    lab.sh("dd if=/dev/zero of=$(ls home/.cache/railcheck/*) bs=1k seek=1 count=64 conv=notrunc status=none").unwrap();
    run(&lab, "test reach --nodes n[1-2]").expect("good", &[]);
}

#[test]
fn a_csh_login_with_a_banner_and_no_home_works() {
    let Some(lab) = or_skip(Lab::with_hosts(2)) else { return };
    lab.sh("text=$(sed 's|/home:/bin/bash|/nowhere:/bin/tcsh|' passwd); echo \"$text\" > passwd; mkdir -m 777 tmp")
        .unwrap();
    lab.sh("echo 'Permission denied (to strangers)' > banner; printf 'Banner %s\nSetEnv TMPDIR=%s\n' $PWD/banner $PWD/tmp >> sshd_config").unwrap();
    for node in ["n1", "n2"] {
        lab.on(node, "kill -HUP 1").unwrap();
        assert!(wait_until(Duration::from_secs(10), || lab.on(node, "test -n \"$TMPDIR\"").is_ok()));
    }
    run(&lab, "test reach --nodes n[1-2]").expect("good", &[]);
    assert!(lab.sh("ls tmp/railcheck-4242").unwrap().starts_with("railcheck-agent-"));
}

#[test]
fn each_failure_to_start_has_its_own_message() {
    let Some(lab) = or_skip(Lab::with_hosts(5)) else { return };
    let folder = lab.folder().display();
    lab.sh(r#"printf '#!/bin/sh\necho Linux riscv64\n' > uname; chmod +x uname"#).unwrap();
    lab.on("n1", &format!("mount --bind {folder}/uname /usr/bin/uname")).unwrap();
    lab.on("n2", &format!("mount -t tmpfs -o noexec,uid=4242 tmpfs {folder}/home")).unwrap();
    lab.on("n3", &format!("mount --bind /dev/null {folder}/user_key.pub")).unwrap();
    lab.on("n4", &format!("mount -t tmpfs -o size=64k,uid=4242 tmpfs {folder}/home")).unwrap();
    lab.sh("echo 'sleep 600' > hang").unwrap();
    lab.on("n5", &format!("mount -t tmpfs tmpfs {folder}/home; cp {folder}/hang {folder}/home/.bashrc")).unwrap();
    let report = run(&lab, "check --nodes n[1-6],nosuch --connect-timeout 2s");
    let said = |node: &str| report.list("findings").iter().find(|finding| finding["subject"]["node"] == node).unwrap();
    for (node, rule, words) in [
        ("n1", "agent-not-started", "the node is Linux riscv64"),
        ("n2", "agent-not-started", "mounted noexec"),
        ("n3", "agent-not-started", "Permission denied"),
        ("n4", "agent-not-started", "full or not writable"),
        ("n5", "agent-not-started", "the login did not finish in 6 s"),
        ("n6", "node-unreachable", "connect to host n6"),
        ("nosuch", "agent-not-started", "Could not resolve"),
    ] {
        assert!(
            said(node)["rule"] == rule && said(node)["observed"].as_str().unwrap().contains(words),
            "{:#}",
            said(node)
        );
    }
    write_files(lab.folder(), &[("state/config.toml", &format!("agents.riscv64 = '{BINARY}'"))]);
    run(&lab, "check --nodes n1").expect("good", &[]);
}

#[test]
fn two_names_of_one_machine_are_not_tested_against_each_other() {
    let Some(lab) = or_skip(Lab::with_hosts(1)) else { return };
    run(&lab, "test reach --nodes n1,10.77.0.1").expect("unknown", &["not-measured n1"]);
}

/// Signals the coordinator in the middle of a long bandwidth test, and checks that the nodes are left clean.
fn signalled(lab: &Lab, signal: &str) -> std::process::Output {
    run(lab, "check --nodes n[1-4]");
    (1..=4).for_each(|node| lab.shape(node, "200mbit").unwrap());
    let sockets = || {
        lab.sh("for n in 1 2 3 4; do ip netns exec n$n ss -Htuanp 'not sport 22' | grep users || true; done").unwrap()
    };
    let child = start(lab, "diagnose --no-mpi --nodes n[1-4] --link 200M --duration 10m");
    wait_for_traffic(lab, 2, 30 << 20);
    assert_eq!(lab.sh(AGENTS).unwrap().lines().count(), 4);
    assert_ne!(sockets(), "");
    lab.sh(&format!("kill -{signal} $(cat railcheck.pid)")).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        wait_until(Duration::from_secs(10), || lab.sh(AGENTS).is_err() && lab.sh("pgrep -x ssh").is_err()),
        "a process is left"
    );
    assert_eq!(sockets(), "");
    output
}

#[test]
fn ctrl_c_leaves_nothing_behind_and_stores_the_partial_run() {
    let Some(lab) = or_skip(Lab::with_hosts(4)) else { return };
    let printed = Report::of(signalled(&lab, "INT"));
    printed.expect("unknown", &["run-interrupted"]);
    assert_eq!(printed.0["interrupted"], true);
    assert_eq!(printed.points("latency").len(), 6);
    assert_eq!(run(&lab, "runs show last").0, printed.0);
    assert!(lab.sh(&format!("{BINARY} runs list")).unwrap().contains("(interrupted)"));
}

#[test]
fn a_killed_coordinator_leaves_nothing_behind() {
    let Some(lab) = or_skip(Lab::with_hosts(4)) else { return };
    assert!(signalled(&lab, "KILL").stdout.is_empty());
}
