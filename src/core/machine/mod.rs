//! One synchronous machine for each resource. The controller and the commands are loops around it.
//!
//! A driver works in rounds:
//!
//! 1. It hands in [`Event::Wake`], and then every other [`Event`] since the last round.
//! 2. It calls [`Machine::poll`] and carries out each [`Command`], until there is none.
//! 3. It waits for the next event, or until [`Machine::next_timeout`].
//!
//! The order of work within a round is the machine's own, in `round.rs`.

mod command;
mod event;
mod handle;
#[cfg(test)]
mod limit_tests;
mod round;
mod state;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use command::Command;
pub use event::{Event, News, Present, Terms};
pub use state::Machine;
