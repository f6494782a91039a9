//! Where an object stands.

use crate::decide::{Keep, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Urgent,
    Bulk,
    /// What has failed for a `TenantResource`. Its tenant's budget sets the pace.
    Retry,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// The object is in place, or has failed and backs off.
    #[default]
    Idle,
    Queued(Lane),
    Running,
    Waiting(Wait),
    /// A resource in `dependsOn` has failed in this namespace.
    Blocked,
    Kept(Keep),
    /// The namespace is being deleted, and takes the object along.
    Dormant,
}

impl State {
    /// Whether rivals must not wait for the resource to write the object.
    pub fn is_stalled(&self) -> bool {
        matches!(
            self,
            Self::Blocked | Self::Kept(Keep::Unusable | Keep::Stage)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Pending,
    Failed,
}
