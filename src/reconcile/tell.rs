//! What a reconciler tells the outside: its facts, its report, and Events.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ObjectReference;

use super::{Reconciler, kinds::Tracked};
use crate::{
    aggregate::{State, status::Facts},
    api::status::{HOLDING_MESSAGE, READY, Status, Truth},
    index::Trouble,
    model::{Failure, Name, ObjectKey},
    plan::{TargetPlan, dependencies},
    telemetry::events::Notice,
};

const FAILED: &str = "ReplicationFailed";
/// Spares tenants an Event when a dependency is merely applied after its dependant.
const FIRST_REMINDER: Duration = Duration::from_secs(2);
/// An Event expires after an hour, and a repeat is let through after half of one.
const NEXT_REMINDER: Duration = Duration::from_secs(31 * 60);

impl Reconciler {
    /// Whether work from the last change of the spec, or from a restart, is left.
    pub(super) fn is_behind(&self) -> bool {
        let searching = self.kinds.values().any(|tracked| !tracked.is_searched());
        let working = || {
            self.ledger.total(Trouble::Pending) > 0
                && self.ledger.iter().any(|(_, entry)| entry.behind)
        };
        self.targets.behind && (!self.targets.spec_planned() || searching || working())
    }

    /// A resource whose failure is over is not Ready until what that held up has been written.
    pub(super) fn notice_recovery(&mut self) {
        let failed = self.scribe.was_held_up || self.scribe.ready == Some(false);
        if !failed || self.ledger.total(Trouble::Failed) > 0 || self.is_behind() {
            return;
        }
        self.scribe.was_held_up = false;
        if !self.is_busy() {
            return;
        }
        self.scribe.recovering = true;
        self.targets.fall_behind();
        for key in self
            .ledger
            .keys_where(|_, entry| entry.trouble() == Some(Trouble::Pending))
        {
            self.ledger.open(&key).behind = true;
        }
    }

