//! `test gpu`, `test storage` and `--gdr` on stand-ins for NVIDIA's and AMD's libraries; and `test memory`.

use railcheck_lab::design::Design;
use railcheck_lab::{Lab, or_skip, write_gpu_node};
use railcheck_model::Gpu;

use crate::support::*;

fn gpu_node() -> Option<Lab> {
    let lab = or_skip(Lab::with_hosts(0))?;
    write_gpu_node(lab.folder()).unwrap();
    build_stand_ins(
        &lab,
        &[
            ("cuda", "libcuda.so.1"),
            ("nvml", "libnvidia-ml.so.1"),
            ("cufile", "libcufile.so.0"),
            ("verbs", "libibverbs.so.1 -Wl,-soname,libmlx5.so.1"),
        ],
    );
    lab.sh("mount --bind sys /sys").unwrap();
    Some(lab)
}

fn with(lab: &Lab, variables: &str, arguments: &str) -> Report {
    shell(
        lab,
        &format!("LD_LIBRARY_PATH=$PWD STAND_IN_WITHOUT_NVLINK=1 {variables} {BINARY} {arguments} --format json"),
    )
}

/// Each finding as "rule device".
fn faults(report: &Report) -> Vec<String> {
    let outline = |finding: &serde_json::Value| {
        format!("{} {}", finding["rule"].as_str().unwrap(), finding["subject"]["device"].as_str().unwrap_or("-"))
    };
    report.list("findings").iter().map(outline).collect()
}

#[test]
fn copies_are_graded_by_the_link_under_load() {
    let Some(lab) = gpu_node() else { return };
    let copies = |variables: &str| with(&lab, variables, "test gpu --size 32MiB --timeout 5s");
    let report = copies("");
    assert_eq!(
        ["host-to-device", "device-to-host", "peer-copy"].map(|test| report.expect("good", &[]).points(test).len()),
        [2; 3]
    );
    assert_eq!(faults(&copies("NCCL_STAND_IN=slow-copy")), ["gpu-copy-slow 0000:23:00.0"]);
    assert_eq!(faults(&copies("NCCL_STAND_IN=slow-copy STAND_IN_FAULT=narrow"))[0], "pcie-link-narrow 0000:23:00.0");
    assert!(faults(&copies("NCCL_STAND_IN=bad-copy")).contains(&"data-corrupted 0000:23:00.0".to_owned()));
    assert_eq!(faults(&copies("NCCL_STAND_IN=stuck-copy")), ["test-failed 0000:23:00.0"]);
}

#[test]
fn a_gpu_that_is_slow_or_wrong_is_named_and_the_burn_in_finds_one_that_throttles() {
    let Some(lab) = gpu_node() else { return };
    let test = |fault: &str, flags: &str| {
        with(&lab, &format!("NCCL_STAND_IN={fault}"), &format!("test gpu --size 1MiB {flags}"))
    };
    // Copies this small are not graded.
    let own_faults = |report: &Report| -> Vec<String> {
        faults(report)
            .into_iter()
            .filter(|fault| !fault.starts_with("gpu-copy-slow") && fault != "no-reference -")
            .collect()
    };
    let without = test("slow-memory", "");
    assert!(without.0["skipped"].to_string().contains("cuBLAS was not found"), "{:#}", without.0);
    assert_eq!(own_faults(&without), ["gpu-slow 0000:23:00.0"]);

    build_stand_ins(&lab, &[("cublas", "libcublas.so.12 -lm libcuda.so.1")]);
    let healthy = test("", "--soak 4s");
    assert_eq!((own_faults(&healthy).len(), healthy.0["soak"]["seconds"].as_f64()), (0, Some(4.0)), "{:#}", healthy.0);
    // The stand-in takes 4 ms for a product of side 512.
    let flops = healthy.points("compute")[0]["flops_per_s"].as_f64().unwrap();
    assert!((flops / (2.0 * 512f64.powi(3) / 0.004) - 1.0).abs() < 0.1, "{flops}");
    assert_eq!(own_faults(&test("slow-product", "")), ["gpu-slow 0000:23:00.0"]);
    assert_eq!(own_faults(&test("wrong-product", "")), ["data-corrupted 0000:23:00.0"]);
    assert!(test("old-blas", "").0["skipped"].to_string().contains("may not fit this driver"));
    assert!(own_faults(&test("throttled", "--soak 18s")).contains(&"intermittent-slow 0000:23:00.0".to_owned()));
}

