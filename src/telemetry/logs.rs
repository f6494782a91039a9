//! Log lines on stderr.

use tracing::{Metadata, level_filters::LevelFilter};
use tracing_subscriber::{Layer, Registry, filter::filter_fn, fmt};

pub(super) type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
            LogLevel::Trace => Self::TRACE,
        }
    }
}

/// Takes no interest in spans, so they are never built unless traces are exported.
pub(super) fn layer(
    level: LogLevel,
    format: LogFormat,
    shows: fn(&Metadata) -> bool,
) -> BoxedLayer {
    let level = LevelFilter::from(level);
    let filter = filter_fn(move |metadata| {
        metadata.is_event() && *metadata.level() <= level && shows(metadata)
    })
    .with_max_level_hint(level);
    // Reporting a failed write to stderr on stderr would panic when the reader has gone.
    let lines = fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Json => lines.json().flatten_event(true).with_filter(filter).boxed(),
        LogFormat::Text => lines.with_filter(filter).boxed(),
    }
}
