//! Sequences of steps that single random changes would seldom line up.

use super::{
    Generator, TENANTS,
    specs::{GLOBALS, MAX_BLOCKS, put},
};
use crate::sim::{
    features::Feature,
    history::{Block, Change, Content, Fault, Id, Item, KEY, Key, Kind, Namespace, Spec, Step},
};

impl Generator {
    /// `None` if the world has no place for the scene that was drawn.
    pub(super) fn scene(&mut self) -> Option<()> {
        self.using.clear();
        let steps = match self.random.below(13) {
            0..4 => self.hand_over(),
            4..6 => self.move_while_planning(),
            6..8 => self.contest(),
            8..10 => self.label_and_leave(),
            _ => self.share(),
        }?;
        steps
            .into_iter()
            .all(|step| self.writer.push(step))
            .then(|| self.used.extend(&self.using))
    }

    /// A Secret or ConfigMap, with a global resource that claims it.
    fn some_claim(&mut self) -> Option<(Key, Id, Spec)> {
        let key = self
            .some_replica()
            .filter(|key| matches!(key.kind, Kind::Secret | Kind::ConfigMap))?;
        let world = self.writer.world();
        let claimants = world.objects[&key].claimants().map(|(id, _)| id);
        let id = self.random.among(claimants.filter(|id| id.is_global()))?;
        Some((key, id, world.resources[&id].spec.clone()))
    }

    /// An item that gives `key`, and cannot be planned before something has been read.
    fn reading_item(&mut self, key: Key) -> Option<Item> {
        if key.kind == Kind::ConfigMap && self.uses(Feature::Generators, 60) {
            return Some(Item::Generate(key.kind, key.name));
        }
        let copies = [Item::Copy(key.kind, key.name), Item::CopyShared(key.kind)];
        (key.name != KEY && self.uses(Feature::Copies, 100)).then(|| self.random.pick(&copies))
    }

    /// One resource takes up an object, and another drops it straight afterwards.
    fn hand_over(&mut self) -> Option<Vec<Step>> {
        let (key, giver, mut old) = self.some_claim()?;
        let world = self.writer.world();
        let given = world.objects[&key].parts[&giver].block;
        let taker = self.random.among(
            GLOBALS
                .map(Id::global)
                .into_iter()
                .filter(|id| *id != giver),
        )?;
        let mut new = match world.resources.get(&taker) {
            Some(resource) => resource.spec.clone(),
            None => Spec {
                blocks: Vec::new(),
                ..old.clone()
            },
        };
        let item = self.reading_item(key).filter(|_| self.random.percent(70));
        new.blocks
            .push(item.map_or(given, |item| Block { item, ..given }));
        old.blocks.retain(|block| *block != given);
        let dropped = match old.blocks.is_empty() {
            true => Change::DeleteResource(giver),
            false => put(giver, old),
        };
        (new.blocks.len() <= MAX_BLOCKS)
            .then(|| vec![Step::Change(put(taker, new)), Step::Change(dropped)])
    }

    /// A replica needs repair after its namespace has moved, while the new plan waits for a read.
    fn move_while_planning(&mut self) -> Option<Vec<Step>> {
        let features = [Feature::Moves, Feature::Lags];
        features
            .into_iter()
            .all(|feature| self.uses(feature, 100))
            .then_some(())?;
        let (key, id, mut spec) = self
            .some_claim()
            .filter(|(.., spec)| spec.blocks.len() < MAX_BLOCKS)?;
        let name = if key.name == "db" { "app" } else { "db" };
        let item = self.reading_item(Kind::ConfigMap.at(key.namespace, name))?;
        spec.blocks.push(Block {
            policy: None,
            stage: None,
            item,
        });
        let old = *self.writer.world().namespaces.get(key.namespace)?;
        let tenant = self
            .random
            .among(TENANTS.into_iter().filter(|name| Some(*name) != old.tenant));
        Some(vec![
            Step::Rest,
            Step::Fault(Fault::SlowReads(300)),
            Step::Change(put(id, spec)),
            Step::Change(Change::PutNamespace(
                key.namespace,
                Namespace { tenant, ..old },
            )),
            Step::Fault(Fault::Pause(30)),
            Step::Change(Change::Delete(key)),
        ])
    }

    /// A new resource wants an object that another one only keeps.
    fn contest(&mut self) -> Option<Vec<Step>> {
        let world = self.writer.world();
        let kept = world.objects.iter().filter(|(key, object)| {
            key.kind == Kind::ConfigMap && object.parts.values().any(|part| part.kept.is_some())
        });
        let key = self.random.among(kept.map(|(key, _)| *key))?;
        let id = self.unused_name()?;
        let spec = Spec {
            force: self.random.percent(35),
            ..only(Item::Raw(key.kind, key.name, Content::Value(7)))
        };
        Some(vec![Step::Rest, Step::Change(put(id, spec)), Step::Rest])
    }

    /// A new resource fills another key of an object, in the same namespaces.
    fn share(&mut self) -> Option<Vec<Step>> {
        let (key, owner, spec) = self.some_claim()?;
        let given = self.writer.world().objects[&key].parts[&owner].block;
        let id = self.unused_name()?;
        let block = Block {
            item: Item::Raw(key.kind, key.name, Content::Extra(1)),
            policy: self.policy(),
            ..given
        };
        Some(vec![Step::Change(put(
            id,
            Spec {
                blocks: vec![block],
                ..spec
            },
        ))])
    }

    fn unused_name(&mut self) -> Option<Id> {
        let (all, resources) = (GLOBALS.map(Id::global), &self.writer.world().resources);
        self.random
            .among(all.into_iter().filter(|id| !resources.contains_key(id)))
    }

    /// A TenantResource asks for a label on a global resource's object, and the global resource goes.
    fn label_and_leave(&mut self) -> Option<Vec<Step>> {
        let features = [Feature::TenantResources, Feature::Labels];
        features
            .into_iter()
            .all(|feature| self.uses(feature, 100))
            .then_some(())?;
        let (key, owner, _) = self.some_claim()?;
        let id = Id {
            namespace: key.namespace,
            name: "y",
        };
        let spec = only(Item::Raw(key.kind, key.name, Content::Label(1)));
        Some(vec![
            Step::Change(put(id, spec)),
            Step::Change(Change::DeleteResource(owner)),
        ])
    }
}

fn only(item: Item) -> Spec {
    Spec {
        blocks: vec![Block {
            policy: None,
            stage: None,
            item,
        }],
        ..Spec::default()
    }
}
