//! Strings. Lengths and offsets count bytes, except where a function breaks lines or abbreviates.

use super::call::{Call, MANY};
use super::definition::{Definition, lenient};
use super::{convert, lists};
use crate::template::error::Result;
use crate::template::format;
use crate::template::heap::Buffer;
use crate::template::value::{Element, Value};

pub const FUNCTIONS: &[Definition] = &[
    lenient("hello", 0..=0, |_| Ok(Value::Text("Hello!"))),
    lenient("trim", 1..=1, |c| Ok(Value::Text(c.text(0)?.trim()))),
    lenient("trimAll trimall", 2..=2, |c| {
        let unwanted: std::collections::HashSet<char> = c.text(0)?.chars().collect();
        Ok(Value::Text(
            c.text(1)?.trim_matches(|letter| unwanted.contains(&letter)),
        ))
    }),
    lenient("trimPrefix", 2..=2, |c| {
        let text = c.text(1)?;
        Ok(Value::Text(text.strip_prefix(c.text(0)?).unwrap_or(text)))
    }),
    lenient("trimSuffix", 2..=2, |c| {
        let text = c.text(1)?;
        Ok(Value::Text(text.strip_suffix(c.text(0)?).unwrap_or(text)))
    }),
    lenient("nospace", 1..=1, |c| {
        c.heap.string(c.text(0)?.replace(char::is_whitespace, ""))
    }),
    lenient("contains", 2..=2, |c| {
        Ok(Value::Bool(c.text(1)?.contains(c.text(0)?)))
    })
    .taking_missing(),
    lenient("hasPrefix", 2..=2, |c| {
        Ok(Value::Bool(c.bytes(1)?.starts_with(c.bytes(0)?)))
    })
    .taking_missing(),
    lenient("hasSuffix", 2..=2, |c| {
        Ok(Value::Bool(c.bytes(1)?.ends_with(c.bytes(0)?)))
    })
    .taking_missing(),
    lenient("replace", 3..=3, |c| {
        join(c, c.text(2)?.split(c.text(0)?), c.text(1)?)
    }),
    lenient("repeat", 2..=2, |c| {
        let mut out = Buffer::default();
        out.repeat(c.text(1)?, c.count(0)?)?;
        c.heap.string(out)
    }),
    lenient("join", 2..=2, |c| {
        join(c, convert::strings(c, c.arg(1))?, c.text(0)?)
    }),
    lenient("splitList", 2..=2, |c| {
        c.new_strings(split(c.text(1)?, c.text(0)?, usize::MAX))
    }),
    lenient("split", 2..=2, |c| {
        numbered(c, split(c.text(1)?, c.text(0)?, usize::MAX))
    }),
    lenient("splitn", 3..=3, |c| {
        numbered(
            c,
            split(
                c.text(2)?,
                c.text(0)?,
                c.int(1)?.try_into().unwrap_or(usize::MAX),
            ),
        )
    }),
    lenient("trunc", 2..=2, |c| match c.int(0)? {
        negative @ ..0 => substring(c, negative, i64::MAX),
        length => substring(c, 0, length),
    }),
    lenient("substr", 3..=3, |c| substring(c, c.int(0)?, c.int(1)?)),
    lenient("ellipsis abbrev", 2..=2, |c| abbreviate(c, 0, c.int(0)?)),
    lenient("ellipsisBoth abbrevboth", 3..=3, |c| {
        abbreviate(c, c.count(0)?, c.int(1)?)
    }),
    lenient("initials", 1..=1, |c| {
        let firsts = c
            .text(0)?
            .split(' ')
            .filter_map(|word| word.chars().next())
            .enumerate();
        let letters = firsts.filter(|(index, first)| *index == 0 || first.is_alphabetic());
        c.heap
            .string(letters.map(|(_, first)| first).collect::<String>())
    }),
    lenient("plural", 3..=3, |c| {
        let (one, many) = (c.text(0)?, c.text(1)?);
        Ok(Value::Text(if c.int(2)? == 1 { one } else { many }))
    }),
    lenient("wrap", 2..=2, |c| wrap(c, "\n", false)),
    lenient("wrapWith", 3..=3, |c| {
        wrap(
            c,
            Some(c.text(1)?).filter(|s| !s.is_empty()).unwrap_or("\n"),
            true,
        )
    }),
    lenient("indent", 2..=2, |c| indent(c, "")),
    lenient("nindent", 2..=2, |c| indent(c, "\n")),
    lenient("cat", 0..=MANY, |c| {
        spaced(c, |value| Ok(format::text(value, c.heap)?.into()))
    }),
    lenient("squote", 0..=MANY, |c| {
        spaced(c, |value| Ok(format!("'{}'", format::text(value, c.heap)?)))
    }),
    lenient("quote", 0..=MANY, |c| {
        spaced(c, |value| match value.as_bytes() {
            Some(bytes) => Ok(format::quote(bytes)),
            None => Ok(format::quote(format::text(value, c.heap)?.as_bytes())),
        })
    }),
    lenient("seq", 0..=MANY, sequence),
];

