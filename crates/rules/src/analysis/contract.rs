//! Each line of the site's contract against each node. A node passes only on a measurement of its own.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::*;

use super::bandwidth::RailBandwidth;
use super::collective::CollectiveCase;
use super::counters::{LINK_DOWNS, is_own_damage};
use super::dips::is_corrupt;
use super::platforms::gigabytes;
use super::{Context, starvation};

pub(crate) struct Term {
    pub what: String,
    pub limit: String,
    pub category: Category,
    /// Whether this run was to test it.
    pub was_asked: bool,
    /// A node without one is untested.
    pub results: Vec<Attempt>,
}

pub(crate) struct Attempt {
    pub nodes: Vec<String>,
    pub subject: Subject,
    pub outcome: Acceptance,
    pub observed: String,
    pub figures: Option<Figures>,
}

impl Attempt {
    fn of(adapter: &Endpoint, outcome: Acceptance, observed: String, figures: Option<Figures>) -> Self {
        Self { nodes: vec![adapter.node.clone()], subject: adapter.into(), outcome, observed, figures }
    }

    /// Greater is worse.
    pub(crate) fn shortfall(&self) -> f64 {
        self.figures.map_or(
            0.0,
            |Figures { observed, expected, unit }| {
                if unit == Unit::Seconds { observed / expected } else { expected / observed }
            },
        )
    }
}

impl Term {
    pub(crate) fn outcomes(&self) -> BTreeMap<&str, Acceptance> {
        let mut outcomes: BTreeMap<&str, Acceptance> = BTreeMap::new();
        for attempt in &self.results {
            for node in &attempt.nodes {
                let worst = outcomes.entry(node).or_insert(attempt.outcome);
                *worst = attempt.outcome.max(*worst);
            }
        }
        outcomes
    }
}

/// Those that were read, and those that never answered.
pub(crate) fn nodes(evidence: &Evidence) -> BTreeSet<&str> {
    let read = evidence.hosts.iter().filter_map(|host| host.node.as_deref());
    read.chain(evidence.lost.iter().map(|lost| lost.node.as_str())).collect()
}

/// Empty unless the run sent traffic between nodes.
pub(crate) fn terms(context: &Context) -> Vec<Term> {
    let evidence = context.evidence;
    let is_about_links =
        |category: &Category| matches!(category, Category::Latency | Category::Bandwidth | Category::Collective);
    let contract = evidence.site.as_ref().and_then(|site| site.contract.as_ref());
    let Some(contract) = contract.filter(|_| evidence.categories.iter().any(is_about_links)) else { return Vec::new() };
    let term = |what: &str, limit: String, category: Category, results: Vec<Attempt>| Term {
        what: what.to_owned(),
        limit,
        category,
        was_asked: evidence.categories.contains(&category),
        results,
    };
    let mut terms = Vec::new();
    if let Some(least) = &contract.rail_bandwidth {
        let rails = context.bandwidth.iter().filter(|rail| !rail.rail.fallback && rail.totals.is_none());
        let results = rails.flat_map(|rail| of_rail(evidence, rail, least.value)).collect();
        let term = term("rail bandwidth", format!("{} or more", least.value), Category::Bandwidth, results);
        terms.push(Term { was_asked: term.was_asked && evidence.model != Model::ManyToMany, ..term });
    }
    if let Some(most) = &contract.latency {
        terms.push(term(
            "latency",
            format!("{} at most", most.value),
            Category::Latency,
            of_latency(evidence, most.value),
        ));
    }
    for line in &contract.collectives {
        let what = format!("{} on {}", line.operation, counted(line.node_count.get(), "node"));
        let limit = format!("{} or more", gigabytes(line.bus_bandwidth.value));
        let term = term(&what, limit, Category::Collective, of_collective(context, line));
        let is_own_test = evidence.purpose == Purpose::Diagnose || !term.results.is_empty();
        terms.push(Term {
            was_asked: term.was_asked && is_own_test && line.node_count.get() <= nodes(evidence).len(),
            ..term
        });
    }
    if let Some(least) = &contract.soak {
        let category = evidence.soak.as_ref().map_or(Category::Bandwidth, |soak| soak.category);
        let term = term("soak without an error", span_text(least.value), category, of_soak(context, least.value));
        terms.push(Term { was_asked: evidence.soak.as_ref().is_some_and(|soak| soak.asked >= least.value), ..term });
    }
    terms
}

