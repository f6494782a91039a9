//! Tells the user of each step.

use std::io::Write;

/// A reader that went away must not stop a move half-way, so write errors are dropped.
pub fn say(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
