//! The commands that run the service, or talk to it.

pub mod admin;
mod recheck;
mod restore;
pub mod serve;
pub mod submit;
pub mod up;
pub mod worker;

use std::io::Write as _;
use std::process::ExitCode;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const TOKEN_VARIABLE: &str = "WARPDIFF_WORKER_TOKEN";

fn bad_input(message: impl std::fmt::Display) -> ExitCode {
    crate::terminal::print_error(&anyhow::anyhow!("{message}"));
    ExitCode::from(crate::BAD_INPUT)
}

/// A reader that has gone away is no reason to stop.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Secrets come only from the environment, since anyone on the machine can read a command line.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn start_logging() {
    let filter = variable("WARPDIFF_LOG").and_then(|filter| filter.parse().ok());
    let filter =
        filter.unwrap_or(Targets::new().with_default(LevelFilter::INFO).with_target("sqlx", LevelFilter::ERROR));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = lines.log_internal_errors(false);
    let as_json = variable("WARPDIFF_LOG_FORMAT").is_some_and(|format| format.eq_ignore_ascii_case("json"));
    let lines = if as_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
}

/// SIGINT and SIGTERM, which no longer kill the process once this exists.
struct StopSignals([Signal; 2]);

impl StopSignals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
