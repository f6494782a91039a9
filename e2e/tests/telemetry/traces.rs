use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use e2e::collector::Collector;
use e2e::prelude::*;
use http_body_util::{BodyExt, Empty};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span, status::StatusCode};
use prost::Message;
use tokio::net::TcpListener;

use crate::support::*;

type Received = Arc<Mutex<Vec<ResourceSpans>>>;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

async fn collect(listener: TcpListener, received: Received) {
    while let Ok((stream, _)) = listener.accept().await {
        let received = received.clone();
        let service = service_fn(move |request| decode(request, received.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn decode(
    request: Request<Incoming>,
    received: Received,
) -> Result<Response<Empty<Bytes>>, Infallible> {
    assert_eq!(request.uri().path(), "/v1/traces");
    assert_eq!(request.headers()["x-team"], "platform");
    let body = request.into_body().collect().await.unwrap().to_bytes();
    let export = ExportTraceServiceRequest::decode(body).unwrap();
    received.lock().unwrap().extend(export.resource_spans);
    Ok(Response::new(Empty::new()))
}

/// The names of the spans in each trace that starts with `change`.
fn changes(batches: &[ResourceSpans]) -> Vec<Vec<String>> {
    let scopes = batches.iter().flat_map(|it| &it.scope_spans);
    let spans: Vec<&Span> = scopes.flat_map(|it| &it.spans).collect();
    let roots = spans
        .iter()
        .filter(|it| it.name == "change" && it.parent_span_id.is_empty());
    let members = |root: &&Span| {
        let same_trace = spans.iter().filter(|it| it.trace_id == root.trace_id);
        same_trace.map(|it| it.name.clone()).collect()
    };
    roots.map(members).collect()
}

fn exporting_to(plane: &ControlPlane, url: &str) -> ControllerCommand {
    let command = plane.controller().env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    command.env("OTEL_BSP_SCHEDULE_DELAY", "50")
}

#[tokio::test]
async fn a_trace_leads_from_a_change_to_its_plan_writes_and_status_at_any_log_level() {
    let plane = ControlPlane::start().await;
    let (listener, url) = listen().await;
    let received = Received::default();
    tokio::spawn(collect(listener, received.clone()));
    let command = exporting_to(&plane, &url)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=platform")
        .env("OTEL_SERVICE_NAME", "replicator-under-test");
    // First, or a namespace that is seen after the resource would get a trace of its own.
    let resource = copying(&plane.admin, "solar", 2).await;
    let controller = command.args(["--log-level", "error"]).start().await;
    apply_ready(&plane.admin, &resource, 2).await;

    eventually("a whole trace", async || {
        let changes = changes(&received.lock().unwrap());
        let whole = changes.iter().any(|names| {
            let count = |name| names.iter().filter(|it| *it == name).count();
            count("plan") > 0 && count("write") == 2 && count("status") > 0
        });
        whole.then_some(()).ok_or(changes)
    })
    .await;
    let everything = format!("{:?}", received.lock().unwrap());
    assert!(everything.contains("replicator-under-test"));
    assert_no_token(&everything);
    assert_eq!(controller.logs(), "", "tracing causes no error");
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_replication_nor_shutdown() {
    let plane = ControlPlane::start().await;
    let (listener, url) = listen().await;
    // Anything that waited for the export, or for room in its queue, would outlast the test.
    let command = exporting_to(&plane, &url)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
    let mut controller = command.args(["--log-level", "trace"]).start().await;
    replicated(&plane.admin, "solar", 20).await;
    let export = tokio::time::timeout(e2e::wait::PATIENCE, listener.accept()).await;
    let _unanswered = export.expect("an export is attempted").unwrap();

    rotate(&plane.admin, "solar", "two").await;
    assert!(controller.terminate().await.success());
    let logs = controller.logs();
    assert_no_token(&logs);
    for line in logs.lines() {
        let line: Value = serde_json::from_str(line).expect("every line is JSON");
        assert!(
            line["target"]
                .as_str()
                .unwrap()
                .starts_with("tenant_replicator"),
            "{line}"
        );
    }
}

#[tokio::test]
async fn spans_travel_over_tls_by_either_protocol_and_a_failed_write_is_marked() {
    let plane = ControlPlane::start().await;
    let authority = plane
        .files()
        .write("collector.pem", &plane.certificate.cert_pem);
    for (protocol, tenant) in [("grpc", "solar"), ("http/protobuf", "wind")] {
        let collector = Collector::start(&plane.certificate);
        let command = exporting_to(&plane, collector.url())
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
            .env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocol)
            .env(
                "OTEL_EXPORTER_OTLP_CERTIFICATE",
                authority.to_str().unwrap(),
            );
        let mut controller = command.start().await;
        partly_failing(&plane.admin, tenant).await;
        eventually("a good and a failed write's spans", async || {
            let exports = collector.exports().into_iter();
            let spans = exports
                .flat_map(|it| {
                    ExportTraceServiceRequest::decode(it)
                        .unwrap()
                        .resource_spans
                })
                .flat_map(|it| it.scope_spans)
                .flat_map(|it| it.spans);
            let writes: Vec<_> = spans.filter(|it| it.name == "write").collect();
            let has = |namespace: &str, code| {
                writes.iter().any(|it| {
                    format!("{:?}", it.attributes).contains(&format!("{tenant}-{namespace}"))
                        && it.status.clone().unwrap_or_default().code() == code
                })
            };
            (has("0", StatusCode::Error) && has("1", StatusCode::Unset))
                .then_some(())
                .ok_or(writes.len())
        })
        .await;
        assert!(controller.terminate().await.success());
        assert!(
            !controller.logs().contains("cannot export"),
            "{}",
            controller.logs()
        );
    }
}

#[tokio::test]
async fn a_variable_that_cannot_be_met_is_a_warning_and_stops_nothing() {
    let plane = ControlPlane::start().await;
    let (_listener, url) = listen().await;
    for (name, value) in [
        ("OTEL_TRACES_EXPORTER", "otlp,console"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "carrier-pigeon"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "not a URL"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "18446744073709551615"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "999999999999999"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_TRACES_SAMPLER", "allways_on"),
    ] {
        let command = exporting_to(&plane, &url)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hunter2")
            .args(["--log-level", "trace"]);
        let controller = command.env(name, value).start().await;
        let line: Value = serde_json::from_str(&controller.wait_log(name).await).unwrap();
        assert_eq!(line["level"], "WARN");
        assert!(line["message"].as_str().unwrap().contains(name), "{line}");
        assert!(!controller.logs().contains("hunter2"));
    }
}
