//! How a resource stands, for gauges and the status page.

use std::{sync::Arc, time::Instant};

use arcstr::ArcStr;
use serde::Serialize;

use super::{facts::Facts, journal::Losses};
use crate::{
    aggregate::{State, Trouble},
    api::status::{HOLDING_MESSAGE, HistoryEntry},
    decide::{Keep, Wait},
    model::Name,
    objects::{RollingOut, not_ready},
};

#[derive(Clone, Debug, Default)]
pub struct ResourceReport {
    /// Set for a `TenantResource`, and absent for a `GlobalTenantResource`.
    pub namespace: Option<String>,
    pub name: String,
    /// Absent until the first verdict.
    pub ready: Option<bool>,
    pub message: String,
    pub cordoned: bool,
    /// It holds still, for Capsule's resource of the same name or for another writer of its status.
    pub yields: bool,
    /// A budget of its tenant has stopped it.
    pub over_budget: bool,
    /// The messages of the two conditions.
    pub prune_held: Option<String>,
    pub nothing_selected: Option<ArcStr>,
    pub rolling_out: Option<RollingOut>,
    /// Why `verifyImages` proves nothing.
    pub not_verified: Option<String>,
    /// How many of its pull secrets `verifyImages` finds fault with.
    pub refused_logins: usize,
    /// By source, the earliest first.
    pub certificates: Vec<(Name, jiff::Timestamp)>,
    pub replicas: Replicas,
    /// Objects waiting for a worker.
    pub queued: usize,
    pub oldest_pending: Option<Instant>,
    /// Since when work has waited for nothing but the API server, with no write ending.
    pub silent_since: Option<Instant>,
    /// All of them.
    pub failures: Vec<FailureReport>,
    pub history: Vec<Arc<HistoryEntry>>,
    pub losses: Losses,
}

impl ResourceReport {
    /// The failed replicas, or 1 if it fails as a whole. A hold that keeps it from being ready is no failure.
    pub fn failure_count(&self) -> usize {
        let fails = self.ready == Some(false) && self.prune_held.as_ref() != Some(&self.message);
        self.replicas.failed.max(fails.into())
    }

