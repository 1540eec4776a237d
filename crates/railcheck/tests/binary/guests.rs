//! Real verbs, on Soft-RoCE in two emulated guests.

use railcheck_lab::{Lab, output_of};
use serde_json::json;

use crate::console::Server;
use crate::support::*;

/// Emulated guests have no steady latency, so these tests do not judge it.
fn faults(report: &Report) -> Vec<String> {
    report.findings().into_iter().filter(|finding| !finding.starts_with("latency-high")).collect()
}

/// Guests take half a minute to start, so these share a pair. Each undoes what it plants, but for the last.
#[test]
fn between_two_guests() {
    let Some(lab) = guests(2) else { return };
    every_operation_moves_verified_data(&lab);
    the_console_tests_rdma(&lab);
    crate::watch::datagrams_find_loss_on_the_rdma_path(&lab);
    mpi_on_tcp_is_found_on_a_machine_with_rdma(&lab);
    planted_settings_each_end_in_their_finding(&lab);
    the_code_for_efa_runs_on_unreliable_datagrams(&lab);
    a_peer_that_is_killed_mid_test_is_named(&lab);
}

fn the_console_tests_rdma(lab: &Lab) {
    let server = Server::start(lab, "[cluster.lab]\nnodes = 'n[1-2]'\n");
    let order =
        json!({ "kind": "bandwidth", "cluster": "lab", "op": "read", "link": "20M", "qp": 2, "duration": "1s" });
    let report = server.run(lab, order);
    assert!(report.points("read-bandwidth").len() >= 2, "{:#}", report.0);
    let node = server.node(lab, "n2");
    assert!(node["checks"].to_string().contains("RDMA bandwidth"), "{node:#}");
    assert_eq!(
        (&node["facts"]["links"][0]["network"], &node["facts"]["links"][0]["rail"]),
        (&"RoCE".into(), &"rxe0".into())
    );
    lab.sh("kill $(cat serve.pid)").unwrap();
}

fn every_operation_moves_verified_data(lab: &Lab) {
    run(lab, "check --nodes n[1-2]").expect("good", &[]);
    (1..=2).for_each(|node| lab.shape_guest(node, "20mbit").unwrap());
    for operation in ["write", "read", "send"] {
        let report = run(lab, &format!("diagnose --no-mpi --nodes n[1-2] --link 20M --op {operation} --qp 2"));
        assert_eq!(faults(&report), [""; 0], "{:#}", report.0);
        assert!(report.list("series").iter().all(|series| series["protocol"] == "rdma"));
        let (bandwidth, latency) =
            (report.points(&format!("{operation}-bandwidth")), report.points(&format!("{operation}-latency")));
        assert!(
            bandwidth.len() >= 2 && bandwidth.iter().all(|point| point["verified_bytes"] == 2 * 65536),
            "{bandwidth:?}"
        );
        // The shaper passes 20 x 4096/4154 = 19.7 Mb/s.
        assert!(bandwidth.iter().all(|point| point["bits_per_s"].as_f64().unwrap() < 20.5e6), "{bandwidth:?}");
        assert!(latency[0]["seconds"].as_f64().unwrap() > 0.0 && latency[0]["verified_bytes"].as_u64().unwrap() >= 7);
    }

    let soaked = run(lab, "test bandwidth --nodes n[1-2] --link 20M --duration 1s --qp 2 --soak 4s");
    let rates = soaked.0["soak"]["plots"][0]["values"].as_array().unwrap();
    assert!(
        rates.len() == 4 && rates.iter().all(|rate| (5e6..22e6).contains(&rate.as_f64().unwrap())),
        "{:#}",
        soaked.0
    );

    let alone = "ssh n1 '.cache/railcheck/railcheck-agent-* diagnose --duration 500ms --format json'";
    let report = Report::of(lab.command("sh").args(["-c", alone]).output().unwrap());
    assert_eq!(faults(&report), [""; 0], "{:#}", report.0);
    assert_eq!(report.points("write-bandwidth")[0]["verified_bytes"], 4 * 65536);
    lab.sh("tc qdisc del dev p1 root; tc qdisc del dev p2 root").unwrap();
}

fn mpi_on_tcp_is_found_on_a_machine_with_rdma(lab: &Lab) {
    let report = shell(
        lab,
        &format!(
            "OMPI_MCA_orte_tmpdir_base=/dev/shm OMPI_MCA_btl=self,tcp {BINARY} test mpi --nodes n[1-2] --duration 300ms --qp 1 --format json"
        ),
    );
    assert_eq!(report.findings()[0], "mpi-on-tcp", "{:#}", report.0);
    assert!(
        report.text(0, "observed").contains("btl tcp") && report.text(0, "observed").contains("rdma 0 B"),
        "{:#}",
        report.0
    );
}

