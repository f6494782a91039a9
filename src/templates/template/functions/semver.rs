//! Semantic versions.

use std::cmp::Ordering;

use super::call::Call;
use super::definition::{Definition, lenient, strict};
use crate::template::error::Result;
use crate::template::value::{Unsigned, Value};
use crate::template::version::Version;

pub const FUNCTIONS: &[Definition] = &[
    lenient("semver", 1..=1, |c| {
        let version = Version::parse(c.text(0)?);
        c.heap
            .version(version.ok_or_else(|| c.refuse(Value::Version(None), "invalid version"))?)
    }),
    lenient("semverCompare", 2..=2, |c| {
        let range = c.text(0)?;
        let satisfied = Version::parse(c.text(1)?).and_then(|version| version.satisfies(range));
        Ok(Value::Bool(satisfied.unwrap_or(false)))
    }),
];

pub const METHODS: &[Definition] = &[
    strict("Major", 1..=1, |c| number(c, 0)),
    strict("Minor", 1..=1, |c| number(c, 1)),
    strict("Patch", 1..=1, |c| number(c, 2)),
    strict("Prerelease", 1..=1, |c| {
        Ok(Value::Text(version(c, 0)?.prerelease))
    }),
    strict("Metadata", 1..=1, |c| {
        Ok(Value::Text(version(c, 0)?.metadata))
    }),
    strict("Original", 1..=1, |c| {
        Ok(Value::Text(version(c, 0)?.original))
    }),
    strict("String", 1..=1, |c| {
        c.heap.string(version(c, 0)?.to_string())
    }),
    strict("Compare", 2..=2, |c| Ok(Value::Int(order(c)? as i64))),
    strict("Equal", 2..=2, |c| Ok(Value::Bool(order(c)?.is_eq()))),
    strict("LessThan", 2..=2, |c| Ok(Value::Bool(order(c)?.is_lt()))),
    strict("GreaterThan", 2..=2, |c| Ok(Value::Bool(order(c)?.is_gt()))),
    strict("IncMajor", 1..=1, |c| next(c, 0)),
    strict("IncMinor", 1..=1, |c| next(c, 1)),
    strict("IncPatch", 1..=1, |c| next(c, 2)),
];

fn version<'a>(c: &Call<'_, 'a>, index: usize) -> Result<&'a Version<'a>> {
    match c.arg(index) {
        Value::Version(version) => version.ok_or_else(|| c.refuse(Value::Nil, "invalid version")),
        _ => Err(c.mismatch(index, "a version")),
    }
}

fn number<'a>(c: &Call<'_, 'a>, place: usize) -> Result<Value<'a>> {
    Ok(Value::Unsigned(
        version(c, 0)?.numbers[place],
        &Unsigned("uint64"),
    ))
}

fn order(c: &Call) -> Result<Ordering> {
    Ok(version(c, 1)?.precedence(version(c, 0)?))
}

fn next<'a>(c: &Call<'_, 'a>, place: usize) -> Result<Value<'a>> {
    let current = version(c, 0)?;
    let mut next = Version {
        prerelease: "",
        metadata: "",
        ..*current
    };
    // The patch after a prerelease is its own release.
    if place < 2 || current.prerelease.is_empty() {
        next.numbers[place] = next.numbers[place].saturating_add(1);
        next.numbers[place + 1..].fill(0);
    }
    let prefix = if current.original.starts_with('v') {
        "v"
    } else {
        ""
    };
    next.original = c.heap.text(format!("{prefix}{next}"))?;
    c.heap.version(next)
}
