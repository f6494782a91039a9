//! One task per resource, which drives that resource's machine. `reconciler` is the loop, and
//! `driver` carries out the commands. The other parts return values and do not call each other.
//!
//! | Part | Job |
//! |---|---|
//! | `inputs` | reads the kinds and sources that plans ask for |
//! | `planning` | plans the targets that are due |
//! | `following` | asks to be told of the Tenants and namespaces that matter |
//! | `spending`, `meter` | keep a `TenantResource` within its tenant's budget |
//! | `kinds` | finds the replicas that exist |
//! | `live` | shows the machine what other resources want, and tells them what this one does |
//! | `dispatch` | draws jobs as the pool has room |
//! | `attaching` | connects the machine with the watch of accounts and with the attacher |
//! | `publishing` | writes the finalizer, the records and the status, and logs what has changed |
//! | `events` | tells tenants why an object is missing, or was removed |

mod attaching;
mod dispatch;
mod driver;
mod events;
mod following;
mod inputs;
mod kinds;
mod live;
mod meter;
mod planning;
mod publishing;
mod reconciler;
mod spending;
mod supervise;

pub use supervise::supervise;
