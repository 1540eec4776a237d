//! How a cluster and its nodes are now, by the history and by what watches have stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use railcheck_model::hostlist::short_name;
use railcheck_model::*;

use crate::{Engine, EngineError};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const UNREACHABLE: &str = "node-unreachable";
const STALE_AFTER: Seconds = Seconds(7.0 * 86_400.0);
/// On a node's page.
const MOST_RUNS: u32 = 100;
const MOST_FIGURES: u32 = 400;
const MOST_INCIDENTS: usize = 200;

impl Engine {
    /// Of these nodes, in their natural order.
    pub fn cluster_state(&self, cluster: Option<&str>, nodes: &[String]) -> Result<ClusterState, EngineError> {
        let (now, index) = (Timestamp::now(), NodeIndex::new(nodes.iter().map(|node| short_name(node))));
        let foreign = self.config.foreign_clusters(cluster);
        let [standings, earlier] = self.with_history(|history| history.standings(&index, &foreign, now - DAY))?;
        let mut incidents = Vec::new();
        let mut of_node: Vec<Vec<usize>> = vec![Vec::new(); standings.len()];
        for incident in self.recent_incidents(now - DAY)? {
            let places = index.places(&hostlist::fold(incident.node_names().iter().map(|node| short_name(node))));
            if !places.is_empty() || incident.nodes.is_empty() {
                places.into_iter().flatten().for_each(|place| of_node[place].push(incidents.len()));
                incidents.push(incident);
            }
        }
        let stale_after = self.stale_after(cluster);
        let mut nodes = Vec::new();
        for (((node, standings), earlier), own) in index.names().iter().zip(standings).zip(earlier).zip(of_node) {
            let own = || own.iter().map(|place| &incidents[*place]);
            let graded = standings.iter().filter(|standing| standing.result.check != CheckResult::LAST_RUN);
            let answered = graded.map(|standing| standing.time).max();
            // The watch may have ended before the node came back.
            let is_over = |incident: &Incident| incident.rule == UNREACHABLE && answered > Some(incident.last_seen);
            let mut state =
                node_state(node, standings, own().filter(|incident| incident.end.is_none() && !is_over(incident)));
            let open_then = own()
                .filter(|incident| incident.start <= now - DAY && !is_over(incident))
                .map(|incident| incident.verdict);
            state.yesterday = earlier.iter().map(|standing| standing.result.verdict).chain(open_then).max();
            state.stale = state.time.is_some_and(|time| seconds_between(time, now) > stale_after);
            nodes.push(state);
        }
        Ok(ClusterState { nodes, incidents })
    }

    /// The age from which a verdict says little.
    pub fn stale_after(&self, cluster: Option<&str>) -> Seconds {
        let chosen = cluster.and_then(|name| self.config.clusters.get(name)?.stale_after.as_ref());
        chosen.map_or(STALE_AFTER, |time| time.value)
    }

    pub fn node_record(&self, cluster: Option<&str>, state: &NodeState) -> Result<NodeRecord, EngineError> {
        let (node, incidents) = (&state.node, self.incidents_of_node(&state.node, MOST_INCIDENTS)?);
        let foreign = self.config.foreign_clusters(cluster);
        self.with_history(|history| {
            let standing_rules = state
                .standings
                .iter()
                .flat_map(|standing| standing.result.rules.iter().map(|rule| (&standing.run, rule)));
            let mut findings = Vec::new();
            for (run, rule) in standing_rules.collect::<BTreeSet<(&String, &String)>>() {
                let stored = history.findings_of_node(node, &foreign, rule)?.filter(|stored| stored.run == *run);
                findings.extend(stored.into_iter().flat_map(|stored| stored.content));
            }
            findings.sort_by_key(|finding| std::cmp::Reverse(finding.rank()));
            let [facts, diagnosed] = history.facts_of_node(node, &foreign)?;
            let figures = history.figures_of_node(node, &foreign, MOST_FIGURES)?;
            let runs = history.runs_of_node(node, &foreign, MOST_RUNS)?;
            Ok(NodeRecord { facts, diagnosed, findings, figures, runs, incidents })
        })
    }
}

fn node_state<'a>(
    node: &str,
    standings: Vec<Arc<Standing>>,
    open: impl Iterator<Item = &'a Incident> + Clone,
) -> NodeState {
    let of_runs = standings.iter().map(|standing| (standing.result.verdict, standing.time));
    let worst = of_runs.chain(open.clone().map(|incident| (incident.verdict, incident.last_seen))).max();
    let condemns = |finding: &Finding| {
        finding.subject.node.as_deref().map(short_name) == Some(node)
            && (railcheck_rules::condemns(finding) || (finding.rule == UNREACHABLE && finding.verdict == Verdict::Bad))
    };
    let rules = standings.iter().flat_map(|standing| &standing.result.rules);
    let rules: BTreeSet<&String> = rules.chain(open.clone().map(|incident| &incident.rule)).collect();
    NodeState {
        node: node.to_owned(),
        verdict: worst.map(|(verdict, _)| verdict),
        time: worst.map(|(_, time)| time),
        stale: false,
        exclude: standings.iter().any(|standing| standing.result.exclude)
            || open.flat_map(|incident| &incident.findings).any(condemns),
        rules: rules.into_iter().cloned().collect(),
        yesterday: None,
        standings,
    }
}
