//! The ledger, and what went wrong around it, as a status.

use std::collections::BTreeSet;

use super::{
    attachment,
    epoch::Epoch,
    journal::Journal,
    rows::{self, Row},
    sources::source_versions,
    versions::EntryVersions,
};
use crate::{
    aggregate::{Entry, State, Trouble},
    api::{
        spec::ServiceAccount,
        status::{
            CORDONED, Condition, HOLDING_REASON, ITEMS_TRUNCATED, LEFT_BEHIND, NOT_VERIFIED,
            NOTHING_SELECTED, PRUNE_HELD, PULL_SECRETS_ATTACHED, READY, ROLLING_OUT, ReplicaCounts,
            SourceVersion, Status, Truth,
        },
    },
    attach::Attachment,
    decide::{Keep, Memory},
    model::{Failure, NAMESPACES_SETTING, Name, ObjectKey, Reason},
    objects::{Context, Objects, Rollout, TrackedKind, not_ready},
    plan::NothingSelected,
    stored::ready,
};

/// etcd refuses an object of 1.5 MiB.
const MAX_OBJECT_BYTES: usize = 1280 * 1024;
/// For the record of our own write in `managedFields`, and the note that the list is cut.
const MARGIN_BYTES: usize = 2048;
const CAUSES_TOLD: usize = 5;

/// A snapshot of one resource.
pub struct Facts<'a> {
    pub cx: &'a Context,
    pub objects: &'a Objects,
    pub attachment: &'a Attachment,
    pub epoch: &'a Epoch,
    /// Why the finalizer cannot be set.
    pub refusal: Option<Failure>,
    pub journal: &'a Journal,
}

/// What to say of replicas that a limited install no longer reaches.
pub fn left_behind(keys: &[ObjectKey]) -> Option<Failure> {
    let shown = Vec::from_iter(keys.iter().take(CAUSES_TOLD).map(ToString::to_string)).join(", ");
    let more = keys.len().checked_sub(CAUSES_TOLD).filter(|more| *more > 0);
    let more = more
        .map(|more| format!(" and {more} more"))
        .unwrap_or_default();
    let why = format_args!(
        "left behind outside {NAMESPACES_SETTING}, and neither updated nor removed: {shown}{more}"
    );
    (!keys.is_empty()).then(|| Failure::new(Reason::Unlisted, why))
}

