//! What wakes a reconciler.

use std::sync::Arc;

use crate::{
    model::{Change, GroupKind, Name, ObjectKey},
    objects::Moved,
    plan::source::Selection,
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
    /// Something that this watch covers changed: in one namespace, or anywhere.
    Source {
        watched: Arc<Selection>,
        namespace: Option<Name>,
        change: Change,
    },
    Replica(ObjectKey),
    /// The replica watch of a kind was listed again, or failed.
    Replicas(Arc<GroupKind>),
    /// Another resource's want of this object changed.
    Rival(ObjectKey),
    /// A dependency has more work left, or less.
    Dependency(Moved),
    /// The default accounts changed, or the resources that Capsule serves.
    Settings(Change),
    /// The process may have gained or lost the right to write.
    Gate,
}
