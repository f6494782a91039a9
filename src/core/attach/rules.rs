//! Keeps one resource's rules in step with its plans, and asks the keeper for them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    forecast::{Forecast, Kept, is_foreseen},
    messages::{Admission, Ask},
    requests::Requests,
    table::{ACCOUNT, NAMESPACE, Rule, Rules, Values},
};
use crate::{
    aggregate::State,
    model::Name,
    objects::{Context, Entries, Replanned},
    plan::{Home, TargetPlan, forecast_of, is_forecast},
};

/// Making the rules reads every plan, so each plan adds this to the pause before the next time.
const PAUSE_PER_PLAN: Duration = Duration::from_micros(20);
/// Past this many accounts their whole namespaces are spared, so that no owner can fill the table.
const MAX_SPARED: usize = 100;

#[derive(Default)]
pub(super) struct OwnRules {
    pub admission: Admission,
    /// `None` until every target has been planned.
    made: Option<Forecast>,
    /// What the installed policy needs of those rules.
    wanted: Arc<Rules>,
    pub is_current: bool,
    made_at: Option<Instant>,
    pub make_at: Option<Instant>,
    /// What the keeper was last asked for.
    pub asked: Option<Option<Arc<Rules>>>,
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

impl OwnRules {
    pub fn secret_gone(&mut self) {
        self.is_current &= self.made.as_ref().is_none_or(|made| !made.any_kept);
    }

    pub fn replanned(&mut self, cx: &Context, replanned: &Replanned) {
        let Some(made) = self.made.as_ref().filter(|_| self.is_current) else {
            return;
        };
        let (name, new) = (&replanned.name, cx.targets.plan(&replanned.name));
        let is_as_before = |old: &TargetPlan| {
            new.map_or(old.pull_secrets.is_empty(), |new| {
                new.pull_secrets == old.pull_secrets
            })
        };
        let forecast = |tenant| cx.targets.forecast(&forecast_of(tenant));
        self.is_current = !is_forecast(name)
            && !made.any_kept
            && !made.named.contains(name)
            && (replanned.old.as_ref().is_none_or(is_as_before)
                || cx.cluster.open_namespace(name).is_none())
            && new.is_none_or(|new| {
                forecast(&new.target.tenant.name).is_none_or(|forecast| is_foreseen(new, forecast))
            });
    }

    fn make(
        &mut self,
        cx: &Context,
        entries: &Entries,
        stored: &Rules,
        requests: Option<&Requests>,
    ) {
        let (forecasts, plans) = (
            Vec::from_iter(cx.targets.forecasts()),
            Vec::from_iter(cx.targets.plans()),
        );
        let is_mutating = self.admission.is_mutating;
        let unspared = stored.iter().cloned().map(|mut rule| {
            rule.excluded.remove(ACCOUNT);
            rule
        });
        let earlier = self
            .made
            .take()
            .map_or_else(|| unspared.collect(), |made| made.rules);
        let mut made = match cx.forecasts() {
            true => Forecast::of(&cx.spec, &forecasts, &plans, is_mutating),
            false => Forecast::default(),
        };
        // The refusing policy must wait only for names that accounts are about to get.
        let awaited =
            (!is_mutating).then(|| requests.map(|_| made.rules.clone()).unwrap_or_default());
        // Nothing is pruned by a spec that cannot be read, so nothing is detached either.
        if !cx.resource.deleting && (!cx.spec.knows_what_it_attaches() || cx.account.is_err()) {
            made.rules.extend(earlier);
        } else {
            made.add_kept(&earlier, &forecasts, kept(cx, entries));
        }
        // Nor may the mutating one add a name for which Kubernetes refuses the pod.
        let failed = requests.into_iter().flat_map(Requests::failed);
        let spared = failed.filter(|(.., is_strict)| *is_strict || !is_mutating);
        let spared: Vec<_> = spared.map(|(key, ..)| key).collect();
        let (key, values): (_, Values) = match spared.len() <= MAX_SPARED {
            true => (
                ACCOUNT,
                spared
                    .iter()
                    .map(|(namespace, name)| format!("{namespace}/{name}"))
                    .collect(),
            ),
            false => (
                NAMESPACE,
                spared.iter().map(|key| key.0.to_string()).collect(),
            ),
        };
        let wanted = awaited.unwrap_or_else(|| made.rules.clone()).into_iter();
        let wanted = wanted.map(|mut rule| {
            if let Some(listed) = cx.cluster.listed.names() {
                rule.require(NAMESPACE, listed.iter().map(Name::as_str));
            }
            rule
        });
        let wanted = wanted.filter(Rule::can_give).map(|mut rule| {
            rule.exclude(key, &values);
            rule
        });
        (self.wanted, self.made) = (Arc::new(wanted.collect()), Some(made));
        (self.is_current, self.made_at) = (true, Some(cx.now.at));
    }

    /// For a resource that has no rules any more. The keeper tells nothing twice, so `admission` stays.
    pub fn stop(&mut self) -> Option<Ask> {
        let Self {
            admission, asked, ..
        } = std::mem::take(self);
        self.admission = admission;
        asked.map(|_| Ask::Rules(None))
    }

    /// `requests` is `None` if accounts cannot be watched, so that none will get a name.
    pub fn review(
        &mut self,
        cx: &Context,
        entries: &Entries,
        may_ask: bool,
        requests: Option<&Requests>,
    ) -> Option<Ask> {
        self.make_at = None;
        let stored = self.admission.stored.ready().cloned();
        if let Some(stored) =
            stored.filter(|_| !self.is_current && cx.targets.all_planned() && !cx.is_searching())
        {
            // Rules for kept Secrets shrink with each prune, and nobody waits for that.
            let any_kept = self.made.as_ref().is_some_and(|made| made.any_kept);
            let pause = PAUSE_PER_PLAN
                * (cx.targets.planned() + entries.live()) as u32
                * if any_kept { 10 } else { 1 };
            self.make_at = self
                .made_at
                .map(|at| at + pause)
                .filter(|at| *at > cx.now.at);
            if self.make_at.is_none() {
                self.make(cx, entries, &stored, requests);
            }
        }
        let may_ask = may_ask && self.made.is_some() && !leaves_rules(cx);
        let asked = Some(may_ask.then(|| self.wanted.clone()));
        (std::mem::replace(&mut self.asked, asked) != self.asked)
            .then(|| Ask::Rules(self.asked.clone().flatten()))
    }

    /// Whether the table has the rules as they should be, or never will.
    pub fn is_settled(&self, cx: &Context) -> bool {
        let Admission {
            stored, settled, ..
        } = &self.admission;
        leaves_rules(cx)
            || self.is_current
                && match self.asked.as_ref().and_then(Option::as_ref) {
                    Some(asked) => settled.as_ref() == Some(asked),
                    None => stored.ready() == Some(&self.wanted),
                }
    }

    /// Whether the table may have rules that are the resource's to remove.
    pub fn may_be_stored(&self, cx: &Context) -> bool {
        let is_cleared = self.wanted.is_empty() && self.is_settled(cx);
        !is_cleared && !leaves_rules(cx)
    }
}
