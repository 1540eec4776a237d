//! The cluster that the user has chosen. A cookie carries it from page to page.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use railcheck_options::flags::CLUSTER;

use crate::console::{Console, Shared};

const COOKIE: &str = "railcheck-cluster";

/// That of the address, of the cookie, or else the first. None is this machine.
pub(super) struct Chosen(pub Option<String>);

fn value_in(encoded: &str, wanted: &str) -> Option<String> {
    form_urlencoded::parse(encoded.as_bytes()).find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned())
}

/// An empty name is the choice of this machine.
fn in_address(address: &Uri) -> Option<String> {
    value_in(address.query()?, CLUSTER.name)
}

fn is_known(console: &Console, name: &str) -> bool {
    name.is_empty() || console.engine.config.clusters.contains_key(name)
}

impl FromRequestParts<Arc<Console>> for Chosen {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Infallible> {
        let lines = parts.headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| value_in(cookie.trim(), COOKIE));
        let first = || console.engine.config.clusters.keys().next().cloned();
        let name = in_address(&parts.uri).or_else(|| cookies.find(|name| is_known(console, name))).or_else(first);
        Ok(Self(name.filter(|name| !name.is_empty())))
    }
}

pub(super) async fn remember(State(console): Shared, request: Request, next: Next) -> Response {
    let name = in_address(request.uri()).filter(|name| is_known(&console, name));
    let mut response = next.run(request).await;
    let pair = name.map(|name| form_urlencoded::Serializer::new(String::new()).append_pair(COOKIE, &name).finish());
    if let Some(cookie) = pair.and_then(|pair| HeaderValue::try_from(pair + "; Path=/; SameSite=Strict").ok()) {
        response.headers_mut().append(header::SET_COOKIE, cookie);
    }
    response
}
