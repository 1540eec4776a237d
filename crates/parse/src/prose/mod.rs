//! Plain statements about the hardware, in the text around the outputs.
//!
//! A result must never be taken for the link ("I get only 100 Gb/s"), so a rate counts only if it is one that links
//! have and nothing near it speaks of measuring.

mod clauses;

use std::collections::BTreeSet;

use railcheck_model::{Claim, EfaInstance, IbGeneration, LinkLayer, LinkRate, Topic};
use regex::Captures;

use crate::sink::Sink;
use crate::text::pattern;

/// The rest of a long log is not searched.
const MAX_LINES: usize = 2000;
const MAX_PARAGRAPH_BYTES: usize = 8192;

const NUMBER_WORDS: [&str; 16] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve", "thirteen",
    "fourteen", "fifteen", "sixteen",
];

fn any_count() -> String {
    format!(r"(\d{{1,5}}|{}|single|a single)", NUMBER_WORDS.join("|"))
}

pattern!(
    /// A line that starts an item of a list, a labelled fact or a command.
    NEW_ITEM = r"^(?:[-*\u{2022}$] |\d\. |[A-Z][\w ]{0,24}:(?: |$))"
);
pattern!(SENTENCE = r"[.?!;](?:\s|$)");
pattern!(
    RATE = r"(?:^|[^\w.~-]|\dx)((10|25|40|50|56|100|200|400|800)[ -]?(GbE|GigE|GE|G|g|(?i:gb(?:its?)?/s(?:ec)?|gbps|gbit|gigabit)|Gb))\b"
);
pattern!(
    MEASURING = r"(?i)\b(?:gets?|getting|got|see|seeing|saw|only|achiev\w+|measur\w+|reach\w*|about|around|roughly|than|observ\w+|shows?|gives?|reports?|results?|drops?|tops|stuck|limited|capped|not|bandwidth is|throughput)\b[^,]{0,28}$"
);
pattern!(
    HARDWARE_WORD = r"(?i)\b(?:adapters?|cards?|nics?|hcas?|ports?|links?|infiniband|ib|ethernet|roce\w*|network|switch\w*|connectx|cx-?\d|fabric|cables?|interconnect|[ehnxqf]dr|efa|omni-?path|line rate|cluster|connect(?:s|ed)? at)\b"
);
pattern!(MEMORY_AROUND = r"(?i)^\s*(?:of )?(?:memory|ram|hbm|vram|disk|file|ssd|gpus?|sxm|pcie)\b");
pattern!(
    GENERATION = r"\b(?:([124])[xX] ?)?(SDR|DDR|QDR|FDR-?10|FDR|EDR|HDR(?:[- ]?[12]00)?|NDR(?:[- ]?[24]00)?|XDR)\b"
);
pattern!(
    CARD = r"(?i)\b(?:connectx[ -]?|cx-?)([2-8])(?:[ -]?(lx|dx|pro|ex))?\b|\bconnect-?ib\b|\bbluefield[ -]?([23])\b"
);
pattern!(
    PCIE = r"(?i)\b(?:pci-?e(?:xpress)? ?(?:gen ?)?|gen ?)([1-6])(?:\.0)?,? ?x ?(4|8|16)\b|\bx(4|8|16) (?:pci-?e ?(?:gen ?)?|gen ?)([1-6])\b"
);
pattern!(
    NICS = &format!(
        r"(?i)\b{}(?: ?x ?| )(?:(?:\d+ ?G[\w/]*|[ehn]dr\d*|infiniband|ib|roce\w*|mellanox|nvidia|rdma|connectx-?\d|cx-?\d|dx|network|ethernet) ){{0,5}}(?:adapters?|nics?|hcas?)\b",
        any_count()
    )
);
pattern!(NICS_BY_RATE = r"\b(\d{1,2}) ?[x*] ?(?:[1248]00 ?G(?:b|\b)|[EHN]DR\b|ConnectX|CX-?\d)");
pattern!(TWO_PORTS = r"(?i)\b(?:both|the two|its two|two|2) (?:[\w/-]+ ){0,3}ports\b");
pattern!(
    ONE_CARD = r"(?i)\b(?:(?:dual|two|2)[ -]port|(?:of|on) (?:the|a|an|one|each|our|my) (?:[\w/-]+ ){0,3}(?:card|adapter|nic|hca|connectx))\b"
);
pattern!(IN_USE = r"(?i)\b(?:uses?|used|using|enabled|active|bonded|striped?|cabled|connected|up)\b");
pattern!(
    /// What may stand before the name of an InfiniBand generation with a capital letter. Any other such word makes a
    /// product of it, as in "Cortex XDR".
    BEFORE_GENERATION = r"(?i)^(?:mellanox|nvidia|qlogic|intel|infiniband|ib|quantum|connectx|the|our|my|an?|all|both|each|on|over|with|using|dual|single|two|four|eight|compute)$|[\d/]|[:,]$"
);
pattern!(
    AFTER_PRODUCT = r"(?i)^[ -](?:agents?|software|sensors?|tools?|solutions?|products?|licen[sc]es?|video|displays?|monitors?|screens?|images?)\b"
);
pattern!(STATES = r"(?i)(?:^|\b(?:have|has|use|uses|using|run|runs|is|are|it's|on|over|with) |: )$");
pattern!(RANKS = &format!(r"(?i)\b{} (?:mpi )?(?:ranks|procs|processes|tasks)\b", any_count()));
pattern!(
    NODES = &format!(
        r"(?i)\b{}[ -](?:(?:\d+-gpu|[ahbv]\d00|gpu|dgx|hgx|compute|identical|physical) ){{0,3}}(?:nodes?|hosts|servers|machines|virtual machines|vms|instances)\b",
        any_count()
    )
);
pattern!(EACH = r"(?i)^ ?(?:per|each|on each|a node|/ ?node)");
pattern!(
    SAME_NODE = r"(?i)\b(?:(?:on|within|inside) (?:the same|one|a single) (?:node|host|machine|server)|intra-?node)\b"
);
pattern!(
    JOB = r"(?i)\b(?:ranks?|process(?:es)?|procs|tasks|jobs?|tests?|benchmarks?|results?|ends|gpus|client|latency|bandwidth)\b"
);
pattern!(
    SEVERAL_NODES =
        r"(?i)\b(?:(?:across|between) (?:\w+ ){0,2}(?:nodes|hosts|machines|servers)|(?:inter|multi|cross)-?node)\b"
);
pattern!(LAUNCH = r"\b(?:mpirun|mpiexec|srun)\b");
pattern!(LAUNCH_HOSTS = r" (?:-H|--?hosts?)[ =]([\w.:-]+(?:,[\w.:-]+)+|[\w.-]+:\d+) ");
pattern!(LAUNCH_COUNT = r" (-np?|--ntasks|-N|--nodes)[ =]?(\d+)\b");
pattern!(
    GPU = r"\b(?:(?:[AHB][1-8]00|V100|GB[23]00|MI\d{3}X?)(?:[ -](?:SXM\d?|PCIe|NVL))?|RTX ?\d+|GeForce|Tesla \w+)"
);
pattern!(INSTANCE = r"(?i)\bp\d[\w-]*\.\d+xlarge\b");
pattern!(VARIABLE = r"\b((?:NCCL|RCCL|UCX|OMPI_MCA|MV2|MVP|I_MPI|MPIR_CVAR|FI|OMP)_\w+)=(\S+)");
pattern!(
    VERSION = r"(?i)\b(open ?mpi|mvapich2?|mpich|intel mpi|ucx|libfabric|(?:mlnx_)?ofed|cuda|hpc-?x)[ -]v?(\d+\.\d[\w.-]*\w|\d+\.\d)"
);
pattern!(SECRET = r"(?i)key|token|secret|passw");
pattern!(NETWORK = r"(?i)\b(?:(infiniband|ib)|(roce\w*)|(rdma)|(efa))\b");
pattern!(
    TOPIC = r"(?i)\b(?:(slow\w*|regress\w+|degrad\w+|worse|poor)|(mvapich\w*)|(\w*mpi)|(nccl)|(\w*(?:sw|switch)relayerrors))\b"
);

