//! Reasoning that several rules share, done once.

pub(crate) mod bandwidth;
pub mod blame;
pub(crate) mod ceiling;
pub(crate) mod compare;
pub(crate) mod curve;
pub(crate) mod reach;
pub(crate) mod setting;
pub(crate) mod slots;
pub(crate) mod tables;
pub(crate) mod twins;

use std::collections::HashMap;

use railcheck_model::{
    Cause, Endpoint, Event, EventKind, Evidence, Failure, Grading, Measurement, Rail, Subject, hostlist,
};

use bandwidth::RailBandwidth;
use reach::RailReach;
use tables::{Fault, Graded};
use twins::Comparing;

use crate::rule::{Output, Remedy};

pub(crate) struct Context<'a> {
    pub evidence: &'a Evidence,
    pub grading: Grading,
    pub reach: Vec<RailReach<'a>>,
    pub bandwidth: Vec<RailBandwidth>,
    pub tables: Vec<Graded<'a>>,
    pub comparing: Comparing,
}

impl<'a> Context<'a> {
    pub(crate) fn new(evidence: &'a Evidence, grading: Grading) -> Self {
        let reach = evidence.rails.iter().map(|rail| RailReach::new(evidence, rail)).collect();
        let bandwidth = evidence.rails.iter().map(|rail| RailBandwidth::new(evidence, rail, grading));
        let pasted = evidence.pair_tables.iter().map(|table| RailBandwidth::pasted(evidence, table, grading));
        let bandwidth = bandwidth.chain(pasted).filter(|rail| !rail.flows.is_empty()).collect();
        let tables = evidence.tables.iter().map(|table| Graded::new(evidence, table, grading)).collect();
        Self { evidence, grading, reach, bandwidth, tables, comparing: Comparing::new(evidence) }
    }

    pub(crate) fn events(&self, wanted: impl Fn(EventKind) -> bool) -> impl Iterator<Item = &'a Event> {
        self.evidence.events.iter().filter(move |event| wanted(event.kind))
    }

    pub(crate) fn report_tables(&self, out: &mut Output, fault: Fault, remedy: impl Fn(&Graded) -> &'static Remedy) {
        tables::report(&self.tables, out, fault, remedy);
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
