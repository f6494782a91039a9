//! `verifyImages`: what the registries have said of each pull secret, and when to ask again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use arcstr::ArcStr;

use super::source_of;
use crate::{
    decide::Wait,
    model::{Digest, Failure, Name, Reason},
    objects::context::Context,
    plan::{Item, item::Content},
    stored::ready::Lead,
};

const AGAIN_AFTER: Duration = Duration::from_secs(3600);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// Some registries lock an account after a few refusals, so the first retry comes after two seconds.
const SKIPPED_ATTEMPTS: u32 = 3;
const AT_ONCE: usize = 8;

/// A pull secret to try on each of the images.
pub struct Check {
    pub content: Arc<Content>,
    pub images: Arc<[String]>,
}

/// What came of one image.
#[derive(Clone, Debug, PartialEq)]
pub enum Pull {
    /// With a login of the Secret's, and not without.
    Allowed,
    Public,
    /// The Secret has no login for it, and the registry asks for one.
    NoLogin,
    /// The registry's status, or why it gave none.
    Refused(ArcStr),
}

#[derive(Default)]
pub struct Checks {
    images: Arc<[String]>,
    values: BTreeMap<Digest, Value>,
    due: BTreeSet<(Instant, Digest)>,
    running: usize,
    /// How many values have no answer yet, and how many a refusal.
    unanswered: usize,
    refused: usize,
    /// For each image, how many values have a login for it, and how many need one.
    logins: Vec<[usize; 2]>,
    /// A verdict may have changed since `take_changed`.
    changed: bool,
}

struct Value {
    content: Arc<Content>,
    source: Name,
    items: usize,
    /// One for each image, once there is an answer.
    pulls: Vec<Pull>,
    refusals: u32,
    /// `None` while it is being checked.
    due: Option<Instant>,
}

impl Checks {
    /// Starts anew if the spec names other images.
    pub(crate) fn follow_spec(&mut self, cx: &Context) {
        let images = &cx.spec.rollout.images;
        if self.images != *images {
            *self = Self {
                images: images.clone(),
                logins: vec![[0; 2]; images.len()],
                running: self.running,
                changed: true,
                ..Self::default()
            };
            let items = cx.targets.plans().flat_map(|plan| &plan.items);
            items.for_each(|item| self.count(cx, item, true));
        }
    }

    pub(super) fn count(&mut self, cx: &Context, item: &Item, present: bool) {
        let credential = item.content.credential.as_ref();
        let Some(key) = credential
            .filter(|it| !self.images.is_empty() && it.has_logins())
            .map(|it| it.value)
        else {
            return;
        };
        match self.values.get_mut(&key) {
            Some(value) if present => value.items += 1,
            Some(value) if value.items > 1 => value.items -= 1,
            Some(_) => _ = self.take(key),
            None => self.put(
                key,
                Value {
                    content: item.content.clone(),
                    source: source_of(item),
                    items: 1,
                    pulls: Vec::new(),
                    refusals: 0,
                    due: Some(cx.now.at),
                },
            ),
        }
    }

    fn put(&mut self, key: Digest, value: Value) {
        self.tally(&value, 1);
        self.due.extend(value.due.map(|at| (at, key)));
        self.values.insert(key, value);
    }

    fn take(&mut self, key: Digest) -> Option<Value> {
        let value = self.values.remove(&key)?;
        self.tally(&value, -1);
        value.due.map(|at| self.due.remove(&(at, key)));
        Some(value)
    }

    fn tally(&mut self, value: &Value, step: isize) {
        let add = |count: &mut usize, counts: bool| {
            *count = count.saturating_add_signed(step * isize::from(counts));
        };
        add(&mut self.unanswered, value.pulls.is_empty());
        add(&mut self.refused, value.refusals > 0);
        for (pull, [has, needs]) in value.pulls.iter().zip(&mut self.logins) {
            add(has, matches!(pull, Pull::Allowed | Pull::Refused(_)));
            add(needs, *pull == Pull::NoLogin);
        }
        self.changed = true;
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        let first = self.due.first().filter(|_| self.running < AT_ONCE);
        first.map(|(at, _)| *at)
    }

    /// The next check whose time has come. It must be answered with `merge`.
    pub(crate) fn draw(&mut self, now: Instant) -> Option<Check> {
        self.next_timer().filter(|at| *at <= now)?;
        let value = self.values.get_mut(&self.due.pop_first()?.1)?;
        value.due = None;
        self.running += 1;
        Some(Check {
            content: value.content.clone(),
            images: self.images.clone(),
        })
    }