    pub(super) fn with_facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        let program = &*self.program;
        let tenants = program.id.is_global().then(|| {
            program
                .selected_tenants(&self.cluster)
                .map(ToString::to_string)
                .collect()
        });
        let account = self
            .account
            .as_ref()
            .ok()
            .and_then(|account| account.as_deref().or(self.engine.own_account.as_ref()));
        read(&Facts {
            program,
            ledger: &self.ledger,
            versions: self
                .kinds
                .iter()
                .map(|(kind, tracked)| (&**kind, tracked.name.version()))
                .collect(),
            problems: self.problems(),
            clashes: self
                .targets
                .plans()
                .flat_map(|plan| &plan.clashes)
                .collect(),
            polled: self
                .inputs
                .polled()
                .into_iter()
                .chain(self.kinds.values().filter_map(Tracked::polled))
                .collect(),
            selected_tenants: tenants.unwrap_or_default(),
            service_account: account.cloned(),
            cordoned: self.is_cordoned(),
            behind: self.is_behind(),
            recovering: self.scribe.recovering,
        })
    }

    fn problems(&self) -> Vec<(Name, Failure)> {
        let of_spec = (!self.resource.deleting).then(|| {
            let outside = self.program.own_tenant(&self.cluster).and_then(Result::err);
            self.program
                .problems
                .iter()
                .cloned()
                .chain(outside)
                .chain(self.dependency_problem.clone())
        });
        let own = of_spec
            .into_iter()
            .flatten()
            .chain(self.account.clone().err())
            .chain(self.scribe.refusal.clone());
        let mut problems: Vec<_> = own
            .chain(self.kinds.values().filter_map(Tracked::problem))
            .map(|failure| (Name::default(), failure))
            .collect();
        if self.ledger.total(Trouble::Failed) == 0 {
            return problems;
        }
        for plan in self.targets.plans() {
            let namespace = plan
                .target
                .namespace
                .as_ref()
                .map(|namespace| namespace.name.clone())
                .unwrap_or_default();
            problems.extend(
                plan.failures
                    .iter()
                    .map(|failure| (namespace.clone(), failure.clone())),
            );
        }
        for (key, _) in self.ledger.iter().filter(|(_, entry)| {
            entry.state() == State::Blocked && self.dependency_problem.is_none()
        }) {
            let unready = self
                .unready_dependency(key)
                .map(|(dependency, _)| dependency)
                .or(self.program.depends_on.first());
            problems
                .extend(unready.map(|dependency| {
                    (key.namespace.clone(), dependencies::not_ready(dependency))
                }));
        }
        problems.sort();
        problems.dedup();
        problems
    }

    pub(super) fn publish_report(&self) {
        let mut report = self.with_facts(|facts| facts.report(self.scribe.ready));
        report.oldest_pending = report
            .oldest_pending
            .into_iter()
            .chain(self.targets.oldest_change())
            .min();
        if self.yields_to_capsule() {
            report.message = HOLDING_MESSAGE.into();
            (report.queued, report.oldest_pending) = (0, None);
        }
        self.handle.report.store(Arc::new(report));
    }

    pub(super) fn tell_verdict(&self, status: &Status) {
        let (Some(ready), resource) = (status.condition(READY), &self.program.id) else {
            return;
        };
        match ready.status {
            Truth::True => tracing::info!(%resource, replicas = status.size, "ready"),
            Truth::Unknown => {}
            Truth::False => {
                tracing::warn!(%resource, cause = ready.message, "not ready");
                self.engine
                    .warn(&self.resource, FAILED, ready.message.clone());
            }
        }
    }

    pub(super) fn remind_soon(&mut self) {
        let soon = crate::clock::now() + FIRST_REMINDER;
        self.next_reminder = Some(self.next_reminder.map_or(soon, |due| due.min(soon)));
    }

    pub(super) fn remind_later(&mut self) {
        self.next_reminder
            .get_or_insert_with(|| crate::clock::now() + NEXT_REMINDER);
    }

    /// Tells of every failure that stands. Not all are retried, and a standby has told of none.
    pub(super) fn remind_tenants(&mut self) {
        if self.ledger.total(Trouble::Failed) == 0 {
            return;
        }
        self.targets
            .plans()
            .for_each(|plan| self.tell_tenant_of_render_failure(Some(plan)));
        self.ledger
            .iter()
            .for_each(|(key, _)| self.tell_tenant(key));
        self.remind_later();
    }

    /// Tells a namespace's owner why an object is missing. An entry's failure speaks of that object alone.
    pub(super) fn tell_tenant(&self, key: &ObjectKey) {
        let Some((entry, tracked)) = self.ledger.get(key).zip(self.kinds.get(&key.group_kind))
        else {
            return;
        };
        let blocked = (entry.state() == State::Blocked)
            .then(|| Failure::new("it waits for a resource that it depends on"));
        if let Some(failure) = entry
            .failures()
            .next()
            .or(blocked.as_ref())
            .filter(|_| self.cluster.tenant_of(&key.namespace).is_some())
        {
            self.warn_in(
                &key.namespace,
                (&tracked.name.api_version, &key.group_kind.kind, &key.name),
                format!("{}: {failure}", self.program.id),
            );
        }
    }

    /// A render's failure can speak of the platform's sources, so the tenant only learns whom to ask.
    pub(super) fn tell_tenant_of_render_failure(&self, plan: Option<&TargetPlan>) {
        if let Some(namespace) = plan
            .filter(|plan| !plan.failures.is_empty())
            .and_then(|plan| plan.target.namespace.as_ref())
        {
            let note = format!(
                "{} could not render its objects for this namespace; its status has the cause",
                self.program.id
            );
            self.warn_in(&namespace.name, ("v1", "Namespace", &namespace.name), note);
        }
    }

    fn warn_in(
        &self,
        namespace: &str,
        (api_version, kind, name): (&str, &str, &str),
        note: String,
    ) {
        if self.may_write && !self.program.cordoned {
            let [api_version, kind, namespace, name] =
                [api_version, kind, namespace, name].map(|text| Some(text.to_owned()));
            let regarding = ObjectReference {
                api_version,
                kind,
                namespace,
                name,
                ..ObjectReference::default()
            };
            self.engine.events.publish(Notice {
                regarding,
                reason: FAILED,
                note,
            });
        }
    }
}