/// The GPUs of the last run, as the history has them.
fn stored_gpus(lab: &Lab, report: &Report) -> Vec<Gpu> {
    let history = railcheck_store::History::open(&lab.folder().join("home/history.sqlite")).unwrap();
    history.evidence(report.0["id"].as_str().unwrap()).unwrap().hosts.remove(0).gpus
}

#[test]
fn what_nvml_refuses_stays_unread() {
    let Some(lab) = gpu_node() else { return };
    let check = |fault: &str| {
        let variables = format!("RAILCHECK_HOME=$PWD/home LD_LIBRARY_PATH=$PWD STAND_IN_FAULT={fault}");
        shell(&lab, &format!("{variables} {BINARY} check --area gpu --format json"))
    };
    let refused = check("refused");
    assert!(!refused.0["findings"].to_string().contains("nvlink-down"), "{:#}", refused.0);
    let gpus = stored_gpus(&lab, &refused);
    assert_eq!((gpus[1].throttles_read, gpus[1].nvlinks), (true, Some([18, 0])));
    assert_eq!((gpus[2].throttles_read, gpus[2].nvlinks), (false, None));
    assert_eq!(stored_gpus(&lab, &check("no-links"))[2].nvlinks, Some([0, 0]));

    let copies = with(&lab, "STAND_IN_FAULT=refused", "test gpu --size 2MiB");
    assert!(copies.0["skipped"].to_string().contains("whether the GPUs are in use"), "{:#}", copies.0);
}

#[test]
fn a_node_whose_nvml_hangs_is_not_taken_for_idle() {
    let Some(lab) = gpu_node() else { return };
    lab.sh("cd /sys/class/infiniband; mv mlx5_2 standin0; rm mlx5_*").unwrap();
    let report = with(&lab, "STAND_IN_FAULT=hang", "test bandwidth --duration 100ms");
    assert_eq!((report.0["verdict"].as_str(), report.list("series").len()), (Some("unknown"), 0), "{:#}", report.0);
    assert!(report.0["findings"].to_string().contains("NVML did not answer"), "{:#}", report.0);
    let forced = with(&lab, "STAND_IN_FAULT=hang", "test bandwidth --duration 100ms --force");
    assert_eq!(forced.list("series").len(), 1);
}

