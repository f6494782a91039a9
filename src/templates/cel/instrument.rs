//! Rewrites a syntax tree so that it pays for its work.
//!
//! Each value passes through a function that charges its size before anything uses it. That covers
//! every operation whose cost is linear in its operands. The others are priced one by one, and a
//! loop pays for all its rounds before the first.

use std::mem;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::check::operands;
use super::functions;
use super::limits::BYTES_PER_STEP;

/// Evaluating one node, even if it fails and so has no value to charge.
const NODE_STEPS: usize = 2;

pub fn meter(tree: &mut IdedExpr) {
    rewrite(tree, functions::GLANCE);
}

/// Has the node's value pass through `charge`. Returns the fixed steps of evaluating it once.
fn rewrite(node: &mut IdedExpr, charge: &str) -> usize {
    let steps = rewrite_inside(node);
    *node = call(charge, vec![mem::take(node)]);
    steps
}

fn rewrite_inside(node: &mut IdedExpr) -> usize {
    let name_bytes = match &mut node.expr {
        Expr::Comprehension(each) => {
            let round = rewrite_round(&mut each.loop_step, &each.accu_var)
                + (NODE_STEPS + each.iter_var.len() / BYTES_PER_STEP);
            let steps = rewrite(&mut each.iter_range, functions::READ);
            let round = literal(LiteralValue::UInt((round as u64).into()));
            let range = mem::take(&mut each.iter_range);
            each.iter_range = call(functions::LOOP, vec![range, round]);
            return steps + 4 * NODE_STEPS;
        }
        Expr::Ident(name) => name.len(),
        Expr::Select(select) => select.field.len(),
        _ => 0,
    };
    let glanced = glanced_operands(&node.expr);
    let mut steps = NODE_STEPS + name_bytes / BYTES_PER_STEP;
    for (index, operand) in operands(&mut node.expr).into_iter().enumerate() {
        let charge = if glanced.contains(&index) {
            functions::GLANCE
        } else {
            functions::READ
        };
        steps += rewrite(operand, charge);
    }
    if let Expr::Call(original) = &mut node.expr {
        redirect(original);
    }
    steps
}

/// Leaves the shape of a loop's step as it is around the accumulator. By that shape the library
/// knows to grow a list in place, and that `all` and `exists` may outlive an error.
fn rewrite_round(node: &mut IdedExpr, accumulator: &str) -> usize {
    let is_accumulator =
        |node: &IdedExpr| matches!(&node.expr, Expr::Ident(name) if name == accumulator);
    if is_accumulator(node) {
        return NODE_STEPS;
    }
    match &mut node.expr {
        Expr::Call(step) if step.args.iter().any(is_accumulator) => {
            let appends = step.func_name == operators::ADD;
            let operands = step.args.iter_mut().map(|operand| match operand.expr {
                Expr::List(_) if appends => rewrite_inside(operand),
                _ => rewrite_round(operand, accumulator),
            });
            NODE_STEPS + operands.sum::<usize>()
        }
        _ => rewrite(node, functions::READ),
    }
}

/// The operands that are neither copied nor walked, so that their size does not matter.
fn glanced_operands(expr: &Expr) -> &'static [usize] {
    let is_literal = |node: &IdedExpr| matches!(node.expr, Expr::Literal(_));
    match expr {
        Expr::Select(_) => &[0],
        Expr::Call(call) => match call.func_name.as_str() {
            operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT | "size" => &[0],
            operators::EQUALS | operators::NOT_EQUALS if call.args.iter().any(is_literal) => {
                &[0, 1]
            }
            // Searching a list is priced by `functions::IN`.
            operators::IN => &[1],
            _ => &[],
        },
        _ => &[],
    }
}

/// Sends a call whose cost is not linear to the function that prices it.
fn redirect(original: &mut CallExpr) {
    if original.func_name == operators::IN {
        original.func_name = functions::IN.into();
    } else if original.func_name == "duration" && original.target.is_none() {
        original.func_name = functions::DURATION.into();
    } else if functions::is_priced(&original.func_name)
        && let Some(receiver) = original.target.take()
    {
        let name = mem::replace(&mut original.func_name, functions::PRICED.into());
        let name = literal(LiteralValue::String(name.into()));
        original.args.splice(..0, [name, *receiver]);
    }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    let expr = Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    });
    IdedExpr { id: 0, expr }
}

fn literal(value: LiteralValue) -> IdedExpr {
    let expr = Expr::Literal(value);
    IdedExpr { id: 0, expr }
}