/// A flow is no faster than its slower end, so a side fails only beside a partner that reached the limit, or if none did.
fn of_rail(evidence: &Evidence, rail: &RailBandwidth, least: BitRate) -> Vec<Attempt> {
    let members = &rail.rail.members;
    let flows = || rail.flows.iter().filter(|flow| flow.from != flow.to);
    let mut best = vec![[0.0f64; 2]; members.len()];
    for flow in flows() {
        best[flow.from][0] = best[flow.from][0].max(flow.rate);
        best[flow.to][1] = best[flow.to][1].max(flow.rate);
    }
    let has_any_pass = flows().any(|flow| flow.rate >= least.0);
    let mut has_failed = vec![false; members.len()];
    for flow in flows().filter(|flow| !flow.is_cpu_limited(least.0)) {
        let [sends, receives] = [best[flow.from][0], best[flow.to][1]].map(|rate| rate >= least.0);
        has_failed[flow.from] |= !sends && (receives || !has_any_pass);
        has_failed[flow.to] |= !receives && (sends || !has_any_pass);
    }
    let attempt = |(place, member): (usize, &Endpoint)| {
        let rate = best[place][0].min(best[place][1]);
        let figures = (rate > 0.0).then_some(Figures { observed: rate, expected: least.0, unit: Unit::BitsPerSecond });
        let outcome = match (has_failed[place], rate >= least.0) {
            (true, _) => Acceptance::Fail,
            (false, true) => Acceptance::Pass,
            (false, false) => Acceptance::Untested,
        };
        Attempt::of(member, outcome, BitRate(rate).to_string(), figures)
    };
    let pairs =
        rail.blame.all_slow_pairs().filter(|pair| pair.ends_cleared && pair.is_confirmed() && pair.rate < least.0);
    let of_pairs = pairs.map(|pair| Attempt {
        nodes: vec![members[pair.from].node.clone(), members[pair.to].node.clone()],
        subject: Subject::pair(&members[pair.from], &members[pair.to]),
        outcome: Acceptance::Fail,
        observed: BitRate(pair.rate).to_string(),
        figures: Some(Figures { observed: pair.rate, expected: least.0, unit: Unit::BitsPerSecond }),
    });
    members.iter().enumerate().map(attempt).chain(of_pairs).chain(absent_from(evidence, &rail.rail)).collect()
}

/// A node whose port is down is on no rail, and must not pass on its others.
fn absent_from(evidence: &Evidence, rail: &Rail) -> Vec<Attempt> {
    let members: BTreeSet<&str> = rail.members.iter().map(|member| member.node.as_str()).collect();
    let all = nodes(evidence);
    let absent = all.difference(&members).filter(|_| 2 * members.len() > all.len());
    let attempt = |node: &&str| {
        let adapter = Endpoint { node: (*node).to_owned(), device: Some(rail.name.clone()), port: None };
        Attempt::of(&adapter, Acceptance::Untested, String::new(), None)
    };
    absent.map(attempt).collect()
}

