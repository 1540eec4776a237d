//! The figures to follow from run to run. Each is a median, and its name says all that makes two of them comparable.

use std::collections::BTreeMap;

use railcheck_model::*;
use rustc_hash::FxHashMap;

use crate::analysis::Context;

const SPREAD: [f64; 2] = [0.1, 0.9];

/// All that was measured under one name.
#[derive(Default)]
struct Samples<'a> {
    /// The headline is their median.
    values: Vec<f64>,
    /// Each node's worst part.
    nodes: FxHashMap<&'a str, f64>,
    is_shown_in_bytes: bool,
}

type Name = (String, PairUnit);
type Figures<'a> = BTreeMap<Name, Samples<'a>>;

fn is_worse(unit: PairUnit, value: f64, other: f64) -> bool {
    if unit == PairUnit::Seconds { value > other } else { value < other }
}

impl<'a> Samples<'a> {
    fn add_part(&mut self, unit: PairUnit, node: &'a str, value: f64) {
        let known = self.nodes.entry(node).or_insert(value);
        if is_worse(unit, value, *known) {
            *known = value;
        }
    }

    fn headline(&self, name: String, unit: PairUnit, value: f64) -> Headline {
        let mut sorted: Vec<(f64, &str)> = self.nodes.iter().map(|(node, value)| (*value, *node)).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
        let spread = || {
            let (worst, node) = if unit == PairUnit::Seconds { sorted.last() } else { sorted.first() }?;
            let [p10, p90] = SPREAD.map(|share| stats::quantile_of_sorted(&sorted, share).map(|(value, _)| value));
            Some(Spread { worst_node: node.to_string(), worst: *worst, p10: p10?, p90: p90? })
        };
        Headline { name, unit, value, spread: spread(), shown_in_bytes: self.is_shown_in_bytes }
    }
}

pub(super) fn all(context: &Context) -> Vec<Headline> {
    let mut figures = of_nodes(context.evidence);
    if let Some(whole) = context.collectives.as_ref().map(|case| case.whole()) {
        for reached in &whole.operations {
            let name = format!("{} of {} on {} ranks", reached.step.operation, reached.step.size, whole.launch.ranks());
            let samples = Samples { values: vec![reached.rate.0], is_shown_in_bytes: true, ..Samples::default() };
            figures.insert((name, PairUnit::BitsPerSecond), samples);
        }
    }
    let headline = |((name, unit), samples): (Name, Samples)| {
        Some(samples.headline(name, unit, stats::median(samples.values.iter().copied())?))
    };
    figures.into_iter().filter_map(headline).collect()
}

/// By each node's short name.
pub fn node_figures(evidence: &Evidence) -> Vec<NodeFigures> {
    let figures = |((name, unit), samples): (Name, Samples)| {
        Some(NodeFigures {
            headline: samples.headline(name, unit, stats::median(samples.nodes.values().copied())?),
            values: samples.nodes.iter().map(|(node, value)| (hostlist::short_name(node).to_owned(), *value)).collect(),
        })
    };
    of_nodes(evidence).into_iter().filter_map(figures).collect()
}

fn of_nodes(evidence: &Evidence) -> Figures<'_> {
    let mut figures = of_links(evidence);
    let inside_nodes: Vec<Category> =
        Category::ALL.iter().copied().filter(|category| category.is_inside_node()).collect();
    for test in evidence.observations.iter().filter(|test| test.is_live() && inside_nodes.contains(&test.category())) {
        let Some(BitRate(rate)) = test.rate() else { continue };
        let samples = figures.entry((test.conditions.test.clone(), PairUnit::BitsPerSecond)).or_default();
        samples.is_shown_in_bytes = true;
        samples.values.push(rate);
        if let Some(node) = test.subject.nodes().first() {
            samples.add_part(PairUnit::BitsPerSecond, node, rate);
        }
    }
    figures
}

fn of_links(evidence: &Evidence) -> Figures<'_> {
    let mut figures = Figures::new();
    // Each side of an adapter counts once, with its best, since a slow one is tested more often and slows its partners.
    let mut sides: BTreeMap<Name, FxHashMap<(&Endpoint, End), f64>> = BTreeMap::new();
    for round in evidence.observations.tests().filter(|_| evidence.model != Model::ManyToMany) {
        let Some(first) = OnPath::of(&round[0]).filter(|test| test.is_link_test()) else { continue };
        if first.conditions.bidirectional || first.conditions.memory != Memory::Host {
            continue;
        }
        let unit = match first.metric {
            Metric::Latency => PairUnit::Seconds,
            Metric::Bandwidth => PairUnit::BitsPerSecond,
            _ => continue,
        };
        let name = format!(
            "{} {} at {}",
            first.protocol_title(),
            first.conditions.test.replace('-', " "),
            first.size.unwrap_or_default()
        );
        let samples = figures.entry((name.clone(), unit)).or_default();
        let best = sides.entry((name, unit)).or_default();
        for test in round.iter().filter_map(OnPath::of) {
            let time = test.seconds().map(|time| time.0).filter(|_| unit == PairUnit::Seconds);
            let Some(value) = time.or(test.rate().map(|rate| rate.0)) else { continue };
            samples.values.extend(time);
            // A round trip has no direction.
            let far_side = if time.is_some() { End::From } else { End::To };
            for side in [(test.from, End::From), (test.to, far_side)] {
                let known = best.entry(side).or_insert(value);
                if is_worse(unit, *known, value) {
                    *known = value;
                }
            }
        }
    }
    for (((_, unit), samples), best) in figures.iter_mut().zip(sides.into_values()) {
        for ((adapter, end), value) in best {
            samples.add_part(*unit, &adapter.node, value);
            samples.values.extend((*unit == PairUnit::BitsPerSecond && end == End::From).then_some(value));
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::*;

    #[test]
    fn a_node_that_only_receives_slowly_is_the_worst_and_leaves_the_median_alone() {
        let evidence = cluster(6).measure(|_, to| if to == 4 { 60.0 } else { 196.0 }).done();
        let headline = crate::judge(&evidence, Grading::default()).headlines.remove(0);
        let spread = headline.spread.unwrap();
        assert_eq!((headline.value, spread.worst, spread.worst_node.as_str(), spread.p90), (196e9, 60e9, "n4", 196e9));
        assert_eq!(node_figures(&evidence)[0].values["n3"], 196e9);
    }
}
