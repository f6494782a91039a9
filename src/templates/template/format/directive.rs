//! Reads the directives of a `printf` format.

use super::printer::Printer;
use super::spec::Spec;
use crate::template::error::Result;
use crate::template::heap::{Buffer, Heap};
use crate::template::value::Value;

/// Go refuses a larger width or precision.
const LARGEST_COUNT: usize = 1_000_000;

pub fn printf<'a>(format: &str, args: &[Value<'a>], heap: &Heap<'a>) -> Result<Buffer> {
    let mut out = Buffer::default();
    let mut printer = Printer {
        out: &mut out,
        heap,
    };
    let mut reader = Reader {
        rest: format,
        args,
        next: 0,
        reordered: false,
        bad_index: false,
    };
    while let Some((literal, rest)) = reader.rest.split_once('%') {
        heap.work(1)?;
        printer.out.push(literal)?;
        reader.rest = rest;
        let Some(spec) = reader.spec(printer.out)? else {
            printer.out.push("%!(NOVERB)")?;
            break;
        };
        if spec.verb == '%' {
            printer.out.push("%")?;
        } else if reader.bad_index {
            printer.out.push(&format!("%!{}(BADINDEX)", spec.verb))?;
        } else if let Some(value) = reader.argument() {
            printer.value(value, &spec, 0)?;
        } else {
            printer.out.push(&format!("%!{}(MISSING)", spec.verb))?;
        }
    }
    printer.out.push(reader.rest)?;
    if !reader.reordered && reader.next < args.len() {
        list_unused(&args[reader.next..], &mut printer)?;
    }
    Ok(out)
}

fn list_unused<'a>(unused: &[Value<'a>], printer: &mut Printer<'_, 'a>) -> Result<()> {
    for (index, value) in unused.iter().enumerate() {
        printer
            .out
            .push(if index == 0 { "%!(EXTRA " } else { ", " })?;
        if !value.is_nil() {
            printer.out.push(&(value.type_name() + "="))?;
        }
        printer.value(*value, &Spec::plain(), 0)?;
    }
    printer.out.push(")")
}

struct Reader<'r, 'a> {
    rest: &'r str,
    args: &'r [Value<'a>],
    next: usize,
    reordered: bool,
    bad_index: bool,
}

impl<'a> Reader<'_, 'a> {
    fn spec(&mut self, out: &mut Buffer) -> Result<Option<Spec>> {
        self.bad_index = false;
        let flags = self.take_while(|c| "-+# 0".contains(c));
        let [left, plus, sharp, space, zero] = ['-', '+', '#', ' ', '0'].map(|c| flags.contains(c));
        let mut spec = Spec {
            left,
            plus,
            sharp,
            space,
            zero,
            ..Spec::default()
        };

        let width = self.count(out, "%!(BADWIDTH)")?.unwrap_or(0);
        spec.width = width.unsigned_abs();
        spec.left |= width < 0;
        spec.zero &= !spec.left;
        if self.skip('.') {
            spec.precision = self
                .count(out, "%!(BADPREC)")?
                .and_then(|n| n.try_into().ok());
        }
        self.index();

        let mut chars = self.rest.chars();
        let verb = chars.next();
        self.rest = chars.as_str();
        Ok(verb.map(|verb| Spec {
            verb,
            plus: plus && verb != 'v',
            ..spec
        }))
    }

    /// A width or a precision: digits, or `*` for the next argument.
    fn count(&mut self, out: &mut Buffer, complaint: &str) -> Result<Option<isize>> {
        self.index();
        let count = if self.skip('*') {
            self.argument()
                .and_then(Value::as_integer)
                .and_then(|n| isize::try_from(n).ok())
        } else {
            match self.take_while(|c| c.is_ascii_digit()) {
                "" => Some(0),
                digits => digits.parse().ok(),
            }
        };
        let count = count.filter(|count| count.unsigned_abs() <= LARGEST_COUNT);
        if count.is_none() {
            out.push(complaint)?;
        }
        Ok(count)
    }

    /// An explicit argument number, as in `%[2]s`.
    fn index(&mut self) {
        if !self.skip('[') {
            return;
        }
        self.reordered = true;
        let number = self.take_while(|c| c.is_ascii_digit()).parse::<usize>();
        match (number, self.skip(']')) {
            (Ok(number), true) if (1..=self.args.len()).contains(&number) => self.next = number - 1,
            _ => self.bad_index = true,
        }
    }

    fn argument(&mut self) -> Option<Value<'a>> {
        let value = *self.args.get(self.next)?;
        self.next += 1;
        Some(value)
    }

    fn skip(&mut self, expected: char) -> bool {
        self.rest
            .strip_prefix(expected)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken
    }
}
