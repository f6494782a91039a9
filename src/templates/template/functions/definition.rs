//! An entry of a table of functions.

use std::ops::RangeInclusive;

use super::call::Call;
use crate::template::draw::Nature;
use crate::template::error::Result;
use crate::template::value::Value;

pub type Body = for<'a> fn(&Call<'_, 'a>) -> Result<Value<'a>>;

pub struct Definition {
    /// Every spelling, separated by spaces.
    pub names: &'static str,
    pub arity: RangeInclusive<usize>,
    pub body: Body,
    pub strict: bool,
    pub reads_clock: bool,
    /// `None` unless it is random.
    pub nature: Option<Nature>,
    pub takes_missing: bool,
}

impl Definition {
    /// A test or a default, which may be given a missing value.
    pub const fn taking_missing(self) -> Self {
        Self {
            takes_missing: true,
            ..self
        }
    }

    pub const fn drawing(self, nature: Nature) -> Self {
        Self {
            nature: Some(nature),
            ..self
        }
    }
}

pub const RANDOM: Nature = Nature {
    salted: false,
    costly: false,
};

/// A function of Capsule's library. It reads nil as an empty argument, and unless it is spelled
/// `must...` a failure gives an empty result. Manifests rely on both.
pub const fn lenient(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        names,
        arity,
        body,
        strict: false,
        reads_clock: false,
        nature: None,
        takes_missing: false,
    }
}

/// A function whose failure stops the render.
pub const fn strict(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        strict: true,
        ..lenient(names, arity, body)
    }
}

/// A lenient function that may read the clock.
pub const fn clocked(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    Definition {
        reads_clock: true,
        ..lenient(names, arity, body)
    }
}

/// A lenient function that throws `Call::dice`.
pub const fn random(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    lenient(names, arity, body).drawing(RANDOM)
}
