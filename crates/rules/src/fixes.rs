//! The remedies for findings, as commands; and for the few that are safe to make and undo, as edits.

use railcheck_model::{Finding, Host, Origin, Sourced};
use serde::{Deserialize, Serialize};

use crate::LastingFile;
use crate::rule::shell_word;

#[derive(Clone)]
pub struct Fix {
    pub rule: String,
    pub what: String,
    pub risk: &'static str,
    pub commands: Vec<String>,
    /// Empty for a fix that railcheck only prints.
    pub edits: Vec<Edit>,
    pub lasting: Vec<LastingFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    /// A kernel setting.
    Write {
        file: String,
        value: String,
    },
    /// A value in cufile.json, whose comments are kept.
    Replace {
        file: String,
        line: usize,
        key: String,
        value: String,
    },
    Persistence {
        gpu: String,
    },
}

impl Edit {
    pub fn command(&self) -> String {
        match self {
            Self::Write { file, value } => format!("echo {} > {}", shell_word(value), shell_word(file)),
            Self::Replace { file, line, key, value } => {
                format!(r#"sed -i -E '{line}s/("{key}" *: *)("[^"]*"|[a-z]+)/\1{value}/' {}"#, shell_word(file))
            }
            Self::Persistence { gpu } => format!("nvidia-smi -i {} -pm 1", shell_word(gpu)),
        }
    }
}

const LIVE: &str = "none to running jobs; lost at the next boot";
const INTERRUPTS: &str = "resets the interface, so its traffic stops for some seconds";
const REGISTER: &str = "writes a PCIe register, which can crash the host; lost at the next boot";

pub fn fixes(host: &Host, findings: &[Finding]) -> Vec<Fix> {
    findings.iter().map(|finding| fix(host, finding)).collect()
}

fn fix(host: &Host, finding: &Finding) -> Fix {
    let device = finding.subject.device.as_deref().unwrap_or_default();
    let (risk, edits) = edits(host, &finding.rule, device);
    let (risk, commands) = match edits.is_empty() {
        true => printed(host, &finding.rule, device),
        false => (risk, edits.iter().map(Edit::command).collect()),
    };
    let what = format!("{device} {}. {}", finding.observed, if commands.is_empty() { &finding.next } else { "" });
    let lasting = edits.iter().filter_map(LastingFile::of_edit).chain(LastingFile::of_finding(host, finding)).collect();
    Fix { rule: finding.rule.clone(), what: what.trim().to_owned(), risk, commands, edits, lasting }
}

fn edits(host: &Host, rule: &str, device: &str) -> (&'static str, Vec<Edit>) {
    let write = |file: String, value: &str| Edit::Write { file, value: value.to_owned() };
    let gds = host.gds.clone().unwrap_or_default();
    // A value from the environment or from a default has no line to change.
    let replace = |origin: Option<Origin>, key: &'static str, value: &'static str| {
        origin
            .and_then(|Origin { file, lines }| {
                Some(Edit::Replace { file, line: lines?[0], key: key.to_owned(), value: value.to_owned() })
            })
            .into_iter()
            .collect()
    };
    let set_at = |flag: Option<Sourced<bool>>| flag.filter(|flag| flag.value).map(|flag| flag.origin);
    match rule {
        "cpu-governor" => {
            let policies = host
                .system
                .governors
                .iter()
                .filter(|(name, _)| *name != "performance")
                .flat_map(|(_, policies)| policies);
            let file = |policy: &String| format!("/sys/devices/system/cpu/cpufreq/{policy}/scaling_governor");
            (
                "the node draws more power when idle; lost at the next boot",
                policies.map(|policy| write(file(policy), "performance")).collect(),
            )
        }
        "gds-stats-enabled" => (
            LIVE,
            gds.statistics_on
                .iter()
                .map(|name| write(format!("/sys/module/nvidia_fs/parameters/{name}"), "0"))
                .collect(),
        ),
        "gpu-persistence-off" => (LIVE, vec![Edit::Persistence { gpu: device.to_owned() }]),
        "tx-queue-short" => (LIVE, vec![write(format!("/sys/class/net/{device}/tx_queue_len"), "20000")]),
        "irq-affinity" => {
            let card = host
                .ports
                .iter()
                .find(|port| port.device == device)
                .and_then(|port| host.pci_device(port.pci_address.as_deref()?));
            let edits = card.into_iter().flat_map(|card| {
                let cpus = card.local_cpus.clone().unwrap_or_default();
                card.far_interrupts.iter().map(move |irq| write(format!("/proc/irq/{irq}/smp_affinity_list"), &cpus))
            });
            (LIVE, edits.collect())
        }
        "gds-log-level" => (
            "programs that start afterwards log less",
            replace(gds.log_level.map(|level| level.origin), "level", "\"ERROR\""),
        ),
        "gds-profiling" => ("Nsight no longer shows cuFile's calls", replace(set_at(gds.nvtx), "nvtx", "false")),
        "gds-compat-mode" => (
            "programs that start afterwards take the direct path",
            replace(set_at(gds.force_compat), "force_compat_mode", "false"),
        ),
        "gds-compat-allowed" => (
            "I/O that can't take the direct path then fails instead of falling back",
            replace(set_at(gds.allow_compat), "allow_compat_mode", "false"),
        ),
        _ => ("", Vec::new()),
    }
}

pub(crate) fn printed(host: &Host, rule: &str, device: &str) -> (&'static str, Vec<String>) {
    let (name, tuning) =
        (shell_word(device), host.interface(device).and_then(|interface| interface.tuning.clone()).unwrap_or_default());
    let address = shell_word(
        host.ports
            .iter()
            .find(|port| port.device == device)
            .and_then(|port| port.pci_address.as_deref())
            .unwrap_or(device),
    );
    let most = |pair: Option<[u32; 2]>| pair.map_or(0, |[_, most]| most);
    let (risk, command) = match rule {
        "nic-rings-small" => (
            INTERRUPTS,
            format!("ethtool -G {name} rx {} tx {}", most(tuning.receive_ring), most(tuning.transmit_ring)),
        ),
        "nic-channels-few" => (INTERRUPTS, format!("ethtool -L {name} combined {}", most(tuning.channels))),
        "nic-lro-off" => (
            "resets the interface, and must stay off on a host that routes or bridges",
            format!("ethtool -K {name} lro on"),
        ),
        "roce-mtu-small" => (
            "traffic is lost unless the switches and all peers have the same MTU",
            format!("ip link set {name} mtu 9000"),
        ),
        "irqbalance-running" => (LIVE, "systemctl stop irqbalance".to_owned()),
        "numa-balancing" => (LIVE, "sysctl kernel.numa_balancing=0".to_owned()),
        "pcie-read-request-small" => (REGISTER, format!("setpci -s {address} CAP_EXP+8.w=5000:7000")),
        "relaxed-ordering-off" => (REGISTER, format!("setpci -s {address} CAP_EXP+8.w=0010:0010")),
        "pcie-acs-enabled" => (
            "weakens isolation between devices, and can crash the host",
            format!("setpci -s {address} ECAP_ACS+6.w=0000"),
        ),
        _ => return ("it needs a person's judgement", Vec::new()),
    };
    (risk, vec![command])
}
