//! A finding's next step. It holds no blank, and a command in it works as it is printed.

use std::collections::BTreeMap;

use railcheck_model::{Invocation, Subject};

use crate::analysis::makes::Make;

pub struct Remedy {
    pub when: &'static str,
    /// A template, with commands between backticks:
    ///
    /// - `{node}`, `{device}`, `{port}` and `{peer}` come from the finding's subject, and other names from the rule.
    /// - `{target=NAME}` is `--nodes` with that value, and this run's options for reaching them.
    /// - `{options}` is this run's options for a test of links, such as `--link`.
    /// - `{run}` is this run's id, and `{command}` the job that it wrapped.
    /// - `[[A||B]]` is the first choice whose values are all known, and `[[A]]` is A or nothing.
    /// - `{if=amd}` is an empty value that is known only for such hardware: see [`Make::is`]. A choice for NVIDIA or
    ///   Mellanox comes first, since the manual shows only the first.
    ///
    /// Outside a command, an unknown node, device or peer is put in words. A sentence with any other unknown value is left out.
    pub action: &'static str,
}

/// What a template's names stand for.
pub(super) struct Values<'a> {
    pub named: &'a [(&'a str, String)],
    pub invocation: &'a Invocation,
    pub make: Make,
}

impl Remedy {
    /// For the manual, with each name in capitals.
    pub fn generic(&self) -> String {
        let capitals = |name: &str, _: bool| match name.strip_prefix("target=") {
            Some(nodes) => Some(format!(" --nodes {}", nodes.to_uppercase())),
            None if ["options", "if=nvidia", "if=mellanox", "if=cabled"].contains(&name) => Some(String::new()),
            None if name == "if=amd" => Some("On AMD: ".to_owned()),
            None if name == "if=efa" => Some("On EFA: ".to_owned()),
            None if name == "if=broadcom" => Some("On Broadcom: ".to_owned()),
            None if name == "if=pollara" => Some("On Pollara: ".to_owned()),
            None => Some(name.to_uppercase()),
        };
        fill(self.action, &capitals)
    }
}

impl Values<'_> {
    pub(super) fn fill(&self, template: &str) -> String {
        fill(template, &|name, needs_value| self.get(name).or_else(|| in_words(name).filter(|_| !needs_value)))
    }

    /// Values come from nodes and pastes and land in commands that people copy, so they are quoted for the shell.
    fn get(&self, name: &str) -> Option<String> {
        if let Some(make) = name.strip_prefix("if=") {
            return self.make.is(make).then(String::new);
        }
        let Invocation { run, is_local, launcher_flags, link_flags, command } = self.invocation;
        let words = |words: &[String]| words.iter().map(|word| format!(" {}", shell_word(word))).collect::<String>();
        match (name, name.strip_prefix("target=")) {
            (_, Some(_)) if *is_local => Some(String::new()),
            (_, Some(nodes)) => Some(format!(" --nodes {}{}", self.get(nodes)?, words(launcher_flags))),
            ("options", _) => Some(words(link_flags)),
            ("run", _) => run.as_deref().map(shell_word),
            ("command", _) => words(command).strip_prefix(' ').map(str::to_owned),
            _ => self
                .named
                .iter()
                .find(|(known, value)| *known == name && !value.is_empty())
                .map(|(_, value)| shell_word(value)),
        }
    }
}

