//! Walks a syntax tree by the rules of Go's `text/template`.

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, Number, PipeNode, SmolStr, TemplateNode};

use super::error::{Fault, Kind, Result};
use super::heap::{Buffer, Heap};
use super::limits::{self, Limit};
use super::value::{Element, Value};
use super::{MissingKey, Template, format, functions};

pub fn render<'a>(
    template: &'a Template,
    data: &[(&'a str, &'a serde_json::Value)],
    heap: &'a Heap<'a>,
) -> Result<String> {
    let root = heap.dict(
        Element::Any,
        data.iter().map(|&(key, json)| (key, heap.input(json))),
    )?;
    let variables = vec![("$", root)];
    let mut evaluator = Evaluator {
        template,
        heap,
        variables,
        depth: 0,
        out: Buffer::default(),
    };
    evaluator.list(root, &template.body)?;
    Ok(evaluator.out.finish())
}

struct Evaluator<'a> {
    template: &'a Template,
    heap: &'a Heap<'a>,
    /// Those of the template being run, innermost last.
    variables: Vec<(&'a str, Value<'a>)>,
    depth: usize,
    out: Buffer,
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
    piped: Option<Value<'a>>,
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
        match self.pipeline(dot, pipe)? {
            _ if !pipe.decl.is_empty() => {}
            Value::Missing => self.out.push("<no value>")?,
            value => format::write(&mut self.out, value, self.heap)?,
        }
        Ok(Flow::Next)
    }

    fn conditional(&mut self, dot: Value<'a>, branch: &'a BranchNode, with: bool) -> Result<Flow> {
        let outer = self.variables.len();
        let value = self.pipeline(dot, &branch.pipe)?;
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
        let subject = self.pipeline(dot, &branch.pipe)?;
        let mut rounds = rounds(subject, branch.pipe.decl.len(), self.heap)?.peekable();
        let mut flow = Flow::Next;
        if let (None, Some(otherwise)) = (rounds.peek(), &branch.else_body) {
            flow = self.list(dot, otherwise)?;
        }
        for (key, item) in rounds {
            for (name, value) in branch.pipe.decl.iter().rev().zip([item, key]) {
                *self.variable(name)? = value;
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
            None => Value::Missing,
        };
        let callers = std::mem::replace(&mut self.variables, vec![("$", dot)]);
        self.list(dot, body)?;
        self.variables = callers;
        Ok(Flow::Next)
    }

    fn pipeline(&mut self, dot: Value<'a>, pipe: &'a PipeNode) -> Result<Value<'a>> {
        self.descend()?;
        let mut piped = None;
        for (first, written) in pipe.commands.iter().filter_map(|c| c.args.split_first()) {
            if let Expr::Nil(pos) = first {
                return Err(Fault::new(Kind::NotAFunction, "nil is not a command").at(pos.offset));
            }
            let value = self.operand(dot, first, Arguments { written, piped })?;
            piped = Some(if value.is_nil() {
                Value::Missing
            } else {
                value
            });
        }
        let value = piped.unwrap_or(Value::Missing);
        for name in &pipe.decl {
            if pipe.is_assign {
                *self.variable(name)? = value;
            } else {
                self.variables.push((name, value));
            }
        }
        self.depth -= 1;
        Ok(value)
    }

    fn operand(
        &mut self,
        dot: Value<'a>,
        expr: &'a Expr,
        args: Arguments<'a>,
    ) -> Result<Value<'a>> {
        let value = self.heap.work(1).and_then(|()| match expr {
            Expr::Identifier(_, name) => self.call(dot, name, args),
            _ => {
                let (receiver, path) = self.receiver(dot, expr)?;
                self.fields(dot, receiver, path, args)
            }
        });
        value.map_err(|fault| fault.at(expr.pos().offset))
    }

    /// The value that an operand starts with, and the fields to read from it.
    fn receiver(&mut self, dot: Value<'a>, expr: &'a Expr) -> Result<(Value<'a>, &'a [SmolStr])> {
        Ok(match expr {
            Expr::Dot(_) => (dot, &[]),
            Expr::Field(_, path) => (dot, path),
            Expr::Variable(_, name, path) => (*self.variable(name)?, path),
            Expr::Chain(_, inner, path) => (self.operand(dot, inner, Arguments::default())?, path),
            Expr::Pipe(_, pipe) => (self.pipeline(dot, pipe)?, &[]),
            _ => (literal(expr)?, &[]),
        })
    }

    fn variable(&mut self, name: &str) -> Result<&mut Value<'a>> {
        let index = self.variables.iter().rposition(|(known, _)| *known == name);
        let index = index.ok_or_else(|| Fault::new(Kind::UndefinedVariable, name))?;
        self.heap
            .scan((self.variables.len() - index) * name.len())?;
        Ok(&mut self.variables[index].1)
    }

    fn fields(
        &mut self,
        dot: Value<'a>,
        mut receiver: Value<'a>,
        path: &'a [SmolStr],
        args: Arguments<'a>,
    ) -> Result<Value<'a>> {
        let Some((last, leading)) = path.split_last() else {
            return args.refuse().map(|()| receiver);
        };
        for name in leading {
            receiver = self.field(dot, receiver, name, Arguments::default())?;
        }
        self.field(dot, receiver, last, args)
    }

    fn field(
        &mut self,
        dot: Value<'a>,
        receiver: Value<'a>,
        name: &str,
        args: Arguments<'a>,
    ) -> Result<Value<'a>> {
        self.heap.work(1 + name.len() / limits::BYTES_PER_STEP)?;
        let found = match receiver {
            Value::Missing => None,
            Value::Dict(dict) if dict.record().is_some() && dict.get(name).is_none() => {
                return Err(no_such_field(receiver, name));
            }
            Value::Dict(dict) => {
                args.refuse()?;
                let zero = (self.template.missing_key == MissingKey::Zero).then(|| dict.zero());
                dict.get(name).or(zero)
            }
            _ => {
                let method = functions::method(receiver, name)
                    .ok_or_else(|| no_such_field(receiver, name))?;
                let mut values = self.arguments(dot, args, None)?;
                values.push(receiver);
                return method.call(&values, self.heap);
            }
        };
        match found {
            None if self.template.missing_key == MissingKey::Error => {
                Err(Fault::new(Kind::MissingKey, name))
            }
            _ => Ok(found.unwrap_or(Value::Missing)),
        }
    }

    fn call(&mut self, dot: Value<'a>, name: &str, args: Arguments<'a>) -> Result<Value<'a>> {
        let function = functions::find(name)?;
        let values = self.arguments(dot, args, function.stops_at())?;
        function.call(&values, self.heap)
    }

    /// Evaluates from the left, and no further than a value whose truth is `stop_at`.
    fn arguments(
        &mut self,
        dot: Value<'a>,
        args: Arguments<'a>,
        stop_at: Option<bool>,
    ) -> Result<Vec<Value<'a>>> {
        let mut values = Vec::with_capacity(args.written.len() + 1);
        for expr in args.written {
            let value = self.operand(dot, expr, Arguments::default())?;
            values.push(value);
            if stop_at.is_some_and(|truth| truth == value.is_true()) {
                return Ok(values);
            }
        }
        values.extend(args.piped);
        Ok(values)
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
