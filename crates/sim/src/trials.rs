//! How often the screen finds the slow nodes of random clusters, and how often it accuses a healthy one.

use std::collections::BTreeSet;

use railcheck_model::{Finding, Grading, Judgement, Model, Verdict};

use crate::cluster::{Cluster, normal};
use crate::spines::{Spines, WIDTH};

/// The trials take these in turn. 0 is a healthy cluster.
const FAULT_SIZES: [f64; 7] = [0.0, 0.05, 0.07, 0.1, 0.15, 0.2, 0.5];
/// A spine has 254 ports.
const MOST_NODES_UNDER_SPINES: usize = 2048;

struct Condition {
    name: &'static str,
    most_nodes: usize,
    set_up: fn(&mut Cluster),
}

const CONDITIONS: [Condition; 8] = [
    Condition { name: "3% noise", most_nodes: 4096, set_up: |_| {} },
    Condition { name: "0.5% noise", most_nodes: 4096, set_up: |cluster| cluster.noise = 0.005 },
    Condition { name: "A spread of 1% between healthy nodes", most_nodes: 4096, set_up: spread },
    Condition { name: "Heavy tails", most_nodes: 4096, set_up: |cluster| cluster.has_heavy_tails = true },
    Condition {
        name: "Other traffic on 2% of the flows",
        most_nodes: 4096,
        set_up: |cluster| cluster.disturbed = 0.02,
    },
    Condition { name: "Four rails", most_nodes: 1024, set_up: |cluster| cluster.rails = 4 },
    Condition { name: "Hash collisions", most_nodes: MOST_NODES_UNDER_SPINES, set_up: scatter_under_spines },
    Condition {
        name: "All of these at 3% noise",
        most_nodes: 1024,
        set_up: |cluster| {
            (cluster.has_heavy_tails, cluster.disturbed, cluster.rails) = (true, 0.02, 4);
            spread(cluster);
            scatter_under_spines(cluster);
        },
    },
];

fn spread(cluster: &mut Cluster) {
    for speed in &mut cluster.speeds {
        *speed = [0.99 + 0.01 * normal(&mut cluster.random); 2];
    }
}

fn scatter_under_spines(cluster: &mut Cluster) {
    cluster.spines = Some(Spines { nodes: cluster.speeds.len(), bad_uplink: None, is_known: false });
}

/// Evenly by their logarithm.
fn random_cluster(seed: u64, nodes: std::ops::RangeInclusive<usize>) -> Cluster {
    let mut random = fastrand::Rng::with_seed(seed);
    let (fewest, most) = (*nodes.start() as f64, *nodes.end() as f64);
    Cluster::new((fewest * (most / fewest).powf(random.f64())).round() as usize, random.u64(..))
}

/// Up to a tenth of the nodes. A third of them only send slowly, and a third only receive slowly.
fn slow_down(cluster: &mut Cluster, size: f64) -> BTreeSet<usize> {
    let nodes = cluster.speeds.len();
    let count = if size == 0.0 { 0 } else { cluster.random.usize(1..=nodes / 10) };
    let slow: BTreeSet<usize> = cluster.random.choose_multiple(0..nodes, count).into_iter().collect();
    for node in &slow {
        for side in [&[0, 1][..], &[0], &[1]][cluster.random.usize(..3)] {
            cluster.speeds[*node][*side] *= 1.0 - size;
        }
    }
    slow
}

fn screen(cluster: &mut Cluster) -> Judgement {
    railcheck_rules::judge(&cluster.test(Model::Screen), Grading::default())
}

/// Any fair or bad finding that names a node counts, as one end of a pair too.
fn named_nodes(judgement: &Judgement) -> BTreeSet<usize> {
    let accusing = judgement.findings.iter().filter(|finding| finding.verdict != Verdict::Unknown);
    let names = accusing.flat_map(|Finding { subject, .. }| subject.node.iter().chain(&subject.peer));
    names.filter_map(|name| number(name)).collect()
}

fn number(name: &str) -> Option<usize> {
    name.strip_prefix('n')?.parse().ok()
}

#[derive(Debug, Default, Clone, Copy)]
struct Share {
    some: usize,
    all: usize,
}

impl Share {
    fn add(&mut self, some: usize, all: usize) {
        *self = Self { some: self.some + some, all: self.all + all };
    }

    fn percent(self) -> f64 {
        100.0 * self.some as f64 / self.all as f64
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} of {}", self.some, self.all)
    }
}

#[derive(Debug, Default)]
struct Score {
    /// Of the faults of each size.
    found: [Share; FAULT_SIZES.len()],
    /// Of all clusters.
    false_blame: Share,
    /// Of the healthy clusters.
    not_good: Share,
    most_rounds: u32,
}

