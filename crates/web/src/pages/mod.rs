//! The console's pages. They are made on the server, and work without their small script.

mod explain;
mod history;
mod incidents;
mod layout;
mod run;
mod start;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};

use crate::console::Console;
pub(crate) use layout::problem;

pub(crate) fn routes() -> Router<Arc<Console>> {
    let style = [railcheck_render::html::STYLE, include_str!("console.css")].concat();
    Router::new()
        .route("/", get(start::home))
        .route("/start/{kind}", get(start::form).post(start::submit))
        .route("/explain", get(explain::form).post(explain::submit))
        .route("/history", get(history::list))
        .route("/incidents", get(incidents::list))
        .route("/incidents/{id}", get(incidents::show))
        .route("/trends", get(history::trends))
        .route("/compare", post(history::compare))
        .route("/runs/{id}", get(run::show))
        .route("/runs/{id}/cancel", post(run::cancel))
        .route("/runs/{id}/rerun", post(run::rerun))
        .route("/console.css", get(([(CONTENT_TYPE, "text/css")], style)))
        .route("/console.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("console.js"))))
}
