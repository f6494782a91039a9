//! Turns a value into the JSON tree that the encoders write.

use serde_json::{Map, Number, Value as Json};

use super::call::Call;
use crate::template::error::{Fault, Kind, Result};
use crate::template::value::ENTRY_BYTES;
use crate::template::value::{Record, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Json,
    /// YAML and TOML write a nil list as `[]`, and a duration as its text.
    Yaml,
    Toml,
}

/// A value may hold another many times over, so the copy counts against the memory limit.
pub fn tree<'a>(c: &Call<'_, 'a>, value: Value<'a>, target: Target, depth: usize) -> Result<Json> {
    c.heap.visit(depth)?;
    c.heap.reserve(size_of::<Json>())?;
    let owned = |text: &str| {
        c.heap.scan(text.len())?;
        c.heap.reserve(text.len()).map(|()| text.to_owned())
    };
    Ok(match value {
        Value::Missing | Value::Nil => Json::Null,
        Value::Bool(flag) => flag.into(),
        Value::Duration(_) if target != Target::Json => value.own_text().into(),
        Value::Int(integer) | Value::Int64(integer) | Value::Duration(integer) => integer.into(),
        Value::Unsigned(integer, _) => integer.into(),
        Value::Float(float) => Number::from_f64(float)
            .ok_or_else(|| c.refuse(Value::Text(""), "cannot encode infinity or NaN"))?
            .into(),
        Value::Text(text) => owned(text)?.into(),
        Value::Binary(_) => return Err(Fault::new(Kind::Binary, "")),
        Value::Time(time) => time.rfc3339().into(),
        Value::Version(version) => version
            .map(|version| owned(&version.to_string()))
            .transpose()?
            .into(),
        Value::List(list) if list.is_nil && target == Target::Json => Json::Null,
        Value::List(list) => list
            .items
            .iter()
            .map(|item| tree(c, *item, target, depth + 1))
            .collect::<Result<_>>()?,
        Value::Dict(dict) => {
            c.heap.reserve(dict.len().max(6) * ENTRY_BYTES)?;
            let mut entries = Map::new();
            // Go's encoders name a struct's fields by its tags, and YAML's in lower case without any.
            let lower_case = matches!(
                (dict.record(), target),
                (Some(_), Target::Yaml) | (Some(Record::AgeKeyPair), Target::Json)
            );
            for (key, item) in dict.entries(c.heap)? {
                let mut key = owned(key)?;
                if lower_case {
                    key.make_ascii_lowercase();
                }
                entries.insert(key, tree(c, item, target, depth + 1)?);
            }
            entries.into()
        }
    })
}
