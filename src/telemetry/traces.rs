//! Span export over OTLP, configured by the standard `OTEL_*` variables.

use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use opentelemetry::{
    KeyValue,
    trace::{Status, TracerProvider},
};
use opentelemetry_sdk::{
    Resource,
    error::{OTelSdkError, OTelSdkResult},
    trace::{BatchSpanProcessor, SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::Handle;
use tracing::Level;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn};

use super::{logs::BoxedLayer, otlp::Settings};

const SERVICE: &str = env!("CARGO_PKG_NAME");
/// Long enough for a collector that answers, and all that a dead one can add to shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Traces {
    provider: SdkTracerProvider,
}

impl Traces {
    /// As the specification asks, a setting that cannot be met is a warning and stops nothing.
    pub fn from_environment(warnings: &mut Vec<String>) -> Option<Self> {
        let variable = |name: &str| std::env::var(name).ok();
        let mut settings = Settings::new(&variable, warnings);
        let exporter = settings.exporter()?;
        let exporter = Reporting {
            exporter: Arc::new(exporter),
            runtime: Handle::current(),
            failing: AtomicBool::new(false),
        };
        // The batch processor has its own thread and a bounded queue, and drops when it is full.
        let processor =
            BatchSpanProcessor::builder(exporter).with_batch_config(settings.batching());
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_span_processor(processor.build())
            .build();
        Some(Self { provider })
    }

    /// Exports spans but no log events, so the log level has no bearing on a trace.
    pub fn layer(&self) -> BoxedLayer {
        let filter = filter_fn(|metadata| {
            metadata.is_span() && *metadata.level() <= Level::INFO && super::is_ours(metadata)
        })
        .with_max_level_hint(Level::INFO);
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer(SERVICE))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(filter)
            .boxed()
    }

    pub async fn shutdown(self) {
        let flush = move || self.provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        if !matches!(tokio::task::spawn_blocking(flush).await, Ok(Ok(()))) {
            tracing::warn!("the last spans were not exported");
        }
    }
}

/// Marks the current span as failed. `reason` leaves the process, so it quotes no object.
pub fn fail_span(reason: impl Debug) {
    tracing::Span::current().set_status(Status::error(format!("{reason:?}")));
}

fn resource() -> Resource {
    let detected = Resource::builder().build();
    let named = detected
        .get(&"service.name".into())
        .is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    let builder = Resource::builder()
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if named {
        builder.build()
    } else {
        builder.with_service_name(SERVICE).build()
    }
}

/// Logs when export starts and stops failing, since the SDK's own logs are filtered out.
#[derive(Debug)]
struct Reporting {
    exporter: Arc<opentelemetry_otlp::SpanExporter>,
    /// The exporter needs tokio, which the batch processor's thread lacks.
    runtime: Handle,
    failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let exporter = self.exporter.clone();
        let export = self
            .runtime
            .spawn(async move { exporter.export(batch).await });
        let result = export.await.unwrap_or(Err(OTelSdkError::AlreadyShutdown));
        match (
            &result,
            self.failing.swap(result.is_err(), Ordering::Relaxed),
        ) {
            (Err(error), false) => tracing::warn!(%error, "cannot export spans; dropping them"),
            (Ok(()), true) => tracing::info!("exporting spans again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        // The SDK calls this before the first export, while nothing shares the exporter.
        if let Some(exporter) = Arc::get_mut(&mut self.exporter) {
            exporter.set_resource(resource);
        }
    }
}
