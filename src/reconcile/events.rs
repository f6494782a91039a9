//! Events that tell a namespace's owner why an object is missing, or was removed.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ObjectReference;

use crate::{
    aggregate::{State, Trouble},
    api::status::LEFT_BEHIND,
    decide::Disown,
    engine::Engine,
    index::Handle,
    model::{Failure, Name, ObjectKey, Reason, Trigger, observed::Observed},
    objects::{self, Context, Objects},
    plan::TargetPlan,
    status::left_behind,
    telemetry::events::{
        Notice, REPLICA_DISOWNED, REPLICA_REMOVED, REPLICATION_FAILED, REPLICATION_RECOVERED,
    },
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
    /// The failures that tenants have been told of, each with its episode.
    told: BTreeMap<Subject, u64>,
    episodes: u64,
    /// Since the last round, for one Event about all of them.
    left_behind: Vec<ObjectKey>,
}

/// A namespace, and an object in it unless the failure is one to render.
type Subject = (Name, Option<ObjectKey>);

impl TenantEvents {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            reminder: None,
            told: BTreeMap::new(),
            episodes: 0,
            left_behind: Vec::new(),
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.reminder
    }

    pub fn tell(&mut self, cx: &Context, objects: &Objects, notice: objects::Notice) {
        use objects::Notice::*;
        match notice {
            Changed(_, effect, _) => self.engine.metrics.changed(&self.handle.id, effect),
            Removed(key, trigger) => self.tell_of_removal(cx, &key, trigger),
            Spared(key) => self.tell_of_disowning(cx, &key),
            Failed(key) => self.tell_of_object(cx, objects, &key),
            Recovered(key) => self.tell_of_recovery(cx, &key.namespace, Some(&key)),
            Untold => self.remind_soon(cx),
            Abandoned(object, cause) => {
                tracing::warn!(resource = %cx.spec.id, %object, %cause, "fields left behind");
                let note = format!(
                    "{object} is not valid without this resource's fields, so they stay: {cause}"
                );
                self.engine.tell(&cx.resource, "FieldsLeftBehind", note);
            }
            LeftBehind(key) => self.left_behind.push(key),
            Forgotten(_) | Claimed(..) | Replan(..) | Hurry(_) => {}
        }
    }

    /// The resource is about to go, and its status with it.
    pub fn tell_of_left_behind(&mut self, cx: &Context) {
        let mut keys = std::mem::take(&mut self.left_behind);
        keys.sort();
        for object in &keys {
            tracing::warn!(resource = %cx.spec.id, %object, "left behind");
        }
        if let Some(note) = left_behind(&keys) {
            self.engine
                .tell(&cx.resource, LEFT_BEHIND, note.to_string());
        }
    }

    pub fn tell_of_plan(&mut self, cx: &Context, target: &Name) {
        match cx
            .targets
            .plan(target)
            .filter(|plan| !plan.failures.is_empty())
        {
            Some(plan) => self.tell_of_render(cx, plan),
            None => self.tell_of_recovery(cx, target, None),
        }
    }

    fn remind_soon(&mut self, cx: &Context) {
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
    fn tell_of_object(&mut self, cx: &Context, objects: &Objects, key: &ObjectKey) {
        let Some(entry) = objects
            .entries()
            .get(key)
            .filter(|_| !cx.place_of(key).is_empty())
        else {
            return;
        };
        let blocked = (*entry.state() == State::Blocked)
            .then(|| "it waits for a resource that it depends on".into());
        let cause = entry.failures().next().map(Failure::to_string).or(blocked);
        if let Some((cause, regarding)) =
            cause.zip(reference(cx, key, entry.sight.observed().map(Arc::as_ref)))
        {
            self.warn(
                cx,
                (key.namespace.clone(), Some(key.clone())),
                regarding,
                format!("{}: {cause}", cx.spec.id),
            );
        }
    }

    fn tell_of_render(&mut self, cx: &Context, plan: &TargetPlan) {
        let Some((namespace, failure)) = plan.target.namespace.as_ref().zip(plan.failures.first())
        else {
            return;
        };

        let note = format!(
            "{} could not render its objects for this namespace: {}",
            cx.spec.id,
            render_advice(cx, plan, failure)
        );
        self.warn(
            cx,
            (namespace.name.clone(), None),
            namespace_reference(&namespace.name),
            note,
        );
    }

    /// An Event outlasts the failure that it tells of, so a later one says that it is over.
    fn tell_of_recovery(&mut self, cx: &Context, namespace: &Name, key: Option<&ObjectKey>) {
        let Some(episode) = self.told.remove(&(namespace.clone(), key.cloned())) else {
            return;
        };
        let regarding = key.map_or_else(
            || Some(namespace_reference(namespace)),
            |key| reference(cx, key, None),
        );
        if let Some(regarding) = regarding.filter(|_| may_tell(cx, namespace)) {
            self.publish(
                cx,
                regarding,
                (REPLICATION_RECOVERED, episode),
                format!("{} no longer fails here", cx.spec.id),
            );
        }
    }

    fn tell_of_removal(&mut self, cx: &Context, key: &ObjectKey, trigger: Trigger) {
        let spec = &cx.spec;
        let Some(regarding) = reference(cx, key, None).filter(|_| may_tell(cx, &key.namespace))
        else {
            return;
        };
        self.told
            .remove(&(key.namespace.clone(), Some(key.clone())));
        self.episodes += 1;
        let why = match trigger {
            _ if cx.resource.deleting => "the resource was deleted",
            Trigger::Namespace => "this namespace's labels or Tenant have changed",
            Trigger::Tenant => "this namespace's Tenant has changed, or is gone",
            Trigger::Source => "its source is gone, or has changed",
            _ => "the resource no longer wants it here",
        };
        let advice = if spec.id.is_global() {
            "; if you still need it, ask the cluster's administrators"
        } else {
            ""
        };
        self.publish(
            cx,
            regarding,
            (REPLICA_REMOVED, self.episodes),
            format!("{} removed it: {why}{advice}", spec.id),
        );
    }

    fn tell_of_disowning(&mut self, cx: &Context, key: &ObjectKey) {
        let why = Disown::Irreplaceable.reason();
        tracing::info!(resource = %cx.spec.id, object = %key, cause = why, "disowned");
        if let Some(regarding) = reference(cx, key, None).filter(|_| may_tell(cx, &key.namespace)) {
            self.episodes += 1;
            let note = format!(
                "{} no longer wants it, and has left it in place: {why}; delete it by hand if it is not needed",
                cx.spec.id
            );
            self.publish(cx, regarding, (REPLICA_DISOWNED, self.episodes), note);
        }
    }

    fn warn(&mut self, cx: &Context, subject: Subject, regarding: ObjectReference, note: String) {
        self.reminder.get_or_insert(cx.now.at + NEXT_REMINDER);
        if !self.engine.is_holding(&self.handle)
            && !cx.yields_to_capsule()
            && !cx.spec.cordoned
            && may_tell(cx, &subject.0)
        {
            self.episodes += 1;
            let episode = *self.told.entry(subject).or_insert(self.episodes);
            self.publish(cx, regarding, (REPLICATION_FAILED, episode), note);
        }
    }

    fn publish(
        &self,
        cx: &Context,
        regarding: ObjectReference,
        (reason, episode): (&'static str, u64),
        note: String,
    ) {
        let related = Some(self.engine.reference_to(&cx.resource));
        // Half of the budget is kept for the Events on resources themselves.
        self.engine.publish(
            self.handle.tab.budget(),
            f64::INFINITY,
            Notice {
                regarding,
                related,
                reason,
                episode,
                note,
            },
        );
    }
}

/// A namespace's next tenant must not learn of the last one's resources.
fn may_tell(cx: &Context, namespace: &str) -> bool {
    let Context { spec, cluster, .. } = cx;
    cluster.open_namespace(namespace).is_some()
        && spec
            .id
            .namespace()
            .is_none_or(|home| cluster.tenant_of(home) == cluster.tenant_of(namespace))
}

fn namespace_reference(name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Namespace".into()),
        namespace: Some(name.into()),
        name: Some(name.into()),
        ..ObjectReference::default()
    }
}

