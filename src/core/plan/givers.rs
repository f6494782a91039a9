//! Which blocks would give an object that no plan has. The object's marks tell of the policy that
//! was last applied, and an edit can change that policy in the very moment that it drops the object.

use super::{
    block::{Block, RawBody},
    compiled::CompiledSpec,
    item::{COPY_ORIGIN, block_of, origin_of},
    placeholders, storage,
    target::Target,
};
use crate::model::{
    ObjectKey,
    marks::{self, PolicyMarks},
    observed::Part,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gives {
    /// Only its output for a target could tell.
    Maybe,
    Surely,
}

impl Block {
    fn has_made(&self, origin: &str) -> bool {
        block_of(origin) == Some(self.index)
    }

    fn may_ask_for_storage(&self, key: &ObjectKey) -> bool {
        let raw = self.raw_items.iter().any(|item| match &item.body {
            RawBody::Fixed(object) => storage::is_asked_for(&object.type_name.group_kind(), object),
            RawBody::WithPlaceholders(object) => storage::names_it(object),
        });
        raw || self.copies.iter().any(|reference| reference.may_give(key))
            || self
                .generators
                .iter()
                .any(|generator| storage::is_mentioned(&generator.text))
    }

    fn gives(&self, key: &ObjectKey, origin: &str) -> Option<Gives> {
        let copies = self
            .copies
            .iter()
            .filter(|reference| reference.may_give(key));
        let copies = copies.filter_map(|reference| match reference.has_one_name() {
            true => Some(Gives::Surely),
            false => (origin == COPY_ORIGIN).then_some(Gives::Maybe),
        });
        let raw = self.raw_items.iter().filter_map(|item| {
            let (kind, name) = match &item.body {
                RawBody::Fixed(object) => (&*object.type_name.kind, &*object.name),
                RawBody::WithPlaceholders(object) => (
                    object["kind"].as_str()?,
                    object["metadata"]["name"].as_str()?,
                ),
            };
            match name == &*key.name {
                _ if kind != &*key.group_kind.kind => None,
                true => Some(Gives::Surely),
                false => placeholders::occur_in(&name.into()).then_some(Gives::Maybe),
            }
        });
        let mut texts = self.generators.iter().map(|generator| &generator.text);
        let generates = marks::is_generated(origin)
            && texts.any(|text| {
                text.split(|letter: char| !letter.is_alphanumeric())
                    .any(|word| *word == *key.group_kind.kind)
                    && (self.has_made(origin) || text.contains(&*key.name))
            });
        copies
            .chain(raw)
            .chain(generates.then_some(Gives::Maybe))
            .max()
    }
}

impl CompiledSpec {
    /// For a part with no mark to go by. What the spec no longer tells of gets the benefit of the doubt.
    pub fn may_be_irreplaceable(&self, key: &ObjectKey, part: Option<&Part>) -> bool {
        let origin = origin_of(part);
        let (is_custom, is_generated) = (key.group_kind.is_custom(), marks::is_generated(origin));
        let mut givers = self
            .blocks
            .iter()
            .filter(|block| block.gives(key, origin).is_some())
            .peekable();
        if givers.peek().is_none() {
            return is_custom || is_generated && key.group_kind.is_secret();
        }
        givers.any(|block| {
            is_generated
                && block
                    .generators
                    .iter()
                    .any(|generator| generator.template.draws())
                || is_custom && block.may_ask_for_storage(key)
        })
    }

    pub fn may_give(&self, block: usize, key: &ObjectKey, part: Option<&Part>) -> bool {
        self.blocks
            .get(block)
            .is_some_and(|block| block.gives(key, origin_of(part)).is_some())
    }

    /// Whether the blocks that would give an unwanted part all forbid something. A block that is
    /// rendered for `target` has shown what it gives, and one that still `wants` the object has
    /// other fields in it.
    pub fn forbids(
        &self,
        key: &ObjectKey,
        part: Option<&Part>,
        (target, wants): (Option<&Target>, impl Fn(usize) -> bool),
        allows: impl Fn(PolicyMarks) -> bool,
    ) -> bool {
        if self.blocks.iter().all(|block| allows(block.policy.marks)) {
            return false;
        }
        let origin = origin_of(part);
        let givers = self
            .blocks
            .iter()
            .filter(|block| match block.gives(key, origin) {
                Some(Gives::Maybe) if target.is_some_and(|target| block.reaches(target)) => false,
                gives => gives.is_some() && !wants(block.index),
            });
        let mut givers: Vec<_> = givers.collect();
        if givers.iter().any(|block| block.has_made(origin)) {
            givers.retain(|block| block.has_made(origin));
        }
        !givers.is_empty() && givers.iter().all(|block| !allows(block.policy.marks))
    }
}
