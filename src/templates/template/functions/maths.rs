//! Arithmetic. It is done in floats, and the result takes the type of the first argument.

use super::call::{Call, MANY};
use super::convert::{self, truncate};
use super::definition::{Definition, lenient};
use crate::template::error::{Kind, Result};
use crate::template::value::Value;

const NOT_A_NUMBER: &str = "an argument is not a number";

pub const FUNCTIONS: &[Definition] = &[
    lenient("add addf", 0..=MANY, |c| fold(c, 0.0, |a, b| a + b)),
    lenient("sub subf", 0..=MANY, |c| fold(c, 0.0, |a, b| a - b)),
    lenient("mulf", 0..=MANY, |c| fold(c, 1.0, |a, b| a * b)),
    lenient("mul", 0..=MANY, |c| whole(c, fold(c, 1.0, |a, b| a * b))),
    lenient("divf", 0..=MANY, divide),
    lenient("div", 0..=MANY, |c| whole(c, divide(c))),
    lenient("mod", 2..=2, |c| fold(c, 0.0, |a, b| a % b)),
    lenient("add1 add1f", 1..=1, |c| match c.arg(0) {
        Value::Text(_) => Ok(Value::Float(0.0)),
        _ => like_first(c, float(c, 0)? + 1.0),
    }),
    lenient("max biggest", 1..=MANY, |c| extreme_integer(c, i64::max)),
    lenient("min", 1..=MANY, |c| extreme_integer(c, i64::min)),
    lenient("maxf", 1..=MANY, |c| {
        reduce(c, float(c, 0)?, f64::max).map(Value::Float)
    }),
    lenient("minf", 1..=MANY, |c| {
        reduce(c, float(c, 0)?, f64::min).map(Value::Float)
    }),
    lenient("floor", 1..=1, |c| Ok(Value::Float(float(c, 0)?.floor()))),
    lenient("ceil", 1..=1, |c| Ok(Value::Float(float(c, 0)?.ceil()))),
    lenient("round", 2..=MANY, round),
];

fn float(c: &Call, index: usize) -> Result<f64> {
    convert::float(c, index)?.ok_or_else(|| c.refuse(Value::Float(0.0), NOT_A_NUMBER))
}

fn reduce(c: &Call, first: f64, operation: fn(f64, f64) -> f64) -> Result<f64> {
    (1..c.args.len()).try_fold(first, |total, index| Ok(operation(total, float(c, index)?)))
}

fn fold<'a>(c: &Call<'_, 'a>, empty: f64, operation: fn(f64, f64) -> f64) -> Result<Value<'a>> {
    if c.args.is_empty() {
        return Ok(Value::Float(empty));
    }
    like_first(c, reduce(c, float(c, 0)?, operation)?)
}

fn like_first<'a>(c: &Call<'_, 'a>, result: f64) -> Result<Value<'a>> {
    Ok(match c.arg(0) {
        Value::Int(_) => Value::Int(truncate(result)),
        Value::Int64(_) => Value::Int64(truncate(result)),
        Value::Duration(_) => Value::Duration(truncate(result)),
        Value::Unsigned(_, kind) => Value::Unsigned(result as i128 as u64, kind),
        Value::Float(_) => Value::Float(result),
        _ => return Err(c.mismatch(0, "a number")),
    })
}

fn divide<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    reduce(c, convert::float(c, 0)?.unwrap_or(0.0), |a, b| a / b).map(Value::Float)
}

fn whole<'a>(c: &Call<'_, 'a>, result: Result<Value<'a>>) -> Result<Value<'a>> {
    match result {
        Ok(Value::Float(float)) => Ok(Value::Int64(truncate(float))),
        Ok(other) => Ok(Value::Int64(other.as_integer().unwrap_or(0) as i64)),
        Err(fault) if fault.kind() == Kind::Call => Err(c.refuse(Value::Int64(0), NOT_A_NUMBER)),
        Err(fault) => Err(fault),
    }
}

fn extreme_integer<'a>(c: &Call<'_, 'a>, pick: fn(i64, i64) -> i64) -> Result<Value<'a>> {
    let integer =
        |index| convert::integer(c, index)?.ok_or_else(|| c.refuse(Value::Int64(0), NOT_A_NUMBER));
    (1..c.args.len())
        .try_fold(integer(0)?, |best, index| Ok(pick(best, integer(index)?)))
        .map(Value::Int64)
}

fn round<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let threshold = match c.args.get(2) {
        None => 0.5,
        Some(Value::Float(threshold)) => *threshold,
        Some(_) => return Err(c.mismatch(2, "float64")),
    };
    let scale = 10_f64.powf(c.int(1)? as f64);
    let scaled = float(c, 0)? * scale;
    Ok(Value::Float(
        if scaled.fract() >= threshold {
            scaled.ceil()
        } else {
            scaled.floor()
        } / scale,
    ))
}
