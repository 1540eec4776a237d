//! Hosts in namespaces. They share one home, as a cluster's nodes do.

use std::time::Duration;

use anyhow::Result;

use crate::Lab;

impl Lab {
    /// Hosts n1 to nN. Higher names resolve too, but nothing answers there.
    pub fn with_hosts(count: u8) -> Result<Self> {
        let mut lab = Self::empty()?;
        for n in 1..=count {
            lab.sh(&format!(
                "ip netns add n{n}
                 ip link add p{n} type veth peer name eth0 netns n{n}
                 ip link set p{n} master br0 up
                 ip -n n{n} address add 10.77.0.{n}/24 dev eth0
                 ip -n n{n} link set eth0 up
                 ip -n n{n} link set lo up"
            ))?;
            let boot = format!(
                "hostname n{n}; mount -t tmpfs tmpfs /run; mkdir /run/sshd; exec /usr/sbin/sshd -De -f $PWD/sshd_config"
            );
            let host = "unshare --uts --mount --pid --fork --mount-proc --kill-child";
            lab.spawn(&format!("n{n}"), &format!("exec ip netns exec n{n} {host} sh -ec '{boot}'"))?;
        }
        lab.wait_for_ssh(count, Duration::from_secs(20))?;
        Ok(lab)
    }
}
