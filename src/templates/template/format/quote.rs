//! Go's quoted strings.

use std::sync::LazyLock;

use regex::Regex;

static PRINTABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\pL\pM\pN\pP\pS]").expect("the pattern is valid"));

pub fn quote(bytes: &[u8]) -> String {
    between('"', bytes, false)
}

pub(super) fn between(mark: char, bytes: &[u8], ascii_only: bool) -> String {
    let mut out = String::from(mark);
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                _ if c == mark || c == '\\' => out.extend(['\\', c]),
                ' '..='~' => out.push(c),
                '\x07'..='\r' => out.extend(['\\', char::from(b"abtnvfr"[c as usize - 7])]),
                '\0'..='\x7f' => out += &format!("\\x{:02x}", c as u32),
                _ if !ascii_only && PRINTABLE.is_match(c.encode_utf8(&mut [0; 4])) => out.push(c),
                '\u{80}'..='\u{ffff}' => out += &format!("\\u{:04x}", c as u32),
                _ => out += &format!("\\U{:08x}", c as u32),
            }
        }
        for byte in chunk.invalid() {
            out += &format!("\\x{byte:02x}");
        }
    }
    out.push(mark);
    out
}

pub(super) fn suits_backquotes(text: &str) -> bool {
    !text.contains(|c: char| c == '`' || c == '\u{feff}' || (c.is_ascii_control() && c != '\t'))
}
