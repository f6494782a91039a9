//! Takes in events. It only notes what each concerns, and the next round does the work.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    command::Command,
    event::{Event, News, Present, Terms},
    state::{Machine, Phase},
};
use crate::{
    api::spec::Scope,
    decide::Wait,
    model::{Change, Name},
    objects::Surroundings,
    plan::{TargetPlan, forecast_of},
    stored::Resource,
};

/// Every resource's deletes wait for a ticket, so a search that hangs must not hold one for ever.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

impl<S: Surroundings + 'static> Machine<S> {
    pub fn handle(&mut self, event: Event) {
        let cx = &mut self.cx;
        match event {
            Event::Wake(present) => self.wake(present),
            Event::Start(change) => {
                self.load_records();
                self.objects.rollout_mut().checks.follow_spec(&self.cx);
                let until = self.cx.now.at + LONGEST_SEARCH;
                self.arrival = self.cx.is_searching().then_some((change, until));
            }
            Event::News(news) => self.hear(news),
            Event::Resource {
                latest,
                change,
                relisted,
            } => {
                // The watch may still bring versions from before the reply to our own write.
                let is_ahead = cx.resource.version.is_after(&latest.version)
                    && cx.resource.asks_the_same(&latest);
                if relisted {
                    self.writer.verify(is_ahead);
                }
                if !is_ahead {
                    self.resource_changed(latest, &change);
                }
            }
            Event::StartOver(terms, change) => self.start_over(terms, &change),
            Event::Recompile(change) => _ = self.edit.get_or_insert((change, false)),
            Event::Home(cluster, change) => {
                cx.cluster = cluster;
                cx.mark_all(&change, false);
                self.writer.touch();
            }
            Event::Sources(targets, change) => {
                self.handle(Event::Replan(targets, change));
                self.writer.touch();
            }
            Event::Replan(targets, change) => targets
                .into_iter()
                .for_each(|target| cx.mark(target, &change)),
            Event::Read(targets, change) => {
                for target in targets {
                    if let (false, Some(change)) = (cx.targets.resume(&target), &change) {
                        cx.mark(target, change);
                    }
                }
            }
            Event::Planned {
                target,
                plan,
                vanished_at,
            } => self.take_plan(target, plan, vanished_at),
            Event::Interrupted(target) => {
                cx.targets.resume(&target);
                cx.targets.hurry(&target);
            }
            Event::Kind(tracked, claimed) => self.note_kind(tracked, &claimed),
            Event::Intact(key, token) => self.objects.acknowledge(cx, &key, token),
            Event::TurnIsFree(key, left) => self.objects.turn_is_free(cx, &key, left),
            Event::Outcome {
                key,
                purpose,
                outcome,
                cause,
            } => self.objects.merge(cx, &key, purpose, outcome, cause),
            Event::Reply {
                reply,
                watched,
                change,
            } => {
                if let Some(resource) = self.writer.take_reply(cx, reply) {
                    // An edit counts only once the watch brings it. Else a prune could overtake an
                    // earlier edit of another resource, which the barrier does not know of yet.
                    let is_news = resource.asks_the_same(&watched)
                        && !watched.version.is_after(&resource.version);
                    self.resource_changed(if is_news { resource } else { watched }, &change);
                }
            }
            Event::Verified(check, pulls) => {
                self.objects.rollout_mut().checks.merge(cx, &check, pulls)
            }
            Event::Dependencies(problem) => cx.dependency_problem = problem,
            Event::OverBudget(refusal) => {
                if std::mem::replace(&mut cx.over_budget, refusal) != cx.over_budget {
                    self.writer.touch();
                }
            }
            Event::Outages(outages) => {
                if std::mem::replace(&mut cx.outages, outages) != cx.outages {
                    self.writer.touch();
                }
            }
            Event::PassedBarrier => self.objects.complete_round(),
            Event::CaughtUp => self.catching_up -= 1,
            Event::Definition { is_being_deleted } => {
                (cx.orphaned, cx.awaits_definition) = (cx.orphaned || is_being_deleted, false);
                self.objects.wake(&Wait::Recorded);
            }
        }
    }

    fn wake(&mut self, present: Present) {
        let cx = &mut self.cx;
        (cx.cluster, cx.now, cx.capsule_owners) =
            (present.cluster, present.now, present.capsule_owners);
        cx.orphaned |= present.orphaned;
        self.is_held = present.is_held;
        if self.phase == Phase::Rest {
            self.phase = Phase::Compile;
        }
    }

    fn hear(&mut self, news: News) {
        let cx = &mut self.cx;
        match news {
            News::Namespace {
                selecting: false, ..
            }
            | News::Tenant {
                selecting: false, ..
            } if !cx.spec.has_generators() => {}
            News::Namespace {
                name,
                selecting,
                change,
            } => {
                let change = change.about(format_args!("Namespace {name}"));
                if cx.spec.scope == Scope::Namespace {
                    cx.mark_if_selected(name.clone(), &change);
                }
                if selecting {
                    self.objects.namespace_changed(cx, &name);
                    self.attachment
                        .namespace_changed(&name, Some(&change.cause));
                }
            }
            News::Tenant {
                name,
                selecting,
                change,
            } => {
                let change = change.about(format_args!("Tenant {name}"));
                self.replan_tenant(&name, &change);
                self.cx.mark_if_selected(forecast_of(&name), &change);
                if selecting {
                    self.objects.wake(&Wait::Tenant(name));
                    // Its labels may put its replicas into another stage.
                    self.objects.wake(&Wait::Stage);
                    self.writer.touch();
                }
            }
            News::Membership { .. } if !cx.spec.reads_tenants_namespaces() => {}
            News::Membership { tenant, change } => {
                self.replan_tenant(
                    &tenant,
                    &change.about(format_args!("the namespaces of Tenant {tenant}")),
                );
            }
            News::Account(key) => self.attachment.account_changed(key),
            News::Attacher(answer) => self.attachment.answered(answer),
            News::Replica(key) => self.objects.replica_changed(cx, &key),
            News::Claimed(key, observed, change) => {
                self.objects.claim_found(cx, &key, observed);
                self.planned.push(change);
            }
            News::Rival(key) => self.objects.rival_changed(&key),
            News::Dependency(moved) => {
                self.objects.dependency_moved(&moved);
                self.writer.touch();
            }
        }
    }

    fn replan_tenant(&mut self, tenant: &Name, change: &Change) {
        for target in self.cx.spec.candidates_of(&self.cx.cluster, tenant) {
            self.cx.mark_if_selected(target, change);
        }
    }

    fn resource_changed(&mut self, new: Arc<Resource>, change: &Change) {
        let old = std::mem::replace(&mut self.cx.resource, new.clone());
        if new.status_hash() != old.status_hash() {
            self.writer.status_changed(&new, &mut self.journal);
        }
        let awaited = |it: &Resource| {
            (
                it.records.kinds.clone(),
                it.finalizers.clone(),
                it.records.orphan,
            )
        };
        if awaited(&new) != awaited(&old) {
            self.search_recorded_kinds();
            self.objects.wake(&Wait::Recorded);
        }
        if new.approved_changes != old.approved_changes {
            self.objects.wake(&Wait::Value);
            // What a worker has refused is backing off.
            if !new.approved_changes.is_empty() {
                self.objects.retry_now();
            }
        }
        let stage = |it: &Resource| it.records.rollout.map(|it| (it.id, it.stage));
        if stage(&new) != stage(&old) {
            self.objects.wake(&Wait::Stage);
        }
        let spec = &self.cx.spec;
        let is_requested = new.requested_at.is_some() && new.requested_at != old.requested_at;
        let is_confirmed = spec.says_remove && new.may_be_defaulted() != old.may_be_defaulted();
        let is_relabelled = spec.reads_own_metadata() && new.metadata() != old.metadata();
        if !new.asks_the_same(&old) || is_requested || is_relabelled || is_confirmed {
            let (first, was_edited) = self.edit.take().unwrap_or_else(|| (change.clone(), false));
            self.edit = Some((
                first.about(new.as_cause()),
                was_edited || !new.has_same_spec(&old),
            ));
        }
        self.cx.over_budget.take_if(|_| !new.has_same_spec(&old));
    }

    /// Opens an epoch.
    fn start_over(&mut self, terms: Terms, change: &Change) {
        let cx = &mut self.cx;
        let concerns_all = cx.spec.terms() != terms.spec.terms();
        (cx.spec, cx.account, cx.dependency_problem) =
            (terms.spec, terms.account, terms.dependency_problem);
        let is_new = !self.writer.has_observed(cx.spec.generation) && !cx.resource.deleting;
        self.catch_up_with = is_new.then_some(cx.now.at);
        self.epoch.open();
        self.objects.rollout_mut().checks.follow_spec(cx);
        self.attachment.account_changed(None);
        self.objects
            .start_over(concerns_all, cx.resource.deleting.then_some(&change.cause));
        self.writer.answer(change.cause.clone());
        self.resync(change);
    }

    fn take_plan(&mut self, target: Name, plan: Option<TargetPlan>, vanished_at: Option<Instant>) {
        let cx = &mut self.cx;
        self.unfollowed.push(target.clone());
        let Some(replanned) = cx.targets.finish(&cx.spec, &target, plan) else {
            return;
        };
        self.objects.retarget(cx, &replanned, vanished_at);
        self.attachment.replanned(cx, &replanned);
        let [old, new] = [replanned.old.as_ref(), cx.targets.plan(&target)]
            .map(|plan| plan.map(|plan| (&plan.failures, &plan.clashes, &plan.found_nothing)));
        if old != new {
            self.writer.touch();
            self.commands.push_back(Command::Rendered(target));
        }
        self.planned.push(replanned.change);
    }
}
