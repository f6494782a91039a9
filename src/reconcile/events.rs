//! Events that tell a namespace's owner why an object is missing.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ObjectReference;

use crate::{
    aggregate::{State, Trouble},
    engine::{Engine, REPLICATION_FAILED},
    index::Handle,
    model::{Failure, ObjectKey},
    objects::{Context, Objects},
    plan::TargetPlan,
    telemetry::events::Notice,
};

/// Spares tenants an Event when a dependency is merely applied after its dependant.
const FIRST_REMINDER: Duration = Duration::from_secs(2);
/// An Event expires after an hour, and a repeat is let through after half of one.
const NEXT_REMINDER: Duration = Duration::from_secs(31 * 60);

pub(super) struct TenantEvents {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    /// When to tell of every failure that stands. Not all are retried, and a standby tells of none.
    reminder: Option<Instant>,
}

impl TenantEvents {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            reminder: None,
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.reminder
    }

    pub fn remind_soon(&mut self, cx: &Context) {
        let soon = cx.now.at + FIRST_REMINDER;
        self.reminder = Some(self.reminder.map_or(soon, |due| due.min(soon)));
    }

    pub fn remind_if_due(&mut self, cx: &Context, objects: &Objects) {
        if self.reminder.take_if(|at| *at <= cx.now.at).is_some()
            && objects.entries().total(Trouble::Failed) > 0
        {
            cx.targets
                .plans()
                .for_each(|plan| self.tell_of_render(cx, plan));
            objects
                .entries()
                .iter()
                .for_each(|(key, _)| self.tell_of_object(cx, objects, key));
        }
    }

    /// An entry's failure speaks of that object alone, so the tenant may read it.
    pub fn tell_of_object(&mut self, cx: &Context, objects: &Objects, key: &ObjectKey) {
        let Some((entry, tracked)) = objects
            .entries()
            .get(key)
            .zip(cx.kinds.get(&key.group_kind))
        else {
            return;
        };
        let blocked = (*entry.state() == State::Blocked)
            .then(|| "it waits for a resource that it depends on".into());
        let cause = entry.failures().next().map(Failure::to_string).or(blocked);
        if let Some(cause) = cause.filter(|_| cx.cluster.tenant_of(&key.namespace).is_some()) {
            self.warn(
                cx,
                [
                    &tracked.name.api_version,
                    &key.group_kind.kind,
                    &key.namespace,
                    &key.name,
                ],
                format!("{}: {cause}", cx.spec.id),
            );
        }
    }

    /// A render's failure can speak of the platform's sources, so the tenant only learns whom to ask.
    pub fn tell_of_render(&mut self, cx: &Context, plan: &TargetPlan) {
        if let Some(namespace) = plan
            .target
            .namespace
            .as_ref()
            .filter(|_| !plan.failures.is_empty())
        {
            let note = format!(
                "{} could not render its objects for this namespace; its status has the cause",
                cx.spec.id
            );
            self.warn(
                cx,
                ["v1", "Namespace", &namespace.name, &namespace.name],
                note,
            );
        }
    }

    fn warn(&mut self, cx: &Context, regarding: [&str; 4], note: String) {
        self.reminder.get_or_insert(cx.now.at + NEXT_REMINDER);
        if self.engine.gate.reason().is_none() && !cx.yields_to_capsule() && !cx.spec.cordoned {
            let [api_version, kind, namespace, name] = regarding.map(|text| Some(text.to_owned()));
            let regarding = ObjectReference {
                api_version,
                kind,
                namespace,
                name,
                ..ObjectReference::default()
            };
            // Half of the budget is kept for the Events on resources themselves.
            self.engine.publish(
                self.handle.tab.budget(),
                f64::INFINITY,
                Notice {
                    regarding,
                    reason: REPLICATION_FAILED,
                    note,
                },
            );
        }
    }
}
