//! Reads base64, base32, JSON and YAML.

use data_encoding::{BASE32, BASE64_MIME_PERMISSIVE, Encoding};
use serde_json::{Number, Value as Json};

use super::call::Call;
use super::definition::{Definition, lenient, strict};
use crate::template::error::{Fault, Kind, Result};
use crate::template::limits::Limit;
use crate::template::value::{Element, Value};
use crate::yaml::{self, YamlError};

/// Parsing is slower than a plain pass over the text.
const PARSED_BYTES_PER_STEP: usize = 2;

pub const FUNCTIONS: &[Definition] = &[
    lenient("base64Decode b64dec", 1..=1, |c| {
        binary(c, &BASE64_MIME_PERMISSIVE)
    }),
    lenient("base32Decode b32dec", 1..=1, |c| binary(c, &BASE32)),
    lenient("fromJSON fromJson mustFromJson", 1..=1, |c| {
        match parsed(c, yaml::json_value)? {
            Ok(json) => import(c, &json, as_float),
            Err(error) => Err(c.undecodable(c.refuse(Value::Nil, error.to_string()))),
        }
    }),
    lenient("fromYAML fromYaml mustFromYaml", 1..=1, |c| {
        match parsed(c, yaml::first_modern_document)? {
            Ok(Json::Null) => c.new_dict([]),
            Ok(json @ Json::Object(_)) => {
                import(c, &json, |n| n.as_i64().map_or(as_float(n), Value::Int))
            }
            Ok(_) => Err(c.undecodable(c.refuse(Value::Nil, "the document is not a mapping"))),
            Err(error) => Err(c.undecodable(c.refuse(Value::Nil, error.to_string()))),
        }
    }),
    strict("fromJsonArray", 1..=1, |c| {
        array(c, parsed(c, yaml::json_value)?)
    }),
    strict("fromYamlArray", 1..=1, |c| {
        let first = parsed(c, yaml::documents)?.map(|documents| documents.into_iter().next());
        array(
            c,
            first.map(|first| first.map_or(Json::Array(vec![]), |document| document.value)),
        )
    }),
];

pub fn source<'a>(c: &Call<'_, 'a>) -> Result<&'a str> {
    let text = c.text(0)?;
    c.heap
        .work(text.len() / PARSED_BYTES_PER_STEP)
        .map(|()| text)
}

type Parsed<T> = std::result::Result<T, YamlError>;

/// A text too large or too deep stops the render: going on without it would hide the limit.
fn parsed<T>(c: &Call, parse: fn(&str) -> Parsed<T>) -> Result<Parsed<T>> {
    match parse(source(c)?) {
        Err(error) if error.is_limit() => {
            Err(Fault::new(Kind::Limit(Limit::Document), error.to_string()))
        }
        other => Ok(other),
    }
}

fn binary<'a>(c: &Call<'_, 'a>, encoding: &Encoding) -> Result<Value<'a>> {
    let mut encoded = c.bytes(0)?.to_vec();
    encoded.retain(|byte| !matches!(byte, b'\r' | b'\n'));
    // The crate would read on after padding.
    let concatenated = encoded
        .iter()
        .skip_while(|&&byte| byte != b'=')
        .any(|&byte| byte != b'=');
    c.heap.bytes(
        encoding
            .decode(&encoded)
            .ok()
            .filter(|_| !concatenated)
            .unwrap_or_else(|| c.undecodable(Vec::new())),
    )
}

fn as_float<'a>(number: &Number) -> Value<'a> {
    Value::Float(number.as_f64().unwrap_or_default())
}

/// A failure gives a list of its message.
fn array<'a>(c: &Call<'_, 'a>, parsed: Parsed<Json>) -> Result<Value<'a>> {
    match parsed {
        Ok(Json::Null) => Ok(Value::nil_list(Element::Any)),
        Ok(json @ Json::Array(_)) => import(c, &json, as_float),
        Ok(_) => c.undecodable(c.new_list([Value::Text("the document is not a list")])),
        Err(error) => c.undecodable(c.new_list([c.heap.string(error.to_string())?])),
    }
}

fn import<'a>(
    c: &Call<'_, 'a>,
    json: &Json,
    number: fn(&Number) -> Value<'a>,
) -> Result<Value<'a>> {
    c.heap.work(1)?;
    match json {
        Json::Null => Ok(Value::Nil),
        Json::Bool(flag) => Ok(Value::Bool(*flag)),
        Json::Number(n) => Ok(number(n)),
        Json::String(text) => c.heap.string(text.as_str()),
        Json::Array(items) => c.new_list(
            items
                .iter()
                .map(|item| import(c, item, number))
                .collect::<Result<Vec<_>>>()?,
        ),
        Json::Object(entries) => {
            let entry = |(key, item): (&String, _)| {
                Ok((c.heap.text(key.as_str())?, import(c, item, number)?))
            };
            c.new_dict(entries.iter().map(entry).collect::<Result<Vec<_>>>()?)
        }
    }
}
