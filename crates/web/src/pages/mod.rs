//! The console's pages. They are made on the server, and work without their small script.

mod choice;
mod cluster;
mod explain;
mod fields;
mod history;
mod incidents;
mod layout;
mod links;
mod node;
mod run;
mod schedules;
mod source;
mod start;
mod tiles;
mod trends;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};

use crate::console::Console;
pub(crate) use layout::problem;

pub(crate) fn routes(console: &Arc<Console>) -> Router<Arc<Console>> {
    let style = [railcheck_render::html::STYLE, include_str!("console.css")].concat();
    Router::new()
        .route("/", get(cluster::show))
        .route("/start/{kind}", get(start::form).post(start::submit))
        .route("/trends", get(trends::show))
        // Only the pages above choose a cluster. In the history it is a filter.
        .layer(axum::middleware::from_fn_with_state(console.clone(), choice::remember))
        .route("/nodes", get(node::find))
        .route("/nodes/{name}", get(node::show))
        .route("/explain", get(explain::form).post(explain::submit))
        .route("/history", get(history::list))
        .route("/incidents", get(incidents::list))
        .route("/incidents/{id}", get(incidents::show))
        .route("/compare", post(history::compare))
        .route("/runs/{id}", get(run::show))
        .route("/runs/{id}/cancel", post(run::cancel))
        .route("/runs/{id}/explain", post(explain::again))
        .route("/runs/{id}/rerun", post(run::rerun))
        .route("/runs/{id}/resume", post(run::resume))
        .route("/schedules", get(schedules::list))
        .route("/schedules/new/{kind}", get(schedules::form).post(schedules::submit))
        .route("/schedules/{id}/delete", post(schedules::delete))
        .route("/console.css", get(([(CONTENT_TYPE, "text/css")], style)))
        .route("/console.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("console.js"))))
}
