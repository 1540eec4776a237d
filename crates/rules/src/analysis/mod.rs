//! Reasoning that several rules share, done once.

pub(crate) mod bandwidth;
pub mod blame;
pub(crate) mod ceiling;
pub(crate) mod reach;
pub(crate) mod slots;

use std::collections::HashMap;

use railcheck_model::{Cause, Endpoint, Evidence, Failure, Grading, Measurement, Rail, Subject, hostlist};

use bandwidth::RailBandwidth;
use reach::RailReach;

pub(crate) struct Context<'a> {
    pub evidence: &'a Evidence,
    pub grading: Grading,
    pub reach: Vec<RailReach<'a>>,
    pub bandwidth: Vec<RailBandwidth<'a>>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(evidence: &'a Evidence, grading: Grading) -> Self {
        let reach = evidence.rails.iter().map(|rail| RailReach::new(evidence, rail)).collect();
        let bandwidth = evidence.rails.iter().map(|rail| RailBandwidth::new(evidence, rail, grading));
        Self { evidence, grading, reach, bandwidth: bandwidth.filter(|rail| !rail.flows.is_empty()).collect() }
    }

    pub(crate) fn failures(&self, cause: Cause) -> impl Iterator<Item = (&'a Measurement, &'a Failure)> + use<'a> {
        let failed = self.evidence.measurements.iter().filter_map(|test| Some((test, test.failure()?)));
        failed.filter(move |(_, failure)| failure.cause == cause)
    }
}

/// A rail's measurements, with the places of their two ends among its members.
pub(crate) fn on_rail<'a>(
    evidence: &'a Evidence,
    rail: &'a Rail,
) -> impl Iterator<Item = (usize, usize, &'a Measurement)> {
    let places: HashMap<&Endpoint, usize> = rail.members.iter().zip(0..).collect();
    let tests = evidence.measurements.iter().filter(|test| test.protocol == rail.protocol);
    tests.filter_map(move |test| Some((*places.get(&test.from)?, *places.get(&test.to)?, test)))
}

/// The subject of a finding about a whole rail: no node, and the device if all call it the same.
pub(crate) fn rail_subject(rail: &Rail) -> Subject {
    let first = rail.members.first().cloned().unwrap_or_default();
    let alike = rail.members.iter().all(|member| member.device == first.device);
    match rail.members.len() {
        1 => (&first).into(),
        _ => Subject { device: if alike { first.device } else { Some(rail.name.clone()) }, ..Subject::default() },
    }
}

pub(crate) fn node_list<'a>(rail: &Rail, members: impl IntoIterator<Item = &'a usize>) -> String {
    hostlist::fold(members.into_iter().map(|member| &rail.members[*member].node))
}
