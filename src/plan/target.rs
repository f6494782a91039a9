//! The plan of one target, and what a planner needs to make it.

use std::{num::NonZeroU32, sync::Arc};

use super::{
    StripKeys,
    item::{Contents, Item},
    program::{Program, Target},
    render::render,
    source::{Query, Sources},
};
use crate::model::{
    Failure, GroupKind, Kind, Name, ObjectKey, TypeName,
    cluster::{Cluster, Member},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup<T> {
    Ready(T),
    /// Not read yet. The caller reads it and plans the target again.
    Pending,
    Failed(Failure),
}

impl<T> From<Result<T, Failure>> for Lookup<T> {
    fn from(result: Result<T, Failure>) -> Self {
        result.map_or_else(Self::Failed, Self::Ready)
    }
}

/// What a plan reads besides Tenants and namespaces. Each call also says that the target depends on it.
pub trait Inputs {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>>;
    fn objects(&mut self, query: &Query) -> Lookup<Sources>;
    /// The plan depends on a namespace other than its target.
    fn consults(&mut self, _namespace: &Name) {}
}

#[derive(Debug)]
pub struct TargetPlan {
    pub target: Target,
    pub items: Vec<Arc<Item>>,
    /// What could not be rendered, apart from the program's own problems.
    pub failures: Vec<Failure>,
    /// The blocks whose output is incomplete, and whether each makes copies.
    pub incomplete: Vec<(u64, bool)>,
    /// The copies whose sources could not be read.
    pub unread: Vec<Unread>,
    /// The provenance of each source that is there, but lost to a namesake.
    pub outranked: Vec<NonZeroU32>,
    /// Sources of one name, of which one was chosen.
    pub clashes: Vec<Failure>,
    /// Whether any reference was read.
    pub reads_sources: bool,
    /// Of everything that went into it.
    pub fingerprint: u64,
}

#[derive(Debug)]
pub struct Unread {
    /// `None` for a reference by name to an unknown kind, which may be any kind misspelt.
    pub kind: Option<GroupKind>,
    /// `None` for a reference by selector.
    pub name: Option<Name>,
}

impl TargetPlan {
    /// Whether a source that could not be read might give this object.
    pub fn lacks_source_of(&self, key: &ObjectKey) -> bool {
        self.unread.iter().any(|Unread { kind, name }| {
            kind.as_ref().is_none_or(|kind| *kind == *key.group_kind)
                && name.as_ref().is_none_or(|name| *name == key.name)
        })
    }

    /// A plan in which nothing could be rendered.
    pub fn failed(target: Target, failure: Failure) -> Self {
        Self {
            failures: vec![failure],
            incomplete: vec![(0, true)],
            ..Self::empty(target)
        }
    }

    /// Takes what random and time functions made from an earlier plan of the same inputs.
    pub fn keep_random_items(&mut self, earlier: &Self, program: &Program) {
        if program.is_volatile() {
            self.items.retain(|item| !program.may_vary(item));
            let random = earlier.items.iter().filter(|item| program.may_vary(item));
            self.items.extend(random.cloned());
            self.items.sort_by_key(|item| item.order);
        }
    }

    pub(super) fn empty(target: Target) -> Self {
        Self {
            target,
            items: Vec::new(),
            failures: Vec::new(),
            incomplete: Vec::new(),
            unread: Vec::new(),
            outranked: Vec::new(),
            clashes: Vec::new(),
            reads_sources: false,
            fingerprint: 0,
        }
    }
}

pub struct Planner<'a> {
    pub program: &'a Program,
    pub cluster: &'a Cluster,
    pub strip_keys: &'a StripKeys,
    pub contents: &'a mut Contents,
}

impl Planner<'_> {
    /// `None` while an input is pending.
    pub fn plan(&mut self, target: Target, inputs: &mut dyn Inputs) -> Option<TargetPlan> {
        if let Some(Member {
            name,
            other_owner: Some(owner),
            ..
        }) = target.namespace.as_deref()
        {
            let failure = format!(
                "namespace {name} is skipped: its label names tenant {}, but Tenant {owner} owns it",
                target.tenant.name
            );
            return Some(TargetPlan::failed(target, Failure::new(failure)));
        }
        render(self, &target, inputs)
    }
}
