//! Span export over OTLP, configured by the standard `OTEL_*` variables.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, bail};
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::Level;
use tracing_subscriber::{Layer, filter::filter_fn};

use super::logs::BoxedLayer;

const SERVICE: &str = env!("CARGO_PKG_NAME");
/// Long enough for a collector that answers, and all that a dead one can add to shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Traces {
    provider: SdkTracerProvider,
}

impl Traces {
    pub fn from_environment() -> anyhow::Result<Option<Self>> {
        if !wanted(variable)? {
            return Ok(None);
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .build()
            .context("cannot set up trace export from the OTEL_* variables")?;
        // The batch processor has its own thread and a bounded queue, and drops when it is full.
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(Reporting {
                exporter,
                failing: AtomicBool::new(false),
            })
            .build();
        Ok(Some(Self { provider }))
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

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the variables ask for traces. A request that cannot be met is an error, not silence.
fn wanted(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<bool> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    let setting = |suffix: &str| {
        ["OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"]
            .map(|prefix| format!("{prefix}{suffix}"))
            .into_iter()
            .find_map(|name| variable(&name).map(|value| (name, value)))
    };
    let endpoint = setting("ENDPOINT");
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        Some("none") => return Ok(false),
        None if endpoint.is_none() => return Ok(false),
        None | Some("otlp") => {}
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}: use otlp or none"),
    }
    if let Some((name, protocol)) = setting("PROTOCOL")
        && protocol != "http/protobuf"
    {
        bail!("{name} is {protocol:?}: only http/protobuf is supported, usually on port 4318");
    }
    // The value is not quoted, since a URL can hold a password.
    if let Some((name, url)) = endpoint
        && !url.starts_with("http://")
    {
        bail!("{name} must start with http://: for TLS, send through a collector");
    }
    Ok(true)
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
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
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
        self.exporter.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");

    fn wanted(variables: &[(&str, &str)]) -> Result<bool, String> {
        let variable = |name: &str| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some((*value).to_owned())
        };
        super::wanted(variable).map_err(|error| error.to_string())
    }

    #[test]
    fn traces_are_off_until_a_variable_asks_for_them() {
        assert_eq!(wanted(&[]), Ok(false));
        assert_eq!(wanted(&[("OTEL_SERVICE_NAME", "x")]), Ok(false));
        assert_eq!(wanted(&[ENDPOINT]), Ok(true));
        assert_eq!(wanted(&[("OTEL_TRACES_EXPORTER", "otlp")]), Ok(true));
    }

    #[test]
    fn either_switch_overrides_an_endpoint() {
        assert_eq!(
            wanted(&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")]),
            Ok(false)
        );
        assert_eq!(
            wanted(&[ENDPOINT, ("OTEL_TRACES_EXPORTER", "none")]),
            Ok(false)
        );
    }

    #[test]
    fn a_setting_that_cannot_be_met_is_named() {
        for setting in [
            ("OTEL_TRACES_EXPORTER", "zipkin"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4318"),
        ] {
            let error = wanted(&[ENDPOINT, setting]).unwrap_err();
            assert!(error.starts_with(setting.0), "{error}");
        }
    }
}
