//! Where the log goes.

use miette::{IntoDiagnostic, WrapErr};
use std::path::Path;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::{EnvFilter, fmt, prelude::*};

/// How many days of logs are kept.
const LOG_DAYS: usize = 7;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Without a `format`, it goes to the files alone.
pub fn start_logging(folder: &Path, format: Option<LogFormat>) -> miette::Result<()> {
    let files = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix("downbeat")
        .filename_suffix("log")
        .max_log_files(LOG_DAYS);
    let files = std::fs::create_dir_all(folder).into_diagnostic().and_then(|()| files.build(folder).into_diagnostic());
    let files = files.wrap_err_with(|| format!("The log cannot be written in {}", folder.display()))?;
    let filter = EnvFilter::try_from_env("DOWNBEAT_LOG").unwrap_or_else(|_| EnvFilter::new("downbeat=info"));
    let terminal = fmt::layer().with_target(false).with_ansi(super::is_terminal()).with_writer(std::io::stderr);
    let json =
        fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false).with_writer(std::io::stderr);
    let (terminal, json) =
        ((format == Some(LogFormat::Text)).then_some(terminal), (format == Some(LogFormat::Json)).then_some(json));
    // The files come first, or they would get the terminal's colours in their spans.
    let files = fmt::layer().with_target(false).with_ansi(false).with_writer(files);
    tracing_subscriber::registry().with(filter).with(files).with(terminal).with(json).try_init().into_diagnostic()
}