#[derive(Default)]
pub(crate) struct Prose {
    paragraph: String,
    /// Where each line starts in the paragraph, and its number.
    starts: Vec<(usize, usize)>,
    lines_seen: usize,
}

impl Prose {
    pub(crate) fn add(&mut self, number: usize, text: &str, sink: &mut Sink) {
        self.lines_seen += 1;
        if self.lines_seen > MAX_LINES || text.len() > MAX_PARAGRAPH_BYTES {
            return;
        }
        if self.paragraph.len() > MAX_PARAGRAPH_BYTES {
            self.end_paragraph(sink);
        }
        if !self.paragraph.is_empty() && NEW_ITEM.is_match(text) {
            self.paragraph.push_str("; ");
        }
        self.starts.push((self.paragraph.len(), number));
        self.paragraph.extend(text.split_whitespace().flat_map(|word| [word, " "]));
    }

    pub(crate) fn end_paragraph(&mut self, sink: &mut Sink) {
        if self.paragraph.is_empty() {
            return;
        }
        for found in VARIABLE.captures_iter(&self.paragraph).filter(|found| !SECRET.is_match(&found[1])) {
            sink.setting(&found[1], &found[2]);
        }
        for found in VERSION.captures_iter(&self.paragraph) {
            sink.setting(&format!("{} version", found[1].to_lowercase().replace(' ', "")), &found[2]);
        }
        let mut start = 0;
        let mut subject = clauses::Subject::default();
        for end in SENTENCE.find_iter(&self.paragraph).map(|stop| stop.end()).chain([self.paragraph.len()]) {
            let sentence = &self.paragraph[start..end];
            for (claim, span) in claims(sentence, &mut subject) {
                let line = self.starts.iter().rfind(|(offset, _)| *offset <= start + span.start);
                sink.statement(claim, &sentence[span], line.map_or(0, |(_, number)| *number));
            }
            start = end;
        }
        self.paragraph.clear();
        self.starts.clear();
    }
}

