//! Pastes from AMD's GPUs and from EFA, and the published figures of healthy clusters.

use railcheck_model::{Evidence, Verdict};

use super::judged;
use crate::examples::{outline, pasted};

/// nccl-tests at one size. `network` is the rate and the number of a node's adapters, as the flags give them.
fn table(test: &str, gpu: &str, [nodes, gpus]: [u32; 2], gib: u64, gigabytes: f64, network: &str) -> Evidence {
    let ranks = nodes * gpus;
    let rank = |rank: u32| {
        format!("#  Rank {rank} Group 0 Pid 1 on n{} device {} [0000:05:00] {gpu}\n", rank / gpus, rank % gpus)
    };
    let factor = f64::from(ranks - 1) / f64::from(ranks) * if test == "all_reduce" { 2.0 } else { 1.0 };
    let (bytes, algorithm) = (gib << 30, gigabytes / factor);
    let half = format!("{:.1} {algorithm:.2} {gigabytes:.2} 0", bytes as f64 / algorithm / 1e3);
    let mut evidence = pasted(&format!(
        "# Collective test starting: {test}_perf\n{}# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
         {bytes} {} float {} -1 {half} {half}\n# Out of bounds values : 0 OK\n",
        (0..ranks).map(rank).collect::<String>(),
        bytes / 4,
        if test == "all_reduce" { "sum" } else { "none" },
    ));
    match network.split_once('x') {
        Some((nics, link)) if !network.contains('.') => {
            (evidence.stated.nics, evidence.stated.link) = (nics.parse().ok(), link.parse().ok())
        }
        _ => evidence.merge(pasted(&format!("The nodes are {network} instances."))),
    }
    evidence
}

#[test]
fn published_figures_are_good_and_half_of_them_bad() {
    let (reduce, to_all) = ("all_reduce", "alltoall");
    let published = [
        (reduce, "AMD Instinct MI300X", [1, 8], 8, 316.0, ""),
        (reduce, "AMD Instinct MI300X", [1, 8], 4, 313.0, ""),
        (reduce, "AMD Instinct MI300X", [1, 2], 4, 48.0, ""),
        (reduce, "AMD Instinct MI300X", [2, 8], 8, 356.0, "8x400G"),
        (reduce, "AMD Instinct MI325X", [1, 8], 8, 318.0, ""),
        (reduce, "AMD Instinct MI325X", [2, 8], 8, 350.0, "8x400G"),
        (reduce, "AMD Instinct MI325X", [8, 8], 8, 349.0, "8x400G"),
        (reduce, "AMD Instinct MI355X", [1, 8], 8, 407.0, ""),
        (to_all, "AMD Instinct MI355X", [1, 8], 8, 361.0, ""),
        (reduce, "AMD Instinct MI355X", [2, 8], 8, 369.0, "8x400G"),
        (reduce, "AMD Instinct MI355X", [4, 8], 8, 370.0, "8x400G"),
        (to_all, "AMD Instinct MI355X", [2, 8], 8, 87.0, "8x400G"),
        (to_all, "AMD Instinct MI355X", [4, 8], 8, 50.0, "8x400G"),
        (reduce, "NVIDIA B200", [1, 8], 1, 723.0, ""),
        (reduce, "NVIDIA B200", [1, 8], 4, 741.0, ""),
        (reduce, "NVIDIA B200", [1, 8], 8, 839.0, ""),
        (reduce, "NVIDIA B200", [1, 8], 16, 846.0, ""),
        (reduce, "NVIDIA B200", [4, 8], 8, 380.0, "p6-b200.48xlarge"),
        (reduce, "NVIDIA B300 SXM6 AC", [1, 8], 8, 835.0, ""),
        (reduce, "NVIDIA B300 SXM6 AC", [2, 8], 8, 767.0, "16x400G"),
        (reduce, "NVIDIA GB200", [1, 4], 8, 663.0, ""),
        (reduce, "NVIDIA GB200", [2, 4], 8, 892.0, "4x400G"),
        (reduce, "NVIDIA GB200", [18, 4], 8, 835.0, "4x400G"),
        (reduce, "NVIDIA GB200", [36, 4], 8, 793.0, "4x400G"),
        (reduce, "NVIDIA GB200", [360, 4], 8, 381.0, "4x400G"),
        (to_all, "NVIDIA GB200", [16, 4], 8, 623.0, "4x400G"),
        (to_all, "NVIDIA GB200", [32, 4], 8, 90.0, "4x400G"),
        (reduce, "NVIDIA GB300", [1, 4], 8, 681.0, ""),
        (reduce, "NVIDIA GB300", [16, 4], 8, 898.0, "4x800G"),
        (reduce, "NVIDIA A100-SXM4-80GB", [2, 8], 2, 78.0, "p4de.24xlarge"),
        (reduce, "NVIDIA H100 80GB HBM3", [2, 8], 8, 479.0, "p5.48xlarge"),
        (reduce, "NVIDIA H200", [4, 8], 16, 370.0, "p5en.48xlarge"),
    ];
    let mut others = Vec::new();
    for (test, gpu, layout, gib, gigabytes, network) in published {
        let verdicts =
            [1.0, 0.5].map(|share| judged(&table(test, gpu, layout, gib, gigabytes * share, network)).verdict);
        if verdicts != [Verdict::Good, Verdict::Bad] {
            others.push(format!("{gigabytes}: {}, {}", verdicts[0], verdicts[1]));
        }
    }
    // A table does not say whether its trays share a rack, and without that only a rack's own figure proves anything.
    let of_racks = [
        "892: good, unknown",
        "835: good, unknown",
        "793: good, unknown",
        "381: unknown, unknown",
        "623: unknown, unknown",
        "90: unknown, unknown",
        "898: good, unknown",
    ];
    // A tree takes two p4de past their adapters' 50 GB/s, which is all that a ring could reach.
    assert_eq!(others, [&of_racks[..], &["78: good, fair"]].concat());
}

