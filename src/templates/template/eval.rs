//! Walks a syntax tree by the rules of Go's `text/template`.

use std::collections::HashMap;

use std::slice::from_ref;

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, Number, PipeNode, SmolStr, TemplateNode};

use super::error::{Fault, Kind, Result};
use super::functions::Function;
use super::gap::{self, Lapse, Operand};
use super::heap::{Buffer, Heap};
use super::limits::{self, Limit};
use super::value::{Element, Value};
use super::{format, functions};

/// What reading an absent key of a map does, as in Go's `missingkey` option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKey {
    Invalid,
    Zero,
    Error,
    /// As `Zero`, but a field of a missing value is missing too, and no error.
    Unset,
}

/// A parsed template, less its text.
#[derive(Debug)]
pub struct Program {
    pub body: ListNode,
    pub definitions: HashMap<String, ListNode>,
    pub missing_key: MissingKey,
}

/// The output, and the first use of a missing value.
pub fn render<'a>(
    template: &'a Program,
    data: &[(&'a str, &'a serde_json::Value)],
    heap: &'a Heap<'a>,
) -> (Result<String>, Option<Fault>) {
    let mut evaluator = Evaluator {
        template,
        heap,
        variables: Vec::new(),
        depth: 0,
        out: Buffer::default(),
        gap: None,
    };
    let entries = data
        .iter()
        .map(|&(key, json)| (key, heap.containers.input(json)));
    let ended = heap.dict(Element::Any, entries).and_then(|root| {
        evaluator.variables.push(("$", root.into()));
        evaluator.list(root, &template.body)
    });
    (ended.map(|_| evaluator.out.finish()), evaluator.gap)
}

struct Evaluator<'a> {
    template: &'a Program,
    heap: &'a Heap<'a>,
    /// Those of the template being run, innermost last.
    variables: Vec<(&'a str, Operand<'a>)>,
    depth: usize,
    out: Buffer,
    gap: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

/// What follows the first word of a command.
#[derive(Clone, Copy, Default)]
struct Arguments<'a> {
    written: &'a [Expr],
    piped: Option<Operand<'a>>,
}

impl Arguments<'_> {
    fn refuse(self) -> Result<()> {
        if self.written.is_empty() && self.piped.is_none() {
            return Ok(());
        }
        Err(Fault::new(
            Kind::NotAFunction,
            "a value cannot take arguments",
        ))
    }
}

