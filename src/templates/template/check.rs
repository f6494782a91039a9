//! Finds unknown names in a syntax tree, also in branches that a render would not take.

use std::collections::HashSet;

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, PipeNode};

use super::error::{Fault, Kind, Result};
use super::functions;

#[derive(Debug, Default)]
pub struct Findings {
    pub clock: bool,
    pub draws: bool,
    /// The paths into the data that it names. It may read anything below them.
    pub paths: HashSet<Vec<String>>,
}

/// The template's own body comes first, and then its definitions.
pub fn names<'t>(bodies: impl Iterator<Item = &'t ListNode>) -> Result<Findings> {
    let mut findings = Findings::default();
    for (index, body) in bodies.enumerate() {
        let mut checker = Checker {
            findings,
            dot_is_root: index == 0,
            ..Checker::default()
        };
        checker.list(body, false)?;
        findings = checker.findings;
    }
    Ok(findings)
}

#[derive(Default)]
struct Checker<'t> {
    visible: HashSet<&'t str>,
    /// The members of `visible`, in the order of their declaration.
    declared: Vec<&'t str>,
    /// Any other dot, and any variable but `$`, lies below a path that was noted when it was set.
    dot_is_root: bool,
    findings: Findings,
}

impl<'t> Checker<'t> {
    fn list(&mut self, list: &'t ListNode, in_range: bool) -> Result<()> {
        list.nodes.iter().try_for_each(|node| match node {
            Node::Action(action) => self.pipeline(&action.pipe),
            Node::If(branch) => self.branch(branch, true, in_range, in_range),
            Node::With(branch) => self.branch(branch, false, in_range, in_range),
            Node::Range(branch) => self.branch(branch, false, true, in_range),
            Node::Template(call) => call.pipe.iter().try_for_each(|pipe| self.pipeline(pipe)),
            Node::List(inner) => self.list(inner, in_range),
            Node::Break(pos) | Node::Continue(pos) if !in_range => {
                Err(Fault::new(Kind::Syntax, "break or continue outside a range").at(pos.offset))
            }
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
        })
    }

    fn branch(
        &mut self,
        branch: &'t BranchNode,
        keeps_dot: bool,
        in_body: bool,
        in_else: bool,
    ) -> Result<()> {
        let (outer, dot_was_root) = (self.declared.len(), self.dot_is_root);
        self.pipeline(&branch.pipe)?;
        self.dot_is_root &= keeps_dot;
        self.list(&branch.body, in_body)?;
        self.dot_is_root = dot_was_root;
        if let Some(otherwise) = &branch.else_body {
            self.list(otherwise, in_else)?;
        }
        for name in self.declared.drain(outer..) {
            self.visible.remove(name);
        }
        Ok(())
    }

    fn pipeline(&mut self, pipe: &'t PipeNode) -> Result<()> {
        for operand in pipe.commands.iter().flat_map(|command| &command.args) {
            self.operand(operand)
                .map_err(|fault| fault.at(operand.pos().offset))?;
        }
        for command in &pipe.commands {
            self.note_paths(&command.args);
        }
        for name in &pipe.decl {
            if pipe.is_assign {
                self.variable(name)
                    .map_err(|fault| fault.at(pipe.pos.offset))?;
            } else if self.visible.insert(name) {
                self.declared.push(name);
            }
        }
        Ok(())
    }

    fn operand(&mut self, operand: &'t Expr) -> Result<()> {
        match operand {
            Expr::Variable(_, name, _) => self.variable(name),
            Expr::Pipe(_, pipe) => self.pipeline(pipe),
            Expr::Chain(_, receiver, _) => {
                self.note_paths(std::slice::from_ref(receiver));
                self.operand(receiver)
            }
            Expr::Identifier(_, name) => {
                let function = functions::find(name)?;
                self.findings.clock |= function.reads_clock();
                self.findings.draws |= function.draws();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn note_paths(&mut self, args: &[Expr]) {
        let is_index = matches!(args.first(), Some(Expr::Identifier(_, name)) if *name == "index");
        for (at, arg) in args.iter().enumerate() {
            let fields = match arg {
                Expr::Dot(_) if self.dot_is_root => &[][..],
                Expr::Field(_, fields) if self.dot_is_root => fields,
                Expr::Variable(_, name, fields) if *name == "$" => fields,
                _ => continue,
            };
            let keys = args[at + 1..].iter().map_while(|key| match key {
                Expr::String(_, key) if is_index && at == 1 => Some(key.to_string()),
                _ => None,
            });
            let path = fields.iter().map(ToString::to_string).chain(keys);
            self.findings.paths.insert(path.collect());
        }
    }

    fn variable(&self, name: &str) -> Result<()> {
        let known = name == "$" || self.visible.contains(name);
        if known {
            Ok(())
        } else {
            Err(Fault::new(Kind::UndefinedVariable, name))
        }
    }
}
