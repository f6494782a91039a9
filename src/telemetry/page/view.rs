//! What the page shows, bounded however large the cluster is. Every list has its true count beside it.

use arcstr::ArcStr;
use serde::Serialize;

use crate::{
    api::{GLOBAL_KIND, TENANT_KIND, status::HistoryEntry},
    inspect::groups::{Group, Place, Verb, Verdict, gather},
    model::ResourceId,
    status::FailureReport,
    stored::entry::cause_in,
    telemetry::{
        report::{EngineReport, Replicas, ResourceReport},
        timeline::Window,
    },
};

const ROWS: usize = 100;
const PLACES: usize = 20;
const CHANGES: usize = 20;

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
    /// How many resources are in the state `Failing`, whatever the filter.
    failing: usize,
    latency: Window,
    /// How many resources match the filter, of which the first are listed.
    matching: usize,
    resources: Vec<Resource<'a>>,
    /// The first failures, one by one.
    failures: Vec<Failure<'a>>,
    matching_causes: usize,
    /// The largest first.
    causes: Vec<CauseGroup>,
    /// The latest first.
    history: Vec<Change<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Resource<'a> {
    name: String,
    kind: &'static str,
    state: State,
    message: &'a str,
    prune_held: Option<&'a str>,
    nothing_selected: Option<&'a str>,
    rolling_out: Option<&'a str>,
    not_verified: Option<&'a str>,
    replicas: Replicas,
}

/// In the order of listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum State {
    Failing,
    Held,
    Empty,
    Working,
    RollingOut,
    Paused,
    Cordoned,
    Ready,
}

#[derive(Serialize)]
struct Failure<'a> {
    resource: String,
    namespace: &'a str,
    object: String,
    cause: &'a str,
}

#[derive(Serialize)]
struct CauseGroup {
    resource: String,
    /// Empty where nothing could be rendered.
    object: String,
    cause: ArcStr,
    count: usize,
    /// The first of them.
    places: Vec<String>,
}

#[derive(Serialize)]
struct Change<'a> {
    resource: String,
    #[serde(flatten)]
    entry: &'a HistoryEntry,
}

/// Finds its text in any case.
struct Filter(String);

impl Filter {
    fn finds(&self, text: &str) -> bool {
        self.0.is_empty() || text.to_lowercase().contains(&self.0)
    }

    /// A resource that matches by name shows all its failures.
    fn failures_of<'a>(
        &self,
        resource: &'a ResourceReport,
    ) -> impl Iterator<Item = &'a FailureReport> {
        let by_name = self.finds(&full_name(resource));
        resource.failures.iter().filter(move |it| {
            by_name
                || [&*it.namespace, &it.tenant, &object(it), &it.cause]
                    .iter()
                    .any(|text| self.finds(text))
        })
    }

    fn changes_of<'a>(
        &self,
        resource: &'a ResourceReport,
    ) -> impl Iterator<Item = &'a HistoryEntry> {
        let by_name = self.finds(&full_name(resource));
        let entries = resource.history.iter().map(|entry| &**entry);
        entries.filter(move |it| {
            by_name
                || it
                    .namespaces
                    .iter()
                    .chain([&it.cause])
                    .any(|text| self.finds(text))
        })
    }
}

impl<'a> View<'a> {
    pub fn new(
        report: &'a EngineReport,
        trouble: Option<String>,
        latency: Window,
        filter: &str,
    ) -> Self {
        let filter = Filter(filter.to_lowercase());
        let all = || report.resources.iter().map(|resource| &**resource);
        let mut matching: Vec<_> = all()
            .filter(|it| {
                filter.finds(&full_name(it))
                    || filter.failures_of(it).next().is_some()
                    || filter.changes_of(it).next().is_some()
            })
            .collect();
        matching.sort_by_key(|it| (State::of(report, it), &it.namespace, &it.name));
        let failures = matching.iter().flat_map(|resource| {
            filter.failures_of(resource).map(|failure| Failure {
                resource: full_name(resource),
                namespace: &failure.namespace,
                object: object(failure),
                cause: &failure.cause,
            })
        });
        let mut causes: Vec<_> = matching.iter().flat_map(|it| causes(it, &filter)).collect();
        causes.sort_by_key(|it| std::cmp::Reverse(it.count));
        let mut history: Vec<_> = matching
            .iter()
            .flat_map(|it| filter.changes_of(it).map(move |entry| (*it, entry)))
            .collect();
        history.sort_by_key(|(_, entry)| std::cmp::Reverse(&entry.time));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            leader: report.leader,
            holding: report.holding.as_deref(),
            workers: report.workers,
            workers_busy: report.workers_busy,
            queued: report.total(|it| it.queued),
            oldest_pending_seconds: report.oldest_pending().as_secs_f64(),
            replicas: report.replicas(),
            failing: all()
                .filter(|it| State::of(report, it) == State::Failing)
                .count(),
            matching: matching.len(),
            resources: matching
                .iter()
                .take(ROWS)
                .map(|it| Resource::of(report, it))
                .collect(),
            failures: failures.take(ROWS).collect(),
            matching_causes: causes.len(),
            causes: causes.into_iter().take(ROWS).collect(),
            history: history
                .into_iter()
                .take(CHANGES)
                .map(|(it, entry)| Change {
                    resource: full_name(it),
                    entry,
                })
                .collect(),
            trouble,
            latency,
        }
    }
}