impl Facts<'_> {
    pub(super) fn entries(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.objects
            .entries()
            .iter()
            .filter(|(_, entry)| *entry.state() != State::Dormant)
    }

    /// Spares a large ledger in good health the walk.
    pub(super) fn failed_entries(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        let any = self.objects.entries().total(Trouble::Failed) > 0;
        any.then(|| self.entries())
            .into_iter()
            .flatten()
            .filter(|(_, entry)| entry.trouble() == Some(Trouble::Failed))
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.entries()
            .flat_map(|(key, entry)| rows::rows_of(self.cx, self.objects.removals(), key, entry))
    }

    pub(super) fn failed_rows(&self) -> impl Iterator<Item = (Row<'_>, &Failure)> {
        let rows = self
            .failed_entries()
            .flat_map(|(key, entry)| rows::rows_of(self.cx, self.objects.removals(), key, entry));
        rows.filter_map(|row| {
            Some((
                row,
                row.failure
                    .filter(|failure| failure.reason != Reason::TenantMissing)?,
            ))
        })
    }

    pub(super) fn has_work_left(&self) -> bool {
        self.epoch.has_work_left(&self.cx.targets, self.objects)
    }

    /// Failures that belong to no entry, each with its namespace if it has one.
    pub(super) fn problems(&self) -> BTreeSet<(Name, Failure)> {
        let cx = self.cx;
        let mut problems: BTreeSet<_> = cx
            .problems()
            .chain(self.refusal.clone())
            .chain(self.objects.problems(cx))
            .chain(self.attachment.problems().iter().cloned())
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
    pub(super) fn complaint(&self, problems: &BTreeSet<(Name, Failure)>) -> Option<String> {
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
                lines.push(ready::entries_failed(
                    doing,
                    failed.count() + 1,
                    row.key,
                    failure,
                ));
            }
        }
        lines.extend(attachment::account_complaint(self.attachment));
        (!lines.is_empty()).then(|| ready::message(&lines))
    }

    /// The outer `None` is for a time when that cannot be told.
    pub(super) fn nothing_selected(&self) -> Option<Option<NothingSelected>> {
        let Context {
            spec,
            cluster,
            targets,
            resource,
            ..
        } = self.cx;
        targets.all_planned().then(|| {
            spec.nothing_selected(cluster, targets.plans())
                .filter(|_| !resource.deleting)
        })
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
            .or_else(|| Some(self.attachment.failed_accounts().next()?.1.clone()))
            .map(|failure| failure.reason)
    }

    /// What a limited install no longer reaches.
    fn left_behind(&self) -> BTreeSet<Failure> {
        let any = self.cx.cluster.listed.is_limited() && self.objects.entries().kept() > 0;
        let entries = any.then(|| self.entries()).into_iter().flatten();
        let left = entries.filter(|(_, entry)| *entry.state() == State::Kept(Keep::Unlisted));
        left_behind(&Vec::from_iter(left.map(|(key, _)| key.clone())))
            .into_iter()
            .collect()
    }

    /// `polled` says why sources are polled and not watched. `sources` are the versions that were
    /// last sent, for a CRD that does not store them.
    pub fn status(
        &self,
        polled: BTreeSet<Failure>,
        own_account: Option<&ServiceAccount>,
        sources: &[SourceVersion],
    ) -> Status {
        let now = self.cx.now.time_of_day;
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
        let Rollout { checks, stages, .. } = self.objects.rollout();
        let last = previous
            .condition(READY)
            .filter(|last| last.reason != HOLDING_REASON)
            .cloned();
        let (ready, observed_generation) = match (&complaint, last) {
            (_, Some(last)) if cx.is_cordoned() => {
                let unfulfilled =
                    last.status == Truth::True && (work_left || stages.is_under_way());
                (last, if unfulfilled { observed } else { current })
            }
            (_, None) if cx.is_cordoned() => (
                condition(READY, Truth::Unknown, "Reconciling", "is cordoned"),
                current,
            ),
            (Some(complaint), _) => (condition(READY, Truth::False, "Failed", complaint), current),
            // A rotation in stages leaves Ready true, but no generation becomes Ready before its last stage.
            (None, last)
                if !work_left
                    && stages.is_under_way()
                    && (observed != current
                        || last.as_ref().is_none_or(|last| last.status != Truth::True)) =>
            {
                (
                    condition(READY, Truth::Unknown, "Reconciling", "rolling out"),
                    current,
                )
            }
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
            true => Condition {
                // Of the entries, which a cordon freezes. A pause begins within a generation.
                observed_generation: match previous
                    .condition(CORDONED)
                    .filter(|it| it.status == Truth::True)
                {
                    Some(cordoned) => cordoned.observed_generation,
                    None => observed.filter(|_| observed == current),
                },
                ..condition(CORDONED, Truth::True, "Cordoned", &cx.why_cordoned())
            },
            false => condition(CORDONED, Truth::False, "Active", "not cordoned"),
        };
        let (clashes, withheld): (BTreeSet<_>, _) = cx
            .targets
            .plans()
            .flat_map(|plan| &plan.clashes)
            .cloned()
            .partition(|cause| cause.reason == Reason::SourceClash);
        let polled = polled
            .into_iter()
            .chain(cx.kinds.values().filter_map(TrackedKind::why_polled))
            .collect();
        let notices = [
            ("SourceClash", "SameName", clashes),
            ("SourceWithheld", "NoNamespace", withheld),
            ("Polling", "WatchRefused", polled),
            (LEFT_BEHIND, "Unlisted", self.left_behind()),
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
        let hold = self.objects.removals().hold();
        let tells_of_removals = hold.is_some() || previous.condition(PRUNE_HELD).is_some();
        let is_half_done =
            work_left && complaint.is_none() && !(tells_of_removals && cx.targets.all_planned());
        let keeps_entries = cx.is_cordoned() || is_half_done;
        // An approval is for the entries that are listed beside its ID, so the two change together.
        let held = match keeps_entries {
            true => previous
                .condition(PRUNE_HELD)
                .filter(|_| self.objects.removals().any_left())
                .cloned(),
            false => hold.map(|hold| {
                condition(
                    PRUNE_HELD,
                    Truth::True,
                    self.objects.removals().reason(),
                    &hold.message,
                )
            }),
        };
        let nothing_selected = match self.nothing_selected() {
            Some(why) => {
                why.map(|why| condition(NOTHING_SELECTED, Truth::True, why.reason, &why.message))
            }
            None => previous.condition(NOTHING_SELECTED).cloned(),
        };
        let attached = match attachment::verdict(cx, self.attachment, work_left) {
            attachment::AttachedCondition::Absent => None,
            attachment::AttachedCondition::Open => Some(
                previous
                    .condition(PULL_SECRETS_ATTACHED)
                    .filter(|last| observed == current && last.status == Truth::True)
                    .cloned()
                    .unwrap_or_else(|| {
                        condition(
                            PULL_SECRETS_ATTACHED,
                            Truth::Unknown,
                            "Reconciling",
                            "processing",
                        )
                    }),
            ),
            attachment::AttachedCondition::Is(truth, reason, message) => {
                Some(condition(PULL_SECRETS_ATTACHED, truth, reason, &message))
            }
        };
        let rolling_out = match stages.record() {
            Some(_) => (stages.rolling_out(cx))
                .map(|it| condition(ROLLING_OUT, Truth::True, it.reason, &it.message)),
            None => previous.condition(ROLLING_OUT).cloned(),
        };
        let not_verified = match checks.doubts().filter(|_| cx.targets.all_planned()) {
            Some(doubts) => (!doubts.is_empty()).then(|| {
                let doubts = Vec::from_iter(doubts.into_iter().take(CAUSES_TOLD));
                condition(
                    NOT_VERIFIED,
                    Truth::True,
                    "ProvesNothing",
                    &doubts.join("\n"),
                )
            }),
            None => previous.condition(NOT_VERIFIED).cloned(),
        };
        let conditions = [ready, cordoned]
            .into_iter()
            .chain(attached)
            .chain(held)
            .chain(nothing_selected)
            .chain(rolling_out)
            .chain(not_verified)
            .chain(notices)
            .collect();
        let stored = Some(&*previous.sources).filter(|stored| !stored.is_empty());
        let summary = |entries: Status| Status {
            conditions,
            observed_generation,
            history: self.journal.history(),
            prune_limit: cx.prune_limit().map(|limit| limit.to_string()),
            // A tenant's owner must not learn of other namespaces.
            namespaces: if cx.spec.id.is_global() {
                cx.cluster.listed.to_string()
            } else {
                String::new()
            },
            sources: source_versions(self.cx, self.objects.entries(), stored.unwrap_or(sources)),
            ..entries
        };
        // The entries of the last complete pass say more than those of half a pass.
        let mut status = match keeps_entries {
            true => summary(previous.clone()),
            false => self.with_entries(summary(Status::default()), &previous, own_account),
        };
        let (listed, size) = (status.processed_items.len(), status.size);
        if listed < size as usize {
            let message = format!(
                "processedItems is cut to {listed} of {size} entries, failures first; `tenant-replicator status` shows all"
            );
            status.conditions.push(condition(
                ITEMS_TRUNCATED,
                Truth::True,
                "TooLarge",
                &message,
            ));
        }
        status
    }

    fn with_entries(
        &self,
        mut status: Status,
        previous: &Status,
        own_account: Option<&ServiceAccount>,
    ) -> Status {
        let Context {
            spec,
            cluster,
            resource,
            account,
            targets,
            ..
        } = self.cx;
        let hold = self.objects.removals().hold();
        // A deleted Tenant stays listed until its replicas are gone, to tell it from one not yet restored.
        let is_pruning = self.objects.is_working() || !targets.all_planned() || hold.is_some();
        let deleted = previous
            .selected_tenants
            .iter()
            .filter(|tenant| is_pruning && !cluster.tenants.contains_key(tenant.as_str()));
        let reached: Option<BTreeSet<_>> = spec.needs_no_tenant().then(|| {
            targets
                .plans()
                .map(|plan| &plan.target.tenant.name)
                .collect()
        });
        let selected = spec
            .selected_tenants(cluster)
            .filter(|_| spec.id.is_global())
            .filter(|tenant| {
                reached
                    .as_ref()
                    .is_none_or(|reached| reached.contains(tenant))
            })
            .map(ToString::to_string);
        status.selected_tenants =
            Vec::from_iter(selected.chain(deleted.cloned()).collect::<BTreeSet<_>>());
        status.service_account = account
            .as_ref()
            .ok()
            .and_then(|account| account.as_deref().or(own_account))
            .cloned();
        status.size = self.rows().count() as i64;
        let is_ready = |(_, entry): &(_, &Entry)| {
            entry.is_wanted()
                && entry.sight.memory() != Memory::Nothing
                && entry.trouble() != Some(Trouble::Failed)
        };
        status.replicas = Some(ReplicaCounts {
            ready: self.entries().filter(is_ready).count() as i64,
            failed: self.objects.entries().total(Trouble::Failed) as i64,
            held: hold.map_or(0, |hold| hold.count as i64),
        });
        let room = MAX_OBJECT_BYTES
            .saturating_sub(resource.other_bytes + rows::stored_size(&status) + MARGIN_BYTES);
        status.processed_items = rows::listed(
            || self.rows(),
            status.size as usize,
            room,
            &mut EntryVersions::new(self.cx, previous),
        );
        status
    }
}
