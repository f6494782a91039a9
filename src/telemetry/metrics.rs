//! The instruments that the engine records to, and their rendering for Prometheus.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, MeterProvider},
};
use opentelemetry_sdk::metrics::{Instrument, InstrumentKind, SdkMeterProvider, Stream};
use prometheus::proto::{self, MetricFamily};

use super::{
    gauges::Gauges,
    report::EngineReport,
    timeline::Timeline,
    writes::{Writes, label},
};
use crate::model::{Effect, ResourceId, Trigger};

pub(super) const SCOPE: &str = env!("CARGO_PKG_NAME");

const LATENCY: &str = "tenant_replicator_replication_latency_seconds";
const LATENCY_HELP: &str = "Time from seeing a change to the replica's write being acknowledged.";
const LATENCY_BOUNDS: [f64; 17] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
    300.0, 1800.0,
];
/// Two conditions for each of 14,000 resources of a kind. The SDK's default is 2,000 series, and
/// it allocates its table up front.
const CONDITION_SERIES: usize = 28_000;

/// A handle to record with. The default records nowhere.
#[derive(Clone, Default)]
pub struct Metrics(Option<Arc<Instruments>>);

struct Instruments {
    latency: Histogram<f64>,
    api_requests: Counter<u64>,
    timeline: Arc<Timeline>,
    writes: Writes,
}

impl Metrics {
    /// Records one acknowledged write of a replica.
    pub fn replicated(&self, trigger: Trigger, latency: Duration) {
        if let Some(instruments) = &self.0 {
            let labels = [KeyValue::new("trigger", trigger.label())];
            instruments.latency.record(latency.as_secs_f64(), &labels);
            instruments.timeline.record(trigger, latency);
        }
    }

    pub fn resource_appeared(&self, id: &ResourceId) {
        self.0
            .iter()
            .for_each(|instruments| instruments.writes.appeared(id));
    }

    pub fn resource_gone(&self, id: &ResourceId) {
        self.0
            .iter()
            .for_each(|instruments| instruments.writes.gone(id));
    }

    pub fn changed(&self, id: &ResourceId, effect: Effect) {
        self.0
            .iter()
            .for_each(|instruments| instruments.writes.count(id, effect));
    }

    /// Records one request to the API server. Code 0 means that no reply came.
    pub fn api_request(&self, verb: &'static str, code: u16) {
        if let Some(instruments) = &self.0 {
            let labels = [
                KeyValue::new("code", i64::from(code)),
                KeyValue::new("verb", verb),
            ];
            instruments.api_requests.add(1, &labels);
        }
    }
}

pub(super) struct Exporter {
    provider: SdkMeterProvider,
    registry: prometheus::Registry,
    instruments: Arc<Instruments>,
    gauges: Gauges,
}

impl Exporter {
    pub fn new() -> anyhow::Result<Self> {
        let registry = prometheus::Registry::new();
        describe_process(&registry).context("cannot set up metrics")?;
        let reader = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_target_info()
            .scope_info_enabled(false)
            .build()
            .context("cannot set up metrics")?;
        let provider = SdkMeterProvider::builder()
            .with_reader(reader)
            .with_view(room_for_every_resource)
            .build();
        let meter = provider.meter(SCOPE);
        let instruments = Instruments {
            latency: meter
                .f64_histogram(LATENCY)
                .with_description(LATENCY_HELP)
                .with_boundaries(LATENCY_BOUNDS.to_vec())
                .build(),
            api_requests: meter
                .u64_counter("tenant_replicator_api_requests")
                .with_description("Requests to the API server. Code 0 means that no reply came.")
                .build(),
            timeline: Arc::default(),
            writes: Writes::default(),
        };
        Ok(Self {
            gauges: Gauges::register(&meter),
            instruments: Arc::new(instruments),
            provider,
            registry,
        })
    }

    pub fn install_globally(&self) {
        opentelemetry::global::set_meter_provider(self.provider.clone());
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(Some(self.instruments.clone()))
    }

    pub fn timeline(&self) -> Arc<Timeline> {
        self.instruments.timeline.clone()
    }

    /// Renders every series in Prometheus's text format, with gauges taken from `report`.
    pub fn scrape(&self, report: EngineReport) -> prometheus::Result<String> {
        self.gauges.set(report);
        let mut families = self.registry.gather();
        add_idle_triggers(&mut families);
        families.extend(self.instruments.writes.families());
        prometheus::TextEncoder::new().encode_to_string(&families)
    }
}

fn describe_process(registry: &prometheus::Registry) -> prometheus::Result<()> {
    let build = prometheus::Opts::new(
        "tenant_replicator_build_info",
        "Always 1. The label gives the controller's version.",
    );
    let build =
        prometheus::IntGauge::with_opts(build.const_label("version", env!("CARGO_PKG_VERSION")))?;
    build.set(1);
    #[cfg(target_os = "linux")]
    registry.register(Box::new(
        prometheus::process_collector::ProcessCollector::for_self(),
    ))?;
    registry.register(Box::new(build))
}

