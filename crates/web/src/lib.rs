//! The console and its API. Both run the same requests through the same engine and history as the command line.

mod actions;
mod api;
mod clusters;
mod console;
mod guard;
mod listing;
mod metrics;
mod nodes;
mod openapi;
mod orders;
mod pages;
mod permit;
mod problem;
mod queue;
mod repeats;
mod runner;
mod schedules;
mod values;
mod watched;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use railcheck_engine::Engine;
use tokio::net::TcpListener;

use console::Console;
use guard::{Guard, MOST_BODY_BYTES};
pub use metrics::serve_metrics;

/// Gives `announce` the address with its token, and serves until `stop`. Runs are then cancelled, and stored.
pub async fn serve(
    engine: Engine,
    listener: TcpListener,
    allowed_hosts: Vec<String>,
    announce: impl FnOnce(&str),
    stop: impl Future<Output = ()>,
) -> std::io::Result<()> {
    let guard = Guard::new(listener.local_addr()?, allowed_hosts)?;
    announce(&guard.address());
    let console = Arc::new(Console::new(engine));
    let routes = Router::new()
        .merge(pages::routes(&console))
        .nest("/api/v1", api::routes())
        .fallback(async || problem::Problem::not_found("there is no such page"))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .layer(axum::middleware::from_fn_with_state(Arc::new(guard), guard::admit))
        .with_state(console.clone());
    tokio::select! {
        outcome = axum::serve(listener, routes).into_future() => outcome?,
        never = schedules::follow(console.clone()) => match never {},
        () = stop => {}
    }
    console.queue.cancel_all().await;
    Ok(())
}
