//! A stand-in for an OpenTelemetry collector, over TLS, for OTLP by HTTP and by gRPC.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;

use crate::server::{Reply, Server};
use crate::transport::Certificate;

/// In gRPC, a flag and a length come before each message.
const FRAME_HEAD: usize = 5;

pub struct Collector {
    server: Server,
    exports: Arc<Mutex<Vec<Bytes>>>,
}

impl Collector {
    pub fn start(certificate: &Certificate) -> Self {
        let exports = Arc::<Mutex<Vec<Bytes>>>::default();
        let shared = exports.clone();
        let server = Server::start(certificate, move |connection| {
            let exports = shared.clone();
            connection.serve(move |request| receive(request, exports.clone()))
        });
        Self { server, exports }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Each is an `ExportTraceServiceRequest`, in protobuf.
    pub fn exports(&self) -> Vec<Bytes> {
        self.exports.lock().expect("no holder panics").clone()
    }
}

async fn receive(request: Request<Incoming>, exports: Arc<Mutex<Vec<Bytes>>>) -> Reply {
    let head = match request.uri().path() {
        "/v1/traces" => 0,
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export" => FRAME_HEAD,
        other => anyhow::bail!("no collector serves {other}"),
    };
    let body = request.into_body().collect().await?.to_bytes();
    exports
        .lock()
        .expect("no holder panics")
        .push(body.slice(head..));
    let done = HeaderMap::from_iter([("grpc-status".parse()?, HeaderValue::from(0))]);
    let empty = Full::from(vec![0; head]).with_trailers(async { Some(Ok(done)) });
    Ok(Response::new(
        empty.map_err(|never| match never {}).boxed_unsync(),
    ))
}
