use std::fs;
use std::path::Path;

use railcheck_model::SampleLayout;

use super::*;

const PORT: &str = "sys/class/infiniband/mlx5_0/ports/1";

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

fn node() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let files = [
        ("state", "4: ACTIVE"),
        ("rate", "400 Gb/sec (4X NDR)"),
        ("counters/symbol_error", "3"),
        ("counters/link_downed", "N/A (no PMA)"),
        ("counters/port_rcv_errors", "0"),
        ("counters/port_xmit_data", "10"),
    ];
    files.iter().for_each(|(name, text)| write(root.path(), &format!("{PORT}/{name}"), text));
    root
}

struct Reader(Sampler, SampleLayout, Vec<Option<i64>>, Vec<FailedRead>);

impl Reader {
    fn new(root: &Path) -> Self {
        let sampler = Sampler::new(Root::saved(root).unwrap(), Duration::from_millis(1));
        Self(sampler, SampleLayout::default(), Vec::new(), Vec::new())
    }

    fn value(&self, name: &str) -> Option<i64> {
        self.2[self.1.find(0, name)?]
    }

    #[track_caller]
    fn until(&mut self, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !condition(self) {
            assert!(Instant::now() < deadline, "{:?} {:?} {:?}", self.1, self.2, self.3);
            let Some(sample) = self.0.sample() else { continue };
            if let Some(inventory) = sample.inventory {
                self.2 = vec![None; inventory.layout.channels.len()];
                self.1 = inventory.layout;
            }
            sample.values.into_iter().for_each(|(channel, value)| self.2[channel] = value);
            self.3 = sample.failed_reads.unwrap_or(self.3.clone());
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

#[test]
fn a_read_that_fails_or_hangs_loses_only_itself() {
    let root = node();
    let hanging = root.path().join(PORT).join("counters/port_rcv_errors");
    fs::remove_file(&hanging).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &hanging, rustix::fs::Mode::RWXU).unwrap();
    let mut reader = Reader::new(root.path());
    reader.until(|reader| reader.value("symbol_error") == Some(3) && reader.value(Channel::SENT_BYTES) == Some(40));
    assert_eq!((reader.value(Channel::STATE), reader.value(Channel::MEGABITS)), (Some(4), Some(400_000)));
    write(root.path(), &format!("{PORT}/counters/symbol_error"), "9");
    reader.until(|reader| reader.value("symbol_error") == Some(9) && reader.3.len() == 3);
    let failed: Vec<(&str, bool)> = reader.3.iter().map(|read| (read.what.as_str(), read.hides_faults)).collect();
    assert_eq!(failed, [("link_downed", false), ("port_rcv_errors", true), ("the kernel's log", false)]);
}

#[test]
fn a_renamed_device_is_found_again() {
    let root = node();
    let mut reader = Reader::new(root.path());
    reader.until(|reader| reader.value(Channel::STATE).is_some());
    let devices = root.path().join("sys/class/infiniband");
    fs::rename(devices.join("mlx5_0"), devices.join("ibp1s0")).unwrap();
    reader.until(|reader| reader.1.parts[0].device == "ibp1s0" && reader.value("symbol_error") == Some(3));
}

#[test]
fn jobs_and_pods_are_found_by_their_processes() {
    let root = tempfile::tempdir().unwrap();
    let in_pod = "0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-ab.scope";
    for (pid, name, title, groups, pod) in [
        (1, "systemd", "", "0::/init.scope", ""),
        (20, "slurmstepd", "slurmstepd: [81234.batch]\0", "0::/system.slice/slurmd.service", ""),
        (30, "python", "", "5:cpuset:/slurm/uid_7/job_555/step_0", ""),
        (40, "coredns", "", in_pod, "aa-1"),
        (500, "python", "", in_pod, "bb-2"),
    ] {
        let mounts = format!("9 8 8:1 /var/lib/kubelet/pods/{pod}/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw");
        for (file, text) in [("comm", name), ("cmdline", title), ("cgroup", groups), ("mountinfo", &mounts)] {
            write(root.path(), &format!("proc/{pid}/{file}"), text);
        }
    }
    write(root.path(), "var/log/pods/kube-system_coredns-x_aa-1/log", "");
    write(root.path(), "var/log/pods/train_worker-3_bb-2/log", "");
    let found = jobs::Processes::default().jobs(&Root::saved(root.path()).unwrap());
    assert_eq!(found, ["pod train/worker-3", "Slurm job 555", "Slurm job 81234"]);
}
