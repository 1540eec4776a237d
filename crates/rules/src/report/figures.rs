//! The report's views of many measurements at once: matrices, totals and sweeps.

use std::collections::BTreeMap;

use railcheck_model::*;

use crate::analysis::bandwidth::RailBandwidth;
use crate::analysis::blame::Flow;
use crate::analysis::rails::node_list;
use crate::analysis::{Context, curve};

/// Rows or columns of a matrix. More nodes than this share them.
const MOST_LINES: usize = 32;

pub(super) fn matrices(context: &Context) -> Vec<Matrix> {
    context.bandwidth.iter().filter(|rail| rail.rail.members.len() > 2 || rail.totals.is_some()).map(matrix).collect()
}

fn matrix(rail: &RailBandwidth) -> Matrix {
    let (rows, columns) = (Axis::new(rail, |flow| flow.from), Axis::new(rail, |flow| flow.to));
    let unit = rail.pasted.as_ref().map_or(PairUnit::BitsPerSecond, |pasted| pasted.unit);
    let mut slowest: Vec<Vec<Option<(f64, f64)>>> = vec![vec![None; columns.labels.len()]; rows.labels.len()];
    for flow in rail.flows.paths().map(|path| path[0]) {
        let share = rail.share(&flow);
        let cell = &mut slowest[rows.lines[flow.from]][columns.lines[flow.to]];
        if cell.is_none_or(|known| (share, flow.rate) < known) {
            *cell = Some((share, flow.rate));
        }
    }
    let cell = |(share, rate): (f64, f64)| Cell {
        value: rail.pasted.as_ref().map_or(rate, |pasted| pasted.flip(rate)),
        // Flows that share a link take unequal parts of it by chance.
        slow: rail.totals.is_none() && share < rail.blame.threshold,
    };
    let cells = slowest.into_iter().map(|row| row.into_iter().map(|slowest| slowest.map(cell)).collect()).collect();
    Matrix { rail: rail.rail.name.clone(), unit, from: rows.labels, to: columns.labels, cells }
}

struct Axis {
    labels: Vec<String>,
    /// For each member, its row or column.
    lines: Vec<usize>,
}

impl Axis {
    /// Clients and servers each have an axis of their own; otherwise both have every member.
    fn new(rail: &RailBandwidth, end: fn(&Flow) -> usize) -> Self {
        let mut present = vec![rail.totals.is_none(); rail.rail.members.len()];
        rail.flows.iter().for_each(|flow| present[end(flow)] = true);
        let members: Vec<usize> = (0..present.len()).filter(|member| present[*member]).collect();
        let mut axis = Self { labels: Vec::new(), lines: vec![0; present.len()] };
        for group in members.chunks(members.len().div_ceil(MOST_LINES).max(1)) {
            group.iter().for_each(|member| axis.lines[*member] = axis.labels.len());
            axis.labels.push(node_list(&rail.rail, group));
        }
        axis
    }
}

/// Servers first.
pub(super) fn totals(context: &Context) -> Vec<Total> {
    let mut all = Vec::new();
    for rail in &context.bandwidth {
        let Some(totals) = &rail.totals else { continue };
        for (sums, direction) in [(&totals.received, Direction::Receive), (&totals.sent, Direction::Send)] {
            all.extend(sums.iter().map(|sum| Total {
                node: rail.rail.members[sum.member].node.clone(),
                device: rail.rail.members[sum.member].device.clone(),
                direction,
                flows: sum.flows,
                bits_per_s: sum.rate,
                ceiling_bits_per_s: rail.ceilings[sum.member].as_ref().map(|ceiling| ceiling.actual.rate),
            }));
        }
    }
    all
}

/// The median adapter's, on the first rail that was measured with this protocol, or with any.
pub(super) fn usual_ceiling(context: &Context, protocol: Option<Protocol>) -> Option<BitRate> {
    let rail = context
        .bandwidth
        .iter()
        .find(|rail| rail.pasted.is_none() && protocol.is_none_or(|protocol| rail.rail.protocol == protocol))?;
    stats::median(rail.ceilings.iter().flatten().map(|ceiling| ceiling.actual.rate.0)).map(BitRate)
}

pub(super) fn sweeps(context: &Context) -> Vec<Series> {
    let kinds = [Metric::Latency, Metric::Bandwidth]
        .into_iter()
        .flat_map(|metric| Protocol::ALL.iter().map(move |protocol| (metric, *protocol)));
    kinds.filter_map(|(metric, protocol)| sweep(context, metric, protocol)).collect()
}

/// None unless the test ran at several sizes.
fn sweep(context: &Context, metric: Metric, protocol: Protocol) -> Option<Series> {
    let tests = || context.evidence.observations.links_of(metric).filter(|test| test.is_over(protocol));
    let first = tests().next()?;
    tests().find(|test| test.size != first.size)?;
    let mut by_size: BTreeMap<Option<Bytes>, Vec<OnPath>> = BTreeMap::new();
    for test in tests().filter(|test| test.worked()) {
        by_size.entry(test.size).or_default().push(test);
    }
    let ways = if first.conditions.bidirectional { 2.0 } else { 1.0 };
    let point = |(bytes, tests): (Option<Bytes>, Vec<OnPath>)| Point {
        bytes,
        bits_per_s: stats::median(tests.iter().filter_map(|test| Some(test.rate()?.0 * ways))).map(BitRate),
        seconds: stats::median(tests.iter().filter_map(|test| Some(test.seconds()?.0))).map(Seconds),
        ..Point::default()
    };
    let points: Vec<Point> = by_size.into_iter().map(point).collect();
    let ceiling =
        usual_ceiling(context, Some(protocol)).filter(|_| metric == Metric::Bandwidth).map(|rate| rate * ways);
    Some(Series {
        tool: first.source.tool().to_owned(),
        test: first.conditions.test.clone(),
        protocol: Some(protocol),
        bidirectional: first.conditions.bidirectional,
        curve: curve::of(&points).map(|curve| Curve { ceiling_bits_per_s: ceiling, ..curve }),
        points,
        ..Series::default()
    })
}
