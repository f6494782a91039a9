//! Finds a field in the text that it was read from. This runs only to report a flaw.

use serde_saphyr::granit_parser::{Event, Options, Parser};

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Key(String),
    Index(usize),
}

pub fn spell(path: &[Segment]) -> String {
    let spelt = path.iter().map(|segment| match segment {
        Segment::Key(key) => format!(".{key}"),
        Segment::Index(at) => format!("[{at}]"),
    });
    spelt.collect::<String>().replacen('.', "", 1)
}

enum Open {
    /// Holds the next index.
    Sequence(usize),
    /// Holds the key whose value comes next.
    Mapping(Option<String>),
}

/// The line and column of `path` in the document that starts on `first_line`. For a field that is
/// missing, or comes from an alias, it is the nearest thing around it.
pub fn find(text: &str, first_line: usize, path: &[Segment]) -> (usize, usize) {
    let lines_before = first_line.saturating_sub(1);
    let skipped = text.split_inclusive('\n').take(lines_before);
    let text = &text[skipped.map(str::len).sum()..];
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut best = (first_line, 1);
    // Each open collection, and whether it lies on the path.
    let mut open: Vec<(Open, bool)> = Vec::new();
    for (event, span) in Parser::new_from_str_with_options(text, options).map_while(Result::ok) {
        let here = (lines_before + span.start.line(), span.start.col() + 1);
        let started = match &event {
            Event::SequenceStart(..) => Some(Open::Sequence(0)),
            Event::MappingStart(..) => Some(Open::Mapping(None)),
            Event::Scalar(..) | Event::Alias(..) => None,
            Event::SequenceEnd | Event::MappingEnd if open.len() > 1 => {
                open.pop();
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => break,
            _ => continue,
        };
        let wanted = open.len().checked_sub(1).and_then(|depth| path.get(depth));
        let is_key = |key: &String| matches!(wanted, Some(Segment::Key(name)) if name == key);
        let on_path = match open.last_mut() {
            None => true,
            Some((Open::Sequence(next), on_path)) => {
                let found = *on_path && wanted == Some(&Segment::Index(*next));
                best = if found { here } else { best };
                *next += 1;
                found
            }
            Some((Open::Mapping(pending), on_path)) => match (pending.take(), &event) {
                (Some(key), _) => *on_path && is_key(&key),
                (None, Event::Scalar(key, ..)) => {
                    let key = pending.insert(key.to_string());
                    best = if *on_path && is_key(key) { here } else { best };
                    false
                }
                (None, _) => {
                    *pending = Some(String::new());
                    false
                }
            },
        };
        open.extend(started.map(|collection| (collection, on_path)));
    }
    best
}
