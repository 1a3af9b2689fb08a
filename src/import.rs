//! `warpdiff import`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use warpdiff_repro::{Overrides, Repro, ReproError};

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
        write(&repro, folder)?;
    }
    match args.json {
        true => terminal::print_json(&repro.to_json())?,
        false => terminal::print_manifest(&repro),
    }
    Ok(ExitCode::SUCCESS)
}

/// The folder appears whole or not at all.
fn write(repro: &Repro, folder: &Path) -> anyhow::Result<()> {
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(
            ReproError::new("--out", format!("{} is in use; name a new or empty folder", folder.display())).into()
        );
    }
    let stage = || -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        let manifest = repro.to_toml();
        let files = repro.files().iter().map(|(name, contents)| (name.as_str(), &contents[..]));
        files.chain([("repro.toml", manifest.as_bytes())]).try_for_each(|(name, contents)| {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, contents)
        })
    };
    let was_there = folder.exists();
    let undo = |_: &std::io::Error| {
        // All that is in it is ours, since it was empty.
        drop(fs::remove_dir_all(folder).and_then(|()| if was_there { fs::create_dir(folder) } else { Ok(()) }));
    };
    stage().inspect_err(undo).with_context(|| format!("could not write {}", folder.display()))
}
