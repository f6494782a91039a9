//! Lists. A function that takes a list and values accepts the list first or last.

use std::collections::HashSet;

use super::call::{Call, MANY};
use super::convert;
use super::definition::{Definition, lenient};
use super::types::equal;
use crate::template::error::Result;
use crate::template::format;
use crate::template::value::{Element, List, Value};

/// Copying an item is far cheaper than evaluating a node.
const COPIES_PER_STEP: usize = 16;

pub const FUNCTIONS: &[Definition] = &[
    lenient("list tuple", 0..=MANY, |c| {
        c.new_list(c.args.iter().copied())
    }),
    lenient("append push mustAppend", 2..=2, |c| {
        let (list, values) = list_and_values(c)?;
        joined(c, &[list, values])
    }),
    lenient("prepend mustPrepend", 2..=2, |c| {
        let (list, values) = list_and_values(c)?;
        joined(c, &[values, list])
    }),
    lenient("concat", 0..=MANY, |c| {
        joined(
            c,
            &c.args
                .iter()
                .filter_map(|arg| as_items(*arg))
                .collect::<Vec<_>>(),
        )
    }),
    lenient("first mustFirst", 1..=1, |c| {
        Ok(*items_or(c, 0, Value::Nil)?.first().unwrap_or(&Value::Nil))
    }),
    lenient("last mustLast", 1..=1, |c| {
        Ok(*items_or(c, 0, Value::Nil)?.last().unwrap_or(&Value::Nil))
    }),
    lenient("rest mustRest", 1..=1, |c| {
        Ok(remainder(items(c, 0)?.split_first()))
    }),
    lenient("initial mustInitial", 1..=1, |c| {
        Ok(remainder(items(c, 0)?.split_last()))
    }),
    lenient("reverse mustReverse", 1..=1, |c| {
        c.new_list(items(c, 0)?.iter().rev().copied())
    }),
    lenient("compact mustCompact", 1..=1, |c| {
        retain(c, items(c, 0)?, |item| Ok(item.is_true()))
    }),
    lenient("uniq mustUniq", 1..=1, unique),
    lenient("without mustWithout", 2..=MANY, |c| {
        let (list, unwanted) = list_and_values(c)?;
        retain(c, list, |item| Ok(!contains(c, unwanted, item)?))
    }),
    lenient("has mustHas", 2..=2, |c| {
        let list = if c.arg(1).is_nil() {
            &[]
        } else {
            items_or(c, 1, Value::Bool(false))?
        };
        contains(c, list, c.arg(0)).map(Value::Bool)
    })
    .taking_missing(),
    lenient("slice mustSlice", 1..=MANY, slice),
    lenient("chunk mustChunk", 2..=2, |c| {
        let size = Some(c.count(0)?).filter(|&size| size > 0);
        let size = size.ok_or_else(|| c.mismatch(0, "a positive number"))?;
        let chunks = items_or(c, 1, Value::nil_list(Element::AnyList))?.chunks(size);
        c.heap.list(
            Element::AnyList,
            chunks.map(|chunk| Value::List(List::new(Element::Any, chunk))),
        )
    }),
    lenient("flatten", 1..=1, |c| flattened(c, -1)),
    lenient("flattenDepth", 2..=2, |c| flattened(c, c.int(0)?)),
    lenient("sortAlpha", 1..=1, |c| {
        let mut strings = match c.arg(0) {
            Value::List(_) => convert::strings(c, c.arg(0))?,
            single => vec![format::text(single, c.heap)?],
        };
        let passes = strings.len().max(1).ilog2() as usize;
        c.heap
            .scan(strings.iter().map(|string| string.len()).sum::<usize>() * passes)?;
        strings.sort_unstable();
        match c.arg(0) {
            Value::List(list) if list.element == Element::String => c.new_strings(strings),
            _ => convert::string_list(c, strings),
        }
    }),
    lenient("until", 1..=1, |c| {
        let end = c.int(0)?;
        c.heap
            .list(Element::Int, steps(0, end, end.signum()).map(Value::Int))
    }),
    lenient("untilStep", 3..=3, |c| {
        c.heap.list(
            Element::Int,
            steps(c.int(0)?, c.int(1)?, c.int(2)?).map(Value::Int),
        )
    }),
];

/// From `start` towards `end`, which is left out. Empty if the step leads elsewhere.
pub fn steps(start: i64, end: i64, step: i64) -> impl Iterator<Item = i64> {
    std::iter::successors(Some(start), move |number| number.checked_add(step))
        .take_while(move |number| step != 0 && end.cmp(number) == step.cmp(&0))
}

