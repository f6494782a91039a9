//! `make bench`: the controller beside a bare apply loop and a peer, each on a fresh control plane.
//!
//! Every time is what a consumer sees, from a watch of its own.

mod bare;
mod chart;
mod fleet;
mod installed;
mod observer;
mod options;
mod probe;
mod relay;
mod report;
mod rows;
mod run;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;

use crate::options::Options;
use crate::report::Report;
use crate::rows::Bench;

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let mut report = Report::load(&options.json)?;
    if !options.report_only {
        if cfg!(debug_assertions) {
            eprintln!("This is a debug build: its figures mean nothing.");
        }
        let mut bench = Bench::new(&options)?;
        for &row in &options.rows {
            eprintln!("== {}", row.name());
            let start = Instant::now();
            if let Some(section) = bench.measure(row).await {
                report.replace(section);
                // After each row, so that an interrupted run keeps what it has.
                report.save(&options.json)?;
            }
            eprintln!("== {} took {:.0?}", row.name(), start.elapsed());
        }
    }
    print!("{report}");
    if let Some(path) = &options.chart {
        let svg = chart::draw(&report).context("the chart needs the fan-out row")?;
        std::fs::write(path, svg).with_context(|| format!("writing {}", path.display()))?;
    }
    Ok(())
}
