//! What reconcilers and watches know of each other. Every look-up returns an owned snapshot,
//! and no lock outlives the call that took it.

mod barrier;
mod directory;
mod message;
mod wants;

pub use barrier::Barrier;
pub use directory::{Directory, Handle};
pub use message::Message;
pub use wants::{Turn, Wants};

#[derive(Default)]
pub struct Index {
    pub barrier: Barrier,
    pub directory: Directory,
    pub wants: Wants,
}