fn join<'a>(
    c: &Call<'_, 'a>,
    parts: impl IntoIterator<Item = impl AsRef<str>>,
    separator: &str,
) -> Result<Value<'a>> {
    let mut out = Buffer::default();
    for (index, part) in parts.into_iter().enumerate() {
        c.heap.work(1)?;
        out.push(if index > 0 { separator } else { "" })?;
        out.push(part.as_ref())?;
    }
    c.heap.string(out)
}

/// An empty separator splits into characters.
fn split<'a>(text: &'a str, separator: &'a str, most: usize) -> impl Iterator<Item = &'a str> {
    let by_character = separator.is_empty();
    text.splitn(most.saturating_add(by_character.into()), separator)
        .filter(move |part| !by_character || !part.is_empty())
}

fn numbered<'a>(c: &Call<'_, 'a>, parts: impl Iterator<Item = &'a str>) -> Result<Value<'a>> {
    let entry = |(index, part)| Ok((c.heap.text(format!("_{index}"))?, Value::Text(part)));
    c.heap.dict(
        Element::String,
        parts.enumerate().map(entry).collect::<Result<Vec<_>>>()?,
    )
}

/// Negative offsets count from the end.
fn substring<'a>(c: &Call<'_, 'a>, start: i64, end: i64) -> Result<Value<'a>> {
    let bytes = c.bytes(c.last())?;
    let length = bytes.len() as i64;
    let offset = |at: i64| if at < 0 { length + at } else { at }.clamp(0, length) as usize;
    Ok(Value::from_bytes(
        bytes.get(offset(start)..offset(end)).unwrap_or_default(),
    ))
}

fn abbreviate<'a>(c: &Call<'_, 'a>, offset: usize, width: i64) -> Result<Value<'a>> {
    let text = c.text(c.last())?;
    let lead = if offset > 0 { "..." } else { "" };
    let room = width.saturating_sub(3 + lead.len() as i64);
    if room < 1 {
        return Ok(Value::Text(text));
    }
    let kept: String = text.chars().skip(offset).take(room as usize).collect();
    match text.chars().count() {
        length if length < offset => Err(c.mismatch(0, "an offset inside the text")),
        length if length == offset || length as i64 <= width => {
            substring(c, offset as i64, i64::MAX)
        }
        _ => c.heap.string(format!("{lead}{kept}...")),
    }
}

fn wrap<'a>(c: &Call<'_, 'a>, line_break: &str, cut_words: bool) -> Result<Value<'a>> {
    let width = c.int(0)?.max(1) as usize;
    let mut out = Buffer::default();
    let mut column = 0;
    for mut word in c.text(c.last())?.split_whitespace() {
        if column > 0 {
            let fits = column + 1 + word.chars().count() <= width;
            out.push(if fits { " " } else { line_break })?;
            column = if fits { column + 1 } else { 0 };
        }
        while cut_words && let Some((end, _)) = word.char_indices().nth(width) {
            out.push(&word[..end])?;
            out.push(line_break)?;
            word = &word[end..];
        }
        out.push(word)?;
        column += word.chars().count();
    }
    c.heap.string(out)
}

fn indent<'a>(c: &Call<'_, 'a>, lead: &str) -> Result<Value<'a>> {
    let spaces = c.count(0)?;
    let mut out = Buffer::default();
    for (index, line) in c.text(1)?.split('\n').enumerate() {
        c.heap.work(1)?;
        out.push(if index > 0 { "\n" } else { lead })?;
        out.repeat(" ", spaces)?;
        out.push(line)?;
    }
    c.heap.string(out)
}

/// Nulls are left out, but a leading one still leaves its space.
fn spaced<'a>(c: &Call<'_, 'a>, show: impl Fn(Value<'a>) -> Result<String>) -> Result<Value<'a>> {
    let mut out = Buffer::default();
    for (index, value) in c
        .args
        .iter()
        .enumerate()
        .filter(|(_, value)| !value.is_nil())
    {
        let text = show(*value)?;
        c.heap.scan(text.len())?;
        out.push(if index > 0 { " " } else { "" })?;
        out.push(&text)?;
    }
    c.heap.string(out)
}

/// `seq END`, `seq START END` or `seq START STEP END`, with the end included.
fn sequence<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let (start, step, end) = match (0..c.args.len())
        .map(|index| c.int(index))
        .collect::<Result<Vec<_>>>()?[..]
    {
        [end] => (1, None, end),
        [start, end] => (start, None, end),
        [start, step, end] => (start, Some(step), end),
        _ => return Ok(Value::Text("")),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = lists::steps(
        start,
        end.saturating_add(direction),
        step.unwrap_or(direction),
    );
    join(c, numbers.map(|number| number.to_string()), " ")
}
