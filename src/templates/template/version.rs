//! Semantic versions and ranges, in the loose syntax of Go's Masterminds library.
//!
//! The `semver` crate reads Cargo's syntax: it has no `v1.2`, `||`, `!=` or `1 - 2`.

use std::cmp::Ordering;
use std::fmt;

const LONGEST_VERSION: usize = 256;
const LONGEST_RANGE: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub struct Version<'a> {
    pub numbers: [u64; 3],
    pub prerelease: &'a str,
    pub metadata: &'a str,
    pub original: &'a str,
}

impl<'a> Version<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::parse_partial(text, &[]).map(|(version, _)| version)
    }

    /// Also returns how many numbers come before the end or a wildcard.
    fn parse_partial(original: &'a str, wildcards: &[&str]) -> Option<(Self, usize)> {
        let text = Some(original).filter(|text| text.len() <= LONGEST_VERSION)?;
        let (text, metadata) = split_labels(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (text, prerelease) = split_labels(text, '-')?;
        let padded = |label: &str| label.len() > 1 && label.starts_with('0') && is_number(label);
        if text.split('.').count() > 3 || prerelease.split('.').any(padded) {
            return None;
        }
        let (mut numbers, mut given) = ([0; 3], 0);
        for part in text.split('.').take_while(|part| !wildcards.contains(part)) {
            numbers[given] = part.parse().ok()?;
            given += 1;
        }
        Some((
            Self {
                numbers,
                prerelease,
                metadata,
                original,
            },
            given,
        ))
    }

    pub fn precedence(&self, other: &Self) -> Ordering {
        fn labels(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
            text.split('.')
                .map(|label| label.parse().ok().filter(|_| is_number(label)).ok_or(label))
        }
        (self.numbers, self.prerelease.is_empty())
            .cmp(&(other.numbers, other.prerelease.is_empty()))
            .then_with(|| labels(self.prerelease).cmp(labels(other.prerelease)))
    }

    /// `None` if the range is malformed.
    pub fn satisfies(&self, range: &str) -> Option<bool> {
        let range = Some(range).filter(|range| range.len() <= LONGEST_RANGE)?;
        range.split("||").try_fold(false, |satisfied, alternative| {
            let bounds = bounds(alternative)?;
            let eligible = self.prerelease.is_empty()
                || bounds
                    .iter()
                    .any(|bound| !bound.version.prerelease.is_empty());
            Some(satisfied || (eligible && bounds.iter().all(|bound| bound.admits(self))))
        })
    }
}

impl fmt::Display for Version<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        [('-', self.prerelease), ('+', self.metadata)]
            .into_iter()
            .filter(|(_, labels)| !labels.is_empty())
            .try_for_each(|(mark, labels)| write!(f, "{mark}{labels}"))
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_labels(text: &str, mark: char) -> Option<(&str, &str)> {
    let Some((before, labels)) = text.split_once(mark) else {
        return Some((text, ""));
    };
    let valid = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    labels.split('.').all(valid).then_some((before, labels))
}

const OPERATORS: [&str; 12] = [
    "!=", ">=", "=>", "<=", "=<", "~>", ">", "<", "=", "~", "^", "",
];

struct Bound<'a> {
    operator: &'static str,
    version: Version<'a>,
    /// How many of the three numbers were written.
    given: usize,
}

/// The bounds of one alternative, all of which must hold.
fn bounds(text: &str) -> Option<Vec<Bound<'_>>> {
    let is_separator = |c: char| c == ',' || c.is_whitespace();
    let mut bounds = Vec::<Bound>::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let mut operator = OPERATORS
            .into_iter()
            .find(|operator| rest.starts_with(operator))?;
        rest = rest[operator.len()..].trim_start();
        if let Some(upper) = rest.strip_prefix("- ") {
            bounds.last_mut()?.operator = ">=";
            (operator, rest) = ("<=", upper.trim_start());
        }
        let (word, tail) = rest.split_once(is_separator).unwrap_or((rest, ""));
        let (version, given) = Version::parse_partial(word, &["x", "X", "*"])?;
        bounds.push(Bound {
            operator,
            version,
            given,
        });
        rest = tail.trim_start_matches(is_separator);
    }
    (!bounds.is_empty()).then_some(bounds)
}

impl Bound<'_> {
    fn admits(&self, version: &Version) -> bool {
        let exact = version.precedence(&self.version);
        let leading = |count: usize| version.numbers[..count].cmp(&self.version.numbers[..count]);
        let loose = if self.given == 3 {
            exact
        } else {
            leading(self.given)
        };
        match self.operator {
            ">" if self.given == 0 => exact.is_gt(),
            ">" => loose.is_gt(),
            "<" => exact.is_lt(),
            ">=" | "=>" => exact.is_ge(),
            "<=" | "=<" => loose.is_le(),
            "!=" => loose.is_ne(),
            "~" | "~>" if self.given == 3 && self.version.numbers == [0; 3] => exact.is_ge(),
            "~" | "~>" => exact.is_ge() && leading(self.given.min(2)).is_eq(),
            "^" if self.given == 0 => exact.is_eq(),
            "^" => {
                let zeros = self.version.numbers.iter().take_while(|&&n| n == 0).count();
                exact.is_ge() && leading(self.given.min(zeros + 1)).is_eq()
            }
            _ => exact.is_ge() && loose.is_eq(),
        }
    }
}
