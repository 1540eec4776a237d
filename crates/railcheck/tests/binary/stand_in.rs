//! The RDMA engine on strict stand-ins for an InfiniBand adapter and for EFA: see verbs.c and efa.c in stand_ins.

use railcheck_lab::{Lab, or_skip};

use crate::support::*;

fn with_adapter() -> Option<Lab> {
    let lab = or_skip(Lab::with_hosts(0))?;
    let port = [("state", "4: ACTIVE"), ("link_layer", "InfiniBand"), ("gids/0", "fe80::1"), ("pkeys/0", "0xffff")];
    write_files(&lab.folder().join("class/infiniband/standin0/ports/1"), &port);
    build_stand_ins(&lab, &[("verbs", "libibverbs.so.1")]);
    lab.sh("mount --bind class /sys/class").unwrap();
    Some(lab)
}

fn diagnose(lab: &Lab, fault: &str, flags: &str) -> Report {
    let mut command = lab.command(BINARY);
    command.args(format!("diagnose --format json --duration 100ms {flags}").split_whitespace());
    Report::of(command.env("LD_LIBRARY_PATH", lab.folder()).env("STAND_IN_FAULT", fault).output().unwrap())
}

fn rules(report: &Report) -> Vec<&str> {
    let all = report.list("findings").iter().map(|finding| finding["rule"].as_str().unwrap());
    all.filter(|rule| *rule != "latency-high").collect()
}

#[test]
fn the_engine_addresses_by_lid_and_keeps_within_small_limits() {
    let Some(lab) = with_adapter() else { return };
    for operation in ["write", "read", "send"] {
        let report = diagnose(&lab, "", &format!("--op {operation} --qp 8"));
        assert_eq!(rules(&report), [""; 0], "{:#}", report.0);
        assert_eq!(report.points(&format!("{operation}-bandwidth"))[0]["verified_bytes"], 8 * 65536);
    }
    for (flags, words) in [("--qp 17", "at most 16 queue pairs"), ("--size 2MiB", "at most 1 MiB per message")] {
        let report = diagnose(&lab, "", flags);
        assert!(rules(&report) == ["test-failed"] && report.0.to_string().contains(words), "{:#}", report.0);
    }
}

#[test]
fn faults_of_the_adapter_and_its_library_become_causes() {
    let Some(lab) = with_adapter() else { return };
    assert_eq!(rules(&diagnose(&lab, "corrupt", "")), ["data-corrupted"]);
    assert_eq!(rules(&diagnose(&lab, "protection", "")), ["rdma-protection-error"]);

    let report = diagnose(&lab, "no-rc", "");
    assert_eq!(rules(&report), ["not-measured"]);
    assert!(report.0["skipped"].to_string().contains("no reliable connections"), "{:#}", report.0);

    lab.sh(": > libibverbs.so.1").unwrap();
    let report = diagnose(&lab, "", "");
    assert!(
        rules(&report) == ["rdma-unusable"] && report.text(0, "observed").contains("file too short"),
        "{:#}",
        report.0
    );
}

#[test]
fn efa_is_measured_by_writes_or_else_by_sends_and_its_silence_points_to_the_security_group() {
    let Some(lab) = or_skip(Lab::with_hosts(0)) else { return };
    let port = [("state", "4: ACTIVE"), ("link_layer", "Unknown"), ("gids/0", "fe80::1"), ("pkeys/0", "0xffff")];
    write_files(&lab.folder().join("class/infiniband/rdmap79s0/ports/1"), &port);
    build_stand_ins(&lab, &[("efa", "libibverbs.so.1 -Wl,-soname,libefa.so.1")]);
    lab.sh("mount --bind class /sys/class").unwrap();

    for (fault, flags, operation, size) in [
        ("", "", "write", 65536),
        ("", "--op read", "read", 65536),
        ("no-write", "", "send", 8192),
        ("no-rdma", "", "send", 8192),
    ] {
        let report = diagnose(&lab, fault, flags);
        assert_eq!(rules(&report), [""; 0], "{:#}", report.0);
        assert_eq!(report.points(&format!("{operation}-bandwidth"))[0]["verified_bytes"], 4 * size);
        let latency = if operation == "read" { "read-latency" } else { "send-latency" };
        assert_eq!(report.points(latency)[0]["verified_bytes"], 8);
    }
    for (fault, flags, words) in
        [("no-rdma", "--op read", "has no RDMA read"), ("no-write", "--size 64KiB", "per send")]
    {
        let report = diagnose(&lab, fault, flags);
        assert!(rules(&report) == ["test-failed"] && report.0.to_string().contains(words), "{:#}", report.0);
    }
    assert_eq!(rules(&diagnose(&lab, "corrupt", "")), ["data-corrupted"]);
    for fault in ["blocked", "other-zone"] {
        let report = diagnose(&lab, fault, "");
        assert!(report.verdict() == "bad" && report.text(0, "next").contains("security group"), "{:#}", report.0);
    }
}
