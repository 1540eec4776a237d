//! One node: how it stands, what it is made of, and what has happened to it.

use std::collections::BTreeSet;

use axum::extract::{Path, RawQuery, State};
use axum::response::Redirect;
use maud::{Markup, html};
use railcheck_model::hostlist::short_name;
use railcheck_model::*;
use railcheck_options::flags::{CLUSTER, MODEL, NODES};
use railcheck_render::html::{self as parts, Dot, Setting, badge, local_time, show_like};

use super::choice::Chosen;
use super::cluster::{SECTION, rule_titles};
use super::fields::hidden;
use super::layout::page;
use super::links::{self, NodeLinks};
use super::{tiles, trends};
use crate::clusters::NodeView;
use crate::console::{Console, Shared};
use crate::problem::{Problem, blocking};
use crate::values::Values;

const MOST_RUNS: usize = 30;

pub(super) async fn find(query: RawQuery) -> Redirect {
    Redirect::to(&Values::of_query(query).given("name").map_or("/".to_owned(), |name| links::address(name, None)))
}

pub(super) async fn show(
    State(console): Shared,
    Path(name): Path<String>,
    Chosen(cluster): Chosen,
) -> Result<Markup, Problem> {
    let draw = move || match &hostlist::expand(&name).map_err(|error| Problem::not_found(error.to_string()))?[..] {
        [node] => Ok(draw(&console.node(node, cluster.as_deref())?)),
        nodes => draw_list(&console, nodes, console.cluster_of(&nodes[0], cluster.as_deref())),
    };
    blocking(draw).await
}

fn draw_list(console: &Console, nodes: &[String], cluster: Option<String>) -> Result<Markup, Problem> {
    let (cluster, title) = (cluster.as_deref(), counted(nodes.len(), "node"));
    let state = console.engine.cluster_state(cluster, nodes)?;
    Ok(page(
        SECTION,
        &title,
        html! { h1 { (title) } (tiles::draw(&state.nodes, cluster, console.engine.stale_after(cluster))) },
    ))
}

fn draw(view: &NodeView) -> Markup {
    let NodeView { cluster, state, record, .. } = view;
    let others = record.findings.iter().flat_map(|finding| finding.subject.node.iter().chain(&finding.subject.peer));
    let others = others.chain(&view.retest).map(|node| short_name(node)).filter(|node| *node != state.node);
    let links = NodeLinks { nodes: others.collect(), cluster: cluster.as_deref() };
    let content = html! {
        article.report {
            (headline(view))
            (parts::findings(&record.findings, Setting::Console))
            (checks(state))
            (figures(&state.node, &record.figures))
            @if !record.incidents.is_empty() {
                @let oldest_first: Vec<Incident> = record.incidents.iter().rev().cloned().collect();
                section #incidents { h2 { "Incidents" } (parts::incident_table(&oldest_first, true)) (super::cluster::who_closes()) }
            }
            (runs(&state.node, &record.runs))
            (hardware(record))
        }
    };
    page(SECTION, &state.node, links.add_to(content))
}

fn headline(NodeView { cluster, state, retest, .. }: &NodeView) -> Markup {
    html! {
        header.verdict.(tiles::verdict_name(state.verdict)) {
            h1 {
                @if state.verdict.is_some() { (badge(state.verdict)) " " } (state.node) ": "
                @if !state.rules.is_empty() { (rule_titles(&state.rules)) }
                @else if state.verdict.is_none() { "untested" }
                @else { "no fault in what was checked" }
            }
            @if state.exclude { p { strong { "Keep it out of jobs." } } }
            p.muted {
                @match cluster {
                    Some(name) => { "In " a href=(Values::default().with(CLUSTER.name, name).address("/")) { (name) } },
                    None => "In no configured cluster",
                }
                @if let Some(time) = state.time { " · " (local_time(time)) ", " (tiles::age(time)) }
                @if state.stale { " · " strong { "stale" } }
            }
            @if let (Some(cluster), [_, partners @ ..]) = (cluster, &retest[..]) {
                form #retest.buttons method="post" action="/start/diagnose" {
                    (hidden(&Values::default().with(CLUSTER.name, cluster).with(NODES.name, &retest.join(",")).with(MODEL.name, Model::FullMesh.name())))
                    button.primary { "Retest" }
                    span.muted { "All stages, with " (partners.join(", ")) }
                }
            }
        }
    }
}

