//! Lists of names, globs and regular expressions.
//!
//! The API server's admission matches them too, with Go's library, which reads some text otherwise
//! than Rust's. So each pattern is parsed and written out again in a few constructs that both read alike.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::{
    ParserBuilder,
    hir::{Class, Hir, HirKind, Look},
};

/// All that the name of a namespace or an account can contain.
const ALPHABET: [(u8, u8); 3] = [(b'-', b'.'), (b'0', b'9'), (b'a', b'z')];
const NO_NAME: &str = "[A-Z]";
/// Go's limit on counted repetitions, multiplied where they are nested.
const MAX_REPEATS: usize = 1000;
/// How many states counted repetitions may add to one list.
const MAX_GROWTH: usize = 4096;
const CACHE_BYTES: usize = 64 * 1024;

/// Matches a name if any of its patterns matches the whole of it.
#[derive(Clone, Debug)]
pub struct NamePatterns(Arc<Parsed>);

#[derive(Debug, Default)]
struct Parsed {
    plain: BTreeSet<String>,
    /// For each pattern that is more than a name: its expression, and what its names begin with.
    wild: Vec<(String, String)>,
    states: usize,
    /// Built at the first match, so that a tenant's budget is asked before the memory is taken.
    regex: OnceLock<Regex>,
    written: String,
}

impl NamePatterns {
    /// `None` for an empty list.
    pub fn parse(patterns: &[String]) -> Result<Option<Self>, String> {
        let mut parsed = Parsed {
            written: patterns.join(", "),
            ..Parsed::default()
        };
        for pattern in patterns {
            parsed.add(pattern)?;
        }
        Ok((!patterns.is_empty()).then(|| Self(Arc::new(parsed))))
    }

    pub fn matches(&self, name: &str) -> bool {
        let build = |text: String| {
            let mut builder = RegexBuilder::new(&text);
            builder.unicode(false).size_limit(usize::MAX);
            builder.dfa_size_limit(CACHE_BYTES).nest_limit(u32::MAX);
            builder.build().expect("the expression is our own")
        };
        let regex = || (self.0.regex).get_or_init(|| build(self.wild().unwrap_or_default()));
        self.0.plain.contains(name) || !self.0.wild.is_empty() && regex().is_match(name.as_bytes())
    }

    /// The patterns that are mere names.
    pub fn plain(&self) -> &BTreeSet<String> {
        &self.0.plain
    }

    /// The other patterns, as one expression with no white space.
    pub fn wild(&self) -> Option<String> {
        whole(self.0.wild.iter().map(|(text, _)| text.clone()))
    }

    /// A name that matches `wild` begins with one of these, which are all equally long.
    pub fn wild_prefixes(&self) -> BTreeSet<String> {
        let prefixes = self.0.wild.iter().map(|(_, prefix)| prefix);
        let length = prefixes.clone().map(String::len).min().unwrap_or_default();
        prefixes.map(|prefix| prefix[..length].to_owned()).collect()
    }

    /// All patterns, as one expression with no white space.
    pub fn as_regex(&self) -> String {
        let plain = self.0.plain.iter().map(|name| name.replace('.', r"\."));
        let wild = self.0.wild.iter().map(|(text, _)| text.clone());
        whole(plain.chain(wild)).unwrap_or_default()
    }

    /// The steps that a match may take for each letter of a name.
    pub fn states(&self) -> usize {
        self.0.states
    }

    /// The most memory that it may take.
    pub fn bytes(&self) -> usize {
        let engine = 2 * CACHE_BYTES * usize::from(!self.0.wild.is_empty());
        engine + 256 * self.0.states + 64 * self.0.plain.len() + 4 * self.0.written.len()
    }
}

impl std::fmt::Display for NamePatterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.written)
    }
}

fn whole(alternatives: impl Iterator<Item = String>) -> Option<String> {
    let all: Vec<_> = alternatives.collect();
    (!all.is_empty()).then(|| format!("^(?:{})$", all.join("|")))
}

fn is_in_names(letter: u8) -> bool {
    ALPHABET
        .iter()
        .any(|(first, last)| (first..=last).contains(&&letter))
}

