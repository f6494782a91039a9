//! Figures, their targets, and the table and JSON that show them.

use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub sections: Vec<Section>,
}

/// The figures of one row, all from one run.
#[derive(Serialize, Deserialize)]
pub struct Section {
    pub row: String,
    pub title: String,
    pub command: String,
    pub machine: String,
    pub figures: Vec<Figure>,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub measure: String,
    /// Who or what was measured: a contender, a setting, or a ratio of two.
    pub subject: String,
    /// The median of the samples.
    pub value: f64,
    pub unit: String,
    pub samples: Vec<f64>,
    pub target: Option<Target>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Target {
    fn verdict(self, value: f64) -> String {
        let (sign, limit, met) = match self {
            Self::AtMost(limit) => ("<=", limit, value <= limit),
            Self::AtLeast(limit) => (">=", limit, value >= limit),
        };
        format!("{sign} {limit}: {}", if met { "met" } else { "MISSED" })
    }
}

impl Section {
    pub fn new(row: String) -> Self {
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        Self {
            row,
            title: String::new(),
            command: format!("make bench ARGS='{}'", arguments.join(" ")),
            machine: machine(),
            figures: Vec::new(),
        }
    }

    /// Adds a sample to the figure of this measure and subject.
    pub fn record(&mut self, measure: &str, subject: &str, unit: &str, sample: f64) -> &mut Figure {
        let known = self.position(measure, subject);
        let index = known.unwrap_or_else(|| {
            // Beside the other figures of its measure.
            let last = self.figures.iter().rposition(|f| f.measure == measure);
            let index = last.map_or(self.figures.len(), |last| last + 1);
            let figure = Figure {
                measure: measure.to_owned(),
                subject: subject.to_owned(),
                value: sample,
                unit: unit.to_owned(),
                samples: Vec::new(),
                target: None,
            };
            self.figures.insert(index, figure);
            index
        });
        let figure = &mut self.figures[index];
        figure.samples.push(sample);
        figure.value = median(&figure.samples);
        figure
    }

    /// Adds the ratio of two subjects' medians, if both were measured.
    pub fn compare(
        &mut self,
        measure: &str,
        [over, under]: [&str; 2],
        target: impl Into<Option<Target>>,
    ) {
        let value = |subject| self.value(measure, subject);
        if let (Some(numerator), Some(denominator)) = (value(over), value(under)) {
            let subject = format!("{over} / {under}");
            self.record(measure, &subject, "x", numerator / denominator)
                .target = target.into();
        }
    }

    pub fn value(&self, measure: &str, subject: &str) -> Option<f64> {
        Some(self.figures[self.position(measure, subject)?].value)
    }

    fn position(&self, measure: &str, subject: &str) -> Option<usize> {
        (self.figures.iter()).position(|f| f.measure == measure && f.subject == subject)
    }
}

impl Figure {
    pub fn aim(&mut self, target: Target) {
        self.target = Some(target);
    }
}

impl Report {
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let parse = || Ok::<_, anyhow::Error>(serde_json::from_slice(&fs::read(path)?)?);
        parse().with_context(|| format!("reading the earlier figures in {}", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(path, text))
            .with_context(|| format!("writing {}", path.display()))
    }

    pub fn replace(&mut self, section: Section) {
        match self.sections.iter_mut().find(|old| old.row == section.row) {
            Some(old) => *old = section,
            None => self.sections.push(section),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sections.iter().try_for_each(|section| section.fmt(f))
    }
}

/// A Markdown table, padded so that it reads in a terminal too.
impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines =
            vec![["Measure", "Of", "Median", "Range (runs)", "Target"].map(String::from)];
        lines.extend(self.figures.iter().map(|figure| {
            let [low, high] = [0.0, 1.0].map(|rank| rounded(percentile(&figure.samples, rank)));
            [
                figure.measure.clone(),
                figure.subject.clone(),
                format!("{} {}", rounded(figure.value), figure.unit),
                match figure.samples.len() {
                    1 => String::new(),
                    runs => format!("{low} to {high} ({runs})"),
                },
                (figure.target.map(|target| target.verdict(figure.value))).unwrap_or_default(),
            ]
        }));
        let width = |column: usize| lines.iter().map(|line| line[column].len()).max();
        let widths: [usize; 5] = std::array::from_fn(|column| width(column).unwrap_or_default());
        lines.insert(1, widths.map(|width| "-".repeat(width)));
        writeln!(
            f,
            "\n### {}\n\n`{}` on {}\n",
            self.title, self.command, self.machine
        )?;
        for line in lines {
            for (cell, width) in line.iter().zip(widths) {
                write!(f, "| {cell:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

fn median(samples: &[f64]) -> f64 {
    let sorted = sorted(samples);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// By nearest rank, so it is always one of the samples.
pub fn percentile(samples: &[f64], rank: f64) -> f64 {
    let position = (rank * samples.len() as f64).ceil() as usize;
    sorted(samples)[position.saturating_sub(1)]
}

fn machine() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!(
        "{cores} cores of {}",
        model.map_or(std::env::consts::ARCH, |(_, name)| name)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_of_medians_and_a_miss_is_marked() {
        let mut section = Section::new("row".into());
        for (ours, bare) in [(9.0, 2.0), (2.0, 1.0), (4.0, 2.0), (2.0, 50.0)] {
            section.record("rotation", "ours", "s", ours);
            section.record("rotation", "bare", "s", bare);
        }
        section.compare("rotation", ["ours", "bare"], Target::AtMost(1.3));
        section.compare("rotation", ["absent", "ours"], Target::AtLeast(3.0));
        let values: Vec<_> = section.figures.iter().map(|figure| figure.value).collect();
        assert_eq!(values, [3.0, 2.0, 1.5]);
        assert!(section.to_string().contains("<= 1.3: MISSED"));
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        let found = [0.0, 0.5, 0.99, 1.0].map(|rank| percentile(&samples, rank));
        assert_eq!(found, [1.0, 100.0, 198.0, 200.0]);
    }
}
