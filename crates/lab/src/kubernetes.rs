//! A real API server on the head node, and a kubelet with containerd on each host.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{Lab, conda_packages, wait_until};

/// It is on every host, and holds busybox and this machine's C library.
pub const IMAGE: &str = "lab.invalid/base:1";

pub(crate) fn programs() -> Result<PathBuf> {
    Ok(conda_packages("kubernetes", "kubernetes-server=1.34 kubernetes-client=1.34 etcd")?.join("bin"))
}

impl Lab {
    /// Hosts n1 to nN, as the nodes of a cluster. The first four have a routed pod network.
    pub fn with_kubernetes(count: u8) -> Result<Self> {
        let programs = programs()?;
        let mut lab = Self::with_hosts(count)?;
        lab.control_groups = Some(ControlGroups::watch());
        let folder = lab.folder().display().to_string();
        std::fs::write(lab.folder().join("kubelet.sh"), include_str!("kubernetes_node.sh"))?;
        lab.sh(&format!(
            "ln -s '{}'/kubectl '{0}'/kubelet bin; image={IMAGE}\n{}",
            programs.display(),
            include_str!("kubernetes_files.sh")
        ))?;
        lab.spawn("etcd", &format!("exec '{}'/etcd --data-dir /run/etcd --unsafe-no-fsync", programs.display()))?;
        let server = "--etcd-servers=http://127.0.0.1:2379 --cert-dir=/run/certificates --token-auth-file=tokens \
            --advertise-address=10.77.0.254 --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=lab \
            --service-account-key-file=signing.key --service-account-signing-key-file=signing.key \
            --allow-privileged --disable-admission-plugins=ServiceAccount --kubelet-preferred-address-types=InternalIP";
        lab.spawn("apiserver", &format!("exec '{}'/kube-apiserver {server}", programs.display()))?;
        let is_up = || lab.sh("kubectl get --raw /readyz").is_ok();
        ensure!(wait_until(Duration::from_secs(120), is_up), "no API server: {}", lab.sh("tail -n 5 apiserver.log")?);
        let client = "--kubeconfig=$KUBECONFIG --leader-elect=false --secure-port=0";
        let controllers = "--controllers=daemonset,job,garbagecollector,ttl-after-finished";
        lab.spawn("scheduler", &format!("exec '{}'/kube-scheduler {client}", programs.display()))?;
        lab.spawn(
            "controllers",
            &format!("exec '{}'/kube-controller-manager {client} {controllers}", programs.display()),
        )?;
        for n in 1..=count {
            lab.spawn(&format!("kubelet{n}"), &format!("exec ssh root@n{n} 'cd {folder}; exec sh kubelet.sh {n}'"))?;
        }
        let ready =
            || lab.sh("kubectl get nodes").is_ok_and(|nodes| nodes.matches(" Ready ").count() == usize::from(count));
        ensure!(wait_until(Duration::from_secs(120), ready), "no ready nodes: {}", lab.sh("tail -n 9 kubelet1.log")?);
        Ok(lab)
    }
}

/// No namespace holds the control groups that containerd makes, so they are removed once the lab has ended.
pub(crate) struct ControlGroups {
    were_there: bool,
}

impl ControlGroups {
    fn watch() -> Self {
        Self {
            were_there: ["k8s.io", "pids/k8s.io"].iter().any(|name| Path::new("/sys/fs/cgroup").join(name).exists()),
        }
    }
}

impl Drop for ControlGroups {
    fn drop(&mut self) {
        if !self.were_there {
            let _ = Command::new("find")
                .args(["/sys/fs/cgroup", "-depth", "-type", "d", "-path", "*/k8s.io*", "-delete"])
                .output();
        }
    }
}
