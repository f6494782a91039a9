//! Keeps the resource's `PullSecretAttachment` current, and finds out when it is in force.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    aggregate::{Retry, State},
    api::attachment::{self, AttachmentSpec},
    attach::{Kept, Rules, is_foreseen},
    decide::job::JobError,
    model::{Digest, Failure, Name, Reason},
    objects::{Context, Entries, Replanned},
    plan::{Home, Lookup, TargetPlan, forecast_of, is_forecast, json},
};

/// The policy tries every rule on every pod, within the API server's budget for one expression.
const MAX_RULES: usize = 100;
const MAX_BYTES: usize = 1024 * 1024;
/// The API server looks for new kinds of parameter every 30 s.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(45);
/// How long a write may take to show in the watch before it is sent again.
const ECHO_PATIENCE: Duration = Duration::from_secs(5);
/// Making the rules reads every plan, so each plan adds this to the pause before the next time.
const PAUSE_PER_PLAN: Duration = Duration::from_micros(20);

#[derive(Clone)]
pub enum RulesJob {
    Write(Arc<AttachmentSpec>),
    Delete,
    /// Asks the policy, whose version this stands for, which revision it has.
    Confirm(u64),
}

#[derive(Default)]
pub(super) struct RulesWork {
    /// `None` until every target has been planned.
    wanted: Option<Arc<AttachmentSpec>>,
    is_current: bool,
    named: BTreeSet<Name>,
    /// The size of the ledger when the rules were made, if some are for Secrets that are kept.
    kept_among: Option<usize>,
    too_many: Option<(usize, usize)>,
    made_at: Option<Instant>,
    make_at: Option<Instant>,
    /// A revision, and the version of the policy that has echoed it.
    confirmed: Option<(String, u64)>,
    unconfirmed_since: Option<Instant>,
    /// What was written last, or `None` for a delete, until the watch shows it.
    sent: Option<(Option<Arc<AttachmentSpec>>, Instant)>,
    next: Option<RulesJob>,
    running: bool,
    failure: Option<Failure>,
    retry: Retry,
}

/// A deletion that leaves the Secrets leaves their rules too, so that pods still start.
fn leaves_rules(cx: &Context) -> bool {
    cx.leaves_pull_secrets() || cx.resource.deleting && cx.resource.approved_keep.is_some()
}

fn kept<'a>(cx: &'a Context, entries: &'a Entries) -> impl Iterator<Item = Kept<'a>> {
    let unwanted = entries.iter().filter(|(key, entry)| {
        !entry.is_wanted() && key.group_kind.is_secret() && *entry.state() != State::Dormant
    });
    unwanted.filter_map(|(key, entry)| {
        let part = entry
            .sight
            .observed()
            .and_then(|observed| observed.parts_of(cx.spec.owner).next());
        let label = cx.cluster.tenant_of(&key.namespace);
        let has_new_owner = label.is_some() && cx.spec.home(&cx.cluster, key, part) == Home::Moved;
        let tenant = label.or(entry.formers.first().map(|former| &former.tenant));
        let is_unedited = entry
            .formers
            .iter()
            .any(|former| former.generation == Some(cx.spec.generation));
        (!has_new_owner).then(|| Kept {
            namespace: &key.namespace,
            tenant: tenant.map_or("", |tenant| tenant),
            has_label: label.is_some(),
            lacks_source: is_unedited
                && cx
                    .targets
                    .plan(&key.namespace)
                    .is_some_and(|plan| !plan.pull_secrets.is_empty()),
            name: &key.name,
        })
    })
}

impl RulesWork {
    pub fn why_unfit(&self) -> Option<String> {
        let (rules, bytes) = self.too_many?;
        Some(format!(
            "admission would need {rules} rules of {bytes} bytes, and the limit is {MAX_RULES} rules of {MAX_BYTES} bytes"
        ))
    }

    pub fn failure<'a>(&'a self, cx: &'a Context) -> Option<&'a Failure> {
        cx.pods.stored.failure().or(self.failure.as_ref())
    }

    pub fn is_in_force(&self, cx: &Context) -> bool {
        let (Some(wanted), Some(Some(policy))) = (&self.wanted, cx.pods.policy.ready()) else {
            return false;
        };
        let is_stored = cx.pods.stored.ready().is_some_and(|stored| {
            stored
                .as_ref()
                .is_some_and(|stored| stored.revision == wanted.revision)
        });
        // A standby cannot ask, and writes nothing that rests on the answer.
        is_stored
            && (!cx.pods.may_write
                || self
                    .confirmed
                    .as_ref()
                    .is_some_and(|(revision, by)| (revision, by) == (&wanted.revision, policy)))
    }

