//! Faults that come and go, for `watch`. Each returns when it began and ended.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::Lab;

/// In seconds since 1970.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

impl Lab {
    fn between(&self, begin: &str, time: Duration, end: &str) -> Result<[f64; 2]> {
        self.sh(begin)?;
        let began = now();
        sleep(time);
        self.sh(end)?;
        Ok([began, now()])
    }

    /// Takes these hosts' ports of the switch down. That cuts their ssh too.
    pub fn drop_links(&self, nodes: &[u8], time: Duration) -> Result<[f64; 2]> {
        let set = |state: &str| nodes.iter().map(|n| format!("ip link set p{n} {state}; ")).collect::<String>();
        self.between(&set("down"), time, &set("up"))
    }

    /// `which` is a match of nftables, such as "ip saddr 10.77.0.1".
    pub fn lose_packets(&self, which: &str, percent: u8, time: Duration) -> Result<[f64; 2]> {
        let chain = "nft add table bridge loss; nft 'add chain bridge loss f { type filter hook forward priority 0; }'";
        let rule = format!("{chain}; nft 'add rule bridge loss f {which} numgen random mod 100 < {percent} drop'");
        self.between(&rule, time, "nft delete table bridge loss")
    }

    /// As at a loss of power, the host's link goes down and its peers are told nothing. It comes back with a new boot id.
    pub fn reboot(&mut self, node: u8, time: Duration) -> Result<[f64; 2]> {
        let off = format!(
            "ip link set p{node} down; kill -9 $(cat n{node}.pid); ip netns exec n{node} ss -K > /dev/null || true"
        );
        let [began, _] = self.between(&off, time, &format!("ip link set p{node} up"))?;
        self.boot(node)?;
        crate::wait_until(Duration::from_secs(20), || self.on(&format!("n{node}"), "true").is_ok());
        Ok([began, now()])
    }

    /// TCP at full speed around a ring of the hosts, from `iperf3`. With Slurm, its senders are a job.
    pub fn load_ring(&mut self, count: u8, has_slurm: bool) -> Result<()> {
        for n in 1..=count {
            self.on(&format!("n{n}"), "iperf3 --server --daemon")?;
        }
        let script =
            format!("n=$(hostname); while true; do iperf3 -t 0 -i 0 -c n$((${{n#n}} % {count} + 1)); sleep 1; done");
        std::fs::write(self.folder().join("ring.sh"), script)?;
        let job = format!("sh {}/ring.sh", self.folder().display());
        match has_slurm {
            true => self.spawn("ring", &format!("exec srun --no-kill -N {count} {job}")),
            false => self.spawn("ring", &format!("seq {count} | xargs -P0 -I@ ssh n@ {job}")),
        }
    }
}
