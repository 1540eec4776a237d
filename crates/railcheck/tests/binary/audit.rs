//! `check`, `fix` and `bundle`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use railcheck_lab::{Lab, or_skip, output_of, write_gpu_node};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::support::*;

pub(crate) const CARD: &str = "sys/bus/pci/devices/0000:34:00.0";
pub(crate) const GOVERNOR: &str = "sys/devices/system/cpu/cpufreq/policy3/scaling_governor";
const STATISTICS: &str = "sys/module/nvidia_fs/parameters/rw_stats_enabled";

/// A saved node in `node`, under a folder that is also railcheck's home.
pub(crate) struct Saved(pub TempDir);

impl Saved {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let saved = Self(tempdir().unwrap());
        write_gpu_node(&saved.path("")).unwrap();
        write_files(&saved.path(""), files);
        saved
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.path().join("node").join(file)
    }

    pub(crate) fn poke(&self, device: &str, offset: usize, byte: u8) {
        let file = self.path(&format!("sys/bus/pci/devices/0000:{device}/config"));
        let mut config = fs::read(&file).unwrap();
        config[offset] = byte;
        fs::write(file, config).unwrap();
    }

    pub(crate) fn output(&self, arguments: &str) -> Output {
        local(self.0.path(), arguments).current_dir(self.0.path()).output().unwrap()
    }

    pub(crate) fn report(&self, arguments: &str) -> Report {
        Report::of(self.output(&format!("{} --format json", arguments.trim())))
    }

    pub(crate) fn check(&self, flags: &str) -> Report {
        self.report(&format!("check --root node {flags}"))
    }

    /// The exit status and standard output.
    pub(crate) fn text(&self, arguments: &str) -> (i32, String) {
        let output = self.output(arguments.trim());
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }
}

pub(crate) fn unpacked(archive: &Path, member: &str) -> String {
    output_of(Command::new("tar").arg("xzOf").arg(archive).args(["--wildcards", &format!("*{member}")])).unwrap()
}

#[test]
fn every_row_of_the_gds_cheat_sheet_has_a_rule_or_a_place_in_the_bundle() {
    let saved = Saved::with(&[
        ("proc/self/environ", "CUFILE_LOGFILE_PATH=/cufile.log\0"),
        ("cufile.log", "a line"),
        ("sys/class/dmi/id/sys_vendor", "Maker"),
    ]);
    for (row, rule) in [
        ("Compat mode, allowed", "gds-compat-allowed"),
        ("Compat mode, forced or observed", "gds-compat-mode"),
        ("Log level", "gds-log-level"),
        ("nvidia-fs stats", "gds-stats-enabled"),
        ("GDR and RDMA stats", "rdma-errors"),
        ("Relaxed ordering", "relaxed-ordering-off"),
        ("MAX_ACC_OUT_READ", "outstanding-reads"),
        ("Persistent mode", "gpu-persistence-off"),
        ("Clock speed", "gpu-throttled"),
        ("BAR size", "gpu-bar-small"),
        ("NUMA affinity of the process", "cpu-binding"),
        ("NUMA affinity of adapter and GPU", "gpu-far-from-adapter"),
        ("MRRS", "pcie-read-request-small"),
        ("CPU governor", "cpu-governor"),
        ("RX/TX ring", "nic-rings-small"),
        ("RX/TX channels", "nic-channels-few"),
        ("LRO", "nic-lro-off"),
        ("IRQ affinity", "irq-affinity"),
        ("IRQ balance", "irqbalance-running"),
        ("TX queue length", "tx-queue-short"),
        ("MTU", "roce-mtu-small"),
        ("nvtx", "gds-profiling"),
        ("dmesg errors", "gpu-xid"),
        ("MIG mode", "gpu-mig-enabled"),
        ("Fabric manager", "fabric-manager-down"),
    ] {
        assert_eq!(saved.text(&format!("rules {rule}")).0, 0, "{row}");
    }
    saved.report("bundle --root node --out ticket.tgz").expect("good", &[]);
    for (row, member, words) in [
        ("Measure GDR performance", "reproduce.txt", "--use_cuda"),
        ("Use Nsight Systems", "reproduce.txt", "nsys profile"),
        ("printenv", "environment.txt", "CUFILE_LOGFILE_PATH"),
        ("lsb_release", "os-release.txt", "Some Linux"),
        ("dmidecode", "dmi.txt", "Maker"),
        ("Virtual or bare metal", "container.txt", "bare metal"),
        ("docker inspect", "reproduce.txt", "docker container inspect"),
        ("cufile.log", "cufile.log", "a line"),
        ("gds_log_collection.py", "reproduce.txt", "gds_log_collection.py"),
        ("dmesg", "kernel.log", "Linux version"),
    ] {
        assert!(unpacked(&saved.0.path().join("ticket.tgz"), member).contains(words), "{row}");
    }
}

