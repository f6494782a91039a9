//! Checks how blocks nest, before parsing.
//!
//! The parser takes the end of the text for an `end`, drops whatever follows a stray `end`, and
//! recurses without bound on `else if`.

use super::error::{Fault, Kind, Result};
use super::limits::{self, Limit};

struct Block<'t> {
    keyword: &'t str,
    offset: usize,
    /// The `else if` and `else with` branches of this block and of those around it.
    branches: usize,
    accepts_else: bool,
}

pub fn check(text: &str) -> Result<()> {
    if text.len() > limits::TEXT_BYTES {
        return Err(Limit::Text.into());
    }
    let mut open = Vec::new();
    let mut cursor = 0;
    while let Some(found) = text[cursor..].find("{{") {
        let offset = cursor + found;
        let rest = &text[offset + 2..];
        let (length, parentheses) = measure(rest).map_err(|fault| fault.at(offset))?;
        follow(&rest[..length], offset, &mut open).map_err(|fault| fault.at(offset))?;
        if open.len() + parentheses > limits::NESTING {
            return Err(Fault::from(Limit::Nesting).at(offset));
        }
        cursor = offset + length + 4;
    }
    match open.pop() {
        Some(block) => Err(syntax(format!("{} has no end", block.keyword)).at(block.offset)),
        None => Ok(()),
    }
}

/// The length of an action up to its closing braces, and how deep its parentheses go.
fn measure(action: &str) -> Result<(usize, usize)> {
    let bytes = action.as_bytes();
    let (mut index, mut depth, mut deepest) = (0, 0_usize, 0);
    loop {
        match bytes.get(index..).unwrap_or_default() {
            [] => return Err(syntax("unclosed action")),
            [b'}', b'}', ..] => return Ok((index, deepest)),
            [b'/', b'*', ..] => {
                index += action[index + 2..]
                    .find("*/")
                    .ok_or_else(|| syntax("unclosed comment"))?;
                index += 3;
            }
            [quote @ (b'"' | b'\'' | b'`'), ..] => {
                index += 1;
                while *bytes.get(index).ok_or_else(|| syntax("unclosed quote"))? != *quote {
                    index += if bytes[index] == b'\\' && *quote != b'`' {
                        2
                    } else {
                        1
                    };
                }
            }
            [b'(', ..] => depth += 1,
            [b')', ..] => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
        index += 1;
    }
}

fn follow<'t>(action: &'t str, offset: usize, open: &mut Vec<Block<'t>>) -> Result<()> {
    let action = action.strip_prefix('-').unwrap_or(action).trim_start();
    if let Some((_, after)) = action
        .strip_prefix("/*")
        .and_then(|rest| rest.split_once("*/"))
    {
        let alone = matches!(after.trim(), "" | "-");
        return if alone {
            Ok(())
        } else {
            Err(syntax("a comment must fill its action"))
        };
    }
    let (keyword, rest) = first_word(action);
    match keyword {
        "define" if !open.is_empty() => return Err(syntax("define inside a block")),
        "if" | "with" | "range" | "define" | "block" => {
            let branches = open.last().map_or(0, |outer| outer.branches);
            let accepts_else = !matches!(keyword, "define" | "block");
            open.push(Block {
                keyword,
                offset,
                branches,
                accepts_else,
            });
        }
        "end" => {
            open.pop().ok_or_else(|| syntax("unexpected end"))?;
        }
        "else" => {
            let block = open.last_mut().filter(|block| block.accepts_else);
            let block = block.ok_or_else(|| syntax("unexpected else"))?;
            match first_word(rest.trim_start()).0 {
                "" => block.accepts_else = false,
                chained if chained == block.keyword => block.branches += 1,
                other => return Err(syntax(format!("else {other} after {}", block.keyword))),
            }
            if block.branches > limits::BRANCHES {
                return Err(Limit::Branches.into());
            }
        }
        _ => {}
    }
    Ok(())
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(text.len()),
    )
}

fn syntax(detail: impl AsRef<str>) -> Fault {
    Fault::new(Kind::Syntax, detail)
}
