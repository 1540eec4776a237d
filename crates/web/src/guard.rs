//! What every request has to pass: its Host, its origin, its token and its size.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

pub(crate) const MOST_BODY_BYTES: usize = 16 << 20;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Guard {
    listening: SocketAddr,
    token: String,
    /// In lower case.
    names: Vec<String>,
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Guard {
    pub(crate) fn new(listening: SocketAddr, mut names: Vec<String>) -> std::io::Result<Self> {
        let mut secret = [0u8; 20];
        getrandom::fill(&mut secret).map_err(|error| std::io::Error::other(error.to_string()))?;
        names.push("localhost".to_owned());
        if !listening.ip().is_loopback() {
            names.push(railcheck_fleet::local_name());
        }
        let token = secret.map(|byte| format!("{byte:02x}")).concat();
        let names = names.iter().map(|name| name.to_lowercase()).collect();
        Ok(Self { listening, token, names })
    }

    pub(crate) fn address(&self) -> String {
        let host = if self.listening.ip().is_unspecified() {
            format!("{}:{}", railcheck_fleet::local_name(), self.listening.port())
        } else {
            self.listening.to_string()
        };
        format!("http://{host}/?token={}", self.token)
    }

    /// Browsers share cookies between ports, so two consoles need two names.
    fn cookie_name(&self) -> String {
        format!("railcheck-{}", self.listening.port())
    }

    /// A foreign name that resolves to this machine is how another site would read the pages. Any port will do, as
    /// behind a tunnel.
    fn is_own_host(&self, host: &str) -> bool {
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let own = self.listening.ip();
        let is_own_address = |address: IpAddr| address.is_loopback() || address == own || own.is_unspecified();
        name.trim_matches(['[', ']']).parse().is_ok_and(is_own_address) || self.names.contains(&name.to_lowercase())
    }

    /// Returns whether the token came in the address, and so should be put into a cookie.
    fn check(&self, request: &Request) -> Result<bool, Problem> {
        let headers = request.headers();
        let is_reading = [Method::GET, Method::HEAD].contains(request.method());
        let Some(host) = text(headers, header::HOST).filter(|host| self.is_own_host(host)) else {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "the Host header names another server; `serve --allow-host NAME` allows a name",
            ));
        };
        // Another port of this machine is another origin, but the same site.
        let origin =
            text(headers, header::ORIGIN).map(|origin| origin.split_once("://").is_some_and(|(_, name)| name == host));
        let site = text(headers, "sec-fetch-site").map(|site| ["same-origin", "none"].contains(&site));
        let is_link = is_reading && text(headers, "sec-fetch-mode") == Some("navigate");
        let refused = || Problem::new(StatusCode::FORBIDDEN, "requests from other sites are refused");
        if origin == Some(false) || (site == Some(false) && !is_link) {
            return Err(refused());
        }
        let is_token = |given: &str| bool::from(given.as_bytes().ct_eq(self.token.as_bytes()));
        let in_header = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .is_some_and(|(scheme, given)| scheme.eq_ignore_ascii_case("bearer") && is_token(given));
        let in_address = is_reading
            && request
                .uri()
                .query()
                .into_iter()
                .flat_map(|query| query.split('&'))
                .any(|pair| pair.strip_prefix("token=").is_some_and(is_token));
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|value| value.to_str().unwrap_or_default().split(';'));
        let in_cookie = cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .any(|(name, given)| name == self.cookie_name() && is_token(given));
        if !in_header && !in_address && !in_cookie {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs the token: open the address that `railcheck serve` printed, or send `Authorization: Bearer TOKEN`",
            ));
        }
        // A browser sends the cookie by itself, so that alone does not show who asked.
        if !is_reading && !in_header && origin.or(site).is_none() {
            return Err(refused());
        }
        Ok(in_address)
    }
}

pub(crate) fn too_large() -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the limit is {} MiB; `railcheck explain FILE` takes any size", MOST_BODY_BYTES >> 20),
    )
}

pub(crate) async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let is_api = request.uri().path().starts_with("/api/");
    let admitted = guard.check(&request);
    // The query and the headers may hold the token, and so may a mistyped path.
    let asked = format!("{} {}", request.method(), request.uri().path()).replace(&guard.token, "<removed>");
    let length = text(request.headers(), header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
    let mut response = match &admitted {
        Ok(_) if length > Some(MOST_BODY_BYTES as u64) => too_large().into_response(),
        Ok(_) => next.run(request).await,
        Err(problem) => problem.clone().into_response(),
    };
    let status = response.status();
    tracing::debug!("{asked} gave {status}");
    // axum's own refusals are plain text.
    let is_plain = status.is_client_error()
        && text(response.headers(), header::CONTENT_TYPE).is_none_or(|kind| kind.starts_with("text/plain"));
    let of_axum =
        || if status == StatusCode::PAYLOAD_TOO_LARGE { too_large() } else { Problem::new(status, status.to_string()) };
    if let Some(problem) = response.extensions_mut().remove::<Problem>().or(is_plain.then(of_axum)) {
        response = match (is_api, admitted.is_ok()) {
            (true, _) => {
                (status, axum::Json(serde_json::json!({ "error": problem.message, "fields": problem.fields })))
                    .into_response()
            }
            (false, true) => (status, crate::pages::problem(&problem)).into_response(),
            (false, false) => (status, format!("railcheck: {}\n", problem.message)).into_response(),
        };
    }
    let headers = response.headers_mut();
    headers.extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    let token_was_in_address = matches!(admitted, Ok(true));
    let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Strict", guard.cookie_name(), guard.token);
    if token_was_in_address && let Ok(cookie) = HeaderValue::from_str(&cookie) {
        headers.append(header::SET_COOKIE, cookie);
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
