//! Naming the subjects of many findings in few words.

use std::collections::BTreeSet;

use railcheck_model::{CableEnds, Direction, Subject, cpu_list_text, hostlist};

use crate::fold::group;

const MOST_PARTS: usize = 4;
const MOST_GROUPS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    Short,
    Whole,
}

/// Every one of them. Such as "gpu[01-04] mlx5_[0-1]; gpu07 mlx5_3", or "gpu01 -> gpu[02-03] eth0".
pub(crate) fn whole(subjects: &[&Subject]) -> String {
    parts(subjects, Length::Whole).join("; ")
}

/// For a heading: as [`whole`], but what does not fold into a few parts is only counted.
pub(crate) fn short(subjects: &[&Subject]) -> String {
    let mut parts = parts(subjects, Length::Short);
    if parts.len() > MOST_PARTS {
        let more = parts.split_off(MOST_PARTS).len();
        parts.push(format!("and {more} more"));
    }
    parts.join("; ")
}

/// Subjects fold only with others of their shape.
#[derive(PartialEq, Eq, Hash)]
enum Shape<'a> {
    Variant(&'a str),
    Cable(&'a Subject, &'a CableEnds),
    Groups(&'a Subject),
    Pair,
    Device,
    Node,
    Nowhere,
}

fn shape(subject: &Subject) -> Shape<'_> {
    match subject {
        Subject { variant: Some(name), .. } => Shape::Variant(name),
        Subject { cable: Some(ends), .. } => Shape::Cable(subject, ends),
        Subject { groups, .. } if !groups.is_empty() => Shape::Groups(subject),
        Subject { peer: Some(_), .. } => Shape::Pair,
        Subject { device: Some(_), .. } | Subject { port: Some(_), .. } => Shape::Device,
        Subject { node: Some(_), .. } => Shape::Node,
        _ => Shape::Nowhere,
    }
}

fn parts(subjects: &[&Subject], length: Length) -> Vec<String> {
    let mut all = Vec::new();
    for alike in
        group(subjects.iter().copied(), |subject| (shape(subject), subject.rank.is_some(), subject.node.is_some()))
    {
        let mut places = match shape(alike[0]) {
            Shape::Variant(name) => vec![name.to_owned()],
            Shape::Cable(subject, ends) => vec![cable(subject, ends)],
            Shape::Groups(subject) => vec![groups(subject, length)],
            Shape::Pair => pairs(&alike),
            Shape::Device | Shape::Node => devices(&alike),
            Shape::Nowhere => Vec::new(),
        };
        // Ranks are global, so one list of them serves all of their nodes.
        let ranks: BTreeSet<u32> = alike.iter().filter_map(|subject| subject.rank).collect();
        if !ranks.is_empty() {
            let ranks = format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, cpu_list_text(&ranks));
            match places.first_mut() {
                Some(first) => *first = format!("{ranks} on {first}"),
                None => places.push(ranks),
            }
        }
        all.extend(places);
    }
    all
}

/// Most adapters have one port, so the first goes without its number.
fn device(subject: &Subject) -> Option<String> {
    match (&subject.device, subject.port) {
        (Some(device), Some(port @ 2..)) => Some(format!("{device}/{port}")),
        (Some(device), _) => Some(device.clone()),
        (None, port) => port.map(|port| format!("port {port}")),
    }
}

fn arrow(subject: &Subject) -> &'static str {
    if subject.direction == Some(Direction::Send) { "->" } else { "<->" }
}

fn words(words: &[&str]) -> String {
    words.iter().copied().filter(|word| !word.is_empty()).collect::<Vec<&str>>().join(" ")
}

/// One part for each set of nodes of which `rest` says the same. `rest` gets the subjects of one node.
fn by_nodes(subjects: &[&Subject], rest: impl Fn(&[&Subject]) -> String) -> Vec<String> {
    let of_nodes = group(subjects.iter().copied(), |subject| &subject.node);
    let nodes: Vec<(Option<&String>, String)> = of_nodes.iter().map(|own| (own[0].node.as_ref(), rest(own))).collect();
    let part = |same: &Vec<&(Option<&String>, String)>| {
        let (_, rest) = same[0];
        words(&[&hostlist::fold(same.iter().filter_map(|(node, _)| *node)), rest])
    };
    group(&nodes, |(_, rest)| rest).iter().map(part).collect()
}

fn devices(subjects: &[&Subject]) -> Vec<String> {
    by_nodes(subjects, |own| hostlist::fold(own.iter().filter_map(|subject| device(subject))))
}

