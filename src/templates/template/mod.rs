//! Go templates, as generators use them.
//!
//! A library parses the text. The evaluator is ours, so that Go's rules for missing values,
//! error positions and the limits of a render are settled in one place.

mod check;
pub(crate) mod duration;
mod error;
mod eval;
mod format;
mod functions;
mod heap;
mod limits;
mod outline;
mod pki;
#[cfg(test)]
mod tests;
mod time;
mod value;
mod version;

use std::collections::HashMap;
use std::thread;

use gotmpl::parse::{DefineNode, ListNode, Parser};

pub use self::error::TemplateError;
use self::error::{Fault, Kind};
pub(crate) use self::functions::Pattern;
use self::heap::Heap;

const PARSER_STACK_BYTES: usize = 16 << 20;

/// What reading an absent key of a map does, as in Go's `missingkey` option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKey {
    Invalid,
    Zero,
    Error,
}

#[derive(Debug)]
pub struct Template {
    text: String,
    body: ListNode,
    definitions: HashMap<String, ListNode>,
    missing_key: MissingKey,
    volatile: bool,
}

impl Template {
    pub fn parse(text: &str, missing_key: MissingKey) -> Result<Self, TemplateError> {
        outline::check(text).map_err(|fault| fault.locate(text))?;
        let (body, defines) = syntax_tree(text)?;
        let bodies = std::iter::once(&body).chain(defines.iter().map(|define| &define.body));
        let volatile = check::names(bodies)
            .map_err(|fault| fault.locate(text))?
            .volatile;
        let definitions = index_by_name(defines).map_err(|fault| fault.locate(text))?;
        Ok(Self {
            text: text.to_owned(),
            body,
            definitions,
            missing_key,
            volatile,
        })
    }

    /// Whether equal data may give different output, through the clock or a random function.
    pub fn is_volatile(&self) -> bool {
        self.volatile
    }

    /// Renders with `data` as the top-level map. Of two equal keys the later wins.
    pub fn render(&self, data: &[(&str, &serde_json::Value)]) -> Result<String, TemplateError> {
        self.render_while(data, &|_| true)
    }

    /// As `render`, until `may_go_on` says no. It is asked every few thousand steps, with the
    /// bytes that the render holds.
    pub fn render_while(
        &self,
        data: &[(&str, &serde_json::Value)],
        may_go_on: &dyn Fn(usize) -> bool,
    ) -> Result<String, TemplateError> {
        let heap = Heap::new(may_go_on);
        eval::render(self, data, &heap).map_err(|fault| fault.locate(&self.text))
    }
}

fn syntax_tree(text: &str) -> Result<(ListNode, Vec<DefineNode>), TemplateError> {
    use gotmpl::TemplateError::{Lex, Parse};

    // The parser's stack frames are large and it indexes its tokens unchecked. A thread of its own
    // gives it room, whatever stack the caller has left, and contains a panic.
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        parser
            .spawn_scoped(scope, || Parser::new(text, "{{", "}}")?.parse())
            .map(|thread| thread.join())
    });
    match parsed.map_err(|error| Fault::new(Kind::Parser, error.to_string()).locate(text))? {
        Ok(Ok(tree)) => Ok(tree),
        Ok(Err(
            Parse {
                line, col, message, ..
            }
            | Lex {
                line, col, message, ..
            },
        )) => Err(Fault::new(Kind::Syntax, message).at_line(line, col)),
        _ => Err(Fault::new(Kind::Parser, "").locate(text)),
    }
}

fn index_by_name(defines: Vec<DefineNode>) -> Result<HashMap<String, ListNode>, Fault> {
    let mut definitions = HashMap::<String, ListNode>::new();
    for DefineNode { pos, name, body } in defines {
        if definitions
            .get(name.as_str())
            .is_none_or(ListNode::is_empty_tree)
        {
            definitions.insert(name.into(), body);
        } else if !body.is_empty_tree() {
            let detail = format!("template {name:?} is defined twice");
            return Err(Fault::new(Kind::Syntax, detail).at(pos.offset));
        }
    }
    Ok(definitions)
}
