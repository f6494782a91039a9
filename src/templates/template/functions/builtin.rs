//! Go's built-in functions. Capsule replaces `slice`, so that one is among the lists.

use std::cmp::Ordering;

use super::call::{Call, MANY};
use super::definition::{Definition, strict};
use crate::template::error::{Fault, Kind, Result};
use crate::template::format;
use crate::template::heap::Buffer;
use crate::template::value::{Unsigned, Value};

pub const FUNCTIONS: &[Definition] = &[
    // The evaluator has stopped at the argument that decides.
    strict("and or", 1..=MANY, |c| Ok(c.arg(c.last()))).taking_missing(),
    strict("not", 1..=1, |c| Ok(Value::Bool(!c.arg(0).is_true()))).taking_missing(),
    strict("eq", 2..=MANY, |c| equals_any(c).map(Value::Bool)).taking_missing(),
    strict("ne", 2..=2, |c| Ok(Value::Bool(!equals_any(c)?))).taking_missing(),
    strict("lt", 2..=2, |c| {
        Ok(Value::Bool(order(c)?.is_some_and(Ordering::is_lt)))
    }),
    strict("le", 2..=2, |c| {
        Ok(Value::Bool(order(c)?.is_some_and(Ordering::is_le)))
    }),
    strict("gt", 2..=2, |c| {
        Ok(Value::Bool(order(c)?.is_none_or(Ordering::is_gt)))
    }),
    strict("ge", 2..=2, |c| {
        Ok(Value::Bool(order(c)?.is_none_or(Ordering::is_ge)))
    }),
    strict("len", 1..=1, length),
    strict("index", 1..=MANY, |c| match c.arg(0) {
        Value::Missing | Value::Nil => Err(Fault::new(
            Kind::Call,
            "cannot index a missing or null value",
        )),
        subject => (1..c.args.len()).try_fold(subject, |of, n| index(c, of, n)),
    }),
    strict("call", 1..=MANY, |c| Err(c.mismatch(0, "a function"))),
    strict("print", 0..=MANY, |c| c.heap.string(print(c, c.args)?)),
    strict("printf", 1..=MANY, |c| {
        c.heap
            .string(format::printf(c.text(0)?, &c.args[1..], c.heap)?)
    }),
    strict("println", 0..=MANY, print_line),
    strict("html", 0..=MANY, |c| escape(c, gotmpl::html_escape)),
    strict("js", 0..=MANY, |c| escape(c, gotmpl::js_escape)),
    strict("urlquery", 0..=MANY, |c| escape(c, gotmpl::url_encode)),
];

fn equals_any(c: &Call) -> Result<bool> {
    for other in 1..c.args.len() {
        let equal = match (c.arg(0), c.arg(other)) {
            (Value::List(list), nil) | (nil, Value::List(list)) if nil.is_nil() => list.is_nil,
            (a, b) if a.is_nil() || b.is_nil() => a.is_nil() && b.is_nil(),
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Time(a), Value::Time(b)) => a == b,
            _ => compare(c, other)? == Some(Ordering::Equal),
        };
        if equal {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(c: &Call) -> Result<Option<Ordering>> {
    compare(c, 1)
}

/// Compares the first argument with another. `None` if one is NaN.
fn compare(c: &Call, other: usize) -> Result<Option<Ordering>> {
    let (a, b) = (c.arg(0), c.arg(other));
    if let (Value::Float(a), Value::Float(b)) = (a, b) {
        Ok(a.partial_cmp(&b))
    } else if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) {
        Ok(Some(a.cmp(&b)))
    } else if let (Some(a), Some(b)) = (a.as_bytes(), b.as_bytes()) {
        c.heap.scan(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
    } else {
        let detail = format!("cannot compare {} with {}", a.type_name(), b.type_name());
        Err(Fault::new(Kind::Arguments, detail))
    }
}

fn length<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let length = match c.arg(0) {
        Value::List(list) => list.items.len(),
        Value::Dict(dict) => dict.len(),
        other => other
            .as_bytes()
            .ok_or_else(|| c.mismatch(0, "a string, list or dict"))?
            .len(),
    };
    Ok(Value::Int(length as i64))
}

fn index<'a>(c: &Call<'_, 'a>, subject: Value<'a>, argument: usize) -> Result<Value<'a>> {
    let position = |length: usize| {
        let position = c
            .arg(argument)
            .as_integer()
            .ok_or_else(|| c.mismatch(argument, "int"))?;
        let position = usize::try_from(position)
            .ok()
            .filter(|&position| position < length);
        position.ok_or_else(|| Fault::new(Kind::Call, "index out of range"))
    };
    match (subject, subject.as_bytes()) {
        (Value::Dict(dict), _) => Ok(dict
            .get(c.text(argument)?)
            .unwrap_or_else(|| c.absent(dict.zero()))),
        (Value::List(list), _) => Ok(list.items[position(list.items.len())?]),
        (_, Some(bytes)) => Ok(Value::Unsigned(
            bytes[position(bytes.len())?].into(),
            &Unsigned("uint8"),
        )),
        _ => Err(Fault::new(
            Kind::Call,
            format!("cannot index {}", subject.type_name()),
        )),
    }
}

/// Puts a space between two values if neither is a string.
fn print<'a>(c: &Call<'_, 'a>, values: &[Value<'a>]) -> Result<Buffer> {
    let mut out = Buffer::default();
    let mut after_string = true;
    for value in values {
        let is_string = value.as_bytes().is_some();
        out.push(if is_string || after_string { "" } else { " " })?;
        format::write(&mut out, *value, c.heap)?;
        after_string = is_string;
    }
    Ok(out)
}

fn print_line<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let mut out = Buffer::default();
    for (index, value) in c.args.iter().enumerate() {
        out.push(if index > 0 { " " } else { "" })?;
        format::write(&mut out, *value, c.heap)?;
    }
    out.push("\n")?;
    c.heap.string(out)
}

fn escape<'a>(c: &Call<'_, 'a>, escaper: fn(&str) -> String) -> Result<Value<'a>> {
    let printable = |value: &Value<'a>| {
        if value.is_nil() {
            Value::Text("<no value>")
        } else {
            *value
        }
    };
    let text = print(c, &c.args.iter().map(printable).collect::<Vec<_>>())?.finish();
    c.heap.scan(text.len())?;
    c.heap.string(escaper(&text))
}
