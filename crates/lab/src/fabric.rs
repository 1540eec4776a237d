//! A simulated InfiniBand fabric: ibsim, with the real opensm and infiniband-diags. It carries no data.

use std::fmt::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{Lab, Load, wait_until};

const LEAVES_OF_A_POD: usize = 2;

/// A tree of two levels, or with `cores` of three. Host N is "nN mlx5_0", and leaf L's uplink to spine S is its port `hosts + S`.
pub struct FatTree {
    pub leaves: usize,
    /// Above each leaf.
    pub spines: usize,
    /// With any, each two leaves have spines of their own, and each spine a cable to each core.
    pub cores: usize,
    /// On each leaf.
    pub hosts: usize,
    /// The cables that are not 4xEDR: a leaf, its port, and a rate such as "1xEDR". Spines count on from the leaves.
    pub odd: Vec<(usize, usize, &'static str)>,
}

impl Default for FatTree {
    fn default() -> Self {
        Self { leaves: 4, spines: 2, cores: 0, hosts: 4, odd: Vec::new() }
    }
}

/// The far end of a cable, and its rate.
type Link = (String, usize, &'static str);

impl FatTree {
    /// Each device's name and ports, hosts first. ibsim gives out GUIDs in this order.
    fn devices(&self) -> Vec<(String, Vec<Link>)> {
        let mut devices: Vec<(String, Vec<Link>)> = Vec::new();
        let pods = if self.cores > 0 { self.leaves / LEAVES_OF_A_POD } else { 1 };
        devices.extend((1..=self.leaves * self.hosts).map(|host| (format!("n{host} mlx5_0"), Vec::new())));
        let first_leaf = devices.len();
        for (kind, count) in [("leaf", self.leaves), ("spine", pods * self.spines), ("core", self.cores)] {
            devices.extend((1..=count).map(|number| (format!("{kind}{number}"), Vec::new())));
        }
        let (first_spine, first_core) = (first_leaf + self.leaves, first_leaf + self.leaves + pods * self.spines);
        let mut join = |near: usize, far: usize| {
            let ports = [near, far].map(|end| devices[end].1.len() + 1);
            let is_odd = |odd: &&(usize, usize, &str)| (first_leaf + odd.0 - 1, odd.1) == (near, ports[0]);
            let rate = self.odd.iter().find(is_odd).map_or("4xEDR", |odd| odd.2);
            let names = [near, far].map(|end| devices[end].0.clone());
            devices[near].1.push((names[1].clone(), ports[1], rate));
            devices[far].1.push((names[0].clone(), ports[0], rate));
        };
        for leaf in 0..self.leaves {
            let pod = leaf * pods / self.leaves;
            (0..self.hosts).for_each(|host| join(first_leaf + leaf, leaf * self.hosts + host));
            (0..self.spines).for_each(|spine| join(first_leaf + leaf, first_spine + pod * self.spines + spine));
        }
        for spine in first_spine..first_core {
            (0..self.cores).for_each(|core| join(spine, first_core + core));
        }
        devices
    }

    fn text(&self) -> Result<String> {
        let mut text = String::new();
        for (name, links) in self.devices() {
            // Switches have two ports to spare.
            let (kind, ports) = if name.contains(' ') { ("Hca", 1) } else { ("Switch", links.len() + 2) };
            writeln!(text, "\n{kind} {ports} \"{name}\"")?;
            for ((peer, port, rate), own) in links.into_iter().zip(1..) {
                writeln!(text, "[{own}] \"{peer}\"[{port}] # lid 0 {rate}")?;
            }
        }
        Ok(text)
    }
}

impl Lab {
    /// With no subnet manager yet. The tools in the lab's `bin` look from host n2.
    pub fn with_fabric(tree: &FatTree) -> Result<Self> {
        let mut lab = Self::empty(if tree.leaves <= 4 { Load::Light } else { Load::WholeMachine })?;
        std::fs::write(lab.folder().join("net"), tree.text()?)?;
        lab.sh(r#"mkdir -p bin; mkfifo control; library=$(ibsim-run printenv LD_PRELOAD)
            for tool in ibnetdiscover iblinkinfo ibqueryerrors sminfo saquery dump_fts perfquery vendstat; do
                printf '#!/bin/sh\nSIM_HOST="n2 mlx5_0" LD_PRELOAD=%s exec /usr/sbin/%s "$@"\n' "$library" $tool > bin/$tool
                chmod +x bin/$tool
            done"#)?;
        lab.spawn("ibsim", "exec ibsim -N 4096 -S 512 -P 32768 -s net 0<>control")?;
        ensure!(
            wait_until(Duration::from_secs(30), || lab.sh("grep -q sim:ctl /proc/net/unix").is_ok()),
            "ibsim did not start: {}",
            lab.sh("tail -n 3 ibsim.log")?
        );
        Ok(lab)
    }

    /// Starts opensm on host N, and waits until it is known and the links are active. Its id is in `smN.pid`.
    pub fn start_manager(&mut self, host: usize, priority: u8) -> Result<()> {
        let variables = format!(
            "OSM_CACHE_DIR=$PWD OSM_TMP_DIR=$PWD SIM_HOST='n{host} mlx5_0' LD_PRELOAD=$(ibsim-run printenv LD_PRELOAD)"
        );
        self.spawn(
            &format!("sm{host}"),
            &format!("{variables} exec /usr/sbin/opensm -f $PWD/opensm{host}.log -R ftree -p {priority} -s 1"),
        )?;
        let is_up =
            format!("saquery SMIR | grep -q 'Priority\\.*{priority}$' && ! iblinkinfo -l | grep -qE 'Init|Armed'");
        ensure!(wait_until(Duration::from_secs(120), || self.sh(&is_up).is_ok()), "opensm did not come up");
        Ok(())
    }

    /// A command of ibsim's console, such as `Unlink "leaf1"[6]`. It returns once ibsim has read it.
    pub fn tell_fabric(&self, line: &str) -> Result<()> {
        let prompts =
            || std::fs::read_to_string(self.folder().join("ibsim.log")).unwrap_or_default().matches("sim>").count();
        let before = prompts();
        crate::output_of(
            Command::new("sh").args(["-c", "printf '%s\\n' \"$1\" > control", "sh", line]).current_dir(self.folder()),
        )?;
        ensure!(wait_until(Duration::from_secs(10), || prompts() > before), "ibsim did not answer");
        Ok(())
    }
}
