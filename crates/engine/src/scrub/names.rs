//! Stand-ins for hosts and for other names. One name always gets the same one, and two nodes never share one.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use railcheck_collect::{REMOVED, pattern};
use railcheck_model::hostlist;
use regex::{Regex, RegexBuilder};

use super::known::Known;
use super::vocabulary::is_common;

/// The first that the site does not use itself.
const HOST_PREFIXES: [&str; 4] = ["node", "host", "machine", "redacted"];
const WORD_PREFIX: &str = "name";
const SERIAL_PREFIX: &str = "serial";
/// Where a host has a number, its neighbours have another, and a host list has a range.
const ANY_NUMBER: &str = r"(?:[0-9]*\[[0-9][0-9,-]*\]|[0-9]+)";

static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+"));
static PCI_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}\b"));
/// Such as GPU0 or H100, which only resemble the neighbours of gpu41 or h1.
static HARDWARE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[CG]PU\d|[A-Z]{1,2}\d{1,4})$"));

pub(super) struct Names {
    host_prefix: &'static str,
    /// By a node's whole name, and by short names.
    hosts: HashMap<String, String>,
    host_count: usize,
    /// By the word in lower case.
    words: HashMap<String, String>,
    serials: HashMap<String, String>,
    /// In each, the first group is a name. Those of longer names come first.
    finders: Vec<Regex>,
}

/// Without a user or a domain, in lower case. An address stays whole.
pub(super) fn short_name(name: &str) -> String {
    hostlist::short_name(name).to_lowercase()
}

impl Names {
    pub(super) fn new(known: &Known) -> Self {
        let is_taken = |prefix: &str| known.hosts.iter().chain(&known.words).any(|name| is_numbered(name, prefix));
        let host_prefix = HOST_PREFIXES.into_iter().find(|prefix| !is_taken(prefix)).unwrap_or("x");
        let mut names = Self {
            host_prefix,
            hosts: HashMap::new(),
            host_count: 0,
            words: HashMap::new(),
            serials: HashMap::new(),
            finders: Vec::new(),
        };
        for (node, _) in &known.nodes {
            let stand_in = names.next_host();
            names.hosts.insert(node.clone(), stand_in);
        }
        for (node, hostname) in &known.nodes {
            let stand_in = names.hosts[node].clone();
            for alias in std::iter::once(node).chain(hostname) {
                names.hosts.entry(short_name(alias)).or_insert(stand_in.clone());
            }
        }
        let mut wanted = BTreeSet::new();
        for host in known.hosts.iter().filter(|host| is_telling(host)) {
            let pieces: Vec<String> = NUMBER.split(host).map(regex::escape).collect();
            wanted.insert((Reach::of(host), pieces.join(ANY_NUMBER)));
        }
        for word in known.words.iter().filter(|word| is_telling(word)) {
            if !known.hosts.contains(&word.to_lowercase()) {
                names.word(word);
                wanted.insert((Reach::of(word), regex::escape(word)));
            }
        }
        names.finders = Reach::ALL.iter().filter_map(|reach| reach.finder(&wanted)).collect();
        names
    }

    fn next_host(&mut self) -> String {
        self.host_count += 1;
        format!("{}{:03}", self.host_prefix, self.host_count)
    }

    pub(super) fn host(&mut self, name: &str) -> String {
        let short = short_name(name);
        if let Some(stand_in) = self.hosts.get(name).or(self.hosts.get(&short)) {
            return stand_in.clone();
        }
        let stand_in = self.next_host();
        self.hosts.insert(short, stand_in.clone());
        stand_in
    }

    pub(super) fn host_list(&mut self, list: &str) -> String {
        match hostlist::expand(list) {
            Ok(hosts) => hostlist::fold(hosts.iter().map(|host| self.host(host))),
            Err(_) => REMOVED.to_owned(),
        }
    }

    pub(super) fn word(&mut self, word: &str) -> String {
        let next = format!("{WORD_PREFIX}{}", self.words.len() + 1);
        self.words.entry(word.to_lowercase()).or_insert(next).clone()
    }

