//! Conversions between types. What cannot be converted becomes zero.

use super::call::Call;
use super::definition::{Definition, lenient};
use crate::template::error::Result;
use crate::template::value::{Element, Unsigned, Value};
use crate::template::{duration, format};
use crate::yaml::integer_literal;

pub const FUNCTIONS: &[Definition] = &[
    lenient("toString", 1..=1, |c| match c.arg(0) {
        binary @ Value::Binary(_) => Ok(binary),
        other => format::text(other, c.heap).map(Value::Text),
    }),
    lenient("strSlice toStrings", 1..=1, |c| match c.arg(0) {
        Value::Missing | Value::Nil => c.new_strings([]),
        value => string_list(c, strings(c, value)?),
    }),
    lenient("toInt int atoi", 1..=1, |c| {
        Ok(Value::Int(integer(c, 0)?.unwrap_or(0)))
    }),
    lenient("toInt64 int64", 1..=1, |c| {
        Ok(Value::Int64(integer(c, 0)?.unwrap_or(0)))
    }),
    lenient("toUint", 1..=1, |c| {
        Ok(Value::Unsigned(unsigned(c)?, &Unsigned("uint")))
    }),
    lenient("toUint64", 1..=1, |c| {
        Ok(Value::Unsigned(unsigned(c)?, &Unsigned("uint64")))
    }),
    lenient("toFloat64 float64", 1..=1, |c| {
        Ok(Value::Float(float(c, 0)?.unwrap_or(0.0)))
    }),
    lenient("toOctal toDecimal", 1..=1, |c| {
        let digits = format::text(c.arg(0), c.heap)?;
        c.heap.scan(digits.len())?;
        Ok(Value::Int64(i64::from_str_radix(digits, 8).unwrap_or(0)))
    }),
    lenient("toBool", 1..=1, |c| {
        Ok(Value::Bool(match c.arg(0) {
            Value::Text(text) => matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE"),
            _ => float(c, 0)?.is_some_and(|number| number != 0.0),
        }))
    }),
    lenient("toDuration", 1..=1, |c| {
        let nanoseconds = match c.arg(0) {
            Value::Text(_) => {
                let text = c.text(0)?;
                duration::parse(text).or_else(|| text.parse().ok())
            }
            Value::Bool(_) => None,
            _ => integer(c, 0)?,
        };
        Ok(Value::Duration(nanoseconds.unwrap_or(0)))
    }),
];

/// As Go converts on amd64, where what does not fit becomes the smallest integer.
pub fn truncate(float: f64) -> i64 {
    if float.abs() < i64::MAX as f64 {
        float as i64
    } else {
        i64::MIN
    }
}

fn wide_integer(c: &Call, index: usize) -> Result<Option<i128>> {
    Ok(match c.arg(index) {
        Value::Missing | Value::Nil | Value::Text("") => Some(0),
        Value::Bool(flag) => Some(flag.into()),
        Value::Float(float) => Some(truncate(float).into()),
        Value::Text(_) => {
            let text = c.text(index)?;
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let decimal = fraction.bytes().all(|byte| byte.is_ascii_digit());
            integer_literal(&whole.replace('_', "")).filter(|_| decimal)
        }
        other => other.as_integer(),
    })
}

pub fn integer(c: &Call, index: usize) -> Result<Option<i64>> {
    Ok(wide_integer(c, index)?.and_then(|wide| wide.try_into().ok()))
}

fn unsigned(c: &Call) -> Result<u64> {
    Ok(wide_integer(c, 0)?
        .and_then(|wide| wide.try_into().ok())
        .unwrap_or(0))
}

pub fn float(c: &Call, index: usize) -> Result<Option<f64>> {
    Ok(match c.arg(index) {
        Value::Float(float) => Some(float),
        Value::Text(text) if !text.is_empty() => c.text(index)?.parse().ok(),
        _ => wide_integer(c, index)?.map(|wide| wide as f64),
    })
}

/// The items of a list as strings, without the nulls. Any other value is a list of one.
pub fn strings<'a>(c: &Call<'_, 'a>, value: Value<'a>) -> Result<Vec<&'a str>> {
    let items = match &value {
        Value::List(list) => list.items,
        single => std::slice::from_ref(single),
    };
    c.heap.work(items.len())?;
    let string = |item: &Value<'a>| match *item {
        Value::Float(float) => c.heap.text(float.to_string()),
        Value::List(_) | Value::Dict(_) => Ok(""),
        other => format::text(other, c.heap),
    };
    items
        .iter()
        .filter(|item| !item.is_nil())
        .map(string)
        .collect()
}

/// A `[]string` that is nil when it is empty.
pub fn string_list<'a>(c: &Call<'_, 'a>, strings: Vec<&'a str>) -> Result<Value<'a>> {
    if strings.is_empty() {
        Ok(Value::nil_list(Element::String))
    } else {
        c.new_strings(strings)
    }
}
