//! One resource's side of attaching: what it asks the attacher for, and how far that has got.
//!
//! Names are matched here and not in the attacher, so that a tenant's patterns take that tenant's time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{
    account::{AccountKey, Accounts, Wish},
    messages::{Actor, Answer, Ask, Request},
    rules::OwnRules,
    table::Table,
    wish::wish,
};
use crate::{
    aggregate::Trouble,
    model::{
        Cause, Failure, Name, ObjectKey, Reason, ResourceId, Trigger, marks, resource::Attached,
    },
    objects::{Context, Entries, Objects, Replanned},
    plan::{Lookup, TargetPlan},
};

/// Leads each cause that stops all attaching.
pub const ATTACHING: &str = "attachPullSecrets: ";
/// One review ends after this much work. An account costs `ACCOUNT_STEPS`, and its patterns' states.
const STEPS_PER_REVIEW: usize = 20_000;
const ACCOUNT_STEPS: usize = 100;
const SLOW_PATTERNS: usize = 500;

/// What the caller knows of the rest of the process.
pub struct Outside<'a> {
    pub accounts: Lookup<Accounts>,
    pub may_write: bool,
    /// The review runs where it holds up nobody else.
    pub is_long_turn: bool,
    /// Whose budget pays. `None` for the platform.
    pub tenant: Option<Name>,
    pub is_gone: &'a dyn Fn(&ResourceId) -> bool,
}

#[derive(Default)]
pub struct Attachment {
    /// The accounts that are not as wished, or that the attacher has not answered for.
    open: BTreeMap<AccountKey, Open>,
    /// With no cause, the account itself has changed.
    due: BTreeMap<AccountKey, Option<Arc<Cause>>>,
    due_namespaces: BTreeMap<Name, Option<Arc<Cause>>>,
    /// What every wish depends on, as of the last look at all accounts.
    terms: Option<([bool; 4], i64, Actor)>,
    /// The Secrets that the resource has just deleted. Their names can go without a read.
    deleted: BTreeSet<ObjectKey>,
    requests: u64,
    rules: OwnRules,
    /// By block: the namespaces that it gives a pull secret, and those that it gives none.
    supply: BTreeMap<usize, [usize; 2]>,
    /// As of the last time that every target was planned.
    idle_blocks: Vec<usize>,
    problems: Vec<Failure>,
    /// The trouble that belongs to no account, as the ledger counts it.
    tallied: Option<Trouble>,
    pending: usize,
    record: Attached,
    followed: Attached,
    news: News,
}

/// What the caller has to pass on.
#[derive(Default)]
pub struct News {
    pub asks: Vec<Ask>,
    /// The namespaces in which a change has reached an account.
    pub written: Vec<(Name, Arc<Cause>)>,
    /// An account has come before its namespace, of which the resource must therefore hear.
    pub awaited: Vec<Name>,
    pub status_changed: bool,
}

