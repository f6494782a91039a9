//! What an Event is to say.

use k8s_openapi::api::core::v1::ObjectReference;

use crate::api::status::ROLLING_OUT;

pub const REPLICATION_FAILED: &str = "ReplicationFailed";
pub const REPLICATION_RECOVERED: &str = "ReplicationRecovered";
pub const REPLICAS_CHANGED: &str = "ReplicasChanged";
pub const REPLICA_REMOVED: &str = "ReplicaRemoved";
pub const REPLICA_DISOWNED: &str = "ReplicaDisowned";

#[derive(Clone, Debug)]
pub struct Notice {
    /// The Event goes to this object's namespace, or to `default` if it has none.
    pub regarding: ObjectReference,
    /// The resource, in an Event about one of its replicas.
    pub related: Option<ObjectReference>,
    pub reason: &'static str,
    /// The same words are no repeat in another episode, as when a failure comes back.
    pub episode: u64,
    pub note: String,
}

impl Notice {
    /// A record tells of one occurrence, and any other Event of a state that may be told again.
    pub(super) fn is_record(&self) -> bool {
        matches!(self.reason, REPLICAS_CHANGED | ROLLING_OUT)
    }
}