fn all_to_all(rate: impl Fn(usize, usize) -> f64) -> String {
    let each = |part: &dyn Fn(usize) -> String| (0..8).map(part).collect::<String>();
    let cell = |from, to| if from == to { " N/A".to_owned() } else { format!(" {:.3}", rate(from, to)) };
    format!("Summary: [67108864 bytes per Transfer]\nSRC\\DST{} STotal Actual", each(&|gpu| format!(" GPU 0{gpu}")))
        + &each(&|from| format!("\nGPU 0{from}{} 320.000 315.000", each(&|to| cell(from, to))))
}

#[test]
fn transferbench_shows_a_slow_link_by_its_peers_and_is_good_only_for_a_known_model() {
    let slow = judged(&pasted(&all_to_all(|from, to| if (from, to) == (2, 5) { 23.0 } else { 46.0 })));
    assert_eq!(outline(&slow.findings), "bad? GPU2 GPU5");
    let unknown = judged(&pasted(&all_to_all(|_, _| 46.0)));
    assert!(unknown.verdict == Verdict::Unknown && unknown.findings[0].next.contains("amd-smi static"));
    for (rate, verdict) in [(46.0, Verdict::Good), (29.0, Verdict::Good), (17.0, Verdict::Bad)] {
        let text = format!("GPU: 0\n    MARKET_NAME: AMD Instinct MI300X\n\n{}", all_to_all(|_, _| rate));
        assert_eq!(judged(&pasted(&text)).verdict, verdict);
    }
}

#[test]
fn the_links_of_a_pasted_board_are_judged_without_its_model() {
    let status = |odd: &str| {
        let row = |gpu| format!("GPU{gpu}   0000:{gpu}5:00.0  X U U U {} U U U\n", if gpu == 3 { odd } else { "U" });
        judged(&pasted(&format!("XGMI LINK STATUS:\n bdf link_status\n{}", (0..8).map(row).collect::<String>())))
    };
    assert_eq!((status("U").verdict, outline(&status("D").findings).as_str()), (Verdict::Good, "bad GPU3"));
    assert_eq!(outline(&status("X").findings), "bad GPU3");
}

