//! Values that are missing. A render goes on as Go's would, and reports the first that it used.

use gotmpl::parse::{Expr, Number};

use super::error::{Fault, Kind};
use super::value::Value;

/// A value and, if it only stands for a missing one, the words of the template that gave it.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub value: Value<'a>,
    pub gap: Option<&'a [Expr]>,
}

impl<'a> From<Value<'a>> for Operand<'a> {
    fn from(value: Value<'a>) -> Self {
        Self { value, gap: None }
    }
}

/// Why the result of a function is no real value, though it may look like one.
#[derive(Clone, Copy, PartialEq)]
pub enum Lapse {
    Absent,
    Undecodable,
}

pub fn fault(words: &[Expr]) -> Fault {
    let fault = Fault::new(Kind::Absent, spell(words));
    match words.first() {
        Some(first) => fault.at(first.pos().offset),
        None => fault,
    }
}

/// Quotes the template and never its data. Of its strings, only the keys of a look-up are shown.
pub fn spell(words: &[Expr]) -> String {
    let looks_up = matches!(words, [Expr::Identifier(_, name), ..] if matches!(name.as_str(), "index" | "get"));
    let spelt = words.iter().map(|word| match word {
        Expr::Dot(_) => ".".into(),
        Expr::Field(_, path) => format!(".{}", path.join(".")),
        Expr::Variable(_, name, path) if path.is_empty() => name.to_string(),
        Expr::Variable(_, name, path) => format!("{name}.{}", path.join(".")),
        Expr::Chain(_, inner, path) => {
            format!("{}.{}", spell(std::slice::from_ref(inner)), path.join("."))
        }
        Expr::Pipe(_, pipe) => {
            let commands = pipe.commands.iter().map(|command| spell(&command.args));
            format!("({})", commands.collect::<Vec<_>>().join(" | "))
        }
        Expr::Identifier(_, name) => name.to_string(),
        Expr::String(_, key) if looks_up => format!("{key:?}"),
        Expr::Number(_, Number::Int(position)) if looks_up => position.to_string(),
        _ => "…".into(),
    });
    spelt.collect::<Vec<String>>().join(" ")
}