impl<'a> Evaluator<'a> {
    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > limits::CALL_DEPTH {
            Err(Limit::CallDepth.into())
        } else {
            Ok(())
        }
    }

    fn list(&mut self, dot: Value<'a>, list: &'a ListNode) -> Result<Flow> {
        self.descend()?;
        self.heap.work(1 + list.nodes.len())?;
        let outer = self.variables.len();
        let mut flow = Flow::Next;
        for node in &list.nodes {
            flow = self
                .node(dot, node)
                .map_err(|fault| fault.at(offset_of(node)))?;
            if flow != Flow::Next {
                break;
            }
        }
        self.variables.truncate(outer);
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, dot: Value<'a>, node: &'a Node) -> Result<Flow> {
        match node {
            Node::Text(text) => self.out.push(&text.text).map(|()| Flow::Next),
            Node::Action(action) => self.action(dot, &action.pipe),
            Node::If(branch) => self.conditional(dot, branch, false),
            Node::With(branch) => self.conditional(dot, branch, true),
            Node::Range(branch) => self.range(dot, branch),
            Node::Template(call) => self.invoke(dot, call),
            Node::List(list) => self.list(dot, list),
            Node::Define(_) => Ok(Flow::Next),
            Node::Break(_) => Ok(Flow::Break),
            Node::Continue(_) => Ok(Flow::Continue),
        }
    }

    fn action(&mut self, dot: Value<'a>, pipe: &'a PipeNode) -> Result<Flow> {
        let printed = self.pipeline(dot, pipe)?;
        if !pipe.decl.is_empty() {
            return Ok(Flow::Next);
        }
        self.note_use(printed.gap);
        match printed.value {
            Value::Missing => self.out.push("<no value>")?,
            value => format::write(&mut self.out, value, self.heap)?,
        }
        Ok(Flow::Next)
    }

    fn note_use(&mut self, gap: Option<&[Expr]>) {
        if let Some(words) = gap {
            self.gap.get_or_insert_with(|| gap::fault(words));
        }
    }

    fn conditional(&mut self, dot: Value<'a>, branch: &'a BranchNode, with: bool) -> Result<Flow> {
        let outer = self.variables.len();
        let value = self.pipeline(dot, &branch.pipe)?.value;
        let flow = match &branch.else_body {
            _ if value.is_true() => self.list(if with { value } else { dot }, &branch.body)?,
            Some(otherwise) => self.list(dot, otherwise)?,
            None => Flow::Next,
        };
        self.variables.truncate(outer);
        Ok(flow)
    }

    fn range(&mut self, dot: Value<'a>, branch: &'a BranchNode) -> Result<Flow> {
        let outer = self.variables.len();
        let subject = self.pipeline(dot, &branch.pipe)?.value;
        let mut rounds = rounds(subject, branch.pipe.decl.len(), self.heap)?.peekable();
        let mut flow = Flow::Next;
        if let (None, Some(otherwise)) = (rounds.peek(), &branch.else_body) {
            flow = self.list(dot, otherwise)?;
        }
        for (key, item) in rounds {
            for (name, value) in branch.pipe.decl.iter().rev().zip([item, key]) {
                *self.variable(name)? = value.into();
            }
            if self.list(item, &branch.body)? == Flow::Break {
                break;
            }
        }
        self.variables.truncate(outer);
        // As in Go, a `break` in the else branch ends only this range.
        Ok(if flow == Flow::Break {
            Flow::Next
        } else {
            flow
        })
    }

    fn invoke(&mut self, dot: Value<'a>, call: &'a TemplateNode) -> Result<Flow> {
        self.heap.scan(call.name.len())?;
        let body = self.template.definitions.get(call.name.as_str());
        let body = body.ok_or_else(|| Fault::new(Kind::UndefinedTemplate, &call.name))?;
        let dot = match &call.pipe {
            Some(pipe) => self.pipeline(dot, pipe)?,
            None => Value::Missing.into(),
        };
        let callers = std::mem::replace(&mut self.variables, vec![("$", dot)]);
        self.list(dot.value, body)?;
        self.variables = callers;
        Ok(Flow::Next)
    }

    fn pipeline(&mut self, dot: Value<'a>, pipe: &'a PipeNode) -> Result<Operand<'a>> {
        self.descend()?;
        let mut piped = None;
        for command in &pipe.commands {
            if let Some(Expr::Nil(pos)) = command.args.first() {
                return Err(Fault::new(Kind::NotAFunction, "nil is not a command").at(pos.offset));
            }
            let mut result = self.command(dot, &command.args, piped)?;
            if result.value.is_nil() {
                result.value = Value::Missing;
                result.gap.get_or_insert(&command.args);
            }
            piped = Some(result);
        }
        let result = piped.unwrap_or(Value::Missing.into());
        for name in &pipe.decl {
            if pipe.is_assign {
                *self.variable(name)? = result;
            } else {
                self.variables.push((name, result));
            }
        }
        self.depth -= 1;
        Ok(result)
    }

    /// The first word, with the others as its arguments.
    fn command(
        &mut self,
        dot: Value<'a>,
        words: &'a [Expr],
        piped: Option<Operand<'a>>,
    ) -> Result<Operand<'a>> {
        let Some((first, written)) = words.split_first() else {
            return Ok(piped.unwrap_or(Value::Missing.into()));
        };
        let args = Arguments { written, piped };
        let result = self.heap.work(1).and_then(|()| match first {
            Expr::Identifier(_, name) => self.call(dot, functions::find(name)?, words, args, None),
            _ => {
                let (mut receiver, path) = self.receiver(dot, first)?;
                let Some((last, leading)) = path.split_last() else {
                    return args.refuse().map(|()| receiver);
                };
                for name in leading {
                    receiver =
                        self.field(dot, receiver.value, (name, words), Arguments::default())?;
                }
                self.field(dot, receiver.value, (last, words), args)
            }
        });
        result.map_err(|fault| fault.at(first.pos().offset))
    }

    /// The value that an operand starts with, and the fields to read from it.
    fn receiver(&mut self, dot: Value<'a>, expr: &'a Expr) -> Result<(Operand<'a>, &'a [SmolStr])> {
        Ok(match expr {
            Expr::Dot(_) => {
                let gap = matches!(dot, Value::Missing).then(|| from_ref(expr));
                (Operand { value: dot, gap }, &[])
            }
            Expr::Field(_, path) => (dot.into(), path),
            Expr::Variable(_, name, path) => (*self.variable(name)?, path),
            Expr::Chain(_, inner, path) => (self.command(dot, from_ref(inner), None)?, path),
            Expr::Pipe(_, pipe) => (self.pipeline(dot, pipe)?, &[]),
            _ => (literal(expr)?.into(), &[]),
        })
    }

    fn variable(&mut self, name: &str) -> Result<&mut Operand<'a>> {
        let index = self.variables.iter().rposition(|(known, _)| *known == name);
        let index = index.ok_or_else(|| Fault::new(Kind::UndefinedVariable, name))?;
        self.heap
            .scan((self.variables.len() - index) * name.len())?;
        Ok(&mut self.variables[index].1)
    }

    /// `words` are those of the command that reads the field.
    fn field(
        &mut self,
        dot: Value<'a>,
        receiver: Value<'a>,
        (name, words): (&str, &'a [Expr]),
        args: Arguments<'a>,
    ) -> Result<Operand<'a>> {
        self.heap.work(1 + name.len() / limits::BYTES_PER_STEP)?;
        let mode = self.template.missing_key;
        let (found, zero) = match receiver {
            Value::Missing => (None, Value::Missing),
            Value::Nil if mode == MissingKey::Unset => (None, Value::Missing),
            Value::Dict(dict) if dict.record().is_some() && dict.get(name).is_none() => {
                return Err(no_such_field(receiver, name));
            }
            Value::Dict(dict) => {
                args.refuse()?;
                (dict.get(name), dict.zero())
            }
            _ => {
                self.note_use(receiver.is_nil().then_some(words));
                let method = functions::method(receiver, name)
                    .ok_or_else(|| no_such_field(receiver, name))?;
                return self.call(dot, method, words, args, Some(receiver));
            }
        };
        let value = match (found, mode) {
            (Some(value), _) => value,
            (None, MissingKey::Error) => {
                return Err(Fault::new(Kind::MissingKey, gap::spell(&words[..1])));
            }
            (None, MissingKey::Invalid) => Value::Missing,
            (None, MissingKey::Zero | MissingKey::Unset) => zero,
        };
        let gap = found.is_none_or(Value::is_nil).then_some(words);
        Ok(Operand { value, gap })
    }

    /// Evaluates the arguments from the left, and no further than the function needs.
    fn call(
        &mut self,
        dot: Value<'a>,
        function: Function,
        words: &'a [Expr],
        args: Arguments<'a>,
        receiver: Option<Value<'a>>,
    ) -> Result<Operand<'a>> {
        let mut values = Vec::with_capacity(args.written.len() + 2);
        let (stop_at, mut written, mut piped) =
            (function.stops_at(), args.written.iter(), args.piped);
        // The last argument that was missing, and whether an empty result would be that argument.
        let (mut gap, mut empty_is_gap) = (None, None);
        while let Some(arg) = match written.next() {
            Some(expr) => Some(self.command(dot, from_ref(expr), None)?),
            None => piped.take(),
        } {
            values.push(arg.value);
            gap = arg.gap.or(gap);
            if matches!(arg.value, Value::Text("")) {
                // `and` and `or` hand on the argument that they stop at, and the others any.
                let others = empty_is_gap.filter(|_| stop_at.is_none());
                empty_is_gap = Some(arg.gap.is_some() && others != Some(false));
            }
            self.note_use(arg.gap.filter(|_| !function.takes_missing()));
            if stop_at.is_some_and(|truth| truth == arg.value.is_true()) {
                break;
            }
        }
        values.extend(receiver);
        let (value, lapse) = function.call(&values, self.heap)?;
        if lapse == Some(Lapse::Undecodable) {
            let fault = Fault::new(Kind::Undecodable, "").inside(function.name());
            self.gap.get_or_insert(fault.at(words[0].pos().offset));
        }
        let gap = match lapse {
            Some(Lapse::Absent) => Some(words),
            _ if value.is_nil() => gap.or(Some(words)),
            _ => gap.filter(|_| matches!(value, Value::Text("")) && empty_is_gap == Some(true)),
        };
        Ok(Operand { value, gap })
    }
}

