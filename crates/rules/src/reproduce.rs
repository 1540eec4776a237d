//! The stock commands that show each finding, for a vendor who does not have railcheck.

use railcheck_model::Finding;

use crate::rule::shell_word;

/// By the start of a rule's id; the first match counts. DEVICE stands for the finding's device.
const COMMANDS: [(&[&str], &str); 16] = [
    (&["pcie-errors", "gpu-xid", "nic-fault", "memory-errors", "cpus-"], "dmesg -T | grep -iE 'xid|aer|edac|mce|mlx'"),
    (&["pcie-", "relaxed-"], "lspci -tv; sudo lspci -vvv"),
    (
        &["link-errors", "link-flapping", "rdma-errors"],
        "grep . /sys/class/infiniband/DEVICE/ports/*/*counters/*; sudo mlxlink -d DEVICE -m -c",
    ),
    (&["port-", "link-", "no-subnet", "adapter-", "roce-gid"], "ibstat; ibv_devinfo -v"),
    (&["outstanding-"], "sudo mlxconfig -d DEVICE query"),
    (&["nic-", "tx-", "roce-"], "ip link show DEVICE; for option in g l k a; do ethtool -$option DEVICE; done"),
    (&["irq"], "systemctl status irqbalance; grep . /proc/irq/*/smp_affinity_list"),
    (&["gpu-far", "cpu-binding"], "nvidia-smi topo -m; numactl --show"),
    (&["gpu-"], "nvidia-smi -q"),
    (&["nvlink-", "fabric-"], "nvidia-smi nvlink -s; systemctl status nvidia-fabricmanager"),
    (
        &["gds-", "gdr-"],
        "/usr/local/cuda/gds/tools/gdscheck -p; lsmod | grep nvidia; grep . /sys/module/nvidia_fs/parameters/*",
    ),
    (&["cpu-governor"], "cpupower frequency-info"),
    (&["memlock-"], "ulimit -l"),
    (&["iommu-", "numa-", "clock-"], "cat /proc/cmdline; sysctl kernel.numa_balancing; timedatectl"),
    (&["sensor-", "drive-", "disk-", "bmc-"], "sensors; df -h; sudo nvme list; sudo ipmitool sel elist"),
    (&[""], "uname -a; lscpu; ibv_devinfo; nvidia-smi"),
];

const FURTHER: &str = "
# RDMA bandwidth from host memory, and from a GPU's. Start each on a second node first, without its name.
ib_write_bw -d DEVICE --report_gbits OTHER_NODE
ib_write_bw -d DEVICE --report_gbits --use_cuda=0 OTHER_NODE
ib_read_bw -d DEVICE --report_gbits --use_cuda=0 OTHER_NODE

# A profile of cuFile's calls with Nsight Systems. Set \"nvtx\": true in cufile.json first, and back afterwards.
nsys profile --trace=cuda,nvtx COMMAND

# What needs root, or must run outside a container. Look through the output for secrets before sending it.
sudo dmidecode
docker info; docker container inspect CONTAINER
sudo /usr/local/cuda/gds/tools/gds_log_collection.py
sudo nvidia-bug-report.sh
";

pub fn reproduction(findings: &[Finding]) -> String {
    let entry = |finding: &Finding| {
        let command = COMMANDS
            .iter()
            .find(|(starts, _)| starts.iter().any(|start| finding.rule.starts_with(start)))
            .map_or("", |(_, command)| command);
        let plain = |text: &str| text.replace(char::is_control, " ");
        let device = finding.subject.device.as_deref().map_or("DEVICE".to_owned(), |device| shell_word(&plain(device)));
        let place = finding.subject.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        format!("# {}{place}: {}\n{}\n\n", finding.rule, plain(&finding.observed), command.replace("DEVICE", &device))
    };
    findings.iter().map(entry).collect::<String>() + FURTHER.trim_start()
}
