//! Owns the values of one render and counts its work.
//!
//! Values live until the render ends. That makes them `Copy`, lets a dict contain itself without
//! leaking, and frees a deeply nested list without recursion.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value as Json;
use typed_arena::Arena;

use super::Clock;
use super::chance::{Chooser, Draw};
use super::error::{Fault, Kind, Result};
use super::functions::Pattern;
use super::limits::{self, Limit};
use super::time::Time;
use super::value::{Dict, Element, Entries, List, Value};
use super::version::Version;

const STEPS_BETWEEN_CHECKS: usize = 4096;
const BYTES_BETWEEN_CHECKS: usize = 256 << 10;
/// An allocation's bookkeeping and rounding.
const OVERHEAD_BYTES: usize = 48;
/// The first node of a B-tree, which has room for eleven entries.
const DICT_BYTES: usize = 512;
pub const ENTRY_BYTES: usize = 80;

pub struct Heap<'a> {
    strings: Arena<Box<str>>,
    binaries: Arena<Box<[u8]>>,
    lists: Arena<Box<[Value<'a>]>>,
    dicts: Arena<Dict<'a>>,
    times: Arena<Time>,
    versions: Arena<Version<'a>>,
    /// Compiled regular expressions, by their text.
    pub patterns: RefCell<HashMap<&'a str, Rc<Pattern>>>,
    steps: Cell<usize>,
    bytes: Cell<usize>,
    slow_keys: Cell<usize>,
    /// Moved forward by the time that searches for primes took.
    started: Cell<Instant>,
    may_go_on: &'a dyn Fn(usize) -> bool,
    pub choose: &'a Chooser<'a>,
    pub draws: RefCell<Vec<Draw>>,
    clock: &'a Clock,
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
            lists: Arena::new(),
            dicts: Arena::new(),
            times: Arena::new(),
            versions: Arena::new(),
            patterns: RefCell::default(),
            steps: Cell::new(0),
            bytes: Cell::new(0),
            slow_keys: Cell::new(0),
            started: Cell::new(Instant::now()),
            may_go_on,
            choose,
            draws: RefCell::default(),
            clock,
        }
    }

    pub fn now(&self) -> Time {
        Time::new(*self.clock.0.get_or_init(Timestamp::now), TimeZone::UTC)
    }

    pub fn work(&self, steps: usize) -> Result<()> {
        let before = self.steps.get();
        let after = before.saturating_add(steps);
        self.steps.set(after);
        if after > limits::STEPS {
            return Err(Limit::Steps.into());
        }
        if before / STEPS_BETWEEN_CHECKS != after / STEPS_BETWEEN_CHECKS {
            self.check_in()?;
        }
        Ok(())
    }

    /// Asks the clock and the caller whether the render may go on.
    pub fn check_in(&self) -> Result<()> {
        if self.started.get().elapsed() > limits::CLOCK {
            return Err(Limit::Clock.into());
        }
        self.ask_caller()
    }

    fn ask_caller(&self) -> Result<()> {
        if (self.may_go_on)(self.bytes.get()) {
            Ok(())
        } else {
            Err(Fault::new(Kind::Interrupted, ""))
        }
    }

    /// Counts `units` of slow keys and runs `search`, which calls its argument between candidates.
    /// The clock stands still meanwhile: how long a search takes is luck, and must fail no render.
    pub fn slow_key<T>(
        &self,
        units: usize,
        search: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        self.slow_keys.update(|made| made + units);
        if self.slow_keys.get() > limits::SLOW_KEYS {
            return Err(Limit::Keys.into());
        }
        self.work(units * limits::STEPS_PER_SLOW_KEY)?;
        let began = Instant::now();
        let key = search(&|| self.ask_caller());
        self.started.update(|started| started + began.elapsed());
        key
    }

    /// Counts one pass over so many bytes.
    pub fn scan(&self, bytes: usize) -> Result<()> {
        self.work(bytes / limits::BYTES_PER_STEP)
    }

    /// Counts a visit to a value that lies `depth` levels inside another.
    pub fn visit(&self, depth: usize) -> Result<()> {
        if depth > limits::VALUE_DEPTH {
            Err(Limit::ValueDepth.into())
        } else {
            self.work(1)
        }
    }

    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let before = self.bytes.get();
        let after = before.saturating_add(bytes);
        self.bytes.set(after);
        if after > limits::MEMORY_BYTES {
            Err(Limit::Memory.into())
        } else if before / BYTES_BETWEEN_CHECKS != after / BYTES_BETWEEN_CHECKS {
            self.check_in()
        } else {
            Ok(())
        }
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
        let room = limits::MEMORY_BYTES.saturating_sub(self.bytes.get()) / size_of::<Value>();
        let items: Box<[Value]> = items.into_iter().take(room + 1).collect();
        self.reserve(size_of_val(&*items) + OVERHEAD_BYTES)?;
        Ok(Value::List(List::new(element, self.lists.alloc(items))))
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
        Ok(Value::Dict(self.dicts.alloc(Dict::built(element, built))))
    }

    pub fn time(&'a self, time: Time) -> Result<Value<'a>> {
        self.reserve(size_of::<Time>() + OVERHEAD_BYTES)?;
        Ok(Value::Time(self.times.alloc(time)))
    }

    pub fn version(&'a self, version: Version<'a>) -> Result<Value<'a>> {
        self.reserve(size_of::<Version>())?;
        Ok(Value::Version(Some(self.versions.alloc(version))))
    }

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
