//! Reads JSON within the same limits as YAML.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, Map, Value, value::RawValue};

use super::document::{Document, MAX_DEPTH, MAX_NODES};
use super::error::{Cause, YamlError};
use super::scalar::kubernetes_float;

/// The JSON values at the start of a text.
pub(super) struct Prefix {
    pub documents: Vec<Document>,
    /// The bytes that they take up.
    pub length: usize,
    /// Why the rest is not JSON, if there is a rest.
    pub error: Option<YamlError>,
}

pub(super) fn read_prefix(text: &str) -> Prefix {
    let mut prefix = Prefix {
        documents: Vec::new(),
        length: 0,
        error: None,
    };
    let tally = Tally::default();
    let (mut line, mut counted) = (1, 0);
    let mut stream = Deserializer::from_str(text).into_iter::<&RawValue>();
    while let Some(raw) = stream.next() {
        let document = raw
            .map_err(|error| tally.explain(&error, 1))
            .and_then(|raw| {
                let start = stream.byte_offset() - raw.get().len();
                line += text[counted..start].matches('\n').count();
                counted = start;
                Ok(Document {
                    value: tally.read(raw.get(), line)?,
                    line,
                })
            });
        match document {
            Ok(document) if document.value.is_null() => {}
            Ok(document) => prefix.documents.push(document),
            Err(error) => {
                prefix.error = Some(error);
                break;
            }
        }
        prefix.length = stream.byte_offset();
    }
    prefix
}

pub(super) fn read_one(text: &str) -> Result<Value, YamlError> {
    Tally::default().read(text, 1)
}

#[derive(Default)]
struct Tally {
    nodes: Cell<usize>,
    /// Serde's errors carry only text, so the limit that was passed is kept here.
    exceeded: Cell<Option<Cause>>,
}

impl Tally {
    fn read(&self, text: &str, first_line: usize) -> Result<Value, YamlError> {
        let mut deserializer = Deserializer::from_str(text);
        Bounded {
            tally: self,
            depth: 0,
        }
        .deserialize(&mut deserializer)
        .and_then(|value| deserializer.end().map(|()| value))
        .map_err(|error| self.explain(&error, first_line))
    }

    fn explain(&self, error: &serde_json::Error, first_line: usize) -> YamlError {
        let cause = self.exceeded.take().unwrap_or_else(|| {
            let message = error.to_string();
            Cause::Syntax(
                message
                    .split(" at line ")
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
            )
        });
        YamlError {
            line: first_line + error.line().max(1) - 1,
            column: error.column(),
            cause,
        }
    }

    fn refuse<E: de::Error>(&self, cause: Cause) -> E {
        let error = E::custom(&cause);
        self.exceeded.set(Some(cause));
        error
    }
}

#[derive(Clone, Copy)]
struct Bounded<'a> {
    tally: &'a Tally,
    depth: usize,
}

impl Bounded<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(self.tally.refuse(Cause::TooDeep));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Bounded<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.tally.nodes.update(|nodes| nodes + 1);
        if self.tally.nodes.get() > MAX_NODES {
            return Err(self.tally.refuse(Cause::TooManyNodes));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Bounded<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Value, E> {
        Ok(integer.into())
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Value, E> {
        Ok(integer.into())
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(kubernetes_float(float).into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut entries = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            entries.insert(key, access.next_value_seed(inner)?);
        }
        Ok(entries.into())
    }
}
