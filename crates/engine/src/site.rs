//! Reading a site's file of expectations, and writing a first one.

use std::path::Path;

use railcheck_model::{
    Evidence, Group, Host, Message, PciKind, Platform, Port, PortState, Seconds, Silence, Site, Text, Verdict, hostlist,
};

use crate::EngineError;
use crate::config::check_grading;

/// In seconds. Less is hours that lack their unit.
const LEAST_SOAK: f64 = 10.0;
const LONGEST_SOAK: f64 = 30.0 * 86_400.0;

pub(crate) fn load(file: &Path) -> Result<Site, EngineError> {
    let site = std::fs::read_to_string(file).map_err(|error| error.to_string()).and_then(|text| parse(&text));
    site.map_err(|reason| EngineError::Site { file: file.to_owned(), reason })
}

/// Returns what is allowed, but may not be meant.
pub fn validate_site(file: &Path) -> Result<Vec<String>, EngineError> {
    let site = load(file)?;
    let ended = site.silences.iter().filter(|silence| silence.until.value < today());
    let mut warnings: Vec<String> = ended
        .map(|Silence { rule, reason, until, .. }| format!("the silence of {rule} ({reason}) ended on {}", until.value))
        .collect();
    let lists = site.silences.iter().flat_map(|silence| &silence.device).filter(|name| name.contains(['[', ',']));
    warnings.extend(lists.map(|list| format!("'{list}' matches nothing, since a silence has one device")));
    warnings.extend((site == Site::default()).then(|| "it states nothing".to_owned()));
    Ok(warnings)
}

/// Its silences end by the date.
pub(crate) fn apply(site: Site, evidence: &mut Evidence) {
    evidence.site = Some(site);
    evidence.today = Some(today());
}

pub(crate) fn today() -> jiff::civil::Date {
    jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date()
}

fn parse(text: &str) -> Result<Site, String> {
    let site: Site = toml::from_str(&quote_dates(text)).map_err(|error| error.to_string())?;
    site.grading.map(check_grading).transpose()?;
    let wrong = |word: &str, why: String| {
        let line = text.lines().position(|line| !line.trim_start().starts_with('#') && line.contains(word));
        Err(format!("line {}: {why}", line.map_or(0, |index| index + 1)))
    };
    let mut rules = site.silences.iter().map(|silence| &silence.rule).chain(site.severity.keys());
    if let Some(rule) = rules.find(|rule| railcheck_rules::find(rule).is_none()) {
        return wrong(rule, format!("no rule has the id '{rule}'; `railcheck rules` lists them"));
    }
    // A bare number is in seconds, and every node would pass.
    if site.contract.iter().flat_map(|contract| &contract.latency).any(|most| most.value.0 >= 1.0) {
        return wrong("latency", "a latency needs its unit, such as \"3us\"".to_owned());
    }
    let is_unusable = |soak: &Text<Seconds>| !(LEAST_SOAK..=LONGEST_SOAK).contains(&soak.value.0);
    if site.contract.iter().flat_map(|contract| &contract.soak).any(is_unusable) {
        return wrong("soak", "a soak lasts from \"10s\" to \"30d\", and needs its unit".to_owned());
    }
    let counters = railcheck_rules::limited_counters();
    let mut limited = site.groups.iter().flat_map(|group| group.counter_limits.keys());
    if let Some(name) = limited.find(|name| !counters.contains(&name.as_str())) {
        return wrong(name, format!("'{name}' has no limit; those that have one are {}", counters.join(", ")));
    }
    // Taken as a plain value, a mistyped comparison would fail on every node.
    let is_mistyped = |value: &&String| match value.strip_prefix(">=") {
        Some(least) => !least.contains(|c: char| c.is_ascii_digit()),
        None => value.starts_with(['<', '>', '=', '!']),
    };
    if let Some(value) = site.groups.iter().flat_map(|group| group.facts.values()).find(is_mistyped) {
        return wrong(value, format!("'{value}' is neither a value nor a least version, such as >=6.8"));
    }
    for message in &site.messages {
        let is_meaning = [Message::HARMLESS, Message::CONSEQUENCE].contains(&message.rule.as_str());
        if !is_meaning && railcheck_rules::find(&message.rule).is_none() {
            return wrong(&message.id, format!("no rule has the id '{}'; `railcheck rules` lists them", message.rule));
        }
        if message.verdict == Some(Verdict::Good) {
            return wrong(&message.id, "a message can't be good; give it the rule \"harmless\"".to_owned());
        }
        if let Err(why) = railcheck_messages::check(message) {
            return wrong(&message.id, format!("the message '{}': {why}", message.id));
        }
    }
    let is_unusable = |row: &&Platform| {
        let is_rate = |rate: f64| (0.1..1e5).contains(&rate);
        row.gpu.is_empty()
            || row.gpu.contains(&String::new())
            || !is_rate(row.all_reduce)
            || !row.others.is_none_or(is_rate)
    };
    if let Some(row) = site.platforms.iter().find(|row| row.mesh && row.gpus < Some(2)) {
        return wrong(&row.source, "a platform with a mesh needs `gpus`, of 2 or more".to_owned());
    }
    if let Some(row) = site.platforms.iter().find(is_unusable) {
        return wrong(
            &row.source,
            "a platform needs words of its GPU's model, and rates from 0.1 to 100,000 GB/s".to_owned(),
        );
    }
    Ok(site)
}