impl Parsed {
    fn add(&mut self, pattern: &str) -> Result<(), String> {
        let between_slashes = pattern
            .strip_prefix('/')
            .and_then(|rest| rest.strip_suffix('/'));
        let is_glob = |letter| is_in_names(letter) || b"*?".contains(&letter);
        let expression = match between_slashes {
            Some(text) if text.replace("(?:", "(").contains("(?") => {
                return Err(format!("{pattern:?} uses (?, which is not supported"));
            }
            Some(expression) => expression.to_owned(),
            None if pattern.is_empty() || !pattern.bytes().all(is_glob) => {
                return Err(format!(
                    "{pattern:?} can match no name; a glob has lower-case letters, digits, '-', '.', '*' and '?', and a regular expression stands between slashes"
                ));
            }
            None if !pattern.contains(['*', '?']) => {
                self.plain.insert(pattern.into());
                return Ok(());
            }
            None => pattern
                .replace('.', r"\.")
                .replace('?', ".")
                .replace('*', ".*"),
        };
        let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
        let tree = parser.parse(&expression).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default();
            let cause = cause.trim_start_matches("error: ");
            format!("{pattern:?} is not a regular expression: {cause}")
        })?;
        let text = self
            .write(&tree, 1)
            .map_err(|cause| format!("{pattern:?} is not supported: {cause}"))?;
        self.wild.push((text, prefix_of(&tree)));
        Ok(())
    }

    /// `times` is how often the repetitions around `tree` copy it.
    fn write(&mut self, tree: &Hir, times: usize) -> Result<String, String> {
        self.states += match tree.kind() {
            HirKind::Literal(literal) => times * literal.0.len(),
            HirKind::Class(_) | HirKind::Look(_) => times,
            _ => 0,
        };
        if times > MAX_REPEATS || self.states > MAX_GROWTH + self.written.len() {
            return Err(format!(
                "counted repetitions are over the size limit of {MAX_REPEATS} for one place, or {MAX_GROWTH} for the list"
            ));
        }
        let mut all = |parts: &[Hir], between| -> Result<String, String> {
            let parts = parts.iter().map(|part| self.write(part, times));
            Ok(parts.collect::<Result<Vec<_>, _>>()?.join(between))
        };
        Ok(match tree.kind() {
            HirKind::Empty => String::new(),
            HirKind::Literal(literal) if literal.0.iter().copied().all(is_in_names) => {
                String::from_utf8_lossy(&literal.0).replace('.', r"\.")
            }
            HirKind::Literal(_) => NO_NAME.into(),
            HirKind::Class(class) => class_of(class),
            HirKind::Look(Look::Start) => "^".into(),
            HirKind::Look(Look::End) => "$".into(),
            HirKind::Look(Look::WordAscii) => r"\b".into(),
            HirKind::Look(Look::WordAsciiNegate) => r"\B".into(),
            HirKind::Look(_) => return Err(r"the only assertions are ^, $, \b and \B".into()),
            HirKind::Capture(group) => self.write(&group.sub, times)?,
            HirKind::Concat(parts) => all(parts, "")?,
            HirKind::Alternation(parts) => format!("(?:{})", all(parts, "|")?),
            HirKind::Repetition(repetition) => {
                let (min, max) = (repetition.min, repetition.max);
                let copies = times.saturating_mul(max.unwrap_or(min).max(1) as usize);
                let max = max.map(|max| max.to_string()).unwrap_or_default();
                let copies = copies.min(MAX_REPEATS + 1);
                format!(
                    "(?:{}){{{min},{max}}}",
                    self.write(&repetition.sub, copies)?
                )
            }
        })
    }
}

/// The part of the class that names can contain.
fn class_of(class: &Class) -> String {
    let ranges: Vec<(u32, u32)> = match class {
        Class::Bytes(class) => (class.iter())
            .map(|range| (range.start().into(), range.end().into()))
            .collect(),
        Class::Unicode(class) => (class.iter())
            .map(|range| (range.start().into(), range.end().into()))
            .collect(),
    };
    let common = ALPHABET.iter().flat_map(|&(first, last)| {
        let cut = move |&(start, end): &(u32, u32)| (start.max(first.into()), end.min(last.into()));
        ranges.iter().map(cut).filter(|(start, end)| start <= end)
    });
    let common: Vec<_> = common.collect();
    if common == ALPHABET.map(|(first, last)| (first.into(), last.into())) {
        return ".".into();
    }
    let written = common
        .iter()
        .map(|(start, end)| format!(r"\x{start:02x}-\x{end:02x}"));
    match written.collect::<String>() {
        nothing if nothing.is_empty() => NO_NAME.into(),
        ranges => format!("[{ranges}]"),
    }
}

