//! How far reflector takes a source.

use std::collections::BTreeSet;

use regex::Regex;

use super::{
    inventory::{Key, Object},
    pattern::{Pattern, alternatives, outermost},
    reach::Reach,
    remarks::Remarks,
};
use crate::model::replicators::{Tool, requirements};

/// The annotations of a source.
pub const SETTINGS: &[&str] = &[
    "reflection-allowed",
    "reflection-allowed-namespaces",
    "reflection-allowed-namespaces-selector",
    "reflection-auto-enabled",
    "reflection-auto-namespaces",
    "reflection-auto-namespaces-selector",
];

pub struct Reader<'a> {
    pub key: &'a Key,
    pub source: &'a Object,
    /// The namespaces that are known to exist.
    pub namespaces: &'a BTreeSet<&'a str>,
    pub remarks: &'a mut Remarks,
}

impl Reader<'_> {
    /// Where a mirror may be.
    pub fn allowed(&mut self) -> Vec<Reach> {
        if self.is_on("reflection-allowed") {
            self.union("reflection-allowed-namespaces")
        } else {
            Vec::new()
        }
    }

    /// Where it creates mirrors by itself.
    pub fn pushed(&mut self) -> Vec<Reach> {
        if !self.is_on("reflection-auto-enabled") {
            return Vec::new();
        } else if !self.is_on("reflection-allowed") {
            let what = "reflection-auto-enabled does nothing without reflection-allowed";
            self.remarks.gap(self.key, what);
            return Vec::new();
        }
        let (allowed, mut both) = (self.allowed(), Vec::new());
        for auto in self.union("reflection-auto-namespaces") {
            for allowed in &allowed {
                both.push(auto.and(allowed, |one, other| self.overlap(one, other)));
            }
        }
        both
    }

    fn overlap(&mut self, one: &Pattern, other: &Pattern) -> Vec<Pattern> {
        let what = format!(
            "no pattern says both {one} and {other}, so only the namespaces that match now are named"
        );
        self.remarks.gap(self.key, what);
        let names = self.namespaces.iter();
        names
            .filter(|name| one.matches(name) && other.matches(name))
            .filter_map(|name| Pattern::name(name).ok())
            .collect()
    }

    fn is_on(&mut self, name: &str) -> bool {
        let value = self.source.setting(Tool::Reflector, name);
        let value = value.unwrap_or("false").trim().to_lowercase();
        if value != "true" && value != "false" {
            let what = format!("{name} is {value:?}, and so not true");
            self.remarks.gap(self.key, what);
        }
        value == "true"
    }

    /// A list of names or its selector: either is enough, and with neither all are in.
    fn union(&mut self, list: &str) -> Vec<Reach> {
        let (source, selector) = (self.source, format!("{list}-selector"));
        let [entries, labels] = [list, &selector].map(|name| {
            let value = source.setting(Tool::Reflector, name);
            value.filter(|value| !value.is_empty())
        });
        if entries.is_none() && labels.is_none() {
            return vec![Reach::default()];
        }
        let (mut names, mut union) = (Vec::new(), Vec::new());
        let entries = entries.unwrap_or_default().split(',').map(str::trim);
        for entry in entries.filter(|entry| !entry.is_empty()) {
            match self.entry(entry) {
                Ok((patterns, except)) if except.is_empty() => names.extend(patterns),
                Ok((patterns, except)) => union.push(Reach {
                    except,
                    ..Reach::named(patterns)
                }),
                Err(cause) => self
                    .remarks
                    .gap(self.key, format_args!("{entry:?} in {list}: {cause}")),
            }
        }
        union.insert(0, Reach::named(names));
        match labels.map(requirements) {
            Some(Ok(selector)) => union.push(Reach::selected(selector)),
            Some(Err(cause)) => self
                .remarks
                .gap(self.key, format_args!("{selector}: {cause}")),
            None => {}
        }
        union
    }

    /// The names that an entry gives, and the exceptions from them.
    fn entry(&self, entry: &str) -> Result<(Vec<Pattern>, Vec<Pattern>), String> {
        if let Some((except, rest)) = negation(entry) {
            return Ok((vec![Pattern::new(rest)?], vec![Pattern::new(&except)?]));
        }
        let pattern = Pattern::new(entry)?;
        // The tool wants the first match to be the whole name, so `dev|dev-2` misses `dev-2`.
        let first = Regex::new(entry).map_err(|error| error.to_string())?;
        let is_hit = |name: &str| first.find(name).is_some_and(|hit| hit.len() == name.len());
        let parts: Result<Vec<_>, _> = alternatives(entry).into_iter().map(Pattern::new).collect();
        let is_plain = |parts: &Vec<Pattern>| parts.iter().all(|part| part.literal().is_some());
        if let Some(mut names) = parts.ok().filter(is_plain) {
            names.retain(|name| name.literal().is_some_and(is_hit));
            return Ok((names, Vec::new()));
        }
        let missed = (self.namespaces.iter()).filter(|name| pattern.matches(name) && !is_hit(name));
        let except: Result<_, _> = missed.map(|name| Pattern::name(name)).collect();
        Ok((vec![pattern], except?))
    }
}

/// Reads the two usual ways to say "all but" with a look-ahead, `^(?!X)REST` and `^((?!X).)*$`, as
/// what is excepted and from what.
fn negation(entry: &str) -> Option<(String, &str)> {
    let entry = entry.strip_prefix('^').unwrap_or(entry);
    let unanchored = entry.strip_suffix('$').unwrap_or(entry);
    let repeated = unanchored.strip_suffix(".)*").and_then(|group| {
        let group = group.strip_prefix("(?:").or(group.strip_prefix('('))?;
        look_ahead(group).filter(|(_, rest)| rest.is_empty())
    });
    let grouped = |text: &str| match alternatives(text).len() {
        1 => text.to_owned(),
        _ => format!("(?:{text})"),
    };
    if let Some((avoided, _)) = repeated {
        return Some((format!(".*{}.*", grouped(avoided)), ".*"));
    }
    let (avoided, rest) = look_ahead(entry).filter(|(_, rest)| alternatives(rest).len() == 1)?;
    let avoided = grouped(avoided);
    let is_closed = avoided.ends_with('$') || avoided.ends_with(".*");
    Some((avoided + if is_closed { "" } else { ".*" }, rest))
}

/// What a leading `(?!…)` holds, and what follows it.
fn look_ahead(expression: &str) -> Option<(&str, &str)> {
    expression.strip_prefix("(?!")?;
    let (end, _) = outermost(expression).find(|(_, c)| *c == ')')?;
    Some((&expression[3..end], &expression[end + 1..]))
}
