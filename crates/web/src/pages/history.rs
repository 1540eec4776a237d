//! The stored runs: a list to search, and two of them compared.

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::response::Redirect;
use maud::{Markup, html};
use railcheck_model::{Verdict, counted};
use railcheck_render::html::{badge, local_time};
use railcheck_render::printable;
use railcheck_store::RunSummary;

use super::fields::hidden;
use super::layout::{page, tabs, to_run};
use super::run;
use crate::console::{Console, Shared};
use crate::listing::{Listing, TYPES};
use crate::permit;
use crate::problem::{Problem, blocking};
use crate::queue::State::Done;
use crate::values::Values;

/// The name of the ticks. In the address it keeps them from page to page.
pub(super) const TICKED: &str = "run";
const MOST_TICKED: usize = 50;
const LONGEST_TARGET: usize = 80;

fn ticked(values: &Values) -> Vec<&str> {
    values.get(TICKED).split(',').filter(|id| !id.is_empty()).take(MOST_TICKED).collect()
}

/// This page's address with one value changed, from its first page.
fn address(query: &Values, name: &str, value: &str) -> String {
    let mut query = query.clone();
    query.take("page");
    query.with(name, value).address("/history")
}

pub(super) fn heading(query: &Values, is_trends: bool) -> Markup {
    let types =
        TYPES.iter().map(|tab| (tab.title, address(query, "type", tab.id), !is_trends && tab.id == query.get("type")));
    html! { h1 { "History" } (tabs(types.chain([("Over time", "/trends".to_owned(), is_trends)]))) }
}

fn choice<'a>(name: &str, label: &str, choices: impl Iterator<Item = &'a str>, query: &Values) -> Markup {
    html! {
        div.field {
            label for=(name) { (label) }
            select id=(name) name=(name) {
                option value="" { "Any" }
                @for choice in choices { option selected[choice == query.get(name)] { (choice) } }
            }
        }
    }
}

pub(super) async fn list(State(console): Shared, query: RawQuery) -> Result<Markup, Problem> {
    let query = Values::of_query(query);
    let draw = move || {
        let listing = console.list(&query);
        let content = html! {
            (heading(&query, false))
            (filters(&console, &query))
            (elsewhere(&console, &query, listing.as_ref().map_or(&[], |listing| &listing.runs)))
            @match &listing {
                Err(problem) => p.error role="alert" { (problem.message) },
                Ok(listing) if listing.runs.is_empty() && query.0.is_empty() => p.card {
                    "No runs yet. " a href="/start/diagnose" { "Start a diagnosis" } ", or " a href="/explain" { "explain some output" } "."
                },
                Ok(listing) if listing.runs.is_empty() => p.card { "No run matches. " a href="/history" { "Show all" } "." },
                Ok(listing) => (table(&console, &query, listing)),
            }
        };
        Ok(page("History", "History", content))
    };
    blocking(draw).await
}

fn filters(console: &Console, query: &Values) -> Markup {
    html! {
        form.filters action="/history" {
            @for name in ["type", TICKED] { input type="hidden" name=(name) value=(query.get(name)); }
            div.field.grow {
                label for="search" { "Nodes, rules, devices, ID or text" }
                input #search type="search" name="search" value=(query.get("search")) placeholder="gpu07 mlx5_3";
            }
            (choice("cluster", "Cluster", console.engine.config.clusters.keys().map(String::as_str), query))
            (choice("verdict", "Verdict", Verdict::NAMES.iter().copied(), query))
            @for (name, label) in [("since", "From"), ("until", "To")] {
                div.field { label for=(name) { (label) } input id=(name) type="date" name=(name) value=(query.get(name)); }
            }
            button { "Filter" }
        }
    }
}

fn tick(id: &str, is_ticked: bool) -> Markup {
    html! { input type="checkbox" form="compare" name=(TICKED) value=(id) aria-label={ "Compare " (id) } checked[is_ticked]; }
}

