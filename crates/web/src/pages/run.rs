//! One run: its progress while it lasts, and then its report or why it failed.

use axum::extract::{Path, State};
use axum::response::Redirect;
use maud::{Markup, html};
use railcheck_model::{ClusterCommand, Request, RunSummary, Seconds, hostlist};
use railcheck_render::html::{Setting, local_time};
use railcheck_render::printable;
use railcheck_store::Filter;

use super::history::TICKED;
use super::layout::{page, to_run};
use super::links::NodeLinks;
use super::{explain, source};
use crate::console::{Console, Shared};
use crate::permit;
use crate::problem::{Problem, blocking};
use crate::queue::{self, Status};

const DOWNLOADS: [(&str, &str); 5] =
    [("html", "HTML"), ("markdown", "Markdown"), ("csv", "CSV"), ("junit", "JUnit"), ("json", "JSON")];
/// Runs of the same command, to compare with.
const MOST_OFFERED: u32 = 20;

pub(super) fn state_name(status: &Status) -> &'static str {
    match status.state {
        queue::State::Waiting => "Waiting",
        queue::State::Running => "Running",
        queue::State::Failed => "Failed",
        queue::State::Done => "Done",
    }
}

fn button(id: &str, action: &str, label: &str) -> Markup {
    html! { form method="post" action={ "/runs/" (id) "/" (action) } { button { (label) } } }
}

pub(super) fn rerun_button(id: &str) -> Markup {
    button(id, "rerun", "Run again")
}

pub(super) async fn show(State(console): Shared, Path(name): Path<String>) -> Result<Markup, Problem> {
    let draw = move || {
        let status = console.status(&name)?;
        if status.is_active() {
            return Ok(progress(&console, &status));
        }
        match console.summary(&status.id) {
            Ok(run) if run.failure.is_none() => report(&console, &run, &status),
            run => Ok(failure(&console, &status, run.ok())),
        }
    };
    blocking(draw).await
}

fn report(console: &Console, run: &RunSummary, status: &Status) -> Result<Markup, Problem> {
    let (report, request) = (console.report(&run.id)?, console.stored_request(&run.id)?);
    let pastes = if let Request::Explain(explain) = &request { &explain.pastes[..] } else { &[] };
    let texts: Vec<_> = pastes.iter().filter(|paste| paste.binary.is_empty()).collect();
    let nodes = console.engine.with_history(|history| history.nodes_of_run(&run.id))?;
    let links = NodeLinks {
        nodes: nodes.iter().map(|node| hostlist::short_name(node)).collect(),
        cluster: run.cluster.as_deref(),
    };
    let setting = if texts.is_empty() { Setting::Console } else { Setting::BesideSource };
    let body = links.add_to(railcheck_render::html::body(&report, setting));
    let content = html! {
        div.bar {
            div.buttons { (operations(console, run, &request)) (compare_with(console, run)?) }
            nav aria-label="Downloads" {
                span.muted { "Save as" }
                @for (format, name) in DOWNLOADS { a download href={ "/api/v1/runs/" (report.id) "?format=" (format) } { (name) } }
            }
        }
        @if status.state == queue::State::Failed { p.error role="alert" { "It could not go on: " (printable(&status.message)) } }
        @if let Request::Compare(compare) = &request {
            p.buttons #compared { @for (role, name) in [("Reference", &compare.reference), ("Compared with it", &compare.subject)] {
                @if let Ok(side) = console.summary(&name.to_string_lossy()) {
                    span { (role) ": " a href={ "/runs/" (side.id) } { (side.command) ", " (local_time(side.started)) } }
                }
            } }
        }
        @if !pastes.is_empty() { (explain::hardware_form(console, run)) }
        @if texts.is_empty() { (body) }
        @else { div.beside { (body) aside { @for paste in texts { (source::draw(&report.judgement, paste)) } } } }
    };
    Ok(page("History", &format!("{}: {}", report.judgement.verdict, report.command), content))
}

