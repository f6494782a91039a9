//! Why a template failed, in a full form and in one that holds no data.

use std::fmt;

use super::limits::Limit;

const DETAIL_BYTES: usize = 512;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Debug)]
pub struct TemplateError {
    line: usize,
    column: usize,
    fault: Fault,
}

impl TemplateError {
    /// The position, the function and the kind of failure. Safe to show when a Secret was read.
    pub fn redacted(&self) -> String {
        let Self {
            line,
            column,
            fault,
        } = self;
        let (kind, path) = (fault.kind(), &fault.0.detail);
        match fault.0.function {
            Some(function) => format!("line {line}, column {column}: {function}: {kind}"),
            None if kind.quotes_only_the_template() => {
                format!("line {line}, column {column}: {kind}: {path}")
            }
            None => format!("line {line}, column {column}: {kind}"),
        }
    }

    /// Whether the render used up its time or memory, so that finding the error was costly.
    pub fn is_exhausted(&self) -> bool {
        use super::limits::Limit::{Clock, Keys, Memory, Steps, String};
        matches!(
            self.fault.kind(),
            Kind::Limit(Clock | Keys | Memory | Steps | String)
        )
    }

    /// Whether a value is missing, so that a default would help.
    pub fn is_absence(&self) -> bool {
        self.fault.kind() == Kind::Absent
    }

    pub fn is_limit(&self) -> bool {
        matches!(self.fault.kind(), Kind::Limit(_))
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.fault.0.detail.as_str() {
            detail if detail.is_empty() || self.fault.kind().quotes_only_the_template() => {
                f.write_str(&self.redacted())
            }
            detail => write!(f, "{}: {detail}", self.redacted()),
        }
    }
}

impl std::error::Error for TemplateError {}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Kind {
    #[error("syntax error")]
    Syntax,
    #[error("the parser failed")]
    Parser,
    #[error("unknown function")]
    UnknownFunction,
    #[error("undefined variable")]
    UndefinedVariable,
    #[error("undefined template")]
    UndefinedTemplate,
    #[error("map has no entry for key")]
    MissingKey,
    #[error("missing value")]
    Absent,
    #[error("its input cannot be decoded")]
    Undecodable,
    #[error("cannot read field")]
    Field,
    #[error("cannot range over value")]
    Range,
    #[error("not a function")]
    NotAFunction,
    #[error("wrong arguments")]
    Arguments,
    #[error("call failed")]
    Call,
    #[error("stopped by the template")]
    Stopped,
    #[error("the render was interrupted")]
    Interrupted,
    #[error("binary data used as text")]
    Binary,
    #[error("{0}")]
    Limit(Limit),
}

impl Kind {
    fn quotes_only_the_template(self) -> bool {
        matches!(self, Self::MissingKey | Self::Absent)
    }
}

/// A failure on its way up. Boxed, to keep the evaluator's stack frames small.
#[derive(Clone, Debug)]
pub struct Fault(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    kind: Kind,
    /// The only part that may hold data.
    detail: String,
    function: Option<&'static str>,
    offset: Option<usize>,
}

impl Fault {
    pub fn new(kind: Kind, detail: impl AsRef<str>) -> Self {
        let detail = detail.as_ref();
        let detail = detail[..detail.floor_char_boundary(DETAIL_BYTES)].to_owned();
        Self(Box::new(Facts {
            kind,
            detail,
            function: None,
            offset: None,
        }))
    }

    pub fn call(why: impl AsRef<str>) -> Self {
        Self::new(Kind::Call, why)
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// Records the position, unless a more exact one is known.
    pub fn at(mut self, offset: usize) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub fn inside(mut self, function: &'static str) -> Self {
        self.0.function.get_or_insert(function);
        self
    }

    pub fn at_line(self, line: usize, column: usize) -> TemplateError {
        TemplateError {
            line,
            column,
            fault: self,
        }
    }

    pub fn locate(self, text: &str) -> TemplateError {
        let before = &text[..text.floor_char_boundary(self.0.offset.unwrap_or(0))];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        self.at_line(before.matches('\n').count() + 1, column)
    }
}

impl From<Limit> for Fault {
    fn from(limit: Limit) -> Self {
        Self::new(Kind::Limit(limit), "")
    }
}
