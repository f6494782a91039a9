//! The values of a render. They keep their Go types, because templates can observe those.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use serde_json::Value as Json;
use typed_arena::Arena;

use super::duration;
use super::error::Result;
use super::meter::Meter;
use super::time::Time;
use super::version::Version;

pub const ENTRY_BYTES: usize = 80;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// No value at all. Reading a field of it gives the same again.
    Missing,
    /// A null inside a map or a list. Reading a field of it fails.
    Nil,
    Bool(bool),
    /// Go's `int`: literals, lengths and indexes.
    Int(i64),
    /// Whole numbers from Kubernetes objects.
    Int64(i64),
    Unsigned(u64, &'static Unsigned),
    Float(f64),
    Text(&'a str),
    /// A Go string that is not UTF-8.
    Binary(&'a [u8]),
    List(List<'a>),
    Dict(&'a Dict<'a>),
    /// In nanoseconds.
    Duration(i64),
    Time(&'a Time),
    /// `None` is Go's nil pointer, which `semver` gives for a malformed version.
    Version(Option<&'a Version<'a>>),
}

#[derive(PartialEq)]
pub struct Unsigned(pub &'static str);

/// The Go type of what a list or a dict holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Any,
    String,
    Int,
    AnyList,
    StringList,
    StringDict,
    /// The string fields of one of Go's structs.
    Field(Record),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Record {
    Certificate,
    AgeKeyPair,
}

#[derive(Clone, Copy)]
pub struct List<'a> {
    pub items: &'a [Value<'a>],
    pub element: Element,
    /// A nil slice is empty, but its JSON is `null`.
    pub is_nil: bool,
}

pub type Entries<'a> = BTreeMap<&'a str, Value<'a>>;

pub struct Dict<'a> {
    pub element: Element,
    source: Option<(&'a serde_json::Map<String, Json>, &'a Containers<'a>)>,
    /// Filled from `source` on first use, and the truth from then on.
    entries: OnceCell<RefCell<Entries<'a>>>,
}

/// Where the lists and dicts of a render live.
#[derive(Default)]
pub struct Containers<'a> {
    pub lists: Arena<Box<[Value<'a>]>>,
    pub dicts: Arena<Dict<'a>>,
}

impl<'a> Containers<'a> {
    /// Views input data. Maps are converted when first read, so unread data costs nothing.
    pub fn input(&'a self, json: &'a Json) -> Value<'a> {
        match json {
            Json::Null => Value::Nil,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::String(text) => Value::Text(text),
            Json::Number(number) => match number.as_i64() {
                Some(integer) => Value::Int64(integer),
                None => Value::Float(number.as_f64().unwrap_or(f64::NAN)),
            },
            Json::Array(items) => {
                let items = items.iter().map(|item| self.input(item)).collect();
                Value::List(List::new(Element::Any, self.lists.alloc(items)))
            }
            Json::Object(source) => Value::Dict(self.dicts.alloc(Dict::lazy(source, self))),
        }
    }
}

impl<'a> Value<'a> {
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or(Self::Binary(bytes), Self::Text)
    }

    pub fn nil_list(element: Element) -> Self {
        Self::List(List {
            items: &[],
            element,
            is_nil: true,
        })
    }

    pub fn is_nil(self) -> bool {
        matches!(self, Self::Missing | Self::Nil)
    }

    pub fn is_true(self) -> bool {
        match self {
            Self::Missing | Self::Nil => false,
            Self::Bool(flag) => flag,
            Self::Int(integer) | Self::Int64(integer) | Self::Duration(integer) => integer != 0,
            Self::Unsigned(integer, _) => integer != 0,
            Self::Float(float) => float != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Binary(_) | Self::Time(_) => true,
            Self::Version(version) => version.is_some(),
            Self::List(list) => !list.items.is_empty(),
            Self::Dict(dict) => dict.len() > 0,
        }
    }

    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Binary(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_any_dict(self) -> Option<&'a Dict<'a>> {
        match self {
            Self::Dict(dict) if dict.element == Element::Any => Some(dict),
            _ => None,
        }
    }

    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Int(integer) | Self::Int64(integer) | Self::Duration(integer) => {
                Some(integer.into())
            }
            Self::Unsigned(integer, _) => Some(integer.into()),
            _ => None,
        }
    }

    /// The text of a type that has a `String` method in Go.
    pub fn own_text(self) -> Option<String> {
        match self {
            Self::Duration(nanoseconds) => Some(duration::text(nanoseconds)),
            Self::Time(time) => Some(time.to_string()),
            Self::Version(version) => Some(version.map_or("<nil>".into(), Version::to_string)),
            _ => None,
        }
    }

    pub fn type_name(self) -> String {
        match self {
            Self::Missing | Self::Nil => "<nil>".into(),
            Self::List(list) => format!("[]{}", list.element.type_name()),
            Self::Dict(dict) => match dict.record() {
                Some(Record::Certificate) => "crypto.Certificate".into(),
                Some(Record::AgeKeyPair) => "functions.AgeKeyPair".into(),
                None => format!("map[string]{}", dict.element.type_name()),
            },
            Self::Duration(_) => "time.Duration".into(),
            Self::Time(_) => "time.Time".into(),
            Self::Version(_) => "*semver.Version".into(),
            _ => self.kind().into(),
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Missing | Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) | Self::Duration(_) => "int64",
            Self::Unsigned(_, Unsigned(name)) => name,
            Self::Float(_) => "float64",
            Self::Text(_) | Self::Binary(_) => "string",
            Self::List(_) => "slice",
            Self::Dict(dict) if dict.record().is_some() => "struct",
            Self::Dict(_) => "map",
            Self::Time(_) => "struct",
            Self::Version(_) => "ptr",
        }
    }
}

