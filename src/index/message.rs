//! What wakes a reconciler.

use std::{sync::Arc, time::Instant};

use super::{Barrier, barrier::Ticket};
use crate::{
    model::{GroupKind, Name, ObjectKey},
    plan::source::Selection,
    telemetry::report::Trigger,
};

/// Why work is being done, and since when.
#[derive(Debug)]
pub struct Cause {
    pub trigger: Trigger,
    pub at: Instant,
    pub span: tracing::Span,
}

impl Cause {
    pub fn now(trigger: Trigger) -> Arc<Self> {
        Arc::new(Self {
            trigger,
            at: crate::clock::now(),
            span: tracing::info_span!(parent: None, "change", ?trigger),
        })
    }

    /// Pods are waiting for these, so they go before bulk work.
    pub fn is_urgent(&self) -> bool {
        matches!(self.trigger, Trigger::Namespace | Trigger::Drift)
    }
}

/// A cause that is yet to be planned.
#[derive(Clone)]
pub struct Change {
    pub cause: Arc<Cause>,
    pub ticket: Option<Ticket>,
}

impl Change {
    /// A change from outside, which deletes must wait for.
    pub fn seen(barrier: &Barrier, trigger: Trigger) -> Self {
        Self {
            cause: Cause::now(trigger),
            ticket: Some(barrier.open()),
        }
    }

    /// A change that concerns one resource alone.
    pub fn own(trigger: Trigger) -> Self {
        Self {
            cause: Cause::now(trigger),
            ticket: None,
        }
    }
}

#[derive(Clone)]
pub enum Message {
    /// The resource itself changed. Its handle has the latest version.
    Resource(Change),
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
    /// A dependency's outlook changed: in these namespaces, or anywhere.
    Dependency(Option<Arc<[Name]>>),
    /// The default accounts changed, or the resources that Capsule serves.
    Settings(Change),
    /// The process may have gained or lost the right to write.
    Gate,
}
