//! Keeps a message short, whatever input it quotes.

use std::fmt::Display;

const MAX_BYTES: usize = 1000;

/// Leaves out the middle of a long message, since its place comes first and its cause last.
pub fn brief(message: impl Display) -> String {
    let mut text = message.to_string();
    if text.len() > MAX_BYTES {
        let head = text.floor_char_boundary(MAX_BYTES / 2);
        let tail = text.ceil_char_boundary(text.len() - MAX_BYTES / 2);
        text.replace_range(head..tail, "…");
        text.shrink_to_fit();
    }
    text.replace(char::is_control, "\u{fffd}")
}
