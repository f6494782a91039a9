//! Prints one value by one directive.

use super::spec::Spec;
use super::{number, quote};
use crate::template::error::{Fault, Kind, Result};
use crate::template::heap::{Buffer, Heap};
use crate::template::value::{Dict, List, Value};

pub(super) struct Printer<'p, 'a> {
    pub out: &'p mut Buffer,
    pub heap: &'p Heap<'a>,
}

impl<'a> Printer<'_, 'a> {
    pub fn value(&mut self, value: Value<'a>, spec: &Spec, depth: usize) -> Result<()> {
        self.heap.visit(depth)?;
        match value {
            _ if spec.verb == 'T' => self.padded(&value.type_name(), spec),
            Value::List(list) => self.list(list, spec, depth),
            Value::Dict(dict) => self.dict(dict, spec, depth),
            Value::Missing | Value::Nil if depth > 0 && spec.is_go_syntax() => {
                self.out.push("interface {}(nil)")
            }
            Value::Missing | Value::Nil if depth > 0 => self.out.push("<nil>"),
            Value::Text(text) if spec.is_plain() => self.out.push(text),
            _ => self.scalar(value, spec),
        }
    }

    fn list(&mut self, list: List<'a>, spec: &Spec, depth: usize) -> Result<()> {
        let (separator, close) = self.open(Value::List(list), "[", spec)?;
        for (index, item) in list.items.iter().enumerate() {
            self.out.push(if index > 0 { separator } else { "" })?;
            self.value(*item, spec, depth + 1)?;
        }
        self.out.push(close)
    }

    fn dict(&mut self, dict: &'a Dict<'a>, spec: &Spec, depth: usize) -> Result<()> {
        let (separator, close) = self.open(Value::Dict(dict), "map[", spec)?;
        for (index, (key, item)) in dict.entries(self.heap)?.into_iter().enumerate() {
            self.out.push(if index > 0 { separator } else { "" })?;
            self.value(Value::Text(key), spec, depth)?;
            self.out.push(":")?;
            self.value(item, spec, depth + 1)?;
        }
        self.out.push(close)
    }

    /// Starts a collection, and returns its separator and its closing bracket.
    fn open(
        &mut self,
        of: Value,
        bracket: &str,
        spec: &Spec,
    ) -> Result<(&'static str, &'static str)> {
        if spec.is_go_syntax() {
            self.out.push(&(of.type_name() + "{")).map(|()| (", ", "}"))
        } else {
            self.out.push(bracket).map(|()| (" ", "]"))
        }
    }

    fn scalar(&mut self, value: Value<'a>, spec: &Spec) -> Result<()> {
        let own_text = value.own_text().filter(|_| "vsqxX".contains(spec.verb));
        let bytes = own_text.as_deref().map(str::as_bytes).or(value.as_bytes());
        let text = match (value, bytes, value.as_integer()) {
            (_, Some(bytes), _) => {
                self.heap.scan(bytes.len())?;
                string(bytes, spec)?
            }
            (_, _, Some(integer)) => number::integer(integer, spec),
            (Value::Float(float), ..) => number::float(float, spec),
            (Value::Bool(flag), ..) => matches!(spec.verb, 'v' | 't').then(|| flag.to_string()),
            _ => (spec.verb == 'v').then(|| "<nil>".into()),
        };
        match text {
            Some(text) => self.padded(&text, spec),
            None if value.is_nil() => self.out.push(&format!("%!{}(<nil>)", spec.verb)),
            None => {
                self.out
                    .push(&format!("%!{}({}=", spec.verb, value.type_name()))?;
                self.scalar(
                    value,
                    &Spec {
                        verb: 'v',
                        sharp: false,
                        ..*spec
                    },
                )?;
                self.out.push(")")
            }
        }
    }

    fn padded(&mut self, text: &str, spec: &Spec) -> Result<()> {
        let gap = spec.width.saturating_sub(text.chars().count());
        self.heap.scan(text.len() + gap)?;
        if spec.left {
            self.out.push(text)?;
            return self.out.repeat(" ", gap);
        }
        self.out.repeat(if spec.zero { "0" } else { " " }, gap)?;
        self.out.push(text)
    }
}

/// `None` if the verb does not apply to strings.
fn string(bytes: &[u8], spec: &Spec) -> Result<Option<String>> {
    let keep = spec.precision.unwrap_or(usize::MAX);
    let text = str::from_utf8(bytes).map(|text| match text.char_indices().nth(keep) {
        Some((end, _)) => &text[..end],
        None => text,
    });
    Ok(Some(match (spec.verb, text) {
        ('q', Ok(text)) if spec.sharp && quote::suits_backquotes(text) => format!("`{text}`"),
        (verb, _) if verb == 'q' || spec.is_go_syntax() => quote::between(
            '"',
            text.map_or(bytes, str::as_bytes),
            spec.plus && verb == 'q',
        ),
        ('s' | 'v', Ok(text)) => text.into(),
        ('s' | 'v', Err(_)) => return Err(Fault::new(Kind::Binary, "")),
        ('x' | 'X', _) => number::hex_bytes(&bytes[..keep.min(bytes.len())], spec),
        _ => return Ok(None),
    }))
}
