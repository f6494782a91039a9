//! Remembers which rights an account lacks, so that it costs one refused request for each kind and
//! namespace, and not one for each object and retry.
//!
//! A job only reads this. What it learns is part of its outcome, and its reconciler writes that down.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    api::spec::ServiceAccount,
    client::{Api, Call, back_off},
    clock,
    decide::job::{Action, Job, JobError, Outcome},
    model::{Failure, Kind, Name, Reason},
    plan::item::Guard,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A refusal this recent answers even a change that came after it.
const FRESH: Duration = Duration::from_secs(1);
/// An account that has not been refused for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(180);

/// By account, for those that have been refused lately.
#[derive(Default)]
pub struct Rights(Mutex<HashMap<Arc<ServiceAccount>, Arc<Known>>>);

struct Known {
    /// `None` for a right that the account has.
    rights: Mutex<HashMap<Right, Option<Refusal>>>,
    refused_at: Mutex<Instant>,
    /// Rights that are in doubt are tried one at a time. Global resources have a line of their own, at 1,
    /// so that they never wait for a tenant's reconciler.
    trials: [Arc<Semaphore>; 2],
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Right {
    Impersonation,
    Verb(&'static str, Arc<Kind>, Name),
}

#[derive(Clone)]
struct Refusal {
    failure: Failure,
    at: Instant,
    until: Instant,
    in_a_row: u32,
    /// The objects that a rule names, to which the refusal need not apply, and when that was read.
    named: Option<Named>,
}

type Named = (Arc<BTreeSet<String>>, Instant);

/// What one job has found out about its account.
pub struct Lesson {
    account: Arc<ServiceAccount>,
    right: Right,
    named: Option<Named>,
    ended_at: Instant,
    /// The request was not sent, since it would have been refused as an earlier one was.
    pub is_spared: bool,
    /// The next job whose right is in doubt goes once this lesson is learnt.
    _trial: Option<OwnedSemaphorePermit>,
}

fn right_for(job: &Job) -> Right {
    let verb = match &job.action {
        Action::Read | Action::Check(..) => "get",
        Action::FindSource(_) => "get and list",
        Action::Apply(apply) if apply.guard == Guard::Absent => "create",
        Action::Apply(apply) if apply.replaceable.is_some() => "replace",
        Action::Apply(_) | Action::Disown(_) => "patch",
        Action::TakeOver(_) | Action::Withdraw { .. } => "get and patch",
        Action::Delete(_) => "delete",
    };
    Right::Verb(verb, job.kind.clone(), job.key.namespace.clone())
}

impl Rights {
    /// Runs `work`, which carries out `job` as `account`, unless that is known to fail. A refusal
    /// from before `changed_at` is tried again: whoever made the change may have added the right.
    pub async fn attempt(
        &self,
        job: &Job,
        (account, api): (&Arc<ServiceAccount>, &Api),
        changed_at: Instant,
        work: impl Future<Output = Outcome>,
    ) -> (Outcome, Lesson) {
        let known = self.0.lock().get(account).cloned();
        let mut lesson = Lesson {
            account: account.clone(),
            right: right_for(job),
            named: None,
            ended_at: clock::now(),
            is_spared: false,
            _trial: None,
        };
        if let Some(known) = known.filter(|known| !known.has(&lesson.right)) {
            let line = known.trials[usize::from(job.resource.is_global())].clone();
            let trial = line.acquire_owned().await;
            lesson._trial = trial.ok().filter(|_| !known.has(&lesson.right));
            if let Some(refusal) = known
                .standing_refusal(job, api, changed_at, &mut lesson.named)
                .await
            {
                let retry_after = Some(refusal.until.saturating_duration_since(clock::now()));
                lesson.is_spared = true;
                lesson._trial.take_if(|_| lesson.named.is_none());
                return (
                    Outcome::Failed(JobError {
                        retry_after,
                        ..refusal.failure.into()
                    }),
                    lesson,
                );
            }
        }
        let outcome = work.await;
        lesson.ended_at = clock::now();
        (outcome, lesson)
    }

    /// `outcome` is that of the job, and `object` the name of its object.
    pub fn learn(&self, lesson: Lesson, object: &str, outcome: &Outcome) {
        let known = self.0.lock().get(&lesson.account).cloned();
        if let Some((known, named)) = known.as_ref().zip(lesson.named)
            && let Some(Some(refusal)) = known.rights.lock().get_mut(&lesson.right)
        {
            refusal.named = Some(named);
        }
        match outcome {
            _ if lesson.is_spared => {}
            Outcome::Failed(error) if error.failure.lacks_a_right() => self
                .known(&lesson.account)
                .note_refusal(lesson.right, &error.failure, lesson.ended_at),
            Outcome::Failed(error) if error.transient => {}
            _ => _ = known.map(|known| known.note_right(lesson.right, object)),
        }
    }

    fn known(&self, account: &Arc<ServiceAccount>) -> Arc<Known> {
        let (now, mut all) = (clock::now(), self.0.lock());
        if !all.contains_key(account) {
            all.retain(|_, known| now < *known.refused_at.lock() + MEMORY);
        }
        let new = || Known {
            rights: Mutex::default(),
            refused_at: Mutex::new(now),
            trials: [(); 2].map(|()| Arc::new(Semaphore::new(1))),
        };
        all.entry(account.clone())
            .or_insert_with(|| Arc::new(new()))
            .clone()
    }
}

impl Known {
    fn has(&self, right: &Right) -> bool {
        matches!(self.rights.lock().get(right), Some(None))
    }

    fn refusal(&self, right: &Right) -> Option<Refusal> {
        self.rights.lock().get(right).cloned().flatten()
    }

    /// Sets `read` if it has had to ask which objects the rules name.
    async fn standing_refusal(
        &self,
        job: &Job,
        api: &Api,
        changed_at: Instant,
        read: &mut Option<Named>,
    ) -> Option<Refusal> {
        let (now, right) = (clock::now(), right_for(job));
        let stands = |refusal: &Refusal| {
            now < refusal.until && (changed_at <= refusal.at || now < refusal.at + FRESH)
        };
        if let Some(refusal) = self.refusal(&Right::Impersonation).filter(stands) {
            return Some(refusal);
        }
        let mut refusal = self.refusal(&right).filter(stands)?;
        let named =
            match refusal.named.take().filter(|(_, read_at)| {
                now < *read_at + LONGEST_PAUSE && changed_at < *read_at + FRESH
            }) {
                Some(named) => named,
                None => read
                    .insert((Arc::new(named_objects(api, job).await?), now))
                    .clone(),
            };

        (!named.0.contains(&*job.key.name)).then_some(refusal)
    }

    fn note_refusal(&self, right: Right, failure: &Failure, now: Instant) {
        *self.refused_at.lock() = now;
        let right = if failure.reason == Reason::CannotImpersonate {
            Right::Impersonation
        } else {
            right
        };
        let mut rights = self.rights.lock();
        // Namespaces come and go, and what the account may do is cheap to learn again.
        if rights.len() == rights.capacity() {
            rights.retain(|_, refusal| {
                refusal
                    .as_ref()
                    .is_some_and(|refusal| now < refusal.at + MEMORY)
            });
        }
        let last = rights.remove(&right).flatten();
        // Requests that were refused together are one step of the back-off.
        let in_a_row = last
            .as_ref()
            .map_or(1, |last| last.in_a_row + u32::from(now >= last.until));
        let refusal = Refusal {
            failure: failure.clone(),
            at: now,
            until: now + back_off(in_a_row + 2, LONGEST_PAUSE),
            in_a_row,
            named: last.and_then(|last| last.named),
        };
        rights.insert(right, Some(refusal));
    }

    /// The right to one object that a rule names says nothing of the others.
    fn note_right(&self, right: Right, object: &str) {
        let named = self.refusal(&right).and_then(|refusal| refusal.named);
        let mut rights = self.rights.lock();
        rights.remove(&Right::Impersonation);
        if !named.is_some_and(|(names, _)| names.contains(object)) {
            rights.insert(right, None);
        }
    }
}

/// The objects of the job's kind and namespace that the account's rules name one by one.
async fn named_objects(api: &Api, job: &Job) -> Option<BTreeSet<String>> {
    let kind = Kind::new(
        "authorization.k8s.io/v1",
        "SelfSubjectRulesReview",
        "selfsubjectrulesreviews",
        false,
    );
    // The review needs a namespace, and any gives the rules for cluster-scoped objects.
    let namespace = Some(&*job.key.namespace)
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let body = json!({"apiVersion": kind.name.api_version, "kind": kind.name.kind, "spec": {"namespace": namespace}});
    let reply = api
        .send(Call::create(&kind, "", body.to_string().into()))
        .await
        .ok()?;
    let review: SelfSubjectRulesReview = serde_json::from_str(&reply).ok()?;
    let rules = review.status?.resource_rules.into_iter();
    let of_kind = rules.filter(|rule| {
        rule.resources
            .iter()
            .flatten()
            .any(|plural| plural == "*" || **plural == *job.kind.plural)
    });
    Some(
        of_kind
            .flat_map(|rule| rule.resource_names)
            .flatten()
            .collect(),
    )
}