/// TOML has bare dates, and people write them; stored runs hold the date as a string.
fn quote_dates(text: &str) -> String {
    let bare = regex::Regex::new(r"(\buntil\s*=\s*)(\d{4}-\d\d-\d\d)").expect("the pattern is valid");
    bare.replace_all(text, "$1\"$2\"").into_owned()
}

/// One group for each set of nodes that are alike.
pub fn describe_site(evidence: &Evidence) -> String {
    let mut groups: Vec<(Group, Vec<&str>)> = Vec::new();
    for host in &evidence.hosts {
        let group = group_of(host);
        match groups.iter_mut().find(|(known, _)| *known == group) {
            Some((_, nodes)) => nodes.extend(host.node.as_deref()),
            None => groups.push((group, host.node.as_deref().into_iter().collect())),
        }
    }
    let several = groups.len() > 1;
    let named = |(group, nodes): (Group, Vec<&str>)| Group {
        nodes: hostlist::fold(nodes).parse().ok().filter(|_| several),
        ..group
    };
    let site = Site { groups: groups.into_iter().map(named).collect(), ..Site::default() };
    let heading =
        "# What these nodes had. Remove what may vary; give a group `nodes = \"gpu[01-16]\"` to limit it.\n\n";
    heading.to_owned() + &toml::to_string(&site).unwrap_or_default()
}

fn group_of(host: &Host) -> Group {
    const COUNTS: [&str; 4] = ["cpus", "memory GiB", "nvme drives", "gpus"];
    let number = |name: &str| host.settings.get(name).and_then(|value| value.parse().ok()).filter(|count| *count > 0);
    let live = || host.ports.iter().filter(|port| port.is_active());
    let fastest = live().filter_map(|port| port.wire_rate()).map(|rate| rate.label().0).reduce(f64::max);
    let ports = live()
        .filter(|port| fastest.is_none() || port.wire_rate().map(|rate| rate.label().0) == fastest)
        .count() as u32;
    let gpus =
        host.pci.iter().filter(|device| device.kind == PciKind::Gpu && device.vendor_id == Some(0x10de)).count() as u32;
    let facts = host.facts().into_iter().filter(|(name, values)| values.len() == 1 && !COUNTS.contains(&name.as_str()));
    Group {
        ports: (ports > 0).then_some(ports),
        link: fastest.and_then(|bits| format!("{}G", bits / 1e9).parse().ok()),
        gpus: (gpus > 0).then_some(gpus),
        cpus: number("cpus"),
        memory_gib: number("memory GiB"),
        nvme_drives: number("nvme drives"),
        uncabled: host.ports.iter().filter(|port| port.state == Some(PortState::Down)).map(Port::full_name).collect(),
        facts: facts.filter_map(|(name, mut values)| Some((name, values.pop_first()?))).collect(),
        ..Group::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_named_with_their_line() {
        for (text, words) in [
            ("[[group]]\ngpu = 8\n", "line 2"),
            ("[[group]]\n\nlink = \"fast\"\n", "line 3"),
            ("[[group]]\nnodes = \"a[1\"\n", "brackets"),
            ("[[silence]]\nrule = \"port-down\"\nreason = \"x\"\n", "until"),
            ("[[silence]]\nrule = \"nonsense\"\nreason = \"x\"\nuntil = 2030-01-01\n", "line 2: no rule"),
            ("[[group]]\ncounter_limits = { symbol_eror = 1 }\n", "line 2: 'symbol_eror' has no limit"),
            ("[[group]]\nfacts.kernel = \"=>6.8\"\n", "line 2: '=>6.8' is neither"),
            (
                "[[message]]\nid = 'm1'\ntext = ['short']\nrule = 'harmless'\nwhy = 'x'\n",
                "line 2: the message 'm1': 'short'",
            ),
            ("[[platform]]\ngpu = ['B200']\nall_reduce = 0\nsource = 'ours'\n", "line 4: a platform needs"),
            ("[severity]\nlink-eror = 'bad'\n", "line 2: no rule"),
            ("[severity]\nlink-errors = 'good'\n", "line 2"),
            ("[contract]\nrail_bandwidth = '370'\n", "such as 370Gb/s"),
            ("[contract]\nsoak = '8'\n", "line 2: a soak lasts"),
            ("[contract]\nlatency = '3'\n", "line 2: a latency needs"),
            ("[[group]]\nfacts.kernel = \">=abc\"\n", "line 2: '>=abc' is neither"),
        ] {
            assert!(parse(text).unwrap_err().contains(words), "{:?}", parse(text));
        }
    }

    #[test]
    fn the_manuals_example_is_valid() {
        let page = include_str!("../../../docs/check.md");
        let site = parse(page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()).unwrap();
        assert_eq!((site.groups.len(), site.silences.len()), (1, 1));
    }
}
