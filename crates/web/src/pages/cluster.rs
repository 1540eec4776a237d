//! A cluster's front page: how it is now, and what has changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::extract::State;
use jiff::Timestamp;
use maud::{Markup, html};
use railcheck_model::*;
use railcheck_render::html::{badge, incident_table};

use super::choice::Chosen;
use super::layout::{cluster_tabs, how_to_add_a_cluster, page};
use super::links;
use super::tiles::{self, age, verdict_name};
use crate::console::Shared;
use crate::problem::{Problem, blocking};

pub(super) const SECTION: &str = "Cluster";
const MOST_ROWS: usize = 12;
/// A longer host list is cut short.
const LONGEST_LIST: usize = 90;

pub(super) async fn show(State(console): Shared, Chosen(cluster): Chosen) -> Result<Markup, Problem> {
    let draw = move || {
        let cluster = cluster.as_deref();
        let state = console.cluster_state(cluster)?;
        let name = cluster.unwrap_or("This machine");
        let open: Vec<Incident> = state.incidents.iter().filter(|incident| incident.end.is_none()).cloned().collect();
        let details = html! { div.figures { (changes(&state, cluster)) (coverage(&state)) } };
        let content = html! {
            (cluster_tabs(&console, "/", cluster))
            (headline(name, &state))
            (faults(&state, cluster))
            @if !open.is_empty() { section #open { h2 { "Open incidents" } (incident_table(&open, true)) (who_closes()) } }
            @if state.nodes.len() > tiles::MOST_NAMED { (details) }
            div.bar.heading {
                h2 { "Nodes" }
                form.filters action="/nodes" { input name="name" aria-label="Go to a node" placeholder="Node or host list" required; button { "Go" } }
            }
            (tiles::draw(&state.nodes, cluster, console.engine.stale_after(cluster)))
            @if state.nodes.len() <= tiles::MOST_NAMED { (details) }
            (how_to_add_a_cluster(&console))
        };
        Ok(page(SECTION, name, content))
    };
    blocking(draw).await
}

pub(super) fn who_closes() -> Markup {
    html! { p.muted { "Only a running " code { "railcheck watch" } " closes an incident." } }
}

fn headline(name: &str, state: &ClusterState) -> Markup {
    let count = |is_counted: &dyn Fn(&NodeState) -> bool| state.nodes.iter().filter(|node| is_counted(node)).count();
    let is_good = |node: &NodeState| node.verdict == Some(Verdict::Good);
    let mut parts: Vec<(usize, &str)> = [Some(Verdict::Bad), Some(Verdict::Fair), Some(Verdict::Unknown), None]
        .map(|verdict| (count(&|node| node.verdict == verdict), verdict_name(verdict)))
        .into();
    parts.push((count(&|node| is_good(node) && node.stale), "good but stale"));
    parts.push((count(&|node| is_good(node) && !node.stale), "good"));
    let parts: Vec<String> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    // Good is earned: an old verdict, or none, is not good.
    let of_node =
        |node: &NodeState| node.verdict.filter(|_| !(is_good(node) && node.stale)).unwrap_or(Verdict::Unknown);
    let of_switches = state.incidents.iter().filter(|incident| incident.end.is_none() && incident.nodes.is_empty());
    let verdict = state.nodes.iter().map(of_node).chain(of_switches.map(|incident| incident.verdict)).max();
    let verdict = verdict.unwrap_or(Verdict::Unknown);
    let excluded = hostlist::fold(state.nodes.iter().filter(|node| node.exclude).map(|node| &node.node));
    html! {
        header.verdict.(verdict.name()) {
            h1 { (badge(Some(verdict))) " " (name) ": " @if parts.is_empty() { "the configuration lists no nodes" } (parts.join(", ")) }
            @if !excluded.is_empty() {
                p #exclude { strong { "Keep out of jobs: " } code { "--exclude=" (railcheck_rules::shell_word(&excluded)) } }
            }
            p { a href="/start/diagnose" { "Diagnose" } " · " a href="/trends" { "Over time" } " · " a href="/schedules" { "Schedules" } }
        }
    }
}

fn node_list(nodes: &[&NodeState], cluster: Option<&str>) -> Markup {
    let list = hostlist::fold(nodes.iter().map(|node| &node.node));
    let cut = if list.len() > LONGEST_LIST { "…" } else { "" };
    html! {
        a href=(links::address(&list, cluster)) { (format!("{list:.LONGEST_LIST$}{cut}")) }
        @if nodes.len() > 1 { " " span.muted { "(" (nodes.len()) ")" } }
    }
}

pub(super) fn rule_titles<'a>(rules: impl IntoIterator<Item = &'a String>) -> String {
    let title = |id: &String| railcheck_rules::find(id).map_or(id.clone(), |rule| format!("{} [{id}]", rule.title));
    rules.into_iter().map(title).collect::<Vec<String>>().join("; ")
}

