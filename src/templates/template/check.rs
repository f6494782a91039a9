//! Finds unknown names in a syntax tree, also in branches that a render would not take.

use std::collections::HashSet;

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, PipeNode};

use super::error::{Fault, Kind, Result};
use super::functions;

#[derive(Clone, Copy, Debug, Default)]
pub struct Findings {
    pub clock: bool,
    pub draws: bool,
}

pub fn names<'t>(bodies: impl Iterator<Item = &'t ListNode>) -> Result<Findings> {
    let mut findings = Findings::default();
    for body in bodies {
        let mut checker = Checker {
            findings,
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
    findings: Findings,
}

impl<'t> Checker<'t> {
    fn list(&mut self, list: &'t ListNode, in_range: bool) -> Result<()> {
        list.nodes.iter().try_for_each(|node| match node {
            Node::Action(action) => self.pipeline(&action.pipe),
            Node::If(branch) | Node::With(branch) => self.branch(branch, in_range, in_range),
            Node::Range(branch) => self.branch(branch, true, in_range),
            Node::Template(call) => call.pipe.iter().try_for_each(|pipe| self.pipeline(pipe)),
            Node::List(inner) => self.list(inner, in_range),
            Node::Break(pos) | Node::Continue(pos) if !in_range => {
                Err(Fault::new(Kind::Syntax, "break or continue outside a range").at(pos.offset))
            }
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
        })
    }

    fn branch(&mut self, branch: &'t BranchNode, in_body: bool, in_else: bool) -> Result<()> {
        let outer = self.declared.len();
        self.pipeline(&branch.pipe)?;
        self.list(&branch.body, in_body)?;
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
            Expr::Chain(_, receiver, _) => self.operand(receiver),
            Expr::Identifier(_, name) => {
                let function = functions::find(name)?;
                self.findings.clock |= function.reads_clock();
                self.findings.draws |= function.draws();
                Ok(())
            }
            _ => Ok(()),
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
