//! The latest view of one object, from the replica watch or from the reply to a job.

use std::sync::Arc;

use crate::{
    decide::{Memory, Seen},
    model::{ResourceId, observed::Observed, quick_hash},
};

/// What the replica watch has for an object.
pub enum CacheEntry {
    Present(Arc<Observed>),
    /// No object with our label was there at this version.
    AbsentAt(u64),
}

#[derive(Debug, Default)]
pub struct Sight {
    /// Kept for the status, even while the object needs a read.
    observed: Option<Arc<Observed>>,
    needs_read: bool,
    memory: Memory,
    /// The watch may be behind a job's reply, so its versions count only above this one.
    watermark: u64,
    /// The next cache entry is compared by equality, not by age.
    order_unknown: bool,
}

impl Sight {
    pub fn observed(&self) -> Option<&Arc<Observed>> {
        self.observed.as_ref()
    }

    pub fn seen(&self) -> Seen<'_> {
        match &self.observed {
            _ if self.needs_read => Seen::NeedsRead,
            Some(observed) => Seen::Present(observed),
            None => Seen::Absent,
        }
    }

    pub fn memory(&self) -> Memory {
        self.memory
    }

    pub fn is_claimed_by(&self, resource: &ResourceId) -> bool {
        self.observed
            .as_ref()
            .is_some_and(|observed| observed.claim_of(resource).is_some())
    }

    /// Notes that the stored status lists the object. Returns whether that is news.
    pub fn note_listed(&mut self, created: bool) -> bool {
        let is_news = self.memory == Memory::Nothing;
        if is_news {
            self.memory = Memory::Listed { created };
            self.needs_read |= self.observed.is_none();
        }
        is_news
    }

    pub(super) fn forget_claim(&mut self) {
        self.memory = Memory::Nothing;
    }

    /// Only a read, or a later event, is trusted from here on.
    pub fn invalidate(&mut self) {
        self.needs_read = true;
    }

    /// For a new list, since a restore of etcd takes versions back.
    pub fn note_relisted(&mut self) {
        self.order_unknown = true;
    }

    /// For a watch event. A version that is no number cannot say whether the event is news.
    pub fn note_event(&mut self) {
        self.order_unknown |= self.watermark == 0;
    }

    pub(super) fn observe(&mut self, resource: &ResourceId, observed: Option<Arc<Observed>>) {
        if let Some(observed) = &observed {
            self.watermark = observed.version.number().unwrap_or_default();
            if let Some(claim) = observed.claim_of(resource) {
                self.memory = Memory::Claimed {
                    uid: quick_hash(&observed.uid),
                    created: claim.created,
                };
            }
        }
        (self.observed, self.needs_read) = (observed, false);
    }

    /// Takes in what the watch has, if that is news. Returns whether the object may have changed.
    pub fn take_in(&mut self, resource: &ResourceId, cached: CacheEntry, is_wanted: bool) -> bool {
        let order_unknown = std::mem::take(&mut self.order_unknown);
        match cached {
            CacheEntry::Present(cached) => self.take_in_present(resource, cached, order_unknown),
            CacheEntry::AbsentAt(version) => {
                if order_unknown {
                    self.watermark = 0;
                }
                let labelled = self
                    .observed
                    .as_ref()
                    .filter(|known| known.managed_label && !self.needs_read);
                let Some(known) = labelled else { return false };
                let has_left = known.version.number().is_some_and(|known| known <= version);
                // The object was deleted or lost its label. A create-only apply finds out which.
                if has_left && is_wanted {
                    self.observed = None;
                } else {
                    self.needs_read = has_left || order_unknown;
                }
                has_left || order_unknown
            }
        }
    }

    fn take_in_present(
        &mut self,
        resource: &ResourceId,
        cached: Arc<Observed>,
        order_unknown: bool,
    ) -> bool {
        let (version, known) = (
            cached.version.number().unwrap_or_default(),
            self.observed.as_ref(),
        );
        let same = known.is_some_and(|known| known.same_state(&cached));
        if version > self.watermark || order_unknown && known.is_none() {
            self.observe(resource, Some(cached));
            return !same;
        }
        if same && known.is_some_and(|known| known.version == cached.version) {
            // The watch's copy can serve both.
            self.observed = Some(cached);
        } else if order_unknown {
            (self.watermark, self.needs_read) = (version, true);
            return !same;
        }
        false
    }
}
