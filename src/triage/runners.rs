//! Where a thread's repros are run: in a process of this machine that never had a token, or on a server.

use std::io::{BufRead as _, BufReader, Write as _};
use std::ops::ControlFlow;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use serde::Deserialize as _;
use warpdiff_protocol::State;
use warpdiff_repro::{Report, Repro, Selection};
use warpdiff_triage::{Ran, Runner};
use warpdiff_worker::fleet::{Client, ClientError};
use warpdiff_worker::{Machine, MachineOptions, SweepError, SweepOptions};

use super::log;
use crate::service::submit;

/// With this flag added to its own arguments, `triage` only runs the repro on its stdin.
pub const SWEEP_FLAG: &str = "sweep-stdin";
/// A repro that names more versions of toolkits and libraries gets only those that are installed.
const MAX_FETCHED: usize = 3;

pub struct Here {
    /// No variable that holds one of these is passed on.
    pub tokens: Vec<String>,
}

impl Runner for Here {
    type Error = anyhow::Error;

    fn run(&mut self, repro: &Repro, _: Option<&Ran>) -> anyhow::Result<Result<Ran, String>> {
        // The sandbox passes on no variables, but pip and the other installers are not in it.
        let is_secret = |name: &str, value: &str| {
            name.starts_with("ACTIONS_")
                || ["GH_", "GITHUB_", "WARPDIFF_"].iter().any(|it| name.starts_with(it)) && name.ends_with("_TOKEN")
                || self.tokens.iter().any(|token| value.contains(token))
        };
        let variables =
            std::env::vars_os().filter(|(name, it)| !is_secret(&name.to_string_lossy(), &it.to_string_lossy()));
        let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
        let end = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
        arguments.insert(end, format!("--{SWEEP_FLAG}").into());
        let mut command = Command::new(std::env::current_exe().context("could not find this program's own file")?);
        command.args(arguments).env_clear().envs(variables);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (mut input, said) = child.stdin.take().zip(child.stderr.take()).context("the sweep has no pipes")?;
        let output = std::thread::scope(|scope| {
            let lines = BufReader::new(said).split(b'\n').map_while(Result::ok);
            scope.spawn(|| lines.for_each(|line| log::note(&String::from_utf8_lossy(&line))));
            // If the child has gone, its exit status tells more than this error.
            drop(input.write_all(repro.to_json().to_string().as_bytes()));
            drop(input);
            child.wait_with_output()
        })?;
        ensure!(output.status.success(), "the repro could not be run on this machine ({})", output.status);
        let result: Result<Report, String> = serde_json::from_slice(&output.stdout)?;
        Ok(result.map(|report| Ran { report, link: None, comparison_link: None }))
    }
}

/// The other end of [`Here`]. Cells that have not begun within `time` are skipped, and at twice that the run is stopped.
pub fn sweep_stdin(no_fetch: bool, time: Duration) -> anyhow::Result<ExitCode> {
    let repro = Repro::from_json(serde_json::from_reader(std::io::stdin().lock())?)?;
    let (mut machine, mut options) = (MachineOptions::default(), SweepOptions::default());
    let toolkits = if let Selection::Listed(versions) = &repro.axes().toolkits { versions.len() } else { 1 };
    let libraries: usize = repro.axes().libraries.values().map(Vec::len).sum();
    (machine.no_fetch, options.fetch_toolkits, options.time_limit) =
        (no_fetch, toolkits + libraries <= MAX_FETCHED, time);
    let mut began = None;
    let swept = Machine::open(&machine)?.sweep(&repro, &options, &mut |_| {
        let is_late = began.get_or_insert_with(Instant::now).elapsed() > 2 * time;
        if is_late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let result = match swept {
        Ok(finished) => Ok(finished.report),
        Err(SweepError::Rejected(why)) => Err(why.to_string()),
        Err(SweepError::Cancelled) => Err(format!("it was stopped after {} minutes.", time.as_secs() / 30)),
        Err(SweepError::Internal(error)) => return Err(error),
    };
    crate::terminal::print_json(&result)?;
    Ok(ExitCode::SUCCESS)
}

pub struct OnServer {
    pub server: Client,
    /// For the queue and the run together.
    pub patience: Duration,
}

impl Runner for OnServer {
    type Error = anyhow::Error;

    fn run(&mut self, repro: &Repro, original: Option<&Ran>) -> anyhow::Result<Result<Ran, String>> {
        let original = original.and_then(|ran| ran.link.as_deref()?.rsplit('/').next());
        let query = original.map(|id| format!("forked_from={id}")).unwrap_or_default();
        let created = match submit::submit(&self.server, &query, repro) {
            Err(ClientError::Refused { status: 400 | 413 | 422, problem }) => return Ok(Err(problem.to_string())),
            answer => answer?,
        };
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ":/.-_~%[]".contains(letter);
        ensure!(
            created.url.starts_with("http") && created.url.chars().all(is_plain),
            "the server's link is no plain address"
        );
        log::note(&created.url);
        let status = submit::wait(&self.server, &created.id, Some(self.patience))
            .with_context(|| format!("lost sight of {}", created.url))?;
        let report = match (status.report, status.standing.error) {
            (Some(json), _) => {
                Report::deserialize(&json).context("cannot read the server's report; its warpdiff may be newer")?
            }
            (None, Some(problem)) if status.standing.state == State::Rejected => return Ok(Err(problem.to_string())),
            (None, Some(problem)) => bail!("{problem}"),
            (None, None) if status.standing.state.is_final() => bail!("the run was cancelled"),
            (None, None) => bail!("{} has not finished within {} minutes", created.url, self.patience.as_secs() / 60),
        };
        let comparison_link = original.map(|id| format!("{}/changes/{id}", created.url));
        Ok(Ok(Ran { report, comparison_link, link: Some(created.url) }))
    }
}