#[derive(Default)]
struct Open {
    /// The number of the request that is not fulfilled yet, with the account's UID and the wish.
    asked: Option<(u64, Box<str>, Wish)>,
    cause: Option<Arc<Cause>>,
    failure: Option<Failure>,
    /// The failure is the server's refusal, and no outage.
    is_refused: bool,
    is_strict: bool,
    /// The account lies outside the selected namespaces, and refuses our edit.
    is_given_up: bool,
    tallied: Option<Trouble>,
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
        let failed = self
            .open
            .iter()
            .filter(|(_, open)| open.tallied == Some(Trouble::Failed));
        failed.filter_map(|(key, open)| Some((key, open.failure.as_ref()?)))
    }

    /// Whether no write, and no first list, is ahead.
    pub fn is_settled(&self) -> bool {
        self.tallied != Some(Trouble::Pending) && self.pending == 0
    }

    /// What the resource must record before it asks for a write.
    pub fn record(&self) -> Attached {
        self.record
    }

    pub fn follows_accounts(&self, cx: &Context) -> bool {
        cx.spec.attaches() && !cx.resource.deleting
            || self.record.accounts
            || cx.resource.stored_attached.accounts
    }

    /// Most resources attach nothing, and need no review.
    pub fn is_unused(&self, cx: &Context) -> bool {
        let nowhere =
            [self.followed, self.record, cx.resource.stored_attached] == [Attached::default(); 3];
        nowhere && !cx.spec.attaches() && self.tallied.is_none() && !self.has_due()
    }

    pub fn awaits(&self, namespace: &Name) -> bool {
        self.open_in(namespace).next().is_some()
    }

    fn open_in<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a AccountKey> {
        let from = self.open.range((namespace.clone(), Name::default())..);
        from.map(|(key, _)| key)
            .take_while(move |(other, _)| other == namespace)
    }

    /// The number of accounts that it remembers.
    pub fn size(&self) -> usize {
        self.open.len() + self.due.len()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty() || !self.due_namespaces.is_empty()
    }

    /// Whether accounts wait to be matched against patterns that may take seconds.
    pub fn needs_long_turn(&self, cx: &Context) -> bool {
        self.has_due() && cx.spec.account_pattern_states() > SLOW_PATTERNS
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.rules.make_at
    }

    /// `None` for a new list, in which any account may have changed.
    pub fn account_changed(&mut self, key: Option<AccountKey>) {
        match key {
            Some(key) => _ = self.due.entry(key).or_default(),
            None => self.terms = None,
        }
    }

    pub fn namespace_changed(&mut self, namespace: &Name, cause: Option<&Arc<Cause>>) {
        if self.followed.accounts {
            let known = self.due_namespaces.entry(namespace.clone()).or_default();
            *known = known.take().or(cause.cloned());
        }
    }

    pub fn object_deleted(&mut self, key: &ObjectKey) {
        self.deleted
            .extend((self.followed.accounts && key.group_kind.is_secret()).then(|| key.clone()));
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
        let (key, number) = match &answer {
            Answer::Granted(key, number, _) | Answer::Failed(key, number, _) => {
                (key.clone(), *number)
            }
            Answer::Admission(admission) => {
                self.news.status_changed = true;
                return self.rules.admission = admission.clone();
            }
            Answer::Restarted => {
                self.open.values_mut().for_each(|open| open.asked = None);
                return (self.terms, self.rules.asked) = (None, None);
            }
        };
        let is_latest = |open: &&mut Open| {
            open.asked
                .as_ref()
                .is_some_and(|(asked, ..)| *asked == number)
        };
        let Some(open) = self.open.get_mut(&key).filter(is_latest) else {
            return;
        };
        if let Answer::Failed(_, _, error) = answer {
            (open.failure, open.is_refused) = (Some(error.failure), !error.uncertain);
        } else {
            let cause = open
                .cause
                .take()
                .filter(|_| matches!(answer, Answer::Granted(.., true)));
            self.news
                .written
                .extend(cause.map(|cause| (key.0.clone(), cause)));
            (open.asked, open.failure, open.is_refused) = (None, None, false);
        }
        self.news.status_changed = true;
        self.due.entry(key).or_default();
    }

    /// For after the ledger's own review, which decides which Secrets stay.
    pub fn review(&mut self, cx: &Context, objects: &mut Objects, outside: &Outside) -> News {
        let (stored, attaches) = (
            cx.resource.stored_attached,
            cx.spec.attaches() && !cx.resource.deleting,
        );
        let (before, forecasts) = (self.followed, attaches && cx.forecasts());
        self.followed = Attached {
            accounts: self.follows_accounts(cx),
            admission: cx.has_policies && (forecasts || self.record.admission || stored.admission),
        };
        self.review_accounts(cx, objects, outside);
        if self.followed.admission {
            self.review_rules(cx, objects.entries(), outside);
        } else if before.admission {
            self.rules = OwnRules::default();
            self.news.asks.push(Ask::Rules(None));
        }

        let before = (self.record, std::mem::take(&mut self.problems));
        // What has never been listed has never been written, and must not hold up a deletion.
        self.record = Attached {
            accounts: attaches && outside.accounts.ready().is_some()
                || (stored.accounts || self.record.accounts)
                    && self.may_hold_any(cx, &outside.accounts),
            admission: forecasts && self.rules.admission.stored.ready().is_some()
                || self.followed.admission && stored.admission && self.rules.may_be_stored(cx),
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
            .copied()
            .map(idle_block);
        let unread = outside
            .accounts
            .failure()
            .into_iter()
            .chain(&self.rules.admission.failure);
        let unread = unread
            .map(|failure| Failure::new(failure.reason, format_args!("{ATTACHING}{failure}")));
        self.problems = idle.chain(unread).collect();
        let is_pending = self.followed.admission && !self.rules.is_settled(cx)
            || self.followed.accounts && (outside.accounts.ready().is_none() || self.has_due());
        let trouble = (!self.problems.is_empty())
            .then_some(Trouble::Failed)
            .or(is_pending.then_some(Trouble::Pending));
        objects.retally(
            &Name::default(),
            std::mem::replace(&mut self.tallied, trouble),
            trouble,
        );
        self.news.status_changed |= (before.0, &before.1) != (self.record, &self.problems);
        std::mem::take(&mut self.news)
    }

    fn review_rules(&mut self, cx: &Context, entries: &Entries, outside: &Outside) {
        let is_mutating = self.rules.admission.is_mutating;
        // The refusing policy must not wait for a name that is not coming, and the mutating one must
        // not add a name for which Kubernetes refuses the pod.
        let spared = || {
            let failed = self
                .open
                .iter()
                .filter(|(_, open)| open.tallied == Some(Trouble::Failed));
            let spared = failed.filter(|(_, open)| open.is_strict || !is_mutating);
            let spared = spared.map(|((namespace, name), _)| format!("{namespace}/{name}").into());
            (is_mutating || outside.accounts.failure().is_none()).then(|| spared.collect())
        };
        let may_ask = outside.may_write && is_recorded(cx, cx.resource.stored_attached.admission);
        self.news
            .asks
            .extend(self.rules.review(cx, entries, may_ask, spared));
    }

    /// Whether an account may have an entry that is the resource's to remove.
    fn may_hold_any(&self, cx: &Context, accounts: &Lookup<Accounts>) -> bool {
        let counts = |key: &AccountKey| {
            cx.cluster.open_namespace(&key.0).is_some()
                && self.open.get(key).is_none_or(|open| !open.is_given_up)
        };
        let is_recorded = || {
            accounts
                .ready()
                .is_none_or(|it| it.recorded_by(&cx.spec.id).any(counts))
        };
        self.has_due()
            || self
                .open
                .iter()
                .any(|(key, open)| open.asked.is_some() && counts(key))
            || !cx.leaves_pull_secrets() && is_recorded()
    }

    fn review_accounts(&mut self, cx: &Context, objects: &mut Objects, outside: &Outside) {
        let may_ask = outside.may_write
            && cx.account.is_ok()
            && is_recorded(cx, cx.resource.stored_attached.accounts);
        let (unlisted, account) = (Accounts::default(), cx.account.clone().unwrap_or_default());
        let accounts = outside.accounts.ready().unwrap_or(&unlisted);
        let actor = Actor {
            account,
            tenant: outside.tenant.clone(),
            evicts: false,
        };
        let flags = [
            may_ask,
            cx.is_searching(),
            cx.resource.deleting,
            self.is_admitted(),
        ];
        let terms = Some((
            flags,
            outside.accounts.ready().map_or(0, |_| cx.spec.generation),
            actor.clone(),
        ));
        if std::mem::replace(&mut self.terms, terms) != self.terms {
            let planned = cx
                .targets
                .plans()
                .filter(|plan| !plan.pull_secrets.is_empty());
            let known = accounts.recorded_by(&cx.spec.id).chain(self.open.keys());
            for namespace in known
                .map(|(namespace, _)| namespace)
                .chain(planned.map(|plan| &plan.target.name))
            {
                self.due_namespaces.entry(namespace.clone()).or_default();
            }
            // Asked anew, a request has the new actor, and need not wait out its back-off.
            self.open
                .values_mut()
                .flat_map(|open| &mut open.asked)
                .for_each(|(_, uid, _)| *uid = "".into());
            self.rules.is_current = false;
        }
        for (namespace, cause) in std::mem::take(&mut self.due_namespaces) {
            let keys = Vec::from_iter(
                accounts
                    .keys_in(&namespace)
                    .chain(self.open_in(&namespace))
                    .cloned(),
            );
            let cause = cause.unwrap_or_else(|| Cause::new(Trigger::Spec, cx.now.at));
            for key in keys {
                self.due.entry(key).or_insert_with(|| Some(cause.clone()));
            }
        }
        let has_time = outside.is_long_turn || !self.needs_long_turn(cx);
        let count = STEPS_PER_REVIEW.div_ceil(ACCOUNT_STEPS + cx.spec.account_pattern_states());
        for _ in (0..count).filter(|_| has_time) {
            let Some((key, cause)) = self.due.pop_first() else {
                break;
            };
            let mut open = self.open.remove(&key).unwrap_or_default();
            let before = open.tallied;
            open.cause = open.cause.or(cause);
            let stays = self.look_at(
                cx,
                objects.entries(),
                (outside, may_ask, &actor),
                &key,
                &mut open,
            );
            let pending = |trouble| usize::from(trouble == Some(Trouble::Pending));
            self.pending = self.pending + pending(open.tallied) - pending(before);
            objects.retally(&key.0, before, open.tallied);
            self.rules.is_current &=
                (before == Some(Trouble::Failed)) == (open.tallied == Some(Trouble::Failed));
            self.open.extend(stays.then_some((key, open)));
        }
        if !self.has_due() && self.open.is_empty() {
            self.deleted.retain(|key| {
                objects
                    .entries()
                    .get(key)
                    .is_some_and(|entry| !entry.is_wanted())
            });
        }
    }

    /// Returns whether the account stays open.
    fn look_at(
        &mut self,
        cx: &Context,
        entries: &Entries,
        (outside, may_ask, actor): (&Outside, bool, &Actor),
        key: &AccountKey,
        open: &mut Open,
    ) -> bool {
        let (id, namespace) = (&cx.spec.id, &key.0);
        let account = outside
            .accounts
            .ready()
            .and_then(|accounts| accounts.get(key));
        let is_early = account.is_some() && cx.cluster.namespace(namespace).is_none();
        self.news
            .awaited
            .extend(is_early.then(|| namespace.clone()));
        let account = account.filter(|_| cx.cluster.open_namespace(namespace).is_some());
        let mut wish =
            match account.map(|it| wish(cx, entries, it, |key| self.deleted.contains(key))) {
                // The namespace's next plan brings the account back here.
                Some(None) => return open.asked.is_some() || open.tallied.is_some(),
                wish => wish.flatten().unwrap_or_default(),
            };
        if wish.remove.len() + wish.remove_unless_disowned.len() > 0 {
            let holders = account.iter().flat_map(|account| account.holders());
            wish.gone = holders
                .filter(|it| (outside.is_gone)(it))
                .cloned()
                .collect();
        }
        let needs_edit = account.is_some_and(|account| account.needs_edit(id, &wish));
        if open.asked.is_none() || !needs_edit {
            open.is_strict = account.is_some_and(|account| account.is_strict);
            open.failure = account.and_then(|account| account.refusal(&wish, self.is_admitted()));
        }

        // An empty wish withdraws a request, whose write may be on its way all the same.
        let wish = if may_ask { wish } else { Wish::default() };
        let uid = account
            .map(|account| account.uid.clone())
            .unwrap_or_default();
        let asks = match &open.asked {
            Some((_, asked_uid, asked)) => (asked_uid, asked) != (&uid, &wish),
            None => needs_edit && may_ask,
        };
        if asks {
            self.requests += 1;
            open.asked = Some((self.requests, uid.clone(), wish.clone()));
            let tenant_of = |namespace| cx.cluster.tenant_of(namespace);
            let evicts = id.namespace().is_some_and(|home| {
                tenant_of(home).is_none_or(|own| tenant_of(namespace) != Some(own))
            });
            self.news.asks.push(Ask::Account(Request {
                key: key.clone(),
                number: self.requests,
                actor: Actor {
                    evicts,
                    ..actor.clone()
                },
                is_urgent: open.cause.as_ref().is_none_or(|cause| cause.is_urgent()),
                uid,
                wish,
            }));
        }

        // Anyone can copy a record to an account of their own, so only selected namespaces count.
        let is_selected = account.is_some() && cx.spec.target(&cx.cluster, namespace).is_some();
        let is_pending = needs_edit || open.asked.is_some();
        open.is_given_up = !is_selected && open.is_refused;
        let trouble = open.failure.as_ref().map(|_| Trouble::Failed);
        open.tallied = trouble
            .or(is_pending.then_some(Trouble::Pending))
            .filter(|_| is_selected);
        is_pending || is_early || open.tallied.is_some()
    }
}