#[test]
fn each_planted_fault_of_a_saved_node_gives_its_finding() {
    let in_card = |file: &str| format!("{CARD}/{file}");
    for (file, text, verdict, rule) in [
        (GOVERNOR, "powersave", "fair", "cpu-governor"),
        (STATISTICS, "1", "fair", "gds-stats-enabled"),
        ("proc/self/environ", "CUFILE_FORCE_COMPAT_MODE=true\0", "bad", "gds-compat-mode"),
        ("proc/self/environ", "A=b\0CUFILE_LOGGING_LEVEL=TRACE\0", "fair", "gds-log-level"),
        ("proc/self/status", "Cpus_allowed_list:\t200-207", "fair", "cpu-binding"),
        ("dev/kmsg", "4,9,5000000,-;NVRM: Xid (PCI:0000:23:00): 79, gone", "bad", "gpu-xid"),
        ("sys/devices/system/edac/mc/mc0/ue_count", "1", "bad", "memory-errors"),
        ("sys/class/nvme/nvme0/state", "dead", "bad", "drive-unhealthy"),
        (&in_card("aer_dev_fatal"), "DLP 2\nTOTAL_ERR_FATAL 2", "bad", "pcie-errors"),
        (&in_card("iommu_group/type"), "DMA-FQ", "fair", "iommu-translates"),
        (&in_card("infiniband/mlx5_3/fw_ver"), "28.36.1010", "fair", "odd-one-out"),
        (&in_card("infiniband/mlx5_3/ports/1/counters/symbol_error"), "65535", "fair", "link-errors"),
        ("sys/bus/pci/devices/0000:31:00.0/current_link_width", "4", "bad", "pcie-link-narrow"),
    ] {
        let report = Saved::with(&[(file, text)]).check("");
        assert_eq!(
            (report.verdict(), report.findings()[0].as_str()),
            (verdict, format!("{rule} gpu07").as_str()),
            "{:#}",
            report.0
        );
    }
    let hot = [("sys/class/hwmon/hwmon0/temp1_input", "101000"), ("sys/class/hwmon/hwmon0/temp1_crit", "100000")];
    Saved::with(&hot).check("").expect("bad", &["sensor-critical gpu07"]);
    let saved = Saved::with(&[(GOVERNOR, "powersave")]);
    saved.poke("32:01.0", 0x106, 0x1d);
    saved.poke("30:01.0", 0x106, 0x1d);
    saved.poke("34:00.0", 0x49, 0x10);
    saved.check("--area pcie").expect("fair", &["pcie-acs-enabled gpu07", "pcie-read-request-small gpu07"]);
}

