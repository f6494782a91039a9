//! Which resources want an object, and whose turn it is to write it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Handle, Message};
use crate::{decide::Want, model::ObjectKey, objects::Interest};

#[derive(Default)]
pub struct Wants {
    by_object: scc::HashMap<ObjectKey, SmallVec<[Box<Wanter>; 1]>>,
    in_flight: Arc<scc::HashSet<ObjectKey>>,
}

struct Wanter {
    handle: Arc<Handle>,
    /// `None` if it only waits for what the others do.
    want: Option<Want>,
}

/// The right to have a job in flight for one object.
pub struct Turn {
    key: ObjectKey,
    in_flight: Arc<scc::HashSet<ObjectKey>>,
}

impl Wants {
    /// Records what `handle` wants of an object, and tells the others who want it of a change.
    pub fn set(&self, key: &ObjectKey, handle: &Arc<Handle>, interest: Interest) {
        let listens = matches!(interest, Interest::Listens);
        let want = if let Interest::Wants(want) = interest {
            Some(want)
        } else {
            None
        };
        let is_own = |wanter: &Wanter| Arc::ptr_eq(&wanter.handle, handle);
        let mut entry = self.by_object.entry_sync(key.clone()).or_default();
        let wanters = entry.get_mut();
        let changed = wanters
            .iter()
            .find(|wanter| is_own(wanter))
            .and_then(|wanter| wanter.want.as_ref())
            != want.as_ref();
        wanters.retain(|wanter| !is_own(wanter));
        let others: Vec<_> = wanters
            .iter()
            .filter(|_| changed)
            .map(|wanter| wanter.handle.clone())
            .collect();
        if want.is_some() || listens {
            wanters.push(Box::new(Wanter {
                handle: handle.clone(),
                want,
            }));
        }
        if wanters.is_empty() {
            drop(entry.remove());
        } else {
            drop(entry);
        }
        others
            .iter()
            .for_each(|other| other.send(Message::Rival(key.clone())));
    }

    pub fn rivals(&self, key: &ObjectKey, handle: &Handle) -> Vec<Want> {
        let others = |_: &ObjectKey, wanters: &SmallVec<[Box<Wanter>; 1]>| {
            wanters
                .iter()
                .filter(|wanter| wanter.handle.id != handle.id)
                .filter_map(|wanter| wanter.want.clone())
                .collect()
        };
        self.by_object.read_sync(key, others).unwrap_or_default()
    }

    pub fn wanters(&self, key: &ObjectKey) -> SmallVec<[Arc<Handle>; 1]> {
        self.by_object
            .read_sync(key, |_, wanters| {
                wanters.iter().map(|wanter| wanter.handle.clone()).collect()
            })
            .unwrap_or_default()
    }

    /// `None` while another resource has a job in flight for the object.
    pub fn take_turn(&self, key: &ObjectKey) -> Option<Turn> {
        self.in_flight.insert_sync(key.clone()).ok().map(|()| Turn {
            key: key.clone(),
            in_flight: self.in_flight.clone(),
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.in_flight.remove_sync(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::resource::Resource, plan::CompiledSpec};

    #[test]
    fn a_look_up_is_a_snapshot_that_later_changes_leave_alone() {
        let wanter = |name: &str| {
            let resource =
                Resource::decode("group", &format!(r#"{{"metadata": {{"name": "{name}"}}}}"#))
                    .unwrap();
            let want = Want {
                rank: CompiledSpec::compile(&resource).rank,
                digests: SmallVec::new(),
                footprint: None,
                stalled: false,
            };
            (Handle::new(Arc::new(resource)), want)
        };
        let (((first, mut mailbox), want), ((second, _), rival)) =
            (wanter("first"), wanter("second"));
        let (wants, key) = (Wants::default(), ObjectKey::first_in(&"a".into()));
        wants.set(&key, &first, Interest::Wants(want));
        wants.set(&key, &second, Interest::Wants(rival.clone()));
        let snapshot = wants.rivals(&key, &first);
        wants.set(&key, &second, Interest::None);
        assert_eq!(
            (snapshot, wants.rivals(&key, &first)),
            (vec![rival], vec![])
        );
        assert_eq!(std::iter::from_fn(|| mailbox.try_recv().ok()).count(), 2);
    }
}