type Rounds<'a> = Box<dyn Iterator<Item = (Value<'a>, Value<'a>)> + 'a>;

/// The key and the item of each round of a range.
fn rounds<'a>(subject: Value<'a>, variables: usize, heap: &Heap<'a>) -> Result<Rounds<'a>> {
    Ok(match subject {
        Value::Missing | Value::Nil => Box::new(std::iter::empty()),
        Value::List(list) => Box::new((0..).map(Value::Int).zip(list.items.iter().copied())),
        Value::Dict(dict) => Box::new(
            dict.entries(heap)?
                .into_iter()
                .map(|(key, item)| (Value::Text(key), item)),
        ),
        _ if variables > 1 && subject.as_integer().is_some() => {
            return Err(Fault::new(Kind::Range, "a number fills only one variable"));
        }
        Value::Int(count) => Box::new((0..count).map(|n| (Value::Nil, Value::Int(n)))),
        Value::Int64(count) => Box::new((0..count).map(|n| (Value::Nil, Value::Int64(n)))),
        Value::Unsigned(count, kind) => {
            Box::new((0..count).map(move |n| (Value::Nil, Value::Unsigned(n, kind))))
        }
        _ => {
            return Err(Fault::new(
                Kind::Range,
                format!("its type is {}", subject.type_name()),
            ));
        }
    })
}

