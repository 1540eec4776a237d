//! Taking secrets, and on request names and addresses, out of what goes to a vendor.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, Ipv6Addr};

use regex::{Captures, Regex};
use serde_json::Value;

const REMOVED: &str = "<removed>";
/// A secret can have any name, so only these variables keep their values.
const SAFE_VARIABLES: &str = r"^(?:(?:NCCL|RCCL|UCX|UCC|CUFILE|CUDA|NVIDIA|OMPI|PMIX|MV2|MVP|I_MPI|MPIR|FI|OMP|MLX5|SLURM|SHARP|HCOLL|LC)_\w*|PATH|LD_LIBRARY_PATH|LD_PRELOAD|LANG|SHELL|TERM|LOADEDMODULES)$";
const SECRET_WORDS: &str = r"(?i)passw|secret|token|credential|jwt|auth|(?:^|[^p])key";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub(crate) struct Scrubber {
    assignment: Regex,
    url_login: Regex,
    word: Regex,
    ipv4: Regex,
    ipv6: Regex,
    /// None unless names and addresses are to be replaced.
    names: Option<HashMap<String, String>>,
    stand_ins: HashMap<(bool, u64), u64>,
}

impl Scrubber {
    pub(crate) fn new(redacted_names: Option<BTreeSet<String>>) -> Self {
        let short = |name: &str| name.rsplit('@').next().unwrap_or(name).split('.').next().unwrap_or(name).to_owned();
        let names = redacted_names.map(|names| {
            let hosts: BTreeSet<String> =
                names.iter().filter(|name| name.parse::<std::net::IpAddr>().is_err()).map(|name| short(name)).collect();
            hosts.into_iter().zip(1..).map(|(name, number)| (name, format!("node{number:03}"))).collect()
        });
        Self {
            assignment: pattern(
                r#"(?i)((?:passw\w*|secret\w*|token|api[_-]?key|access[_-]?key|authorization)"?\s*[=:]\s*"?(?:bearer )?)[^\s",;]+"#,
            ),
            url_login: pattern(r"://[^/\s@]+@"),
            word: pattern(r"([A-Za-z0-9][\w-]*)(?:\.[A-Za-z][\w-]*)*"),
            ipv4: pattern(r"\b\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}\b"),
            ipv6: pattern(r"\b[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7}\b"),
            names,
            stand_ins: HashMap::new(),
        }
    }

    pub(crate) fn environment(&mut self, text: &str) -> String {
        let (safe, secret) = (pattern(SAFE_VARIABLES), pattern(SECRET_WORDS));
        let line = |line: &str| match line.split_once('=') {
            Some((name, _)) if safe.is_match(name) && !secret.is_match(name) => format!("{line}\n"),
            other => format!("{}={REMOVED}\n", other.map_or("", |(name, _)| name)),
        };
        self.text(&text.lines().map(line).collect::<String>())
    }

    pub(crate) fn text(&mut self, text: &str) -> String {
        let text = self.assignment.replace_all(text, format!("${{1}}{REMOVED}"));
        let text = self.url_login.replace_all(&text, format!("://{REMOVED}@")).into_owned();
        let Some(names) = &self.names else { return text };
        // The domain goes with the name.
        let text = self
            .word
            .replace_all(&text, |word: &Captures| names.get(&word[1]).map_or(word[0].to_owned(), String::clone));
        let stand_ins = &mut self.stand_ins;
        let mut stand_in = |key: (bool, u64)| {
            let next = stand_ins.len() as u64 + 1;
            *stand_ins.entry(key).or_insert(next)
        };
        // Addresses that shared a subnet still do, and a link-local one stays so: the findings depend on both.
        let text = self.ipv4.replace_all(&text, |found: &Captures| match found[0].parse::<Ipv4Addr>() {
            Ok(address) if !address.is_loopback() && !address.is_link_local() => {
                let network = stand_in((false, u64::from(address.to_bits() >> 8))) as u32;
                Ipv4Addr::from_bits(10 << 24 | (network & 0xffff) << 8 | address.to_bits() & 0xff).to_string()
            }
            _ => found[0].to_owned(),
        });
        let replaced = self.ipv6.replace_all(&text, |found: &Captures| match found[0].parse::<Ipv6Addr>() {
            Ok(address) => {
                let (prefix, host) = ((address.to_bits() >> 64) as u64, address.to_bits() as u64);
                let prefix =
                    if address.is_unicast_link_local() { prefix } else { 0xfd00 << 48 | stand_in((true, prefix)) };
                Ipv6Addr::from_bits(u128::from(prefix) << 64 | u128::from(stand_in((true, host)))).to_string()
            }
            Err(_) if found[0].len() == 17 && found[0].split(':').all(|byte| byte.len() == 2) => {
                "xx:xx:xx:xx:xx:xx".to_owned()
            }
            Err(_) => found[0].to_owned(),
        });
        replaced.into_owned()
    }

    /// A version can look like an address, and a host may be named like a kind of thing, so some fields are left alone.
    pub(crate) fn json(&mut self, value: &mut Value) {
        const KEPT: [&str; 9] = ["settings", "facts", "firmware", "kernel", "kind", "areas", "rungs", "state", "layer"];
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(name, _)| !KEPT.contains(&name.as_str()))
                .for_each(|(_, field)| self.json(field)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_always_go() {
        let mut scrubber = Scrubber::new(None);
        let environment = "NCCL_IB_PKEY=3\nSLURM_JWT=abc\nHF=hf_abc\nNCCL_URL=https://me:abc@host/x\n";
        assert_eq!(
            scrubber.environment(environment),
            "NCCL_IB_PKEY=3\nSLURM_JWT=<removed>\nHF=<removed>\nNCCL_URL=https://<removed>@host/x\n"
        );
        assert_eq!(scrubber.text("mount -o password=abc,rw gpu07"), "mount -o password=<removed>,rw gpu07");
    }

    #[test]
    fn names_and_addresses_are_replaced_alike_everywhere() {
        let mut scrubber = Scrubber::new(Some(["gpu07.site.example".into(), "gpu1".into()].into()));
        let text = "gpu07.site.example gpu07 gpu1 gpu10 192.0.2.5 ::ffff:192.0.2.9 198.51.100.5 fe80::aa:1 0000:3b:00.0 12:30:05";
        assert_eq!(
            scrubber.text(text),
            "node001 node001 node002 gpu10 10.0.1.5 ::ffff:10.0.1.9 10.0.2.5 fe80::3 0000:3b:00.0 12:30:05"
        );
    }
}