/// Only what will work is offered.
fn operations(console: &Console, run: &RunSummary, request: &Request) -> Markup {
    let can_be_resumed = run.interrupted
        && matches!(request, Request::Cluster(cluster) if matches!(cluster.command, ClusterCommand::Diagnose | ClusterCommand::Test(_)));
    html! {
        @if permit::repeat(request.clone(), &console.engine).is_ok() {
            (rerun_button(&run.id))
            @if can_be_resumed { (button(&run.id, "resume", "Resume")) }
        }
        @if let Some(form) = run.form.as_ref().filter(|_| !matches!(request, Request::Explain(_))) {
            a #change href=(form) { "Change the settings" }
        }
    }
}

fn compare_with(console: &Console, run: &RunSummary) -> Result<Markup, Problem> {
    if run.command == "compare" {
        return Ok(html! {});
    }
    let filter = Filter { commands: &[&run.command], cluster: run.cluster.as_deref(), ..Filter::default() };
    let (mut others, _) = console.engine.with_history(|history| history.search(&filter, 0, MOST_OFFERED))?;
    others.retain(|other| other.id != run.id && other.failure.is_none() && !other.interrupted);
    let earlier = others.iter().find(|other| other.started < run.started).map(|other| &other.id);
    let time = |other: &RunSummary| {
        other.started.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R %Z").to_string()
    };
    Ok(html! {
        form.buttons #compare method="post" action="/compare" {
            input type="hidden" name=(TICKED) value=(run.id);
            button { "Compare with" }
            select name=(TICKED) aria-label="The run to compare with" {
                @for other in &others { option value=(other.id) selected[earlier == Some(&other.id)] { (time(other)) ", " (other.verdict) ", " (other.id) } }
                option value="" { "a run from the history…" }
            }
        }
    })
}

fn title(status: &Status) -> Markup {
    html! {
        h1 { "railcheck " (status.command) " on " (printable(&status.target)) }
        p.muted { @if let Some(cluster) = &status.cluster { "Cluster " (cluster) " · " } (local_time(status.started)) " · run " (status.id) }
    }
}

/// Without `run`, it could not even be stored.
fn failure(console: &Console, status: &Status, run: Option<RunSummary>) -> Markup {
    let stored = run.and_then(|run| Some((console.stored_request(&run.id).ok()?, run)));
    let content = html! {
        (title(status))
        section.card {
            p { strong { (state_name(status)) } }
            p.error #stage role="alert" { (printable(&status.message)) }
            @if let Some((request, run)) = stored { div.buttons { (operations(console, &run, &request)) } }
        }
    };
    page("History", state_name(status), content)
}

fn progress(console: &Console, status: &Status) -> Markup {
    let current = status.categories.iter().position(|category| Some(*category) == status.category);
    let elapsed = Seconds(jiff::Timestamp::now().duration_since(status.started).as_secs_f64().round());
    let content = html! {
        (title(status))
        // "last" may name another run by the next fetch.
        section.card data-watch={ "/runs/" (status.id) } {
            div #progress data-live {
                p { strong { (state_name(status)) } @if elapsed.0 > 0.0 { span.muted { " for " (elapsed) } } }
                ol.steps { @for (place, category) in status.categories.iter().enumerate() {
                    li.past[current > Some(place)] aria-current=[(current == Some(place)).then_some("step")] { (category) }
                } }
            }
            p #stage data-live role="status" { (status.message) }
            noscript { meta http-equiv="refresh" content="2"; }
            progress aria-label="Running" {}
            @if console.queue.status(&status.id).is_some() {
                (button(&status.id, "cancel", "Cancel"))
                p.muted { "The run continues if you close this page. Cancelling keeps the results so far." }
            }
        }
    };
    page("History", state_name(status), content)
}

pub(super) async fn cancel(State(console): Shared, Path(name): Path<String>) -> Result<Redirect, Problem> {
    blocking(move || console.cancel(&name)).await.map(to_run)
}

pub(super) async fn rerun(State(console): Shared, Path(name): Path<String>) -> Result<Redirect, Problem> {
    blocking(move || console.repeats.once(("rerun", &name), || console.rerun(&name))).await.map(to_run)
}

pub(super) async fn resume(State(console): Shared, Path(name): Path<String>) -> Result<Redirect, Problem> {
    blocking(move || console.repeats.once(("resume", &name), || console.resume(&name))).await.map(to_run)
}
