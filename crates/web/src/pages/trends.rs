//! A cluster's figures over time.

use std::collections::BTreeMap;

use axum::extract::State;
use maud::{Markup, html};
use railcheck_model::{NodeIndex, RunSummary, hostlist};
use railcheck_render::html::{Dot, trend};
use railcheck_store::Filter;

use super::choice::Chosen;
use super::history::heading;
use super::layout::{cluster_tabs, page};
use super::links::NodeLinks;
use crate::console::Shared;
use crate::nodes;
use crate::problem::{Problem, blocking};
use crate::values::Values;

/// The newest runs that measure, which the charts are drawn from.
const RUNS: u32 = 500;
const MOST_CHARTS: usize = 24;

pub(super) async fn show(State(console): Shared, Chosen(cluster): Chosen) -> Result<Markup, Problem> {
    let draw = move || {
        let cluster = cluster.as_deref();
        let members = cluster.map_or(&[][..], |name| nodes::members(name, &console.engine.config));
        let index = NodeIndex::new(members.iter().map(String::as_str));
        let is_of_cluster = |run: &RunSummary| match (&run.cluster, cluster) {
            (None, Some(_)) => !index.places(&run.target).is_empty(),
            (own, _) => own.as_deref() == cluster,
        };
        let newest = |cluster: Option<&str>| {
            let filter = Filter { commands: &["diagnose", "test "], cluster, ..Filter::default() };
            console.engine.with_history(|history| history.search(&filter, 0, RUNS)).map(|(runs, _)| runs)
        };
        // The command line names nodes more often than their cluster.
        let mut runs = [newest(cluster)?, newest(None)?].concat();
        runs.retain(|run| is_of_cluster(run) && !run.interrupted);
        runs.sort_by(|a, b| (a.started, &a.id).cmp(&(b.started, &b.id)));
        runs.dedup_by(|a, b| a.id == b.id);
        let dots = runs.iter().flat_map(|run| {
            // Without a cluster, only runs on the same nodes belong together.
            let on = if cluster.is_none() { format!(" on {}", run.target) } else { String::new() };
            run.headlines.iter().map(move |headline| {
                let marked = headline.spread.as_ref().map(|spread| (spread.worst_node.as_str(), spread.worst));
                (
                    headline.name.clone() + &on,
                    Dot { time: run.started, link: format!("/runs/{}", run.id), headline, marked },
                )
            })
        });
        let worst = runs.iter().flat_map(|run| &run.headlines).filter_map(|headline| headline.spread.as_ref());
        let links =
            NodeLinks { nodes: worst.map(|spread| hostlist::short_name(&spread.worst_node)).collect(), cluster };
        let content = html! {
            (heading(&Values::default(), true))
            (cluster_tabs(&console, "/trends", cluster))
            @if runs.iter().all(|run| run.headlines.is_empty()) {
                p.card { "No run has measured anything here yet. " a href="/start/diagnose" { "Start a diagnosis" } "." }
            }
            (links.add_to(charts(dots, "the worst node", 1)))
        };
        Ok(page("History", "Over time", content))
    };
    blocking(draw).await
}

/// A chart for each name that has enough runs. The oldest dot comes first.
pub(super) fn charts<'a>(dots: impl Iterator<Item = (String, Dot<'a>)>, marked: &str, least_runs: usize) -> Markup {
    let mut figures: BTreeMap<String, Vec<Dot>> = BTreeMap::new();
    dots.for_each(|(name, dot)| figures.entry(name).or_default().push(dot));
    let mut figures: Vec<(String, Vec<Dot>)> =
        figures.into_iter().filter(|(_, runs)| runs.len() >= least_runs).collect();
    figures.sort_by_key(|(_, runs)| std::cmp::Reverse(runs.len()));
    html! {
        @if !figures.is_empty() {
            p.key { span { i.median {} "the median" } span { i.marked {} (marked) } span { i.spread {} "the middle 80% of nodes" } span { "A dot leads to its report." } }
            div.figures { @for (name, runs) in figures.iter().take(MOST_CHARTS) { (trend(name, runs)) } }
        }
    }
}
