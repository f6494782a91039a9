//! Gauges, computed from one report per scrape, so that a series goes when its subject does.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Meter},
};

use super::report::{EngineReport, Replicas, ResourceReport, Served};
use crate::objects::RollingOut;

type Observer<'a> = &'a dyn AsyncInstrument<f64>;
type Observe = fn(&EngineReport, Observer<'_>);

const GAUGES: [(&str, &str, Observe); 24] = [
    (
        "tenant_replicator_replicas",
        "Replicas, by state.",
        replicas,
    ),
    (
        "tenant_replicator_resource_failures",
        "A resource's failed replicas, or 1 if it fails as a whole. Absent while nothing fails.",
        |report, gauge| unless_zero(report, gauge, |it| it.failure_count()),
    ),
    (
        "tenant_replicator_resource_pending_seconds",
        "Age of a resource's oldest change that is not yet written. Absent below ten seconds.",
        |report, gauge| {
            unless_zero(report, gauge, |it| {
                let seconds = it
                    .oldest_pending
                    .map(|since| since.elapsed().as_secs() as usize);
                seconds.filter(|seconds| *seconds >= 10).unwrap_or_default()
            })
        },
    ),
    (
        "tenant_replicator_prune_held",
        "Removals that a resource's prune limit holds. Absent while it holds none.",
        |report, gauge| {
            unless_zero(report, gauge, |it| {
                it.prune_held
                    .as_ref()
                    .map_or(0, |_| it.replicas.held.max(1))
            })
        },
    ),
    (
        "tenant_replicator_nothing_selected",
        "1 for a resource that reaches no target, or whose reference finds nothing. Otherwise absent.",
        |report, gauge| unless_zero(report, gauge, |it| it.nothing_selected.is_some().into()),
    ),
    (
        "tenant_replicator_rollout_stage",
        "The stage in force, counted from 1, while a later one is to come. Otherwise absent.",
        |report, gauge| {
            for (resource, rollout) in rollouts(report) {
                let ready = resource.ready.map_or("unknown".into(), |it| it.to_string());
                let more = [("state", rollout.reason.into()), ("ready", ready)]
                    .map(|(key, value)| KeyValue::new(key, value));
                gauge.observe(
                    rollout.stage as f64,
                    &[labels_of(resource), more.into()].concat(),
                );
            }
        },
    ),
    (
        "tenant_replicator_rollout_stage_timestamp_seconds",
        "When the stage in force was done, and when the next begins if it needs no approval.",
        |report, gauge| {
            for (resource, rollout) in rollouts(report) {
                for (event, at) in [("done", rollout.done_at), ("next", rollout.next_at)] {
                    let labels =
                        [labels_of(resource), vec![KeyValue::new("event", event)]].concat();
                    at.inspect(|at| gauge.observe(at.as_second() as f64, &labels));
                }
            }
        },
    ),
    (
        "tenant_replicator_refused_logins",
        "Pull secrets of a resource that verifyImages finds fault with. Absent while there is none.",
        |report, gauge| unless_zero(report, gauge, |it| it.refused_logins),
    ),
    (
        "tenant_replicator_paused_replicas",
        "Replicas with work that waits for the end of a pause or a cordon. Absent while there is none.",
        |report, gauge| {
            unless_zero(report, gauge, |it| {
                if it.cordoned {
                    it.replicas.paused + it.replicas.staged
                } else {
                    0
                }
            })
        },
    ),
    (
        "tenant_replicator_certificate_expiry_timestamp_seconds",
        "When the certificate of a TLS Secret that a resource copies or makes expires.",
        |report, gauge| {
            for resource in &report.resources {
                for (source, expires) in &resource.certificates {
                    let source = KeyValue::new("source", source.to_string());
                    gauge.observe(
                        expires.as_second() as f64,
                        &[labels_of(resource), vec![source]].concat(),
                    );
                }
            }
        },
    ),
    (
        "tenant_replicator_source_cluster_up",
        "1 while every watch in another cluster works, else 0. Absent for one that no resource reads.",
        |report, gauge| {
            for (name, is_up) in &report.source_clusters {
                // Fleets add a label `cluster` to every series.
                gauge.observe(
                    (*is_up).into(),
                    &[KeyValue::new("source_cluster", name.to_string())],
                );
            }
        },
    ),
    (
        "tenant_replicator_queue_depth",
        "Objects waiting for a worker.",
        |report, gauge| gauge.observe(report.total(|it| it.queued) as f64, &[]),
    ),
    (
        "tenant_replicator_oldest_pending_seconds",
        "Age of the oldest change that is not yet written.",
        |report, gauge| gauge.observe(report.oldest_pending().as_secs_f64(), &[]),
    ),
    (
        "tenant_replicator_workers",
        "Size of the worker pool.",
        |report, gauge| gauge.observe(report.workers as f64, &[]),
    ),
    (
        "tenant_replicator_workers_busy",
        "Workers with a job in flight.",
        |report, gauge| gauge.observe(report.workers_busy as f64, &[]),
    ),
    (
        "tenant_replicator_tenant_budget_used",
        "The share of a tenant's budget that is in use, from 0.01 up.",
        budgets,
    ),
    (
        "tenant_replicator_resources_over_budget",
        "TenantResources that a budget has stopped.",
        |report, gauge| gauge.observe(report.total(|it| it.over_budget.into()) as f64, &[]),
    ),
    (
        "tenant_replicator_resources_stuck",
        "Resources whose reconciler has made no progress for --stall-timeout.",
        |report, gauge| gauge.observe(report.total(|it| it.is_stuck.into()) as f64, &[]),
    ),
    (
        "tenant_replicator_resource_stuck",
        "1 for each of those resources. Otherwise absent.",
        |report, gauge| unless_zero(report, gauge, |it| it.is_stuck.into()),
    ),
    (
        "tenant_replicator_watch_age_seconds",
        "Time since the server was heard from, on the quietest watch of a role and kind.",
        watch_ages,
    ),
    (
        "tenant_replicator_leader",
        "1 on the instance that writes, 0 on a standby.",
        |report, gauge| gauge.observe(report.leader.into(), &[]),
    ),
    (
        "tenant_replicator_holding",
        "1 while writes are held, because of a rival controller or a broken watch.",
        |report, gauge| gauge.observe(report.holding.is_some().into(), &[]),
    ),
    (
        "capsule_global_resource_condition",
        "1 where a condition of a GlobalTenantResource is true, else 0.",
        |report, gauge| conditions(report, gauge, false),
    ),
    (
        "capsule_resource_condition",
        "1 where a condition of a TenantResource is true, else 0.",
        |report, gauge| conditions(report, gauge, true),
    ),
];

/// The SDK runs callbacks under its lock, so they read a stored report and never call the engine.
pub(super) struct Gauges(Arc<ArcSwap<EngineReport>>);

impl Gauges {
    pub fn register(meter: &Meter) -> Self {
        let latest = Arc::new(ArcSwap::from_pointee(EngineReport::default()));
        for (name, help, observe) in GAUGES {
            let latest = latest.clone();
            meter
                .f64_observable_gauge(name)
                .with_description(help)
                .with_callback(move |gauge| observe(&latest.load_full(), gauge))
                .build();
        }
        Self(latest)
    }

    pub fn set(&self, mut report: EngineReport) {
        // A standby never tries a write, so what fails for the leader would look like a stall.
        if !report.leader {
            report.resources.clear();
        }
        self.0.store(Arc::new(report));
    }
}

impl EngineReport {
    pub(super) fn total(&self, count: impl Fn(&Served) -> usize) -> usize {
        self.resources.iter().map(count).sum()
    }

    /// While the whole process holds still, no work is under way.
    pub(super) fn replicas_of(&self, resource: &ResourceReport) -> Replicas {
        match self.holding {
            Some(_) => resource.replicas.paused(),
            None => resource.replicas,
        }
    }

    pub(super) fn replicas(&self) -> Replicas {
        let total = |count: fn(Replicas) -> usize| self.total(|it| count(self.replicas_of(it)));
        Replicas {
            ready: total(|it| it.ready),
            pending: total(|it| it.pending),
            failed: total(|it| it.failed),
            paused: total(|it| it.paused),
            held: total(|it| it.held),
            staged: total(|it| it.staged),
            kept: total(|it| it.kept),
        }
    }

    pub(super) fn oldest_pending(&self) -> Duration {
        let since = self.resources.iter().filter_map(|it| it.oldest_pending);
        since.min().map_or(Duration::ZERO, |since| since.elapsed())
    }
}

fn replicas(report: &EngineReport, gauge: Observer<'_>) {
    let Replicas {
        ready,
        pending,
        failed,
        paused,
        held,
        staged,
        kept,
    } = report.replicas();
    for (state, count) in [
        ("ready", ready),
        ("pending", pending),
        ("failed", failed),
        ("paused", paused),
        ("held", held),
        ("staged", staged),
        ("kept", kept),
    ] {
        gauge.observe(count as f64, &[KeyValue::new("state", state)]);
    }
}

fn unless_zero(report: &EngineReport, gauge: Observer<'_>, count: fn(&Served) -> usize) {
    for resource in report.resources.iter().filter(|it| count(it) > 0) {
        let mut labels = labels_of(resource);
        labels.extend(
            resource
                .tenant
                .iter()
                .map(|name| KeyValue::new("tenant", name.to_string())),
        );
        gauge.observe(count(resource) as f64, &labels);
    }
}

fn rollouts(report: &EngineReport) -> impl Iterator<Item = (&ResourceReport, &RollingOut)> {
    (report.resources.iter()).filter_map(|it| Some((&**it, it.rolling_out.as_ref()?)))
}

fn budgets(report: &EngineReport, gauge: Observer<'_>) {
    for it in &report.budgets {
        let labels = [
            KeyValue::new("budget", it.budget),
            KeyValue::new("tenant", it.tenant.clone()),
        ];
        gauge.observe(it.used, &labels);
    }
}

fn watch_ages(report: &EngineReport, gauge: Observer<'_>) {
    let mut oldest = BTreeMap::<_, Duration>::new();
    for watch in &report.watches {
        let age = oldest.entry((watch.role, &watch.kind)).or_default();
        *age = watch.age.max(*age);
    }
    for ((role, kind), age) in oldest {
        let labels = [
            KeyValue::new("kind", kind.clone()),
            KeyValue::new("role", role),
        ];
        gauge.observe(age.as_secs_f64(), &labels);
    }
}

fn labels_of(resource: &ResourceReport) -> Vec<KeyValue> {
    let namespace = resource
        .namespace
        .clone()
        .map(|name| KeyValue::new("target_namespace", name));
    [KeyValue::new("name", resource.name.clone())]
        .into_iter()
        .chain(namespace)
        .collect()
}

fn conditions(report: &EngineReport, gauge: Observer<'_>, namespaced: bool) {
    let resources = report.resources.iter();
    for resource in resources.filter(|it| it.namespace.is_some() == namespaced) {
        for (condition, holds) in [
            ("Ready", resource.ready == Some(true)),
            ("Cordoned", resource.cordoned),
        ] {
            let mut labels = labels_of(resource);
            labels.push(KeyValue::new("condition", condition));
            gauge.observe(holds.into(), &labels);
        }
    }
}
