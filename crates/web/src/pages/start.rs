//! The forms that start a diagnosis or a test.

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use railcheck_options::Form;
use railcheck_options::flags::CLUSTER;

use super::choice::Chosen;
use super::fields::Fields;
use super::layout::{page, tabs, to_run};
use crate::console::{Console, Shared};
use crate::orders::{self, Order};
use crate::problem::{Problem, blocking};
use crate::values::Values;

pub(super) fn find(id: &str) -> Result<Form, Problem> {
    Form::find(id).ok_or_else(|| Problem::not_found("there is no such form"))
}

pub(super) async fn form(
    State(console): Shared,
    Path(id): Path<String>,
    Chosen(cluster): Chosen,
    query: RawQuery,
) -> Result<Markup, Problem> {
    let form = find(&id)?;
    // A field that the user has emptied is in the address all the same.
    let is_named = |name: &str| {
        form_urlencoded::parse(query.0.as_deref().unwrap_or_default().as_bytes()).any(|(own, _)| own == name)
    };
    let suggested =
        form.suggested.filter(|(flag, _)| !is_named(flag.name)).map(|(flag, value)| (flag, value.to_owned()));
    let cluster = cluster.filter(|_| form.has(&CLUSTER)).map(|name| (&CLUSTER, name));
    let values = suggested
        .into_iter()
        .chain(cluster)
        .fold(Values::of_query(query), |all, (flag, value)| all.with(flag.name, &value));
    blocking(move || Ok(draw(&console, &form, &values, &orders::read(&form, &values, &console.engine)))).await
}

pub(super) async fn submit(State(console): Shared, Path(id): Path<String>, body: Bytes) -> Result<Response, Problem> {
    let form = find(&id)?;
    let values = Values::of_form(&body);
    let start = move || match console.repeats.once((form.id, &values), || console.start(&form, &values)) {
        Ok(status) => Ok(to_run(status).into_response()),
        Err(problem) => {
            let status = problem.status;
            let order = Order { request: Err(problem), ..orders::read(&form, &values, &console.engine) };
            Ok((status, draw(&console, &form, &values, &order)).into_response())
        }
    };
    blocking(start).await
}

/// The script fetches the page again as the form changes, and takes from it the parts that are marked `data-live`.
fn draw(console: &Console, form: &Form, values: &Values, order: &Order) -> Markup {
    let section = if form.is_test() { "Network tests" } else { "Diagnostics" };
    let heading = if form.is_test() { "Network tests" } else { "Self-service diagnostics" };
    let fields = Fields { console, all: form.fields().collect(), values, problem: order.request.as_ref().err() };
    let siblings = Form::all().filter(|other| other.is_test() == form.is_test());
    let content = html! {
        h1 { (heading) }
        (tabs(siblings.map(|other| (other.title, format!("/start/{}", other.id), other.id == form.id))))
        // A browser that goes back would restore the values, but not which fields they show.
        form.card method="post" action={ "/start/" (form.id) } autocomplete="off" data-preview {
            p { (form.about) "." }
            (fields.draw())
            p.error #problem data-live role="alert" { @if let Some(message) = fields.general_problem() { (message) } }
            p.muted { "Equivalent command:" }
            pre.command #command data-live { (order.command_line) }
            p.buttons {
                button.primary { "Start" }
                button #schedule formmethod="get" formaction={ "/schedules/new/" (form.id) } { "Schedule…" }
                noscript { button formmethod="get" { "Update the form" } }
            }
        }
        (super::layout::how_to_add_a_cluster(console))
    };
    page(section, form.title, content)
}
