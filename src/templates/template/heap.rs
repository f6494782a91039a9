//! Owns the values of one render.
//!
//! Values live until the render ends. That makes them `Copy`, lets a dict contain itself without
//! leaking, and frees a deeply nested list without recursion.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;

use jiff::{Timestamp, tz::TimeZone};
use typed_arena::Arena;

use super::draw::{Chooser, Draw};
use super::error::Result;
use super::limits::{self, Limit};
use super::meter::Meter;
use super::pattern::Pattern;
use super::time::Time;
use super::value::{Containers, Dict, ENTRY_BYTES, Element, Entries, List, Value};
use super::version::Version;

/// An allocation's bookkeeping and rounding.
const OVERHEAD_BYTES: usize = 48;
/// The first node of a B-tree, which has room for eleven entries.
const DICT_BYTES: usize = 512;

/// The time of a render, read when first needed. Renders that share one see the same time.
#[derive(Default)]
pub struct Clock(OnceCell<jiff::Timestamp>);

pub struct Heap<'a> {
    strings: Arena<Box<str>>,
    binaries: Arena<Box<[u8]>>,
    pub containers: Containers<'a>,
    times: Arena<Time>,
    versions: Arena<Version<'a>>,
    /// Compiled regular expressions, by their text.
    patterns: RefCell<HashMap<&'a str, Rc<Pattern>>>,
    meter: Meter<'a>,
    pub choose: &'a Chooser<'a>,
    pub draws: RefCell<Vec<Draw>>,
    clock: &'a Clock,
}

impl<'a> Deref for Heap<'a> {
    type Target = Meter<'a>;

    fn deref(&self) -> &Meter<'a> {
        &self.meter
    }
}

impl<'a> Heap<'a> {
    pub fn new(
        may_go_on: &'a dyn Fn(usize) -> bool,
        choose: &'a Chooser<'a>,
        clock: &'a Clock,
    ) -> Self {
        Self {
            strings: Arena::new(),
            binaries: Arena::new(),
            containers: Containers::default(),
            times: Arena::new(),
            versions: Arena::new(),
            patterns: RefCell::default(),
            meter: Meter::new(may_go_on),
            choose,
            draws: RefCell::default(),
            clock,
        }
    }

    pub fn now(&self) -> Time {
        Time::new(*self.clock.0.get_or_init(Timestamp::now), TimeZone::UTC)
    }

    fn reserve_string(&self, length: usize) -> Result<()> {
        check_length(length)?;
        self.reserve(length + OVERHEAD_BYTES)
    }

    pub fn text(&'a self, text: impl Into<Box<str>>) -> Result<&'a str> {
        let text = text.into();
        self.reserve_string(text.len())?;
        Ok(self.strings.alloc(text))
    }

    pub fn string(&'a self, text: impl Into<Box<str>>) -> Result<Value<'a>> {
        self.text(text).map(Value::Text)
    }

    pub fn bytes(&'a self, bytes: Vec<u8>) -> Result<Value<'a>> {
        self.reserve_string(bytes.len())?;
        Ok(Value::from_bytes(self.binaries.alloc(bytes.into())))
    }

    /// Takes the items one by one, so that an endless iterator meets the limit.
    pub fn list(
        &'a self,
        element: Element,
        items: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<Value<'a>> {
        let room = self.bytes_left() / size_of::<Value>();
        let items: Box<[Value]> = items.into_iter().take(room + 1).collect();
        self.reserve(size_of_val(&*items) + OVERHEAD_BYTES)?;
        Ok(Value::List(List::new(
            element,
            self.containers.lists.alloc(items),
        )))
    }

    pub fn dict(
        &'a self,
        element: Element,
        entries: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Value<'a>> {
        let mut built = Entries::new();
        self.reserve(DICT_BYTES)?;
        for (key, value) in entries {
            self.reserve(ENTRY_BYTES)?;
            self.work(1 + key.len() / limits::BYTES_PER_STEP)?;
            built.insert(key, value);
        }
        Ok(Value::Dict(
            self.containers.dicts.alloc(Dict::built(element, built)),
        ))
    }

    /// `None` if the text is not a regular expression. A render compiles each text once.
    pub fn pattern(&self, text: &'a str) -> Result<Option<Rc<Pattern>>> {
        if let Some(known) = self.patterns.borrow().get(text) {
            return Ok(Some(known.clone()));
        }
        let Some(pattern) =
            Pattern::compile(text, |steps| self.work(steps), || Limit::Pattern.into())?
        else {
            return Ok(None);
        };
        self.reserve(pattern.bytes)?;
        let pattern = Rc::new(pattern);
        self.patterns.borrow_mut().insert(text, pattern.clone());
        Ok(Some(pattern))
    }

    pub fn time(&'a self, time: Time) -> Result<Value<'a>> {
        self.reserve(size_of::<Time>() + OVERHEAD_BYTES)?;
        Ok(Value::Time(self.times.alloc(time)))
    }

    pub fn version(&'a self, version: Version<'a>) -> Result<Value<'a>> {
        self.reserve(size_of::<Version>())?;
        Ok(Value::Version(Some(self.versions.alloc(version))))
    }
}

fn check_length(length: usize) -> Result<()> {
    if length > limits::STRING_BYTES {
        Err(Limit::String.into())
    } else {
        Ok(())
    }
}

/// A string that refuses to grow past the limit.
#[derive(Default)]
pub struct Buffer(String);

impl Buffer {
    pub fn push(&mut self, text: &str) -> Result<()> {
        check_length(self.0.len() + text.len())?;
        self.0.push_str(text);
        Ok(())
    }

    pub fn repeat(&mut self, text: &str, count: usize) -> Result<()> {
        check_length(
            text.len()
                .saturating_mul(count)
                .saturating_add(self.0.len()),
        )?;
        self.push(&text.repeat(count))
    }

    pub fn finish(self) -> String {
        self.0
    }
}

impl From<Buffer> for Box<str> {
    fn from(buffer: Buffer) -> Self {
        buffer.0.into()
    }
}
