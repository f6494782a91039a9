//! What the resources of one assessment share, in place of the controller's index and watches.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::store::Store;
use crate::{
    aggregate::{CacheEntry, Trouble},
    decide::Want,
    machine::News,
    model::{ObjectKey, ResourceId},
    objects::{DependencyState, Interest, Surroundings},
};

#[derive(Default)]
pub struct Shared {
    pub store: Store,
    pub dependencies: RefCell<HashMap<ResourceId, DependencyState>>,
    interested: RefCell<HashMap<ObjectKey, Vec<Interested>>>,
    mailboxes: RefCell<HashMap<ResourceId, Vec<News>>>,
}

/// A resource without a want only listens.
type Interested = (ResourceId, Option<Want>);

/// The surroundings of one resource.
pub struct Preview {
    pub id: ResourceId,
    pub shared: Rc<Shared>,
    /// The objects that the resource is assessed for. Any other counts as absent.
    pub keys: HashSet<ObjectKey>,
}

impl Preview {
    pub fn take_news(&self) -> Vec<News> {
        self.shared
            .mailboxes
            .borrow_mut()
            .remove(&self.id)
            .unwrap_or_default()
    }

    pub fn send(&self, news: News) {
        let mut mailboxes = self.shared.mailboxes.borrow_mut();
        mailboxes.entry(self.id.clone()).or_default().push(news);
    }

    /// Returns whether another resource has an interest in the object.
    pub fn tell_others(&self, key: &ObjectKey, news: fn(ObjectKey) -> News) -> bool {
        let (interested, mut mailboxes) = (
            self.shared.interested.borrow(),
            self.shared.mailboxes.borrow_mut(),
        );
        let others = interested
            .get(key)
            .into_iter()
            .flatten()
            .filter(|(id, _)| *id != self.id);
        others
            .inspect(|(id, _)| {
                mailboxes
                    .entry(id.clone())
                    .or_default()
                    .push(news(key.clone()))
            })
            .count()
            > 0
    }
}

impl Surroundings for Preview {
    fn cached(&self, key: &ObjectKey) -> Option<CacheEntry> {
        let observed = self
            .shared
            .store
            .observed(key)
            .filter(|_| self.keys.contains(key));
        Some(observed.map_or(CacheEntry::AbsentAt(u64::MAX), CacheEntry::Present))
    }

    fn rivals(&self, key: &ObjectKey) -> Vec<Want> {
        let interested = self.shared.interested.borrow();
        let others = interested
            .get(key)
            .into_iter()
            .flatten()
            .filter(|(id, _)| *id != self.id);
        others.filter_map(|(_, want)| want.clone()).collect()
    }

    fn publish(&self, key: &ObjectKey, interest: Interest) {
        let new = match interest {
            Interest::None => None,
            Interest::Listens => Some(None),
            Interest::Wants(want) | Interest::WantsQuietly(want) => Some(Some(want)),
        };
        let old = {
            let mut interested = self.shared.interested.borrow_mut();
            let all = interested.entry(key.clone()).or_default();
            let old = all
                .extract_if(.., |(id, _)| *id == self.id)
                .next()
                .map(|(_, want)| want);
            all.extend(new.clone().map(|want| (self.id.clone(), want)));
            old
        };
        // A change between `Wants` and `WantsQuietly` is no news. News sends a resource to the barrier,
        // where it stops being quiet, so two rivals would otherwise wake each other for ever.
        if old != new {
            self.tell_others(key, News::Rival);
        }
    }

    fn trouble_of(&self, dependency: &ResourceId, place: &str) -> Option<Trouble> {
        self.shared
            .dependencies
            .borrow()
            .get(dependency)
            .map_or(Some(Trouble::Pending), |state| state.trouble(place))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        model::{Kind, marks::Owner},
        plan::Rank,
    };

    #[test]
    fn a_rival_hears_of_another_want_and_not_of_the_same_one_turning_quiet() {
        let shared = Rc::new(Shared::default());
        let [one, other] = ["one", "other"].map(|name| Preview {
            id: ResourceId::new("a.b", None, name),
            shared: shared.clone(),
            keys: HashSet::new(),
        });
        let key = ObjectKey {
            namespace: "".into(),
            group_kind: Kind::namespace().group_kind.clone(),
            name: "x".into(),
        };
        let rank = Arc::new(Rank {
            id: one.id.clone(),
            owner: Owner::of(&one.id),
            force: false,
            created_at: "".into(),
            depends_on: Vec::new(),
        });
        let want = |stalled| Want {
            rank: rank.clone(),
            digests: Default::default(),
            footprint: None,
            has_payload: true,
            has_lost: false,
            refused_among: None,
            stalled,
        };
        other.publish(&key, Interest::Listens);
        let told = [
            Interest::Wants(want(false)),
            Interest::WantsQuietly(want(false)),
            Interest::Wants(want(true)),
            Interest::None,
        ]
        .map(|interest| {
            one.publish(&key, interest);
            other.take_news().len()
        });
        assert_eq!(told, [1, 0, 1, 1]);
    }
}
