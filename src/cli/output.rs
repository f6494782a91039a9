//! Text for people, and JSON or YAML for programs.

use std::io::{ErrorKind, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::{
    inspect::{
        groups::{Fate, Group, Place, Verb},
        outcome::Action,
    },
    yaml,
};

/// The rest of a group's places is counted. `-o json` has them all.
const PLACES_SHOWN: usize = 5;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

impl OutputArgs {
    pub fn render(
        &self,
        data: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<String> {
        Ok(match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(data)? + "\n",
            Some(Format::Yaml) => yaml::to_string(&serde_json::to_value(data)?),
            None => text(),
        })
    }
}

/// Returns whether anyone is still reading. A closed pipe must not change an exit code.
pub fn print(text: &str) -> anyhow::Result<bool> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

pub fn tell(text: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "{}", printable(text));
}

pub fn tell_notes(notes: &[String]) {
    notes.iter().for_each(|note| tell(&format!("note: {note}")));
}

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn paint(style: Style, text: &str) -> String {
    let text = printable(text);
    match is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty()) {
        true => format!("{style}{text}{style:#}"),
        false => text,
    }
}

/// Tenants write some of what is shown, and must not steer the reader's terminal.
fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

/// With a comma between thousands.
pub fn number(count: usize) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

pub fn indented(text: &str, indent: &str) -> String {
    text.lines()
        .map(|line| format!("{indent}{}\n", printable(line)))
        .collect()
}

/// Columns, as kubectl prints them.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}   "));
        printable(cells.collect::<String>().trim_end()) + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn word(verb: Verb) -> (&'static str, Style) {
    match verb {
        Verb::Does(Action::Delete) => ("delete", RED),
        Verb::Does(Action::Replace) => ("replace", RED),
        Verb::Does(Action::Withdraw) => ("withdraw", RED),
        Verb::Does(Action::Disown) => ("disown", YELLOW),
        Verb::Does(Action::Update) => ("update", YELLOW),
        Verb::Does(Action::TakeOver) => ("takeover", YELLOW),
        Verb::Does(Action::Adopt) => ("adopt", YELLOW),
        Verb::Does(Action::Create) => ("create", GREEN),
        Verb::Does(Action::Attach) => ("attach", GREEN),
        Verb::Does(Action::Detach) => ("detach", RED),
        Verb::Is(Fate::Error) => ("error", RED),
        Verb::Is(Fate::Refused) => ("refused", RED),
        Verb::Is(Fate::Failed) => ("failed", RED),
        Verb::Is(Fate::Held) => ("held", YELLOW),
        Verb::Is(Fate::Kept) => ("kept", YELLOW),
        Verb::Is(Fate::Warning) => ("warning", YELLOW),
        Verb::Is(Fate::Pending) => ("pending", YELLOW),
        Verb::Is(Fate::Skipped) => ("skipped", GREEN),
        Verb::Is(Fate::InPlace) => ("in place", GREEN),
        Verb::Is(Fate::Removed) => ("removed", YELLOW),
    }
}

/// A heading that ends in `suffix`, then the places and the diff or cause. With `here`, the
/// namespace goes without saying.
pub fn group(group: &Group, indent: &str, suffix: &str, here: bool) -> String {
    let (verb, style) = word(group.verb);
    let (subject, places) = subject(group, here);
    let mut text = format!("{indent}{}", paint(style.bold(), &format!("{verb:<8}")));
    let mut detail = group.detail.lines();
    // With nothing else to say, the cause is the heading.
    let subject = subject
        .or_else(|| detail.next().map(str::to_owned))
        .unwrap_or_default();
    text += &format!(" {}{}\n", printable(&subject), paint(DIM, suffix));
    let indent = format!("{indent}         ");
    if let Some(places) = places {
        text += &format!("{indent}{}\n", paint(DIM, &places));
    }
    for line in detail {
        let style = match (group.verb, line.chars().next()) {
            (Verb::Does(_), Some('+')) => GREEN,
            (Verb::Does(_), Some('-')) => RED,
            _ => Style::new(),
        };
        text += &format!("{indent}{}\n", paint(style, line));
    }
    text
}

fn subject(group: &Group, here: bool) -> (Option<String>, Option<String>) {
    let (kind, objects) = (&group.kind, group.objects.as_slice());
    let Some(first) = objects.first().filter(|_| !(here && kind.is_empty())) else {
        return (None, None);
    };
    let list = |spell: fn(&Place) -> String| {
        let shown: Vec<_> = objects.iter().take(PLACES_SHOWN).map(spell).collect();
        Some(match objects.len() - shown.len() {
            0 => shown.join(", "),
            more => format!("{} and {} more", shown.join(", "), number(more)),
        })
    };
    let what = match group.common_name() {
        _ if kind.is_empty() => String::new(),
        Some(name) if objects.len() == 1 || !here && !first.namespace.is_empty() => {
            format!("{kind}/{name} ")
        }
        _ => {
            let places = match here || first.namespace.is_empty() {
                true => list(|place| place.name.to_string()),
                false => list(|place| format!("{}/{}", place.namespace, place.name)),
            };
            return (
                Some(counted(objects.len(), &format!("{kind} object"))),
                places,
            );
        }
    };
    let (subject, places) = match (objects.len(), first.namespace.is_empty()) {
        (1, true) if kind.is_empty() => (format!("for tenant {}", first.tenant), None),
        (count, true) if kind.is_empty() => (
            format!("for {}", counted(count, "tenant")),
            list(|place| place.tenant.to_string()),
        ),
        (_, cluster_scoped) if here || cluster_scoped => (what.trim_end().to_owned(), None),
        (1, _) => (format!("{what}in {}", first.namespace), None),
        (count, _) => (
            format!("{what}in {}", counted(count, "namespace")),
            list(|place| place.namespace.to_string()),
        ),
    };
    (Some(subject), places)
}
