//! Takes in messages and the outcomes of tasks. It only notes what they concern.

use std::sync::{Arc, atomic::Ordering};

use super::{Done, Reconciler};
use crate::{
    api::spec::Scope,
    decide::Wait,
    index::Message,
    model::{Change, Name, Trigger},
    objects::Moved,
    plan::forecast_of,
    reconcile::search,
};

impl Reconciler {
    pub(super) fn receive(&mut self, message: Message) {
        match message {
            Message::Resource { change, relisted } => {
                let latest = self.handle.resource.load_full();
                // The watch may still bring versions from before the reply to our own write.
                let is_ahead = self.cx.resource.version.is_after(&latest.version)
                    && self.cx.resource.asks_the_same(&latest);
                if relisted {
                    self.writer.verify(is_ahead);
                }
                if !is_ahead {
                    self.resource_changed(latest, &change);
                }
            }
            Message::Namespace {
                selecting: false, ..
            }
            | Message::Tenant {
                selecting: false, ..
            } if !self.cx.spec.has_generators() => {}
            Message::Namespace {
                name,
                selecting,
                change,
            } => self.namespace_changed(
                &name,
                selecting,
                &change.about(format_args!("Namespace {name}")),
            ),
            Message::Tenant {
                name,
                selecting,
                change,
            } => {
                let change = change.about(format_args!("Tenant {name}"));
                for target in self.cx.spec.candidates_of(&self.cx.cluster, &name) {
                    self.cx.mark_if_selected(target, &change);
                }
                self.cx.mark_if_selected(forecast_of(&name), &change);
                if selecting {
                    self.objects.wake(&Wait::Tenant(name));
                    self.writer.touch();
                }
            }
            Message::Membership { tenant, change } if self.cx.spec.reads_tenants_namespaces() => {
                let change = change.about(format_args!("the namespaces of Tenant {tenant}"));
                for target in self.cx.spec.candidates_of(&self.cx.cluster, &tenant) {
                    self.cx.mark_if_selected(target, &change);
                }
            }
            Message::Source {
                watched,
                touched,
                change,
            } => {
                let change = touched
                    .first()
                    .map_or_else(|| change.about(&watched), |source| change.about(source));
                for target in self.inputs.source_changed(&watched, &touched) {
                    self.cx.mark(target, &change);
                }
                self.writer.touch();
            }
            Message::Account(key) => self.attaching.attachment.account_changed(key),
            Message::Attacher(answer) => self.attaching.attachment.answered(answer),
            Message::Replica(key) => self.objects.replica_changed(&self.cx, &key),
            Message::Replicas(kind) => {
                let Some((tracked, claimed)) = self.cx.around.kinds.listed(&kind, self.cx.now.at)
                else {
                    return;
                };
                if self.cx.around.kinds.is_gone(&kind) {
                    self.inputs.look_up_again(&tracked.name);
                }
                search::note(&mut self.cx, &mut self.objects, Some(tracked), &claimed);
            }
            Message::Rival(key) => self.objects.rival_changed(&key),
            Message::Turn(call) => {
                self.objects
                    .turn_is_free(&self.cx, &call.key, call.left.clone());
                self.calls.push(call);
            }
            Message::Dependency(moved) => {
                self.dependencies_moved |= matches!(moved, Moved::Everywhere);
                self.objects.dependency_moved(&moved);
                self.writer.touch();
            }
            Message::Settings(change) => {
                self.start_over(&change.about("Capsule's configuration or resources"), false)
            }
            Message::Membership { .. } | Message::Gate => {}
        }
    }

    pub(super) fn merge(&mut self, done: Done) {
        match done {
            Done::Job(job) => {
                self.objects
                    .merge(&self.cx, &job.key, job.purpose, job.outcome, job.cause)
            }

            Done::Input(loaded) => {
                let subject = loaded.subject();
                let (readers, changed) = self.inputs.loaded(loaded);
                for target in readers {
                    if !self.cx.targets.resume(&target) && changed {
                        self.cx.mark(
                            target,
                            &Change::own(Trigger::Source, self.cx.now.at).about(&subject),
                        );
                    }
                }
            }
            Done::Kind(looked_up) => {
                let tracked = self.cx.around.kinds.looked_up(looked_up, self.cx.now.at);
                search::note(&mut self.cx, &mut self.objects, tracked, &[]);
            }
            Done::Reply(reply) => {
                let Some(resource) = self.writer.take_reply(&self.cx, *reply) else {
                    return;
                };
                let watched = self.handle.resource.load_full();
                // An edit counts only once the watch brings it. Else a prune could overtake an earlier
                // edit of another resource, which the barrier does not know of yet.
                let is_news = resource.asks_the_same(&watched)
                    && !watched.version.is_after(&resource.version);
                let latest = if is_news { Arc::new(resource) } else { watched };
                self.resource_changed(latest, &self.own_change());
            }
            Done::AllPlanned => self.objects.complete_round(),
            Done::Definition(is_going) => {
                self.handle.orphaning.fetch_or(is_going, Ordering::Relaxed);
                (self.cx.orphaned, self.cx.awaits_definition) =
                    (self.cx.orphaned || is_going, false);
                self.objects.wake(&Wait::Recorded);
            }
            Done::CaughtUp => self.catch_up.finish(),
        }
    }

    fn namespace_changed(&mut self, name: &Name, selecting: bool, change: &Change) {
        if selecting && self.cx.spec.id.namespace() == Some(name) {
            self.cx.cluster = self.following.select(&self.cx.spec);
            // The namespace may have another tenant, whose resources must wait for these plans.
            self.cx
                .mark_all(&self.handle.take_over(change.clone()), false);
            self.writer.touch();
        }
        if self.cx.spec.scope == Scope::Namespace {
            self.cx.mark_if_selected(name.clone(), change);
        }
        if selecting {
            self.inputs
                .consulting(name)
                .into_iter()
                .for_each(|target| self.cx.mark(target, change));
            self.objects.namespace_changed(&self.cx, name);
            self.attaching
                .attachment
                .namespace_changed(name, Some(&change.cause));
        }
    }

    pub(super) fn take_over_records(&mut self) {
        search::stored_kinds(&mut self.cx, &mut self.objects);
        if !self.writer.wrote(&self.cx.resource) {
            search::listed_objects(&mut self.cx, &mut self.objects);
        }
    }

    pub(super) fn follow_gate(&mut self) {
        let may_write = !self.engine.is_holding(&self.handle) && !self.cx.yields_to_capsule();
        if !std::mem::replace(&mut self.may_write, may_write) && may_write {
            // Whoever wrote meanwhile may have listed replicas that we know nothing of.
            self.take_over_records();
            self.objects.retry_now();
            self.events.remind_soon(&self.cx);
            self.writer.touch();
        }
    }
}
