//! The ledger, and what went wrong around it, as a status and as a report.

use std::collections::BTreeSet;

use super::{
    epoch::Epoch,
    report::{FailureReport, ResourceReport},
    rows::{self, Row},
};
use crate::{
    aggregate::{Entry, State, Trouble},
    api::{
        spec::ServiceAccount,
        status::{CORDONED, Condition, HOLDING_MESSAGE, HOLDING_REASON, READY, Status, Truth},
    },
    model::{Failure, Name, ObjectKey, Reason},
    objects::{Context, Objects, TrackedKind, not_ready},
};

/// etcd refuses an object of 1.5 MiB.
const MAX_OBJECT_BYTES: usize = 1280 * 1024;
/// For the record of our own write in `managedFields`, and the note that the list is cut.
const MARGIN_BYTES: usize = 2048;
const CAUSES_TOLD: usize = 5;
const FAILURES_REPORTED: usize = 50;

/// A snapshot of one resource.
pub struct Facts<'a> {
    pub cx: &'a Context,
    pub objects: &'a Objects,
    pub epoch: &'a Epoch,
    /// Why the finalizer cannot be set.
    pub refusal: Option<Failure>,
    /// Why sources are polled and not watched.
    pub polled: &'a dyn Fn() -> BTreeSet<Failure>,
    pub own_account: Option<&'a ServiceAccount>,
}

