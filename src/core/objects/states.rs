//! Gives an object its state, and keeps the line, the waits and other resources in step with that.

use std::{num::NonZeroU64, sync::Arc};

use super::{
    context::{Context, Interest},
    line::Booking,
    notice::Notice,
    tracker::Objects,
};
use crate::{
    aggregate::{Entry, Place, State, Trouble},
    decide::{Keep, Memory, Seen, Wait, Want, appliers},
    model::{
        Cause, Effect, Failure, ObjectKey, Reason, cluster::Member, observed::Observed, quick_hash,
    },
};

/// Stands for the hash of `Interest::Listens`.
const LISTENS: NonZeroU64 = NonZeroU64::MAX;

impl Objects {
    pub(super) fn set(&mut self, cx: &Context, key: &ObjectKey, state: State) {
        let Some((entry, booking)) = self.entries.get_mut(key) else {
            return;
        };
        if let State::Queued(lane) = *entry.state() {
            self.line.dequeue(lane, booking);
        }
        let rests =
            |state: &State| matches!(state, State::Kept(_) | State::Waiting(Wait::Uncordon));
        if rests(entry.state()) != rests(&state) {
            entry.cause = entry.cause.as_ref().map(|cause| cause.resumed(cx.now.at));
        }
        let cause = entry.cause.clone().filter(|_| state != State::Blocked);
        self.removals.note(cx, key, entry, &state);
        match state {
            State::Queued(lane) => self.line.enqueue(lane, key, booking),
            State::Waiting(_) => {}
            State::Blocked if *entry.state() != state => self.notices.push(Notice::Untold),
            _ => booking.number_in_line = None,
        }
        if let Some(at) = entry.retry_at().filter(|_| state != State::Running) {
            self.schedule.wait(Wait::Until(at), key);
        }
        let listens = !entry.is_wanted()
            && matches!(
                state,
                State::Waiting(Wait::Rival)
                    | State::Blocked
                    | State::Kept(Keep::Rival | Keep::Limit | Keep::NothingFound)
            );
        if listens && !std::mem::replace(&mut booking.listens, true) {
            // The rivals may have changed between our look at them and our listening.
            self.schedule.make_due(key);
        }
        let interest = interest(cx, entry, &state, booking);
        let hash = match &interest {
            Interest::None => None,
            Interest::Listens => Some(LISTENS),
            Interest::Wants(want) | Interest::WantsQuietly(want) => {
                let rank = (want.rank.force, &want.rank.depends_on);
                let told = (
                    &want.digests,
                    want.footprint,
                    want.stalled,
                    want.has_lost,
                    want.refused_among,
                    rank,
                );
                Some(NonZeroU64::MIN | quick_hash((std::mem::discriminant(&interest), told)))
            }
        };
        if std::mem::replace(&mut booking.published, hash) != hash {
            cx.around.publish(key, interest);
        }
        let place = match cx.place_of(key) {
            _ if booking.listens && state != State::Blocked
                || state == State::Kept(Keep::MissingTenant)
                || yields_to_a_dependant(cx, key, entry, &state) =>
            {
                Place::Nowhere
            }
            "" => Place::OutsideTenants,
            _ => Place::OwnNamespace,
        };
        let has_other_trouble = self.entries.set_state(key, state, place);
        self.rollout.stages.note(cx, key, self.entries.get(key));
        if self.siblings.note(cx, &self.entries, key) || has_other_trouble {
            self.wake_siblings(key);
        }
        if has_other_trouble {
            self.note_trouble(key, cause);
        }
        self.changed = true;
    }

    /// For an object whose trouble has just changed.
    fn note_trouble(&mut self, key: &ObjectKey, cause: Option<Arc<Cause>>) {
        let Some((entry, booking)) = self.entries.get_mut(key) else {
            return;
        };
        match entry.trouble() {
            Some(Trouble::Failed) => {
                booking.has_failed = true;
                self.notices
                    .extend(cause.map(|cause| {
                        Notice::Changed(key.namespace.clone(), Effect::Failed, cause)
                    }));
            }
            None if std::mem::take(&mut booking.has_failed) => {
                self.notices.push(Notice::Recovered(key.clone()))
            }
            _ => {}
        }
    }

    pub(super) fn wait(&mut self, wait: Wait, key: &ObjectKey) {
        match &wait {
            // A change among rivals names its object, and an edit has every object looked at.
            Wait::Rival | Wait::Uncordon => return,
            Wait::Tenant(name) => self.awaited.push(Member::Tenant(name.clone())),
            Wait::Namespace(name) => self.awaited.push(Member::Namespace(name.clone())),
            _ => {}
        }
        self.schedule.wait(wait, key);
    }

