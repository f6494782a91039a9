//! One resource's pull secrets on their way to pods, by either route.
//!
//! A name is attached as soon as it is planned: a pod that names a Secret which comes later
//! recovers, and one that names none never does. It is detached only once its Secret has gone, so
//! whatever keeps a replica keeps its attachment too. Trouble is counted in the ledger's totals.

mod accounts;
mod admission;
mod wish;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use accounts::AccountWork;
pub use accounts::{AccountJob, AccountOutcome};
pub use admission::RulesJob;
use admission::RulesWork;
pub use wish::wish;

use super::{
    context::Context, review::Notice, schedule::Entries, targets::Replanned, tracker::Objects,
};
use crate::{
    aggregate::Trouble,
    api::attachment::AttachmentSpec,
    attach::{AccountKey, Accounts},
    decide::job::JobError,
    model::{Effect, Failure, Name, ObjectKey, Reason, marks, resource::Attached},
    plan::{Lookup, TargetPlan},
};

/// Leads each cause that stops a whole route.
pub const ATTACHING: &str = "attachPullSecrets: ";

/// What the caller has read of the two routes.
#[derive(Default)]
pub struct PodInputs {
    /// The controller was told of admission policies, and so keeps their rules.
    pub has_policies: bool,
    pub may_write: bool,
    /// Stands for the present version of the mutating policy and its binding, if both exist.
    pub policy: Lookup<Option<u64>>,
    pub stored: Lookup<Option<Arc<AttachmentSpec>>>,
    pub accounts: Lookup<Accounts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    #[default]
    Undecided,
    /// The rules are not known to be in force yet, so accounts keep what they have.
    TowardsAdmission,
    Admission,
    Accounts,
}

#[derive(Default)]
pub struct Attachments {
    accounts: AccountWork,
    rules: RulesWork,
    route: Route,
    /// By block: the namespaces that it gives a pull secret, and those that it gives none.
    supply: BTreeMap<usize, [usize; 2]>,
    /// As of the last time that every target was planned.
    idle_blocks: Vec<usize>,
    problems: Vec<Failure>,
    /// What belongs to no account.
    tallied: Option<Trouble>,
    /// The annotation that the resource needs.
    record: Attached,
    /// The same, with the routes whose first list is yet to come.
    watched: Attached,
}

/// Makes the ledger's counts for `place` say `new`.
fn retally(
    entries: &mut Entries,
    place: &Name,
    tallied: &mut Option<Trouble>,
    new: Option<Trouble>,
) -> bool {
    let old = std::mem::replace(tallied, new);
    for (trouble, present) in [(new, true), (old, false)]
        .into_iter()
        .filter(|_| old != new)
    {
        trouble.inspect(|trouble| entries.tally(place, *trouble, present));
    }
    old != new
}

/// The failure of a block that attaches its pull secrets, and has none in any namespace.
pub fn idle_block(block: usize) -> Failure {
    let types = "kubernetes.io/dockerconfigjson or kubernetes.io/dockercfg";
    Failure::new(
        Reason::NoPullSecret,
        format_args!(
            "spec.resources[{block}].attachPullSecrets: the block gives no Secret of type {types}"
        ),
    )
}

fn is_stored(cx: &Context, route: fn(Attached) -> bool) -> bool {
    route(cx.resource.stored_attached) && cx.resource.has_finalizer(marks::FINALIZER)
}

impl Attachments {
    pub fn route(&self) -> Route {
        self.route
    }

    /// Why pods get the secrets from their accounts, though a policy is installed.
    pub fn why_not_admission(&self) -> Option<String> {
        self.rules.why_unfit()
    }

    /// What is wrong, apart from single accounts.
    pub fn problems(&self) -> &[Failure] {
        &self.problems
    }

    pub fn failed_accounts(&self) -> impl Iterator<Item = (&AccountKey, &Failure)> {
        self.accounts.failures()
    }

    /// Whether no write, and no first list, is ahead.
    pub fn is_settled(&self) -> bool {
        self.tallied != Some(Trouble::Pending) && !self.accounts.any_pending()
    }

    /// The routes whose inputs the caller must keep current.
    pub fn watched(&self) -> Attached {
        self.watched
    }

    /// The routes that the resource must record before it writes on them.
    pub fn record(&self) -> Attached {
        self.record
    }

    /// The number of accounts that it remembers.
    pub fn size(&self) -> usize {
        self.accounts.size()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.accounts
            .next_timer()
            .into_iter()
            .chain(self.rules.next_timer())
            .min()
    }

    pub(super) fn object_gone(&mut self, key: &ObjectKey) {
        if !key.group_kind.is_secret() {
            return;
        }
        self.rules.secret_gone();
        if self.watched.accounts {
            self.accounts.namespace_changed(&key.namespace, None);
        }
    }

    pub(super) fn replanned(&mut self, cx: &Context, replanned: &Replanned) {
        let (old, new) = (replanned.old.as_ref(), cx.targets.plan(&replanned.name));
        self.count_supply(old, -1);
        self.count_supply(new, 1);
        if self.watched.accounts {
            self.accounts
                .namespace_changed(&replanned.name, Some(&replanned.change.cause));
        }
        self.rules.replanned(cx, replanned);
    }

    fn count_supply(&mut self, plan: Option<&TargetPlan>, step: isize) {
        let Some(plan) = plan else { return };
        for own in &plan.pull_secrets {
            if !own.names.is_empty() || !plan.incomplete.contains(&own.block) {
                let count = &mut self.supply.entry(own.block).or_default()
                    [usize::from(own.names.is_empty())];
                *count = count.saturating_add_signed(step);
            }
        }
    }

