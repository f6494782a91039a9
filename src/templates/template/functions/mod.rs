//! The functions that a template may call.

mod age;
mod builtin;
mod call;
mod cases;
mod certificates;
mod convert;
mod dates;
mod decode;
mod dicts;
mod encode;
mod hashes;
mod json;
mod lists;
mod lookup;
mod maths;
mod passwords;
mod paths;
mod pattern;
mod random;
mod regexes;
mod semver;
mod strings;
mod toml;
mod types;
mod url;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use self::call::Call;
pub use self::pattern::Pattern;
use super::error::{Fault, Kind, Result};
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

/// The upper end of the arity of a variadic function.
const MANY: usize = usize::MAX;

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

type Body = for<'a> fn(&Call<'_, 'a>) -> Result<Value<'a>>;

struct Definition {
    /// Every spelling, separated by spaces.
    names: &'static str,
    arity: RangeInclusive<usize>,
    body: Body,
    strict: bool,
    volatile: bool,
}

/// A function of Capsule's library. It reads nil as an empty argument, and unless it is spelled
/// `must...` a failure gives an empty result. Manifests rely on both.
const fn lenient(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        names,
        arity,
        body,
        strict: false,
        volatile: false,
    }
}

/// A function whose failure stops the render.
const fn strict(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        strict: true,
        ..lenient(names, arity, body)
    }
}

/// A lenient function that may read the clock or draw random numbers.
const fn volatile(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        volatile: true,
        ..lenient(names, arity, body)
    }
}

/// A volatile function whose failure stops the render, since an empty key might be kept for good.
const fn fresh(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        volatile: true,
        ..strict(names, arity, body)
    }
}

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
    pub fn is_volatile(self) -> bool {
        self.definition.volatile
    }

    /// The truth of the argument after which the others are not evaluated.
    pub fn stops_at(self) -> Option<bool> {
        match self.name {
            "and" => Some(false),
            "or" => Some(true),
            _ => None,
        }
    }

    pub fn call<'a>(self, args: &[Value<'a>], heap: &'a Heap<'a>) -> Result<Value<'a>> {
        let Definition {
            arity,
            body,
            strict,
            ..
        } = self.definition;
        let call = Call::new(args, heap, *strict);
        let forgiving = !strict && !self.name.starts_with("must");
        match heap
            .work(1)
            .and_then(|()| call.expect(arity))
            .and_then(|()| body(&call))
        {
            Err(fault) if forgiving && matches!(fault.kind(), Kind::Arguments | Kind::Call) => {
                Ok(call.fallback())
            }
            result => result.map_err(|fault| fault.inside(self.name)),
        }
    }
}
