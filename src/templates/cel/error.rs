//! Why a condition failed, in a full form and in one that holds no data.

use std::collections::HashSet;
use std::fmt;

use cel::ExecutionError;

use super::limits::Limit;

const PART_BYTES: usize = 512;
pub const PANICKED: &str = "the CEL library failed";

#[derive(Clone, Debug)]
pub struct ConditionError {
    /// Made of fixed words, type names and the condition's own text.
    summary: String,
    /// The only part that may hold data.
    detail: String,
    is_limit: bool,
}

impl ConditionError {
    pub(super) fn new(summary: impl AsRef<str>) -> Self {
        Self {
            summary: shortened(summary.as_ref()),
            detail: String::new(),
            is_limit: false,
        }
    }

    /// `keys` are those that the condition spells out. Any other may have come from the object.
    pub(super) fn evaluating(error: &ExecutionError, keys: &HashSet<String>) -> Self {
        use ExecutionError as E;
        let with = |summary: &str, detail: &str| Self {
            detail: shortened(detail),
            ..Self::new(summary)
        };
        // The library's own texts for the variants that hold values would print whole objects.
        match error {
            E::NoSuchKey(key) if keys.contains(key.as_str()) => {
                Self::new(format!("no such key: {key}"))
            }
            E::NoSuchKey(key) => with("no such key", key),
            E::NoSuchOverload(call) => match (call.function(), call.argument_types()) {
                ("_._" | "_?._" | "_[_]" | "_[?_]", [of, _]) if of != "list" && of != "map" => {
                    Self::new(format!("cannot read a field or an item of {of}"))
                }
                (function, types) => Self::new(format!(
                    "{} does not apply to ({})",
                    function.trim_matches(['_', '@']),
                    types.join(", ")
                )),
            },
            E::FunctionError { function, message } => with(&format!("{function} failed"), message),
            E::UnsupportedBinaryOperator(operator, left, right) => Self::new(format!(
                "{} does not apply to ({}, {})",
                symbol(operator),
                left.type_of(),
                right.type_of()
            )),
            E::UnexpectedType { got, want } => {
                with("a value has the wrong type", &format!("{got}, not {want}"))
            }
            E::ValuesNotComparable(..) => Self::new("the values cannot be compared"),
            E::UnsupportedKeyType(_) | E::UnsupportedIndex(..) => {
                Self::new("a key or an index has the wrong type")
            }
            E::DivisionByZero(_) | E::RemainderByZero(_) => Self::new("division by zero"),
            E::Overflow(operator, ..) => Self::new(format!("{} overflows", symbol(operator))),
            E::IndexOutOfBounds(_) => Self::new("an index is out of range"),
            E::DuplicateKey(_) => Self::new("a map has the same key twice"),
            E::UndeclaredReference(name) => {
                Self::new(format!("{name} cannot be called in this form"))
            }
            other => with("the evaluation failed", &other.to_string()),
        }
    }

    /// The kind of failure, with no value from the object. Safe to show for a Secret.
    pub fn redacted(&self) -> String {
        self.summary.clone()
    }

    pub fn is_limit(&self) -> bool {
        self.is_limit
    }
}

fn symbol(operator: &str) -> &str {
    match operator {
        "add" => "+",
        "sub" => "-",
        "mul" => "*",
        "div" => "/",
        "rem" => "%",
        other => other,
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(PART_BYTES)].to_owned()
}

impl From<Limit> for ConditionError {
    fn from(limit: Limit) -> Self {
        Self {
            is_limit: true,
            ..Self::new(limit.to_string())
        }
    }
}

impl fmt::Display for ConditionError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.detail.as_str() {
            "" => f.write_str(&self.summary),
            detail => write!(f, "{}: {detail}", self.summary),
        }
    }
}

impl std::error::Error for ConditionError {}
