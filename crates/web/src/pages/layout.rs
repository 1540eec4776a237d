//! What all pages have in common.

use axum::response::Redirect;
use maud::{DOCTYPE, Markup, html};

use crate::console::Console;
use crate::problem::Problem;
use crate::queue::Status;
use crate::values::Values;

const MENU: [(&str, &str); 7] = [
    ("Cluster", "/"),
    ("Diagnostics", "/start/diagnose"),
    ("Network tests", "/start/bandwidth"),
    ("Explain", "/explain"),
    ("Incidents", "/incidents"),
    ("History", "/history"),
    ("Schedules", "/schedules"),
];

/// `section` is the menu's entry that the page belongs to.
pub(super) fn page(section: &str, title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · railcheck" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/console.css";
                script type="module" src="/console.js" {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                nav.menu aria-label="Main" {
                    strong { "railcheck" }
                    @for (name, address) in MENU { a href=(address) aria-current=[(name == section).then_some("page")] { (name) } }
                }
                main #content { (content) }
            }
        }
    }
}

/// Each is a title, an address, and whether it is this page.
pub(super) fn tabs<'a>(tabs: impl Iterator<Item = (&'a str, String, bool)>) -> Markup {
    html! { nav.tabs { @for (title, address, is_open) in tabs { a href=(address) aria-current=[is_open.then_some("page")] { (title) } } } }
}

/// Links to this page for each cluster, if there is a choice.
pub(super) fn cluster_tabs(console: &Console, path: &str, chosen: Option<&str>) -> Markup {
    let clusters = &console.engine.config.clusters;
    let tab = |name| (name, Values::default().with("cluster", name).address(path), Some(name) == chosen);
    html! { @if clusters.len() > usize::from(chosen.is_some()) { (tabs(clusters.keys().map(String::as_str).map(tab))) } }
}

pub(super) fn how_to_add_a_cluster(console: &Console) -> Markup {
    html! {
        @if console.engine.config.clusters.is_empty() { section.card.hint {
            p {
                "The console reaches only the nodes of configured clusters, and there is none yet. Add one to "
                code { (console.engine.home.config_file.display()) } " and restart the console:"
            }
            pre.command { "[cluster.training]\nnodes = \"gpu[01-16]\"" }
        } }
    }
}

pub(super) fn to_run(status: Status) -> Redirect {
    Redirect::to(&format!("/runs/{}", status.id))
}

pub(crate) fn problem(problem: &Problem) -> Markup {
    let title = problem.status.canonical_reason().unwrap_or("Error");
    page(
        "",
        title,
        html! { h1 { (title) } p role="alert" { (problem.message) } p { a href="/history" { "Go to the history" } } },
    )
}
