//! `warpdiff toolkit`: lists, fetches and registers CUDA toolkits.

use std::io::{self, Write};
use std::path::PathBuf;

use warpdiff_cuda::{DEFAULT_TOOLKIT, Toolkit, Toolkits};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the toolkits on this machine, oldest first
    List,
    /// Fetch toolkits with pip, or register one that is already installed
    #[command(arg_required_else_help = true)]
    Add {
        /// Such as 12.4 (the newest 12.4.x), 12.4.127 or latest
        #[arg(value_name = "VERSION", conflicts_with = "path")]
        versions: Vec<String>,
        /// A CUDA install or a `pip install --target` folder
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
    },
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.action {
        Action::List => {
            let toolkits = Toolkits::discover();
            if toolkits.all().is_empty() {
                eprintln!("No toolkit is installed. `warpdiff toolkit add {DEFAULT_TOOLKIT}` fetches one.");
            }
            print(toolkits.all())?;
        }
        Action::Add { path: Some(folder), .. } => print(&Toolkits::register(&folder)?)?,
        Action::Add { versions, .. } => {
            for version in versions {
                print(&[Toolkits::fetch(&version, &mut |step| eprintln!("{step}"))?])?;
            }
        }
    }
    Ok(())
}

fn print(toolkits: &[Toolkit]) -> io::Result<()> {
    toolkits.iter().try_for_each(|toolkit| {
        let lack = if toolkit.has_headers() { "" } else { "  (some headers are missing)" };
        writeln!(io::stdout(), "{:<9} {}{lack}", toolkit.version(), toolkit.root().display())
    })
}
