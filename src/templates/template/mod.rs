//! Go templates, as generators use them.
//!
//! A library parses the text. The evaluator is ours, so that Go's rules for missing values,
//! error positions and the limits of a render are settled in one place.

mod chance;
mod check;
mod draw;
pub(crate) mod duration;
mod error;
mod eval;
mod format;
mod functions;
mod gap;
mod heap;
mod limits;
mod meter;
mod outline;
mod pattern;
mod pki;
#[cfg(test)]
mod tests;
mod time;
mod value;
mod version;
mod words;

use std::collections::HashMap;
use std::thread;

use gotmpl::parse::{DefineNode, ListNode, Parser};

use self::check::Findings;
pub use self::draw::{Choice, Chooser, Draw, Nature};
pub use self::error::TemplateError;
use self::error::{Fault, Kind};
pub use self::eval::MissingKey;
use self::eval::Program;
pub use self::heap::Clock;
use self::heap::Heap;
pub(crate) use self::pattern::Pattern;
pub use self::words::base64_words;

const PARSER_STACK_BYTES: usize = 16 << 20;

/// What a render depends on, besides its data.
pub struct Setting<'s, 'c> {
    /// Asked every few thousand steps, with the bytes that the render holds. A no ends the render.
    pub may_go_on: &'s dyn Fn(usize) -> bool,
    pub choose: &'s Chooser<'c>,
    pub clock: &'s Clock,
}

pub struct Rendered {
    pub text: Result<String, TemplateError>,
    /// The first missing value that was printed or computed with, or the first failed decode.
    pub gap: Option<TemplateError>,
    pub draws: Vec<Draw>,
}

#[derive(Debug)]
pub struct Template {
    text: String,
    program: Program,
    findings: Findings,
}

impl Template {
    pub fn parse(text: &str, missing_key: MissingKey) -> Result<Self, TemplateError> {
        outline::check(text).map_err(|fault| fault.locate(text))?;
        let (body, defines) = syntax_tree(text)?;
        let bodies = std::iter::once(&body).chain(defines.iter().map(|define| &define.body));
        let findings = check::names(bodies).map_err(|fault| fault.locate(text))?;
        let definitions = index_by_name(defines).map_err(|fault| fault.locate(text))?;
        Ok(Self {
            text: text.to_owned(),
            program: Program {
                body,
                definitions,
                missing_key,
            },
            findings,
        })
    }

    pub fn reads_clock(&self) -> bool {
        self.findings.clock
    }

    /// Whether it names a random or salted function.
    pub fn draws(&self) -> bool {
        self.findings.draws
    }

    /// Whether it names this path into its data, something below it, or something that holds it.
    pub fn may_read(&self, path: &[&str]) -> bool {
        (self.findings.paths.iter()).any(|named| named.iter().zip(path).all(|(a, b)| a == b))
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    /// Renders with `data` as the top-level map. Of two equal keys the later wins.
    pub fn render(&self, data: &[(&str, &serde_json::Value)], setting: &Setting) -> Rendered {
        let choose = |position, nature| (setting.choose)(position, nature);
        let heap = Heap::new(setting.may_go_on, &choose, setting.clock);
        let (text, gap) = eval::render(&self.program, data, &heap);
        Rendered {
            text: text.map_err(|fault| fault.locate(&self.text)),
            gap: gap.map(|fault| fault.locate(&self.text)),
            draws: heap.draws.take(),
        }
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