impl Element {
    fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::String | Self::Field(_) => "string",
            Self::Int => "int",
            Self::AnyList => "[]interface {}",
            Self::StringList => "[]string",
            Self::StringDict => "map[string]string",
        }
    }
}

impl<'a> List<'a> {
    pub fn new(element: Element, items: &'a [Value<'a>]) -> Self {
        Self {
            items,
            element,
            is_nil: false,
        }
    }
}

impl<'a> Dict<'a> {
    pub fn built(element: Element, entries: Entries<'a>) -> Self {
        Self {
            element,
            source: None,
            entries: RefCell::new(entries).into(),
        }
    }

    fn lazy(source: &'a serde_json::Map<String, Json>, containers: &'a Containers<'a>) -> Self {
        Self {
            element: Element::Any,
            source: Some((source, containers)),
            entries: OnceCell::new(),
        }
    }

    fn cell(&self) -> &RefCell<Entries<'a>> {
        self.entries.get_or_init(|| {
            let entries = self.source.into_iter().flat_map(|(source, containers)| {
                source
                    .iter()
                    .map(move |(key, json)| (key.as_str(), containers.input(json)))
            });
            RefCell::new(entries.collect())
        })
    }

    /// The struct that this stands for, if any.
    pub fn record(&self) -> Option<Record> {
        match self.element {
            Element::Field(record) => Some(record),
            _ => None,
        }
    }

    pub fn len(&self) -> usize {
        self.cell().borrow().len()
    }

    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.cell().borrow().get(key).copied()
    }

    /// What Go gives for an absent key.
    pub fn zero(&self) -> Value<'a> {
        if self.element == Element::String {
            Value::Text("")
        } else {
            Value::Nil
        }
    }

    pub fn insert(&self, key: &'a str, value: Value<'a>, meter: &Meter) -> Result<()> {
        let replaced = self.cell().borrow_mut().insert(key, value);
        if replaced.is_none() {
            meter.reserve(ENTRY_BYTES)
        } else {
            Ok(())
        }
    }

    pub fn remove(&self, key: &str) {
        self.cell().borrow_mut().remove(key);
    }

    /// A copy sorted by key, so that the dict may change while the caller walks it.
    pub fn entries(&self, meter: &Meter) -> Result<Vec<(&'a str, Value<'a>)>> {
        meter.work(self.len())?;
        Ok(self
            .cell()
            .borrow()
            .iter()
            .map(|(key, value)| (*key, *value))
            .collect())
    }
}