fn as_items(value: Value<'_>) -> Option<&[Value<'_>]> {
    if let Value::List(list) = value {
        Some(list.items)
    } else {
        None
    }
}

fn items_or<'a>(c: &Call<'_, 'a>, index: usize, instead: Value<'a>) -> Result<&'a [Value<'a>]> {
    let refusal = || {
        c.refuse(
            instead,
            format!("{} is not a list", c.arg(index).type_name()),
        )
    };
    as_items(c.arg(index)).ok_or_else(refusal)
}

fn items<'a>(c: &Call<'_, 'a>, index: usize) -> Result<&'a [Value<'a>]> {
    items_or(c, index, Value::nil_list(Element::Any))
}

/// The position of the list among the arguments, and the positions of the others.
fn layout(c: &Call) -> (usize, std::ops::Range<usize>) {
    match c.arg(0) {
        Value::List(_) | Value::Missing | Value::Nil => (0, 1..c.args.len()),
        _ => (c.last(), 0..c.last()),
    }
}

fn list_and_values<'c, 'a>(c: &Call<'c, 'a>) -> Result<(&'a [Value<'a>], &'c [Value<'a>])> {
    let (list, others) = layout(c);
    Ok((items(c, list)?, &c.args[others]))
}

fn joined<'a>(c: &Call<'_, 'a>, parts: &[&[Value<'a>]]) -> Result<Value<'a>> {
    c.heap
        .work(parts.iter().map(|part| part.len()).sum::<usize>() / COPIES_PER_STEP)?;
    c.new_list(parts.iter().copied().flatten().copied())
}

fn remainder<'a>(split: Option<(&Value<'a>, &'a [Value<'a>])>) -> Value<'a> {
    split.map_or(Value::nil_list(Element::Any), |(_, rest)| {
        Value::List(List::new(Element::Any, rest))
    })
}

fn contains<'a>(c: &Call<'_, 'a>, list: &[Value<'a>], wanted: Value<'a>) -> Result<bool> {
    for item in list {
        if equal(*item, wanted, c.heap, 0)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn retain<'a>(
    c: &Call<'_, 'a>,
    list: &[Value<'a>],
    mut keep: impl FnMut(Value<'a>) -> Result<bool>,
) -> Result<Value<'a>> {
    c.heap.work(list.len())?;
    let mut kept = Vec::new();
    for item in list {
        if keep(*item)? {
            kept.push(*item);
        }
    }
    c.new_list(kept)
}

fn unique<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let mut seen = HashSet::new();
    retain(c, items(c, 0)?, |item| {
        if matches!(item, Value::List(_) | Value::Dict(_)) {
            return Err(c.mismatch(0, "a list of scalars"));
        }
        let text = format::text(item, c.heap)?;
        c.heap
            .scan(text.len())
            .map(|()| seen.insert((item.kind(), text)))
    })
}

fn slice<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let (position, bounds) = layout(c);
    let list = match c.arg(position) {
        whole if bounds.is_empty() => return Ok(whole),
        Value::List(list) if list.items.is_empty() => return Ok(Value::Nil),
        Value::List(list) => list,
        _ => return Err(c.mismatch(position, "a list")),
    };
    let bound = |index| -> Result<usize> {
        Ok(convert::integer(c, index)?
            .unwrap_or(0)
            .try_into()
            .unwrap_or(usize::MAX))
    };
    let end = if bounds.len() > 1 {
        bound(bounds.start + 1)?
    } else {
        list.items.len()
    };
    let items = list.items.get(bound(bounds.start)?..end);
    let items = items.ok_or_else(|| c.refuse(Value::Nil, "index out of range"))?;
    Ok(Value::List(List { items, ..list }))
}

/// A negative number of levels means all of them.
fn flattened<'a>(c: &Call<'_, 'a>, levels: i64) -> Result<Value<'a>> {
    let mut flat = Vec::new();
    let mut open = vec![items(c, c.last())?.iter()];
    while let Some(innermost) = open.last_mut() {
        let Some(item) = innermost.next() else {
            open.pop();
            continue;
        };
        c.heap.visit(open.len())?;
        match as_items(*item) {
            Some(inner) if levels < 0 || open.len() as i64 <= levels => open.push(inner.iter()),
            _ if item.is_nil() => return Err(c.mismatch(c.last(), "a list without nulls")),
            _ => flat.push(*item),
        }
    }
    c.new_list(flat)
}
