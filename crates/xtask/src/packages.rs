//! The Debian packages that the labs, linters and benchmarks need.

use std::process::Command;

use anyhow::{Context, Result};
use railcheck_lab::output_of;

const FOR_QUICK_TESTS: &str = "cppcheck flake8 libibverbs-dev shellcheck";
const FOR_LABS: &str = "ansible-core busybox-static chromium chromium-driver curl clustershell containerd containernetworking-plugins \
    gfortran libopenmpi-dev openmpi-bin munge runc slurm-client slurmctld slurmd \
    cpio ibsim-utils infiniband-diags opensm ibverbs-providers iperf3 ipmitool iproute2 kmod nftables openssh-client \
    openssh-server ethtool pciutils jq perftest procps prometheus tmux python3-pip qemu-system-x86 rdma-core sockperf tcsh time util-linux valgrind xz-utils";

pub(crate) fn install() -> Result<()> {
    let missing = missing(&format!("{FOR_QUICK_TESTS} {FOR_LABS}"));
    // The guests' kernel is downloaded on first use, which needs current package lists.
    let has_kernel = railcheck_lab::cache_folder()?.join("guest/kernel").exists();
    if missing.is_empty() && has_kernel { Ok(()) } else { update_and_install(&missing) }
}

pub(crate) fn install_for_quick_tests() -> Result<()> {
    let missing = missing(FOR_QUICK_TESTS);
    if missing.is_empty() { Ok(()) } else { update_and_install(&missing) }
}

fn missing(packages: &str) -> String {
    let is_installed = |package: &str| {
        output_of(Command::new("dpkg-query").args(["-Wf", "${db:Status-Status}", package]))
            .is_ok_and(|status| status == "installed")
    };
    packages.split_whitespace().filter(|package| !is_installed(package)).collect::<Vec<&str>>().join(" ")
}

fn update_and_install(packages: &str) -> Result<()> {
    let install = format!("DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends {packages}");
    crate::run(&format!("apt-get update -qq && {install}"))
        .with_context(|| format!("root on Debian is needed to install: {packages}"))
}
