//! Remembers which rights an account lacks, so that it costs one refused request for each kind and
//! namespace, and not one for each object and retry.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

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
    /// Rights that are in doubt are tried one at a time.
    trial: Semaphore,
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
    named: Option<(Arc<BTreeSet<String>>, Instant)>,
}

pub enum Attempt {
    Sent(Outcome),
    /// The request would have been refused as an earlier one was.
    Spared(Outcome),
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
    ) -> Attempt {
        let (right, known) = (right_for(job), self.0.lock().get(account).cloned());
        let mut _trial = None;
        if let Some(known) = known.as_ref().filter(|known| !known.has(&right)) {
            _trial = known
                .trial
                .acquire()
                .await
                .ok()
                .filter(|_| !known.has(&right));
            if let Some(refusal) = known.standing_refusal(job, api, changed_at).await {
                let retry_after = Some(refusal.until.saturating_duration_since(clock::now()));
                return Attempt::Spared(Outcome::Failed(JobError {
                    retry_after,
                    ..refusal.failure.into()
                }));
            }
        }
        let outcome = work.await;
        match &outcome {
            Outcome::Failed(error) if error.failure.lacks_a_right() => {
                self.known(account).note_refusal(right, &error.failure)
            }
            Outcome::Failed(error) if error.transient => {}
            _ => known
                .iter()
                .for_each(|known| known.note_right(right.clone(), &job.key.name)),
        }
        Attempt::Sent(outcome)
    }

    fn known(&self, account: &Arc<ServiceAccount>) -> Arc<Known> {
        let (now, mut all) = (clock::now(), self.0.lock());
        if !all.contains_key(account) {
            all.retain(|_, known| now < *known.refused_at.lock() + MEMORY);
        }
        let new = || Known {
            rights: Mutex::default(),
            refused_at: Mutex::new(now),
            trial: Semaphore::new(1),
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

    async fn standing_refusal(&self, job: &Job, api: &Api, changed_at: Instant) -> Option<Refusal> {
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
                None => (Arc::new(named_objects(api, job).await?), now),
            };
        if let Some(Some(stored)) = self.rights.lock().get_mut(&right) {
            stored.named = Some(named.clone());
        }
        (!named.0.contains(&*job.key.name)).then_some(refusal)
    }

    fn note_refusal(&self, right: Right, failure: &Failure) {
        let now = clock::now();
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
