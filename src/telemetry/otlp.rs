//! Reads the `OTEL_*` variables that the SDK leaves to the program, or would fail on.

use std::time::Duration;

use anyhow::{Context, ensure};
use opentelemetry_otlp::{
    SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig, Identity},
};
use opentelemetry_sdk::trace::{BatchConfig, BatchConfigBuilder};

/// The SDK allocates its whole queue at start.
const MOST_SPANS: u64 = 1_000_000;
const LONGEST_MILLISECONDS: u64 = 86_400_000;

pub(super) struct Settings<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    warnings: &'a mut Vec<String>,
}

/// In PEM.
struct Tls {
    authority: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl<'a> Settings<'a> {
    pub fn new(
        variable: &'a dyn Fn(&str) -> Option<String>,
        warnings: &'a mut Vec<String>,
    ) -> Self {
        Self { variable, warnings }
    }

    /// `None` if traces are not asked for, or cannot be sent.
    pub fn exporter(&mut self) -> Option<SpanExporter> {
        self.is_asked_for().then_some(())?;
        self.build()
            .inspect_err(|error| self.warnings.push(format!("traces are off: {error:#}")))
            .ok()
    }

    pub fn batching(&mut self) -> BatchConfig {
        let queue = self
            .number("OTEL_BSP_MAX_QUEUE_SIZE", MOST_SPANS)
            .unwrap_or(2048);
        let batch = self
            .number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", MOST_SPANS)
            .unwrap_or(512);
        let delay = self
            .number("OTEL_BSP_SCHEDULE_DELAY", LONGEST_MILLISECONDS)
            .unwrap_or(5000);
        BatchConfigBuilder::default()
            .with_max_queue_size(queue as usize)
            .with_max_export_batch_size(batch as usize)
            .with_scheduled_delay(Duration::from_millis(delay))
            .build()
    }

    fn is_asked_for(&mut self) -> bool {
        if self.word("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return false;
        }
        let listed = self.word("OTEL_TRACES_EXPORTER").unwrap_or_default();
        let (known, unknown): (Vec<_>, Vec<_>) = (listed.split(',').map(str::trim))
            .filter(|name| !name.is_empty())
            .partition(|name| matches!(*name, "otlp" | "none"));
        for name in &unknown {
            self.warnings.push(format!(
                "OTEL_TRACES_EXPORTER names {name:?}, which is left out: only otlp is supported"
            ));
        }
        let by_endpoint =
            known.is_empty() && unknown.is_empty() && self.get(&self.otlp("ENDPOINT")).is_some();
        known.contains(&"otlp") || by_endpoint
    }

    fn build(&mut self) -> anyhow::Result<SpanExporter> {
        // Only to choose the kind of TLS settings. The SDK reports a protocol that it lacks.
        let is_grpc = self.word(&self.otlp("PROTOCOL")).as_deref() == Some("grpc");
        let name = self.otlp("ENDPOINT");
        let mut is_secure = false;
        if let Some(url) = self.get(&name) {
            // The value is not quoted, since a URL can hold a password.
            let url: http::Uri = url
                .parse()
                .with_context(|| format!("{name} is not a URL"))?;
            is_secure = match url.scheme_str() {
                None if is_grpc => self.word(&self.otlp("INSECURE")).as_deref() != Some("true"),
                scheme => {
                    ensure!(
                        matches!(scheme, Some("http" | "https")),
                        "{name} must start with http:// or https://"
                    );
                    scheme == Some("https")
                }
            };
        }
        let tls = is_secure.then(|| self.tls()).transpose()?;
        let timeout = self.number(&self.otlp("TIMEOUT"), LONGEST_MILLISECONDS);
        let timeout = Duration::from_millis(timeout.unwrap_or(10_000));
        crate::tls::install_provider();
        let builder = SpanExporter::builder();
        Ok(if is_grpc {
            let mut builder = builder.with_tonic().with_timeout(timeout);
            if let Some(tls) = tls {
                builder = builder.with_tls_config(tls.for_grpc());
            }
            builder.build()?
        } else {
            let client = reqwest::Client::builder().timeout(timeout);
            let client = match tls {
                Some(tls) => tls.for_http(client)?,
                // Otherwise a host without root certificates could not even send in the clear.
                None => client.tls_certs_only([]),
            };
            let builder = builder.with_http().with_timeout(timeout);
            builder.with_http_client(client.build()?).build()?
        })
    }

    fn tls(&self) -> anyhow::Result<Tls> {
        let file = |suffix| {
            let name = self.otlp(suffix);
            let read = |path| {
                std::fs::read(&path)
                    .with_context(|| format!("cannot read {path}, which {name} names"))
            };
            self.get(&name).map(read).transpose()
        };
        let (certificate, key) = (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?);
        ensure!(
            certificate.is_some() == key.is_some(),
            "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY, or neither"
        );
        Ok(Tls {
            authority: file("CERTIFICATE")?,
            identity: certificate.zip(key),
        })
    }

    /// The name of an exporter's variable: the one for traces if it is set, else the general one.
    fn otlp(&self, suffix: &str) -> String {
        Some(format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"))
            .filter(|name| self.get(name).is_some())
            .unwrap_or_else(|| format!("OTEL_EXPORTER_OTLP_{suffix}"))
    }

    fn get(&self, name: &str) -> Option<String> {
        (self.variable)(name).filter(|value| !value.is_empty())
    }

    fn word(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.trim().to_lowercase())
    }

    fn number(&mut self, name: &str, most: u64) -> Option<u64> {
        let text = self.word(name)?;
        let number = text
            .parse()
            .ok()
            .filter(|number| (1..=most).contains(number));
        if number.is_none() {
            self.warnings.push(format!(
                "{name} is {text:?}, so its default is used: it takes 1 to {most}"
            ));
        }
        number
    }
}

impl Tls {
    fn for_grpc(self) -> ClientTlsConfig {
        let config = match self.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match self.identity {
            Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
            None => config,
        }
    }

