//! TOML. These two report a failure in their result, and never stop a render for it.

use jiff::tz::TimeZone;
use serde_json::{Map, Value as Json};

use super::call::Call;
use super::decode;
use super::definition::{Definition, strict};
use super::json::{Target, tree};
use crate::template::error::{Fault, Kind, Result};
use crate::template::heap::Buffer;
use crate::template::time;
use crate::template::value::Value;
use crate::yaml::float_text;

pub const FUNCTIONS: &[Definition] = &[
    strict("toToml", 1..=1, |c| {
        let mut writer = Writer::default();
        let written = match tree(c, c.arg(0), Target::Toml, 0)? {
            Json::Null => Ok(()),
            Json::Object(entries) => writer.table(&entries, &mut Vec::new()),
            tables if holds_tables(&tables) => return Ok(Value::Text(NOT_A_TABLE)),
            other => writer.inline(&other),
        };
        match written {
            Err(fault) if fault.kind() == Kind::Call => Ok(Value::Text(NULL_IN_ARRAY)),
            other => other.and_then(|()| c.heap.string(writer.out)),
        }
    }),
    strict("fromToml", 1..=1, |c| match decode::source(c)?.parse() {
        Ok(table) => import(c, &toml::Value::Table(table), 0),
        Err(error) => {
            c.undecodable(c.new_dict([("Error", c.heap.string(toml::de::Error::message(&error))?)]))
        }
    }),
];

const NOT_A_TABLE: &str = "toml: a list of dicts needs a key";
const NULL_IN_ARRAY: &str = "toml: cannot encode array with nil element";

fn import<'a>(c: &Call<'_, 'a>, value: &toml::Value, depth: usize) -> Result<Value<'a>> {
    c.heap.visit(depth)?;
    match value {
        toml::Value::String(text) => c.heap.string(text.as_str()),
        toml::Value::Integer(integer) => Ok(Value::Int64(*integer)),
        toml::Value::Float(float) => Ok(Value::Float(*float)),
        toml::Value::Boolean(flag) => Ok(Value::Bool(*flag)),
        toml::Value::Datetime(datetime) => {
            let text = datetime.to_string();
            match time::parse("2006-01-02T15:04:05Z07:00", &text, TimeZone::UTC) {
                Some(time) => c.heap.time(time),
                None => c.heap.string(text),
            }
        }
        toml::Value::Array(items) => c.new_list(
            items
                .iter()
                .map(|item| import(c, item, depth + 1))
                .collect::<Result<Vec<_>>>()?,
        ),
        toml::Value::Table(table) => {
            let entry = |(key, item): (&String, _)| {
                Ok((c.heap.text(key.as_str())?, import(c, item, depth + 1)?))
            };
            c.new_dict(table.iter().map(entry).collect::<Result<Vec<_>>>()?)
        }
    }
}

/// Lays tables out as Capsule's encoder does: indented, with plain values first.
#[derive(Default)]
struct Writer {
    out: Buffer,
    started: bool,
}

impl Writer {
    fn table(&mut self, entries: &Map<String, Json>, path: &mut Vec<String>) -> Result<()> {
        for (key, value) in plain_first(entries) {
            path.push(key_text(key));
            match value {
                Json::Object(inner) => {
                    self.header(path, ["[", "]\n"], path.len() == 1)?;
                    self.table(inner, path)?;
                }
                Json::Array(items) if holds_tables(value) => {
                    for inner in items.iter().filter_map(Json::as_object) {
                        self.header(path, ["[[", "]]\n"], true)?;
                        self.table(inner, path)?;
                    }
                }
                _ => {
                    self.start_line(path)?;
                    self.pair(key, value)?;
                    self.out.push("\n")?;
                }
            }
            path.pop();
        }
        Ok(())
    }

    fn start_line(&mut self, path: &[String]) -> Result<()> {
        self.started = true;
        self.out.repeat("  ", path.len() - 1)
    }

    fn header(&mut self, path: &[String], brackets: [&str; 2], set_apart: bool) -> Result<()> {
        self.out
            .push(if set_apart && self.started { "\n" } else { "" })?;
        self.start_line(path)?;
        self.out.push(&brackets.join(&path.join(".")))
    }

    fn pair(&mut self, key: &str, value: &Json) -> Result<()> {
        self.out.push(&(key_text(key) + " = "))?;
        self.inline(value)
    }

    fn inline(&mut self, value: &Json) -> Result<()> {
        match value {
            Json::Null => Err(Fault::new(Kind::Call, NULL_IN_ARRAY)),
            Json::String(text) => self.out.push(&quoted(text)),
            Json::Number(number) if number.is_f64() => {
                let text = float_text(number.as_f64().unwrap_or_default());
                self.out.push(&text)?;
                self.out
                    .push(if text.contains(['.', 'e']) { "" } else { ".0" })
            }
            Json::Array(items) => {
                self.out.push("[")?;
                for (index, item) in items.iter().enumerate() {
                    self.out.push(if index > 0 { ", " } else { "" })?;
                    self.inline(item)?;
                }
                self.out.push("]")
            }
            Json::Object(entries) => {
                self.out.push("{")?;
                for (index, (key, item)) in plain_first(entries).into_iter().enumerate() {
                    self.out.push(if index > 0 { ", " } else { "" })?;
                    self.pair(key, item)?;
                }
                self.out.push("}")
            }
            other => self.out.push(&other.to_string()),
        }
    }
}

fn holds_tables(value: &Json) -> bool {
    value
        .as_array()
        .is_some_and(|items| !items.is_empty() && items.iter().all(Json::is_object))
}

/// TOML has no null, so such entries are left out.
fn plain_first(entries: &Map<String, Json>) -> Vec<(&String, &Json)> {
    let mut entries: Vec<_> = entries
        .iter()
        .filter(|(_, value)| !value.is_null())
        .collect();
    entries.sort_by_cached_key(|(_, value)| value.is_object() || holds_tables(value));
    entries
}

fn key_text(key: &str) -> String {
    let bare = !key.is_empty()
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if bare { key.into() } else { quoted(key) }
}

fn quoted(text: &str) -> String {
    Json::from(text).to_string().replace('\x7f', "\\u007f")
}
