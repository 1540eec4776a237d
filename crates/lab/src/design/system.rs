//! The operating system: Ubuntu 24.04 as it is installed, with the vendors' drivers.

use anyhow::Result;

use super::{Fabric, Fault, Gpus, Node, Platform};

const MODULES: &str = "kernel printk block pcie_aspm tcp_cubic ipv6 nvme nvme_core xhci_hcd overlay";
const RDMA_MODULES: &str = "ib_core ib_uverbs ib_umad rdma_cm mlx5_core mlx5_ib";
const GPU_MODULES: &str = "nvidia nvidia_uvm nvidia_modeset";

impl Node<'_> {
    pub(super) fn write_system(&self) -> Result<()> {
        let (design, tree) = (self.design, self.tree);
        let is_amd = design.gpus.as_ref().is_some_and(Gpus::is_amd);
        let cpu = match design.platform {
            _ if design.arm => "CPU implementer\t: 0x41\nCPU part\t: 0xd4f",
            Platform::VirtualMachine | Platform::Ec2 => {
                "model name\t: Intel(R) Xeon(R) Platinum 8480C\nflags\t\t: fpu hypervisor"
            }
            _ => "model name\t: Intel(R) Xeon(R) Platinum 8480C\nflags\t\t: fpu",
        };
        // RDMA stacks lift systemd's limit.
        let memlock = if design.cards.is_empty() { "8388608" } else { "unlimited" };
        tree.write(
            "",
            &[
                ("proc/sys/kernel/osrelease", "6.8.0-60-generic"),
                ("proc/sys/kernel/hostname", &format!("n{}", self.number)),
                // NVIDIA's images for Grace turn it off, and so does AMD's guide.
                ("proc/sys/kernel/numa_balancing", if design.arm || is_amd { "0" } else { "1" }),
                ("proc/self/limits", &format!("Max locked memory  {memlock}  {memlock}  bytes")),
                ("proc/cpuinfo", &format!("processor\t: 0\n{cpu}")),
                ("proc/uptime", "200000.00 0"),
                ("proc/net/route", "Iface\tDestination\tGateway"),
                ("sys/class/dmi/id/product_name", &design.product),
                ("sys/devices/system/node/node0/cpulist", "0-55"),
                ("sys/devices/system/node/node1/cpulist", "56-111"),
                ("etc/os-release", "PRETTY_NAME=\"Ubuntu 24.04.2 LTS\""),
                ("addresses", "lo 127.0.0.1 8"),
            ],
        )?;
        let has_driver = design.gpus.is_some() && self.fault != Some(Fault::NoDriver);
        let gpu_modules = if is_amd { "amdgpu" } else { GPU_MODULES };
        let modules = [(MODULES, true), (RDMA_MODULES, !design.cards.is_empty()), (gpu_modules, has_driver)];
        for module in modules.iter().filter(|(_, is_loaded)| *is_loaded).flat_map(|(names, _)| names.split(' ')) {
            tree.write(&format!("sys/module/{module}"), &[("taint", "O")])?;
        }
        if has_driver && !is_amd {
            tree.write("sys/module/nvidia", &[("version", "580.82.07")])?;
        }
        if !matches!(design.platform, Platform::VirtualMachine | Platform::Ec2) {
            // Server images set the governor; a workstation keeps intel_pstate's own.
            let governor = if design.cards.is_empty() { "powersave" } else { "performance" };
            tree.write("sys/devices/system/cpu/cpufreq/policy0", &[("scaling_governor", governor)])?;
        }
        if design.platform == Platform::Pod {
            return tree.write("var/run/secrets/kubernetes.io/serviceaccount", &[("namespace", "default")]);
        }
        tree.write("", &[("dev/kmsg", "6,1,1000000,-;Linux version 6.8.0"), ("proc/2/comm", "kthreadd")])?;
        tree.write("proc/900", &[("comm", "irqbalance")])?;
        // On a rack the fabric manager runs in the switch trays.
        let daemon = design.gpus.as_ref().filter(|_| has_driver).and_then(|gpus| match gpus.fabric {
            Some(Fabric::Rack) => Some("nvidia-imex"),
            _ => (gpus.nvlinks > 0).then_some("nv-fabricmanage"),
        });
        daemon.map_or(Ok(()), |name| tree.write("proc/901", &[("comm", name)]))
    }
}
