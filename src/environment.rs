//! `warpdiff env`: lists, fetches and registers Python environments.

use std::io::{self, Write};
use std::path::PathBuf;

use warpdiff_cuda::Environment;
use warpdiff_repro::DEFAULT_ENVIRONMENT;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the environments on this machine
    List,
    /// Register an interpreter that is already installed
    Add {
        #[arg(default_value = DEFAULT_ENVIRONMENT)]
        name: String,
        /// An interpreter, or a venv's folder
        #[arg(long, value_name = "PYTHON")]
        path: PathBuf,
    },
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.action {
        Action::List => Environment::names().iter().try_for_each(|name| print(&Environment::find(name)?)),
        Action::Add { name, path } => print(&Environment::register(&name, &path)?),
    }
}

fn print(environment: &Environment) -> anyhow::Result<()> {
    let Environment { name, python, python_version, .. } = environment;
    Ok(writeln!(io::stdout(), "{name:<9} Python {python_version}  {}", python.display())?)
}