#[test]
fn storage_says_which_path_was_taken_and_leaves_nothing() {
    let Some(lab) = gpu_node() else { return };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let storage = |fault: &str| {
        let report = with(
            &lab,
            &format!("NCCL_STAND_IN={fault}"),
            &format!("test storage --size 32MiB --timeout 5s --path {}", folder.path().display()),
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        report
    };
    assert_eq!(storage("").expect("good", &[]).list("series").len(), 4);
    assert_eq!(faults(&storage("compat")), ["gds-compat-mode -"]);
    assert_eq!(faults(&storage("may-fall-back")), ["gds-path-unknown -"]);
    assert_eq!(faults(&storage("lossy")), ["data-corrupted 0000:13:00.0"]);
    assert!(storage("no-gds").text(0, "observed").contains("no GPUDirect Storage"));
    assert!(storage("stuck-file").text(0, "observed").contains("no progress"));
}

#[test]
fn gpu_buffers_go_by_dma_buf_or_peermem_and_never_fall_back() {
    let Some(lab) = gpu_node() else { return };
    lab.sh("cd /sys/class/infiniband; mv mlx5_2 standin0; rm mlx5_*").unwrap();
    let gdr = |fault: &str, test: &str| {
        with(&lab, &format!("STAND_IN_FAULT={fault}"), &format!("test {test} --gdr --duration 100ms"))
    };
    let in_gpus = |report: &Report| report.list("series").iter().filter(|series| series["memory"] == "gpu").count();
    for (fault, test, mapping) in
        [("", "bandwidth", "dma-buf"), ("peermem", "bandwidth", "peermem"), ("", "latency", "dma-buf")]
    {
        let report = gdr(fault, test);
        assert_eq!((report.list("series").len(), in_gpus(&report)), (2, 1), "{:#}", report.0);
        assert!(report.0["notes"].to_string().contains(&format!("mapped by {mapping}")));
    }
    let report = gdr("no-gdr", "bandwidth");
    assert!(
        in_gpus(&report) == 0
            && report.text(0, "rule") == "gdr-failed"
            && report.text(0, "observed").contains("by peermem"),
        "{:#}",
        report.0
    );
}

#[test]
fn scatter_to_cqe_is_turned_off_only_on_mlx5_and_an_old_provider_is_refused() {
    let Some(lab) = gpu_node() else { return };
    lab.sh("cd /sys/class/infiniband; mv mlx5_2 standin0; rm mlx5_*").unwrap();
    let gdr = |variables: &str| with(&lab, variables, "test latency --gdr --duration 100ms");
    let ran_in_gpu = |report: &Report| report.list("series").iter().any(|series| series["memory"] == "gpu");
    assert!(ran_in_gpu(&gdr("STAND_IN_FAULT=not-mlx5")));

    build_stand_ins(&lab, &[("verbs", "libibverbs.so.1 -Wl,-soname,libmlx5.so.1 -DOLD_PROVIDER")]);
    let refused = gdr("");
    assert!(!ran_in_gpu(&refused));
    assert!(refused.0["findings"].to_string().contains("MLX5_SCATTER_TO_CQE=0"), "{:#}", refused.0);
    assert!(ran_in_gpu(&gdr("MLX5_SCATTER_TO_CQE=0")));
}

#[test]
fn amds_gpus_are_tested_through_hip_rocblas_and_rccl() {
    let Some(lab) = or_skip(Lab::with_hosts(0)) else { return };
    Design::named("mi300x-roce").unwrap().write_node(lab.folder(), 1, None).unwrap();
    lab.sh("mkdir -p rocm/lib messages; mount --bind sys /sys").unwrap();
    build_stand_ins(
        &lab,
        &[
            ("hip", "rocm/lib/libamdhip64.so.6 -Wl,-soname,libamdhip64.so.6"),
            ("rocblas", "rocm/lib/librocblas.so.4 -lm rocm/lib/libamdhip64.so.6"),
            ("nccl", "rocm/lib/librccl.so.1"),
            ("verbs", "libibverbs.so.1"),
        ],
    );
    let with_rocm = |fault: &str, arguments: &str| {
        let variables = "ROCM_PATH=$PWD/rocm NCCL_STAND_IN_FOLDER=$PWD/messages STAND_IN_FAULT=not-mlx5";
        with(&lab, &format!("{variables} NCCL_STAND_IN={fault}"), arguments)
    };
    let slow = with_rocm("slow-peer", "test gpu --size 32MiB");
    assert_eq!((slow.points("peer-copy").len(), slow.points("compute").len()), (2, 2), "{:#}", slow.0);
    let rates = slow.points("peer-copy").iter().map(|point| point["bits_per_s"].as_f64().unwrap()).collect::<Vec<_>>();
    assert!(rates[1] < 50e9 && rates[0] > 2.0 * rates[1], "{rates:?}");
    assert!(faults(&slow).contains(&"gpu-copy-slow 0000:26:00.0".to_owned()), "{:#}", slow.0);
    for fault in ["bad-copy", "wrong-product"] {
        assert!(faults(&with_rocm(fault, "test gpu --size 1MiB")).contains(&"data-corrupted 0000:26:00.0".to_owned()));
    }
    assert!(with_rocm("no-gpu", "test gpu").text(0, "observed").contains("/dev/kfd"));

    let collective = with_rocm("", "test collective --library rccl --max-size 1MiB");
    let text = collective.0.to_string();
    assert!(text.contains("librccl.so.1") && text.contains("each use 1 link of 48 GB/s"), "{:#}", collective.0);

    lab.sh(
        "cd /sys/class/infiniband; mv bnxt_re0 standin0; rm bnxt_re*; echo InfiniBand > standin0/ports/1/link_layer",
    )
    .unwrap();
    let gdr = with_rocm("", "test bandwidth --gdr --duration 100ms");
    assert!(gdr.0["notes"].to_string().contains("mapped by dma-buf"), "{:#}", gdr.0);

    // Reading xgmi_error clears it. A reader of this pipe would hang.
    lab.sh("cd /sys/bus/pci/devices/0000:05:00.0; rm xgmi_error; mkfifo xgmi_error").unwrap();
    with_rocm("", "check --area gpu").expect("good", &[]);
}

#[test]
fn memory_is_measured_on_each_numa_node() {
    // The lab keeps others from measuring at the same time.
    let Some(lab) = or_skip(Lab::with_hosts(0)) else { return };
    let report = run(&lab, "test memory");
    let points = report.points("memory-triad");
    assert!(
        !points.is_empty()
            && points
                .iter()
                .all(|point| point["verified_bytes"] == point["bytes"] && point["bits_per_s"].as_f64() > Some(0.0))
    );
}
