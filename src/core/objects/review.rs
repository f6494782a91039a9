//! Looks at one object: asks `decide` for its next step, and finds what that step must wait for.

use std::{collections::HashMap, sync::Arc, time::Instant};

use super::{
    context::Context,
    kinds::Search,
    line::{Booking, Entries, Line},
    notice::Notice,
    past::Past,
    pruning::Pruning,
    removals::Removals,
    rollout::{Barred, Rollout},
    selectors::Selectors,
    siblings::Siblings,
};
use crate::{
    aggregate::{Entry, State},
    decide::{
        Hold, Keep, Prune, Seen, Situation, Step, Wait, contenders, decide, job::TakeOver,
        silent_claimants,
    },
    model::{Change, Failure, Name, ObjectKey, Reason, Trigger, observed::Observed, quick_hash},
    stored::entry::failed,
};

pub(super) enum Next {
    Take(Step),
    Be(State),
    Forget,
}

pub(super) struct Review<'a> {
    pub cx: &'a Context,
    pub past: &'a Past,
    pub siblings: &'a Siblings,
    pub removals: &'a Removals,
    pub selectors: &'a Selectors,
    pub rollout: &'a Rollout,
    pub context_graces: &'a HashMap<Name, Instant>,
    pub key: &'a ObjectKey,
    pub line: &'a Line,
    pub settled: bool,
    pub notices: &'a mut Vec<Notice>,
    /// What could change the answer, besides the wait in the state itself.
    pub waits: Vec<Wait>,
}

