//! Regular expressions. The pattern is always the first argument.

use std::rc::Rc;

use regex::Captures;

use super::call::Call;
use super::convert;
use super::definition::{Definition, lenient};
use crate::template::error::Result;
use crate::template::heap::Buffer;
use crate::template::pattern::Pattern;
use crate::template::value::{Element, Value};

pub const FUNCTIONS: &[Definition] = &[
    lenient("regexMatch mustRegexMatch", 2..=2, |c| {
        let (text, pattern) = (c.text(1)?, pattern(c, Value::Bool(false))?);
        pattern.count_search(text, c.heap)?;
        Ok(Value::Bool(pattern.regex.is_match(text)))
    })
    .taking_missing(),
    lenient("regexFind mustRegexFind", 2..=2, |c| {
        Ok(Value::Text(
            whole_matches(c, 1, Value::Text(""))?.first().unwrap_or(&""),
        ))
    }),
    lenient("regexFindAll mustRegexFindAll", 3..=3, |c| {
        convert::string_list(c, whole_matches(c, most(c, 2)?, c.new_strings([])?)?)
    }),
    lenient("regexSplit mustRegexSplit", 3..=3, split),
    lenient("regexReplaceAll mustRegexReplaceAll", 3..=3, |c| {
        replace(c, expand)
    }),
    lenient(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        3..=3,
        |c| replace(c, |replacement, _, out| out.push(replacement)),
    ),
    lenient("regexFindGroups", 2..=2, |c| {
        first_match(c, c.new_strings([])?, groups)
    }),
    lenient("regexFindNamed", 2..=2, |c| {
        first_match(c, c.heap.dict(Element::String, [])?, named_groups)
    }),
    lenient("regexFindAllGroups", 3..=3, |c| {
        all_matches(c, Element::StringList, groups)
    }),
    lenient("regexFindAllNamed", 3..=3, |c| {
        all_matches(c, Element::StringDict, named_groups)
    }),
    lenient("regexQuoteMeta", 1..=1, |c| {
        let escaped = |letter| {
            r"\.+*?()|[]{}^$"
                .contains(letter)
                .then_some('\\')
                .into_iter()
                .chain([letter])
        };
        c.heap
            .string(c.text(0)?.chars().flat_map(escaped).collect::<String>())
    }),
];

type Describe<'a> = fn(&Call<'_, 'a>, &Pattern, &Captures<'a>) -> Result<Value<'a>>;

fn pattern<'a>(c: &Call<'_, 'a>, instead: Value<'a>) -> Result<Rc<Pattern>> {
    c.heap
        .pattern(c.text(0)?)?
        .ok_or_else(|| c.refuse(instead, "invalid regular expression"))
}

/// A negative count means all.
fn most(c: &Call, index: usize) -> Result<usize> {
    Ok(c.int(index)?.try_into().unwrap_or(usize::MAX))
}

fn whole_matches<'a>(c: &Call<'_, 'a>, most: usize, instead: Value<'a>) -> Result<Vec<&'a str>> {
    let mut matches = Vec::new();
    pattern(c, instead)?.each(c.text(1)?, most, c.heap, |found| {
        matches.push(found.get_match().as_str());
        Ok(())
    })?;
    Ok(matches)
}

fn first_match<'a>(c: &Call<'_, 'a>, none: Value<'a>, describe: Describe<'a>) -> Result<Value<'a>> {
    let (text, pattern) = (c.text(1)?, pattern(c, none)?);
    pattern.count_search(text, c.heap)?;
    pattern
        .regex
        .captures(text)
        .map_or(Ok(none), |found| describe(c, &pattern, &found))
}

fn all_matches<'a>(
    c: &Call<'_, 'a>,
    element: Element,
    describe: Describe<'a>,
) -> Result<Value<'a>> {
    let pattern = pattern(c, c.heap.list(element, [])?)?;
    let mut matches = Vec::new();
    pattern.each(c.text(2)?, most(c, 1)?, c.heap, |found| {
        describe(c, &pattern, &found).map(|described| matches.push(described))
    })?;
    c.heap.list(element, matches)
}

fn groups<'a>(c: &Call<'_, 'a>, _: &Pattern, found: &Captures<'a>) -> Result<Value<'a>> {
    c.new_strings(
        found
            .iter()
            .map(|group| group.map_or("", |group| group.as_str())),
    )
}

fn named_groups<'a>(
    c: &Call<'_, 'a>,
    pattern: &Pattern,
    found: &Captures<'a>,
) -> Result<Value<'a>> {
    let entry = |name| {
        Ok((
            c.heap.text(name)?,
            Value::Text(found.name(name).map_or("", |group| group.as_str())),
        ))
    };
    let entries = pattern.regex.capture_names().flatten().map(entry);
    c.heap
        .dict(Element::String, entries.collect::<Result<Vec<_>>>()?)
}

/// An empty match at either end of the text splits nothing off.
fn split<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let (text, most) = (c.text(1)?, most(c, 2)?);
    let mut parts = Vec::new();
    let mut start = 0;
    pattern(c, c.new_strings([])?)?.each(text, most, c.heap, |found| {
        let found = found.get_match();
        if parts.len() + 1 < most && found.end() > 0 && found.start() < text.len() {
            parts.push(&text[start..found.start()]);
            start = found.end();
        }
        Ok(())
    })?;
    parts.extend((most > 0).then(|| &text[start..]));
    convert::string_list(c, parts)
}

fn replace<'a>(
    c: &Call<'_, 'a>,
    write: fn(&str, &Captures, &mut Buffer) -> Result<()>,
) -> Result<Value<'a>> {
    let (text, replacement) = (c.text(1)?, c.text(2)?);
    let references = replacement.matches('$').count();
    let mut out = Buffer::default();
    let mut start = 0;
    pattern(c, Value::Text(""))?.each(text, usize::MAX, c.heap, |found| {
        c.heap.work(references)?;
        out.push(&text[start..found.get_match().start()])?;
        start = found.get_match().end();
        write(replacement, &found, &mut out)
    })?;
    out.push(&text[start..])?;
    c.heap.string(out)
}

/// Fills in `$1`, `$name`, `${name}` and `$$`. The crate's own expansion has no size limit.
fn expand(mut replacement: &str, found: &Captures, out: &mut Buffer) -> Result<()> {
    while let Some((literal, rest)) = replacement.split_once('$') {
        out.push(literal)?;
        let (inner, close) = rest
            .strip_prefix('{')
            .map_or((rest, ""), |inner| (inner, "}"));
        let after = inner.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let name = &inner[..inner.len() - after.len()];
        if let Some(after) = after.strip_prefix(close).filter(|_| !name.is_empty()) {
            let group = name
                .parse()
                .map_or_else(|_| found.name(name), |index| found.get(index));
            out.push(group.map_or("", |group| group.as_str()))?;
            replacement = after;
        } else {
            out.push("$")?;
            replacement = rest.strip_prefix('$').unwrap_or(rest);
        }
    }
    out.push(replacement)
}
