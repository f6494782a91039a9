//! Random values, from a cryptographic generator because templates make passwords of them.

use data_encoding::BASE64;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::{Call, Definition, hashes, volatile};
use crate::template::error::Result;
use crate::template::value::Value;

pub const FUNCTIONS: &[Definition] = &[
    volatile("randAlphaNum", 1..=1, |c| {
        characters(c, u8::is_ascii_alphanumeric)
    }),
    volatile("randAlpha", 1..=1, |c| {
        characters(c, u8::is_ascii_alphabetic)
    }),
    volatile("randNumeric", 1..=1, |c| characters(c, u8::is_ascii_digit)),
    volatile("randAscii", 1..=1, |c| characters(c, |_| true)),
    volatile("randBytes", 1..=1, |c| {
        let mut bytes = vec![0; length(c)?];
        rand::fill(&mut bytes[..]);
        c.heap.string(BASE64.encode(&bytes))
    }),
    volatile("randInt", 2..=2, |c| match c.int(0)?..c.int(1)? {
        range if range.is_empty() => Err(c.mismatch(1, "a number above the first")),
        range => Ok(Value::Int(rand::rng().random_range(range))),
    }),
    volatile("shuffle", 1..=1, |c| {
        let text = c.text(0)?;
        c.heap.work(text.len())?;
        let mut letters: Vec<char> = text.chars().collect();
        letters.shuffle(&mut rand::rng());
        c.heap.string(String::from_iter(letters))
    }),
    volatile("uuidv4", 0..=0, |c| {
        c.heap.string(hashes::uuid(rand::random(), 4))
    }),
];

fn length(c: &Call) -> Result<usize> {
    let length = c.int(0)?.try_into().unwrap_or(0);
    c.heap.work(length).map(|()| length)
}

fn characters<'a>(c: &Call<'_, 'a>, wanted: fn(&u8) -> bool) -> Result<Value<'a>> {
    let alphabet: Vec<char> = (b' '..=b'~').filter(wanted).map(char::from).collect();
    let mut rng = rand::rng();
    c.heap.string(
        (0..length(c)?)
            .filter_map(|_| alphabet.choose(&mut rng))
            .collect::<String>(),
    )
}
