//! From what an engine or a reader gives to observations.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::*;

/// What the observations of one test share.
#[derive(Debug, Clone)]
pub struct Recorder {
    pub metric: Metric,
    pub conditions: Arc<Conditions>,
    pub source: Arc<Source>,
    pub time: Option<Timestamp>,
}

impl Recorder {
    pub fn new(metric: Metric, conditions: Conditions, source: Source, time: Option<Timestamp>) -> Self {
        Self { metric, conditions: Arc::new(conditions), source: Arc::new(source), time }
    }

    /// `Metric::Other` is for a table that does not say whether higher is better.
    pub fn of_pair_table(metric: Metric, bidirectional: bool, origin: Origin) -> Self {
        let test = if metric == Metric::Latency { Metric::Latency } else { Metric::Bandwidth }.to_string();
        Self::new(
            metric,
            Conditions { test, bidirectional, ..Conditions::default() },
            Source::Tool { tool: PAIR_TABLE.to_owned(), origin },
            None,
        )
    }

    pub fn record(&self, subject: Target, size: Option<Bytes>, value: Value, details: Details) -> Observation {
        Observation {
            subject,
            metric: self.metric,
            value,
            size,
            details: (!is_default(&details)).then(|| Box::new(details)),
            conditions: self.conditions.clone(),
            source: self.source.clone(),
            time: self.time,
        }
    }

    /// A row that may have both a rate and a time. The metric says which of them is the value.
    pub fn row(&self, subject: Target, row: &Point, mut details: Details) -> Observation {
        let is_timed = matches!(self.metric, Metric::Latency | Metric::CollectiveTime);
        let value = match (row.bits_per_s, row.seconds) {
            (Some(rate), time) if !is_timed || time.is_none() => {
                details.time = time;
                Value::Rate(rate)
            }
            (rate, Some(time)) => {
                details.rate = rate;
                Value::Time(time)
            }
            (_, None) => Value::Done,
        };
        self.record(subject, row.bytes, value, details)
    }

    /// A tool's table. One without rows is of a test that failed before its first result.
    pub fn rows(&self, subject: Target, rows: &[Point], lost: Option<f32>) -> Vec<Observation> {
        if rows.is_empty() {
            let failure = Box::new(Failure::new(Cause::NoResult, "it printed no result"));
            return vec![self.record(subject, None, Value::Failed(failure), Details::default())];
        }
        rows.iter().map(|row| self.row(subject.clone(), row, Details { lost, ..Details::default() })).collect()
    }

    /// What an engine gave for one flow.
    pub fn flow(&self, from: Arc<Endpoint>, to: Arc<Endpoint>, size: Bytes, outcome: Outcome) -> Observation {
        let subject = Target::Path(from, to);
        let reading = match outcome {
            Outcome::Measured(reading) => reading,
            Outcome::Failed(failure) => {
                return self.record(subject, Some(size), Value::Failed(Box::new(failure)), Details::default());
            }
        };
        let details = Details {
            tail: reading.latency.map(|latency| Tail { p99: latency.p99, max: latency.max, samples: latency.samples }),
            mtu: reading.mtu,
            path_mtu: reading.path_mtu,
            lost: reading.lost,
            retransmits: reading.retransmits,
            cpu_share: reading.cpu_share.map(|share| share as f32),
            cpu_wait: reading.cpu_wait.map(|share| share as f32),
            starved: reading.starved_end.map(|end| u32::from(end == End::To)),
            verified: reading.verified,
            gpu_mapping: reading.gpu_mapping,
            ..Details::default()
        };
        let seconds = reading.latency.map(|latency| latency.median);
        self.row(subject, &Point { bytes: Some(size), bits_per_s: reading.rate, seconds, ..Point::default() }, details)
    }
}

/// One launch of collectives on one group of nodes. The first of a test is the whole group; the others split it.
pub struct CollectiveRecorder {
    pub nodes: Arc<Vec<String>>,
    pub job: JobLayout,
    pub launch: u32,
    pub time: Option<Timestamp>,
}

impl CollectiveRecorder {
    /// The fault's step is None if it came while the ranks joined.
    pub fn record(&self, timings: &[Timing], fault: Option<(Option<CollectiveStep>, Failure)>) -> Vec<Observation> {
        let subject = Target::Group(self.nodes.clone());
        let is_intact = fault.as_ref().is_none_or(|(_, failure)| failure.cause != Cause::Corrupt);
        let ranks_per_node = self.job.ranks.unwrap_or(0).checked_div(self.nodes.len() as u32).unwrap_or(0);
        let mut all = Vec::new();
        for timings in timings.chunk_by(|a, b| a.stage.operation == b.stage.operation) {
            let operation = timings[0].stage.operation;
            let test = self.recorder(Some(operation));
            for timing in timings {
                let factor = operation.bus_factor(self.job.ranks.unwrap_or(1));
                let rate = BitRate(timing.bytes.0 as f64 * 8.0 / timing.seconds.0 * factor);
                let details = Details {
                    time: Some(timing.seconds),
                    verified: is_intact.then_some(timing.bytes),
                    asked_size: Some(timing.stage.size),
                    cpu_wait: timing.cpu_wait.map(|share| share as f32),
                    starved: timing.starved_rank.and_then(|rank| rank.checked_div(ranks_per_node)),
                    ..Details::default()
                };
                all.push(test.record(subject.clone(), Some(timing.bytes), Value::Rate(rate), details));
            }
        }
        if let Some((step, failure)) = fault {
            let details = Details { asked_size: step.map(|step| step.size), ..Details::default() };
            let test = self.recorder(step.map(|step| step.operation));
            all.push(test.record(subject, None, Value::Failed(Box::new(failure)), details));
        }
        all
    }

