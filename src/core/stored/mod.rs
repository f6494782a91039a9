//! What a resource's status and annotations remember, and the only code that reads or writes that.
//!
//! Capsule's CRDs have no fields for some of it, so it stands in messages. The words in this module
//! are therefore a stored format: a later release must read them, and none may be reworded. Any
//! other message is for people alone.
//!
//! | Part | Where it is stored |
//! |---|---|
//! | `resource` | The object as a whole |
//! | `records` | Its annotations |
//! | `entry` | One entry of `processedItems` |
//! | `ready` | The lines of the condition `Ready` |
//! | `hold` | The condition `PruneHeld` |
//! | `approval` | The condition `RollingOut`, and the entry of a value that is held |

pub mod approval;
pub mod entry;
pub mod hold;
pub mod ready;
mod records;
mod resource;
#[cfg(test)]
mod tests;

pub use records::{Attached, Progress, Records, Removed};
pub use resource::{ParsedSpec, Resource};
