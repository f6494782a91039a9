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

pub enum News {
    Rival(ObjectKey),
    Replica(ObjectKey),
}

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
        self.tell_others(key, News::Rival);
        let mut interested = self.shared.interested.borrow_mut();
        let all = interested.entry(key.clone()).or_default();
        all.retain(|(id, _)| *id != self.id);
        match interest {
            Interest::None => {}
            Interest::Listens => all.push((self.id.clone(), None)),
            Interest::Wants(want) | Interest::WantsQuietly(want) => {
                all.push((self.id.clone(), Some(want)))
            }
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
