//! The Slurm jobs and the pods that run on the node, from what any user may read in /proc.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::Root;

const PERIOD: Duration = Duration::from_secs(3);
/// The newest are kept, since daemons are old.
const MOST_NAMES: usize = 6;
/// A process is looked at this often, since it may get its name and its group just after it starts.
const LOOKS: u8 = 2;

pub(super) struct Jobs(Receiver<Vec<String>>);

impl Jobs {
    /// On a thread of its own: a process's files can block while that process is stuck.
    pub(super) fn start(root: &Root) -> Self {
        let (sender, news) = mpsc::channel();
        let root = root.clone();
        std::thread::spawn(move || {
            let mut processes = Processes::default();
            while sender.send(processes.jobs(&root)).is_ok() {
                std::thread::sleep(PERIOD);
            }
        });
        Self(news)
    }

    pub(super) fn news(&self) -> Option<Vec<String>> {
        self.0.try_iter().last()
    }
}

#[derive(Default)]
pub(super) struct Processes(HashMap<u32, (u8, Option<String>)>);

impl Processes {
    pub(super) fn jobs(&mut self, root: &Root) -> Vec<String> {
        let mut known = std::mem::take(&mut self.0);
        let own = job_of(root, "self").filter(|name| name.starts_with("pod "));
        let mut names: Vec<String> = Vec::new();
        for name in root.list("/proc").iter().rev() {
            let Ok(pid) = name.parse() else { continue };
            let (looks, job) = match known.remove(&pid).unwrap_or_default() {
                (looks @ ..LOOKS, None) => (looks + 1, job_of(root, name)),
                settled => settled,
            };
            names.extend(job.clone().filter(|job| !names.contains(job)));
            self.0.insert(pid, (looks, job));
        }
        // In a job's own pod, that pod is all there is to see.
        if names.len() > 1 {
            names.retain(|name| Some(name) != own.as_ref());
        }
        names.truncate(MOST_NAMES);
        names
    }
}

fn job_of(root: &Root, process: &str) -> Option<String> {
    let file = |name: &str| root.text(&format!("/proc/{process}/{name}"));
    if file("comm")? == "slurmstepd" {
        // Its title is such as `slurmstepd: [81234.batch]`.
        let title = file("cmdline")?;
        return Some(format!("Slurm job {}", title.split_once('[')?.1.split_once('.')?.0.parse::<u32>().ok()?));
    }
    let groups = file("cgroup")?;
    if let Some((_, rest)) = groups.split_once("/job_") {
        return Some(format!("Slurm job {}", rest.split(['/', '\n']).next()?.parse::<u32>().ok()?));
    }
    if !groups.contains("kubepods") && !groups.contains("k8s.io") {
        return None;
    }
    // The kubelet mounts each pod's /etc/hosts from a folder that is named by the pod's id.
    let mounts = file("mountinfo")?;
    let id =
        mounts.split("/pods/").skip(1).find_map(|rest| rest.split_once("/etc-hosts"))?.0.rsplit("/pods/").next()?;
    let logs = root.list("/var/log/pods");
    match logs.iter().find_map(|folder| folder.strip_suffix(id)?.strip_suffix('_')?.split_once('_')) {
        Some(("kube-system", _)) => None,
        Some((namespace, name)) => Some(format!("pod {namespace}/{name}")),
        None => Some(format!("pod {id}")),
    }
}
