//! The controller's health, memory and output, sampled while the churn runs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::ExitStatus;
use std::time::Instant;

use e2e::marker::Detector;
use e2e::prelude::*;
use tokio::time::{sleep, timeout};

use crate::{Verdict, verdict};

/// A change or a probe that takes this long counts as a stall.
pub const STALL: Duration = Duration::from_secs(30);
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// Statuses are costly to list, so they are searched with every fifth report.
const SEARCH_EVERY: u32 = 5;
/// Memory is flat if it grows by no more than this share, plus a little for a small process.
const GROWTH: (f64, f64) = (0.10, 4.0);

pub struct Vitals {
    detector: Detector,
    log: BufReader<File>,
    /// The start of a line that is still being written.
    line: Vec<u8>,
    log_bytes: usize,
    resident_mib: Vec<f64>,
    health_checks: usize,
    unhealthy: Vec<String>,
    leaks: Vec<String>,
}

impl Vitals {
    pub fn new(controller: &Controller) -> Self {
        Self {
            detector: Detector::default(),
            log: BufReader::new(File::open(controller.log_path()).expect("the log can be read")),
            line: Vec::new(),
            log_bytes: 0,
            resident_mib: Vec::new(),
            health_checks: 0,
            unhealthy: Vec::new(),
            leaks: Vec::new(),
        }
    }

    /// Returns only if the controller ends.
    pub async fn record(&mut self, api: &Client, controller: &mut Controller) -> ExitStatus {
        let (started, mut reports) = (Instant::now(), 0);
        loop {
            if let Some(status) = controller.exit_status() {
                return status;
            }
            self.resident_mib.extend(controller.resident_memory_mib());
            self.check_health(controller, started).await;
            self.search_log();
            if started.elapsed() > REPORT_EVERY * (reports + 1) {
                reports += 1;
                if reports % SEARCH_EVERY == 0 {
                    self.search_reports(api, controller).await;
                }
                println!(
                    "minute {reports}: {:.0} MiB resident, {} MiB of log, {} failed health checks, {} leaks",
                    self.resident_mib.last().unwrap_or(&f64::NAN),
                    self.log_bytes >> 20,
                    self.unhealthy.len(),
                    self.leaks.len(),
                );
            }
            sleep(SAMPLE_EVERY).await;
        }
    }

    async fn check_health(&mut self, controller: &Controller, started: Instant) {
        // A scrape costs more than a probe, and Prometheus would not come every second either.
        let scrape = self.health_checks.is_multiple_of(15).then_some("/metrics");
        self.health_checks += 1;
        for path in std::iter::once("/healthz").chain(scrape) {
            match timeout(STALL, controller.get(path)).await {
                Ok(Ok((200, text))) => self.leaks.extend(self.detector.find(path, &text)),
                other => (self.unhealthy)
                    .push(format!("{path} after {:.0?}: {other:?}", started.elapsed())),
            }
        }
    }

    fn search_log(&mut self) {
        loop {
            self.log_bytes += self
                .log
                .read_until(b'\n', &mut self.line)
                .expect("the log can be read");
            if !self.line.ends_with(b"\n") {
                return;
            }
            self.leaks.extend(
                self.detector
                    .find("log", &String::from_utf8_lossy(&self.line)),
            );
            self.line.clear();
        }
    }

    async fn search_reports(&mut self, api: &Client, controller: &Controller) {
        let search = async || self.detector.search_reports(api, controller).await;
        let leaks = eventually("statuses and Events to be listed", search).await;
        self.leaks.extend(leaks);
    }

    pub fn judge_liveness(&self) -> Verdict {
        match self.unhealthy.first() {
            None => Ok(format!("{} health checks", self.health_checks)),
            Some(first) => Err(format!("{} failures, first {first}", self.unhealthy.len())),
        }
    }

    /// Compares the last quarter with the second. The first is for warming up.
    pub fn judge_memory(&self, controller: &Controller) -> Verdict {
        let quarter = self.resident_mib.len() / 4;
        if quarter == 0 {
            return Err("not measured: it is read from /proc".into());
        }
        let medians = [0, 1, 2, 3].map(|index| {
            let mut samples = self.resident_mib[index * quarter..][..quarter].to_vec();
            samples.sort_by(f64::total_cmp);
            samples[quarter / 2]
        });
        let peak = controller.peak_memory_mib().unwrap_or(f64::NAN);
        let figures = format!("median by quarter {medians:.1?} MiB, peak {peak:.1} MiB");
        verdict(
            medians[3] <= medians[1] * (1.0 + GROWTH.0) + GROWTH.1,
            figures,
        )
    }

    pub async fn judge_secrecy(&mut self, api: &Client, controller: &Controller) -> Verdict {
        self.search_log();
        self.search_reports(api, controller).await;
        match self.leaks.first() {
            None => verdict(
                self.log_bytes > 0,
                format!(
                    "searched {} KiB of log, statuses, Events, metrics and the page",
                    self.log_bytes >> 10
                ),
            ),
            Some(first) => Err(format!("{} leaks, first in {first}", self.leaks.len())),
        }
    }
}
