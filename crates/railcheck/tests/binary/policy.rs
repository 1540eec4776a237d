//! What a site's own settings make of `check`, as a prolog or an epilog runs it.

use std::fs;

use crate::audit::{CARD, GOVERNOR, Saved, unpacked};
use crate::support::*;

fn of_port(file: &str) -> String {
    format!("{CARD}/infiniband/mlx5_3/ports/1/{file}")
}

fn with_site(saved: &Saved, text: &str) {
    fs::write(saved.0.path().join("site.toml"), text).unwrap();
}

fn prolog(saved: &Saved, flags: &str) -> (i32, String) {
    saved.text(&format!("check --root node --format slurm --expect site.toml {flags}"))
}

#[test]
fn the_site_sets_a_rules_severity() {
    let saved = Saved::with(&[(GOVERNOR, "powersave")]);
    with_site(&saved, "");
    let passed_over = saved.output("check --root node --format slurm --fail-on fair");
    assert!(passed_over.status.success() && String::from_utf8_lossy(&passed_over.stderr).contains("[severity]"));
    with_site(&saved, "[severity]\ncpu-governor = \"bad\"\n");
    assert_eq!(prolog(&saved, "").0, 1);
    with_site(&saved, "[severity]\ncpu-governor = \"note\"\n");
    assert!(saved.check("--expect site.toml").expect("good", &[]).0["notes"].to_string().contains("powersave"));
}

#[test]
fn an_epilog_sees_only_what_grew_since_the_last_one() {
    let errors = of_port("counters/symbol_error");
    let saved = Saved::with(&[(&errors, "5000")]);
    with_site(&saved, "[[group]]\ncounter_limits = { symbol_error = 100 }\ndrain_over_limits = true\n");
    assert_eq!(prolog(&saved, "").0, 1);
    for (count, status) in [("5000", 0), ("5050", 0), ("5300", 1), ("5300", 0), ("7", 0), ("9000", 1), ("250", 1)] {
        write_files(&saved.path(""), &[(&errors, count)]);
        let (found, line) = prolog(&saved, "--since-last");
        assert!(found == status && (status == 0 || line.contains("symbol_error")), "{count}: {line}");
    }
}

#[test]
fn an_epilog_drains_once_for_a_new_message_or_memory_error() {
    const UNCORRECTED: &str = "sys/devices/system/edac/mc/mc0/ue_count";
    let saved = Saved::with(&[(UNCORRECTED, "1")]);
    with_site(&saved, "");
    let epilog = |files: &[(&str, &str)]| {
        write_files(&saved.path(""), files);
        prolog(&saved, "--since-last").0
    };
    assert_eq!([epilog(&[]), epilog(&[]), epilog(&[(UNCORRECTED, "4")]), epilog(&[])], [0, 0, 1, 0]);
    let xid = ("dev/kmsg", "4,9,300000000000,-;NVRM: Xid (PCI:0000:23:00): 79, x");
    assert_eq!([epilog(&[xid, ("proc/uptime", "300000 1")]), epilog(&[("proc/uptime", "300060 1")])], [1, 0]);

    fs::remove_dir_all(saved.0.path().join("last-check")).unwrap();
    fs::write(saved.0.path().join("last-check"), "").unwrap();
    let stateless = saved.output("check --root node --format slurm --since-last");
    assert!(String::from_utf8_lossy(&stateless.stderr).contains("will see no growth"), "{stateless:?}");
}

#[test]
fn advice_can_be_made_a_finding() {
    let saved = Saved::with(&[]);
    // MaxReadReq 512 is only a note without GPUDirect Storage.
    fs::remove_dir_all(saved.path("sys/module/nvidia_fs")).unwrap();
    fs::remove_file(saved.path("etc/cufile.json")).unwrap();
    saved.poke("34:00.0", 0x49, 0x20);
    saved.check("").expect("good", &[]);
    with_site(&saved, "[severity]\npcie-read-request-small = \"bad\"\n");
    saved.check("--expect site.toml").expect("bad", &["pcie-read-request-small gpu07"]);
}

#[test]
fn a_drain_reason_names_the_port() {
    let saved = Saved::with(&[(&of_port("rate"), "200 Gb/sec (2X NDR)")]);
    with_site(&saved, "[[group]]\nports = 8\nlink = \"NDR\"\n");
    let (status, line) = prolog(&saved, "");
    assert!(status == 1 && line.contains("mlx5_3: 200 Gb/s") && line.contains("expected 400"), "{line}");
}

#[test]
fn a_silence_takes_what_follows_from_it_and_is_counted() {
    let saved = Saved::with(&[(&of_port("state"), "1: DOWN")]);
    let silence = "[[silence]]\nrule = \"port-down\"\nreason = \"ticket 7\"\nuntil = 2999-01-01\n";
    with_site(&saved, &format!("[[group]]\nports = 8\nlink = \"NDR\"\n{silence}"));
    let report = saved.check("--expect site.toml");
    assert_eq!(report.expect("good", &[]).list("silenced").len(), 2);
    assert!(report.0["summary"].as_str().unwrap().contains("2 silenced findings"), "{}", report.0["summary"]);
}

#[test]
fn a_mistake_in_the_site_file_shows_in_a_command_and_in_a_metric() {
    let saved = Saved::with(&[]);
    let metrics = || saved.text("check --root node --expect site.toml --format prometheus").1;
    with_site(&saved, "[[group]]\nports = 8\n");
    assert!(saved.text("validate site.toml").0 == 0 && metrics().contains("railcheck_site_file_valid 1"));
    for (text, words) in [
        ("[[group]]\nprots = 8\n", "line 2"),
        ("[severity]\nport-dwon = \"bad\"\n", "port-dwon"),
        ("[contract]\nlatency = \"fast\"\n", "line 2"),
    ] {
        with_site(&saved, text);
        let output = saved.output("validate site.toml");
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
        assert!(metrics().contains("railcheck_site_file_valid 0"));
    }
}

#[test]
fn a_comparison_with_the_last_run_can_be_repeated() {
    let saved = Saved::with(&[]);
    saved.report("bundle --root node --out monday.tgz");
    write_files(&saved.path(""), &[(&of_port("state"), "1: DOWN")]);
    saved.check("");
    for _ in 0..2 {
        saved.report("compare monday.tgz last").expect("bad", &["port-down gpu07"]);
    }
}

#[test]
fn serial_numbers_are_in_the_inventory_and_with_redaction_only_in_the_key() {
    let saved = Saved::with(&[("sys/class/dmi/id/product_serial", "=SYS4711X")]);
    let (_, table) = saved.text("check --root node --format inventory");
    assert!(table.contains("'=SYS4711X") && table.contains("mlx5_3"), "{table}");
    saved.report("bundle --run last --out plain.tgz");
    saved.report("bundle --run last --out redacted.tgz --redact");
    let [plain, redacted] = ["plain.tgz", "redacted.tgz"].map(|name| unpacked(&saved.0.path().join(name), ""));
    let key = fs::read_to_string(saved.0.path().join("redacted.tgz.key")).unwrap();
    assert_eq!([plain, redacted, key].map(|text| text.contains("SYS4711X")), [true, false, true]);
}
