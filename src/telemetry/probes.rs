//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};

use super::{metrics::Exporter, report::Probe};

#[derive(Clone)]
struct Sources {
    probe: Arc<dyn Probe>,
    exporter: Arc<Exporter>,
}

pub(super) fn router(probe: Arc<dyn Probe>, exporter: Arc<Exporter>) -> Router {
    Router::new()
        .route("/healthz", get(live))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(Sources { probe, exporter })
}

async fn live(State(sources): State<Sources>) -> Response {
    verdict(sources.probe.live())
}

async fn ready(State(sources): State<Sources>) -> Response {
    verdict(sources.probe.ready())
}

fn verdict(check: Result<(), String>) -> Response {
    match check {
        Ok(()) => "ok\n".into_response(),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n").into_response(),
    }
}

async fn metrics(State(Sources { probe, exporter }): State<Sources>) -> Response {
    // Thousands of series take long enough to hold up replication on a runtime thread.
    let scrape = tokio::task::spawn_blocking(move || anyhow::Ok(exporter.scrape(probe.report())?));
    match scrape.await.unwrap_or_else(|error| Err(error.into())) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => {
            let cause = format!("cannot render metrics: {error}\n");
            (StatusCode::INTERNAL_SERVER_ERROR, cause).into_response()
        }
    }
}
