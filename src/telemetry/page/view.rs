//! What the page shows, bounded however large the cluster is.

use serde::Serialize;

use crate::telemetry::{
    report::{EngineReport, ResourceReport},
    timeline::Window,
};

const ROWS: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View<'a> {
    version: &'static str,
    leader: bool,
    holding: Option<&'a str>,
    /// Why a probe fails, if one does.
    trouble: Option<String>,
    workers: usize,
    workers_busy: usize,
    queued: usize,
    oldest_pending_seconds: f64,
    replicas: Replicas,
    latency: Window,
    /// How many resources match the filter, of which the first are listed.
    matching: usize,
    resources: Vec<Resource<'a>>,
    failures: Vec<Failure<'a>>,
}

#[derive(Serialize)]
struct Replicas {
    ready: usize,
    pending: usize,
    failed: usize,
}

#[derive(Serialize)]
struct Resource<'a> {
    name: String,
    kind: &'static str,
    state: State,
    message: &'a str,
    replicas: Replicas,
}

/// In the order of listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum State {
    Failing,
    Working,
    Cordoned,
    Ready,
}

#[derive(Serialize)]
struct Failure<'a> {
    resource: String,
    namespace: &'a str,
    object: &'a str,
    cause: &'a str,
}

impl<'a> View<'a> {
    pub fn new(
        report: &'a EngineReport,
        trouble: Option<String>,
        latency: Window,
        filter: &str,
    ) -> Self {
        let mut matching: Vec<&ResourceReport> = report
            .resources
            .iter()
            .map(|resource| &**resource)
            .filter(|resource| matches(resource, filter))
            .collect();
        matching.sort_by_key(|it| (State::of(it), &it.namespace, &it.name));
        let failures = matching.iter().flat_map(|resource| {
            resource.failures.iter().map(|failure| Failure {
                resource: full_name(resource),
                namespace: &failure.namespace,
                object: &failure.object,
                cause: &failure.cause,
            })
        });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            leader: report.leader,
            holding: report.holding.as_deref(),
            trouble,
            workers: report.workers,
            workers_busy: report.workers_busy,
            queued: report.total(|it| it.queued),
            oldest_pending_seconds: report.oldest_pending().as_secs_f64(),
            replicas: Replicas {
                ready: report.total(|it| it.replicas_ready),
                pending: report.total(|it| it.replicas_pending),
                failed: report.total(|it| it.replicas_failed),
            },
            latency,
            matching: matching.len(),
            resources: matching
                .iter()
                .take(ROWS)
                .map(|it| Resource::of(it))
                .collect(),
            failures: failures.take(ROWS).collect(),
        }
    }
}

impl<'a> Resource<'a> {
    fn of(report: &'a ResourceReport) -> Self {
        Self {
            name: full_name(report),
            kind: match report.namespace {
                Some(_) => "TenantResource",
                None => "GlobalTenantResource",
            },
            state: State::of(report),
            message: &report.message,
            replicas: Replicas {
                ready: report.replicas_ready,
                pending: report.replicas_pending,
                failed: report.replicas_failed,
            },
        }
    }
}

impl State {
    fn of(resource: &ResourceReport) -> Self {
        if resource.cordoned {
            Self::Cordoned
        } else if resource.ready == Some(false) || resource.replicas_failed > 0 {
            Self::Failing
        } else if resource.ready.is_none() || resource.replicas_pending > 0 {
            Self::Working
        } else {
            Self::Ready
        }
    }
}

fn matches(resource: &ResourceReport, filter: &str) -> bool {
    filter.is_empty()
        || full_name(resource).contains(filter)
        || resource
            .failures
            .iter()
            .any(|it| it.namespace.contains(filter))
}

fn full_name(resource: &ResourceReport) -> String {
    match &resource.namespace {
        Some(namespace) => format!("{namespace}/{}", resource.name),
        None => resource.name.clone(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::telemetry::timeline::Timeline;

    #[test]
    fn among_thousands_the_failing_resource_comes_first_and_any_can_be_found() {
        let resource = |index| ResourceReport {
            name: format!("r{index:04}"),
            ready: Some(index != 2500),
            ..ResourceReport::default()
        };
        let report = EngineReport {
            resources: (0..3000).map(resource).map(Arc::new).collect(),
            ..EngineReport::default()
        };
        let view = |filter| View::new(&report, None, Timeline::default().window(60), filter);

        let all = view("");
        assert_eq!((all.matching, all.resources.len()), (3000, ROWS));
        assert_eq!(all.resources[0].name, "r2500");
        let found = view("2999");
        assert_eq!(
            (found.matching, found.resources[0].state),
            (1, State::Ready)
        );
    }
}
