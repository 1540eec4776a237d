//! `watch --metrics`. It has no token, as Prometheus's exporters have none, and it serves nothing else.

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use railcheck_model::WatchView;
use tokio::net::TcpListener;

/// `view` gives None until the watch has begun.
pub async fn serve_metrics(
    listener: TcpListener,
    view: impl Fn() -> Option<WatchView> + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let metrics = async move || {
        // A large cluster's text takes long enough to hold up its samples.
        let text = tokio::task::spawn_blocking(move || view().map(|view| railcheck_render::watch_metrics(&view))).await;
        let text = text.ok().flatten().ok_or((StatusCode::SERVICE_UNAVAILABLE, "the watch is starting\n"));
        text.map(|text| ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .fallback((StatusCode::NOT_FOUND, "The metrics are at /metrics.\n"));
    axum::serve(listener, routes).await
}
