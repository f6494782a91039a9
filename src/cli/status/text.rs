//! The reports as text, and the progress bar.

use super::report::{Certificate, Report};
use crate::{
    api::status::SourceVersion,
    cli::output::{self, BOLD, GREEN, RED},
    inspect::Counts,
};

const BAR_WIDTH: usize = 30;

pub(super) fn version(source: &SourceVersion) -> String {
    let in_force = match source.version.as_ref().zip(source.since.as_ref()) {
        Some((version, since)) => format!("version {version} since {since}"),
        None => "no version is in every replica".into(),
    };
    match &source.next {
        Some(next) => format!("{in_force}, and {next} is on its way"),
        None => in_force,
    }
}

fn progress(counts: &Counts) -> String {
    let mut text = format!(
        "{} of {} in place",
        output::number(counts.in_place),
        output::number(counts.wanted)
    );
    if counts.accounts > 0 {
        text += &format!(
            ", {} of {} attached",
            output::number(counts.attached),
            output::counted(counts.accounts, "account")
        );
    }
    let others = [
        (counts.failed, "failed"),
        (counts.held, "held"),
        (counts.pending, "pending"),
    ];
    for (count, word) in others.into_iter().filter(|(count, _)| *count > 0) {
        text += &format!(", {} {word}", output::number(count));
    }
    if counts.errors > 0 {
        text += &format!(", {}", output::counted(counts.errors, "error"));
    }
    text
}

pub(super) fn bar(all: &[Counts]) -> String {
    let sum = |field: fn(&Counts) -> usize| all.iter().map(field).sum();
    let total = Counts {
        wanted: sum(|counts| counts.wanted),
        in_place: sum(|counts| counts.in_place),
        accounts: sum(|counts| counts.accounts),
        attached: sum(|counts| counts.attached),
        pending: sum(|counts| counts.pending),
        held: sum(|counts| counts.held),
        failed: sum(|counts| counts.failed),
        errors: sum(|counts| counts.errors),
    };
    let (good, bad) = (total.in_place + total.attached, total.failed + total.held);
    let cells = |count: usize| {
        (count * BAR_WIDTH)
            .checked_div(good + bad + total.pending)
            .unwrap_or(BAR_WIDTH)
    };
    let (filled, failed) = (cells(good), cells(good + bad) - cells(good));
    format!(
        "[{}{}{}] {}",
        output::paint(GREEN, &"#".repeat(filled)),
        output::paint(RED, &"!".repeat(failed)),
        "-".repeat(BAR_WIDTH - filled - failed),
        progress(&total)
    )
}

pub(super) fn text(reports: &[Report]) -> String {
    if reports.is_empty() {
        return "No resources found.\n".into();
    }
    let sections = reports.iter().map(|report| {
        let groups = report
            .groups
            .iter()
            .map(|group| output::group(group, "  ", "", false));
        let certificates = report
            .certificates
            .iter()
            .map(|Certificate { source, expires }| {
                output::indented(
                    &format!("the certificate of {source} is valid until {expires}"),
                    "  ",
                )
            });
        let sources = report
            .sources
            .iter()
            .map(|source| output::indented(&format!("{source}: {}", version(source)), "  "));
        let history = report.history.iter().map(|entry| {
            output::indented(
                &format!("{}Z  {entry}", entry.time.get(..19).unwrap_or_default()),
                "    ",
            )
        });
        format!(
            "{}: {}\n{}{}{}",
            output::paint(BOLD, &report.resource),
            progress(&report.counts),
            groups
                .chain(sources)
                .chain(certificates)
                .collect::<String>(),
            if report.history.is_empty() {
                ""
            } else {
                "  history\n"
            },
            history.collect::<String>()
        )
    });
    sections.collect()
}
