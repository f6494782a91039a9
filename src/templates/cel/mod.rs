//! Conditions in the Common Expression Language, as `policy.condition` uses them.
//!
//! A library parses and evaluates them. It bounds only the rounds of loops, so the syntax tree is
//! rewritten to report all its work to a meter.

mod check;
mod error;
mod functions;
mod input;
mod instrument;
mod limits;
mod meter;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::{fmt, thread};

use cel::common::types::CelBool;
use cel::parser::PrattParser;
use cel::{Context, Env, IdedExpr, ParseErrors, Value};

pub use self::error::ConditionError;
use self::limits::Limit;
use self::meter::Meter;

const OBJECT: &str = "object";
const NOW: &str = "now";
const STACK_BYTES: usize = 16 << 20;

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)
        .expect("the string functions do not collide with the standard ones");
    Arc::new(env)
});

pub struct Condition {
    text: String,
    tree: IdedExpr,
    reads_the_time: bool,
    /// The fields and keys that the text spells out. An error may name these, as they are no data.
    keys: HashSet<String>,
}

impl Condition {
    /// Also refuses unknown variables and functions.
    pub fn parse(text: &str) -> Result<Self, ConditionError> {
        if text.chars().nth(limits::CHARACTERS).is_some() {
            return Err(Limit::Text.into());
        }
        if text.trim().is_empty() {
            return Err(ConditionError::new("the condition is empty"));
        }
        on_own_stack(|| {
            // The library's default parser fills a cache that the whole process shares and never frees.
            let mut tree = PrattParser::new()
                .max_recursion_depth(limits::NESTING as u16)
                .enable_optional_syntax(true)
                .parse(text)
                .map_err(syntax_error)?;
            let findings = check::names(&mut tree)?;
            instrument::meter(&mut tree);
            Ok(Self {
                text: text.to_owned(),
                tree,
                reads_the_time: findings.reads_the_time,
                keys: findings.keys,
            })
        })
    }

    /// Whether the result may change while the object stays the same.
    pub fn reads_the_time(&self) -> bool {
        self.reads_the_time
    }

    /// `object` is null if there is none. A result that is no bool is an error.
    pub fn holds(
        &self,
        object: &serde_json::Value,
        now: jiff::Timestamp,
    ) -> Result<bool, ConditionError> {
        on_own_stack(|| {
            let meter = Arc::new(Meter::default());
            let mut context = Context::with_env(LIBRARY.clone());
            functions::add(&mut context, &meter);
            context.add_variable_as_val(OBJECT, input::object(object)?);
            context.add_variable_as_val(NOW, input::timestamp(now));
            let result = Value::resolve_val(&self.tree, &context);
            if let Some(limit) = meter.passed() {
                return Err(limit.into());
            }
            let value = result.map_err(|error| ConditionError::evaluating(&error, &self.keys))?;
            match value.downcast_ref::<CelBool>() {
                Some(flag) => Ok(*flag.inner()),
                None => Err(ConditionError::new(format!(
                    "the result is of type {}, not bool",
                    value.get_type().name()
                ))),
            }
        })
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Condition").field(&self.text).finish()
    }
}

/// The library recurses with large frames. A thread of its own gives it room, whatever stack the
/// caller has left, and would contain a panic.
fn on_own_stack<T: Send>(
    work: impl FnOnce() -> Result<T, ConditionError> + Send,
) -> Result<T, ConditionError> {
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(|error| ConditionError::new(format!("cannot start a thread: {error}")))?
            .join()
            .unwrap_or_else(|_| Err(ConditionError::new(error::PANICKED)))
    })
}

fn syntax_error(ParseErrors { errors }: ParseErrors) -> ConditionError {
    if errors
        .iter()
        .any(|error| error.msg.starts_with("expression recursion limit"))
    {
        return Limit::Nesting.into();
    }
    // Line 0 marks a remark on the errors as a whole.
    match errors.iter().find(|error| error.pos.0 > 0) {
        Some(error) => {
            let (line, column) = error.pos;
            let cause = error.msg.trim_start_matches("Syntax error: ");
            ConditionError::new(format!(
                "line {line}, column {column}: syntax error: {cause}"
            ))
        }
        None => ConditionError::new("syntax error"),
    }
}
