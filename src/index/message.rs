//! What wakes a reconciler.

use std::sync::Arc;

use crate::{
    attach::{AccountKey, Answer},
    model::{Change, GroupKind, Name, ObjectKey},
    objects::Moved,
    plan::source::{Selection, Source},
};

#[derive(Clone)]
pub enum Message {
    /// The resource itself changed, or was listed again. Its handle has the latest version.
    Resource {
        change: Change,
        relisted: bool,
    },
    /// `selecting` is false if only a template could tell the difference.
    Namespace {
        name: Name,
        selecting: bool,
        change: Change,
    },
    Tenant {
        name: Name,
        selecting: bool,
        change: Change,
    },
    /// A namespace has joined or left this tenant.
    Membership {
        tenant: Name,
        change: Change,
    },
    /// Something that this watch covers changed.
    Source {
        watched: Arc<Selection>,
        /// The versions of the one object that changed. Empty if any may have.
        touched: Vec<Arc<Source>>,
        change: Change,
    },
    Replica(ObjectKey),
    /// A ServiceAccount changed. With `None`, any may have.
    Account(Option<AccountKey>),
    Attacher(Answer),
    /// The replica watch of a kind was listed again, or failed.
    Replicas(Arc<GroupKind>),
    /// Another resource's want of this object changed.
    Rival(ObjectKey),
    /// Another resource's job on an object has ended.
    Turn(Arc<super::turns::Call>),
    /// A dependency has more work left, or less.
    Dependency(Moved),
    /// The default accounts changed, or the resources that Capsule serves.
    Settings(Change),
    /// The process may have gained or lost the right to write.
    Gate,
}

impl Message {
    pub(super) fn change(&mut self) -> Option<&mut Change> {
        match self {
            Self::Resource { change, .. }
            | Self::Namespace { change, .. }
            | Self::Tenant { change, .. }
            | Self::Membership { change, .. }
            | Self::Source { change, .. }
            | Self::Settings(change) => Some(change),
            Self::Replica(_)
            | Self::Account(_)
            | Self::Attacher(_)
            | Self::Replicas(_)
            | Self::Rival(_)
            | Self::Turn(_)
            | Self::Dependency(_)
            | Self::Gate => None,
        }
    }
}
