//! `warpdiff compare`.

use std::path::PathBuf;
use std::process::ExitCode;

use warpdiff_tools::fix::{self, Run};

use super::ReproArgs;
use crate::run::sweep;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    original: ReproArgs,
    /// The edited copy, in any of the same forms
    edited: PathBuf,
    /// Print the result as an issue comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (original, machine, options) = args.original.open()?;
    let edited = crate::run::load(&args.edited, &args.original.changes)?;
    let before = sweep(&machine, &original, &options)?.report;
    let after = sweep(&machine, &edited, &options)?.report;
    let comparison = fix::compare(Run { repro: &original, report: &before }, Run { repro: &edited, report: &after });
    match (args.original.local.json, args.markdown) {
        (true, _) => terminal::print_json(&comparison)?,
        (_, true) => terminal::print_text(&fix::markdown(&comparison, &before, &after, None)),
        _ => terminal::print_fix(&comparison),
    }
    Ok(comparison.exit_status().into())
}
