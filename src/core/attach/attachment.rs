//! One resource's side of attaching: its requests for accounts, its rules, and how far both have got.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::{
    account::AccountKey,
    messages::{Actor, Answer},
    requests::{News, Outside, Requests, Terms},
    rules::OwnRules,
    table::Table,
};
use crate::{
    aggregate::Trouble,
    model::{Cause, Failure, Name, ObjectKey, Reason, marks},
    objects::{Context, Objects, Replanned},
    plan::TargetPlan,
    stored::{Attached, ready::Lead},
};

#[derive(Default)]
pub struct Attachment {
    requests: Requests,
    rules: OwnRules,
    /// By block: the namespaces that it gives a pull secret, and those that it gives none.
    supply: BTreeMap<usize, [usize; 2]>,
    /// As of the last time that every target was planned.
    idle_blocks: Vec<usize>,
    problems: Vec<Failure>,
    /// The trouble that belongs to no account, as the ledger counts it.
    tallied: Option<Trouble>,
    record: Attached,
    /// The same, with what has not been listed yet.
    followed: Attached,
}

/// The failure of a block that attaches its pull secrets, and has none in any namespace.
fn idle_block(block: usize) -> Failure {
    let types = "kubernetes.io/dockerconfigjson or kubernetes.io/dockercfg";
    Failure::new(
        Reason::NoPullSecret,
        format_args!(
            "spec.resources[{block}].attachPullSecrets: the block gives no Secret of type {types}"
        ),
    )
}

/// Whether the resource would still be there after a crash, and would know where to clean up.
fn is_recorded(cx: &Context, is_in_annotation: bool) -> bool {
    is_in_annotation && (cx.resource.deleting || cx.resource.has_finalizer(marks::FINALIZER))
}

impl Attachment {
    /// Whether a pod gets the names at admission, whatever its account lists.
    pub fn is_admitted(&self) -> bool {
        self.rules.admission.is_mutating && !self.rules.admission.is_left_out
    }

    pub fn why_not_admitted(&self) -> Option<String> {
        let why = || {
            format!(
                "the rules of admission would pass its limits of {}",
                Table::limits()
            )
        };
        self.rules.admission.is_left_out.then(why)
    }

    /// What is wrong, apart from single accounts.
    pub fn problems(&self) -> &[Failure] {
        &self.problems
    }

    pub fn failed_accounts(&self) -> impl Iterator<Item = (&AccountKey, &Failure)> {
        self.requests
            .failed()
            .map(|(key, failure, _)| (key, failure))
    }

    /// Whether no write, and no first list, is ahead.
    pub fn is_settled(&self) -> bool {
        self.tallied != Some(Trouble::Pending) && self.requests.pending == 0
    }

    /// What the resource must record before it asks for a write.
    pub fn record(&self) -> Attached {
        self.record
    }

    pub fn follows_accounts(&self, cx: &Context) -> bool {
        cx.spec.attaches() && !cx.resource.deleting
            || self.record.accounts
            || cx.resource.records.attached.accounts
    }

    /// Most resources attach nothing, and need no review.
    pub fn is_unused(&self, cx: &Context) -> bool {
        let nowhere =
            [self.followed, self.record, cx.resource.records.attached] == [Attached::default(); 3];
        nowhere && !cx.spec.attaches() && self.tallied.is_none() && !self.has_due()
    }

    pub fn awaits(&self, namespace: &Name) -> bool {
        self.requests.open_in(namespace).next().is_some()
    }

    /// The number of accounts that it remembers.
    pub fn size(&self) -> usize {
        self.requests.size()
    }

    pub fn has_due(&self) -> bool {
        self.requests.has_due()
    }

    /// Whether accounts wait to be matched against patterns that may take seconds.
    pub fn needs_long_turn(&self, cx: &Context) -> bool {
        self.requests.needs_long_turn(cx)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.rules.make_at
    }

    /// `None` has every account looked at again, as after a new list or an edit of the spec.
    pub fn account_changed(&mut self, key: Option<AccountKey>) {
        self.requests.account_changed(key);
    }

    pub fn namespace_changed(&mut self, namespace: &Name, cause: Option<&Arc<Cause>>) {
        if self.followed.accounts {
            self.requests.namespace_changed(namespace, cause);
        }
    }

    pub fn object_deleted(&mut self, key: &ObjectKey) {
        if self.followed.accounts && key.group_kind.is_secret() {
            self.requests.secret_deleted(key);
        }
    }

