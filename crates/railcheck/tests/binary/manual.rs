//! Every command of docs/jobs.md and docs/acceptance.md, in its order, on lab hosts.

use std::process::Stdio;

use crate::soak::wait_for_progress;
use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

#[test]
fn a_cluster_is_accepted_through_a_kill_and_a_resume() {
    let Some(lab) = shaped(4, "100mbit") else { return };
    let in_the_lab = [
        ("gpu[01-64]", "n[1-4]"),
        ("gpu07", "n3"),
        ("370Gb/s", "80Mb/s"),
        ("3us", "20ms"),
        ("8h", "14s"),
        ("--gdr", "--link 100M --duration 1s --no-mpi"),
        ("--soak 1h", "--soak 2s"),
    ];
    let page = in_the_lab.iter().fold(page("acceptance.md"), |page, (real, small)| page.replace(real, small));
    write_files(lab.folder(), &[("contract.toml", blocks(&page, "toml")[0])]);
    lab.sh(&format!("mkdir -p bin; ln -s {BINARY} bin/railcheck")).unwrap();
    for line in blocks(&page, "sh").into_iter().flat_map(str::lines) {
        let mut command = lab.command("sh");
        if line.contains("--soak 14s") && !line.contains("--dry-run") {
            command.args(["-c", &format!("echo $$ > railcheck.pid; exec {line}")]).stderr(Stdio::piped());
            let mut child = wait_for_progress(command.spawn().unwrap(), "10 s of 14 s");
            lab.sh("kill -KILL $(cat railcheck.pid)").unwrap();
            assert!(!child.wait().unwrap().success());
        } else {
            let output = command.args(["-c", line]).output().unwrap();
            let status = if line.contains("test gpu") { 3 } else { 0 };
            assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        }
    }
    let signed = lab.sh("cat acceptance.html").unwrap();
    for words in [
        "the contract is met",
        "--soak 14s",
        "runs resume",
        "Inventory",
        "date and signature",
        env!("CARGO_PKG_VERSION"),
    ] {
        assert!(signed.contains(words), "{words}");
    }
    assert!(lab.sh("cat inventory.csv").unwrap().contains("n4,") && lab.folder().join("ticket.tar.gz.key").exists());
}

#[test]
fn the_manuals_jobs_can_be_done() {
    let Some(lab) = shaped(2, "100mbit") else { return };
    let table = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outputs/osu-bw.txt");
    lab.sh(&format!("mkdir -p bin; ln -s {BINARY} bin/railcheck; for name in ticket.eml slurm-81234.out before.txt after.txt; do cp {table} $name; done")).unwrap();
    for line in blocks(&page("jobs.md"), "sh").into_iter().flat_map(str::lines) {
        let output = lab.command("sh").args(["-c", line]).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1 | 3)), "{line}: {output:?}");
    }
    assert!(
        lab.sh("cat railcheck.prom").unwrap().contains("railcheck_verdict")
            && lab.folder().join("ticket.tar.gz").exists()
    );
}