#[test]
fn a_site_file_is_written_held_against_the_node_and_can_silence_until_a_day() {
    let saved = Saved::with(&[]);
    saved.check("--write-expect site.toml").expect("good", &[]);
    saved.check("--expect site.toml").expect("good", &[]);
    write_files(&saved.path(CARD), &[("infiniband/mlx5_3/ports/1/state", "1: DOWN")]);
    let report = saved.check("--expect site.toml");
    assert_eq!(report.expect("bad", &["port-down gpu07", "expectation-unmet gpu07"]).text(1, "observed"), "down");
    let with_site = |text: &str| {
        fs::write(saved.0.path().join("other.toml"), text).unwrap();
        saved.check("--expect other.toml")
    };
    with_site("[[group]]\nnodes = \"gpu[01-08]\"\nuncabled = [\"mlx5_3\"]\n").expect("good", &[]);
    with_site("[[group]]\nnodes = \"cpu1\"\nuncabled = [\"mlx5_3\"]\n").expect("bad", &["port-down gpu07"]);
    let silence = |day: &str| format!("[[silence]]\nrule = \"port-down\"\nreason = \"ticket 7\"\nuntil = {day}\n");
    assert!(with_site(&silence("2999-01-01")).expect("good", &[]).0["notes"].to_string().contains("ticket 7"));
    with_site(&silence("2020-01-01")).expect("bad", &["port-down gpu07"]);
}

