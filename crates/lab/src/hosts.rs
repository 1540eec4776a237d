//! Hosts in namespaces. They share one home, as a cluster's nodes do.

use std::time::Duration;

use anyhow::Result;

use crate::{Lab, Load};

/// All namespaces share one ARP table of 1,024 entries, in which fixed ones do not count.
const MOST_WITH_ARP: u8 = 16;

const RANDOM: &str = "/proc/sys/kernel/random";

fn hardware_address(host: u8) -> String {
    format!("02:00:00:77:00:{host:02x}")
}

impl Lab {
    /// Hosts n1 to nN. Higher names resolve too, but nothing answers there.
    pub fn with_hosts(count: u8) -> Result<Self> {
        Self::empty(Load::WholeMachine)?.add_hosts(count)
    }

    /// For links so slow that another such lab can run at the same time.
    pub fn with_slow_hosts(count: u8) -> Result<Self> {
        Self::empty(Load::Light)?.add_hosts(count)
    }

    /// Gives hosts n1 to nN the interfaces rail1 and up, on the subnets 10.78.RAIL.0/24. Each is limited to a rate such as
    /// "20mbit".
    pub fn add_rails(&self, hosts: u8, rails: u8, rate: &str) -> Result<()> {
        let script = format!(
            "for n in $(seq {hosts}); do for rail in $(seq {rails}); do
                 ip link add p${{n}}r$rail type veth peer name rail$rail netns n$n
                 ip link set p${{n}}r$rail master br0 up; ip -n n$n link set rail$rail up
                 ip -n n$n address add 10.78.$rail.$n/24 dev rail$rail
                 tc -n n$n qdisc add dev rail$rail root tbf rate {rate} burst 16k latency 20ms
             done; ip netns exec n$n sysctl -q net.ipv4.conf.all.arp_ignore=1; done"
        );
        self.sh(&script).map(drop)
    }

    /// Puts one limit on all that a host sends on its rails, as a PCIe switch above their adapters would.
    pub fn share_rails(&self, host: u8, rails: u8, rate: &str) -> Result<()> {
        let script = format!(
            "ip link add shared{host} up type ifb; tc qdisc add dev shared{host} root tbf rate {rate} burst 16k latency 20ms
             for rail in $(seq {rails}); do
                 tc qdisc add dev p{host}r$rail ingress
                 tc filter add dev p{host}r$rail ingress u32 match u32 0 0 action mirred egress redirect dev shared{host}
             done"
        );
        self.sh(&script).map(drop)
    }

    /// Gives the lab's user a key for logins from one host to another.
    pub fn share_key(&self) -> Result<()> {
        let script = "install -d -o lab -m 700 home/.ssh; install -o lab -m 600 user_key home/.ssh/key
            echo 'IdentityFile ~/.ssh/key' > home/.ssh/config";
        self.sh(script).map(drop)
    }

    pub(crate) fn boot(&mut self, n: u8) -> Result<()> {
        // UCX takes hosts with one boot id for one machine.
        let boot = format!(
            "hostname n{n}; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/shm; cat {RANDOM}/uuid > /run/id; \
                 mount --bind /run/id {RANDOM}/boot_id; mkdir /run/sshd; exec /usr/sbin/sshd -De -f $PWD/sshd_config"
        );
        let host = "unshare --uts --mount --pid --fork --mount-proc --kill-child";
        self.spawn(&format!("n{n}"), &format!("exec ip netns exec n{n} {host} sh -ec '{boot}'"))
    }

    fn add_hosts(self, count: u8) -> Result<Self> {
        let mut lab = self;
        for n in 1..=count {
            lab.sh(&format!(
                "ip netns add n{n}
                 ip link add p{n} type veth peer name eth0 address {} netns n{n}
                 ip link set p{n} master br0 up
                 ip -n n{n} address add 10.77.0.{n}/24 dev eth0
                 ip -n n{n} link set eth0 up
                 ip -n n{n} link set lo up",
                hardware_address(n)
            ))?;
            lab.boot(n)?;
        }
        if count > MOST_WITH_ARP {
            let entries: String = (1..=count)
                .map(|n| format!("neigh add 10.77.0.{n} lladdr {} dev eth0\n", hardware_address(n)))
                .collect();
            std::fs::write(lab.folder().join("neighbours"), entries)?;
            lab.sh(&format!("for n in $(seq {count}); do ip -n n$n -batch neighbours; done"))?;
        }
        lab.wait_for_ssh(count, Duration::from_secs(20))?;
        Ok(lab)
    }
}