fn score(condition: &Condition, trials: u64) -> Score {
    let mut score = Score::default();
    for (seed, (place, size)) in (0..trials).zip(FAULT_SIZES.into_iter().enumerate().cycle()) {
        let mut cluster = random_cluster(seed, 16..=condition.most_nodes);
        (condition.set_up)(&mut cluster);
        let slow = slow_down(&mut cluster, size);
        let judgement = screen(&mut cluster);
        let named = named_nodes(&judgement);
        score.found[place].add(named.intersection(&slow).count(), slow.len());
        score.false_blame.add(usize::from(!named.is_subset(&slow)), 1);
        if slow.is_empty() {
            score.not_good.add(usize::from(!judgement.findings.is_empty()), 1);
        }
        score.most_rounds = score.most_rounds.max(judgement.rounds);
    }
    score
}

/// Of clusters with one uplink at half its rate: those in which it is named, and those in which a node or a path that avoids it is.
fn uplink_score(trials: u64, most_nodes: usize, is_known: bool) -> [Share; 2] {
    let [mut found, mut false_blame] = [Share::default(); 2];
    for seed in 0..trials {
        let mut cluster = random_cluster(seed, 4 * WIDTH..=most_nodes);
        let nodes = cluster.speeds.len();
        let (leaf, spine) = (cluster.random.usize(..nodes / WIDTH), cluster.random.usize(..WIDTH));
        let spines = Spines { nodes, bad_uplink: Some(((leaf, spine), 0.5)), is_known };
        cluster.spines = Some(spines.clone());
        let names_it = |finding: &&Finding| {
            let words: Vec<&str> = finding.observed.split([' ', ':', ',']).collect();
            finding.rule == "slow-link"
                && [format!("leaf{leaf}"), format!("spine{spine}")].iter().all(|end| words.contains(&end.as_str()))
        };
        let judgement = screen(&mut cluster);
        let accusing = judgement.findings.iter().filter(|finding| finding.verdict != Verdict::Unknown);
        let (right, mut wrong): (Vec<&Finding>, Vec<&Finding>) = accusing.partition(names_it);
        wrong.retain(|Finding { subject, .. }| {
            let [from, to] = [&subject.node, &subject.peer].map(|name| number(name.as_ref()?));
            !from.zip(to).is_some_and(|pair| spines.crosses_bad_uplink(pair))
        });
        found.add(usize::from(!right.is_empty()), 1);
        false_blame.add(usize::from(!wrong.is_empty()), 1);
    }
    [found, false_blame]
}

/// The first condition gets six times the trials, since its goal is one false blame in a thousand.
pub(crate) fn print_tables(trials: u64) {
    let sizes: String = FAULT_SIZES[1..].iter().map(|size| format!(" {:.0}% |", size * 100.0)).collect();
    println!("| Condition |{sizes} Clusters with a false blame | Healthy clusters that are not good | Most rounds |");
    println!("{}|", "|---".repeat(FAULT_SIZES.len() + 3));
    for (place, condition) in CONDITIONS.iter().enumerate() {
        let Score { found, false_blame, not_good, most_rounds } =
            score(condition, if place == 0 { 6 * trials } else { trials });
        let found: String = found[1..].iter().map(|share| format!(" {:.1}% |", share.percent())).collect();
        println!("| {} |{found} {false_blame} | {not_good} | {most_rounds} |", condition.name);
    }
    println!("\n| One uplink at half its rate | Named | Clusters with a false blame |\n|---|---|---|");
    for (name, is_known) in [("Routes known", true), ("Routes unknown", false)] {
        let [found, false_blame] = uplink_score(trials / 4, MOST_NODES_UNDER_SPINES, is_known);
        println!("| {name} | {found} | {false_blame} |");
    }
}

#[test]
fn the_screen_finds_slow_nodes_and_spares_healthy_ones() {
    let score = score(&Condition { most_nodes: 128, ..CONDITIONS[0] }, 280);
    let [_, _, _, tenth, larger @ ..] = score.found.map(Share::percent);
    assert!(tenth > 95.0 && larger.iter().all(|found| *found > 99.0), "{score:?}");
    assert!(score.false_blame.some < 2 && score.most_rounds <= 6, "{score:?}");
}

#[test]
fn the_screen_finds_a_bad_uplink_where_the_routes_are_known() {
    let [found, false_blame] = uplink_score(20, 128, true);
    assert!(found.some >= 19 && false_blame.some == 0, "{found}, {false_blame}");
}

#[test]
fn other_traffic_hides_few_large_faults_and_spoils_few_healthy_clusters() {
    let [mut found, mut not_good] = [Share::default(); 2];
    for seed in 0..12 {
        let mut cluster = Cluster { disturbed: 0.02, ..Cluster::new(800, seed) };
        not_good.add(usize::from(!screen(&mut cluster).findings.is_empty()), 1);
        let slow = slow_down(&mut cluster, 0.5);
        found.add(named_nodes(&screen(&mut cluster)).intersection(&slow).count(), slow.len());
    }
    assert!(found.percent() > 90.0 && not_good.some <= 3, "{found}, {not_good}");
}
