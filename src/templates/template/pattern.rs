//! A regular expression in Go's syntax, and what searching with it costs.

use regex::{Captures, Regex, RegexBuilder};
use regex_automata::nfa::thompson::NFA;

use super::error::Result;
use super::meter::Meter;

const LONGEST_TEXT: usize = 16 << 10;
const COMPILED_BYTES: usize = 1 << 20;
const SEARCH_CACHE_BYTES: usize = 256 << 10;
/// The compiler recurses, on a stack that the evaluator has already used.
const NESTING: u32 = 50;
/// At worst a search visits every state at every byte.
const VISITS_PER_STEP: usize = 64;

/// Ignoring case makes the compiler visit every character of a range, up to a million.
const FOLDING_STEPS: usize = 50_000;

pub struct Pattern {
    pub regex: Regex,
    /// The memory that it holds while it searches.
    pub bytes: usize,
    states: usize,
}

impl Pattern {
    /// `None` if the text is not a regular expression. `work` is told the steps, and may refuse.
    pub fn compile<E>(
        text: &str,
        work: impl Fn(usize) -> std::result::Result<(), E>,
        too_large: impl Fn() -> E,
    ) -> std::result::Result<Option<Self>, E> {
        if text.len() > LONGEST_TEXT {
            return Err(too_large());
        }
        work(200 + text.len() * 10 + folded_ranges(text) * FOLDING_STEPS)?;
        let translated = translate(text);
        let mut builder = RegexBuilder::new(&translated);
        builder.nest_limit(NESTING);
        let regex = match builder
            .size_limit(COMPILED_BYTES)
            .dfa_size_limit(SEARCH_CACHE_BYTES)
            .build()
        {
            Ok(regex) => regex,
            Err(regex::Error::CompiledTooBig(_)) => return Err(too_large()),
            Err(_) => return Ok(None),
        };
        let automaton = NFA::new(&translated).map_err(|_| too_large())?;
        let states = automaton.states().len();
        work(states * 5)?;
        // A search that reports groups keeps their offsets for every state.
        let group_table = states * regex.captures_len() * 32;
        Ok(Some(Self {
            regex,
            bytes: automaton.memory_usage() * 2 + group_table + (32 << 10),
            states,
        }))
    }

    pub fn search_steps(&self, text: &str) -> usize {
        text.len().saturating_mul(self.states) / VISITS_PER_STEP
    }

    pub fn count_search(&self, text: &str, meter: &Meter) -> Result<()> {
        meter.work(self.search_steps(text))
    }

    /// Hands over up to `most` matches.
    pub fn each<'t>(
        &self,
        text: &'t str,
        most: usize,
        meter: &Meter,
        mut found: impl FnMut(Captures<'t>) -> Result<()>,
    ) -> Result<()> {
        self.count_search(text, meter)?;
        self.regex
            .captures_iter(text)
            .take(most)
            .try_for_each(|groups| {
                meter.work(groups.len())?;
                // Each match may have rescanned the rest of the text, which no count foresees.
                meter.check_in()?;
                found(groups)
            })
    }
}

/// At most how many ranges beyond ASCII are matched without regard to case.
fn folded_ranges(pattern: &str) -> usize {
    let sets_flag = |group: &str| {
        group
            .chars()
            .take_while(char::is_ascii_alphabetic)
            .any(|c| c == 'i')
    };
    if !pattern.split("(?").skip(1).any(sets_flag) {
        return 0;
    }
    let is_wide = |end: &&str| {
        end.starts_with(|c: char| !c.is_ascii())
            || ["\\x", "\\u", "\\U"]
                .iter()
                .any(|code| end.starts_with(code))
    };
    pattern.matches(r"\p").count()
        + pattern.matches(r"\P").count()
        + pattern.split('-').skip(1).filter(is_wide).count()
}

/// Rewrites what the `regex` crate would read otherwise: Go's `\d`, `\s`, `\w` and `\b` are
/// ASCII, its classes do not nest, and a brace that starts no repetition is literal.
fn translate(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    let mut in_class = false;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '\\' => length = escape(rest, &mut out),
            '[' if !in_class => {
                in_class = true;
                length = ["[^]", "[]", "[^"]
                    .iter()
                    .find(|start| rest.starts_with(**start))
                    .map_or(1, |s| s.len());
                out += &rest[..length].replace(']', r"\]");
            }
            '[' if rest.starts_with("[:")
                && let Some(end) = rest.find(":]") =>
            {
                length = end + 2;
                out += &rest[..length];
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', first]),
            '-' if in_class && rest.starts_with("--") => {
                length = 2;
                out += if out.ends_with(['[', '^']) {
                    r"\--"
                } else {
                    r"-\-"
                };
            }
            '{' if !starts_repetition(rest) => out += r"\{",
            _ => {
                in_class &= first != ']';
                out.push(first);
            }
        }
        rest = &rest[length..];
    }
    out
}

/// Translates the escape at the start of `rest`, and returns its length.
fn escape(rest: &str, out: &mut String) -> usize {
    let Some(letter) = rest[1..].chars().next() else {
        out.push('\\');
        return 1;
    };
    let length = 1 + letter.len_utf8();
    *out += match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        '<' | '>' => &rest[1..2],
        'Q' => {
            let (literal, after) = rest[2..].split_once(r"\E").unwrap_or((&rest[2..], ""));
            *out += &regex::escape(literal);
            return rest.len() - after.len();
        }
        'p' | 'P' | 'x'
            if rest[2..].starts_with('{')
                && let Some(end) = rest.find('}') =>
        {
            *out += &rest[..=end];
            return end + 1;
        }
        _ => &rest[..length],
    };
    length
}

fn starts_repetition(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after = rest[1..].trim_start_matches(is_digit);
    rest[1..].starts_with(is_digit)
        && after
            .strip_prefix(',')
            .unwrap_or(after)
            .trim_start_matches(is_digit)
            .starts_with('}')
}