/// The names that a finding's subject gives values to.
pub(super) fn values_of(subject: &Subject) -> Vec<(&'static str, String)> {
    let Subject { node, device, port, peer, rank, .. } = subject.clone();
    let all = [
        ("node", node),
        ("device", device),
        ("port", port.map(|port| port.to_string())),
        ("peer", peer),
        ("rank", rank.map(|rank| rank.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub(crate) fn fill_with_subject(template: &str, subject: &Subject, make: Make) -> String {
    Values { named: &values_of(subject), invocation: &Invocation::default(), make }.fill(template)
}

/// With what an entry of the catalogue of messages captured. Outside a command, that needs no quotes.
pub(super) fn fill_with_values(
    template: &str,
    subject: &Subject,
    make: Make,
    values: &BTreeMap<String, String>,
) -> String {
    let mut named: Vec<(&str, String)> = values_of(subject);
    named.extend(values.iter().map(|(name, value)| (name.as_str(), value.clone())));
    let values = Values { named: &named, invocation: &Invocation::default(), make };
    fill(template, &|name, needs_value| match needs_value || name.starts_with("if=") {
        true => values.get(name),
        false => {
            let plain = named.iter().find(|(known, _)| *known == name).map(|(_, value)| value.replace('`', "'"));
            plain.or_else(|| in_words(name))
        }
    })
}

fn in_words(name: &str) -> Option<String> {
    match name {
        "node" | "device" | "peer" => Some(format!("the {name}")),
        _ => None,
    }
}

/// Gives a name's text. The flag says that words will not do in place of its value.
type Lookup<'a> = &'a dyn Fn(&str, bool) -> Option<String>;

fn fill(template: &str, lookup: Lookup) -> String {
    let chosen = choose(template, lookup);
    let sentences: Vec<String> =
        chosen.split_inclusive(". ").filter_map(|sentence| substitute(sentence, lookup)).collect();
    sentences.concat().trim().to_owned()
}

/// Replaces each `[[A||B]]` by one of its choices, or by nothing.
fn choose(template: &str, lookup: Lookup) -> String {
    let mut parts = template.split("[[");
    let mut chosen = parts.next().unwrap_or_default().to_owned();
    for (choices, rest) in parts.filter_map(|part| part.split_once("]]")) {
        let is_known = |choice: &&str| substitute(choice, &|name, _| lookup(name, true)).is_some();
        chosen += choices.split("||").find(is_known).unwrap_or_default();
        chosen += rest;
    }
    chosen
}

/// None if a name has no text.
fn substitute(template: &str, lookup: Lookup) -> Option<String> {
    let mut text = String::new();
    let mut in_command = false;
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}')?;
        in_command ^= before.matches('`').count() % 2 == 1;
        text += before;
        text += &lookup(name, in_command)?;
        rest = after;
    }
    Some(text + rest)
}

/// Quoted for the shell, if it needs to be. Commas and colons, which lists and addresses have, need no quotes.
pub fn shell_word(value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@,=+%".contains(c));
    if is_plain && !value.is_empty() { value.to_owned() } else { format!("'{}'", value.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str, named: &[(&'static str, &str)], invocation: &Invocation) -> String {
        let named: Vec<_> = named.iter().map(|(name, value)| (*name, value.to_string())).collect();
        Values { named: &named, invocation, make: Make::default() }.fill(template)
    }

    #[test]
    fn an_unknown_value_leaves_no_blank() {
        let template = "On {node}, run `lspci[[ -s {device}]]`. Then `ping {node}`. [[Ask {peer}.||Ask its peer.]]";
        let none = Invocation::default();
        assert_eq!(filled(template, &[], &none), "On the node, run `lspci`. Ask its peer.");
        let all = [("node", "a"), ("device", "d"), ("peer", "b")];
        assert_eq!(filled(template, &all, &none), "On a, run `lspci -s d`. Then `ping a`. Ask b.");
    }

    #[test]
    fn advice_for_another_vendor_is_left_out() {
        let template = "Run [[{if=nvidia}`a`||`b`]]. {if=mellanox}Read `c`. {if=efa}Ask AWS.";
        let make = Make { gpu: railcheck_model::GpuVendor::Amd, adapter: railcheck_model::AdapterFamily::Efa };
        assert_eq!(fill_with_subject(template, &Subject::default(), Make::default()), "Run `a`. Read `c`.");
        assert_eq!(fill_with_subject(template, &Subject::default(), make), "Run `b`. Ask AWS.");
    }

    #[test]
    fn outside_text_is_quoted_in_commands() {
        let values = [("device", "a'; reboot {node}. [[x]]")];
        assert_eq!(
            filled("`ibstat {device}`", &values, &Invocation::default()),
            r"`ibstat 'a'\''; reboot {node}. [[x]]'`"
        );
    }

    #[test]
    fn a_command_reaches_the_nodes_as_this_run_did() {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect();
        let remote = Invocation {
            launcher_flags: words("--via slurm"),
            link_flags: words("--link HDR"),
            ..Invocation::default()
        };
        let template = "`railcheck diagnose{target=nodes}{options}`";
        let nodes = [("nodes", "n[1-2]")];
        assert_eq!(filled(template, &nodes, &remote), "`railcheck diagnose --nodes 'n[1-2]' --via slurm --link HDR`");
        assert_eq!(
            filled(template, &nodes, &Invocation { is_local: true, ..remote }),
            "`railcheck diagnose --link HDR`"
        );
    }
}
