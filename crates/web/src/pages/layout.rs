//! What all pages have in common.

use axum::response::Redirect;
use maud::{DOCTYPE, Markup, html};

use crate::problem::Problem;
use crate::queue::Status;

const MENU: [(&str, &str); 5] = [
    ("Diagnostics", "/"),
    ("Network tests", "/start/bandwidth"),
    ("Explain", "/explain"),
    ("Incidents", "/incidents"),
    ("History", "/history"),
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
pub(super) fn tabs(tabs: impl Iterator<Item = (&'static str, String, bool)>) -> Markup {
    html! { nav.tabs { @for (title, address, is_open) in tabs { a href=(address) aria-current=[is_open.then_some("page")] { (title) } } } }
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