type Found = (Claim, std::ops::Range<usize>);

fn each<'a>(
    pattern: &'a regex::Regex,
    text: &'a str,
    claim: impl Fn(&Captures) -> Option<Claim> + 'a,
) -> impl Iterator<Item = Found> + 'a {
    pattern.captures_iter(text).filter_map(move |found| Some((claim(&found)?, found.get_match().range())))
}

fn count(word: &str) -> Option<u32> {
    let word = if word.to_lowercase().ends_with("single") { "one" } else { word };
    let named = NUMBER_WORDS.iter().zip(1..).find(|(name, _)| word.eq_ignore_ascii_case(name));
    named.map(|(_, count)| count).or(word.parse().ok()).filter(|count| *count > 0)
}

fn claims(sentence: &str, subject: &mut clauses::Subject) -> Vec<Found> {
    let mut found = Vec::new();
    for part in subject.plain_parts(sentence) {
        let in_sentence = |(claim, span): Found| (claim, part.start + span.start..part.start + span.end);
        found.extend(hardware(&sentence[part.clone()], sentence).into_iter().map(in_sentence));
    }
    // What a text is about only chooses the advice, so a question tells it as well as a statement.
    found.extend(each(&TOPIC, sentence, |word| topic(sentence, word)));
    found
}

/// `text` is a plain statement in `sentence`.
fn hardware(text: &str, sentence: &str) -> Vec<Found> {
    let after = |found: &Captures| &text[found.get_match().end()..];
    let mut found: Vec<Found> = RATE.captures_iter(text).filter_map(|rate| link_rate(text, &rate)).collect();
    found.extend(each(&GENERATION, text, |name| generation(text, name)));
    found.extend(each(&CARD, text, card));
    found.extend(each(&PCIE, text, |link| {
        let (generation, lanes) = (link.get(1).or(link.get(4))?, link.get(2).or(link.get(3))?);
        format!("{}x{}", generation.as_str(), lanes.as_str()).parse().ok().map(Claim::Pcie)
    }));
    for pattern in [&NICS, &NICS_BY_RATE] {
        // "4x HDR" is a link's width.
        let is_width = |nics: &Captures| nics[0].ends_with("DR") && matches!(&nics[1], "1" | "2" | "4");
        // "two ConnectX-6 NICs" may be one in each of two nodes.
        let of_a_node = |nics: &Captures| {
            PER_NODE.is_match(text) || nics[0].contains(['x', '*']) && nics[0].starts_with(|c: char| c.is_ascii_digit())
        };
        found.extend(each(pattern, text, move |nics| {
            count(&nics[1]).filter(|count| *count <= 32 && !is_width(nics) && of_a_node(nics)).map(Claim::Nics)
        }));
    }
    found.extend(each(&TWO_PORTS, text, |_| {
        (ONE_CARD.is_match(text) && IN_USE.is_match(text)).then_some(Claim::BothPorts)
    }));
    let ranks: Vec<Found> =
        each(&RANKS, text, |ranks| count(&ranks[1]).filter(|_| !EACH.is_match(after(ranks))).map(Claim::Ranks))
            .collect();
    let nodes_claim = if ranks.is_empty() { Claim::Nodes } else { Claim::JobNodes };
    found.extend(each(&NODES, text, |nodes| count(&nodes[1]).filter(|count| *count > 1).map(nodes_claim)));
    found.extend(ranks);
    found.extend(each(&SAME_NODE, text, |_| {
        (JOB.is_match(text) && !SEVERAL_NODES.is_match(sentence)).then_some(Claim::JobNodes(1))
    }));
    if let Some(launch) = LAUNCH.find(text) {
        // To mpirun, -N is ranks a node.
        found.extend(each(&LAUNCH_HOSTS, text, |hosts| {
            let names: BTreeSet<&str> = hosts[1].split(',').filter_map(|host| host.split(':').next()).collect();
            (names.len() == 1).then_some(Claim::JobNodes(1))
        }));
        found.extend(each(&LAUNCH_COUNT, text, |flag| match &flag[1] {
            "-N" | "--nodes" => count(&flag[2]).filter(|_| launch.as_str() == "srun").map(Claim::JobNodes),
            _ => count(&flag[2]).map(Claim::Ranks),
        }));
    }
    found.extend(each(&GPU, text, |gpu| Some(Claim::Gpu(gpu[0].to_owned()))));
    found.extend(each(&NETWORK, text, network));
    for name in INSTANCE.find_iter(text) {
        let Some(EfaInstance { most_devices, device_rate }) = EfaInstance::of(name.as_str()) else { continue };
        let claims = [Claim::Topic(Topic::Efa), Claim::Link(LinkRate::Label(device_rate)), Claim::Nics(most_devices)];
        found.extend(claims.map(|claim| (claim, name.range())));
    }
    found
}

