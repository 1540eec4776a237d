//! The JSON API. Programs depend on it: add to it, but change nothing that was released.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use railcheck_model::{Incident, Paste, hostlist};
use railcheck_options::Form;
use railcheck_options::flags::LINK;
use serde_json::{Map, Value, json};

use crate::console::{Console, Shared};
use crate::orders;
use crate::problem::{Problem, blocking};
use crate::queue::{self, Status};
use crate::values::Values;

pub(crate) fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/openapi.json", get(async || Json(crate::openapi::document())))
        .route("/clusters", get(clusters))
        .route("/incidents", get(incidents))
        .route("/incidents/{id}", get(incident))
        .route("/runs", get(list).post(start))
        .route("/runs/{id}", get(report))
        .route("/runs/{id}/status", get(status))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/rerun", post(rerun))
}

async fn clusters(console: Shared) -> Json<Value> {
    let all = console.engine.config.clusters.iter();
    let all = all.map(|(name, cluster)| json!({ "name": name, "nodes": cluster.nodes.as_ref().map(|nodes| hostlist::fold(&nodes.value.0)) }));
    Json(json!({ "clusters": all.collect::<Vec<Value>>() }))
}

async fn incidents(State(console): Shared, query: RawQuery) -> Result<Json<Value>, Problem> {
    let query = Values::of_query(query);
    if let Some(name) = query.other_than(&["since", "until", "nodes"]) {
        return Err(Problem::in_field(name, "the filters are since, until, nodes"));
    }
    let record = blocking(move || console.watched(&query)).await?;
    Ok(Json(json!({ "nodes": hostlist::fold(&record.nodes), "incidents": record.incidents, "gaps": record.gaps })))
}

async fn incident(State(console): Shared, Path(id): Path<String>) -> Result<Json<Incident>, Problem> {
    blocking(move || console.incident(&id)).await.map(|(incident, _)| Json(incident))
}

async fn list(State(console): Shared, query: RawQuery) -> Result<Json<Value>, Problem> {
    const FILTERS: [&str; 6] = ["type", "cluster", "verdict", "search", "page", "limit"];
    let live = console.queue.all();
    let query = Values::of_query(query);
    if let Some(name) = query.other_than(&FILTERS) {
        return Err(Problem::in_field(name, format!("the filters are {}", FILTERS.join(", "))));
    }
    let listing = blocking(move || console.list(&query)).await?;
    Ok(Json(
        json!({ "runs": listing.runs, "total": listing.total, "page": listing.page, "pages": listing.pages, "live": live }),
    ))
}

fn accepted(status: Status) -> Response {
    let code = if status.state == queue::State::Done { StatusCode::CREATED } else { StatusCode::ACCEPTED };
    (code, [(header::LOCATION, format!("/api/v1/runs/{}", status.id))], Json(status)).into_response()
}

async fn start(State(console): Shared, body: Bytes) -> Result<Response, Problem> {
    let fields: Map<String, Value> = serde_json::from_slice(&body)
        .map_err(|error| Problem::invalid(format!("the body must be a JSON object: {error}")))?;
    // An empty field means all nodes, which a script whose list came out empty does not.
    if let Some((name, _)) = fields.iter().find(|(_, value)| value.as_array().is_some_and(Vec::is_empty)) {
        return Err(Problem::in_field(name, "the list is empty"));
    }
    let mut values = Values::of_json(&fields);
    let kind = values.0.remove("kind").unwrap_or_default();
    blocking(move || start_kind(&console, &kind, &values)).await.map(accepted)
}

fn start_kind(console: &Arc<Console>, kind: &str, values: &Values) -> Result<Status, Problem> {
    let allow_only = |names: &[&str]| match values.other_than(names) {
        Some(name) => Err(Problem::in_field(name, format!("{kind} has no such field"))),
        None => Ok(()),
    };
    match kind {
        "explain" => {
            allow_only(&["text", LINK.name])?;
            let paste = Paste { name: "paste".to_owned(), text: values.get("text").to_owned(), ..Paste::default() };
            console.explain(vec![paste], values.get(LINK.name))
        }
        "compare" => {
            allow_only(&["reference", "subject"])?;
            console.compare(values.get("reference"), values.get("subject"))
        }
        _ => {
            let Some(form) = Form::find(kind) else {
                let ids: Vec<&str> = Form::all().map(|form| form.id).collect();
                return Err(Problem::in_field(
                    "kind",
                    format!("it must be one of explain, compare, {}", ids.join(", ")),
                ));
            };
            refuse_hidden_fields(&form, values)?;
            console.submit(orders::read(&form, values, &console.engine).request?)
        }
    }
}

/// A form hides a field that does not apply, but a program should be told.
fn refuse_hidden_fields(form: &Form, values: &Values) -> Result<(), Problem> {
    for (flag, _) in form.fields() {
        let is_given = !["", "false"].contains(&values.get(flag.name));
        if is_given && let Some(reason) = orders::why_hidden(flag, values) {
            return Err(Problem::in_field(flag.name, reason));
        }
    }
    Ok(())
}

async fn report(State(console): Shared, Path(id): Path<String>, query: RawQuery) -> Result<Response, Problem> {
    match console.queue.status(&id) {
        Some(status) if status.state == queue::State::Failed => {
            return Err(Problem::new(StatusCode::CONFLICT, status.message));
        }
        Some(status) => return Ok(accepted(status)),
        None => {}
    }
    let render = move || {
        let report = console.report(&id)?;
        let (kind, ending, text) = match Values::of_query(query).get("format") {
            "" | "json" => return Ok(Json(report).into_response()),
            "html" => ("text/html", "html", railcheck_render::html::document(&report)),
            "markdown" => ("text/markdown", "md", railcheck_render::markdown(&report)),
            "csv" => ("text/csv", "csv", railcheck_render::csv(&report)),
            "junit" => ("application/xml", "xml", railcheck_render::junit(&report, false)),
            _ => return Err(Problem::invalid("the formats are json, html, markdown, csv and junit")),
        };
        let saved_as = format!("attachment; filename=\"railcheck-{}.{ending}\"", report.id);
        Ok(([(header::CONTENT_TYPE, format!("{kind}; charset=utf-8")), (header::CONTENT_DISPOSITION, saved_as)], text)
            .into_response())
    };
    blocking(render).await
}

async fn status(State(console): Shared, Path(id): Path<String>) -> Result<Json<Status>, Problem> {
    blocking(move || console.status(&id)).await.map(Json)
}

async fn cancel(console: Shared, Path(id): Path<String>) -> Result<Json<Status>, Problem> {
    console.queue.cancel(&id);
    status(console, Path(id)).await
}

async fn rerun(State(console): Shared, Path(id): Path<String>) -> Result<Response, Problem> {
    blocking(move || console.rerun(&id)).await.map(accepted)
}
