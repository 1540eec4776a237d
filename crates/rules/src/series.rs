//! Measurements as the report's series.

use std::collections::BTreeMap;

use railcheck_model::{Evidence, Measurement, Point, Reading, Rung, Series};

/// A path that was tested again has a point for each time.
pub(crate) fn all(evidence: &Evidence) -> Vec<Series> {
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
