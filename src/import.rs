//! `warpdiff import`.

use std::path::PathBuf;
use std::process::ExitCode;

use warpdiff_repro::Overrides;

use crate::folder::Folder;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A source, a Python script, an issue's Markdown, a .zip or .tar.gz, or a Compiler Explorer state or link
    path: PathBuf,
    /// A new or empty folder for the repro.toml and its files [default: print the repro.toml]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The kernel to run, if there are several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Print the repro with its files, as the API takes it
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut overrides = Overrides::default();
    overrides.fields.extend(args.kernel.map(|name| ("kernel".to_owned(), name.into())));
    let repro = warpdiff_paste::load(&args.path, &overrides)?;
    if let Some(folder) = &args.out {
        Folder::claim(folder)?.save(&repro)?;
    }
    match args.json {
        true => terminal::print_json(&repro.to_json())?,
        false => terminal::print_manifest(&repro),
    }
    Ok(ExitCode::SUCCESS)
}
