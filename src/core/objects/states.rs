//! Gives an object its state, and keeps the line, the waits and other resources in step with that.

use std::{collections::HashMap, num::NonZeroU64, sync::Arc, time::Instant};

use super::{
    context::{Context, Interest},
    removals::Removals,
    review::Notice,
    rollout::Rollout,
    schedule::{Booking, Entries, Schedule},
    selectors::Selectors,
    siblings::Siblings,
};
use crate::{
    aggregate::{Entry, Place, State, Trouble},
    decide::{Keep, Seen, Wait, Want},
    model::{Cause, Effect, Failure, Name, ObjectKey, Reason, observed::Observed, quick_hash},
};

/// Stands for the hash of `Interest::Listens`.
const LISTENS: NonZeroU64 = NonZeroU64::MAX;

#[derive(Default)]
pub(super) struct States {
    pub entries: Entries,
    pub schedule: Schedule,
    pub siblings: Siblings,
    pub removals: Removals,
    pub selectors: Selectors,
    pub rollout: Rollout,
    /// By target: until when its generated objects wait for context that has vanished.
    pub context_graces: HashMap<Name, Instant>,

    pub notices: Vec<Notice>,
    pub changed: bool,
}

impl States {
    pub fn set(&mut self, cx: &Context, key: &ObjectKey, state: State) {
        let Some((entry, booking)) = self.entries.get_mut(key) else {
            return;
        };
        if let State::Queued(lane) = *entry.state() {
            self.schedule.dequeue(lane, booking);
        }
        let rests =
            |state: &State| matches!(state, State::Kept(_) | State::Waiting(Wait::Uncordon));
        if rests(entry.state()) != rests(&state) {
            entry.cause = entry.cause.as_ref().map(|cause| cause.resumed(cx.now.at));
        }
        let cause = entry.cause.clone().filter(|_| state != State::Blocked);
        self.removals.note(cx, key, entry, &state);
        match state {
            State::Queued(lane) => self.schedule.enqueue(lane, key, booking),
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
            self.schedule.due.push_back(key.clone());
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

    /// The change that frees a leftover may be one that makes another resource want it.
    pub fn wake_after_change(&mut self, wait: &Wait) {
        for key in self
            .schedule
            .take_waiting(wait.clone(), |other| other == wait)
        {
            let found = self.entries.get_mut(&key);
            if let Some((_, booking)) = found.filter(|(entry, _)| !entry.is_wanted()) {
                self.schedule.unsettle(booking);
            }
            self.schedule.due.push_back(key);
        }
    }

    fn wake_siblings(&mut self, key: &ObjectKey) {
        if self.schedule.has_waits() {
            self.schedule.wake(&Wait::Sibling(Arc::new(key.clone())));
        }
    }

    pub fn forget(&mut self, cx: &Context, key: &ObjectKey) {
        if let Some((entry, booking)) = self.entries.get_mut(key)
            && let State::Queued(lane) = *entry.state()
        {
            self.schedule.dequeue(lane, booking);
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
        digests: entry
            .wanted()
            .iter()
            .map(|wanted| wanted.digest(&cx.spec, entry.sight.observed().map(Arc::as_ref)))
            .collect(),
        footprint: first
            .and_then(|first| first.footprint(&cx.spec, entry.sight.observed().map(Arc::as_ref))),
        has_payload: first.is_some_and(|first| first.item.content.has_payload()),
        // Losing to a rival has no back-off, and ends as soon as that rival lets go.
        stalled: !entry.is_wanted()
            || cx.spec.cordoned
            || entry.is_skipped()
            || matches!(
                state,
                State::Blocked | State::Kept(Keep::Unusable | Keep::Stage)
            )
            || entry
                .failures()
                .any(|failure| failure.reason == Reason::BadValue)
            || entry.keeps_failing(),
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
