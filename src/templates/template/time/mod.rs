//! Go's `time.Time`: an instant in a zone, written and read by example layouts.

mod instant;
mod layout;
mod parse;

pub use self::instant::{Time, zone};
pub use self::parse::parse;
