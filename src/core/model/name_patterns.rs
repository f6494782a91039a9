//! Lists of names, globs and regular expressions.

use regex::bytes::{Regex, RegexBuilder};

/// What the library would read otherwise than the API server's CEL does, which gets the same text.
const UNPORTABLE: [&str; 7] = ["&&", "~~", "[[", r"\<", r"\>", r"\b{", "(?"];
const BASE_BYTES: usize = 64 * 1024;

/// Matches a name if any of its patterns matches the whole of it.
#[derive(Clone, Debug)]
pub struct NamePatterns {
    regex: Regex,
    written: String,
}

impl NamePatterns {
    /// `None` for an empty list.
    pub fn parse(patterns: &[String]) -> Result<Option<Self>, String> {
        if patterns.is_empty() {
            return Ok(None);
        }
        let pieces: Vec<_> = patterns
            .iter()
            .map(|text| piece(text))
            .collect::<Result<_, _>>()?;
        let regex = compile(&format!("^(?:{})$", pieces.join("|")))?;
        Ok(Some(Self {
            regex,
            written: patterns.join(", "),
        }))
    }

    /// Reads what `as_regex` gives.
    pub fn from_regex(text: &str) -> Result<Self, String> {
        Ok(Self {
            regex: compile(text)?,
            written: format!("/{text}/"),
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name.as_bytes())
    }

    pub fn as_regex(&self) -> &str {
        self.regex.as_str()
    }

    /// The most memory that it may take.
    pub fn bytes(&self) -> usize {
        BASE_BYTES + size_limit(self.as_regex())
    }
}

impl std::fmt::Display for NamePatterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.written)
    }
}

fn size_limit(text: &str) -> usize {
    BASE_BYTES + 256 * text.len()
}

fn compile(text: &str) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(text);
    builder
        .unicode(false)
        .size_limit(size_limit(text))
        .dfa_size_limit(BASE_BYTES);
    builder.build().map_err(|error| {
        let error = error.to_string();
        error
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned()
    })
}

fn piece(pattern: &str) -> Result<String, String> {
    if let Some(inner) = pattern
        .strip_prefix('/')
        .and_then(|rest| rest.strip_suffix('/'))
    {
        let plain = inner.replace("(?:", "(");
        if let Some(found) = UNPORTABLE.iter().find(|syntax| plain.contains(**syntax)) {
            return Err(format!("{pattern:?} uses {found}, which is not supported"));
        }
        // Alone, so that an unbalanced bracket cannot reach into its neighbours.
        compile(inner)
            .map_err(|cause| format!("{pattern:?} is not a regular expression: {cause}"))?;
        return Ok(format!("(?:{inner})"));
    }
    let glob = pattern.chars().map(|letter| match letter {
        '*' => Some(".*".to_owned()),
        '?' => Some(".".to_owned()),
        '.' => Some(r"\.".to_owned()),
        'a'..='z' | '0'..='9' | '-' => Some(letter.to_string()),
        _ => None,
    });
    glob.collect::<Option<String>>().filter(|glob| !glob.is_empty()).ok_or_else(|| {
        format!("{pattern:?} can match no name; a glob has lower-case letters, digits, '-', '.', '*' and '?', and a regular expression stands between slashes")
    })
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
            ("/(?x) a/", "not supported"),
            ("/((a{900}){900}){900}/", "size limit"),
        ] {
            let error = parse(&[pattern]).unwrap_err();
            assert!(error.contains(cause), "{pattern}: {error}");
        }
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