    fn choose_route(&self, cx: &Context) -> Route {
        match (&cx.pods.policy, &cx.pods.stored) {
            _ if !cx.forecasts() || cx.resource.deleting => Route::Accounts,
            (Lookup::Pending, _) => Route::Undecided,
            (Lookup::Ready(None) | Lookup::Failed(_), _) | (_, Lookup::Failed(_)) => {
                Route::Accounts
            }
            _ if self.rules.why_unfit().is_some() => Route::Accounts,
            // New rules take a moment to be confirmed, and that changes no route.
            _ if self.route == Route::Admission && self.rules.has_been_confirmed()
                || self.rules.is_in_force(cx) =>
            {
                Route::Admission
            }
            _ => Route::TowardsAdmission,
        }
    }

    /// Returns whether the status may have something else to say.
    fn review(&mut self, cx: &Context, entries: &mut Entries) -> bool {
        let stored = cx.resource.stored_attached;
        let attaches = cx.spec.attaches() && !cx.resource.deleting;
        if !attaches && stored == Attached::default() && self.watched == stored {
            if self.next_timer().is_some() {
                (self.accounts, self.rules) = Default::default();
            }
            return false;
        }
        let before = (self.route, self.record, std::mem::take(&mut self.problems));
        let accounts_serve = self.route == Route::Accounts
            && cx.pods.accounts.ready().is_some()
            && self.accounts.is_done();
        let rules_are_pending = self.rules.review(cx, entries, accounts_serve);
        self.route = self.choose_route(cx);
        let mut changed = self.accounts.review(cx, entries, self.route);
        let has_accounts = stored.accounts || self.record.accounts;
        let in_use = Attached {
            accounts: attaches && self.route == Route::Accounts,
            admission: attaches && cx.forecasts(),
        };
        // A route that has never been listed has never been written, and must not hold up a deletion.
        self.record = Attached {
            accounts: in_use.accounts && cx.pods.accounts.ready().is_some()
                || has_accounts && self.accounts.may_hold_any(cx),
            admission: in_use.admission && cx.pods.stored.ready().is_some()
                || stored.admission && self.rules.may_be_stored(cx),
        };
        self.watched = Attached {
            accounts: in_use.accounts || self.record.accounts,
            admission: in_use.admission || self.record.admission,
        };

        if cx.targets.all_planned() {
            let idle = self
                .supply
                .iter()
                .filter(|(_, [giving, empty])| *giving == 0 && *empty > 0);
            self.idle_blocks = idle.map(|(block, _)| *block).collect();
        }
        let idle = self
            .idle_blocks
            .iter()
            .filter(|_| attaches)
            .map(|block| idle_block(*block));
        let unread = [
            cx.pods.accounts.failure().filter(|_| self.watched.accounts),
            cx.pods
                .policy
                .failure()
                .filter(|_| attaches && cx.forecasts()),
            self.rules.failure(cx).filter(|_| self.watched.admission),
        ];
        let unread = unread
            .into_iter()
            .flatten()
            .map(|failure| Failure::new(failure.reason, format_args!("{ATTACHING}{failure}")));
        self.problems = idle.chain(unread).collect();

        let is_pending = self.watched.admission && rules_are_pending
            || attaches && self.route == Route::Undecided
            || self.watched.accounts && matches!(cx.pods.accounts, Lookup::Pending);
        let trouble = (!self.problems.is_empty())
            .then_some(Trouble::Failed)
            .or(is_pending.then_some(Trouble::Pending));
        changed |= retally(entries, &Name::default(), &mut self.tallied, trouble);
        changed || (before.0, before.1, &before.2) != (self.route, self.record, &self.problems)
    }
}

impl Objects {
    pub fn attachments(&self) -> &Attachments {
        &self.states.attachments
    }

    /// For after `review_due`, which decides which Secrets stay.
    pub fn review_attachments(&mut self, cx: &Context) {
        self.states.changed |= self.states.attachments.review(cx, &mut self.states.entries);
    }

    /// `None` for a new list, in which any account may have changed.
    pub fn account_changed(&mut self, key: Option<AccountKey>) {
        self.states.attachments.accounts.account_changed(key);
    }

    /// What has failed need not wait out its back-off.
    pub(super) fn retry_attachments(&mut self) {
        self.states.attachments.accounts.retry_now();
        self.states.attachments.rules.retry_now();
    }

    /// The next edit of an account. It is decided now, so it is never an outdated one.
    pub fn draw_account(&mut self, cx: &Context, urgent: bool) -> Option<AccountJob> {
        let attachments = &mut self.states.attachments;
        // A deletion adds nothing, so it needs no record.
        let may_start =
            cx.account.is_ok() && (cx.resource.deleting || is_stored(cx, |stored| stored.accounts));
        may_start.then(|| {
            attachments
                .accounts
                .draw(cx, &mut self.states.entries, attachments.route, urgent)
        })?
    }

    pub fn merge_account(&mut self, cx: &Context, job: AccountJob, outcome: AccountOutcome) {
        if matches!(outcome, AccountOutcome::Written(_)) {
            let (namespace, _) = &job.account.key;
            self.states.notices.push(Notice::Changed(
                namespace.clone(),
                Effect::Updated,
                job.cause.clone(),
            ));
        }
        self.states.attachments.accounts.merge(cx, &job, outcome);
    }

    pub fn draw_rules(&mut self, cx: &Context) -> Option<RulesJob> {
        let may_start = cx.resource.deleting || is_stored(cx, |stored| stored.admission);
        may_start.then(|| self.states.attachments.rules.draw(cx))?
    }

    /// A `RulesJob::Confirm` brings the revision that the policy has, if it has acted.
    pub fn merge_rules(
        &mut self,
        cx: &Context,
        job: &RulesJob,
        outcome: Result<Option<String>, JobError>,
    ) {
        self.states.attachments.rules.merge(cx, job, outcome);
    }
}
