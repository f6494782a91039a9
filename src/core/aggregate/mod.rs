//! The ledger: what one resource knows of each of its objects. Outcomes are merged here, and any
//! order of them gives the same ledger.

mod entry;
mod former;
mod ledger;
mod retry;
mod sight;
mod state;

pub use entry::Entry;
pub use former::Former;
pub use ledger::{Ledger, Place};
pub(crate) use retry::{FIGHT_GAP, Retry};
pub use sight::{CacheEntry, Sight};
pub use state::{Lane, State, Trouble};
