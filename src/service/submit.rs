//! `warpdiff submit`: runs a repro on a server.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use serde::Deserialize as _;
use warpdiff_protocol::{Created, ReproStatus, State};
use warpdiff_repro::{Report, Repro};
use warpdiff_worker::fleet::{Client, ClientError};

use super::{bad_input, say};
use crate::terminal;

/// Long enough for the server to be restarted.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(120);
/// Long enough for a worker that has just been started to say hello.
const WORKER_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// A repro.toml, or its folder
    path: PathBuf,
    /// The server's address
    #[arg(long, value_name = "URL", env = "WARPDIFF_SERVER", value_parser = Client::new)]
    server: Client,
    /// Wait for the report, print it, and exit by its verdict
    #[arg(long)]
    wait: bool,
    /// Print JSON: the report with --wait, or else the id and the link
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let repro = Repro::load(&args.path)?;
    let created: Created = match args.server.post("repros", &repro.to_json()) {
        Err(ClientError::Refused { status: 400 | 413 | 422, problem }) => return Ok(bad_input(problem)),
        answer => answer?,
    };
    match (args.json, args.wait) {
        (false, _) => say(&created.url),
        (true, false) => terminal::print_json(&created)?,
        (true, true) => eprintln!("{}", created.url),
    }
    if !args.wait {
        return Ok(ExitCode::SUCCESS);
    }

    let status = wait(&args.server, &created.id).with_context(|| format!("lost sight of {}", created.url))?;
    let json = match (status.report, status.standing.error) {
        (Some(json), _) => json,
        (None, Some(problem)) if status.standing.state == State::Rejected => return Ok(bad_input(problem)),
        (None, Some(problem)) => bail!("{problem}"),
        (None, None) => bail!("the run was cancelled"),
    };
    let report = Report::deserialize(&json).context("cannot read the server's report; its warpdiff may be newer")?;
    if args.json {
        terminal::print_json(&json)?;
    } else {
        terminal::print_report(&report, &repro);
    }
    Ok(report.verdict.exit_status().into())
}

fn wait(server: &Client, id: &str) -> Result<ReproStatus, ClientError> {
    let started = Instant::now();
    let (mut last_answer, mut told_of_no_worker) = (started, false);
    loop {
        match server.get::<ReproStatus>(&format!("repros/{id}?repro=false")) {
            Ok(status) if status.standing.state.is_final() => return Ok(status),
            Ok(status) => {
                last_answer = Instant::now();
                let deserted = status.standing.queue.is_some_and(|queue| queue.workers == 0);
                if deserted && !told_of_no_worker && started.elapsed() > WORKER_PATIENCE {
                    eprintln!("No worker is connected to the server. Waiting for one.");
                    told_of_no_worker = true;
                }
            }
            Err(ClientError::Unavailable(_)) if last_answer.elapsed() < OUTAGE_PATIENCE => {}
            Err(error) => return Err(error),
        }
        // Adds about a tenth to a short wait, and is light on the server in a long one.
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1)));
    }
}
