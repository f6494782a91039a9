//! The functions that a template may call.

mod age;
mod builtin;
mod call;
mod cases;
mod certificates;
mod convert;
mod dates;
mod decode;
mod definition;
mod dicts;
mod encode;
mod hashes;
mod json;
mod lists;
mod lookup;
mod maths;
mod passwords;
mod paths;
mod random;
mod regexes;
mod semver;
mod strings;
mod toml;
mod types;
mod url;

use std::collections::HashMap;
use std::sync::LazyLock;

use self::call::Call;
use self::definition::Definition;
use super::chance::Dice;
use super::draw::{Draw, Nature};
use super::error::{Fault, Kind, Result};
use super::gap::Lapse;
use super::heap::Heap;
use super::value::Value;

const TABLES: &[&[Definition]] = &[
    age::FUNCTIONS,
    builtin::FUNCTIONS,
    cases::FUNCTIONS,
    certificates::FUNCTIONS,
    convert::FUNCTIONS,
    dates::FUNCTIONS,
    decode::FUNCTIONS,
    dicts::FUNCTIONS,
    encode::FUNCTIONS,
    hashes::FUNCTIONS,
    lists::FUNCTIONS,
    lookup::FUNCTIONS,
    maths::FUNCTIONS,
    passwords::FUNCTIONS,
    paths::FUNCTIONS,
    random::FUNCTIONS,
    regexes::FUNCTIONS,
    semver::FUNCTIONS,
    strings::FUNCTIONS,
    toml::FUNCTIONS,
    types::FUNCTIONS,
    url::FUNCTIONS,
];

static BY_NAME: LazyLock<HashMap<&str, Function>> = LazyLock::new(|| {
    let spellings = |definition: &'static Definition| {
        definition
            .names
            .split(' ')
            .map(move |name| (name, Function { name, definition }))
    };
    TABLES
        .iter()
        .copied()
        .flatten()
        .flat_map(spellings)
        .collect()
});

#[derive(Clone, Copy)]
pub struct Function {
    name: &'static str,
    definition: &'static Definition,
}

pub fn find(name: &str) -> Result<Function> {
    BY_NAME
        .get(name)
        .copied()
        .ok_or_else(|| Fault::new(Kind::UnknownFunction, name))
}

/// A method is called like a function, with its receiver as the last argument.
pub fn method(receiver: Value, name: &str) -> Option<Function> {
    let table = match receiver {
        Value::Time(_) => dates::TIME_METHODS,
        Value::Duration(_) => dates::DURATION_METHODS,
        Value::Version(_) => semver::METHODS,
        _ => return None,
    };
    let definition = table.iter().find(|definition| definition.names == name)?;
    Some(Function {
        name: definition.names,
        definition,
    })
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied()
}

impl Function {
    pub fn reads_clock(self) -> bool {
        self.definition.reads_clock
    }

    pub fn draws(self) -> bool {
        self.definition.nature.is_some()
    }

    pub fn takes_missing(self) -> bool {
        self.definition.takes_missing
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// The truth of the argument after which the others are not evaluated.
    pub fn stops_at(self) -> Option<bool> {
        match self.name {
            "and" => Some(false),
            "or" => Some(true),
            _ => None,
        }
    }

    pub fn call<'a>(
        self,
        args: &[Value<'a>],
        heap: &'a Heap<'a>,
    ) -> Result<(Value<'a>, Option<Lapse>)> {
        let Definition {
            arity,
            body,
            strict,
            nature,
            ..
        } = self.definition;
        let mut call = Call::new(args, heap, *strict);
        let forgiving = !strict && !self.name.starts_with("must");
        let result = heap.work(1).and_then(|()| call.expect(arity));
        match result.and_then(|()| match nature {
            None => body(&call),
            Some(nature) => self.draw(&mut call, *nature),
        }) {
            Err(fault) if forgiving && matches!(fault.kind(), Kind::Arguments | Kind::Call) => {
                Ok((call.fallback(), call.lapse.get()))
            }
            Err(fault) => Err(fault.inside(self.name)),
            Ok(value) => Ok((value, call.lapse.get())),
        }
    }

    fn draw<'a>(self, call: &mut Call<'_, 'a>, nature: Nature) -> Result<Value<'a>> {
        let (heap, position) = (call.heap, call.heap.draws.borrow().len());
        let choice = (heap.choose)(position, nature);
        let dice = Dice::new(choice, (position, self.name), call.args, heap)?;
        call.dice = Some(Box::new(dice));
        let (value, parts) = call.dice().settle((self.definition.body)(call)?, heap)?;
        heap.draws.borrow_mut().push(Draw { nature, parts });
        Ok(value)
    }
}