fn prefix_of(tree: &Hir) -> String {
    match tree.kind() {
        HirKind::Literal(literal) => {
            let letters = literal.0.iter().copied().take_while(|it| is_in_names(*it));
            letters.map(char::from).collect()
        }
        HirKind::Concat(parts) => {
            let first = parts.iter().find(|part| **part != Hir::look(Look::Start));
            first.map(prefix_of).unwrap_or_default()
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(patterns: &[&str]) -> Result<NamePatterns, String> {
        let patterns: Vec<_> = patterns.iter().map(ToString::to_string).collect();
        NamePatterns::parse(&patterns).map(Option::unwrap)
    }

    #[test]
    fn a_pattern_matches_a_whole_name() {
        let patterns = parse(&["app-*", "a.b", "x?", "/^ci-[0-9]+$/", "/dev|qa/"]).unwrap();
        for name in ["app-", "app-1", "a.b", "xy", "ci-12", "dev", "qa"] {
            assert!(patterns.matches(name), "{name}");
        }
        for name in ["my-app-1", "a-b", "x", "xyz", "ci-1a", "devil", "aqa"] {
            assert!(!patterns.matches(name), "{name}");
        }
    }

    #[test]
    fn what_can_match_nothing_or_escape_its_brackets_is_refused() {
        for (pattern, cause) in [
            ("", "can match no name"),
            ("App", "can match no name"),
            ("a,b", "can match no name"),
            ("/open", "can match no name"),
            ("/a)|(.*/", "unopened group"),
            (r"/\<a/", "the only assertions"),
            ("/(?x) a/", "not supported"),
            ("/a{1001}/", "size limit"),
            ("/a{900}b{900}c{900}d{900}e{900}/", "size limit"),
            ("/((a{900}){900}){900}/", "size limit"),
        ] {
            let error = parse(&[pattern]).unwrap_err();
            assert!(error.contains(cause), "{pattern}: {error}");
        }
    }

    #[test]
    fn what_go_reads_otherwise_is_written_in_plain_constructs() {
        for (pattern, plain) in [
            ("/ci-[0-9]{1, 3}/", r"^(?:ci-(?:[\x30-\x39]){1,3})$"),
            ("/ci-[0-9]++/", r"^(?:ci-(?:(?:[\x30-\x39]){1,}){1,})$"),
            ("/[a-c&&b-z]/", r"^(?:[\x62-\x63])$"),
            ("/a b|c.d/", "^(?:(?:[A-Z]|c.d))$"),
        ] {
            assert_eq!(parse(&[pattern]).unwrap().as_regex(), plain);
        }
    }

    #[test]
    fn a_pattern_means_the_same_as_written_and_as_sent() {
        use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
        let pieces = r"a b - 1 . \. \d \w \b ^ $ * + ? {2} {1,2} | ( ) (?: [^a] [a-] [--.] A";
        let pieces: Vec<_> = pieces.split(' ').collect();
        let (mut random, mut matched) = (StdRng::seed_from_u64(0), 0);
        let mut word = |pieces: &[&str], longest| -> String {
            let count = random.random_range(1..=longest);
            (0..count)
                .map(|_| *pieces.choose(&mut random).unwrap())
                .collect()
        };
        for _ in 0..2000 {
            let text = word(&pieces, 5);
            let Ok(patterns) = parse(&[&format!("/{text}/")]) else {
                continue;
            };
            let written = regex::Regex::new(&format!("^(?:{text})$")).unwrap();
            let prefix = patterns.wild_prefixes().pop_first().unwrap();
            for _ in 0..20 {
                let name = word(&["a", "b", "-", "1", "."], 3);
                let is_match = patterns.matches(&name);
                assert_eq!(is_match, written.is_match(&name), "{text} on {name}");
                assert!(!is_match || name.starts_with(&prefix), "{text} on {name}");
                matched += usize::from(is_match);
            }
        }
        assert!(matched > 200, "{matched}");
    }

    #[test]
    fn ten_thousand_names_fit() {
        let names: Vec<_> = (0..10_000).map(|at| format!("team-{at}")).collect();
        assert!(
            NamePatterns::parse(&names)
                .unwrap()
                .unwrap()
                .matches("team-9999")
        );
    }
}
