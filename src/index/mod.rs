//! What reconcilers and watches know of each other. Every look-up returns an owned snapshot,
//! and no lock outlives the call that took it.

mod directory;
mod listeners;
mod message;
mod rights;
mod turns;
mod wants;

use crate::barrier::Barrier;
pub use directory::{Directory, Handle};
pub use listeners::Listeners;
pub use message::Message;
pub use rights::Lesson;
pub use turns::{Call, ObjectTurn, Turns};
pub use wants::Wants;

#[derive(Default)]
pub struct Index {
    pub rights: rights::Rights,
    /// The platform's.
    pub barrier: Barrier,
    pub listeners: Listeners,
    pub directory: Directory,
    pub turns: Turns,
    pub wants: Wants,
}