    pub fn object_forgotten(&mut self, key: &ObjectKey) {
        if key.group_kind.is_secret() {
            self.rules.secret_gone();
            self.namespace_changed(&key.namespace, None);
        }
    }

    pub fn replanned(&mut self, cx: &Context, replanned: &Replanned) {
        self.count_supply(replanned.old.as_ref(), -1);
        self.count_supply(cx.targets.plan(&replanned.name), 1);
        self.namespace_changed(&replanned.name, Some(&replanned.change.cause));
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

    pub fn answered(&mut self, answer: Answer) {
        match answer {
            Answer::Account(key, number, outcome) => self.requests.answered(key, number, outcome),
            Answer::Admission(admission) => {
                self.rules.is_current &= admission.is_mutating == self.rules.admission.is_mutating;
                (self.rules.admission, self.requests.news.status_changed) = (admission, true);
            }
            Answer::Restarted => {
                self.requests.account_changed(None);
                self.rules.asked = None;
            }
        }
    }

    /// For after the ledger's own review, which decides which Secrets stay.
    pub fn review(
        &mut self,
        cx: &Context,
        objects: &mut Objects,
        outside: &Outside,
        may_write: bool,
    ) -> News {
        let (stored, attaches) = (
            cx.resource.records.attached,
            cx.spec.attaches() && !cx.resource.deleting,
        );
        let forecasts = attaches && cx.forecasts();
        self.followed = Attached {
            accounts: self.follows_accounts(cx),
            admission: cx.has_policies && (forecasts || self.record.admission || stored.admission),
        };
        let (account, tenant) = (
            cx.account.clone().unwrap_or_default(),
            outside.tenant.clone(),
        );
        let terms = Terms {
            may_ask: may_write && cx.account.is_ok() && is_recorded(cx, stored.accounts),
            is_admitted: self.is_admitted(),
            actor: Actor {
                account,
                tenant,
                evicts: false,
            },
            is_listed: outside.accounts.ready().is_some(),
            is_searching: cx.is_searching(),
        };
        self.rules.is_current &= !self.requests.review(cx, objects, outside, &terms);
        let ask = if self.followed.admission {
            let may_ask = may_write && is_recorded(cx, stored.admission);
            let failed = outside
                .accounts
                .failure()
                .is_none()
                .then_some(&self.requests);
            self.rules.review(cx, objects.entries(), may_ask, failed)
        } else {
            self.rules.stop()
        };
        self.requests.news.asks.extend(ask);

        let before = (self.record, std::mem::take(&mut self.problems));
        // What has never been listed has never been written, and must not hold up a deletion.
        self.record = Attached {
            accounts: attaches && outside.accounts.ready().is_some()
                || (stored.accounts || self.record.accounts)
                    && self.requests.may_hold_any(cx, &outside.accounts),
            admission: forecasts && self.rules.admission.stored.ready().is_some()
                || self.followed.admission && stored.admission && self.rules.may_be_stored(cx),
        };
        // One namespace cannot tell whether a block gives nothing in any.
        let idle = self
            .supply
            .iter()
            .filter(|(_, [giving, empty])| *giving == 0 && *empty > 0 && !cx.is_partial);
        let idle: Vec<_> = idle.map(|(block, _)| *block).collect();
        let may_be_idle = !idle.is_empty();
        if cx.targets.all_planned() {
            self.idle_blocks = idle;
        }
        let idle = self
            .idle_blocks
            .iter()
            .filter(|_| attaches)
            .copied()
            .map(idle_block);
        let unread = outside.accounts.failure().into_iter().chain(
            self.rules
                .admission
                .failure
                .iter()
                .filter(|_| self.followed.admission),
        );
        let unread = unread.map(|failure| Lead::Attaching.before(failure));
        self.problems = idle.chain(unread).collect();
        let is_pending = attaches && may_be_idle
            || self.followed.admission && !self.rules.is_settled(cx)
            || self.followed.accounts && (outside.accounts.ready().is_none() || self.has_due());
        let trouble = (!self.problems.is_empty())
            .then_some(Trouble::Failed)
            .or(is_pending.then_some(Trouble::Pending));
        objects.retally(
            &Name::default(),
            std::mem::replace(&mut self.tallied, trouble),
            trouble,
        );
        self.requests.news.status_changed |= (before.0, &before.1) != (self.record, &self.problems);
        std::mem::take(&mut self.requests.news)
    }
}
