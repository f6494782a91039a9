//! One task per resource. It feeds the core with what the watches see, and carries out what the
//! core decides. `reconciler` is the loop; the other parts return values and do not call each other.
//!
//! | Part | Job |
//! |---|---|
//! | `inputs` | reads the kinds and sources that plans ask for |
//! | `planning` | plans the targets that are due |
//! | `following` | asks to be told of the Tenants and namespaces that matter |
//! | `spending`, `meter` | keep a `TenantResource` within its tenant's budget |
//! | `kinds`, `search` | find the replicas that exist |
//! | `live` | shows the core what other resources want, and tells them what this one does |
//! | `catch_up` | finds out when the watches have reached the resource's point in time |
//! | `dispatch` | draws jobs as the pool has room |
//! | `attaching` | asks the attacher for what pods need to use the pull secrets |
//! | `status_writer` | writes the finalizer, the kinds and the status |
//! | `conditions` | logs a condition that has changed, and gives it an Event |
//! | `events` | tells tenants why an object is missing, or was removed |
//! | `record` | logs each change to the replicas, and keeps the history |

mod attaching;
mod catch_up;
mod conditions;
mod dispatch;
mod events;
mod following;
mod inputs;
mod kinds;
mod live;
mod meter;
mod pace;
mod planning;
mod reconciler;
mod record;
mod search;
mod spending;
mod status_writer;
mod supervise;

pub use supervise::supervise;