#[test]
fn the_tree_marks_a_device_with_its_worst_verdict() {
    let page = |files: &[(&str, &str)]| Saved::with(files).text("check --root node --format html").1;
    let (errors, width) =
        (format!("{CARD}/infiniband/mlx5_3/ports/1/counters/symbol_error"), format!("{CARD}/current_link_width"));
    let (fair, bad) = (page(&[(&errors, "65535")]), page(&[(&errors, "65535"), (&width, "8")]));
    assert!(fair.contains(r#"<li class="faulty fair">"#) && !fair.contains("faulty bad"), "{fair}");
    assert!(bad.contains(r#"<li class="faulty bad">"#) && !bad.contains("faulty fair"), "{bad}");
}

#[test]
fn the_slurm_format_drains_only_for_a_recent_bad_finding() {
    let slurm = |files: &[(&str, &str)], flags: &str| {
        let saved = Saved::with(files);
        let result = saved.text(&format!("check --root node --format slurm {flags}"));
        assert!(!saved.0.path().join("history.sqlite").exists());
        result
    };
    let xid = |code: u32, seconds: u64| format!("4,9,{seconds}000000,-;NVRM: Xid (PCI:0000:23:00): {code}, x");
    assert_eq!(slurm(&[], ""), (0, String::new()));
    let (status, line) = slurm(&[(&format!("{CARD}/current_link_width"), "8")], "");
    assert!(
        status == 1 && line.lines().count() == 1 && line.contains("pcie-link-narrow mlx5_3: PCIe gen 5 x8"),
        "{line}"
    );
    assert_eq!(slurm(&[("dev/kmsg", &xid(79, 199_000))], "").0, 1);
    assert_eq!(slurm(&[("dev/kmsg", &xid(79, 199_000))], "--since 5m"), (0, String::new()));
    assert_eq!(slurm(&[("dev/kmsg", &xid(79, 10))], ""), (0, String::new()));
    assert_eq!(slurm(&[("dev/kmsg", &xid(31, 199_000))], "--fail-on fair").0, 0);
    assert_eq!(slurm(&[], "--no-such-flag"), (0, String::new()));
    assert_eq!(slurm(&[], "--expect missing.toml"), (0, String::new()));

    // Reading a pipe that nobody writes to blocks for ever.
    let saved = Saved::with(&[]);
    output_of(Command::new("mkfifo").arg(saved.path("proc/cmdline"))).unwrap();
    assert_eq!(saved.text("check --root node --format slurm --timeout 300ms"), (0, String::new()));
}

#[test]
fn the_prometheus_format_has_a_sample_for_each_finding() {
    let (_, text) = Saved::with(&[(GOVERNOR, "powersave")]).text("check --root node --format prometheus");
    assert!(
        text.contains("railcheck_verdict{verdict=\"fair\"} 1\n")
            && text.contains("railcheck_verdict{verdict=\"bad\"} 0\n"),
        "{text}"
    );
    assert!(text.contains(
        "railcheck_finding{rule=\"cpu-governor\",verdict=\"fair\",node=\"gpu07\",device=\"\",port=\"\",peer=\"\"} 1\n"
    ));
}

#[test]
fn fix_changes_only_what_is_safe_and_undo_restores_it() {
    let cufile = "{\r\n // \"level\": \"INFO\"\r\n \"logging\": {\"level\": \"DEBUG\"}, \"nvtx\": true, // why\r\n \"allow_compat_mode\": false\r\n}";
    let roce = format!("{CARD}/infiniband/mlx5_3/ports/1/link_layer");
    let irq = format!("{CARD}/msi_irqs/77");
    let files = [
        (GOVERNOR, "powersave\n"),
        (STATISTICS, "1\n"),
        ("etc/cufile.json", cufile),
        ("proc/irq/77/smp_affinity_list", "60\n"),
        (&irq, ""),
        (&roce, "Ethernet"),
    ];
    let saved = Saved::with(&files);
    saved.poke("34:00.0", 0x49, 0x20);
    let is_untouched = || files.iter().all(|(file, text)| fs::read_to_string(saved.path(file)).unwrap() == *text);

    let (_, script) = saved.text("fix --root node");
    assert!(
        script.contains("\necho 0-55 > /proc/irq/77/smp_affinity_list\n")
            && script.contains("\n# setpci -s 0000:34:00.0 CAP_EXP+8.w=5000:7000\n"),
        "{script}"
    );
    assert_eq!(saved.text("fix --root node --apply").0, 2);
    assert!(is_untouched());

    saved
        .report("fix --root node --apply --yes")
        .expect("bad", &["roce-gid-wrong gpu07", "pcie-read-request-small gpu07"]);
    assert_eq!(
        fs::read_to_string(saved.path("etc/cufile.json")).unwrap(),
        cufile.replace("DEBUG", "ERROR").replace("true", "false")
    );
    assert_eq!(saved.text("fix --undo").0, 0);
    assert!(is_untouched());
}

#[test]
fn a_bundle_has_no_secret_and_gives_the_same_findings() {
    let environment = "HF_TOKEN=hunter2\0ANYTHING=hunter2\0NCCL_SOCKET_IFNAME=eth0\0SLURM_NODELIST=gpu07\0";
    let kmsg =
        "4,9,5000000,-;NVRM: Xid (PCI:0000:23:00): 79, on gpu07\n6,10,6000000,-;nfs: 192.0.2.77 password=hunter2\n";
    let saved = Saved::with(&[]);
    saved.report("bundle --root node --out before.tgz");
    write_files(
        &saved.path(""),
        &[("proc/self/environ", environment), ("dev/kmsg", kmsg), ("proc/sys/kernel/osrelease", "6.9.0")],
    );
    let live = saved.report("bundle --root node --out plain.tgz");
    saved.report("bundle --root node --out redacted.tgz --redact");
    let [plain, redacted] = ["plain.tgz", "redacted.tgz"].map(|name| unpacked(&saved.0.path().join(name), ""));
    assert!(!plain.contains("hunter2") && plain.contains("192.0.2.77") && plain.contains("NCCL_SOCKET_IFNAME=eth0"));
    assert!(!["hunter2", "gpu07", "192.0.2"].iter().any(|word| redacted.contains(word)));
    let file = saved.0.path().join("history.sqlite");
    let evidence = railcheck_store::History::open(&file).unwrap().evidence(live.0["id"].as_str().unwrap()).unwrap();
    assert!(!(evidence.to_json().unwrap() + &String::from_utf8_lossy(&fs::read(file).unwrap())).contains("hunter2"));

    assert_eq!(saved.report("explain plain.tgz").0["findings"], live.0["findings"]);
    assert!(saved.report("explain redacted.tgz").findings()[0].starts_with("gpu-xid node00"));
    let compared = saved.report("compare before.tgz plain.tgz");
    assert_eq!(compared.expect("bad", &["gpu-xid gpu07"]).0["differences"][0]["subject"], "6.9.0");
    assert_eq!(saved.text("bundle --root node --out plain.tgz").0, 2, "an archive is never replaced");
}

#[test]
fn a_bundle_opens_unpacked_or_packed_again_but_not_damaged() {
    let saved = Saved::with(&[(&format!("{CARD}/current_link_width"), "8")]);
    saved.report("bundle --root node --out whole.tgz");
    let again =
        "tar xzf whole.tgz; tar cf again.tar ./railcheck-bundle/nodes ./railcheck-bundle/*.json; gzip -k again.tar";
    output_of(Command::new("sh").args(["-ec", again]).current_dir(saved.0.path())).unwrap();
    for name in ["railcheck-bundle", "railcheck-bundle/evidence.json", "again.tar", "again.tar.gz"] {
        saved.report(&format!("explain {name}")).expect("bad", &["pcie-link-narrow gpu07"]);
    }
    assert!(saved.text("explain railcheck-bundle/report.json").1.contains("a report of railcheck"));

    let whole = fs::read(saved.0.path().join("whole.tgz")).unwrap();
    for place in (300..whole.len()).step_by(97) {
        let mut damaged = whole.clone();
        damaged[place] ^= 1;
        fs::write(saved.0.path().join("damaged.tgz"), damaged).unwrap();
        assert_ne!(saved.text("explain damaged.tgz --no-store").0, 0, "byte {place}");
    }
}

#[test]
fn compare_finds_an_adapter_that_has_gone_and_repeats_the_same_runs() {
    let saved = Saved::with(&[]);
    let first = saved.check("");
    fs::remove_file(saved.path("sys/class/infiniband/mlx5_3")).unwrap();
    saved.check("");
    let compared = saved.report(&format!("compare {} last", first.0["id"].as_str().unwrap()));
    compared.expect("bad", &["adapter-missing gpu07"]);
    assert_eq!(saved.report("runs rerun last").0["findings"], compared.0["findings"]);
}

#[test]
fn what_prints_no_report_refuses_a_reports_format() {
    let saved = Saved::with(&[]);
    for command in ["runs list", "rules", "fix --root node", "test collective --nodes a,b --dry-run"] {
        assert_eq!(saved.text(command).0, 0, "{command}");
        assert_eq!(saved.text(&format!("{command} --format exclude")), (2, String::new()), "{command}");
    }
    assert_eq!(saved.text("diagnose --dry-run --expect none.toml").0, 2);
}

#[test]
fn in_a_lab_nvml_gives_the_gpus_state_and_a_hang_costs_only_that() {
    let Some(lab) = or_skip(Lab::with_hosts(0)) else { return };
    write_gpu_node(lab.folder()).unwrap();
    write_files(lab.folder(), &[(GOVERNOR, "powersave")]);
    build_stand_ins(&lab, &[("nvml", "libnvidia-ml.so.1")]);
    lab.sh("mount --bind sys /sys").unwrap();
    let run = |fault: &str, arguments: &str| {
        let mut command = lab.command(BINARY);
        command
            .args(arguments.split(' '))
            .args(["--format", "json"])
            .env("LD_LIBRARY_PATH", lab.folder())
            .env("STAND_IN_FAULT", fault);
        Report::of(command.output().unwrap())
    };
    run("", "check --area gpu").expect("good", &[]);
    for (fault, rule) in
        [("brake", "gpu-throttled"), ("ecc", "gpu-memory-errors"), ("nvlink", "nvlink-down"), ("lost", "gpu-lost")]
    {
        let report = run(fault, "check --area gpu");
        assert_eq!((report.list("findings").len(), report.text(0, "rule")), (1, rule));
        assert_eq!(report.0["findings"][0]["subject"]["device"], "0000:23:00.0");
    }
    let hung = run("hang", "check --area gpu,system --timeout 10s");
    assert!(
        hung.0["findings"].to_string().contains("NVML did not answer in 2 s")
            && hung.0["findings"].to_string().contains("cpu-governor")
    );
    assert!(run("busy", "test reach").0["findings"].to_string().contains("computing on GPU 0000:23:00.0"));
}

#[test]
fn in_a_lab_a_mount_that_hangs_costs_only_its_own_check() {
    let Some(mut lab) = or_skip(Lab::with_hosts(0)).filter(|_| Path::new("/dev/fuse").exists()) else { return };
    // A FUSE mount whose server never answers, which the table of mounts then lists as NFS.
    lab.spawn("server", "mkdir stuck; exec 3<> /dev/fuse; mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 x stuck; touch ready; exec sleep 600").unwrap();
    assert!(railcheck_lab::wait_until(Duration::from_secs(10), || lab.folder().join("ready").exists()));
    write_files(
        lab.folder(),
        &[
            ("proc/mounts", &format!("x:/ {}/stuck nfs rw 0 0\n", lab.folder().display())),
            ("proc/sys/kernel/osrelease", "6.1"),
        ],
    );
    lab.sh(&format!("mkdir proc/self; ln -s {BINARY} proc/self/exe; mount --bind proc /proc")).unwrap();
    let report = run(&lab, "check --area hardware --timeout 10s");
    assert!(report.0["skipped"].to_string().contains("stuck did not answer in 2 s"), "{:#}", report.0);
}

#[test]
fn in_a_guest_the_readings_equal_those_of_lspci_and_ethtool_and_fixes_are_undone() {
    let Some(lab) = guests(1) else { return };
    let as_user = run(&lab, "check --nodes n1");
    assert!(
        as_user.expect("good", &[]).0["skipped"].to_string().contains("PCI configuration space needs root"),
        "{:#}",
        as_user.0
    );

    let as_root = |script: &str| {
        lab.on(
            "n1",
            &format!("export TMPDIR=/run RAILCHECK_HOME=/run/state CUFILE_ENV_PATH_JSON=/run/cufile.json; {script}"),
        )
        .unwrap()
    };
    let bundled = as_root(&format!(
        "{BINARY} bundle --out /run/b.tgz --fail-on never > /dev/null; tar xzOf /run/b.tgz railcheck-bundle/evidence.json"
    ));
    let evidence: Value = serde_json::from_str(&bundled).unwrap();
    let host = &evidence["evidence"]["hosts"][0];
    let devices = host["pci"].as_array().unwrap().iter().filter(|device| !device["link"].is_null());
    assert_eq!(devices.clone().count(), 2, "the adapter and its root port");
    for device in devices {
        let lspci = as_root(&format!("lspci -vvv -s {}", device["address"]));
        let line = |start: &str| lspci.lines().map(str::trim).find(|line| line.starts_with(start));
        for (name, link) in [("LnkSta:", &device["link"]), ("LnkCap:", &device["capable"])] {
            let speed = ["2.5", "5", "8", "16"][link["generation"].as_u64().unwrap() as usize - 1];
            assert!(
                [format!("Speed {speed}GT/s"), format!("Width x{}", link["lanes"])]
                    .iter()
                    .all(|part| line(name).unwrap().contains(part)),
                "{device}\n{lspci}"
            );
        }
        assert_eq!(
            line("MaxPayload").unwrap(),
            format!("MaxPayload {} bytes, MaxReadReq {} bytes", device["max_payload"], device["read_request"])
        );
        assert_eq!(line("RlxdOrd").map(|line| line.starts_with("RlxdOrd+")), device["relaxed_ordering"].as_bool());
        assert_eq!(line("ACSCtl").map(|line| line.contains("ReqRedir+")), device["acs_redirects"].as_bool());
    }
    let tuning =
        &host["interfaces"].as_array().unwrap().iter().find(|interface| interface["name"] == "eth0").unwrap()["tuning"];
    let ethtool = |option: &str, name: &str| {
        as_root(&format!("ethtool -{option} eth0 | awk '$1 == \"{name}:\" {{ print $2 }}' | tac"))
            .trim()
            .replace('\n', ",")
    };
    for (option, name, field) in
        [("g", "RX", "receive_ring"), ("g", "TX", "transmit_ring"), ("l", "Combined", "channels")]
    {
        assert_eq!(format!("[{}]", ethtool(option, name)), tuning[field].to_string());
    }
    assert_eq!(Some(ethtool("k", "large-receive-offload") == "on"), tuning["large_receive_offload"].as_bool());

    as_root("ip link set eth0 txqueuelen 777; echo '{ \"nvtx\": true }' > /run/cufile.json");
    let settings = || as_root("cat /sys/class/net/eth0/tx_queue_len /run/cufile.json");
    as_root(&format!("{BINARY} fix --apply --yes"));
    assert_eq!(settings(), "20000\n{ \"nvtx\": false }\n");
    as_root(&format!("{BINARY} fix --undo"));
    assert_eq!(settings(), "777\n{ \"nvtx\": true }\n");

    a_fleet_is_fixed_and_a_node_that_refuses_is_named(&lab);
}

fn a_fleet_is_fixed_and_a_node_that_refuses_is_named(lab: &Lab) {
    let fix = |arguments: &str| {
        let output = lab.command(BINARY).arg("fix").args(arguments.split(' ')).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let length = || lab.on("n1", "cat /sys/class/net/eth0/tx_queue_len").unwrap();
    let (status, text) = fix("--nodes n1 --apply --yes");
    assert!(status == 2 && text.contains("n1") && text.contains("Permission denied"), "{text}");

    let as_root = "--nodes root@n1 --agent-dir /run/agent";
    assert!(fix(as_root).1.contains("tx_queue_len") && fix(&format!("{as_root} --apply")).0 == 2);
    assert_eq!(length(), "777\n");
    let (status, text) = fix(&format!("{as_root} --apply --yes"));
    assert_eq!((status, length().as_str()), (0, "20000\n"), "{text}");
    let (status, text) = fix(&format!("{as_root} --undo"));
    assert_eq!((status, length().as_str()), (0, "777\n"), "{text}");

    lab.sh(&format!("{BINARY} fix --nodes n1 --persist ansible > keep.yml; grep 20000 keep.yml")).unwrap();
    lab.sh("LC_ALL=C.UTF-8 ANSIBLE_HOME=$PWD ansible-playbook --syntax-check -i n1, keep.yml < /dev/null").unwrap();
    lab.sh(&format!("{BINARY} fix --nodes n1 --persist > keep.sh; shellcheck keep.sh; grep udev/rules.d keep.sh"))
        .unwrap();
}

#[test]
fn losing_more_rails_never_makes_a_node_good() {
    let (home, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    railcheck_lab::design::Design::named("h100-infiniband").unwrap().write_node(root.path(), 1, None).unwrap();
    let check = |flags: &str| local_report(home.path(), &format!("check --root {}{flags}", root.path().display()));
    let rails = ["mlx5_0", "mlx5_3", "mlx5_4", "mlx5_5", "mlx5_6", "mlx5_9", "mlx5_10", "mlx5_11"];
    let site = home.path().join("site.toml");
    std::fs::write(&site, format!("[[group]]\nroles = {{ compute = {rails:?} }}\n")).unwrap();
    let expect = format!(" --expect {}", site.display());
    for (rail, count) in rails.into_iter().zip(1..) {
        let port = root.path().join(format!("sys/class/infiniband/{rail}/ports/1"));
        write_files(&port, &[("state", "1: DOWN"), ("phys_state", "2: Polling")]);
        let report = check("");
        let verdict = if count % 4 == 0 { "fair" } else { "bad" };
        assert_eq!((report.verdict(), report.findings().len()), (verdict, count), "{:#}", report.0);
        assert_eq!(check(&expect).verdict(), "bad");
    }
}