/// What is still to be ticked, and the ticked runs that this page does not list.
fn elsewhere(console: &Console, query: &Values, listed: &[RunSummary]) -> Markup {
    let ticked = ticked(query);
    let others = ticked.iter().filter(|id| listed.iter().all(|run| run.id != **id));
    html! {
        @if !ticked.is_empty() { div.card #ticked role="status" {
            p { @if ticked.len() == 1 { "Tick the run to compare it with, on any page." } @else { "A comparison takes two ticked runs." } }
            @for run in others.filter_map(|id| console.summary(id).ok()) {
                label.tick { (tick(&run.id, true)) code { (run.id) } (run.command) ", " (local_time(run.started)) }
            }
        } }
    }
}

fn table(console: &Console, query: &Values, listing: &Listing) -> Markup {
    let (ticked, mut place) = (ticked(query), query.clone());
    place.take(TICKED);
    html! {
        div.card { table.runs.stacked {
            thead { tr { @for title in ["", "Verdict", "Type", "Cluster", "Time", "Report ID", "Operations"] { th scope="col" { (title) } } } }
            tbody { @for run in &listing.runs { (row(console, run, ticked.contains(&run.id.as_str()))) } }
        } }
        div.bar {
            form #compare method="post" action="/compare" autocomplete="off" { (hidden(&place)) button { "Compare the two selected runs" } }
            nav aria-label="Pages" {
                @if listing.page > 1 { a rel="prev" href=(address(query, "page", &(listing.page - 1).to_string())) { "Newer" } }
                span.muted { "Page " (listing.page) " of " (listing.pages) ", " (counted(listing.total as usize, "run")) }
                @if listing.page < listing.pages { a rel="next" href=(address(query, "page", &(listing.page + 1).to_string())) { "Older" } }
            }
        }
    }
}

fn row(console: &Console, run: &RunSummary, is_ticked: bool) -> Markup {
    let status = console.queue.status(&run.id).filter(|status| status.is_active());
    let status = status.unwrap_or_else(|| console.status_of(run.clone()));
    // Judging a paste again gives the same, and its request may be large.
    let can_repeat = || {
        !["explain", "compare"].contains(&run.command.as_str())
            && console.stored_request(&run.id).is_ok_and(|request| permit::repeat(request, &console.engine).is_ok())
    };
    html! {
        tr {
            td { @if status.state == Done { (tick(&run.id, is_ticked)) } }
            td.outcome {
                @if status.state == Done { (badge(Some(run.verdict))) @if run.interrupted { " interrupted" } }
                @else { strong { (run::state_name(&status)) } }
                @if !status.is_active() { br; small.muted { (format!("{:.200}", printable(&status.message))) } }
            }
            td { (run.command) @if let Some(settings) = &run.settings { br; small.muted { (settings) } } }
            td { @if let Some(cluster) = &run.cluster { (cluster) br; } small.muted { (format!("{:.LONGEST_TARGET$}", printable(&run.target))) } }
            td { (local_time(run.started)) }
            td { code { (run.id) } }
            td.operations {
                a href={ "/runs/" (run.id) } { @if status.is_active() { "Progress" } @else { "View report" } }
                @if !status.is_active() && can_repeat() { (run::rerun_button(&run.id)) }
            }
        }
    }
}

/// The older one is the reference. With more or fewer than two, the history asks for the right number.
pub(super) async fn compare(State(console): Shared, body: Bytes) -> Result<Redirect, Problem> {
    let values = Values::of_form(&body);
    let compare = move || {
        let [first, second] = ticked(&values)[..] else { return Ok(Redirect::to(&values.address("/history"))) };
        let mut runs = [console.summary(first)?, console.summary(second)?];
        runs.sort_by_key(|run| run.started);
        console.repeats.once(&values, || console.compare(&runs[0].id, &runs[1].id)).map(to_run)
    };
    blocking(compare).await
}
