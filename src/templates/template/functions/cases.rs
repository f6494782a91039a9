//! Letter case, and the styles of identifiers.

use super::call::Call;
use super::definition::{Definition, lenient};
use crate::template::error::Result;
use crate::template::value::Value;

pub const FUNCTIONS: &[Definition] = &[
    lenient("toUpper upper toupper uppercase", 1..=1, |c| {
        recase(c, |_, letter| upper(letter))
    }),
    lenient("toLower lower tolower lowercase", 1..=1, |c| {
        recase(c, |_, letter| lower(letter))
    }),
    lenient("swapCase swapcase", 1..=1, |c| {
        recase(c, |_, letter| {
            if letter.is_lowercase() {
                upper(letter)
            } else {
                lower(letter)
            }
        })
    }),
    lenient("untitle", 1..=1, |c| {
        recase(c, |previous, letter| {
            if previous.is_whitespace() {
                lower(letter)
            } else {
                letter
            }
        })
    }),
    lenient("capitalize", 1..=1, |c| first_letter(c, upper)),
    lenient("uncapitalize", 1..=1, |c| first_letter(c, lower)),
    lenient("toTitleCase title titlecase", 1..=1, title),
    lenient("toCamelCase", 1..=1, |c| humped(c, false)),
    lenient("toPascalCase camelcase", 1..=1, |c| humped(c, true)),
    lenient("toSnakeCase snake snakecase", 1..=1, |c| {
        separated(c, '_', lower)
    }),
    lenient("toKebabCase kebab kebabcase", 1..=1, |c| {
        separated(c, '-', lower)
    }),
    lenient("toDotCase", 1..=1, |c| separated(c, '.', lower)),
    lenient("toPathCase", 1..=1, |c| separated(c, '/', lower)),
    lenient("toConstantCase", 1..=1, |c| separated(c, '_', upper)),
];

/// Go maps one character to one, so `ß` stays as it is.
fn upper(letter: char) -> char {
    let mut mapped = letter.to_uppercase();
    mapped
        .next()
        .filter(|_| mapped.len() == 0)
        .unwrap_or(letter)
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn is_gap(letter: char) -> bool {
    matches!(letter, ' ' | '-' | '_')
}

/// Maps each character, given the one before it.
fn recase<'a>(c: &Call<'_, 'a>, mut map: impl FnMut(char, char) -> char) -> Result<Value<'a>> {
    let mut previous = ' ';
    let letters = c
        .text(0)?
        .chars()
        .map(|letter| map(std::mem::replace(&mut previous, letter), letter));
    c.heap.string(letters.collect::<String>())
}

fn first_letter<'a>(c: &Call<'_, 'a>, map: fn(char) -> char) -> Result<Value<'a>> {
    let mut pending = true;
    recase(c, |_, letter| {
        if letter.is_alphabetic() && std::mem::take(&mut pending) {
            map(letter)
        } else {
            letter
        }
    })
}

/// Digits, underscores and a single apostrophe, dot or colon do not end a word.
fn title<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let joins = |letter: char| matches!(letter, '\'' | '\u{2019}' | '.' | ':');
    let mut inside_word = false;
    recase(c, |previous, letter| {
        if letter.is_alphabetic() {
            return if std::mem::replace(&mut inside_word, true) {
                lower(letter)
            } else {
                upper(letter)
            };
        }
        inside_word &= letter.is_numeric() || letter == '_' || (joins(letter) && !joins(previous));
        letter
    })
}

/// Pascal case keeps the other letters as they are. Camel case lowers them.
fn humped<'a>(c: &Call<'_, 'a>, pascal: bool) -> Result<Value<'a>> {
    let mut out = String::new();
    let (mut raise, mut seen_letter) = (pascal, false);
    for letter in c.text(0)?.chars() {
        if is_gap(letter) {
            raise |= seen_letter;
            continue;
        }
        seen_letter |= letter.is_alphabetic();
        out.push(match std::mem::take(&mut raise) {
            true => upper(letter),
            false if pascal => letter,
            false => lower(letter),
        });
    }
    c.heap.string(out)
}

/// A word starts after a gap, at a run of digits, and at a capital that follows or precedes a
/// small letter.
fn separated<'a>(c: &Call<'_, 'a>, separator: char, map: fn(char) -> char) -> Result<Value<'a>> {
    let mut out = String::new();
    let mut previous = '\0';
    let mut letters = c.text(0)?.chars().peekable();
    while let Some(letter) = letters.next() {
        let ends_acronym =
            previous.is_uppercase() && letters.peek().is_some_and(|next| next.is_lowercase());
        let boundary = is_gap(letter)
            || (letter.is_uppercase() && (previous.is_lowercase() || ends_acronym))
            || (letter.is_ascii_digit() && !previous.is_ascii_digit());
        if boundary && previous != separator {
            out.push(separator);
        }
        previous = if is_gap(letter) { separator } else { letter };
        out.extend((!is_gap(letter)).then(|| map(letter)));
    }
    c.heap.string(out)
}