fn room_for_every_resource(instrument: &Instrument) -> Option<Stream> {
    let per_resource = instrument.kind() == InstrumentKind::ObservableGauge
        && [
            "resource_condition",
            "budget_used",
            "prune_held",
            "nothing_selected",
            "rollout_stage",
            "timestamp_seconds",
            "refused_logins",
            "paused_replicas",
        ]
        .iter()
        .any(|ending| instrument.name().ends_with(ending));
    let stream = Stream::builder().with_cardinality_limit(CONDITION_SERIES);
    per_resource.then(|| stream.build().ok()).flatten()
}

/// The SDK exports a series only after its first observation. `rate()` needs a zero before that,
/// or the first rotation after a restart would never show.
fn add_idle_triggers(families: &mut Vec<MetricFamily>) {
    let position = families.iter().position(|family| family.name() == LATENCY);
    let mut family = position.map_or_else(MetricFamily::default, |at| families.remove(at));
    family.set_name(LATENCY.to_owned());
    family.set_help(LATENCY_HELP.to_owned());
    family.set_field_type(proto::MetricType::HISTOGRAM);
    for trigger in Trigger::ALL.map(Trigger::label) {
        let mut labels = family
            .get_metric()
            .iter()
            .flat_map(proto::Metric::get_label);
        if !labels.any(|label| label.value() == trigger) {
            family.mut_metric().push(empty_histogram(trigger));
        }
    }
    families.push(family);
}

fn empty_histogram(trigger: &str) -> proto::Metric {
    let buckets = LATENCY_BOUNDS.map(|bound| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound);
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.to_vec());
    let mut metric = proto::Metric::from_label(vec![label("trigger", trigger)]);
    metric.set_histogram(histogram);
    metric
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::report::ResourceReport;

    fn report(resources: usize, namespace: Option<&str>) -> EngineReport {
        let resource = |index| ResourceReport {
            namespace: namespace.map(str::to_owned),
            name: format!("r{index}"),
            ready: Some(true),
            replicas: crate::status::Replicas {
                ready: 2,
                ..Default::default()
            },
            ..ResourceReport::default()
        };
        EngineReport {
            leader: true,
            resources: (0..resources)
                .map(resource)
                .map(|it| crate::telemetry::report::Served {
                    report: Arc::new(it),
                    ..Default::default()
                })
                .collect(),
            ..EngineReport::default()
        }
    }

    #[track_caller]
    fn assert_line(text: &str, line: &str) {
        assert!(text.lines().any(|it| it == line), "no {line} in\n{text}");
    }

    #[test]
    fn every_trigger_starts_at_zero_and_counts_its_own_writes() {
        let exporter = Exporter::new().unwrap();
        let before = exporter.scrape(report(0, None)).unwrap();
        assert_line(&before, &format!("{LATENCY}_count{{trigger=\"drift\"}} 0"));

        let metrics = exporter.metrics();
        metrics.replicated(Trigger::Drift, Duration::from_millis(20));
        metrics.api_request("patch", 201);
        let after = exporter.scrape(report(0, None)).unwrap();
        for series in [
            "_bucket{trigger=\"drift\",le=\"0.01\"} 0",
            "_bucket{trigger=\"drift\",le=\"0.025\"} 1",
            "_count{trigger=\"spec\"} 0",
        ] {
            assert_line(&after, &format!("{LATENCY}{series}"));
        }
        assert_eq!(after.matches("_count{").count(), Trigger::ALL.len());
        assert_line(
            &after,
            "tenant_replicator_api_requests_total{code=\"201\",verb=\"patch\"} 1",
        );
    }

    #[test]
    fn all_of_3000_resources_have_series_and_lose_them_when_they_go() {
        let exporter = Exporter::new().unwrap();
        for (namespace, prefix) in [
            (None, "\ncapsule_global_resource_condition{"),
            (Some("solar"), "\ncapsule_resource_condition{"),
        ] {
            let text = exporter.scrape(report(3000, namespace)).unwrap();
            assert_eq!(text.matches(prefix).count(), 6000);
            assert_line(&text, "tenant_replicator_replicas{state=\"ready\"} 6000");
            let text = exporter.scrape(report(1, namespace)).unwrap();
            assert_eq!(text.matches("_resource_condition{").count(), 2);
        }
    }

    #[test]
    fn a_standby_reports_no_replicas_and_no_conditions() {
        let standby = EngineReport {
            leader: false,
            ..report(1, None)
        };
        let text = Exporter::new().unwrap().scrape(standby).unwrap();
        assert_line(&text, "tenant_replicator_leader 0");
        assert_line(&text, "tenant_replicator_replicas{state=\"ready\"} 0");
        assert!(!text.contains("_resource_condition{"), "{text}");
    }

    #[test]
    fn condition_gauges_have_capsules_labels() {
        let text = Exporter::new()
            .unwrap()
            .scrape(report(1, Some("solar")))
            .unwrap();
        for (condition, value) in [("Ready", 1), ("Cordoned", 0)] {
            let labels =
                format!("condition=\"{condition}\",name=\"r0\",target_namespace=\"solar\"");
            assert_line(
                &text,
                &format!("capsule_resource_condition{{{labels}}} {value}"),
            );
        }
    }
}
