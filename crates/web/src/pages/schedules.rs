//! Scheduled runs: their list, and the time for a new one.

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use railcheck_model::Schedule;
use railcheck_options::Form;
use railcheck_render::html::local_time;

use super::fields::hidden;
use super::layout::page;
use super::start::find;
use crate::console::{Console, Shared};
use crate::orders;
use crate::problem::{Problem, blocking};
use crate::schedules::{AT, DAYS};
use crate::values::Values;

const SECTION: &str = "Schedules";
const DAY_MENU: [(&str, &str); 10] = [
    ("", "Every day"),
    ("mon,tue,wed,thu,fri", "Monday to Friday"),
    ("sat,sun", "Saturday and Sunday"),
    ("mon", "Mondays"),
    ("tue", "Tuesdays"),
    ("wed", "Wednesdays"),
    ("thu", "Thursdays"),
    ("fri", "Fridays"),
    ("sat", "Saturdays"),
    ("sun", "Sundays"),
];

pub(super) async fn list(State(console): Shared) -> Result<Markup, Problem> {
    let draw = move || {
        let schedules = console.schedules()?;
        let content = html! {
            h1 { (SECTION) }
            p { "To add one, fill in a form and press “Schedule…”; for example a " a href="/start/diagnose" { "nightly diagnosis of idle nodes" } "." }
            @if schedules.is_empty() { p.card { "No run is scheduled." } }
            @else { div.card { table.stacked #schedules {
                thead { tr { @for title in ["Command", "When", "Next", "Last", ""] { th scope="col" { (title) } } } }
                tbody { @for schedule in &schedules { (row(&console, schedule)) } }
            } } }
        };
        Ok(page(SECTION, SECTION, content))
    };
    blocking(draw).await
}

fn row(console: &Console, schedule: &Schedule) -> Markup {
    let values = Values(schedule.fields.clone());
    let order = Form::find(&schedule.kind).map(|form| orders::read(&form, &values, &console.engine));
    let days = DAY_MENU.iter().find(|(days, _)| *days == schedule.days).map_or(&schedule.days[..], |(_, title)| title);
    html! { tr {
        td { @if let Some(order) = &order {
            code { (order.command_line) }
            @if let Err(problem) = &order.request { p.error { (problem.message) } }
        } }
        td { (days) " at " (schedule.at) }
        td { (local_time(schedule.next)) }
        td {
            @if let Some(run) = &schedule.last_run { a href={ "/runs/" (run) } { "Last run" } }
            @if let Some(problem) = &schedule.last_problem { p.error { "It did not start: " (problem) } }
        }
        td.operations { form method="post" action={ "/schedules/" (schedule.id) "/delete" } { button { "Remove" } } }
    } }
}

pub(super) async fn form(State(console): Shared, Path(id): Path<String>, query: RawQuery) -> Result<Markup, Problem> {
    let (form, values) = (find(&id)?, Values::of_query(query).with(AT, "02:00"));
    blocking(move || Ok(draw(&console, &form, values, None))).await
}

pub(super) async fn submit(State(console): Shared, Path(id): Path<String>, body: Bytes) -> Result<Response, Problem> {
    let (form, values) = (find(&id)?, Values::of_form(&body));
    let add = move || match console.add_schedule(&form, values.clone()) {
        Ok(_) => Ok(Redirect::to("/schedules").into_response()),
        Err(problem) => Ok((problem.status, draw(&console, &form, values, Some(problem))).into_response()),
    };
    blocking(add).await
}

pub(super) async fn delete(State(console): Shared, Path(id): Path<String>) -> Result<Redirect, Problem> {
    blocking(move || console.delete_schedule(&id)).await.map(|()| Redirect::to("/schedules"))
}

fn draw(console: &Console, form: &Form, mut values: Values, problem: Option<Problem>) -> Markup {
    let (at, days) = (values.take(AT), values.take(DAYS));
    let order = orders::read(form, &values, &console.engine);
    let zone = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Z").to_string();
    let content = html! {
        h1 { "Schedule a run" }
        form.card method="post" action={ "/schedules/new/" (form.id) } {
            (hidden(&values))
            pre.command #command { (order.command_line) }
            div.fields {
                div.field { label for=(AT) { "Time of day (" (zone) ")" } input id=(AT) name=(AT) value=(at) required; }
                div.field {
                    label for=(DAYS) { "Days" }
                    select id=(DAYS) name=(DAYS) { @for (value, title) in DAY_MENU { option value=(value) selected[value == days] { (title) } } }
                }
            }
            p.error #problem role="alert" { @if let Some(problem) = problem.or(order.request.err()) { (problem.message) } }
            p.muted { "It starts only while this console is up. Tests pass over busy nodes, and under Slurm only idle nodes are asked for." }
            p.buttons { button.primary { "Schedule" } a href=(orders::form_address(form, &values)) { "Back to the form" } }
        }
    };
    page(SECTION, "Schedule a run", content)
}