fn planted_settings_each_end_in_their_finding(lab: &Lab) {
    let quick = "--nodes n[1-2] --protocol rdma --duration 300ms";

    let report = run(lab, &format!("diagnose --no-mpi {quick} --gid-index 7"));
    report.expect("bad", &["roce-gid-wrong n1", "roce-gid-wrong n2"]);
    assert!(report.text(0, "next").contains("NCCL_IB_GID_INDEX=1"));

    run(lab, &format!("test reach {quick} --pkey 0x8001")).expect("unknown", &["rdma-unusable n1", "rdma-unusable n2"]);
    run(lab, &format!("test reach {quick} --pkey 0xffff --traffic-class 96 --service-level 3")).expect("good", &[]);

    output_of(lab.command("ssh").args(["n2", "echo 'ulimit -l 64' > .bashrc"])).unwrap();
    let report = run(lab, &format!("test bandwidth {quick}"));
    assert_eq!(report.findings()[0], "memlock-limited n2", "{:#}", report.0);
    assert!(report.text(0, "observed").contains("ibv_reg_mr failed") && report.text(0, "observed").contains("64 KiB"));
    lab.sh("ssh n2 rm .bashrc").unwrap();

    lab.sh("ip link set p2 mtu 1500").unwrap();
    run(lab, &format!("test reach {quick}")).expect("bad", &["mtu-mismatch n1 n2"]);
    lab.sh("ip link set p2 mtu 9000").unwrap();

    drop_packets(lab, "udp dport 4791");
    let report = run(lab, &format!("diagnose --no-mpi {quick}"));
    report.expect("bad", &["pair-unreachable n1 n2"]);
    assert!(report.text(0, "observed").contains("status 12"));
    lab.sh("nft flush ruleset").unwrap();

    // The login needs eth0, so the device moves to a VLAN that is down.
    let vlan = "ip link add link eth0 name spare type macvlan";
    lab.on("n2", &format!("rdma link delete rxe0; {vlan}; rdma link add rxe0 type rxe netdev spare")).unwrap();
    let report = run(lab, "diagnose --no-mpi --nodes n[1-2] --duration 300ms");
    assert_eq!((report.verdict(), report.findings()[0].as_str()), ("bad", "port-down n2"), "{:#}", report.0);
    assert_eq!(report.0["first_broken_rung"], "configuration");
    assert!(!report.points("bandwidth").is_empty(), "TCP stands in");
    lab.on("n2", "rdma link delete rxe0; ip link delete spare; rdma link add rxe0 type rxe netdev eth0").unwrap();
    lab.on("n2", "chmod a+rw /dev/infiniband/*").unwrap();
}

/// Nothing acknowledges a datagram, so the rate means nothing here.
fn the_code_for_efa_runs_on_unreliable_datagrams(lab: &Lab) {
    build_stand_ins(lab, &[("efa_on_ud", "libefa.so.1 -Wl,-soname,libefa.so.1 -libverbs")]);
    let on_both = |script: &str| ["n1", "n2"].map(|node| lab.on(node, script).unwrap());
    on_both("rdma dev set rxe0 name efa_0");
    // Otherwise libibverbs loads the real provider first.
    lab.sh(&format!(
        "for n in 1 2; do ssh n$n 'echo export LD_PRELOAD={}/libefa.so.1 > .bashrc'; done",
        lab.folder().display()
    ))
    .unwrap();

    let report =
        run(lab, "diagnose --no-mpi --nodes n[1-2] --protocol rdma --link 1M --qp 2 --size 1KiB --duration 500ms");
    assert!(!report.points("send-bandwidth").is_empty(), "{:#}", report.0["findings"]);
    assert_eq!(report.points("send-bandwidth")[0]["verified_bytes"], 2 * 1024, "{:#}", report.0);
    assert_eq!(report.points("send-latency")[0]["verified_bytes"], 8);

    drop_packets(lab, "udp dport 4791");
    let report = run(lab, "test reach --nodes n[1-2] --protocol rdma");
    assert!(report.expect("bad", &["pair-unreachable n1 n2"]).text(0, "next").contains("security group"));
    lab.sh("nft flush ruleset; for n in 1 2; do ssh n$n rm .bashrc; done").unwrap();
    on_both("rdma dev set efa_0 name rxe0");
}

fn a_peer_that_is_killed_mid_test_is_named(lab: &Lab) {
    let kills: [&dyn Fn(); 2] = [&|| drop(lab.on("n2", &format!("kill -KILL $({AGENTS})")).unwrap()), &|| {
        drop(lab.sh("kill -KILL $(cat n2.pid)").unwrap())
    }];
    for kill in kills {
        let child = start(lab, "test bandwidth --nodes n[1-2] --protocol rdma --duration 10m");
        wait_for_traffic(lab, 2, 4 << 20);
        kill();
        finish(child).expect("bad", &["node-unreachable n2", "not-measured n1"]);
        assert!(lab.on("n1", AGENTS).is_err(), "an agent is left");
    }
}

#[test]
fn clients_to_a_server_and_a_full_mesh() {
    let Some(lab) = guests(3) else { return };
    (1..=3).for_each(|node| lab.shape_guest(node, "10mbit").unwrap());
    lab.sh("for n in 1 2 3; do ssh n$n 'echo NCCL_IB_TC=106 > .nccl.conf'; done").unwrap();
    let report =
        run(&lab, "test bandwidth --protocol rdma --clients n[2-3] --servers n1 --link 10M --qp 1 --duration 4s");
    assert!(report.0["notes"].to_string().contains("traffic class 106 (DSCP 26), from NCCL_IB_TC"), "{:#}", report.0);
    let total = report.0["totals"][0]["bits_per_s"].as_f64().unwrap();
    assert!(report.points("write-bandwidth").len() == 2 && (5e6..11e6).contains(&total), "{:#}", report.0);

    let report =
        run(&lab, "test bandwidth --protocol rdma --model fullmesh --nodes n[1-3] --link 10M --qp 1 --duration 1s");
    assert_eq!(report.list("series").len(), 6, "{:#}", report.0);
    assert!(report.points("write-bandwidth").iter().all(|point| point["verified_bytes"] == 65536));

    // Lost packets make Soft-RoCE count, so this shows that counters are read before and after.
    drop_packets(&lab, "iifname p1 udp dport 4791 numgen inc mod 50 == 25");
    let report = run(&lab, "test bandwidth --protocol rdma --nodes n[1-2] --link 10M --qp 1 --duration 1s");
    assert!(report.0["notes"].to_string().contains("rcvd_seq_err +"), "{:#}", report.0);
}
