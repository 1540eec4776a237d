//! The layouts of real clusters: on Soft-RoCE and TCP, and as reference designs under the real agent.

use railcheck_lab::design::{Design, Fault, build_nvml};
use railcheck_lab::{Lab, or_skip};

use crate::support::*;

const QUICK: &str = "--nodes n[1-2] --protocol rdma --no-mpi --link 10M --qp 1 --duration 1s";

/// Emulated guests have no steady latency.
fn faults(report: &Report) -> Vec<String> {
    report.findings().into_iter().filter(|finding| !finding.starts_with("latency-high")).collect()
}

fn measured(report: &Report) -> Vec<&str> {
    let bandwidth =
        report.list("series").iter().filter(|series| series["test"].as_str().unwrap().ends_with("bandwidth"));
    let mut devices: Vec<&str> = bandwidth.map(|series| series["from_device"].as_str().unwrap()).collect();
    devices.sort_unstable();
    devices.dedup();
    devices
}

/// `$n` is the guest's number. The devices of the last layout go first.
fn lay_out(lab: &Lab, script: &str) {
    let clear = "for device in $(ls /sys/class/infiniband); do rdma link delete $device; done
        for name in eth1 eth2; do ip address flush $name; ip link set $name mtu 4200 up; done";
    for n in 1..=2 {
        lab.on(&format!("n{n}"), &format!("set -e; n={n}; {clear}; {script}; chmod a+rw /dev/infiniband/*")).unwrap();
    }
}

#[test]
fn roce_layouts_drives_and_the_bmc_on_server_guests() {
    let Some(lab) = or_skip(Lab::with_server_guests(2)) else { return };
    place_agent_in_guests(&lab, 2);
    lab.sh("for tap in p1r1 p1r2 p2r1 p2r2; do tc qdisc add dev $tap root tbf rate 10mbit burst 64k limit 16m; done")
        .unwrap();
    two_routed_rails(&lab);
    lab.sh(
        "ip link add br1 up mtu 9000 type bridge; for tap in p1r1 p1r2 p2r1 p2r2; do ip link set $tap master br1; done",
    )
    .unwrap();
    over_a_vlan(&lab);
    over_a_bond(&lab);
    a_drive_and_the_bmc(&lab);
}