pattern!(PER_NODE = r"(?i)\b(?:each|per|every|has)\b");

fn link_rate(text: &str, found: &Captures) -> Option<Found> {
    let whole = found.get(1)?;
    let (before, after, unit) = (&text[..whole.start()], &text[whole.end()..], &found[3]);
    let names_hardware = HARDWARE_WORD.find(after).is_some_and(|word| word.start() <= 1) || unit.ends_with('E');
    let is_size = unit.starts_with("GB") || MEMORY_AROUND.is_match(after) || before.trim_end().ends_with("00");
    let is_link = names_hardware || (HARDWARE_WORD.is_match(text) && !MEASURING.is_match(before));
    let rate = LinkRate::gbit(found[2].parse().ok()?);
    (is_link && !is_size).then_some((Claim::Link(rate), whole.range()))
}

/// EDR, NDR and XDR are kinds of security software too, and HDR and XDR kinds of display.
fn names_infiniband(text: &str, name: regex::Match) -> bool {
    let (before, after) = (&text[..name.start()], &text[name.end()..]);
    let follows_brand = before.split_whitespace().next_back().is_some_and(|word| {
        word.starts_with(char::is_uppercase) && before.ends_with(' ') && !BEFORE_GENERATION.is_match(word)
    });
    let has_context = HARDWARE_WORD.is_match(before)
        || HARDWARE_WORD.is_match(after)
        || name.as_str().contains(|c: char| c.is_ascii_digit())
        || RATE.is_match(text)
        || (STATES.is_match(before) && !after.trim_start().starts_with(char::is_alphabetic));
    has_context && !follows_brand && !AFTER_PRODUCT.is_match(after)
}

fn generation(text: &str, found: &Captures) -> Option<Claim> {
    if !names_infiniband(text, found.get_match()) {
        return None;
    }
    // In "HDR100 adapters on HDR switches", the adapters give the link.
    if text[found.get_match().end()..].starts_with(" switch") && GENERATION.find_iter(text).count() > 1 {
        return None;
    }
    let name = found[2].replace(['-', ' '], "");
    // These are kinds of memory too.
    let is_memory =
        matches!(name.as_str(), "SDR" | "DDR") && !text.to_lowercase().contains("infiniband") && !text.contains("IB");
    let lanes = found.get(1).map_or(String::new(), |lanes| format!("{}x", lanes.as_str()));
    let rate = format!("{lanes}{name}").parse().ok().filter(|_| !is_memory);
    // "2x HDR adapters" counts cards, not lanes.
    rate.filter(|_| lanes.is_empty() || lanes == "4x")
        .or_else(|| name.parse().ok().filter(|_| !lanes.is_empty()))
        .map(Claim::Link)
}

