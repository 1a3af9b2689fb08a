//! `warpdiff capture`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use warpdiff_repro::Repro;
use warpdiff_repro::capture::CaptureRequest;
use warpdiff_repro::report::Engine;

use crate::changes::Changes;
use crate::folder::Folder;
use crate::run::Local;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    local: Local,
    /// The launch to turn into a kernel repro, by its number in the list. Without it, the launches are listed
    #[arg(long, value_name = "N")]
    launch: Option<u64>,
    /// The new or empty folder for that repro [default: launch-N]
    #[arg(long, value_name = "DIR", requires = "launch")]
    out: Option<PathBuf>,
    /// Where the program runs: gpu or emulator [default: the GPU, if there is one]
    #[arg(long)]
    engine: Option<Engine>,
    #[command(flatten)]
    changes: Changes,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (repro, machine, mut options) = args.local.open_with(&args.changes)?;
    let out = args.launch.map(|launch| args.out.unwrap_or_else(|| format!("launch-{launch}").into()));
    let folder = out.as_deref().map(Folder::claim).transpose()?;
    let mut request = CaptureRequest::default();
    (request.launch, options.engine) = (args.launch, args.engine);
    let captured = machine.capture(&repro, &request, &options, &mut || ControlFlow::Continue(()))?;
    if let Some((mut folder, document)) = folder.zip(captured.repro.clone()) {
        folder.save(&Repro::from_json(document)?)?;
    }
    if args.local.json {
        terminal::print_json(&captured)?;
    } else {
        terminal::print_capture(&captured, out.as_deref());
    }
    Ok(ExitCode::SUCCESS)
}