/// Grouped as the commands group them.
fn causes(resource: &ResourceReport, filter: &Filter) -> Vec<CauseGroup> {
    let id = ResourceId::new("", resource.namespace.as_deref(), &resource.name);
    let single = filter.failures_of(resource).map(|it| Group {
        verb: Verb::Is(Verdict::Failed),
        resource: id.clone(),
        kind: it.kind.clone(),
        detail: cause_in(&it.cause).into(),
        objects: vec![Place {
            namespace: it.namespace.clone(),
            name: it.name.clone(),
            tenant: it.tenant.clone(),
        }],
    });
    let spell = |group: Group| {
        let name = group.common_name();
        let place = |place: &Place| match (&*place.namespace, &name) {
            ("", None) => place.name.to_string(),
            ("", Some(_)) => place.tenant.to_string(),
            (namespace, None) => format!("{namespace}/{}", place.name),
            (namespace, Some(_)) => namespace.into(),
        };
        CauseGroup {
            resource: full_name(resource),
            count: group.objects.len(),
            places: group
                .objects
                .iter()
                .take(PLACES)
                .map(place)
                .filter(|it| !it.is_empty())
                .collect(),
            object: name.filter(|it| !it.is_empty()).map_or_else(
                || group.kind.to_string(),
                |name| format!("{}/{name}", group.kind),
            ),
            cause: group.detail,
        }
    };
    gather(single.collect()).into_iter().map(spell).collect()
}

impl<'a> Resource<'a> {
    fn of(engine: &EngineReport, report: &'a ResourceReport) -> Self {
        Self {
            name: full_name(report),
            kind: if report.namespace.is_some() {
                TENANT_KIND
            } else {
                GLOBAL_KIND
            },
            state: State::of(engine, report),
            message: &report.message,
            prune_held: report.prune_held.as_deref(),
            nothing_selected: report.nothing_selected.as_deref(),
            rolling_out: report.rolling_out.as_ref().map(|it| &*it.message),
            not_verified: report.not_verified.as_deref(),
            replicas: engine.replicas_of(report),
        }
    }
}

impl State {
    fn of(engine: &EngineReport, resource: &ResourceReport) -> Self {
        let is_unfinished = resource.ready.is_none() || resource.replicas.pending > 0;
        match resource {
            ResourceReport { cordoned: true, .. } => Self::Cordoned,
            ResourceReport { yields: true, .. } => Self::Paused,
            // A hold may be all that keeps the resource from being ready.
            ResourceReport {
                prune_held: Some(held),
                ..
            } if resource.replicas.failed == 0
                && (resource.ready != Some(false) || resource.message == *held) =>
            {
                Self::Held
            }
            _ if resource.ready == Some(false) || resource.replicas.failed > 0 => Self::Failing,
            _ if is_unfinished && engine.holding.is_some() => Self::Paused,
            _ if resource.rolling_out.is_some() => Self::RollingOut,
            _ if is_unfinished => Self::Working,
            ResourceReport {
                nothing_selected: Some(_),
                ..
            } => Self::Empty,
            _ => Self::Ready,
        }
    }
}

fn object(failure: &FailureReport) -> String {
    match &*failure.kind {
        "" => String::new(),
        kind => format!("{kind}/{}", failure.name),
    }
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

    fn view<'a>(report: &'a EngineReport, filter: &str) -> View<'a> {
        View::new(report, None, Timeline::default().window(60), filter)
    }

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

        let all = view(&report, "");
        assert_eq!((all.matching, all.resources.len()), (3000, ROWS));
        assert_eq!(all.resources[0].name, "r2500");
        let found = view(&report, "R2999");
        assert_eq!(
            (found.matching, found.resources[0].state),
            (1, State::Ready)
        );
    }

    #[test]
    fn one_cause_in_a_thousand_namespaces_is_one_group_and_the_last_of_them_is_found() {
        let failure = |index| FailureReport {
            namespace: format!("n{index:03}").into(),
            kind: "Secret".into(),
            name: "regcred".into(),
            cause: format!("apply failed for item replica: n{index:03} is full").into(),
            ..FailureReport::default()
        };
        let resource = ResourceReport {
            failures: (0..1000).map(failure).collect(),
            ..ResourceReport::default()
        };
        let report = EngineReport {
            resources: vec![resource.into()],
            ..EngineReport::default()
        };
        for (filter, count, cause) in [
            ("", 1000, "{{namespace}} is full"),
            ("N999", 1, "n999 is full"),
        ] {
            let causes = view(&report, filter).causes;
            assert_eq!(
                (causes.len(), causes[0].count, &*causes[0].cause),
                (1, count, cause)
            );
        }
    }
}
