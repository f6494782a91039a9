//! What the ledger has to tell its machine.

use std::sync::Arc;

use crate::model::{
    Cause, Change, Effect, Failure, Name, ObjectKey, ResourceId, Trigger, observed::Observed,
};

pub enum Notice {
    /// A change has come to this in a namespace.
    Changed(Name, Effect, Arc<Cause>),
    /// The replica is gone from a namespace whose owner should hear of it.
    Removed(ObjectKey, Trigger),
    /// The object has left the ledger.
    Forgotten(ObjectKey),
    /// The object is unwanted, and was disowned because it cannot be made again.
    Spared(ObjectKey),
    /// The resource is being deleted, and a limited install does not reach the object.
    LeftBehind(ObjectKey),
    /// The object has failed, and its namespace's owner should hear of it.
    Failed(ObjectKey),
    /// An object that had failed is in place, or no longer wanted.
    Recovered(ObjectKey),
    /// There may be failures of which no notice has told, as when a dependency has failed.
    Untold,
    /// The object was disowned with our fields still in it.
    Abandoned(ObjectKey, Failure),
    /// The object has a claim of this other resource, which does not say that it wants it.
    Claimed(ResourceId, ObjectKey, Arc<Observed>),
    /// This target must read its inputs and be planned again.
    Replan(Name, Change),
    /// Urgent work waits for this target's plan.
    Hurry(Name),
}