    pub fn has_been_confirmed(&self) -> bool {
        self.confirmed.is_some()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        [
            self.make_at,
            self.retry.due,
            self.sent.as_ref().map(|(_, until)| *until),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub fn retry_now(&mut self) {
        (self.retry.due, self.is_current) = (None, false);
    }

    /// The size of the ledger does not show it if another object is added at the same time.
    pub fn secret_gone(&mut self) {
        self.is_current &= self.kept_among.is_none();
    }

    pub fn replanned(&mut self, cx: &Context, replanned: &Replanned) {
        if !self.is_current {
            return;
        }
        let (name, new) = (&replanned.name, cx.targets.plan(&replanned.name));
        let is_as_before = |old: &TargetPlan| {
            new.map_or(old.pull_secrets.is_empty(), |new| {
                new.pull_secrets == old.pull_secrets
            })
        };
        let forecast = |tenant| cx.targets.forecast(&forecast_of(tenant));
        self.is_current = !is_forecast(name)
            && !self.named.contains(name)
            && (replanned.old.as_ref().is_none_or(is_as_before)
                || cx.cluster.open_namespace(name).is_none())
            && new.is_none_or(|new| {
                forecast(&new.target.tenant.name).is_none_or(|forecast| is_foreseen(new, forecast))
            });
    }

    fn make(&mut self, cx: &Context, entries: &Entries, stored: Option<&AttachmentSpec>) {
        let (forecasts, plans) = (
            Vec::from_iter(cx.targets.forecasts()),
            Vec::from_iter(cx.targets.plans()),
        );
        let mut rules = if cx.forecasts() {
            Rules::of(&cx.spec, &forecasts, &plans)
        } else {
            Rules::default()
        };
        let stored = stored.map_or(&[][..], |stored| &stored.rules);
        let size = (rules.rules.len(), json(&rules.rules).len());
        self.too_many =
            Some(size).filter(|(rules, bytes)| *rules > MAX_RULES || *bytes > MAX_BYTES);
        rules.rules.retain(|_| self.too_many.is_none());
        // Nothing is pruned by a spec that cannot be read, so nothing is detached either.
        if !cx.resource.deleting && (!cx.spec.knows_what_it_attaches() || cx.account.is_err()) {
            let computed = std::mem::replace(&mut rules.rules, stored.to_vec());
            rules
                .rules
                .extend(computed.into_iter().filter(|rule| !stored.contains(rule)));
        } else if cx.pods.has_policies {
            rules.add_kept(stored, &forecasts, kept(cx, entries));
        }
        let mut bytes = 0;
        rules.rules.truncate(2 * MAX_RULES);
        rules.rules.retain(|rule| {
            bytes += json(rule).len();
            bytes <= MAX_BYTES
        });
        (self.named, self.kept_among) = (rules.named, rules.any_kept.then(|| entries.live()));
        self.wanted = Some(Arc::new(AttachmentSpec {
            resource: cx.spec.id.name().into(),
            revision: Digest::of(&[json(&rules.rules).as_bytes()]).to_string(),
            rules: rules.rules,
        }));
        (self.is_current, self.made_at) = (true, Some(cx.now.at));
    }

    /// Returns whether anything is left to do.
    pub fn review(&mut self, cx: &Context, entries: &Entries, accounts_serve: bool) -> bool {
        (self.next, self.make_at) = (None, None);
        self.retry.due.take_if(|due| *due <= cx.now.at);
        if let Some((sent, _)) = self.sent.take_if(|(_, until)| *until <= cx.now.at)
            && cx.pods.stored.ready() != Some(&sent)
        {
            let failure = Failure::new(
                Reason::Undone,
                format_args!("its {} does not stay as it is written", attachment::KIND),
            );
            self.failure = self
                .retry
                .back_off(
                    &JobError {
                        transient: true,
                        ..failure.into()
                    },
                    cx.now,
                )
                .or(self.failure.take());
        }
        let is_in_use = cx.forecasts() && !cx.resource.deleting;
        if !is_in_use && !cx.resource.stored_attached.admission || leaves_rules(cx) {
            *self = Self {
                running: self.running,
                ..Self::default()
            };
            return self.running;
        }
        let Lookup::Ready(stored) = &cx.pods.stored else {
            return true;
        };
        self.sent.take_if(|(sent, _)| sent == stored);
        self.is_current &= self.kept_among.is_none_or(|among| among == entries.live());
        if !self.is_current
            && cx.targets.spec_planned()
            && !cx.is_searching()
            && (self.wanted.is_some() || cx.targets.all_planned())
        {
            // Rules for kept Secrets shrink with each prune, and nobody waits for that.
            let pause = PAUSE_PER_PLAN
                * (cx.targets.planned() + entries.live()) as u32
                * if self.kept_among.is_some() { 10 } else { 1 };
            self.make_at = self
                .made_at
                .map(|at| at + pause)
                .filter(|at| *at > cx.now.at);
            if self.make_at.is_none() && cx.targets.all_planned() {
                self.make(cx, entries, stored.as_deref());
            }
        }
        let Some(wanted) = self.wanted.as_ref().filter(|_| self.is_current) else {
            return true;
        };
        // Rules for kept Secrets only continue stored ones. The record of this route is being erased
        // once there are none, so nobody would find an object that was made now.
        let goes = !is_in_use && (wanted.rules.is_empty() || stored.is_none());
        // Pods would have neither route until the accounts are served.
        if self.too_many.is_some() && is_in_use && !accounts_serve {
            return true;
        }
        let policy = cx
            .pods
            .policy
            .ready()
            .copied()
            .flatten()
            .filter(|_| is_in_use && self.too_many.is_none());
        self.next = match stored {
            Some(_) if goes => Some(RulesJob::Delete),
            None if goes => None,
            stored if stored.as_ref() != Some(wanted) => Some(RulesJob::Write(wanted.clone())),
            _ => policy
                .filter(|_| !self.is_in_force(cx))
                .map(RulesJob::Confirm),
        };
        if self.next.is_none() && !self.running && self.sent.is_none() {
            (self.failure, self.unconfirmed_since, self.retry) = (None, None, Retry::default());
            return false;
        }
        true
    }

    /// Whether the object may exist, and is the resource's to remove.
    pub fn may_be_stored(&self, cx: &Context) -> bool {
        self.running
            || !leaves_rules(cx) && (self.sent.is_some() || cx.pods.stored != Lookup::Ready(None))
    }

    pub fn draw(&mut self, cx: &Context) -> Option<RulesJob> {
        let may_start = !self.running && self.retry.due.is_none() && self.sent.is_none();
        let job = self.next.take_if(|_| may_start)?;
        self.running = true;
        if matches!(job, RulesJob::Confirm(_)) {
            self.unconfirmed_since.get_or_insert(cx.now.at);
        }
        Some(job)
    }

    pub fn merge(
        &mut self,
        cx: &Context,
        job: &RulesJob,
        outcome: Result<Option<String>, JobError>,
    ) {
        self.running = false;
        let sent =
            |spec: Option<&Arc<AttachmentSpec>>| Some((spec.cloned(), cx.now.at + ECHO_PATIENCE));
        match (job, outcome) {
            (_, Err(error)) => {
                if let (RulesJob::Write(spec), true) = (job, error.uncertain) {
                    self.sent = sent(Some(spec));
                }
                self.failure = self.retry.back_off(&error, cx.now).or(self.failure.take());
            }
            (RulesJob::Write(spec), _) => self.sent = sent(Some(spec)),
            (RulesJob::Delete, _) => self.sent = sent(None),
            (RulesJob::Confirm(policy), Ok(echo)) => {
                self.confirmed = echo.map(|revision| (revision, *policy));
                let waited = self
                    .unconfirmed_since
                    .map_or(Duration::ZERO, |since| cx.now.at - since);
                if !self.is_in_force(cx) {
                    self.retry.due = Some(
                        cx.now.at + (waited / 4).clamp(Duration::from_millis(20), CONFIRM_PATIENCE),
                    );
                    self.failure = (waited > CONFIRM_PATIENCE).then(|| Failure::new(
                        Reason::Undone,
                        format_args!("the MutatingAdmissionPolicy does not act on the resource's {}; install the policy and its binding again, or delete them to attach on ServiceAccounts", attachment::KIND),
                    ));
                }
            }
        }
    }
}
