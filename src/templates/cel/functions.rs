//! The functions that a rewritten tree calls. No condition can spell a name that starts with `@`.

use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr};
use cel::common::types::{CelBool, CelDuration, CelList, CelMap, CelString, CelUInt};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr, Value};
use chrono::TimeDelta;

use super::limits::BYTES_PER_STEP;
use super::meter::{Meter, VALUE_STEPS, length, weight};
use crate::template::duration;

/// Charges a value's whole size, and gives the value.
pub const READ: &str = "@read";
/// The same, except that a list or a map that was not built or copied just now is free.
pub const GLANCE: &str = "@glance";
/// Takes a range and the steps of one round, charges all rounds, and gives the range.
pub const LOOP: &str = "@loop";
/// Takes a method's name, receiver and arguments, and charges its price before calling it.
pub const PRICED: &str = "@priced";
pub const IN: &str = "@member";
pub const DURATION: &str = "@duration";
pub const MATCHES: &str = "matches";

/// `format` writes up to 400 bytes for one number.
const FORMAT_GROWTH: usize = 8;

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
type Body = for<'b, 'v> fn(&Meter, Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v>;
type Function =
    Box<dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> + Send + Sync>;

pub fn add(context: &mut Context, meter: &Arc<Meter>) {
    let bodies: [(&str, Body); 7] = [
        (READ, read),
        (GLANCE, glance),
        (LOOP, rounds),
        (PRICED, priced),
        (IN, member),
        (DURATION, duration),
        (MATCHES, matches),
    ];
    for (name, body) in bodies {
        let meter = meter.clone();
        let function: Function = Box::new(move |call| {
            let mut args = std::mem::take(&mut call.args);
            if let Some(receiver) = call.this.take() {
                args.insert(0, receiver);
            }
            body(&meter, args)
        });
        context
            .add_function(name, function)
            .expect("the library, built without regular expressions, has none of these names");
    }
}

fn read<'b, 'v>(meter: &Meter, mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let value = args.swap_remove(0);
    meter.work(weight(value.as_ref())).map(|()| value)
}

fn glance<'b, 'v>(meter: &Meter, mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    if args[0].is_owned() {
        return read(meter, args);
    }
    let value = args.swap_remove(0);
    let steps = length(value.as_ref()) / BYTES_PER_STEP;
    meter.work(steps).map(|()| value)
}

fn rounds<'b, 'v>(meter: &Meter, mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let round = args[1].downcast_ref::<CelUInt>();
    let round = round.map_or(usize::MAX, |steps| *steps.inner() as usize);
    let range = args.swap_remove(0);
    let steps = items(range.as_ref()).saturating_mul(round);
    meter.work(steps).map(|()| range)
}

fn items(value: &dyn Val) -> usize {
    let list = value.downcast_ref::<CelList>();
    list.map(|list| list.inner().len())
        .or_else(|| Some(value.downcast_ref::<CelMap>()?.inner().len()))
        .unwrap_or(0)
}

fn text<'b>(value: &'b CowVal) -> Option<&'b str> {
    value.downcast_ref::<CelString>().map(|text| text.inner())
}

pub fn is_priced(method: &str) -> bool {
    matches!(
        method,
        "replace" | "split" | "join" | "indexOf" | "lastIndexOf" | "format"
    )
}

/// The steps of a method beyond one pass over its operands.
fn price(method: &str, receiver: &CowVal, args: &[CowVal]) -> usize {
    let argument = |index: usize| args.get(index).and_then(text).unwrap_or("");
    let subject = text(receiver).unwrap_or("");
    let found = || subject.matches(argument(0)).count();
    let bytes = |count: usize, each: usize| count.saturating_mul(each) / BYTES_PER_STEP;
    match method {
        "replace" => bytes(found(), BYTES_PER_STEP / 4 + argument(1).len()),
        "split" => found() * VALUE_STEPS,
        "join" => bytes(items(receiver.as_ref()), argument(0).len()),
        "format" => FORMAT_GROWTH * args.first().map_or(0, |list| weight(list.as_ref())),
        // The searches widen each character to four bytes, and compare at every position.
        _ => bytes(subject.len() + argument(0).len(), 4 + argument(0).len() / 4),
    }
}

fn priced<'b, 'v>(meter: &Meter, mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let method = text(&args.remove(0)).unwrap_or("").to_owned();
    meter.work(price(&method, &args[0], &args[1..]))?;
    // The library offers no way to call a method but to evaluate a tree.
    let mut context = Context::with_env(super::LIBRARY.clone());
    let node = |expr| IdedExpr { id: 0, expr };
    let mut operands = Vec::new();
    for (index, value) in args.into_iter().enumerate() {
        let name = format!("operand{index}");
        context.add_variable_as_val(&name, value.into_owned());
        operands.push(node(Expr::Ident(name)));
    }
    let call = node(Expr::Call(CallExpr {
        func_name: method,
        target: Some(Box::new(operands.remove(0))),
        args: operands,
    }));
    let result = Value::resolve_val(&call, &context)?.into_owned();
    Ok(CowVal::Owned(result))
}

fn member<'b, 'v>(meter: &Meter, args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (wanted, among) = (args[0].as_ref(), args[1].as_ref());
    if among.downcast_ref::<CelList>().is_some() {
        meter.work(items(among).saturating_mul(weight(wanted)))?;
    }
    let container = among.as_container().ok_or_else(|| misuse("in", &args))?;
    Ok(CowVal::owned(CelBool::from(container.contains(wanted)?)))
}

/// The library's own ignores whatever follows the last unit that it knows, as in `1h30`.
fn duration<'b, 'v>(meter: &Meter, mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    match args.as_slice() {
        [value] if value.downcast_ref::<CelDuration>().is_some() => Ok(args.swap_remove(0)),
        [value] if let Some(text) = text(value) => {
            meter.work(text.len())?;
            let nanoseconds = duration::parse(text).ok_or_else(|| {
                let expected = "want a text such as 1h30m, in h, m, s, ms, us or ns";
                ExecutionError::function_error("duration", expected)
            })?;
            let span = TimeDelta::nanoseconds(nanoseconds);
            Ok(CowVal::owned(CelDuration::from(span)))
        }
        _ => Err(misuse("duration", &args)),
    }
}

/// The library's own compiles a pattern of any size, anew on each call, and not in Go's syntax.
fn matches<'b, 'v>(meter: &Meter, args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let texts: Vec<_> = args.iter().map(text).collect();
    let [Some(subject), Some(pattern)] = texts[..] else {
        return Err(misuse(MATCHES, &args));
    };
    let pattern = meter.pattern(pattern)?.ok_or_else(|| {
        ExecutionError::function_error(MATCHES, "the pattern is not a regular expression")
    })?;
    meter.pattern_work(pattern.search_steps(subject))?;
    Ok(CowVal::owned(CelBool::from(
        pattern.regex.is_match(subject),
    )))
}

fn misuse(function: &str, args: &[CowVal]) -> ExecutionError {
    let types = args.iter().map(|arg| arg.get_type().name().to_owned());
    ExecutionError::no_such_overload(function, types.collect())
}
