//! Dicts. A function that takes a dict and keys accepts the dict first or last.

use std::collections::HashSet;

use super::call::{Call, MANY};
use super::definition::{Definition, lenient};
use crate::template::error::Result;
use crate::template::format;
use crate::template::value::{Dict, Value};

pub const FUNCTIONS: &[Definition] = &[
    lenient("dict", 0..=MANY, |c| {
        let entry = |pair: &[_]| {
            Ok((
                format::text(pair[0], c.heap)?,
                *pair.get(1).unwrap_or(&Value::Text("")),
            ))
        };
        c.new_dict(c.args.chunks(2).map(entry).collect::<Result<Vec<_>>>()?)
    }),
    lenient("get", 2..=2, |c| {
        let (dict, key) = subject(c, Value::Text("")).map_err(|fault| c.absent(fault))?;
        Ok(dict
            .get(key_at(c, key)?)
            .unwrap_or_else(|| c.absent(Value::Text(""))))
    })
    .taking_missing(),
    lenient("hasKey", 2..=2, |c| {
        let (dict, key) = subject(c, Value::Bool(false))?;
        Ok(Value::Bool(dict.get(key_at(c, key)?).is_some()))
    })
    .taking_missing(),
    lenient("set", 3..=3, |c| {
        let (dict, key) = subject_or_empty(c)?;
        dict.insert(key_at(c, key)?, c.arg(key + 1), c.heap)?;
        Ok(Value::Dict(dict))
    }),
    lenient("unset", 2..=2, |c| {
        let (dict, key) = subject_or_empty(c)?;
        dict.remove(key_at(c, key)?);
        Ok(Value::Dict(dict))
    }),
    lenient("pick", 2..=MANY, |c| {
        let (dict, keys) = subject_and_keys(c)?;
        c.new_dict(
            keys.into_iter()
                .filter_map(|key| Some((key, dict.get(key)?))),
        )
    }),
    lenient("omit", 2..=MANY, |c| {
        let (dict, keys) = subject_and_keys(c)?;
        c.new_dict(
            dict.entries(c.heap)?
                .into_iter()
                .filter(|(key, _)| !keys.contains(key)),
        )
    }),
    lenient("keys", 0..=MANY, |c| {
        c.new_strings(all_entries(c)?.into_iter().map(|(key, _)| key))
    }),
    lenient("values", 0..=MANY, |c| {
        c.new_list(all_entries(c)?.into_iter().map(|(_, value)| value))
    }),
    lenient("pluck", 1..=MANY, |c| {
        c.text(0)?;
        let found = (1..c.args.len()).map(|index| Ok(c.dict(index)?.get(c.text(0)?)));
        c.new_list(
            found
                .filter_map(Result::transpose)
                .collect::<Result<Vec<_>>>()?,
        )
    }),
    lenient("dig", 3..=MANY, dig).taking_missing(),
    lenient("merge mustMerge", 1..=MANY, |c| merge_all(c, false)),
    lenient("mergeOverwrite mustMergeOverwrite", 1..=MANY, |c| {
        merge_all(c, true)
    }),
];

/// The dict, and the position of the first argument that is not the dict.
fn subject<'a>(c: &Call<'_, 'a>, instead: Value<'a>) -> Result<(&'a Dict<'a>, usize)> {
    match (
        c.arg(0),
        c.arg(0).as_any_dict(),
        c.arg(c.last()).as_any_dict(),
    ) {
        (_, Some(dict), _) => Ok((dict, 1)),
        (Value::Text(_), _, Some(dict)) => Ok((dict, 0)),
        (Value::Text(_), ..) => Err(c.mismatch(c.last(), "a dict")),
        _ => Err(c.refuse(instead, "the first argument is neither a dict nor a key")),
    }
}

/// Unlike other strings, a key that is nil does not count as empty.
fn key_at<'a>(c: &Call<'_, 'a>, index: usize) -> Result<&'a str> {
    if c.arg(index).is_nil() {
        Err(c.mismatch(index, "string"))
    } else {
        c.text(index)
    }
}

fn subject_or_empty<'a>(c: &Call<'_, 'a>) -> Result<(&'a Dict<'a>, usize)> {
    subject(c, Value::Nil).or_else(|_| Err(c.refuse(c.new_dict([])?, "no argument is a dict")))
}

fn subject_and_keys<'a>(c: &Call<'_, 'a>) -> Result<(&'a Dict<'a>, HashSet<&'a str>)> {
    let (dict, first) = subject_or_empty(c)?;
    if c.args.iter().any(|arg| arg.is_nil()) {
        return Err(c.refuse(c.new_dict([])?, "a key is missing or null"));
    }
    Ok((
        dict,
        (first..first + c.last())
            .map(|index| c.text(index))
            .collect::<Result<_>>()?,
    ))
}

fn all_entries<'a>(c: &Call<'_, 'a>) -> Result<Vec<(&'a str, Value<'a>)>> {
    let mut entries = Vec::new();
    for index in 0..c.args.len() {
        entries.extend(c.dict(index)?.entries(c.heap)?);
    }
    Ok(entries)
}

/// `dig KEY... DEFAULT DICT`. A key that the dict lacks is tried as a path, with dots between its keys.
fn dig<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let mut found = c.arg(c.last());
    found
        .as_any_dict()
        .ok_or_else(|| c.mismatch(c.last(), "a dict"))?;
    for index in 0..c.last() - 1 {
        let path = c.text(index)?;
        let is_key = found
            .as_any_dict()
            .is_some_and(|dict| dict.get(path).is_some());
        for key in path.splitn(if is_key { 1 } else { usize::MAX }, '.') {
            c.heap.work(1)?;
            found = found
                .as_any_dict()
                .and_then(|dict| dict.get(key))
                .unwrap_or(Value::Nil);
        }
    }
    Ok(if found.is_nil() {
        c.arg(c.last() - 1)
    } else {
        found
    })
}

fn merge_all<'a>(c: &Call<'_, 'a>, overwrite: bool) -> Result<Value<'a>> {
    let dicts = (0..c.args.len())
        .map(|index| c.dict(index))
        .collect::<Result<Vec<_>>>()?;
    for source in &dicts[1..] {
        merge(c, dicts[0], source, overwrite, 0)?;
    }
    Ok(Value::Dict(dicts[0]))
}

fn merge<'a>(
    c: &Call<'_, 'a>,
    target: &Dict<'a>,
    source: &Dict<'a>,
    overwrite: bool,
    depth: usize,
) -> Result<()> {
    c.heap.visit(depth)?;
    for (key, new) in source.entries(c.heap)? {
        c.heap.scan(key.len())?;
        let replace = match (target.get(key).unwrap_or(Value::Nil), new) {
            (_, Value::Missing | Value::Nil) => overwrite,
            (Value::Missing | Value::Nil, _) => true,
            (Value::Dict(old), Value::Dict(new)) => {
                merge(c, old, new, overwrite, depth + 1)?;
                false
            }

            _ => overwrite,
        };
        if replace {
            target.insert(key, new, c.heap)?;
        }
    }
    Ok(())
}