/// The head node is the router, with a /31 to each port.
fn two_routed_rails(lab: &Lab) {
    lab.sh("sysctl -q net.ipv4.ip_forward=1
        for n in 1 2; do for r in 1 2; do ip address add 10.$r.$n.0/31 dev p${n}r$r; done; done")
        .unwrap();
    lay_out(
        lab,
        "for r in 1 2; do ip address add 10.$r.$n.1/31 dev eth$r; ip route add 10.$r.0.0/16 via 10.$r.$n.0
         rdma link add rxe$r type rxe netdev eth$r; done",
    );
    let report = run(lab, &format!("diagnose {QUICK}"));
    assert_eq!((faults(&report), measured(&report)), (vec![], vec!["rxe1", "rxe2"]), "{:#}", report.0);

    lab.sh("sysctl -q net.ipv4.conf.p1r2.forwarding=0").unwrap();
    let report = run(lab, "test reach --nodes n[1-2] --protocol rdma");
    assert_eq!(report.expect("unknown", &["pair-unreachable n1 n2"]).0["findings"][0]["subject"]["device"], "rxe2");
    lab.sh("for tap in p1r1 p1r2 p2r1 p2r2; do ip address flush $tap; done").unwrap();
}

fn over_a_vlan(lab: &Lab) {
    lay_out(
        lab,
        "ip link add link eth1 name eth1.100 up type vlan id 100; ip address add 10.3.0.$n/24 dev eth1.100
         rdma link add rxe1 type rxe netdev eth1",
    );
    let report = run(lab, &format!("diagnose {QUICK}"));
    assert_eq!((faults(&report), measured(&report)), (vec![], vec!["rxe1"]), "{:#}", report.0);

    drop_packets(lab, "vlan id 100");
    run(lab, "test reach --nodes n[1-2] --protocol rdma").expect("bad", &["pair-unreachable n1 n2"]);
    lab.sh("nft flush ruleset").unwrap();
}

fn over_a_bond(lab: &Lab) {
    lay_out(
        lab,
        "ip link delete eth1.100; ip link add bond1 mtu 4200 type bond mode balance-xor miimon 100
         for name in eth1 eth2; do ip link set $name down; ip link set $name master bond1; done
         ip link set bond1 up; ip address add 10.4.0.$n/24 dev bond1; rdma link add rxe1 type rxe netdev bond1; sleep 1",
    );
    let report = run(lab, &format!("diagnose {QUICK}"));
    assert_eq!((faults(&report), measured(&report)), (vec![], vec!["rxe1"]), "{:#}", report.0);

    lab.on("n2", "ip link set eth2 down; sleep 1").unwrap();
    let report = run(lab, "check --nodes n[1-2]");
    assert_eq!(report.expect("bad", &["bond-member-down n2"]).0["findings"][0]["subject"]["device"], "eth2");
}

fn a_drive_and_the_bmc(lab: &Lab) {
    let check = |node: &str| {
        let agent = format!("{}/home/.cache/railcheck/railcheck-agent-*", lab.folder().display());
        let line = format!("{agent} check --area hardware --no-store --timeout 5m --format json");
        Report::of(lab.command("ssh").args([&format!("root@{node}"), &line]).output().unwrap())
    };
    let healthy = check("n1");
    let skipped = healthy.expect("good", &[]).0["skipped"].to_string();
    assert!(!skipped.contains("bmc-event") && !skipped.contains("drive-unhealthy"), "{skipped}");

    // A platform event of a memory sensor: uncorrectable ECC.
    lab.on("n2", "ipmitool raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 0x0c 0x53 0x6f 1 0xff 0xff").unwrap();
    let report = check("n2");
    assert!(report.expect("bad", &["drive-unhealthy n2", "bmc-event n2"]).text(0, "observed").contains("reliability"));
}

#[test]
fn tcp_rails_run_together_and_a_shared_bottleneck_is_named() {
    let Some(lab) = shaped(4, "1gbit") else { return };
    lab.add_rails(4, 4, "20mbit").unwrap();
    let test = "test bandwidth --nodes n[1-4] --rails rail1,rail2,rail3,rail4 --link 20M --qp 1";
    let report = run(&lab, test);
    assert_eq!(measured(report.expect("good", &[])), ["rail1", "rail2", "rail3", "rail4"]);

    // Each rail alone still gets its rate, so only a test of all at once can see this.
    lab.share_rails(3, 4, "36mbit").unwrap();
    // A stream that catches up after a loss can read a tenth above its link's rate.
    run(&lab, &test.replace("20M", "21M")).expect("bad", &["shared-bottleneck n3"]);
}

#[test]
fn the_agent_reads_each_design_live() {
    let Some(lab) = or_skip(Lab::with_hosts(0)) else { return };
    build_nvml(lab.folder()).unwrap();
    for name in Design::names().unwrap() {
        let design = Design::named(&name).unwrap();
        let faults = [None, Some(Fault::GpuNeedsReset)];
        for fault in faults.into_iter().filter(|fault| fault.is_none_or(|fault| design.can_have(fault))) {
            let root = tempfile::tempdir_in(lab.folder()).unwrap();
            design.write_node(root.path(), 1, fault).unwrap();
            let root = root.path().display();
            let script = format!(
                "mount --bind {root}/sys /sys; LD_LIBRARY_PATH=$PWD DESIGN_NVML={root}/nvml \
                 {BINARY} check --area gpu,pcie --format json"
            );
            let report = Report::of(lab.command("unshare").args(["-m", "sh", "-c", &script]).output().unwrap());
            let rules: Vec<&str> = report.list("findings").iter().map(|one| one["rule"].as_str().unwrap()).collect();
            assert_eq!(rules, Vec::from_iter(fault.map(|_| "gpu-reset-required")), "{name}: {:#}", report.0);
        }
    }
}
