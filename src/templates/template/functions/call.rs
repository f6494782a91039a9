//! One call of a function: its arguments by type, and its ways to fail.
//!
//! Reading a string or a list counts the work of one pass over it.

use std::cell::Cell;
use std::ops::RangeInclusive;

use crate::template::chance::Dice;
use crate::template::error::{Fault, Kind, Result};
use crate::template::gap::Lapse;
use crate::template::heap::Heap;
use crate::template::value::{Dict, Element, Record, Value};

/// The upper end of the arity of a variadic function.
pub const MANY: usize = usize::MAX;

pub struct Call<'c, 'a> {
    pub args: &'c [Value<'a>],
    pub heap: &'a Heap<'a>,
    strict: bool,
    fallback: Cell<Value<'a>>,
    pub lapse: Cell<Option<Lapse>>,
    pub dice: Option<Box<Dice<'a>>>,
}

impl<'c, 'a> Call<'c, 'a> {
    pub fn new(args: &'c [Value<'a>], heap: &'a Heap<'a>, strict: bool) -> Self {
        Self {
            args,
            heap,
            strict,
            fallback: Cell::new(Value::Nil),
            lapse: Cell::new(None),
            dice: None,
        }
    }

    pub fn dice(&self) -> &Dice<'a> {
        let dice = self.dice.as_deref();
        dice.expect("only a function that is defined as drawing throws dice")
    }

    /// Whether an earlier call gave this text. Two calls with one input each keep their own salt.
    pub fn has_drawn(&self, text: &str) -> bool {
        let draws = self.heap.draws.borrow();
        draws.iter().any(|draw| draw.parts == [text])
    }

    /// What Capsule gives for a key that is not there.
    pub fn absent<T>(&self, instead: T) -> T {
        self.lapse.set(Some(Lapse::Absent));
        instead
    }

    /// What Capsule gives for a text that it cannot decode.
    pub fn undecodable<T>(&self, instead: T) -> T {
        self.lapse.set(Some(Lapse::Undecodable));
        instead
    }

    pub fn expect(&self, arity: &RangeInclusive<usize>) -> Result<()> {
        let wanted = match (*arity.start(), *arity.end()) {
            _ if arity.contains(&self.args.len()) => return Ok(()),
            (least, MANY) => format!("at least {least}"),
            (least, most) if least == most => least.to_string(),
            (least, most) => format!("{least} to {most}"),
        };
        Err(Fault::new(
            Kind::Arguments,
            format!("want {wanted}, got {}", self.args.len()),
        ))
    }

    /// A failure. A forgiving function gives `instead`.
    pub fn refuse(&self, instead: Value<'a>, why: impl AsRef<str>) -> Fault {
        self.fallback.set(instead);
        Fault::new(Kind::Call, why)
    }

    pub fn fallback(&self) -> Value<'a> {
        self.fallback.get()
    }

    pub fn mismatch(&self, index: usize, wanted: &str) -> Fault {
        let found = self.arg(index).type_name();
        Fault::new(
            Kind::Arguments,
            format!("argument {} is {found}, not {wanted}", index + 1),
        )
    }

    pub fn arg(&self, index: usize) -> Value<'a> {
        self.args.get(index).copied().unwrap_or(Value::Nil)
    }

    pub fn last(&self) -> usize {
        self.args.len().saturating_sub(1)
    }

    fn or_zero(&self, index: usize, zero: Value<'a>) -> Value<'a> {
        if self.arg(index).is_nil() && !self.strict {
            zero
        } else {
            self.arg(index)
        }
    }

    pub fn bytes(&self, index: usize) -> Result<&'a [u8]> {
        let bytes = self.or_zero(index, Value::Text("")).as_bytes();
        let bytes = bytes.ok_or_else(|| self.mismatch(index, "string"))?;
        self.heap.scan(bytes.len()).map(|()| bytes)
    }

    pub fn text(&self, index: usize) -> Result<&'a str> {
        match self.or_zero(index, Value::Text("")) {
            Value::Text(text) => self.heap.scan(text.len()).map(|()| text),
            Value::Binary(_) => Err(Fault::new(Kind::Binary, "")),
            _ => Err(self.mismatch(index, "string")),
        }
    }

    /// Go converts no number here: an `int64` is not an `int`.
    pub fn int(&self, index: usize) -> Result<i64> {
        match self.or_zero(index, Value::Int(0)) {
            Value::Int(integer) => Ok(integer),
            _ => Err(self.mismatch(index, "int")),
        }
    }

    /// A whole number of any of Go's types.
    pub fn integer<T: TryFrom<i128>>(&self, index: usize) -> Result<T> {
        let integer = self.arg(index).as_integer();
        let integer = integer.ok_or_else(|| self.mismatch(index, "a whole number"))?;
        T::try_from(integer).map_err(|_| {
            Fault::new(
                Kind::Arguments,
                format!("argument {} is out of range", index + 1),
            )
        })
    }

    /// Nil is an empty list.
    pub fn items(&self, index: usize) -> Result<&'a [Value<'a>]> {
        match self.arg(index) {
            Value::List(list) => self.heap.work(list.items.len()).map(|()| list.items),
            value if value.is_nil() => Ok(&[]),
            _ => Err(self.mismatch(index, "a list")),
        }
    }

    pub fn count(&self, index: usize) -> Result<usize> {
        self.int(index)?
            .try_into()
            .map_err(|_| Fault::new(Kind::Arguments, "a count is negative"))
    }

    pub fn flag(&self, index: usize) -> Result<bool> {
        match self.or_zero(index, Value::Bool(false)) {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.mismatch(index, "bool")),
        }
    }

    /// Only `map[string]any` counts, and nil is an empty one.
    pub fn dict(&self, index: usize) -> Result<&'a Dict<'a>> {
        let value = if self.arg(index).is_nil() {
            self.new_dict([])?
        } else {
            self.arg(index)
        };
        value
            .as_any_dict()
            .ok_or_else(|| self.mismatch(index, "a dict"))
    }

    pub fn new_dict(
        &self,
        entries: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Value<'a>> {
        self.heap.dict(Element::Any, entries)
    }

    pub fn new_record(&self, record: Record, fields: [(&'a str, &str); 2]) -> Result<Value<'a>> {
        let [first, second] =
            fields.map(|(name, text)| self.heap.string(text).map(|text| (name, text)));
        self.heap.dict(Element::Field(record), [first?, second?])
    }

    pub fn new_list(&self, items: impl IntoIterator<Item = Value<'a>>) -> Result<Value<'a>> {
        self.heap.list(Element::Any, items)
    }

    pub fn new_strings(&self, items: impl IntoIterator<Item = &'a str>) -> Result<Value<'a>> {
        self.heap
            .list(Element::String, items.into_iter().map(Value::Text))
    }
}
