//! The files that make a fix outlast a reboot.

use railcheck_model::{Finding, Host};

use crate::Edit;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LastingFile {
    pub path: String,
    pub text: String,
    /// The systemd unit that it is, which has to be enabled.
    pub unit: Option<String>,
}

fn file(path: String, line: String) -> LastingFile {
    LastingFile { path, text: line + "\n", unit: None }
}

fn at_boot(name: &str, command: &str) -> LastingFile {
    let unit = format!("railcheck-{name}.service");
    let text = format!(
        "[Unit]\nDescription=railcheck fix: {name}\nAfter=systemd-modules-load.service\n\n\
         [Service]\nType=oneshot\nExecStart=/bin/sh -c '{command}'\n\n[Install]\nWantedBy=multi-user.target\n"
    );
    LastingFile { path: format!("/etc/systemd/system/{unit}"), text, unit: Some(unit) }
}

/// A name from a node goes into these files only if it can't mean anything else there.
fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// An interface that is renamed gets its name with the event "move".
fn for_interface(name: &str, topic: &str, action: &str) -> Option<LastingFile> {
    let rule = format!("ACTION==\"add|move\", SUBSYSTEM==\"net\", KERNEL==\"{name}\", {action}");
    is_plain(name).then(|| file(format!("/etc/udev/rules.d/90-railcheck-{name}-{topic}.rules"), rule))
}

impl LastingFile {
    /// None for cufile.json, which lasts by itself; and for an interrupt, whose number changes with each boot.
    pub fn of_edit(edit: &Edit) -> Option<Self> {
        let (path, value) = match edit {
            Edit::Persistence { .. } => return Some(at_boot("gpu-persistence", "nvidia-smi -pm 1")),
            Edit::Write { file, value } if is_plain(value) => (file, value),
            Edit::Write { .. } | Edit::Replace { .. } => return None,
        };
        match path.rsplit('/').collect::<Vec<&str>>()[..] {
            ["scaling_governor", ..] => Some(at_boot(
                "cpu-governor",
                &format!("echo {value} | tee /sys/devices/system/cpu/cpufreq/policy*/scaling_governor"),
            )),
            ["tx_queue_len", name, ..] => for_interface(name, "queue", &format!("ATTR{{tx_queue_len}}=\"{value}\"")),
            [name, "parameters", "nvidia_fs", ..] if is_plain(name) => Some(file(
                format!("/etc/modprobe.d/railcheck-{name}.conf"),
                format!("options nvidia_fs {name}={value}"),
            )),
            _ => None,
        }
    }

    /// For a fix that `--apply` leaves to a person since it stops traffic, which at boot it does not.
    pub fn of_finding(host: &Host, finding: &Finding) -> Option<Self> {
        let (rule, device) = (finding.rule.as_str(), finding.subject.device.as_deref().unwrap_or_default());
        match rule {
            "numa-balancing" => {
                Some(file("/etc/sysctl.d/90-railcheck-numa.conf".to_owned(), "kernel.numa_balancing = 0".to_owned()))
            }
            "nic-rings-small" | "nic-channels-few" => {
                let (_, commands) = crate::fixes::printed(host, rule, device);
                for_interface(device, rule, &format!("RUN+=\"/usr/sbin/{}\"", commands.first()?))
            }
            _ => None,
        }
    }
}
