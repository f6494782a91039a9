//! Why work is being done.

use std::{fmt, sync::Arc, time::Instant};

use super::Name;

/// The change that led to a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Source,
    Namespace,
    Tenant,
    Spec,
    Drift,
    Retry,
}

impl Trigger {
    pub const ALL: [Self; 6] = [
        Self::Source,
        Self::Namespace,
        Self::Tenant,
        Self::Spec,
        Self::Drift,
        Self::Retry,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Namespace => "namespace",
            Self::Tenant => "tenant",
            Self::Spec => "spec",
            Self::Drift => "drift",
            Self::Retry => "retry",
        }
    }
}

/// What a change came to for one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Created,
    Updated,
    /// It was deleted, or the resource's fields were withdrawn.
    Removed,
    Disowned,
    /// It was disowned because it cannot be made again.
    Spared,
    Failed,
}

#[derive(Debug)]
pub struct Cause {
    pub trigger: Trigger,
    /// What changed, such as `Secret platform/regcred`. Empty if that is not known.
    pub subject: Name,
    pub at: Instant,
    pub span: tracing::Span,
}

impl Cause {
    pub fn new(trigger: Trigger, at: Instant) -> Arc<Self> {
        let span = tracing::info_span!(parent: None, "change", ?trigger);
        Arc::new(Self {
            trigger,
            subject: Name::default(),
            at,
            span,
        })
    }

    /// The same change, for work that had to rest. The rest is no part of its latency or its trace.
    pub fn resumed(&self, at: Instant) -> Arc<Self> {
        Arc::new(Self {
            trigger: self.trigger,
            subject: self.subject.clone(),
            at,
            span: tracing::Span::none(),
        })
    }

    /// Pods are waiting for a new namespace's replicas and for repairs, so those go first.
    pub fn is_urgent(&self) -> bool {
        matches!(self.trigger, Trigger::Namespace | Trigger::Drift)
    }
}

/// Every resource's deletes wait until the last clone of a ticket is dropped.
pub type Ticket = Arc<dyn Send + Sync>;

/// A cause that is yet to be planned.
#[derive(Clone)]
pub struct Change {
    pub cause: Arc<Cause>,
    pub ticket: Option<Ticket>,
}

impl Change {
    /// A change that concerns one resource alone, so that no other waits for it.
    pub fn own(trigger: Trigger, at: Instant) -> Self {
        Self {
            cause: Cause::new(trigger, at),
            ticket: None,
        }
    }

    pub fn about(&self, subject: impl fmt::Display) -> Self {
        let Cause {
            trigger, at, span, ..
        } = &*self.cause;
        Self {
            cause: Arc::new(Cause {
                trigger: *trigger,
                subject: subject.to_string().into(),
                at: *at,
                span: span.clone(),
            }),
            ticket: self.ticket.clone(),
        }
    }
}
