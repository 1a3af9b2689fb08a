//! `warpdiff submit`: runs a repro on a server.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use serde::Deserialize as _;
use warpdiff_protocol::{Created, ReproStatus, State};
use warpdiff_repro::{Report, Repro};
use warpdiff_worker::fleet::{Client, ClientError};

use super::{bad_input, say, variable};
use crate::terminal;

/// Long enough for the server to be restarted.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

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
    /// Print JSON: the report with --wait, or else the id, the link and the secret
    #[arg(long)]
    json: bool,
    /// Show it in the server's public list
    #[arg(long)]
    listed: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let repro = warpdiff_paste::load(&args.path, &Default::default())?;
    let server = variable("WARPDIFF_TOKEN").into_iter().fold(args.server, Client::with_token);
    let created = match submit(&server, &format!("listed={}", args.listed), &repro) {
        Err(ClientError::Refused { status: 400 | 413 | 422, problem }) => return Ok(bad_input(problem)),
        answer => answer?,
    };
    match (args.json, args.wait) {
        (false, _) => say(&created.url),
        (true, false) => terminal::print_json(&created)?,
        (true, true) => eprintln!("{}", created.url),
    }
    if let Some(secret) = created.secret.as_ref().filter(|_| args.wait || !args.json) {
        eprintln!("The secret that deletes it is {secret}");
    }
    if !args.wait {
        return Ok(ExitCode::SUCCESS);
    }

    let status = wait(&server, &created.id, None).with_context(|| format!("lost sight of {}", created.url))?;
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

pub fn submit(server: &Client, query: &str, repro: &Repro) -> Result<Created, ClientError> {
    let mut created: Created = server.post(&format!("repros?{query}"), &repro.to_json())?;
    // Behind a proxy that rewrites `Host`, a server with no public URL knows only its own address.
    if ["http://127.", "http://localhost", "http://[::1]"].iter().any(|local| created.url.starts_with(local)) {
        created.url = format!("{}/r/{}", server.address(), created.id);
    }
    Ok(created)
}

/// Until the run has ended, or `patience` has.
pub fn wait(server: &Client, id: &str, patience: Option<Duration>) -> Result<ReproStatus, ClientError> {
    let (began, first_verdict) = (Instant::now(), Once::new());
    let (mut last_answer, mut told, mut is_first) = (Instant::now(), None, true);
    loop {
        // The first answer comes at once, to say so if no worker can take it.
        match server.get::<ReproStatus>(&format!("repros/{id}?repro=false&wait={}", !is_first)) {
            Ok(status) if status.standing.state.is_final() || patience.is_some_and(|it| began.elapsed() > it) => {
                return Ok(status);
            }
            Ok(status) => {
                (last_answer, is_first) = (Instant::now(), false);
                if let Some(headline) = status.standing.progress.and_then(|progress| progress.headline) {
                    first_verdict.call_once(|| terminal::print_first_verdict(&headline));
                }
                if let Some(reason) = status.standing.waiting.filter(|reason| told.as_ref() != Some(reason)) {
                    eprintln!("{} Waiting for one.", told.insert(reason));
                }
            }
            Err(ClientError::Unavailable(_)) if last_answer.elapsed() < OUTAGE_PATIENCE => {
                std::thread::sleep(RETRY_PAUSE);
            }
            Err(error) => return Err(error),
        }
    }
}
