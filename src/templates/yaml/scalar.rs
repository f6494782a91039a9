//! What a scalar means.

use data_encoding::BASE64;
use serde_json::{Number, Value};

use super::error::Cause;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Kubernetes,
    Modern,
}

/// The meaning of an unquoted scalar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Plain {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text,
}

impl Plain {
    pub(super) fn of(text: &str, dialect: Dialect) -> Self {
        let legacy = dialect == Dialect::Kubernetes;
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "true" | "True" | "TRUE" => Self::Bool(true),
            "false" | "False" | "FALSE" => Self::Bool(false),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if legacy => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if legacy => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
                Self::number(&text.replace('_', ""))
            }
            _ => Self::Text,
        }
    }

    fn number(text: &str) -> Self {
        let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
        if let Some(integer) = integer_literal(text).filter(|n| range.contains(n)) {
            return Self::Integer(integer);
        }
        match text.parse::<f64>() {
            Ok(float) if float.is_finite() => Self::Float(float),
            _ => Self::Text,
        }
    }
}

/// Reads a signed integer with Go's base prefixes: `0x`, `0o`, `0b`, or `0` for octal.
pub fn integer_literal(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}

/// A finite float as Go prints it by default: the shortest digits, with an exponent from 1e+06.
pub fn float_text(float: f64) -> String {
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => float.to_string(),
    }
}

/// Kubernetes passes every value through JSON text, where `1.0` is written `1`.
pub(super) fn kubernetes_float(float: f64) -> Option<Number> {
    let whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    if whole {
        Some((float as i64).into())
    } else {
        Number::from_f64(float)
    }
}

/// The value of a scalar. `tag` is the name after `!!`, if there is one.
pub(super) fn resolve(
    text: &str,
    unquoted: bool,
    tag: Option<&str>,
    dialect: Dialect,
) -> Result<Value, Cause> {
    let meaning = match tag {
        None if unquoted => Plain::of(text, dialect),
        Some("binary") => return decode_binary(text),
        Some(tag @ ("null" | "bool" | "int" | "float")) => match (tag, Plain::of(text, dialect)) {
            ("float", Plain::Integer(integer)) => Plain::Float(integer as f64),
            ("null", fitting @ Plain::Null)
            | ("bool", fitting @ Plain::Bool(_))
            | ("int", fitting @ Plain::Integer(_))
            | ("float", fitting @ Plain::Float(_)) => fitting,
            _ => return Err(Cause::BadTag),
        },
        _ => Plain::Text,
    };
    let number = match meaning {
        Plain::Null => return Ok(Value::Null),
        Plain::Bool(flag) => return Ok(flag.into()),
        Plain::Text => return Ok(text.into()),
        Plain::Integer(integer) => Number::from_i128(integer),
        Plain::Float(float) if dialect == Dialect::Kubernetes => kubernetes_float(float),
        Plain::Float(float) => Number::from_f64(float),
    };
    number.map(Value::Number).ok_or(Cause::NotFinite)
}

fn decode_binary(text: &str) -> Result<Value, Cause> {
    let bytes = BASE64
        .decode(text.replace(['\n', '\r'], "").as_bytes())
        .map_err(|_| Cause::BadTag)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