/// An adapter fails if most of its paths are too slow. Of any other such path, both ends fail.
fn of_latency(evidence: &Evidence, most: Seconds) -> Vec<Attempt> {
    let rails = || evidence.rails.iter().filter(|rail| !rail.fallback);
    let members: BTreeSet<&Endpoint> = rails().flat_map(|rail| &rail.members).collect();
    let tests = evidence
        .observations
        .links_of(Metric::Latency)
        .filter(|test| !test.is_loopback() && members.contains(test.from));
    let smallest = tests.clone().filter_map(|test| test.size).min();
    let mut paths: BTreeMap<(&Endpoint, &Endpoint), f64> = BTreeMap::new();
    for test in tests.filter(|test| test.size == smallest) {
        let Some(Seconds(time)) = test.seconds() else { continue };
        if time <= most.0 || test.cpu_wait() < starvation::STARVED_WAIT {
            let best = paths.entry((test.from.min(test.to), test.from.max(test.to))).or_insert(time);
            *best = time.min(*best);
        }
    }
    let mut times: BTreeMap<&Endpoint, Vec<f64>> = BTreeMap::new();
    paths
        .iter()
        .for_each(|((a, b), time)| [a, b].into_iter().for_each(|end| times.entry(end).or_default().push(*time)));
    let usual: BTreeMap<&Endpoint, f64> =
        times.into_iter().filter_map(|(end, times)| Some((end, stats::quantile(times, 0.499)?))).collect();
    let attempt = |adapter: &Endpoint, time: f64| {
        let outcome = if time > most.0 { Acceptance::Fail } else { Acceptance::Pass };
        let figures = Figures { observed: time, expected: most.0, unit: Unit::Seconds };
        Attempt::of(adapter, outcome, Seconds(time).to_string(), Some(figures))
    };
    let unexplained = paths.iter().filter(|((a, b), time)| **time > most.0 && usual[a].max(usual[b]) <= most.0);
    let of_pairs = unexplained.map(|((a, b), time)| Attempt {
        nodes: vec![a.node.clone(), b.node.clone()],
        subject: Subject::pair(a, b),
        ..attempt(a, *time)
    });
    let measured = || rails().filter(|rail| rail.members.iter().any(|member| usual.contains_key(member)));
    let of_members = measured().flat_map(|rail| &rail.members).map(|member| match usual.get(member) {
        Some(time) => attempt(member, *time),
        None => Attempt::of(member, Acceptance::Untested, String::new(), None),
    });
    of_members.chain(of_pairs).chain(measured().flat_map(|rail| absent_from(evidence, rail))).collect()
}

/// A group passes or fails as one. A node that is also in a group that passed has shown that it can, and one
/// beside a node that is known to be at fault has shown nothing.
fn of_collective(context: &Context, line: &CollectiveTerm) -> Vec<Attempt> {
    let evidence = context.evidence;
    let culprits: BTreeSet<&String> = context.collectives.iter().flat_map(CollectiveCase::culprits).collect();
    let is_of_line = |test: &&Observation| {
        let Conditions { job, round, collective, .. } = &*test.conditions;
        test.metric == Metric::BusBandwidth
            && test.is_live()
            && (job.for_contract || *round == 1)
            && collective.is_none_or(|operation| operation == line.operation)
            && job
                .library
                .as_ref()
                .is_none_or(|library| (library.name == Library::Mpi) == (line.library == Library::Mpi))
            && test.subject.nodes().len() == line.node_count.get()
    };
    let last: BTreeMap<u32, &Observation> =
        evidence.observations.iter().filter(is_of_line).map(|test| (test.conditions.round, test)).collect();
    let least = line.bus_bandwidth.value;
    let attempt = |test: &Observation| {
        let nodes: Vec<String> = test.subject.nodes().into_iter().map(str::to_owned).collect();
        let (outcome, observed) = match (test.rate(), test.failure()) {
            (Some(rate), _) if rate >= least => (Acceptance::Pass, gigabytes(rate)),
            (Some(rate), _) if starvation::explains(test.cpu_wait(), rate / least) => {
                (Acceptance::Untested, gigabytes(rate))
            }
            (Some(rate), _) => (Acceptance::Fail, gigabytes(rate)),
            (None, failure) => (Acceptance::Fail, failure.map(|failure| failure.detail.clone()).unwrap_or_default()),
        };
        let subject = match &nodes[..] {
            [node] => Subject::node(node),
            _ => Subject { groups: vec![hostlist::fold(&nodes)], ..Subject::default() },
        };
        let figures =
            test.rate().map(|rate| Figures { observed: rate.0, expected: least.0, unit: Unit::BitsPerSecond });
        Attempt { nodes, subject, outcome, observed, figures }
    };
    let mut attempts: Vec<Attempt> = last.into_values().map(attempt).collect();
    let passes = attempts.iter().filter(|attempt| attempt.outcome == Acceptance::Pass);
    let cleared: BTreeSet<String> = passes.flat_map(|attempt| attempt.nodes.clone()).collect();
    for attempt in attempts.iter_mut().filter(|attempt| attempt.outcome != Acceptance::Pass) {
        if attempt.nodes.iter().any(|node| culprits.contains(node)) {
            attempt.nodes.retain(|node| culprits.contains(node));
        } else if !attempt.nodes.iter().all(|node| cleared.contains(node)) {
            attempt.nodes.retain(|node| !cleared.contains(node));
        }
    }
    attempts
}

