//! Which resources want an object.

use std::{collections::BTreeSet, sync::Arc};

use smallvec::SmallVec;

use super::Handle;
use crate::{
    decide::Want,
    machine::News,
    model::{ObjectKey, ResourceId},
    objects::Interest,
};

#[derive(Default)]
pub struct Wants {
    by_object: scc::HashMap<ObjectKey, SmallVec<[Box<Wanter>; 1]>>,
}

struct Wanter {
    handle: Arc<Handle>,
    /// `None` if it only waits for what the others do.
    want: Option<Want>,
    /// Set while its interest is `WantsQuietly`: whether it has been spared any news.
    spared: Option<bool>,
}

impl Wanter {
    /// Whether it need not hear now of what these resources did.
    fn is_spared<'a>(&mut self, mut actors: impl Iterator<Item = &'a ResourceId>) -> bool {
        let id = &self.handle.id;
        let is_spared = self.spared.is_some()
            && actors.all(|actor| actor != id && actor.is_global() == id.is_global());
        self.spared = self.spared.map(|before| before || is_spared);
        is_spared
    }
}

impl Wants {
    /// Records what `handle` wants of an object, and tells the others who want it of a change.
    pub fn set(&self, key: &ObjectKey, handle: &Arc<Handle>, interest: Interest) {
        let (listens, is_quiet) = (
            matches!(interest, Interest::Listens),
            matches!(interest, Interest::WantsQuietly(_)),
        );
        let want = match interest {
            Interest::Wants(want) | Interest::WantsQuietly(want) => Some(want),
            Interest::None | Interest::Listens => None,
        };
        let is_own = |wanter: &Wanter| Arc::ptr_eq(&wanter.handle, handle);
        let mut entry = self.by_object.entry_sync(key.clone()).or_default();
        let wanters = entry.get_mut();
        let own = wanters.iter().find(|wanter| is_own(wanter));
        let changed = own.and_then(|own| own.want.as_ref()) != want.as_ref();
        let was_spared = own.is_some_and(|own| own.spared == Some(true));
        wanters.retain(|wanter| !is_own(wanter));
        let others: Vec<_> = wanters
            .iter_mut()
            .filter_map(|wanter| {
                (changed && !wanter.is_spared([&handle.id].into_iter()))
                    .then(|| wanter.handle.clone())
            })
            .collect();
        if want.is_some() || listens {
            wanters.push(Box::new(Wanter {
                handle: handle.clone(),
                want,
                spared: is_quiet.then_some(was_spared),
            }));
        }
        if wanters.is_empty() {
            drop(entry.remove());
        } else {
            drop(entry);
        }
        others
            .iter()
            .for_each(|other| other.send(News::Rival(key.clone())));
        if was_spared && !is_quiet {
            handle.send(News::Replica(key.clone()));
            handle.send(News::Rival(key.clone()));
        }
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

    /// Tells those who want an object that it has changed, and returns the `claimants` that are not
    /// among them. `actors` are the resources whose own shares are all that changed, if that is so.
    pub fn replica_changed(
        &self,
        key: &ObjectKey,
        actors: Option<&[ResourceId]>,
        mut claimants: BTreeSet<ResourceId>,
    ) -> BTreeSet<ResourceId> {
        let mut told = SmallVec::<[_; 1]>::new();
        self.by_object.update_sync(key, |_, wanters| {
            for wanter in wanters {
                claimants.remove(&wanter.handle.id);
                if !actors.is_some_and(|actors| wanter.is_spared(actors.iter())) {
                    told.push(wanter.handle.clone());
                }
            }
        });
        told.iter()
            .for_each(|wanter| wanter.send(News::Replica(key.clone())));
        claimants
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Message;
    use crate::{plan::CompiledSpec, stored::Resource};

    /// `name` is `NAME`, or `NAMESPACE/NAME` for a `TenantResource`.
    fn wanter(
        name: &str,
    ) -> (
        (
            Arc<Handle>,
            tokio::sync::mpsc::UnboundedReceiver<Box<Message>>,
        ),
        Want,
    ) {
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        let object = serde_json::json!({"metadata": {"name": name, "namespace": namespace}});
        let resource = Resource::decode("group", &object.to_string()).unwrap();
        let want = Want {
            rank: CompiledSpec::compile(&resource).rank,
            digests: SmallVec::new(),
            footprint: None,
            has_payload: true,
            has_lost: false,
            refused_among: None,
            stalled: false,
        };
        (Handle::new(Arc::new(resource)), want)
    }

    #[test]
    fn a_quiet_sharer_hears_of_its_peers_later_and_of_all_else_at_once() {
        let (wants, key) = (Wants::default(), ObjectKey::first_in(&"a".into()));
        let ((quiet, mailbox), want) = wanter("quiet");
        let [((peer, _), peers), ((tenant, _), tenants)] = ["peer", "a/tenant"].map(wanter);
        let changed =
            |actors: Option<&[ResourceId]>| wants.replica_changed(&key, actors, BTreeSet::new());
        wants.set(&key, &quiet, Interest::WantsQuietly(want.clone()));
        wants.set(&key, &peer, Interest::Wants(peers));
        changed(Some(std::slice::from_ref(&peer.id)));
        assert_eq!(mailbox.len(), 0);
        wants.set(&key, &tenant, Interest::Wants(tenants));
        changed(Some(&[peer.id.clone(), quiet.id.clone()]));
        changed(None);
        assert_eq!(mailbox.len(), 3);
        wants.set(&key, &quiet, Interest::Wants(want));
        assert_eq!(mailbox.len(), 5);
    }

    #[test]
    fn a_look_up_is_a_snapshot_that_later_changes_leave_alone() {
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