/// A part stands for every pair of one of its nodes and one of its peers.
fn pairs(subjects: &[&Subject]) -> Vec<String> {
    let to_peers = |own: &[&Subject]| {
        let peers = hostlist::fold(own.iter().filter_map(|subject| subject.peer.as_ref()));
        match (&own[0].node, device(own[0])) {
            (Some(_), device) => words(&[arrow(own[0]), &peers, &device.unwrap_or_default()]),
            // Such as two GPUs of one machine.
            (None, Some(device)) if peers.starts_with("GPU") => words(&[&device, arrow(own[0]), &peers]),
            (None, device) => words(&["?", arrow(own[0]), &peers, &device.unwrap_or_default()]),
        }
    };
    let ways = group(subjects.iter().copied(), |subject| (arrow(subject), device(subject)));
    ways.iter().flat_map(|way| by_nodes(way, to_peers)).collect()
}

fn groups(subject: &Subject, length: Length) -> String {
    let mut groups = subject.groups.clone();
    if length == Length::Short && groups.len() > MOST_GROUPS {
        let more = groups.split_off(2).len();
        groups.push(format!("{more} more groups"));
    }
    words(&[&groups.join(&format!(" {} ", arrow(subject))), &device(subject).unwrap_or_default()])
}

fn cable(subject: &Subject, ends: &CableEnds) -> String {
    let near = words(&[subject.node.as_deref().unwrap_or_default(), subject.device.as_deref().unwrap_or_default()]);
    let far = subject.peer.clone().unwrap_or_default();
    let mut named = Vec::new();
    for (name, port) in [(near, subject.port), (far, ends.peer_port)] {
        match port {
            _ if name.is_empty() => {}
            Some(port) => named.push(format!("{name}[{port}]")),
            None => named.push(name),
        }
    }
    named.join(" <-> ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn on(node: &str, device: &str) -> Subject {
        Subject { device: Some(device.to_owned()), ..Subject::node(node) }
    }

    fn named(subjects: &[Subject]) -> String {
        whole(&subjects.iter().collect::<Vec<&Subject>>())
    }

    #[test]
    fn a_node_is_not_lost_behind_its_device() {
        let second_port = Subject { port: Some(2), ..on("n1", "mlx4_0") };
        assert_eq!(named(&[on("n1", "mlx4_0"), Subject::node("n1"), second_port]), "n1 mlx4_0,mlx4_0/2; n1");
    }

    #[test]
    fn ranks_are_named_with_their_nodes_or_without() {
        let rank = |rank: u32, subject: Subject| Subject { rank: Some(rank), ..subject };
        assert_eq!(named(&[rank(19, on("n3", "GPU3"))]), "rank 19 on n3 GPU3");
        let mut job: Vec<Subject> =
            (0..16).map(|number| rank(number, Subject::node(&format!("n{}", number / 8)))).collect();
        job.push(rank(40, Subject::default()));
        assert_eq!(named(&job), "ranks 0-15 on n[0-1]; rank 40");
    }

    #[test]
    fn only_the_short_form_leaves_groups_out() {
        let subject = Subject { groups: ["a", "b", "c", "d", "e"].map(str::to_owned).into(), ..Subject::node("a") };
        assert_eq!(short(&[&subject]), "a <-> b <-> 3 more groups");
        assert_eq!(whole(&[&subject]), "a <-> b <-> c <-> d <-> e");
    }

    /// Each part is a host list, the separator, and a list that holds for each of its hosts.
    fn expanded(text: &str, separator: &str) -> BTreeSet<(String, String)> {
        let mut all = BTreeSet::new();
        for part in text.split("; ") {
            let (nodes, others) = part.split_once(separator).unwrap();
            for node in hostlist::expand(nodes).unwrap() {
                all.extend(hostlist::expand(others).unwrap().into_iter().map(|other| (node.clone(), other)));
            }
        }
        all
    }

    proptest! {
        #[test]
        fn folding_neither_loses_nor_invents_a_subject(numbers in prop::collection::vec((0..12, 0..4), 1..40)) {
            let names: BTreeSet<(String, String)> = numbers.iter().map(|(a, b)| (format!("n{a}"), format!("x{b}"))).collect();
            let devices: Vec<Subject> = names.iter().map(|(node, device)| on(node, device)).collect();
            prop_assert_eq!(&expanded(&named(&devices), " "), &names);
            let pair = |(node, peer): &(String, String)| Subject { peer: Some(peer.clone()), ..Subject::node(node) };
            let pairs: Vec<Subject> = names.iter().map(pair).collect();
            prop_assert_eq!(&expanded(&named(&pairs), " <-> "), &names);
        }
    }
}
