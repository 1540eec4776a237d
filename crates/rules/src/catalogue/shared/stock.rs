//! The stock commands that show a fault, for a vendor who does not have railcheck. They are templates, as remedies are.

pub(crate) const COUNTERS: &str =
    "grep . /sys/class/infiniband/[[{device}||*]]/ports/*/*counters/*[[{if=mellanox}; sudo mlxlink -d {device} -m -c]]";
pub(crate) const FIRMWARE: &str =
    "[[{if=mellanox}sudo mlxconfig -d {device} query||{if=mellanox}sudo mlxconfig query||ibv_devinfo -v]]";
pub(crate) const GOVERNOR: &str = "cpupower frequency-info";
pub(crate) const GPU: &str = "[[{if=nvidia}nvidia-smi -q||amd-smi static; amd-smi metric; amd-smi bad-pages]]";
pub(crate) const GPUDIRECT: &str = "[[{if=nvidia}/usr/local/cuda/gds/tools/gdscheck -p; lsmod | grep nvidia; grep . /sys/module/nvidia_fs/parameters/*||lsmod | grep -E 'amdgpu|peer']]";
pub(crate) const HEALTH: &str = "sensors; df -h; sudo nvme list; sudo ipmitool sel elist";
pub(crate) const INTERFACE: &str =
    "ip link show[[ {device}; for option in g l k a; do ethtool -$option {device}; done]]";
pub(crate) const INTERRUPTS: &str = "systemctl status irqbalance; grep . /proc/irq/*/smp_affinity_list";
pub(crate) const KERNEL_LOG: &str =
    "dmesg -T | grep -iE 'aer|edac|mce|[[{if=nvidia}xid||amdgpu]]|[[{if=mellanox}mlx||bnxt|ionic|efa]]'";
pub(crate) const MEMLOCK: &str = "ulimit -l";
pub(crate) const MODULE: &str = "[[{if=mellanox}sudo mlxlink -d {device} -m -c||sudo ethtool -m eth0]]";
pub(crate) const NODE: &str = "uname -a; lscpu; ibv_devinfo; [[{if=nvidia}nvidia-smi||amd-smi list]]";
pub(crate) const NVLINK: &str = "nvidia-smi nvlink -s; systemctl status nvidia-fabricmanager";
pub(crate) const PCIE: &str = "lspci -tv; sudo lspci -vvv";
pub(crate) const PORTS: &str = "ibstat; ibv_devinfo -v";
pub(crate) const SYSTEM: &str = "cat /proc/cmdline; sysctl kernel.numa_balancing; timedatectl";
pub(crate) const TOPOLOGY: &str = "[[{if=nvidia}nvidia-smi topo -m||amd-smi topology]]; numactl --show";
