//! Tables and measurements as the report's series.

use std::collections::BTreeMap;

use railcheck_model::{
    BitRate, Curve, Evidence, Measurement, PairRow, PairUnit, Point, Reading, Rung, Seconds, Series,
};

use crate::analysis::tables::Graded;
use crate::analysis::{Context, curve};

pub(crate) fn all(context: &Context) -> Vec<Series> {
    let tables = context.tables.iter().filter(|graded| !graded.table.rows.is_empty()).map(of_table);
    let pairs =
        context.evidence.pair_tables.iter().flat_map(|table| table.rows.iter().map(|row| of_pair(row, table.unit)));
    tables.chain(pairs).chain(measured(context.evidence)).collect()
}

fn of_table(Graded { table, ceiling, .. }: &Graded) -> Series {
    Series {
        tool: table.tool.clone(),
        test: table.test.clone(),
        from: table.node.clone(),
        protocol: table.protocol,
        from_device: table.device.clone(),
        memory: table.memory,
        bidirectional: table.bidirectional,
        points: table.rows.clone(),
        label: Some(table.title.clone()).filter(|title| !title.is_empty()),
        origin: Some(table.origin.clone()),
        curve: curve::of(table).map(|curve| Curve { ceiling_bits_per_s: *ceiling, ..curve }),
        ..Series::default()
    }
}

fn of_pair(row: &PairRow, unit: PairUnit) -> Series {
    let (bits_per_s, seconds) = (
        (unit == PairUnit::BitsPerSecond).then_some(BitRate(row.value)),
        (unit == PairUnit::Seconds).then_some(Seconds(row.value)),
    );
    Series {
        tool: "pair-results".to_owned(),
        test: if seconds.is_some() { Rung::Latency } else { Rung::Bandwidth }.to_string(),
        from: Some(row.from.clone()),
        to: Some(row.to.clone()),
        points: vec![Point { bits_per_s, seconds, ..Point::default() }],
        ..Series::default()
    }
}

/// A path that was tested again has a point for each time.
pub(crate) fn measured(evidence: &Evidence) -> Vec<Series> {
    let mut paths = BTreeMap::new();
    for test in evidence.measurements.iter().filter(|test| test.rung != Rung::Reach) {
        if let Some(reading) = test.reading() {
            let key = (test.rung, test.protocol, &test.from, &test.to);
            paths.entry(key).or_insert_with(|| empty(test)).points.push(point(test, reading));
        }
    }
    paths.into_values().collect()
}

fn empty(test: &Measurement) -> Series {
    Series {
        tool: "railcheck".to_owned(),
        test: test.operation.map_or(test.rung.to_string(), |operation| format!("{operation}-{}", test.rung)),
        from: Some(test.from.node.clone()),
        to: Some(test.to.node.clone()),
        protocol: Some(test.protocol),
        from_device: test.from.device.clone(),
        to_device: test.to.device.clone(),
        ..Series::default()
    }
}

fn point(test: &Measurement, reading: &Reading) -> Point {
    Point {
        bytes: Some(test.size),
        bits_per_s: reading.rate,
        seconds: reading.latency.map(|latency| latency.median),
        p99_seconds: reading.latency.map(|latency| latency.p99),
        max_seconds: reading.latency.map(|latency| latency.max),
        retransmits: reading.retransmits,
        verified_bytes: reading.verified,
        round: Some(test.round),
    }
}
