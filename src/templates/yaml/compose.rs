//! Builds values from parser events, without recursion and within the limits.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Marker, Options, Parser, ScalarStyle};

use super::document::{Document, MAX_ALIASED_BYTES, MAX_DEPTH, MAX_NODES};
use super::error::{Cause, YamlError};
use super::scalar::{self, Dialect};

pub(super) struct Composer {
    dialect: Dialect,
    lines_before: usize,
    /// The collections that have started and not ended, outermost first.
    open: Vec<Open>,
    anchors: HashMap<usize, (Value, Size)>,
    nodes: usize,
    aliased_bytes: usize,
}

/// What a copy of a value costs.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

struct Open {
    collection: Collection,
    anchor: usize,
    size: Size,
}

enum Collection {
    Sequence(Vec<Value>),
    Mapping(Map<String, Value>, Option<Key>),
}

enum Key {
    Name(String),
    Merge,
}

impl Composer {
    pub(super) fn new(dialect: Dialect, lines_before: usize) -> Self {
        Self {
            dialect,
            lines_before,
            open: Vec::new(),
            anchors: HashMap::new(),
            nodes: 0,
            aliased_bytes: 0,
        }
    }

    pub(super) fn documents(mut self, text: &str) -> Result<Vec<Document>, YamlError> {
        self.refuse_control_characters(text)?;
        let mut options = Options::default();
        options.set_emit_comments(false);
        options.block_scalar_eof_without_line_feed = self.dialect == Dialect::Modern;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);

        let mut documents = Vec::new();
        let mut line = 0;
        for parsed in Parser::new_from_str_with_options(text, options) {
            let (event, span) =
                parsed.map_err(|error| self.error(error.marker(), Cause::from(&error)))?;
            if self.open.is_empty() {
                line = self.lines_before + span.start.line();
            }
            match self.accept(event) {
                Ok(None | Some(Value::Null)) => {}
                Ok(Some(value)) => documents.push(Document { value, line }),
                Err(cause) => return Err(self.error(&span.start, cause)),
            }
        }
        Ok(documents)
    }

    fn refuse_control_characters(&self, text: &str) -> Result<(), YamlError> {
        let forbidden = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}');
        let Some(offset) = text.find(forbidden) else {
            return Ok(());
        };
        let before = &text[..offset];
        Err(YamlError {
            line: self.lines_before + before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            cause: Cause::ControlCharacter,
        })
    }

    fn error(&self, marker: &Marker, cause: Cause) -> YamlError {
        YamlError {
            line: self.lines_before + marker.line(),
            column: marker.col() + 1,
            cause,
        }
    }

    /// Returns a document when the event completes one.
    fn accept(&mut self, event: Event) -> Result<Option<Value>, Cause> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.count(1)?;
                let unquoted = style == ScalarStyle::Plain && tag.is_none();
                if unquoted
                    && text == "<<"
                    && let Some(Collection::Mapping(_, key @ None)) =
                        self.open.last_mut().map(|open| &mut open.collection)
                {
                    *key = Some(Key::Merge);
                    return Ok(None);
                }
                let tag = tag
                    .as_ref()
                    .and_then(|t| t.suffix_in_namespace("tag:yaml.org,2002:"));
                let value = scalar::resolve(&text, unquoted, tag.as_deref(), self.dialect)?;
                self.complete(
                    value,
                    Size {
                        nodes: 1,
                        bytes: text.len(),
                        depth: 0,
                    },
                    anchor,
                )
            }
            Event::Alias(anchor) => {
                let size = self.anchors.get(&anchor).ok_or(Cause::BadAlias)?.1;
                if self.open.len() + size.depth > MAX_DEPTH {
                    return Err(Cause::TooDeep);
                }
                self.count_copy(size)?;
                self.complete(self.anchors[&anchor].0.clone(), size, 0)
            }
            Event::SequenceStart(_, anchor, _) => self.start(Collection::Sequence(vec![]), anchor),
            Event::MappingStart(_, anchor, _) => {
                self.start(Collection::Mapping(Map::new(), None), anchor)
            }
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(open) => self.complete(open.collection.into_value(), open.size, open.anchor),
                None => Ok(None),
            },
            Event::DocumentEnd => {
                self.anchors = HashMap::new();
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn start(&mut self, collection: Collection, anchor: usize) -> Result<Option<Value>, Cause> {
        if self.open.len() == MAX_DEPTH {
            return Err(Cause::TooDeep);
        }
        self.count(1)?;
        self.open.push(Open {
            collection,
            anchor,
            size: Size {
                nodes: 1,
                bytes: 0,
                depth: 1,
            },
        });
        Ok(None)
    }

    fn complete(
        &mut self,
        value: Value,
        size: Size,
        anchor: usize,
    ) -> Result<Option<Value>, Cause> {
        if anchor != 0 {
            self.count_copy(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else {
            return Ok(Some(value));
        };
        parent.size.nodes += size.nodes;
        parent.size.bytes += size.bytes;
        parent.size.depth = parent.size.depth.max(size.depth + 1);
        parent.collection.add(value, self.dialect)?;
        Ok(None)
    }

    fn count(&mut self, nodes: usize) -> Result<(), Cause> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES {
            Err(Cause::TooManyNodes)
        } else {
            Ok(())
        }
    }

    fn count_copy(&mut self, size: Size) -> Result<(), Cause> {
        self.aliased_bytes += size.bytes + size.nodes * size_of::<Value>();
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            return Err(Cause::TooMuchAliased);
        }
        self.count(size.nodes)
    }
}

impl Collection {
    fn add(&mut self, value: Value, dialect: Dialect) -> Result<(), Cause> {
        match self {
            Self::Sequence(items) => items.push(value),
            Self::Mapping(entries, pending) => match pending.take() {
                None => *pending = Some(Key::Name(key_name(value)?)),
                Some(Key::Merge) => merge(entries, value, dialect)?,
                Some(Key::Name(name)) => {
                    entries.insert(name, value);
                }
            },
        }
        Ok(())
    }

    fn into_value(self) -> Value {
        match self {
            Self::Sequence(items) => Value::Array(items),
            Self::Mapping(entries, _) => Value::Object(entries),
        }
    }
}

fn key_name(key: Value) -> Result<String, Cause> {
    match key {
        Value::String(name) => Ok(name),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err(Cause::BadKey),
    }
}

/// Among merged mappings the first wins. In Kubernetes they also replace keys written earlier.
fn merge(entries: &mut Map<String, Value>, merged: Value, dialect: Dialect) -> Result<(), Cause> {
    let sources = match merged {
        Value::Array(sources) => sources,
        single => vec![single],
    };
    let mut combined = Map::new();
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err(Cause::BadMerge);
        };
        combined.extend(source);
    }
    if dialect == Dialect::Modern {
        combined.retain(|key, _| !entries.contains_key(key));
    }
    entries.extend(combined);
    Ok(())
}