/// The fastest port of each family. Slower models of each exist.
fn card(found: &Captures) -> Option<Claim> {
    let light = found.get(2).is_some_and(|suffix| suffix.as_str().eq_ignore_ascii_case("lx"));
    let family = found.get(1).map(|number| number.as_str());
    Some(Claim::CardUpTo(match (family, found.get(3).map(|number| number.as_str())) {
        (Some("4" | "6"), _) if light => LinkRate::gbit(50.0),
        (Some("2"), _) => LinkRate::four_lanes(IbGeneration::Qdr),
        (Some("3"), _) | (None, None) => LinkRate::four_lanes(IbGeneration::Fdr),
        (Some("4" | "5"), _) => LinkRate::gbit(100.0),
        (Some("6"), _) | (_, Some("2")) => LinkRate::gbit(200.0),
        (Some("7"), _) | (_, Some("3")) => LinkRate::gbit(400.0),
        _ => LinkRate::gbit(800.0),
    }))
}

fn matched_group(found: &Captures) -> Option<usize> {
    (1..found.len()).find(|group| found.get(*group).is_some())
}

fn network(found: &Captures) -> Option<Claim> {
    Some(match matched_group(found)? {
        1 => Claim::Layer(LinkLayer::InfiniBand),
        2 => Claim::Layer(LinkLayer::Ethernet),
        3 => Claim::Topic(Topic::Rdma),
        _ => Claim::Topic(Topic::Efa),
    })
}

fn topic(sentence: &str, found: &Captures) -> Option<Claim> {
    let is_denied = || sentence[..found.get_match().start()].split_whitespace().rev().take(2).any(clauses::is_denied);
    Some(Claim::Topic(match matched_group(found)? {
        1 if is_denied() => return None,
        1 => Topic::Slowness,
        2 => Topic::Mvapich,
        3 => Topic::Mpi,
        4 => Topic::Nccl,
        _ => Topic::RelayErrors,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(text: &str) -> Vec<String> {
        let describe = |(claim, _): Found| match claim {
            Claim::Link(rate) => Some(rate.to_string()),
            Claim::CardUpTo(rate) => Some(format!("up to {rate}")),
            Claim::Pcie(link) => Some(link.to_string()),
            Claim::Topic(_) | Claim::Layer(_) | Claim::Gpu(_) => None,
            other => Some(format!("{other:?}")),
        };
        claims(text, &mut clauses::Subject::default()).into_iter().filter_map(describe).collect()
    }

    #[test]
    fn hardware_is_read_from_plain_statements() {
        assert_eq!(
            said("We have 100 Gb/s ConnectX-5 cards in Gen3 x16 slots"),
            ["100 Gb/s", "up to 100 Gb/s", "gen 3 x16"]
        );
        assert_eq!(
            said("On 4 nodes, each with eight 400G NDR adapters"),
            ["400 Gb/s", "400 Gb/s (4x NDR)", "Nics(8)", "Nodes(4)"]
        );
        assert_eq!(said("It is slow with 32 ranks on two nodes"), ["JobNodes(2)", "Ranks(32)"]);
        assert_eq!(said("We have EDR, not HDR"), ["100 Gb/s (4x EDR)"]);
        assert_eq!(said("The link is 100GbE but I don't get more than 40 Gb/s"), ["100 Gb/s"]);
        assert_eq!(said("The management network is 25GbE, and the fabric is HDR"), ["200 Gb/s (4x HDR)"]);
        assert_eq!(said("The test was run on seven nodes"), ["Nodes(7)"]);
        assert_eq!(said("We use the two ports of each card"), ["BothPorts"]);
        assert_eq!(said("The fabric is 8x200G RoCE"), ["200 Gb/s", "Nics(8)"]);
        assert_eq!(said("I see only 40 Gb/s on our 100GbE network"), ["100 Gb/s"]);
    }

    #[test]
    fn results_and_sizes_are_not_taken_for_the_link() {
        for text in [
            "With these cards I get about 100 Gb/s",
            "The link gave 96.8 Gb/s",
            "The NIC moves 25 GB/s",
            "An A100 40G next to the NIC",
            "The nodes have DDR memory and 8 ranks per node",
            "Is it fine to run opensm on one node",
            "I connected two ConnectX NICs",
            "Both ports are active",
            "The benchmark is fast on one node and slow across nodes",
        ] {
            assert_eq!(said(text), [""; 0], "{text}");
        }
    }
}
