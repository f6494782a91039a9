//! Patterns for the names of namespaces, as `spec.namespaces` takes them.

use std::{fmt, str::FromStr};

use crate::model::NamePatterns;

/// A regular expression that has to match the whole name.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    whole: NamePatterns,
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'
}

impl Pattern {
    pub fn new(expression: &str) -> Result<Self, String> {
        let text = expression.strip_prefix('^').unwrap_or(expression);
        let text = match text.strip_suffix('$') {
            Some(rest) if !rest.ends_with('\\') => rest,
            _ => text,
        };
        let text = match text {
            ".+" | "(.*)" | "(.+)" => ".*",
            _ if text.starts_with(['*', '+', '?', '{']) => expression,
            _ => text,
        };
        Ok(Self {
            whole: compile(text)?,
            text: text.into(),
        })
    }

    pub fn name(name: &str) -> Result<Self, String> {
        Self::new(
            &name
                .split('-')
                .map(regex::escape)
                .collect::<Vec<_>>()
                .join("-"),
        )
    }

    pub fn matches(&self, name: &str) -> bool {
        self.whole.matches(name)
    }

    pub fn is_everything(&self) -> bool {
        self.text == ".*"
    }

    /// The one name that it matches.
    pub fn literal(&self) -> Option<&str> {
        Some(&*self.text).filter(|text| !text.is_empty() && text.chars().all(is_name_char))
    }

    /// What every name that it matches begins with, as far as that is plain to see.
    fn prefix(&self) -> &str {
        if alternatives(&self.text).len() > 1 {
            return "";
        }
        let rest = self.text.trim_start_matches(is_name_char);
        let end = self.text.len() - rest.len();
        let is_optional = rest.starts_with(['*', '?', '{']);
        &self.text[..end.saturating_sub(is_optional.into())]
    }

    /// Whether it surely matches every name that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let start = self.text.strip_suffix(".*");
        self == other
            || other.literal().is_some_and(|name| self.matches(name))
            || start.is_some_and(|start| other.prefix().starts_with(start))
    }

    /// Whether surely no name matches both.
    pub fn excludes(&self, other: &Self) -> bool {
        let misses =
            |one: &Self, other: &Self| one.literal().is_some_and(|name| !other.matches(name));
        let (one, another) = (self.prefix(), other.prefix());
        misses(self, other)
            || misses(other, self)
            || !one.starts_with(another) && !another.starts_with(one)
    }

    /// Whether it looks like a glob, such as `app-*`, which as an expression matches only dashes.
    pub fn looks_like_a_glob(&self) -> bool {
        self.text.ends_with("-*")
    }
}

/// The controller's own reading decides, so that no printed resource is one that it refuses.
fn compile(expression: &str) -> Result<NamePatterns, String> {
    let parsed = NamePatterns::parse(&[format!("/{expression}/")])?;
    parsed.ok_or_else(|| "the pattern is empty".into())
}

/// The characters of an expression that are in no group, class or escape, with their positions. The
/// parentheses of an outermost group are among them.
pub fn outermost(expression: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut in_class, mut escaped) = (0_usize, false, false);
    expression.char_indices().filter(move |&(_, c)| {
        let was = depth;
        match c {
            _ if std::mem::take(&mut escaped) => return false,
            '\\' => escaped = true,
            '[' | ']' => in_class = c == '[',
            '(' if !in_class => depth += 1,
            ')' if !in_class => depth = depth.saturating_sub(1),
            _ => {}
        }
        !in_class && depth.min(was) == 0
    })
}

/// The parts between the bars that are in no group.
pub fn alternatives(expression: &str) -> Vec<&str> {
    let bars = outermost(expression).filter(|(_, c)| *c == '|');
    let ends = bars.map(|(at, _)| at).chain([expression.len()]);
    let mut start = 0;
    ends.map(|end| &expression[std::mem::replace(&mut start, end + 1)..end])
        .collect()
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// As a name or a glob if it can be, and else between slashes.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.text.split(".*").collect();
        let is_plain = |part: &&str| part.chars().all(is_name_char);
        if !self.text.is_empty() && parts.iter().all(is_plain) {
            f.write_str(&parts.join("*"))
        } else {
            write!(f, "/{}/", self.text)
        }
    }
}

/// Reads a glob, or a regular expression between slashes.
impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_glob = !text.is_empty() && text.chars().all(|c| is_name_char(c) || "*?".contains(c));
        match text
            .strip_prefix('/')
            .and_then(|rest| rest.strip_suffix('/'))
        {
            Some(expression) => Self::new(expression),
            None if is_glob => Self::new(&text.replace('*', ".*").replace('?', ".")),
            None => Err(
                "expected a name, a glob such as kube-*, or a regular expression between slashes"
                    .into(),
            ),
        }
    }
}
