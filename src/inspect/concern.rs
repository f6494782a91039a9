//! Narrows a world to what a question touches, so that other resources' replicas cost it little.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::world::World;
use crate::{
    api::status::ITEMS_TRUNCATED,
    model::{ObjectKey, ResourceId},
    stored::{Resource, entry},
};

/// Replicas are read one by one, and not listed, if the others are this many times as many.
const FEW: usize = 4;

impl World<'_> {
    /// Drops the entries of every status that tell of other tenant namespaces.
    pub fn narrow_to_namespace(&mut self, name: &str) {
        let is_in_view =
            |namespace: &str| namespace == name || self.cluster.tenant_of(namespace).is_none();
        // In a status that fails, the other entries show whether every failure had room.
        // In one that is cut, they show what the rest must be.
        let is_well = |resource: &&mut Arc<Resource>| {
            let status = resource.summary();
            status.verdict() != Some(false) && status.condition(ITEMS_TRUNCATED).is_none()
        };
        for resource in self.resources.values_mut().filter(is_well) {
            *resource = Arc::new(resource.with_entries(is_in_view));
        }
    }

    /// For a world without the files, and the same with them. Any object but a resource, such as a
    /// source or a Tenant, may concern every resource.
    pub async fn narrow_to_files(&mut self, with_files: &mut Self) {
        if self.connection.is_some()
            && !with_files.deletes_tenants
            && with_files
                .files
                .has_only_resources(&self.settings.api_group)
        {
            let asked = with_files.places.keys().cloned().collect();
            Self::narrow_to_resources(&mut [self, with_files], asked).await;
        }
    }

    /// Assesses only `asked`, and the resources that are tied to those by an object or by `dependsOn`
    /// in any of the worlds.
    pub async fn narrow_to_resources(worlds: &mut [&mut Self], asked: BTreeSet<ResourceId>) {
        let (mut ties, mut members) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (at, world) in worlds.iter().enumerate() {
            // What could not be read for an unconcerned resource is no gap in the answer.
            let notes = world.notes.borrow().clone();
            // A resource that was not asked about is the same in every world.
            for (id, resource) in world
                .resources
                .iter()
                .filter(|(id, _)| at == 0 || asked.contains(id))
            {
                let objects = world
                    .objects_of(resource)
                    .await
                    .into_iter()
                    .map(Tie::Object);
                let resources = resource
                    .depends_on()
                    .into_iter()
                    .chain([id.clone()])
                    .map(Tie::Resource);
                for tie in objects.chain(resources) {
                    members.entry(tie.clone()).or_default().push(id.clone());
                    ties.entry(id.clone()).or_default().push(tie);
                }
            }
            world.unreadable_source.take();
            world.notes.replace(notes);
        }
        let (all, mut next, mut concerned) =
            (members.len(), Vec::from_iter(asked), BTreeSet::new());
        while let Some(id) = next.pop() {
            let own = ties.remove(&id).unwrap_or_default();
            next.extend(own.iter().filter_map(|tie| members.remove(tie)).flatten());
            concerned.insert(id);
        }
        let are_few = FEW * (all - members.len()) < members.len();
        let mut resources = worlds[0]
            .resources
            .values()
            .filter(|it| concerned.contains(&it.id));
        let lists_replicas = !are_few || !resources.all(|resource| lists_all(resource));
        for world in worlds {
            (world.concerned, world.lists_replicas) = (Some(concerned.clone()), lists_replicas);
        }
    }

    /// What it plans, and what its status lists.
    async fn objects_of(&self, resource: &Arc<Resource>) -> Vec<ObjectKey> {
        let entries = resource.status().processed_items;
        let listed = entries
            .iter()
            .filter_map(|it| Some(entry::object_of(it, |_| None)?.0));
        let plans = self.plans_of(resource).await;
        let planned = plans.iter().flat_map(|plan| &plan.items);
        listed.chain(planned.map(|item| item.key.clone())).collect()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Tie {
    Object(ObjectKey),
    Resource(ResourceId),
}

/// Whether its status names every replica that it has, so that none must be searched for.
fn lists_all(resource: &Resource) -> bool {
    let status = resource.status();
    resource.is_ready() && !resource.deleting && status.processed_items.len() as i64 == status.size
}