    pub(crate) fn merge(&mut self, cx: &Context, check: &Check, pulls: Vec<Pull>) {
        self.running -= 1;
        let credential = check.content.credential.as_ref();
        let key = credential
            .filter(|_| check.images == self.images)
            .map(|it| it.value);
        let had_changed = self.changed;
        let Some((key, mut value)) = key.and_then(|key| Some((key, self.take(key)?))) else {
            return;
        };
        let is_refused = pulls.iter().any(|pull| matches!(pull, Pull::Refused(_)));
        value.refusals = if is_refused { value.refusals + 1 } else { 0 };
        let pause = match is_refused {
            true => cx
                .now
                .back_off(SKIPPED_ATTEMPTS + value.refusals, MAX_BACK_OFF),
            false => AGAIN_AFTER.mul_f64(cx.now.jitter),
        };
        value.due = Some(cx.now.at + pause);
        let is_news = std::mem::replace(&mut value.pulls, pulls) != value.pulls;
        self.put(key, value);
        self.changed = had_changed || is_news;
    }

    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// Whether every value has had an answer.
    pub(crate) fn is_settled(&self) -> bool {
        self.unanswered == 0
    }

    /// An error says why the value must not replace a copy in the item's target.
    pub(super) fn verdict(&self, cx: &Context, item: &Item) -> Result<Result<(), String>, Wait> {
        let value_of = |item: &Item| self.values.get(&item.content.credential.as_ref()?.value);
        let Some(value) = value_of(item) else {
            return Ok(Ok(()));
        };
        // The value that is being replaced has the login until its last target is planned.
        if value.pulls.contains(&Pull::NoLogin) && !cx.targets.all_planned() {
            return Err(Wait::AllTargets);
        } else if value.pulls.contains(&Pull::Allowed) {
            return self
                .judge(value, |image| self.logins[image][0] > 0)
                .ok_or(Wait::Value);
        }
        // It has proven nothing, and another tenant's pull secret is of no use to these pods.
        let beside = cx
            .targets
            .plan(&item.target)
            .into_iter()
            .flat_map(|plan| &plan.items);
        let beside = Vec::from_iter(beside.filter_map(|item| value_of(item)));
        let has_login = |image: usize| {
            (beside.iter())
                .any(|it| matches!(it.pulls.get(image), Some(Pull::Allowed | Pull::Refused(_))))
        };
        self.judge(value, has_login).ok_or(Wait::Value)
    }

    /// Pods try each of their pull secrets, so an image needs a login in only one of them.
    fn judge(
        &self,
        value: &Value,
        has_login: impl Fn(usize) -> bool,
    ) -> Option<Result<(), String>> {
        let mut verdict = (!value.pulls.is_empty()).then_some(Ok(()));
        for (at, (pull, image)) in value.pulls.iter().zip(&*self.images).enumerate() {
            match pull {
                Pull::Refused(why) => return Some(Err(format!("{image} cannot be pulled: {why}"))),
                Pull::NoLogin if !has_login(at) => {
                    let why = || Err(format!("the pull secret has no login for {image}"));
                    verdict = self.is_settled().then(why);
                }
                _ => {}
            }
        }
        verdict
    }

    /// What is wrong with the values that the resource wants, whether or not the copies have them.
    pub fn problems(&self) -> impl Iterator<Item = Failure> {
        let any = self.refused > 0
            || self
                .logins
                .iter()
                .any(|[has, needs]| *has == 0 && *needs > 0);
        any.then(|| self.values.values())
            .into_iter()
            .flatten()
            .filter_map(|value| {
                let cause = Failure::new(
                    Reason::BadValue,
                    self.judge(value, |image| self.logins[image][0] > 0)?
                        .err()?,
                );
                Some(Lead::Verifying.before(&cause.within(&value.source)))
            })
    }

    /// Why a check that has passed proves nothing. `None` until every value has had an answer.
    pub fn doubts(&self) -> Option<BTreeSet<String>> {
        let mut doubts = BTreeSet::new();
        if self.values.is_empty() && !self.images.is_empty() {
            doubts.insert("verifyImages proves nothing, because the resource gives no pull secret with a login".into());
        }
        for value in self.values.values() {
            for (pull, image) in value.pulls.iter().zip(&*self.images) {
                doubts.extend(match pull {
                    Pull::Public => Some(format!(
                        "{image} proves nothing, because anyone may pull it"
                    )),
                    Pull::NoLogin if !value.pulls.contains(&Pull::Allowed) => Some(format!(
                        "{image} proves nothing of {}, which has no login for it",
                        value.source
                    )),
                    _ => None,
                });
            }
        }
        self.is_settled().then_some(doubts)
    }
}
