//! The maintainer's commands.

pub mod bisect;
pub mod code;
pub mod compare;
pub mod export;
pub mod reduce;

use std::ops::ControlFlow;

use warpdiff_repro::Repro;
use warpdiff_repro::report::Engine;
use warpdiff_tools::Progress;
use warpdiff_worker::{Machine, SweepOptions};

use crate::changes::Changes;
use crate::run::Local;
use crate::terminal::Bar;

/// The repro that a tool works on.
#[derive(clap::Args)]
struct ReproArgs {
    #[command(flatten)]
    local: Local,
    /// Run cells on one engine only: gpu or emulator
    #[arg(long)]
    engine: Option<Engine>,
    #[command(flatten)]
    changes: Changes,
}

impl ReproArgs {
    fn open(&self) -> anyhow::Result<(Repro, Machine, SweepOptions)> {
        let (repro, machine, mut options) = self.local.open_with(&self.changes)?;
        options.engine = self.engine;
        Ok((repro, machine, options))
    }
}

/// Shows progress for as long as it lives.
fn progress_bar() -> impl FnMut(&Progress) -> ControlFlow<()> {
    let mut bar = Bar::new("");
    move |progress| {
        bar.say(&progress.note);
        bar.show(progress.done, progress.total);
        ControlFlow::Continue(())
    }
}
