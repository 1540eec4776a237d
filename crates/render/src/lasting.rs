//! The files that make fixes outlast a reboot: as a script that writes them, or as an Ansible playbook.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::hostlist;
use railcheck_rules::{LastingFile, shell_word};

const LEFT_OUT: &str =
    "# Changes to cufile.json last by themselves. Interrupts get new numbers at each boot, so they are left out.\n";

/// By node.
pub type LastingFiles = BTreeMap<String, BTreeSet<LastingFile>>;

/// Nodes that need the same files are together.
fn folded(files: &LastingFiles) -> Vec<(Vec<&str>, &BTreeSet<LastingFile>)> {
    let mut groups: BTreeMap<&BTreeSet<LastingFile>, Vec<&str>> = BTreeMap::new();
    for (node, files) in files.iter().filter(|(_, files)| !files.is_empty()) {
        groups.entry(files).or_default().push(node.rsplit('@').next().unwrap_or(node));
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(files, nodes)| (nodes, files)).collect();
    groups.sort();
    groups
}

/// With `is_fleet`, each node takes its own part by its short host name.
pub fn lasting_script(files: &LastingFiles, is_fleet: bool) -> String {
    let write = |LastingFile { path, text, unit }: &LastingFile| {
        let enable = unit.as_ref().map(|unit| format!("systemctl enable {unit}\n")).unwrap_or_default();
        format!("cat > {path} << 'END'\n{text}END\n{enable}")
    };
    let mut script =
        format!("#!/bin/sh\n# Run it as root. It changes nothing until the next boot.\n{LEFT_OUT}set -e\n");
    for (nodes, files) in folded(files) {
        let writes: String = files.iter().map(write).collect();
        let names: Vec<String> = nodes.iter().map(|node| shell_word(hostlist::short_name(node))).collect();
        script += &if is_fleet {
            format!("\ncase $(hostname -s) in {})\n{writes}esac\n", names.join("|"))
        } else {
            format!("\n{writes}")
        };
    }
    if folded(files).is_empty() { script + "# There is nothing to keep.\n" } else { script }
}

pub fn playbook(files: &LastingFiles, is_fleet: bool) -> String {
    // A string in JSON is one in YAML too.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let task = |LastingFile { path, text, unit }: &LastingFile| {
        let copy = format!(
            "    - name: {}\n      ansible.builtin.copy:\n        dest: {}\n        content: {}\n        mode: \"0644\"\n",
            quoted(&format!("Write {path}")),
            quoted(path),
            quoted(text)
        );
        let enable = |unit: &String| {
            format!(
                "    - name: Enable {unit}\n      ansible.builtin.systemd:\n        name: {unit}\n        enabled: true\n        daemon_reload: true\n"
            )
        };
        copy + &unit.as_ref().map(enable).unwrap_or_default()
    };
    let play = |hosts: &[&str], tasks: String| {
        let (hosts, tasks) =
            (serde_json::Value::from(hosts), if tasks.is_empty() { " []\n".to_owned() } else { format!("\n{tasks}") });
        format!(
            "- name: Keep railcheck's fixes\n  hosts: {hosts}\n  become: true\n  gather_facts: false\n  tasks:{tasks}"
        )
    };
    let of_group = |(nodes, files): (Vec<&str>, &BTreeSet<LastingFile>)| {
        play(if is_fleet { &nodes } else { &["localhost"] }, files.iter().map(task).collect())
    };
    let plays: String = folded(files).into_iter().map(of_group).collect();
    format!("{LEFT_OUT}---\n{}", if plays.is_empty() { play(&["localhost"], String::new()) } else { plays })
}