    fn for_http(
        self,
        mut client: reqwest::ClientBuilder,
    ) -> reqwest::Result<reqwest::ClientBuilder> {
        if let Some(pem) = self.authority {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        if let Some((certificate, key)) = self.identity {
            client = client.identity(reqwest::Identity::from_pem(
                &[certificate, key].join(&b'\n'),
            )?);
        }
        Ok(client)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://127.0.0.1:4318");

    fn with<T>(
        variables: &[(&str, &str)],
        ask: impl FnOnce(&mut Settings) -> T,
    ) -> (T, Vec<String>) {
        let variable = |name: &str| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some((*value).to_owned())
        };
        let mut warnings = Vec::new();
        (ask(&mut Settings::new(&variable, &mut warnings)), warnings)
    }

    #[test]
    fn the_variables_switch_traces_on_and_an_unknown_exporter_is_a_warning() {
        let exporter = "OTEL_TRACES_EXPORTER";
        for (variables, is_on, warned) in [
            (&[][..], false, 0),
            (&[("OTEL_SERVICE_NAME", "x")], false, 0),
            (&[ENDPOINT], true, 0),
            (&[(exporter, "otlp")], true, 0),
            (&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")], false, 0),
            (&[ENDPOINT, (exporter, "none")], false, 0),
            (&[ENDPOINT, (exporter, "zipkin")], false, 1),
            (&[(exporter, "console, OTLP")], true, 1),
        ] {
            let (found, warnings) = with(variables, |settings| settings.is_asked_for());
            assert_eq!((found, warnings.len()), (is_on, warned), "{variables:?}");
        }
    }

    #[test]
    fn a_setting_that_leaves_no_way_to_send_turns_traces_off_and_is_named() {
        for setting in [
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4318"),
            (
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
                "http://me:hunter2@a b",
            ),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/nonexistent"),
        ] {
            let (exporter, warnings) = with(&[ENDPOINT, setting], |settings| settings.exporter());
            assert!(exporter.is_none());
            let [warning] = &warnings[..] else {
                panic!("{warnings:?}")
            };
            assert!(
                warning.contains(setting.0) && !warning.contains("hunter2"),
                "{warning}"
            );
        }
    }
}
