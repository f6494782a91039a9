//! Keeps the compiled spec in step with the resource, and with its tenant's budget.

use std::{sync::Arc, time::Duration};

use super::Reconciler;
use crate::{
    clock,
    decide::Wait,
    model::{Change, Trigger},
    plan::CompiledSpec,
    reconcile::search,
    stored::Resource,
};

impl Reconciler {
    pub(super) fn resource_changed(&mut self, new: Arc<Resource>, change: &Change) {
        let old = std::mem::replace(&mut self.cx.resource, new.clone());
        fail_on_purpose(&new);
        if new.status_hash() != old.status_hash() {
            self.writer.status_changed(&new, &mut self.recorder.journal);
        }
        if (&new.records.kinds, &new.finalizers, new.records.orphan)
            != (&old.records.kinds, &old.finalizers, old.records.orphan)
        {
            search::stored_kinds(&mut self.cx, &mut self.objects);
            self.objects.wake(&Wait::Recorded);
        }
        let requested = new.requested_at.is_some() && new.requested_at != old.requested_at;
        let is_confirmed =
            self.cx.spec.says_remove && new.may_be_defaulted() != old.may_be_defaulted();
        let is_relabelled = self.cx.spec.reads_own_metadata() && new.metadata() != old.metadata();
        if !new.asks_the_same(&old) || requested || is_relabelled || is_confirmed {
            let first = self.edit.take().unwrap_or_else(|| change.clone());
            self.edit = Some(first.about(new.as_cause()));
        }
        if !new.has_same_spec(&old) {
            self.handle.tab.set_works(false);
            self.planning.forget_times();
            self.cx.over_budget = None;
        }
    }

    /// For what the resource itself comes to want anew.
    pub(super) fn own_change(&self) -> Change {
        self.handle
            .take_over(self.engine.index.barrier.change(Trigger::Spec))
            .about(self.cx.resource.as_cause())
    }

    /// Compiles the spec after an edit, and when a resource that was refused gets another try.
    pub(super) async fn follow_spec(&mut self) {
        let is_retry_due = self
            .spending
            .retry_at()
            .is_some_and(|at| at <= self.cx.now.at);
        if let Some(change) = self
            .edit
            .take()
            .or_else(|| is_retry_due.then(|| self.own_change()))
        {
            self.dispatch.leave_line();
            let spec = self.spending.compile(&self.cx.resource).await;
            self.replace_spec(spec, &change);
        }
        if std::mem::take(&mut self.dependencies_moved) {
            self.cx.dependency_problem = self.cx.around.depend_on(&self.cx.spec);
        }
        self.follow_budget();
    }

    fn replace_spec(&mut self, spec: CompiledSpec, change: &Change) {
        let old = std::mem::replace(&mut self.cx.spec, Arc::new(spec));
        self.start_over(change, old.terms() != self.cx.spec.terms());
    }

    /// A refusal is reported until a later try has planned every target.
    pub(super) fn follow_budget(&mut self) {
        self.spending.hold(self.planning.bytes(
            &self.cx,
            &self.objects,
            &self.attaching.attachment,
            &self.inputs,
        ));
        if let Some(refusal) = self.spending.take_refusal() {
            self.cx.over_budget = Some(refusal);
            self.planning.forget_times();
            self.replace_spec(
                CompiledSpec::without_blocks(&self.cx.resource),
                &self.own_change(),
            );
        } else if self.spending.retry_at().is_none() && self.cx.targets.spec_planned() {
            self.handle.tab.set_works(true);
            if self.cx.over_budget.take().is_some() {
                self.writer.touch();
            }
        }
    }

    /// Opens an epoch: plans everything again, and gives whatever failed a new try.
    pub(super) fn start_over(&mut self, change: &Change, all_objects: bool) {
        let cx = &mut self.cx;
        fail_on_purpose(&cx.resource);
        (cx.cluster, cx.now) = (self.following.select(&cx.spec), clock::moment());
        cx.account = self
            .engine
            .default_accounts
            .load()
            .account_of(&cx.spec.id, cx.spec.service_account.as_ref());
        cx.dependency_problem = cx.around.depend_on(&cx.spec);
        let is_new = !self.writer.has_observed(cx.spec.generation) && !cx.resource.deleting;
        self.catch_up
            .require(is_new.then(|| cx.resource.version.clone()));
        self.inputs.act_as(cx.account.clone().unwrap_or_default());
        self.epoch.open();
        self.attaching.attachment.account_changed(None);
        self.dispatch.asked_at = change.cause.at;
        self.objects
            .start_over(all_objects, cx.resource.deleting.then_some(&change.cause));
        self.writer.answer(change.cause.clone());
        self.planning.resync(cx, &mut self.objects, change);
    }
}

/// Only in a debug build, for the tests of containment.
fn fail_on_purpose(resource: &Resource) {
    match resource.debug_fault.as_deref() {
        Some("reconciler") => panic!("the resource asks for a panic"),
        Some("hang") => tokio::task::block_in_place(|| std::thread::sleep(Duration::MAX)),
        _ => {}
    }
}
