//! Random values, from a cryptographic generator because templates make passwords of them.

use data_encoding::BASE64;

use super::call::Call;
use super::definition::{Definition, random};
use super::hashes;
use crate::template::error::Result;
use crate::template::value::Value;

pub const FUNCTIONS: &[Definition] = &[
    random("randAlphaNum", 1..=1, |c| {
        characters(c, u8::is_ascii_alphanumeric)
    }),
    random("randAlpha", 1..=1, |c| {
        characters(c, u8::is_ascii_alphabetic)
    }),
    random("randNumeric", 1..=1, |c| characters(c, u8::is_ascii_digit)),
    random("randAscii", 1..=1, |c| {
        // A quote in a stand-in would break the same template every time.
        match c.dice().is_stand_in() {
            true => characters(c, u8::is_ascii_alphanumeric),
            false => characters(c, |_| true),
        }
    }),
    random("randBytes", 1..=1, |c| {
        let mut bytes = vec![0; length(c)?];
        c.dice().fill(&mut bytes);
        c.heap.string(BASE64.encode(&bytes))
    }),
    random("randInt", 2..=2, |c| match c.int(0)?..c.int(1)? {
        range if range.is_empty() => Err(c.mismatch(1, "a number above the first")),
        range => {
            let above = c.dice().up_to(range.end.abs_diff(range.start) - 1);
            Ok(Value::Int(range.start.wrapping_add_unsigned(above)))
        }
    }),
    random("shuffle", 1..=1, |c| {
        let text = c.text(0)?;
        c.heap.work(text.len())?;
        let mut letters: Vec<char> = text.chars().collect();
        for last in (1..letters.len()).rev() {
            letters.swap(last, c.dice().up_to(last as u64) as usize);
        }
        c.heap.string(String::from_iter(letters))
    }),
    random("uuidv4", 0..=0, |c| {
        c.heap.string(hashes::uuid(c.dice().bytes(), 4))
    }),
];

fn length(c: &Call) -> Result<usize> {
    let length = c.int(0)?.try_into().unwrap_or(0);
    c.heap.work(length).map(|()| length)
}

fn characters<'a>(c: &Call<'_, 'a>, wanted: fn(&u8) -> bool) -> Result<Value<'a>> {
    let alphabet: Vec<char> = (b' '..=b'~').filter(wanted).map(char::from).collect();
    let highest = alphabet.len() as u64 - 1;
    c.heap.string(
        (0..length(c)?)
            .map(|_| alphabet[c.dice().up_to(highest) as usize])
            .collect::<String>(),
    )
}
