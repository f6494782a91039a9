//! The numeric verbs. Each function gives `None` for a verb that does not apply.

use super::quote;
use super::spec::Spec;
use crate::yaml::float_text;

/// No float has more decimal places, and Rust's formatter panics on a large precision.
const MOST_PLACES: usize = 1100;

pub(super) fn integer(integer: i128, spec: &Spec) -> Option<String> {
    let magnitude = integer.unsigned_abs();
    let character = u32::try_from(integer)
        .ok()
        .and_then(char::from_u32)
        .unwrap_or('\u{fffd}');
    let (prefix, digits) = match spec.verb {
        'd' | 'v' => ("", magnitude.to_string()),
        'b' => ("0b", format!("{magnitude:b}")),
        'o' => ("0", format!("{magnitude:o}")),
        'O' => ("0o", format!("{magnitude:o}")),
        'x' => ("0x", format!("{magnitude:x}")),
        'X' => ("0X", format!("{magnitude:X}")),
        'c' => return Some(character.into()),
        'q' => {
            return Some(quote::between(
                '\'',
                character.to_string().as_bytes(),
                spec.plus,
            ));
        }
        'U' => return Some(format!("U+{:04X}", integer as u64)),
        _ => return None,
    };
    let prefix = if spec.sharp || spec.verb == 'O' {
        prefix
    } else {
        ""
    };
    let has_octal_zero =
        magnitude == 0 || spec.precision.is_some_and(|places| places > digits.len());
    let prefix = if spec.verb == 'o' && has_octal_zero {
        ""
    } else {
        prefix
    };
    let sign = sign(integer < 0, spec);
    let Some(precision) = spec.precision else {
        return Some(format!("{sign}{prefix}{}", fill(&digits, sign, spec)));
    };
    // With a precision the zero flag does not count, so the width is filled here.
    let text = match (magnitude, precision) {
        (0, 0) => String::new(),
        _ => format!("{sign}{prefix}{}", zero_padded(&digits, precision)),
    };
    let gap = if spec.zero {
        spec.width.saturating_sub(text.len())
    } else {
        0
    };
    Some(" ".repeat(gap) + &text)
}

pub(super) fn float(float: f64, spec: &Spec) -> Option<String> {
    let magnitude = float.abs();
    let precision = spec.precision.map(|places| places.min(MOST_PLACES));
    let digits = match (spec.verb, precision) {
        (verb, _) if !"vgGeEfF".contains(verb) => return None,
        _ if float.is_nan() => return Some("NaN".into()),
        _ if float.is_infinite() => return Some(if float < 0.0 { "-Inf" } else { "+Inf" }.into()),
        ('f' | 'F', places) => format!("{magnitude:.*}", places.unwrap_or(6)),
        ('e' | 'E', places) => {
            let (digits, exponent) = scientific(magnitude, places.unwrap_or(6))?;
            format!("{digits}e{exponent:+03}")
        }
        (_, None) => float_text(magnitude),
        (_, Some(significant)) => general(magnitude, significant.max(1))?,
    };
    let digits = if spec.verb.is_uppercase() {
        digits.to_uppercase()
    } else {
        digits
    };
    let sign = sign(float.is_sign_negative(), spec);
    Some(format!("{sign}{}", fill(&digits, sign, spec)))
}

fn scientific(magnitude: f64, places: usize) -> Option<(String, i32)> {
    let text = format!("{magnitude:.places$e}");
    let (digits, exponent) = text.split_once('e')?;
    Some((digits.into(), exponent.parse().ok()?))
}

fn general(magnitude: f64, significant: usize) -> Option<String> {
    let trimmed = |digits: String| match digits.contains('.') {
        true => digits
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
        false => digits,
    };
    let (digits, exponent) = scientific(magnitude, significant - 1)?;
    Some(match usize::try_from(significant as i32 - 1 - exponent) {
        Ok(places) if exponent >= -4 => trimmed(format!("{magnitude:.places$}")),
        _ => format!("{}e{exponent:+03}", trimmed(digits)),
    })
}

pub(super) fn hex_bytes(bytes: &[u8], spec: &Spec) -> String {
    let mut text = String::new();
    for (index, byte) in bytes.iter().enumerate() {
        if spec.space && index > 0 {
            text.push(' ');
        }
        if spec.sharp && (spec.space || index == 0) {
            text.push_str("0x");
        }
        text.extend(
            [byte >> 4, byte & 15]
                .into_iter()
                .filter_map(|d| char::from_digit(d.into(), 16)),
        );
    }
    if spec.verb == 'X' {
        text.to_ascii_uppercase()
    } else {
        text
    }
}

fn sign(negative: bool, spec: &Spec) -> &'static str {
    match (negative, spec.plus, spec.space) {
        (true, ..) => "-",
        (_, true, _) => "+",
        (_, _, true) => " ",
        _ => "",
    }
}

/// Zeros go between the sign and the digits.
fn fill(digits: &str, sign: &str, spec: &Spec) -> String {
    zero_padded(
        digits,
        if spec.zero {
            spec.width.saturating_sub(sign.len())
        } else {
            0
        },
    )
}

fn zero_padded(digits: &str, width: usize) -> String {
    "0".repeat(width.saturating_sub(digits.len())) + digits
}