    /// As commands take it.
    pub fn full_name(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Replicas {
    pub ready: usize,
    pub pending: usize,
    /// A target that cannot be rendered counts as one.
    pub failed: usize,
    /// Work that nobody does: the resource is cordoned, or holds still.
    pub paused: usize,
    /// Removals that wait for an approval.
    pub held: usize,
    /// Changes that wait for their stage.
    pub staged: usize,
    /// Unwanted, and kept for another reason.
    pub kept: usize,
}

impl Replicas {
    /// The counts while nothing may be written.
    pub fn paused(self) -> Self {
        Self {
            pending: 0,
            paused: self.paused + self.pending,
            ..self
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FailureReport {
    /// Empty where the failure belongs to no namespace.
    pub namespace: Name,
    pub tenant: Name,
    /// Both are empty where nothing could be rendered.
    pub kind: Name,
    pub name: Name,
    pub cause: ArcStr,
}

impl Facts<'_> {
    fn failures(&self) -> Vec<FailureReport> {
        let cx = self.cx;
        let failure = |namespace: &Name, cause: ArcStr| FailureReport {
            namespace: namespace.clone(),
            tenant: cx.cluster.tenant_of(namespace).cloned().unwrap_or_default(),
            cause,
            ..FailureReport::default()
        };
        let attachments = self.attachment;
        let of_resource = cx
            .problems()
            .chain(self.refusal.clone())
            .chain(self.objects.problems(cx))
            .chain(attachments.problems().iter().cloned());
        let mut failures: Vec<_> = of_resource
            .map(|cause| failure(&Name::default(), cause.message))
            .collect();
        for plan in cx
            .targets
            .plans()
            .filter(|_| self.objects.entries().total(Trouble::Failed) > 0)
        {
            failures.extend(plan.failures.iter().map(|cause| FailureReport {
                tenant: plan.target.tenant.name.clone(),
                ..failure(&plan.target.namespace_name(), cause.message.clone())
            }));
        }
        failures.extend(
            attachments
                .failed_accounts()
                .map(|((namespace, name), cause)| FailureReport {
                    kind: "ServiceAccount".into(),
                    name: name.clone(),
                    ..failure(
                        namespace,
                        cause.within("attaching pull secrets failed").message,
                    )
                }),
        );
        for (key, entry) in self.failed_entries() {
            let blocked = || {
                let dependency = cx
                    .unready_dependency(key)
                    .filter(|_| *entry.state() == State::Blocked);
                cx.dependency_problem
                    .clone()
                    .or(dependency.map(|(id, _)| not_ready(id)))
            };
            failures.extend(
                entry
                    .failures()
                    .next()
                    .cloned()
                    .or_else(blocked)
                    .map(|cause| FailureReport {
                        kind: key.group_kind.kind.clone(),
                        name: key.name.clone(),
                        ..failure(&key.namespace, cause.message)
                    }),
            );
        }
        failures
    }

    /// `last` is the verdict that the status has, and `before` the report that this one replaces.
    pub fn report(&self, last: Option<bool>, before: &ResourceReport) -> ResourceReport {
        let (cx, entries) = (self.cx, self.objects.entries());
        let rollout = self.objects.rollout();
        let is_active = !cx.is_cordoned() && !cx.yields_to_capsule();
        let (ready, message) = match self.complaint(&self.problems()) {
            _ if cx.yields_to_capsule() => (last, HOLDING_MESSAGE.into()),
            Some(complaint) => (Some(false), complaint),
            None if cx.is_cordoned() => (last, cx.why_cordoned()),
            None if self.has_work_left() => (last, "processing".into()),
            None if rollout.stages.is_under_way() => (last, "rolling out".into()),
            None => (Some(true), "reconciled".into()),
        };
        let mut report = ResourceReport {
            namespace: cx.spec.id.namespace().map(str::to_owned),
            name: cx.spec.id.name().to_owned(),
            ready: if cx.is_cordoned() { last } else { ready },
            cordoned: cx.is_cordoned(),
            yields: cx.yields_to_capsule(),
            over_budget: cx.over_budget.is_some(),
            prune_held: self
                .objects
                .removals()
                .hold()
                .map(|hold| hold.message.clone()),
            nothing_selected: self.nothing_selected().map_or_else(
                || before.nothing_selected.clone(),
                |why| why.map(|why| why.message),
            ),
            replicas: Replicas {
                ready: entries.live(),
                failed: entries.total(Trouble::Failed),
                ..Replicas::default()
            },
            rolling_out: rollout.stages.rolling_out(cx),
            not_verified: rollout
                .checks
                .doubts()
                .and_then(|doubts| doubts.into_iter().next())
                .filter(|_| cx.targets.all_planned()),
            refused_logins: rollout.checks.problems().count(),
            certificates: rollout.expiries.earliest(),
            queued: 0,
            oldest_pending: cx.targets.oldest_change().filter(|_| is_active),
            silent_since: cx.targets.oldest_change().filter(|_| is_active),
            losses: self.journal.losses().clone(),
            failures: self.failures(),
            history: self.journal.history(),
            message,
        };
        let any_unready =
            entries.total(Trouble::Pending) + entries.total(Trouble::Failed) + entries.kept() > 0;
        for (_, entry) in any_unready.then(|| self.entries()).into_iter().flatten() {
            report.queued += usize::from(is_active && matches!(entry.state(), State::Queued(_)));
            let replicas = &mut report.replicas;
            match (entry.trouble(), entry.state()) {
                (Some(Trouble::Failed), _) => {}
                (Some(Trouble::Pending), _) if !is_active => replicas.paused += 1,
                (Some(Trouble::Pending), state) => {
                    replicas.pending += 1;
                    let since = entry.cause.as_ref().map(|cause| cause.at);
                    report.oldest_pending = report.oldest_pending.into_iter().chain(since).min();
                    let is_free =
                        !matches!(state, State::Kept(_) | State::Waiting(Wait::Dependency(_)));
                    report.silent_since = report
                        .silent_since
                        .into_iter()
                        .chain(since.filter(|_| is_free))
                        .min();
                }
                (None, State::Kept(Keep::Limit | Keep::NothingFound)) => replicas.held += 1,
                (None, State::Kept(Keep::Stage)) => replicas.staged += 1,
                (None, State::Kept(_)) if !entry.is_wanted() => replicas.kept += 1,
                (None, _) => continue,
            }
            replicas.ready -= 1;
        }
        report.silent_since = report
            .silent_since
            .and(report.silent_since.max(self.journal.last_write()));
        report
    }
}
