//! `warpdiff capture`.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use warpdiff_repro::capture::CaptureRequest;
use warpdiff_repro::report::Engine;
use warpdiff_repro::{Repro, ReproError};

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
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (repro, machine, mut options) = args.local.open()?;
    let out = args.launch.map(|launch| args.out.unwrap_or_else(|| format!("launch-{launch}").into()));
    if let Some(taken) =
        out.as_ref().filter(|out| out.exists() && out.read_dir().map_or(true, |mut files| files.next().is_some()))
    {
        return Err(
            ReproError::new("--out", format!("{} is in use; name a new or empty folder", taken.display())).into()
        );
    }
    let mut request = CaptureRequest::default();
    (request.launch, options.engine) = (args.launch, args.engine);
    let captured = machine.capture(&repro, &request, &options, &mut || ControlFlow::Continue(()))?;
    if let Some((out, document)) = out.as_ref().zip(captured.repro.clone()) {
        write(&Repro::from_json(document)?, out).with_context(|| format!("could not write to {}", out.display()))?;
    }
    if args.local.json {
        terminal::print_json(&captured)?;
    } else {
        terminal::print_capture(&captured, out.as_deref());
    }
    Ok(ExitCode::SUCCESS)
}

fn write(repro: &Repro, folder: &Path) -> std::io::Result<()> {
    for (name, bytes) in repro.files().iter() {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, bytes)?;
    }
    fs::write(folder.join("repro.toml"), repro.to_toml())
}
