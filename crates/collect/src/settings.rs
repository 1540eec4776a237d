//! The operating system's settings and versions.

use std::collections::BTreeSet;

use railcheck_model::{Mount, cpu_list};

use crate::Audit;
use crate::system::field;

const MODULES: [&str; 10] = [
    "amdgpu",
    "efa",
    "nvidia",
    "nvidia_peermem",
    "nv_peer_mem",
    "nvidia_fs",
    "nouveau",
    "mlx5_core",
    "mlx4_core",
    "ib_uverbs",
];
/// As /proc/PID/comm has them, cut to 15 bytes.
const DAEMONS: [&str; 3] = ["irqbalance", "nv-fabricmanage", "nvidia-persiste"];
const KERNEL_OPTIONS: [&str; 4] = ["iommu=", "intel_iommu=", "amd_iommu=", "pci="];
const POLICIES: &str = "/sys/devices/system/cpu/cpufreq";

pub(crate) fn collect(audit: &mut Audit) {
    versions(audit);
    let root = audit.root;
    let system = &mut audit.host.system;
    system.container = ["/.dockerenv", "/run/.containerenv", "/.singularity.d", "/var/run/secrets/kubernetes.io"]
        .iter()
        .any(|path| root.exists(path));
    let nodes = root
        .list("/sys/devices/system/node")
        .into_iter()
        .filter(|name| name.strip_prefix("node").is_some_and(|n| n.parse::<u32>().is_ok()));
    system.numa_nodes = Some(nodes.count() as u32).filter(|count| *count > 0);
    for policy in root.list(POLICIES) {
        if let Some(governor) = root.text(&format!("{POLICIES}/{policy}/scaling_governor")) {
            system.governors.entry(governor).or_default().push(policy);
        }
    }
    system.numa_balancing = root.parse::<u8>("/proc/sys/kernel/numa_balancing").map(|mode| mode != 0);
    system.clock_synchronised = root.is_live().then(railcheck_native::clock_is_synchronised).flatten();
    system.allowed_cpus =
        root.text("/proc/self/status").and_then(|status| field(&status, "Cpus_allowed_list").map(cpu_list));
    // With SMT switched off, the sibling threads are offline by design.
    let smt_is_off = root.text("/sys/devices/system/cpu/smt/control").is_some_and(|state| state.ends_with("off"));
    let [present, online] = ["present", "online"]
        .map(|name| root.text(&format!("/sys/devices/system/cpu/{name}")).map(|list| cpu_list(&list)));
    let offline =
        present.zip(online).map(|(present, online)| &present - &online).filter(|cpus| !cpus.is_empty() && !smt_is_off);
    system.offline_cpus = offline.as_ref().map(railcheck_model::cpu_list_text);
    let loaded = MODULES.iter().filter(|name| root.exists(&format!("/sys/module/{name}")));
    system.modules = root.exists("/sys/module").then(|| loaded.map(|name| (*name).to_owned()).collect());
    system.mounts = root
        .text("/proc/self/mounts")
        .or_else(|| root.text("/proc/mounts"))
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(mount)
        .collect();
    // Kernel threads are in sight only where the whole machine's processes are.
    if root.text("/proc/2/comm").as_deref() == Some("kthreadd") {
        let names = root.list("/proc").into_iter().filter(|name| name.starts_with(|c: char| c.is_ascii_digit()));
        let running: BTreeSet<String> = names.filter_map(|pid| root.text(&format!("/proc/{pid}/comm"))).collect();
        system.daemons = Some(running.into_iter().filter(|name| DAEMONS.contains(&name.as_str())).collect());
    }
}

fn versions(audit: &mut Audit) {
    let root = audit.root;
    let release = root.text("/etc/os-release").unwrap_or_default();
    audit.fact("os", field(&release, "PRETTY_NAME=").map(|name| name.trim_matches('"').to_owned()));
    let cpuinfo = root.text("/proc/cpuinfo").unwrap_or_default();
    audit.fact("cpu model", field(&cpuinfo, "model name").map(str::to_owned));
    let cpus = cpuinfo.lines().filter(|line| line.starts_with("processor")).count();
    audit.fact("cpus", (cpus > 0).then(|| cpus.to_string()));
    let kib = root
        .text("/proc/meminfo")
        .and_then(|text| field(&text, "MemTotal")?.trim_end_matches(" kB").parse::<u64>().ok());
    audit.fact("memory GiB", kib.map(|kib| (kib >> 20).to_string()));
    audit.fact("nvme drives", root.exists("/sys/class/nvme").then(|| root.list("/sys/class/nvme").len().to_string()));
    let options = root.text("/proc/cmdline").map(|line| {
        let chosen: Vec<&str> =
            line.split(' ').filter(|option| KERNEL_OPTIONS.iter().any(|name| option.starts_with(name))).collect();
        if chosen.is_empty() { "none".to_owned() } else { chosen.join(" ") }
    });
    audit.fact("iommu and pci options", options);
    for (name, file) in [
        ("product", "/sys/class/dmi/id/product_name"),
        ("bios", "/sys/class/dmi/id/bios_version"),
        ("clock source", "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
        ("nvidia driver", "/sys/module/nvidia/version"),
        ("amdgpu driver", "/sys/module/amdgpu/version"),
        ("rocm", "/opt/rocm/.info/version"),
        ("efa driver", "/sys/module/efa/version"),
        ("bnxt_re driver", "/sys/module/bnxt_re/version"),
        ("ionic driver", "/sys/module/ionic/version"),
        ("nvidia-fs", "/sys/module/nvidia_fs/version"),
        // The kernel's own driver has no version; a vendor's stack gives it one.
        ("mlx5 driver", "/sys/module/mlx5_core/version"),
    ] {
        audit.fact(name, root.text(file));
    }
    // Its taint flags have a P for the proprietary NVIDIA modules, which can't export dma-buf.
    let flavour = root
        .text("/sys/module/nvidia/taint")
        .map(|taint| if taint.contains('P') { "proprietary" } else { "open" }.to_owned());
    audit.fact("nvidia modules", flavour);
}

/// Only those that hold data.
fn mount(line: &str) -> Option<Mount> {
    const KINDS: [&str; 11] =
        ["ext4", "xfs", "btrfs", "zfs", "nfs", "nfs4", "lustre", "gpfs", "beegfs", "wekafs", "ceph"];
    let fields: Vec<String> = line.split(' ').take(4).map(|word| word.replace("\\040", " ")).collect();
    let [source, path, kind, options] = fields.try_into().ok()?;
    KINDS.contains(&kind.as_str()).then(|| Mount { source, path, kind, options, ..Mount::default() })
}
