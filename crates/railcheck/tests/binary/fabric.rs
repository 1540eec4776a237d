//! `railcheck fabric` against ibsim and a real opensm, and `explain` on the tools' output there.

use std::time::Duration;

use railcheck_lab::{FatTree, Lab, or_skip, wait_until};
use serde_json::json;

use crate::console::Server;
use crate::support::*;

fn managed(odd: &[(usize, usize, &'static str)]) -> Option<Lab> {
    let mut lab = or_skip(Lab::with_fabric(&FatTree { odd: odd.to_vec(), ..FatTree::default() }))?;
    lab.start_manager(1, 10).unwrap();
    Some(lab)
}

fn read(lab: &Lab) -> Report {
    run(lab, "fabric --interval 0s --against none")
}

fn set_counter(lab: &Lab, port: &str, counter: &str, value: u32) {
    lab.tell_fabric(&format!("PerformanceSet {port} PortCounters.{counter}={value}")).unwrap();
}

/// Each finding as its rule and, in order, the ends that it names.
fn ends(report: &Report) -> Vec<String> {
    let sorted = |finding: &String| {
        let mut words: Vec<&str> = finding.split(' ').collect();
        words[1..].sort_unstable();
        words.join(" ")
    };
    report.findings().iter().map(sorted).collect()
}

/// It runs alone: on a busy machine, the master under ibsim can miss the standby's start for good.
#[test]
fn in_a_lab_managers_are_found_and_their_absence_told_from_their_death() {
    let Some(mut lab) = or_skip(Lab::with_fabric(&FatTree::default())) else { return };
    read(&lab).expect("bad", &["no-subnet-manager"]);

    lab.start_manager(1, 10).unwrap();
    let fabric = read(&lab).expect("good", &[]).0["fabric"].clone();
    assert_eq!(
        (&fabric["adapters"], &fabric["cables"], &fabric["oversubscription"]),
        (&16.into(), &24.into(), &2.0.into())
    );

    lab.start_manager(5, 5).unwrap();
    assert!(read(&lab).expect("good", &[]).0["notes"].to_string().contains("runs on n1, with a standby on n5"));

    lab.sh("kill -KILL $(cat sm5.pid sm1.pid)").unwrap();
    read(&lab).expect("bad", &["subnet-manager-dead"]);
}

#[test]
fn the_console_reads_the_fabric_and_files_a_cable_under_its_node() {
    let Some(lab) = managed(&[]) else { return };
    let server = Server::start(&lab, "[cluster.lab]\nnodes = 'n[1-16]'\n");
    set_counter(&lab, "\"n9 mlx5_0\"[1]", "SymbolErrorCounter", 65535);
    assert_eq!(server.run(&lab, json!({ "kind": "fabric", "interval": "0s" })).verdict(), "fair");
    assert_eq!(["n8", "n9"].map(|node| server.node(&lab, node)["verdict"].clone()), ["good", "fair"]);
    set_counter(&lab, "\"n9 mlx5_0\"[1]", "SymbolErrorCounter", 0);
    server.run(&lab, json!({ "kind": "fabric", "interval": "0s" })).expect("good", &[]);
    assert_eq!(server.node(&lab, "n9")["verdict"], "good");
}

#[test]
fn counters_are_judged_by_their_growth() {
    let Some(lab) = managed(&[]) else { return };
    set_counter(&lab, "\"leaf1\"[2]", "PortRcvSwitchRelayErrors", 5000);
    set_counter(&lab, "\"leaf3\"[5]", "SymbolErrorCounter", 500);
    assert!(read(&lab).expect("good", &[]).0["notes"].to_string().contains("switch-relay-errors"));

    // The second sample waits until the damage has grown, and has been passed on.
    lab.sh("mv bin/ibqueryerrors bin/real; printf '#!/bin/sh\\n[ -e %s/first ] && until [ -e %s/go ]; do sleep 0.1; done\\nreal \"$@\"; touch %s/first\\n' $PWD $PWD $PWD > bin/ibqueryerrors; chmod +x bin/*").unwrap();
    let running = start(&lab, "fabric --interval 0s");
    assert!(wait_until(Duration::from_secs(30), || lab.folder().join("first").exists()));
    set_counter(&lab, "\"leaf3\"[5]", "SymbolErrorCounter", 740);
    set_counter(&lab, "\"n9 mlx5_0\"[1]", "PortRcvRemotePhysicalErrors", 200);
    lab.sh("touch go").unwrap();
    let report = finish(running);
    assert!(
        report
            .expect("bad", &["link-errors leaf3 spine1"])
            .text(0, "observed")
            .contains("port 5 to spine1 (0x0000000000200004) port 3: symbol_error +240")
    );
    assert!(lab.sh("real || true").unwrap().contains("== 740]"), "a counter was cleared");

    set_counter(&lab, "\"leaf3\"[5]", "SymbolErrorCounter", 65535);
    assert!(read(&lab).expect("fair", &["link-errors leaf3 spine1"]).text(0, "observed").contains("saturated"));
}

#[test]
fn an_adapter_that_drops_port_info_is_named_and_hides_no_counter() {
    let Some(lab) = managed(&[]) else { return };
    set_counter(&lab, "\"leaf3\"[5]", "SymbolErrorCounter", 65535);
    lab.tell_fabric("Error \"n7 mlx5_0\"[1] 100 21").unwrap();
    let report = read(&lab);
    let found = ends(&report);
    assert!(found.contains(&"link-errors leaf3 spine1".to_owned()), "{:#}", report.0);
    assert!(found.contains(&"switch-unanswering leaf2 n7".to_owned()), "{:#}", report.0);
}

#[test]
fn three_tiers_are_found_with_a_narrow_and_a_lost_cable_at_the_top() {
    let tree =
        |odd: &[(usize, usize, &'static str)]| FatTree { cores: 2, hosts: 2, odd: odd.to_vec(), ..FatTree::default() };
    let Some(mut lab) = or_skip(Lab::with_fabric(&tree(&[]))) else { return };
    lab.start_manager(1, 10).unwrap();
    let report = read(&lab);
    let switches = report.expect("good", &[]).0["fabric"]["switches"].as_array().unwrap();
    let count = |tier: u64| switches.iter().filter(|switch| switch["tier"] == tier).count();
    assert_eq!([1, 2, 3].map(count), [4, 4, 2]);
    lab.tell_fabric("Unlink \"spine3\"[4]").unwrap();
    assert_eq!(ends(&run(&lab, "fabric --interval 0s")), ["cable-lost core2 spine3"]);
    read(&lab).expect("fair", &["uplink-missing spine3"]);
    drop(lab);

    let mut lab = Lab::with_fabric(&tree(&[(6, 3, "1xEDR")])).unwrap();
    lab.start_manager(1, 10).unwrap();
    assert_eq!(ends(&read(&lab)), ["link-degraded core1 spine2"]);
}

#[test]
fn narrow_and_slow_links_are_named_live_and_from_each_tools_output() {
    for (odd, finding) in
        [((2, 5, "1xEDR"), "link-degraded leaf2 spine1"), ((3, 6, "4xQDR"), "link-degraded leaf3 spine2")]
    {
        let Some(lab) = managed(&[odd, (4, 1, "2xHDR")]) else { return };
        assert_eq!(ends(&read(&lab)), [finding]);
        for tool in [
            "ibnetdiscover",
            "ibnetdiscover -p",
            "iblinkinfo",
            "iblinkinfo -l",
            "{ iblinkinfo; ibnetdiscover; sminfo; } | fold -s -w 72",
        ] {
            assert_eq!(ends(&shell(&lab, &format!("{tool} | {BINARY} explain --format json"))), [finding], "{tool}");
        }
    }
}

#[test]
fn the_baseline_is_found_behind_many_other_runs_and_a_damaged_history_is_named() {
    let Some(lab) = managed(&[]) else { return };
    read(&lab);
    lab.sh(&format!("for run in $(seq 201); do echo text | {BINARY} explain --fail-on never > /dev/null; done"))
        .unwrap();
    lab.tell_fabric("Unlink \"leaf3\"[6]").unwrap();
    assert_eq!(ends(&run(&lab, "fabric --interval 0s")), ["cable-lost leaf3 spine2"]);

    lab.sh("seq 1000 > state/history.sqlite").unwrap();
    let report = run(&lab, "fabric --interval 0s");
    assert!(report.0["skipped"].to_string().contains("not a database"), "{:#}", report.0);
}

#[test]
fn a_lost_uplink_and_a_mute_switch_are_found() {
    let Some(lab) = managed(&[]) else { return };
    lab.sh("echo '0x200000 \"rack 7\"' > names").unwrap();
    let before = run(&lab, "fabric --interval 0s --node-name-map names");
    assert!(before.0["fabric"]["switches"].to_string().contains("rack 7"));
    read(&lab);

    lab.tell_fabric("Unlink \"leaf3\"[6]").unwrap();
    for _ in 0..2 {
        assert_eq!(ends(&run(&lab, "fabric --interval 0s")), ["cable-lost leaf3 spine2"]);
    }
    let after = read(&lab);
    assert_eq!(after.expect("fair", &["uplink-missing leaf3"]).0["findings"][0]["subject"]["port"], 6);
    let marked = after.0["fabric"]["switches"].as_array().unwrap().iter().filter(|switch| switch["faulty"] == true);
    assert_eq!(marked.map(|switch| &switch["name"]).collect::<Vec<_>>(), ["leaf3"]);
    assert_eq!(
        ends(&run(&lab, &format!("compare {} last", before.0["id"].as_str().unwrap()))),
        ["cable-lost leaf3 spine2", "uplink-missing leaf3"]
    );

    lab.tell_fabric("ReLink \"leaf3\"[6]").unwrap();
    assert!(wait_until(Duration::from_secs(30), || read(&lab).verdict() == "good"));
    lab.tell_fabric("Error \"leaf4\" 100").unwrap();
    let report = run(&lab, "fabric --interval 0s");
    assert!(
        report.list("findings").len() == 1
            && report.text(0, "rule") == "switch-unanswering"
            && report.text(0, "observed").contains("it was leaf4"),
        "{:#}",
        report.0
    );
    assert_eq!(
        shell(&lab, &format!("ibnetdiscover 2>&1 | {BINARY} explain --format json")).text(0, "rule"),
        "switch-unanswering"
    );
}

#[test]
fn routes_put_slow_pairs_down_to_the_one_uplink_that_they_share() {
    let Some(lab) = managed(&[]) else { return };
    // The answer comes from ibtracert, not from railcheck's own reading of the tables. Spine 1 has leaf 3 on port 3.
    let script = r#"ibnetdiscover > topology; dump_fts > routes; ibnetdiscover -p | awk '/^CA/ { print $2, substr($(NF-4), 2) }' > lids
        echo from,to,Gb/s > pairs.csv
        while read -r a from; do while read -r b to; do
            [ "$a" = "$b" ] && continue
            route=$(SIM_HOST='n2 mlx5_0' ibsim-run /usr/sbin/ibtracert "$a" "$b" | tr '\n' ' ')
            case $route in *leaf3*spine1*|*spine1*leaf3*) rate=24;; *) rate=97;; esac
            echo "$from,$to,$rate" >> pairs.csv
        done < lids; done < lids"#;
    lab.sh(script).unwrap();
    let report = run(&lab, "explain topology routes pairs.csv --link EDR");
    assert_eq!(
        (ends(&report), &report.0["exclude"]),
        (vec!["slow-link leaf3 spine1".to_owned()], &serde_json::Value::Null)
    );
    assert_eq!(report.0["findings"][0]["certainty"], "shown");
}

#[test]
fn the_ladder_reads_the_fabric_that_its_nodes_are_on() {
    let Some(lab) = managed(&[(2, 5, "1xEDR"), (4, 1, "1xEDR")]) else { return };
    build_stand_ins(&lab, &[("verbs", "libibverbs.so.1")]);
    // The tools' default port is on another fabric, and ibsim calls the rails' adapter ibsim0.
    lab.sh(r#"for tool in bin/*; do
        sed -i '1a [ "$1 $2 $3 $4" = "-C standin0 -P 1" ] || exit 1; shift 4' $tool
        done"#)
        .unwrap();
    let diagnose = |gid: &str| {
        let port = [("state", "4: ACTIVE"), ("link_layer", "InfiniBand"), ("gids/0", gid), ("pkeys/0", "0xffff")];
        write_files(&lab.folder().join("class/infiniband/standin0/ports/1"), &port);
        lab.sh("mount --bind class /sys/class").unwrap();
        let report = shell(&lab, &format!("LD_LIBRARY_PATH=$PWD {BINARY} diagnose --duration 100ms --format json"));
        ends(&report).into_iter().filter(|finding| finding.starts_with("link-")).collect::<Vec<String>>()
    };
    assert_eq!(diagnose("fe80::10:3"), ["link-degraded leaf2 spine1"]);
    assert_eq!(diagnose("fe80::1"), [""; 0]);
}

#[test]
fn odd_firmware_is_found_through_vendstat() {
    let Some(lab) = managed(&[]) else { return };
    // ibsim has no vendor, and no answer to a vendor's query.
    let scripts = [
        (
            "bin/ibnetdiscover",
            "#!/bin/sh\ndiscover \"$@\" | sed \"s/vendid=0x0/vendid=0x2c9/; s/devid=0x0/devid=$CHIP/\"\n",
        ),
        (
            "bin/vendstat",
            "#!/bin/sh\necho \"fw_version:  20.$(( $2 == 1 ? 31 : 39 )).1002\"; echo \"fw_psid:     'MT_1'\"\n",
        ),
    ];
    lab.sh("cp bin/ibnetdiscover bin/discover").unwrap();
    write_files(lab.folder(), &scripts);
    let of_chip = |chip: &str| shell(&lab, &format!("CHIP={chip} {BINARY} fabric --interval 0s --format json"));
    of_chip("0x101b").expect("fair", &["odd-one-out n1"]);
    assert!(of_chip("0x1021").expect("good", &[]).0["skipped"].to_string().contains("whole version"));
}

#[test]
fn missing_tools_or_rights_are_said() {
    let Some(lab) = or_skip(Lab::with_slow_hosts(0)) else { return };
    assert!(read(&lab).expect("unknown", &["fabric-unreadable"]).text(0, "observed").contains("ibnetdiscover"));
    lab.sh("mount -t tmpfs none /usr/sbin").unwrap();
    assert!(read(&lab).expect("unknown", &["fabric-unreadable"]).text(0, "observed").contains("infiniband-diags"));
}

#[test]
fn a_watch_sweeps_the_cables_between_switches() {
    let Some(lab) = managed(&[]) else { return };
    let watch = crate::watch::Watch::start(&lab, "--fabric-interval 2s");
    let mut errors = 0;
    assert!(wait_until(Duration::from_secs(60), || {
        errors += 20;
        set_counter(&lab, "\"leaf3\"[5]", "SymbolErrorCounter", errors);
        !watch.events().is_empty()
    }));
    assert_eq!(ends(&watch.stop()), ["link-errors leaf3 spine1"]);
}
