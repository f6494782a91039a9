//! Defaults, emptiness, types and deep comparison.

use std::mem::discriminant;

use super::call::{Call, MANY};
use super::definition::{Definition, lenient, strict};
use crate::template::error::{Fault, Kind, Result};
use crate::template::format;
use crate::template::heap::Heap;
use crate::template::value::Value;

pub const FUNCTIONS: &[Definition] = &[
    lenient("default", 1..=MANY, |c| {
        Ok(c.arg(usize::from(c.arg(1).is_true())))
    })
    .taking_missing(),
    lenient("empty", 1..=1, |c| Ok(Value::Bool(!c.arg(0).is_true()))).taking_missing(),
    lenient("all", 0..=MANY, |c| {
        Ok(Value::Bool(c.args.iter().all(|value| value.is_true())))
    })
    .taking_missing(),
    lenient("any", 0..=MANY, |c| {
        Ok(Value::Bool(c.args.iter().any(|value| value.is_true())))
    })
    .taking_missing(),
    lenient("coalesce", 0..=MANY, |c| {
        Ok(c.args
            .iter()
            .copied()
            .find(|value| value.is_true())
            .unwrap_or(Value::Nil))
    })
    .taking_missing(),
    lenient("ternary", 3..=3, |c| Ok(c.arg(usize::from(!c.flag(2)?)))).taking_missing(),
    strict("fail", 1..=1, |c| {
        Err(Fault::new(Kind::Stopped, format::text(c.arg(0), c.heap)?))
    }),
    lenient("typeOf", 1..=1, |c| c.heap.string(c.arg(0).type_name())).taking_missing(),
    lenient("typeIs", 2..=2, |c| {
        Ok(Value::Bool(c.text(0)? == c.arg(1).type_name()))
    })
    .taking_missing(),
    lenient("typeIsLike", 2..=2, |c| {
        let (wanted, actual) = (c.text(0)?, c.arg(1).type_name());
        Ok(Value::Bool(
            actual == wanted || actual.strip_prefix('*') == Some(wanted),
        ))
    })
    .taking_missing(),
    lenient("kindOf", 1..=1, |c| {
        Ok(Value::Text(if c.arg(0).is_nil() {
            ""
        } else {
            c.arg(0).kind()
        }))
    })
    .taking_missing(),
    lenient("kindIs", 2..=2, |c| {
        Ok(Value::Bool(
            c.text(0)? == c.arg(1).kind() && !c.arg(1).is_nil(),
        ))
    })
    .taking_missing(),
    // It asks about Go structs, and no value here has a struct's public fields.
    lenient("hasField", 2..=2, |c| c.text(0).map(|_| Value::Bool(false))).taking_missing(),
    lenient("deepEqual", 2..=2, |c| {
        equal(c.arg(0), c.arg(1), c.heap, 0).map(Value::Bool)
    })
    .taking_missing(),
    lenient("deepCopy mustDeepCopy", 1..=1, |c| match c.arg(0) {
        Value::Missing | Value::Nil => Err(c.refuse(Value::Nil, "cannot copy nil")),
        value => copy(c, value, 0),
    }),
];

/// Equal in type and content: the `int` 1 is not the `int64` 1.
pub fn equal<'a>(a: Value<'a>, b: Value<'a>, heap: &Heap<'a>, depth: usize) -> Result<bool> {
    heap.visit(depth)?;
    let all_equal = |pairs: &mut dyn Iterator<Item = (Value<'a>, Value<'a>)>| {
        let mut verdicts = pairs.map(|(a, b)| equal(a, b, heap, depth + 1));
        verdicts
            .find(|verdict| !matches!(verdict, Ok(true)))
            .unwrap_or(Ok(true))
    };
    Ok(match (a, b) {
        _ if a.is_nil() && b.is_nil() => true,
        _ if discriminant(&a) != discriminant(&b) || a.kind() != b.kind() => false,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a == b,
        (Value::Time(a), Value::Time(b)) => a == b,
        (Value::Version(a), Value::Version(b)) => a == b,
        (Value::List(a), Value::List(b)) => {
            (a.element, a.is_nil, a.items.len()) == (b.element, b.is_nil, b.items.len())
                && all_equal(&mut a.items.iter().copied().zip(b.items.iter().copied()))?
        }
        (Value::Dict(a), Value::Dict(b)) => {
            let flat = |(key, value)| [Value::Text(key), value];
            (a.element, a.len()) == (b.element, b.len()) && {
                let (a, b) = (a.entries(heap)?.into_iter(), b.entries(heap)?.into_iter());
                all_equal(&mut a.flat_map(flat).zip(b.flat_map(flat)))?
            }
        }
        _ => {
            heap.scan(a.as_bytes().map_or(0, <[u8]>::len))?;
            a.as_bytes() == b.as_bytes() && a.as_integer() == b.as_integer()
        }
    })
}

fn copy<'a>(c: &Call<'_, 'a>, value: Value<'a>, depth: usize) -> Result<Value<'a>> {
    c.heap.visit(depth)?;
    match value {
        Value::List(list) if !list.is_nil => {
            let items = list.items.iter().map(|item| copy(c, *item, depth + 1));
            c.heap
                .list(list.element, items.collect::<Result<Vec<_>>>()?)
        }
        Value::Dict(dict) => {
            let mut entries = dict.entries(c.heap)?;
            for (_, item) in &mut entries {
                *item = copy(c, *item, depth + 1)?;
            }
            c.heap.dict(dict.element, entries)
        }
        immutable => Ok(immutable),
    }
}
