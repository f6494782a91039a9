//! The reasons for which an object waits, or an unwanted part stays.

use std::{fmt, sync::Arc, time::Instant};

use crate::{
    model::{GroupKind, Name, ObjectKey},
    stored::entry::Removal,
};

/// What an object waits for. When that thing moves, the object is looked at again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// A retry, the end of a grace, or another resource's job on the same object.
    Until(Instant),
    /// This target's next plan.
    Target(Name),
    AllTargets,
    /// Another object of the same target, which is applied before anything is pruned.
    Sibling(Arc<ObjectKey>),
    Tenant(Name),
    /// The deletion of the namespace that a cluster-scoped object was made for.
    Namespace(Name),
    /// The first list of this kind's replicas.
    Kind(Arc<GroupKind>),
    /// Every resource has to plan the changes seen so far.
    Barrier,
    Rival,
    /// A resource in `dependsOn` has work left in this namespace.
    Dependency(Name),
    /// The resource has to store its finalizer, the object's kind, or that it is orphaning.
    Recorded,
    /// The removals that are under way have to be counted against the prune limit.
    Limit,
    /// The removal is held, until it is approved or the reason for the hold is gone.
    Approval,
    /// The resource is cordoned.
    Uncordon,
    /// A registry's answer on the value, or an approval of it.
    Value,
    /// The rollout has to reach the object's stage, and store that.
    Stage,
}

/// Why a part stays as it is, with no work under way that would end that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    Grace,
    /// Another resource wants the object, and cannot write it.
    Rival,
    Replacement,
    RenderFailure,
    MissingTenant,
    /// The resource cannot act: its account is not valid, or the kind cannot be listed.
    Unusable,
    /// A limited install no longer reaches its namespace.
    Unlisted,
    /// More would be removed than the prune limit allows.
    Limit,
    /// A selector or a reference finds nothing, which is no order to delete.
    NothingFound,
    /// It is wanted with other content, which its stage is yet to get.
    Stage,
}

/// Whether a part that no plan has is certain to be unwanted. An object follows the greatest of its parts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prune {
    /// No failure speaks for the part: its namespace has left the tenant.
    Evict,
    Now,
    /// `Until` is the grace of a source that may come back.
    Later(Wait),
    /// This object may be its replacement, and cannot be applied. Others may still write the part.
    AfterReplacement(Arc<ObjectKey>),
    /// Something fails to render, so the part may still be wanted.
    Blocked(Wait),
    /// Its Tenant is missing and was never served, as in the middle of a restore.
    AfterTenant(Name),
}

impl Prune {
    /// What could change this verdict.
    pub fn wait(&self) -> Option<Wait> {
        match self {
            Self::Evict | Self::Now => None,
            Self::Later(wait) | Self::Blocked(wait) => Some(wait.clone()),
            Self::AfterReplacement(key) => Some(Wait::Sibling(key.clone())),
            Self::AfterTenant(tenant) => Some(Wait::Tenant(tenant.clone())),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Until(_) => f.write_str("waits for its turn"),
            Self::Target(_) | Self::AllTargets | Self::Barrier => f.write_str("waits for a plan"),
            Self::Sibling(key) => write!(
                f,
                "is pruned after {}/{} is applied",
                key.group_kind.kind, key.name
            ),
            Self::Tenant(name) => write!(f, "waits for Tenant {name}"),
            Self::Namespace(name) => write!(f, "waits for namespace {name}"),
            Self::Kind(kind) => write!(f, "waits for the list of {} objects", kind.kind),
            Self::Rival => f.write_str("waits for another resource to write it"),
            Self::Dependency(_) => f.write_str("waits for a dependency"),
            Self::Limit => f.write_str("waits for the prune limit"),
            Self::Approval => f.write_str("waits for an approval"),
            Self::Uncordon => f.write_str("waits for the cordon to be lifted"),
            Self::Value => f.write_str("waits for the registry"),
            Self::Stage => f.write_str("waits for its stage"),
            Self::Recorded => f.write_str("waits for the resource's finalizer"),
        }
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Grace => "it is kept in case its source comes back",
            Self::Rival => "it is kept for another resource that wants it",
            Self::Replacement => "it is kept because what should take its place cannot be applied",
            Self::RenderFailure => "it is kept because a block that may give it cannot be rendered",
            Self::MissingTenant => "it is kept because its Tenant does not exist",
            Self::Unusable => "it is kept because the resource cannot reach it",
            Self::Unlisted => {
                "it is left behind, outside the namespaces that the controller is limited to"
            }
            Self::Stage => "it keeps what it has until the rollout reaches its stage",
            Self::Limit => Removal::OverLimit.words(),
            Self::NothingFound => Removal::NothingFound.words(),
        })
    }
}