/// The version tells `explain` which state of the object has failed.
fn reference(
    cx: &Context,
    key: &ObjectKey,
    observed: Option<&Observed>,
) -> Option<ObjectReference> {
    Some(ObjectReference {
        api_version: Some(cx.kinds.get(&key.group_kind)?.name.api_version.to_string()),
        kind: Some(key.group_kind.kind.to_string()),
        namespace: Some(key.namespace.to_string()),
        name: Some(key.name.to_string()),
        uid: observed.map(|observed| observed.uid.to_string()),
        resource_version: observed.map(|observed| observed.version.to_string()),
        ..ObjectReference::default()
    })
}

/// A global resource's failure can speak of the platform's sources. Its tenant learns the sort of
/// failure, and what of its own may be the cause.
fn render_advice(cx: &Context, plan: &TargetPlan, failure: &Failure) -> String {
    if !cx.spec.id.is_global() {
        return failure.to_string();
    }
    let (what, may_be_local) = match failure.reason {
        Reason::SourceMissing => ("an object that it needs is missing", true),
        Reason::TemplateFailed | Reason::InvalidObject => {
            ("a template fails, or gives an invalid object", true)
        }
        Reason::LimitExceeded => ("its output is too large", true),
        Reason::OutsideTenant => (
            "the namespace's label and its owner name different Tenants",
            false,
        ),
        Reason::Forbidden | Reason::CannotImpersonate => ("it lacks a right", false),
        _ => ("it cannot read what it needs", false),
    };
    match cx.spec.inputs_in_namespace(plan).as_slice() {
        inputs @ [_, ..] if may_be_local => format!(
            "{what}; it reads {} in this namespace, so check there first, and else give the cluster's administrators this message",
            inputs.join(" and ")
        ),
        _ => format!("{what}; give the cluster's administrators this message"),
    }
}
