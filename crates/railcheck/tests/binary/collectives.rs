//! `test collective` across lab hosts: on real MPI, and on stand-ins for CUDA and NCCL.

use railcheck_lab::{Lab, mpich, or_skip};

use crate::support::*;

const OPERATIONS: [&str; 7] =
    ["all-reduce", "all-gather", "all-gather-v", "all-to-all", "all-to-all-v", "broadcast", "reduce-scatter"];

fn assert_all_verified(report: &Report, ranks: f64) {
    for operation in OPERATIONS {
        let points = report.points(operation);
        assert!(
            points.len() > 3 && points.iter().all(|point| point["verified_bytes"] == point["bytes"]),
            "{operation}: {:#}",
            report.0
        );
    }
    let figure = |field: &str| report.points("all-reduce").last().unwrap()[field].as_f64().unwrap();
    assert!((figure("algorithm_bits_per_s") * figure("seconds") / figure("bytes") - 8.0).abs() < 1e-6);
    assert!((figure("bits_per_s") / figure("algorithm_bits_per_s") - 2.0 * (ranks - 1.0) / ranks).abs() < 1e-6);
}

#[test]
fn every_operation_runs_on_mpi_and_splitting_names_a_slow_node() {
    let Some((lab, mpich)) = or_skip(mpich().and_then(|mpich| Ok((Lab::with_hosts(4)?.for_mpi()?, mpich)))) else {
        return;
    };
    let yields = "OMPI_MCA_mpi_yield_when_idle=1";
    let collective =
        |flags: &str| shell(&lab, &format!("{yields} {BINARY} test collective --format json --library mpi {flags}"));
    assert_all_verified(&collective("--nodes n[1-3] --op all --max-size 16KiB --type int64"), 3.0);
    assert_all_verified(
        &collective(&format!("--nodes 10.77.0.[1-2] --op all --max-size 16KiB --mpi {}", mpich.display())),
        2.0,
    );

    // Four ranks on two cores do not fill their links, so half of the rate is stated.
    (1..=4).for_each(|node| lab.shape(node, "200mbit").unwrap());
    let flags = "--nodes n[1-4] --link 100M --op allgather --max-size 2MiB";
    collective(flags).expect("good", &[]);
    let soaked = collective(&format!("{flags} --soak 4s"));
    assert_eq!(soaked.0["soak"]["seconds"].as_f64(), Some(4.0), "{:#}", soaked.0);
    lab.shape(3, "25mbit").unwrap();
    let report = collective(flags);
    assert_eq!(report.expect("bad", &["slow-node n3"]).0["exclude"], "n3");
}

fn with_stand_ins(hosts: u8) -> Option<Lab> {
    let lab = or_skip(Lab::with_hosts(hosts))?;
    build_stand_ins(&lab, &[("cuda", "libcuda.so.1"), ("nccl", "libnccl.so.2"), ("nccl", "accl.so -DACCL")]);
    lab.sh("mkdir -m 777 mail").unwrap();
    Some(lab)
}

fn on_gpus(lab: &Lab, fault: &str, flags: &str) -> Report {
    let variables = format!("LD_LIBRARY_PATH=$PWD NCCL_STAND_IN_FOLDER=$PWD/mail NCCL_STAND_IN={fault}");
    shell(lab, &format!("{variables} {BINARY} test collective --format json --link 50M {flags}"))
}

#[test]
fn ranks_meet_without_mpi_and_a_faulty_node_is_named() {
    let Some(lab) = with_stand_ins(4) else { return };
    let report = on_gpus(&lab, "", "--nodes n[1-2] --op all --max-size 16KiB --port 7000");
    assert_all_verified(report.expect("unknown", &["messages-too-small"]), 4.0);

    let run = |fault: &str| on_gpus(&lab, fault, "--nodes n[1-4] --gpus 1 --op allgather --max-size 1MiB --timeout 3s");
    run("").expect("good", &[]);
    run("slow@n2").expect("bad", &["slow-node n2"]);
    run("corrupt@n3").expect("bad", &["data-corrupted n3"]);
    assert!(
        run("fail@n1").expect("bad", &["collective-failed n1"]).text(0, "observed").contains("unhandled system error")
    );
    run("hang@n4").expect("bad", &["collective-failed n4"]);
    let late = on_gpus(&lab, "stuck-copy@n2", "--nodes n[1-2] --max-size 16KiB --timeout 2s");
    assert!(late.0["findings"].to_string().contains("on n2 never arrived"), "{:#}", late.0);
    assert_eq!(run("sockets@n1").findings(), ["nccl-on-sockets n1"]);
    assert!(lab.sh("pgrep -f 'worke[r] --child'").is_err());
}

#[test]
fn a_contract_is_held_against_every_group_and_a_soak_changes_the_groups() {
    let Some(lab) = with_stand_ins(4) else { return };
    let line = "[[contract.collective]]\nop = \"all-gather\"\nnodes = 2\nbus_bandwidth = \"40Mb/s\"\n";
    write_files(lab.folder(), &[("site.toml", line)]);
    let flags = "--nodes n[1-4] --gpus 1 --op allgather --max-size 1MiB --expect site.toml";
    let healthy = on_gpus(&lab, "", &format!("{flags} --soak 6s"));
    assert_eq!(healthy.0["contract"]["lines"][0]["passed"], "n[1-4]", "{:#}", healthy.0);
    assert_eq!((healthy.0["soak"]["seconds"].as_f64(), &healthy.0["soak"]["turns"]), (Some(6.0), &3.into()));
    let slow = on_gpus(&lab, "slow@n2", flags);
    assert_eq!(slow.0["contract"]["lines"][0]["failed"], "n2", "{:#}", slow.0);
}

#[test]
fn what_is_missing_is_named() {
    let Some(lab) = with_stand_ins(0) else { return };
    let accl = on_gpus(&lab, "", "--library accl --library-path ./accl.so --op ALLToALLA --max-size 4KiB");
    let library = &accl.0["series"][0]["library"];
    assert!(library["name"] == "accl" && library["path"].as_str().unwrap().ends_with("/accl.so"), "{:#}", accl.0);
    let lacks = [
        ("no-gpu", "", "no CUDA-capable device"),
        ("old-driver", "", "it has CUDA 10.2"),
        ("full", "", "lower --max-size"),
        ("", "--gpus 8", "it has 2 GPUs visible"),
        ("", "--library-path /no/libnccl.so.2", "/no/libnccl.so.2"),
        ("", "--library accl", "is plain NCCL 2.21.5"),
    ];
    for (fault, flags, words) in lacks {
        let report = on_gpus(&lab, fault, flags);
        assert!(report.verdict() == "unknown" && report.text(0, "observed").contains(words), "{:#}", report.0);
    }
    let wheel = "venv/lib/python3.12/site-packages/nvidia/nccl/lib";
    lab.sh(&format!("mkdir -p {wheel}; mv libnccl.so.2 {wheel}")).unwrap();
    let found = on_gpus(&lab, " VIRTUAL_ENV=$PWD/venv", "--max-size 4KiB");
    assert!(found.0["series"][0]["library"]["path"].as_str().is_some_and(|path| path.contains(wheel)), "{:#}", found.0);
    lab.sh(": > libcuda.so.1").unwrap();
    assert!(on_gpus(&lab, "", "").text(0, "observed").contains("no NVIDIA driver"));
}