#[test]
fn a_tab_may_follow_the_name_in_a_matrix_of_links() {
    let cell = |from, to| {
        if from == to {
            " SELF"
        } else if from * to == 10 {
            " D"
        } else {
            " U"
        }
    };
    let row = |gpu| format!("GPU{gpu}\t0000:{gpu}5:00.0 {}\n", (0..8).map(|to| cell(gpu, to)).collect::<String>());
    let text = format!("XGMI LINK STATUS:\n bdf GPU0 GPU1\n{}", (0..8).map(row).collect::<String>());
    assert_eq!(outline(&judged(&pasted(&text)).findings), "bad GPU2; bad GPU5");
}

#[test]
fn an_all_to_all_is_read_without_its_title() {
    let text = all_to_all(|_, _| 12.0).replace(" [67108864 bytes per Transfer]", "");
    assert_eq!(judged(&pasted(&format!("On MI300X\n{text}"))).verdict, Verdict::Bad);
}

#[test]
fn one_gpu_with_odd_readings_is_never_good() {
    let healthy = "73.0°C 737.0W NPS1, SPX, 0 2085Mhz 1300Mhz 0% auto 750.0W 90% 100%";
    let summary = |last: &str| {
        let row = |gpu| format!("{gpu} 2 0x74a1, 26712 {}\n", if gpu == 7 { last } else { healthy });
        judged(&pasted(&format!("===== Concise Info =====\n{}", (0..8).map(row).collect::<String>()))).verdict
    };
    let silent = "N/A N/A N/A, N/A, 0 None None 0% unknown Unsupported 0% Unsupported";
    assert_eq!(summary(healthy), Verdict::Good);
    assert_eq!([silent, &healthy.replace("2085", "600")].map(summary), [Verdict::Unknown; 2]);
    assert_eq!(judged(&pasted("GPU: 0\n TEMPERATURE:\n  HOTSPOT: 78 °C\n  MEM: 104 °C\n")).verdict, Verdict::Fair);
    let pairs = |from_cpu: &str| {
        let row = |gpu| format!("GPU 0{gpu} -> 55.20 48.50 48.50 48.50\n");
        judged(&pasted(&format!(
            "On MI300X\nUnidirectional copy peak bandwidth GB/s\nSRC+EXE\\DST CPU 00 GPU 00 GPU 01 GPU 02\n\
             CPU 00 -> 42.70 42.00 {from_cpu} 42.00\n{}",
            (0..3).map(row).collect::<String>()
        )))
        .verdict
    };
    assert_eq!(["41.00", "5.20"].map(pairs), [Verdict::Good, Verdict::Unknown]);
}

#[test]
fn an_active_efa_port_proves_nothing_and_sockets_on_its_node_need_the_plugin() {
    let port = "$ rdma link\nlink rdmap79s0/1 state ACTIVE physical_state LINK_UP\n";
    assert_eq!(judged(&pasted(port)).verdict, Verdict::Unknown);
    let sockets = judged(&pasted(&format!("{port}n1:1:2 [0] NCCL INFO NET/Socket : Using [0]ens32:10.0.0.1<0>\n")));
    assert!(sockets.verdict == Verdict::Bad && sockets.findings[0].next.contains("aws-ofi-nccl"), "{sockets:?}");
}

#[test]
fn counters_of_broadcom_and_pollara_mean_what_mellanoxs_do() {
    for line in ["bnxt_re0/1 max_retry_exceeded 900", "ionic_0/1 req_tx_retry_excd_err 900"] {
        assert_eq!(judged(&pasted(&format!("link {line}\n"))).findings[0].rule, "rdma-errors");
    }
    let damaged = judged(&pasted("$ ethtool -S eth2\nNIC statistics:\n rx_fcs_err_frames: 5000\n"));
    assert_eq!(damaged.findings[0].rule, "link-errors");
}
