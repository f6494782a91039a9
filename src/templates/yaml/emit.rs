//! Writes block-style YAML, laid out as Go's YAML library lays it out.
//!
//! Templates hash and embed this text, so its exact form matters.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::scalar::{Dialect, Plain, float_text};

const LONGEST_SIMPLE_KEY: usize = 128;

/// Strings that some readers take for a timestamp or a base-60 number.
static TIME_LIKE: LazyLock<Regex> = LazyLock::new(|| {
    let date = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}";
    let clock = r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(\.[0-9]+)?";
    let timestamp = format!("{date}([Tt]{clock}(Z|[-+][0-9]{{2}}:[0-9]{{2}})| {clock})?");
    let base60 = r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?";
    Regex::new(&format!("^({timestamp}|{base60})$")).expect("the pattern is valid")
});

/// Indents by `step` (2 to 9), and gives up once the text is longer than `limit` bytes.
pub fn to_indented_string(value: &Value, step: usize, limit: usize) -> Option<String> {
    let mut emitter = Emitter {
        out: String::new(),
        step,
        limit,
    };
    match value {
        Value::String(text) if suits_literal(text) => emitter.literal(text, 0, step)?,
        _ => emitter.node(value, 0, 0)?,
    }
    (emitter.out.len() <= limit).then_some(emitter.out)
}

struct Emitter {
    out: String,
    step: usize,
    limit: usize,
}

impl Emitter {
    /// Writes from the cursor to the end of a line. Further lines start at column `indent`.
    fn node(&mut self, value: &Value, parent: usize, indent: usize) -> Option<()> {
        match value {
            Value::Array(items) if !items.is_empty() => return self.sequence(items, indent),
            Value::Object(entries) if !entries.is_empty() => return self.mapping(entries, indent),
            Value::String(text) if suits_literal(text) => {
                return self.literal(text, parent, indent);
            }
            Value::String(text) => self.inline_string(text),
            Value::Number(number) if number.is_f64() => self.out += &float_text(number.as_f64()?),
            other => self.out += &other.to_string(),
        }
        self.out.push('\n');
        Some(())
    }

    fn sequence(&mut self, items: &[Value], indent: usize) -> Option<()> {
        for item in items {
            self.pad(indent)?;
            self.out += "- ";
            self.node(item, indent, indent + 2)?;
        }
        Some(())
    }

    fn mapping(&mut self, entries: &Map<String, Value>, indent: usize) -> Option<()> {
        let mut entries: Vec<_> = entries.iter().collect();
        entries.sort_by(|a, b| natural_order(a.0, b.0));
        for (key, value) in entries {
            self.pad(indent)?;
            if key.len() > LONGEST_SIMPLE_KEY {
                self.out += "? ";
                self.inline_string(key);
                self.out.push('\n');
                self.pad(indent)?;
            } else {
                self.inline_string(key);
            }
            let is_block = value.as_array().is_some_and(|items| !items.is_empty())
                || value.as_object().is_some_and(|entries| !entries.is_empty());
            self.out += if is_block { ":\n" } else { ": " };
            self.node(value, indent, (indent / self.step + 1) * self.step)?;
        }
        Some(())
    }

    /// Indents, unless the cursor already stands after a dash.
    fn pad(&mut self, indent: usize) -> Option<()> {
        if self.out.ends_with('\n') {
            self.out.extend(std::iter::repeat_n(' ', indent));
        }
        (self.out.len() <= self.limit).then_some(())
    }

    fn literal(&mut self, text: &str, parent: usize, indent: usize) -> Option<()> {
        self.out.push('|');
        if text.starts_with([' ', '\n', '\t']) {
            self.out += &(indent - parent).to_string();
        }
        self.out += match text.strip_suffix('\n') {
            None => "-\n",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+\n",
            Some(_) => "\n",
        };
        for line in text.split_terminator('\n') {
            if !line.is_empty() {
                self.pad(indent)?;
            }
            self.out += line;
            self.out.push('\n');
        }
        Some(())
    }

    fn inline_string(&mut self, text: &str) {
        if reads_as_another_type(text) || !text.chars().all(is_printable) {
            self.double_quoted(text);
        } else if looks_like_syntax(text) {
            self.out += &format!("'{}'", text.replace('\'', "''"));
        } else {
            self.out += text;
        }
    }

    fn double_quoted(&mut self, text: &str) {
        const ESCAPED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
        const LETTERS: &str = "0abtnvfre\"\\NLP";
        self.out.push('"');
        for c in text.chars() {
            match ESCAPED
                .chars()
                .zip(LETTERS.chars())
                .find(|pair| pair.0 == c)
            {
                Some((_, letter)) => self.out.extend(['\\', letter]),
                None if is_printable(c) => self.out.push(c),
                None if c <= '\u{ff}' => self.out += &format!("\\x{:02X}", c as u32),
                None if c <= '\u{ffff}' => self.out += &format!("\\u{:04X}", c as u32),
                None => self.out += &format!("\\U{:08X}", c as u32),
            }
        }
        self.out.push('"');
    }
}

fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn suits_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.ends_with(' ')
        && !text.contains(" \n")
        && text
            .chars()
            .all(|c| is_printable(c) || c == '\n' || c == '\t')
}

fn reads_as_another_type(text: &str) -> bool {
    text == "<<" || Plain::of(text, Dialect::Kubernetes) != Plain::Text || TIME_LIKE.is_match(text)
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "]
            .iter()
            .any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

/// Punctuation, then runs of digits by value, then letters. After digits, letters come first.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(mut rest: &str) -> impl Iterator<Item = (i8, usize, &str, usize)> {
        let mut after_digits = false;
        std::iter::from_fn(move || {
            let first = rest.chars().next()?;
            let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
            let piece;
            (piece, rest) = rest.split_at(digits.max(first.len_utf8()));
            let significant = piece.trim_start_matches('0');
            let key = match (digits > 0, first.is_alphabetic()) {
                (true, _) => (1, significant.len(), significant, digits),
                (false, true) => (if after_digits { -1 } else { 2 }, 0, piece, 0),
                (false, false) => (0, 0, piece, 0),
            };
            after_digits = digits > 0;
            Some(key)
        })
    }
    pieces(a).cmp(pieces(b))
}