    /// A serial number keeps its case in the key.
    pub(super) fn serial(&mut self, serial: &str) -> String {
        let next = format!("{SERIAL_PREFIX}{}", self.serials.len() + 1);
        self.serials.entry(serial.to_owned()).or_insert(next).clone()
    }

    pub(super) fn key(&self) -> impl Iterator<Item = (String, String)> {
        self.hosts
            .iter()
            .chain(&self.words)
            .chain(&self.serials)
            .map(|(real, stand_in)| (stand_in.clone(), real.clone()))
    }

    pub(super) fn is_stand_in(&self, name: &str) -> bool {
        is_numbered(name, self.host_prefix) || is_numbered(name, WORD_PREFIX)
    }

    /// Replaces the known names, and the neighbours of known hosts, in any case and inside other words.
    pub(super) fn replace_known(&mut self, text: &str) -> String {
        let finders = std::mem::take(&mut self.finders);
        let mut text = text.to_owned();
        for finder in &finders {
            text = self.replace_with(finder, &text);
        }
        self.finders = finders;
        text
    }

    fn replace_with(&mut self, finder: &Regex, text: &str) -> String {
        let mut replaced = String::new();
        let mut done = 0;
        let mut pci_addresses = PCI_ADDRESS.find_iter(text).peekable();
        // The search goes on from the name's end, since one character may both end a name and start the next.
        while let Some(name) = finder.captures_at(text, done).and_then(|found| found.get(1)) {
            while pci_addresses.next_if(|address| address.end() <= name.start()).is_some() {}
            let is_in_pci_address = pci_addresses.peek().is_some_and(|address| address.start() <= name.start());
            replaced.push_str(&text[done..name.start()]);
            if is_in_pci_address {
                replaced.push_str(name.as_str());
            } else {
                replaced.push_str(&self.stand_in_for(name.as_str()));
            }
            done = name.end();
        }
        replaced + &text[done..]
    }

    fn stand_in_for(&mut self, name: &str) -> String {
        let lower = name.to_lowercase();
        if let Some(stand_in) = self.words.get(&lower) {
            stand_in.clone()
        } else if self.is_stand_in(name) || (HARDWARE.is_match(name) && !self.hosts.contains_key(&lower)) {
            name.to_owned()
        } else {
            self.host_list(name)
        }
    }
}

fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_digit() || "[,-]".contains(c)))
}

fn is_telling(name: &str) -> bool {
    name.len() > 1 && name.contains(char::is_alphabetic) && !is_common(name)
}

/// The shorter a name, the likelier it is a part of some other word by chance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Anywhere,
    BetweenNonLetters,
    WholeWord,
}

impl Reach {
    const ALL: [Self; 3] = [Self::Anywhere, Self::BetweenNonLetters, Self::WholeWord];

    fn of(name: &str) -> Self {
        match name.len() {
            8.. => Self::Anywhere,
            5.. if name.contains(|c: char| c.is_ascii_digit()) => Self::Anywhere,
            4.. => Self::BetweenNonLetters,
            _ => Self::WholeWord,
        }
    }

    fn finder(self, wanted: &BTreeSet<(Self, String)>) -> Option<Regex> {
        let mut names: Vec<&str> =
            wanted.iter().filter(|(reach, _)| *reach == self).map(|(_, name)| name.as_str()).collect();
        if names.is_empty() {
            return None;
        }
        // The first that matches wins, so a name has to come before any that is only its start.
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let names = names.join("|");
        let text = match self {
            Self::Anywhere => format!("({names})"),
            Self::BetweenNonLetters => format!("(?:^|[^a-z])({names})(?:[^a-z]|$)"),
            Self::WholeWord => format!("(?:^|[^a-z0-9])({names})(?:[^a-z0-9]|$)"),
        };
        let finder = RegexBuilder::new(&text).case_insensitive(true).size_limit(usize::MAX).build();
        Some(finder.expect("the names are escaped"))
    }
}