    fn recorder(&self, collective: Option<Collective>) -> Recorder {
        let is_on_mpi = self.job.library.as_ref().is_some_and(|library| library.name == Library::Mpi);
        let conditions = Conditions {
            test: collective.map(|operation| operation.to_string()).unwrap_or_default(),
            collective,
            memory: if is_on_mpi { Memory::Host } else { Memory::Gpu },
            round: self.launch,
            job: self.job.clone(),
            ..Conditions::default()
        };
        Recorder::new(Metric::BusBandwidth, conditions, Source::Live, self.time)
    }
}

/// What a worker says of data that it moved inside its node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeReading {
    pub metric: Metric,
    /// As the report's series names it.
    pub test: String,
    /// A GPU's PCI address, or a NUMA node such as numa0.
    pub device: String,
    /// The GPU that a peer copy went to.
    pub peer: Option<String>,
    pub bytes: Bytes,
    pub rate: BitRate,
    /// In place of the rate.
    pub flops: Option<f64>,
    /// Of a GPU that is held against its like.
    pub model: Option<String>,
    /// What arrived was what had been sent.
    pub intact: bool,
    pub threads: Option<u32>,
    pub route: Route,
    /// As `Reading::cpu_wait`.
    pub cpu_wait: Option<f64>,
}

impl NodeReading {
    pub fn observation(self, node: &str, time: Option<Timestamp>) -> Observation {
        let end = |device: String| Arc::new(Endpoint { node: node.to_owned(), device: Some(device), port: None });
        let subject = match self.peer {
            Some(peer) => Target::Path(end(self.device), end(peer)),
            None => Target::place(Some(node.to_owned()), Some(self.device)),
        };
        let mut details = Details { cpu_wait: self.cpu_wait.map(|share| share as f32), ..Details::default() };
        let value = if self.intact {
            details.verified = Some(self.bytes);
            self.flops.map_or(Value::Rate(self.rate), Value::Number)
        } else if self.flops.is_some() {
            Value::Failed(Box::new(Failure::new(Cause::Corrupt, "the product is wrong")))
        } else {
            details.rate = Some(self.rate);
            Value::Failed(Box::new(Failure::new(Cause::Corrupt, "the bytes differ from those sent")))
        };
        let memory = if self.metric == Metric::Memory { Memory::Host } else { Memory::Gpu };
        let conditions = Conditions {
            test: self.test,
            memory,
            parallel: self.threads,
            route: self.route,
            job: JobLayout { gpu: self.model, ..JobLayout::default() },
            ..Conditions::default()
        };
        Recorder::new(self.metric, conditions, Source::Live, time).record(subject, Some(self.bytes), value, details)
    }
}

named_enum! {
    MpiTest { Latency = "latency", Bandwidth = "bandwidth", AllToAll = "all-to-all" }
}

/// What a rank of railcheck's MPI benchmark says of one size.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct MpiReading {
    pub test: MpiTest,
    /// The ranks of a pair, from and to.
    pub pair: Option<[u32; 2]>,
    pub point: Point,
    /// As `Reading::cpu_wait`, of the worst rank that took part.
    pub queued: f64,
}

impl MpiJob {
    /// By test and pair. A size that was measured again keeps its last figure.
    pub fn observations(&self, readings: &[MpiReading], time: Option<Timestamp>) -> Vec<Observation> {
        let mut last: Vec<&MpiReading> = readings.iter().rev().collect();
        last.sort_by_key(|reading| (reading.test, reading.pair, reading.point.bytes));
        last.dedup_by_key(|reading| (reading.test, reading.pair, reading.point.bytes));
        let end = |rank: u32| Some(Arc::new(Endpoint { node: self.node_of(rank)?.clone(), ..Endpoint::default() }));
        let mut all = Vec::new();
        for readings in last.chunk_by(|a, b| (a.test, a.pair) == (b.test, b.pair)) {
            let MpiReading { test, pair, .. } = *readings[0];
            let (metric, collective) = match test {
                MpiTest::Latency => (Metric::Latency, None),
                MpiTest::Bandwidth => (Metric::Bandwidth, None),
                MpiTest::AllToAll => (Metric::CollectiveTime, Some(Collective::AllToAll)),
            };
            let subject = match pair.and_then(|[from, to]| end(from).zip(end(to))) {
                Some((from, to)) => Target::Path(from, to),
                None => Target::Group(Arc::new(self.node_names().into_iter().cloned().collect())),
            };
            let job = JobLayout { ranks: self.ranks_known(), mpi_pair: pair, ..JobLayout::default() };
            let conditions = Conditions { test: test.to_string(), collective, job, ..Conditions::default() };
            let recorder = Recorder::new(metric, conditions, Source::Live, time);
            for reading in readings {
                let details = Details { cpu_wait: Some(reading.queued as f32), ..Details::default() };
                all.push(recorder.row(subject.clone(), &reading.point, details));
            }
        }
        all
    }
}