fn of_soak(context: &Context, least: Seconds) -> Vec<Attempt> {
    let (evidence, Some(case)) = (context.evidence, &context.soak) else { return Vec::new() };
    let tracks = &case.soak.tracks;
    let place = |track: usize| Subject::from(&tracks[track].place);
    let mut errors: Vec<(Subject, String)> = Vec::new();
    for unsteady in &case.unsteady {
        let text = format!("slow for {}", span_text(unsteady.duration()));
        errors.extend(unsteady.tracks().into_iter().map(|track| (place(track), text.clone())));
    }
    for dip in case.soak.dips.iter().filter(|dip| is_corrupt(dip)) {
        errors.extend(dip.ends.iter().map(|track| (place(*track), "wrong data".to_owned())));
    }
    for grown in &evidence.counter_growth {
        let risen = super::counters::describe_growth(grown, |name| is_own_damage(name) || name == LINK_DOWNS);
        errors.extend(risen.map(|risen| ((&grown.adapter).into(), risen)));
    }
    for finding in
        evidence.watch.iter().flat_map(|record| &record.findings).filter(|one| one.verdict != Verdict::Unknown)
    {
        errors.push((finding.subject.clone(), format!("{}: {}", finding.rule, finding.observed)));
    }
    let died = evidence
        .lost
        .iter()
        .filter(|lost| !evidence.was_cut_off() && tracks.iter().any(|track| track.place.node == lost.node));
    errors.extend(died.map(|lost| (Subject::node(&lost.node), "the node was lost".to_owned())));
    let failed = errors.into_iter().map(|(subject, observed)| Attempt {
        nodes: subject.node.iter().cloned().collect(),
        subject,
        outcome: Acceptance::Fail,
        observed,
        figures: None,
    });
    let starved: BTreeSet<&usize> = case.starved.iter().flat_map(|dip| &dip.ends).collect();
    let timed = tracks.iter().enumerate().map(|(number, track)| {
        let is_enough = f64::from(track.seconds) >= least.0 && !starved.contains(&number);
        let outcome = if is_enough { Acceptance::Pass } else { Acceptance::Untested };
        Attempt::of(&track.place, outcome, span_text(Seconds(track.seconds.into())), None)
    });
    let soaked: BTreeSet<&Endpoint> = tracks.iter().map(|track| &track.place).collect();
    let rails = evidence.rails.iter().filter(|rail| rail.members.iter().any(|member| soaked.contains(member)));
    let left_out = rails.flat_map(|rail| {
        let idle = rail.members.iter().filter(|member| !soaked.contains(member));
        idle.map(|member| Attempt::of(member, Acceptance::Untested, String::new(), None))
            .chain(absent_from(evidence, rail))
    });
    failed.chain(timed).chain(left_out).collect()
}