fn checks(state: &NodeState) -> Markup {
    let mut standings: Vec<&Standing> = state.standings.iter().map(|standing| &**standing).collect();
    standings.sort_by_key(|one| (std::cmp::Reverse(one.result.verdict), &one.result.check));
    html! {
        @if !standings.is_empty() { section #checks {
            h2 { "Latest result of each check" }
            table.stacked { @for Standing { result, run, time } in standings { tr {
                td { (badge(Some(result.verdict))) }
                th scope="row" { (result.name()) }
                td { (rule_titles(&result.rules)) @if result.verdict == Verdict::Good && !result.rules.is_empty() { " (silenced)" } }
                td.age { a href={ "/runs/" (run) } { (tiles::age(*time)) } }
            } } }
        } }
    }
}

fn figures(node: &str, figures: &[OwnFigure]) -> Markup {
    let mut seen = BTreeSet::new();
    let row = |OwnFigure { value, all_nodes: all, time, .. }: &OwnFigure| {
        let show = |value: f64| show_like(all, value);
        let spread = all.spread.as_ref().map(|spread| format!("{} to {}", show(spread.p10), show(spread.p90)));
        let share = percent(value / all.value);
        vec![all.name.clone(), show(*value), show(all.value), share, spread.unwrap_or_default(), tiles::age(*time)]
    };
    let dots = figures.iter().rev().map(|figure| {
        let (link, marked) = (format!("/runs/{}", figure.run), Some((node, figure.value)));
        (figure.all_nodes.name.clone(), Dot { time: figure.time, link, headline: &figure.all_nodes, marked })
    });
    html! {
        @if !figures.is_empty() { section #figures {
            h2 { "Beside its peers" }
            (parts::table(
                &["Figure", node, "Median node", "Of the median", "Middle 80% of nodes", "Measured"],
                figures.iter().filter(|figure| seen.insert(&figure.all_nodes.name)).map(row),
            ))
            (trends::charts(dots, "this node", 2))
        } }
    }
}

fn runs(node: &str, runs: &[RunSummary]) -> Markup {
    html! {
        section #runs {
            h2 { "Its runs" }
            @if runs.is_empty() { p.muted { "No stored run had it." } }
            @else {
                table.stacked { @for (run, own) in runs.iter().take(MOST_RUNS).filter_map(|run| Some((run, run.node.as_ref()?))) { tr {
                    td { (badge(Some(own.verdict))) }
                    td { a href={ "/runs/" (run.id) } { (run.command) } }
                    td { (rule_titles(&own.rules)) }
                    td.muted.age { (local_time(run.started)) }
                } } }
                p { a href=(Values::default().with("search", node).address("/history")) { "All of them, in the history" } }
            }
        }
    }
}

fn read_by(facts: &Dated<NodeFacts>) -> Markup {
    html! { p.muted { "Read " a href={ "/runs/" (facts.run) } { (local_time(facts.time)) } "." } }
}

fn hardware(record: &NodeRecord) -> Markup {
    let Some(latest) = &record.facts else {
        return html! { h2 { "Hardware" } p.muted { "No check or diagnosis has read it yet." } };
    };
    let diagnosed = record.diagnosed.as_ref().unwrap_or(latest);
    let link = |link: &NodeLink| {
        let rail =
            diagnosed.content.links.iter().find(|other| other.device == link.device).and_then(|own| own.rail.clone());
        let [mtu, role] = [link.mtu.map(|mtu| mtu.to_string()), link.role.map(|role| role.to_string())];
        let always = [&link.device, &link.network, &link.state].map(String::clone);
        [&always[..], &[link.rate.clone(), mtu, role, rail].map(Option::unwrap_or_default)].concat()
    };
    let NodeFacts { links, tree, versions, .. } = &latest.content;
    html! {
        section #rails {
            h2 { "Ports and rails" }
            (parts::table(&["Device", "Network", "State", "Rate", "MTU", "Role", "Rail"], links.iter().map(link)))
            (read_by(latest))
        }
        @if let Some(tree) = tree { (parts::tree(tree)) }
        (parts::inventory(&diagnosed.content.inventory))
        (read_by(diagnosed))
        details.all {
            summary { "Versions and settings" }
            (parts::table(&["Name", "Value"], versions.iter().map(|(name, value)| vec![name.clone(), value.clone()])))
        }
    }
}