fn literal(expr: &Expr) -> Result<Value<'_>> {
    Ok(match expr {
        Expr::String(_, text) => Value::Text(text),
        Expr::Bool(_, flag) => Value::Bool(*flag),
        Expr::Number(_, Number::Int(integer)) => Value::Int(*integer),
        Expr::Number(_, Number::Float(float)) => Value::Float(*float),
        Expr::Number(_, Number::Uint(_)) => {
            return Err(Fault::new(Kind::Syntax, "the number overflows int"));
        }
        _ => Value::Nil,
    })
}

fn no_such_field(receiver: Value, name: &str) -> Fault {
    let owner = if receiver.is_nil() {
        "a missing or null value".into()
    } else {
        receiver.type_name()
    };
    Fault::new(Kind::Field, format!("{name} of {owner}"))
}

fn offset_of(node: &Node) -> usize {
    match node {
        Node::Text(text) => text.pos.offset,
        Node::Action(action) => action.pos.offset,
        Node::If(branch) | Node::With(branch) | Node::Range(branch) => branch.pos.offset,
        Node::Template(call) => call.pos.offset,
        Node::List(list) => list.pos.offset,
        Node::Define(define) => define.pos.offset,
        Node::Break(pos) | Node::Continue(pos) => pos.offset,
    }
}
