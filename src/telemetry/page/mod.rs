//! The read-only status page: a few static files and the JSON that they poll.

mod row;
mod view;

use std::{net::IpAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::{RawQuery, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};

use self::view::View;
use super::{report::Probe, timeline::Timeline};

const DEFAULT_WINDOW_SECONDS: u64 = 300;
const SCRIPT: &str = "text/javascript; charset=utf-8";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
struct Sources {
    probe: Arc<dyn Probe>,
    timeline: Arc<Timeline>,
}

pub(super) fn router(probe: Arc<dyn Probe>, timeline: Arc<Timeline>, loopback: bool) -> Router {
    Router::new()
        .route(
            "/",
            file("text/html; charset=utf-8", include_str!("index.html")),
        )
        .route(
            "/page.css",
            file("text/css; charset=utf-8", include_str!("page.css")),
        )
        .route("/page.js", file(SCRIPT, include_str!("page.js")))
        .route("/chart.js", file(SCRIPT, include_str!("chart.js")))
        .route("/dom.js", file(SCRIPT, include_str!("dom.js")))
        .route("/state.json", get(state))
        .with_state(Sources { probe, timeline })
        .layer(middleware::from_fn_with_state(loopback, protect))
}

fn file(content_type: &'static str, body: &'static str) -> MethodRouter<Sources> {
    get(move || async move { ([(header::CONTENT_TYPE, content_type)], body) })
}

async fn state(State(sources): State<Sources>, RawQuery(query): RawQuery) -> Response {
    let query = query.unwrap_or_default();
    let parameter = |name: &str| {
        form_urlencoded::parse(query.as_bytes())
            .find_map(|(key, value)| (key == name).then_some(value))
    };
    let Ok(seconds) = parameter("window").map_or(Ok(DEFAULT_WINDOW_SECONDS), |it| it.parse())
    else {
        return (
            StatusCode::BAD_REQUEST,
            "window must be a number of seconds\n",
        )
            .into_response();
    };
    let filter = parameter("filter").unwrap_or_default().into_owned();
    // Grouping thousands of failures would hold up replication on a runtime thread.
    let render = tokio::task::spawn_blocking(move || {
        let (report, latency) = (sources.probe.report(), sources.timeline.window(seconds));
        let trouble = sources.probe.live().and(sources.probe.ready()).err();
        Json(View::new(&report, trouble, latency, &filter)).into_response()
    });
    render
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// A web site can point its own name at 127.0.0.1 and read a forwarded port through the visitor's
/// browser. On loopback the page therefore answers only to `localhost` and to addresses.
async fn protect(State(loopback): State<bool>, request: Request, next: Next) -> Response {
    if loopback && !request.headers().get(header::HOST).is_some_and(is_local) {
        let advice = "open this page as localhost or 127.0.0.1\n";
        return (StatusCode::MISDIRECTED_REQUEST, advice).into_response();
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

fn is_local(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_addresses_count_as_local() {
        let local = |host| is_local(&HeaderValue::from_static(host));
        assert!(
            ["localhost:8081", "127.0.0.1", "[::1]:9000"]
                .into_iter()
                .all(local)
        );
        assert!(
            !["site.example:8081", "localhost.example", ""]
                .into_iter()
                .any(local)
        );
    }
}