impl Facts<'_> {
    fn entries(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.objects
            .entries()
            .iter()
            .filter(|(_, entry)| *entry.state() != State::Dormant)
    }

    /// Spares a large ledger in good health the walk.
    fn failed_entries(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        let any = self.objects.entries().total(Trouble::Failed) > 0;
        any.then(|| self.entries())
            .into_iter()
            .flatten()
            .filter(|(_, entry)| entry.trouble() == Some(Trouble::Failed))
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.entries()
            .flat_map(|(key, entry)| rows::rows_of(self.cx, key, entry))
    }

    fn failed_rows(&self) -> impl Iterator<Item = (Row<'_>, &Failure)> {
        let rows = self
            .failed_entries()
            .flat_map(|(key, entry)| rows::rows_of(self.cx, key, entry));
        rows.filter_map(|row| {
            Some((
                row,
                row.failure
                    .filter(|failure| failure.reason != Reason::TenantMissing)?,
            ))
        })
    }

    fn has_work_left(&self) -> bool {
        self.epoch.has_work_left(&self.cx.targets, self.objects)
    }

    /// Failures that belong to no entry, each with its namespace if it has one.
    fn problems(&self) -> BTreeSet<(Name, Failure)> {
        let cx = self.cx;
        let mut problems: BTreeSet<_> = cx
            .problems()
            .chain(self.refusal.clone())
            .map(|failure| (Name::default(), failure))
            .collect();
        if self.objects.entries().total(Trouble::Failed) > 0 {
            for plan in cx.targets.plans() {
                problems.extend(
                    plan.failures
                        .iter()
                        .map(|failure| (plan.target.namespace_name(), failure.clone())),
                );
            }
        }
        for (key, _) in self.failed_entries().filter(|(_, entry)| {
            *entry.state() == State::Blocked && cx.dependency_problem.is_none()
        }) {
            let unready = cx
                .unready_dependency(key)
                .map(|(dependency, _)| dependency)
                .or(cx.spec.depends_on.first());
            problems
                .extend(unready.map(|dependency| (key.namespace.clone(), not_ready(dependency))));
        }
        // Ready names each missing Tenant, and not each of its objects.
        for (key, entry) in self.failed_entries() {
            let missing = entry
                .own_failure()
                .filter(|failure| failure.reason == Reason::TenantMissing);
            problems.extend(missing.map(|failure| (key.namespace.clone(), failure.clone())));
        }
        problems
    }

    /// Why the resource is not ready, if something has failed.
    fn complaint(&self, problems: &BTreeSet<(Name, Failure)>) -> Option<String> {
        let causes: BTreeSet<_> = problems.iter().map(|(_, failure)| failure).collect();
        let mut lines: Vec<_> = causes
            .iter()
            .take(CAUSES_TOLD)
            .map(ToString::to_string)
            .collect();
        if causes.len() > CAUSES_TOLD {
            lines.push(format!("and {} more", causes.len() - CAUSES_TOLD));
        }
        for (wanted, doing) in [(true, "applying"), (false, "pruning")] {
            let mut failed = self.failed_rows().filter(|(row, _)| row.wanted == wanted);
            if let Some((row, failure)) = failed.next() {
                lines.push(format!(
                    "{doing} of {} resources failed: {}: {failure}",
                    failed.count() + 1,
                    row.key
                ));
            }
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// The reason of the failure that Ready names first.
    pub fn first_reason(&self) -> Option<Reason> {
        let problem = self
            .problems()
            .into_iter()
            .map(|(_, failure)| failure)
            .min();
        problem
            .or_else(|| Some(self.failed_rows().next()?.1.clone()))
            .map(|failure| failure.reason)
    }

    pub fn status(&self, now: jiff::Timestamp) -> Status {
        let (cx, mut previous) = (self.cx, self.cx.resource.status());
        if cx.resource.is_older_than_itself(&previous) {
            previous = Status::default();
        }
        let condition = |kind: &str, status: Truth, reason: &str, message: &str| {
            let unchanged = previous
                .condition(kind)
                .filter(|previous| previous.status == status);
            let last_transition_time = unchanged.map_or_else(
                || format!("{now:.0}"),
                |previous| previous.last_transition_time.clone(),
            );
            Condition {
                r#type: kind.into(),
                status,
                reason: reason.into(),
                message: message.into(),
                last_transition_time,
                observed_generation: None,
            }
        };
        let (current, observed) = (Some(cx.spec.generation), previous.observed_generation);
        let (complaint, work_left) = (self.complaint(&self.problems()), self.has_work_left());
        let last = previous
            .condition(READY)
            .filter(|last| last.reason != HOLDING_REASON)
            .cloned();
        let (ready, observed_generation) = match (&complaint, last) {
            (_, Some(last)) if cx.is_cordoned() => {
                let unfulfilled = last.status == Truth::True && work_left;
                (last, if unfulfilled { observed } else { current })
            }
            (_, None) if cx.is_cordoned() => (
                condition(READY, Truth::Unknown, "Reconciling", "is cordoned"),
                current,
            ),
            (Some(complaint), _) => (condition(READY, Truth::False, "Failed", complaint), current),
            (None, _) if !work_left => (
                condition(READY, Truth::True, "Succeeded", "reconciled"),
                current,
            ),
            // A restart leaves the verdict alone, but a failure that is over is told no longer.
            (None, Some(last))
                if observed == current
                    && !(self.epoch.has_failed() && last.status == Truth::False) =>
            {
                (last, current)
            }
            (None, _) => (
                condition(READY, Truth::Unknown, "Reconciling", "processing"),
                observed,
            ),
        };
        let cordoned = match cx.is_cordoned() {
            true => condition(CORDONED, Truth::True, "Cordoned", "is cordoned"),
            false => condition(CORDONED, Truth::False, "Active", "not cordoned"),
        };
        let clashes: BTreeSet<_> = cx
            .targets
            .plans()
            .flat_map(|plan| &plan.clashes)
            .cloned()
            .collect();
        let polled = (self.polled)()
            .into_iter()
            .chain(cx.kinds.values().filter_map(TrackedKind::why_polled))
            .collect();
        let notices = [
            ("SourceClash", "SameName", clashes),
            ("Polling", "WatchRefused", polled),
        ];
        let notices = notices
            .into_iter()
            .filter(|(.., causes)| !causes.is_empty())
            .map(|(kind, reason, causes)| {
                let causes: Vec<_> = causes
                    .iter()
                    .take(CAUSES_TOLD)
                    .map(|cause| &*cause.message)
                    .collect();
                condition(kind, Truth::True, reason, &causes.join("\n"))
            });
        let conditions = [ready, cordoned].into_iter().chain(notices).collect();
        // The entries of the last complete pass say more than those of half a pass.
        let mut status = match cx.is_cordoned() || work_left && complaint.is_none() {
            true => Status {
                conditions,
                observed_generation,
                ..previous.clone()
            },
            false => self.with_entries(
                Status {
                    conditions,
                    observed_generation,
                    ..Status::default()
                },
                &previous,
            ),
        };
        let (listed, size) = (status.processed_items.len(), status.size);
        if listed < size as usize {
            let message = format!(
                "processedItems is cut to {listed} of {size} entries, failures first; `tenant-replicator status` shows all"
            );
            status.conditions.push(condition(
                "ItemsTruncated",
                Truth::True,
                "TooLarge",
                &message,
            ));
        }
        status
    }

    fn with_entries(&self, mut status: Status, previous: &Status) -> Status {
        let Context {
            spec,
            cluster,
            resource,
            account,
            targets,
            ..
        } = self.cx;
        // A deleted Tenant stays listed until its replicas are gone, to tell it from one not yet restored.
        let is_pruning = self.objects.is_working() || !targets.all_planned();
        let deleted = previous
            .selected_tenants
            .iter()
            .filter(|tenant| is_pruning && !cluster.tenants.contains_key(tenant.as_str()));
        let selected = spec
            .selected_tenants(cluster)
            .filter(|_| spec.id.is_global())
            .map(ToString::to_string);
        status.selected_tenants =
            Vec::from_iter(selected.chain(deleted.cloned()).collect::<BTreeSet<_>>());
        status.service_account = account
            .as_ref()
            .ok()
            .and_then(|account| account.as_deref().or(self.own_account))
            .cloned();
        status.size = self.rows().count() as i64;
        let room = MAX_OBJECT_BYTES
            .saturating_sub(resource.other_bytes + rows::stored_size(&status) + MARGIN_BYTES);
        status.processed_items = rows::listed(|| self.rows(), status.size as usize, room);
        status
    }

    /// `last` is the verdict that the status has.
    pub fn report(&self, last: Option<bool>) -> ResourceReport {
        let (cx, entries, problems) = (self.cx, self.objects.entries(), self.problems());
        let (ready, message) = match self.complaint(&problems) {
            Some(complaint) => (Some(false), complaint),
            None if self.has_work_left() => (last, "processing".into()),
            None => (Some(true), "reconciled".into()),
        };
        let failure = |namespace: &Name, object, cause: &Failure| FailureReport {
            namespace: namespace.to_string(),
            object,
            cause: cause.to_string(),
        };
        let of_targets = problems
            .iter()
            .map(|(namespace, cause)| failure(namespace, String::new(), cause));
        let of_objects = self.failed_rows().map(|(Row { key, .. }, cause)| {
            failure(
                &key.namespace,
                format!("{}/{}", key.group_kind.kind, key.name),
                cause,
            )
        });
        let mut report = ResourceReport {
            namespace: cx.spec.id.namespace().map(str::to_owned),
            name: cx.spec.id.name().to_owned(),
            ready: if cx.is_cordoned() { last } else { ready },
            message: if cx.yields_to_capsule() {
                HOLDING_MESSAGE.into()
            } else {
                message
            },
            cordoned: cx.is_cordoned(),
            over_budget: cx.over_budget.is_some(),
            replicas_ready: entries.live(),
            oldest_pending: cx
                .targets
                .oldest_change()
                .filter(|_| !cx.yields_to_capsule()),
            failures: of_targets
                .chain(of_objects)
                .take(FAILURES_REPORTED)
                .collect(),
            ..ResourceReport::default()
        };
        let has_trouble = entries.total(Trouble::Pending) + entries.total(Trouble::Failed) > 0;
        let is_active = !cx.is_cordoned() && !cx.yields_to_capsule();
        for (_, entry) in has_trouble.then(|| self.entries()).into_iter().flatten() {
            report.queued += usize::from(is_active && matches!(entry.state(), State::Queued(_)));
            report.replicas_failed += usize::from(entry.trouble() == Some(Trouble::Failed));
            if entry.trouble() == Some(Trouble::Pending) {
                report.replicas_pending += 1;
                let since = entry
                    .cause
                    .as_ref()
                    .filter(|_| is_active)
                    .map(|cause| cause.at);
                report.oldest_pending = report.oldest_pending.into_iter().chain(since).min();
            }
        }
        report.replicas_ready -= report.replicas_pending + report.replicas_failed;
        report
    }
}
