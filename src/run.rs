//! `warpdiff run`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use warpdiff_repro::report::Engine;
use warpdiff_repro::{Repro, ReproError};
use warpdiff_worker::{Finished, Machine, MachineOptions, SweepError, SweepOptions};

use crate::changes::Changes;
use crate::terminal;

/// What every command that runs a repro here takes.
#[derive(clap::Args)]
pub struct Local {
    /// A repro.toml or its folder, a source, a script, an issue's Markdown, or an archive
    path: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    machine: MachineOptions,
}

impl Local {
    /// Where the repro's files are.
    pub fn folder(&self) -> PathBuf {
        if self.path.is_dir() { self.path.clone() } else { self.path.with_file_name("") }
    }

    pub fn open(&self) -> anyhow::Result<(Repro, Machine, SweepOptions)> {
        self.open_with(&Changes::default())
    }

    /// The repro is the user's own choice, so toolkits that it names are fetched.
    pub fn open_with(&self, changes: &Changes) -> anyhow::Result<(Repro, Machine, SweepOptions)> {
        let mut options = SweepOptions::default();
        options.fetch_toolkits = true;
        Ok((load(&self.path, changes)?, Machine::open(&self.machine)?, options))
    }
}

pub fn load(path: &Path, changes: &Changes) -> Result<Repro, ReproError> {
    Ok(warpdiff_paste::with_surroundings(path, warpdiff_paste::load(path, &changes.overrides())?))
}

/// With a progress bar.
pub fn sweep(machine: &Machine, repro: &Repro, options: &SweepOptions) -> Result<Finished, SweepError> {
    sweep_aloud(machine, repro, options, false)
}

fn sweep_aloud(
    machine: &Machine,
    repro: &Repro,
    options: &SweepOptions,
    tells_verdict: bool,
) -> Result<Finished, SweepError> {
    let mut bar = terminal::Bar::new("cells");
    machine.sweep(repro, options, &mut |progress| {
        progress.conviction.iter().filter(|_| tells_verdict).for_each(|it| bar.tell_reproduced(&it.headline));
        bar.say(progress.doing.as_deref().unwrap_or_default());
        bar.show(progress.cells.len() as u64, progress.total as u64);
        ControlFlow::Continue(())
    })
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    local: Local,
    #[command(flatten)]
    changes: Changes,
    /// Run cells on one engine only: gpu or emulator
    #[arg(long)]
    engine: Option<Engine>,
    /// Turn the checkers off
    #[arg(long)]
    no_checks: bool,
    /// Also write the findings to this file, as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (repro, machine, mut options) = args.local.open_with(&args.changes)?;
    (options.engine, options.checks) = (args.engine, !args.no_checks);
    let report = sweep_aloud(&machine, &repro, &options, true)?.report;
    if args.local.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print_report(&report, &repro);
    }
    if let Some(out) = &args.sarif {
        crate::sarif::write_run(out, &args.local.path, &args.local.folder(), &repro, &report)?;
    }
    Ok(report.verdict.exit_status().into())
}