    /// Ends a wait, because what it is for has moved.
    pub(crate) fn wake(&mut self, wait: &Wait) {
        for key in self.schedule.wake(wait) {
            match (wait, self.entries.get_mut(&key)) {
                // The change that frees a leftover may be one that makes another resource want it.
                (
                    Wait::Target(_)
                    | Wait::AllTargets
                    | Wait::Tenant(_)
                    | Wait::Namespace(_)
                    | Wait::Dependency(_),
                    Some((entry, booking)),
                ) if !entry.is_wanted() => self.line.unsettle(booking),
                // An item whose value was refused has been set aside.
                (Wait::Value, Some((entry, _))) => entry.wake(),
                _ => {}
            }
        }
    }

    fn wake_siblings(&mut self, key: &ObjectKey) {
        if self.schedule.first().is_some() {
            self.wake(&Wait::Sibling(Arc::new(key.clone())));
        }
    }

    pub(super) fn forget(&mut self, cx: &Context, key: &ObjectKey) {
        if let Some((entry, booking)) = self.entries.get_mut(key)
            && let State::Queued(lane) = *entry.state()
        {
            self.line.dequeue(lane, booking);
        }
        let was_ours = |entry: &Entry| entry.sight.memory() != Memory::Nothing;
        if !cx.targets.spec_planned() && self.entries.get(key).is_some_and(was_ours) {
            self.past.known.insert(key.clone());
        }
        let booking = self.entries.close(key).unwrap_or_default();
        if booking.published.is_some() {
            cx.around.publish(key, Interest::None);
        }
        self.notices
            .extend(booking.has_failed.then(|| Notice::Recovered(key.clone())));
        self.removals.set(key, None);
        self.rollout.stages.note(cx, key, None);
        self.notices.push(Notice::Forgotten(key.clone()));
        self.wake_siblings(key);
        self.changed = true;
    }
}

/// If that held up dependants, the winner would stop itself, and a better rival for good.
fn yields_to_a_dependant(cx: &Context, key: &ObjectKey, entry: &Entry, state: &State) -> bool {
    let is_conflict = |failure: &Failure| failure.reason == Reason::Conflict;
    let is_dependant = |rival: &Want| rival.rank.depends_on.contains(&cx.spec.id);
    // A failure stands until the next try, even if the object has been replaced since.
    let is_claimed = |observed: &Arc<Observed>| !observed.claims.is_empty();
    (*state == State::Waiting(Wait::Rival) || entry.failures().any(is_conflict))
        && *state != State::Blocked
        && entry.sight.observed().is_some_and(is_claimed)
        && !entry.keeps_failing()
        && cx.around.rivals(key).iter().any(is_dependant)
}

/// An object that may still be wanted counts as such, so that nobody takes its claim for given up.
fn interest(cx: &Context, entry: &Entry, state: &State, booking: &Booking) -> Interest {
    // A read decides nothing, so what others were told before it stands.
    let awaits_read = matches!(entry.sight.seen(), Seen::NeedsRead)
        && booking.published.is_some_and(|told| told != LISTENS);
    let may_be_wanted = awaits_read
        || matches!(state, State::Kept(keep) if matches!(keep, Keep::Grace | Keep::RenderFailure | Keep::MissingTenant | Keep::Unusable));
    if !entry.is_wanted() && !may_be_wanted {
        return if booking.listens {
            Interest::Listens
        } else {
            Interest::None
        };
    }
    let first = entry
        .wanted()
        .first()
        .filter(|_| !matches!(state, State::Kept(_)));
    let want = Want {
        rank: cx
            .spec
            .rank_for(entry.wanted().first().map(|first| &*first.item))
            .clone(),
        digests: appliers(entry.wanted())
            .map(|(_, wanted)| wanted.digest(&cx.spec, entry.sight.observed().map(Arc::as_ref)))
            .collect(),
        footprint: first
            .and_then(|first| first.footprint(&cx.spec, entry.sight.observed().map(Arc::as_ref))),
        has_payload: first.is_some_and(|first| first.item.content.has_payload()),
        // Losing to a rival has no back-off, and ends as soon as that rival lets go.
        stalled: !entry.is_wanted()
            || cx.spec.cordoned
            || entry.is_skipped()
            || state.is_stalled()
            || entry
                .failures()
                .any(|failure| failure.reason == Reason::BadValue)
            || entry.keeps_failing(),
        refused_among: first.and_then(|first| first.failure.as_ref().and(first.refused_among)),
        has_lost: entry.failures().any(|it| it.reason == Reason::Conflict),
    };
    // Each of these ends in a review, or is in place. With N sharers, waking them all costs N².
    let looks_by_itself = matches!(
        state,
        State::Idle
            | State::Queued(_)
            | State::Running
            | State::Waiting(Wait::Until(_) | Wait::Recorded | Wait::Target(_))
    );
    let is_plain = entry.is_wanted()
        && entry.formers.is_empty()
        && entry.failures().next().is_none()
        && entry.retry_at().is_none();
    match looks_by_itself && is_plain {
        true => Interest::WantsQuietly(want),
        false => Interest::Wants(want),
    }
}
