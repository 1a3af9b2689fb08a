//! `warpdiff toolkit`: lists, fetches and registers CUDA toolkits.

use std::io::{self, Write};
use std::path::PathBuf;

use warpdiff_cuda::{MathLibrary, Toolkit, Toolkits};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the toolkits on this machine, oldest first
    List {
        /// List the releases that can be fetched instead
        #[arg(long)]
        available: bool,
    },
    /// Fetch toolkits with pip, or register one that is already installed
    #[command(arg_required_else_help = true)]
    Add {
        /// Such as 12.4 (the newest 12.4.x), 12.4.127 or latest
        #[arg(value_name = "VERSION", conflicts_with = "path")]
        versions: Vec<String>,
        /// A CUDA install or a `pip install --target` folder
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
        /// Fetch only NVRTC and the headers: enough for kernels, but not for whole programs or SASS
        #[arg(long, conflicts_with = "path")]
        no_nvcc: bool,
        /// Also fetch cuBLAS, cuFFT and cuRAND themselves, which a card needs and the emulator does not (about 700 MB)
        #[arg(long, conflicts_with_all = ["path", "no_nvcc"])]
        libraries: bool,
    },
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.action {
        Action::List { available: true } => {
            Toolkits::available()?.iter().try_for_each(|version| writeln!(io::stdout(), "{version}"))?;
        }
        Action::List { .. } => {
            let toolkits = Toolkits::discover();
            if toolkits.all().is_empty() {
                eprintln!("No toolkit is installed. The first run fetches one; `warpdiff doctor` says which.");
            }
            print(toolkits.all())?;
        }
        Action::Add { path: Some(folder), .. } => print(&Toolkits::register(&folder)?)?,
        Action::Add { versions, no_nvcc, libraries, .. } => {
            let fetch = if no_nvcc { Toolkits::fetch_nvrtc } else { Toolkits::fetch };
            for version in versions {
                let progress = &mut |step: &str| eprintln!("{step}");
                let mut toolkit = fetch(&version, progress)?;
                for library in MathLibrary::ALL.into_iter().filter(|_| libraries) {
                    toolkit = toolkit.fetch_library(library, true, progress).map_err(anyhow::Error::msg)?;
                }
                print(&[toolkit])?;
            }
        }
    }
    Ok(())
}

fn print(toolkits: &[Toolkit]) -> io::Result<()> {
    toolkits.iter().try_for_each(|toolkit| {
        let lack = match toolkit.nvcc() {
            _ if !toolkit.has_headers() => "  (some headers are missing)",
            None => "  (no nvcc)",
            Some(_) => "",
        };
        writeln!(io::stdout(), "{:<9} {}{lack}", toolkit.version(), toolkit.root().display())
    })
}
