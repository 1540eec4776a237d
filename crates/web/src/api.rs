//! The JSON API. Programs depend on it: add to it, but change nothing that was released.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use railcheck_model::{Incident, Paste, hostlist};
use railcheck_options::{Command, Form};
use serde_json::{Map, Value, json};

use crate::console::{Console, Shared};
use crate::orders;
use crate::problem::{Problem, blocking};
use crate::queue::{self, Status};
use crate::values::Values;

pub(crate) fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/openapi.json", get(async |console: Shared| Json(crate::openapi::document(&console.engine.config))))
        .route("/clusters", get(clusters))
        .route("/clusters/{name}", get(cluster))
        .route("/nodes/{name}", get(node))
        .route("/incidents", get(incidents))
        .route("/incidents/{id}", get(incident))
        .route("/runs", get(list).post(start))
        .route("/runs/{id}", get(report))
        .route("/runs/{id}/status", get(status))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/rerun", post(rerun))
        .route("/runs/{id}/resume", post(resume))
        .route("/schedules", get(schedules).post(schedule))
        .route("/schedules/{id}", delete(unschedule))
}

async fn clusters(console: Shared) -> Json<Value> {
    let all = console.engine.config.clusters.iter();
    let all = all.map(|(name, cluster)| json!({ "name": name, "nodes": cluster.nodes.as_ref().map(|nodes| hostlist::fold(&nodes.value.0)) }));
    Json(json!({ "clusters": all.collect::<Vec<Value>>() }))
}

async fn cluster(State(console): Shared, Path(name): Path<String>) -> Result<Json<Value>, Problem> {
    let state = blocking(move || console.cluster_state(Some(&name))).await?;
    let exclude = hostlist::fold(state.nodes.iter().filter(|node| node.exclude).map(|node| &node.node));
    let exclude = Some(exclude).filter(|list| !list.is_empty());
    Ok(Json(json!({ "nodes": state.nodes, "exclude": exclude, "incidents": state.incidents })))
}

async fn node(State(console): Shared, Path(name): Path<String>, query: RawQuery) -> Result<Json<Value>, Problem> {
    let view = blocking(move || console.node(&name, Values::of_query(query).given("cluster"))).await?;
    let (mut node, record) = (json!(view.state), view.record);
    for (name, part) in [
        ("cluster", json!(view.cluster)),
        ("checks", json!(view.state.standings)),
        ("findings", json!(record.findings)),
        ("facts", json!(record.facts)),
        ("figures", json!(record.figures)),
        ("runs", json!(record.runs)),
        ("incidents", json!(record.incidents)),
    ] {
        node[name] = part;
    }
    Ok(Json(node))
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
    const FILTERS: [&str; 8] = ["type", "cluster", "verdict", "search", "since", "until", "page", "limit"];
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

fn read_body(body: &Bytes) -> Result<Values, Problem> {
    let fields: Map<String, Value> = serde_json::from_slice(body)
        .map_err(|error| Problem::invalid(format!("the body must be a JSON object: {error}")))?;
    // An empty field means all nodes, which a script whose list came out empty does not.
    match fields.iter().find(|(_, value)| value.as_array().is_some_and(Vec::is_empty)) {
        Some((name, _)) => Err(Problem::in_field(name, "the list is empty")),
        None => Ok(Values::of_json(&fields)),
    }
}

async fn start(State(console): Shared, body: Bytes) -> Result<Response, Problem> {
    let mut values = read_body(&body)?;
    blocking(move || start_kind(&console, &values.take("kind"), values)).await.map(accepted)
}

fn start_kind(console: &Arc<Console>, kind: &str, mut values: Values) -> Result<Status, Problem> {
    let allow_only = |values: &Values, names: &[&str]| match values.other_than(names) {
        Some(name) => Err(Problem::in_field(name, format!("{kind} has no such field"))),
        None => Ok(()),
    };
    match kind {
        "explain" => {
            let paste = Paste { name: "paste".to_owned(), text: values.take("text"), ..Paste::default() };
            allow_only(&values, &Vec::from_iter(Command::Explain.fields().map(|(flag, _)| flag.name)))?;
            console.explain(vec![paste], &values)
        }
        "compare" => {
            allow_only(&values, &["reference", "subject"])?;
            console.compare(values.get("reference"), values.get("subject"))
        }
        "resume" => {
            allow_only(&values, &["run"])?;
            console.resume(values.get("run"))
        }
        _ => console.start(&find_form(kind, "explain, compare, resume, ", &values)?, &values),
    }
}

/// A form hides a field that does not apply, but a program should be told.
fn find_form(kind: &str, other_kinds: &str, values: &Values) -> Result<Form, Problem> {
    let Some(form) = Form::find(kind) else {
        let ids: Vec<&str> = Form::all().map(|form| form.id).collect();
        return Err(Problem::in_field("kind", format!("it must be one of {other_kinds}{}", ids.join(", "))));
    };
    for (flag, _) in form.fields() {
        let is_given = !["", "false"].contains(&values.get(flag.name));
        if is_given && let Some(reason) = orders::why_hidden(flag, values) {
            return Err(Problem::in_field(flag.name, reason));
        }
    }
    Ok(form)
}

async fn schedules(State(console): Shared) -> Result<Json<Value>, Problem> {
    blocking(move || console.schedules()).await.map(|all| Json(json!({ "schedules": all })))
}

async fn schedule(State(console): Shared, body: Bytes) -> Result<Response, Problem> {
    let mut values = read_body(&body)?;
    let add = move || console.add_schedule(&find_form(&values.take("kind"), "", &values)?, values);
    blocking(add).await.map(|schedule| (StatusCode::CREATED, Json(schedule)).into_response())
}

async fn unschedule(State(console): Shared, Path(id): Path<String>) -> Result<Json<Value>, Problem> {
    blocking(move || console.delete_schedule(&id).map(|()| Json(json!({ "deleted": id })))).await
}

async fn report(State(console): Shared, Path(id): Path<String>, query: RawQuery) -> Result<Response, Problem> {
    let render = move || {
        let status = console.status(&id)?;
        match status.state {
            queue::State::Failed => return Err(Problem::new(StatusCode::CONFLICT, status.message)),
            queue::State::Waiting | queue::State::Running => return Ok(accepted(status)),
            queue::State::Done => {}
        }
        let report = console.report(&status.id)?;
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

async fn cancel(State(console): Shared, Path(id): Path<String>) -> Result<Json<Status>, Problem> {
    blocking(move || console.cancel(&id)).await.map(Json)
}

async fn resume(State(console): Shared, Path(id): Path<String>) -> Result<Response, Problem> {
    blocking(move || console.resume(&id)).await.map(accepted)
}

async fn rerun(State(console): Shared, Path(id): Path<String>) -> Result<Response, Problem> {
    blocking(move || console.rerun(&id)).await.map(accepted)
}
