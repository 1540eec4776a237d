//! One run: its progress while it lasts, and then its report.

use axum::extract::{Path, State};
use axum::response::Redirect;
use maud::{Markup, html};
use railcheck_model::{ClusterCommand, Request, Seconds};
use railcheck_render::html::Setting;

use super::explain;
use super::layout::{page, to_run};
use crate::console::Shared;
use crate::problem::{Problem, blocking};
use crate::queue::{self, Status};

const DOWNLOADS: [(&str, &str); 5] =
    [("html", "HTML"), ("markdown", "Markdown"), ("csv", "CSV"), ("junit", "JUnit"), ("json", "JSON")];

pub(super) fn state_name(status: &Status) -> &'static str {
    match status.state {
        queue::State::Waiting => "Waiting",
        queue::State::Running => "Running",
        queue::State::Failed => "Failed",
        queue::State::Done => "Done",
    }
}

pub(super) fn rerun_button(id: &str) -> Markup {
    html! { form method="post" action={ "/runs/" (id) "/rerun" } { button { "Run again" } } }
}

pub(super) async fn show(State(console): Shared, Path(id): Path<String>) -> Result<Markup, Problem> {
    if let Some(status) = console.queue.status(&id) {
        return Ok(progress(&status));
    }
    let draw = move || {
        let report = console.report(&id)?;
        let mut pastes =
            if let Request::Explain(explain) = console.stored_request(&id)? { explain.pastes } else { Vec::new() };
        pastes.retain(|paste| paste.binary.is_empty());
        let body = railcheck_render::html::body(
            &report,
            if pastes.is_empty() { Setting::Console } else { Setting::BesideSource },
        );
        let content = html! {
            div.bar {
                @if report.command == ClusterCommand::Watch.to_string() { span {} } @else { (rerun_button(&report.id)) }
                nav aria-label="Downloads" {
                    span.muted { "Save as" }
                    @for (format, name) in DOWNLOADS { a download href={ "/api/v1/runs/" (report.id) "?format=" (format) } { (name) } }
                }
            }
            @if pastes.is_empty() { (body) }
            @else { div.beside { (body) aside { @for paste in &pastes { (explain::source(&report, paste)) } } } }
        };
        Ok(page("History", &format!("{}: {}", report.judgement.verdict, report.command), content))
    };
    blocking(draw).await
}

fn progress(status: &Status) -> Markup {
    let is_live = status.state != queue::State::Failed;
    let current = status.categories.iter().position(|category| Some(*category) == status.category);
    let elapsed = Seconds(jiff::Timestamp::now().duration_since(status.started).as_secs_f64().round());
    let content = html! {
        h1 { "railcheck " (status.command) " on " (status.target) }
        section.card data-watch[is_live] {
            div #progress data-live {
                p { strong { (state_name(status)) } @if is_live && elapsed.0 > 0.0 { span.muted { " for " (elapsed) } } }
                ol.steps { @for (place, category) in status.categories.iter().enumerate() {
                    li.past[current > Some(place)] aria-current=[(current == Some(place)).then_some("step")] { (category) }
                } }
            }
            p #stage.error[!is_live] data-live role="status" { (status.message) }
            @if is_live {
                noscript { meta http-equiv="refresh" content="2"; }
                progress aria-label="Running" {}
                form method="post" action={ "/runs/" (status.id) "/cancel" } { button { "Cancel" } }
                p.muted { "The run continues if you close this page. Cancelling keeps the results so far." }
            }
        }
    };
    page("History", state_name(status), content)
}

pub(super) async fn cancel(console: Shared, Path(id): Path<String>) -> Result<Redirect, Problem> {
    console.queue.cancel(&id);
    blocking(move || console.status(&id)).await.map(to_run)
}

pub(super) async fn rerun(State(console): Shared, Path(id): Path<String>) -> Result<Redirect, Problem> {
    blocking(move || console.rerun(&id)).await.map(to_run)
}