fn faults(state: &ClusterState, cluster: Option<&str>) -> Markup {
    let mut groups: BTreeMap<_, Vec<&NodeState>> = BTreeMap::new();
    for node in state.nodes.iter().filter(|node| !node.rules.is_empty()) {
        groups.entry((Reverse((node.exclude, node.verdict)), &node.rules)).or_default().push(node);
    }
    html! {
        @if !groups.is_empty() { section #faults {
            h2 { "Findings that stand" }
            table.stacked { @for ((Reverse((exclude, verdict)), rules), nodes) in groups.iter().take(MOST_ROWS) { tr {
                td { (badge(*verdict)) }
                td.names { (node_list(nodes, cluster)) }
                td { (rule_titles(*rules)) @if *exclude { " " strong { "Keep out." } } }
                td.muted.age { @if let Some(time) = nodes.iter().filter_map(|node| node.time).max() { (age(time)) } }
            } } }
            @if groups.len() > MOST_ROWS { p.muted { (counted(groups.len() - MOST_ROWS, "more group")) " of nodes; the tiles have all." } }
        } }
    }
}

fn changes(state: &ClusterState, cluster: Option<&str>) -> Markup {
    let mut groups: BTreeMap<_, Vec<&NodeState>> = BTreeMap::new();
    for node in state.nodes.iter().filter(|node| node.verdict != node.yesterday) {
        groups.entry(Reverse((node.verdict, node.yesterday))).or_default().push(node);
    }
    let closed = state.incidents.iter().filter(|incident| incident.end.is_some()).count();
    html! {
        section #changes {
            h2 { "Since yesterday at this time" }
            @if groups.is_empty() { p.muted { "No node's verdict has changed." } }
            ul.remarks {
                @for (Reverse((now, before)), nodes) in &groups {
                    li { (node_list(nodes, cluster)) ": " (verdict_name(*before)) " → " @if now.is_some() { (badge(*now)) } @else { "untested" } }
                }
                @if closed > 0 { li { a href="/incidents" { (counted(closed, "incident")) } " closed" } }
            }
        }
    }
}

/// A good tile says only that the checks which ran have passed.
fn coverage(state: &ClusterState) -> Markup {
    let mut checks: BTreeMap<&str, (usize, Timestamp)> = BTreeMap::new();
    for node in &state.nodes {
        // A check's parts count once, with the newest.
        for (check, time) in
            node.standings.iter().rev().map(|one| (one.result.check.as_str(), one.time)).collect::<BTreeMap<_, _>>()
        {
            let (count, oldest) = checks.entry(check).or_insert((0, time));
            (*count, *oldest) = (*count + 1, time.min(*oldest));
        }
    }
    checks.remove(CheckResult::LAST_RUN);
    let lacks_bandwidth = !checks.keys().any(|check| check.ends_with(Category::Bandwidth.name()));
    html! {
        section #coverage {
            h2 { "What has been checked" }
            @if !checks.is_empty() { table {
                thead { tr { @for title in ["Check", "Nodes", "Oldest result"] { th scope="col" { (title) } } } }
                tbody { @for (check, (count, oldest)) in &checks {
                    tr { td { (check) } td { (count) " of " (state.nodes.len()) } td { (age(*oldest)) } }
                } }
            } }
            @if lacks_bandwidth { p.muted { "No bandwidth has been graded. " a href="/start/bandwidth" { "Test it" } "." } }
        }
    }
}
