//! Finds unknown names and too deep nesting in a syntax tree, also in branches that are not taken.

use std::collections::HashSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::limits::{self, Limit};
use super::{ConditionError, LIBRARY, NOW, OBJECT, functions};

#[derive(Default)]
pub struct Findings {
    pub reads_the_time: bool,
    pub keys: HashSet<String>,
    /// The variables of the enclosing loops.
    bound: Vec<String>,
}

/// Also joins the dotted names of functions and types, which parse like methods and fields.
pub fn names(tree: &mut IdedExpr) -> Result<Findings, ConditionError> {
    let mut findings = Findings::default();
    findings.visit(tree, 0).map(|()| findings)
}

impl Findings {
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), ConditionError> {
        if depth > limits::NESTING {
            return Err(Limit::Nesting.into());
        }
        if let Some(name) = dotted(node).filter(|name| is_type(name)) {
            node.expr = Expr::Ident(name);
            return Ok(());
        }
        match &mut node.expr {
            Expr::Ident(name) => self.variable(name)?,
            Expr::Call(call) => self.call(call)?,
            Expr::Select(select) => {
                self.keys.insert(select.field.clone());
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth + 1)?;
                let outer = self.bound.len();
                self.bound
                    .extend([each.iter_var.clone(), each.accu_var.clone()]);
                self.visit(&mut each.loop_step, depth + 1)?;
                self.bound.truncate(outer);
                return Ok(());
            }
            Expr::Struct(message) => return Err(unknown("type", &message.type_name)),
            Expr::Unspecified => return Err(ConditionError::new("syntax error")),
            Expr::Literal(_) | Expr::List(_) | Expr::Map(_) => {}
        }
        operands(&mut node.expr)
            .into_iter()
            .try_for_each(|operand| self.visit(operand, depth + 1))
    }

    fn variable(&mut self, name: &str) -> Result<(), ConditionError> {
        match name {
            _ if self.bound.iter().any(|bound| bound == name) => {}
            NOW => self.reads_the_time = true,
            OBJECT => {}
            _ => {
                return Err(ConditionError::new(format!(
                    "unknown variable {name}: a condition sees only {OBJECT} and {NOW}"
                )));
            }
        }
        Ok(())
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<(), ConditionError> {
        if let Some(namespace) = call.target.as_deref().and_then(dotted) {
            let name = format!("{namespace}.{}", call.func_name);
            if LIBRARY.function(&name).is_some() {
                (call.target, call.func_name) = (None, name);
            }
        }
        let name = call.func_name.as_str();
        if let (operators::INDEX, [_, index]) = (name, call.args.as_slice())
            && let Expr::Literal(LiteralValue::String(key)) = &index.expr
        {
            self.keys.insert(key.inner().to_owned());
        }
        let is_operator = name.contains(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
        if is_operator || name == functions::MATCHES || LIBRARY.function(name).is_some() {
            Ok(())
        } else {
            Err(unknown("function", name))
        }
    }
}

/// What a node evaluates directly. A loop has no plain operands: its body runs many times.
pub fn operands(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => (call.target.as_deref_mut().into_iter())
            .chain(&mut call.args)
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// The text of a name such as `a.b.c`.
fn dotted(mut node: &IdedExpr) -> Option<String> {
    let mut parts = Vec::new();
    while let Expr::Select(select) = &node.expr
        && !select.test
    {
        parts.push(select.field.as_str());
        node = &select.operand;
    }
    let Expr::Ident(root) = &node.expr else {
        return None;
    };
    parts.push(root);
    parts.reverse();
    Some(parts.join("."))
}

fn is_type(name: &str) -> bool {
    LIBRARY.types().find_type(name).is_some()
}

fn unknown(what: &str, name: &str) -> ConditionError {
    ConditionError::new(format!("unknown {what} {name}"))
}