impl Review<'_> {
    pub fn run(&mut self, entries: &mut Entries) -> Option<Next> {
        let (entry, booking) = entries.get_mut(self.key)?;
        entry.follow_clock(self.cx.now);
        entry.forget_skips(&self.cx.spec);
        let rereading = self.take_in_cache(entry);
        if let Some(next) = self.out_of_reach(entry).or(rereading) {
            return Some(next);
        }
        self.meet_claimants(entry, booking);
        self.settled = self.line.is_settled(booking);
        entry.refuse_excess();
        // What used to want an object says nothing of the next one of that name.
        if matches!(entry.sight.seen(), Seen::Absent) {
            entry.formers.clear();
        }
        loop {
            let step = self.decide(entries)?;
            let (entry, _) = entries.get_mut(self.key)?;
            if let Some(next) = self.follow(step, entry) {
                return Some(next);
            }
        }
    }

    /// Notices drift. A repair hands out the source's content again, so an account has to show
    /// first that it may still read the source.
    fn take_in_cache(&mut self, entry: &mut Entry) -> Option<Next> {
        let Context { spec, now, .. } = self.cx;
        let was_in_place =
            *entry.state() == State::Idle && entry.trouble().is_none() && !entry.is_skipped();
        let (before, is_wanted) = (entry.sight.observed().cloned(), entry.is_wanted());
        if !entry
            .sight
            .take_in(&spec.id, self.cx.around.cached(self.key)?, is_wanted)
        {
            return None;
        }
        if entry.retry_at().is_none() {
            entry.wake();
        }
        let intact = entry.is_intact(spec) && !matches!(entry.sight.seen(), Seen::NeedsRead);
        let target = entry
            .wanted()
            .first()
            .filter(|_| was_in_place && !intact)?
            .item
            .target
            .clone();
        let change = Change::own(Trigger::Drift, now.at).about(self.key);
        entry.cause = Some(change.cause.clone());
        // A rival's write is settled by rank, and is no fight.
        if !before
            .zip(entry.sight.observed())
            .is_some_and(|(before, after)| after.has_another_apply(&before, spec.owner))
        {
            entry.count_repair(*now);
        }
        self.cx
            .targets
            .plan(&target)
            .filter(|plan| plan.reads_sources && matches!(self.cx.account, Ok(Some(_))))?;
        self.notices.push(Notice::Replan(target.clone(), change));
        Some(Next::Be(State::Waiting(Wait::Target(target))))
    }

    /// A restored replica may reach us before its claimant has seen it. So each silent claimant is
    /// shown the object once, and gets a round of the barrier to say whether it wants that.
    fn meet_claimants(&mut self, entry: &Entry, booking: &mut Booking) {
        let Context { spec, around, .. } = self.cx;
        let is_shared = |it: &&Arc<Observed>| it.claims.iter().any(|it| it.resource != spec.id);
        let shared = entry.sight.observed().filter(is_shared);
        let Some(observed) = shared.filter(|it| it.managed_label && entry.is_wanted()) else {
            return;
        };
        let uid = quick_hash(&observed.uid) as u16 | 1;
        if std::mem::replace(&mut booking.met, uid) != uid {
            for claimant in silent_claimants(&spec.id, observed, &around.rivals(self.key)) {
                let (claimant, key) = (claimant.clone(), self.key.clone());
                self.notices
                    .push(Notice::Claimed(claimant, key, observed.clone()));
                self.line.unsettle(booking);
            }
        }
    }

    /// Why no step can even be considered.
    fn out_of_reach(&mut self, entry: &Entry) -> Option<Next> {
        let (
            Context {
                spec,
                cluster,
                kinds,
                ..
            },
            key,
        ) = (self.cx, self.key);
        let Some(tracked) = kinds.get(&key.group_kind) else {
            return Some(Next::Forget);
        };
        let is_unwanted_and =
            |true_of: &dyn Fn(Seen) -> bool| !entry.is_wanted() && true_of(entry.sight.seen());
        let state = match &tracked.search {
            // An object is remembered while the watch has it, in case our view of namespaces is behind.
            search
                if !key.namespace.is_empty()
                    && cluster.open_namespace(&key.namespace).is_none() =>
            {
                let is_watched = |seen: Seen| matches!((search, seen), (Search::Watched(_), Seen::Present(observed)) if observed.managed_label);
                return Some(if is_unwanted_and(&|seen| !is_watched(seen)) {
                    Next::Forget
                } else {
                    Next::Be(State::Dormant)
                });
            }
            _ if !cluster.listed.covers(&key.namespace) && self.cx.resource.deleting => {
                self.notices.push(Notice::LeftBehind(key.clone()));
                return Some(Next::Forget);
            }
            _ if !cluster.listed.covers(&key.namespace) => State::Kept(Keep::Unlisted),
            // A restore makes a resource younger than its own replicas, so only those that it never had count.
            _ if entry.formers.is_empty()
                && is_unwanted_and(
                    &|seen| matches!(seen, Seen::Present(observed) if spec.is_predecessors(cluster, key, observed)),
                ) =>
            {
                return Some(Next::Forget);
            }
            _ if is_unwanted_and(
                &|seen| matches!(seen, Seen::Present(observed) if spec.is_out_of_bounds(cluster, key, observed)),
            ) =>
            {
                return Some(Next::Forget);
            }
            Search::NotServed if !entry.is_wanted() => return Some(Next::Forget),
            Search::NotServed | Search::UnderWay => {
                State::Waiting(Wait::Kind(key.group_kind.clone()))
            }
            Search::Failed(_) => State::Kept(Keep::Unusable),
            // An older entry of Capsule's gives a cluster-scoped object a namespace.
            _ if tracked.served()?.namespaced == key.namespace.is_empty() => {
                return Some(Next::Forget);
            }
            _ if entry.is_backing_off() => State::Idle,
            _ => return None,
        };
        Some(Next::Be(state))
    }

    fn decide(&mut self, entries: &Entries) -> Option<Step> {
        let (cx, key, entry) = (self.cx, self.key, entries.get(self.key)?);
        let pruning = Pruning {
            cx,
            past: self.past,
            siblings: self.siblings,
            removals: self.removals,
            selectors: self.selectors,
            context_graces: self.context_graces,
            entries,
            key,
            entry,
        };
        let (leftovers, postponed) = (pruning.leftovers(), pruning.postponed());
        let step = decide(&Situation {
            spec: &cx.spec,
            key,
            wanted: entry.wanted(),
            seen: entry.sight.seen(),
            memory: entry.sight.memory(),
            leftovers: &leftovers,
            postponed: &postponed,
            rivals: &cx.around.rivals(key),
            settled: self.settled,

            deleting: cx.resource.deleting,
            blocked: cx.is_cordoned() || self.dependency_has_failed(),
            capsule_owners: cx.capsule_owners.as_deref(),
            now: cx.now.time_of_day,
        });
        // A removal that has to wait may become an eviction, or be wanted again.
        if matches!(step, Step::Keep(_) | Step::Hold(_))
            || (step == Step::Rest || cx.is_cordoned()) && !leftovers.is_empty()
        {
            let prunes = leftovers
                .iter()
                .map(|leftover| &leftover.prune)
                .chain(postponed.iter().map(|(_, prune)| prune));
            self.waits.extend(
                prunes
                    .filter_map(Prune::wait)
                    .chain(pruning.plans_awaited()),
            );
        }
        Some(step)
    }

    /// `None` if an item was set aside, so that there is more to decide.
    fn follow(&mut self, step: Step, entry: &mut Entry) -> Option<Next> {
        let state = match step {
            Step::Forget => return Some(Next::Forget),
            Step::Wait(wait) => State::Waiting(wait),
            Step::Rest => self.rest(entry, State::Idle, None),
            Step::Keep(prune) => self.keep(entry, prune),
            Step::Hold(why) if why != Hold::SourceUnknown && self.cx.account.is_ok() => {
                self.hold(why, entry)
            }
            Step::KeepFor(rival) => {
                self.date_formers(entry);
                let why = format!(
                    "{} is kept for {rival}, which wants it but cannot apply it yet",
                    self.key
                );
                self.rest(
                    entry,
                    State::Kept(Keep::Rival),
                    Some(failed("pruning", "", &Failure::new(Reason::Kept, why))),
                )
            }
            // The objects are Capsule's until its resource goes. A refusal noted now would be reported
            // then, so the object waits in the queue and is judged when it is drawn.
            Step::Refuse { .. } if self.cx.yields_to_capsule() => {
                return Some(Next::Take(Step::Read));
            }
            Step::Refuse {
                item,
                failure,
                retry,
            } => {
                // Nothing watches someone else's object, so only a retry can find that it has gone.
                match retry {
                    true => entry.refuse_for_now(item, &failure.into(), self.cx.now),
                    false => entry.refuse(item, Some(failure)),
                }
                let rivals = self.cx.around.rivals(self.key);
                let ranks = rivals
                    .iter()
                    .map(|rival| &rival.rank)
                    .chain([&self.cx.spec.rank]);
                entry.note_contenders(item, contenders(ranks.map(Arc::as_ref)));
                self.notices.push(Notice::Failed(self.key.clone()));
                return None;
            }
            step => {
                let (obstacle, item) = (self.obstacle(&step, entry), self.item_of(&step, entry));
                let stops = |item| self.rollout.stops(self.cx, entry, &entry.wanted()[item]);
                let is_open = matches!(obstacle, None | Some(State::Waiting(Wait::Dependency(_))));
                match (obstacle, item.filter(|_| is_open).and_then(stops)) {
                    // A dependency's work is of no concern before the stage comes, but its failure is.
                    (_, Some(Barred::Be(state @ State::Kept(_)))) => {
                        self.waits.push(Wait::Stage);
                        self.waits
                            .extend(self.cx.spec.depends_on.first().map(|_| self.dependency()));
                        self.rest(entry, state, None)
                    }
                    (Some(state), _) | (None, Some(Barred::Be(state))) => state,
                    (None, Some(Barred::Refuse(failure))) => {
                        self.waits.push(Wait::Value);
                        // No watch tells us if an object without our label goes.
                        let retry = entry.sight.observed().is_some_and(|it| !it.managed_label);
                        return self.follow(
                            Step::Refuse {
                                item: item?,
                                failure,
                                retry,
                            },
                            entry,
                        );
                    }
                    (None, None) => {
                        let Some(item) = item else {
                            return Some(Next::Take(step));
                        };
                        return self.check_input(step, item, entry).map(Next::Take);
                    }
                }
            }
        };
        // Rivals hear that a resource is stalled, and then wait at the barrier. Two stalled ones would
        // wake each other for ever if that wait changed what the other hears.
        if state == State::Waiting(Wait::Barrier) {
            let still_holds = |stalled: &State| match stalled {
                State::Blocked => self.dependency_has_failed(),
                State::Kept(Keep::Unusable) => self.cx.account.is_err(),
                _ => entry.is_wanted(),
            };
            let stalled =
                Some(entry.state().clone()).filter(|it| it.is_stalled() && still_holds(it));
            if stalled == Some(State::Blocked) {
                self.blocked();
            }
            self.waits.push(Wait::Barrier);
            return Some(Next::Be(stalled.unwrap_or(state)));
        }
        Some(Next::Be(state))
    }

    /// The item that a step writes, or takes another replicator's copy for. A copy whose new value is
    /// held must not change hands, since nothing would then mark it as ours.
    fn item_of(&self, step: &Step, entry: &Entry) -> Option<usize> {
        let mut wanted = entry.wanted().iter();
        match step {
            Step::Apply { item, .. } => Some(*item),
            Step::TakeOver(TakeOver::FromReplicator { manager, .. }) => {
                wanted.position(|it| it.item.manager(self.cx.spec.owner) == *manager)
            }
            _ => None,
        }
    }

    fn rest(&mut self, entry: &mut Entry, state: State, failure: Option<Failure>) -> State {
        // A prune that comes later is still the doing of the change that made the object unwanted.
        let cause = entry.cause.clone().filter(|_| state != State::Idle);
        entry.come_to_rest(failure);
        entry.cause = entry.cause.take().or(cause);
        self.waits.extend(
            entry
                .grace_until
                .filter(|_| !entry.formers.is_empty())
                .map(Wait::Until),
        );
        // A target that has rendered without the item, and has no part here, has nothing to come back to.
        let Context { spec, targets, .. } = self.cx;
        let observed = entry
            .sight
            .observed()
            .cloned()
            .filter(|_| entry.grace_until.is_none());
        if let Some(observed) =
            observed.filter(|observed| observed.parts_of(spec.owner).next().is_some())
        {
            let parts = observed.parts_of(spec.owner);
            let listed = parts.filter_map(|part| Some(self.cx.listed_for(entry, part)?.token));
            let listed: Vec<_> = listed.collect();
            entry.formers.retain(|former| {
                let target = spec.target_name(&former.place, &former.tenant);
                listed.contains(&former.token)
                    || targets.is_dirty(target)
                    || targets.plan(target).is_some_and(|plan| !plan.is_complete())
            });
        }
        state
    }

    fn keep(&mut self, entry: &mut Entry, prune: Prune) -> State {
        let (keep, failure) = match prune {
            Prune::Later(Wait::Until(_)) | Prune::Evict | Prune::Now => (Keep::Grace, None),
            Prune::Later(wait) => return self.rest(entry, State::Waiting(wait), None),
            Prune::AfterReplacement(_) => (Keep::Replacement, None),
            Prune::Blocked(_) => (Keep::RenderFailure, None),
            Prune::AfterTenant(tenant) => {
                let why =
                    format!("Tenant {tenant} does not exist, so what was made for it is kept");
                (
                    Keep::MissingTenant,
                    Some(Failure::new(Reason::TenantMissing, why)),
                )
            }
        };
        // The status can only say "this generation" or "unknown", and memory must not know more.
        for former in entry.formers.iter_mut().filter(|_| keep != Keep::Grace) {
            former.generation.take_if(|generation| {
                *generation != self.cx.spec.generation || keep == Keep::Replacement
            });
            // What only fails to render is yet to be dropped, so nothing that is there replaces it.
            if keep == Keep::RenderFailure {
                former.dropped_in = self.cx.targets.made() + 1;
            }
        }
        self.rest(entry, State::Kept(keep), failure)
    }

    /// The state of an object whose removal waits for a person.
    fn hold(&mut self, why: Hold, entry: &mut Entry) -> State {
        let keep = match why {
            Hold::Cordon => return State::Waiting(Wait::Uncordon),
            Hold::Limit if !self.removals.is_over_limit() => return State::Waiting(Wait::Limit),
            Hold::Limit => Keep::Limit,
            Hold::NothingFound | Hold::SourceUnknown => Keep::NothingFound,
        };
        self.waits.push(Wait::Approval);
        self.date_formers(entry);
        self.rest(entry, State::Kept(keep), None)
    }

    /// For an object that could go. The status tells of it as of this generation, and memory must not know more.
    fn date_formers(&self, entry: &mut Entry) {
        for former in &mut entry.formers {
            former.generation = Some(self.cx.spec.generation);
            // What is wanted beside it by now does not become its replacement by failing later.
            former.dropped_in = self.cx.targets.made() + 1;
        }
    }
}
