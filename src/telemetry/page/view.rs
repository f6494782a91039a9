//! What the page shows, bounded however large the cluster is. Every list has its true count beside it.

use arcstr::ArcStr;
use serde::Serialize;

use super::row::{Row, State};
use crate::{
    api::status::{ENTRIES_PER_CLASS, HistoryEntry},
    inspect::groups::{Fate, Group, Place, Verb, gather},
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View<'a> {
    version: &'static str,
    leader: bool,
    holding: Option<&'a str>,
    /// Why a probe fails, if one does.
    trouble: Option<String>,
    /// Resources that were deleted before this are not known.
    started: String,
    workers: usize,
    workers_busy: usize,
    queued: usize,
    oldest_pending_seconds: f64,
    replicas: Replicas,
    /// How many resources have a failure, and how many are cordoned or hold still, whatever the filter.
    failing: usize,
    paused: usize,
    latency: Window,
    /// How many resources match the filter, and how many of those are ready. The first are listed.
    matching: usize,
    matching_ready: usize,
    resources: Vec<Row>,
    /// The first failures, one by one.
    failures: Vec<Failure<'a>>,
    matching_causes: usize,
    /// The largest first.
    causes: Vec<CauseGroup>,
    matching_changes: usize,
    /// The latest first.
    history: Vec<Change<'a>>,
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

/// Finds its text, in any case, among the words that the page shows.
struct Filter(String);

/// A resource, and those of its failures and changes that the filter finds.
struct Found<'a> {
    row: Row,
    report: &'a ResourceReport,
    failures: Vec<&'a FailureReport>,
    changes: Vec<&'a HistoryEntry>,
}

impl Filter {
    fn finds(&self, text: &str) -> bool {
        self.0.is_empty() || text.to_lowercase().contains(&self.0)
    }

    /// A resource that matches by its name or state shows all its failures, and by its name all its changes.
    fn apply<'a>(&self, row: Row, report: &'a ResourceReport) -> Option<Found<'a>> {
        let by_row = row.words().any(|word| self.finds(word));
        let failures = Vec::from_iter(
            report
                .failures
                .iter()
                .filter(|it| report.prune_held.as_deref() != Some(&it.cause))
                .filter(|it| {
                    by_row
                        || [&*it.namespace, &it.tenant, &object(it), &it.cause]
                            .iter()
                            .any(|text| self.finds(text))
                }),
        );
        let changes = Vec::from_iter(report.history.iter().map(|it| &**it).filter(|it| {
            let mut lost = report.losses.get(&it.time).into_iter().flatten();
            self.finds(&row.name)
                || self.finds(&it.to_string())
                || lost.any(|name| self.finds(name))
        }));
        let is_found = by_row
            || !failures.is_empty()
            || !changes.is_empty()
            || row.messages().iter().any(|text| self.finds(text));
        is_found.then_some(Found {
            row,
            report,
            failures,
            changes,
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
        let live = report
            .resources
            .iter()
            .map(|it| (Row::of(report, it), &*it.report));
        let deleted = report
            .deleted
            .iter()
            .map(|(at, it)| (Row::of_deleted(*at, it), &**it));
        let mut matching = Vec::from_iter(
            live.chain(deleted)
                .filter_map(|(row, it)| filter.apply(row, it)),
        );
        matching.sort_by_key(|it| (it.row.state, &it.report.namespace, &it.report.name));
        let failures = matching.iter().flat_map(|found| {
            found.failures.iter().map(|failure| Failure {
                resource: found.row.name.clone(),
                namespace: &failure.namespace,
                object: object(failure),
                cause: &failure.cause,
            })
        });
        let mut causes: Vec<_> = matching.iter().flat_map(causes).collect();
        causes.sort_by_key(|it| std::cmp::Reverse(it.count));
        let mut history = Vec::from_iter(
            matching
                .iter()
                .flat_map(|it| it.changes.iter().map(|entry| (&it.row.name, *entry))),
        );
        history.sort_by_key(|(_, entry)| std::cmp::Reverse(&entry.time));
        let mut is_shown = HistoryEntry::first_of_each_class(ENTRIES_PER_CLASS);
        let shown = history.iter().filter(|(_, entry)| is_shown(entry));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            leader: report.leader,
            holding: report.holding.as_deref(),
            started: report.started.to_string(),
            workers: report.workers,
            workers_busy: report.workers_busy,
            queued: report.total(|it| it.queued),
            oldest_pending_seconds: report.oldest_pending().as_secs_f64(),
            replicas: report.replicas(),
            failing: report.total(|it| (it.failure_count() > 0).into()),
            paused: report.total(|it| (it.cordoned || it.yields).into()),
            failures: failures.take(ROWS).collect(),
            matching_causes: causes.len(),
            causes: causes.into_iter().take(ROWS).collect(),
            matching_changes: history.len(),
            history: shown
                .map(|(name, entry)| Change {
                    resource: name.to_string(),
                    entry,
                })
                .collect(),
            matching: matching.len(),
            matching_ready: matching
                .iter()
                .filter(|it| it.row.state == State::Ready)
                .count(),
            resources: matching.into_iter().take(ROWS).map(|it| it.row).collect(),
            trouble,
            latency,
        }
    }
}

/// Grouped as the commands group them.
fn causes(found: &Found) -> Vec<CauseGroup> {
    let resource = found.report;
    // A cause that belongs to the whole resource is why all those replicas fail that have none of their own.
    let is_placed = |it: &&FailureReport| !it.namespace.is_empty() || !it.kind.is_empty();
    let unexplained = (resource.replicas.failed)
        .saturating_sub(resource.failures.iter().filter(is_placed).count());
    let id = ResourceId::new("", resource.namespace.as_deref(), &resource.name);
    let single = found.failures.iter().map(|it| Group {
        verb: Verb::Is(Fate::Failed),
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
            resource: found.row.name.clone(),
            count: match &*group.objects {
                [only] if only.namespace.is_empty() && group.kind.is_empty() => unexplained.max(1),
                all => all.len(),
            },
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

fn object(failure: &FailureReport) -> String {
    match &*failure.kind {
        "" => String::new(),
        kind => format!("{kind}/{}", failure.name),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::telemetry::{report::Served, timeline::Timeline};

    fn served(report: ResourceReport) -> Served {
        Served {
            report: Arc::new(report),
            ..Served::default()
        }
    }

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
            resources: (0..3000).map(resource).map(served).collect(),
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
    fn a_name_that_is_the_same_everywhere_stays_as_it_is() {
        let failure = |namespace: &str| FailureReport {
            namespace: namespace.into(),
            tenant: "solar".into(),
            kind: "Secret".into(),
            name: "regcred".into(),
            cause: format!("solar-app-9 may not write in {namespace}").into(),
        };
        let resource = ResourceReport {
            failures: ["a", "b"].map(failure).into(),
            ..ResourceReport::default()
        };
        let report = EngineReport {
            resources: vec![served(resource)],
            ..EngineReport::default()
        };
        assert_eq!(
            view(&report, "").causes[0].cause,
            "solar-app-9 may not write in {{namespace}}"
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
            resources: vec![served(resource)],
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
