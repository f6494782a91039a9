//! Writes base64, base32, JSON and YAML.

use data_encoding::{BASE32, BASE64};
use serde_json::Value as Json;

use super::call::Call;
use super::definition::{Definition, lenient};
use super::json::{Target, tree};
use crate::template::error::Result;
use crate::template::heap::Buffer;
use crate::template::limits::{Limit, STRING_BYTES};
use crate::template::value::Value;
use crate::yaml;

pub const FUNCTIONS: &[Definition] = &[
    lenient("base64Encode b64enc", 1..=1, |c| {
        c.heap.string(BASE64.encode(c.bytes(0)?))
    }),
    lenient("base32Encode b32enc", 1..=1, |c| {
        c.heap.string(BASE32.encode(c.bytes(0)?))
    }),
    lenient("toJSON toJson mustToJson", 1..=1, |c| {
        json(c, Style::Compact)
    }),
    lenient("toPrettyJSON toPrettyJson mustToPrettyJson", 1..=1, |c| {
        json(c, Style::Pretty)
    }),
    lenient("toRawJSON toRawJson mustToRawJson", 1..=1, |c| {
        json(c, Style::Raw)
    }),
    lenient("toYAML toYaml mustToYaml", 1..=1, |c| indented_yaml(c, 4)),
    lenient("toIndentYAML", 2..=2, |c| match c.int(0)? {
        ..0 => Ok(Value::Text("")),
        0 => indented_yaml(c, 4),
        step @ 2..=9 => indented_yaml(c, step as usize),
        _ => indented_yaml(c, 2),
    }),
];

fn indented_yaml<'a>(c: &Call<'_, 'a>, step: usize) -> Result<Value<'a>> {
    let tree = tree(c, c.arg(c.last()), Target::Yaml, 0)?;
    let text = yaml::to_indented_string(&tree, step, STRING_BYTES).ok_or(Limit::String)?;
    c.heap.scan(text.len())?;
    c.heap.string(text.strip_suffix('\n').unwrap_or(&text))
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Compact,
    Pretty,
    /// Compact, and with `<`, `>` and `&` left unescaped.
    Raw,
}

fn json<'a>(c: &Call<'_, 'a>, style: Style) -> Result<Value<'a>> {
    let mut writer = JsonWriter {
        out: Buffer::default(),
        style,
    };
    writer.value(&tree(c, c.arg(0), Target::Json, 0)?, 0)?;
    c.heap.string(writer.out)
}

/// Differs from serde_json in floats and escapes, which show in a digest of the text.
struct JsonWriter {
    out: Buffer,
    style: Style,
}

impl JsonWriter {
    fn value(&mut self, value: &Json, depth: usize) -> Result<()> {
        match value {
            Json::String(text) => self.string(text),
            Json::Number(number) if number.is_f64() => {
                self.out.push(&float(number.as_f64().unwrap_or_default()))
            }
            Json::Array(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    self.out.push(if index == 0 { "[" } else { "," })?;
                    self.line_break(depth + 1)?;
                    self.value(item, depth + 1)?;
                }
                self.line_break(depth)?;
                self.out.push("]")
            }
            Json::Object(entries) if !entries.is_empty() => {
                for (index, (key, item)) in entries.iter().enumerate() {
                    self.out.push(if index == 0 { "{" } else { "," })?;
                    self.line_break(depth + 1)?;
                    self.string(key)?;
                    self.out.push(if self.style == Style::Pretty {
                        ": "
                    } else {
                        ":"
                    })?;
                    self.value(item, depth + 1)?;
                }
                self.line_break(depth)?;
                self.out.push("}")
            }
            other => self.out.push(&other.to_string()),
        }
    }

    fn line_break(&mut self, depth: usize) -> Result<()> {
        if self.style == Style::Pretty {
            self.out.push("\n")?;
            self.out.repeat("  ", depth)?;
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> Result<()> {
        let escape_html = self.style != Style::Raw;
        let unsafe_in_html = |c| {
            matches!(c, '\u{2028}' | '\u{2029}') || (escape_html && matches!(c, '<' | '>' | '&'))
        };
        for part in Json::from(text).to_string().split_inclusive(unsafe_in_html) {
            match part.char_indices().next_back() {
                Some((end, last)) if unsafe_in_html(last) => {
                    self.out
                        .push(&format!("{}\\u{:04x}", &part[..end], last as u32))?;
                }
                _ => self.out.push(part)?,
            }
        }
        Ok(())
    }
}

fn float(float: f64) -> String {
    match float.abs() {
        1e21.. => format!("{float:e}").replace('e', "e+"),
        tiny if tiny < 1e-6 && tiny != 0.0 => format!("{float:e}"),
        _ => float.to_string(),
    }
}
