//! What one target should have, and what could not be worked out for it.

use std::{num::NonZeroU32, sync::Arc};

use super::{
    compiled::CompiledSpec, item::Item, placeholders::Placeholders, random::drafts::Draft,
    reference::Unread, source::Source, target::Target,
};
use crate::model::{Failure, Name, ObjectKey, Version};

/// The most sources whose versions a status has.
pub const SOURCES_TOLD: usize = 50;

#[derive(Clone, Debug)]
pub struct TargetPlan {
    pub target: Target,
    /// Of the spec that it was made from.
    pub generation: i64,
    pub items: Vec<Arc<Item>>,
    /// What could not be rendered, apart from the spec's own problems.
    pub failures: Vec<Failure>,
    /// The positions of the blocks whose output is incomplete.
    pub incomplete: Vec<usize>,
    /// The copies whose sources could not be read or used.
    pub unread: Vec<Unread>,
    /// The provenance of each source that is there, but lost to another of the same name.
    pub outranked: Vec<NonZeroU32>,
    /// Sources of one name, of which one was chosen.
    pub clashes: Vec<Failure>,
    /// The objects that the plan read and also writes, each with the version read if it was there.
    pub read_back: Vec<(ObjectKey, Option<Version>)>,
    /// The references that found nothing: the position of each one's block, and its own there.
    pub found_nothing: Vec<(u32, u32)>,
    /// One for each block that reaches the target and has `attachPullSecrets`.
    pub pull_secrets: Vec<PullSecrets>,
    /// What it copies, and the context that it names.
    pub sources: Vec<Arc<Source>>,
    /// Whether any object was read.
    pub reads_sources: bool,
    /// A hash of everything that went into it.
    pub input_hash: u64,
    /// Held for the next plan of this target.
    pub(super) drafts: Vec<Arc<Draft>>,
}

/// The pull secrets that one block gives a namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct PullSecrets {
    pub block: usize,
    /// In the order of the spec.
    pub names: Vec<Name>,
}

impl TargetPlan {
    pub(super) fn empty(spec: &CompiledSpec, target: Target) -> Self {
        Self {
            target,
            generation: spec.generation,
            items: Vec::new(),
            failures: Vec::new(),
            incomplete: Vec::new(),
            unread: Vec::new(),
            outranked: Vec::new(),
            clashes: Vec::new(),
            read_back: Vec::new(),
            found_nothing: Vec::new(),
            pull_secrets: Vec::new(),
            sources: Vec::new(),
            reads_sources: false,
            input_hash: 0,
            drafts: Vec::new(),
        }
    }

    /// A plan in which nothing could be rendered.
    pub fn failed(spec: &CompiledSpec, target: Target, failure: Failure) -> Self {
        Self {
            failures: vec![failure],
            incomplete: (0..spec.blocks.len().max(1)).collect(),
            unread: vec![Unread::default()],
            ..Self::empty(spec, target)
        }
    }

    pub fn is_complete(&self) -> bool {
        self.incomplete.is_empty()
    }

    pub fn pull_secrets_of(&self, block: usize) -> &[Name] {
        let found = self
            .pull_secrets
            .iter()
            .find(|secrets| secrets.block == block);
        found.map_or(&[], |secrets| &secrets.names)
    }

    /// Whether a source that could not be read might give this object.
    pub fn lacks_source_of(&self, key: &ObjectKey) -> bool {
        self.unread.iter().any(|Unread { kind, name }| {
            kind.as_ref().is_none_or(|kind| *kind == *key.group_kind)
                && name.as_ref().is_none_or(|name| *name == key.name)
        })
    }

    /// The version of the object that the plan read, if it also writes it. `Some(None)` if it was absent.
    pub fn version_read(&self, key: &ObjectKey) -> Option<Option<&Version>> {
        let found = self.read_back.iter().find(|(read, _)| read == key);
        found.map(|(_, version)| version.as_ref())
    }

    /// Takes what volatile blocks made from an earlier plan of the same inputs.
    pub fn keep_random_items(&mut self, earlier: &Self, spec: &CompiledSpec) {
        if spec.is_volatile() && self.input_hash == earlier.input_hash {
            self.items.retain(|item| !spec.may_vary(item));
            let random = earlier.items.iter().filter(|item| spec.may_vary(item));
            self.items.extend(random.cloned());
            self.items.sort_by_key(|item| item.order);
            self.pull_secrets.clone_from(&earlier.pull_secrets);
        }
    }
}

impl CompiledSpec {
    /// A template can hide its kinds until it runs, so each plan is judged as the spec was.
    pub(super) fn slip_that_spreads_a_secret(&self, plan: &TargetPlan) -> Option<&Failure> {
        let slip = self.slips.first().filter(|_| self.id.is_global())?;
        let has_secret = plan.items.iter().any(|it| it.key.group_kind.is_secret())
            || plan.pull_secrets.iter().any(|it| !it.names.is_empty());
        has_secret.then_some(slip)
    }

    /// What the blocks that fail for a namespace read there. Its owner can mend those objects.
    pub fn inputs_in_namespace(&self, plan: &TargetPlan) -> Vec<String> {
        let failing = plan
            .incomplete
            .iter()
            .filter_map(|index| self.blocks.get(*index));
        let context = failing.flat_map(|block| &block.context);
        context
            .filter_map(|(_, reference)| reference.read_in(Placeholders::of(&plan.target)))
            .collect()
    }
}
