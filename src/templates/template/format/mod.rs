//! Prints values as Go's `fmt` package does.

mod directive;
mod number;
mod printer;
mod quote;
mod spec;

pub use self::directive::printf;
use self::printer::Printer;
pub use self::quote::quote;
use self::spec::Spec;
use super::error::Result;
use super::heap::{Buffer, Heap};
use super::value::Value;

/// Writes a value in its default form, `%v`.
pub fn write<'a>(out: &mut Buffer, value: Value<'a>, heap: &Heap<'a>) -> Result<()> {
    Printer { out, heap }.value(value, &Spec::plain(), 0)
}

/// The default form of a value.
pub fn text<'a>(value: Value<'a>, heap: &'a Heap<'a>) -> Result<&'a str> {
    if let Value::Text(text) = value {
        return Ok(text);
    }
    let mut out = Buffer::default();
    write(&mut out, value, heap)?;
    heap.text(out)
}
